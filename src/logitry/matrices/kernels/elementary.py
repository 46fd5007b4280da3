"""exp and log1p without branches or library calls, so that loops over them become vector code."""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from logitry.matrices.base import Array
from logitry.matrices.kernels import ordered_inner

# ln 2 in two parts, the first with few enough digits that its multiples are exact.
LN2_HIGH = math.ldexp(round(math.ldexp(math.log(2), 32)), -32)
LN2_LOW = -4.2009150726810846e-11
LOG2_E = 1 / math.log(2)
# Adding this rounds a float to a whole number, which is then found in its lowest bits.
ROUNDER = 1.5 * 2.0**52
UNDERFLOW = -708.0
SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
ROUNDER_BITS = int(np.float64(ROUNDER).view(np.int64))
EXP_SERIES = tuple(1 / math.factorial(k) for k in range(14))
ATANH_SERIES = tuple(2 / (2 * k + 1) for k in range(11))


def _reinterpret(source: Any, target: Any) -> Any:
    def typer(context: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.bitcast(arguments[0], context.get_value_type(target))

        return target(source), generate

    return intrinsic(typer)


_bits = _reinterpret(types.float64, types.int64)
_float = _reinterpret(types.int64, types.float64)


@ordered_inner
def exp_in_place(values: Array) -> None:
    """Replace each x ≤ 0 by e^x = 2^k e^r, where |r| ≤ ln(2)/2 makes a short series exact."""
    c = EXP_SERIES
    for i in range(len(values)):
        x = values[i]
        shifted = x * LOG2_E + ROUNDER
        k = shifted - ROUNDER
        r = (x - k * LN2_HIGH) - k * LN2_LOW
        r2 = r * r
        r4 = r2 * r2
        # Grouped so that the processor can work on several parts of the series at once.
        low = (c[2] + c[3] * r) + (c[4] + c[5] * r) * r2
        middle = (c[6] + c[7] * r) + (c[8] + c[9] * r) * r2
        high = (c[10] + c[11] * r) + (c[12] + c[13] * r) * r2
        series = 1.0 + (r + r2 * (low + r4 * (middle + r4 * high)))
        power = _float((_bits(shifted) + 1023) << 52)
        values[i] = 0.0 if x < UNDERFLOW else series * power


@ordered_inner
def log1p_in_place(values: Array) -> None:
    """Replace each x ≥ 0 by log(1 + x) = k ln 2 + 2 atanh(s), with s small and exact near 0."""
    c = ATANH_SERIES
    for i in range(len(values)):
        x = values[i]
        bits = _bits(1.0 + x)
        k = np.int64(np.uint64(bits - SQRT_HALF_BITS) >> np.uint64(52))
        f = x if k == 0 else _float(bits - (k << 52)) - 1.0
        s = f / (2.0 + f)
        z = s * s
        z2 = z * z
        z4 = z2 * z2
        low = (c[0] + c[1] * z) + (c[2] + c[3] * z) * z2
        middle = (c[4] + c[5] * z) + (c[6] + c[7] * z) * z2
        high = (c[8] + c[9] * z) + c[10] * z2
        exponent = _float(ROUNDER_BITS + k) - ROUNDER
        values[i] = exponent * (LN2_HIGH + LN2_LOW) + s * (low + z4 * (middle + z4 * high))

"""Dense rows that stay on their own device, reached through the array API.

Products run in the array's own precision, a tile at a time, and the tiles are added in float64.
Each tile is centred first: in float32, a column far from zero would otherwise lose its variation.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from logitry.caching import cached_property
from logitry.errors import InputError
from logitry.matrices.arrays import namespace, spread_rows, take_rows, to_numpy
from logitry.matrices.base import Array, Matrix, Rows, Scaling
from logitry.matrices.dense import SCALING_ROWS, robust_scaling

TILE_CELLS = 1 << 24
_NEEDS_FLOAT64 = 1 + 2.0**-52  # Any shorter float rounds it to 1.


class Device(Matrix):
    def __init__(self, values: Any) -> None:
        xp = namespace(values)
        _require_float64(xp, values.device)
        if values.dtype not in (xp.float32, xp.float64):
            values = xp.astype(values, xp.float64)
        self.values = values.detach() if hasattr(values, "detach") else values
        self.shape = (int(values.shape[0]), int(values.shape[1]))

    @property
    def xp(self) -> Any:
        return namespace(self.values)

    @property
    def n_cells(self) -> int:
        return self.shape[0] * self.shape[1]

    @np.errstate(over="ignore", invalid="ignore")  # Callers look at the result.
    def dot(self, V: Array, intercept: Array | None = None) -> Array:
        xp, own = self.xp, self._own_scaling
        slopes = self._like_values(V / own.unit[:, None])
        tiles = [xp.astype(Z @ slopes, xp.float64) for _, Z in self._tiles(own)]
        shift = own.center @ V if intercept is None else own.center @ V + intercept
        return xp.concat(tiles) + self.to_device(shift)

    def tdot(self, R: Array) -> Array:
        own = self._own_scaling
        sums = to_numpy(self.xp.sum(R, axis=0))
        return self._weighted_sums(R, own, 1) / own.unit[:, None] + np.outer(own.center, sums)

    def grams(self, weights: Array, scaling: Scaling, dtype: DTypeLike = np.float64) -> Array:
        xp, size = self.xp, 1 + self.shape[1]
        precision = xp.float64 if dtype == np.float64 else self.values.dtype
        result = np.zeros((weights.shape[1], size, size))
        for rows, Z in self._tiles(scaling, precision):
            ones = xp.ones((Z.shape[0], 1), dtype=precision, device=Z.device)
            Z, tile_weights = xp.concat([ones, Z], axis=1), xp.astype(weights[rows, :], precision)
            for k, gram in enumerate(result):
                gram += to_numpy(Z.T @ (Z * tile_weights[:, k : k + 1]))
        return result

    def column_moments(self, weights: Array, scaling: Scaling) -> Array:
        masses = to_numpy(self.xp.sum(weights, axis=0))
        sums = [self._weighted_sums(weights, scaling, power) for power in (1, 2)]
        return np.stack([np.vstack([masses, each]) for each in sums], axis=1)

    def row_squares(self, scaling: Scaling, factors: Array) -> Array:
        factors = self._like_values(factors)
        return self.xp.concat([(Z * Z) @ factors for _, Z in self._tiles(scaling)])

    def rows(self, rows: Rows) -> "Device":
        return Device(take_rows(self.values, rows))

    def columns(self, indices: Array) -> "Device":
        return Device(self.xp.take(self.values, self.to_device(indices), axis=1))

    def to_dense(self) -> Array:
        return to_numpy(self.values).astype(np.float64)

    def join(self, below: list["Device"]) -> "Device":
        return Device(self.xp.concat([part.values for part in (self, *below)]))

    def scaling(self) -> Scaling:
        return self._own_scaling

    def to_device(self, array: Array) -> Array:
        return self.xp.asarray(np.array(array), device=self.values.device)

    @cached_property
    def _own_scaling(self) -> Scaling:
        if not self.shape[0]:
            return Scaling.identity(self.shape[1])
        return robust_scaling(self.rows(spread_rows(self.shape[0], SCALING_ROWS)).to_dense())

    def _like_values(self, array: Array) -> Array:
        return self.xp.astype(self.to_device(array), self.values.dtype)

    def _weighted_sums(self, weights: Array, scaling: Scaling, power: int) -> Array:
        result = np.zeros((self.shape[1], weights.shape[1]))
        for rows, Z in self._tiles(scaling):
            tile_weights = self.xp.astype(weights[rows, :], Z.dtype)
            result += to_numpy((Z if power == 1 else Z * Z).T @ tile_weights)
        return result

    def _tiles(self, scaling: Scaling, dtype: Any = None) -> Iterator[tuple[slice, Any]]:
        xp, n_rows = self.xp, self.shape[0]
        dtype = self.values.dtype if dtype is None else dtype
        center, unit = (xp.astype(self.to_device(a), dtype) for a in (scaling.center, scaling.unit))
        step = max(1024, TILE_CELLS // (1 + self.shape[1]))
        for start in range(0, max(n_rows, 1), step):
            rows = slice(start, min(start + step, n_rows))
            yield rows, (xp.astype(self.values[rows, :], dtype, copy=False) - center) * unit


def _require_float64(xp: Any, device: Any) -> None:
    """Some libraries refuse float64. Others, as JAX by default, accept it and give float32."""
    try:
        kept = float(xp.asarray(_NEEDS_FLOAT64, dtype=xp.float64, device=device))
    except (AttributeError, TypeError, ValueError, UserWarning):
        kept = None
    if kept != _NEEDS_FLOAT64:
        raise InputError(
            f"Sums need float64, which {xp.__name__} does not give on the device {device}. "
            "Switch it on (in JAX, with jax_enable_x64), or pass NumPy arrays."
        )

"""Products of a tile of coded rows, given as (codes, values or an empty array, p)."""

from typing import Any

import numpy as np

from logitry.matrices.base import Array
from logitry.matrices.kernels import inner, kernel, ordered_inner
from logitry.matrices.kernels.lanes import add_scaled


@ordered_inner
def forward(matrix: Any, start: int, v: Array, a: Array) -> None:
    codes, values, _ = matrix
    for variable in range(codes.shape[1]):
        for i in range(len(a)):
            code = codes[start + i, variable]
            if code >= 0:
                a[i] += v[np.uint32(code)] * (values[start + i, variable] if len(values) else 1.0)


@kernel
def backward(matrix: Any, start: int, r: Array, g: Array) -> None:
    codes, values, _ = matrix
    for i in range(len(r)):
        for variable in range(codes.shape[1]):
            code = codes[start + i, variable]
            if code >= 0:
                g[np.uint32(code)] += r[i] * (values[start + i, variable] if len(values) else 1.0)


@inner
def forward_wide(matrix: Any, start: int, V: Array, A: Array) -> None:
    codes, values, _ = matrix
    width, step = V.shape[1], A.shape[1]
    for i in range(len(A)):
        for variable in range(codes.shape[1]):
            code = codes[start + i, variable]
            value = values[start + i, variable] if len(values) else 1.0
            if code >= 0:
                add_scaled(A, i * step, value, V, code * width, width)


@kernel
def backward_wide(matrix: Any, start: int, R: Array, G: Array) -> None:
    codes, values, _ = matrix
    width, step = G.shape[1], R.shape[1]
    for i in range(len(R)):
        for variable in range(codes.shape[1]):
            code = codes[start + i, variable]
            value = values[start + i, variable] if len(values) else 1.0
            if code >= 0:
                add_scaled(G, code * width, value, R, i * step, width)

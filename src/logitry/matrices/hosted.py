"""Rows in this process's memory, whose arithmetic is the core's however they are stored."""

from abc import abstractmethod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from logitry.caching import cached_property
from logitry.core import passes
from logitry.core.library import Record
from logitry.core.storage import Storage
from logitry.matrices.base import Array, Matrix, Scaling


class Hosted(Matrix):
    @property
    @abstractmethod
    def storage(self) -> Storage: ...

    def dot(self, V: Array, intercept: Array | None = None) -> Array:
        return passes.activations(self.storage, V, intercept)

    def tdot(self, R: Array) -> Array:
        return passes.transposed_product(self.storage, R)[1:]

    def grams(self, weights: Array, scaling: Scaling, dtype: DTypeLike = np.float64) -> Array:
        return passes.grams(self.storage, scaling, weights, dtype == np.float32)

    def column_moments(self, weights: Array, scaling: Scaling) -> Array:
        return passes.column_moments(self.storage, scaling, weights)

    def row_squares(self, scaling: Scaling, factors: Array) -> Array:
        return passes.row_squares(self.storage, scaling, factors)

    def __getstate__(self) -> dict[str, Any]:
        """Pointers mean nothing in another process."""
        return {name: each for name, each in vars(self).items() if not isinstance(each, Record)}


class OneKind(Hosted):
    """Columns that are all stored alike, which can be one part of a stack."""

    @property
    @abstractmethod
    def part(self) -> Record: ...

    @cached_property
    def storage(self) -> Storage:
        return Storage([self.part])


class Scattered(OneKind):
    """Mostly zeros, so never centred or scaled."""

    def peaks(self) -> Array:
        cells, peaks = self.to_sparse(), np.zeros(self.shape[1])
        peaks[cells.indices] = cells.data  # Any one value will do, and a rare column has few.
        return np.abs(peaks)

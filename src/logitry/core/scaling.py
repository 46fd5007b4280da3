"""The one place for centring and scaling.

Solvers work on θ, of shape (1 + p, width), with activations θ_0 + Σ θ_j (x_j - center_j) unit_j.
The data is never changed: each pass converts θ to the data's own units, and the gradient back.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from logitry.caching import cached_property
from logitry.core.library import Array, Record, fields, given
from logitry.core.storage import Storage
from logitry.errors import InputError


class _Scaling(Record):
    _fields_ = fields("centers units")


@dataclass(frozen=True)
class Scaling:
    """The change of variables z = (x - center) * unit, for each column."""

    center: Array
    unit: Array

    @classmethod
    def identity(cls, n_columns: int) -> "Scaling":
        return cls(np.zeros(n_columns), np.ones(n_columns))

    def columns(self, indices: slice | Array) -> "Scaling":
        return Scaling(self.center[indices], self.unit[indices])

    @cached_property
    def is_identity(self) -> bool:
        return not (np.count_nonzero(self.center) or np.count_nonzero(self.unit != 1))

    @cached_property
    def is_mild(self) -> bool:
        """Whether float32 arithmetic on the columns as they are loses only a digit or so."""
        is_near = np.abs(self.center * self.unit).max(initial=0) <= 4
        return bool(is_near and np.abs(np.log2(self.unit)).max(initial=0) <= 20)

    @cached_property
    def units(self) -> Array:
        """(1 + p, 1): the size of each coefficient per unit of θ."""
        return np.concatenate(([1.0], self.unit))[:, None]

    def coefficients(self, theta: Array) -> Array:
        """Map θ, or a (1 + p, ...) stack of directions, to the data's own units."""
        if self.is_identity:
            return theta
        result = theta.reshape(len(theta), -1) * self.units
        result[0] -= self.center @ result[1:]
        return result.reshape(theta.shape)

    def theta(self, coefficients: Array) -> Array:
        """Undo `coefficients`."""
        result = coefficients / self.units
        result[0] += self.center @ coefficients[1:]
        return result

    def gradient(self, gradient: Array) -> Array:
        """Turn a gradient in the data's own units into the gradient in θ, in place."""
        if not self.is_identity:
            gradient[1:] -= self.center[:, None] * gradient[0]
            gradient *= self.units
        return gradient

    def for_core(self, X: Storage) -> Record:
        if len(self.unit) != X.n_columns:
            raise InputError(f"{X.n_columns} columns cannot be scaled by {len(self.unit)} units.")
        return self._record

    @cached_property
    def _record(self) -> Record:
        shape = (len(self.unit),)
        if self.is_identity:
            return _Scaling()
        return _Scaling(given(self.center, shape), given(self.unit, shape))

    def __reduce__(self) -> tuple[Any, ...]:
        """Leave the pointers behind, and spare a cluster millions of zeros and ones."""
        if self.is_identity:
            return Scaling.identity, (len(self.unit),)
        return Scaling, (self.center, self.unit)

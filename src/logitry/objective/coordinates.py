"""The one place for centring and scaling.

Solvers work on θ, of shape (1 + p, width), with activations θ_0 + Σ θ_j (x_j - center_j) unit_j.
The data is never changed: each pass converts θ to the data's own units, and the gradient back.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from logitry.matrices import Array, Scaling


@dataclass(frozen=True)
class Coordinates:
    scaling: Scaling

    def coefficients(self, theta: Array) -> Array:
        """Return the intercept and slopes in the data's own units. This map is linear."""
        if self.scaling.is_identity:
            return theta
        result = theta * self.units
        result[0] -= self.scaling.center @ result[1:]
        return result

    def theta(self, coefficients: Array) -> Array:
        """Undo `coefficients`."""
        result = coefficients / self.units
        result[0] += self.scaling.center @ coefficients[1:]
        return result

    def gradient(self, gradient: Array) -> Array:
        """Turn a gradient in the data's own units into the gradient in θ, in place."""
        if not self.scaling.is_identity:
            gradient[1:] -= self.scaling.center[:, None] * gradient[0]
            gradient *= self.units
        return gradient

    def columns(self, indices: Array) -> "Coordinates":
        return Coordinates(self.scaling.columns(indices))

    @cached_property
    def units(self) -> Array:
        """(1 + p, 1): the size of each coefficient per unit of θ."""
        return np.concatenate(([1.0], self.scaling.unit))[:, None]

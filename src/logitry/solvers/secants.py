"""An inverse Hessian corrected by what recent steps showed of the true curvature."""

from collections import deque
from collections.abc import Callable

import numpy as np

from logitry.matrices import Array


class SecantInverse:
    """The BFGS update of a guess M⁻¹, kept as pairs of a step s and its change in gradient y."""

    def __init__(self, guess: Callable[[Array], Array], memory: int | None = None) -> None:
        self.guess = guess
        self.pairs: deque[tuple[Array, Array, Array, float]] = deque(maxlen=memory)

    def learn(self, s: Array, y: Array, guessed_y: Array | None = None) -> None:
        sy = float(np.vdot(s, y))
        if sy > 0:
            self.pairs.append((s, y, self.guess(y) if guessed_y is None else guessed_y, sy))

    def solve(self, gradient: Array, guessed: Array | None = None, scale: float = 1.0) -> Array:
        """The two-loop recursion. Pairs carry M⁻¹y, so given M⁻¹g it needs no solve of its own."""
        rest, weights = gradient.copy(), []
        step = self.guess(gradient) if guessed is None else guessed.copy()
        for s, y, guessed_y, sy in reversed(self.pairs):
            weights.append(np.vdot(s, rest) / sy)
            rest -= weights[-1] * y
            step -= weights[-1] * guessed_y
        step *= scale
        for (s, y, _, sy), weight in zip(self.pairs, reversed(weights), strict=True):
            step += (weight - np.vdot(y, step) / sy) * s
        return step

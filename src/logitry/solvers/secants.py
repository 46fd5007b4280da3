"""An inverse Hessian corrected by what recent steps showed of the true curvature."""

from collections import deque
from collections.abc import Callable

import numpy as np

from logitry.core.secants import Secant, two_loops
from logitry.matrices import Array


class SecantInverse:
    """The BFGS update of a guess M⁻¹, kept as pairs of a step s and its change in gradient y."""

    def __init__(self, guess: Callable[[Array], Array], memory: int | None = None) -> None:
        self.guess = guess
        self.pairs: deque[Secant] = deque(maxlen=memory)

    def learn(self, s: Array, y: Array, guessed_y: Array | None = None) -> None:
        sy = float(np.vdot(s, y))
        if sy > 0:
            self.pairs.append(Secant(s, y, self.guess(y) if guessed_y is None else guessed_y, sy))

    def solve(self, gradient: Array, guessed: Array | None = None, scale: float = 1.0) -> Array:
        """Pairs carry M⁻¹y, so given M⁻¹g this needs no solve of its own."""
        guessed = self.guess(gradient) if guessed is None else guessed
        return two_loops(self.pairs, gradient, guessed, scale)

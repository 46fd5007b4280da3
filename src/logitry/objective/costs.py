"""Rough running times in nanoseconds, from sizes alone, for choosing between methods.

Only their ratios matter. No clock is read, so the same input always takes the same route.
"""

from dataclasses import dataclass

from logitry.objective.objective import Objective

# The most numbers that a Hessian may hold, and the size below which one is always acceptable.
LARGEST_HESSIAN = 40_000_000
SMALL_HESSIAN = 1_000_000
# A problem is small if a step of exact Newton takes under this many ns.
QUICK_NEWTON = 400_000


@dataclass(frozen=True)
class Costs:
    n_rows: int
    n_cells: int
    size: int  # 1 + p
    width: int
    in_memory: bool
    room: int  # The most numbers that a Hessian may hold.

    @classmethod
    def of(cls, objective: Objective) -> "Costs":
        n_rows, n_cells, _ = objective.totals
        dataset, room = objective.dataset, min(LARGEST_HESSIAN, n_cells // 2)
        room = room if dataset.in_memory else min(room, dataset.sample_cells // 4)
        return cls(n_rows, n_cells, *objective.shape, dataset.in_memory, max(room, SMALL_HESSIAN))

    @property
    def n_coefficients(self) -> int:
        return self.size * self.width

    @property
    def is_dense(self) -> bool:
        return self.n_cells >= self.n_rows * (self.size - 1) / 8

    @property
    def is_small(self) -> bool:
        return self.hessian(self.n_rows) <= QUICK_NEWTON

    @property
    def one_pass(self) -> float:
        per_cell = 0.4 + 0.15 * self.width if self.is_dense else 1.5 + 0.5 * self.width
        reading = 0 if self.in_memory else 4
        return (per_cell + reading) * self.n_cells + 4 * self.n_rows * self.width + 100_000

    def hessian(self, n_rows: int) -> float:
        """Building the whole Hessian from this many rows, and factorising it."""
        pairs = max(1, self.width * (self.width - 1) // 2)
        return pairs * n_rows * self._gram_row + self._factor(self.n_coefficients)

    def class_blocks(self, n_rows: int) -> float:
        return self.width * (n_rows * self._gram_row + self._factor(self.size))

    def can_hold(self, n_numbers: int) -> bool:
        """Say whether a Hessian this large is modest beside the data."""
        return n_numbers <= self.room

    @property
    def _gram_row(self) -> float:
        if self.is_dense:
            return self.size**2 / 50 + (self.size if self.width < 4 else 0) + 2
        return (1 + self.n_cells / self.n_rows) ** 2 + 10

    @staticmethod
    def _factor(size: int) -> float:
        return size**3 / 75 + 10 * size**2

"""A penalty with limits, orderings or groups, and its faces: core/structured.cpp and faces.cpp.

Arrays are shaped like θ, (size, width), except that `l1`, `l2` and `slack` are (size, 1).
"""

import ctypes
from collections.abc import Sequence

import numpy as np

from logitry.core.library import FLAG, INDEX, Array, Record, call, fields, given, places, sides


class Layout:
    """All of such a penalty but its strengths."""

    def __init__(
        self, low: Array, high: Array, blocks: Array, chains: Sequence[Array], is_grouped: bool
    ) -> None:
        size, width = self.shape = sides(low)
        blocks = places(blocks, (size,), 2**63, "Blocks are numbered from zero.")
        names, blocks = np.unique(blocks, return_inverse=True)  # The core has a sum for each.
        fault = "A chain names a row that the penalty lacks."
        chains = [places(each, (len(each),), size, fault) for each in chains if len(each)]
        self.chained = np.concatenate([np.zeros(0, INDEX), *chains])
        linked: Array = np.ones(len(self.chained), FLAG)
        linked[np.array([len(each) for each in chains], int).cumsum() - 1] = False
        arrays = given(low, self.shape), given(high, self.shape), blocks, self.chained, linked
        self.fields = (*arrays, size, width, len(names), len(linked), is_grouped)


class Net(Record):
    _fields_ = fields(
        "l1 l2 low high blocks chained linked", "n_rows width n_blocks n_chained is_grouped"
    )

    def __init__(self, l1: Array, l2: Array, layout: Layout) -> None:
        self.shape, self.by_row = layout.shape, (layout.shape[0], 1)
        super().__init__(given(l1, self.by_row), given(l2, self.by_row), *layout.fields)

    def nearest(self, theta: Array) -> Array:
        call("net_nearest", self, theta := given(theta, self.shape).copy())
        return theta

    def change(self, before: Array, after: Array) -> float:
        return self._filled("net_change", 1, before, after).item()

    def proximal_step(self, theta: Array, slope: Array, rates: Array) -> Array:
        return self._filled("net_proximal_step", self.shape, theta, slope, rates)

    def subgradient(self, theta: Array, slope: Array) -> Array:
        return self._filled("net_subgradient", self.shape, theta, slope)

    def urgency(self, gradient: Array, is_needed: Array) -> Array:
        known = given(gradient, self.shape), given(is_needed, self.shape[:1], FLAG)
        call("net_urgency", self, *known, urgency := np.zeros(self.shape[0]))
        return urgency

    def gaps(self, theta: Array, gradient: Array, slack: Array) -> list[Sequence[float]]:
        point, results = (given(theta, self.shape), given(gradient, self.shape)), np.zeros((2, 2))
        call("net_gaps", self, *point, given(slack, self.by_row), results)
        return list(results.tolist())

    def _filled(self, name: str, shape: int | tuple[int, ...], *arrays: Array) -> Array:
        call(name, self, *[given(each, self.shape) for each in arrays], result := np.zeros(shape))
        return result


class Face(Record):
    """The points near θ at which the same norms are zero, limits reached and neighbours tied. On
    them the penalty's gradient is `tilt`, and its Hessian the diagonal `across`, less the square of
    `radial` within each group."""

    _fields_ = fields("net point tilts diagonal radials is_member")

    def __init__(self, net: Net, theta: Array, free: Array) -> None:
        self.shape, self._net = net.shape, net
        self.theta: Array = given(theta, self.shape)
        self.support: Array = np.zeros(self.shape, FLAG)
        self.tilt, self.across, self.radial = parts = tuple(np.zeros((3, *self.shape)))
        super().__init__(ctypes.addressof(net), self.theta, *parts, self.support)
        call("face_find", self, given(free, self.shape, FLAG))

    def along(self, vector: Array, direction: Array | None = None) -> Array:
        """Project onto the face a vector plus the penalty's Hessian times a direction."""
        vector = given(vector, self.shape).copy()
        call("face_along", self, given(direction, self.shape), vector)
        return vector

    def reduce(self, hessian: Array) -> Array:
        """Return the whole Hessian on the support, given that of the smooth part."""
        members, size = self.support.ravel().nonzero()[0], self.theta.size
        count = len(members)
        known = given(hessian, (size, size)), given(members, (count,), INDEX), count
        call("face_reduce", self, *known, matrix := np.empty((count, count)))
        return matrix

    def first_corner(self, step: Array) -> float:
        """Return the share of a step at which it leaves the face."""
        call("face_first_corner", self, given(step, self.shape), share := np.zeros(1))
        return share.item()

    def moved(self, step: Array) -> Array:
        """Take a step, but stop each coefficient at any corner that it meets."""
        call("face_move", self, given(step, self.shape), theta := np.empty(self.shape))
        return theta

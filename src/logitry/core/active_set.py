"""A lasso's steps on a stored Hessian: core/active_set.cpp. Arrays are shaped like θ."""

import numpy as np

from logitry.core.cholesky import SubsetCholesky
from logitry.core.library import FLAG, Array, Record, call, fields, given, sides
from logitry.core.sweeps import Limits, lassos


class Terms(Record):
    _fields_ = fields("l1 low high l2 free can_shift", "n_rows width")


class LassoModel:
    """A quadratic plus l1 |θ|, within limits. The Hessian includes the ridge."""

    def __init__(self, hessian: SubsetCholesky, free: Array, can_shift: Array) -> None:
        """`can_shift` marks the rows in which the loss ignores a shift of all classes."""
        self.hessian, self.shape = hessian, sides(free)
        given(hessian.matrix, (free.size, free.size))
        self._masks = given(free, self.shape, FLAG), given(can_shift, (len(free), 1), FLAG)

    def price(self, l1: Array, l2: Array, limits: Limits = None) -> None:
        self._terms = Terms(*lassos(l1, l2, limits, self.shape), *self._masks, *self.shape)

    def minimize(self, theta: Array, gradient: Array, secant: tuple[Array, Array] | None) -> Array:
        """The model is made to match a `secant`: a move, and its true change in the gradient."""
        known = (given(each, self.shape) for each in (gradient, *(secant or (None, None))))
        theta = given(theta, self.shape).copy()
        call("lasso_minimize", self.hessian, self._terms, *known, theta)
        return theta

    def learn(self, before: tuple[Array, Array], after: tuple[Array, Array], value: float) -> float:
        """Update the Hessian from two (θ, gradient) pairs, and estimate the next decrement."""
        points, decrement = (given(each, self.shape) for each in (*before, *after)), np.zeros(1)
        call("lasso_learn", self.hessian, self._terms, *points, float(value), decrement)
        return decrement.item()

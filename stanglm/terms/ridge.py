"""What the terms share whose columns overlap, with coefficients that have one learnt sd."""

from functools import cached_property

import numpy as np
from scipy import sparse

from stanglm.common.arrays import Array
from stanglm.terms.random_effects import RandomEffects
from stanglm.terms.term import Draws, Point


class Ridge(RandomEffects):
    """Its prior is the same after any rotation of the columns, which the preconditioner uses."""

    @property
    def shape(self) -> tuple[int, int]:
        return 1, self.X.shape[1]

    @cached_property
    def matrix(self) -> sparse.csr_array:
        return sparse.csr_array(self.X)

    def information(self, weight: Array) -> Array:
        return np.asarray((weight @ self.X**2)[:, None, None])

    def linear(self, point: Point) -> Array:
        return np.asarray(point.effects @ self.X.T)

    def draws(self, reported: Point) -> Draws:
        effects = np.ascontiguousarray(reported.effects.T)
        return lambda rows, draws: self.X[rows] @ effects[:, draws]

"""The log-likelihood of rows that are folded away: one quadratic in the parameters."""

from typing import NamedTuple

import numpy as np

from stanglm.common.arrays import Array
from stanglm.terms.term import Point


class Rest(NamedTuple):
    """Along each of some axes, `slope * w - curvature * w^2 / 2`. A curvature may be negative."""

    axes: Point  # (axes, parameters) for each block: w is their sum of products, less `origin`
    origin: Array
    slope: Array
    curvature: Array

    def log_likelihood(self, point: Point) -> Array:
        w = sum(own @ axes.T for own, axes in zip(point, self.axes, strict=True)) - self.origin
        return np.asarray(np.sum((self.slope - self.curvature * w / 2) * w, axis=1))

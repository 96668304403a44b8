"""An independence kernel, K(b' | b) = q(b'), with q a mixture of a normal and a Student t.

The chain mixes at a uniform rate when p / q is bounded, which the heavy tails are there to ensure.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from stanglm.common.arrays import Array
from stanglm.errors import InputError
from stanglm.samplers.chains import covariance_root, finite_array

DF = 4


class HeavyTailedIndependence:
    """Normal(mean, cov), but a t with four degrees of freedom in `heavy_share` of the draws."""

    independent = True

    def __init__(self, mean: ArrayLike, cov: ArrayLike, heavy_share: float = 0.5) -> None:
        if not 0 < heavy_share < 1:
            raise InputError(f"heavy_share must lie between 0 and 1, not {heavy_share!r}.")
        self.mean, self.heavy_share = finite_array("mean", mean).ravel(), heavy_share
        size = len(self.mean)
        self.root = covariance_root(cov, size)
        self.whitening = np.linalg.inv(self.root).T
        t_peak = (
            special.gammaln((DF + size) / 2) - special.gammaln(DF / 2) - size / 2 * np.log(DF / 2)
        )
        self.log_heavy_odds = special.logit(heavy_share) + t_peak

    def draw(self, current: Array, rng: np.random.Generator) -> Array:
        count = len(current)
        stretch = np.where(rng.random(count) < self.heavy_share, DF / rng.chisquare(DF, count), 1)
        standard = np.sqrt(stretch)[:, None] * rng.standard_normal((count, len(self.mean)))
        proposed: Array = self.mean + standard @ self.root.T
        return proposed

    def log_density(self, proposed: Array, current: Array) -> Array:
        distance = np.square((proposed - self.mean) @ self.whitening).sum(axis=1)
        heavy = self.log_heavy_odds - (DF + len(self.mean)) / 2 * np.log1p(distance / DF)
        density: Array = np.logaddexp(-distance / 2, heavy)
        return density

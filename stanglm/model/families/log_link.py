"""The families of counts and of positive amounts."""

import math
from typing import Any

import numpy as np
from scipy import special

from stanglm.arrays import Array
from stanglm.model.families.base import Family


class LogLink(Family):
    link = "log"
    growth = "exponential"
    has_ratios = True

    def mean(self, eta: Array) -> Any:
        return np.exp(eta)

    def marginal_mean(self, eta: Array, variance: Array) -> Any:
        return np.exp(eta + variance / 2)

    def prior_location(self, y: Array, trials: Array, copies: Array) -> tuple[float, float]:
        return math.log((copies @ y or 0.5) / copies.sum()), 1


class Poisson(LogLink):
    name = "poisson"
    support = "whole numbers, zero or more. For a rate, give the count and offset(log(exposure))."

    def variance(self, mean: Array, scale: Any) -> Any:
        return mean

    def log_kernel(self, y: Array, trials: Array, eta: Array, scale: Any) -> Any:
        return y * eta - np.exp(eta)

    def log_constant(self, y: Array, trials: Array) -> Any:
        return -special.gammaln(y + 1)

    def derivatives(self, y: Array, trials: Array, eta: Array, scale: Any) -> tuple[Array, Array]:
        mean = np.exp(eta)
        return y - mean, mean

    def simulate(self, rng: np.random.Generator, mean: Array, trials: Any, scale: Any) -> Any:
        huge = mean > 1e18  # past NumPy's limit, where the noise is a billionth of the mean
        return np.where(huge, mean, rng.poisson(np.where(huge, 0, mean)))

    def allows(self, y: Array, trials: Array) -> Any:
        return (y >= 0) & (y == np.round(y))

    def rough_eta(self, y: Array, trials: Array) -> Any:
        return np.log(y + 0.5)

    def open_side(self, y: Array, trials: Array) -> Any:
        return -1.0 * (y == 0)

    def maximum_likelihood(self, sm: Any, y: Any, X: Any, offset: Array, copies: Array) -> Any:
        return sm.GLM(y, X, sm.families.Poisson(), offset=offset, freq_weights=copies).fit()


class NegativeBinomial(Poisson):
    name = "negative_binomial"
    scale_name = "dispersion"
    scale_power = 2

    def variance(self, mean: Array, scale: Any) -> Any:
        return mean + (scale * mean) ** 2

    def log_kernel(self, y: Array, trials: Array, eta: Array, scale: Any) -> Any:
        size = scale**-2.0
        # log(Gamma(y + size) / Gamma(size) / size^y), by Stirling's series near the Poisson limit.
        counts, place = np.unique(y, return_inverse=True)
        total = counts + size
        exact = special.gammaln(total) - special.gammaln(size) - counts * np.log(size)
        series = (total - 0.5) * np.log1p(counts / size) - counts + (1 / total - 1 / size) / 12
        rising = np.where(size > 1000, series, exact)
        return rising[..., place] + y * eta - (y + size) * np.log1p(np.exp(eta) / size)

    def derivatives(self, y: Array, trials: Array, eta: Array, scale: Any) -> tuple[Array, Array]:
        mean = np.exp(eta)
        excess = 1 + scale**2 * mean
        return (y - mean) / excess, mean / excess * (1 + scale**2 * y) / excess

    def simulate(self, rng: np.random.Generator, mean: Array, trials: Any, scale: Any) -> Any:
        return super().simulate(rng, rng.gamma(scale**-2.0, mean * scale**2), trials, scale)

    def tally(self, y: Array, copies: Array, row_mean: Array) -> Array:
        counts, place = np.unique(y, return_inverse=True)
        return np.column_stack([np.bincount(place, copies), counts])[counts > 0]

    def maximum_likelihood(self, sm: Any, y: Any, X: Any, offset: Array, copies: Array) -> Any:
        from stanglm.model.families.weighted_counts import add_dispersion

        poisson = super().maximum_likelihood(sm, y, X, offset, copies)
        return add_dispersion(self, poisson, y, X, offset, copies)


class Gamma(LogLink):
    name = "gamma"
    discrete = False
    scale_name = "dispersion"
    scale_power = 2
    support = "numbers above zero. Drop the other rows, or choose another family."

    def variance(self, mean: Array, scale: Any) -> Any:
        return (scale * mean) ** 2

    def log_kernel(self, y: Array, trials: Array, eta: Array, scale: Any) -> Any:
        shape, residual = scale**-2.0, np.log(y) - eta
        return shape * (residual - np.exp(residual)) + (
            shape * np.log(shape) - special.gammaln(shape)
        )

    def log_constant(self, y: Array, trials: Array) -> Any:
        return -np.log(y)

    def derivatives(self, y: Array, trials: Array, eta: Array, scale: Any) -> tuple[Array, Array]:
        ratio = y * np.exp(-eta)
        return (ratio - 1) / scale**2, ratio / scale**2

    def simulate(self, rng: np.random.Generator, mean: Array, trials: Any, scale: Any) -> Any:
        return rng.gamma(scale**-2.0, mean * scale**2)

    def allows(self, y: Array, trials: Array) -> Any:
        return y > 0

    def rough_eta(self, y: Array, trials: Array) -> Any:
        return np.log(y)

    def tally(self, y: Array, copies: Array, row_mean: Array) -> Array:
        return np.array([[copies.sum(), copies @ np.log(y)]])

    def maximum_likelihood(self, sm: Any, y: Any, X: Any, offset: Array, copies: Array) -> Any:
        family = sm.families.Gamma(sm.families.links.Log())
        return sm.GLM(y, X, family, offset=offset, freq_weights=copies).fit()

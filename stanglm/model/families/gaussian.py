"""The Gaussian family."""

import math
from typing import Any

import numpy as np

from stanglm.arrays import Array
from stanglm.errors import InputError
from stanglm.model.families.base import Family


class Gaussian(Family):
    name = "gaussian"
    link = "identity"
    growth = "linear"
    discrete = False
    scale_name = "sigma"
    support = "numbers below 1e100 in size. Rescale it."

    def mean(self, eta: Array) -> Any:
        return eta

    def marginal_mean(self, eta: Array, variance: Array) -> Any:
        return eta

    def variance(self, mean: Array, scale: Any) -> Any:
        return np.broadcast_to(scale**2, np.shape(mean))

    def log_kernel(self, y: Array, trials: Array, eta: Array, scale: Any) -> Any:
        return (y - eta) ** 2 * (-0.5 / scale**2) - np.log(scale)

    def log_constant(self, y: Array, trials: Array) -> Any:
        return np.full(len(y), -math.log(2 * math.pi) / 2)

    def derivatives(self, y: Array, trials: Array, eta: Array, scale: Any) -> tuple[Array, Array]:
        return (y - eta) / scale**2, np.full(len(y), scale**-2.0)

    def simulate(self, rng: np.random.Generator, mean: Array, trials: Any, scale: Any) -> Any:
        return mean + scale * rng.standard_normal(np.shape(mean))

    def allows(self, y: Array, trials: Array) -> Any:
        return np.abs(y) < 1e100

    def rough_eta(self, y: Array, trials: Array) -> Any:
        return y

    def prior_location(self, y: Array, trials: Array, copies: Array) -> tuple[float, float]:
        if y.min() == y.max():
            raise InputError(
                f"The response is {y[0]:g} in every row, so it has no spread to model."
            )
        mean = float(np.average(y, weights=copies))
        return mean, math.sqrt(copies @ (y - mean) ** 2 / (copies.sum() - 1))

    def tally(self, y: Array, copies: Array, row_mean: Array) -> Array:
        return np.array([[copies.sum(), copies @ (y - row_mean) ** 2]])

    def maximum_likelihood(self, sm: Any, y: Any, X: Any, offset: Array, copies: Array) -> Any:
        return sm.GLM(y, X, sm.families.Gaussian(), offset=offset, freq_weights=copies).fit()

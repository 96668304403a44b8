"""Counts whose variance is their mean."""

import math
from typing import Any

import numpy as np
from scipy import special

from stanglm.common.arrays import Array
from stanglm.families.family import Eta, Family
from stanglm.families.links import Log
from stanglm.families.numerics import gamma_tails
from stanglm.families.stan_rows import StanRows, pooled
from stanglm.formula.observations import Response


class Poisson(Family):
    name = "poisson"
    glm_name = "Poisson"
    links = (Log(),)
    support = (
        "whole numbers, zero or more. For a rate, give the count and offset(log(exposure)); for "
        'amounts with zeros, use family="hurdle_gamma".'
    )

    def log_kernel(self, rows: Response, eta: Eta) -> Any:
        return rows.y * eta[0] - np.exp(eta[0])

    def log_constant(self, rows: Response) -> Any:
        return -special.gammaln(rows.y + 1)

    def mean_derivatives(self, rows: Response, eta: Eta) -> tuple[Array, Array]:
        mean = np.exp(eta[0])
        return rows.y - mean, mean

    def log_tails(self, rows: Response, eta: Eta) -> tuple[Any, Any]:
        return gamma_tails(rows.y + 1, np.exp(eta[0]))[::-1]

    def log_zero(self, eta: Eta) -> Any:
        """The log chance of a zero."""
        return -np.exp(eta[0])

    def variance(self, eta: Eta, trials: Any = 1) -> Any:
        return np.exp(eta[0])

    def simulate(self, rng: np.random.Generator, eta: Eta, trials: Any) -> Any:
        mean = self._rate(rng, eta)
        huge = mean > 1e18  # past NumPy's limit, where the noise is a billionth of the mean
        return np.where(huge, mean, rng.poisson(np.where(huge, 0, mean)))

    def simulate_above_zero(self, rng: np.random.Generator, eta: Eta) -> Any:
        """As a process in time: a first jump, given that one comes, and a count in what is left."""
        log_zero = np.minimum(self.log_zero(eta), -1e-300)
        spent = np.log1p(rng.random(log_zero.shape) * np.expm1(log_zero)) / log_zero
        left = np.log1p(-spent.clip(max=1 - 1e-16))
        rest = self.simulate(rng, [eta[0] + left, *(each - left for each in eta[1:])], 1)
        return self._jump(rng, eta) + rest

    def allows(self, rows: Response) -> Any:
        return (rows.y >= 0) & (rows.y == np.round(rows.y))

    def rough_eta(self, rows: Response) -> Any:
        return np.log(rows.y + 0.5)

    def prior_location(self, rows: Response) -> tuple[float, float]:
        return math.log((rows.copies @ rows.y or 0.5) / rows.copies.sum()), 1

    def open_side(self, rows: Response) -> Any:
        return -1.0 * (rows.y == 0)

    def compress(self, rows: Response, varies: bool) -> StanRows:
        return pooled(rows, rows.y)[0]

    def _jump(self, rng: np.random.Generator, eta: Eta) -> Any:
        return 1

    def _rate(self, rng: np.random.Generator, eta: Eta) -> Any:
        return np.exp(eta[0])

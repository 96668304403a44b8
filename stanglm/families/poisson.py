"""Counts whose variance is their mean."""

import math
from typing import Any

import numpy as np
from scipy import special

from stanglm.common.arrays import Array
from stanglm.families.family import Eta, Family
from stanglm.families.links import Log
from stanglm.formula.observations import Response


class Poisson(Family):
    name = "poisson"
    glm_name = "Poisson"
    links = (Log(),)
    support = "whole numbers, zero or more. For a rate, give the count and offset(log(exposure))."

    def log_kernel(self, rows: Response, eta: Eta) -> Any:
        return rows.y * eta[0] - np.exp(eta[0])

    def log_constant(self, rows: Response) -> Any:
        return -special.gammaln(rows.y + 1)

    def mean_derivatives(self, rows: Response, eta: Eta) -> tuple[Array, Array]:
        mean = np.exp(eta[0])
        return rows.y - mean, mean

    def variance(self, eta: Eta) -> Any:
        return np.exp(eta[0])

    def simulate(self, rng: np.random.Generator, eta: Eta, trials: Any) -> Any:
        mean = self._rate(rng, eta)
        huge = mean > 1e18  # past NumPy's limit, where the noise is a billionth of the mean
        return np.where(huge, mean, rng.poisson(np.where(huge, 0, mean)))

    def allows(self, rows: Response) -> Any:
        return (rows.y >= 0) & (rows.y == np.round(rows.y))

    def rough_eta(self, rows: Response) -> Any:
        return np.log(rows.y + 0.5)

    def prior_location(self, rows: Response) -> tuple[float, float]:
        return math.log((rows.copies @ rows.y or 0.5) / rows.copies.sum()), 1

    def open_side(self, rows: Response) -> Any:
        return -1.0 * (rows.y == 0)

    def _rate(self, rng: np.random.Generator, eta: Eta) -> Any:
        return np.exp(eta[0])

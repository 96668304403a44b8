"""Positive amounts whose sd is in proportion to their mean."""

import math
from typing import Any

import numpy as np
from scipy import special

from stanglm.common.arrays import Array
from stanglm.families.family import DISPERSION, Eta, Family
from stanglm.families.links import Log
from stanglm.families.numerics import gamma_tails
from stanglm.families.stan_rows import StanRows, pooled, sums_by_cell
from stanglm.formula.observations import Response


class Gamma(Family):
    name = "gamma"
    glm_name = "Gamma"
    links = (Log(),)
    further = (DISPERSION,)
    support = (
        'numbers above zero. For amounts with zeros use family="hurdle_gamma"; a time of zero '
        "needs a small positive value, such as half the unit that it was recorded in."
    )
    takes = ("event",)
    discrete = False

    def log_kernel(self, rows: Response, eta: Eta) -> Any:
        shape, residual = np.exp(-eta[1]), np.log(rows.y) - eta[0]
        return shape * (residual - np.exp(residual)) - (shape * eta[1] + special.gammaln(shape))

    def log_constant(self, rows: Response) -> Any:
        return -np.log(rows.y)

    def mean_derivatives(self, rows: Response, eta: Eta) -> tuple[Array, Array]:
        shape, ratio = np.exp(-eta[1]), rows.y * np.exp(-eta[0])
        return shape * (ratio - 1), shape * ratio

    def log_tails(self, rows: Response, eta: Eta) -> tuple[Any, Any]:
        return gamma_tails(np.exp(-eta[1]), rows.y * np.exp(-eta[0] - eta[1]))

    def variance(self, eta: Eta, trials: Any = 1) -> Any:
        return np.exp(2 * eta[0] + eta[1])

    def simulate(self, rng: np.random.Generator, eta: Eta, trials: Any) -> Any:
        return rng.gamma(np.exp(-eta[1]), np.exp(eta[0] + eta[1]))

    def allows(self, rows: Response) -> Any:
        return rows.y > 0

    def rough_eta(self, rows: Response) -> Any:
        return np.log(rows.y)

    def prior_location(self, rows: Response) -> tuple[float, float]:
        return math.log(np.average(rows.y, weights=rows.copies)), 1

    def least_scale(self, rows: Response) -> float:
        return 1e-6

    def compress(self, rows: Response, varies: bool) -> StanRows:
        pool, place = pooled(rows, rows.y)
        return pool._replace(tally=sums_by_cell(rows, place * varies, np.log(rows.y)))

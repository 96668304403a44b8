"""Numbers with normal errors."""

import math
from typing import Any

import numpy as np

from stanglm.common.arrays import Array
from stanglm.families.family import SIGMA, Eta, Family, Parameter
from stanglm.families.links import Identity, Link, Probit
from stanglm.families.stan_rows import StanRows, pooled, sums_by_cell
from stanglm.formula.observations import Response


class WithErrors(Family):
    """An outcome is its mean, plus sigma times an error that is symmetric."""

    links: tuple[Link, ...] = (Identity(),)
    support = "numbers below 1e100 in size. Rescale it."
    takes: tuple[str, ...] = ("censor_at", "se")
    discrete = False

    def log_constant(self, rows: Response) -> Any:
        return np.full(len(rows), -math.log(2 * math.pi) / 2)

    def allows(self, rows: Response) -> Any:
        return np.abs(rows.y) < 1e100

    def rough_eta(self, rows: Response) -> Any:
        return rows.y

    def prior_location(self, rows: Response) -> tuple[float, float]:
        return mean_and_sd(rows.y, rows.copies)


class Gaussian(WithErrors):
    name = "gaussian"
    glm_name: str | None = "Gaussian"
    further: tuple[Parameter, ...] = (SIGMA,)
    is_quadratic = True

    def log_kernel(self, rows: Response, eta: Eta) -> Any:
        return (rows.y - eta[0]) ** 2 * (-0.5 * np.exp(-2 * eta[1])) - eta[1]

    def mean_derivatives(self, rows: Response, eta: Eta) -> tuple[Array, Array]:
        precision = np.broadcast_to(np.exp(-2 * eta[1]), eta[0].shape)
        return (rows.y - eta[0]) * precision, precision

    def log_tails(self, rows: Response, eta: Eta) -> tuple[Any, Any]:
        return Probit().log_chances((rows.y - eta[0]) * np.exp(-eta[1]))

    def variance(self, eta: Eta, trials: Any = 1) -> Any:
        return np.broadcast_to(np.exp(2 * eta[1]), eta[0].shape)

    def simulate(self, rng: np.random.Generator, eta: Eta, trials: Any) -> Any:
        return eta[0] + np.exp(eta[1]) * rng.standard_normal(eta[0].shape)

    def least_scale(self, rows: Response) -> float:
        return float(max(1e-9 * rows.y.std(), 1e-15 * np.abs(rows.y).max()))

    def compress(self, rows: Response, varies: bool) -> StanRows:
        pool, place = pooled(rows, rows.y)
        squares = (rows.y - pool.y[place]) ** 2
        return pool._replace(tally=sums_by_cell(rows, place * varies, squares))


def mean_and_sd(values: Array, copies: Array) -> tuple[float, float]:
    mean = float(values[0] + np.average(values - values[0], weights=copies))
    return mean, math.sqrt(copies @ (values - mean) ** 2 / max(copies.sum() - 1, 1))

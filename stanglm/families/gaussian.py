"""Numbers with normal errors."""

import math
from typing import Any

import numpy as np

from stanglm.common.arrays import Array
from stanglm.errors import InputError
from stanglm.families.family import SIGMA, Eta, Family, sums_by_cell
from stanglm.families.links import Identity
from stanglm.formula.observations import Response


class Gaussian(Family):
    name = "gaussian"
    glm_name = "Gaussian"
    links = (Identity(),)
    further = (SIGMA,)
    support = "numbers below 1e100 in size. Rescale it."
    discrete = False
    is_quadratic = True

    def log_kernel(self, rows: Response, eta: Eta) -> Any:
        return (rows.y - eta[0]) ** 2 * (-0.5 * np.exp(-2 * eta[1])) - eta[1]

    def log_constant(self, rows: Response) -> Any:
        return np.full(len(rows), -math.log(2 * math.pi) / 2)

    def mean_derivatives(self, rows: Response, eta: Eta) -> tuple[Array, Array]:
        precision = np.broadcast_to(np.exp(-2 * eta[1]), eta[0].shape)
        return (rows.y - eta[0]) * precision, precision

    def variance(self, eta: Eta) -> Any:
        return np.broadcast_to(np.exp(2 * eta[1]), eta[0].shape)

    def simulate(self, rng: np.random.Generator, eta: Eta, trials: Any) -> Any:
        return eta[0] + np.exp(eta[1]) * rng.standard_normal(eta[0].shape)

    def allows(self, rows: Response) -> Any:
        return np.abs(rows.y) < 1e100

    def rough_eta(self, rows: Response) -> Any:
        return rows.y

    def prior_location(self, rows: Response) -> tuple[float, float]:
        y, copies = rows.y, rows.copies
        if y.min() == y.max():
            raise InputError(
                f"The response is {y[0]:g} in every row, so it has no spread to model."
            )
        mean = float(np.average(y, weights=copies))
        return mean, math.sqrt(copies @ (y - mean) ** 2 / (copies.sum() - 1))

    def least_scale(self, rows: Response) -> float:
        return float(max(1e-9 * rows.y.std(), 1e-15 * np.abs(rows.y).max()))

    def tally(self, rows: Response, cell: Array) -> Array:
        mean = self.compress(rows, rows.pattern.max(initial=0) + 1)[1]
        return sums_by_cell(rows, cell, (rows.y - mean[rows.pattern]) ** 2)

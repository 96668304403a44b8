"""Times whose hazard is a power of the time: S(t) = exp(-(t / exp(eta))^shape)."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from stanglm.common.arrays import Array
from stanglm.families.family import Eta, Family, Parameter
from stanglm.families.gaussian import mean_and_sd
from stanglm.families.links import CLogLog, Log
from stanglm.families.stan_rows import StanRows, distinct
from stanglm.formula.observations import Response
from stanglm.formula.parsing import MEAN


class Weibull(Family):
    name = "weibull"
    links = (Log(),)
    further = (Parameter("shape", Log(), power=-1, has_units=True),)
    support = (
        "times above zero. Give a time of zero a small positive value, such as half the unit that "
        "it was recorded in, or drop the row if it was censored at once."
    )
    takes = ("event",)
    discrete = False

    @property
    def growth(self) -> dict[str, str]:
        return {MEAN: "exponential", "shape": "steep"}

    def log_kernel(self, rows: Response, eta: Eta) -> Any:
        log_hazard = _log_hazard(rows, eta)
        return eta[1] + log_hazard - np.exp(log_hazard)

    def log_constant(self, rows: Response) -> Any:
        return -np.log(rows.y)

    def mean_derivatives(self, rows: Response, eta: Eta) -> tuple[Array, Array]:
        shape, hazard = np.exp(eta[1]), np.exp(_log_hazard(rows, eta))
        return shape * (hazard - 1), shape**2 * hazard

    def log_tails(self, rows: Response, eta: Eta) -> tuple[Any, Any]:
        return CLogLog().log_chances(_log_hazard(rows, eta))

    def mean(self, eta: Eta) -> Any:
        return np.exp(eta[0] + special.gammaln(1 + np.exp(-eta[1])))

    def variance(self, eta: Eta, trials: Any = 1) -> Any:
        first, second = (special.gammaln(1 + k * np.exp(-eta[1])) for k in (1, 2))
        return self.mean(eta) ** 2 * np.expm1(second - 2 * first)

    def simulate(self, rng: np.random.Generator, eta: Eta, trials: Any) -> Any:
        return np.exp(eta[0]) * rng.weibull(np.exp(eta[1]), eta[0].shape)

    def allows(self, rows: Response) -> Any:
        return rows.y > 0

    def rough_eta(self, rows: Response) -> Any:
        return np.log(rows.y)

    def prior_location(self, rows: Response) -> tuple[float, float]:
        return mean_and_sd(np.log(rows.y), rows.copies)

    def least_scale(self, rows: Response) -> float:
        return 1e-9

    def compress(self, rows: Response, varies: bool) -> StanRows:
        return distinct(replace(rows, y=np.log(rows.y)))


def _log_hazard(rows: Response, eta: Eta) -> Any:
    """Of the cumulative hazard."""
    return np.exp(eta[1]) * (np.log(rows.y) - eta[0])

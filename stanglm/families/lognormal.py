"""Positive amounts whose logs are normal."""

from dataclasses import replace
from typing import Any

import numpy as np

from stanglm.common.arrays import Array
from stanglm.families.family import Eta
from stanglm.families.gamma import Gamma
from stanglm.families.gaussian import Gaussian
from stanglm.families.links import Log
from stanglm.families.stan_rows import StanRows
from stanglm.formula.observations import Response
from stanglm.formula.parsing import MEAN


class Lognormal(Gaussian):
    name = "lognormal"
    stan_name = "gaussian"
    glm_name = None
    links = (Log(),)
    support = Gamma.support.replace("gamma", "lognormal")
    takes = ("event", "censor_at")

    @property
    def growth(self) -> dict[str, str]:
        return {MEAN: "exponential", "sigma": "steep"}

    def log_kernel(self, rows: Response, eta: Eta) -> Any:
        return super().log_kernel(_logged(rows), eta)

    def log_constant(self, rows: Response) -> Any:
        return super().log_constant(rows) - np.log(rows.y)

    def mean_derivatives(self, rows: Response, eta: Eta) -> tuple[Array, Array]:
        return super().mean_derivatives(_logged(rows), eta)

    def log_tails(self, rows: Response, eta: Eta) -> tuple[Any, Any]:
        return super().log_tails(_logged(rows), eta)

    def mean(self, eta: Eta) -> Any:
        return np.exp(eta[0] + np.exp(2 * eta[1]) / 2)

    def variance(self, eta: Eta, trials: Any = 1) -> Any:
        return self.mean(eta) ** 2 * np.expm1(np.exp(2 * eta[1]))

    def simulate(self, rng: np.random.Generator, eta: Eta, trials: Any) -> Any:
        return np.exp(super().simulate(rng, eta, trials))

    def allows(self, rows: Response) -> Any:
        return rows.y > 0

    def rough_eta(self, rows: Response) -> Any:
        return np.log(rows.y)

    def prior_location(self, rows: Response) -> tuple[float, float]:
        return super().prior_location(_logged(rows))

    def least_scale(self, rows: Response) -> float:
        return max(super().least_scale(_logged(rows)), 1e-15)

    def compress(self, rows: Response, varies: bool) -> StanRows:
        return super().compress(_logged(rows), varies)


def _logged(rows: Response) -> Response:
    return replace(rows, y=np.log(rows.y))

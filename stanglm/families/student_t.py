"""Numbers with errors whose tails are heavy, so that an outlier has little say."""

from typing import Any

import numpy as np
from scipy import special, stats

from stanglm.common.arrays import Array
from stanglm.families.family import SIGMA, Eta, Parameter
from stanglm.families.gaussian import WithErrors
from stanglm.families.links import LogAboveOne
from stanglm.families.numerics import log_pair, log_rising
from stanglm.formula.observations import Response
from stanglm.priors.distributions import Gamma

DF = Parameter("df", LogAboveOne(), is_loose=True, prior=Gamma(2, 0.1))


class StudentT(WithErrors):
    name = "student_t"
    further = (SIGMA, DF)
    is_mixture = True

    def log_kernel(self, rows: Response, eta: Eta) -> Any:
        df, squares = 1 + np.exp(eta[2]), ((rows.y - eta[0]) * np.exp(-eta[1])) ** 2
        return log_rising(df / 2, np.array(0.5)) - eta[1] - (df + 1) / 2 * np.log1p(squares / df)

    def mean_derivatives(self, rows: Response, eta: Eta) -> tuple[Array, Array]:
        """The weights of reweighted least squares, scaled to the expected curvature."""
        df, residual = 1 + np.exp(eta[2]), rows.y - eta[0]
        weight = (df + 1) / (df * np.exp(2 * eta[1]) + residual**2)
        return weight * residual, weight * (df + 1) / (df + 3)

    def log_tails(self, rows: Response, eta: Eta) -> tuple[Any, Any]:
        standard = (rows.y - eta[0]) * np.exp(-eta[1])
        far = special.stdtr(1 + np.exp(eta[2]), -np.abs(standard))
        return log_pair(*np.where(standard < 0, (far, 1 - far), (1 - far, far)))

    def variance(self, eta: Eta, trials: Any = 1) -> Any:
        with np.errstate(divide="ignore"):
            inflation = 1 + 2 / np.expm1(eta[2]).clip(0)
        return np.broadcast_to(np.exp(2 * eta[1]) * inflation, eta[0].shape)

    def moments(self, eta: Eta) -> float:
        return float(1 + np.exp(eta[2].min()))

    def simulate(self, rng: np.random.Generator, eta: Eta, trials: Any) -> Any:
        return eta[0] + np.exp(eta[1]) * rng.standard_t(1 + np.exp(eta[2]), eta[0].shape)

    def centres(self, rows: Response) -> dict[str, float]:
        return {"df": 2}

    def least_scale(self, rows: Response) -> float:
        """From the bulk of the rows, since an outlier may be of any size."""
        values = np.unique(rows.y)
        return float(1e-9 * stats.iqr(values) + 1e-15 * np.median(np.abs(values)))

"""Successes out of a number of trials."""

from typing import Any

import numpy as np
from scipy import special

from stanglm.common.arrays import Array
from stanglm.families.family import Eta, Family
from stanglm.families.links import ChanceLink, CLogLog, Link, Logit, Probit
from stanglm.families.numerics import beta_tails
from stanglm.families.stan_rows import StanRows
from stanglm.formula.observations import Response

SHARES = 'Give counts; a share that is no count needs family="beta" or "ordered_beta".'


class Binomial(Family):
    link: ChanceLink

    name = "binomial"
    glm_name: str | None = "Binomial"
    links: tuple[Link, ...] = (Logit(), Probit(), CLogLog())
    support = "whole numbers of successes, from 0 to the row's trials. " + SHARES
    takes: tuple[str, ...] = ("trials", "success")

    @property
    def latent_variance(self) -> float | None:
        return self.link.variance

    @property
    def stan_name(self) -> str:
        return f"bernoulli_{self.link.name}"

    def log_kernel(self, rows: Response, eta: Eta) -> Any:
        return self.link.log_kernel(rows.y, rows.trials, eta[0])

    def log_constant(self, rows: Response) -> Any:
        return -np.log1p(rows.trials) - special.betaln(rows.y + 1, rows.trials - rows.y + 1)

    def mean_derivatives(self, rows: Response, eta: Eta) -> tuple[Array, Array]:
        return self.link.derivatives(rows.y, rows.trials, eta[0])

    def log_tails(self, rows: Response, eta: Eta) -> tuple[Any, Any]:
        success, failure = self.link.log_chances(eta[0])
        if (rows.trials == 1).all():
            return np.where(rows.y > 0, 0, failure), np.where(rows.y > 0, -np.inf, success)
        return beta_tails(rows.trials - rows.y, rows.y + 1, np.exp(failure), np.exp(success))

    def variance(self, eta: Eta, trials: Any = 1) -> Any:
        chance = self.link.inverse(eta[0])
        return trials * chance * (1 - chance)

    def simulate(self, rng: np.random.Generator, eta: Eta, trials: Any) -> Any:
        return rng.binomial(np.asarray(trials, dtype=np.int64), self.link.inverse(eta[0]))

    def allows(self, rows: Response) -> Any:
        return (rows.y >= 0) & (rows.y <= rows.trials) & (rows.y == np.round(rows.y))

    def rough_eta(self, rows: Response) -> Any:
        return self._near(rows.y, rows.trials)

    def prior_location(self, rows: Response) -> tuple[float, float]:
        return float(self._near(rows.copies @ rows.y, rows.copies @ rows.trials)), 1

    def open_side(self, rows: Response) -> Any:
        return 1.0 * (rows.y == rows.trials) - (rows.y == 0)

    def compress(self, rows: Response, varies: bool) -> StanRows:
        """The successes of each pattern, then its failures."""
        counts = np.array([rows.totals(part, 0) for part in (rows.y, rows.trials - rows.y)])
        failed, pattern = np.nonzero(counts)
        return StanRows(pattern, 1.0 - failed, counts[failed, pattern], 0.0 * failed)

    def _near(self, y: Array, trials: Array) -> Any:
        return self.link.forward((y + 0.5) / (trials + 1))

"""Successes out of a number of trials."""

from typing import Any

import numpy as np
from scipy import special

from stanglm.common.arrays import Array
from stanglm.families.family import Eta, Family
from stanglm.families.links import ChanceLink, CLogLog, Logit, Probit
from stanglm.formula.observations import Response


class Binomial(Family):
    link: ChanceLink

    name = "binomial"
    glm_name = "Binomial"
    links = (Logit(), Probit(), CLogLog())
    support = "whole numbers of successes, from 0 to the row's trials. Give counts, not shares."
    has_trials = True

    @property
    def stan_name(self) -> str:
        return f"bernoulli_{self.link.name}"

    def log_kernel(self, rows: Response, eta: Eta) -> Any:
        return self.link.log_kernel(rows.y, rows.trials, eta[0])

    def log_constant(self, rows: Response) -> Any:
        return -np.log1p(rows.trials) - special.betaln(rows.y + 1, rows.trials - rows.y + 1)

    def mean_derivatives(self, rows: Response, eta: Eta) -> tuple[Array, Array]:
        return self.link.derivatives(rows.y, rows.trials, eta[0])

    def variance(self, eta: Eta) -> Any:
        chance = self.link.inverse(eta[0])
        return chance * (1 - chance)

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

    def compress(self, rows: Response, n_patterns: int) -> tuple[Array, Array, Array]:
        """The successes of each pattern, then its failures."""
        pattern = np.tile(np.arange(n_patterns), 2)
        counts = [rows.totals(part, n_patterns) for part in (rows.y, rows.trials - rows.y)]
        return pattern, np.repeat([1.0, 0.0], n_patterns), np.hstack(counts)

    def _near(self, y: Array, trials: Array) -> Any:
        return self.link.threshold(np.log((y + 0.5) / (trials + 1)), np.array(True))

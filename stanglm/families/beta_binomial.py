"""Successes out of a number of trials, at a chance that has a beta distribution."""

from dataclasses import replace
from typing import Any

import numpy as np

from stanglm.errors import InputError
from stanglm.families.beta import shapes, simulate_beta
from stanglm.families.binomial import Binomial
from stanglm.families.family import DISPERSION, Eta, Family
from stanglm.families.links import Logit
from stanglm.families.numerics import log_pair, log_rising
from stanglm.formula.observations import Response


class BetaBinomial(Binomial):
    name = "beta_binomial"
    stan_name = "beta_binomial"
    glm_name = None
    links = (Logit(),)
    further = (DISPERSION._replace(is_loose=True),)
    takes = ("trials",)
    mean_derivatives = Family.mean_derivatives
    compress = Family.compress

    def log_kernel(self, rows: Response, eta: Eta) -> Any:
        a, b = shapes(eta)
        excess = log_rising(a, rows.y) + log_rising(b, rows.trials - rows.y)
        return super().log_kernel(rows, eta) + excess - log_rising(np.exp(-eta[1]), rows.trials)

    def log_tails(self, rows: Response, eta: Eta) -> tuple[Any, Any]:
        """By adding up the chances."""
        tails = np.zeros((2, *np.broadcast_shapes(eta[0].shape, rows.y.shape)))
        for count in range(int(rows.trials.max(initial=0)) + 1):
            each = replace(rows, y=np.minimum(count, rows.trials))
            chance = np.exp(self.log_likelihood(each, eta)) * (count <= rows.trials)
            tails += [chance * (count <= rows.y), chance * (count > rows.y)]
        return log_pair(*tails)

    def variance(self, eta: Eta, trials: Any = 1) -> Any:
        return super().variance(eta, trials) * (1 + (trials - 1) * self.link.inverse(eta[1]))

    def simulate(self, rng: np.random.Generator, eta: Eta, trials: Any) -> Any:
        return rng.binomial(np.asarray(trials, dtype=np.int64), simulate_beta(rng, eta))

    def check(self, name: str, rows: Response) -> None:
        super().check(name, rows)
        if rows.trials.max() < 2:
            raise InputError(
                'The beta_binomial family needs trials="n", with more than one trial in some rows. '
                'For single trials use family="binomial".'
            )

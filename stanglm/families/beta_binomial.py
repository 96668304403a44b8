"""Successes out of a number of trials, at a chance that has a beta distribution."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from stanglm.common.arrays import Array
from stanglm.errors import InputError
from stanglm.families.beta import shapes, simulate_beta
from stanglm.families.binomial import Binomial
from stanglm.families.family import DISPERSION, Eta, Family, on_rows
from stanglm.families.links import Logit
from stanglm.families.numerics import beta_tails, log_pair, log_rising
from stanglm.formula.observations import Response

MOST_SUMMED = 1000  # trials, past which a quadrature is quicker


class BetaBinomial(Binomial):
    name = "beta_binomial"
    stan_name = "beta_binomial"
    glm_name = None
    links = (Logit(),)
    further = (DISPERSION._replace(is_loose=True),)
    takes = ("trials",)
    latent_variance = None
    mean_derivatives = Family.mean_derivatives
    compress = Family.compress

    def log_kernel(self, rows: Response, eta: Eta) -> Any:
        a, b = shapes(eta)
        excess = log_rising(a, rows.y) + log_rising(b, rows.trials - rows.y)
        return super().log_kernel(rows, eta) + excess - log_rising(np.exp(-eta[1]), rows.trials)

    def log_tails(self, rows: Response, eta: Eta) -> tuple[Any, Any]:
        eta = np.broadcast_arrays(*eta, rows.y)[:2]
        tails = np.empty((2, *eta[0].shape))
        many = (rows.trials > MOST_SUMMED) & (rows.y < rows.trials)
        few = (rows.y < rows.trials) & ~many
        tails[0], tails[1] = 1, 0
        tails[..., few] = self._summed(rows.take(few), on_rows(eta, few))
        tails[..., many] = _integrated(rows.take(many), on_rows(eta, many))
        return log_pair(*tails)

    @np.errstate(divide="ignore")
    def _summed(self, rows: Response, eta: Eta) -> Array:
        """Each chance follows from the one before."""
        (a, b), n = shapes(eta), rows.trials
        log_chance = self.log_likelihood(replace(rows, y=0 * n), eta)
        tails = np.zeros((2, *log_chance.shape))
        for k in range(int(n.max(initial=0)) + 1):
            chance = np.exp(log_chance)
            tails += [chance * (k <= rows.y), chance * (k > rows.y)]
            log_chance += np.log((n - k).clip(0) / (k + 1) * (k + a) / ((n - k - 1).clip(0) + b))
        return tails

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


def _integrated(rows: Response, eta: Eta) -> Array:
    """Up to y trials succeed when the chance is below the next order statistic of n uniforms.

    Both have beta distributions, and the quadrature is over the logit of the narrower.
    """
    both = np.array(np.broadcast_arrays(*shapes(eta), rows.y + 1, rows.trials - rows.y))
    sds = [np.sqrt(special.polygamma(1, pair).sum(axis=0)) for pair in (both[:2], both[2:])]
    a, b, c, d = np.where(is_chance := sds[0] < sds[1], both, both[[2, 3, 0, 1]])
    below, above, total = np.zeros((3, *a.shape))
    for step in np.linspace(-2.4, 2.4, 49):
        move = 3 * np.sinh(step) * np.minimum(*sds)
        logit = np.log(a / b) + move
        weight = np.cosh(step) * np.exp(a * move - (a + b) * np.log1p(np.expm1(move) * a / (a + b)))
        lower, upper = np.exp(beta_tails(c, d, special.expit(logit), special.expit(-logit)))
        below, above, total = below + weight * lower, above + weight * upper, total + weight
    return np.asarray(np.where(is_chance, [above, below], [below, above]) / total)

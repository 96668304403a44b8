"""Proportions strictly between 0 and 1: Beta(mean / dispersion, (1 - mean) / dispersion)."""

from typing import Any

import numpy as np
from scipy import special

from stanglm.families.family import DISPERSION, Eta, Family, Parameter
from stanglm.families.links import Logit
from stanglm.families.numerics import beta_tails
from stanglm.families.stan_rows import StanRows, pooled
from stanglm.formula.observations import Response


class Beta(Family):
    name = "beta"
    links = (Logit(),)
    further: tuple[Parameter, ...] = (DISPERSION,)
    support = (
        'numbers strictly between 0 and 1. Where 0 or 1 occurs, use family="ordered_beta"; divide '
        "a percentage by 100."
    )
    discrete = False

    def log_kernel(self, rows: Response, eta: Eta) -> Any:
        a, b = shapes(eta)
        return a * np.log(rows.y) + b * np.log1p(-rows.y) - special.betaln(a, b)

    def log_constant(self, rows: Response) -> Any:
        return -np.log(rows.y) - np.log1p(-rows.y)

    def log_tails(self, rows: Response, eta: Eta) -> tuple[Any, Any]:
        return beta_tails(*shapes(eta), rows.y, 1 - rows.y)

    def variance(self, eta: Eta, trials: Any = 1) -> Any:
        return self.link.inverse(eta[0]) * self.link.inverse(-eta[0]) * self.link.inverse(eta[1])

    def simulate(self, rng: np.random.Generator, eta: Eta, trials: Any) -> Any:
        """Kept off the ends, to which a draw can round."""
        return simulate_beta(rng, eta).clip(1e-300, 1 - 2**-53)

    def allows(self, rows: Response) -> Any:
        return (rows.y > 0) & (rows.y < 1)

    def rough_eta(self, rows: Response) -> Any:
        """Drawn towards the mean, since a value next to an end says little of its own."""
        return special.logit(0.9 * rows.y + 0.1 * np.sum(rows.y) / max(len(rows), 1))

    def prior_location(self, rows: Response) -> tuple[float, float]:
        return float(special.logit(np.average(rows.y, weights=rows.copies))), 1

    def least_scale(self, rows: Response) -> float:
        return 1e-6

    def compress(self, rows: Response, varies: bool) -> StanRows:
        return pooled(rows, np.log(rows.y), np.log1p(-rows.y))[0]


def shapes(eta: Eta) -> tuple[Any, Any]:
    size = np.exp(-eta[1])
    return size * Logit().inverse(eta[0]), size * Logit().inverse(-eta[0])


def simulate_beta(rng: np.random.Generator, eta: Eta) -> Any:
    return rng.beta(*(shape.clip(1e-300, 1e300) for shape in shapes(eta)))

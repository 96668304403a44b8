"""Outcomes of which some are known only to be "this or beyond"."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import optimize

from stanglm.common.arrays import Array
from stanglm.errors import InputError
from stanglm.families.family import Eta, Family, on_rows
from stanglm.families.gaussian import Gaussian, mean_and_sd
from stanglm.families.links import Identity
from stanglm.families.stan_rows import StanRows
from stanglm.families.wrapper import Wrapper
from stanglm.formula.observations import Response


class Censored(Wrapper):
    """At `limits`, or without them at times of their own. The mean is that before censoring."""

    stan_name = "censored"

    def __init__(self, base: Family, limits: Sequence[float | None] | None) -> None:
        super().__init__(base)
        self.limits, self.atoms = limits, tuple(x for x in limits or () if x is not None)

    def is_plain(self, rows: Response) -> Array:
        return np.asarray(rows.censored == 0)

    def log_kernel(self, rows: Response, eta: Eta) -> Any:
        total, cut = self.base.log_kernel(rows, eta), ~self.is_plain(rows)
        lower, upper = self.base.log_tails(rows.take(cut), on_rows(eta, cut))
        total[..., cut] = np.where(rows.censored[cut] > 0, upper, lower)
        return total

    def mean_derivatives(self, rows: Response, eta: Eta) -> tuple[Array, Array]:
        score, weight = map(np.array, self.base.mean_derivatives(rows, eta))
        cut = ~self.is_plain(rows)
        beyond = super().mean_derivatives(rows.take(cut), on_rows(eta, cut))
        score[..., cut], weight[..., cut] = beyond
        return score, weight

    def log_tails(self, rows: Response, eta: Eta) -> tuple[Any, Any]:
        return self.base.log_tails(rows, eta)

    def mean(self, eta: Eta) -> Any:
        return self.base.mean(eta)

    def variance(self, eta: Eta, trials: Any = 1) -> Any:
        return self.base.variance(eta)

    def moments(self, eta: Eta) -> float:
        return np.inf if self.limits and None not in self.limits else self.base.moments(eta)

    def simulate(self, rng: np.random.Generator, eta: Eta, trials: Any) -> Any:
        y = self.base.simulate(rng, eta, trials)
        return y.clip(*self.limits) if self.limits else y

    def allows(self, rows: Response) -> Any:
        return self.base.allows(rows)

    def rough_eta(self, rows: Response) -> Any:
        return self.base.rough_eta(rows)

    def centres(self, rows: Response) -> dict[str, float]:
        return self.base.centres(rows)

    def open_side(self, rows: Response) -> Any:
        return rows.censored

    def prior_location(self, rows: Response) -> tuple[float, float]:
        """From a censored normal on the link's scale: the recorded values alone may be far too
        low, and far too close together."""
        centre, unit = self.base.prior_location(rows)
        mean, sd = mean_and_sd(values := self.rough_eta(rows), rows.copies)
        if not sd or not rows.censored.any():
            return centre, unit
        standard = replace(rows, pattern=0 * rows.pattern, y=(values - mean) / sd).merged()[0]
        normal, shares = Censored(Gaussian(Identity()), None), standard.copies / rows.copies.sum()
        shift, log_sd = optimize.minimize(
            lambda x: -normal.log_kernel(standard, list(x[:, None])) @ shares,
            np.zeros(2),
            bounds=[(-100, 100), (0, 4)],
            tol=1e-12,
        ).x
        widening = math.exp(log_sd) if self.further[0].has_units else 1
        return centre + sd * shift, unit * widening

    def set_apart(self, rows: Response) -> StanRows:
        """With the limit on the link's scale, and its side."""
        rows = rows.merged()[0]
        return StanRows(rows.pattern, self.rough_eta(rows), rows.copies, rows.censored)

    def check(self, name: str, rows: Response) -> None:
        super().check(name, rows)
        if rows.censored.all():
            raise InputError(
                f"Every value of {name!r} is censored, so there is nothing to learn its spread "
                "from." + " An event is 1 where the time was seen." * (self.limits is None)
            )

"""Proportions from 0 to 1, the ends included (Kubinec 2023, Political Analysis 31, 519-536).

One predictor gives the chances of 0, of a value between and of 1, as for three ordered levels, and
the mean of a beta for the values between.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from stanglm.errors import InputError
from stanglm.families.beta import Beta
from stanglm.families.family import DISPERSION, Derivatives, Eta, Family, Margin
from stanglm.families.links import Logit
from stanglm.families.numerics import log_pair
from stanglm.families.ordinal import Ordinal
from stanglm.families.stan_rows import StanRows
from stanglm.formula.observations import Response

BETA, PARTS = Beta(Logit()), Ordinal(Logit(), ("0", "between", "1"))


class OrderedBeta(Family):
    name = "ordered_beta"
    links = (Logit(),)
    further = (DISPERSION, *PARTS.further)
    support = "numbers from 0 to 1. Divide a percentage by 100."
    n_cuts = 2
    atoms = (0, 1)
    discrete = False
    is_coupled = True

    @property
    def growth(self) -> dict[str, str]:
        return PARTS.growth

    def log_kernel(self, rows: Response, eta: Eta) -> Any:
        of_beta = BETA.log_kernel(self._between(rows), eta)
        return PARTS.log_kernel(_parts(rows), eta) + np.where(self.is_mass(rows), 0, of_beta)

    def log_constant(self, rows: Response) -> Any:
        return BETA.log_constant(self._between(rows)) * ~self.is_mass(rows)

    def derivatives(self, rows: Response, eta: Eta, which: Sequence[int]) -> Derivatives:
        scores, weights = PARTS.derivatives(_parts(rows), eta, which)
        own, between = [k for k in which if k < 2], ~self.is_mass(rows)
        slopes, bends = BETA.derivatives(self._between(rows), eta, own)
        for k in own:
            scores[k] = scores.get(k, 0) + slopes[k] * between
            weights[k, k] = weights.get((k, k), 0) + bends[k, k] * between
        return scores, weights

    def log_tails(self, rows: Response, eta: Eta) -> tuple[Any, Any]:
        (zero, between, one), tails = PARTS.chances(eta), np.exp(BETA.log_tails(rows, eta))
        lower = zero + between * tails[0] + one * (rows.y == 1)
        return log_pair(lower, one * (rows.y < 1) + between * tails[1])

    def mean(self, eta: Eta) -> Any:
        _, between, one = PARTS.chances(eta)
        return between * BETA.mean(eta) + one

    def variance(self, eta: Eta, trials: Any = 1) -> Any:
        _, between, one = PARTS.chances(eta)
        return between * (BETA.variance(eta) + BETA.mean(eta) ** 2) + one - self.mean(eta) ** 2

    def simulate(self, rng: np.random.Generator, eta: Eta, trials: Any) -> Any:
        part = PARTS.simulate(rng, eta, trials)
        return np.where(part == 1, BETA.simulate(rng, eta, trials), part / 2)

    def allows(self, rows: Response) -> Any:
        return (rows.y >= 0) & (rows.y <= 1)

    def rough_eta(self, rows: Response) -> Any:
        return BETA.rough_eta(
            replace(rows, y=np.where(self.is_mass(rows), 0.25 + rows.y / 2, rows.y))
        )

    def prior_location(self, rows: Response) -> tuple[float, float]:
        return BETA.prior_location(self._between(rows)) if self.is_mass(rows).mean() < 1 else (0, 1)

    def centres(self, rows: Response) -> dict[str, float]:
        return PARTS.centres(_parts(rows))

    def open_side(self, rows: Response) -> Any:
        return 1.0 * (rows.y == 1) - (rows.y == 0)

    def margins(self, rows: Response) -> Iterator[Margin]:
        yield from PARTS.margins(_parts(rows), first=2)
        yield from (Margin(k, None, np.where(self.is_mass(rows), np.nan, 0)) for k in (0, 1))

    def least_scale(self, rows: Response) -> float:
        return BETA.least_scale(rows)

    def spread_share(self, rows: Response, eta: Eta) -> Any:
        return BETA.spread_share(rows, eta) * ~self.is_mass(rows)

    def compress(self, rows: Response, varies: bool) -> StanRows:
        ends = self.is_mass(rows)
        between = BETA.compress(rows.take(~ends), varies)
        both = PARTS.compress(_parts(rows.take(ends)), varies).then(between)
        return both._replace(tally=np.vstack([both.tally, np.outer(between.y**0, [1, 0, 0])]))

    def check(self, name: str, rows: Response) -> None:
        super().check(name, rows)
        if self.is_mass(rows).all():
            raise InputError(f'The response {name!r} is only ever 0 or 1. Use family="binomial".')

    def _between(self, rows: Response) -> Response:
        """With a harmless value at the ends, and no weight there."""
        ends = self.is_mass(rows)
        return replace(rows, y=np.where(ends, 0.5, rows.y), copies=rows.copies * ~ends)


def _parts(rows: Response) -> Response:
    return replace(rows, y=1.0 * (rows.y > 0) + (rows.y == 1))

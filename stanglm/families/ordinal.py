"""Ordered levels: P(y <= k) = F(cut_k - eta). The cuts stand in for the intercept."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from stanglm.common.arrays import Array
from stanglm.families.categories import Categories
from stanglm.families.family import Derivatives, Eta, Margin, Parameter
from stanglm.families.links import ChanceLink, CLogLog, Identity, Link, Logit, Probit
from stanglm.families.stan_rows import StanRows, distinct
from stanglm.formula.observations import Response

FAR = 1e30  # a limit of the first and the last level


class Ordinal(Categories):
    link: ChanceLink
    name = "ordinal"
    links = (Logit(), Probit(), CLogLog())
    categories = "ordered"
    is_coupled = True

    def __init__(self, link: Link, levels: tuple[str, ...] = ()) -> None:
        super().__init__(link, levels)
        self.further = tuple(Parameter(f"cut[{a}|{b}]", Identity()) for a, b in pairwise(levels))
        self.n_cuts = len(self.further)

    @property
    def latent_variance(self) -> float | None:
        return self.link.variance

    @property
    def stan_name(self) -> str:
        return f"ordinal_{self.link.name}"

    def log_kernel(self, rows: Response, eta: Eta) -> Any:
        return self.link.log_between(*self._limits(rows, eta))

    def chances(self, eta: Eta) -> list[Array]:
        below: list[Any] = [0, *(self.link.inverse(cut - eta[0]) for cut in eta[-self.n_cuts :])]
        return [b - a for a, b in pairwise(below)] + [self.link.complement(eta[-1] - eta[0])]

    def log_tails(self, rows: Response, eta: Eta) -> tuple[Any, Any]:
        lower, upper = self.link.log_chances(self._limits(rows, eta)[1])
        return lower, np.where(rows.y == self.n_cuts, -np.inf, upper)

    def derivatives(self, rows: Response, eta: Eta, which: Sequence[int]) -> Derivatives:
        limits, first = self._limits(rows, eta), len(eta) - self.n_cuts
        log_chance = self.link.log_between(*limits)
        (log_lower, lower_slope), (log_upper, upper_slope) = map(self.link.log_density, limits)
        down, up = np.exp(log_lower - log_chance), np.exp(log_upper - log_chance)
        # The curvature is a sum of squares: of each limit, and of the gap between them.
        gap, lower, upper = (
            up * down,
            down * (down - up + lower_slope),
            up * (up - down - upper_slope),
        )
        scores, weights = {0: down - up}, {(0, 0): (lower + upper).clip(0)}
        for k in (k for k in which if k >= first):
            below, above = rows.y == k - first, rows.y == k - first + 1
            scores[k], weights[0, k] = below * up - above * down, -below.astype(float) * upper
            weights[0, k] -= above * lower
            weights[k, k] = (below | above) * gap - weights[0, k]
            if k > first:
                weights[k - 1, k] = -gap * below
        return scores, weights

    def centres(self, rows: Response) -> dict[str, float]:
        below = np.cumsum(self.counts(rows) + 1)
        names = (parameter.name for parameter in self.further)
        return dict(zip(names, self.link.forward(below[:-1] / below[-1]), strict=True))

    def margins(self, rows: Response, first: int = 1) -> Iterator[Margin]:
        """Each cut lies between the nearest levels that occur."""
        for below, above in pairwise(np.unique(rows.y).astype(int)):
            side = np.select([rows.y == below, rows.y == above], [1, -1], np.nan)
            yield from (Margin(first + k, 0, side) for k in range(below, above))

    def compress(self, rows: Response, varies: bool) -> StanRows:
        """The lowest level as ones, the highest as zeros, and then the rest, each with its cut."""
        found = distinct(rows)
        rank = np.select([found.y == 0, found.y == self.n_cuts], [0, 1], 2)
        pattern, y, weight, extra = (each[np.argsort(rank, kind="stable")] for each in found[:4])
        tally = np.column_stack([y.clip(max=self.n_cuts - 1), 0 * y, 0 * y])
        return StanRows(pattern, 1.0 * (y < self.n_cuts), weight, extra, tally, int(sum(rank == 2)))

    def _limits(self, rows: Response, eta: Eta) -> tuple[Array, Array]:
        """The cuts below and above each outcome, less the predictor."""
        cuts = [cut[..., :1] for cut in eta[-self.n_cuts :]]
        far, level = np.full(cuts[0].shape, FAR), rows.y.astype(int)
        table = np.concatenate([-far, *cuts, far], axis=-1)
        return table[..., level] - eta[0], table[..., level + 1] - eta[0]

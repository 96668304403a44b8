"""Levels with no order. Each has a predictor, and its chance is in proportion to exp of that.

The first level's predictor, eta[0], has group terms like the others', and no coefficients.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import combinations, combinations_with_replacement
from typing import Any

import numpy as np

from stanglm.common.arrays import Array
from stanglm.families.categories import Categories
from stanglm.families.family import Derivatives, Eta, Margin, Parameter
from stanglm.families.links import Link, Logit
from stanglm.families.stan_rows import StanRows, pooled
from stanglm.formula.observations import Response


class Categorical(Categories):
    name = "categorical"
    links = (Logit(),)
    categories = "unordered"
    is_coupled = True

    def __init__(self, link: Link, levels: tuple[str, ...] = ()) -> None:
        super().__init__(link, levels)
        self.further = tuple(Parameter(f"level {name}", link, level=name) for name in levels[1:])

    def log_kernel(self, rows: Response, eta: Eta) -> Any:
        highest = reduce(np.maximum, eta)
        own = sum((rows.y == k) * each for k, each in enumerate(eta))
        return own - highest - np.log(sum(np.exp(each - highest) for each in eta))

    def chances(self, eta: Eta) -> list[Array]:
        highest = reduce(np.maximum, eta)
        odds = [np.exp(each - highest) for each in eta]
        total = sum(odds)
        return [each / total for each in odds]

    def derivatives(self, rows: Response, eta: Eta, which: Sequence[int]) -> Derivatives:
        chances, pairs = self.chances(eta), combinations_with_replacement(sorted(which), 2)
        scores = {k: (rows.y == k) - chances[k] for k in which}
        return scores, {(a, b): chances[a] * ((a == b) - chances[b]) for a, b in pairs}

    def centres(self, rows: Response) -> dict[str, float]:
        logs = np.log(self.counts(rows) + 0.5)
        return dict(zip((p.name for p in self.further), logs[1:] - logs[0], strict=True))

    def margins(self, rows: Response) -> Iterator[Margin]:
        for a, b in combinations(range(len(self.levels)), 2):
            yield Margin(a, b, np.select([rows.y == a, rows.y == b], [1, -1], np.nan))

    def compress(self, rows: Response, varies: bool) -> StanRows:
        """The tally has the counts of the second level at each pattern, then the third's, ..."""
        pool, size = pooled(rows, rows.y)[0], rows.pattern.max(initial=0) + 1
        counts = [rows.totals(rows.y == k, size)[pool.pattern] for k in range(1, len(self.levels))]
        return pool._replace(tally=np.outer(np.hstack(counts), [0, 1, 0]))

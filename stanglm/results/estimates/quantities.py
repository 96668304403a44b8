"""What `kind=` asks for, as a function of the linear predictors."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats

from stanglm.common.arrays import Array
from stanglm.families.categories import Categories
from stanglm.families.family import Eta, Family
from stanglm.families.links import Identity, Link
from stanglm.families.numerics import normal_nodes
from stanglm.formula.parsing import MEAN

MOST_NODES = 256  # for more than two integrated predictors


@dataclass(frozen=True)
class Quantity:
    """With `labels`, the function gives a list, and an array of draws has each label's in turn."""

    growth: dict[str, str]  # with each parameter that it depends on, as in Family.growth
    function: Callable[[Eta], Any]
    link: Link | None = None  # if it is no more than the inverse of one
    labels: pd.Index | None = None

    @classmethod
    def of(cls, family: Family, kind: str) -> "Quantity":
        levels = pd.Index(family.levels, name="category")
        if kind == MEAN and isinstance(family, Categories):
            return cls(family.growth, family.chances, labels=levels)
        if kind == MEAN and len(family.growth) > 1:
            return cls(family.growth, family.mean)
        if kind == "linear" and family.categories == "unordered":
            linear = dict.fromkeys(family.parameters, "linear")
            return cls(linear, lambda eta: [each - eta[0] for each in eta[1:]], labels=levels[1:])
        name = MEAN if kind == "linear" else kind
        link = Identity() if kind == "linear" else family.parameters[name].link
        return cls({name: link.growth}, lambda eta: link.inverse(eta[family.place(name)]), link)

    @property
    def parameter(self) -> str:
        """The one that it depends on most."""
        return next(iter(self.growth))

    @property
    def is_chance(self) -> bool:
        return self.growth[self.parameter] == "bounded"

    @property
    def width(self) -> int:
        return 1 if self.labels is None else len(self.labels)

    def at(self, eta: Eta) -> Array:
        value = self.function(eta)
        return np.asarray(value) if self.labels is None else np.hstack(np.broadcast_arrays(*value))

    def averaged(self, eta: Eta, sds: dict[int, Array]) -> Array:
        """Over independent normal effects in some predictors."""
        rule: Iterable[tuple[Any, float]]
        if len(sds) <= 2 or "exponential" in self.growth.values():
            nodes, weights = zip(
                *(normal_nodes(float(sd.max())) for sd in sds.values()), strict=True
            )
            rule = zip(product(*nodes), map(math.prod, product(*weights)), strict=True)
        else:
            rule = zip(_spread_nodes(len(sds)), [1 / MOST_NODES] * MOST_NODES, strict=True)
        total: Any = 0
        for point, weight in rule:
            steps = {k: x * sd for x, (k, sd) in zip(point, sds.items(), strict=True)}
            total += weight * self.at([each + steps.get(k, 0) for k, each in enumerate(eta)])
        return np.asarray(total)

    def index(self, rows: pd.Index) -> pd.Index:
        """With a last level for the labels."""
        if self.labels is None:
            return rows
        outer = [rows.get_level_values(i).repeat(self.width) for i in range(rows.nlevels)]
        inner = self.labels.take(np.tile(np.arange(self.width), len(rows)))
        return pd.MultiIndex.from_arrays([*outer, inner], names=[*rows.names, inner.name])

    def by_draw(self, draws: Array) -> Array:
        """From (rows * labels, draws) to (draws, rows), with a last axis for the labels."""
        return draws.T if self.labels is None else draws.T.reshape(draws.shape[1], -1, self.width)


def kinds(family: Family) -> list[str]:
    return [name for name, parameter in family.parameters.items() if parameter.level is None]


@cache
def _spread_nodes(size: int) -> Any:
    """Evenly spread, with exactly the normal's first three moments."""
    half = special.ndtri(stats.qmc.Sobol(size, seed=0).random(MOST_NODES // 2))
    half = half @ np.linalg.inv(np.linalg.cholesky(half.T @ half / len(half))).T
    return np.vstack([half, -half])

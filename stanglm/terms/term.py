"""What every kind of term provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Generic, NamedTuple, Self, TypeAlias, TypeVar

import numpy as np

from stanglm.common.arrays import Array
from stanglm.formula.evaluation import Scope
from stanglm.formula.parsing import MEAN, Side
from stanglm.priors.default_prior import Reference
from stanglm.priors.distributions import Stated
from stanglm.priors.independent import Independent, Prior

T = TypeVar("T")
Rows: TypeAlias = Array | slice
# From rows, and a span of the draws, to that part of a term's draws as (rows, draws).
Draws: TypeAlias = Callable[[Rows, slice], Array]

NO_PRIOR = Prior(np.empty((0, 0)), Independent([]), [])


class Blocks(NamedTuple, Generic[T]):
    """Something for each of the four blocks of parameters, of a model or of one term."""

    coefficients: T
    scales: T
    correlations: T
    effects: T


# Values, a point in each row. Unless they are said to be reported, they are unconstrained: scales
# as logs, correlations as atanh of the partial ones, and effects in the basis of their prior.
Point: TypeAlias = Blocks[Array]


@dataclass(frozen=True, kw_only=True, eq=False)
class Term(ABC):
    parameter: str
    label: str  # the same on any rows, and no other term's
    X: Array  # (rows, columns)
    inputs: tuple[frozenset[str], ...]  # the data's columns behind each of those
    prior: Prior = NO_PRIOR
    level: str | None = None  # the outcome whose predictor it is in, if each has one

    @classmethod
    def build(cls, parameter: str, side: Side, scope: Scope) -> Sequence[Self]:
        """The terms of this kind in a formula, on the rows of `scope`."""
        return []

    @property
    def prefix(self) -> str:
        if self.level is not None:
            return f"{self.level}~"
        return "" if self.parameter == MEAN else f"{self.parameter}~"

    @cached_property
    def names(self) -> Blocks[list[str]]:
        return Blocks([], [], [], [])

    @property
    def sets(self) -> dict[str, list[str]]:
        """Keys that stand for several of its names."""
        return {}

    def take(self, rows: Rows) -> Self:
        return replace(self, X=self.X[rows])

    def moved_to(self, new: Self) -> Self:
        """On the rows that `new` was built on."""
        return replace(self, X=new.X)

    def weighted(self, weights: Array) -> Self:
        """For a fit in which each row stands for so many observations."""
        return self

    def with_prior(self, stated: Mapping[str, Stated], source: str, reference: Reference) -> Self:
        """With what was stated for its names, and the default for the rest."""
        return self

    @property
    def unconstrained(self) -> Self:
        """With the columns that an unconstrained point multiplies."""
        return self

    @abstractmethod
    def linear(self, point: Point) -> Array:
        """Its part of the linear predictor, which broadcasts to (points, rows)."""

    @abstractmethod
    def draws(self, reported: Point) -> Draws:
        """The same from reported values, a block at a time."""

    def hyper_log_prior(self, point: Point) -> Any:
        """Of its scales and correlations, with the Jacobian."""
        return 0

    def log_prior(self, point: Point) -> Any:
        return self.hyper_log_prior(point)

    def report(self, point: Point) -> Point:
        """The values of its names."""
        return point

    def draw_prior(self, rng: np.random.Generator, count: int) -> Point:
        """Of all but its coefficients, whose priors may be tied to another term's."""
        nothing = np.empty((count, 0))
        return Blocks(nothing, nothing, nothing, nothing)


Kind = TypeVar("Kind", bound=Term)


def of_kind(terms: Iterable[Term], kind: type[Kind], parameter: str | None = None) -> list[Kind]:
    return [t for t in terms if isinstance(t, kind) and parameter in (None, t.parameter)]


def sets_of(terms: Iterable[Term]) -> dict[str, list[str]]:
    """The keys of all, the widest first. One without a level's prefix stands for every level."""
    wide: dict[str, list[str]] = {}
    narrow: dict[str, list[str]] = {}
    for term in terms:
        for key, names in term.sets.items():
            narrow.setdefault(key, []).extend(names)
            if term.level is not None:
                wide.setdefault(key.removeprefix(term.prefix), []).extend(names)
    return wide | narrow

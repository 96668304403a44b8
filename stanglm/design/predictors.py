"""What the design hands on: plain arrays, with no trace of pandas."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import sparse

from stanglm.arrays import Array


@dataclass(frozen=True)
class Column:
    """A column of the design matrix, and where it came from."""

    name: str
    term: str
    variables: frozenset[str]
    degree: float


@dataclass(frozen=True)
class Grouping:
    """A group term: every level of `factor` has an effect for each of `columns`."""

    factor: str
    levels: tuple[str, ...]
    columns: tuple[str, ...]  # "1" for the intercept
    index: Array  # each row's level
    Z: Array  # (rows, columns)
    variables: frozenset[str]  # the data's columns that Z is made from

    @property
    def shape(self) -> tuple[int, int]:
        """The effects are stored column after column."""
        return len(self.columns), len(self.levels)

    def parents(self, coarse: "Grouping") -> Array | None:
        """The level of `coarse` that each level lies in, if this term is nested in that one."""
        parents = np.zeros(len(self.levels), dtype=np.intp)
        parents[self.index] = coarse.index
        return parents if np.array_equal(parents[self.index], coarse.index) else None


@dataclass(frozen=True)
class Predictors:
    X: Array
    offset: Array
    groupings: tuple[Grouping, ...]

    def __len__(self) -> int:
        return len(self.X)

    def take(self, rows: Array | slice) -> "Predictors":
        groupings = (replace(g, index=g.index[rows], Z=g.Z[rows]) for g in self.groupings)
        return Predictors(self.X[rows], self.offset[rows], tuple(groupings))

    @cached_property
    def effect_slices(self) -> list[slice]:
        return consecutive([len(g.columns) * len(g.levels) for g in self.groupings])

    @property
    def n_effects(self) -> int:
        return self.effect_slices[-1].stop if self.groupings else 0

    @cached_property
    def Z(self) -> sparse.csr_array:
        """The design of all group effects, with the same number of entries in every row."""
        positions = [
            span.start + g.index[:, None] + len(g.levels) * np.arange(len(g.columns))
            for g, span in zip(self.groupings, self.effect_slices, strict=True)
        ]
        nothing = np.zeros((len(self), 0), dtype=int)
        values = np.hstack([nothing, *(g.Z for g in self.groupings)], dtype=float)
        starts = np.arange(len(self) + 1) * values.shape[1]
        entries = (values.ravel(), np.hstack([nothing, *positions]).ravel(), starts)
        return sparse.csr_array(entries, shape=(len(self), self.n_effects))

    def linear(self, coefficients: Array, effects: Array) -> Array:
        """The linear predictor, (draws, rows), from parameters that are (draws, ...)."""
        eta: Array = coefficients @ self.X.T
        eta += self.offset
        if self.groupings:
            eta += (self.Z @ effects.T).T
        return eta


@dataclass(frozen=True)
class Response:
    """Rows with their outcomes. Row i has the predictors of distinct row `pattern[i]`."""

    pattern: Array
    y: Array
    trials: Array
    copies: Array

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Array | slice) -> "Response":
        return Response(self.pattern[rows], self.y[rows], self.trials[rows], self.copies[rows])

    def totals(self, values: Array, n_patterns: int) -> Array:
        """Values summed over all copies of the rows that share their predictors."""
        return np.bincount(self.pattern, self.copies * values, n_patterns).astype(float)


def consecutive(sizes: list[int], start: int = 0) -> list[slice]:
    ends = np.cumsum([start, *sizes]).tolist()
    return [slice(first, last) for first, last in pairwise(ends)]

"""A group term: every level of a factor has an effect for each of the term's columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from stanglm.common.arrays import Array, consecutive
from stanglm.common.moments import column_moments
from stanglm.formula.evaluation import Scope
from stanglm.formula.matrix import INTERCEPT, design_matrix, group_index
from stanglm.formula.parsing import Side
from stanglm.priors.default_prior import Reference
from stanglm.priors.distributions import LKJ, Exponential
from stanglm.priors.independent import Independent, Prior, PriorRow
from stanglm.terms.random_effects import RandomEffects
from stanglm.terms.term import Blocks, Rows


@dataclass(frozen=True, kw_only=True, eq=False)
class Groups(RandomEffects):
    grouping: str
    grouped_by: frozenset[str]  # the data's columns behind it
    levels: tuple[str, ...]  # the fitted ones, then any new ones
    index: Array  # each row's level
    columns: tuple[str, ...]  # "1" for the intercept

    @classmethod
    def build(cls, parameter: str, side: Side, scope: Scope) -> Sequence[Self]:
        terms = []
        for group, place in zip(side.groups, group_scopes(side, scope), strict=True):
            has_level = any(t.effects.intercept for t in side.groups if t.by == group.by)
            X, columns = design_matrix(group.effects, place, has_level)
            names = tuple("1" if column == INTERCEPT else column.name for column in columns)
            levels, index = group_index(group, place)
            for span in [slice(None)] if group.correlated else consecutive([1] * len(names)):
                terms.append(
                    cls(
                        parameter=parameter,
                        label=f"{parameter} {names[span]} | {group.name}",
                        X=X[:, span],
                        inputs=tuple(column.variables for column in columns[span]),
                        grouping=group.name,
                        grouped_by=frozenset(name for e in group.by for name in e.columns),
                        levels=tuple(levels),
                        index=index,
                        columns=names[span],
                    )
                )
        # Coarse factors come first, since finer effects are drawn given the coarser ones.
        return sorted(terms, key=lambda term: len(scope.state[f"groups of {term.grouping}"]))

    def __str__(self) -> str:
        effects = self.columns if self.columns[0] == "1" else ("0", *self.columns)
        return f"{self.prefix}({' + '.join(effects)} | {self.grouping})"

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.columns), len(self.levels)

    @cached_property
    def names(self) -> Blocks[list[str]]:
        pairs = [f"{first},{c}" for a, c in enumerate(self.columns) for first in self.columns[:a]]
        return Blocks(
            [],
            [f"{self.prefix}sd({column}|{self.grouping})" for column in self.columns],
            [f"{self.prefix}cor({pair}|{self.grouping})" for pair in pairs],
            [name for names in self.sets.values() for name in names],
        )

    @property
    def sets(self) -> dict[str, list[str]]:
        keys = (f"{self.prefix}{column}|{self.grouping}" for column in self.columns)
        return {key: [f"{key}[{level}]" for level in self.levels] for key in keys}

    def take(self, rows: Rows) -> Self:
        return replace(self, X=self.X[rows], index=self.index[rows])

    def moved_to(self, new: Self) -> Self:
        return replace(new, prior=self.prior)

    def with_prior(self, stated: Mapping[str, Any], source: str, reference: Reference) -> Self:
        _, sds, correlations, _ = self.names
        slopes, basis = column_moments(self.X, reference.weights), np.eye(len(sds))
        origin_bound = [sds[0], *correlations]
        if self.columns[0] == "1" and not any(name in stated for name in origin_bound):
            basis[0, 1:] = slopes.mean[1:]  # the intercept is taken at the columns' means
        defaults = [Exponential(unit / reference.unit) for unit in slopes.unit]
        priors = dict(zip(sds, defaults, strict=True)) | dict.fromkeys(correlations, LKJ(1))
        chosen, rows = {name: stated.get(name, prior) for name, prior in priors.items()}, []
        for name, prior in chosen.items():
            target = "centred basis" if basis[0, 1:].any() and name in origin_bound else "itself"
            rows.append(PriorRow.of(name, prior, target, "stated" if name in stated else "default"))
        return replace(self, prior=Prior(basis, Independent([chosen[n].form for n in sds]), rows))

    @property
    def unconstrained(self) -> Self:
        return replace(self, X=self.X @ self._uncentre) if self.shape[0] > 1 else self

    @cached_property
    def matrix(self) -> sparse.csr_array:
        (q, J), count = self.shape, len(self.X)
        entries = self.X.ravel(), (self.index[:, None] + J * np.arange(q)).ravel()
        return sparse.csr_array((*entries, q * np.arange(count + 1)), shape=(count, q * J))

    def information(self, weight: Array) -> Array:
        q, J = self.shape
        sums = [np.bincount(self.index, weight * a * b, J) for a in self.X.T for b in self.X.T]
        return np.stack(sums, axis=1).reshape(J, q, q)

    def variance(self, covariances: Array) -> Array:
        """Of each row's part, when the groups have these (J, q, q) covariances."""
        return np.asarray(np.einsum("na,nab,nb->n", self.X, covariances[self.index], self.X))

    def parents(self, coarse: "Groups") -> Array | None:
        """The level of `coarse` that each level lies in, if this term is nested in that one."""
        parents = np.zeros(len(self.levels), dtype=np.intp)
        parents[self.index] = coarse.index
        return parents if np.array_equal(parents[self.index], coarse.index) else None


def group_scopes(side: Side, scope: Scope) -> list[Scope]:
    terms = enumerate(side.groups)
    return [replace(scope.at(f"group term {i}"), grouping=term.name) for i, term in terms]

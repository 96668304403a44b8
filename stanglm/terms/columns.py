"""The design's columns, each with a coefficient. Every formula has one such term."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from stanglm.common.arrays import Array
from stanglm.common.moments import Moments, column_moments
from stanglm.formula.evaluation import Scope
from stanglm.formula.matrix import Column, design_matrix
from stanglm.formula.parsing import Side
from stanglm.priors.default_prior import Reference, default_prior
from stanglm.priors.distributions import Form, Horseshoe, Stated, Univariate
from stanglm.priors.independent import Independent, Prior, PriorRow
from stanglm.terms.term import Blocks, Draws, Point, Rows, Term

STANDARDISED = "standardised column"
UNWEIGHED = Moments(0, np.empty(0), np.empty((0, 0)))


@dataclass(frozen=True, kw_only=True, eq=False)
class Columns(Term):
    columns: list[Column]
    moments: Moments = UNWEIGHED  # of the fitted rows

    @classmethod
    def build(cls, parameter: str, side: Side, scope: Scope) -> Sequence[Self]:
        X, columns = design_matrix(side.fixed, scope, side.fixed.intercept)
        inputs, label = tuple(column.variables for column in columns), f"{parameter} columns"
        return [cls(parameter=parameter, label=label, X=X, inputs=inputs, columns=columns)]

    @cached_property
    def names(self) -> Blocks[list[str]]:
        return Blocks([self.prefix + column.name for column in self.columns], [], [], [])

    @property
    def sets(self) -> dict[str, list[str]]:
        by_term: dict[str, list[str]] = {}
        for column, name in zip(self.columns, self.names.coefficients, strict=True):
            by_term.setdefault(self.prefix + column.term, []).append(name)
        return by_term

    @property
    def design(self) -> Array:
        return self.X

    def without(self, count: int) -> Self:
        """Less its first columns."""
        return replace(
            self, X=self.X[:, count:], inputs=self.inputs[count:], columns=self.columns[count:]
        )

    def weighted(self, weights: Array) -> Self:
        return replace(self, moments=column_moments(self.X, weights))

    def with_prior(self, stated: Mapping[str, Stated], source: str, reference: Reference) -> Self:
        basis, defaults = default_prior(self.columns, self.moments, reference)
        names, forms, rows = self.names.coefficients, [], []
        for j, (name, (form, shown, target)) in enumerate(zip(names, defaults, strict=True)):
            prior = stated.get(name)
            if isinstance(prior, Horseshoe) and j == self.moments.pivot:
                prior = None
            elif isinstance(prior, Horseshoe):  # in the default's basis, which ignores origins
                form, shown = Form("shrunk", 0, form.scale / reference.width), prior
                target = STANDARDISED if target == "itself" else target
            elif isinstance(prior, Univariate):
                basis[j] = np.arange(len(names)) == j
                form = prior.form
                shown = prior
                target = "itself"
            forms.append(form)
            rows.append(PriorRow.of(name, shown, target, source if prior else "default"))
        return replace(self, prior=Prior(basis, Independent(forms), rows))

    @cached_property
    def inverse_basis(self) -> Array:
        """Of the prior's basis, with its zeros kept, whatever the columns' sizes."""
        size = self.moments.size
        sized = np.linalg.inv(self.prior.basis / size)
        sized[np.abs(sized) < 1e-13 * np.abs(sized).max(axis=0, initial=0)] = 0
        return np.asarray(sized / size[:, None])

    def linear(self, point: Point) -> Array:
        return np.asarray(point.coefficients @ self.X.T)

    def draws(self, reported: Point) -> Draws:
        # Centring keeps the digits of a predictor that lies far from its origin.
        centre, coefficients = self.moments.mean, np.ascontiguousarray(reported.coefficients.T)
        level = centre @ coefficients

        def part(rows: Rows, draws: slice) -> Array:
            eta: Array = (self.X[rows] - centre) @ coefficients[:, draws]
            eta += level[draws]
            return eta

        return part

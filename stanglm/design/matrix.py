"""The design matrices. statsmodels codes the factors, multiplies them out and names columns."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import patsy
import patsy.builtins
from statsmodels.formula.formulatools import FormulaManager

from stanglm import limits
from stanglm.arrays import Array, distinct_rows
from stanglm.design.columns import as_labels, loose
from stanglm.design.evaluation import Factor, Scope, with_levels
from stanglm.design.expressions import Expression
from stanglm.design.formula import Formula, GroupTerm, Terms
from stanglm.design.predictors import Column, Grouping, Predictors
from stanglm.errors import InputError, listing

INTERCEPT = Column("Intercept", "Intercept", frozenset(), 0)
USE_GROUPS = "Use fewer terms, or make a factor with many levels a group term, as in (1 | g)."


class _Evaluated(patsy.LookupFactor):  # type: ignore[misc]
    """A factor whose value is already computed, so that patsy runs no code of the user's."""

    def __init__(self, code: str, value: Any) -> None:
        super().__init__(code)
        self.value = value

    def eval(self, state: object, data: object) -> Any:
        return self.value


def build_predictors(
    formula: Formula, scope: Scope, with_groups: bool = True
) -> tuple[Predictors, list[Column]]:
    X, columns = _matrix(formula.fixed, scope)
    offset = np.zeros(len(X))
    for expression in formula.offsets:
        value = scope.evaluate(expression)
        if isinstance(value, Factor) or value.ndim > 1:
            raise InputError(f"offset{expression.code[1:]} must be one column of numbers.")
        offset += value
    groupings = [g for term in formula.groups for g in _groupings(term, scope, with_groups)]
    # Coarse factors come first, since finer effects are drawn given the coarser ones.
    groupings.sort(key=lambda grouping: len(scope.state[f"groups of {grouping.factor}"]))
    return Predictors(X, offset, tuple(groupings)), columns


def _matrix(terms: Terms, scope: Scope) -> tuple[Array, list[Column]]:
    if not terms.terms:
        return np.ones((len(scope.frame), 1)), [INTERCEPT]
    scope = replace(scope, spans_constant=terms.intercept or len(terms.terms) > 1)
    factors, widths = {}, {}
    for expression in terms.expressions:
        value, widths[expression] = _coded(expression, scope)
        factors[expression] = _Evaluated(expression.code, value)
    width = sum(math.prod(widths[expression] for expression in term) for term in terms.terms)
    limits.require_within(limits.COLUMNS, width, "The number of design columns", USE_GROUPS)
    limits.require_within(
        limits.ARRAY_CELLS, width * len(scope.frame), "Distinct rows times columns", USE_GROUPS
    )

    origins = {patsy.Term([factors[e] for e in term]): term for term in terms.terms}
    description = patsy.ModelDesc([], [patsy.INTERCEPT] * terms.intercept + list(origins))
    # The engine is named because a user may have switched the global one.
    matrix = FormulaManager(engine="patsy").get_matrices(
        description,
        scope.frame[[]],
        eval_env={},
        pandas=False,
        na_action=patsy.NAAction(NA_types=[]),
    )
    columns = []
    for term, span in matrix.design_info.term_slices.items():
        parts = origins.get(term, ())
        variables = frozenset(name for part in parts for name in part.columns)
        degree = sum(part.degree for part in parts)
        names = matrix.design_info.column_names[span]
        columns += [Column(name, term.name(), variables, degree) for name in names]
    if not columns or not np.isfinite(matrix).all() or np.abs(matrix).max(initial=0) > 1e100:
        raise InputError("The design is empty or has values beyond 1e100. Rescale the predictors.")
    return np.asarray(matrix), columns


def _coded(expression: Expression, scope: Scope) -> tuple[Any, int]:
    """The expression's value as patsy takes it, and about how many columns that makes."""
    value = scope.evaluate(expression)
    if not isinstance(value, Factor):
        return value, value.shape[1] if value.ndim > 1 else 1

    def seen_levels() -> list[str]:
        levels: list[str] = value.labels.categories.tolist()
        if levels != ["False", "True"]:
            levels = value.labels.remove_unused_categories().categories.tolist()
        if len(levels) >= max(10, 0.9 * np.asarray(scope.weights).sum()):
            raise InputError(
                f"{expression.code!r} has {len(levels):,} levels ({listing(levels, 3)}), about "
                "one per row, so it identifies rows and cannot predict them. Leave it out, or "
                f"make it a group term: (1 | {expression.code})."
            )
        return levels

    levels = scope.learn(f"levels of {expression.code}", seen_levels)
    labels = with_levels(expression.code, value.labels, levels)
    coded = labels if value.coding is None else patsy.builtins.C(labels, value.coding, levels)
    return coded, max(len(levels) - 1, 1)


def _groupings(term: GroupTerm, scope: Scope, with_groups: bool) -> list[Grouping]:
    Z, columns = _matrix(term.effects, scope)
    names = tuple("1" if column == INTERCEPT else column.name for column in columns)
    limits.require_within(
        limits.GROUP_TERM_COLUMNS,
        len(names),
        f"The number of effects for each {term.name}",
        f"For a factor f with many levels, write (1 | {term.name}/f).",
    )
    if with_groups:
        levels, index = _group_index(term, scope)
    else:
        levels, index = scope.state[f"groups of {term.name}"], np.zeros(len(Z), dtype=np.intp)
    spans = [slice(None)] if term.correlated else [slice(i, i + 1) for i in range(len(names))]
    return [Grouping(term.name, tuple(levels), names[span], index, Z[:, span]) for span in spans]


def _group_index(term: GroupTerm, scope: Scope) -> tuple[list[str], Array]:
    """The fitted levels followed by any new ones, and each row's place among them."""
    parts = []
    for expression in term.by:
        value = scope.evaluate(expression)
        if not isinstance(value, Factor) and value.ndim > 1:
            raise InputError(f"{expression.code!r} cannot be a grouping factor.")
        parts.append(value.labels if isinstance(value, Factor) else as_labels(value))
    first, pattern = distinct_rows([part.codes for part in parts], len(scope.frame))
    labels = [":".join(row) for row in zip(*(part[first].tolist() for part in parts), strict=True)]
    if len(set(labels)) < len(labels):
        raise InputError(f"The labels of {term.name} run together. Remove the colons from them.")
    order = np.lexsort([part.codes[first] for part in reversed(parts)])
    fitted = scope.learn(f"groups of {term.name}", lambda: [labels[i] for i in order])
    new = sorted(set(labels) - set(fitted))
    alike = {loose(label): label for label in fitted} if new else {}
    if twins := [label for label in new if loose(label) in alike]:
        raise InputError(
            f"{term.name!r} has {listing(twins)}, which look like the fitted groups "
            f"{listing(alike[loose(label)] for label in twins)}. Write them the same way."
        )
    levels = [*fitted, *new]
    return levels, pd.Index(levels).get_indexer(pd.Index(labels))[pattern]

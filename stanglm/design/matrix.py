"""The design matrices. statsmodels codes the factors, multiplies them out and names columns."""

import math
from dataclasses import replace
from functools import cache
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import patsy
import patsy.builtins
from statsmodels.formula.formulatools import FormulaManager

from stanglm.arrays import Array, distinct_rows
from stanglm.design.columns import as_labels, loose
from stanglm.design.evaluation import Factor, Scope, with_levels
from stanglm.design.expressions import Expression
from stanglm.design.formula import Formula, GroupTerm
from stanglm.design.predictors import Column, Grouping, Predictors
from stanglm.design.terms import Terms
from stanglm.errors import InputError, listing

INTERCEPT = Column("Intercept", "Intercept", frozenset(), 0)
WHOLE_SPLINES = "terms with whole splines"


class _Evaluated(patsy.LookupFactor):  # type: ignore[misc]
    """A factor whose value is already computed, so that patsy runs no code of the user's."""

    # One text may have two values: a natural spline, centred and whole.
    __eq__, __hash__ = object.__eq__, object.__hash__

    def __init__(self, code: str, value: Any) -> None:
        super().__init__(code)
        self.value = value

    def eval(self, state: object, data: object) -> Any:
        return self.value


def build_predictors(
    formula: Formula, scope: Scope, with_groups: bool = True
) -> tuple[Predictors, list[Column]]:
    groupings = []
    for term, place in zip(formula.groups, group_scopes(formula, scope), strict=True):
        has_level = any(t.effects.intercept for t in formula.groups if t.by == term.by)
        groupings += _groupings(term, place, has_level, with_groups)
    X, columns = _matrix(formula.fixed, scope, formula.fixed.intercept)
    offset = np.zeros(len(X))
    for expression in formula.offsets:
        value = scope.evaluate(expression)
        if isinstance(value, Factor) or value.ndim > 1:
            raise InputError(f"offset{expression.code[1:]} must be one column of numbers.")
        offset += value
    # Coarse factors come first, since finer effects are drawn given the coarser ones.
    groupings.sort(key=lambda grouping: len(scope.state[f"groups of {grouping.factor}"]))
    return Predictors(X, offset, tuple(groupings)), columns


def group_scopes(formula: Formula, scope: Scope) -> list[Scope]:
    terms = enumerate(formula.groups)
    return [replace(scope.at(f"group term {i}"), grouping=term.name) for i, term in terms]


def _matrix(terms: Terms, scope: Scope, has_constant: bool) -> tuple[Array, list[Column]]:
    if not terms.terms:
        return np.ones((len(scope.frame), 1)), [INTERCEPT]
    whole = scope.learn(
        scope.at(WHOLE_SPLINES).place, lambda: _whole_splines(terms, scope, has_constant)
    )
    return _multiplied(terms, scope, whole)


def _whole_splines(terms: Terms, scope: Scope, has_constant: bool) -> list[int]:
    """The terms whose natural splines keep their constant, since nothing else spans it.

    In cr(x):z that constant is z. Terms that differ only in their factors go together, as patsy
    codes those factors against each other.
    """
    natural = set(filter(_is_natural, terms.expressions))
    if not natural:
        return []
    sums = {}
    for expression in set(terms.expressions) - natural:
        if not isinstance(value := scope.evaluate(expression), Factor):
            sums[expression] = value.reshape(len(value), -1).sum(axis=1)
    numeric = [frozenset(e for e in term if e in natural or e in sums) for term in terms.terms]
    spanned = {*numeric, *[frozenset[Expression]()] * has_constant}
    first: dict[frozenset[Expression], frozenset[Expression]] = {}
    for part in sorted(numeric, key=len):
        if part - natural not in spanned:
            first.setdefault(part - natural, part)
    if not first:
        return []
    # Columns such as a constant, or a full set of 0/1 dummies, may span it all the same.
    X, ones = _multiplied(terms, scope, [])[0], np.ones(len(scope.frame))
    X /= np.abs(X).max(axis=0).clip(1e-300)
    wanted = np.column_stack([math.prod(map(sums.__getitem__, rest), start=ones) for rest in first])
    missed = np.abs(wanted - X @ np.linalg.lstsq(X, wanted)[0]) > 1e-10 * np.abs(wanted).max(axis=0)
    chosen = set(compress(first.values(), missed.any(axis=0)))
    return [i for i, part in enumerate(numeric) if part in chosen]


def _is_natural(expression: Expression) -> bool:
    """Whether it is a natural spline whose centring the user has left open."""
    calls = expression.calls("cr")
    return any("constraints" not in [option.arg for option in call.keywords] for call in calls)


def _multiplied(terms: Terms, scope: Scope, whole: list[int]) -> tuple[Array, list[Column]]:
    @cache
    def factor(expression: Expression, centred: bool) -> tuple[_Evaluated, int]:
        value, width = _coded(expression, replace(scope, centres_splines=centred))
        return _Evaluated(expression.code, value), width

    origins, least = {}, 0
    for i, term in enumerate(terms.terms):
        coded = [factor(e, not (i in whole and _is_natural(e))) for e in term]
        origins[patsy.Term([value for value, _ in coded])] = term
        least += math.prod(width for _, width in coded)
        scope.require_width(least)  # before patsy makes its contrasts
    listed, keep = [patsy.INTERCEPT] * terms.intercept + list(origins), patsy.NAAction(NA_types=[])
    rows = scope.frame[[]]
    info = patsy.design_matrix_builders([listed], lambda: [rows], patsy.EvalEnvironment([]), keep)[
        0
    ]
    scope.require_width(len(info.column_names))
    # The engine is named because a user may have switched the global one.
    matrix = FormulaManager(engine="patsy").get_matrices(
        info, rows, eval_env={}, pandas=False, na_action=keep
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
        # A count or a measurement says something of its level. A lone 0 or 1 does not.
        if scope.binary and len(levels) >= max(10, 0.9 * np.asarray(scope.weights).sum()):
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


def _groupings(term: GroupTerm, scope: Scope, has_level: bool, with_groups: bool) -> list[Grouping]:
    Z, columns = _matrix(term.effects, scope, has_level)
    names = tuple("1" if column == INTERCEPT else column.name for column in columns)
    if with_groups:
        levels, index = _group_index(term, scope)
    else:
        levels, index = scope.state[f"groups of {term.name}"], np.zeros(len(Z), dtype=np.intp)
    spans = [slice(None)] if term.correlated else [slice(i, i + 1) for i in range(len(names))]
    used = [frozenset(name for c in columns[span] for name in c.variables) for span in spans]
    return [
        Grouping(term.name, tuple(levels), names[span], index, Z[:, span], variables)
        for span, variables in zip(spans, used, strict=True)
    ]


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

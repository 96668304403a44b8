"""The design matrices. statsmodels codes the factors, multiplies them out and names columns."""

import math
from dataclasses import dataclass, replace
from functools import cache
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import patsy
import patsy.builtins
from statsmodels.formula.formulatools import FormulaManager

from stanglm.common.arrays import Array, distinct_rows
from stanglm.errors import InputError, listing
from stanglm.formula.cleaning import as_labels, loose
from stanglm.formula.evaluation import Factor, Scope, with_levels
from stanglm.formula.expressions import Expression
from stanglm.formula.parsing import GroupTerm
from stanglm.formula.sums import Sum


@dataclass(frozen=True)
class Column:
    """A column of the design matrix, and where it came from."""

    name: str
    term: str
    variables: frozenset[str]
    degree: float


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


def design_matrix(terms: Sum, scope: Scope, has_constant: bool) -> tuple[Array, list[Column]]:
    if not terms.terms:
        return np.ones((len(scope.frame), int(terms.intercept))), [INTERCEPT] * terms.intercept
    whole = scope.learn(
        scope.at(WHOLE_SPLINES).place, lambda: _whole_splines(terms, scope, has_constant)
    )
    return _multiplied(terms, scope, whole)


def _whole_splines(terms: Sum, scope: Scope, has_constant: bool) -> list[int]:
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


def _multiplied(terms: Sum, scope: Scope, whole: list[int]) -> tuple[Array, list[Column]]:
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
    labels = factor_labels(expression, value, scope)
    levels = labels.categories.tolist()
    coded = labels if value.coding is None else patsy.builtins.C(labels, value.coding, levels)
    return coded, max(len(levels) - 1, 1)


def factor_labels(expression: Expression, value: Factor, scope: Scope) -> pd.Categorical:
    """With the levels of the fitted rows."""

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
    return with_levels(expression.code, value.labels, levels)


def group_index(term: GroupTerm, scope: Scope) -> tuple[list[str], Array]:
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

"""How a parameter changes with one column, averaged over rows within each draw."""

import ast
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from stanglm.common.arrays import Array
from stanglm.errors import InputError, listing, require_choice
from stanglm.formula.cleaning import label_of
from stanglm.formula.design import Design
from stanglm.formula.evaluation import Scope, with_levels
from stanglm.formula.names import name_for, require_column
from stanglm.results.estimates.averaging import Population, population
from stanglm.results.estimates.quantities import Quantity, kinds
from stanglm.results.estimates.slopes import average_slope
from stanglm.results.estimates.summaries import estimates_table
from stanglm.results.estimates.treatment import GroupChoice, Treatment
from stanglm.results.posterior import Posterior
from stanglm.terms.columns import Columns
from stanglm.terms.term import of_kind


@dataclass(frozen=True)
class Effects:
    draws: Array  # (effects, draws)
    index: pd.Index
    orders: Array  # at which their moments stop
    null: float
    rows: Population

    @property
    def by_draw(self) -> Array:
        return self.rows.quantity.by_draw(self.draws)

    def table(self, prob: float) -> pd.DataFrame:
        table = estimates_table(self.draws, prob, self.index, self.orders)
        table["p_increase"] = (self.draws > self.null).mean(axis=1)
        table.attrs["groups"] = str(self.rows.treatment)
        return table


def effects(
    posterior: Posterior,
    name: str,
    values: Sequence[object] | None,
    contrast: str,
    by: str | None,
    data: object,
    groups: GroupChoice,
    kind: str,
) -> Effects:
    require_choice("contrast", contrast, ("difference", "ratio"))
    name, by, treatment, quantity = question(posterior, name, by, groups, kind)
    settings, is_ratio = _settings(posterior.design, name, values), contrast == "ratio"
    if settings is None:
        if is_ratio:
            raise InputError(
                f"A ratio for the number {name!r} needs two values, as in values=[0, 1]."
            )
        # A nudge moves no row to another group.
        modes = {k: "fitted" if m == "followed" else m for k, m in treatment.modes.items()}
        rows = population(
            posterior, replace(treatment, modes=modes), quantity, by, data, own_values=True
        )
        slopes, by_row = average_slope(rows, name)
        draws, orders, labels = slopes[None], _least(rows, by_row)[None], [f"{name}: slope"]
    else:
        rows = population(posterior, treatment, quantity, by, data, own_values=False)
        means = rows.means(settings)
        with np.errstate(all="ignore"):
            draws = means[1:] / means[0] if is_ratio else means[1:] - means[0]
        orders = _contrast_orders(rows, settings, means[0] if is_ratio else None)
        first, *others = map(label_of, settings)
        labels = [f"{name}: {other} {'/' if is_ratio else '-'} {first}" for other in others]
    index = pd.Index(labels, name="effect")
    if by is not None:
        index = pd.MultiIndex.from_product([rows.levels, index], names=[by, "effect"])
    index, orders = quantity.index(index), orders.T.ravel().repeat(quantity.width)
    return Effects(
        draws.swapaxes(0, 1).reshape(len(index), -1), index, orders, float(is_ratio), rows
    )


def question(
    posterior: Posterior, name: str, by: str | None, groups: GroupChoice, kind: str
) -> tuple[str, str | None, Treatment, Quantity]:
    """The columns as the data spell them, and what becomes of the terms while `name` changes."""
    formula = posterior.design.formula
    require_choice("kind", kind, kinds(posterior.model.family))
    quantity = Quantity.of(posterior.model.family, kind)
    column = predictor_column(posterior, name)
    holders = [p for p in formula.sides if column in formula.only([p]).predictor_columns()]
    if quantity.growth.keys().isdisjoint(holders):
        raise InputError(f"{column!r} does not change {kind!r}. Ask for kind={holders[0]!r}.")
    by = by_column(posterior, by)
    treatment = Treatment.of(posterior, quantity.growth, groups, column, by)
    if column not in treatment.columns:
        raise InputError(
            f"{column!r} only names groups, so with groups={groups!r} it changes nothing. Leave "
            "out groups=."
        )
    return column, by, treatment, quantity


def predictor_column(posterior: Posterior, name: str) -> str:
    if (column := name_for(name, known := posterior.design.formula.predictor_columns())) is None:
        raise InputError(f"{name!r} is not a predictor's column. They are {listing(known, 20)}.")
    return column


def by_column(posterior: Posterior, by: str | None) -> str | None:
    table = posterior.design.frame if posterior.source is None else posterior.source
    return None if by is None else name_for(by, table.columns) or require_column(by, [by])


def _contrast_orders(rows: Population, settings: Any, divisor: Array | None) -> Array:
    """(contrasts, levels). `divisor` is the baseline's mean, for a ratio."""
    growths, modes = rows.quantity.growth, rows.treatment.modes

    def at(setting: int) -> Array:
        return _least(rows, rows.orders(rows.crossed(settings[[setting]])))

    orders = np.full((len(settings), len(rows.levels)), np.inf)
    if rows.growth != "bounded":
        differ = any(tails.heavy(growths[name]).any() for name, tails in rows.tails.items()) or (
            rows.growth == "exponential" and "followed" in modes.values()
        )
        orders[:] = [at(i) for i in range(len(settings))] if differ else at(0)
    if divisor is not None and rows.growth == "linear":
        orders[0, (divisor.min(axis=1) <= 0) & (divisor.max(axis=1) >= 0)] = 0
    for term in of_kind(rows.crossed(settings[:1]), Columns) if divisor is not None else ():
        if growths[term.parameter] == "bounded":
            # 1 / p grows like exp(-eta), but one row that stays off zero holds the average up.
            inverse = rows.tails[term.parameter].of_combinations(term.X, "exponential")
            orders[0] = np.minimum(orders[0], -_least(rows, -inverse))
    return np.asarray(np.minimum(orders[1:], orders[0]))


def _least(rows: Population, values: Array) -> Array:
    """Among the rows of each level of `by`."""
    members = rows.shares.tocsr()
    return np.minimum.reduceat(values[members.indices], members.indptr[:-1])


def factor_levels(design: Design, name: str) -> list[Any] | None:
    """The values of a factor or a 0/1 column, the baseline first."""
    column = design.frame[name]
    if column.dtype == "boolean":
        return [False, True]
    if column.dtype != "category":
        return [0, 1] if column.isin([0, 1]).all() else None
    for expression in design.formula.predictors:
        match expression.tree:
            case ast.Call(ast.Name("C"), [ast.Name(wrapped), *_]) if wrapped == name:
                factor = Scope(design.frame[:1], design.state).evaluate(expression)
                reference = getattr(getattr(factor, "coding", None), "reference", None)
                return sorted(
                    design.state[f"levels of {expression.code}"],
                    key=lambda level: level != reference,
                )
    return list(column.cat.remove_unused_categories().cat.categories)


def _settings(design: Design, name: str, values: Sequence[object] | None) -> Any:
    """The clean values to contrast, the baseline first, or None for a slope."""
    chosen = factor_levels(design, name) if values is None else values
    if chosen is None:
        return None
    if values is not None and (np.ndim(np.array(values, dtype=object)) != 1 or len(values) != 2):
        raise InputError(f"values must be a pair [a, b], for b against a, not {values!r}.")
    if len(chosen) < 2:
        raise InputError(f"An effect of {name!r} needs two values, and it has {listing(chosen)}.")
    return clean_values(design, name, chosen)


def clean_values(design: Design, name: str, values: Iterable[object]) -> Any:
    """In the form of the fitted column."""
    clean = design.new_frame({name: list(values)}, [name])[name]
    if clean.isna().any():
        raise InputError(f"{name!r} cannot be set to a missing value, as in {listing(values)}.")
    if clean.dtype == "category":
        with_levels(name, clean.array, design.frame[name].unique().tolist())
    return clean.array

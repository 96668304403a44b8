"""The average slope of a parameter in a column of numbers, where there is one."""

import numpy as np
import pandas as pd
from scipy import sparse

from stanglm.common.arrays import Array, consecutive
from stanglm.errors import InputError
from stanglm.results.estimates.averaging import Averager
from stanglm.results.estimates.prediction import rows_by_draws
from stanglm.terms.columns import Columns
from stanglm.terms.term import Term

PIECES = 16  # into which the search for a jump cuts an interval


def average_slope(averager: Averager, name: str) -> tuple[Array, Array]:
    """(levels, draws), and the orders of their moments."""
    total, orders = _slope(averager, name)
    return averager.for_all_rows(total, lambda own: _slope(own, name)[0]), orders


@np.errstate(invalid="ignore")  # a vague prior alone can overflow
def _slope(averager: Averager, name: str) -> tuple[Array, Array]:
    """By central differences, one-sided at the ends of the range, where a spline stops. So a row at
    a hinge's knot gets the mean of the two slopes.
    """
    design = averager.posterior.design
    if name not in averager.treatment.formula.predictor_columns(with_groups=False) or _jumps(
        averager, name
    ):
        raise InputError(f"{name!r} enters in steps, so it has no slope. Give values=[a, b].")
    x, fitted = averager.rows.frame[name].to_numpy(), design.frame[name].to_numpy()
    step = np.full(len(x), 1e-6 * (fitted.std() or 1))
    if fitted.min() > 0:  # it may be inside a log
        step = np.minimum(step, 1e-6 * np.where(x > 0, x, np.inf))
    step = np.maximum(step, 8 * np.abs(np.spacing(x)))
    inside = (fitted.min() <= x) & (x <= fitted.max()) & (np.ptp(fitted) > 0)
    floor = np.where(inside, fitted.min(), -np.inf)
    ceiling = np.where(inside, fitted.max(), np.inf)

    def around(step: Array) -> tuple[list[Term], list[Term], Array, Array]:
        low, high = np.maximum(x - step, floor), np.minimum(x + step, ceiling)
        first, second = _at(averager, name, low), _at(averager, name, high)
        rates = (_columns(second) - _columns(first)) / (high - low)[:, None]
        return first, second, high - low, rates

    first, second, width, rates = around(step)
    usual = _columns(averager.treatment.terms).std(axis=0) / (fitted.std() or 1)
    instability = np.abs(around(4 * step)[3] - rates).mean(axis=0)
    if (instability > 0.05 * np.abs(rates).mean(axis=0) + 0.01 * usual).any():
        raise InputError(
            f"The slope in {name!r} is infinite in some rows, as that of sqrt(x) is at 0. "
            "Give values=[a, b]."
        )
    quantity = averager.quantity
    below, above = averager.predictor(first), averager.predictor(second)
    shares = sparse.csc_array(averager.rows.shares.multiply(1 / width))
    total = rows_by_draws(averager.n_levels, averager.posterior, averager.quantity.width, fill=0)

    def change(span: slice) -> Array:
        return np.asarray(above.value(span, quantity) - below.value(span, quantity))

    for span, found in below.mapped(change, len(x), "Averaging"):
        total += shares[:, span] @ found
    orders = [averager.orders(first)]
    for term, span in zip(first, consecutive(term.X.shape[1] for term in first), strict=True):
        if isinstance(term, Columns):
            orders.append(averager.tails[term.parameter].of_combinations(rates[:, span], "linear"))
    return total, averager.least(np.min(orders, axis=0))


def _at(averager: Averager, name: str, values: Array, rows: Array | None = None) -> list[Term]:
    return averager.encoded(pd.DataFrame({name: values}), rows)


def _columns(terms: list[Term]) -> Array:
    return np.hstack([term.X for term in terms])


def _jumps(averager: Averager, name: str) -> bool:
    """Whether a column of the design jumps within the range, as I(x > 5) does and a hinge does not.

    It closes in on the sharpest bend of each stretch. Only a jump keeps its size on the way.
    """
    design, x = averager.posterior.design, averager.rows.frame[name].to_numpy()
    if not any(
        name in expression.step_columns for expression in averager.treatment.formula.predictors
    ):
        return False
    ends = np.r_[x, design.frame[name].to_numpy()]
    # A step may be switched off in most rows, so each column is tried where it is largest.
    varies = [name in inputs for term in averager.treatment.terms for inputs in term.inputs]
    own = np.abs(_columns(_at(averager, name, x)))
    tried = np.unique(np.delete(own.argmax(axis=0), np.flatnonzero(np.logical_not(varies))))
    size = np.ptp(_columns(averager.treatment.terms), axis=0) + 1e-6 * own.max(axis=0) + 1e-300
    edges = np.linspace(ends.min(), ends.max(), PIECES + 1)
    narrowest = max(1e-11 * np.ptp(ends), 100 * np.spacing(np.abs(ends).max()))
    for row in tried:
        low, high = edges[:-1], edges[1:]
        while True:
            grid = np.linspace(low, high, PIECES + 1)
            try:
                values = _columns(_at(averager, name, grid.ravel(), np.full(grid.size, row)))
            except InputError:  # a value between the fitted ones has no meaning, as in C(x)
                return True
            bends = np.abs(np.diff(values.reshape(*grid.shape, -1) / size, 2, axis=0)).max(axis=2)
            if (width := float((high - low).max())) <= narrowest:
                break
            sharpest, stretch = bends.argmax(axis=0), np.arange(PIECES)
            low, high = grid[sharpest, stretch], grid[sharpest + 2, stretch]
        if bends.max() * np.ptp(ends) > 1000 * width:
            return True
    return False

"""Where a spline's knots go. The result is plain data: the arguments of patsy's basis."""

from typing import Any

import numpy as np
import patsy

from stanglm import limits
from stanglm.common.arrays import Array
from stanglm.errors import InputError, listing


def place_bs(
    x: Array,
    weights: Array,
    df: Any = None,
    knots: Any = None,
    degree: Any = 3,
    include_intercept: bool = False,
    **bounds: Any,
) -> dict[str, Any]:
    """At quantiles of all observations, as if each row were repeated by its weight."""
    degree, include_intercept = _whole("degree", degree, 1), bool(include_intercept)
    if _uses_df(df, knots):
        fewest = degree + include_intercept
        order = np.argsort(x)
        ends = np.cumsum(weights[order])
        ranks = np.linspace(0, ends[-1] - 1, _whole("df", df, fewest) - fewest + 2)[1:-1]
        below = x[order[np.searchsorted(ends, np.floor(ranks), "right")]]
        above = x[order[np.searchsorted(ends, np.ceil(ranks), "right")]]
        knots = _apart(below + ranks % 1 * (above - below), x, **bounds)
    spline = _spline(x, knots, **bounds)
    if np.unique(spline["knots"], return_counts=True)[1].max(initial=0) > degree:
        raise ValueError(f"a knot given more than {degree} time(s) would break the curve")
    return spline | {"degree": degree, "include_intercept": include_intercept}


def place_cr(
    x: Array, centred: bool, df: Any = None, knots: Any = None, **bounds: Any
) -> dict[str, Any]:
    """At quantiles of the distinct values. A centred spline takes one more, for as many columns."""
    if _uses_df(df, knots):
        knots = _apart(_even(x, _whole("df", df, 2) + centred - 2), x, **bounds)
    return _spline(x, knots, **bounds)


def centre_cr(x: Array, weights: Array, spline: dict[str, Any]) -> dict[str, Any]:
    """A centred spline leaves the constant to other terms."""
    means = np.average(basis("cr", "cr()", x, spline), axis=0, weights=weights)
    return spline | {"constraints": [means.tolist()]}


def basis(kind: str, code: str, x: Array, spline: dict[str, Any]) -> Array:
    cells = len(x) * (len(spline["knots"]) + spline.get("degree", 2))
    limits.require_within(limits.ARRAY_CELLS, cells, "A spline's size", "Use a smaller df.")
    low, high = spline["lower_bound"], spline["upper_bound"]
    if kind == "bs" and (outside := (x < low) | (x > high)).any():
        raise InputError(
            f"{code} is defined from {low:g} to {high:g}, not at {listing(x[outside])}. Widen it "
            "with lower_bound= and upper_bound=, or use cr(), which extends as a line."
        )
    return np.asarray(getattr(patsy, kind)(x, **spline))


def _spline(x: Array, knots: Any, **bounds: Any) -> dict[str, Any]:
    low, high = _range(x, **bounds)
    knots = [float(knot) for knot in knots]
    if outer := [knot for knot in knots if not low < knot < high]:
        raise ValueError(
            f"knots must lie strictly between the bounds, {low:g} and {high:g}. Leave out "
            f"{listing(outer)}, or widen lower_bound= and upper_bound="
        )
    return {"knots": knots, "lower_bound": low, "upper_bound": high}


def _range(x: Array, lower_bound: Any = None, upper_bound: Any = None) -> tuple[float, float]:
    if x.min() == x.max():
        raise ValueError("a spline needs a column that varies")
    low = float(x.min() if lower_bound is None else lower_bound)
    high = float(x.max() if upper_bound is None else upper_bound)
    if not low < high:
        raise ValueError(f"its lower bound, {low:g}, must be below its upper bound, {high:g}")
    return low, high


def _apart(knots: Array, x: Array, **bounds: Any) -> Any:
    """Knots that ties have put on a bound or on each other give way to evenly ranked ones."""
    low, high = _range(x, **bounds)
    if (np.diff([low, *knots, high]) > 0).all():
        return knots
    return _even(np.clip(x, low, high), len(knots))


def _even(x: Array, count: int) -> Any:
    return np.quantile(np.unique(x), np.linspace(0, 1, count + 2)[1:-1])


def _uses_df(df: Any, knots: Any) -> bool:
    if (df is None) == (knots is None):
        raise TypeError("a spline takes either df= or knots=")
    return df is not None


def _whole(name: str, value: Any, least: int) -> int:
    if value != int(value) or not least <= value <= limits.COLUMNS:
        raise ValueError(f"{name} must be a whole number from {least} to {limits.COLUMNS:,}")
    return int(value)

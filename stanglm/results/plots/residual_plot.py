"""The picture of the residuals: against the normal, the fitted mean, and each predictor."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import special, stats

from stanglm.common.arrays import Array
from stanglm.common.settings import generator
from stanglm.formula.cleaning import as_labels
from stanglm.results.checking.residuals import residuals
from stanglm.results.estimates.predictor import ALL, Predictor
from stanglm.results.plots import figures
from stanglm.results.plots.data_marks import SHOWN_ROWS, binned
from stanglm.results.posterior import Names, Posterior

MOST_COLUMNS = 7
DOTS: dict[str, Any] = {"s": 8, "color": "0.4", "linewidths": 0}


def plot(posterior: Posterior, against: Names, seed: int, ax: Any) -> Figure:
    design, columns = posterior.design, dict[str, Any]()
    if against is None and isinstance(ax, Axes):
        names = []
    elif against is None:
        names = design.formula.predictor_columns(with_groups=False)[:MOST_COLUMNS]
        if len(names) > 1:
            columns["fitted mean, as a percentile"] = _fitted_ranks(posterior)
    else:
        listed = against if isinstance(against, list | tuple) else [against]
        names = [posterior.column_name(name) for name in listed]
    columns |= {name: posterior.fitted_column(name) for name in names}
    scores, rng = residuals(posterior, seed).to_numpy(), generator(seed, "plot")
    canvas = figures.Canvas.of(len(columns) + (first := against is None or not columns), ax)
    if first:
        _quantiles(canvas.panels[0], np.sort(scores))
    copied = np.arange(len(design.frame)).repeat(design.response.copies.astype(int))
    for axes, (name, column) in zip(canvas.panels[first:], columns.items(), strict=True):
        _against(axes, column.iloc[copied], scores, rng)
        axes.set(xlabel=name, ylabel="residual")
    return canvas.finished()


def _fitted_ranks(posterior: Posterior) -> "pd.Series[float]":
    """Without the group effects, which follow a row's own outcome."""
    model, centre = posterior.model, np.median(posterior.flat, axis=0, keepdims=True)
    eta = Predictor(model, centre, modes={g.label: "zero" for g in model.groups}).eta(ALL)
    means = np.broadcast_to(model.family.mean(eta), (1, model.n_patterns))[0]
    return 100 * pd.Series(means[posterior.design.response.pattern]).rank(pct=True)


def _quantiles(axes: Axes, ordered: Array) -> None:
    """With the range in which each of so many ordered normal scores falls 95 times in 100."""
    count = len(ordered)
    # Evenly along the axis, so that every extreme residual is drawn.
    ranks = np.unique((special.ndtr(np.linspace(-6, 6, 2 * SHOWN_ROWS)) * count).astype(int))
    ends = special.ndtri(stats.beta.ppf([[0.025], [0.5], [0.975]], ranks + 1, count - ranks))
    axes.fill_between(ends[1], ends[0], ends[2], alpha=0.25, linewidth=0)
    axes.plot(ends[1], ends[1], linewidth=1)
    axes.scatter(ends[1], ordered[ranks], zorder=3, **DOTS)
    axes.set(xlabel="normal quantile", ylabel="residual")


def _against(axes: Axes, column: "pd.Series[Any]", scores: Array, rng: np.random.Generator) -> None:
    """Above the residuals, their means in bins, each with the 95% interval of a right model."""
    is_known = column.notna().to_numpy()
    column, scores = column[is_known], scores[is_known]
    if column.dtype.kind == "M":
        figures.of_dates(axes)
        column = pd.Series(figures.in_days(column))
    if is_scale := column.dtype.kind in "iuf" and column.nunique() > 2:
        x = column.to_numpy(dtype=float)
    else:
        found = as_labels(column).remove_unused_categories()
        labels = figures.in_natural_order(found.categories.tolist())
        x = found.set_categories(labels).codes.astype(float)
        figures.label_levels(axes, labels)
    shown = rng.permutation(len(x)) < SHOWN_ROWS
    shown[np.argsort(-np.abs(scores))[:10]] = True
    jitter = (not is_scale) * rng.uniform(-0.25, 0.25, shown.sum())
    axes.axhline(0, color="0.6", linewidth=0.8)
    axes.scatter(x[shown] + jitter, scores[shown], alpha=0.4, **DOTS)
    place, mean, count = binned(x, scores, np.ones(len(x)), is_scale)
    axes.errorbar(place, mean, 1.96 / np.sqrt(count), fmt="o", color="C0", markersize=3.5)

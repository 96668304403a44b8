"""The picture of the mean against one column, above the data."""

import textwrap
from dataclasses import replace
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from stanglm.common.arrays import Array
from stanglm.errors import InputError
from stanglm.formula.cleaning import label_of
from stanglm.formula.design import Design
from stanglm.formula.parsing import MEAN
from stanglm.results.estimates.averaging import population
from stanglm.results.estimates.effects import factor_levels, question
from stanglm.results.estimates.summaries import estimates, require_mass
from stanglm.results.estimates.treatment import GroupChoice, Treatment
from stanglm.results.plots import figures
from stanglm.results.posterior import Posterior

AVERAGED_ROWS = 500  # of the data, behind a curve
SHOWN_ROWS = 3000
POINTS = 50  # and three times as many along a smooth
INTEGRALS = 25_000_000


def plot(
    posterior: Posterior,
    name: str,
    by: str | None,
    groups: GroupChoice,
    kind: str,
    prob: float,
    rng: np.random.Generator,
) -> Figure:
    """The posterior median of a parameter as `name` varies, averaged over the other predictors."""
    require_mass(prob)
    design = posterior.design
    name, by, treatment, quantity = question(posterior, name, by, groups, kind)
    column, levels = design.frame[name], factor_levels(design, name)
    if levels is not None and column.dtype == "category":
        levels = figures.in_natural_order(levels)
    is_smooth = any(name in e.columns for smooth in design.formula.smooths for e in smooth.along)
    grid = grid_of(treatment, column, POINTS * (1 + 2 * is_smooth)) if levels is None else levels
    settings = design.new_frame({name: grid}, [name])[name].array
    rows = population(posterior, treatment, quantity, by, None, own_values=False)
    if len(rows.levels) > 10:
        raise InputError(f"by={by!r} has {len(rows.levels):,} levels, and a plot takes up to 10.")
    rows = rows.thinned(AVERAGED_ROWS, settings[[len(grid) // 2]])
    if (rows.growth == "bounded" or not quantity.link) and treatment.in_mode("marginal"):
        # Each cell is an integral, so a large picture makes do with some of the draws.
        count = max(1000, INTEGRALS // (len(grid) * len(rows.frame)))
        some = posterior.flat[None, :: max(1, len(posterior.flat) // count)]
        rows = replace(rows, posterior=replace(posterior, values=some))
    means = rows.means(settings).reshape(-1, len(rows.posterior.flat))
    bands = estimates(means, prob)[:, [3, 1, 4]].clip(max=figures.HUGE)
    bands = bands.reshape(len(grid), len(rows.levels), quantity.width, 3)
    by_levels = figures.in_natural_order(rows.levels)
    bands = bands[:, [rows.levels.index(level) for level in by_levels]]

    # Levels of `by` are told apart by colour, unless categories need the colours.
    if quantity.labels is None:
        bands, series, legend = bands.swapaxes(1, 2), by_levels, by
    else:
        series, legend = list(quantity.labels), design.formula.response.code
    labels = [label_of(level) for level in levels or []]
    is_crowded = len(labels) * (2 + max(map(len, labels), default=0)) * figures.LETTER > 5
    if sideways := is_crowded and bands.shape[1] == 1:
        figure, *panels = figures.listed(labels, len(series) / 2)
    else:
        figure, panels = figures.grid(bands.shape[1], alone=(6.4, 4))
    what = kind.capitalize() if quantity.labels is None else "Probability"
    title = f"{what}: its median and {100 * prob:g}% interval"
    if treatment.modes:
        title += "\n" + textwrap.fill(str(treatment), 56)
    for axes, own, level in zip(panels, bands.swapaxes(0, 1), by_levels, strict=False):
        along, across = (axes.yaxis, axes.xaxis) if sideways else (axes.xaxis, axes.yaxis)
        if kind == MEAN and quantity.labels is None:  # no other scale is that of the outcomes
            y = _scatter(axes, design, column, levels, sideways, rng)
            if rows.growth == "exponential" and own.max() > 5 * y.max() > 0:
                marks = np.r_[y, np.median(own[..., 1])]
                figures.compress(axes, "x" if sideways else "y", marks, own.max())
        _bands(axes, None if levels else grid, own, sideways)
        if levels:
            along.set_ticks(range(len(levels)), None if sideways else labels)
        along.set_label_text(name)
        across.set_label_text(_outcome_label(design) if kind == MEAN else kind)
        axes.set_title(title if len(panels) == 1 else f"{by} = {level}", size="medium")
    if len(panels) > 1:
        figure.suptitle(title, size="medium")
        plt.setp(panels, ylim=(0, 1.05 * bands.max()))
    if legend is not None:
        entries = [textwrap.fill(entry, 20) for entry in series]
        figure.legend(axes.lines, entries, title=legend, loc="outside right", frameon=False)
    return figures.finished(figure)


def _scatter(
    axes: Axes,
    design: Design,
    column: "pd.Series[Any]",
    levels: list[Any] | None,
    sideways: bool,
    rng: np.random.Generator,
) -> Array:
    """Returns the outcomes that it drew. Censored ones are hollow."""
    shown = rng.permutation(len(column))[:SHOWN_ROWS]
    rows = design.response.take(shown)
    x, y = column.iloc[shown].to_numpy(), rows.y / rows.trials
    if levels is not None:
        x = pd.Index(levels).get_indexer(x) + rng.uniform(-0.25, 0.25, len(x))
    if design.success:
        y = y + rng.uniform(-0.02, 0.02, len(y))
    is_cut = rows.censored != 0
    look = {
        "facecolors": np.where(is_cut, "1", "0.45"),
        "edgecolors": "0.45",
        "linewidths": 0.7 * is_cut,
    }
    axes.scatter(y if sideways else x, x if sideways else y, s=10, alpha=0.4, **look)
    return np.asarray(y)


def _bands(axes: Axes, grid: Any, bands: Array, sideways: bool) -> None:
    """Curves over a grid, or without one a point and an interval at each level."""
    count = bands.shape[1]
    colours = (
        [f"C{i}" for i in range(count)] if count <= 10 else plt.get_cmap()(np.linspace(0, 1, count))
    )
    for i, (colour, band) in enumerate(zip(colours, bands.swapaxes(0, 1), strict=True)):
        lower, median, upper = band.T
        if grid is not None:
            axes.plot(grid, median, color=colour)
            axes.fill_between(grid, lower, upper, color=colour, alpha=0.2, linewidth=0)
        else:
            place = np.arange(len(band)) + 0.5 * ((i + 0.5) / count - 0.5)
            axes.plot(*((median, place) if sideways else (place, median)), "o", color=colour)
            (axes.hlines if sideways else axes.vlines)(place, lower, upper, color=colour)


def grid_of(treatment: Treatment, column: "pd.Series[float]", count: int) -> Any:
    """A number that also names groups has fitted effects only at its own values."""
    if treatment.changed in treatment.grouped_by("followed"):
        return np.unique(column)
    return np.linspace(column.min(), column.max(), count)


def _outcome_label(design: Design) -> str:
    outcome = design.formula.response.code
    if design.levels:
        return "probability"
    if design.success:
        return f"P({outcome} = {design.success})"
    return f"{outcome} / {design.options.trials}" if design.options.trials else outcome

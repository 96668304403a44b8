"""The picture of the mean against one column, above the data."""

import textwrap
from dataclasses import replace
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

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
POINTS = 50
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
    design, response = posterior.design, posterior.design.response
    name, by, treatment = question(posterior, name, by, groups, kind)
    column, levels = design.frame[name], factor_levels(design, name)
    if levels is not None and column.dtype == "category":
        levels = figures.in_natural_order(levels)
    grid = _grid(treatment, column) if levels is None else levels
    settings = design.new_frame({name: grid}, [name])[name].array
    rows = population(posterior, treatment, by, None, own_values=False)
    if len(rows.levels) > 10:
        raise InputError(f"by={by!r} has {len(rows.levels):,} levels, and a plot takes up to 10.")
    rows = rows.thinned(AVERAGED_ROWS, settings[[len(grid) // 2]])
    if rows.tails.growth == "bounded" and treatment.in_mode("marginal"):
        # Each cell is an integral, so a large picture makes do with some of the draws.
        count = max(1000, INTEGRALS // (len(grid) * len(rows.frame)))
        some = posterior.flat[None, :: max(1, len(posterior.flat) // count)]
        rows = replace(rows, posterior=replace(posterior, values=some))
    means = rows.means(settings)
    bands = estimates(means.reshape(-1, means.shape[2]), prob)[:, [3, 1, 4]].clip(max=figures.HUGE)
    bands = bands.reshape(len(grid), len(rows.levels), 3)

    labels = [label_of(level) for level in levels or []]
    sideways = len(labels) * (2 + max(map(len, labels), default=0)) * figures.LETTER > 5
    if sideways:
        figure, axes = figures.listed(labels, len(rows.levels) / 2)
    else:
        figure, axes = plt.subplots(figsize=(6.4, 4), layout="constrained")
    along, across = (axes.yaxis, axes.xaxis) if sideways else (axes.xaxis, axes.yaxis)
    turn = slice(None, None, -1 if sideways else 1)

    shown = rng.permutation(len(column))[:SHOWN_ROWS]
    x, y = column.iloc[shown].to_numpy(), (response.y / response.trials)[shown]
    if levels is not None:
        x = pd.Index(levels).get_indexer(x) + rng.uniform(-0.25, 0.25, len(x))
        along.set_ticks(range(len(levels)), None if sideways else labels)
    if design.success:
        y = y + rng.uniform(-0.02, 0.02, len(y))
    title = f"{kind.capitalize()}: its median and {100 * prob:g}% interval"
    if rows.tails.growth == "exponential" and kind == MEAN and bands.max() > 5 * y.max() > 0:
        marks = np.r_[y, np.median(bands[..., 1])]
        figures.compress(axes, "x" if sideways else "y", marks, bands.max())
    x, y = (x, y)[turn]
    if kind == MEAN:  # the outcomes are on no other parameter's scale
        axes.scatter(x, y, s=10, color="0.45", alpha=0.4, linewidths=0)
    by_levels = figures.in_natural_order(rows.levels)
    for i, level in enumerate(by_levels):
        lower, median, upper = bands[:, rows.levels.index(level)].T
        if levels is None:
            axes.plot(grid, median, color=f"C{i}", label=level)
            axes.fill_between(grid, lower, upper, color=f"C{i}", alpha=0.2, linewidth=0)
        else:
            place = np.arange(len(levels)) + 0.5 * ((i + 0.5) / len(rows.levels) - 0.5)
            axes.plot(*(place, median)[turn], "o", color=f"C{i}", label=level)
            (axes.hlines if sideways else axes.vlines)(place, lower, upper, color=f"C{i}")
    along.set_label_text(name)
    across.set_label_text(_outcome_label(design) if kind == MEAN else kind)
    if treatment.modes:
        title += "\n" + textwrap.fill(str(treatment), 56)
    axes.set_title(title, size="medium")
    if by is not None:
        entries = [textwrap.fill(level, 20) for level in by_levels]
        figure.legend(axes.lines, entries, title=by, loc="outside right", frameon=False)
    return figures.finished(figure)


def _grid(treatment: Treatment, column: "pd.Series[float]") -> Any:
    """A number that also names groups has fitted effects only at its own values."""
    if treatment.changed in treatment.grouped_by("followed"):
        return np.unique(column)
    return np.linspace(column.min(), column.max(), POINTS)


def _outcome_label(design: Design) -> str:
    outcome = design.formula.response.code
    if design.success:
        return f"P({outcome} = {design.success})"
    return f"{outcome} / {design.options.trials}" if design.options.trials else outcome

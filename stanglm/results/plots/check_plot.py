"""The picture of a predictive check."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from stanglm.common.arrays import Array
from stanglm.common.settings import generator
from stanglm.families.binomial import Binomial
from stanglm.results.checking.checks import replicate
from stanglm.results.checking.kaplan_meier import kaplan_meier
from stanglm.results.estimates.question import Question
from stanglm.results.estimates.survival import survival
from stanglm.results.plots import figures
from stanglm.results.posterior import Posterior

MOST_BARS = 40
CURVE_ROWS, CURVE_DRAWS = 2000, 500


def plot(posterior: Posterior, seed: int, ax: Any) -> Figure:
    family, edges = posterior.model.family, _edges(posterior)
    replicates = replicate(posterior, seed, edges)
    table = replicates.table(0.95)
    has_times = posterior.design.options.event is not None or family.name == "weibull"
    start = len(family.levels)  # their shares go into one panel
    canvas = figures.Canvas.of(len(table) - start + bool(edges or has_times), ax)
    panels = canvas.panels
    if has_times:
        _survival(panels[0], posterior, seed)
    elif edges:
        _frequencies(panels[0], posterior, np.array(edges), replicates.frequencies)
    rows = zip(list(table.itertuples())[start:], replicates.replicated[start:], strict=True)
    for axes, (row, draws) in zip(panels[bool(edges or has_times) :], rows, strict=True):
        _statistic(axes, row, draws)
    legend = panels[-1].get_legend_handles_labels()
    canvas.legend(*legend, "upper center", ncols=2)
    return canvas.finished()


def _statistic(axes: Axes, row: Any, draws: Array) -> None:
    shown = draws[np.abs(draws) < figures.HUGE]
    top = min(np.fmax(row.upper, row.observed), figures.HUGE)
    if row.lower >= 0 and top > 30 * row.median > 0:
        scale = figures.compress(axes, "x", np.array([row.observed, row.median / 10]), top)
        edges = scale.inverted().transform(_bin_edges(scale.transform(shown[shown <= top])))
    else:
        edges = np.array(_bin_edges(shown))
    # The outline keeps a histogram in sight when the observed value is far from it.
    look: dict[str, Any] = {"histtype": "stepfilled", "edgecolor": "C0", "alpha": 0.6}
    axes.hist(shown, list(edges), label="simulated from the fit", **look)
    axes.axvline(row.observed, color="k", label="observed")
    axes.set(xlabel=row.Index, title=f"p = {row.p_value:.2f}", yticks=[])


def _edges(posterior: Posterior) -> list[float]:
    """Of the bars for levels or counts. Zero always has its own."""
    family, y = posterior.model.family, posterior.design.response.y
    if not family.discrete or isinstance(family, Binomial):
        return []
    top = len(family.levels) or np.quantile(y, 0.99) + 2
    width = 1 if family.levels else math.ceil(top / MOST_BARS)
    return [-0.5, *np.arange(0.5, top + width - 1, width)]


def _frequencies(axes: Axes, posterior: Posterior, edges: Array, counts: Array) -> None:
    """The shares of levels, or a rootogram, whose square roots give all bars about one error."""
    levels, middle = posterior.model.family.levels, (edges[1:] + edges[:-1]) / 2
    heights = counts / counts[0].sum() if levels else np.sqrt(counts)
    lower, median, upper = np.quantile(heights[1:], [0.025, 0.5, 0.975], axis=0)
    axes.bar(middle, heights[0], 0.85 * np.diff(edges), color="0.75", label="observed")
    axes.vlines(middle, lower, upper, color="C0")
    axes.plot(middle, median, ".", color="C0", label="simulated from the fit")
    title, unit = ("shares", "share") if levels else ("rootogram", "root of the frequency")
    axes.set(title=title, xlabel=posterior.design.outcome, ylabel=unit)
    if levels:
        figures.label_levels(axes, levels)


def _survival(axes: Axes, posterior: Posterior, seed: int) -> None:
    rows, design = posterior.design.response, posterior.design
    axes.step(
        *np.c_[[0, 1], kaplan_meier(rows.y, rows.censored == 0, rows.copies)], "k", where="post"
    )
    data = design.frame.iloc[generator(seed, "plot").permutation(len(rows))[:CURVE_ROWS]]
    question = Question.of(posterior.thinned(CURVE_DRAWS), seed, data=data)
    table = survival(question, np.linspace(0, rows.y.max(), 40), None).table(0.95)
    axes.plot(table["median"], color="C0")
    axes.fill_between(table.index, table["lower"], table["upper"], alpha=0.3, linewidth=0)
    axes.set(
        title="over Kaplan-Meier",
        xlabel=design.outcome,
        ylabel="survival",
        ylim=(0, 1.02),
    )


def _bin_edges(draws: Array) -> list[float]:
    """One bin for each value of a statistic that has few, since a finer grid would leave gaps."""
    values = np.unique(figures.central(draws).astype(np.float32)).astype(float)
    if not 1 < len(values) <= 60:
        return list(np.histogram_bin_edges(values, 30))
    half = np.diff(values).min() / 2
    return [*(values - half), values[-1] + half]

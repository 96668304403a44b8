"""The picture of the mean against two columns."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from stanglm.errors import InputError
from stanglm.results.estimates.averaging import Averager
from stanglm.results.estimates.question import Question, factor_levels
from stanglm.results.estimates.summaries import estimates, require_mass
from stanglm.results.plots import figures
from stanglm.results.plots.chart import measure_of
from stanglm.results.plots.curves import grid_of
from stanglm.results.plots.data_marks import SHOWN_ROWS

POINTS = 30  # along each column
AVERAGED_ROWS, CELLS = 50, 30_000_000
MOST_SURFACES = 6


def plot(
    question: Question, names: Sequence[str], prob: float, rng: np.random.Generator, ax: Any
) -> Figure:
    """For each level of `by` and each category: the posterior median, and the interval's width."""
    require_mass(prob)
    design, quantity = question.posterior.design, question.quantity
    names = [question.predictor(name) for name in names]
    if (
        len(set(names) - {*question.by}) != 2
        or len(names) > 2
        or any(factor_levels(design, n) is not None for n in names)
    ):
        raise InputError(
            'A surface needs two columns of numbers, as in plot_predictions(["x", "z"]). For a '
            'curve at each level of a factor, write plot_predictions("x", by="g").'
        )
    (first, second), treatment = names, question.treatment(names)
    x, z = (grid_of(treatment, name, POINTS) for name in names)
    settings, averager = question.settings({second: z, first: x}), Averager.of(question, treatment)
    if averager.n_levels * quantity.width > MOST_SURFACES:
        raise InputError(f"A surface takes up to {MOST_SURFACES} levels of by= and categories.")
    middle = len(z) // 2 * len(x) + len(x) // 2
    averager = averager.thinned(AVERAGED_ROWS, settings.iloc[[middle]])
    count = max(400, CELLS // (len(settings) * len(averager.rows.frame) * quantity.width))
    some = averager.posterior.thinned(count)
    means = replace(averager, posterior=some).means(settings).reshape(-1, len(some.flat))
    found = estimates(means, prob).clip(max=figures.HUGE)
    _, median, _, lower, upper = found.reshape(len(z), len(x), -1, 5).transpose(3, 2, 0, 1)

    rows = (row.items() for _, row in averager.rows.labels.iterrows())
    levels = ["".join(f"{name} = {label}: " for name, label in row) for row in rows]
    whats = [measure_of(design, question.kind)]
    whats = whats if quantity.labels is None else [f"P({label})" for label in quantity.labels]
    titles = [level + what for level in levels for what in whats]
    canvas = figures.Canvas.of(2 * len(titles), ax, (9, 0.4 + 3.2 * len(titles)), columns=2)
    shown = design.frame.iloc[rng.permutation(len(design.frame))[:SHOWN_ROWS]]
    looks = [
        (median, "median", "viridis"),
        (upper - lower, f"width of the {100 * prob:g}% interval", "Greys"),
    ]
    for k, (heights, label, colours) in enumerate(looks):
        steps = MaxNLocator(12).tick_values(heights.min(), heights.max())
        for axes, title, own in zip(canvas.panels[k::2], titles, heights, strict=True):
            axes.figure.colorbar(axes.contourf(x, z, own, steps, cmap=colours), ax=axes)
            axes.scatter(shown[first], shown[second], s=3, color="C3", alpha=0.4, linewidths=0)
            axes.set(xlabel=first, ylabel=second)
            axes.set_title(f"{title}, {label}")
    if treatment.modes:
        canvas.title(str(treatment))
    return canvas.finished()

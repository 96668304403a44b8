"""The picture of the mean against two columns."""

import textwrap
from collections.abc import Sequence
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from stanglm.errors import InputError
from stanglm.results.estimates.averaging import population
from stanglm.results.estimates.effects import factor_levels, question
from stanglm.results.estimates.summaries import estimates, require_mass
from stanglm.results.estimates.treatment import GroupChoice, Treatment
from stanglm.results.plots import figures
from stanglm.results.plots.curves import SHOWN_ROWS, grid_of
from stanglm.results.posterior import Posterior

POINTS = 30  # along each column
AVERAGED_ROWS, CELLS = 50, 30_000_000
MOST_SURFACES = 6


def plot(
    posterior: Posterior,
    names: Sequence[str],
    by: str | None,
    groups: GroupChoice,
    kind: str,
    prob: float,
    rng: np.random.Generator,
) -> Figure:
    """For each level of `by` and each category: the posterior median, and the interval's width."""
    require_mass(prob)
    design, asked = posterior.design, [question(posterior, n, by, groups, kind) for n in names]
    names = [each[0] for each in asked]
    if (
        len(set(names) - {by}) != 2
        or len(names) > 2
        or any(factor_levels(design, n) is not None for n in names)
    ):
        raise InputError(
            'A surface needs two columns of numbers, as in plot_predictions(["x", "z"]). For a '
            'curve at each level of a factor, write plot_predictions("x", by="g").'
        )
    (first, by, treatment, quantity), (second, _, other, _) = asked
    x, z = (grid_of(t, design.frame[t.changed], POINTS) for t in (treatment, other))
    if groups is None:
        treatment = replace(
            Treatment.of_several(posterior, quantity.growth, names, by), changed=first
        )
    data = design.frame.assign(
        **{second: z[0]}, **({by: posterior.fitted_column(by).array} if by else {})
    )
    rows = population(posterior, treatment, quantity, by, data, own_values=False)
    if len(rows.levels) * quantity.width > MOST_SURFACES:
        raise InputError(f"A surface takes up to {MOST_SURFACES} levels of by= and categories.")
    rows = rows.thinned(AVERAGED_ROWS, x[[len(x) // 2]])
    count = max(400, CELLS // (len(x) * len(z) * len(rows.frame) * quantity.width))
    some = posterior.flat[None, :: max(1, len(posterior.flat) // count)]
    rows = replace(rows, posterior=replace(posterior, values=some))
    means = [replace(rows, frame=rows.frame.assign(**{second: value})).means(x) for value in z]
    found = estimates(np.reshape(means, (-1, some.shape[1])), prob).clip(max=figures.HUGE)
    _, median, _, lower, upper = found.reshape(len(z), len(x), -1, 5).transpose(3, 2, 0, 1)

    levels = [f"{by} = {level}: " * bool(by) for level in rows.levels]
    whats = [kind] if quantity.labels is None else [f"P({label})" for label in quantity.labels]
    titles = [level + what for level in levels for what in whats]
    size = 9, 0.4 + 3.2 * len(titles)
    figure, panels = plt.subplots(len(titles), 2, figsize=size, layout="constrained", squeeze=False)
    shown = design.frame.iloc[rng.permutation(len(design.frame))[:SHOWN_ROWS]]
    looks = [
        (median, "median", "viridis"),
        (upper - lower, f"width of the {100 * prob:g}% interval", "Greys"),
    ]
    for k, (heights, label, colours) in enumerate(looks):
        steps = MaxNLocator(12).tick_values(heights.min(), heights.max())
        for axes, title, own in zip(panels[:, k], titles, heights, strict=True):
            figure.colorbar(axes.contourf(x, z, own, steps, cmap=colours), ax=axes)
            axes.scatter(shown[first], shown[second], s=3, color="C3", alpha=0.4, linewidths=0)
            axes.set(xlabel=first, ylabel=second)
            axes.set_title(textwrap.fill(f"{title}, {label}", 44), size="medium")
    if treatment.modes:
        figure.suptitle(textwrap.fill(str(treatment), 70), size="medium")
    return figures.finished(figure)

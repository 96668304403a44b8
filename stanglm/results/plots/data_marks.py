"""The outcomes, under the picture of their mean."""

from typing import Any

import numpy as np
import pandas as pd

from stanglm.common.arrays import Array
from stanglm.families.binomial import Binomial
from stanglm.formula.cleaning import label_of
from stanglm.results.estimates.averaging import Averager
from stanglm.results.plots import figures
from stanglm.results.plots.chart import Chart

SHOWN_ROWS = 3000
MOST_BINS, FEWEST_IN_BIN = 12, 15
FEW_TRIALS = 5  # below which a row's share says too little to be drawn alone


def draw(chart: Chart, averager: Averager, y: Array, sizes: Array, rng: np.random.Generator) -> str:
    """`y` is on the chart's scale, and `sizes` say how much each row counts. Returns a caption."""
    design, family = averager.posterior.design, averager.posterior.model.family
    (name,), width = averager.treatment.changed, averager.quantity.width
    x = design.frame[name]
    if not chart.is_curve:
        codes, values = pd.factorize(x)
        x = chart.places[pd.Index(chart.along.labels).get_indexer([*map(label_of, values)])][codes]
    x, level = np.asarray(x, dtype=float), averager.rows.level_of_row
    is_binned = bool(family.levels) or (
        isinstance(family, Binomial) and np.median(design.response.trials) < FEW_TRIALS
    )
    shown = np.ones(len(y), dtype=bool) if is_binned else rng.permutation(len(y)) < SHOWN_ROWS
    drawn = [np.zeros(1)] if is_binned else [y[shown]]
    # The table's first rows have each level of `by` in turn, and within it each category.
    for row in range(averager.n_levels * width):
        rows, colour = np.flatnonzero((level == row // width) & shown), chart.colour.codes[row]
        axes, has_colours = chart.canvas.panels[chart.panel.codes[row]], len(chart.colours) > 1
        shade = chart.colours[colour] if has_colours else "0.4"
        if is_binned:
            own = y[rows] == row % width if family.levels else y[rows]
            place, share, weight = binned(x[rows], own, sizes[rows], chart.is_curve)
            drawn.append(share)
            place += chart.shift(colour) + (not chart.is_curve) * min(chart.room / 3, 0.12)
            look = {"s": _areas(weight, 28, len(place)), "facecolors": "none", "linewidths": 1}
            axes.scatter(*chart.xy(place, share), edgecolors=[shade], **look)
        else:
            jitter = (not chart.is_curve) * chart.room * rng.uniform(-0.35, 0.35, len(rows))
            is_cut = design.response.censored[rows] != 0
            areas = _areas(sizes[shown], 16, shown.sum() // 8)[shown.cumsum()[rows] - 1]
            for marked, face, edge in ((~is_cut, [shade], 0), (is_cut, "none", 0.7)):
                where = chart.xy((x[rows] + chart.shift(colour) + jitter)[marked], y[rows][marked])
                look = {"facecolors": face, "edgecolors": [shade], "linewidths": edge}
                axes.scatter(*where, s=areas[marked], alpha=0.5, **look)
    if averager.growth != "linear":
        _keep_both_in_sight(chart, np.concatenate(drawn), averager.growth == "exponential")
    censored = "; hollow points are censored" * bool(design.response.censored.any())
    return "; circles are observed shares" if is_binned else censored


def binned(x: Array, y: Array, weights: Array, is_scale: bool) -> tuple[Array, Array, Array]:
    """The means of x and y, and the weight, at each value of x or in bins of about equal weight."""
    values, codes = np.unique(x, return_inverse=True)
    count = np.clip(weights.sum() // FEWEST_IN_BIN, 3, MOST_BINS)
    if is_scale and len(values) > count:
        own = np.bincount(codes, weights)
        bins = ((own.cumsum() - own / 2) / own.sum() * count).astype(int)
        codes = np.unique(bins, return_inverse=True)[1][codes]
    total = np.bincount(codes, weights)
    return np.bincount(codes, weights * x) / total, np.bincount(codes, weights * y) / total, total


def _areas(sizes: Array, usual: float, crowd: int) -> Any:
    """Larger for what counts more, and smaller in a crowd."""
    return usual * np.sqrt(sizes / sizes.mean()).clip(0.3, 4) * min(1, 40 / max(crowd, 1)) ** 0.5


def _keep_both_in_sight(chart: Chart, y: Array, is_unbounded: bool) -> None:
    """A wide interval would flatten the data, and a far outcome the curve."""
    top = np.nanmax(chart.bands)
    if (is_unbounded and top > 5 * y.max() > 0) or y.max() > 10 * top:
        marks = np.r_[y[y > 1e-4 * min(top, y.max())], np.nanmedian(chart.bands[:, 1])]
        for axes in chart.canvas.panels:
            figures.compress(axes, "x" if chart.sideways else "y", marks, max(top, y.max()))

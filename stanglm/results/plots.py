"""Pictures of a fit. Each is a matplotlib Figure, labelled with the user's names."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from arviz_base import from_dict
from arviz_base.labels import NoVarLabeller
from arviz_stats.base import array_stats
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from scipy import stats

from stanglm.arrays import Array
from stanglm.design.columns import label_of
from stanglm.errors import InputError, listing, require_choice
from stanglm.results.checks import Replicates
from stanglm.results.effects import factor_levels, population, require_predictor
from stanglm.results.estimates import estimates
from stanglm.results.posterior import Posterior
from stanglm.results.predictor import GROUPS

STYLE = {"axes.spines.top": False, "axes.spines.right": False, "font.size": 10}
MOST_PANELS = {"trace": 12, "autocorr": 12, "pair": 6, "forest": 60, "posterior": 12}
AVERAGED_ROWS = 500  # of the data, behind a curve of predictions
SHOWN_ROWS = 3000


def chosen(posterior: Posterior, parameters: str | Sequence[str] | None, kind: str) -> list[str]:
    """The parameters asked for, where a term stands for its coefficients, or else the first few."""
    layout = posterior.model.layout
    if parameters is None:
        return posterior.names(False)[: MOST_PANELS[kind]]
    names = []
    for wanted in [parameters] if isinstance(parameters, str) else parameters:
        found = [wanted]
        if wanted not in layout.names:
            found = [column.name for column in layout.columns if column.term == wanted]
            found += [n for n in layout.names[layout.n_main :] if n.startswith(f"{wanted}[")]
        if not found:
            raise InputError(
                f"{wanted!r} is no parameter or term. They are {listing(layout.names, 20)}."
            )
        names += found
    if not 0 < len(names) <= 5 * MOST_PANELS[kind]:
        raise InputError(
            f"This plot takes 1 to {5 * MOST_PANELS[kind]} parameters, not {len(names):,}."
        )
    return list(dict.fromkeys(names))


def by_arviz(kind: str, posterior: Posterior, parameters: str | Sequence[str] | None) -> Figure:
    import arviz_plots

    names = chosen(posterior, parameters, kind)
    if kind == "forest" and parameters is None and len(names) > 1:
        names = [name for name in names if name != "Intercept"]  # it would set the axis alone
    if kind == "pair" and len(names) < 2:
        raise InputError("A pairs plot needs at least two parameters.")
    tree = from_dict(
        {"posterior": {"value": _draws(posterior, names)}},
        coords={"parameter": names},
        dims={"value": ["parameter"]},
        check_conventions=False,
    )
    columns = min(len(names), 3)
    sizes = {"pair": (1 + 1.9 * len(names),) * 2, "forest": (7, 1 + 0.35 * len(names))}
    size = sizes.get(kind, _grid_size(len(names)))
    options: dict[str, Any] = {
        "trace": {"col_wrap": columns, "visuals": {"trace": {"linewidth": 0.5, "alpha": 0.7}}},
        "autocorr": {
            "col_wrap": columns,
            "max_lag": min(30, posterior.values.shape[1] - 1),
            "visuals": {"credible_interval": False},  # ArviZ sizes it by the lags, not the draws
        },
        "pair": {"visuals": {"scatter": {"size": 3, "alpha": 0.2}}},
        "forest": {
            "combined": True,
            "labels": ["parameter"],
            "ci_kind": "eti",
            "ci_probs": (0.5, 0.95),
            "point_estimate": "median",
        },
    }[kind]
    with plt.rc_context(STYLE):
        drawn = getattr(arviz_plots, f"plot_{kind}")(
            tree,
            backend="matplotlib",
            labeller=NoVarLabeller(),
            figure_kwargs={"figsize": size, "layout": "constrained"},
            **options,
        )
        figure: Figure = drawn.viz["figure"].item()
        if kind == "forest":
            figure.axes[0].set_axis_off()
            figure.axes[-1].set_ymargin(0.5 / len(names))
            figure.axes[-1].axvline(0, color="0.6", linewidth=0.8, zorder=0)
            figure.axes[-1].set_xlabel("median, with 50% and 95% intervals")
    return _as_text(figure)


def densities(
    names: list[str],
    posteriors: Mapping[str, Posterior],
    normals: Mapping[str, tuple[float, float]] | None = None,
    prior: Posterior | None = None,
) -> Figure:
    """Overlays the posteriors and, within their range, the prior and the MLE's normal curves."""
    with plt.rc_context(STYLE):
        figure, panels = _grid(len(names))
        for name, axes in zip(names, panels, strict=True):
            for colour, (label, posterior) in enumerate(posteriors.items()):
                if name in posterior.model.layout.names:
                    grid, density, _ = array_stats.kde(_draws(posterior, [name]).ravel())
                    axes.plot(grid, density, color=f"C{colour}", label=label)
            if normals and name in normals:
                centre, error = normals[name]
                grid = centre + error * np.linspace(-4, 4, 200)
                curve = stats.norm.pdf(grid, centre, error)
                axes.plot(grid, curve, "k--", linewidth=1, label="normal curve at the MLE")
            if prior is not None:
                _draw_prior(axes, _draws(prior, [name]).ravel())
            axes.set(xlabel=name, yticks=[], ylim=(0, None))
        lines = {line.get_label(): line for axes in panels for line in axes.lines}
        if len(lines) > 1:
            figure.legend(
                lines.values(),
                list(map(str, lines)),
                loc="outside upper center",
                ncols=min(len(lines), 1 + len(names), 4),
                frameon=False,
            )
    return _as_text(figure)


def predictions(
    posterior: Posterior,
    name: str,
    by: str | None,
    groups: str,
    prob: float,
    rng: np.random.Generator,
) -> Figure:
    """The mean as `name` varies, averaged over the other predictors, above the data."""
    require_choice("groups", groups, GROUPS)
    design, response = posterior.design, posterior.design.response
    require_predictor(design, name)
    column, levels = design.frame[name], factor_levels(design, name)
    grid = np.linspace(column.min(), column.max(), 50) if levels is None else levels
    settings = design.new_frame({name: grid}, [name])[name].array
    rows = population(posterior, by, None, groups, without=name).thinned(AVERAGED_ROWS, rng)
    if len(rows.levels) > 10:
        raise InputError(f"by={by!r} has {len(rows.levels):,} levels, and a plot takes up to 10.")
    means = np.stack([rows.mean_at(name, settings[i : i + 1]) for i in range(len(grid))], axis=1)

    shown = rng.permutation(len(column))[:SHOWN_ROWS]
    x, y = column.iloc[shown].to_numpy(), (response.y / response.trials)[shown]
    if levels is not None:
        x = pd.Index(levels).get_indexer(x) + rng.uniform(-0.25, 0.25, len(x))
    if design.success:
        y = y + rng.uniform(-0.02, 0.02, len(y))
    with plt.rc_context(STYLE):
        figure, axes = plt.subplots(figsize=(6.4, 4), layout="constrained")
        axes.scatter(x, y, s=10, color="0.45", alpha=0.4, linewidths=0)
        for i, level in enumerate(rows.levels):
            mean, _, _, lower, upper = estimates(means[i], prob).T
            if levels is None:
                axes.plot(grid, mean, color=f"C{i}", label=level)
                axes.fill_between(grid, lower, upper, color=f"C{i}", alpha=0.2, linewidth=0)
            else:
                place = np.arange(len(levels)) + 0.5 * ((i + 0.5) / len(rows.levels) - 0.5)
                axes.plot(place, mean, "o", color=f"C{i}", label=level)
                axes.vlines(place, lower, upper, color=f"C{i}")
                axes.set_xticks(range(len(levels)), [label_of(each) for each in levels])
        outcome = design.formula.response.code
        label = f"{outcome} / {design.options.trials}" if design.options.trials else outcome
        label = f"P({outcome} = {design.success})" if design.success else label
        axes.set(xlabel=name, ylabel=label, title=f"Mean with its {100 * prob:g}% interval")
        if by is not None:
            figure.legend(axes.lines, rows.levels, title=by, loc="outside right", frameon=False)
    return _as_text(figure)


def check(replicates: Replicates) -> Figure:
    table = replicates.table(0.95)
    with plt.rc_context(STYLE):
        figure, panels = _grid(len(table))
        for axes, row, draws in zip(panels, table.itertuples(), replicates.replicated, strict=True):
            axes.hist(
                draws, _bin_edges(draws), color="C0", alpha=0.6, label="simulated from the fit"
            )
            axes.axvline(row.observed, color="k", label="observed")
            axes.set(
                xlabel=row.Index.replace(" (", "\n("), title=f"p = {row.p_value:.2f}", yticks=[]
            )
        figure.legend(
            *panels[0].get_legend_handles_labels(),
            loc="outside upper center",
            ncols=2,
            frameon=False,
        )
    return _as_text(figure)


def _draw_prior(axes: Axes, draws: Array) -> None:
    """Keeps the axis as it is. Far draws of a heavy tail would spoil the density estimate."""
    central = draws[np.abs(draws - np.median(draws)) < 10 * stats.iqr(draws)]
    grid, density, _ = array_stats.kde(central)
    axes.set_xlim(axes.get_xlim())
    axes.plot(grid, density * len(central) / len(draws), ":", color="0.4", label="prior")


def _draws(posterior: Posterior, names: list[str]) -> Array:
    return posterior.values[:, :, pd.Index(posterior.model.layout.names).get_indexer(names)]


def _bin_edges(draws: Array) -> list[float]:
    """One bin for each value of a statistic that has few, since a finer grid would leave gaps."""
    values = np.unique(draws[np.isfinite(draws)].astype(np.float32)).astype(float)
    if not 1 < len(values) <= 60:
        return list(np.histogram_bin_edges(values, 30))
    half = np.diff(values).min() / 2
    return [*(values - half), values[-1] + half]


def _grid_size(count: int) -> tuple[float, float]:
    return (6, 3.6) if count == 1 else (3.3 * min(count, 3), 0.4 + 2.3 * math.ceil(count / 3))


def _grid(count: int) -> tuple[Figure, list[Axes]]:
    figure = plt.figure(figsize=_grid_size(count), layout="constrained")
    shape = math.ceil(count / 3), min(count, 3)
    return figure, [figure.add_subplot(*shape, i + 1) for i in range(count)]


def _as_text(figure: Figure) -> Figure:
    """Stops matplotlib from reading a label with dollar signs as mathematics."""
    for text in figure.findobj(Text):
        if "$" in text.get_text():
            text.set_parse_math(False)
    return figure

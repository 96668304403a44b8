"""Pictures of a fit's parameters, labelled with the user's names."""

from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np
import xarray as xr
from arviz_base import from_dict
from arviz_base.labels import NoVarLabeller
from arviz_stats.base import array_stats
from matplotlib.figure import Figure
from scipy import stats

from stanglm.common.arrays import Array
from stanglm.errors import InputError, listing
from stanglm.formula.names import name_for
from stanglm.results.estimates.summaries import ratio_places
from stanglm.results.plots import figures
from stanglm.results.plots.figures import Canvas
from stanglm.results.posterior import Names, Posterior
from stanglm.terms.term import sets_of

MOST_PANELS = {"trace": 12, "autocorr": 12, "pair": 6, "forest": 60, "posterior": 12}


def chosen(posterior: Posterior, parameters: Names, kind: str) -> list[str]:
    """The parameters asked for, where a term stands for its coefficients, or else the first few."""
    model, layout = posterior.model, posterior.model.layout
    if parameters is None:
        sets = (names for term in model.columns.values() for names in term.sets.values())
        rest = layout.names[model.n_slopes : layout.n_main]
        ordered = chain(*map(figures.in_natural_order, sets), rest)
        return list(ordered)[: MOST_PANELS[kind]]
    covered = sets_of(model.terms)
    covered |= {name: [name] for name in layout.names}
    names = []
    for wanted in [parameters] if isinstance(parameters, str) else parameters:
        if (key := name_for(wanted, covered)) is None:
            keys = dict.fromkeys([*sets_of(model.groups), *layout.names[: layout.n_main]])
            raise InputError(f"{wanted!r} is no parameter or term. They are {listing(keys, 40)}.")
        names += figures.in_natural_order(covered[key])
    if not 0 < len(names) <= 5 * MOST_PANELS[kind]:
        raise InputError(
            f"This plot takes 1 to {5 * MOST_PANELS[kind]} parameters, not {len(names):,}."
        )
    return list(dict.fromkeys(names))


def by_arviz(kind: str, posterior: Posterior, parameters: Names, ax: Any = None) -> Figure:
    import arviz_plots

    names = chosen(posterior, parameters, kind)
    if kind == "pair" and len(names) < 2:
        raise InputError("A pairs plot needs at least two parameters.")
    tree = from_dict(
        {"posterior": {"value": _draws(posterior, names)}},
        coords={"parameter": names},
        dims={"value": ["parameter"]},
        check_conventions=False,
    )
    options: dict[str, Any] = {"backend": "matplotlib", "labeller": NoVarLabeller()}
    if kind == "pair":
        size = {"figsize": (1 + 1.9 * len(names),) * 2, "layout": "constrained"}
        dots: Any = {"scatter": {"size": 3, "alpha": 0.2}}
        drawn = arviz_plots.plot_pair(tree, figure_kwargs=size, visuals=dots, **options)
        figure = drawn.viz["figure"].item()
        return Canvas(figure, figure.axes, is_own=True).finished()
    canvas = Canvas.of(len(names), ax)
    panels = {"figure": np.array(canvas.figure), "plot": ("parameter", np.array(canvas.panels))}
    options["plot_collection"] = arviz_plots.PlotCollection(
        tree["posterior"].to_dataset(),
        xr.DataTree(xr.Dataset(panels, {"parameter": names})),
        aes={"color": ["chain"]},
        backend="matplotlib",
    )
    if kind == "trace":
        arviz_plots.plot_trace(tree, visuals={"trace": {"linewidth": 0.5, "alpha": 0.7}}, **options)
    else:
        most = min(30, posterior.values.shape[1] - 1)
        unbanded: Any = {"credible_interval": False}  # ArviZ sizes it by the lags, not the draws
        arviz_plots.plot_autocorr(tree, max_lag=most, visuals=unbanded, **options)
    return canvas.finished()


def forest(
    posterior: Posterior, parameters: Names, sort: bool, exponentiate: bool, ax: Any
) -> Figure:
    names, layout = chosen(posterior, parameters, "forest"), posterior.model.layout
    if exponentiate:
        ratios = {layout.names[place] for place in ratio_places(posterior.model)}
        if (others := [name for name in names if name not in ratios]) and parameters is not None:
            raise InputError(f"The exponential of {listing(others)} is no ratio. Leave those out.")
        names = [name for name in names if name in ratios]
    if parameters is None:  # an intercept would set the axis alone
        names = [name for name in names if name.split("~")[-1] != "Intercept"] or names
    if not names:
        raise InputError("This fit has no coefficient to exponentiate.")
    quantiles = np.quantile(_draws(posterior, names), [0.025, 0.25, 0.5, 0.75, 0.975], axis=(0, 1))
    order = np.argsort(-quantiles[2], kind="stable") if sort else np.arange(len(names))
    canvas, quantiles = Canvas.listed([names[i] for i in order], ax), quantiles[:, order]
    (axes,), place = canvas.panels, np.arange(len(names))
    if exponentiate:
        quantiles = np.exp(quantiles.clip(-np.log(figures.HUGE), np.log(figures.HUGE)))
        figures.of_ratios(axes, "x", np.r_[quantiles.ravel(), 1])
    axes.axvline(int(exponentiate), color="0.6", linewidth=0.8)
    axes.hlines(place, quantiles[0], quantiles[4], linewidth=1)
    axes.hlines(place, quantiles[1], quantiles[3], linewidth=3)
    axes.plot(quantiles[2], place, "o", color="C0", markerfacecolor="white", markersize=5)
    axes.set_xlabel(f"{'ratio: ' * exponentiate}median, with 50% and 95% intervals")
    return canvas.finished()


def densities(
    names: list[str],
    posteriors: Mapping[str, Posterior],
    ax: Any,
    normals: Mapping[str, tuple[float, float]] | None = None,
    prior: Mapping[str, Array] | None = None,
) -> Figure:
    """Overlays the posteriors and, within their range, the prior and the MLE's normal curves."""
    canvas = Canvas.of(len(names), ax)
    for name, axes in zip(names, canvas.panels, strict=True):
        for colour, (label, posterior) in enumerate(posteriors.items()):
            if name in posterior.model.layout.names:
                axes.plot(*_density(_draws(posterior, [name])), color=f"C{colour}", label=label)
        if normals and name in normals:
            centre, error = normals[name]
            grid = centre + error * np.linspace(-4, 4, 200)
            curve = stats.norm.pdf(grid, centre, error)
            axes.plot(grid, curve, "k--", linewidth=1, label="normal curve at the MLE")
        if prior is not None:
            grid = np.linspace(*axes.set_xlim(axes.get_xlim()), 200)
            curve = np.interp(grid, *_density(prior[name]), left=np.nan, right=np.nan)
            axes.plot(grid, curve, ":", color="0.4", label="prior")
        axes.set(xlabel=name, yticks=[], ylim=(0, None))
    lines = {line.get_label(): line for axes in canvas.panels for line in axes.lines}
    if len(lines) > 1:
        columns = min(len(lines), 1 + len(names), 4)
        canvas.legend(lines.values(), list(map(str, lines)), "upper center", ncols=columns)
    return canvas.finished()


def _density(draws: Array) -> tuple[Array, Array]:
    central = figures.central(draws.ravel())
    grid, density, _ = array_stats.kde(central)
    return grid, density * len(central) / draws.size


def _draws(posterior: Posterior, names: list[str]) -> Array:
    return posterior.values[:, :, posterior.model.layout.places(names)]

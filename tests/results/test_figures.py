"""What the pictures of averages, of the data and of residuals hold."""

from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.colors import to_rgb

import stanglm
from stanglm import InputError, fit_glm
from stanglm.families import find_family
from tests.support import simulated, with_any_draws

CRABS = stanglm.datasets.crabs()
COUNTS = simulated(find_family("poisson", None), 200, group_sd=0.5)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@cache
def crabs():
    return fit_glm("y ~ width + spine + (1 | color)", CRABS, seed=1)


def dots(axes):
    return [c for c in axes.collections if isinstance(c, PathCollection) and len(c.get_offsets())]


def bars(axes):
    return np.concatenate(
        [c.get_segments() for c in axes.collections if isinstance(c, LineCollection)]
    )


def test_under_an_offset_the_curve_and_the_points_are_rates_in_their_levels_colours():
    fit = with_any_draws("y ~ x + f + offset(log(t))", COUNTS, "poisson")
    (axes,) = fit.plot_predictions("x", by="f").axes
    assert axes.get_ylabel() == "y / t"
    for (f, rows), line, points in zip(COUNTS.groupby("f"), axes.lines, dots(axes), strict=True):
        x, y = line.get_data()
        assert y[7] == pytest.approx(fit.predict({"x": x[7], "f": f, "t": 1})["median"].item())
        np.testing.assert_allclose(points.get_offsets(), np.c_[rows.x, rows.y / rows.t])
        assert to_rgb(points.get_facecolor()[0]) == to_rgb(line.get_color())
    assert fit.plot_predictions("t").axes[0].get_ylabel() == "y"


def test_binary_outcomes_are_binned_with_their_weights():
    data = pd.DataFrame({"x": [0.5, 0.5, 2, 2, 3], "y": [0, 1, 0, 1, 1], "w": [30, 10, 5, 15, 9]})
    fit = with_any_draws("y ~ x", data, "binomial", freq_weights="w")
    (points,) = dots(fit.plot_predictions("x").axes[0])
    np.testing.assert_allclose(points.get_offsets(), [[0.5, 0.25], [2, 0.75], [3, 1]])
    (points,) = dots(crabs().plot_predictions("width").axes[0])
    assert len(points.get_offsets()) == len(CRABS) // 15


@pytest.mark.parametrize("count", [8, 200])
def test_a_grouping_factor_on_the_axis(count):
    data = COUNTS.assign(g=np.arange(200) % count)
    fit = with_any_draws("y ~ x + (1 | g)", data)
    (axes,) = fit.plot_predictions("g").axes
    medians = fit.means(at={"g": range(count)})["median"]
    np.testing.assert_allclose(
        axes.lines[0].get_ydata(), medians if count < 60 else sorted(medians)
    )
    place, y = np.round(dots(axes)[0].get_offsets()[:, 0]).astype(int), axes.lines[0].get_ydata()
    np.testing.assert_allclose(y[place], medians[data.g])


def test_dates_and_numbers_lie_on_a_scale():
    data = COUNTS.assign(day=pd.Timestamp("1970-01-01") + pd.to_timedelta(COUNTS.index**2, "D"))
    fit = with_any_draws("y ~ x", data)
    np.testing.assert_allclose(fit.plot_means(by="day").axes[0].lines[0].get_xdata(), data.index**2)
    assert list(fit.plot_means(at={"x": [9, 1, 2]}).axes[0].lines[0].get_xdata()) == [1, 2, 9]


def test_a_group_is_drawn_only_where_it_has_rows():
    fit = with_any_draws("y ~ x + (1 | g)", COUNTS.assign(odd=COUNTS.g % 2))
    even, _ = fit.plot_predictions("g", by="odd").axes[0].lines
    assert list(np.isfinite(even.get_ydata())) == [True, False] * 4


def test_many_levels_of_by_have_a_panel_each():
    fit = with_any_draws("y ~ x + (1 + x | g)", COUNTS.assign(g=np.arange(200) % 14))
    assert [axes.get_title() for axes in fit.plot_predictions("x", by="g").axes] == [
        f"g = {g}" for g in range(14)
    ]
    with pytest.raises(InputError, match="panels"):
        fit.plot_predictions("x", by="x")


def test_the_pictures_of_tables_hold_their_numbers_in_sight():
    options = {"contrast": "odds_ratio", "pairs": True, "prob": 0.8}
    (axes,), table = (
        crabs().plot_effects("spine", **options).axes,
        crabs().effects("spine", **options),
    )
    assert [label.get_text() for label in axes.get_yticklabels()] == list(table.index)
    np.testing.assert_allclose(bars(axes)[:, :, 0], table[["lower", "upper"]])
    assert axes.get_xlim()[0] < table["lower"].min() < table["upper"].max() < axes.get_xlim()[1]
    options = {"at": {"width": [22, 30]}, "by": "spine"}
    found = bars(crabs().plot_means(**options).axes[0])[:, :, 1]
    np.testing.assert_allclose(
        found, crabs().means(**options).sort_index(level=1)[["lower", "upper"]]
    )


def test_a_sorted_forest_of_ratios():
    (axes,) = crabs().plot_forest(sort=True, exponentiate=True).axes
    medians = crabs().summary(exponentiate=True)["median"][1:-1].sort_values(ascending=False)
    assert [label.get_text() for label in axes.get_yticklabels()] == list(medians.index)
    np.testing.assert_allclose(axes.lines[-1].get_xdata(), medians, rtol=1e-5)
    with pytest.raises(InputError, match="no ratio"):
        crabs().plot_forest("sd(1|color)", exponentiate=True)


def test_the_residuals_picture():
    scores = crabs().residuals()
    np.testing.assert_allclose(
        dots(crabs().plot_residuals().axes[0])[0].get_offsets()[:, 1], sorted(scores)
    )
    (axes,) = crabs().plot_residuals("color").axes
    np.testing.assert_allclose(
        axes.containers[0][0].get_ydata(), scores.groupby(CRABS.color).mean()
    )


@pytest.mark.parametrize(
    ("plot", "arguments"),
    [
        *[
            (name, ["width"])
            for name in ("trace", "autocorr", "posterior", "predictions", "effects")
        ],
        *[(name, []) for name in ("forest", "means", "residuals")],
    ],
)
def test_a_panel_goes_on_the_users_axes(plot, arguments):
    figure, (left, right) = plt.subplots(1, 2)
    assert getattr(crabs(), f"plot_{plot}")(*arguments, ax=right) is figure
    assert plt.get_fignums() == [figure.number]
    assert right.has_data()
    assert not left.has_data()
    assert left.spines["top"].get_visible()


def test_several_panels_need_as_many_axes():
    figure, panels = plt.subplots(2)
    with pytest.raises(InputError, match="2 panel"):
        crabs().plot_trace("spine", ax=panels[0])
    assert crabs().plot_trace("spine", ax=panels) is figure

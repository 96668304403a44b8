"""The printed fit, the notebook view, the progress bar and the pictures."""

import io

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.text import Text

import stanglm
from stanglm import InputError, fit_glm
from stanglm.model.families import find_family
from tests.support import simulated

CRABS = stanglm.datasets.crabs()
HOSTILE = r"<script>$\oops$"


@pytest.fixture(scope="module")
def fit():
    data = CRABS.assign(
        color=CRABS.color.replace("medium", f"z{HOSTILE}"), **{HOSTILE: CRABS.width}
    )
    return fit_glm(f"y ~ `{HOSTILE}` + color", data, seed=1)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_the_printed_fit_describes_the_groups():
    data = simulated(find_family("poisson", None), 300, group_sd=0.5)
    text = str(fit_glm("y ~ x + (1 | g/part) + (1 | h)", data, family="poisson", seed=1))
    for fact in (
        "300 used",
        "g (8)",
        "g:part is nested in g",
        "g is crossed with h",
        "glmm.stan",
        "Exponential(1)",
    ):
        assert fact in text


def test_the_notebook_view_escapes_user_text(fit):
    assert "<script>" not in fit._repr_html_()
    assert fit._repr_html_().count("&lt;script&gt;") == 3


@pytest.mark.parametrize("method", ["nuts", "mh"])
def test_progress_only_when_asked_and_with_the_same_draws(method, capfd):
    fit_glm("y ~ width", CRABS, method=method, seed=1)
    capfd.readouterr()
    quiet = fit_glm("y ~ width", CRABS, method=method, seed=1)
    assert capfd.readouterr() == ("", "")
    loud = fit_glm("y ~ width", CRABS, method=method, seed=1, progress=True)
    assert "Sampling" in capfd.readouterr().err
    assert loud.draws().equals(quiet.draws())


PLOTS = {
    "trace": lambda fit: fit.plot_trace(),
    "autocorr": lambda fit: fit.plot_autocorr("color"),
    "pair": lambda fit: fit.plot_pair(["Intercept", "color"]),
    "forest": lambda fit: fit.plot_forest(),
    "posterior": lambda fit: fit.plot_posterior(prior=True, mle=True, others={"again": fit}),
    "curves": lambda fit: fit.plot_predictions(HOSTILE, by="color"),
    "levels": lambda fit: fit.plot_predictions("color"),
    "crosscheck": lambda fit: fit.crosscheck("mh").plot(),
}


@pytest.mark.parametrize("name", PLOTS)
def test_plots_show_the_users_names_as_text(fit, name):
    figure = PLOTS[name](fit)
    figure.savefig(io.BytesIO(), format="png")
    assert any(f"z{HOSTILE}" in text.get_text() for text in figure.findobj(Text))


def test_the_curve_is_the_average_prediction():
    fit = fit_glm("y ~ width + color", CRABS, seed=1)
    x, y = fit.plot_predictions("width").axes[0].lines[0].get_data()
    assert y[10] == pytest.approx(fit.predict_draws(CRABS.assign(width=x[10])).mean())


def test_the_check_plot_marks_the_observed_values(fit):
    marks = [axes.lines[0].get_xdata()[0] for axes in fit.plot_check().axes]
    np.testing.assert_allclose(marks, fit.check()["observed"])


def test_an_unknown_parameter(fit):
    with pytest.raises(InputError, match="'Intercept'"):
        fit.plot_trace("slope")

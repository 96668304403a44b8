"""The printed fit, the notebook view, the progress bar and the pictures."""

import io
from dataclasses import replace
from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from jupyter_client.manager import start_new_kernel
from matplotlib.text import Text
from scipy import stats

import stanglm
from stanglm import LKJ, Cauchy, InputError, Laplace, Normal, StudentT, fit_glm
from stanglm.common import progress
from stanglm.engines import sampling
from stanglm.families import find_family
from tests.support import ROOT, assert_distribution, model_of, simulated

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
        "glm.stan",
        "Exponential(1)",
    ):
        assert fact in text


def test_the_notebook_view_escapes_user_text(fit):
    assert "<script>" not in fit._repr_html_()
    assert fit._repr_html_().count("&lt;script&gt;") == 3


RESULTS = {
    "diagnostics": (lambda fit: replace(fit.diagnostics, problems=[HOSTILE]), "max_r_hat"),
    "program": (lambda fit: fit.program, "logit_informative"),
    "loo": (lambda fit: fit.loo(), "pareto_k"),
    "kfold": (lambda fit: fit.kfold(2), "elpd"),
    "dic": (lambda fit: fit.dic(), "dic"),
    "crosscheck": (lambda fit: replace(fit.crosscheck("mh"), reason=HOSTILE), "ess_per_second"),
    "prior": (lambda fit: fit.as_prior(), "script"),
    "map": (
        lambda _: stanglm.fit_map(f"y ~ `{HOSTILE}`", CRABS.assign(**{HOSTILE: CRABS.width})),
        "script",
    ),
    "samples": (lambda _: stanglm.samplers.Samples(np.ones((2, 3, 4))), "3 draws"),
}


@pytest.mark.filterwarnings("ignore::stanglm.StanGLMWarning")
@pytest.mark.parametrize("name", RESULTS)
def test_every_result_has_both_views(fit, name):
    make, word = RESULTS[name]
    text, page = repr(result := make(fit)), result._repr_html_()
    assert word in text
    assert word in page
    assert "<script>" not in page
    assert page.count("&lt;script&gt;") == text.count("<script>")


@pytest.mark.parametrize(
    ("call", "label"),
    [
        (lambda _: fit_glm("y ~ width", CRABS, method="mh", seed=1), "Finding the mode"),
        (lambda _: stanglm.fit_map("y ~ width", CRABS), "Finding the mode"),
        (lambda fit: fit.means(at={"color": ["dark", "light"]}), "Averaging"),
        (lambda fit: fit.residuals(), "Leaving out"),
        (lambda fit: fit.sensitivity(), "Scaling"),
    ],
)
def test_long_work_shows_progress_in_a_terminal(fit, call, label, monkeypatch):
    terminal, start = io.StringIO(), progress._Bar.__init__
    terminal.isatty = lambda: True
    monkeypatch.setattr("sys.stderr", terminal)
    monkeypatch.setattr(
        progress._Bar, "__init__", lambda bar, **given: start(bar, **given | {"delay": 0})
    )
    call(fit)
    assert label in terminal.getvalue()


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
    "means": lambda fit: fit.plot_means(at={HOSTILE: [22, 30]}, by="color"),
    "effects": lambda fit: fit.plot_effects("color", contrast="odds_ratio"),
    "residuals": lambda fit: fit.plot_residuals(),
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
    averages = fit.predict_draws(CRABS.assign(width=x[10])).mean(axis=1)
    assert y[10] == pytest.approx(np.median(averages))


def test_the_check_plot_marks_the_observed_values(fit):
    marks = [axes.lines[0].get_xdata()[0] for axes in fit.plot_check().axes]
    np.testing.assert_allclose(marks, fit.check()["observed"])


def test_an_unknown_parameter(fit):
    with pytest.raises(InputError, match="'Intercept'"):
        fit.plot_trace("slope")


def test_a_notebook_shows_each_plot_once(fit, tmp_path, monkeypatch):
    fit.save(tmp_path / "fit.nc")
    monkeypatch.delenv("MPLBACKEND")
    for name in ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    cells = {
        "import stanglm; fit = stanglm.load('fit.nc')": 0,
        "fit.plot_trace('Intercept')": 1,
        "import matplotlib.pyplot as plt; plt.plot([1, 2])": 1,
        "fit.plot_predictions('color')": 1,
        "figure = fit.plot_forest()": 1,
        "figure": 1,
        "fit.plot_check(); fit.plot_posterior('Intercept')": 2,
        "plt.plot([2, 1]);": 1,
    }
    kernel, client = start_new_kernel(cwd=tmp_path, startup_timeout=120)
    try:
        for code, expected in cells.items():
            messages = []
            reply = client.execute_interactive(code, output_hook=messages.append, timeout=300)
            assert reply["content"]["status"] == "ok", reply["content"]
            pictures = sum("image/png" in m["content"].get("data", {}) for m in messages)
            assert pictures == expected, code
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)


def test_the_prior_is_drawn_without_a_sampler(monkeypatch):
    fit = fit_glm("y ~ width", CRABS, Normal(0.4, 0.1), seed=1)
    monkeypatch.delattr(sampling, "find_modes")
    x, y = fit.plot_posterior("width", prior=True).axes[0].lines[-1].get_data()
    shown = np.isfinite(y)
    assert shown.mean() > 0.5
    np.testing.assert_allclose(y[shown], stats.norm.pdf(x[shown], 0.4, 0.1), atol=0.25)


def test_draws_from_the_prior():
    from stanglm.results.estimates.prior_draws import prior_draws

    prior = {
        "x": Laplace(1, 2),
        "z": StudentT(4, -1, 3),
        "dispersion": Normal(-3, 1),
        "sd(1|g)": Normal(2, 1e-4),
        "sd(x|g)": Cauchy(0, 3),
        "cor(1,x|g)": LKJ(2),
    }
    expected = {
        "x": stats.laplace(1, 2),
        "z": stats.t(4, -1, 3),
        "dispersion": stats.truncnorm(3, np.inf, -3, 1),
        "sd(x|g)": stats.halfcauchy(0, 3),
        "sd(1|h)": stats.expon(),
        "1|g[5]": stats.norm(0, 2),
    } | dict.fromkeys(["cor(1,x|g)", "cor(x,z|g)"], stats.beta(2.5, 2.5, -1, 2))
    data = simulated(find_family("gamma", None))
    model = model_of("y ~ x + z + (x + z | g) + (1 | h)", data, prior, "gamma")
    for name, draws in prior_draws(model, list(expected), 1).items():
        assert_distribution(draws.reshape(4, -1), expected[name])


@pytest.mark.parametrize("plot", ["plot_predictions", "plot_forest"])
def test_long_level_names_are_readable_and_in_natural_order(plot):
    names = [f"Regional teaching hospital number {i}" for i in range(1, 41)]
    data = pd.DataFrame({"site": names * 5, "y": np.random.default_rng(0).normal(size=200)})
    figure = getattr(fit_glm("y ~ 0 + site", data, family="gaussian", seed=1), plot)("site")
    figure.draw_without_rendering()
    labels = [t for t in figure.findobj(Text) if "Regional" in t.get_text() and t.get_visible()]
    assert [t.get_text().removeprefix("site[").removesuffix("]") for t in labels] == names
    boxes = [label.get_window_extent() for label in labels]
    assert not any(a.overlaps(b) for a, b in pairwise(boxes))
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())


def test_a_declared_order_is_kept():
    order = ["light", "medium", "dark", "darker"]
    fit = fit_glm("y ~ color", CRABS.assign(color=pd.Categorical(CRABS.color, order)), seed=1)
    assert [t.get_text() for t in fit.plot_predictions("color").axes[0].get_xticklabels()] == order


def share_of_axis(axes, direction, low, high):
    ends = (axes.transData + axes.transAxes.inverted()).transform([[low] * 2, [high] * 2])
    return ends[1, direction] - ends[0, direction]


@pytest.mark.filterwarnings("ignore::stanglm.StanGLMWarning")
def test_pictures_of_the_prior_alone_are_readable():
    options = {"family": "poisson", "prior_only": True, "seed": 1}
    fit = fit_glm("satell ~ width + (1 | color)", CRABS, **options)
    figure = fit.plot_predictions("width")
    figure.draw_without_rendering()
    assert share_of_axis(figure.axes[0], 1, 0, CRABS.satell.max()) > 0.15
    figure, row = fit.plot_check(), fit.check(0.5).loc["maximum"]
    figure.draw_without_rendering()
    assert share_of_axis(figure.axes[3], 0, row["lower"], row["upper"]) > 0.15
    figure = fit_glm("satell ~ width", CRABS, Cauchy(0, 1), **options).plot_posterior("width")
    figure.draw_without_rendering()
    assert share_of_axis(figure.axes[0], 0, -1, 1) > 0.03

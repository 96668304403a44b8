"""Smooths, against mgcv, closed forms and their own identities."""

import re
import warnings
from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import interpolate, special, stats

import stanglm
from stanglm import Exponential, InputError, Normal, fit_glm, fit_map
from stanglm.precondition.mixture import find_modes
from tests.engines.test_densities import assert_same_density
from tests.outcomes import every_outcome, formulas_for, table_for
from tests.references.flexible_tables import real
from tests.support import METHODS, assert_alike, assert_moments, by_chain, model_of, reference
from validation.flexible import PLACES, curve_covariance

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(RNG.random((150, 3)), columns=["x", "z", "w"])
DATA = DATA.assign(f=RNG.choice(["a", "b"], 150), g=RNG.integers(8, size=150))
DATA["y"] = RNG.normal(np.sin(5 * DATA.x) + DATA.z**2 + DATA.g / 8, 0.4)
MGCV = {
    "mcycle": ("accel ~ s(times)", "mcycle", "gaussian"),
    "spread": (["accel ~ s(times)", "sigma ~ s(times)"], "mcycle", "gaussian"),
    "binary": ("switch ~ s(arsenic) + s(distance)", "Wells", "binomial"),
    "counts": ("stations ~ s(mag) + s(depth)", "quakes", "negative_binomial"),
    "surface": ("mag ~ s(long, lat)", "quakes", "gaussian"),
    "cycle": ("value ~ s(month, period=12)", "nottem", "gaussian"),
}


@cache
def fitted(*formulas):
    return fit_glm(formulas, DATA, family="gaussian", seed=1)


def freedom(fit):
    return [float(x) for x in re.findall(r"([\d.]+) for ", repr(fit).split("Draws:")[0])]


def moved(a, b):
    """The root mean square of the change in a curve, in its posterior sds."""
    return np.sqrt(np.mean(((a["mean"] - b["mean"]) / b["sd"]) ** 2))


@pytest.mark.parametrize("case", MGCV)
def test_agrees_with_mgcv(case):
    (formula, name, family), theirs = MGCV[case], reference("flexible")[case]
    fit = fit_glm(formula, data := real(name), family=family, seed=1)
    rows = data.iloc[theirs["rows"]]
    ours = [fit.predict_draws(rows, kind="linear")]
    if case == "spread":
        ours.append(np.log(fit.predict_draws(rows, kind="sigma")))
    for draws, curve, se in zip(ours, theirs["fit"], theirs["se"], strict=True):
        assert (np.abs(draws.mean(axis=0) - curve) < 1.96 * np.array(se)).all()
        assert (np.abs(draws.mean(axis=0) - curve) < 1.96 * draws.std(axis=0)).all()
    if case in ("mcycle", "cycle"):  # where the smoothness is well determined
        assert freedom(fit) == pytest.approx(theirs["edf"], abs=1)


@pytest.mark.parametrize("method", METHODS)
def test_the_posterior_is_that_of_integrated_brownian_motion(method):
    x, y = np.tile(PLACES, 3), np.sin(4 * np.tile(PLACES, 3)) + np.cos(np.arange(30) ** 2) / 2
    prior = dict.fromkeys(["Intercept", "center(x)"], Normal(0, 3))
    prior |= {"sigma": Normal(0.4, 1e-4), "sd(s(x))": Exponential(1)}
    fit = fit_glm("y ~ s(x)", {"x": x, "y": y}, prior, family="gaussian", method=method, seed=1)

    line = 9 * (1 + np.outer(x - x.mean(), x - x.mean()))
    wiggle, sds = np.tile(curve_covariance(PLACES), (3, 3)), np.linspace(0.001, 6, 600)
    covariances = line + sds[:, None, None] ** 2 * wiggle
    totals = covariances + 0.16 * np.eye(30)
    mass = special.softmax([stats.multivariate_normal(cov=c).logpdf(y) for c in totals] - sds)
    assert_moments(
        by_chain(fit, "sd(s(x))"), mass @ sds, (mass @ sds**2 - (mass @ sds) ** 2) ** 0.5
    )
    hats = np.linalg.solve(totals, covariances)
    means = (hats @ y)[:, 0]
    variance = mass @ (0.16 * hats[:, 0, 0] + (means - mass @ means) ** 2)
    assert_moments(fit.predict_draws()[:, 0].reshape(4, -1), mass @ means, variance**0.5)
    assert freedom(fit)[0] == pytest.approx(mass @ np.einsum("nii->n", hats) - 1, abs=0.5)


def test_a_curve_is_a_natural_cubic_spline_that_sums_to_zero():
    data = pd.DataFrame({"x": np.r_[PLACES, PLACES[:4]], "y": np.sin(np.arange(14))})
    fit = fit_glm("y ~ s(x)", data, family="gaussian", seed=1)
    np.testing.assert_allclose(fit.predict_draws().mean(axis=1), fit.draws()["Intercept"])
    spline = interpolate.CubicSpline(PLACES, fit.predict_draws()[0, :10], bc_type="natural")
    x = np.r_[-1e6, -2, np.linspace(0, 1, 50), 3, 1e9]
    edge = x.clip(0, 1)
    expected = spline(edge) + spline(edge, 1) * (x - edge)
    np.testing.assert_allclose(fit.predict_draws({"x": x})[0], expected, rtol=1e-6, atol=1e-8)
    assert fit.effects_draws("x")[0, 0] == pytest.approx(spline(data.x, 1).mean(), abs=1e-4)


def test_a_cycle_closes():
    fit = fitted("y ~ s(x, period=2 * np.pi / 5)")
    draws = fit.predict_draws({"x": 0.3 + 2 * np.pi / 5 * np.array([0, 1, -7])})
    np.testing.assert_allclose(draws, draws[:, [0, 0, 0]], atol=1e-9)


@pytest.mark.parametrize("terms", ["s(x)", "s(x, z)", "s(x, by=w)", "s(x, by=f)"])
def test_units_and_origins_make_no_difference(terms):
    other = DATA.assign(x=1e4 - 30 * DATA.x, z=DATA.z / 1e3 + 5, w=1e3 * DATA.w, y=7 + 1e3 * DATA.y)
    fit = fit_glm(f"y ~ {terms}", other, family="gaussian", seed=1)
    back = (fit.predict() - [7, 7, 0, 7, 7]) / 1e3
    assert moved(back, fitted(f"y ~ {terms}").predict()) < 3 * np.sqrt(2 / 2000)


@pytest.mark.parametrize("terms", ["x + s(x)", "s(x) + scale(x)", "s(x, k=60)"])
def test_a_line_beside_it_or_a_larger_k_is_the_same_model(terms):
    fit = fitted(f"y ~ {terms}")
    assert len(fit.summary()) == 4
    assert moved(fit.predict(), fitted("y ~ s(x)").predict()) < 3 * np.sqrt(2 / 2000)


def test_each_level_has_its_own_level_and_smoothness():
    x, is_b = np.tile(np.linspace(0, 1, 150), 2), np.repeat([False, True], 150)
    truth = np.where(is_b, 3 + np.sin(12 * x), x)
    data = {"x": x, "f": np.where(is_b, "b", "a"), "y": np.random.default_rng(0).normal(truth, 0.2)}
    fit = fit_glm("y ~ s(x, by=f)", data, family="gaussian", seed=1)
    assert list(fit.summary().index[-2:]) == ["sd(s(x):f[a])", "sd(s(x):f[b])"]
    assert freedom(fit)[0] < 4 < 9 < freedom(fit)[1]
    assert np.abs(fit.predict()["mean"] - truth).max() < 0.25


@pytest.mark.parametrize("terms", ["(1 | f) + s(x, by=C(f))", "C(f, Sum) + s(x, by=f)"])
@pytest.mark.filterwarnings("ignore:The prior, more")
def test_the_levels_have_their_heights_once(terms):
    data = DATA.assign(y=DATA.y + 3 * (DATA.f == "b"))
    prior = {f"sd(s(x):{terms.split('by=')[1][:-1]})": Exponential(1)}
    fit = fit_glm(f"y ~ {terms}", data, prior, family="gaussian", seed=1)
    assert (fit.prior_summary()["source"] == "stated").sum() == 2
    assert len(fit.summary()) == 7
    assert fit.effects("f")["mean"].item() == pytest.approx(3, abs=0.3)


def test_tied_rows_in_a_small_table():
    data = pd.concat([DATA[:20], DATA[:3]])
    assert (
        fit_glm("y ~ s(x)", data, family="gaussian", seed=1).summary().loc["sigma", "lower"] > 0.1
    )
    with pytest.raises(InputError, match="smaller k"):
        fit_glm("y ~ s(x, k=20)", data.assign(x=data.x.rank(method="dense")), family="gaussian")


@pytest.mark.parametrize(
    ("turns", "k", "is_short"), [(16, 7, True), (90, 10, True), (16, 30, False)]
)
def test_it_says_when_k_is_too_small(turns, k, is_short):
    x = np.linspace(0, 1, 400)
    data = {"x": x, "y": np.random.default_rng(0).normal(np.sin(turns * x), 0.5)}
    with warnings.catch_warnings(record=True, action="always") as caught:
        fit = fit_glm(f"y ~ s(x, k={k})", data, family="gaussian", seed=1)
    assert bool(caught) == (f"k={k} is too small for s(x)" in repr(fit)) == is_short


@pytest.mark.parametrize(
    "formulas",
    [
        ["y ~ s(x)"],
        ["y ~ s(x) + s(z, w) + (w | g) + (1 | f)"],
        ["y ~ s(x, by=C(g), k=5) + s(z, period=1)"],
        ["y ~ s(x) + (1 | g)", "sigma ~ s(x) + s(z, by=w) + (1 | g)"],
    ],
)
@pytest.mark.parametrize("prior_only", [False, True])
def test_stan_equals_numpy(formulas, prior_only):
    assert_same_density(model_of(formulas, DATA, family="gaussian", prior_only=prior_only))


@every_outcome
def test_in_every_family_and_parameter(outcome):
    formulas = formulas_for(outcome, "s(x, k=6) + (1 | g)", "s(x, k=4)")[:2]
    assert_same_density(model_of(formulas, table_for(outcome), **outcome.arguments))


def test_funnels_are_undone():
    mode = find_modes(model_of(MGCV["spread"][0], real("mcycle"), family="gaussian")).modes[0]
    assert len(mode.funnels.share) > 1
    positions = np.random.default_rng(0).normal(size=(3, mode.size))
    np.testing.assert_allclose(mode.position_of(mode.point(positions)[0]), positions, atol=1e-6)


def test_the_samplers_agree():
    assert_alike(fitted("y ~ s(x, k=10) + (1 | g)", "sigma ~ s(z, k=5)").crosscheck("mh"))


@pytest.mark.filterwarnings("ignore:Pareto k")
def test_every_result(tmp_path):
    fit = fitted("y ~ s(x, z) + s(w, by=f) + (1 | g)", "sigma ~ s(w, k=5)")
    assert [n for n in fit.summary().index if "s(" in n] == [
        *("sd(s(x, z))", "sd(s(w):f[a])", "sd(s(w):f[b])", "sigma~sd(s(w))")
    ]
    assert "s(x, z)[1]" in fit.summary(group_effects=True).index
    fit.save(tmp_path / "fit.nc")
    opened = stanglm.load(tmp_path / "fit.nc")
    assert repr(opened) == repr(fit)
    np.testing.assert_allclose(opened.predict_draws(DATA[:9]), fit.predict_draws()[:, :9])
    assert fit.kfold(3).elpd == pytest.approx(fit.loo().elpd, abs=20)
    assert fit.check()["p_value"].between(0.005, 0.995).all()
    surface = fit.plot_predictions(["x", "z"]).axes[0].collections[0]
    at_top = fit.predict(DATA.assign(x=0.3, z=DATA.z.max()))["mean"].mean()
    assert surface.zmax == pytest.approx(at_top, abs=0.1)
    assert len(fit.plot_posterior("sd(s(x, z))", prior=True).axes[0].lines) == 2
    plt.close("all")


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("s(f)", r"needs one column of numbers.*by=g"),
        ("s(I(g % 3))", "at least 4 distinct values.*Write C"),
        ("s(g, period=2)", "within the period"),
        ("s(x, k=201)", "from 3 to 200"),
        ("s(x, k=2.5)", "whole number"),
        ("s(x, k=z)", "whole number"),
        ("s(x, period=0)", "above zero"),
        ("s(x, z, w)", "one column or two"),
        ("s(x, z, period=1)", "a cycle one"),
        ("s(x, bs='cr')", "cannot take bs"),
        ("s(x + z)", r"inside I\(\)"),
        ("s(x):f", "by=g"),
        ("(s(x) | g)", "a term of its own"),
        ("te(x, z)", r"Write s\(x, z\)"),
        ("s(x) + s(x, k=5)", "twice"),
        ("s(x, by=g) + (1 | g)", r"by=C\(g\)"),
        ("s(x, by=g) + C(g)", r"by=C\(g\)"),
        ("s(x, by=round(w))", "without a curve"),
        ("s(x, z) + s(z, x)", "twice"),
        ("s(I(x + 1e6 * (x > 0.99)))", "far beyond the rest"),
        ("s(y)", "also a predictor"),
    ],
)
def test_bad_input(terms, message):
    with pytest.raises(InputError, match=message):
        model_of(f"y ~ {terms}", DATA, family="gaussian")


def test_calls_that_have_no_meaning():
    with pytest.raises(InputError, match="no useful mode"):
        fit_map("y ~ s(x)", DATA, family="gaussian")
    with pytest.raises(InputError, match="two columns of numbers"):
        fitted("y ~ s(x, by=f)").plot_predictions(["x", "f"])

"""Separation, collinearity, tiny data and far origins, and the repair of a poor run."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, special, stats

import stanglm
from stanglm import Flat, InputError, StanGLMWarning, fit_glm, fit_map
from stanglm.engines.stan import nuts
from stanglm.model.identification import undetermined
from stanglm.precondition.mixture import find_modes
from tests.support import METHODS, assert_moments, by_chain, model_of

CRABS = stanglm.datasets.crabs()
SEPARATED = {"x": [-2, -1, 1, 2], "y": [0, 0, 1, 1]}
ZERO_LEVEL = {"g": list("aaabbbccc"), "y": [2, 1, 3, 0, 0, 0, 4, 2, 5]}


@pytest.mark.parametrize("method", METHODS)
def test_separation_against_quadrature(method):
    with pytest.warns(StanGLMWarning, match="perfectly predicted along 'x'"):
        fit = fit_glm("y ~ 0 + x", SEPARATED, "uninformative", method=method, seed=1)

    def moment(power):
        def integrand(b):
            return (
                b**power
                * (special.expit(b) * special.expit(2 * b)) ** 2
                * stats.norm.pdf(b, 0, 100)
            )

        return integrate.quad(integrand, -20, 1000, points=[0, 10])[0]

    mean = moment(1) / moment(0)
    assert_moments(by_chain(fit, "x"), mean, np.sqrt(moment(2) / moment(0) - mean**2))


@pytest.mark.parametrize(
    ("formula", "data", "family", "message"),
    [
        ("y ~ x", SEPARATED, "binomial", "perfectly predicted along 'x'"),
        ("y ~ g", ZERO_LEVEL, "poisson", r"perfectly predicted along 'g\[T.b\]' \("),
        (
            "y ~ width + z",
            CRABS.assign(z=2 * CRABS.width),
            "binomial",
            "effects of 'width', 'z' apart",
        ),
        ("y ~ width + z", CRABS.assign(z=0.1), "binomial", "'z' apart"),
        (
            "satell ~ color * spine",
            CRABS.query("color != 'light' or spine != 'good'"),
            "poisson",
            r"'color\[T.light\]:spine\[T.good\]'.* apart",
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:Pareto k")
def test_undetermined_coefficients(formula, data, family, message):
    with pytest.warns(StanGLMWarning, match=message):
        fit = fit_glm(formula, data, family=family, seed=1)
    assert fit.diagnostics.ok
    assert np.isfinite(fit.predict()).all().all()
    assert np.isfinite(fit.loo().elpd)
    with pytest.warns(StanGLMWarning, match=message):
        assert np.isfinite(fit_map(formula, data, family=family).params).all()
    for refused in (fit_glm, fit_map):
        with pytest.raises(InputError, match="improper"):
            refused(formula, data, Flat(), family=family)


def test_separation_is_found_exactly_when_a_linear_program_finds_it():
    rng, found = np.random.default_rng(0), []
    for _ in range(150):
        X = np.column_stack([np.ones(12), rng.normal(size=12), rng.integers(2, size=12)])
        y = 1 * (rng.logistic(size=12) < X @ [0, 2, 1])
        signed = X * (2 * y - 1)[:, None]
        best = optimize.linprog(-signed.sum(axis=0), -signed, np.zeros(12), bounds=(-1, 1))
        model = model_of(
            "y ~ a + b",
            {"y": y, "a": X[:, 1], "b": X[:, 2]},
            link=rng.choice(["logit", "probit", "cloglog"]),
        )
        notes = undetermined(model, find_modes(model).modes[0].mode)
        found.append(any("perfectly" in note for note in notes))
        assert found[-1] == (-best.fun > 1e-9)
    assert 20 < sum(found) < 130


def test_a_factor_with_one_level_is_reported():
    with pytest.warns(StanGLMWarning, match="'color' is constant"):
        fit_glm("y ~ width + color", CRABS.query("color == 'dark'"), seed=1)


@pytest.mark.filterwarnings("ignore::stanglm.StanGLMWarning")
@pytest.mark.parametrize(
    ("formula", "data", "family"),
    [
        ("y ~ width", CRABS.assign(y=0), "binomial"),
        ("y ~ width", CRABS.assign(y=0), "poisson"),
        ("y ~ width", CRABS.assign(y=0), "negative_binomial"),
        ("y ~ 1", {"y": [1]}, "binomial"),
        ("y ~ width + weight + satell + I(width**2)", CRABS[:3], "binomial"),
        ("weight ~ width + y + satell + I(width**2)", CRABS[:3], "gaussian"),
        ("y ~ width + (1 | g)", CRABS.assign(g="only"), "binomial"),
        ("satell ~ width + (1 | g)", CRABS[:60].assign(g=range(60)), "poisson"),
    ],
)
def test_degenerate_data_give_both_engines_one_posterior(formula, data, family):
    fits = [fit_glm(formula, data, family=family, method=m, seed=1) for m in ("nuts", "mh")]
    assert all(np.isfinite(fit.summary()).all().all() for fit in fits)
    assert stanglm.crosscheck(*fits).table["z"].abs().max() < 4.5


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("link", ["logit", "probit"])
@pytest.mark.parametrize("origin", [1e5, 1.7e9])
def test_a_far_origin(origin, link, method):
    data = pd.DataFrame({"x": np.arange(10), "y": [1, 2, 2, 4, 5, 5, 7, 6, 8, 9], "n": 10})
    options = {"trials": "n", "link": link, "method": method, "draws": 400, "seed": 1}
    near, far = (
        fit_glm("y ~ x", data.assign(x=data.x + shift), **options) for shift in (0, origin)
    )
    tolerance = 4 * np.sqrt(2 / near.diagnostics.min_ess)
    for a, b in ((near.predict(), far.predict()), (near.effects("x"), far.effects("x"))):
        assert ((a["mean"] - b["mean"]).abs() < tolerance * a["sd"]).all()
        np.testing.assert_allclose(a["sd"], b["sd"], rtol=tolerance)


def test_a_bad_quick_run_is_repaired(monkeypatch):
    real = nuts.plans
    reckless = nuts.Plan(warmup=10, step_size=50)
    monkeypatch.setattr(nuts, "plans", lambda *args: [reckless, *list(real(*args))[1:]])
    fit = fit_glm("y ~ width", CRABS, seed=1)
    assert fit.diagnostics.ok
    assert "adapted metric" in str(fit)


def test_repair_is_bounded_and_then_warns(monkeypatch):
    monkeypatch.setattr(nuts, "plans", lambda *args: [nuts.Plan(warmup=10, step_size=50)] * 2)
    with pytest.warns(StanGLMWarning, match="diverged.*tighter priors"):
        fit = fit_glm("y ~ width", CRABS, seed=1)
    assert fit.diagnostics.divergences > 0
    assert not fit.diagnostics.ok
    assert "diverged" in str(fit)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("chains", "draws", "warmup"), [(1, 1, 0), (1, 31, 1), (3, 20, None)])
def test_a_short_run_warns(method, chains, draws, warmup):
    with pytest.warns(StanGLMWarning, match="more draws"):
        fit = fit_glm(
            "y ~ width + (1 | spine)",
            CRABS,
            method=method,
            chains=chains,
            draws=draws,
            warmup=warmup,
            seed=1,
        )
    assert fit.draws().shape == (chains * draws, 3)
    assert "more draws" in str(fit)

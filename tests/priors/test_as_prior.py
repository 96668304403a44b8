"""A posterior as the next prior, joint priors across formulas, and the key "sd"."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest

import stanglm
from stanglm import Exponential, InputError, MultivariateNormal, Normal, fit_glm
from stanglm.families import find_family
from tests.outcomes import table_for
from tests.support import (
    CLASSICAL,
    METHODS,
    arguments,
    assert_alike,
    assert_moments,
    by_chain,
    model_of,
    simulated,
)
from validation.laws import OUTCOMES

GAUSSIAN = simulated(find_family("gaussian", None), 400)
PAIRS = {"g": np.arange(400) // 2, "y": np.random.default_rng(0).normal(size=400)}
PAIRS["y"] += 0.6 * np.random.default_rng(1).normal(size=200).repeat(2)
TERMS = "y ~ x + f + offset(log(t))"


@cache
def earlier(formula):
    return fit_glm(formula, GAUSSIAN[:200], family="gaussian", seed=1).as_prior()


def assert_sequential(formula, data, **options):
    half = len(data) // 2
    prior = fit_glm(formula, data[:half], seed=1, **options).as_prior()
    found = fit_glm(formula, data[half:], prior, seed=2, **options).summary()
    whole = fit_glm(formula, data, seed=3, **options).summary()
    assert ((found["mean"] - whole["mean"]).abs() / whole["sd"]).max() < 0.15
    assert (found["sd"] / whole["sd"] - 1).abs().max() < 0.15


@pytest.mark.parametrize("family", CLASSICAL, ids=lambda family: family.stan_name)
def test_half_and_then_the_rest(family):
    assert_sequential(TERMS, simulated(family, 1000), **arguments(family))


@pytest.mark.parametrize(
    ("name", "further"),
    [
        ("ordinal logit", []),
        ("categorical", []),
        ("hurdle poisson", []),
        ("beta", ["dispersion ~ x"]),
        ("zero-inflated poisson", []),
        ("student t", []),
        ("weibull, event", []),
        ("ordered beta", []),
    ],
)
def test_half_and_then_the_rest_of_other_outcomes(name, further):
    assert_sequential(
        [TERMS, *further], table_for(OUTCOMES[name], 2000), **OUTCOMES[name].arguments
    )


def test_a_spread_that_joins_the_coefficients_serves_every_call(tmp_path):
    data, options = table_for(OUTCOMES["weibull"], 600), {"family": "weibull", "seed": 1}
    prior = fit_glm(TERMS, data[:300], **options).as_prior()
    fit = fit_glm(TERMS, data[300:], prior, **options)
    assert "link" in fit.prior_summary().loc["shape", "applies_to"]
    assert_alike(fit.crosscheck(["mh", "gibbs"]))
    fit.save(tmp_path / "fit.nc")
    assert repr(stanglm.load(tmp_path / "fit.nc")) == repr(fit)
    mode = stanglm.fit_map(TERMS, data[300:], prior, family="weibull").params
    assert (abs(mode - fit.summary()["median"]) < 0.2 * fit.summary()["sd"]).all()
    assert fit.as_prior().keys() == prior.keys()


def test_half_of_the_groups_and_then_the_rest():
    rng, g = np.random.default_rng(0), np.arange(1600) // 8
    data = pd.DataFrame({"g": g, "x": rng.normal(size=1600)})
    data["y"] = rng.normal(data.x + rng.normal(size=200)[g])
    assert_sequential("y ~ x + (1 | g)", data, family="gaussian")


@pytest.mark.parametrize(
    ("first", "second", "rows", "message"),
    [
        ("scale(x)", None, GAUSSIAN, r"'scale\(x\)' is not the same column"),
        ("cr(x, df=3)", None, GAUSSIAN, "not the same column"),
        ("x + f", None, GAUSSIAN[GAUSSIAN.f != "a"], r"'f\[T.b\]' is not the same"),
        ("x + f", None, GAUSSIAN.replace({"f": {"c": "d"}}), "does not know"),
        ("x + f", "x", GAUSSIAN, "do not use 'f' alike"),
        ("x + f", "x * f", GAUSSIAN, "not the same column"),
        ("x + t", "x + t + offset(t)", GAUSSIAN, "offset"),
        ("x", "x + (1 | g)", GAUSSIAN, "do not use 'g' alike"),
    ],
)
def test_a_name_that_means_something_else(first, second, rows, message):
    with pytest.raises(InputError, match=message):
        model_of(f"y ~ {second or first}", rows[-150:], earlier(f"y ~ {first}"), "gaussian")


def test_another_outcome_and_the_same_groups():
    with pytest.raises(InputError, match="student_t"):
        model_of("y ~ x", GAUSSIAN, earlier("y ~ x"), "student_t")
    data = simulated(find_family("gaussian", None), 800).assign(g=np.arange(800) % 40)
    data["y"] += np.random.default_rng(0).normal(size=40)[data.g]
    prior = fit_glm("y ~ x + (1 | g)", data[:400], family="gaussian", seed=1).as_prior()
    with pytest.raises(InputError, match="count twice"):
        model_of("y ~ x + (1 | g)", data[400:], prior, "gaussian")
    others = data[400:].assign(g=data.g + 100)
    with pytest.raises(InputError, match="covers nothing"):
        model_of("y ~ x + (1 | g)", others, prior | {"sd": Exponential(1)}, "gaussian")
    prior = fit_glm("y ~ x + (1 | g)", others, prior, family="gaussian", seed=1).as_prior()
    with pytest.raises(InputError, match="count twice"):
        model_of("y ~ x + (1 | g)", data[400:], prior, "gaussian")


def test_a_level_may_be_absent_and_the_prior_may_be_pickled_and_amended():
    prior = pickle.loads(pickle.dumps(earlier("y ~ x + f")))
    assert "joint" in repr(prior)
    rows = GAUSSIAN[200:][GAUSSIAN.f[200:] != "c"]
    model = model_of("y ~ x + f", rows, prior | {"sigma": Exponential(1)}, "gaussian")
    assert [row.source for row in model.prior_rows] == ["stated"] * 4
    assert model.prior_rows[-1].prior == "Exponential(1)"


@pytest.mark.filterwarnings("ignore::stanglm.StanGLMWarning")
@pytest.mark.parametrize(
    ("formula", "data", "options", "message"),
    [
        ("y ~ x", {"x": [0, 1] * 20, "y": [0, 1, 1, 1] * 10}, {}, "'x' is not near normal"),
        ("y ~ s(x)", GAUSSIAN, {"family": "gaussian"}, "smooth"),
        ("y ~ x", GAUSSIAN, {"family": "gaussian", "draws": 50}, "more draws"),
        ("y ~ x", GAUSSIAN, {"family": "gaussian", "prior_only": True}, "prior_only"),
        ("y ~ (1 | g)", PAIRS, {"family": "gaussian"}, "correlation"),
    ],
)
def test_a_poor_approximation(formula, data, options, message):
    fit = fit_glm(formula, data, seed=1, **options)
    with pytest.raises(InputError, match=message):
        fit.as_prior()


@pytest.mark.parametrize("method", METHODS)
def test_one_normal_prior_across_formulas_and_cuts(method):
    cov = [[0.04, 0.03], [0.03, 0.09]]
    for formulas, data, family, names in [
        (["y ~ x", "sigma ~ 1"], GAUSSIAN, "gaussian", ["x", "sigma~Intercept"]),
        ("y ~ x", GAUSSIAN.assign(y=GAUSSIAN.t), "ordinal", ["cut[1|2]", "x"]),
    ]:
        prior = MultivariateNormal(dict(zip(names, [1, -1], strict=True)), cov)
        fit = fit_glm(formulas, data, prior, family=family, method=method, prior_only=True, seed=1)
        first, second = (by_chain(fit, name) for name in names)
        assert_moments(first, 1, 0.2)
        assert_moments(first - second, 2, np.sqrt(0.07))


def test_the_key_sd_covers_every_group_sd_without_a_key_of_its_own():
    prior = {"sd(x|g)": Exponential(5), "sd": Normal(0, 2)}
    formulas = ["y ~ s(z, k=4) + x + (1 + x | g)", "sigma ~ (1 | h)"]
    model = model_of(formulas, GAUSSIAN, prior, "gaussian")
    stated = {row.parameter: row.prior for row in model.prior_rows if row.source == "stated"}
    normal = "Normal(0, 2)"
    assert stated == {"sd(1|g)": normal, "sd(x|g)": "Exponential(5)", "sigma~sd(1|h)": normal}
    model = model_of(
        "y ~ sd + (1 | g)", GAUSSIAN.assign(sd=GAUSSIAN.x), {"sd": Normal(0, 2)}, "gaussian"
    )
    assert [row.parameter for row in model.prior_rows if row.source == "stated"] == ["sd"]
    with pytest.raises(InputError, match="cannot be the prior"):
        model_of("y ~ (1 | g)", GAUSSIAN, {"sd": stanglm.Flat()}, "gaussian")

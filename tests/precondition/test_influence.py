"""The default prior leaves the data to decide, and the fit says where they cannot."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import special

from stanglm import Exponential, StanGLMWarning, fit_glm, fit_map
from tests.support import METHODS, table
from validation import quadrature


@pytest.mark.parametrize("method", METHODS)
def test_rare_events_in_few_groups(method):
    data = {"y": [32, 27, 21], "n": [30_000_000] * 3, "g": list("abc")}
    summary = fit_glm("y ~ 1 + (1 | g)", data, trials="n", method=method, seed=1).summary()
    assert summary.loc["Intercept", "median"] == pytest.approx(special.logit(80 / 9e7), abs=0.05)
    assert summary.loc["sd(1|g)", "median"] < 0.3


def steep_cases():
    iris, rng = table("datasets", "iris"), np.random.default_rng(0)
    skewed = np.exp(rng.normal(0, 2.5, 1000))
    yield 1 * (iris["Species"] == "virginica").to_numpy(), iris["Petal.Length"].to_numpy()
    yield 1 * (rng.logistic(size=1000) < 0.5 * skewed - 1), skewed


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("y", "x"), list(steep_cases()), ids=["iris", "skewed"])
def test_a_steep_slope_keeps_its_estimate(y, x, method):
    case = quadrature.discrete_slope(y, x - x.mean(), None, "binomial")
    fit = quadrature.fit_case(case, method=method, seed=1)
    mle = sm.GLM(y, sm.add_constant(x), sm.families.Binomial()).fit().params[1]
    assert fit.summary().loc["x", "lower"] < mle < fit.summary().loc["x", "upper"]
    assert quadrature.largest_error(fit, case) < 4.2


@pytest.mark.filterwarnings("ignore:The prior, more")
def test_the_map_under_the_default_for_a_binary_outcome():
    y, x = next(steep_cases())
    a, b = fit_map("y ~ x", {"y": y, "x": x - x.mean()}).params
    residual = y - special.expit(a + b * (x - x.mean()))
    gap, scale = a - special.logit(50.5 / 151), 2.5 / x.std(ddof=1)
    assert residual.sum() == pytest.approx(4 * gap / (3 * 2.5**2 + gap**2), abs=1e-4)
    assert residual @ (x - x.mean()) == pytest.approx(4 * b / (3 * scale**2 + b**2), abs=1e-4)


def far_groups():
    g = np.arange(120) % 6
    effects = np.array([-7.0, -3.5, -1, 1, 3.5, 7])  # their sd is 5
    return {"y": np.exp(effects[g]) * np.random.default_rng(0).gamma(4, 0.25, 120), "g": g}


def test_a_prior_that_shrinks_an_sd_or_moves_the_intercept_is_named():
    with pytest.warns(StanGLMWarning, match=r"driving the estimate of 'Intercept', 'sd\(1\|g\)'"):
        fit_glm("y ~ 1 + (1 | g)", far_groups(), family="gamma", seed=1)


def test_a_stated_prior_that_decides_an_sd_is_noted_without_a_warning():
    sleep = table("lme4", "sleepstudy")
    prior = {"sd(1|Subject)": Exponential(1)}
    fit = fit_glm("Reaction ~ Days + (1 | Subject)", sleep, prior, family="gaussian", seed=1)
    assert "driving the estimate of 'sd(1|Subject)'" in str(fit)


STUDIES = pd.DataFrame({"y": np.random.default_rng(0).normal(size=30), "study": range(30)})


@pytest.mark.filterwarnings("ignore::stanglm.StanGLMWarning")
@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("y ~ (1 | study)", "gaussian", r"cannot tell 'sd\(1\|study\)' from 'sigma'"),
        ("I(y > 0) ~ (1 | study)", "binomial", r"'study' has one observation"),
        ("y ~ (1 | a) + (1 | b)", "gaussian", r"cannot tell 'sd\(1\|a\)' from 'sd\(1\|b\)'"),
    ],
)
def test_variances_that_the_data_cannot_tell_apart(formula, family, message):
    data = STUDIES.assign(a=STUDIES.study % 6, b=7 - STUDIES.study % 6)
    with pytest.warns(StanGLMWarning, match=message):
        fit_glm(formula, data, family=family, draws=200, seed=1)


def test_a_count_can_have_an_effect_for_each_row():
    data = STUDIES.assign(y=np.round(np.exp(3 + STUDIES.y)))
    assert "cannot tell" not in str(fit_glm("y ~ (1 | study)", data, family="poisson", seed=1))

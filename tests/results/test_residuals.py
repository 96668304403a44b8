"""Leave-one-out quantile residuals: exact ones, normal ones, and those that show a wrong model."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import special, stats

from stanglm import Flat, InputError, Normal, fit_glm
from tests.outcomes import formulas_for, table_for
from tests.support import CLASSICAL, arguments, simulated
from validation.laws import OUTCOMES

pytestmark = pytest.mark.filterwarnings("ignore::stanglm.StanGLMWarning")
SHORT = {"chains": 2, "draws": 300, "seed": 1}


def assert_normal(scores):
    """At a level that all these tests together fail 1 time in 100."""
    assert stats.kstest(scores, "norm").pvalue > 1e-4
    assert abs(scores.var() - 1) < 4 * np.sqrt(2 / len(scores))


def test_a_linear_model_has_its_studentised_residuals():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=60)}, index=range(100, 160))
    data["y"] = data.x + rng.normal(size=60)
    flat = dict.fromkeys(["Intercept", "x", "sigma"], Flat())
    found = fit_glm("y ~ x", data, flat, family="gaussian", seed=1).residuals()
    # A flat prior on sigma costs one degree of freedom.
    t = smf.ols("y ~ x", data).fit().get_influence().resid_studentized_external * np.sqrt(56 / 57)
    assert found.index.equals(data.index)
    np.testing.assert_allclose(found, special.ndtri(stats.t.cdf(t, 56)), atol=0.04)


def test_a_group_of_one_row_is_set_against_the_population():
    y = np.r_[np.linspace(-4, 4, 30), 11]
    data = {"y": y, "se": 0.05, "g": range(31)}
    prior = {"Intercept": Normal(0, 1e-3), "sd": Normal(2, 1e-3)}
    fit = fit_glm("y ~ (1 | g)", data, prior, family="gaussian", se="se", seed=1)
    np.testing.assert_allclose(fit.residuals(), y / np.hypot(2, 0.05), rtol=0.02, atol=0.01)


@pytest.mark.parametrize("name", OUTCOMES)
def test_normal_under_every_outcome_with_groups(name):
    outcome = OUTCOMES[name]
    data = table_for(outcome, 400, group_sd=0.7)
    formulas = formulas_for(outcome, "x + f + offset(log(t)) + (1 | g)")
    assert_normal(fit_glm(formulas, data, **SHORT, **outcome.arguments).residuals())


@pytest.mark.parametrize("size", [1, 2, 50])
@pytest.mark.parametrize("family", CLASSICAL, ids=lambda family: family.stan_name)
def test_normal_with_groups_of_any_size(family, size):
    rng, count = np.random.default_rng(size), 150 if size == 1 else 400
    data = pd.DataFrame({"x": rng.normal(size=count), "g": np.arange(count) // size})
    eta = 0.5 + 0.5 * data.x + rng.normal(size=count)[data.g]
    data["y"] = family.simulate(rng, [eta.to_numpy(), np.log([0.5])], 1)
    assert_normal(fit_glm("y ~ x + (1 | g)", data, **SHORT, **arguments(family)).residuals())


def test_each_copy_of_a_row_has_its_own():
    data = {"y": [0, 1], "w": [900, 100]}
    fit = fit_glm("y ~ 1", data, freq_weights="w", seed=1)
    assert fit.residuals().index.value_counts().tolist() == [900, 100]
    assert_normal(fit.residuals())
    assert fit.residuals().equals(fit.residuals())
    assert not fit.residuals(seed=2).equals(fit.residuals())


@pytest.mark.parametrize("name", ["ordinal logit", "beta-binomial", "weibull, event"])
def test_they_show_a_missed_curve(name):
    data = table_for(OUTCOMES[name], 600, square=-0.5)
    z = {}
    for terms in ("x", "x + I(x**2)"):
        fit = fit_glm(
            f"y ~ {terms} + f + offset(log(t))", data, **SHORT, **OUTCOMES[name].arguments
        )
        z[terms] = np.corrcoef(fit.residuals(), (data.x - 1) ** 2)[0, 1] * np.sqrt(len(data))
    assert z["x"] < -4 < z["x + I(x**2)"] < 4


def test_they_show_missed_zeros():
    rng = np.random.default_rng(0)
    data = {"y": rng.poisson(6, 400) * (rng.random(400) > 0.15)}
    assert (fit_glm("y ~ 1", data, family="poisson", **SHORT).residuals() < -2.33).mean() > 0.1
    assert_normal(fit_glm("y ~ 1", data, family="zero_inflated_poisson", **SHORT).residuals())


def test_a_wild_outcome_is_finite_and_stands_out():
    data = simulated(CLASSICAL[-1]).assign(y=[*[2, 3, 4] * 39, 2, 3, 900])
    scores = fit_glm("y ~ 1", data, family="poisson", **SHORT).residuals()
    assert np.isfinite(scores).all()
    assert scores.iloc[-1] > 30


def test_they_need_a_posterior():
    with pytest.raises(InputError, match="prior_only"):
        fit_glm("y ~ 1", {"y": [0, 1]}, prior_only=True, seed=1).residuals()

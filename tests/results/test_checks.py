"""Predictive checks: a small part of validation/check_errors.py, and the statistics by hand."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import special

from stanglm import Normal, fit_glm
from validation.check_errors import CASES, FAMILIES, alarms, p_values


def test_right_models_pass():
    # At 3% a data set, more than three alarms in 24 come less than once in 150 runs.
    assert sum(alarms("none", seed)["alarm"] for seed in range(len(CASES["none"]))) <= 3


def test_small_groups_do_not_choose_the_bins():
    runs = [p_values("none", "150 of 4", "logit", seed) for seed in range(4)]
    assert sum(not p.between(0.005, 0.995).all() for p in runs) <= 1


@pytest.mark.filterwarnings("ignore:The response is perfectly predicted")
def test_shrunken_coefficients_do_not_choose_the_bins():
    rng, g = np.random.default_rng(0), np.arange(400) // 4
    data = {"g": g, "y": rng.binomial(1, special.expit(rng.normal(size=100))[g])}
    table = fit_glm("y ~ 0 + C(g)", data, Normal(0, 1), seed=1).check()
    assert table["p_value"].between(0.001, 0.999).all()


@pytest.mark.parametrize("family", FAMILIES)
def test_a_missed_curve_is_caught_and_named(family):
    assert p_values("quadratic", "20 of 30, slopes", family, 0)["curvature (most in x)"] < 0.005


@pytest.mark.parametrize("family", ["logit, trials", "poisson"])
def test_missed_overdispersion_is_caught(family):
    assert p_values("overdispersion", "20 of 30, slopes", family, 0)["dispersion"] < 0.005


def test_the_statistics_by_hand():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=2000)})
    data["y"] = rng.binomial(1, special.expit(data.x + 0.2 * data.x**2))
    observed = fit_glm("y ~ x", data, seed=1).check()["observed"]
    fifths = data.sort_values("x").y.to_numpy().reshape(5, -1)
    np.testing.assert_allclose(observed[:5], fifths.mean(axis=1))
    theirs = sm.GLM(data.y, sm.add_constant(data.x), sm.families.Binomial()).fit()
    chi2 = theirs.score_test(exog_extra=data[["x"]].to_numpy() ** 2)[0]
    assert observed["curvature (most in x)"] == pytest.approx(np.sqrt(chi2).item(), rel=0.02)

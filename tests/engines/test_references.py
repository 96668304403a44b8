"""Posteriors against figures that this project did not compute.

references/importance_sampling.json: a million draws from a t proposal, with an effective size over
800,000. references/posteriors.json: rstanarm and JAGS, by the commands in references/posteriors.R.
"""

import numpy as np
import pandas as pd
import pytest

import stanglm
from stanglm import LKJ, Exponential, Normal, fit_glm, fit_map
from tests.support import (
    METHODS,
    assert_alike,
    assert_moments,
    by_chain,
    normal_default,
    reference,
    sparrows_path,
    table,
    z_of_mean,
)

EXACT = reference("importance_sampling")
GROUPED = {
    "Contraception": ("mlmRev", "use ~ age + urban + livch + (1 | district)", {}),
    "cbpp": (
        "lme4",
        "incidence ~ C(period) + (1 | herd)",
        {"trials": "size", "prior": {"Intercept": Normal(0, 2.5), "*": Normal(0, 2.5)}},
    ),
    "sleepstudy": (
        "lme4",
        "Reaction ~ Days + (Days | Subject)",
        {
            "family": "gaussian",
            "prior": {
                "Intercept": Normal(250, 100),
                "Days": Normal(0, 20),
                "sigma": Exponential(0.02),
                "sd(1|Subject)": Exponential(0.02),
                "sd(Days|Subject)": Exponential(0.1),
                "cor(1,Days|Subject)": LKJ(1),
            },
        },
    ),
    "grouseticks": (
        "lme4",
        "TICKS ~ C(YEAR) + HEIGHT + (1 | LOCATION/BROOD)",
        {"family": "poisson"},
    ),
    "VerbAgg": ("lme4", "r2 ~ Anger + Gender + btype + situ + (1 | id) + (1 | item)", {}),
    "NMES1988": (
        "AER",
        "visits ~ health + chronic + gender + school + insurance",
        {"family": "negative_binomial"},
    ),
}


def exact_case(name):
    case = EXACT[name]
    data = pd.read_csv(sparrows_path()) if "sparrows" in name else stanglm.datasets.crabs()
    prior = dict.fromkeys(["Intercept", "*"], Normal(0, case["prior_sd"]))
    options = {"family": case["family"], "link": case["link"]}
    return case, (case["formula"], data, prior), options


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", EXACT)
def test_posterior(name, method):
    case, model, options = exact_case(name)
    fit = fit_glm(*model, method=method, seed=1, **options)
    for parameter, figures in case["posterior"].items():
        draws, error = by_chain(fit, parameter), figures["sd"] / np.sqrt(8e5)
        assert_moments(draws, figures["mean"], figures["sd"], error, error)
        assert z_of_mean(draws <= figures["lower"], 0.025) < 4
        assert z_of_mean(draws <= figures["upper"], 0.975) < 4


@pytest.mark.parametrize("name", EXACT)
def test_mode(name):
    case, model, options = exact_case(name)
    fit = fit_map(*model, **options)
    for parameter, value in case["map"].items():
        assert abs(fit.params[parameter] - value) < 1e-3 * case["posterior"][parameter]["sd"]
    constant = len(case["map"]) * np.log(case["prior_sd"] * np.sqrt(2 * np.pi))
    assert fit.log_density + constant == pytest.approx(case["log_density_at_map"], abs=1e-4)


@pytest.mark.parametrize("name", EXACT)
def test_dic(name):
    case, model, options = exact_case(name)
    fit = fit_glm(*model, draws=5000, seed=1, **options)
    # The deviance has variance 2 p, and DIC holds its mean twice.
    error = np.sqrt(2 * len(case["map"]) / fit.diagnostics.min_ess)
    result = fit.dic()
    assert result.dic == pytest.approx(case["dic"], abs=8 * error)
    assert result.p == pytest.approx(case["p_dic"], abs=4 * error)


def test_nesting_probability():
    case, model, options = exact_case("sparrows_logit")
    draws = fit_glm(*model, seed=1, **options).predict_draws({"ws": [13.7]})
    figures = case["probability_at_ws_13.7"]
    assert_moments(draws.reshape(4, -1), figures["mean"], figures["sd"])


def test_mle_gives_the_table_of_r():
    # summary(glm(y ~ width + color, binomial, crabs))
    names = ["Intercept", "width", "color[T.darker]", "color[T.light]", "color[T.medium]"]
    mle = fit_glm("y ~ width + color", stanglm.datasets.crabs(), seed=1).mle()
    np.testing.assert_allclose(
        mle.params[names], [-11.6090, 0.4680, -1.1061, 0.2238, 0.2962], atol=1e-4
    )
    np.testing.assert_allclose(mle.bse[names], [2.7070, 0.1055, 0.5921, 0.7771, 0.4176], atol=2e-4)
    assert (mle.deviance, mle.aic) == pytest.approx((187.46, 197.46), abs=0.005)


@pytest.mark.parametrize("name", GROUPED)
def test_against_rstanarm_or_jags_and_a_second_sampler(name):
    package, formula, options = GROUPED[name]
    if not options:
        options = {"prior": normal_default(formula, table(package, name))}
    fit = fit_glm(formula, table(package, name), seed=1, **options)
    assert fit.diagnostics.divergences == 0
    for parameter, r in reference("posteriors")[name].items():
        assert_moments(by_chain(fit, parameter), r["mean"], r["sd"], r["mcse_mean"], r["mcse_sd"])
    check = fit.crosscheck()
    assert_alike(check)


@pytest.mark.parametrize(
    ("package", "name", "formula"),
    [
        ("mlmRev", "Contraception", "use ~ age + urban + livch + (1 | district)"),
        ("geepack", "ohio", "resp ~ age + smoke + (1 | id)"),
    ],
)
def test_both_numpy_samplers_match_nuts_with_groups(package, name, formula):
    check = fit_glm(formula, table(package, name), seed=2).crosscheck(["mh", "gibbs"])
    assert_alike(check)

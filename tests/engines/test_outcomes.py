"""Every kind of outcome: Stan against NumPy, the mode against R, the posterior against JAGS."""

from dataclasses import replace

import numpy as np
import pytest

from stanglm import Beta, Flat, Gamma, Laplace, Normal, StudentT, fit_glm, fit_map
from stanglm.precondition.mixture import find_modes
from tests.engines.test_densities import assert_same_density, stan_density
from tests.outcomes import every_outcome, formulas_for, table_for
from tests.references.outcome_tables import CASES, LIMITS, TABLES
from tests.support import assert_alike, assert_moments, by_chain, model_of, reference
from validation.laws import OUTCOMES

pytestmark = pytest.mark.filterwarnings("ignore:The prior, more")


def real_case(name):
    outcome, table = OUTCOMES[name], CASES[name]
    if table in LIMITS and "censor_at" in outcome.options:
        outcome = replace(outcome, options={"censor_at": LIMITS[table]})
    return TABLES[table](), outcome.arguments


@every_outcome
@pytest.mark.parametrize(
    ("mean", "further"),
    [
        ("x + f + offset(log(t))", None),
        ("1", None),
        ("x + (x | g)", "f + offset(log(t)) + (1 | g)"),
    ],
)
def test_stan_equals_numpy(outcome, mean, further):
    data, formulas = table_for(outcome, group_sd=0.5), formulas_for(outcome, mean, further)
    assert_same_density(model_of(formulas, data, freq_weights="w", **outcome.arguments))


@every_outcome
@pytest.mark.parametrize("prior_only", [False, True])
def test_stan_equals_numpy_under_stated_priors(outcome, prior_only):
    """With a formula for the last of the further parameters alone."""
    stated = {"zero": Beta(2, 5), "df": Gamma(3, 0.5)}
    first, last = outcome.parameters[:1], outcome.parameters[1:]
    prior = {name: stated.get(name, Gamma(3, 2)) for name in first} | {"x": Laplace(0, 1)}
    prior |= dict(zip(outcome.cuts[:1], [StudentT(4, -1, 2)], strict=False))
    prior["a~sd(1|g)" if outcome.family == "categorical" else "sd(1|g)"] = Gamma(2, 3)
    formulas = ["y ~ x + f + (1 | g)", *(f"{name} ~ x" for name in last)]
    options = {"prior_only": prior_only, **outcome.arguments}
    assert_same_density(model_of(formulas, table_for(outcome), prior, **options))


@every_outcome
def test_stan_equals_numpy_far_out(outcome):
    model = model_of("y ~ x", table_for(outcome, 12), Normal(0, 10), **outcome.arguments)
    coordinates = find_modes(model).modes[0]
    positions = np.random.default_rng(0).normal(size=(7, coordinates.size)) * np.c_[[0, *[5] * 6]]
    density, gradient = stan_density(coordinates, positions)
    expected = coordinates.log_density(positions)
    np.testing.assert_allclose(density - density[0], expected - expected[0], rtol=1e-6)
    assert np.isfinite(gradient[np.isfinite(expected)]).all()


@pytest.mark.parametrize("name", OUTCOMES)
def test_the_mode_under_flat_priors_is_that_of_r(name):
    (data, arguments), expected = real_case(name), reference("outcomes")["maxima"][name]
    prior = dict.fromkeys(expected["estimates"], Flat())
    mode = fit_map(expected["formulas"], data, prior, **arguments)
    assert sorted(mode.params.index) == sorted(prior)
    errors = np.sqrt(np.diag(mode.cov.loc[list(prior), list(prior)]))
    gaps = mode.params[list(prior)] - list(expected["estimates"].values())
    assert (gaps.abs() < 0.002 * errors).all()
    np.testing.assert_allclose(errors[: len(expected["errors"])], expected["errors"], rtol=0.002)
    assert mode.log_density == pytest.approx(expected["log_likelihood"], abs=1e-4)


@pytest.mark.parametrize("name", OUTCOMES)
def test_the_posterior_with_groups_is_that_of_jags(name):
    data, arguments = real_case(name)
    fit = fit_glm("y ~ x + z + (1 | g)", data, seed=1, **arguments)
    assert fit.diagnostics.ok
    for parameter, expected in reference("outcomes")["posteriors"][name].items():
        assert_moments(by_chain(fit, parameter), *expected.values())


@every_outcome
def test_the_three_samplers_agree(outcome):
    fit = fit_glm(
        "y ~ x + offset(log(t))", table_for(outcome), freq_weights="w", seed=1, **outcome.arguments
    )
    check = fit.crosscheck(["mh", "gibbs"])
    assert_alike(check)


@pytest.mark.parametrize("name", ["ordinal probit", "zero-inflated poisson", "categorical"])
def test_they_agree_on_groups_whose_parameters_are_coupled(name):
    outcome = OUTCOMES[name]
    formulas, data = formulas_for(outcome, "x + (1 | g)", "(1 | g)"), table_for(outcome, 300, 1.0)
    sds = model_of(formulas, data, **outcome.arguments).layout.blocks.scales
    assert_alike(
        fit_glm(
            formulas, data, dict.fromkeys(sds, Gamma(5, 5)), seed=1, **outcome.arguments
        ).crosscheck("mh")
    )


def test_censoring_with_a_large_shape_or_of_most_rows():
    rng = np.random.default_rng(0)
    days, end, x = rng.normal(280, 1, 200), rng.uniform(270, 290, 200), rng.normal(size=200)
    data = {"days": np.minimum(days, end), "born": days < end, "x": x}
    data["y"] = np.maximum(x + rng.normal(size=200), 2)
    for formula, options in [
        ("days ~ 1", {"family": "gamma", "event": "born"}),
        ("y ~ x", {"family": "student_t", "censor_at": (2, None)}),
    ]:
        assert_alike(fit_glm(formula, data, seed=1, **options).crosscheck("mh"))


@pytest.mark.parametrize(
    "name",
    [
        "hurdle poisson",
        "zero-inflated negative binomial",
        "hurdle gamma",
        "weibull, event",
        "ordered beta",
        "ordinal probit",
    ],
)
@pytest.mark.parametrize("kind", [True, False])
def test_stan_equals_numpy_on_a_fold_with_one_kind_of_row(name, kind):
    outcome = OUTCOMES[name]
    model = model_of(formulas_for(outcome, "x", "x"), table_for(outcome), **outcome.arguments)
    rows = model.response
    fold = model.given(rows.take(((rows.y == 0) | (rows.censored > 0)) == kind))
    # Near the mode, since so little data leave the density to overflow further out.
    assert_same_density(fold, np.random.default_rng(0).normal(0, 0.1, (3, len(fold.layout.names))))


@pytest.mark.parametrize("name", ["zero-inflated negative binomial", "hurdle negative binomial"])
def test_the_ridge_of_a_weakly_known_dispersion_is_followed(name):
    outcome = OUTCOMES[name]
    fits = [
        fit_glm("y ~ x + f + t", table_for(outcome, seed=s), seed=s, **outcome.arguments)
        for s in range(5)
    ]
    assert sum("100 warm-up" in repr(fit) or "30 warm-up" in repr(fit) for fit in fits) >= 3

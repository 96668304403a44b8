"""The priors of the other outcomes: closed forms, and what the defaults must ignore."""

import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from scipy import special, stats

import stanglm
from stanglm import Beta, Flat, Gamma, Normal, StanGLMWarning, fit_glm, fit_map
from stanglm.errors import InputError
from stanglm.results.estimates.prior_draws import prior_draws
from tests.outcomes import every_outcome, formulas_for, table_for
from tests.support import (
    METHODS,
    assert_distribution,
    assert_moments,
    by_chain,
    model_of,
    z_of_mean,
)
from validation.laws import OUTCOMES, law


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
@pytest.mark.parametrize("counts", [(1, 300, 40), (30, 0, 200), (5, 9, 0)])
def test_cuts_against_a_grid(link, method, counts):
    """A rare first level, and levels that are declared and never occur."""
    y = pd.Categorical.from_codes(np.repeat(range(3), counts), list("abc"), ordered=True)
    fit = fit_glm("y ~ 1", {"y": y}, family="ordinal", link=link, method=method, seed=1)
    low, gap = np.meshgrid(np.linspace(-15, 3, 900), np.geomspace(1e-6, 300, 700))
    shape = (2.5 * (1.5958 if link == "probit" else 1)) ** 2 * np.eye(2)
    total = stats.multivariate_t(shape=shape, df=3).logpdf(np.dstack([low, low + gap]))
    with np.errstate(all="ignore"):
        chances = law("ordinal", link, 0, cuts=[low, low + gap]).chances
    mass = special.softmax(
        total + np.log(gap) + special.xlogy(np.c_[list(counts)][..., None], chances).sum(0)
    )
    first, second = by_chain(fit, "cut[a|b]"), by_chain(fit, "cut[b|c]")
    for draws, grid in ((first, low), (np.log(second - first), np.log(gap))):
        mean = np.sum(mass * grid)
        assert_moments(draws, mean, np.sqrt(np.sum(mass * (grid - mean) ** 2)))


@pytest.mark.parametrize("levels", [5, 21, 101])
def test_the_cuts_leave_a_steep_slope_alone_however_many_they_are(levels):
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    y = np.round(stats.norm.cdf(3 * x + rng.logistic(size=300), scale=3.5) * (levels - 1))
    data = {"x": x, "y": y}
    flat = fit_map("y ~ x", data, {"x": Flat(), "cut": Flat()}, family="ordinal")
    error, fit = flat.cov["x"]["x"] ** 0.5, fit_glm("y ~ x", data, family="ordinal", seed=1)
    for found in (fit.summary()["mean"], fit_map("y ~ x", data, family="ordinal").params):
        assert abs(found["x"] - flat.params["x"]) < 0.4 * error
    assert fit.summary()["sd"]["x"] == pytest.approx(error, rel=0.1)


def test_the_mode_with_a_very_rare_middle_level():
    data = {"y": [1, 2, 3], "w": [100_000, 2, 100_000]}
    mode = fit_map("y ~ 1", data, {"cut": Flat()}, family="ordinal", freq_weights="w")
    assert np.diff(mode.params) == pytest.approx(4e-5, rel=1e-3)
    assert [-1, 1] @ mode.cov.to_numpy() @ [-1, 1] == pytest.approx(4e-5**2 / 2, rel=1e-2)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("prior", "a", "b"), [(None, 1, 1), (Flat(), 1, 1), (Beta(20, 3), 20, 3)])
def test_the_chance_of_a_hurdle_is_a_beta(prior, a, b, method):
    data, stated = {"y": [0, 0, 1, 3, 2, 7, 1, 4]}, prior and {"zero": prior}
    fit = fit_glm("y ~ 1", data, stated, family="hurdle_poisson", method=method, seed=1)
    assert_distribution(by_chain(fit, "zero"), stats.beta(a + 2, b + 6))
    mode = fit_map("y ~ 1", data, stated, family="hurdle_poisson")
    assert mode.params["zero"] == pytest.approx(top := (a + 1) / (a + b + 6), rel=1e-5)
    assert mode.cov["zero"]["zero"] == pytest.approx(top * (1 - top) / (a + b + 6), rel=1e-3)


class AboveOne:
    def __init__(self, law):
        self.ppf = lambda p: law.isf((1 - p) * law.sf(1))


@pytest.mark.parametrize(
    ("name", "parameter", "prior", "expected"),
    [
        ("student t", "df", None, AboveOne(stats.gamma(2, scale=10))),
        ("student t", "df", Gamma(3, 2), AboveOne(stats.gamma(3, scale=0.5))),
        ("student t", "sigma", Gamma(0.8, 2), stats.gamma(0.8, scale=0.5)),
        ("weibull", "shape", Gamma(3, 2), stats.gamma(3, scale=0.5)),
        ("weibull", "shape", Normal(0, 2), stats.halfnorm(scale=2)),
        ("zero-inflated poisson", "zero", None, stats.uniform()),
        ("beta", "dispersion", Gamma(3, 9), stats.gamma(3, scale=1 / 9)),
    ],
)
def test_draws_from_the_prior(name, parameter, prior, expected):
    outcome, stated = OUTCOMES[name], prior and {parameter: prior}
    fit = fit_glm("y ~ x", table_for(outcome), stated, prior_only=True, seed=1, **outcome.arguments)
    assert_distribution(by_chain(fit, parameter), expected)
    assert_distribution(
        prior_draws(fit._posterior.model, [parameter], 1)[parameter][None], expected
    )


def test_a_stated_prior_on_the_cuts_is_restricted_to_their_order():
    data = table_for(OUTCOMES["ordinal logit"]).eval("x = x + 50")
    fit = fit_glm("y ~ x", data, {"cut": Normal(1, 2)}, family="ordinal", prior_only=True, seed=1)
    for rank, name in enumerate(OUTCOMES["ordinal logit"].cuts, 1):
        for draws in (
            by_chain(fit, name),
            prior_draws(fit._posterior.model, [name], 1)[name][None],
        ):
            assert_distribution(stats.norm.cdf(draws, 1, 2), stats.beta(rank, 4 - rank))


@every_outcome
def test_the_default_ignores_origin_and_units(outcome):
    data = table_for(outcome)
    formulas = formulas_for(outcome, "x * f + offset(log(t))", "x")[:2]
    other, options, unit, shift = data.assign(x=1000 * data.x + 2e6, t=50 * data.t), {}, 1, 0
    if outcome.family == "categorical":  # an offset moves the others against the first level
        formulas = ["y ~ x * f"]
    if outcome.link == "identity":  # where an offset has the response's units
        formulas[0], unit, shift = "y ~ x * f", 1e4, -3e5
    elif outcome.link == "log" and not any(x in outcome.family for x in ("poisson", "binomial")):
        unit = 1e-4
    if unit != 1:
        other = other.assign(y=unit * data.y + shift, se=unit * data.se)
    if limits := outcome.options.get("censor_at"):
        options = {"censor_at": [x if x is None else unit * x + shift for x in limits]}
    first = fit_map(formulas, data, **outcome.arguments).predict()
    second = fit_map(formulas, other, **outcome.arguments | options).predict()
    np.testing.assert_allclose((second - shift) / unit, first, rtol=1e-3, atol=1e-4)


@every_outcome
def test_the_default_leaves_a_well_determined_estimate_alone(outcome):
    data, formula = table_for(outcome, 1500), "y ~ x + f + offset(log(t))"
    mode = fit_map(formula, data, **outcome.arguments)
    flat = fit_map(formula, data, dict.fromkeys(mode.params.index, Flat()), **outcome.arguments)
    assert ((mode.params - flat.params).abs() < 0.2 * np.sqrt(np.diag(flat.cov))).all()


def test_the_default_allows_for_heavy_censoring_and_for_close_estimates():
    rng = np.random.default_rng(0)
    x = rng.normal(size=4000)
    times = np.exp(3 + x + 1.5 * rng.normal(size=4000))
    data = {"y": times.clip(max=0.6), "seen": times < 0.6, "x": x}
    options = {"family": "lognormal", "event": "seen"}
    flat = fit_map("y ~ x", data, dict.fromkeys(["Intercept", "x", "sigma"], Flat()), **options)
    gaps = fit_map("y ~ x", data, **options).params - flat.params
    assert (gaps.abs() < 0.3 * np.sqrt(np.diag(flat.cov))).all()

    close = fit_map("y ~ 1", {"y": [0.3, 0.301], "se": 0.2}, family="gaussian", se="se")
    assert close.cov.iloc[0, 0] ** 0.5 == pytest.approx(0.2 / np.sqrt(2), rel=0.05)


@pytest.mark.parametrize("name", [n for n, o in OUTCOMES.items() if o.parameters])
def test_a_formula_of_one_changes_nothing(name):
    outcome, data = OUTCOMES[name], table_for(OUTCOMES[name])
    plain, other = (
        model_of(formulas_for(outcome, "x", f), data, **outcome.arguments) for f in (None, "1")
    )
    values = np.random.default_rng(0).normal(0, 0.3, (5, len(plain.layout.names)))
    values[:, plain.cuts] += np.arange(len(plain.cuts)) * 3
    columns = dict(zip(plain.layout.names, values.T, strict=True))
    for parameter in outcome.parameters:
        power = plain.family.parameters[parameter].power or 1
        columns[f"{parameter}~Intercept"] = power * columns[parameter]
    moved = np.column_stack([columns[name] for name in other.layout.names])
    gaps = plain.log_density(plain.layout.split(values)) - other.log_density(
        other.layout.split(moved)
    )
    assert np.ptp(gaps) < 1e-9


@pytest.mark.filterwarnings("ignore:The prior, more")
def test_categorical_predictions_do_not_depend_on_the_first_level():
    data = table_for(OUTCOMES["categorical"], 25, group_sd=1)
    other = data.assign(y=data.y.cat.reorder_categories(list("cab")))
    first, second = (fit_map("y ~ x + f", d, family="categorical").predict() for d in (data, other))
    np.testing.assert_allclose(second.loc[first.index], first, atol=1e-6)

    one, two = (fit_glm("y ~ x + (1 | g)", d, family="categorical", seed=1) for d in (data, other))
    for k, level in enumerate("abc"):
        ours = one.predict_draws(data[:1])[:, 0, k].reshape(4, -1)
        theirs = two.predict_draws(data[:1])[:, 0, "cab".index(level)].reshape(4, -1)
        assert z_of_mean(ours, theirs.mean(), array_stats.mcse(theirs, method="mean")) < 4


def test_two_categories_have_the_binomials_prior():
    data = stanglm.datasets.crabs()[:40]
    modes = [fit_map("y ~ width", data, family=f).params for f in ("binomial", "categorical")]
    np.testing.assert_allclose(*modes, rtol=1e-5)


def test_the_default_for_cuts_is_a_multivariate_t():
    data = table_for(OUTCOMES["ordinal logit"])
    fit = fit_glm("y ~ x", data, family="ordinal", prior_only=True, seed=1)
    names = ["x", *OUTCOMES["ordinal logit"].cuts]
    drawn = prior_draws(fit._posterior.model, names, 1)
    for x, *cuts in ([by_chain(fit, n) for n in names], [drawn[n][None] for n in names]):
        squares = sum(((cut - x * data.x.mean()) / 2.5) ** 2 for cut in cuts)
        assert_distribution(squares / 3, stats.f(3, 3))


@pytest.mark.parametrize(
    ("family", "formulas", "named"),
    [
        ("ordinal", ["y ~ f"], r"perfectly predicted along 'f\[T.b\]'"),
        ("ordinal", ["y ~ one"], "cannot tell the effects of 'one', 'cut"),
        ("categorical", ["y ~ f"], r"along '1~f\[T.b\]', '2~f\[T.b\]'"),
        ("hurdle_poisson", ["y ~ 1", "zero ~ f"], r"along 'zero~f\[T.b\]'"),
        ("hurdle_gamma", ["y ~ f"], r"cannot tell the effects of 'f\[T.b\]'"),
    ],
)
def test_what_the_data_leave_open_is_named(family, formulas, named):
    data = {"y": [0, 1, 2] * 8 + [0] * 6, "f": ["a"] * 24 + ["b"] * 6, "one": 1}
    with pytest.warns(StanGLMWarning, match=named):
        fit_map(formulas, data, family=family)


def test_many_sparse_levels_are_no_separation():
    for seed in range(8):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=300)
        y = np.round(50 + 8 * (x + rng.logistic(size=300))).clip(0, 100)
        assert fit_map("y ~ x", {"x": x, "y": y}, family="ordinal").params["x"] > 0.5


def test_a_prior_that_is_infinite_at_its_limit_may_leave_no_mode():
    data = {"y": np.random.default_rng(0).poisson(3, 200).clip(1)}
    with pytest.raises(InputError, match="infinite at its limit"):
        fit_map("y ~ 1", data, {"zero": Beta(0.5, 0.5)}, family="zero_inflated_poisson")

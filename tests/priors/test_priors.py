"""Stated priors apply as reported, and the default ignores the data's origin and units."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import stanglm
from stanglm import (
    LKJ,
    Cauchy,
    Exponential,
    Flat,
    InputError,
    Laplace,
    MultivariateNormal,
    Normal,
    StanGLMWarning,
    StudentT,
    fit_glm,
    fit_map,
)
from stanglm.families import find_family
from tests.support import (
    METHODS,
    arguments,
    assert_distribution,
    assert_moments,
    at_scale,
    by_chain,
    every_classical_family,
    simulated,
    z_of_mean,
)

CRABS = stanglm.datasets.crabs()
GAUSSIAN = simulated(find_family("gaussian", None), group_sd=0.5)
FLAT = {"Intercept": Flat(), "*": Flat()}


@pytest.mark.parametrize("method", METHODS)
def test_prior_draws_follow_what_was_stated(method):
    prior = {
        "Intercept": StudentT(5, 1, 2),
        "x": Laplace(-1, 0.5),
        "sigma": Normal(1, 2),
        "sd(1|g)": Exponential(2),
        "sd(x|g)": Normal(0, 1),
        "cor(1,x|g)": LKJ(2),
    }
    data = GAUSSIAN[GAUSSIAN.g < 3]
    fit = fit_glm(
        "y ~ x + (x | g)", data, prior, family="gaussian", prior_only=True, method=method, seed=1
    )
    expected = [
        stats.t(5, 1, 2),
        stats.laplace(-1, 0.5),
        stats.truncnorm(-0.5, np.inf, 1, 2),
        stats.expon(scale=0.5),
        stats.halfnorm(),
        stats.beta(2, 2, -1, 2),
    ]
    for name, distribution in zip(prior, expected, strict=True):
        assert_distribution(by_chain(fit, name), distribution)


def test_lkj_in_three_dimensions():
    prior = {"cor(1,z|g)": LKJ(1.5)}
    fit = fit_glm("y ~ (x + z | g)", GAUSSIAN, prior, family="gaussian", prior_only=True, seed=1)
    for name in ("cor(1,x|g)", "cor(1,z|g)", "cor(x,z|g)"):
        assert_distribution(by_chain(fit, name), stats.beta(2, 2, -1, 2))


def test_dispersion_priors():
    options = {"family": "negative_binomial", "prior_only": True, "seed": 1}
    default = by_chain(fit_glm("satell ~ 1", CRABS, **options), "dispersion")
    assert_distribution(np.sqrt(default), stats.expon())
    stated = fit_glm("satell ~ 1", CRABS, {"dispersion": Exponential(3)}, **options)
    assert_distribution(by_chain(stated, "dispersion"), stats.expon(scale=1 / 3))


def test_no_hidden_centring_or_rotation():
    data = {"y": [0, 1, 0], "x": [99, 100, 101], "z": [99, 100, 102]}
    fit = fit_glm("y ~ x", data, "informative", prior_only=True, seed=1)
    assert_moments(by_chain(fit, "Intercept"), 0, 1)
    fit = fit_glm(
        "y ~ x + z", data, {"x": Normal(2, 0.1), "z": Normal(0, 5)}, prior_only=True, seed=1
    )
    assert_moments(by_chain(fit, "x"), 2, 0.1)
    assert_moments(by_chain(fit, "z"), 0, 5)
    assert z_of_mean((by_chain(fit, "x") - 2) * by_chain(fit, "z"), 0) < 4


def test_multivariate_normal_goes_by_name():
    mean = pd.Series({"width": 1.0, "Intercept": -2.0})
    cov = pd.DataFrame([[4, -1.5], [-1.5, 1]], ["Intercept", "width"], ["Intercept", "width"])
    fit = fit_glm(
        "y ~ width + color", CRABS, MultivariateNormal(mean, cov), prior_only=True, seed=1
    )
    intercept, width = by_chain(fit, "Intercept"), by_chain(fit, "width")
    assert_moments(intercept, -2, 2)
    assert_moments(width, 1, 1)
    assert z_of_mean((intercept + 2) * (width - 1), -1.5) < 4
    assert fit.prior_summary().loc["color[T.light]", "source"] == "default"


def test_the_narrowest_key_wins():
    prior = {"color[T.light]": Normal(3, 1), "color": Cauchy(0, 2), "*": Normal(0, 4)}
    table = fit_glm("y ~ width + color", CRABS, prior, seed=1).prior_summary()
    assert table["prior"].tolist() == [
        "StudentT(3, 0.5789, 2.5)",
        "Cauchy(0, 2)",
        "Normal(3, 1)",
        "Cauchy(0, 2)",
        "Normal(0, 4)",
    ]
    assert table["applies_to"].tolist() == ["mean linear predictor", *["itself"] * 4]


@every_classical_family
def test_the_numbers_of_the_default(family):
    data = simulated(family)
    fit = fit_glm(
        "y ~ x * z + offset(log(t)) + (0 + x | g)",
        data,
        prior_only=True,
        seed=1,
        **arguments(family),
    )
    table = fit.prior_summary()
    s = data.y.std() if family.name == "gaussian" else 1
    width = 2.5 * s * (1.5958 if family.link.name == "probit" else 1)
    rate = (data.y.sum() + 0.5) / (len(data) + 1)
    centre = {
        "identity": data.y.mean(),
        "log": np.log(abs(data.y.mean())),
        "logit": stats.logistic.ppf(rate),
        "probit": stats.norm.ppf(rate),
        "cloglog": stats.gumbel_l.ppf(rate),
    }[family.link.name]
    lower = np.column_stack([np.ones(len(data)), data.x, data.z])
    residual = data.x * data.z - lower @ np.linalg.lstsq(lower, data.x * data.z)[0]
    np.testing.assert_allclose(
        table["scale"][:4], width / np.array([1, data.x.std(), data.z.std(), residual.std()])
    )
    assert table.loc["sd(x|g)", "rate"] == pytest.approx(data.x.std() / s)
    assert table.loc["x", "applies_to"] == "centred basis"
    mean_eta = fit.predict_draws(kind="linear", groups="zero").mean(axis=1)
    law = stats.t(3, centre, width) if family.name == "binomial" else stats.norm(centre, width)
    assert_distribution(mean_eta.reshape(4, -1), law)


def trend_data(family, n=4000):
    rng = np.random.default_rng(0)
    year, treat = rng.integers(2000, 2021, n), rng.integers(2, size=n)
    days = rng.uniform(1, 2, n)
    eta = -0.6 + 0.05 * treat * (year - 2010) - 0.004 * (year - 2010) ** 2 + np.log(days)
    y = family.simulate(rng, at_scale(family, eta, 0.7), 1)
    return pd.DataFrame(
        {"y": y, "year": year, "treat": treat, "days": days, "arm": np.array(["a", "b"])[treat]}
    )


TRENDS = ["treat * year", "I(year**2) + year", "arm * (year + I(year**2))", "0 + arm + arm:year"]


@every_classical_family
@pytest.mark.parametrize("terms", TRENDS)
def test_the_default_ignores_origin_and_units(family, terms):
    data = trend_data(family, 150)
    moved = data.assign(
        year=(data.year - 2010) * 1000, days=data.days * 86_400, treat=data.treat + 7
    )
    formula = f"y ~ {terms} + offset(log(days))"
    first, second = (
        fit_map(formula, frame, **arguments(family)).predict() for frame in (data, moved)
    )
    np.testing.assert_allclose(first, second, rtol=1e-5, atol=1e-6)


def test_the_default_ignores_the_units_of_a_continuous_response():
    first = fit_map("y ~ x * f", GAUSSIAN, family="gaussian")
    second = fit_map("y ~ x * f", GAUSSIAN.assign(y=1e6 + 1e3 * GAUSSIAN.y), family="gaussian")
    np.testing.assert_allclose((second.predict() - 1e6) / 1e3, first.predict(), atol=1e-6)


def test_the_default_ignores_the_origin_of_a_varying_slope():
    frames = (GAUSSIAN, GAUSSIAN.assign(x=GAUSSIAN.x + 2000))
    fits = [
        fit_glm("y ~ x + (x | g)", frame, family="gaussian", seed=i)
        for i, frame in enumerate(frames)
    ]
    for take in (
        lambda fit: by_chain(fit, "sd(x|g)"),
        lambda fit: fit.predict_draws()[:, 0].reshape(4, -1),
    ):
        assert z_of_mean(take(fits[0]) - take(fits[1]), 0) < 4


@every_classical_family
@pytest.mark.parametrize("terms", [*TRENDS, "0 + year", "0 + year + days"])
def test_the_default_leaves_a_well_determined_estimate_alone(family, terms):
    data = trend_data(family)
    if family.name == "gaussian":
        data["y"] = 5000 + 3 * data.y
    fit = fit_glm(f"y ~ {terms} + offset(log(days))", data, seed=1, **arguments(family))
    mle, mean = fit.mle(), fit.summary()["mean"]
    names = [name for name in mean.index if name not in family.parameters]
    assert ((mean[names] - mle.params[names]).abs() < 0.3 * mle.bse[names]).all()


def test_cell_means_get_the_prior_of_contrasts():
    data = GAUSSIAN.assign(temp=37 + 0.2 * GAUSSIAN.y)
    means, contrasts = (
        fit_map(f"temp ~ {terms}", data, family="gaussian") for terms in ("0 + f", "f")
    )
    np.testing.assert_allclose(means.params[:3], data.groupby("f").temp.mean(), atol=0.005)
    np.testing.assert_allclose(means.predict(), contrasts.predict())


def test_plain_poisson_counts_get_no_dispersion():
    data = {"y": np.random.default_rng(0).poisson(50, 60)}
    fit = fit_glm("y ~ 1", data, family="negative_binomial", seed=1)
    assert 1 + 50 * fit.summary().loc["dispersion", "median"] < 1.3


@every_classical_family
def test_flat_priors_give_maximum_likelihood(family):
    data, options = simulated(family, 300), {"freq_weights": "w", **arguments(family)}
    formula = "y ~ x + f + offset(log(t))"
    prior = FLAT | {parameter.name: Flat() for parameter in family.further}
    mode, mle = (
        fit_map(formula, data, prior, **options),
        fit_glm(formula, data, seed=1, **options).mle(),
    )
    np.testing.assert_allclose(mode.params[:4], mle.params[:4], atol=1e-5)
    if family.discrete:
        assert mode.log_density == pytest.approx(mle.llf, abs=1e-6)
    if family.stan_name in (
        "bernoulli_logit",
        "poisson",
        "negative_binomial",
    ):  # observed information
        np.testing.assert_allclose(mode.cov, mle.cov_params(), rtol=1e-3, atol=1e-7)


def test_a_laplace_prior_gives_the_lasso():
    """The lasso's optimality conditions, with a coefficient at the kink."""
    mode = fit_map("y ~ width + color", CRABS, {"Intercept": Flat(), "*": Laplace(0, 0.25)})
    X = pd.get_dummies(CRABS.color, dtype=float).drop(columns="dark").assign(width=CRABS.width)
    score, slopes = (X.T @ (CRABS.y - mode.predict())).to_numpy(), mode.params.to_numpy()[1:]
    active = np.abs(slopes) > 1e-5
    assert 0 < active.sum() < 4
    np.testing.assert_allclose(score[active], 4 * np.sign(slopes[active]), rtol=1e-3)
    assert (np.abs(score[~active]) < 4).all()


def test_the_mode_has_no_jacobian_and_keeps_its_constants():
    prior = {"Intercept": Normal(0, 2), "sigma": StudentT(3, 0.5, 1)}
    y = GAUSSIAN.y[:8]
    mode = fit_map("y ~ 1", {"y": y}, prior, family="gaussian")

    def log_density(mean, sigma):
        truncated = stats.t.logpdf(sigma, 3, 0.5) - stats.t.logsf(0, 3, 0.5)
        return stats.norm.logpdf(y, mean, sigma).sum() + stats.norm.logpdf(mean, 0, 2) + truncated

    assert mode.log_density == pytest.approx(log_density(*mode.params))
    for step in 1e-3 * np.vstack([np.eye(2), -np.eye(2)]):
        assert log_density(*(mode.params + step)) < mode.log_density


def test_a_group_model_has_no_mode():
    with pytest.raises(InputError, match="without bound"):
        fit_map("y ~ width + (1 | color)", CRABS)


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ({"X": Normal(0, 1)}, "'X'.*'Intercept', 'x'"),
        ("weak", "'uninformative'"),
        (2.5, "stanglm.Normal"),
        ({"x": Exponential(1)}, "cannot be the prior of the coefficient 'x'"),
        ({"sd(1|g)": Flat()}, "Exponential"),
        ({"cor(1,x|g)": Normal(0, 1)}, "LKJ"),
        (MultivariateNormal({"z": 0}, [[1]]), "'z'"),
    ],
)
def test_bad_priors(prior, message):
    with pytest.raises(InputError, match=message):
        fit_glm("y ~ x + (x | g)", GAUSSIAN, prior, family="gaussian")


@pytest.mark.parametrize(
    "make",
    [
        lambda: Normal(0, 0),
        lambda: Normal(np.nan, 1),
        lambda: StudentT(-1, 0, 1),
        lambda: Normal([0, 1], 1),
        lambda: MultivariateNormal([0, 0], np.eye(2)),
        lambda: MultivariateNormal({"a": 0, "b": 0}, [[1, 2], [2, 1]]),
        lambda: MultivariateNormal({"a": 0, "b": 0}, [[1, 0.5], [0, 1]]),
    ],
)
def test_bad_distributions(make):
    with pytest.raises(InputError):
        make()


def test_flat_needs_data():
    with pytest.raises(InputError, match="improper"):
        fit_glm("y ~ width", CRABS, Flat(), prior_only=True)


def test_a_prior_that_decides_is_reported():
    data = GAUSSIAN.assign(y=3000 * GAUSSIAN.x + 1000 * GAUSSIAN.y)
    with pytest.warns(StanGLMWarning, match="driving the estimate of .*'x'"):
        fit_glm("y ~ x", data, "uninformative", family="gaussian", seed=1)
    stated = fit_glm("y ~ width + color", CRABS, "informative", seed=1)
    assert "driving the estimate of 'Intercept'" in str(stated)


def test_a_dispersion_whose_mode_is_zero():
    mode = fit_map(
        "y ~ 1", {"y": [4, 5, 6] * 10}, {"Intercept": Flat()}, family="negative_binomial"
    )
    assert mode.params.tolist() == pytest.approx([np.log(5), 0], abs=1e-6)
    np.testing.assert_allclose(mode.cov, [[1 / 150, np.nan], [np.nan, np.nan]], rtol=1e-5)


@pytest.mark.parametrize("text", ["no", "False", [False]])
def test_a_switch_is_true_or_false(text):
    with pytest.raises(InputError, match="prior_only must be True or False"):
        fit_glm("y ~ width", CRABS, prior_only=text)
    with pytest.raises(InputError, match="exponentiate must be True or False"):
        fit_glm("y ~ width", CRABS, prior_only=np.False_, seed=1).summary(exponentiate=text)

"""Gaussian models with many groups: collapsed Gibbs, and Stan's sum of squares."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from stanglm import Exponential, Laplace, Normal, fit_glm
from stanglm.engines.numpy.collapsed import large_factors
from stanglm.engines.sampling import prepare
from stanglm.engines.stan.data import stan_data
from tests.engines.test_densities import assert_same_density
from tests.support import assert_alike, assert_moments, by_chain, model_of


def crossed(rows=1500, sds=(0.5, 0.3, 0.4)):
    """a and b are large and crossed, with groups of uneven size, and c is small and holds b."""
    rng = np.random.default_rng(0)
    a, b = (rng.geometric(3 / count, rows) % count for count in (90, 40))
    data = pd.DataFrame({"a": a, "b": b, "c": b % 4, "x": rng.normal(3, 1, rows)})
    effects = sum(sd * rng.normal(size=90)[data[name]] for sd, name in zip(sds, "abc", strict=True))
    y = rng.normal(effects + data.x * (0.5 + 0.2 * rng.normal(size=40)[b]))
    return data.assign(y=y, w=rng.integers(1, 3, rows), part=rng.integers(2, size=rows))


@pytest.mark.parametrize(
    ("terms", "options"),
    [
        ("x + (1 | a) + (1 | b) + (1 | c)", {}),
        ("x + (1 + center(x) || b)", {}),
        ("s(x, k=5) + offset(w) + (1 | a) + (1 + x | b)", {"freq_weights": "w"}),
    ],
)
def test_collapsed_gibbs_agrees_with_nuts(terms, options):
    fit = fit_glm(f"y ~ {terms}", crossed(), family="gaussian", seed=1, **options)
    check = fit.crosscheck("gibbs")
    assert "collapsed Gibbs" in repr(check.fits["gibbs"])
    assert_alike(check)


def test_an_sd_near_zero_against_quadrature_over_the_normal_density():
    data = crossed(150, sds=(0, 0, 0)).assign(y=np.random.default_rng(1).normal(size=150))
    prior = {"Intercept": Normal(1, 2), "sigma": Exponential(1), "sd": Exponential(2)}
    fit = fit_glm("y ~ (1 | a)", data, prior, family="gaussian", method="gibbs", seed=1)
    assert "collapsed Gibbs" in repr(fit)
    values, vectors = np.linalg.eigh(1.0 * np.equal.outer(*[data.a.to_numpy()] * 2))
    sigma, sd, mean = np.ix_(
        np.linspace(0.6, 1.3, 50), np.arange(0.01, 1, 0.02), np.linspace(-0.6, 0.5, 40)
    )
    log_density = stats.norm.logpdf(mean, 1, 2) - sigma - 2 * sd
    for value, vector in zip(values, vectors.T, strict=True):
        spread = np.sqrt(sigma**2 + sd**2 * max(value, 0))
        log_density += stats.norm.logpdf(vector @ data.y, mean * vector.sum(), spread)
    weights = special.softmax(log_density)
    for name, grid in {"sigma": sigma, "sd(1|a)": sd, "Intercept": mean}.items():
        centre = np.sum(weights * grid)
        assert_moments(by_chain(fit, name), centre, np.sum(weights * (grid - centre) ** 2) ** 0.5)


@pytest.mark.parametrize(
    ("formulas", "prior"),
    [
        ("y ~ (1 | a/part)", None),
        ("y ~ (1 + x || b)", None),
        ("y ~ x + (1 | a)", Laplace(0, 1)),
        (["y ~ (1 | a)", "sigma ~ x"], None),
        ("y ~ (1 | c)", None),
    ],
)
def test_models_that_it_leaves_to_the_general_steps(formulas, prior):
    assert not large_factors(model_of(formulas, crossed(), prior, "gaussian"))


@pytest.mark.parametrize("terms", ["x + (1 | a) + (1 | b) + (1 | c)", "s(x, k=5) + (1 + x | b)"])
def test_stans_sum_of_squares_is_exact_and_has_no_rows(terms):
    model = model_of(f"y ~ {terms}", crossed(), family="gaussian", freq_weights="w")
    assert stan_data(prepare(model).modes[0])["N"] == 1
    assert_same_density(model)


def test_rows_are_kept_where_a_sum_of_squares_would_lose_its_digits():
    data = crossed(sds=(0, 1e7, 0))
    assert (
        stan_data(prepare(model_of("y ~ x + (1 | b)", data, family="gaussian")).modes[0])["N"] > 1
    )

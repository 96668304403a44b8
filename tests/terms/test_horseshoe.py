"""The horseshoe, against rstanarm, its prior in SciPy and importance sampling from that."""

from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import stanglm
from stanglm import Cauchy, Horseshoe, InputError, Normal, fit_glm, fit_map
from stanglm.results.estimates.prior_draws import prior_draws
from tests.engines.test_densities import assert_same_density
from tests.outcomes import every_outcome, table_for
from tests.references.flexible_tables import sparse
from tests.support import (
    METHODS,
    assert_moments,
    by_chain,
    model_of,
    reference,
    with_outlier,
    z_of_mean,
)

FORMULA, DATA = sparse(1, rows=40, columns=8)
DATA = DATA.assign(g=np.arange(40) % 5, f=list("abcd") * 10)


@cache
def fitted():
    return fit_glm(f"{FORMULA} + (1 | g)", DATA, Horseshoe(3), family="gaussian", seed=1)


def from_the_prior(rng, count, columns, scale, slab_scale):
    """By its variance, where stanglm works with its precision."""
    tau = scale * stats.halfcauchy.rvs(size=(count, 1), random_state=rng)
    local = stats.halfcauchy.rvs(size=(count, columns), random_state=rng)
    c2 = stats.invgamma(2, scale=2 * slab_scale**2).rvs((count, 1), random_state=rng)
    return rng.normal(0, tau * np.sqrt(c2 * local**2 / (c2 + tau**2 * local**2)))


def test_agrees_with_rstanarm_on_more_columns_than_rows():
    prior = {"*": Horseshoe(5, 2), "Intercept": Normal(0, 5), "sigma": stanglm.Exponential(0.5)}
    fit = fit_glm(*sparse(0), prior, family="gaussian", draws=2000, seed=1)
    for name, theirs in reference("flexible")["horseshoe"].items():
        assert_moments(by_chain(fit, name), *theirs.values())


@pytest.mark.parametrize("method", METHODS)
def test_agrees_with_importance_sampling(method):
    X = DATA[["x0", "x5", "x6"]] @ np.array([[2, 0, 0.3], [0, 0.1, 0], [0, 0, 1]])
    X, y = X.add_prefix("c"), 1 * (DATA.y > 0).to_numpy()
    prior = {"*": Horseshoe(1, slab_scale=1), "Intercept": Normal(0, 1)}
    fit = fit_glm("y ~ c0 + c1 + c2", X.assign(y=y), prior, method=method, seed=1)

    rng, scale = np.random.default_rng(0), 0.5 / np.sqrt(40 * y.mean() * (1 - y.mean()))
    slopes = from_the_prior(rng, 200_000, 3, scale, 1) / X.std().to_numpy()
    eta = rng.normal(size=(len(slopes), 1)) + slopes @ X.T.to_numpy()
    mass = special.softmax(special.log_expit((2 * y - 1) * eta).sum(axis=1))
    for name, slope in zip(X, slopes.T, strict=True):
        for ours, theirs in [(by_chain(fit, name), slope), (abs(by_chain(fit, name)), abs(slope))]:
            error = np.linalg.norm(mass * (theirs - mass @ theirs))
            assert z_of_mean(ours, mass @ theirs, error) < 4


def test_the_prior_alone():
    prior = {"*": Horseshoe(2, slab_scale=3), "sigma": Normal(2, 1e-3)}
    fit = fit_glm(FORMULA, DATA, prior, family="gaussian", prior_only=True, seed=1)
    theirs = from_the_prior(np.random.default_rng(0), 400_000, 1, 2 * 2 / 6 / np.sqrt(40), 3)
    direct = prior_draws(fit._posterior.model, ["x0"], 1)["x0"].reshape(4, -1)
    for p in (0.1, 0.5, 0.9, 0.99):
        for draws in (by_chain(fit, "x0"), direct):
            assert z_of_mean(abs(draws) < np.quantile(abs(theirs), p), p) < 4


@every_outcome
def test_in_every_family(outcome):
    formula, data = "y ~ x * f + t + w + (1 | g)", table_for(outcome)
    assert_same_density(model_of(formula, data, Horseshoe(2), **outcome.arguments))


@pytest.mark.parametrize(
    ("formulas", "prior"),
    [
        (FORMULA, {"*": Horseshoe(2), "x0": Normal(0, 5), "slab(horseshoe)": Cauchy(0, 1)}),
        (f"{FORMULA} + f + (x1 | g)", {"*": Horseshoe(2), "f": Horseshoe(1)}),
        ("y ~ 0 + x0 + x1 + x2", Horseshoe(1)),
        (["y ~ s(x0) + x1 + x2", "sigma ~ f"], {"*": Horseshoe(1), "sigma~*": Horseshoe(1)}),
    ],
)
def test_stan_equals_numpy(formulas, prior):
    assert_same_density(model_of(formulas, DATA, prior, family="gaussian"))


def assert_same_draws(first, second):
    assert max(z_of_mean(row.reshape(4, -1), 0) for row in (first - second).T) < 4.5


@pytest.mark.parametrize("terms", ["x0 * x1 + x2 + x6", "0 + f + x0 + x1 + x6"])
def test_units_and_origins_make_no_difference(terms):
    data = DATA.assign(y=DATA.y + DATA.x0 * DATA.x1)
    other = data.assign(x0=50 + data.x0 / 1e3, x6=1e4 * data.x6, y=9e4 - 100 * data.y)
    first, second = (
        fit_glm(f"y ~ {terms}", each, Horseshoe(2), family="gaussian", seed=seed).predict_draws()
        for seed, each in enumerate((data, other))
    )
    assert_same_draws(first, (9e4 - second) / 100)


def test_no_category_is_special():
    y = np.where(DATA.y > 0.5, "a", np.where(DATA.g < 2, "b", "c"))
    first, second = (
        fit_glm(FORMULA, DATA.assign(y=labels), Horseshoe(3), family="categorical", seed=seed)
        for seed, labels in enumerate((y, np.where(y == "a", "z", y)))
    )
    assert_same_draws(first.predict_draws()[..., 0], second.predict_draws()[..., 2])


def test_wide_counts_have_means():
    formula, data = sparse(2, rows=30, columns=40)
    data["y"] = np.random.default_rng(0).poisson(np.exp(data.x0))
    fit = fit_glm(formula, data, Horseshoe(2), family="poisson", seed=1)
    assert fit.predict().notna().all(axis=None)
    assert fit.summary(exponentiate=True)["mean"]["x0":"x39"].isna().all()


@pytest.mark.filterwarnings("ignore:The prior, more")
def test_another_mode_is_reported():
    data = with_outlier(13.8) | {"a": np.cos(np.arange(3001)), "b": np.sin(np.arange(3001))}
    with pytest.warns(stanglm.StanGLMWarning, match="2 modes.*could not be drawn"):
        fit = fit_glm("y ~ a + b + (1 | g)", data, Horseshoe(1), family="gaussian", seed=1)
    assert not fit.diagnostics.ok


def test_an_exact_fit_is_refused():
    with pytest.raises(InputError, match="fits the response exactly"):
        fit_glm(FORMULA, DATA.assign(y=DATA.x0), Horseshoe(1), family="gaussian")


@pytest.mark.filterwarnings("ignore:Pareto k")
def test_every_result(tmp_path):
    fit = fitted()
    assert list(fit.summary().index[-3:]) == ["sd(1|g)", "global(horseshoe)", "slab(horseshoe)"]
    assert fit.summary(group_effects=True).index[-1] == "local[x7]"
    assert fit.prior_summary().loc["global(horseshoe)", "scale"] == pytest.approx(0.6 / 40**0.5)
    fit.save(tmp_path / "fit.nc")
    opened = stanglm.load(tmp_path / "fit.nc")
    assert repr(opened) == repr(fit)
    pd.testing.assert_frame_equal(opened.predict(DATA), fit.predict())
    assert fit.predict()["sd"].notna().all()
    np.testing.assert_allclose(fit.effects_draws("x0")[:, 0], fit.draws()["x0"], rtol=1e-6)
    assert opened.kfold(4).elpd == pytest.approx(fit.loo().elpd, abs=10)
    assert len(fit.plot_posterior(["x0", "local[x0]"], prior=True).axes) == 2
    plt.close("all")


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        (Horseshoe(8), "covers only 8. Give a smaller"),
        ({"x0": Horseshoe(1)}, "is for several coefficients"),
        ({"sigma": Horseshoe(1)}, "cannot be the prior of 'sigma'"),
        ({"global(horseshoe)": Cauchy(0, 1)}, "no parameter or term"),
    ],
)
def test_bad_input(prior, message):
    with pytest.raises(InputError, match=message):
        model_of(FORMULA, DATA, prior, family="gaussian")


def test_it_needs_a_count_and_has_no_mode():
    with pytest.raises(InputError, match="expected must be a finite number above 0"):
        Horseshoe(0)
    with pytest.raises(InputError, match="no useful mode"):
        fit_map(FORMULA, DATA, Horseshoe(2), family="gaussian")

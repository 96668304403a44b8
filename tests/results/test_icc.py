"""Shares of variance, against closed forms and simulated pairs of outcomes."""

import numpy as np
import pytest
from scipy import special

from stanglm import InputError
from stanglm.families import find_family
from tests.support import simulated, with_any_draws

DATA = simulated(find_family("poisson", None), 100, group_sd=0.5)


def test_a_gaussian_with_a_slope_and_a_crossed_factor():
    fit = with_any_draws("y ~ x + (1 + x | g) + (1 | h)", DATA)
    d, x = fit.draws(), DATA.x
    g = d["sd(1|g)"] ** 2 + np.mean(x**2) * d["sd(x|g)"] ** 2
    g += 2 * x.mean() * d["cor(1,x|g)"] * d["sd(1|g)"] * d["sd(x|g)"]
    share = g / (g + d["sd(1|h)"] ** 2 + d["sigma"] ** 2)
    assert fit.icc(0.5).loc["g", "upper"] == pytest.approx(share.quantile(0.75))


@pytest.mark.parametrize(
    ("family", "link", "noise"),
    [("binomial", "logit", 3.289868), ("ordinal", "probit", 1), ("binomial", "cloglog", 1.644934)],
)
def test_on_the_latent_scale(family, link, noise):
    fit = with_any_draws("y ~ x + (1 | g)", DATA.assign(y=DATA.y.clip(upper=1)), family, link)
    variance, found = fit.draws()["sd(1|g)"] ** 2, fit.icc()
    assert found["mean"].item() == pytest.approx(np.mean(variance / (variance + noise)))
    assert found.attrs["scale"] == "latent"


def test_nested_counts_have_the_moments_of_a_lognormal():
    fit = with_any_draws("y ~ x + (1 | g/part)", DATA, "negative_binomial")
    d = {name: column.to_numpy()[:, None] for name, column in fit.draws().items()}
    outer, both = d["sd(1|g)"] ** 2, d["sd(1|g)"] ** 2 + d["sd(1|g:part)"] ** 2
    mean = np.exp(d["Intercept"] + d["x"] * DATA.x.to_numpy() + both / 2)
    whole = 1 / mean + (1 + d["dispersion"]) * np.exp(both) - 1
    expected = [np.mean(np.expm1(outer) / whole), np.mean((np.exp(both) - np.exp(outer)) / whole)]
    np.testing.assert_allclose(fit.icc()["mean"], expected, rtol=1e-6)


def test_it_is_the_correlation_of_two_outcomes_in_one_group():
    draws = {"Intercept": [0.5] * 2, "dispersion": [0.3] * 2, "sd(1|g)": [1.5] * 2}
    draws |= {f"1|g[{g}]": [0, 0] for g in range(8)}
    fit = with_any_draws(
        "y ~ (1 | g)", DATA.assign(y=1, n=4), "beta_binomial", None, draws, trials="n"
    )
    rng, count = np.random.default_rng(0), 200_000
    mean = special.expit(rng.normal(0.5, 1.5, count))
    pair = rng.binomial(4, rng.beta(mean / 0.3, (1 - mean) / 0.3, (2, count)))
    assert fit.icc()["mean"].item() == pytest.approx(np.corrcoef(pair)[0, 1], abs=4 / count**0.5)


@pytest.mark.parametrize(("terms", "family"), [("x", "poisson"), ("(1 | g)", "categorical")])
def test_without_one_predictor_that_has_groups(terms, family):
    with pytest.raises(InputError, match="group terms"):
        with_any_draws(f"y ~ {terms}", DATA, family).icc()

"""Every family against SciPy. A new one is picked up, and needs only its twin here."""

import numpy as np
import pytest
from scipy import integrate, stats

from stanglm.families import find_family
from stanglm.families.family import moved
from tests.support import at_scale, every_classical_family, outcomes

SCIPY = {
    "binomial": lambda mean, trials, scale: stats.binom(trials, mean),
    "poisson": lambda mean, trials, scale: stats.poisson(mean),
    "negative_binomial": lambda mean, trials, scale: stats.nbinom(
        scale**-2, 1 / (1 + scale**2 * mean)
    ),
    "gamma": lambda mean, trials, scale: stats.gamma(scale**-2, scale=mean * scale**2),
    "gaussian": lambda mean, trials, scale: stats.norm(mean, scale),
}
MEANS = {
    "logit": stats.logistic.cdf,
    "probit": stats.norm.cdf,
    "cloglog": stats.gumbel_l.cdf,
    "log": np.exp,
    "identity": lambda eta: eta,
}


@every_classical_family
@pytest.mark.parametrize("scale", [0.6, np.linspace(0.01, 1.5, 40)], ids=["one", "varying"])
def test_family_against_scipy(family, scale):
    rng, eta = np.random.default_rng(0), np.linspace(-3, 2, 40)
    trials = np.full(40, 7.0 if family.name == "binomial" else 1.0)
    mean = MEANS[family.link.name](eta)
    law = SCIPY[family.name](mean, trials.astype(int), scale)
    y = law.rvs(random_state=rng).astype(float)
    density = law.logpmf(y) if family.discrete else law.logpdf(y)
    rows, etas = outcomes(y, trials), at_scale(family, eta, scale)
    np.testing.assert_allclose(family.link.inverse(eta), mean)
    np.testing.assert_allclose(family.log_likelihood(rows, etas), density)
    np.testing.assert_allclose(trials * family.variance(etas), law.var())

    for k in range(len(etas)):
        below, at, above = (family.log_kernel(rows, moved(etas, k, d)) for d in (-1e-4, 0, 1e-4))
        scores, weights = family.derivatives(rows, etas, [k])
        score, weight = scores[k], weights[k, k]
        np.testing.assert_allclose(score, (above - below) / 2e-4, rtol=1e-5, atol=1e-5)
        assert (weight >= 0).all()
    below, at, above = (family.log_kernel(rows, moved(etas, 0, d)) for d in (-1e-4, 0, 1e-4))
    weight = family.mean_derivatives(rows, etas)[1]
    np.testing.assert_allclose(weight, (2 * at - above - below) / 1e-8, rtol=1e-5, atol=1e-4)

    drawn = family.simulate(rng, at_scale(family, np.full(20_000, eta[25]), 0.6), trials[0])
    one = SCIPY[family.name](mean[25], int(trials[0]), 0.6)
    for cut in one.ppf([0.1, 0.5, 0.9]):
        assert abs(np.mean(drawn <= cut) - one.cdf(cut)) < 4 * np.sqrt(0.25 / 20_000)


@every_classical_family
@pytest.mark.parametrize(("eta", "sd"), [(0.3, 0.0), (1.0, 0.5), (-8.0, 2.0), (-2.0, 4.0)])
def test_marginal_mean_against_quadrature(family, eta, sd):
    def integrand(u):
        return MEANS[family.link.name](eta + sd * u) * stats.norm.pdf(u)

    expected = integrate.quad(integrand, -14, 14, epsabs=1e-13, points=[0, 2])[0]
    found = family.link.marginal(np.array([eta]), np.array([sd**2]))
    assert found == pytest.approx(expected, rel=1e-4)


def test_constants_are_kept():
    one = np.ones(1)
    assert find_family("binomial", None).log_likelihood(
        outcomes(3 * one, 10), [0 * one]
    ) == pytest.approx(-2.144, abs=1e-3)

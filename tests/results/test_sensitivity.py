"""The log prior against SciPy, and power-scaling against refits and a closed form."""

import numpy as np
import pytest
from scipy import special, stats

import stanglm
from stanglm import LKJ, Beta, Exponential, Flat, Gamma, Laplace, Normal, StudentT, fit_glm
from stanglm.model.prior_density import log_priors
from tests.outcomes import table_for
from tests.support import by_chain, model_of, z_of_mean
from validation.laws import OUTCOMES

CRABS = stanglm.datasets.crabs()


def distance(first, second, grid):
    """The cumulative Jensen-Shannon distance of two laws, from the side where it is larger."""

    def one(p, q):
        middle = (p + q) / 2
        return np.sqrt(np.sum(special.rel_entr([p, q], middle)) / np.log(2) / np.sum(p + q))

    p, q = first(grid), second(grid)
    return max(one(p, q), one(1 - p, 1 - q))


def test_each_log_prior_is_scipys():
    prior = {
        "Intercept": StudentT(4, 1, 2),
        "x": Laplace(0, 2),
        "zero": Beta(2, 5),
        "dispersion": Gamma(3, 2),
        "sd": Normal(1, 2),
        "sd(x|g)": Exponential(3),
        "cor(1,x|g)": LKJ(3),
    }
    laws = {
        "Intercept": stats.t(4, 1, 2),
        "x": stats.laplace(0, 2),
        "zero": stats.beta(2, 5),
        "dispersion": stats.gamma(3, scale=0.5),
        "sd(1|g)": stats.truncnorm(-0.5, np.inf, 1, 2),
        "sd(x|g)": stats.expon(scale=1 / 3),
        "cor(1,x|g)": stats.beta(3, 3, -1, 2),
    }
    outcome = OUTCOMES["hurdle gamma"]
    model = model_of("y ~ x + (1 + x | g)", table_for(outcome), prior, outcome.family)
    values = np.random.default_rng(0).uniform(0.1, 0.9, (5, len(model.layout.names)))
    assert model.layout.names[:7] == list(laws)
    expected = [law.logpdf(values[:, j]) for j, law in enumerate(laws.values())]
    np.testing.assert_allclose(log_priors(model, values).T, expected)


def logistic(power, draws):
    """Under a prior that the data contest, raised to this power."""
    prior = {"Intercept": Normal(0, 50), "width": Normal(0.1, 0.1), "sd": Exponential(power)}
    prior |= {k: Normal(p.loc, p.scale / power**0.5) for k, p in prior.items() if k != "sd"}
    return fit_glm("y ~ width + (1 | color)", CRABS, prior, draws=draws, seed=1)


def test_it_agrees_with_refits_under_a_wider_and_a_narrower_prior():
    fit, found = logistic(1, 4000), []
    log_prior = fit.to_arviz().log_prior
    total = log_prior["coefficients"].sum("term") + log_prior["hyperparameters"].sum("name")
    width = by_chain(fit, "width")
    for power in (2 / 3, 3 / 2):
        refit, weights = logistic(power, 4000), np.exp((power - 1) * total.to_numpy())
        for name in ("width", "sd(1|color)"):
            own, other = by_chain(fit, name), by_chain(refit, name)
            moved = weights / weights.mean() * (own - other.mean())
            assert z_of_mean(moved, 0, refit.summary().loc[name, "mcse_mean"]) < 4
        ecdfs = (stats.ecdf(d.ravel()).cdf.evaluate for d in (width, by_chain(refit, "width")))
        found.append(distance(*ecdfs, np.linspace(width.min(), width.max(), 2000)))
    row = fit.sensitivity().loc["width"]
    # The refits take a finite step, and the range of the draws bounds the integral.
    assert row["prior"] == pytest.approx(np.mean(found) / np.log2(1.5), rel=0.1)
    assert row["diagnosis"] == "possible prior-data conflict"


@pytest.mark.parametrize(
    ("loc", "scale", "diagnosis"),
    [
        (0, 10, "ok"),
        (1, 0.2, "possible prior-data conflict"),
        (0, 0.03, "strong prior, weak likelihood"),
    ],
)
def test_a_normal_mean_in_closed_form(loc, scale, diagnosis):
    data = {"y": np.linspace(-1, 1, 25), "se": 1}
    prior = {"Intercept": Normal(loc, scale)}
    fit = fit_glm("y ~ 1", data, prior, family="gaussian", se="se", draws=4000, seed=1)
    grid = np.linspace(*fit.draws()["Intercept"].agg(["min", "max"]), 2000)

    def cdf(of_prior=1, of_likelihood=1):
        precision = of_prior / scale**2 + of_likelihood * 25
        return stats.norm(of_prior * loc / scale**2 / precision, precision**-0.5).cdf

    row = fit.sensitivity().iloc[0]
    for part in ("prior", "likelihood"):
        expected = distance(cdf(), cdf(**{f"of_{part}": 1.001}), grid) / np.log2(1.001)
        assert row[part] == pytest.approx(expected, rel=0.1)
    assert row["diagnosis"] == diagnosis


def test_a_flat_prior_and_a_huge_likelihood():
    data = {"y": [0, 1], "w": [3e6, 1e6]}
    row = fit_glm("y ~ 1", data, {"Intercept": Flat()}, freq_weights="w", seed=1).sensitivity()
    assert row["prior"].item() < 1e-4
    assert 0.05 < row["likelihood"].item() < 0.15

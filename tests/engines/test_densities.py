"""The Stan and NumPy densities check each other."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from stanglm import LKJ, Cauchy, Flat, Laplace, MultivariateNormal, Normal, StudentT
from stanglm.engines.stan.data import stan_data
from stanglm.engines.stan.executables import compiled
from stanglm.engines.stan.programs import program_for
from stanglm.families import find_family
from stanglm.precondition.mixture import find_modes
from tests.support import (
    CLASSICAL,
    arguments,
    every_classical_family,
    model_of,
    outcomes,
    simulated,
)

LOGIT = find_family("binomial", "logit")
GROUP_TERMS = [
    "",
    "+ (1 | g)",
    "+ (1 | g) + (1 | h)",
    "+ (1 | g/part) + (1 | h)",
    "+ (0 + x | g)",
    "+ (1 + x || g)",
    "+ (1 + x + z | g) + (1 + x | h)",
]


def stan_density(coordinates, positions):
    """Stan's log density and its gradient at each position."""
    program, data = compiled(program_for(coordinates.model)), stan_data(coordinates)
    rows = []
    for position in positions:
        z, t, e = coordinates.split(position)
        rows.append(program.log_prob({"z": z, "t": t, "e": e}, data, sig_figs=17))
    table = pd.concat(rows).to_numpy()
    return table[:, 0], table[:, 1:]


def assert_same_density(model, positions=None):
    coordinates = find_modes(model).modes[0]
    if positions is None:
        positions = np.random.default_rng(0).normal(size=(4, coordinates.size))
    density, gradient = stan_density(coordinates, positions)
    difference = density - coordinates.log_density(positions)
    np.testing.assert_allclose(difference, difference[0], atol=1e-6, rtol=0)
    steps = 1e-5 * np.eye(coordinates.size)
    above, below = (coordinates.log_density(positions[-1] + s) for s in (steps, -steps))
    np.testing.assert_allclose(gradient[-1], (above - below) / 2e-5, rtol=1e-4, atol=1e-4)
    return program_for(model).name


@every_classical_family
@pytest.mark.parametrize("groups", GROUP_TERMS)
def test_stan_equals_numpy(family, groups):
    data = simulated(family, group_sd=0.5)
    formula = f"y ~ x + f + offset(log(t)) {groups}"
    assert_same_density(model_of(formula, data, freq_weights="w", **arguments(family)))


@pytest.mark.parametrize("family", [f for f in CLASSICAL if f.further], ids=lambda f: f.name)
@pytest.mark.parametrize(
    ("mean", "spread", "stated"),
    [
        ("x", "1", None),
        ("x", "z + f + offset(log(t))", None),
        ("x", "0 + z", None),
        ("x", "0 + f", "f"),
        ("x + (1 | g)", "z", "Intercept"),
        ("x", "(1 | g)", "sd(1|g)"),
        ("x + (x | g) + (1 | h)", "z + (z | g) + (1 | g:part)", None),
    ],
)
@pytest.mark.parametrize("prior_only", [False, True])
def test_stan_equals_numpy_with_a_second_formula(family, mean, spread, stated, prior_only):
    name, data = family.further[0].name, simulated(family, group_sd=0.5)
    prior = {f"{name}~{stated}": StudentT(4, 0.2, 0.5)} if stated else None
    weights = None if "part" in spread else "w"  # copies of a lone row have no spread
    options = {"freq_weights": weights, "prior_only": prior_only, **arguments(family)}
    assert_same_density(model_of([f"y ~ {mean}", f"{name} ~ {spread}"], data, prior, **options))


@every_classical_family
def test_stan_equals_numpy_under_every_prior(family):
    prior = {
        "Intercept": StudentT(3, 1, 2),
        "x": Laplace(0.5, 0.3),
        "z": Flat(),
        "f": MultivariateNormal({"f[T.c]": 1, "f[T.b]": 0}, [[1, 0.5], [0.5, 2]]),
        "t": Cauchy(0, 1),
    }
    prior |= {parameter.name: Normal(1, 2) for parameter in family.further}
    data, options = simulated(family), arguments(family)
    assert_same_density(model_of("y ~ x + z + f + t", data, prior, **options))
    prior |= {"sd(1|g)": Cauchy(0, 1), "cor(1,x|g)": LKJ(3)}
    assert_same_density(model_of("y ~ x + z + f + t + (x + z | g)", data, prior, **options))


@every_classical_family
@pytest.mark.parametrize("groups", ["", "+ (1 | g)", "+ (x | g) + (1 | h)"])
def test_stan_equals_numpy_without_data(family, groups):
    data = simulated(family)
    assert_same_density(model_of(f"y ~ x {groups}", data, prior_only=True, **arguments(family)))


@pytest.mark.parametrize(
    ("formula", "prior", "link", "program"),
    [
        ("y ~ x", "uninformative", "logit", "logit_uninformative"),
        ("y ~ x", "informative", "logit", "logit_informative"),
        ("y ~ x", None, "logit", "logit_informative"),
        ("y ~ x", Normal(0, 1), "logit", "logit_informative"),
        ("y ~ 0 + x", Normal(0, 0.01), "logit", "logit_informative"),
        ("y ~ 0 + x", Normal(0, 1e5), "logit", "logit_uninformative"),
        ("y ~ x", "uninformative", "probit", "probit_latent_threshold"),
        ("y ~ x + (1 | g) + (1 | h)", None, "logit", "random_intercept_logistic"),
        ("y ~ x + (1 | g)", None, "probit", "glm"),
        ("y ~ x", None, "cloglog", "glm"),
    ],
)
def test_the_named_programs_serve_their_models(formula, prior, link, program):
    data = simulated(LOGIT).assign(n=3)
    assert assert_same_density(model_of(formula, data, prior, link=link, trials="n")) == program


@pytest.mark.parametrize("offset", [0, 800])
def test_random_intercepts_where_the_odds_would_overflow(offset):
    data = simulated(LOGIT)
    data["known"] = offset * (2 * data.y - 1) * (data.index < 10)
    model = model_of("y ~ x + offset(known) + (1 | g) + (1 | h)", data)
    positions = np.random.default_rng(0).normal(size=(4, len(model.layout.names)))
    positions[0, :2] *= 10_000
    assert assert_same_density(model, positions) == "random_intercept_logistic"


@pytest.mark.parametrize(
    ("link", "y", "eta", "expected"),
    [
        ("probit", 0, 9, -43.628),
        ("probit", 1, -40, -804.608),
        ("logit", 0, 900, -900),
        ("cloglog", 1, -50, -50),
        ("cloglog", 1, 900, 0),
    ],
)
def test_far_tails(link, y, eta, expected):
    family = find_family("binomial", link)
    one = np.ones(1)
    assert family.log_likelihood(outcomes(y * one), [eta * one]) == pytest.approx(
        expected, abs=1e-3
    )

    coordinates = find_modes(model_of("y ~ 1", {"y": [y]}, "informative", link=link)).modes[0]
    ends = np.array([0.0, eta])
    positions = (ends[:, None] - coordinates.mode) / coordinates.whitening[0]
    density, gradient = stan_density(coordinates, positions)
    at_zero = family.log_likelihood(outcomes(y * one), [0 * one])[0]
    assert density[1] - density[0] + eta**2 / 2 + at_zero == pytest.approx(expected, abs=1e-3)
    assert np.isfinite(gradient).all()


def test_negative_binomial_reaches_the_poisson_limit():
    data = {"y": np.random.default_rng(0).poisson(50, 60)}
    model = model_of("y ~ 1", data, family="negative_binomial")
    assert_same_density(model, np.array([[0.3, 0], [0.3, -4], [0.3, -20], [0.3, -8]]))


def test_group_density_against_scipy():
    """The whole joint density of a correlated term, written out on the reported scale."""
    data = simulated(find_family("gaussian", None), group_sd=0.5)
    prior = {"Intercept": Normal(0, 3), "x": Laplace(0, 1), "cor(1,x|g)": LKJ(2)}
    prior |= {"sigma": Normal(0, 2), "sd(1|g)": Cauchy(0, 1), "sd(x|g)": StudentT(4, 0, 1)}
    model = model_of("y ~ x + (x | g)", data, prior, family="gaussian")
    rng = np.random.default_rng(0)
    point = model.layout.split(rng.normal(size=(3, 22)))
    expected = []
    for a, b, sigma, sd_1, sd_x, cor, *effects in model.report(point):
        u = np.reshape(effects, (2, 8)).T
        cov = np.array([[sd_1**2, cor * sd_1 * sd_x], [cor * sd_1 * sd_x, sd_x**2]])
        mean = a + u[data.g, 0] + (b + u[data.g, 1]) * data.x
        expected.append(
            stats.norm.logpdf(data.y, mean, sigma).sum()
            + stats.multivariate_normal.logpdf(u, cov=cov).sum()
            + stats.norm.logpdf(a, 0, 3)
            + stats.laplace.logpdf(b)
            + stats.halfnorm.logpdf(sigma, 0, 2)
            + stats.halfcauchy.logpdf(sd_1)
            + stats.t.logpdf(sd_x, 4)
            + stats.beta.logpdf((cor + 1) / 2, 2, 2)
            + np.log(sigma * sd_1 * sd_x * (1 - cor**2))
        )
    assert np.ptp(model.log_density(point) - expected) < 1e-7

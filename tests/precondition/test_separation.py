"""Coefficients that the data bound on one side only."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from stanglm import StudentT, fit_glm
from stanglm.precondition.mixture import find_modes
from tests.engines.test_densities import assert_same_density
from tests.support import by_chain, model_of, z_of_mean

pytestmark = pytest.mark.filterwarnings("ignore:The response is perfectly predicted")

PRIOR = StudentT(3, 0, 2.5)
LEVELS = pd.DataFrame({"f": np.repeat(list("abc"), 40), "y": [0, 1] * 20 + [0] * 40 + [1] * 40})
LEVELS["g"] = LEVELS.index % 5


@pytest.mark.parametrize("method", ["nuts", "mh", "gibbs"])
@pytest.mark.parametrize(("link", "law"), [("logit", stats.logistic), ("probit", stats.norm)])
def test_levels_of_one_outcome_against_quadrature(link, law, method):
    fit = fit_glm("y ~ 0 + f", LEVELS, PRIOR, link=link, method=method, seed=1)
    grid = np.linspace(-5, 1000, 200_000)
    below = np.cumsum(special.softmax(stats.t.logpdf(grid, 3, 0, 2.5) + 40 * law.logcdf(grid)))
    for name, sign in (("f[b]", -1), ("f[c]", 1)):
        for share in (0.05, 0.5, 0.95):
            is_below = sign * by_chain(fit, name) < grid[np.searchsorted(below, share)]
            assert abs(z_of_mean(1.0 * is_below, share)) < 4


def test_a_separated_level_needs_no_repair():
    fits = [fit_glm("y ~ f", LEVELS[:80], seed=seed) for seed in range(5)]
    assert sum("thinned" not in str(fit) and "adapted" not in str(fit) for fit in fits) >= 4


@pytest.mark.parametrize(
    ("terms", "prior", "options"),
    [
        ("", None, {}),
        ("", "uninformative", {}),
        ("", None, {"link": "probit"}),
        ("+ (1 | g)", None, {}),
        ("+ (1 | g)", {"f": PRIOR}, {"family": "poisson"}),
    ],
)
def test_stan_lengthens_them_as_numpy_does(terms, prior, options):
    model = model_of(f"y ~ f {terms}", LEVELS, prior, **options)
    mode = find_modes(model).modes[0]
    assert mode.tails.stretch.min() > 0
    assert_same_density(model)
    positions = np.random.default_rng(0).normal(size=(20, mode.size))
    np.testing.assert_allclose(mode.position_of(mode.point(positions)[0]), positions, atol=1e-8)


@pytest.mark.parametrize("options", [{"data": LEVELS[:40]}, {"data": LEVELS, "prior_only": True}])
def test_a_tail_on_neither_side_or_on_both_is_left_alone(options):
    assert not find_modes(model_of("y ~ g", **options)).modes[0].tails

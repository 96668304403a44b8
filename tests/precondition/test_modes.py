"""Posteriors with several modes, against quadrature."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

from stanglm import Cauchy, Flat, Normal, StanGLMWarning, StudentT, fit_glm, fit_map
from stanglm.precondition import mixture
from stanglm.precondition.mode import ModeSolver
from tests.support import METHODS, by_chain, model_of, with_outlier, z_of_mean
from validation import mixtures, quadrature

LIMIT = 4.2  # for the largest of 21 errors, as 3.5 would be for one


def line(slope, noise, n=50):
    rng = np.random.default_rng(0)
    x = stats.zscore(rng.normal(size=n))
    return slope * x + noise * stats.zscore(rng.normal(size=n)), x


def factor_case(outlier):
    return quadrature.one_factor(*with_outlier(outlier).values(), {})


CASES = {
    "an outlier that is a group": lambda: factor_case(12.5),
    "an outlier that may be either": lambda: factor_case(13.8),
    "a prior that a wide sigma would excuse": lambda: quadrature.gaussian_slope(
        *line(20, 0.1), Normal(0, 1)
    ),
    "a prior as strong as the data": lambda: quadrature.gaussian_slope(
        *line(22.55, 0.1), Normal(0, 1)
    ),
    "a narrow Cauchy": lambda: quadrature.gaussian_slope(*line(0.6, 1), Cauchy(0, 0.01)),
    "a t prior under a logit": lambda: quadrature.discrete_slope(
        1 * (line(1, 1, 100)[0] > 0), line(1, 1, 100)[1], StudentT(3, 0, 0.005), "binomial"
    ),
}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", CASES)
def test_against_quadrature(name, method):
    case = CASES[name]()
    fit = quadrature.fit_case(case, method=method, seed=1)
    assert fit.diagnostics.ok
    assert quadrature.largest_error(fit, case) < LIMIT


@pytest.mark.filterwarnings("ignore:The prior, more")
def test_two_modes_are_named():
    fit = fit_glm("y ~ 1 + (1 | g)", with_outlier(13.8), family="gaussian", seed=1)
    assert "2 modes: 'sd(1|g)' is near" in str(fit)
    assert 0.1 < (fit.draws()["sd(1|g)"] > 0.5).mean() < 0.9


@pytest.mark.parametrize("method", ["nuts", "mh"])
def test_a_mode_that_cannot_be_given_its_share_fails_the_diagnostics(method, monkeypatch):
    monkeypatch.setattr(mixture, "MOST_MODES", 1)
    y, x = line(22.55, 0.1)
    with pytest.warns(StanGLMWarning, match="2 modes: .* could not be drawn in proportion"):
        fit = fit_glm(
            "y ~ x", {"y": y, "x": x}, Normal(0, 1), family="gaussian", method=method, seed=1
        )
    assert not fit.diagnostics.ok


@pytest.mark.filterwarnings("ignore::stanglm.StanGLMWarning")
@pytest.mark.parametrize("method", METHODS)
def test_either_of_two_copies_of_a_column_may_take_the_effect(method):
    y, x = line(5, 1)
    data = {"y": y, "a": x, "b": x}
    fit = fit_glm("y ~ a + b", data, StudentT(5, 0, 0.1), family="gaussian", method=method, seed=1)
    assert fit.diagnostics.ok
    assert z_of_mean(by_chain(fit, "a") > by_chain(fit, "b"), 0.5) < 4


@pytest.mark.filterwarnings("ignore:The prior, more")
@pytest.mark.parametrize(
    ("slope", "noise", "prior"),
    [(20, 0.1, Normal(0, 1)), (25, 0.1, Normal(0, 1)), (1, 1, Cauchy(0, 0.001))],
)
def test_the_map_is_the_highest_mode(slope, noise, prior):
    y, x = line(slope, noise)
    priors = {"x": prior, "Intercept": Flat(), "sigma": Flat()}
    mode = fit_map("y ~ x", {"y": y, "x": x}, priors, family="gaussian")

    def depth(b):
        return -quadrature.law(prior).logpdf(b) + len(y) * np.log(np.std(y - b * x))

    best = optimize.brute(depth, [(0, 1.5 * slope)], Ns=3001)
    assert mode.params["x"] == pytest.approx(best[0], abs=1e-3)


@pytest.mark.parametrize("draw", [quadrature.draw_one_factor, quadrature.draw_one_slope])
def test_a_sample_of_the_validation(draw):
    table = pd.DataFrame([quadrature.run(draw, "nuts", seed) for seed in range(8)])
    assert table["ok"].sum() >= 7
    assert table["z"][table["ok"]].max() < -special.ndtri(0.001 / (8 * 21))


@pytest.mark.parametrize("slopes", [7, 11])
def test_the_work_on_many_slopes_does_not_grow_with_their_fourth_power(slopes, monkeypatch):
    rng, solves, solve = np.random.default_rng(0), [], ModeSolver.solve
    X, g = rng.normal(size=(1000, slopes)), np.arange(1000) % 40
    y = (X * rng.normal(0, 0.5, (40, slopes))[g]).sum(axis=1) + rng.normal(size=1000)
    data = pd.DataFrame(X).add_prefix("x")
    formula = f"y ~ ({' + '.join(data)} | g)"
    monkeypatch.setattr(ModeSolver, "solve", lambda *a, **k: solves.append(1) or solve(*a, **k))
    found = mixture.find_modes(model_of(formula, data.assign(y=y, g=g), family="gaussian"))
    assert len(solves) < 40 * slopes
    centre = found.model.layout.split(found.model.report(found.modes[0].centre)).scales[0]
    np.testing.assert_allclose(centre[[0, *range(2, 2 + slopes)]], [1, *[0.5] * slopes], atol=0.25)


@pytest.mark.parametrize(
    ("kind", "seed"),
    [
        *((mixtures.zeros_at_one_end, s) for s in (1, 5, 7, 31)),
        *((mixtures.two_lines, s) for s in range(4)),
    ],
)
def test_mixtures_against_a_grid(kind, seed):
    """The first four have a second mode, in which a slope explains the zeros."""
    found = mixtures.outcome(kind, seed)
    assert found["ok"]
    assert found["error"] < 4

"""Folded rows: the same posterior, an error that is measured, and no fit that misses its bound."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import stanglm
from benchmarks.cases import tall_data
from stanglm import Horseshoe, MultivariateNormal, fit_glm
from stanglm.engines import sampling
from stanglm.precondition import fold
from stanglm.precondition.expansion import Expansion
from tests.engines.test_densities import stan_density
from tests.outcomes import table_for
from tests.support import METHODS, assert_moments, by_chain, model_of
from validation.laws import OUTCOMES

TALL, FORMULA = tall_data(20_000, 3), "y ~ x0 + x1 + x2"


def distinct(outcome, count=20_000):
    data = table_for(outcome, count, group_sd=0.3)
    return data.assign(x=data.x + np.random.default_rng(0).normal(0, 0.01, count))


def folded(model, aim=0.005):
    coordinates = sampling.prepare(model).modes[0]
    return coordinates, fold.Folder(coordinates, np.random.default_rng(0)).folded(None, aim)


def errors(whole, part, count=200):
    """The exact log density less the folded one, at points that the fold has not seen."""
    positions = np.random.default_rng(1).standard_normal((count, whole.size))
    return whole.log_density(positions) - part.log_density(positions)


@cache
def maximum_likelihood():
    return sm.Logit(TALL.y, sm.add_constant(TALL.iloc[:, :3])).fit(disp=0)


@pytest.mark.parametrize("method", METHODS)
def test_a_large_logit_is_folded_and_has_the_posterior_of_its_likelihood(method, tmp_path):
    fit, known = fit_glm(FORMULA, TALL, method=method, seed=1), maximum_likelihood()
    assert 0 < fit.diagnostics.folding_error < 0.01
    for j, name in enumerate(fit.draws()):
        assert_moments(by_chain(fit, name), known.params.iloc[j], known.bse.iloc[j])
    assert "Folded:" in repr(fit)
    fit.save(tmp_path / "fit.nc")
    assert stanglm.load(tmp_path / "fit.nc").diagnostics == fit.diagnostics


def test_what_is_never_folded():
    assert fit_glm(FORMULA, TALL[:1500], seed=1).diagnostics.folding_error == 0
    exact = fit_glm(FORMULA, TALL[:5000], exact=True, seed=1)
    assert exact.diagnostics.folding_error == 0
    assert "Folded" not in repr(exact)
    fits = fit_glm(FORMULA, TALL[:5000], seed=1).crosscheck(["nuts", "mh"]).fits.values()
    assert [fit.diagnostics.folding_error > 0 for fit in fits] == [True, False, False]


@pytest.mark.parametrize("name", [name for name in OUTCOMES if "known errors" not in name])
def test_every_outcome_folds_within_the_bound(name):
    outcome = OUTCOMES[name]
    model = model_of("y ~ x + f + offset(log(t))", distinct(outcome, 6000), **outcome.arguments)
    whole, part = folded(model)
    assert len(part.model.response) < 3000
    assert errors(whole, part, 64).std() < 0.01


@pytest.mark.parametrize(
    ("name", "formulas", "prior"),
    [
        ("logit", "y ~ x + f + (1 | g)", None),
        ("logit", "y ~ x + f", "uninformative"),
        ("logit", "y ~ x * f + t", Horseshoe(1)),
        ("beta", ["y ~ s(x, k=5) + (1 + t | g)", "dispersion ~ x"], None),
        ("weibull, event", "y ~ x + (1 | g)", None),
        ("ordinal probit", "y ~ x + f", MultivariateNormal({"x": 0, "cut[a|b]": 0}, np.eye(2))),
    ],
)
def test_stan_has_the_folded_density_under_any_terms(name, formulas, prior):
    data = distinct(OUTCOMES.get(name, OUTCOMES["beta"]))
    options = OUTCOMES[name].arguments if name in OUTCOMES else {}
    data = data if options else data.assign(y=data.y > 0.5)
    whole, part = folded(model_of(formulas, data[:6000], prior, **options), aim=0.1)
    assert errors(whole, part, 64).std() < 0.2
    positions = np.random.default_rng(0).normal(size=(3, part.size))
    difference = stan_density(part, positions)[0] - part.log_density(positions)
    np.testing.assert_allclose(difference, difference[0], atol=1e-5, rtol=0)


def test_the_rows_of_a_rare_level_are_all_kept():
    data = TALL.assign(rare=TALL.index < 12)
    part = folded(model_of(f"{FORMULA} + rare", data))[1].model
    is_rare = part.columns["mean"].X[:, 1] == 1
    assert list(part.response.copies[is_rare]) == [1] * 12


def test_the_measured_error_bounds_the_shift_of_every_mean():
    """A fault is planted in the slope. With normal draws, it moves the mean by just that much."""
    whole, part = folded(model_of(FORMULA, TALL))
    rest, rng = part.model.rest, np.random.default_rng(0)
    point = whole.point(rng.standard_normal((4000, whole.size)))[0]
    along = point.coefficients @ rest.axes.coefficients[0]
    rest.slope[0] += 0.05 / along.std()
    found = fold.Folder(whole, rng).error(part.model, whole.model.report(point))
    assert found == pytest.approx(0.05, rel=4 / np.sqrt(2 * fold.MEASURED))


@pytest.mark.parametrize("fault", ["slope", "curvature", "weights"])
def test_a_fault_that_the_fold_cannot_see_is_caught_after_sampling(fault, monkeypatch):
    runs, sound = [], fold.Folder.folded

    def faulty(*arguments):
        runs.append(part := sound(*arguments))
        if fault == "weights":
            part.model.response.copies[:5] *= 1.5
        else:
            getattr(part.model.rest, fault)[:] *= 1.05
        return part

    monkeypatch.setattr(fold.Folder, "folded", faulty)
    fit = fit_glm(FORMULA, TALL, method="mh", seed=1)
    assert len(runs) == 2
    assert fit.draws().equals(fit_glm(FORMULA, TALL, method="mh", seed=1, exact=True).draws())


def test_a_wrong_expansion_costs_only_speed(monkeypatch):
    rest = Expansion.rest
    monkeypatch.setattr(Expansion, "rest", lambda *given: rest(*given)._replace(slope=np.ones(4)))
    assert folded(model_of(FORMULA, TALL))[1] is None


def test_a_predictor_far_from_its_origin():
    data = pd.DataFrame({"year": 2000 + TALL.x0, "y": TALL.y})
    whole, part = folded(model_of("y ~ year + I(year**2)", data))
    assert errors(whole, part).std() < 0.01

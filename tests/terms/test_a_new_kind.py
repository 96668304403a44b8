"""A kind of term and a family that are new, added as docs/architecture.md says."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import stanglm
from stanglm import Exponential, Normal, families, fit_glm, terms
from stanglm.families.family import Parameter
from stanglm.families.gaussian import Gaussian
from stanglm.families.links import Log
from stanglm.model import model_terms
from stanglm.priors.independent import Independent, Prior, PriorRow
from stanglm.terms.ridge import Ridge
from stanglm.terms.term import Blocks
from tests.support import METHODS, assert_distribution, assert_moments, by_chain

RNG = np.random.default_rng(0)
X = RNG.normal(size=(40, 6))
DATA = pd.DataFrame(X, columns=list("abcdef")).assign(y=RNG.normal(X @ RNG.normal(0, 0.5, 6)))
OFFSETS = " + ".join(f"offset({name})" for name in "abcdef")


class Pooled(Ridge):
    """Columns whose coefficients share one sd. It borrows the syntax of offsets."""

    @classmethod
    def build(cls, parameter, side, scope):
        X = np.column_stack([scope.evaluate(expression) for expression in side.offsets])
        inputs = tuple(frozenset(expression.columns) for expression in side.offsets)
        return [cls(parameter=parameter, label="ridge", X=X, inputs=inputs)]

    @cached_property
    def names(self):
        return Blocks([], ["sd(ridge)"], [], [f"ridge[{j}]" for j in range(self.shape[1])])

    def with_prior(self, stated, source, reference):
        prior = stated["sd(ridge)"]
        row = PriorRow.of("sd(ridge)", prior, "itself", source)
        return replace(self, prior=Prior(np.eye(1), Independent([prior.form]), [row]))


@pytest.mark.filterwarnings("ignore:The prior, more")
@pytest.mark.parametrize("method", METHODS)
def test_a_ridge(method, monkeypatch, tmp_path):
    monkeypatch.setattr(model_terms, "KINDS", [terms.Columns, Pooled])
    prior = {"Intercept": Normal(0, 1), "sigma": Normal(1, 1e-3), "sd(ridge)": Exponential(1)}
    fit = fit_glm(f"y ~ {OFFSETS}", DATA, prior, family="gaussian", method=method, seed=1)

    sd = np.linspace(0.001, 4, 800)
    laws = (stats.multivariate_normal(cov=1 + np.eye(40) + s**2 * X @ X.T) for s in sd)
    mass = special.softmax([law.logpdf(DATA.y) for law in laws] - sd)
    assert_moments(by_chain(fit, "sd(ridge)"), mass @ sd, np.sqrt(mass @ sd**2 - (mass @ sd) ** 2))

    slope = fit.draws(group_effects=True)["ridge[0]"]
    np.testing.assert_allclose(fit.effects_draws("a")[:, 0], slope, atol=1e-7)
    assert fit.check()["p_value"].between(0.005, 0.995).all()
    assert 3 < fit.dic().p < 7  # of the 7 coefficients and effects, shrunk a little
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(stanglm.load(tmp_path / "fit.nc").predict(DATA), fit.predict())


class ByVariance(Gaussian):
    name = "by_variance"
    further = (Parameter("variance", Log(), power=2),)

    def log_kernel(self, rows, eta):
        return super().log_kernel(rows, [eta[0], eta[1] / 2])

    def mean_derivatives(self, rows, eta):
        return super().mean_derivatives(rows, [eta[0], eta[1] / 2])

    def variance(self, eta, trials=1):
        return super().variance([eta[0], eta[1] / 2])


def test_a_family_with_a_parameter_of_its_own(monkeypatch):
    monkeypatch.setattr(families, "FAMILIES", [ByVariance(ByVariance.links[0])])
    prior = dict.fromkeys(["Intercept", "variance~Intercept"], stanglm.Flat())
    fit = fit_glm(["y ~ 1", "variance ~ 1"], DATA, prior, family="by_variance", method="mh", seed=1)
    draws = fit.predict_draws(DATA[:1], kind="variance").reshape(4, -1)
    assert_distribution(draws, stats.invgamma(39 / 2, scale=39 * DATA.y.var() / 2))

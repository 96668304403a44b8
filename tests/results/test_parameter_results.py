"""Every result of a fit with a formula for sigma, against what its draws give."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import stanglm
from stanglm import InputError, fit_glm
from stanglm.families import find_family
from stanglm.results.checking import kfold
from stanglm.results.posterior import Posterior
from tests.support import assert_distribution, by_chain, design_of, model_of, z_of_mean

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"x": RNG.normal(size=240), "z": RNG.normal(size=240), "g": np.arange(240) % 8})
DATA["y"] = RNG.normal(DATA.x, np.exp(0.7 * DATA.z + np.linspace(-0.7, 0.7, 8)[DATA.g]))
FORMULAS = ["y ~ x", "sigma ~ z + (1 | g)"]


@pytest.fixture(scope="module")
def fit():
    return fit_glm(FORMULAS, DATA, family="gaussian", seed=1)


@pytest.fixture(scope="module")
def draws(fit):
    return fit.draws(group_effects=True)


def mean(draws):
    return draws[["Intercept"]].to_numpy() + np.outer(draws["x"], DATA.x)


def sigma(draws, z=DATA.z, groups=True):
    effects = draws[[f"sigma~1|g[{g}]" for g in DATA.g]].to_numpy() * groups
    return np.exp(draws[["sigma~Intercept"]].to_numpy() + np.outer(draws["sigma~z"], z) + effects)


def test_names_and_priors(fit):
    names = ["Intercept", "x", "sigma~Intercept", "sigma~z", "sigma~sd(1|g)"]
    assert list(fit.summary().index) == list(fit.prior_summary().index) == names
    assert fit.prior_summary().loc["sigma~Intercept", "rate"] == pytest.approx(1 / DATA.y.std())
    assert "y ~ x; sigma ~ z + (1 | g)" in str(fit)
    assert list(fit.to_arviz().posterior["term"]) == names[:4]


def test_predictions_need_only_their_own_columns(fit, draws):
    np.testing.assert_allclose(fit.predict_draws(DATA[["x"]]), mean(draws), atol=1e-12)
    np.testing.assert_allclose(fit.predict_draws(DATA[["z", "g"]], kind="sigma"), sigma(draws))
    at_zero = fit.predict_draws(DATA[["z"]], kind="sigma", groups="zero")
    np.testing.assert_allclose(at_zero, sigma(draws, groups=False))
    marginal = fit.predict_draws(DATA[["z"]], kind="sigma", groups="marginal")
    np.testing.assert_allclose(marginal, at_zero * np.exp(draws[["sigma~sd(1|g)"]].values ** 2 / 2))
    with pytest.raises(InputError, match="'mean', 'sigma', 'linear', 'outcome'"):
        fit.predict(kind="dispersion")


def test_outcomes(fit, draws):
    standard = (fit.predict_draws(kind="outcome") - mean(draws)) / sigma(draws)
    assert_distribution(standard[:, :4].T, stats.norm())
    for options in ({"groups": "marginal"}, {"new_groups": "sample"}):
        new = {"x": 0, "z": 0, "g": "new"}
        residual = fit.predict_draws(new, kind="outcome", **options)[:, 0] - draws["Intercept"]
        noise = (
            np.log(np.abs(residual)) - draws["sigma~Intercept"] + (np.euler_gamma + np.log(2)) / 2
        )
        expected = np.pi**2 / 8 + np.mean(draws["sigma~sd(1|g)"] ** 2)
        assert z_of_mean(noise.unstack() ** 2, expected) < 4
        assert fit.predict(new, kind="outcome", **options)["sd"].isna().all()


def test_a_constant_parameter_is_predicted_too():
    plain = fit_glm("y ~ x", DATA, family="gaussian", seed=1)
    found = plain.predict_draws({"x": [1, 2]}, kind="sigma")
    np.testing.assert_allclose(found, np.tile(plain.draws()[["sigma"]], 2))


def test_effects(fit, draws):
    slope = fit.effects_draws("z", kind="sigma")[:, 0]
    np.testing.assert_allclose(slope, draws["sigma~z"] * sigma(draws).mean(axis=1), rtol=1e-6)
    ratio = fit.effects_draws("z", kind="sigma", values=[0, 1], contrast="ratio")[:, 0]
    np.testing.assert_allclose(ratio, np.exp(draws["sigma~z"]))
    assert len(fit.effects("g", kind="sigma")) == 7
    assert fit.effects("z", kind="sigma").attrs["groups"] == "sigma~(1 | g) as fitted"
    with pytest.raises(InputError, match="kind='sigma'"):
        fit.effects("z")
    with pytest.raises(InputError, match="kind='mean'"):
        fit.effects("x", kind="sigma")


def test_criteria(fit, draws):
    log_likelihood = stats.norm.logpdf(DATA.y, mean(draws), sigma(draws))
    exported = fit.to_arviz(log_likelihood=True).log_likelihood["y"].to_numpy()
    np.testing.assert_allclose(exported.reshape(log_likelihood.shape), log_likelihood)
    raw = np.log(len(draws)) - special.logsumexp(-log_likelihood, axis=0)
    assert fit.loo().elpd == pytest.approx(raw.sum(), abs=0.3)
    assert fit.dic().dic - fit.dic().p == pytest.approx(-2 * log_likelihood.sum(axis=1).mean())
    explained = mean(draws).var(axis=1, ddof=1)
    r2 = explained / (explained + np.mean(sigma(draws) ** 2, axis=1))
    assert fit.r2()["mean"] == pytest.approx(r2.mean())
    with pytest.raises(InputError, match="one formula"):
        fit.mle()


def test_checks_and_comparisons_prefer_the_right_spread(fit):
    plain = fit_glm("y ~ x", DATA, family="gaussian", seed=1)
    assert fit.check()["p_value"].between(0.005, 0.995).all()
    assert plain.check().loc["residual kurtosis", "p_value"] < 0.005
    assert stanglm.compare({"plain": plain, "right": fit}, "kfold").index[0] == "right"


@pytest.mark.parametrize("family", ["gaussian", "gamma", "negative_binomial"])
@pytest.mark.parametrize("in_mean", [False, True])
def test_held_out_effects_on_a_spread_are_integrated(family, in_mean):
    data = pd.DataFrame({"y": [1, 2, 6, 3, 3, 4, 9, 1], "g": list("aaabbbcc")})
    name, sds = find_family(family, None).further[0].name, (0.6 * in_mean, 0.8)
    formulas = ["y ~ 1" + " + (1 | g)" * in_mean, f"{name} ~ (1 | g)"]
    model = model_of(formulas, data, family=family)
    known = {"Intercept": 1.2, "sd(1|g)": sds[0], f"{name}~sd(1|g)": sds[1]}
    values = np.tile([known.get(each, 0.0) for each in model.layout.names], (1, 4000, 1))
    posterior = Posterior(design_of(formulas, data, family), model, values, data)
    found = kfold.kfold(posterior, lambda *_: (values, []), 3, "g", None, 0).elpd_i

    grid = np.linspace(-7, 7, 401)
    eta, spread = 1.2 + sds[0] * grid[:, None], np.exp(sds[1] * grid)
    density = {
        "gaussian": stats.norm(eta, spread).logpdf,
        "gamma": stats.gamma(1 / spread, scale=np.exp(eta) * spread).logpdf,
        "negative_binomial": stats.nbinom(1 / spread, 1 / (1 + spread * np.exp(eta))).logpmf,
    }[family]
    weights = np.outer(*[special.softmax(-(grid**2) / 2)] * 2)
    for _, rows in data.groupby("g"):
        expected = special.logsumexp(sum(map(density, rows.y)), b=weights)
        assert found[rows.index].sum() == pytest.approx(expected, abs=0.05 if in_mean else 2e-3)


def test_plots(fit):
    axes = fit.plot_predictions("z", kind="sigma").axes[0]
    z, median = axes.lines[0].get_data()
    expected = np.median(fit.predict_draws(DATA.assign(z=z[-1]), kind="sigma").mean(axis=1))
    assert (axes.get_ylabel(), median[-1]) == ("sigma", pytest.approx(expected))
    labels = [label.get_text() for label in fit.plot_forest().axes[0].get_yticklabels()]
    assert labels == ["x", "sigma~z", "sigma~sd(1|g)"]
    assert len(fit.plot_forest("sigma~1|g").axes[0].get_yticks()) == 8
    assert len(fit.plot_posterior(prior=True).axes) == 5
    assert fit.plot_trace("sigma ~ z").axes[0].get_title() == "sigma~z"
    plt.close("all")


def test_the_prior_alone():
    before = fit_glm(FORMULAS, DATA, family="gaussian", prior_only=True, seed=1)
    level = by_chain(before, "sigma~Intercept") + by_chain(before, "sigma~z") * DATA.z.mean()
    assert_distribution(np.exp(level), stats.expon(scale=DATA.y.std()))
    assert_distribution(by_chain(before, "sigma~z"), stats.norm(0, 2.5 / DATA.z.std()))


def test_a_saved_fit(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    again = stanglm.load(tmp_path / "fit.nc")
    assert str(again) == str(fit)
    for kind in ("sigma", "outcome"):
        assert again.predict(DATA[:5], kind=kind).equals(fit.predict(DATA[:5], kind=kind))

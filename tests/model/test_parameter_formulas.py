"""A formula for sigma or the dispersion, against JAGS, glmmTMB and quadrature."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import stanglm
from stanglm import Exponential, Flat, InputError, Normal, fit_glm, fit_map
from stanglm.precondition.mixture import find_modes
from tests.support import (
    CLASSICAL,
    METHODS,
    assert_alike,
    assert_moments,
    by_chain,
    model_of,
    reference,
    simulated,
    table,
    with_outlier,
    z_of_mean,
)

UNIT = Normal(0, 1)
CARS = table("datasets", "cars")
POSTERIORS = {
    "cars": ("datasets", ["dist ~ speed", "sigma ~ speed"], "gaussian", None),
    "sleepstudy": (
        "lme4",
        ["Reaction ~ Days + (1 | Subject)", "sigma ~ Days + (1 | Subject)"],
        "gaussian",
        {"Intercept": Normal(250, 100), "Days": Normal(0, 20), "sd(1|Subject)": Exponential(0.02)}
        | {"sigma~Intercept": Normal(3, 1), "sigma ~ Days": UNIT},
    ),
    "quine": (
        "MASS",
        ["Days ~ Eth", "dispersion ~ Sex"],
        "negative_binomial",
        {
            "Intercept": Normal(3, 1),
            "*": UNIT,
            "dispersion~Intercept": UNIT,
            "dispersion~Sex": UNIT,
        },
    ),
    "airquality": (
        "datasets",
        ["Wind ~ I(Temp - 78)", "dispersion ~ (1 | Month)"],
        "gamma",
        {"Intercept": Normal(2, 1), "*": UNIT, "dispersion~Intercept": Normal(-2, 1)},
    ),
}
MAXIMA = {name: POSTERIORS[name][1] for name in ("cars", "quine")}
MAXIMA["airquality"] = ["Wind ~ I(Temp - 78)", "dispersion ~ I(Temp - 78)"]
with_a_spread = pytest.mark.parametrize(
    "family", [family for family in CLASSICAL if family.further], ids=lambda family: family.name
)


def flat(formulas, data, family):
    return dict.fromkeys(model_of(formulas, data, family=family).layout.names, Flat())


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", POSTERIORS)
def test_against_jags(name, method):
    package, formulas, family, prior = POSTERIORS[name]
    fit = fit_glm(formulas, table(package, name), prior, family=family, method=method, seed=1)
    for parameter, r in reference("spreads")["posteriors"][name].items():
        assert_moments(by_chain(fit, parameter), r["mean"], r["sd"], r["mcse_mean"], r["mcse_sd"])


@pytest.mark.parametrize("name", MAXIMA)
def test_the_map_under_flat_priors_is_glmmtmbs_estimate(name):
    (package, _, family, _), expected = POSTERIORS[name], reference("spreads")["maxima"][name]
    model = MAXIMA[name], table(package, name)
    fit = fit_map(*model, flat(*model, family), family=family)
    assert (np.abs(fit.params - expected["estimate"]) < 1e-3 * np.array(expected["se"])).all()
    np.testing.assert_allclose(np.diag(fit.cov) ** 0.5, expected["se"], rtol=1e-3)
    assert fit.log_density == pytest.approx(expected["log_likelihood"], abs=1e-4)


@with_a_spread
@pytest.mark.parametrize("terms", ["x", "0 + x", "x + (1 | g)"])
def test_an_intercept_alone_is_the_model_without_a_formula(family, terms):
    name, power = family.further[0].name, family.further[0].power
    data, options = simulated(family), {"family": family.name}
    plain = model_of(f"y ~ {terms}", data, **options)
    stated = model_of([f"y ~ {terms}", f"{name} ~ 1"], data, **options)
    values = np.random.default_rng(0).normal(0, 0.5, (5, len(plain.layout.names)))
    same = values.copy()
    same[:, plain.layout.names.index(name)] *= power
    difference = plain.log_density(plain.layout.split(values))
    difference -= stated.log_density(stated.layout.split(same))
    assert np.ptp(difference) < 1e-8


@pytest.mark.filterwarnings("ignore:The prior, more")
@pytest.mark.parametrize("outlier", [12.5, 13.8])
def test_the_search_for_modes_covers_a_level(outlier):
    data, formula = with_outlier(outlier), "y ~ 1 + (1 | g)"
    plain, stated = (
        fit_glm(f, data, family="gaussian", seed=1) for f in (formula, [formula, "sigma ~ 1"])
    )
    share = (plain.draws()["sd(1|g)"] > 0.5).mean()
    assert abs((stated.draws()["sd(1|g)"] > 0.5).mean() - share) < 4 * np.sqrt(0.5 / 1000)


@pytest.mark.filterwarnings("ignore:The prior, more")
@pytest.mark.parametrize("method", ["nuts", "mh"])
@pytest.mark.parametrize("far", [[0, 12], [0, 17.6], [0, 25], [12, 25], [17.6, 17.6]])
def test_one_levels_sigma_may_excuse_a_prior(far, method):
    """Each level has a mean and a sigma of its own, so its posterior is one of two dimensions."""
    noise = np.random.default_rng(0).normal(0, 0.1, (2, 30))
    data = {"f": np.repeat(["a", "b"], 30), "y": (np.c_[far] + noise).ravel()}
    prior = {"f": UNIT, "sigma~f": Normal(0, 3)}
    fit = fit_glm(
        ["y ~ 0 + f", "sigma ~ 0 + f"], data, prior, family="gaussian", method=method, seed=1
    )
    assert fit.diagnostics.ok
    log_sigma = np.linspace(-5, 6, 4000)
    for level, y in zip("ab", data["y"].reshape(2, -1), strict=True):
        variance = np.exp(2 * log_sigma)
        of_mean = 1 + variance / 30
        log_density = -29 * log_sigma - 15 * y.var() / variance - log_sigma**2 / 18
        mass = special.softmax(log_density - np.log(of_mean) / 2 - y.mean() ** 2 / of_mean / 2)
        for p in (0.1, 0.5, 0.9):
            cut = np.interp(p, mass.cumsum(), log_sigma)
            assert z_of_mean(by_chain(fit, f"sigma~f[{level}]") < cut, p) < 4


@with_a_spread
def test_the_cross_check(family):
    formulas = ["y ~ x + offset(log(t))", f"{family.further[0].name} ~ z"]
    data = simulated(family, 400)
    assert_alike(fit_glm(formulas, data, family=family.name, freq_weights="w", seed=1).crosscheck())


def test_small_groups_in_both_formulas():
    rng = np.random.default_rng(0)
    g = np.repeat(np.arange(60), rng.integers(1, 8, 60))
    y = rng.normal(np.take(rng.normal(size=60), g), np.take(rng.lognormal(0, 0.4, 60), g))
    fit = fit_glm(["y ~ (1 | g)", "sigma ~ (1 | g)"], {"y": y, "g": g}, family="gaussian", seed=1)
    assert fit.diagnostics.ok
    assert fit.summary().loc["sigma~sd(1|g)", "upper"] < 1


@pytest.mark.parametrize(
    ("terms", "rows"), [("z + (1 + z | g)", 80), ("bs(z, df=5)", 200), ("z + x", 15)]
)
@pytest.mark.parametrize("seed", range(8))
def test_noise_is_not_taken_for_an_exact_fit(terms, rows, seed):
    data = pd.DataFrame(np.random.default_rng(seed).normal(size=(3, rows)).T, columns=list("xzy"))
    model = model_of(
        ["y ~ x", f"sigma ~ {terms}"], data.assign(g=data.index // 10), None, "gaussian"
    )
    centre = find_modes(model).modes[0].centre
    assert abs(np.median(model.linear(centre, model.observed)[1])) < 0.7  # the true log is 0


@pytest.mark.parametrize("family", ["gaussian", "gamma"])
@pytest.mark.parametrize(
    ("terms", "fit"), [("C(g)", fit_glm), ("C(g)", fit_map), ("(1 | g)", fit_glm)]
)
@pytest.mark.parametrize("seed", range(4))
def test_a_group_of_ties_is_refused(family, terms, fit, seed):
    g = np.arange(48) // 6
    data = {"g": g, "y": np.where(g, np.random.default_rng(seed).gamma(9, 0.3, 48), 2.5)}
    formulas = [f"y ~ {terms}", f"{'sigma' if family == 'gaussian' else 'dispersion'} ~ {terms}"]
    with pytest.raises(InputError, match=r"exactly where it is 2\.5"):
        fit(formulas, data, family=family)


def test_the_default_ignores_origin_and_units():
    moved = CARS.assign(dist=1000 * CARS.dist + 5e4, speed=CARS.speed / 100 + 2000)
    near, far = (fit_map(MAXIMA["cars"], data, family="gaussian") for data in (CARS, moved))
    np.testing.assert_allclose(far.predict(kind="sigma"), 1000 * near.predict(kind="sigma"), 1e-5)


@pytest.mark.parametrize("prior", ["informative", UNIT, {"*": UNIT}])
def test_presets_and_the_star_reach_the_first_formula_only(prior):
    rows = pd.DataFrame(model_of(MAXIMA["cars"], CARS, prior, "gaussian").prior_rows)
    assert list(rows.source == "default")[1:] == [False, True, True]


@pytest.mark.parametrize(
    ("formulas", "family", "prior", "message"),
    [
        (["dist ~ 1", "dispersion ~ speed"], "gaussian", None, "'dispersion' is no.*are: 'sigma'"),
        (["dist ~ 1", "sigma ~ speed"], "poisson", None, "'sigma' is no.*are: none"),
        (["dist ~ 1", "sigma ~ 1", "sigma ~ speed"], "gaussian", None, "two formulas.*'sigma'"),
        (["dist ~ 1", "dist ~ speed"], "gaussian", None, "'dist' is no.*are: 'sigma'"),
        (["sigma ~ speed", "dist ~ 1"], "gaussian", None, "cannot come first"),
        (["dist ~ 1", "sigma ~ dist"], "gaussian", None, "also a predictor"),
        (["dist ~ 1", "sigma ~ sped"], "gaussian", None, "no column 'sped'"),
        (["dist ~ 1", 3], "gaussian", None, "must be text"),
        (["dist ~ 1", "sigma ~ 0"], "gaussian", None, "'sigma ~ 0' has no coefficient"),
        ([], "gaussian", None, "must be text"),
        (["dist ~ 1", "sigma ~ 1"], "gaussian", {"sigma": UNIT}, "names are.*sigma~Intercept"),
        (["dist ~ C(speed)", "sigma ~ C(speed)"], "gaussian", None, "one value of the response"),
    ],
)
def test_errors(formulas, family, prior, message):
    with pytest.raises(InputError, match=message):
        fit_glm(formulas, CARS, prior, family=family)


@pytest.mark.parametrize("fit", [fit_glm, fit_map])
@pytest.mark.parametrize("poisson", ["a", "b", "ab"])
def test_a_flat_prior_on_a_dispersion_that_may_be_zero_is_refused(fit, poisson):
    counts = {f: [2, 3, 3, 4] * 10 if f in poisson else [0, 0, 1, 11] * 10 for f in "ab"}
    data = pd.DataFrame(counts).melt(var_name="f", value_name="y")
    model = ["y ~ 1", "dispersion ~ f"], data
    with pytest.raises(InputError, match="dispersion of 0"):
        fit(*model, flat(*model, "negative_binomial"), family="negative_binomial")


def test_rows_and_columns_of_the_second_formula_are_checked():
    data = CARS.assign(z=CARS.speed.where(CARS.index > 2), twice=2 * CARS.speed)
    with pytest.warns(stanglm.StanGLMWarning, match="Dropped 3 of 50 rows"):
        assert fit_glm(["dist ~ speed", "sigma ~ z"], data, family="gaussian", seed=1).n_obs == 47
    with pytest.warns(stanglm.StanGLMWarning, match="'sigma~speed', 'sigma~twice' apart"):
        fit_glm(["dist ~ speed", "sigma ~ speed + twice"], data, family="gaussian", seed=1)

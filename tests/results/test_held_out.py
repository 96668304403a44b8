"""Group effects that no training row informs are integrated, in kfold() and in loo()."""

import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from scipy import integrate, linalg, special, stats

from stanglm import InputError, compare, fit_glm
from stanglm.errors import SamplingWarning
from stanglm.families import find_family
from stanglm.families.binomial import Binomial
from stanglm.results.checking import criteria, kfold
from stanglm.results.posterior import Posterior
from tests.support import (
    arguments,
    design_of,
    every_classical_family,
    model_of,
    outcomes,
    simulated,
)

GAUSSIAN = find_family("gaussian", None)


def known(formula, data, family, parameters, draws=2000, **options):
    """A posterior that is sure of the parameters, which are 0 unless named."""
    model = model_of(formula, data, **arguments(family), **options)
    assert set(parameters) <= {*model.layout.names, "sigma", "dispersion"}
    point = [parameters.get(name, 0.0) for name in model.layout.names]
    design = design_of(formula, data, family.name, **options)
    return Posterior(design, model, np.tile(point, (1, draws, 1)), pd.DataFrame(data))


def folded(posterior, k, by=None, seed=0):
    return kfold.kfold(posterior, lambda *_: (posterior.values, []), k, by, None, seed)


def log_likelihood(family, rows, eta):
    """Of all copies of the rows, at a dispersion or sigma of 0.3."""
    y, trials, copies = (rows[name].to_numpy(float) for name in ("y", "n", "w"))
    return family.log_likelihood(outcomes(y, trials), [eta, np.log([0.3])]) @ copies


def counted(family, data):
    """The data with trials n where the family has them, and the options that name the counts."""
    if not isinstance(family, Binomial):
        return data.assign(n=1), {"freq_weights": "w"}
    y = data.y * 3 + data.z.abs().clip(0, 2)
    return data.assign(n=5, y=y), {"freq_weights": "w", "trials": "n"}


def log_quad(log_integrand, sd):
    """Over a normal effect."""
    grid = np.linspace(-16, 16, 8001) * sd
    heights = log_integrand(grid[:, None]) + stats.norm.logpdf(grid, 0, sd)
    low, high = grid[heights > heights.max() - 30][[0, -1]] + np.array([-sd, sd]) / 250

    def density(u):
        return np.exp(log_integrand(np.array([[u]]))[0] - (u / sd) ** 2 / 2 - heights.max())

    area = integrate.quad(density, low, high, points=[grid[heights.argmax()]], limit=200)[0]
    return heights.max() + np.log(area / sd / np.sqrt(2 * np.pi))


def totals(result, data, by):
    return (result.elpd_i * data.w).groupby(data[by]).sum()


def assert_within_noise(posterior, data, by, expected):
    runs = np.array([totals(folded(posterior, 2, by, seed), data, by) for seed in range(16)])
    error = runs.std(axis=0, ddof=1) / 4
    assert (error < 0.01).all()
    assert (np.abs(runs.mean(axis=0) - expected) < 5 * error + 1e-4).all()


@pytest.fixture
def refits(monkeypatch):
    """The rows and draws of each refit."""
    seen, original = [], kfold.kfold

    def recording(posterior, refit, *rest):
        def run(model, seed):
            values, problems = refit(model, seed)
            draws = pd.DataFrame(values.reshape(-1, values.shape[2]), columns=model.layout.names)
            seen.append((model.response.y, draws))
            return values, problems

        return original(posterior, run, *rest)

    monkeypatch.setattr(kfold, "kfold", recording)
    return seen


def test_groups_far_apart_against_the_closed_form(refits):
    rng, g = np.random.default_rng(0), np.repeat(range(12), 50)
    data = pd.DataFrame({"g": g, "y": rng.normal(0, 50, 12)[g] + rng.normal(0, 0.1, 600), "w": 1})
    result = fit_glm("y ~ 1 + (1|g)", data, family="gaussian", seed=1).kfold(4, by="g")
    expected = np.empty(12)
    for kept, draws in refits:
        sigma, sd = draws["sigma"], draws["sd(1|g)"]
        for group, y in data.y[~data.y.isin(kept)].groupby(data.g):
            within = -49 * np.log(sigma * np.sqrt(2 * np.pi)) - 49 * y.var() / (2 * sigma**2)
            mean = stats.norm.logpdf(y.mean(), draws["Intercept"], np.hypot(sd, sigma / 50**0.5))
            expected[group] = special.logsumexp(within + mean - np.log(50) / 2, b=1 / len(draws))
    np.testing.assert_allclose(totals(result, data, "g"), expected, atol=1e-6)
    assert result.elpd == pytest.approx(430, abs=2 * result.se)
    assert result.se == pytest.approx(expected.std(ddof=1) * np.sqrt(12))
    assert 0 < result.p < 10  # three parameters are not integrated


def test_areas_of_one_large_count(refits):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"area": range(30), "y": rng.poisson(1e5 * np.exp(rng.normal(size=30)))})
    fit = fit_glm("y ~ 1 + (1|area)", data, family="poisson", seed=1)

    def limit(y, draws):
        """So large a count shows its mean, to a part in 100,000 of the density."""
        return stats.lognorm.logpdf(y, draws["sd(1|area)"], scale=np.exp(draws["Intercept"]))

    result = fit.kfold(5)
    for kept, draws in refits:
        for row, y in data.y[~data.y.isin(kept)].items():
            expected = special.logsumexp(limit(y, draws), b=1 / len(draws))
            assert result.elpd_i[row] == pytest.approx(expected, abs=1e-3)
    each = np.array([limit(y, fit.draws()) for y in data.y])
    expected = special.logsumexp(array_stats.psislw(each)[0] + each, axis=1)
    left_out = fit.loo()
    np.testing.assert_allclose(left_out.elpd_i, expected, atol=1e-3)
    assert 0 < left_out.p < 5


@every_classical_family
@pytest.mark.parametrize("sd", [0.01, 1, 6])
def test_one_effect_against_quadrature_while_a_crossed_one_is_kept(family, sd):
    data, options = counted(family, simulated(family, 80, group_sd=1))
    effects = np.linspace(-1, 1, 5)
    parameters = {"x": 0.4, "sigma": 0.3, "dispersion": 0.3, "sd(1|g)": sd, "sd(1|h)": 1}
    parameters |= {f"1|h[{h}]": effect for h, effect in enumerate(effects)} | {"1|g[3]": 2}
    formula = "y ~ x + offset(log(t)) + (1|g) + (1|h)"
    result = folded(known(formula, data, family, parameters, 10, **options), 8, "g")
    for g, rows in data.groupby("g"):
        eta = (0.4 * rows.x + np.log(rows.t) + effects[rows.h]).to_numpy()
        expected = log_quad(lambda u, rows=rows, eta=eta: log_likelihood(family, rows, eta + u), sd)
        assert totals(result, data, "g")[g] == pytest.approx(expected, abs=1e-3)


@every_classical_family
def test_correlated_slopes_against_a_grid(family):
    data, options = counted(family, simulated(family, 30, group_sd=0.5))
    data = data[data.g < 4]
    parameters = {"sigma": 0.3, "dispersion": 0.3, "sd(1|g)": 1, "sd(x|g)": 0.5, "cor(1,x|g)": -0.6}
    axis = np.linspace(-6, 6, 601)
    u = np.stack(np.meshgrid(axis, axis / 2), axis=2).reshape(-1, 2)
    weight = stats.multivariate_normal.pdf(u, cov=[[1, -0.3], [-0.3, 0.25]]) * 0.02 * 0.01
    expected = [
        special.logsumexp(log_likelihood(family, r, u[:, :1] + u[:, 1:] * r.x.to_numpy()), b=weight)
        for _, r in data.groupby("g")
    ]
    posterior = known("y ~ 1 + (1 + x|g)", data, family, parameters, 500, **options)
    assert_within_noise(posterior, data, "g", expected)


@every_classical_family
def test_many_nested_effects_against_a_grid(family):
    data, options = counted(family, simulated(family, 120, group_sd=0.5))
    data = data.assign(g=data.g % 2, part=data.index // 2)
    parameters = {"sigma": 0.3, "dispersion": 0.3, "sd(1|g)": 1, "sd(1|g:part)": 1.5}
    grid, expected = np.linspace(-8, 8, 801), []
    kernel = stats.norm.pdf(grid[:, None], grid, 1.5) * 0.02
    for _, rows in data.groupby("g"):
        parts = [
            log_likelihood(family, r, np.tile(grid[:, None], len(r)))
            for _, r in rows.groupby("part")
        ]
        given_g = sum(np.log(kernel @ np.exp(part)) for part in parts)
        expected.append(special.logsumexp(given_g, b=stats.norm.pdf(grid) * 0.02))
    posterior = known("y ~ 1 + (1|g/part)", data, family, parameters, 100, **options)
    assert_within_noise(posterior, data, "g", expected)


def test_crossed_effects_that_are_held_out_together_against_the_closed_form():
    data = simulated(GAUSSIAN, 90, group_sd=1)
    data = data.assign(site=data.index % 3, w=1)
    data = data.assign(g=data.g + 10 * data.site, h=data.h + 10 * data.site)
    parameters = {"sigma": 0.2, "sd(1|g)": 2, "sd(x|g)": 1, "sd(1|h)": 3, "sd(z|h)": 0.5}
    posterior = known(
        "y ~ 1 + (1 + x|g) + (1 + z||h)", data, GAUSSIAN, parameters | {"cor(1,x|g)": 0.5}, 10
    )
    scores = totals(folded(posterior, 3, "site"), data, "site")
    for site, rows in data.groupby("site"):
        x, z, g, h = (rows[name].to_numpy()[:, None] for name in "xzgh")
        covariance = (g == g.T) * (4 + x + x.T + x * x.T) + (h == h.T) * (9 + z * z.T / 4)
        expected = stats.multivariate_normal.logpdf(rows.y, cov=covariance + 0.04 * np.eye(30))
        assert scores[site] == pytest.approx(expected)


@every_classical_family
def test_loo_integrates_the_effects_of_one_row_and_one_copy(family):
    data, options = counted(family, simulated(family, 12))
    labels = [0, 0, *range(1, 11)]
    data = data.assign(g=labels, row=labels, w=[1, 1, 2, *[1] * 9])
    parameters = {"sigma": 0.3, "dispersion": 0.3, "sd(1|g)": 3, "sd(x|g)": 1, "cor(1,x|g)": 0.5}
    formula = "y ~ 1 + (1 + x|g) + (1|row)"
    data.loc[1, "x"] = data.x[0]
    result = criteria.loo(
        known(formula, data, family, parameters | {"sd(1|row)": 2}, 100, **options)
    )
    for i, x in data.x.items():
        row = data.loc[[i]].assign(w=1)
        expected = log_likelihood(family, row, np.zeros(1))
        if i > 2:
            sd = np.sqrt(9 + 3 * x + x**2 + 4)
            expected = log_quad(lambda u, row=row: log_likelihood(family, row, u), sd)
        assert result.elpd_i[i] == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("bar", ["|", "||"])
def test_a_slope_that_rests_on_one_row_is_integrated_given_the_intercept(bar):
    """Each group's first two rows fix its intercept, and only the third has a slope."""
    rng, correlation = np.random.default_rng(0), 0.6 * (bar == "|")
    data = pd.DataFrame({"g": np.repeat(range(4), 3), "x": [0, 0, 1] * 4, "y": rng.normal(size=12)})
    intercepts = data.y[::3].to_numpy()
    parameters = {"sigma": 0.01, "sd(1|g)": 1, "sd(x|g)": 2, "x|g[1]": 5}
    parameters |= {f"1|g[{g}]": value for g, value in enumerate(intercepts)}
    parameters |= {"cor(1,x|g)": correlation} if correlation else {}
    posterior = known(f"y ~ 1 + (1 + x {bar} g)", data, GAUSSIAN, parameters, 100)
    sd = np.hypot(2 * np.sqrt(1 - correlation**2), 0.01)
    expected = stats.norm.logpdf(data.y[2::3], intercepts * (1 + 2 * correlation), sd)
    for result in (criteria.loo(posterior), folded(posterior, 12)):
        np.testing.assert_allclose(result.elpd_i[2::3], expected)


def test_se_does_not_depend_on_the_units_of_the_response():
    data, errors = simulated(GAUSSIAN, group_sd=1), []
    for unit in (1, 1000):
        parameters = {"sigma": unit, "sd(1|g)": unit}
        posterior = known("y ~ 1 + (1|g)", data.assign(y=data.y * unit), GAUSSIAN, parameters, 10)
        errors.append(folded(posterior, 4, "g").se)
    assert errors[0] == pytest.approx(errors[1])


def test_compare_counts_rows_that_either_fit_scored_together_as_one():
    rng, g = np.random.default_rng(0), np.repeat(range(20), 2)
    data = pd.DataFrame({"g": g, "y": rng.normal(size=20)[g] + rng.normal(0, 0.2, 40)})
    posteriors = {
        "pooled": known("y ~ 1", data, GAUSSIAN, {"sigma": 1}, 10),
        "grouped": known("y ~ 1 + (1|g)", data, GAUSSIAN, {"sigma": 0.2, "sd(1|g)": 1}, 10),
    }
    table = criteria.ranking({n: folded(p, 4, "g") for n, p in posteriors.items()}, np.ones(40))
    pairs = data.y.to_numpy().reshape(20, 2)
    together = stats.multivariate_normal.logpdf(pairs, cov=linalg.toeplitz([1.04, 1]))
    differences = stats.norm.logpdf(pairs).sum(axis=1) - together
    assert table.loc["pooled", ["elpd_diff", "se_diff"]].tolist() == pytest.approx(
        [differences.sum(), differences.std(ddof=1) * np.sqrt(20)]
    )


@pytest.mark.parametrize("criterion", ["loo", "kfold"])
def test_an_effect_for_each_row_ties_with_the_negative_binomial(criterion):
    """With little spread, a lognormal mean and a gamma one are all but the same model."""
    rng = np.random.default_rng(0)
    data = {"y": rng.poisson(1e8 * np.exp(rng.normal(0, 0.05, 40))), "row": range(40)}
    fits = {
        "lognormal": fit_glm("y ~ 1 + (1|row)", data, family="poisson", seed=1),
        "gamma": fit_glm("y ~ 1", data, family="negative_binomial", seed=1),
    }
    table = compare(fits, criterion)
    assert table["elpd_diff"].min() > -0.5
    assert table["p"].between(0, 4).all()  # each has two parameters


def test_a_score_that_rests_on_few_draws_warns():
    fit = fit_glm("y ~ 1", {"y": [*np.linspace(-1, 1, 12), 30]}, family="gaussian", seed=1)
    with pytest.warns(SamplingWarning, match="1 of 13 rows, at index 12, rest on"):
        fit.kfold(3)


def test_a_row_whose_mean_overflows_is_an_error():
    data = {"x": [0, 1, 2, 5000], "y": [1, 2, 7, 3]}
    with pytest.raises(InputError, match="index 3 cannot be scored"):
        folded(known("y ~ x", data, find_family("poisson", None), {"x": 1}), 4)

"""Summaries, predictions and effects, against computations from the draws."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import special, stats

import stanglm
from stanglm import InputError, Normal, StanGLMWarning, fit_glm, fit_map
from stanglm.families import find_family
from tests.support import arguments, every_classical_family, simulated, z_of_mean

CRABS = stanglm.datasets.crabs()
COUNTS = simulated(find_family("poisson", None), 300, group_sd=0.5)
BINARY = simulated(find_family("binomial", None), 400, group_sd=0.7).assign(
    b=lambda d: d.z > 0, d=lambda d: d.t - 1
)


@cache
def counts(terms):
    return fit_glm(f"y ~ {terms}", COUNTS, family="poisson", seed=1)


@cache
def binary(terms):
    return fit_glm(f"y ~ {terms}", BINARY, freq_weights="w", seed=1)


def assert_estimates(table, draws, prob=0.95):
    lower, median, upper = np.quantile(draws, [(1 - prob) / 2, 0.5, (1 + prob) / 2], axis=0)
    expected = [np.mean(draws, axis=0), median, np.std(draws, axis=0, ddof=1), lower, upper]
    np.testing.assert_allclose(table[["mean", "median", "sd", "lower", "upper"]].T, expected)


def test_summary():
    fit = counts("x + (1 | g)")
    draws, table = fit.draws(group_effects=True), fit.summary(0.8, group_effects=True)
    assert list(table.columns[5:]) == ["p_increase", "mcse_mean", "ess_bulk", "ess_tail", "r_hat"]
    assert list(fit.summary().index) == ["Intercept", "x", "sd(1|g)"]
    assert draws.index.names == ["chain", "draw"]
    assert_estimates(table, draws, 0.8)
    np.testing.assert_allclose(table["p_increase"], (draws > 0).mean())
    ratios = fit.summary(exponentiate=True)
    assert_estimates(ratios[:2], np.exp(draws[["Intercept", "x"]]))
    assert_estimates(ratios[2:], draws[["sd(1|g)"]])
    with pytest.raises(InputError, match="prob"):
        fit.summary(95)


def test_the_container_works_with_the_installed_arviz():
    import arviz
    from arviz_stats.base import array_stats

    fit = counts("x + (1 | g)")
    container = fit.to_arviz(log_likelihood=True, posterior_predictive=True)
    theirs = arviz.summary(container, var_names="coefficients", round_to="none")
    np.testing.assert_allclose(
        theirs[["mean", "ess_bulk", "r_hat"]], fit.summary()[["mean", "ess_bulk", "r_hat"]][:2]
    )
    tail = array_stats.ess(
        container.posterior["coefficients"].values[..., 1], method="tail", prob=(0.05, 0.95)
    )
    assert fit.summary().loc["x", "ess_tail"] == pytest.approx(float(tail))
    assert container.posterior_predictive["y"].shape == (4, 1000, 300)
    expected = stats.poisson.logpmf(COUNTS.y, fit.predict_draws())
    np.testing.assert_allclose(container.log_likelihood["y"].values.reshape(4000, -1), expected)


def test_predictions_by_hand():
    fit = counts("x + offset(log(t)) + (x | g) + (1 | h)")
    draws, row = fit.draws(group_effects=True), pd.DataFrame({"x": [2.0], "t": 3, "g": 4, "h": 1})
    fixed = draws["Intercept"] + 2 * draws["x"] + np.log(3)
    fitted = fixed + draws["1|g[4]"] + 2 * draws["x|g[4]"] + draws["1|h[1]"]
    sd_1, sd_x = draws["sd(1|g)"], draws["sd(x|g)"]
    variance = sd_1**2 + 4 * sd_x**2 + 4 * draws["cor(1,x|g)"] * sd_1 * sd_x + draws["sd(1|h)"] ** 2
    np.testing.assert_allclose(fit.predict_draws(row, kind="linear")[:, 0], fitted)
    np.testing.assert_allclose(
        fit.predict_draws(row[["x", "t"]], groups="zero")[:, 0], np.exp(fixed)
    )
    np.testing.assert_allclose(
        fit.predict_draws(row[["x", "t"]], groups="marginal")[:, 0], np.exp(fixed + variance / 2)
    )
    assert_estimates(fit.predict(prob=0.5), fit.predict_draws(), 0.5)
    unseen = fit.predict_draws(row.assign(g=99, h=99), kind="linear", new_groups="sample")[:, 0]
    assert stats.kstest((unseen - fixed) / np.sqrt(variance), "norm").pvalue > 1e-4


@every_classical_family
@pytest.mark.parametrize("groups", ["fitted", "marginal"])
def test_outcomes_average_to_the_mean(family, groups):
    data = simulated(family, group_sd=0.3)
    fit = fit_glm("y ~ x + (1 | g)", data, seed=1, **arguments(family))
    outcomes, means = (
        fit.predict_draws(data[:20], kind=kind, groups=groups) for kind in ("outcome", "mean")
    )
    assert z_of_mean((outcomes - means).mean(axis=1).reshape(4, -1), 0) < 4


def test_binomial_outcomes_use_the_new_trials():
    fit = fit_glm("y ~ 1", {"y": [4, 6], "n": [10, 10]}, trials="n", seed=1)
    outcome = fit.predict({"n": [1, 1000]}, kind="outcome")
    assert outcome["upper"].iloc[0] == 1
    assert outcome["mean"].iloc[1] == pytest.approx(1000 * fit.predict()["mean"].iloc[0], rel=0.01)


@pytest.mark.parametrize(
    "rows", [[7], [3, 1, 200], list(range(299, -1, -1))], ids=["one", "some", "reversed"]
)
def test_rows_get_the_values_that_they_get_in_the_full_data(rows):
    formula = "center(z) + scale(t) + bs(x, df=4) + f + C(h, Sum) + cr(w, df=2) + (1 | g)"
    fit = counts(formula)
    pd.testing.assert_frame_equal(fit.predict(COUNTS.iloc[rows]), fit.predict().iloc[rows])


def test_missing_values_keep_their_place():
    new = pd.DataFrame({"x": [1, np.nan, 3], "f": "a"}, index=[0, 0, 1])
    fit = counts("x + f")
    table = fit.predict(new)
    assert table.index.tolist() == [0, 0, 1]
    assert table.isna().all(axis=1).tolist() == [False, True, False]
    np.testing.assert_allclose(table.iloc[[0, 2]], fit.predict(new.dropna()))
    assert fit.predict(new[1:2]).isna().all().all()
    mode = fit_map("y ~ x + f", COUNTS, family="poisson")
    np.testing.assert_allclose(
        mode.predict(new), np.exp(mode.params["Intercept"] + mode.params["x"] * new.x)
    )


def test_levels_are_matched_by_label():
    fit, text = counts("x + f"), pd.DataFrame({"x": 1, "f": ["c", "a"]})
    reordered = text.assign(f=pd.Categorical(text.f, categories=["c", "z", "a"]))
    pd.testing.assert_frame_equal(fit.predict(text), fit.predict(reordered))
    with pytest.raises(InputError, match="'f' has 'z'"):
        fit.predict({"x": [1], "f": ["z"]})
    with pytest.raises(InputError, match="no column 'f'"):
        fit.predict({"x": [1]})


def test_a_spline_stops_at_its_range():
    fit = counts("bs(x, df=4)")
    with pytest.raises(
        InputError, match=f"from {COUNTS.x.min():g} to {COUNTS.x.max():g}, not at 99"
    ):
        fit.predict({"x": [99]})
    assert fit.predict({"x": [np.nan]}).isna().all().all()
    assert np.isfinite(fit.effects("x", data={"x": [COUNTS.x.min(), COUNTS.x.max()]})).all().all()


def test_unseen_groups():
    fit = fit_glm(
        "y ~ (1 | g)",
        COUNTS.assign(g=COUNTS.h.map({0: 1, 1: 2}).fillna(10).astype(int)),
        family="poisson",
        seed=1,
    )
    for spelling in (10.0, "10", " 10"):
        pd.testing.assert_frame_equal(
            fit.predict({"g": [spelling]}, new_groups="sample"), fit.predict({"g": [10]})
        )
    with pytest.raises(InputError, match="look like the fitted groups '10'"):
        fit.predict({"g": ["10.0"]}, new_groups="sample")
    new = {"g": ["p", "p", "q"]}
    with pytest.raises(InputError, match=r"'p', 'q'.*new_groups=\"sample\""):
        fit.predict(new)
    p, same, q = fit.predict_draws(new, new_groups="sample", seed=5).T
    assert (p == same).all()
    assert (p != q).all()
    assert (fit.predict_draws(new, new_groups="sample", seed=5)[:, 0] == p).all()
    assert (fit.predict_draws(new, new_groups="sample", seed=6)[:, 0] != p).all()


@pytest.mark.parametrize("terms", ["offset(log(t))", "offset(log(t)) + (1 | g)"])
def test_offsets_apply_to_new_rows(terms):
    draws = counts(terms).predict_draws({"t": [1, 100], "g": [0, 0]})
    np.testing.assert_allclose(draws[:, 1] / draws[:, 0], 100)


def test_an_intercept_needs_no_columns():
    assert len(counts("1").predict(pd.DataFrame(index=["a", "b"]))) == 2


def test_a_huge_poisson_mean():
    fit = fit_glm(
        "y ~ 1",
        {"y": [0]},
        {"Intercept": Normal(25, 1e-6)},
        family="poisson",
        prior_only=True,
        seed=1,
    )
    for kind in ("mean", "outcome"):
        assert fit.predict(kind=kind)["mean"].item() == pytest.approx(7.2e10, rel=1e-3)


def average(fit, rows=BINARY, groups="fitted", **changes):
    return np.average(
        fit.predict_draws(rows.assign(**changes), groups=groups), axis=1, weights=rows.w
    )


@pytest.mark.parametrize("groups", ["fitted", "zero", "marginal"])
def test_effects_by_hand(groups):
    fit = binary("f * x + b + d + (1 | g)")
    a, b, c = (average(fit, groups=groups, f=level) for level in "abc")
    np.testing.assert_allclose(
        fit.effects_draws("f", groups=groups), np.column_stack([b - a, c - a]), atol=1e-12
    )
    ratios = fit.effects("f", contrast="ratio", groups=groups)
    assert list(ratios.index) == ["f: b / a", "f: c / a"]
    assert_estimates(ratios, np.column_stack([b / a, c / a]))
    assert ratios["p_increase"].iloc[0] == np.mean(b > a)


@pytest.mark.parametrize(
    ("name", "values", "pair"),
    [
        ("b", None, (False, True)),
        ("d", None, (0, 1)),
        ("x", [0, 2], (0, 2)),
        ("f", ["c", "a"], "ca"),
    ],
)
def test_contrasts(name, values, pair):
    fit = binary("f * x + b + d + (1 | g)")
    low, high = (average(fit, **{name: value}) for value in pair)
    np.testing.assert_allclose(fit.effects_draws(name, values=values)[:, 0], high - low, atol=1e-12)


def test_the_baseline_is_the_codings():
    assert list(binary("C(f, Treatment('b')) + C(h)").effects("f").index) == [
        "f: a - b",
        "f: c - b",
    ]
    assert len(binary("C(f, Treatment('b')) + C(h)").effects("h")) == 4


def test_a_slope_follows_the_column_everywhere():
    fit = binary("x * z + I(x**2) + offset(x / 2)")
    beta, p = fit.draws(), fit.predict_draws()
    inner = (
        beta[["x"]].to_numpy()
        + 0.5
        + np.outer(beta["x:z"], BINARY.z)
        + 2 * np.outer(beta["I(x ** 2)"], BINARY.x)
    )
    slopes = p * (1 - p) * inner
    np.testing.assert_allclose(
        fit.effects_draws("x")[:, 0], np.average(slopes, axis=1, weights=BINARY.w), atol=1e-7
    )
    split = fit.effects("x", by="f")  # not a column of the model
    for level in "abc":
        rows = (BINARY.f == level).to_numpy()
        expected = np.average(slopes[:, rows], axis=1, weights=BINARY.w[rows]).mean()
        assert split.loc[level, "mean"].item() == pytest.approx(expected, abs=1e-7)


def test_effects_over_other_rows():
    fit, rows = binary("f * x + b + d + (1 | g)"), BINARY[:30]
    expected = average(fit, rows, d=1) - average(fit, rows, d=0)
    gappy = pd.concat([rows, rows[:1].assign(x=np.nan)])
    with pytest.warns(StanGLMWarning, match="leaves out 1 rows"):
        np.testing.assert_allclose(fit.effects_draws("d", data=gappy)[:, 0], expected, atol=1e-12)


def test_effects_match_statsmodels_on_large_data():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=30_000).round(1), "d": rng.integers(2, size=30_000)})
    data["y"] = rng.binomial(1, special.expit(-1 + 0.8 * data.x + 0.5 * data.d))
    fit = fit_glm("y ~ x + d", data, seed=1)
    theirs = smf.logit("y ~ x + d", data).fit(disp=False).get_margeff(dummy=True)
    for name, effect, error in zip("xd", theirs.margeff, theirs.margeff_se, strict=True):
        draws = fit.effects_draws(name).reshape(4, -1)
        assert z_of_mean(draws, effect) < 4
        assert z_of_mean((draws - draws.mean()) ** 2, error**2) < 4


@pytest.mark.parametrize(
    ("terms", "name", "options", "message"),
    [
        ("x + f", "X", {}, "'x', 'f'"),
        ("x + f", "x", {"contrast": "ratio"}, "values="),
        ("I(x > 1)", "x", {}, "steps.*values="),
        ("x + f", "x", {"values": [1, 2, 3]}, "pair"),
        ("x + f", "f", {"values": "ab"}, "pair"),
        ("x + f", "f", {"values": ["a", "q"]}, "'q'"),
        ("x + f", "x", {"by": "nothing"}, "no column"),
    ],
)
def test_bad_effects(terms, name, options, message):
    with pytest.raises(InputError, match=message):
        counts(terms).effects(name, **options)


def test_an_infinite_slope_is_refused():
    with pytest.raises(InputError, match=r"infinite.*values="):
        fit_glm("y ~ sqrt(g)", COUNTS, family="poisson", seed=1).effects("g")
    assert np.isfinite(counts("maximum(z, 0) + bs(x, df=3, degree=1)").effects("z")).all().all()


def test_a_trend_keeps_each_row_in_its_group():
    fit = counts("g + (1 | g)")
    expected = fit.draws()["g"] * fit.predict_draws().mean(axis=1)
    np.testing.assert_allclose(fit.effects_draws("g", groups="fitted")[:, 0], expected, atol=1e-6)


def test_separate_calls_on_other_rows_are_independent():
    fit = counts("x + (1 | g)")

    def draws(x, g, **options):
        return fit.predict_draws({"x": x, "g": g}, new_groups="sample", **options)[:, 0]

    noise = [draws(x, 0, kind="outcome") - draws(x, 0) for x in (1.0, 1.01)]
    effects = [draws(1, g, kind="linear") - draws(1, g, kind="linear", groups="zero") for g in "pq"]
    for first, second in (noise, effects):
        assert z_of_mean((first * second).reshape(4, -1), 0) < 4


@pytest.mark.parametrize(("fitted", "new"), [(["003", "004"], 3), ([3, 4], "03")])
def test_a_respelled_group_is_never_new(fitted, new):
    data = COUNTS.assign(g=[*fitted, 7, 8, 9] * 60).astype({"g": type(fitted[0])})
    fit = fit_glm("y ~ (1 | g)", data, family="poisson", seed=1)
    with pytest.raises(InputError, match="look like the fitted groups"):
        fit.predict({"g": new}, new_groups="sample")


def test_a_compared_factor_checks_new_labels():
    with pytest.raises(InputError, match="has 'A'"):
        counts("I(f == 'a')").predict({"f": ["a", "A"]})


def test_mle_refuses_what_statsmodels_would_get_wrong():
    with pytest.raises(InputError, match=r"scale\(x\)"):
        fit_glm("y ~ t", CRABS.assign(t=CRABS.width + 1.7e9), seed=1).mle()

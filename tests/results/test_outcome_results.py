"""The results of every kind of outcome, against its law in SciPy at the fit's own draws."""

import pickle
from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats
from statsmodels.duration.survfunc import SurvfuncRight

import stanglm
from stanglm import InputError, fit_glm
from stanglm.results.checking.held_out import HeldOut
from stanglm.results.checking.kaplan_meier import kaplan_meier
from tests.outcomes import formulas_for, table_for
from validation.laws import OUTCOMES, Ends, Table, values_at

pytestmark = pytest.mark.filterwarnings("ignore::stanglm.StanGLMWarning")
every_name = pytest.mark.parametrize("name", OUTCOMES)
SOME = slice(None, None, 100)


@cache
def fitted(name):
    outcome = OUTCOMES[name]
    data = table_for(outcome, 100, group_sd=0.6)
    formulas = formulas_for(outcome, "x + f + offset(log(t)) + (1 | g)", "x")[:2]
    fit = fit_glm(formulas, data, chains=2, draws=200, seed=1, **outcome.arguments)
    return outcome, data, fit, [draw for _, draw in fit.draws(group_effects=True)[SOME].iterrows()]


def mean_of(law):
    if getattr(law, "dist", None) and law.dist.name == "betabinom":  # of one trial
        return law.mean() / law.args[0]
    if isinstance(law, Table):
        return law.chances.T
    return law.share * law.rest.mean() + law.one if isinstance(law, Ends) else law.mean()


def means(outcome, data, draws):
    return np.array([mean_of(outcome.law(data, **values_at(outcome, data, d))) for d in draws])


def shifted(outcome, values, effects):
    """With these group effects added, one for each predictor that has them."""
    if outcome.family != "categorical":
        return values | {"eta": values["eta"] + effects[0]}
    others = [each + effect for each, effect in zip(values["others"], effects[1:], strict=True)]
    return {"eta": values["eta"] + effects[0], "others": others}


def population_nodes(outcome, draw):
    """Effects of a new group and their weights, on a grid."""
    sds = draw.filter(like="sd(1|g)").to_numpy()
    axis = np.linspace(-7, 7, 1401 if len(sds) == 1 else 29)
    nodes = np.reshape(np.meshgrid(*[axis] * len(sds)), (len(sds), -1))
    return (sds[:, None] * nodes)[..., None], special.softmax(-np.square(nodes).sum(axis=0) / 2)


def without_effects(draw):
    return draw[~draw.index.str.contains("1|g[", regex=False)]


@every_name
def test_predictions_and_effects(name):
    outcome, data, fit, draws = fitted(name)
    np.testing.assert_allclose(fit.predict_draws()[SOME], means(outcome, data, draws), rtol=1e-8)
    pd.testing.assert_frame_equal(fit.predict(), fit.predict(data))
    np.testing.assert_allclose(fit.predict()["mean"], fit.predict_draws().mean(axis=0).ravel())

    def average(**columns):
        trials = data.n if "trials" in outcome.options else None
        return np.average(means(outcome, data.assign(**columns), draws), 1, trials)

    ratio = fit.effects_draws("f", contrast="ratio")[SOME, 0]
    np.testing.assert_allclose(ratio, average(f="q") / average(f="p"), rtol=1e-8)
    slope = (average(x=data.x + 1e-5) - average(x=data.x - 1e-5)) / 2e-5
    np.testing.assert_allclose(fit.effects_draws("x")[SOME, 0], slope, rtol=1e-4, atol=1e-6)
    by_t = fit.effects("f", by="t")
    np.testing.assert_allclose(by_t["mean"], fit.effects_draws("f", by="t").mean(axis=0).ravel())
    for parameter in outcome.parameters:
        expected = [values_at(outcome, data, draw)[parameter] + 0 * data.x for draw in draws]
        np.testing.assert_allclose(fit.predict_draws(kind=parameter)[SOME], expected)


@every_name
def test_the_mean_over_the_population_of_groups(name):
    outcome, data, fit, draws = fitted(name)
    rows, found = data[:3], fit.predict_draws(data[:3], groups="marginal")[SOME]
    for draw, ours in zip(draws, found, strict=True):
        effects, weights = population_nodes(outcome, draw)
        values = shifted(outcome, values_at(outcome, rows, without_effects(draw)), effects)
        mean = mean_of(outcome.law(rows, **values))
        expected = np.einsum("n,rnk->rk", weights, mean) if mean.ndim == 3 else weights @ mean
        np.testing.assert_allclose(ours, expected, rtol=1e-4, atol=4e-3 * (name == "categorical"))


@every_name
def test_the_likelihood_of_the_rows_and_of_a_new_group(name):
    outcome, data, fit, draws = fitted(name)
    found = fit.to_arviz(log_likelihood=True).log_likelihood["y"].to_numpy().reshape(400, -1)
    expected = [outcome.log_likelihood(data, **values_at(outcome, data, d)) for d in draws]
    np.testing.assert_allclose(found[SOME], expected, rtol=1e-8)
    assert 2 < fit.loo().p < 30

    model, held = fit._posterior.model, (data.g == 0).to_numpy()
    many = np.repeat(fit._posterior.flat[:1], 400, axis=0)
    scorer, rows = (
        HeldOut(model, many, model.response.take(~held), False),
        model.response.take(held),
    )
    ours = scorer.log_likelihood(rows, scorer.unseen(rows), np.random.default_rng(0))
    effects, weights = population_nodes(outcome, draws[0])
    values = shifted(outcome, values_at(outcome, data[held], without_effects(draws[0])), effects)
    with np.errstate(all="ignore"):
        each = outcome.log_likelihood(data[held], **values).sum(axis=1)
    ratios = np.exp(ours - special.logsumexp(each, b=weights))
    assert abs(ratios.mean() - 1) < 1e-3 + 4 * ratios.std() / 20
    assert ratios.std() < 0.5


@every_name
def test_a_saved_or_pickled_fit_is_the_same(name, tmp_path):
    _, data, fit, _ = fitted(name)
    fit.save(tmp_path / "fit.nc")
    for again in (stanglm.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        assert repr(again) == repr(fit)
        pd.testing.assert_frame_equal(again.predict(data), fit.predict(data))
        assert again.dic() == fit.dic()
        np.testing.assert_allclose(
            again._posterior.model.prior_basis, fit._posterior.model.prior_basis
        )


@every_name
def test_the_check_passes_the_right_model_and_catches_a_missed_curve(name):
    outcome = OUTCOMES[name]
    options = {"chains": 2, "draws": 250, "seed": 1, **outcome.arguments}
    right, wrong = (
        fit_glm("y ~ x + f + offset(log(t))", table_for(outcome, 1000, square=s), **options).check()
        for s in (0, -0.6)
    )
    assert right["p_value"].between(0.001, 0.999).all(), right
    assert wrong["p_value"]["curvature (most in x)"] < 0.005


def test_the_check_catches_odds_that_are_not_proportional():
    rng = np.random.default_rng(0)
    x = rng.normal(size=1000)
    y = (rng.random(1000) < special.expit(1 + 1.5 * x)) * rng.integers(1, 3, 1000)
    check = fit_glm("y ~ x", {"x": x, "y": y}, family="ordinal", seed=1).check()
    assert check["p_value"]["unequal slopes (most in x)"] < 0.005


def test_the_check_catches_the_wrong_shape_of_hazard():
    data = table_for(OUTCOMES["lognormal, event"], 3000)
    check = fit_glm("y ~ x + f + t", data, family="weibull", event="seen", seed=1).check()
    assert not check["p_value"].filter(like="survival").between(0.005, 0.995).all()


@pytest.mark.parametrize(
    ("name", "title"),
    [
        ("ordinal logit", "shares"),
        ("categorical", "shares"),
        ("hurdle poisson", "rootogram"),
        ("gamma, event", "over Kaplan-Meier"),
        ("ordered beta", "p = "),
    ],
)
def test_plots(name, title):
    _, data, fit, _ = fitted(name)
    panel = fit.plot_check().axes[0]
    assert panel.get_title().startswith(title)
    if title == "shares":
        heights = [bar.get_height() for bar in panel.patches]
        np.testing.assert_allclose(heights, data.y.value_counts(normalize=True, sort=False))
        for axes in fit.plot_predictions("x", by="f").axes:
            np.testing.assert_allclose(sum(line.get_ydata() for line in axes.lines), 1, atol=0.1)
    assert len(fit.plot_posterior(prior=True).axes) == min(len(fit.summary()), 12)
    plt.close("all")


@pytest.mark.parametrize(
    "name", ["ordinal cloglog", "hurdle negative binomial", "lognormal", "ordered beta"]
)
@pytest.mark.parametrize("groups", ["fitted", "marginal"])
def test_a_curve_is_the_average_of_the_rows(name, groups):
    outcome = OUTCOMES[name]
    data = table_for(outcome, 120, group_sd=0.6).assign(z=np.linspace(0, 1, 120))
    fit = fit_glm("y ~ x + z + (1 | g)", data, chains=2, draws=50, seed=1, **outcome.arguments)
    grid, curve = fit.plot_predictions("x", groups=groups).axes[0].lines[0].get_data()
    plt.close("all")
    for x, median in zip(grid[::24], curve[::24], strict=True):
        average = fit.predict_draws(data.assign(x=x), groups=groups).mean(axis=1)
        assert median == pytest.approx(np.median(average, axis=0).flat[0], rel=1e-5)


@pytest.mark.parametrize("name", ["weibull, event", "lognormal, event", "gamma, event", "weibull"])
def test_survival(name):
    outcome, data, fit, _ = fitted(name)
    table = fit.survival([0, 0.5, 3], at={"f": ["q", "p"], "x": [1]}, by="t")
    assert table.index.names == ["f", "x", "t", "time"]
    rows = data[data.t == 2].assign(f="q", x=1)
    laws = (outcome.law(rows, **values_at(outcome, rows, d)) for _, d in fit.draws(True).iterrows())
    expected = np.quantile([law.sf(3).mean() for law in laws], [0.025, 0.5, 0.975])
    np.testing.assert_allclose(table.loc[("q", 1, 2, 3), ["lower", "median", "upper"]], expected)
    np.testing.assert_allclose(table.xs(0, level="time")["lower"], 1)
    alone = fit.survival(3, at={"f": "q"}, data=rows.drop(columns="f"))
    assert alone["median"].item() == pytest.approx(expected[1])


def test_survival_integrates_groups_that_hold_a_slope_on_what_is_set():
    data = table_for(OUTCOMES["weibull"], 100, group_sd=0.5)
    fit = fit_glm("y ~ x + (0 + x | g)", data, family="weibull", chains=1, draws=1, seed=1)
    a, b, shape, sd = fit.draws().iloc[0]

    def lasting(u):
        return stats.weibull_min.sf(3, shape, scale=np.exp(a + 2 * (b + sd * u))) * stats.norm.pdf(
            u
        )

    found = fit.survival(3, at={"x": 2})["mean"].item()
    assert found == pytest.approx(integrate.quad(lasting, -8, 8)[0], abs=1e-4)


def test_kaplan_meier_against_statsmodels():
    rng = np.random.default_rng(0)
    y, seen, copies = rng.integers(1, 9, 40), rng.random(40) < 0.6, rng.integers(1, 4, 40)
    expected = SurvfuncRight(y, seen, freq_weights=copies)
    np.testing.assert_allclose(
        kaplan_meier(y, seen, copies).at(expected.surv_times), expected.surv_prob
    )


def test_tables_of_categories():
    _, data, fit, _ = fitted("ordinal logit")
    new = data[:2].assign(x=[0, np.nan]).set_index(["g", "t"], drop=False)
    table = fit.predict(new)
    assert table.index.names == ["g", "t", "category"]
    assert table.index.get_level_values(-1).tolist() == list("abcdabcd")
    assert table["mean"][:4].sum() == pytest.approx(1)
    assert table[4:].isna().all(axis=None)
    assert fit.effects("f", by="t").index.names == ["t", "effect", "category"]
    assert fit.predict_draws(kind="linear").shape == (400, 100)
    drawn = fit.predict_draws(kind="outcome")
    shares = [np.mean(drawn == level) for level in "abcd"]
    np.testing.assert_allclose(shares, fit.predict_draws().mean(axis=(0, 1)), atol=4 * 0.5 / 200)
    ratios = fit.summary(exponentiate=True)["median"]
    assert ratios["x"] == pytest.approx(np.exp(fit.draws()["x"]).median())
    assert ratios["cut[a|b]"] == fit.summary()["median"]["cut[a|b]"]

    fit = fitted("categorical")[2]
    chances = fit.predict_draws()
    np.testing.assert_allclose(
        fit.predict_draws(kind="linear"), np.log(chances[..., 1:] / chances[..., :1])
    )


@pytest.mark.parametrize(
    ("name", "call", "message"),
    [
        ("ordinal logit", lambda fit: fit.r2(), "no variance"),
        ("ordinal probit", lambda fit: fit.latent_draws(), "binomial"),
        ("categorical", lambda fit: fit.predict(kind="outcome"), "chance of each"),
        ("hurdle gamma", lambda fit: fit.mle(), "fit_map"),
        ("beta", lambda fit: fit.survival(1), "weibull"),
        ("weibull", lambda fit: fit.survival(-1), "zero or more"),
        ("weibull", lambda fit: fit.survival(1, at={"f": "r"}), "does not know"),
    ],
)
def test_a_call_with_no_meaning_says_so(name, call, message):
    with pytest.raises(InputError, match=message):
        call(fitted(name)[2])


def test_kfold_agrees_with_loo():
    for name in ("ordinal logit", "hurdle gamma", "weibull, event", "categorical"):
        outcome = OUTCOMES[name]
        fit = fit_glm("y ~ x", table_for(outcome, 300), seed=1, **outcome.arguments)
        assert np.corrcoef(fit.kfold(5).elpd_i, fit.loo().elpd_i)[0, 1] > 0.98


def test_compare_takes_likelihoods_of_one_kind_only():
    data = table_for(OUTCOMES["lognormal"], 300).assign(seen=lambda d: d.index % 3 > 0)
    data["count"] = data.y.round().clip(upper=4)

    def compared(y, **families):
        fits = {k: fit_glm(f"{y} ~ x + t", data, seed=1, **v) for k, v in families.items()}
        return stanglm.compare(fits)["elpd"]

    elpd = compared("y", lognormal={"family": "lognormal"}, gamma={"family": "gamma"})
    of_logs = fit_glm("log(y) ~ x + t", data, family="gaussian", seed=1).loo().elpd
    assert elpd["lognormal"] == pytest.approx(of_logs - np.log(data.y).sum(), abs=1e-3)
    assert 0 < elpd["lognormal"] - elpd["gamma"] < 40
    names = ("ordinal", "categorical", "hurdle_poisson")
    assert len(compared("count", **{name: {"family": name} for name in names})) == 3
    with pytest.raises(InputError, match="censored"):
        compared("y", a={"family": "weibull"}, b={"family": "weibull", "event": "seen"})
    for other in ("poisson", "gaussian"):
        with pytest.raises(InputError, match="mass and a density"):
            compared("count", a={"family": "hurdle_gamma"}, b={"family": other})


def test_moments_that_do_not_exist():
    y = np.random.default_rng(0).standard_cauchy(200)
    fit = fit_glm("y ~ 1", {"y": y}, family="student_t", seed=1)
    assert fit.predict(kind="outcome")["sd"].isna().all()
    assert fit.predict()["sd"].notna().all()
    assert (
        fit_glm("y ~ 1", {"y": [1, 2, 9]}, family="lognormal", seed=1)
        .predict()["mean"]
        .isna()
        .all()
    )
    apart = {"x": np.arange(30), "y": np.arange(30) // 10}
    for family, slope in (("ordinal", "x"), ("categorical", "2~x")):
        ratios = fit_glm("y ~ x", apart, family=family, seed=1).summary(exponentiate=True)
        assert np.isnan(ratios["mean"][slope])
    assert fitted("ordinal logit")[2].summary(exponentiate=True)["sd"].notna().all()


@pytest.mark.parametrize(
    "name", ["hurdle poisson", "zero-inflated negative binomial", "hurdle gamma"]
)
def test_predictions_far_outside_the_data_are_numbers(name):
    _, data, fit, _ = fitted(name)
    far = data[:2].assign(x=[-3000, 900])
    for kind in ("mean", "outcome"):
        assert not np.isnan(fit.predict_draws(far, kind=kind)).any()

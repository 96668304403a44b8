"""Averages and contrasts: against R's marginaleffects on brms's draws, and by hand."""

import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import stanglm
from stanglm import InputError, summarize
from stanglm.families import find_family
from tests.references.question_tables import prepared
from tests.support import reference, simulated, with_any_draws

DATA = simulated(find_family("poisson", None), 200, group_sd=0.5)
MODELS = {
    "birthwt": ("y ~ f * x + b", "binomial", [100, 150]),
    "Insurance": ("y ~ f + b + offset(log(x))", "poisson", [100, 150]),
    "survey": ("y ~ f * b + x", "ordinal", [60, 90]),
    "bacteria": ("y ~ f + x + b + (1 + x | g)", "binomial", [2, 8]),
}
FROM_BRMS = {
    r"^b_Intercept\[(\d)\]": lambda m: f"cut[{m[1]}|{int(m[1]) + 1}]",
    r"(?<=[_:])([fb])([a-d])\b": r"\1[T.\2]",
    r"^b_": "",
    r"^sd_g__(\w+)": r"sd(\1|g)",
    r"^cor_g__(\w+)__x": r"cor(\1,x|g)",
    r"^r_g\[(\w+),(\w+)\]": r"\2|g[\1]",
    r"Intercept(?=[|,])": "1",
}


@cache
def counts(terms):
    return with_any_draws(f"y ~ {terms}", DATA, "poisson")


def by_hand(fit, rows, weights=None, groups="fitted", **changes):
    each = fit.predict_draws(rows.assign(**changes), groups=groups, new_groups="sample")
    return np.average(each, axis=1, weights=weights)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("name", MODELS)
def test_means_and_contrasts_equal_those_of_marginaleffects(name, weights):
    (formula, family, x), known, draws = MODELS[name], reference("questions")[name], {}
    for key, values in known["draws"].items():
        is_centred = key.startswith("Intercept")
        for pattern, replacement in FROM_BRMS.items():
            key = re.sub(pattern, replacement, key)
        draws[key + "*" * is_centred] = values
    fit = with_any_draws(formula, prepared(name), family, draws=draws)
    rows = {"weights": weights, "groups": "fitted"}
    found = {
        "overall": fit.means_draws(**rows),
        "split": fit.means_draws(by=["b", "f"], **rows),
        "set": fit.means_draws(at={"f": ["a", "b"], "x": x}, by="b", **rows),
        "difference": fit.effects_draws("f", by="b", **rows),
        "pairs": fit.effects_draws("f", pairs=True, **rows),
        "ratio": fit.effects_draws("x", values=x, contrast="ratio", **rows),
        "slope": fit.effects_draws("x", by="b", **rows),
    }
    if family != "poisson":
        found["log_odds_ratio"] = np.log(fit.effects_draws("f", contrast="odds_ratio", **rows))
    expected = known["weighted" if weights else "plain"]
    assert found.keys() == expected.keys()
    for question, theirs in expected.items():
        keys = sorted(theirs, key=lambda key: (key[4] if question == "pairs" else "", key))
        ours = np.reshape(found[question], (5, -1)).T
        np.testing.assert_allclose(
            ours,
            [theirs[key] for key in keys],
            rtol=1e-5 if question == "slope" else 1e-8,
            atol=1e-10,
        )


def test_the_table_summarizes_the_draws_and_both_keep_the_users_labels():
    fit, options = counts("x * f + z + (1 | g)"), {"at": {"z": [0, 1], "f": ["c", "a"]}, "by": "t"}
    table, draws = fit.means(prob=0.8, **options), fit.means_draws(**options)
    assert table.index.names == ["z", "f", "t"]
    assert draws.index.names == ["chain", "draw"]
    assert list(draws)[:3] == [(0, "c", 1), (0, "c", 2), (0, "a", 1)]
    np.testing.assert_allclose(draws[1, "a", 2], by_hand(fit, DATA[DATA.t == 2], z=1, f="a"))
    pd.testing.assert_frame_equal(summarize(draws, 0.8).iloc[:, :5], table)
    change = draws[1, "a", 2] - draws[0, "a", 2]
    found = summarize(change, threshold=0.1)
    assert found["p_increase"] == (change > 0.1).mean()
    assert found["upper"] == pytest.approx(change.quantile(0.975))


def test_poststratification_with_a_group_that_was_not_in_the_fit():
    fit = counts("x + (1 | g) + (1 | h)")
    census = pd.DataFrame(
        {"g": [1, 1, 99, 99], "h": [0, 1, 0, 1], "x": 1, "people": [3, 1, 0.5, 2]}
    )
    with pytest.raises(InputError, match='new_groups="sample"'):
        fit.means(by="g", data=census, weights="people")
    found = fit.means_draws(by="g", data=census, weights="people", new_groups="sample")
    for g, rows in census.groupby("g"):
        np.testing.assert_allclose(found[g], by_hand(fit, rows, rows.people))
    moved = fit.means_draws(at={"g": 99}, data=census[2:], weights="people", new_groups="sample")
    np.testing.assert_allclose(moved[99], found[99])


def test_weights_take_the_place_of_trials():
    data = DATA.assign(y=DATA.y.clip(upper=DATA.w))
    fit = with_any_draws("y ~ x", data, "binomial", trials="w")
    np.testing.assert_allclose(fit.means_draws()["mean"], by_hand(fit, data, data.w))
    pd.testing.assert_frame_equal(fit.means(), fit.means(data=data, weights="w"))


@pytest.mark.parametrize(
    ("at", "groups", "expected", "said"),
    [
        ({"x": 2}, None, "marginal", "integrated out"),
        ({"x": 2, "g": 3}, None, "fitted", "following g"),
        ({"x": 2, "g": 3}, "fitted", "fitted", "following g"),
        ({"z": 2}, None, "fitted", "as fitted"),
    ],
)
def test_group_terms_while_several_columns_are_set(at, groups, expected, said):
    fit = counts("x + z + (1 + x | g)")
    found = fit.means_draws(at=at, groups=groups)
    np.testing.assert_allclose(found.iloc[:, 0], by_hand(fit, DATA, None, expected, **at))
    assert said in found.attrs["groups"]


@pytest.mark.parametrize("terms", ["x * t + z", "x + t * z", "x + f + z + (1 + x | f)"])
def test_a_large_grid_gives_the_plain_averages(terms):
    rng = np.random.default_rng(0)
    data = DATA.assign(z=rng.normal(size=len(DATA)))
    fit, other = with_any_draws(f"y ~ {terms}", data, "poisson"), "f" if "f" in terms else "t"
    values = ["a", "b", "c"] if other == "f" else [1, 2, 3]
    found = fit.means_draws(at={"x": range(8), other: values}, groups="fitted")
    one = fit.means_draws(at={"x": 7, other: values[1]}, groups="fitted")
    np.testing.assert_allclose(found[7, values[1]], one.iloc[:, 0], rtol=1e-7)


def test_effects_by_several_columns_and_above_a_threshold():
    fit = counts("x * f + z")
    table = fit.effects("f", by=["t", "part"], contrast="ratio", threshold=1.5)
    rows = DATA[(DATA.t == 2) & (DATA.part == 0)]
    ratio = by_hand(fit, rows, f="c") / by_hand(fit, rows, f="a")
    assert table.loc[("2", "0", "f: c / a"), "p_increase"] == (ratio > 1.5).mean()
    assert table.loc[("2", "0", "f: c / a"), "median"] == pytest.approx(np.median(ratio))
    assert len(fit.effects("x", values=[0, 1, 2, 3], pairs=True)) == 6


def test_effects_at_values_of_other_columns():
    fit = counts("x * f + x:z")
    table = fit.effects("f", at={"x": [0, 2], "z": 1}, by="t")
    rows = DATA[DATA.t == 2].assign(x=2, z=1)
    change = by_hand(fit, rows, f="b") - by_hand(fit, rows, f="a")
    assert table.loc[(2, 1, "2", "f: b - a"), "median"] == pytest.approx(np.median(change))
    found = fit.effects_draws("x", at={"f": ["a", "c"]}, data=DATA.drop(columns="f"))[:, 1]
    np.testing.assert_allclose(found, fit.effects_draws("x", data=DATA.assign(f="c"))[:, 0])


@pytest.mark.parametrize("terms", ["(1 | g/cell)", "(1 | g) + (1 | cell)"])
def test_an_inner_group_brings_its_outer_one(terms):
    data = DATA.assign(cell=10 * DATA.g + DATA.part)
    fit = with_any_draws(f"y ~ x + {terms}", data, "poisson")
    found = fit.means_draws(at={"cell": np.unique(data.cell)})
    np.testing.assert_allclose(found[52], by_hand(fit, data, g=5, cell=52), rtol=1e-7)
    np.testing.assert_allclose(fit.means_draws(at={"cell": 52})[52], found[52], rtol=1e-7)


def test_dates_and_durations_as_labels():
    data = DATA.assign(
        day=pd.Timestamp("2024-01-01") + (lag := pd.to_timedelta(DATA.g * 2, "D")), lag=lag
    )
    fit = with_any_draws("y ~ (1 | day)", data, "poisson")
    assert list(fit.means(by="lag").index) == sorted(set(lag))
    typed = fit.means(at={"day": "2024-01-03"}, new_groups="sample")
    np.testing.assert_allclose(typed.iloc[0], fit.means(by="day").loc["2024-01-03"])


def test_a_saved_fit_has_the_same_labels(tmp_path):
    fit = stanglm.fit_glm("y ~ x + (1 | g)", DATA, family="poisson", seed=1)
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(
        stanglm.load(tmp_path / "fit.nc").means(by="g"), fit.means(by="g")
    )


def test_a_mean_that_does_not_exist_is_withheld():
    assert counts("x + (1 + x | g)").means(at={"x": 1})[["mean", "sd"]].isna().all(axis=None)
    laws = {"cauchy": stats.cauchy(), "lognormal": stats.lognorm(1), "t": stats.t(5)}
    draws = {name: law.rvs(4000, np.random.default_rng(0)) for name, law in laws.items()}
    assert summarize(draws)["mean"].isna().tolist() == [True, False, False]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": "x"}, "not negative.*set them to 0"),
        ({"weights": DATA.w}, "name of a column"),
        ({"weights": "f"}, "should hold numbers"),
        ({"data": DATA.assign(w=0), "weights": "w"}, "weight above zero"),
        ({"at": {"f": "a"}, "by": "f"}, "both at and by. Keep"),
        ({"at": {"f": ["a", "A"]}}, "'A'.*Use its levels: 'a', 'b', 'c'"),
        ({"data": DATA.assign(f="d")}, "'d'.*Relabel"),
        ({"at": {"x": range(101), "z": range(100)}}, "10,100.*10,000. Give fewer"),
        ({"at": {"x": [1, 1.0]}}, "repeats"),
        ({"at": {"x": []}}, "at least one"),
        ({"at": {"x": np.inf}}, "infinite"),
        ({"at": {"t": 1}}, "not a predictor"),
        ({"at": "x"}, "values by column"),
        ({"by": ["t", "t"]}, "twice"),
        ({"by": "tt"}, "no column"),
        ({"kind": "outcome"}, "'mean'"),
    ],
)
def test_errors(options, message):
    with pytest.raises(InputError, match=message):
        counts("x * f + z").means(**options)


def test_errors_of_contrasts_and_summaries():
    fit = counts("x * f + z")
    draws = fit.means_draws(by="f")
    for call, message in [
        (lambda: fit.effects("f", contrast="odds_ratio"), "probability"),
        (lambda: fit.effects("x", pairs=True), "two values"),
        (lambda: fit.effects("f", threshold="1"), "one number"),
        (lambda: summarize(fit.means(by="f")), "not estimates"),
        (lambda: summarize(draws[["a"]] - draws[["b"]]), "do not match"),
        (lambda: summarize(fit), "cannot use"),
        (lambda: summarize(np.ones((4, 1000))), "Flatten"),
        (lambda: fit.effects("x", at={"x": 1}), "own column"),
    ]:
        with pytest.raises(InputError, match=message):
            call()

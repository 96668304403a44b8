"""Effects under group terms, at hinges, and over many levels."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import special

from stanglm import InputError, fit_glm
from stanglm.families import find_family
from stanglm.results.estimates.treatment import Treatment
from tests.support import every_classical_family, simulated, table, with_any_draws

DATA = simulated(find_family("gaussian", None), 300, group_sd=0.5)
MACHINES = table("nlme", "Machines")


@cache
def gaussian(terms):
    return fit_glm(f"y ~ {terms}", DATA, family="gaussian", seed=1)


@cache
def machines():
    return fit_glm("score ~ Machine + (1 | Worker/Machine)", MACHINES, family="gaussian", seed=1)


def average(fit, rows, groups="fitted", **changes):
    return fit.predict_draws(rows.assign(**changes), groups=groups).mean(axis=1)


def test_a_slope_that_varies_by_group_answers_for_the_population():
    sleep = table("lme4", "sleepstudy")
    fit = fit_glm("Reaction ~ Days + (1 + Days | Subject)", sleep, family="gaussian", seed=1)
    draws = fit.draws(group_effects=True)
    np.testing.assert_allclose(fit.effects_draws("Days")[:, 0], draws["Days"], atol=1e-6)
    assert fit.effects("Days").attrs["groups"] == "(1 + Days | Subject) integrated out"
    own = fit.effects_draws("Days", by="Subject")[:, 0]
    np.testing.assert_allclose(own, draws["Days"] + draws["Days|Subject[308]"], atol=1e-6)
    axes = fit.plot_predictions("Days").axes[0]
    assert "(1 + Days | Subject) integrated out" in axes.get_title()
    assert axes.lines[0].get_ydata()[0] == pytest.approx(draws["Intercept"].median())


def test_an_effect_for_each_group_follows_the_changed_column():
    fit, cells = machines(), MACHINES[["Worker", "Machine"]].drop_duplicates()
    cells = cells.sort_values(["Worker", "Machine"])
    means = fit.predict_draws(cells).reshape(-1, 6, 3)
    expected = (means[:, :, 1:] - means[:, :, :1]).reshape(-1, 12)
    np.testing.assert_allclose(fit.effects_draws("Machine", by="Worker"), expected, atol=1e-9)
    assert "following Machine" in fit.effects("Machine", by="Worker").attrs["groups"]
    plotted = [
        line.get_ydata() for line in fit.plot_predictions("Machine", by="Worker").axes[0].lines
    ]
    np.testing.assert_allclose(plotted, np.median(means, axis=0))
    np.testing.assert_allclose(fit.effects_draws("Machine"), fit.draws().iloc[:, 1:3], atol=1e-9)


def test_a_number_that_names_groups_is_plotted_at_its_own_values():
    fit = with_any_draws("y ~ h + (1 | part:h)", DATA)
    x, y = fit.plot_predictions("h", by="part").axes[0].lines[1].get_data()
    assert x.tolist() == [0, 1, 2, 3, 4]
    np.testing.assert_allclose(y, fit.predict({"h": x, "part": 1})["median"])


def test_a_column_that_enters_through_groups_alone():
    fit = with_any_draws("y ~ z + (1 + x | g) + (1 | h)", DATA)
    expected = average(fit, DATA, x=1) - average(fit, DATA, x=0)
    np.testing.assert_allclose(fit.effects_draws("x")[:, 0], expected, atol=1e-8)
    expected = [average(fit, DATA, h=h) - average(fit, DATA, h=0) for h in range(1, 5)]
    np.testing.assert_allclose(fit.effects_draws("h").T, expected, atol=1e-9)
    with pytest.raises(InputError, match="'h' is set to '9'"):
        fit.effects("h", values=[0, 9])
    with pytest.raises(InputError, match="only names groups"):
        fit.effects("h", groups="marginal")


@pytest.mark.parametrize("terms", ["(1 + x || g)", "(1 | g) + (0 + x | g)"])
def test_only_the_terms_that_hold_the_column_are_integrated(terms):
    data = DATA.assign(y=DATA.t)
    fit = with_any_draws(f"y ~ x + {terms}", data, "poisson")
    draws = fit.draws(group_effects=True)
    level = np.exp(draws[[f"1|g[{g}]" for g in data.g]]).mean(axis=1) * np.exp(draws["Intercept"])
    expected = level * np.expm1(2 * draws["x"] + 2 * draws["sd(x|g)"] ** 2)
    np.testing.assert_allclose(fit.effects_draws("x", values=[0, 2])[:, 0], expected)


def test_a_combination_with_no_data_is_integrated():
    data = DATA[(DATA.g != 0) | (DATA.f != "b")].assign(y=lambda d: d.t)
    fit = with_any_draws("y ~ f + (1 | g:f)", data, "poisson")
    draws = fit.draws(group_effects=True)
    expected = np.exp(draws["f[T.b]"] + draws["sd(1|g:f)"] ** 2 / 2 - draws["1|g:f[0:a]"])
    np.testing.assert_allclose(fit.effects_draws("f", by="g", contrast="ratio")[:, 0], expected)
    assert fit.effects("f", by="g")["mean"].isna().tolist() == [True] + [False] * 15


def test_a_list_keeps_some_factors_and_integrates_the_rest():
    data = DATA.assign(y=DATA.y > 0)
    fit = with_any_draws("y ~ x + (1 | g) + (1 + x | h)", data, "binomial")
    draws, row = fit.draws(group_effects=True), {"x": 2, "g": 3}
    one, slope = draws["sd(1|h)"], 2 * draws["sd(x|h)"]
    sd = np.sqrt(one**2 + slope**2 + 2 * draws["cor(1,x|h)"] * one * slope).to_numpy()
    eta = (draws["Intercept"] + 2 * draws["x"] + draws["1|g[3]"]).to_numpy()
    nodes, weights = special.roots_hermitenorm(150)
    expected = weights @ special.expit(eta + nodes[:, None] * sd) / weights.sum()
    np.testing.assert_allclose(fit.predict_draws(row, groups=["g"])[:, 0], expected)
    assert fit.predict(row, groups=["g"]).attrs["groups"] == (
        "(1 + x | h) integrated out; (1 | g) as fitted"
    )
    expected = average(fit, data, ["g"], x=1) - average(fit, data, ["g"], x=0)
    for options in ({"groups": ["g"]}, {}, {"data": data[["g"]]}):
        np.testing.assert_allclose(fit.effects_draws("x", values=[0, 1], **options)[:, 0], expected)
    for listed, named in (([], "marginal"), (["g", "h"], "fitted")):
        assert fit.predict(groups=listed).equals(fit.predict(groups=named))
    for wrong in ("g", ["G"], 3):
        with pytest.raises(InputError, match=r"list of the grouping factors.*'h', 'g'"):
            fit.predict(groups=wrong)


KNOTTED = DATA.assign(x=np.arange(300) % 11.0, rare=np.arange(300) == 8)


@pytest.mark.parametrize("origin", [0, 10**6])
@pytest.mark.parametrize(
    "hinge", ["I((x - K) * (x > K))", "where(x >= K, x - K, 0)", "I(x - K):I(1 * (x > K))"]
)
def test_a_hinge_has_a_slope(hinge, origin):
    terms = hinge.replace("K", str(origin + 5))
    fit = with_any_draws(f"y ~ x + {terms}", KNOTTED.assign(x=KNOTTED.x + origin))
    _, slope, bend, _ = fit.draws().to_numpy().T
    share = np.mean(KNOTTED.x > 5) + np.mean(KNOTTED.x == 5) / 2
    np.testing.assert_allclose(fit.effects_draws("x")[:, 0], slope + share * bend, atol=1e-4)


@pytest.mark.parametrize(
    "terms",
    [
        "x + I(x > 5)",
        "x + I(x > 5.3)",
        "x + I((x - 5) * (x > 5.01))",
        "x + I((x > 5.3) * rare)",
        "I(100 * x - (x > 5.3))",
        "round(1000 * x + 0.2)",
        "x + C(x)",
        "x + offset(1 * (x > 5.3))",
        "x + (0 + I(1 * (x > 5.3)) | g)",
        "(1 | floor(x / 3))",
    ],
)
def test_a_step_has_none(terms):
    with pytest.raises(InputError, match=r"steps.*values="):
        with_any_draws(f"y ~ {terms}", KNOTTED).effects("x")


def test_an_infinite_group_slope_is_refused():
    with pytest.raises(InputError, match="infinite"):
        with_any_draws("y ~ x + (0 + sqrt(x) | g)", KNOTTED).effects("x")


def many_levels(count, rows):
    rng = np.random.default_rng(0)
    level = [f"level {i % count:03}" for i in range(rows)]
    columns = {"level": level, "x": rng.normal(size=rows), "g": rng.integers(3, size=rows)}
    return pd.DataFrame(columns).assign(y=lambda data: data.x**2)


@every_classical_family
@pytest.mark.parametrize(
    ("terms", "groups"),
    [
        ("level + x", "fitted"),
        ("level * x", "fitted"),
        ("x + (1 | level)", "fitted"),
        ("level + x + (1 | g)", "marginal"),
        ("level + (1 + x | g)", "marginal"),
    ],
)
def test_many_levels_give_the_plain_averages(family, terms, groups):
    data = many_levels(25, 500)
    data["y"] = (data.x > 0) + float(not family.discrete)
    fit = with_any_draws(f"y ~ {terms}", data, family.name, family.link.name)
    found = fit.effects_draws("level", by="g", groups=groups).reshape(-1, 3, 24)
    first, last = (average(fit, data[data.g == 1], groups, level=f"level {i:03}") for i in (0, 24))
    np.testing.assert_allclose(found[:, 1, -1], last - first, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("terms", ["level", "level + x"])
def test_many_levels_do_not_each_cost_a_design_matrix(terms, monkeypatch):
    fit, sizes, encode = (
        with_any_draws(f"y ~ {terms}", many_levels(400, 1200)),
        [],
        Treatment.encode,
    )

    def counted(design, frame, *args, **options):
        sizes.append(len(frame))
        return encode(design, frame, *args, **options)

    monkeypatch.setattr(Treatment, "encode", counted)
    np.testing.assert_allclose(fit.effects_draws("level"), fit.draws().iloc[:, 1:400], atol=1e-9)
    assert len(sizes) < 10
    assert sum(sizes) < 10 * 1200


def test_a_curve_over_many_rows_keeps_the_rare_large_ones():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=5000), "t": rng.lognormal(0, 3, 5000), "y": 1})
    fit = with_any_draws("y ~ x + offset(log(t))", data, "poisson")
    x, y = fit.plot_predictions("x").axes[0].lines[0].get_data()
    assert y[10] == pytest.approx(np.median(average(fit, data, x=x[10])) / data.t.mean(), rel=0.01)

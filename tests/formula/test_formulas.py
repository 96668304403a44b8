"""Responses and formulas: the clean result, or an error that names the cause."""

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.formula

from stanglm import Flat, InputError, StanGLMWarning, crosscheck, fit_glm, fit_map
from stanglm.families import find_family
from tests.support import assert_alike, matrix_of, model_of, simulated, terms_of

X = [0, 1, 2, 3, 4, 5]
Y = [0, 0, 1, 0, 1, 1]
FLAT = {"Intercept": Flat(), "*": Flat()}
DATA = simulated(find_family("gaussian", None))


def labelled(no, yes):
    return [yes if y else no for y in Y]


@pytest.mark.parametrize(
    ("no", "yes"),
    [
        (False, True),
        (0, 1),
        (0.0, 1.0),
        ("no", "yes"),
        ("No", "YES "),
        ("n", "y"),
        ("false", "true"),
    ],
)
def test_every_spelling_of_a_binary_response_gives_one_fit(no, yes):
    data = {"x": X, "y": labelled(no, yes)}
    assert fit_map("y ~ x", data, FLAT).params["x"] == pytest.approx(1.214, abs=1e-3)
    shown = "1" if yes is not True and yes == 1 else str(yes).strip()
    assert f"success is y = {shown}\n" in str(
        fit_glm("y ~ x", data, "informative", method="mh", seed=1)
    )


@pytest.mark.parametrize(
    ("y", "success"),
    [
        (labelled("control", "case"), "case"),
        (pd.Categorical(labelled("control", "case")), "case"),
        (labelled(1, 2), 2),
    ],
)
def test_other_labels_need_success(y, success):
    with pytest.raises(InputError, match="success="):
        fit_glm("y ~ x", {"x": X, "y": y})
    fit = fit_map("y ~ x", {"x": X, "y": y}, FLAT, success=success)
    assert fit.params["x"] == pytest.approx(1.214, abs=1e-3)
    with pytest.raises(InputError, match="no 'typo'"):
        fit_glm("y ~ x", {"x": X, "y": y}, success="typo")


def test_success_can_be_zero():
    fit = fit_map("y ~ x", {"x": X, "y": Y}, FLAT, success=0)
    assert fit.params["x"] == pytest.approx(-1.214, abs=1e-3)


@pytest.mark.parametrize("fit", [fit_glm, fit_map])
@pytest.mark.parametrize(
    ("formula", "data", "options", "message"),
    [
        ("y ~ 1", {"y": ["a", "b", "c"]}, {"success": "a"}, "two outcomes.*'a', 'b', 'c'"),
        ("y ~ 1", {"y": ["N", "T", "F"]}, {}, "two outcomes"),
        ("y ~ 1", {"y": ["N", "T"]}, {}, "success="),
        ("y ~ x", pd.DataFrame({"y": Y}, pd.Index(X, name="x")), {}, "reset_index"),
        ("y ~ 1", {"y": [0, 0.5, 1]}, {}, "trials="),
        ("y ~ 1", {"y": [5, 1], "n": [4, 4]}, {"trials": "n"}, "'y' has 5"),
        ("y ~ 1", {"y": [1, 1], "n": [0, 4]}, {"trials": "n"}, "successes in rows where 'n' is 0"),
        ("y ~ 1", {"y": [1.5, 2]}, {"family": "poisson"}, "'y' has 1.5"),
        ("y ~ 1", {"y": [-1, 2]}, {"family": "poisson"}, "'y' has -1"),
        ("y ~ 1", {"y": [0, 2]}, {"family": "gamma"}, "'y' has 0.*above zero"),
        ("y ~ 1", {"y": ["a", "b"]}, {"family": "gaussian"}, "should hold numbers"),
        ("y ~ 1", {"y": [3, 3]}, {"family": "gaussian"}, "no spread"),
        ("y ~ x", {"y": [1, 3, 5, 7, 9], "x": X[:5]}, {"family": "gaussian"}, "exactly"),
        (
            "y ~ (1 | g)",
            {"y": [1, 5, 2] * 9, "g": list("abc") * 9},
            {"family": "gamma"},
            "exactly|no useful mode",
        ),
        ("s/n ~ 1", {"s": [1, 2], "n": [4, 4]}, {}, "trials="),
        ("s + f ~ 1", {"s": [1, 2], "f": [4, 4]}, {}, "trials="),
        ("cbind(s, f) ~ 1", {"s": [1, 2], "f": [4, 4]}, {}, "trials="),
        ("y ~ 1", {"y": [0, 1], "w": [0.5, 2]}, {"freq_weights": "w"}, "survey weights"),
        ("y ~ 1", {"y": [0, 1]}, {"freq_weights": [1, 2]}, "name of a column"),
        ("y ~ 1", {"y": [0, 1], "n": [2, 2]}, {"trials": "n", "family": "poisson"}, "binomial"),
        ("y ~ 1", {"y": [0, 1]}, {"family": "poison"}, "'poisson'"),
        ("y ~ 1", {"y": [0, 1]}, {"family": "poisson", "link": "logit"}, "'log'"),
        ("y ~ 1", {"y": []}, {}, "no row"),
        ("y ~ 1", "data.csv", {}, "DataFrame"),
    ],
)
def test_bad_responses(fit, formula, data, options, message):
    with pytest.raises(InputError, match=message):
        fit(formula, data, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"chains": 0},
        {"draws": 1.5},
        {"warmup": -1},
        {"seed": "a"},
        {"cores": 0},
        {"method": "hmc"},
        {"missing": "skip"},
    ],
    ids=str,
)
def test_bad_settings(options):
    with pytest.raises(InputError, match=next(iter(options))):
        fit_glm("y ~ x", {"x": X, "y": Y}, **options)


@pytest.mark.parametrize("formula", ["y ~ 1", "y ~ x", "y ~ scale(x)", "y ~ bs(x, df=2, degree=1)"])
def test_trials_and_weights_equal_the_rows_that_they_stand_for(formula):
    counted = pd.DataFrame({"y": [2, 3, 9], "n": [10, 10, 20], "x": [1.0, 2.0, 5.0]})
    weighted = pd.concat(
        [counted.assign(w=counted.y, y=1), counted.assign(w=counted.n - counted.y, y=0)]
    )
    rows = weighted.iloc[np.repeat(np.arange(6), weighted.w)]
    expected = fit_glm(formula, rows, seed=1)
    for data, options in ((counted, {"trials": "n"}), (weighted, {"freq_weights": "w"})):
        fit = fit_glm(formula, data, seed=1, **options)
        pd.testing.assert_frame_equal(fit.prior_summary(), expected.prior_summary())
        assert_alike(crosscheck(fit, expected))
        np.testing.assert_allclose(
            fit_map(formula, data, **options).cov, fit_map(formula, rows).cov
        )


def test_rows_that_count_for_nothing_are_dropped_and_counted():
    data = {"y": [2, 0, 3, 1], "n": [5, 0, 5, 5], "w": [1, 1, 1, 0]}
    with pytest.warns(StanGLMWarning, match="Dropped 2 of 4 rows with zero trials or weight"):
        fit = fit_glm("y ~ 1", data, trials="n", freq_weights="w", seed=1)
    assert fit.n_obs == 2
    assert "Dropped 2 of 4" in str(fit)


@pytest.mark.parametrize(
    "terms",
    [
        "x * f",
        "0 + f + f:x",
        "(x + z + f) ** 2 - x:z",
        "f / x",
        "C(g) + C(f, Treatment('b'))",
        "C(f, Sum) + C(h, Poly)",
        "C(f, levels=['c', 'a', 'b']) - 1",
        "np.log(t) + I(x ** 2) + I(x > 1)",
        "center(x) + scale(z)",
        "bs(x, df=6):f",
        "bs(x, knots=[0.5, 1.5], degree=2)",
        "cr(x, df=4, constraints='center')",
        "0 + cr(x, df=4)",
    ],
)
def test_the_design_is_patsys(terms):
    expected = patsy.dmatrix(terms, DATA, return_type="dataframe")
    pd.testing.assert_frame_equal(matrix_of(f"y ~ {terms}", DATA), expected, atol=1e-9)


def test_the_global_formula_engine_does_not_matter(monkeypatch):
    expected = matrix_of("y ~ scale(x) * f", DATA)
    monkeypatch.setattr(statsmodels.formula.options, "formula_engine", "formulaic")
    pd.testing.assert_frame_equal(matrix_of("y ~ scale(x) * f", DATA), expected)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("x + x**2", r"I\(x\*\*2\)"),
        ("x + x^2", r"I\(x\*\*2\)"),
        ("x + log(t)**2", r"I\(x\*\*2\)"),
        ("x + x*x", r"I\(x\*\*2\)"),
        ("I(g^2)", r"I\(x\*\*2\)"),
        ("I(g | h)", "join comparisons"),
        ("x + 1|g", "group term"),
        ("x:(1|g)", "group term"),
        ("x > 2", r"I\(x > 2\)"),
        ("x - z", r"I\(a - b\)"),
        ("x / 10", r"I\(x / 10\)"),
        ("x +", "missing"),
        (".", "join"),
        ("(x", "parentheses"),
        ("y + x", "also a predictor"),
        ("0", "no coefficient"),
        ("parts", "nearest names are 'part'"),
        ("I(x - x.mean())", r"center\(x\)"),
        ("I(x - np.mean(x))", r"center\(x\)"),
        ("x.rank()", "not available"),
        ("poly(x, 2)", r"I\(x\*\*2\)"),
        ("I(x[0])", "not allowed"),
        ("I(x.real)", "not allowed"),
        ("I(__import__('os').getpid() + x)", "not available"),
        ("I((lambda: x)())", "not available"),
        ("log(x, z)", "1 plain argument"),
        ("log(f)", "needs numbers"),
        ("I(f == 'A')", "no level 'A'"),
        ("C(f, Treatment('d'))", "no level 'd'"),
        ("x - offset(t)", "subtracted"),
        ("offset(f)", "numbers"),
        ("(1 | g) + (1 + x | g)", "one term only"),
        ("(0 | g)", "empty"),
        ("(1 | g:f) + (1 | f:g)", "same groups"),
        ("bs(x, df=5, knots=[1])", "either df= or knots="),
    ],
)
def test_bad_formulas(terms, message):
    with pytest.raises(InputError, match=message):
        fit_glm(f"y ~ {terms}", DATA, family="gaussian")


def test_the_callers_variables_are_not_columns():
    dose = np.arange(6)
    with pytest.raises(InputError, match=r"no column 'dose'.*'doses'"):
        fit_glm("y ~ dose", {"y": Y, "doses": dose})


@pytest.mark.parametrize(
    ("terms", "names"),
    [
        ("(1|g)", ["sd(1|g)", "1|g[0]"]),
        ("(1 | g/part)", ["sd(1|g)", "sd(1|g:part)", "1|g[0]"]),
        ("(1 | f:h)", ["sd(1|f:h)", "1|f:h[a:0]"]),
        ("(x | g)", ["sd(1|g)", "sd(x|g)", "cor(1,x|g)", "1|g[0]"]),
        ("(0 + x | g)", ["sd(x|g)", "x|g[0]"]),
        ("(1 + x || g)", ["sd(1|g)", "sd(x|g)", "1|g[0]"]),
    ],
)
def test_group_terms_and_their_names(terms, names):
    layout = model_of(f"y ~ {terms}", DATA, family="gaussian").layout
    assert layout.names[: len(names) + 2] == ["Intercept", "sigma", *names]


def test_integer_groups_get_one_intercept_each():
    terms = terms_of("y ~ (1|g)", {"y": Y, "g": [1, 2, 10, 1, 2, 10]})
    assert terms[-1].levels == ("1", "2", "10")


@pytest.mark.parametrize(
    "name",
    ["C", "I", "np", "class", "a.b", "wing span", "größe", "µg", "draw", "chain", "a/b", "a~b+(c"],
)
def test_awkward_column_names(name, tmp_path):
    data = {"y": Y, name: X}
    plain = [name] if name.replace(".", "").isalpha() else []
    for term in [f'Q("{name}")', f"`{name}`", f"I(2 * `{name}` / 2)", *plain]:
        assert matrix_of(f"y ~ {term}", data).iloc[:, 1].tolist() == X
    fit = fit_glm(f"y ~ {term}", data, "informative", method="mh", seed=1)
    assert fit.to_arviz().posterior["coefficients"].shape == (4, 1000, 2)
    assert fit.effects(name).shape == (1, 6)


def test_a_column_named_np_or_c_leaves_the_functions_alone():
    matrix = matrix_of("y ~ np.log(np) + log(C) + C(I)", {"y": Y, "np": 1, "C": np.e, "I": Y})
    assert matrix.iloc[2].tolist() == [1, 1, 0, 1]


def test_natural_spline_beside_an_intercept_has_full_rank():
    assert np.linalg.matrix_rank(matrix_of("y ~ cr(x, df=4)", DATA)) == 5
    assert fit_glm("y ~ cr(x, df=4)", DATA, family="gaussian", seed=1).diagnostics.ok


def test_a_predictor_named_like_the_scale():
    data = DATA.rename(columns={"x": "sigma"})
    with pytest.raises(InputError, match=r"'sigma'.*Q\("):
        fit_glm("y ~ sigma", data, family="gaussian")
    assert model_of("y ~ Q('sigma')", data, family="gaussian").layout.names[1:] == [
        "Q('sigma')",
        "sigma",
    ]


def test_a_thousand_terms():
    data = pd.DataFrame(np.eye(1001)).add_prefix("v")
    assert matrix_of("v1000 ~ " + " + ".join(data.columns[:-1]), data).shape == (1001, 1001)

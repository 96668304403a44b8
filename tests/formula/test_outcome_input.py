"""Responses as people hold them, and the errors that give the remedy."""

import numpy as np
import pandas as pd
import pytest

from stanglm import Beta, Flat, Gamma, InputError, Normal, StanGLMWarning, fit_glm, fit_map
from tests.support import model_of

X = np.linspace(-1, 1, 12)
WORDS = ["low", "high", "medium"] * 4
TIMES = np.arange(1.0, 13)


@pytest.mark.parametrize(
    ("y", "formula", "levels"),
    [
        (
            pd.Categorical(WORDS, ["low", "medium", "none", "high"], True),
            "y",
            "low medium none high",
        ),
        (WORDS, "C(y, levels=['low', 'medium', 'high'])", "low medium high"),
        ([10, 2, -1] * 4, "y", "-1 2 10"),
        ([10.0, 2.0, 9.0] * 4, "y", "2 9 10"),
        (["10", " 2", "9 "] * 4, "y", "2 9 10"),
        (pd.Categorical([10, 2, 9] * 4, [10, 9, 2]), "y", "2 9 10"),
        ([10, 2, 9] * 4, "C(y)", "2 9 10"),
        ([3, 1, 2] * 4, "C(y, levels=[4, 3, 2, 1])", "4 3 2 1"),
        ([True, False] * 6, "y", "False True"),
        (TIMES, "floor(y / 5)", "0 1 2"),
    ],
)
def test_the_order_of_an_ordinal_response(y, formula, levels):
    model = model_of(f"{formula} ~ x", {"y": y, "x": X}, family="ordinal")
    assert model.family.levels == tuple(levels.split())


def test_an_ordinal_model_has_no_intercept_either_way():
    data = {"y": [1, 2, 3] * 4, "f": list("aabb") * 3}
    names = [model_of(f"y ~ {f}", data, family="ordinal").layout.names for f in ("f", "0 + f")]
    assert names == [["f[T.b]", "cut[1|2]", "cut[2|3]"]] * 2


def test_levels_may_have_any_names():
    model = model_of("y ~ 1", {"y": ["linear", "mean", "a~b"] * 4}, family="categorical")
    assert model.layout.names == ["linear~Intercept", "mean~Intercept"]


@pytest.mark.parametrize(
    "codes", [(0, 1), (0.0, 1.0), (False, True), ("FALSE", "TRUE"), ("no", "yes")]
)
def test_events_as_people_hold_them(codes):
    data = {"y": TIMES, "e": [*codes] * 5 + [None, codes[1]]}
    censored = model_of("y ~ 1", data, family="weibull", event="e").response.censored
    assert censored.tolist() == [1, 0] * 5 + [0]


@pytest.mark.parametrize("name", ["se", "std. error", 'a "b"', "class"])
def test_any_column_holds_the_standard_errors(name):
    mode = fit_map(
        "y ~ 1", {"y": X, name: TIMES}, {"Intercept": Flat()}, family="gaussian", se=name
    )
    assert mode.params.to_dict() == {"Intercept": pytest.approx(np.average(X, weights=TIMES**-2))}


@pytest.mark.parametrize(
    ("y", "family", "options", "remedy"),
    [
        (WORDS, "ordinal", {}, "ordered=True"),
        (pd.Categorical(WORDS), "ordinal", {}, "ordered=True"),
        (X, "ordinal", {}, "ordered=True"),
        ([1] * 12, "ordinal", {}, "in every row"),
        (["a", "A", "b"] * 4, "categorical", {}, "look alike"),
        (TIMES / 12, "beta", {}, "ordered_beta"),
        (TIMES, "ordered_beta", {}, "by 100"),
        ([0, 1] * 6, "ordered_beta", {}, "binomial"),
        ([0, 1] * 6, "beta_binomial", {}, "trials="),
        (TIMES, "weibull", {"event": "one_two"}, r'data\["one_two"\] == 2'),
        (TIMES, "weibull", {"event": "words"}, "1 or True"),
        (TIMES, "weibull", {"event": "never"}, "Every value"),
        (TIMES - 1, "weibull", {}, "small positive value"),
        (TIMES - 1, "lognormal", {}, "hurdle_lognormal"),
        (TIMES - 1, "gamma", {}, "hurdle_gamma"),
        (TIMES, "gaussian", {"se": "x"}, "above zero"),
        (TIMES, "gaussian", {"se": "never"}, "above zero"),
        (TIMES, "gaussian", {"se": TIMES}, "name of a column"),
        (TIMES, "poisson", {"se": "one_two"}, '"gaussian" or "student_t"'),
        (TIMES, "gaussian", {"event": "never"}, '"weibull"'),
        (TIMES, "lognormal", {"event": "never", "censor_at": (1, None)}, "not both"),
        (TIMES, "gaussian", {"censor_at": (2, None)}, "past the limit of 2"),
        *(
            (TIMES, "gaussian", {"censor_at": x}, "pair")
            for x in [0, (5, 1), (None, None), "ab", (np.nan, 12)]
        ),
        (TIMES, "hurdle_poisson", {}, "no zeros.*'poisson'"),
        ([0] * 12, "zero_inflated_poisson", {}, "0 in every row"),
        ([0, 3] * 6, "hurdle_lognormal", {}, "no spread"),
        (WORDS, "binomial", {}, '"ordinal" or "categorical"'),
        (WORDS, "gaussian", {}, '"ordinal" or "categorical"'),
        (TIMES / 13, "binomial", {"trials": "one_two"}, '"beta"'),
        (TIMES / 13, "poisson", {}, "hurdle_gamma"),
    ],
)
def test_bad_input_gets_the_remedy(y, family, options, remedy):
    data = {"y": y, "x": X, "one_two": [1, 2] * 6, "never": 0, "words": ["dead", "alive"] * 6}
    with pytest.raises(InputError, match=remedy):
        fit_glm("y ~ x", data, family=family, method="mh", **options)


@pytest.mark.parametrize(
    ("family", "formula", "prior", "options", "remedy"),
    [
        ("gaussian", "sigma ~ x", None, {"se": "y"}, "in place of sigma"),
        ("ordinal", "cut ~ x", None, {}, "other parameters are: none"),
        ("zero_inflated_poisson", None, {"zero": Normal(0, 1)}, {}, "Beta"),
        ("student_t", None, {"df": Beta(1, 1)}, {}, "Gamma"),
        ("student_t", None, {"df": Flat()}, {}, "levels off"),
        ("student_t", None, {"sigma": Beta(1, 1)}, {}, "Exponential"),
        ("ordinal", None, {"cut": Gamma(1, 1)}, {}, "Normal"),
        ("ordinal", None, {"x": Flat()}, {}, "perfectly predicted"),
        ("categorical", None, {"x": Flat()}, {}, "perfectly predicted"),
    ],
)
def test_a_formula_or_prior_that_does_not_suit(family, formula, prior, options, remedy):
    data, formulas = {"y": 1 + TIMES // 5, "x": X}, ["y ~ x", *[formula] * bool(formula)]
    with pytest.raises(InputError, match=remedy):
        fit_glm(formulas, data, prior, family=family, method="mh", **options)


def test_too_many_levels_are_refused():
    with pytest.raises(InputError, match="levels of 'y' is 5,000"):
        fit_glm("y ~ 1", {"y": np.arange(5000)}, family="categorical")


def test_a_column_named_cut_is_not_taken_for_the_cuts():
    data = {"y": [1, 2, 3] * 4, "cut": list("aabb") * 3}
    assert model_of("y ~ cut", data, family="ordinal").layout.names[0] == "cut[T.b]"
    with pytest.raises(InputError, match="the cuts or the column"):
        model_of("y ~ cut", data, {"cut": Normal(0, 1)}, family="ordinal")


def test_limits_that_censor_nothing_are_pointed_out():
    with pytest.warns(StanGLMWarning, match="none is censored"):
        fit_map("log(y) ~ 1", {"y": TIMES}, family="gaussian", censor_at=(None, 12))

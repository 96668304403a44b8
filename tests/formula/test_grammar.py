"""The operators of a formula, against patsy's, and what may not stand on its right."""

import time

import numpy as np
import pandas as pd
import patsy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stanglm import InputError
from stanglm.families import find_family
from stanglm.formula.parsing import parse_formula
from tests.support import design_of, matrix_of, simulated

DATA = simulated(find_family("gaussian", None))
COLUMNS = ["y", "g", *"abcdef"]
# What patsy passes over in silence, and stanglm refuses.
DELIBERATE = "removes a term|not a power|unclear whether|can only be added|no coefficient|is empty"

sums = st.recursive(
    st.sampled_from([*"abcdef01", "log( a )", "I(b-c)", "Q('d')"]),
    lambda parts: (
        st.tuples(parts, st.sampled_from([*"+++--*:/", " + ", " + -", "+ +"]), parts).map("".join)
        | st.builds(str.format, st.sampled_from(["({})", "({})", "(-{})", "({})**2"]), parts)
    ),
    max_leaves=7,
)


def codes(terms):
    return [()] * terms.intercept + [tuple(e.code for e in term) for term in terms.terms]


def patsys(text):
    terms = patsy.ModelDesc.from_formula(text).rhs_termlist
    return [tuple(factor.code for factor in term.factors) for term in terms]


@settings(max_examples=1500)
@given(sums, st.booleans())
def test_any_sum_has_patsys_terms_in_patsys_order(text, in_group):
    try:
        expected = patsys(text)
    except patsy.PatsyError:
        return
    try:
        formula = parse_formula(f"y ~ ({text} | g)" if in_group else f"y ~ {text}", COLUMNS, ())
    except InputError as error:
        with pytest.raises(InputError, match=DELIBERATE):
            raise error
    else:
        assert (
            codes(formula.groups[0].effects if in_group else formula.sides["mean"].fixed)
            == expected
        )


@pytest.mark.parametrize(
    "text",
    [
        "a - (1)",
        "0 + (1 + a)",
        "a - 1 - (0)",
        "a + b - (1 + b)",
        "(a - 1) + b",
        "-(1) + a",
        "a + + b - 1",
        "(a + b) / (c + d) * e",
        "(a + b + c + d)**3 - (a + b):c",
        "((a * b - a) + c):d",
    ],
)
def test_sums_that_are_not_refused(text):
    assert codes(parse_formula(f"y ~ {text}", COLUMNS, ()).sides["mean"].fixed) == patsys(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a + -1", "unclear whether"),
        ("a + (b - 1)", "unclear whether"),
        ("a + b - (0 + b)", "unclear whether"),
        ("(0 + a) * b", "can only be added"),
        ("(a - b)", r"I\(a - b\)"),
        ("c:(a - b)", r"I\(a - b\)"),
        ("b * a * a", "not a power"),
        ("b:a:a", "not a power"),
        ("a + b - -b", "two minus signs"),
        ("a # + b", "comment"),
    ],
)
def test_sums_that_could_mean_two_things(text, message):
    with pytest.raises(InputError, match=message):
        parse_formula(f"y ~ {text}", COLUMNS, ())


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ `y`",
        "`y` ~ y",
        "y ~ Q('y')",
        "y ~ x + (y | g)",
        "y ~ x + (1 | `y`)",
        "y ~ x + offset(y)",
        "y ~ x + offset(exp(y))",
        "y ~ x:I(y > 0)",
        "exp(y) ~ y",
        "I(y-x) ~ I( `y` - x )",
        "I(y - x) ~ center(y - x)",
    ],
)
def test_the_response_is_no_predictor(formula):
    with pytest.raises(InputError, match="also a predictor"):
        design_of(formula, DATA, "gaussian")


def test_a_column_named_intercept():
    data = patsy.dmatrix("x + y", DATA, return_type="dataframe")
    with pytest.raises(InputError, match="repeats the intercept"):
        matrix_of("y ~ Intercept + x", data)
    assert list(matrix_of("y ~ 0 + Intercept + x", data)) == ["Intercept", "x"]


def test_a_change_may_be_regressed_on_its_baseline():
    assert list(matrix_of("I(y - x) ~ x", DATA)) == ["Intercept", "x"]


def test_thousands_of_terms_in_parentheses():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(3, 3000))).add_prefix("v")
    start = time.process_time()
    assert matrix_of(f"v0 ~ ({' + '.join(data.columns[1:1900])})", data).shape == (3, 1900)
    for text in ("({})", "({})**2", "v1:({})"):
        with pytest.raises(InputError, match="the limit is 2,000"):
            matrix_of("v0 ~ " + text.format(" + ".join(data.columns[1:])), data)
    with pytest.raises(InputError, match="the limit is"):
        matrix_of("v0 ~ 1" + " + (v1*v2*v3*v4*v5*v6*v7*v8)**8" * 1000, data)
    assert time.process_time() - start < 20


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ I(" + "-" * 990 + "x)",
        "y ~ I(" + "-" * 450 + "x)",
        "y ~ offset(" + "+".join("x" * 490) + ")",
        "I(" + "+".join("x" * 490) + "+y) ~ z",
        "y ~ I(" + "**".join("x" * 190) + ")" + "*".join(["", *"zt" * 2000]),
    ],
    ids=["signs", "fewer signs", "offset", "response", "product"],
)
def test_a_long_chain_of_operations_is_refused(formula):
    with pytest.raises(InputError):
        design_of(formula, DATA, "gaussian")

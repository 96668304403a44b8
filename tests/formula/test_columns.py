"""Columns, missing rows, and frames as pandas.read_csv returns them."""

import io
import re
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

import stanglm
from stanglm import InputError, Normal, StanGLMWarning, fit_glm, fit_map
from tests.support import design_of, matrix_of, terms_of

PLAIN = pd.DataFrame(
    {
        "y": [True, False, True, True, False, False, True],
        "i": [5, 12, 16, 3, 7, 9, 1],
        "x": [0.5, 1.5, 2.0, -1.0, 0.0, 4.0, 2.5],
        "b": [True, True, False, False, True, False, True],
        "s": ["b", "a", "c", "a", "b", "c", "a"],
    }
)
CRABS = stanglm.datasets.crabs()
CONVERSIONS = {
    "nullable": lambda frame: frame.convert_dtypes(),
    "arrow": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "object": lambda frame: frame.astype(object),
    "polars": lambda frame: pl.from_pandas(frame.convert_dtypes()),
    "dict": lambda frame: frame.to_dict("list"),
}


@pytest.mark.parametrize("gap", [None, "y", "i", "x", "b", "s"])
@pytest.mark.parametrize("kind", CONVERSIONS)
def test_dtypes_do_not_matter(kind, gap):
    formula, data, complete = "y ~ i + x + b + s + C(i > 4)", PLAIN, PLAIN
    if gap:
        data = PLAIN.convert_dtypes()
        data.loc[6, gap], complete = pd.NA, PLAIN[:6]
    found = matrix_of(formula, CONVERSIONS[kind](data), "binomial")
    pd.testing.assert_frame_equal(found, matrix_of(formula, complete, "binomial"))


def test_small_integers_do_not_overflow():
    x = np.array([5, 12, 16], dtype=np.int8)
    matrix = matrix_of("y ~ I(x**2) + x:z", {"y": [1, 2, 3], "x": x, "z": x})
    assert matrix["I(x ** 2)"].tolist() == matrix["x:z"].tolist() == [25, 144, 256]


def test_large_integer_labels_stay_apart():
    terms = terms_of("y ~ (1 | g)", {"y": [0, 1], "g": [2**60, 2**60 + 1]})
    assert len(terms[-1].levels) == 2


@pytest.mark.parametrize("x", [[1, 2.5, Decimal(4)], ["1", " 2.5", "4e0"]])
def test_numbers_in_an_object_column(x):
    assert matrix_of("y ~ x", {"y": [1, 2, 3], "x": pd.Series(x, dtype=object)})["x"].tolist() == [
        1,
        2.5,
        4,
    ]


@pytest.mark.parametrize(
    ("cells", "shown"),
    [
        (["1.5", "2,5", "n/a", "1 200"], "'1 200', '2,5', 'n/a'"),
        (["1,5", "2,5", "3,5", "1,5"], "'1,5'.*decimal="),
        (["5%", "10%", "5%", "20%"], "'10%'"),
        (["$5", "$1,000", "$5", "$7"], r"'\$1,000'"),
        (["0.4", "<0.1", "0.7", "0.9"], "'<0.1'"),
        (["01234", "02139", "01234", "94110"], "'01234'"),
    ],
)
def test_text_that_is_mostly_numbers(cells, shown):
    data = {"y": [0, 1, 0, 1], "x": cells}
    with pytest.raises(InputError, match=rf"'x'.*{shown}.*C\(x\)"):
        fit_glm("y ~ x", data)
    assert matrix_of("y ~ C(x)", data).shape[1] == len(set(cells))


def test_bands_are_a_factor():
    matrix = matrix_of("y ~ x", {"y": [0, 1, 0, 1], "x": ["0", "1", "2", "3+"]})
    assert list(matrix)[1:] == ["x[T.1]", "x[T.2]", "x[T.3+]"]
    assert list(matrix_of("y ~ x", {"y": [0, 1], "x": ["<38", ">38"]}))[1:] == ["x[T.>38]"]


DAYS = pd.to_datetime(["2024-01-01", "2024-01-02", "2024-01-01"])


@pytest.mark.parametrize(
    "column",
    [
        DAYS,
        DAYS.tz_localize("UTC"),
        DAYS.date,
        DAYS - DAYS[0],
        DAYS.to_period("D"),
        *(
            DAYS.strftime(form)
            for form in ("%Y-%m-%d", "%d/%m/%Y", "%d.%m.%y", "%d %b %Y", "%Y-%m-%d %H:%M")
        ),
    ],
)
def test_dates(column):
    data = {"y": [0, 1, 1], "day": column}
    with pytest.raises(InputError, match=r"'day' holds dates.*dt.days.*C\(day\)"):
        fit_glm("y ~ day", data)
    assert matrix_of("y ~ C(day)", data).iloc[:, 1].tolist() == [0, 1, 0]


@pytest.mark.parametrize("formula", ["y ~ {}", "y ~ (1 | {})"])
def test_labels_that_look_alike(formula):
    data = pd.DataFrame({"y": [0, 1, 0, 1], "sex": ["Male", "male", "male ", "female"]})
    with pytest.raises(InputError, match="'Male', 'male', 'male '"):
        fit_glm(formula.format("sex"), data)
    for term, frame in (("C(sex)", data), ("sex", data.astype({"sex": "category"}))):
        assert len(design_of(formula.format(term), frame).scope.frame) == 4


def test_a_blank_label_is_missing():
    design = design_of("y ~ g", {"y": [0, 1, 0, 1], "g": ["a", "", "  ", "b"]})
    assert design.frame.index.tolist() == [0, 3]


@pytest.mark.parametrize("term", ["id", "C(number)"])
def test_an_id_is_not_a_predictor(term):
    data = pd.DataFrame({"y": np.arange(50_000) % 2, "number": np.arange(50_000)})
    with pytest.raises(InputError, match=r"one per row.*\(1 \|"):
        fit_glm(f"y ~ {term}", data.assign(id="p" + data.number.astype(str)))


def test_a_category_that_never_occurs_is_not_the_baseline():
    g = pd.Categorical(["b", "c", "b"], categories=["a", "b", "c"])
    assert list(matrix_of("y ~ g", {"y": [1, 2, 3], "g": g})) == ["Intercept", "g[T.c]"]


def test_a_repeated_column_name():
    with pytest.raises(InputError, match="more than one column named 'x'"):
        fit_glm("y ~ x", pd.concat([PLAIN, PLAIN[["x"]]], axis=1))


def test_a_missing_row_leaves_every_array():
    data = {
        "y": [1, 2, 30, 400],
        "x": [1, np.nan, 3, 4],
        "g": list("abcc"),
        "t": [1, 10, 100, 1000],
    }
    formula = "y ~ x + offset(log(t)) + (1 | g)"
    columns, offset, groups = terms_of(formula, data, "poisson")
    assert columns.X[:, 1].tolist() == [1, 3, 4]
    np.testing.assert_allclose(np.exp(offset.X[:, 0]), [1, 100, 1000])
    assert groups.levels == ("a", "c")
    prior = dict.fromkeys(["Intercept", "x"], Normal(0, 1)) | {"sd(1|g)": Normal(0, 0.05)}
    with pytest.warns(StanGLMWarning) as caught:
        fit = fit_glm(formula, data, prior, family="poisson", seed=1)
    assert [str(w.message) for w in caught] == ["Dropped 1 of 4 rows with missing values in 'x'."]
    assert caught[0].filename == __file__
    assert fit.n_obs == 3
    with pytest.raises(InputError, match="'x' are missing in 1 rows, at index 1"):
        fit_glm(formula, data, family="poisson", missing="raise")


def test_gaps_in_other_columns_drop_nothing():
    assert fit_glm("y ~ x", PLAIN.assign(other=np.nan), "informative", seed=1).n_obs == 7


def test_transforms_see_only_the_rows_used():
    data = {"y": [1, 2, 3, 4], "x": [1, 2, np.nan, 6]}
    assert matrix_of("y ~ center(x)", data)["center(x)"].tolist() == [-2, -1, 3]
    assert matrix_of("y ~ I(x > 2)", data).iloc[:, 1].tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("term", "x", "message"),
    [
        ("log(x)", [1, 0, -1], r"'log\(x\)'.*index 1, 2"),
        ("I(log(x) > 0)", [1, 2, -1], r"'log\(x\)'.*index 2"),
        ("x", [1, np.inf, 2], "'x'.*index 1"),
        ("offset(log(x))", [0, 1, 2], "index 0"),
    ],
)
def test_values_that_are_not_finite(term, x, message):
    with pytest.raises(InputError, match=message):
        fit_glm(f"y ~ {term}", {"y": [0, 1, 1], "x": x})


def test_a_repeated_index_changes_nothing_and_the_data_are_left_alone():
    data = CRABS.set_axis(np.arange(len(CRABS)) % 2)
    before = data.copy(deep=True)
    fit, expected = (fit_glm("y ~ width + color", frame, seed=1) for frame in (data, CRABS))
    pd.testing.assert_frame_equal(data, before)
    pd.testing.assert_frame_equal(fit.draws(), expected.draws())
    data.iloc[:, data.columns.get_loc("width")] = 0.0
    np.testing.assert_array_equal(fit.effects("width"), expected.effects("width"))


def read(text, **options):
    return pd.read_csv(io.StringIO(text), **options)


CSV = CRABS.to_csv(index=False)
HEADER, BODY = CSV.split("\n", 1)


@pytest.mark.filterwarnings("ignore:Dropped")
@pytest.mark.parametrize(
    "frame",
    [
        read(HEADER + "\n" + BODY.replace(",", " , ")),
        read(CSV + ",,,,,\n,,,,,\n"),
        read(CSV, dtype=str),
        read(CSV.replace("\n", ",\r\n")),
    ],
    ids=["padded cells", "empty rows", "all text", "trailing commas"],
)
def test_saved_files_that_give_the_clean_result(frame):
    expected = fit_map("y ~ width + color", CRABS).params
    pd.testing.assert_series_equal(fit_map("y ~ width + color", frame).params, expected)


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (read(CRABS.to_csv(index=False, sep=";")), "sep=';'"),
        (read(CRABS.to_csv(index=False, sep="\t")), r"sep='\\t'"),
        (read(CRABS.to_csv(index=False, sep=";", decimal=","), sep=";"), 'decimal=","'),
        (read("Crabs of 1996,,,,,\n" + CSV), "skiprows="),
        (read("Crabs of 1996\n" + CSV), "skiprows="),
        (read(CSV.replace(",", ", ")), "It has ' y'"),
        (read(HEADER.upper() + "\n" + BODY), "It has 'Y'"),
        (read(CSV.replace("medium", "Medium", 3)), "'Medium', 'medium'"),
        (read(CSV + CSV), "'width' should hold numbers, but has 'width'"),
    ],
)
def test_saved_files_whose_fault_is_named(frame, cause):
    with pytest.raises(InputError, match=cause):
        fit_glm("y ~ width + color", frame)


def test_single_precision_keeps_the_typed_values():
    data = {"y": [1, 2, 3], "z": np.array([0, 0.1, 0.2], dtype=np.float32)}
    assert matrix_of("y ~ I(z > 0.1)", data).iloc[:, 1].tolist() == [0, 0, 1]
    assert list(matrix_of("y ~ C(z)", data))[1:] == ["C(z)[T.0.1]", "C(z)[T.0.2]"]


def test_numbers_held_as_text_sort_as_numbers():
    text, numbers = ({"y": [1, 2, 3], "k": k} for k in (["10", "5", "20"], [10, 5, 20]))
    pd.testing.assert_frame_equal(
        matrix_of("y ~ C(k, Poly)", text), matrix_of("y ~ C(k, Poly)", numbers)
    )


def test_labels_that_differ_only_in_their_encoding():
    with pytest.raises(InputError, match="look alike"):
        fit_glm("y ~ g", {"y": [0, 1], "g": ["caf\u00e9", "cafe\u0301"]})


def test_a_branch_may_be_undefined_where_it_is_not_taken():
    matrix = matrix_of("y ~ where(x > 0, 2 * log(x), 0)", {"y": [1, 2], "x": [0, np.e]})
    assert matrix.iloc[:, 1].tolist() == [0, 2]


AGES = pd.Categorical([*range(18, 97), "97 or older"] * 2, [*range(18, 97), "97 or older"], True)


@pytest.mark.parametrize(
    "age", [AGES, AGES[:70], AGES.as_unordered(), AGES.rename_categories(str)], ids=range(4)
)
def test_numbers_that_one_label_made_categories(age):
    data = {"y": np.arange(len(age)), "age": age}
    with pytest.raises(InputError, match=r"'age' should hold numbers.*'97 or older'.*C\(age\)"):
        matrix_of("y ~ age", data)
    assert matrix_of("y ~ C(age)", data).shape[1] == len(set(age))
    assert len(design_of("y ~ (1 | age)", data, "poisson").scope.frame) == len(set(age))


def test_a_top_coded_age_from_stata(tmp_path):
    labels = {"age": {97: "97 or older"}}
    data = pd.DataFrame({"y": 1.0, "age": [*range(18, 98)] * 2})
    data.to_stata(tmp_path / "a.dta", value_labels=labels)
    with pytest.raises(InputError, match="convert_categoricals=False"):
        matrix_of("y ~ age", pd.read_stata(tmp_path / "a.dta"))
    plain = pd.read_stata(tmp_path / "a.dta", convert_categoricals=False)
    assert list(matrix_of("y ~ age", plain)) == ["Intercept", "age"]


@pytest.mark.parametrize(
    "levels",
    [
        [1, 2, 3],
        range(30),
        [f"{month:02}" for month in range(1, 13)],
        ["never", 2, 3, 4, "always"],
        [*(f"{age}-{age + 4}" for age in range(0, 90, 5)), "90+"],
        pd.interval_range(0, 20),
    ],
)
def test_ordinary_categoricals_are_factors(levels):
    data = {"y": 1, "k": pd.Categorical(list(levels) * 2, levels, ordered=True)}
    assert matrix_of("y ~ k", data).shape[1] == len(levels)


@pytest.mark.parametrize(("family", "options"), [("poisson", {}), ("binomial", {"trials": "n"})])
def test_a_table_with_one_row_for_each_level(family, options):
    data = pd.DataFrame({"month": list("abcdefghijkl"), "y": np.arange(12) * 3 + 20, "n": 100})
    flat = {"*": stanglm.Flat()}
    found = fit_map("y ~ 0 + month", data, flat, family=family, **options).params
    odds = data.y if family == "poisson" else data.y / (data.n - data.y)
    np.testing.assert_allclose(found, np.log(odds), atol=1e-4)


@pytest.mark.parametrize(
    ("written", "header"),
    [
        ("id", "\ufeffid"),
        ("id", "ï»¿id"),
        ("id", 'ï»¿"id"'),
        ("x", "x\u200b"),
        ("x", "\u200eX\u00ad"),
        ("`a b`", "a\u00a0b\u00a0"),
        ("`a b`", "A  \nB"),
        ("`x `", "x"),
        ("a_b", "A B"),
        ("a b", "a\u00a0b"),
        ("x\u200b", "x"),
    ],
)
def test_a_near_name_is_suggested(written, header):
    data = {"y": [0, 1], header: [1, 2], "Unnamed: 1": 0}
    with pytest.raises(InputError, match=re.escape(f"It has {header!r}")):
        design_of(f"y ~ {written}", data)


def test_a_near_name_of_a_group_in_new_data():
    design = design_of("y ~ (1 | g)", {"y": [0, 1], "g": [1, 2]})
    with pytest.raises(InputError, match="It has 'G '"):
        design.new_frame({"G ": [1]}, ["g"])


@pytest.mark.parametrize("twin", ["\ufeffmale", "ma\u200ble", "male\x00", "male."])
@pytest.mark.parametrize("dtype", [None, object, "string[python]", "string[pyarrow]"])
def test_labels_that_differ_in_a_stray_character(twin, dtype):
    labels = pd.Series([twin, "male", "female"], dtype=dtype)
    with pytest.raises(InputError, match="look alike"):
        design_of("y ~ g", {"y": [0, 1, 1], "g": labels})


@pytest.mark.parametrize("form", ["{}.5 kg", "{}°C", "{:02}:30", "{}:15:00 PM"])
def test_measurements_with_a_unit_and_times_of_day(form):
    data = pd.DataFrame({"y": 1, "x": [form.format(i) for i in range(1, 13)] * 2})
    with pytest.raises(InputError, match=r"'x' should hold numbers.*C\(x\)"):
        matrix_of("y ~ x", data)
    assert matrix_of("y ~ C(x)", data).shape[1] == 12
    assert matrix_of("y ~ x", data[:3]).shape[1] == 3  # a few doses are a factor


@pytest.mark.parametrize("fill", [0, np.nan])
def test_sparse_columns(fill):
    dense = PLAIN.assign(w=2, g=PLAIN.i % 2, x=PLAIN.x.where(PLAIN.x < 4))
    sparse = dense.astype(
        {"x": pd.SparseDtype(float, fill), "s": pd.SparseDtype(object)}
        | dict.fromkeys("yb", "Sparse[bool]")
        | dict.fromkeys("iwg", "Sparse[int]")
    )
    formula = "y ~ i + x + b + s + (1 | g)"
    found, expected = (design_of(formula, data, freq_weights="w") for data in (sparse, dense))
    pd.testing.assert_frame_equal(found.frame, expected.frame)
    pd.testing.assert_frame_equal(found.new_frame(sparse, ["x"]), dense[["x"]])

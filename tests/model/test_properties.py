"""What must not change the posterior, what any formula must give, and the stated limits."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from stanglm import InputError
from stanglm.formula.evaluation import Scope
from stanglm.model.model_terms import terms_on
from tests.support import CLASSICAL, arguments, design_of, model_of, run_python, simulated

FORMULAS = [
    "x + f",
    "x * f + offset(log(t))",
    "scale(x) + I(z**2)",
    "bs(x, df=4)",
    "x + (x | g) + (1 | f:h)",
]
models = st.tuples(st.sampled_from(CLASSICAL), st.sampled_from(FORMULAS), st.integers(0, 999))


def log_posterior(family, terms, data, **options):
    model = model_of(f"y ~ {terms}", data, **arguments(family), **options)
    values = np.random.default_rng(0).normal(0, 0.3, (3, len(model.layout.names)))
    return model.log_density(model.layout.split(values))


@settings(max_examples=40)
@given(models, st.sampled_from(["order", "index", "nullable", "object", "category", "small"]))
def test_the_form_of_the_rows_does_not_matter(model, change):
    family, terms, seed = model
    data = simulated(family, 60, seed)
    changed = {
        "order": lambda: data.sample(frac=1, random_state=seed),
        "index": lambda: data.set_axis(["same"] * 60),
        "nullable": data.convert_dtypes,
        "object": lambda: data.astype(object),
        "category": lambda: data.astype(dict.fromkeys("fgh", "category")),
        "small": lambda: data.astype({"z": "int8", "t": "uint8", "g": "float32"}),
    }[change]()
    np.testing.assert_allclose(
        log_posterior(family, terms, changed), log_posterior(family, terms, data)
    )


@settings(max_examples=30)
@given(models)
def test_collapsing_does_not_matter(model):
    family, terms, seed = model
    data = simulated(family, 60, seed)
    np.testing.assert_allclose(
        log_posterior(family, terms, data, freq_weights="w"),
        log_posterior(family, terms, data.loc[data.index.repeat(data.w)]),
    )


@settings(max_examples=30)
@given(st.sampled_from(CLASSICAL), st.floats(-6, 6), st.floats(-1000, 1000))
def test_units_and_origin_do_not_matter_under_the_default(family, log_unit, origin):
    data = simulated(family, 60)
    frames = (data, data.assign(x=(data.x + origin) * 10**log_unit))
    first, second = (
        model_of("y ~ x * f + I(x**2)", frame, **arguments(family)) for frame in frames
    )
    values = np.random.default_rng(0).normal(0, 0.3, (3, len(first.layout.names)))
    point = first.layout.split(values)
    a, b = first.columns["mean"], second.columns["mean"]
    size = b.moments.size
    same_eta = np.linalg.lstsq(b.X / size, a.X @ point.coefficients.T)[0].T / size
    difference = first.log_density(point) - second.log_density(
        point._replace(coefficients=same_eta)
    )
    assert np.ptp(difference) < 1e-5 * np.ptp(first.log_density(point))


DATA = simulated(CLASSICAL[-1], 30)
PIECES = (
    "x z f g y 0 1 2 2.5 1e999 - + * : / ** ^ | || ( ) , ~ ` ' \" = == > & . [ ] # \\"
    " I( C( Q( log( np. bs( cr( center( scale( offset("
    " df=4 Sum Treatment( levels= knots= True 'a' where("
)
atoms = st.sampled_from(
    [
        "x",
        "f",
        "g",
        "t",
        "1",
        "0",
        "2",
        "'a'",
        "[1]",
        "[x]",
        "[]",
        "True",
        "Sum",
        "df=3",
        "1e400",
        "-1",
    ]
)
FUNCTIONS = [
    "I",
    "C",
    "Q",
    "log",
    "bs",
    "cr",
    "scale",
    "center",
    "offset",
    "where",
    "Treatment",
    "Poly",
    "",
]
grammatical = st.recursive(
    atoms,
    lambda parts: (
        st.tuples(parts, st.sampled_from([*"+-*:/|>&", "**", "==", "||"]), parts).map(" ".join)
        | st.builds(
            lambda f, args: f"{f}({', '.join(args)})",
            st.sampled_from(FUNCTIONS),
            st.lists(parts, min_size=1, max_size=3),
        )
    ),
    max_leaves=6,
)
jumbled = st.lists(st.sampled_from(PIECES.split()), max_size=10).map(" ".join)


@settings(max_examples=1200)
@given(
    st.sampled_from(["y ~ {}", "y ~ x + ({})", "{} ~ x", "{}"]),
    grammatical | jumbled | st.text(max_size=12),
)
def test_any_formula_gives_a_design_or_an_input_error(frame, text):
    try:
        design = design_of(frame.format(text), DATA, "gaussian")
    except InputError:
        return
    some = Scope(design.scope.frame[::-2], design.state)
    built = (terms_on(design.formula, scope, CLASSICAL[-1]) for scope in (design.scope, some))
    for fitted, again in zip(*built, strict=True):
        assert np.isfinite(fitted.X).all()
        np.testing.assert_allclose(again.X, fitted.X[::-2], atol=1e-9)


TOO_LARGE = """
import resource, time, numpy as np, pandas as pd
n = np.arange(400_000)
data = pd.DataFrame({"y": n % 2, "x": n / 7, "a": n % 1500, "b": n % 1499, "g": n % 200_000})
wide = pd.DataFrame(np.eye(40)).add_prefix("v")
names = list(wide)[1:]
resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
for formula, table, options in [
    ("y ~ " + "x + " * 10**6 + "x", data, {}),
    ("y ~ " + "(" * 500 + "x" + ")" * 500, data, {}),
    ("y ~ I(" + "x + " * 5000 + "x)", data, {}),
    ("v0 ~ " + " * ".join(names), wide, {}),
    ("v0 ~ (" + " + ".join(names) + ") ** 20", wide, {}),
    ("v0 ~ " + ":".join(names), wide, {}),
    ("y ~ C(a):C(b)", data, {}),
    ("y ~ C(a) + x", data, {}),
    ("y ~ bs(x, df=1900)", data, {}),
    ("y ~ x + (C(a) | b)", data[:20_000], {}),
    ("y ~ x", data, {"draws": 10**9}),
    ("y ~ x", data, {"chains": 10**6}),
    ("y ~ (1 | g)", data, {}),
]:
    try:
        stanglm.fit_glm(formula, table, **options)
    except stanglm.InputError as error:
        print(error)
"""


def test_input_past_a_limit_is_refused_under_caps_on_memory_and_time(tmp_path):
    messages = run_python(TOO_LARGE, tmp_path, OPENBLAS_NUM_THREADS="1").splitlines()
    assert len(messages) == 13
    assert all("and the limit is" in message for message in messages), messages

"""Splines and other transforms that learn from the rows: one curve, wherever it is asked for."""

import tracemalloc

import numpy as np
import pandas as pd
import patsy
import pytest
from hypothesis import example, given, reject, settings
from hypothesis import strategies as st

import stanglm
from stanglm import InputError, fit_glm
from stanglm.common.settings import checked_settings
from stanglm.engines.runs import Run, Signals
from stanglm.engines.sampling import Sampled
from stanglm.families import find_family
from stanglm.formula.evaluation import Scope
from stanglm.model.model_terms import terms_on
from stanglm.results.estimates.prediction import Request, predict_draws
from stanglm.results.files import storage
from stanglm.results.posterior import Fitted, Posterior
from tests.support import design_of, matrix_of, model_of, simulated, terms_of

DATA = simulated(find_family("gaussian", None)).assign(
    u=np.random.default_rng(1).normal(size=120), one=1.0, a=lambda d: 1.0 * (d.f == "a")
)
DATA["x + z"] = DATA.u + 5

atoms = st.sampled_from(
    [
        *["cr(x, df=3)"] * 3,
        *("cr(scale(u), df=2)", "bs(x, df=3)", "center(x + z)", "center(`x + z`)", "scale(u)"),
        *("f", "z", "C(t, Sum)"),
    ]
)
terms = st.lists(atoms, min_size=1, max_size=2, unique=True).map(":".join)
sums = st.builds(
    lambda intercept, rest: " + ".join([intercept, *rest]),
    st.sampled_from("01"),
    st.lists(terms, min_size=1, max_size=2),
)
groups = st.builds(
    " + ({} {} {})".format, sums, st.sampled_from(["|", "||"]), st.sampled_from("gh")
)
sides = st.builds(
    lambda fixed, grouped: fixed + "".join(grouped), sums, st.lists(groups, max_size=2)
)


@settings(max_examples=40)
@example(["cr(x, df=3) + (0 + cr(x, df=3) | g)"])
@example(["center(x + z) + center(`x + z`)"])
@example(["cr(x, df=3)", "0 + cr(x, df=3) + (1 | g)"])
@given(st.lists(sides, min_size=1, max_size=2))
def test_fitted_rows_new_rows_and_a_saved_fit_predict_alike(tmp_path_factory, rights):
    formula = [f"{left} ~ {right}" for left, right in zip(("y", "sigma"), rights, strict=False)]
    try:
        model = model_of(formula, DATA, family="gaussian")
    except InputError:  # too many slopes, or one given twice
        reject()
    values = np.random.default_rng(0).uniform(0.01, 0.05, (1, 3, len(model.layout.names)))
    fitted = Posterior(design_of(formula, DATA, "gaussian"), model, values)
    path = tmp_path_factory.mktemp("fit") / "fit.nc"
    run = Run(values, np.zeros((1, 3)), "", None, Signals())
    sampled = Sampled(run, None, checked_settings("mh", 1, 3, None, None, 0, None), 0)
    storage.save(path, Fitted(fitted, sampled, []))

    def predict(posterior, data):
        requests = (Request(data, kind, "fitted", "error", 0) for kind in ("mean", "sigma"))
        return np.vstack([predict_draws(posterior, request) for request in requests])

    expected = predict(fitted, None)
    for posterior in (fitted, storage.load(path)[0]):
        np.testing.assert_allclose(predict(posterior, None), expected, atol=1e-12)
        np.testing.assert_allclose(predict(posterior, DATA[::-7]), expected[:, ::-7], atol=1e-12)


def misfit(X, target):
    return np.abs(target - X @ np.linalg.lstsq(X, target)[0]).max()


@pytest.mark.parametrize(
    "terms",
    [
        "cr(x, df=5) + z - 1",
        "0 + cr(x, df=3) + cr(u, df=4)",
        "0 + cr(x, df=3) * cr(u, df=3)",
        "0 + cr(x, df=3) * u",
        "0 + cr(x, df=3):f + z",
        "0 + cr(x, df=3) + cr(x, df=3):f",
        "0 + cr(x, df=3) + f:z",
        "0 + cr(x, df=3, constraints='center') + cr(u, df=3)",
        "0 + cr(x, df=3) * f",
        "0 + one + cr(x, df=3)",
        "0 + a + I(1 - a) + cr(x, df=3)",
        "0 + bs(u, df=4, include_intercept=True) + cr(x, df=3)",
    ],
)
def test_a_natural_spline_reaches_the_constant_exactly_once(terms):
    X = matrix_of(f"y ~ {terms}", DATA).to_numpy()
    assert misfit(X, np.ones(len(X))) < 1e-9
    assert np.linalg.matrix_rank(X) == X.shape[1]


@pytest.mark.parametrize("terms", ["cr(x, df=5) + z - 1", "cr(x, df=4):u"])
def test_a_whole_spline_is_patsys(terms):
    expected = patsy.dmatrix(terms, DATA, return_type="dataframe")
    pd.testing.assert_frame_equal(matrix_of(f"y ~ {terms}", DATA), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("terms", "reaches"),
    [("(0 + cr(x, df=3) + z | g)", True), ("(1 | g) + (0 + cr(x, df=3) | g)", False)],
)
def test_the_constant_of_a_groups_spline(terms, reaches):
    Z = terms_of(f"y ~ {terms}", DATA, "gaussian")[-1].X
    assert (misfit(Z, np.ones(len(Z))) < 1e-9) == reaches


@pytest.mark.filterwarnings("ignore::stanglm.StanGLMWarning")
def test_a_spline_without_an_intercept_finds_the_level(tmp_path):
    data = DATA.assign(y=DATA.y + 50)
    fit = fit_glm("y ~ cr(x, df=5) + z - 1", data, family="gaussian", method="mh", seed=1)
    fit.save(tmp_path / "fit.nc")
    predicted = stanglm.load(tmp_path / "fit.nc").predict(data)["mean"]
    assert predicted.mean() == pytest.approx(data.y.mean(), abs=0.1)


@pytest.mark.parametrize("term", ["bs(x, df=5)", "bs(x, df=7, degree=1)", "bs(x, df=9, degree=2)"])
@pytest.mark.parametrize("heap", [0, 4, 10])
@pytest.mark.parametrize("share", [0.42, 0.8])
def test_tied_values_do_not_break_a_b_spline(term, heap, share):
    x = np.r_[np.linspace(0, 10, 101), np.full(int(101 * share / (1 - share)), heap)]
    data = {"x": x, "y": 10 + 2 * x}
    X = matrix_of(f"y ~ {term}", data).to_numpy()
    assert misfit(X, data["y"]) < 1e-9
    assert np.linalg.matrix_rank(X) == X.shape[1]
    design = design_of(f"y ~ {term}", data, "gaussian")
    near = pd.DataFrame({"x": np.clip(heap + np.array([-1e-7, 1e-7]), 0, 10)})
    beside = next(
        terms_on(design.formula, Scope(near, design.state), find_family("gaussian", None))
    ).X
    np.testing.assert_allclose(*beside, atol=1e-5)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("bs(x, knots=[5, 10])", "strictly between.*Leave out 10"),
        ("cr(x, knots=[0, 5])", "strictly between.*Leave out 0"),
        ("bs(x, knots=[5, 5], degree=1)", "break the curve"),
        ("cr(x, df=3, lower_bound=12)", "must be below"),
    ],
)
def test_stated_knots_that_would_break_the_curve(term, message):
    with pytest.raises(InputError, match=message):
        matrix_of(f"y ~ {term}", {"x": range(11), "y": range(11)})


def test_knots_stay_within_stated_bounds():
    X = matrix_of("y ~ cr(x, df=3, lower_bound=5)", {"x": range(11), "y": range(11)}).to_numpy()
    assert misfit(X, np.arange(11)) < 1e-9


@pytest.mark.parametrize("slopes", ["C(k)", "bs(x, df=400)", "cr(x, df=400)", "0 + a:b:c:d:e:f:h"])
def test_too_many_slopes_are_refused_before_memory_is_taken(slopes):
    n = np.arange(50_000)
    flags = {name: n >> i & 1 > 0 for i, name in enumerate("abcdefh")}
    data = pd.DataFrame({"y": n % 2, "x": n / 7, "k": n % 400, "g": n % 11, **flags})
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=r"effects for each g.*the limit is 12"):
            design_of(f"y ~ x + ({slopes} | g)", data)
        assert tracemalloc.get_traced_memory()[1] < 20e6  # the slopes would take 50 to 160 MB
    finally:
        tracemalloc.stop()

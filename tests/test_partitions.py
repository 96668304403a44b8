"""A Dask DataFrame as the data, against the same rows in pandas."""

import os
import pickle
import signal
from functools import cache, partial

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, get_worker

import stanglm
from stanglm import InputError, StanGLMWarning, fit_glm, limits
from stanglm.common.passes import Lottery
from stanglm.results.estimates import spread_rows
from tests.outcomes import table_for
from tests.support import assert_alike
from validation.laws import OUTCOMES

FORMULA = "y ~ scale(x) + f + z"


@pytest.fixture(autouse=True)
def few_rows_are_many(monkeypatch):
    monkeypatch.setattr(limits, "HELD_ROWS", 3000)
    monkeypatch.setattr(spread_rows, "LEVEL_ROWS", 1000)


@cache
def table(rows=30_000):
    """In the order of x, with a level in the last 40 rows alone, and outcomes as words."""
    rng = np.random.default_rng(0)
    x, g = np.sort(rng.gamma(2, size=rows)), rng.integers(6, size=rows)
    data = pd.DataFrame(
        {"x": x, "z": rng.normal(size=rows), "g": g, "t": rng.integers(3, size=rows)}
    )
    data["f"] = np.where(data.index < rows - 40, rng.choice(["b", "c"], rows), "rare")
    eta = 0.2 * x - 0.5 * data.z + 0.3 * (data.f == "c") + 0.1 * g - 2
    return data.assign(y=np.where(rng.logistic(size=rows) < eta, "dead", "alive"))


def split(data, cuts=(0, 0, 1, 700, 700, 9000, -40)):
    """With partitions that are empty, of one row, and of one level."""
    spans = zip(cuts, [*cuts[1:], None], strict=True)
    return dd.from_map(lambda span: data.iloc[slice(*span)], list(spans), meta=data[:0])


@cache
def both():
    options = {"success": "dead", "seed": 1}
    return fit_glm(FORMULA, split(table()), **options), fit_glm(FORMULA, table(), **options)


@pytest.mark.parametrize("cuts", [(0,), (0, 0, 1, 200, 200, -40)])
def test_a_small_frame_has_the_same_draws(cuts):
    data = table(800)
    fit, plain = (fit_glm(FORMULA, d, success="dead", seed=1) for d in (split(data, cuts), data))
    pd.testing.assert_frame_equal(fit.draws(), plain.draws())
    pd.testing.assert_frame_equal(fit.predict().compute(), plain.predict())
    pd.testing.assert_frame_equal(fit.means(by="g", weights="t"), plain.means(by="g", weights="t"))


def test_a_large_frame_has_the_same_posterior_and_prior():
    fit, plain = both()
    assert_alike(stanglm.crosscheck(fit, plain))
    assert 0 < fit.diagnostics.folding_error < 0.01
    assert fit.n_obs == len(table()) > 5 * len(fit._posterior.design.frame)
    np.testing.assert_allclose(fit.prior_summary()["scale"], plain.prior_summary()["scale"])


@pytest.mark.parametrize(
    ("name", "formulas"),
    [
        ("ordinal logit", "y ~ x + f"),
        ("weibull, event", "y ~ bs(x, knots=[1]) + offset(log(t))"),
        ("known errors", "y ~ x + t + (1 + t | g)"),
        ("hurdle gamma", ["y ~ x + (1 | g)", "zero ~ f"]),
    ],
)
def test_other_outcomes_and_terms(name, formulas):
    data = table_for(OUTCOMES[name], 12_000, group_sd=0.5)
    data["x"] += np.random.default_rng(0).normal(0, 0.01, len(data))
    fits = (fit_glm(formulas, d, seed=1, **OUTCOMES[name].arguments) for d in (split(data), data))
    assert_alike(stanglm.crosscheck(*fits))


def test_few_distinct_rows_are_counted_and_every_call_works():
    data = table().assign(t=lambda d: d.t.where(d.index % 100 > 0))
    options = {"success": "dead", "freq_weights": "t", "seed": 1}
    with pytest.warns(StanGLMWarning, match="300 of 30,000 rows with missing.*zero trials") as said:
        fit, plain = (fit_glm("y ~ f + (1 | g)", d, **options) for d in (split(data), data))
    assert len({str(warning.message) for warning in said}) == 1
    assert (fit.n_obs, fit.diagnostics.folding_error) == (plain.n_obs, 0)
    assert_alike(stanglm.crosscheck(fit, plain))
    assert fit.loo().elpd == pytest.approx(plain.loo().elpd, abs=0.5)
    assert len(fit.predict().compute()) == fit.n_obs
    expected = fit.means(data=data[data.t > 0], by="f", weights="x")
    np.testing.assert_allclose(fit.means(by="f", weights="x"), expected, rtol=0.05)


@pytest.mark.parametrize(
    "call",
    [
        lambda fit, **rows: fit.means_draws(**rows),
        lambda fit, **rows: fit.means_draws(at={"x": [1, 3]}, by="t", weights="g", **rows),
        lambda fit, **rows: fit.effects_draws("z", by="f", **rows),
        lambda fit, **rows: fit.effects_draws("f", contrast="ratio", **rows),
    ],
)
def test_averages_are_those_of_all_rows_in_each_draw(call):
    fit = both()[0]
    short = type(fit)(fit._posterior.thinned(200), fit._sampled, [])
    found, expected = (np.asarray(call(short, **rows)) for rows in ({}, {"data": table()}))
    assert (np.std(found - expected, axis=0) < 0.1 * expected.std(axis=0)).all()
    assert (np.abs(np.mean(found - expected, axis=0)) < 0.03 * expected.std(axis=0)).all()


def test_an_average_that_a_few_long_exposures_decide():
    rng, data = np.random.default_rng(1), table()[["x", "f"]]
    data = data.assign(t=rng.pareto(1, len(data)) + 0.1)
    data["y"] = rng.poisson(0.1 * data.t * np.exp(0.3 * data.x))
    fit = fit_glm("y ~ x + offset(log(t))", data[:2500], family="poisson", draws=200, seed=1)
    for call in (fit.means, partial(fit.means, at={"t": 1}), partial(fit.effects, "x")):
        found, expected = (call(by="f", data=rows) for rows in (split(data), data))
        np.testing.assert_allclose(found["sd"], expected["sd"], rtol=0.1)


def test_a_sample_that_misleads_is_caught(monkeypatch):
    monkeypatch.setattr(spread_rows, "LEVEL_ROWS", 2)
    with pytest.raises(InputError, match="sway this average"):
        both()[0].means(by="g")


def test_one_wild_count():
    rng, data = np.random.default_rng(0), table()[["z"]]
    data = data.assign(y=np.r_[10**6, rng.poisson(np.exp(0.3 * data.z[1:]))])
    fits = (fit_glm("y ~ z", d, family="poisson", seed=1) for d in (split(data), data))
    assert_alike(stanglm.crosscheck(*fits))


def test_loo_from_a_sample_with_its_error():
    found, expected = (fit.loo() for fit in both())
    assert 0 < found.subsampling_se < 0.5
    assert found.elpd == pytest.approx(expected.elpd, abs=0.3 + 4 * found.subsampling_se)
    assert found.se == pytest.approx(expected.se, rel=0.05)


def test_predictions_are_lazy():
    fit, rows = both()[0], table()[-300:]
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("It was computed.")):
        lazy = fit.predict(split(rows, (0, 0, 100)))
    pd.testing.assert_frame_equal(lazy.compute(), fit.predict(rows))


def test_a_saved_fit(tmp_path):
    fit = both()[0]
    fit.save(tmp_path / "fit.nc")
    for again in (stanglm.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        assert repr(again) == repr(fit)
        pd.testing.assert_frame_equal(again.predict(table()[:5]), fit.predict(table()[:5]))
        pd.testing.assert_frame_equal(again.means(data=split(table())), fit.means())
        with pytest.raises(InputError, match="data="):
            again.means()


@pytest.mark.parametrize(
    "call",
    [
        "check",
        "crosscheck",
        "dic",
        "kfold",
        "latent_draws",
        "mle",
        "plot_check",
        "plot_residuals",
        "predict_draws",
        "r2",
        "residuals",
        "sensitivity",
    ],
)
def test_a_sample_is_never_passed_off_as_the_data(call):
    with pytest.raises(InputError, match="every row in memory"):
        getattr(both()[0], call)()


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x", {"exact": True}, "exact=True"),
        ("y ~ x + (1 | g)", {"method": "mh"}, "nuts"),
        ("y ~ x + (1 | id)", {}, "a fold holds 1,500"),
        ("y ~ x + (1 | small)", {}, "could move a mean"),
        ("y ~ log(late)", {}, "undefined"),
        ("y ~ absent", {}, "no column"),
    ],
)
@pytest.mark.filterwarnings("ignore::stanglm.StanGLMWarning")
def test_refusals(formula, options, message):
    data = table().assign(
        id=lambda d: d.index // 2,
        small=lambda d: np.arange(len(d)) % 150 + 150 * (d.z > 0),
        late=lambda d: 29_990 - d.index,
    )
    with pytest.raises(InputError, match=message):
        fit_glm(formula, split(data), success="dead", draws=100, seed=1, **options)


def test_a_lottery_gives_unbiased_totals_however_it_is_merged():
    frame, totals = pd.DataFrame({"size": np.geomspace(0.01, 30, 60)}), []
    for rng in map(np.random.default_rng, range(200)):
        parts = [Lottery.of(part, part["size"], 10, rng) for part in (frame[:7], frame[7:])]
        rows, weights = Lottery.merged(parts).winners()
        totals.append(weights @ np.sqrt(rows["size"]))
    assert abs(np.mean(totals) - np.sqrt(frame["size"]).sum()) < 4 * np.std(totals) / 200**0.5


def _dying(rows, marker):
    """Its worker is killed on the third reading of the largest partition."""
    if len(rows) > 20_000:
        with marker.open("a") as file:
            file.write("." if get_worker() else "")
        if marker.stat().st_size == 3:
            os.kill(os.getpid(), signal.SIGKILL)
    return rows


def test_killing_a_worker_loses_nothing(tmp_path):
    expected, marker = both()[0], tmp_path / "readings"
    data = split(table()).map_partitions(_dying, marker, meta=table()[:0])
    with Client(
        n_workers=2, threads_per_worker=1, dashboard_address=None, local_directory=tmp_path
    ):
        fit = fit_glm(FORMULA, data, success="dead", seed=1)
    assert marker.stat().st_size > 3
    np.testing.assert_allclose(fit.draws(), expected.draws(), atol=1e-4)

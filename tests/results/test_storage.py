"""Saved and pickled fits, the notebook view and the pictures."""

import datetime
import json
import os
import pickle
import uuid
from decimal import Decimal

import h5py
import numpy as np
import pandas as pd
import pytest

import stanglm
from stanglm import InputError, fit_glm
from stanglm.results.files import storage
from tests.support import ROOT, run_python

CRABS = stanglm.datasets.crabs().assign(secret="unused-secret")
SAVED = sorted((ROOT / "tests" / "saved").glob("*.nc"))


@pytest.fixture(scope="module")
def fit():
    return fit_glm(
        "satell ~ I(weight/width) + center(width) + color + (1 | spine)",
        CRABS,
        family="negative_binomial",
        seed=1,
    )


def assert_same(first, second):
    assert str(first) == str(second)
    assert (first.seed, first.program, first.diagnostics) == (
        second.seed,
        second.program,
        second.diagnostics,
    )
    for call in (
        lambda f: f.summary(group_effects=True),
        lambda f: f.prior_summary(),
        lambda f: f.predict(CRABS[:5], kind="outcome"),
        lambda f: f.predict(),
        lambda f: f.effects("width"),
    ):
        pd.testing.assert_frame_equal(call(first), call(second), check_exact=True)


def test_round_trips(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    assert_same(fit, stanglm.load(tmp_path / "fit.nc"))
    assert_same(fit, pickle.loads(pickle.dumps(fit)))
    assert b"unused-secret" not in (tmp_path / "fit.nc").read_bytes() + pickle.dumps(fit)


def test_a_new_process_without_cmdstan_loads_and_samples_with_numpy(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    code = (
        "fit = stanglm.load('fit.nc'); print(fit.predict()['mean'].sum());"
        "stanglm.fit_glm('y ~ width', stanglm.datasets.crabs(), method='mh', seed=1);"
        "assert 'cmdstanpy' not in sys.modules"
    )
    printed = run_python(code, tmp_path, STANGLM_CACHE=tmp_path / "empty", STANGLM_OFFLINE="1")
    assert float(printed) == fit.predict()["mean"].sum()


N = np.arange(173)
DAYS = pd.date_range("2020-01-01", periods=173)
INDEXES = {
    "text": pd.Index([f"crab {i}" for i in N], name="id"),
    "zoned": pd.date_range("2020-01-01", periods=173, tz="Europe/Paris", freq="37h"),
    "timestamps": DAYS,
    "nanoseconds and a gap": pd.to_datetime(N * 10**15 + 1).where(N != 3),
    "periods": pd.period_range("2020-01", periods=173, freq="M"),
    "dates": pd.Index(DAYS.date),
    "times": pd.Index([datetime.time(i % 24, i % 60, 0, i) for i in N]),
    "durations": pd.to_timedelta(N * 10**13 + 1),
    "python durations": pd.Index([datetime.timedelta(int(i), 1, 2) for i in N], dtype=object),
    "intervals": pd.interval_range(0, 173, closed="left"),
    "intervals of dates": pd.IntervalIndex.from_arrays(DAYS, DAYS + pd.Timedelta(days=1)),
    "bins": pd.CategoricalIndex(pd.cut(CRABS.width, [0, 10, 25.5, 30])),
    "categories": pd.CategoricalIndex(N % 3, [2, 7, 1, 0]),
    "tuples": pd.Index([(i, ("a", DAYS[i])) for i in range(173)], tupleize_cols=False),
    "decimals": pd.Index([Decimal(int(i)) / 10 for i in N]),
    "mixed": pd.Index([1, True, 1.5, None, "1", b"1", pd.NA, uuid.UUID(int=1), *range(165)]),
    "nullable": pd.Index([None, *N[1:]], dtype="Int64"),
    "flags": pd.Index(N % 2 == 0),
    "arrow dates": pd.Index(DAYS.date, dtype="date32[pyarrow]"),
    "a tuple as the name": pd.Index(N, name=("a", 1)),
    "two levels": pd.MultiIndex.from_arrays([CRABS.color, N / 2]),
    "levels of dates": pd.MultiIndex.from_arrays([DAYS.date, pd.cut(N, 3)], names=[1, ("a", "b")]),
    "levels named by number": pd.MultiIndex.from_arrays([N, -N], names=[1, 0]),
}


@pytest.mark.filterwarnings("ignore::stanglm.StanGLMWarning")
@pytest.mark.parametrize("kind", INDEXES)
def test_the_index_survives(kind, tmp_path):
    index = INDEXES[kind]
    fit = fit_glm("y ~ width", CRABS.set_axis(index), method="mh", draws=20, seed=1)
    fit.save(tmp_path / "fit.nc")
    found = stanglm.load(tmp_path / "fit.nc").predict().index
    pd.testing.assert_index_equal(found, index)
    assert [*map(type, found)] == [*map(type, index)]
    assert getattr(found, "freq", None) == getattr(index, "freq", None)


def test_every_format_has_a_saved_fit():
    assert {path.stem for path in SAVED} >= {f"format_{n + 1}" for n in range(storage.FORMAT)}


@pytest.mark.parametrize("path", SAVED, ids=lambda path: path.stem)
def test_fits_saved_by_every_format_open(path, tmp_path):
    fit, expected = stanglm.load(path), json.loads(path.with_suffix(".json").read_text())
    fit.save(tmp_path / "again.nc")
    again = stanglm.load(tmp_path / "again.nc")
    assert str(again) == str(fit)
    pd.testing.assert_frame_equal(again.predict(), fit.predict(), check_exact=True)
    assert fit.summary()["mean"].to_dict() == pytest.approx(expected["means"], nan_ok=True)
    assert fit.prior_summary()["prior"].to_dict() == expected["priors"]
    assert fit.predict(expected["new"])["mean"].tolist() == pytest.approx(expected["predictions"])


def test_format_1_shows_the_formula_as_written_unless_its_meaning_has_changed():
    def printed(name):
        return str(stanglm.load(ROOT / "tests" / "saved" / f"format_1_{name}.nc"))

    assert "satell ~ width + (satell | site)" in printed("response")
    assert "satell ~ 1 + width + big + offset(sign(satell)) + (0 + w | site)" in printed("grammar")


def test_newer_and_damaged_files(fit, tmp_path):
    path = tmp_path / "fit.nc"
    fit.save(path)
    whole = path.read_bytes()
    flipped = bytearray(whole)
    flipped[whole.index(fit.draws().iloc[5, :2].to_numpy().tobytes())] ^= 1
    for content in (b"", b"x,y\n1,2\n", whole[: len(whole) // 2], flipped):
        path.write_bytes(content)
        with pytest.raises(InputError, match="damaged"):
            stanglm.load(path)
    path.write_bytes(whole)
    with h5py.File(path, "r+") as file:
        file.attrs["stanglm_format"] = storage.FORMAT + 1
    with pytest.raises(InputError, match="newer stanglm"):
        stanglm.load(path)


def test_a_saved_formula_cannot_run_code(fit, tmp_path, monkeypatch):
    marker = tmp_path / "ran"
    monkeypatch.setitem(
        vars(fit._posterior.design.formula), "texts", [f"satell ~ I(open('{marker}', 'w'))"]
    )
    fit.save(tmp_path / "fit.nc")
    with pytest.raises(InputError, match="not available"):
        stanglm.load(tmp_path / "fit.nc")
    assert not marker.exists()


def test_a_failed_save_leaves_the_old_file(fit, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    (tmp_path / "fit.nc").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        fit.save(tmp_path / "fit.nc")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]

"""Saved and pickled fits, the notebook view and the pictures."""

import json
import os
import pickle

import h5py
import numpy as np
import pandas as pd
import pytest

import stanglm
from stanglm import InputError, fit_glm
from stanglm.results import storage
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


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([f"crab {i}" for i in range(173)], name="id"),
        pd.date_range("2020-01-01", periods=173, tz="Europe/Paris", freq="37h"),
        pd.date_range("2020-01-01", periods=173),
        pd.period_range("2020-01", periods=173, freq="M"),
        pd.MultiIndex.from_arrays([CRABS.color, np.arange(173) / 2]),
    ],
    ids=["text", "zoned", "dates", "periods", "two levels"],
)
def test_the_index_survives(index, tmp_path):
    fit_glm("y ~ width", CRABS.set_axis(index), seed=1).save(tmp_path / "fit.nc")
    assert stanglm.load(tmp_path / "fit.nc").predict().index.equals(index)


def test_every_format_has_a_saved_fit():
    assert {path.stem for path in SAVED} >= {f"format_{n + 1}" for n in range(storage.FORMAT)}


@pytest.mark.parametrize("path", SAVED, ids=lambda path: path.stem)
def test_fits_saved_by_every_format_open(path):
    fit, expected = stanglm.load(path), json.loads(path.with_suffix(".json").read_text())
    assert fit.summary()["mean"].to_dict() == pytest.approx(expected["means"])
    assert fit.prior_summary()["prior"].to_dict() == expected["priors"]
    assert fit.predict(expected["new"])["mean"].tolist() == pytest.approx(expected["predictions"])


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
        vars(fit._posterior.design.formula), "text", f"satell ~ I(open('{marker}', 'w'))"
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

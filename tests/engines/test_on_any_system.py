"""Running Stan, by means that every operating system has."""

import os
import tempfile
from functools import partial

import pytest

import stanglm
from stanglm import Flat, fit_glm, fit_map
from stanglm.engines.stan import running
from tests.support import assert_alike

CRABS = stanglm.datasets.crabs()
fit_crabs = partial(fit_glm, "y ~ width + color", CRABS, seed=1)


@pytest.fixture(params=["", "portable"], ids=["fastest", "portable"])
def each_build(request, monkeypatch):
    monkeypatch.setenv("STANGLM_BUILD", request.param)


def test_nuts_agrees_with_numpy_and_leaves_the_environment(each_build):
    running.load.cache_clear()
    before = dict(os.environ)
    assert_alike(fit_crabs().crosscheck(seed=1))
    assert dict(os.environ) == before


def test_the_optimizer_agrees_with_statsmodels(each_build):
    expected = fit_crabs().mle().params.to_numpy()
    found = fit_map(
        "y ~ width + color", CRABS, {"Intercept": Flat(), "*": Flat()}
    ).params.to_numpy()
    assert found == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("name", ["Smith, J", "María", "王芳"])
def test_a_users_name_in_the_temporary_folder(name, tmp_path, monkeypatch):
    expected = fit_crabs().draws()
    (tmp_path / name).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / name))
    assert fit_crabs(progress=True).draws().equals(expected)
    assert fit_map("y ~ width", CRABS)
    assert not list((tmp_path / name).iterdir())


def test_an_interrupt_stops_the_chains_and_removes_their_files(tmp_path, monkeypatch):
    started = []

    def interrupt():
        started.extend(p for call in running._CHAINS.values() for p in call.processes)
        if started:
            raise KeyboardInterrupt

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(running, "stop_if_asked", interrupt)
    with pytest.raises(KeyboardInterrupt):
        fit_crabs(draws=2_000_000)
    assert all(process.poll() for process in started)
    assert not list(tmp_path.iterdir())

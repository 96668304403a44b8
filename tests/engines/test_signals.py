"""What Stan says of its own work is read, and a repair is made only where it can help."""

from dataclasses import replace

import numpy as np
import pytest

import stanglm
from stanglm import StanError, StanGLMWarning, fit_glm, fit_map
from stanglm.engines.stan import executables, nuts

CRABS = stanglm.datasets.crabs()


def test_paths_cut_short_at_the_greatest_depth_are_reported(monkeypatch, tmp_path):
    monkeypatch.setattr(nuts, "plans", lambda *_: [nuts.Plan(warmup=0, step_size=1e-3)])
    with pytest.warns(StanGLMWarning, match="greatest tree depth"):
        fit = fit_glm("y ~ width", CRABS, draws=100, seed=1)
    assert fit.diagnostics.saturated > 200
    fit.save(tmp_path / "fit.nc")
    assert stanglm.load(tmp_path / "fit.nc").diagnostics == fit.diagnostics


def test_paths_that_are_short_by_plan_are_not():
    diagnostics = fit_glm("y ~ width", CRABS, seed=1).diagnostics
    assert diagnostics.saturated == 0
    # On a standard normal of d dimensions the energy has variance d, and so has its change.
    assert diagnostics.min_bfmi == pytest.approx(1, abs=0.4)


def test_slow_changes_of_energy_are_reported(monkeypatch):
    real = nuts._sample

    def drifting(*arguments):
        chains = real(*arguments)
        chains.statistic("energy")[:] += np.linspace(0, 20, 1000)
        return chains

    monkeypatch.setattr(nuts, "_sample", drifting)
    with pytest.warns(StanGLMWarning, match=r"E-BFMI 0\.0"):
        assert not fit_glm("y ~ width", CRABS, seed=1).diagnostics.ok


def test_an_optimizer_that_stops_short_is_an_error(monkeypatch):
    real = executables.CompiledProgram.optimize

    def hurried(self, data, **options):
        return real(self, data, **options | {"inits": 2, "iter": 1})

    monkeypatch.setattr(executables.CompiledProgram, "optimize", hurried)
    with pytest.raises(StanError, match="stopped short"):
        fit_map("satell ~ width", CRABS, family="negative_binomial")


@pytest.mark.filterwarnings("ignore::stanglm.StanGLMWarning")
def test_a_run_that_is_only_short_is_not_repaired():
    fits = [fit_glm("y ~ width + (1 | color)", CRABS, draws=100, seed=seed) for seed in range(20)]
    assert sum("adapted metric" in str(fit) for fit in fits) <= 2


@pytest.mark.filterwarnings("ignore::stanglm.StanGLMWarning")
def test_a_short_run_that_barely_moves_is(monkeypatch):
    real = nuts.plans

    def timid(*arguments):
        first, *rest = real(*arguments)
        return [replace(first, step_size=1e-3), *rest]

    monkeypatch.setattr(nuts, "plans", timid)
    assert "adapted metric" in str(fit_glm("y ~ width", CRABS, draws=100, seed=1))

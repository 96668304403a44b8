"""Runs the chosen engine, and lets it repair a poor run a bounded number of times."""

import time
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from stanglm.common.arrays import Array
from stanglm.common.progress import working
from stanglm.common.settings import Settings
from stanglm.engines.diagnostics import Diagnostics, diagnose
from stanglm.engines.numpy import schemes
from stanglm.engines.runs import Run
from stanglm.model.identification import require_proper
from stanglm.model.statement import Model
from stanglm.precondition.influence import require_fall
from stanglm.precondition.mixture import Mixture, find_modes


@dataclass(frozen=True)
class Sampled:
    run: Run
    diagnostics: Diagnostics
    settings: Settings
    seconds: float  # without compiling


def prepare(
    model: Model, rng: np.random.Generator | None = None, progress: bool | None = False
) -> Mixture:
    with working("Finding the mode", progress):
        require_proper(model)
        mixture = find_modes(replace(model), rng)  # a copy, whose caches do not stay in the fit
    require_fall(mixture.modes[0], mixture.modes[0].centre, least=10)
    return mixture


def sample(mixture: Mixture, settings: Settings) -> Sampled:
    settings.require_room(mixture.size)
    if settings.method == "nuts":
        from stanglm.engines.stan import executables, nuts, programs

        executable = executables.compiled(programs.program_for(mixture.model))
        attempts = nuts.attempts(executable, mixture, settings)
    else:
        attempts = schemes.attempts(mixture, settings)
    start = time.perf_counter()
    with closing(attempts):
        for run in attempts:
            diagnostics = diagnose(run, mixture.model.layout)
            if not diagnostics.repairable:
                break
    return Sampled(run, diagnostics, settings, time.perf_counter() - start)


def refit(settings: Settings, model: Model, seed: int) -> tuple[Array, list[str]]:
    sampled = sample(prepare(model), replace(settings, seed=seed, progress=False))
    return sampled.run.values, sampled.diagnostics.problems

"""Runs the chosen engine, and lets it repair a poor run a bounded number of times."""

import time
from contextlib import closing
from dataclasses import dataclass, replace

from stanglm.arrays import Array
from stanglm.model.coordinates import Coordinates
from stanglm.model.identification import require_proper
from stanglm.model.laplace import approximate
from stanglm.model.posterior import Model
from stanglm.results.diagnostics import Diagnostics, diagnose
from stanglm.runs import Run, Settings
from stanglm.samplers import regression


@dataclass(frozen=True)
class Sampled:
    run: Run
    diagnostics: Diagnostics
    settings: Settings
    seconds: float  # without compiling


def prepare(model: Model) -> Coordinates:
    require_proper(model)
    return approximate(replace(model))  # a copy, so that what it caches does not stay in the fit


def sample(coordinates: Coordinates, settings: Settings) -> Sampled:
    settings.require_room(coordinates.size)
    if settings.method == "nuts":
        from stanglm.stan import executables, nuts, programs

        executable = executables.compiled(programs.program_for(coordinates.model))
        attempts = nuts.attempts(executable, coordinates, settings)
    else:
        attempts = regression.attempts(coordinates, settings)
    start = time.perf_counter()
    with closing(attempts):
        for run in attempts:
            diagnostics = diagnose(run, coordinates.model.layout)
            if not diagnostics.repairable:
                break
    return Sampled(run, diagnostics, settings, time.perf_counter() - start)


def refit(settings: Settings, model: Model, seed: int) -> tuple[Array, list[str]]:
    sampled = sample(prepare(model), replace(settings, seed=seed, progress=False))
    return sampled.run.values, sampled.diagnostics.problems

"""Runs the chosen engine, and lets it repair a poor run a bounded number of times."""

import time
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import numpy as np

from stanglm.common.arrays import Array
from stanglm.common.progress import working
from stanglm.common.settings import Settings, generator
from stanglm.engines.diagnostics import Diagnostics, diagnose
from stanglm.engines.numpy import schemes
from stanglm.engines.runs import Run
from stanglm.model.identification import require_proper
from stanglm.model.statement import Model
from stanglm.precondition.fold import MEASURED, could_pay, folded, folding_error
from stanglm.precondition.influence import require_fall
from stanglm.precondition.mixture import Mixture, find_modes

Attempts: TypeAlias = Generator[Run, None, None]

MOST_ERROR = 0.01  # of a fold, in posterior sds. Monte Carlo error at 4,000 draws is 0.016
AIMS = 0.005, 0.003  # for the first fold, and for a second that knows the first one's draws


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
    """With the rows folded where that pays. A run whose error is too large is never returned."""
    settings.require_room(mixture.size)
    model, engine, start = mixture.model, _engine(mixture.model, settings), time.perf_counter()
    rng, draws = generator(settings.seed, "folding"), None
    for aim in AIMS if _may_fold(mixture, settings) else ():
        with working("Folding the rows", settings.progress):
            if (coordinates := folded(mixture.modes[0], draws, aim, rng)) is None:
                break
        run, diagnostics = _repaired(engine(Mixture([coordinates], []), settings), model)
        draws = run.values.reshape(-1, mixture.size)
        with working("Checking the fold", settings.progress):
            error = folding_error(model, coordinates.model, draws, rng)
        if error < MOST_ERROR:
            kept = len(coordinates.model.response)
            run = replace(run, signals=replace(run.signals, folding_error=error, rows_kept=kept))
            diagnostics = replace(diagnostics, folding_error=error)
            return Sampled(run, diagnostics, settings, time.perf_counter() - start)
    run, diagnostics = _repaired(engine(mixture, settings), model)
    return Sampled(run, diagnostics, settings, time.perf_counter() - start)


def _may_fold(mixture: Mixture, settings: Settings) -> bool:
    """A fold holds near one mode. The NumPy steps for groups need each group's own rows."""
    model = mixture.model
    has_rows_apart = settings.method != "nuts" and bool(model.random or model.horseshoes)
    is_measurable = settings.chains * settings.draws >= MEASURED
    is_allowed = not settings.exact and len(mixture.modes + mixture.unreached) == 1
    return is_allowed and is_measurable and not has_rows_apart and could_pay(model)


def _engine(model: Model, settings: Settings) -> Callable[[Mixture, Settings], Attempts]:
    if settings.method != "nuts":
        return schemes.attempts
    from stanglm.engines.stan import executables, nuts, programs

    return partial(nuts.attempts, executables.compiled(programs.program_for(model)))


def _repaired(attempts: Attempts, model: Model) -> tuple[Run, Diagnostics]:
    with closing(attempts):
        for run in attempts:
            diagnostics = diagnose(run, model.layout)
            if not diagnostics.repairable:
                break
    return run, diagnostics


def refit(settings: Settings, model: Model, seed: int) -> tuple[Array, list[str]]:
    sampled = sample(prepare(model), replace(settings, seed=seed, progress=False))
    return sampled.run.values, sampled.diagnostics.problems

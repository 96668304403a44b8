"""Runs the chosen engine, and lets it repair a poor run a bounded number of times."""

import time
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import NoReturn, TypeAlias

import numpy as np

from stanglm import limits
from stanglm.common.arrays import Array
from stanglm.common.progress import working
from stanglm.common.settings import Settings, generator
from stanglm.engines.diagnostics import Diagnostics, diagnose
from stanglm.engines.numpy import schemes
from stanglm.engines.runs import Run
from stanglm.errors import InputError
from stanglm.model.all_rows import AllRows
from stanglm.model.identification import require_proper
from stanglm.model.statement import Model
from stanglm.precondition.fold import MEASURED, Folder, could_pay, obstacle
from stanglm.precondition.influence import require_fall
from stanglm.precondition.mixture import Mixture, find_modes
from stanglm.precondition.partitioned import PartitionFolder

Attempts: TypeAlias = Generator[Run, None, None]

MOST_ERROR = 0.01  # of a fold, in posterior sds. Monte Carlo error at 4,000 draws is 0.016
AIMS = 0.005, 0.003  # for the first fold, and for a second that knows the first one's draws
MOST_PASSES, SETTLED = 8, 1.5  # over partitions, until one moves the mode by fewer sds than this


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


def require_foldable(model: Model, settings: Settings) -> None:
    """Of one whose rows are only a sample of those in the partitions."""
    if settings.exact:
        _refuse("exact=True rules that out")
    if reason := obstacle(model) or _method_obstacle(model, settings):
        _refuse(reason)


def settled(model: Model, rows: AllRows, settings: Settings) -> tuple[Mixture, PartitionFolder]:
    """The mode of all the rows, of which the model has a sample."""
    require_foldable(model, settings)  # now with its priors, of which a horseshoe matters
    mixture = prepare(model, progress=settings.progress)
    folder = PartitionFolder(mixture.modes[0], generator(settings.seed, "folding"), rows)
    for _ in range(MOST_PASSES):
        before, mixture = folder.coordinates, prepare(folder.resampled(), None, settings.progress)
        folder.coordinates = mixture.modes[0]
        if np.abs(np.hstack(folder.coordinates.offsets(before.centre))).max(initial=0) < SETTLED:
            break
    if mixture.description:
        _refuse(f"a fold holds near one mode. {mixture.description}".removesuffix("."))
    return mixture, folder


def sample(mixture: Mixture, settings: Settings, over: PartitionFolder | None = None) -> Sampled:
    """With the rows folded where that pays. A run whose error is too large is never returned."""
    settings.require_room(mixture.size)
    model, engine, start = mixture.model, _engine(mixture.model, settings), time.perf_counter()
    folder, draws = over or Folder(mixture.modes[0], generator(settings.seed, "folding")), None
    is_allowed = not (settings.exact or mixture.description or _method_obstacle(model, settings))
    show = False if over else settings.progress  # its passes show their own
    # Partitions have no exact fit to fall back on, but may keep all of their sample.
    for aim in (*AIMS, 0) if over else AIMS if is_allowed and could_pay(model) else ():
        with working("Folding the rows", show):
            if (coordinates := folder.folded(draws, aim)) is None:
                break
        run, diagnostics = _repaired(engine(Mixture([coordinates], []), settings), model)
        draws = run.values.reshape(-1, mixture.size)
        with working("Checking the fold", show):
            error = folder.error(coordinates.model, draws)
        if error < MOST_ERROR:
            kept = len(coordinates.model.response)
            run = replace(run, signals=replace(run.signals, folding_error=error, rows_kept=kept))
            diagnostics = replace(diagnostics, folding_error=error)
            return Sampled(run, diagnostics, settings, time.perf_counter() - start)
    if over:
        _refuse(
            f"that could move a mean by over {MOST_ERROR} sd, as it can under rare events, small "
            "groups, or a parameter near its limit"
        )
    run, diagnostics = _repaired(engine(mixture, settings), model)
    return Sampled(run, diagnostics, settings, time.perf_counter() - start)


def _method_obstacle(model: Model, settings: Settings) -> str | None:
    if settings.method != "nuts" and (model.random or model.horseshoes):
        return 'under group terms, smooths or a horseshoe only method="nuts" takes a fold'
    if settings.chains * settings.draws < MEASURED:
        return f"a fold is checked at {MEASURED} draws, and there are fewer"
    return None


def _refuse(reason: str) -> NoReturn:
    raise InputError(
        f"This Dask DataFrame has more than {limits.HELD_ROWS:,} distinct rows, so they must be "
        f"folded, but {reason}. Change that, or fit as many rows as go into a pandas DataFrame."
    )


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

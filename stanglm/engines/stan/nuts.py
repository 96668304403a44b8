"""Stan's NUTS: a quick plan first, then more careful ones for as long as they are wanted."""

import math
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from stanglm.common.arrays import Array
from stanglm.common.progress import progress_bar
from stanglm.common.settings import Settings, generator
from stanglm.engines.runs import Run, Signals
from stanglm.engines.stan.data import stan_data
from stanglm.engines.stan.processes import workspace
from stanglm.engines.stan.programs import program_for
from stanglm.engines.stan.running import CompiledProgram, call_stan, read_table
from stanglm.precondition.coordinates import Coordinates
from stanglm.precondition.mixture import Mixture

PROBES = 128
DEEPEST = 10
LONG_PATH = 2.0  # the least length, with many effects. Its draw lies about half way along
STATISTICS = {  # ArviZ's names for the columns that come first in Stan's output
    "lp": "lp__",
    "acceptance_rate": "accept_stat__",
    "step_size": "stepsize__",
    "tree_depth": "treedepth__",
    "n_steps": "n_leapfrog__",
    "diverging": "divergent__",
    "energy": "energy__",
}
LONGER = 3  # times, for a run that is sound but slow


@dataclass(frozen=True)
class Plan:
    warmup: int
    step_size: float
    acceptance: float | None = None  # adapt the step size to reach this
    metric: str = "unit_e"
    max_depth: int = DEEPEST
    thin: int = 1
    init_radius: float = 1.0
    lengthenings: int = 0  # that it may have, while nothing diverges

    def __str__(self) -> str:
        metric = "" if self.metric == "unit_e" else ", adapted metric"
        return f"NUTS, {self.warmup} warm-up{metric}" + f", thinned by {self.thin}" * (
            self.thin > 1
        )


def plans(coordinates: Coordinates, rng: np.random.Generator) -> Iterator[Plan]:
    """On a standard normal, a draw is independent of the last after a path of length pi / 2.

    NUTS would go on to pi, which buys anticorrelated means and nothing in the tails. So where the
    posterior measures as nearly normal, the step is fixed and the tree stops at that length.
    """
    size = coordinates.size
    step = size**-0.25  # the error in energy grows as size * step^4
    slow = 2 * bool(coordinates.shrink)  # to exchange one of two like columns for the other
    probes = rng.standard_normal((PROBES, size))
    with np.errstate(invalid="ignore"):
        misfit = np.var(coordinates.log_density(probes) + np.square(probes).sum(axis=1) / 2)
    misfit = np.inf if slow else misfit
    if size <= 40 and misfit < min(0.25, 0.03 * size):
        yield Plan(30, min(0.7 if coordinates.stretch.any() else 0.85, 1.7 * step), max_depth=2)
    elif 40 < size <= 400 and misfit < 0.03 * size and (coordinates.information or misfit < 2):
        yield Plan(40, min(0.45, 1.7 * step), max_depth=3)
    elif size > 400 and misfit < 0.03 * size and coordinates.information:
        # A start that is narrower than the posterior would gain too much energy ever to leave.
        depth = math.ceil(math.log2(1 + LONG_PATH / (1.7 * step)))
        yield Plan(40, 1.7 * step, max_depth=depth, init_radius=math.sqrt(3))
    else:
        yield Plan(100, step, 0.9 if coordinates.funnels else 0.8, lengthenings=max(slow, 1))
    yield Plan(400, step / 2, 0.9, "diag_e", init_radius=0.3, lengthenings=slow)
    yield Plan(600, step / 4, 0.98, "diag_e", init_radius=0.1, lengthenings=slow // 2)
    yield Plan(1000, step / 8, 0.998, "diag_e", thin=2, init_radius=0.01)


def attempts(
    executable: CompiledProgram, mixture: Mixture, settings: Settings
) -> Generator[Run, None, None]:
    """Each attempt runs all the chains from each mode, and pools them."""
    rng = generator(settings.seed, "nuts")
    with ExitStack() as stack:
        folders = [stack.enter_context(workspace(stan_data(mode))) for mode in mixture.modes]

        def sample(each: Sequence[Plan], draws: int) -> list[_Chains]:
            return [
                _sample(executable, folder, plan, replace(settings, draws=draws), rng, mode)
                for folder, plan, mode in zip(folders, each, mixture.modes, strict=True)
            ]

        ladder = zip(*(plans(mode, rng) for mode in mixture.modes), strict=True)
        for each in ladder:
            if settings.warmup is not None:
                each = tuple(replace(plan, warmup=settings.warmup) for plan in each)
            runs = sample(each, settings.draws)
            yield (run := _pool(runs, mixture, each[0], rng))
            for _ in range(each[0].lengthenings):
                if run.divergences:
                    break
                # A long tail, as of a t prior under separation, needs more steps and no more care.
                each = tuple(replace(plan, thin=LONGER * plan.thin) for plan in each)
                more = sample(each, settings.draws - math.ceil(settings.draws / LONGER))
                runs = list(map(_joined, runs, more))
                yield (run := _pool(runs, mixture, each[0], rng))
            if each[0].thin > LONGER and not run.divergences:  # shorter steps would do worse
                return


class _Chains(NamedTuple):
    positions: Array  # (chains, draws, size)
    statistics: Array  # (chains, draws, STATISTICS)

    def statistic(self, name: str) -> Array:
        return self.statistics[..., list(STATISTICS).index(name)]


def _joined(first: _Chains, thinned: _Chains) -> _Chains:
    pairs = zip(first, thinned, strict=True)
    return _Chains(*(np.concatenate([a[:, ::LONGER], b], axis=1) for a, b in pairs))


def _pool(runs: list[_Chains], mixture: Mixture, plan: Plan, rng: np.random.Generator) -> Run:
    """Draws that strayed from their mode are dropped, and their troubles with them."""
    own = np.array([mixture.own_draws(k, run.positions, rng) for k, run in enumerate(runs)])
    # They are overwritten. A copy can be much of the memory, and only a longer run needs one.
    positions = runs[0].positions.copy() if plan.lengthenings else runs[0].positions
    weighed = not mixture.unreached
    for chain in range(len(positions)) if len(runs) > 1 else ():
        chains = [run.positions[chain] for run in runs]
        positions[chain], enough = mixture.pooled(chains, list(own[:, chain]), rng)
        weighed &= enough
    # A quick plan stops its paths early on purpose, and never reaches this depth.
    saturated = (own & [run.statistic("tree_depth") >= DEEPEST for run in runs]).any(axis=0)
    diverging = (own & [run.statistic("diverging") > 0 for run in runs]).any(axis=0)
    bfmi = None
    energy = runs[0].statistic("energy")
    if len(runs) == 1 and energy.shape[1] >= 100:  # a valley would lower it
        with np.errstate(invalid="ignore"):  # a chain that is stuck may have no finite energy
            ratios = np.square(np.diff(energy)).mean(axis=1) / (energy.var(axis=1) + 1e-300)
        bfmi = float(np.nan_to_num(ratios).min())
    signals = Signals(int(saturated.sum()), bfmi, mixture.description, not weighed)
    values = mixture.convert(positions, mixture.model.report, rng)
    # Draws that are pooled from several modes are no chain of Stan's.
    kept = {k: runs[0].statistic(k) for k in STATISTICS if k != "diverging" and len(runs) == 1}
    return Run(values, diverging, str(plan), program_for(mixture.model), signals, kept)


def _sample(
    executable: CompiledProgram,
    folder: Path,
    plan: Plan,
    settings: Settings,
    rng: np.random.Generator,
    mode: Coordinates,
) -> _Chains:
    # Six digits are ample for a standard normal, and quick to write and read. The energy's
    # changes, about sqrt(size), must show beside the size of the log density.
    size = mode.size
    digits = int(np.clip(np.log10(abs(mode.log_mass) / math.sqrt(size) + 1) + 3, 6, 17))
    positions = np.empty((settings.chains, settings.draws, size))
    statistics = np.empty((*positions.shape[:2], len(STATISTICS)))
    adapts = plan.acceptance is not None and plan.warmup > 0
    options: dict[str, Any] = (
        {"adapt_delta": plan.acceptance} if adapts else {"adapt_engaged": False}
    )
    warmup_rows = math.ceil(plan.warmup / plan.thin)
    lines = settings.chains * (settings.draws + warmup_rows)
    with progress_bar(lines, "Sampling", settings.progress) as bar:

        def run() -> None:
            executable.sample(
                folder / "data.json",
                chains=settings.chains,
                parallel_chains=min(settings.workers, settings.chains),
                force_one_process_per_chain=True,
                seed=int(rng.integers(2**31)),
                inits=plan.init_radius,
                iter_warmup=plan.warmup,
                iter_sampling=settings.draws * plan.thin,
                save_warmup=not bar.disable,
                thin=plan.thin,
                metric=plan.metric,
                step_size=plan.step_size,
                max_treedepth=plan.max_depth,
                output_dir=folder,
                sig_figs=digits,
                show_progress=False,
                **options,
            )

        def read(outputs: list[Path]) -> None:
            for chain, path in zip(range(settings.chains), outputs, strict=True):
                names, table = read_table(path, settings.draws + warmup_rows * (not bar.disable))
                wanted = [*map(names.index, STATISTICS.values())]
                first = max(wanted) + 1
                positions[chain] = table[-settings.draws :, first : first + size]
                statistics[chain] = table[-settings.draws :, wanted]

        count = _line_counter(folder)
        call_stan(run, read, folder, lambda: bar.disable or bar.update(min(count(), lines - bar.n)))
    for output in folder.glob(f"{executable.name}-*"):
        output.unlink()
    return _Chains(positions, statistics)


def _line_counter(folder: Path) -> Callable[[], int]:
    """Counts the draws that the chains have written since it was last asked."""
    read: dict[Path, int] = {}

    def count() -> int:
        total = 0
        for path in folder.glob("*.csv"):
            with path.open("rb") as file:
                file.seek(read.get(path, 0))
                total += sum(line.endswith(b"\n") and not line.startswith(b"#") for line in file)
                read[path] = file.tell()
        return total

    return count

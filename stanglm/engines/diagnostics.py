"""Whether the draws can be trusted. R-hat, ESS and MCSE are ArviZ's."""

import math
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

from stanglm.common.arrays import Array
from stanglm.common.progress import blocks, progress_bar
from stanglm.common.views import View, Viewed
from stanglm.engines.runs import Run, Signals
from stanglm.model.layout import Layout
from stanglm.samplers.chains import autocorrelation

R_HAT_LIMIT = 1.01
ESS_PER_CHAIN = 100
BFMI_LIMIT = 0.3
SATURATED_SHARE = 0.1
FEWEST_DRAWS = 8  # of a chain, for any diagnostic to exist
USUAL_DRAWS = 1000
SUSPECTS = 3  # group effects for each of the screen's gauges


@dataclass(frozen=True, repr=False)
class Diagnostics(Viewed):
    """`problems` says what is wrong with the sampling, and what to do. It is empty when `ok`."""

    divergences: int
    max_r_hat: float
    min_ess: float
    saturated: int
    min_bfmi: float | None
    folding_error: float
    problems: list[str]
    table: pd.DataFrame = field(compare=False)  # without the group effects
    repairable: bool  # whether a more careful run of this length could help

    @property
    def ok(self) -> bool:
        return not self.problems

    def _view(self) -> View:
        facts = {
            "ok": str(self.ok),
            "divergences": f"{self.divergences:,}",
            "max_r_hat": f"{self.max_r_hat:.3f}",
            "min_ess": f"{self.min_ess:,.0f}",
            "saturated": f"{self.saturated:,}",
        }
        energy = {} if self.min_bfmi is None else {"min_bfmi": f"{self.min_bfmi:.2f}"}
        folding = {"folding_error": f"{self.folding_error:.4f}"} if self.folding_error else {}
        return View(facts | energy | folding, notes=self.problems)


def diagnose(run: Run, layout: Layout) -> Diagnostics:
    chains, draws, _ = run.values.shape
    main = convergence(run.values, layout.names, np.arange(layout.n_main))
    effects = layout.split(run.values).effects
    suspects = convergence(run.values, layout.names, layout.n_main + _suspects(effects))
    table = pd.concat([main, suspects])
    r_hat = table["r_hat"].fillna(np.inf)
    ess = table[["ess_bulk", "ess_tail"]].fillna(0).min(axis=1)
    # The worst of many group effects looks bad by chance, so their limits are wider.
    allowance = np.ones(len(table))
    allowance[len(main) :] += math.log10(effects.shape[2] + 1) / 2
    excess = (r_hat - 1) / (R_HAT_LIMIT - 1) / allowance
    shortfall = ESS_PER_CHAIN * chains / allowance / (ess + 1e-9)

    problems = []
    if run.divergences:
        problems.append(
            f"{run.divergences:,} of {chains * draws:,} transitions diverged, so the draws may "
            "miss part of the posterior. Use tighter priors or a simpler model, and see "
            "fit.crosscheck()."
        )
    if excess.max() > 1:
        name = excess.idxmax()
        problems.append(
            f"The chains do not agree on {name!r} (R-hat {r_hat[name]:.3f}, above {R_HAT_LIMIT}). "
            "Ask for more draws, or use tighter priors or a simpler model."
        )
    if shortfall.max() > 1:
        name = shortfall.idxmax()
        problems.append(
            f"{name!r} has only {ess[name]:.0f} effective draws, and {ESS_PER_CHAIN * chains} are "
            "needed. Ask for more draws, or try another method."
        )
    problems = _with_signals(problems, run.signals, chains * draws)
    # A short run fails these limits however well it mixes, and no repair changes that. It is
    # judged by whether it would pass at the usual length, with room for its noisier figures.
    tolerated = max(1, USUAL_DRAWS / draws) ** 1.25
    poor = draws >= 50 and max(excess.max(), shortfall.max()) > tolerated
    return Diagnostics(
        run.divergences,
        float(r_hat.max()),
        float(ess.min()),
        run.signals.saturated,
        run.signals.bfmi,
        run.signals.folding_error,
        problems,
        main,
        repairable=bool(run.divergences or poor),
    )


def _with_signals(problems: list[str], signals: Signals, transitions: int) -> list[str]:
    if signals.saturated > SATURATED_SHARE * transitions:
        problems.append(
            f"{signals.saturated:,} of {transitions:,} transitions were cut short at the greatest "
            "tree depth, so the draws may miss the tails. Use tighter priors or a simpler model."
        )
    if signals.bfmi is not None and signals.bfmi < BFMI_LIMIT:
        problems.append(
            f"A chain changes its energy too slowly to reach the tails (E-BFMI {signals.bfmi:.2f}, "
            f"below {BFMI_LIMIT}). Use priors with lighter tails, and see fit.crosscheck()."
        )
    if signals.unweighed:
        problems.insert(0, "Its modes could not be drawn in proportion to their mass.")
    if problems and signals.modes:
        problems[0] = f"{signals.modes} {problems[0]}"
    return problems


def convergence(values: Array, names: list[str], which: Array) -> pd.DataFrame:
    figures = np.full((len(which), 3), np.nan)
    if values.shape[1] >= FEWEST_DRAWS:
        with progress_bar(len(which), "Diagnosing") as bar, np.errstate(all="ignore"):
            for span in blocks(len(which), values.shape[0] * values.shape[1]):
                draws = _sized(np.moveaxis(values[:, :, which[span]], 2, 0))
                halves = draws
                if values.shape[0] == 1:  # ArviZ has no R-hat for one chain
                    halves = draws[..., : values.shape[1] // 2 * 2].reshape(len(draws), 2, -1)
                figures[span, 0] = array_stats.ess(draws, method="bulk")
                figures[span, 1] = array_stats.ess(draws, method="tail", prob=(0.05, 0.95))
                figures[span, 2] = array_stats.rhat(halves)
                bar.update(len(draws))
    index = pd.Index([names[i] for i in which], name="parameter")
    return pd.DataFrame(figures, index=index, columns=["ess_bulk", "ess_tail", "r_hat"])


def mcse_of_mean(draws: Array) -> Array:
    """For (quantities, chains, draws)."""
    if draws.shape[2] < FEWEST_DRAWS:
        return np.full(len(draws), np.nan)
    with np.errstate(all="ignore"):
        ess = array_stats.ess(np.nan_to_num(_sized(draws)), method="mean")
        mcse: Array = draws.std(axis=(1, 2), ddof=1) / np.sqrt(ess)
    return mcse


def _sized(draws: Array) -> Array:
    """ArviZ takes draws that span less than 1e-15 for a constant, whatever their units."""
    exponent = np.frexp(np.ptp(draws, axis=(1, 2), keepdims=True))[1]
    return np.ascontiguousarray(np.ldexp(draws, -exponent))


def _suspects(effects: Array) -> Array:
    """The group effects that mix worst by cheap gauges. ArviZ on thousands would take longer
    than sampling them."""
    chains, draws, count = effects.shape
    if count <= 4 * SUSPECTS or draws < FEWEST_DRAWS:
        return np.arange(min(count, 4 * SUSPECTS))
    gauges = np.empty((4, count))
    for span in blocks(count, chains * draws, cells=250_000):
        centred = effects[:, : draws // 2 * 2, span] - effects[:, :, span].mean(axis=(0, 1))
        for row, series in enumerate((centred, np.abs(centred))):
            half_means = series.reshape(2 * chains, draws // 2, -1).mean(axis=1)
            gauges[row, span] = half_means.var(axis=0) / (series.var(axis=(0, 1)) + 1e-300)
            gauges[row + 2, span] = autocorrelation(series, 1)
    return np.unique(np.argsort(gauges, axis=1)[:, -SUSPECTS:])

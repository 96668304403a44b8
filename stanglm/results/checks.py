"""Predictive checks: statistics of the data beside those of data simulated from the fit."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from stanglm import limits
from stanglm.arrays import Array
from stanglm.design.predictors import Response
from stanglm.model.families import Binomial
from stanglm.progress import tracked_blocks
from stanglm.results.estimates import estimates_table, require_mass
from stanglm.results.posterior import Posterior
from stanglm.runs import generator

BINS = 5
SIMULATED_CELLS = 100_000_000  # large data get fewer replicates, but never under 100

# From outcomes and their Pearson residuals, both (replicates, rows), to named statistics.
Statistics = Callable[[Array, Array], dict[str, Array]]


@dataclass(frozen=True)
class Replicates:
    """(statistics, replicates). One that uses residuals varies by draw for the real data too."""

    names: list[str]
    observed: Array
    replicated: Array

    @np.errstate(all="ignore")  # a vague prior alone can overflow
    def table(self, prob: float) -> pd.DataFrame:
        require_mass(prob)
        table = estimates_table(self.replicated, prob, pd.Index(self.names, name="statistic"))
        table.insert(0, "observed", self.observed.mean(axis=1))
        tied = np.isclose(self.replicated, self.observed, rtol=1e-12, atol=0)
        side = np.where(tied, 0, np.sign(self.replicated - self.observed))
        return table.assign(p_value=(1 + side.mean(axis=1)) / 2)


def replicate(posterior: Posterior, seed: int) -> Replicates:
    model, rows, rng = posterior.model, _units(posterior), generator(seed, "check")
    count = min(len(posterior.flat), int(np.clip(SIMULATED_CELLS // len(rows), 100, 2000)))
    values = posterior.flat[np.linspace(0, len(posterior.flat) - 1, count).astype(int)]
    family, statistics = model.family, _statistics(posterior, rows)
    observed, replicated = [], []
    with np.errstate(all="ignore"):
        for span in tracked_blocks(count, len(rows), "Simulating"):
            coefficients, _, effects = model.layout.split(values[span])
            mean = family.mean(model.design.linear(coefficients, effects))[:, rows.pattern]
            scale = model.layout.reported_scale(values[span])
            expected = rows.trials * mean
            sd = np.sqrt(rows.trials * family.variance(mean, scale)) + 1e-300
            simulated = family.simulate(rng, mean, rows.trials, scale)
            real = statistics(rows.y[None], (rows.y - expected) / sd)
            observed.append([np.broadcast_to(value, len(mean)) for value in real.values()])
            replicated.append([*statistics(simulated, (simulated - expected) / sd).values()])
    return Replicates(list(real), np.hstack(observed), np.hstack(replicated))


def _units(posterior: Posterior) -> Response:
    """One row for each observation, but binary ones with the same predictors pooled."""
    rows, size = posterior.design.response, len(posterior.design.predictors)
    if isinstance(posterior.model.family, Binomial) and (rows.trials == 1).all():
        return Response(
            np.arange(size),
            rows.totals(rows.y, size),
            rows.totals(rows.trials, size),
            np.ones(size),
        )
    limits.require_within(
        limits.ARRAY_CELLS // 20,
        rows.copies.sum(),
        "The number of rows to simulate",
        "Check a sample.",
    )
    return rows.take(np.repeat(np.arange(len(rows)), rows.copies.astype(int)))


def _statistics(posterior: Posterior, rows: Response) -> Statistics:
    family = posterior.model.family
    if isinstance(family, Binomial):
        return _calibration(posterior, rows)
    return _of_counts if family.discrete else _of_amounts


def _of_counts(y: Array, residual: Array) -> dict[str, Array]:
    return {
        "share of zeros": np.mean(y == 0, axis=1),
        "dispersion": np.mean(residual**2, axis=1),
        "sd": y.std(axis=1),
        "maximum": y.max(axis=1),
    }


def _of_amounts(y: Array, residual: Array) -> dict[str, Array]:
    squares = residual**2
    variance = squares.mean(axis=1)
    return {
        "sd": y.std(axis=1),
        "minimum": y.min(axis=1),
        "maximum": y.max(axis=1),
        "residual skewness": np.mean(squares * residual, axis=1) / variance**1.5,
        "residual kurtosis": np.mean(squares**2, axis=1) / variance**2,
    }


def _calibration(posterior: Posterior, rows: Response) -> Statistics:
    """The success rate in each fifth of the trials, ordered by fitted probability."""
    model = posterior.model
    coefficients, _, effects = model.layout.split(posterior.flat.mean(axis=0, keepdims=True))
    fitted = model.family.mean(model.design.linear(coefficients, effects))[0, rows.pattern]
    _, level = np.unique(fitted, return_inverse=True)
    trials = np.bincount(level, rows.trials)
    middle = (np.cumsum(trials) - trials / 2) / trials.sum()
    _, bins = np.unique((BINS * middle).astype(int)[level], return_inverse=True)
    members = [bins == b for b in range(bins.max() + 1)]
    names = [
        f"success rate, bin {b + 1} (fitted {fitted[m].min():.2g} to {fitted[m].max():.2g})"
        for b, m in enumerate(members)
    ]
    rates = np.column_stack([m / rows.trials[m].sum() for m in members])
    has_trials = (posterior.design.response.trials > 1).any()

    def statistics(y: Array, residual: Array) -> dict[str, Array]:
        spread = {"dispersion": np.mean(residual**2, axis=1)} if has_trials else {}
        return dict(zip(names, (y @ rates).T, strict=True)) | spread

    return statistics

"""Predictive checks: statistics of the data beside those of data simulated from the fit."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from stanglm import limits
from stanglm.common.arrays import Array, distinct_rows
from stanglm.common.progress import tracked_blocks
from stanglm.common.settings import generator
from stanglm.formula.observations import Response
from stanglm.formula.parsing import MEAN
from stanglm.results.estimates.predictor import ALL, Predictor
from stanglm.results.estimates.summaries import estimates_table, require_mass
from stanglm.results.estimates.tails import orders_of_outcomes
from stanglm.results.posterior import Posterior
from stanglm.terms.offset import offset_of

BINS = 5
SIMULATED_CELLS = 100_000_000  # large data get fewer replicates, but never under 100
IN_UNITS = ["sd", "minimum", "maximum"]  # of the outcome, whose tails they share

# From outcomes, their Pearson residuals and the coefficients, a row for each replicate.
Statistics = Callable[[Array, Array, Array], dict[str, Array]]


@dataclass(frozen=True)
class Replicates:
    """(statistics, replicates). One that uses residuals varies by draw for the real data too."""

    names: list[str]
    observed: Array
    replicated: Array
    orders: Array  # at which the moments of the replicated stop

    @np.errstate(all="ignore")  # a vague prior alone can overflow
    def table(self, prob: float) -> pd.DataFrame:
        require_mass(prob)
        index = pd.Index(self.names, name="statistic")
        table = estimates_table(self.replicated, prob, index, self.orders)
        table.insert(0, "observed", pd.DataFrame(self.observed, index).median(axis=1))
        tied = np.isclose(self.replicated, self.observed, rtol=1e-12, atol=0)
        side = np.where(tied, 0, np.sign(self.replicated - self.observed))
        return table.assign(p_value=(1 + pd.DataFrame(side, index).mean(axis=1)) / 2)


@np.errstate(all="ignore")
def replicate(posterior: Posterior, seed: int) -> Replicates:
    model, rows, rng = posterior.model, _units(posterior), generator(seed, "check")
    count = min(len(posterior.flat), int(np.clip(SIMULATED_CELLS // len(rows), 100, 2000)))
    values = posterior.flat[np.linspace(0, len(posterior.flat) - 1, count).astype(int)]
    family, statistics = model.family, _statistics(posterior, rows)
    columns, bends = _bends(posterior, rows)
    predictor = Predictor(model, values)
    found, scores = [], []
    for span in tracked_blocks(count, len(rows), "Simulating"):
        coefficients = model.layout.of(values[span], model.columns[MEAN]).coefficients
        eta = [e[:, rows.pattern] if e.shape[1] > 1 else e for e in predictor.eta(ALL, span)]
        eta[0] = np.broadcast_to(eta[0], (len(coefficients), len(rows)))
        expected = rows.trials * family.link.inverse(eta[0])
        sd = np.sqrt(rows.trials * family.variance(eta)) + 1e-300
        outcomes = np.broadcast_to(rows.y, sd.shape), family.simulate(rng, eta, rows.trials)
        residuals = [(y - expected) / sd for y in outcomes]
        pair = [statistics(y, r, coefficients) for y, r in zip(outcomes, residuals, strict=True)]
        found.append([list(each.values()) for each in pair])
        scores.append([np.abs(residual @ bends).T for residual in residuals])
    names = list(pair[0])
    both: Array = np.concatenate(found, axis=2)
    if columns:  # one statistic for all columns, so that false alarms do not grow with their number
        z = np.concatenate(scores, axis=2)
        names.append(f"curvature (most in {columns[np.median(z[0], axis=1).argmax()]})")
        both = np.concatenate([both, z.max(axis=1, keepdims=True)], axis=1)
    orders = np.full(len(names), np.inf)
    if posterior.prior_only:  # otherwise the data bound their own rows
        orders[np.isin(names, IN_UNITS)] = orders_of_outcomes(model, model.terms, {}).min()
    return Replicates(names, both[0], both[1], orders)


def _units(posterior: Posterior) -> Response:
    """One row for each observation, but binary ones with the same predictors pooled."""
    rows, size = posterior.design.response, posterior.model.n_patterns
    if posterior.model.family.has_trials and (rows.trials == 1).all():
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
    return rows.repeated()


def _statistics(posterior: Posterior, rows: Response) -> Statistics:
    family = posterior.model.family
    if family.has_trials:
        return _calibration(posterior, rows)
    return _of_counts if family.discrete else _of_amounts


def _of_counts(y: Array, residual: Array, _: Array) -> dict[str, Array]:
    return {
        "share of zeros": np.mean(y == 0, axis=1),
        "dispersion": np.mean(residual**2, axis=1),
        "sd": y.std(axis=1),
        "maximum": y.max(axis=1),
    }


def _of_amounts(y: Array, residual: Array, _: Array) -> dict[str, Array]:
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
    """The success rate in each fifth of the trials, ordered by each draw's coefficients.

    An order taken from the posterior mean has been chosen by the outcomes that it then tests,
    and condemns a right model. One draw's order is as blind to them as to that draw's replicate.
    """
    X, offset = posterior.model.columns[MEAN].X, offset_of(posterior.model.terms, MEAN)
    first, kind = distinct_rows([*X.T, offset], len(X))
    X, offset, kind = X[first], offset[first], kind[rows.pattern]
    trials, count = np.bincount(kind, rows.trials), min(BINS, len(first))
    edges = np.linspace(0, trials.sum(), count + 1)
    names = [f"success rate, bin {b + 1} of {count}" for b in range(count)]
    has_trials = (posterior.design.response.trials > 1).any()

    def statistics(y: Array, residual: Array, coefficients: Array) -> dict[str, Array]:
        rates = np.empty((count, len(y)))
        for i, order in enumerate(np.argsort(coefficients @ X.T + offset, axis=1)):
            # Rows that straddle an edge are shared between its two bins.
            tried, won = (np.r_[0, v[order].cumsum()] for v in (trials, np.bincount(kind, y[i])))
            rates[:, i] = np.diff(np.interp(edges, tried, won)) / edges[1]
        spread = {"dispersion": np.mean(residual**2, axis=1)} if has_trials else {}
        return dict(zip(names, rates, strict=True)) | spread

    return statistics


def _bends(posterior: Posterior, rows: Response) -> tuple[list[str], Array]:
    """The columns whose square the model lacks, and what each square adds, as (rows, columns).

    Pearson residuals times one of these are the score test's z for adding that square.
    """
    model, term = posterior.model, posterior.model.columns[MEAN]
    centre = np.zeros((1, len(model.layout.names)))  # with no group effects
    centre[0, : model.layout.n_main] = np.median(posterior.flat[:, : model.layout.n_main], axis=0)
    X = (term.X - term.moments.mean) / term.moments.unit
    numeric = np.flatnonzero(((X.min(axis=0) < X) & (X.max(axis=0) > X)).any(axis=0))
    if not len(numeric):
        return [], np.zeros((len(rows), 0))
    eta = [each[0] for each in Predictor(model, centre).eta(rows.pattern)]
    expected = replace(rows, y=rows.trials * model.family.link.inverse(eta[0]))
    weight = model.family.mean_derivatives(expected, eta)[1]
    root = np.sqrt(np.nan_to_num(weight, posinf=0))[:, None]
    held = root * np.column_stack([np.ones(len(X)), X])[rows.pattern]
    squares = root * (X[:, numeric] ** 2)[rows.pattern]
    added = squares - held @ np.linalg.lstsq(held, squares, rcond=1e-10)[0]
    size = np.linalg.norm(added, axis=0)
    new = size > 1e-6 * np.linalg.norm(squares, axis=0)
    return [term.columns[j].name for j in numeric[new]], added[:, new] / size[new]

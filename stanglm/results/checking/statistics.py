"""The statistics that suit each kind of outcome in a predictive check."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from stanglm.common.arrays import Array, distinct_rows
from stanglm.families.binomial import Binomial
from stanglm.formula.observations import Response
from stanglm.formula.parsing import MEAN
from stanglm.results.checking.kaplan_meier import kaplan_meier
from stanglm.results.posterior import Posterior
from stanglm.terms.offset import offset_of

BINS = 5

# From outcomes, their residuals and the coefficients, each with a row for every replicate.
Statistics = Callable[[Response, Array, Array], dict[str, Array]]


def statistics_for(posterior: Posterior, rows: Response) -> Statistics:
    family = posterior.model.family
    if isinstance(family, Binomial):
        return _calibration(posterior, rows)
    if family.levels:
        return partial(_of_levels, family.levels)
    if posterior.design.options.event is not None:
        times = np.quantile(rows.y[rows.censored == 0], [0.1, 0.3, 0.5, 0.7, 0.9], method="lower")
        return partial(_of_times, np.unique(times))
    return _of_counts if family.discrete else partial(_of_amounts, family.atoms)


def _of_levels(levels: Sequence[str], rows: Response, *_: Array) -> dict[str, Array]:
    return {f"share of {level}": np.mean(rows.y == k, axis=1) for k, level in enumerate(levels)}


def _of_times(times: Array, rows: Response, *_: Array) -> dict[str, Array]:
    pairs = zip(rows.y, np.broadcast_to(rows.censored == 0, rows.y.shape), strict=True)
    lasting = np.array([kaplan_meier(y, seen, np.ones(len(y))).at(times) for y, seen in pairs])
    return {f"survival to {time:g}": each for time, each in zip(times, lasting.T, strict=True)}


def _of_counts(rows: Response, residual: Array, _: Array) -> dict[str, Array]:
    y = rows.y
    return {
        "share of zeros": np.mean(y == 0, axis=1),
        "dispersion": np.mean(residual**2, axis=1),
        "sd": y.std(axis=1),
        "maximum": y.max(axis=1),
    }


def _of_amounts(
    atoms: Sequence[float], rows: Response, residual: Array, _: Array
) -> dict[str, Array]:
    y, squares = rows.y, residual**2
    variance = squares.mean(axis=1)
    return {
        **{f"share at {atom:g}": np.mean(y == atom, axis=1) for atom in atoms},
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

    def statistics(each: Response, residual: Array, coefficients: Array) -> dict[str, Array]:
        y, rates = each.y, np.empty((count, len(residual)))
        for i, order in enumerate(np.argsort(coefficients @ X.T + offset, axis=1)):
            # Rows that straddle an edge are shared between its two bins.
            tried, won = (np.r_[0, v[order].cumsum()] for v in (trials, np.bincount(kind, y[i])))
            rates[:, i] = np.diff(np.interp(edges, tried, won)) / edges[1]
        spread = {"dispersion": np.mean(residual**2, axis=1)} if has_trials else {}
        return dict(zip(names, rates, strict=True)) | spread

    return statistics

"""The default prior on the coefficients, which ignores the origin and units of the data."""

from dataclasses import dataclass

import numpy as np

from stanglm.arrays import Array
from stanglm.design.predictors import Column
from stanglm.model.moments import ROUNDING, Moments

WIDTH = 2.5


@dataclass(frozen=True)
class DefaultPrior:
    """The centres and scales of independent priors on basis @ coefficients + shift."""

    basis: Array
    shift: Array
    loc: Array
    scale: Array
    applies_to: list[str]
    unit: float  # of the linear predictor


def default_prior(
    columns: list[Column],
    moments: Moments,
    mean_offset: float,
    centre: float,
    unit: float,
    widening: float,
) -> DefaultPrior:
    size = len(columns)
    to_intercept, constant = np.eye(size), _constant_combination(moments)
    root = moments.root * (moments.sd > 0)
    if constant is not None:
        # Trade one column for the constant, so that 0 + g gets the prior of g.
        pivot = int(np.flatnonzero(constant)[0])
        to_intercept[:, pivot] = -constant / constant[pivot]
        to_intercept[pivot, pivot] = 1 / constant[pivot]
        root[:, pivot] = 0
    basis, sd = _residualise(columns, root, moments)
    basis = basis @ to_intercept
    shift, loc = np.zeros(size), np.zeros(size)
    applies_to = ["itself" if np.count_nonzero(row) == 1 else "centred basis" for row in basis]
    if constant is None:
        # Nothing can absorb the response's level, so the coefficients are centred to reach it.
        level = np.r_[centre - mean_offset, np.zeros(size)]
        sized = moments.uncentred_root / moments.size
        reach = np.linalg.lstsq(sized, level, rcond=ROUNDING)[0]
        loc = basis @ (reach / moments.size)
        unit = max(unit, float(np.linalg.norm(level - sized @ reach)))
    else:
        basis[pivot], shift[pivot], loc[pivot], sd[pivot] = moments.mean, mean_offset, centre, 1
        applies_to[pivot] = "mean linear predictor"
    return DefaultPrior(basis, shift, loc, WIDTH * widening * unit / sd, applies_to, unit)


def _constant_combination(moments: Moments) -> Array | None:
    """The weights with which the columns add up to 1, if there are any."""
    constants = np.flatnonzero((moments.sd == 0) & (moments.mean != 0))
    if len(constants):
        first = constants[0]
        return np.where(np.arange(len(moments.mean)) == first, 1 / moments.mean[first], 0)
    _, singular, right = np.linalg.svd(moments.root / moments.size)
    steady = right[singular < ROUNDING]
    means = steady @ (moments.mean / moments.size)
    if np.linalg.norm(means) < 1e-6:
        return None
    weights = means @ steady / (means @ means)
    return np.where(np.abs(weights) > 1e-7, weights / moments.size, 0)


def _residualise(columns: list[Column], root: Array, moments: Moments) -> tuple[Array, Array]:
    """Regresses each column on the lower terms made of its variables.

    Returns the map from coefficients to those of the residual columns, and their sds.
    """
    basis, root, sd = np.eye(len(columns)), root.copy(), moments.unit
    rounding = ROUNDING * moments.size
    order = sorted(
        range(len(columns)), key=lambda j: (len(columns[j].variables), columns[j].degree)
    )
    done: list[int] = []
    for j in order:
        column = columns[j]
        lower = [
            k
            for k in done
            if columns[k].term != column.term and columns[k].variables <= column.variables
        ]
        slopes = np.linalg.lstsq(root[:, lower] / sd[lower], root[:, j], rcond=1e-10)[0] / sd[lower]
        residual = root[:, j] - root[:, lower] @ slopes
        if np.linalg.norm(residual) > rounding[j]:
            basis[lower, j], root[:, j], sd[j] = slopes, residual, np.linalg.norm(residual)
            done.append(j)
    return basis, sd

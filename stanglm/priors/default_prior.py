"""The default prior on the coefficients, which ignores the origin and units of the data."""

from functools import partial
from typing import NamedTuple

import numpy as np

from stanglm.common.arrays import Array
from stanglm.common.moments import ROUNDING, Moments
from stanglm.formula.matrix import Column
from stanglm.priors.distributions import Distribution, Exponential, Form, Normal, StudentT

WIDTH = 2.5
LEVEL = "mean linear predictor"


class Reference(NamedTuple):
    """What the default priors of one parameter's terms are set against."""

    weights: Array  # of the distinct rows
    centre: float  # of its mean linear predictor
    mean_offset: float
    unit: float  # of its linear predictor
    widening: float = 1
    df: float | None = None  # makes the priors of its coefficients Student t
    # For a further parameter: its prior without a formula, on its predictor and as it is shown.
    alone: tuple[Form, Distribution] | None = None

    @property
    def width(self) -> float:
        return WIDTH * self.widening * self.unit


def default_prior(
    columns: list[Column], moments: Moments, reference: Reference
) -> tuple[Array, list[tuple[Form, Distribution, str]]]:
    """A basis, and for each of its rows the prior, as it is used, as shown, and what it is on."""
    size, constant, pivot = len(columns), moments.constant, moments.pivot
    to_intercept, level = np.eye(size), reference.centre - reference.mean_offset
    root = moments.root * (moments.sd > 0)
    if constant is not None:
        # Trade one column for the constant, so that 0 + g gets the prior of g.
        to_intercept[:, pivot] = -constant / constant[pivot]
        to_intercept[pivot, pivot] = 1 / constant[pivot]
        root[:, pivot] = 0
    basis, sd = _residualise(columns, root, moments)
    basis = basis @ to_intercept
    # If nothing can absorb the level, the coefficients are centred to reach it.
    locs = basis @ moments.reach(level)[0] if pivot is None else np.zeros(size)
    weak = Normal if reference.df is None else partial(StudentT, reference.df)
    width = reference.width
    priors: list[tuple[Form, Distribution, str]] = []
    for row, prior in zip(basis, map(weak, locs, width / sd), strict=True):
        alone = np.count_nonzero(row) == 1
        priors.append((prior.form, prior, "itself" if alone else "centred basis"))
    if pivot is not None:
        basis[pivot] = moments.mean
        priors[pivot] = weak(level, width).form, weak(reference.centre, width), LEVEL
        if reference.alone:
            form, shown = reference.alone
            target = "geometric mean" if isinstance(shown, Exponential) else "mean predictor"
            priors[pivot] = form._replace(loc=form.loc - reference.mean_offset), shown, target
    return basis, priors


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

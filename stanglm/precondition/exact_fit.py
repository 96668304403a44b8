"""Where a model fits a continuous response exactly, its spread falls until rounding stops it."""

import numpy as np

from stanglm.common.arrays import Array
from stanglm.errors import InputError, listing
from stanglm.precondition.mode import Mode, ModeSolver

TINY = np.log(1e-5)  # the spread of some rows, relative to the greatest
WIDEST_FUNNEL = 4  # the sd of a log scale, past which no sampler here can follow the mean


def refuse_exact_fit(solver: ModeSolver, mode: Mode, strict: bool = False) -> bool:
    """Returns whether some rows are fitted exactly, but no more than the mean is free to fit.

    Those make a spike in the joint density alone, which is refused only if `strict`.
    """
    family, rows = solver.model.family, solver.model.observations
    if not len(rows) or not solver.model.learns_spread or not (least := family.least_scale(rows)):
        return False
    eta = solver.eta(mode.gamma, mode.effects, mode.hyper)
    log_scale = np.broadcast_to(eta[1] / family.further[0].power, len(rows))
    log_scale = np.where(family.is_mass(rows), np.nan, log_scale)  # those have no say in it
    if (widest := np.fmax.reduce(log_scale)) < np.log(least) and np.isfinite(mode.log_density):
        raise InputError(
            "The model fits the response exactly in all or most rows, so its spread cannot be "
            "estimated. Remove the predictor that it was computed from, or the groups within which "
            "it is constant. If most rows share one value, see censor_at= and the hurdle and "
            "ordinal families; for tiny proportions, see the gamma."
            + " With repeated rows, a smooth needs a smaller k."
            * bool(solver.model.n_dense)
        )
    if not (tiny := log_scale < widest + TINY).any():
        return False
    score, weight = family.mean_derivatives(rows, eta)
    if not (score**2 < 1e-3 * weight)[tiny].all():  # a residual is there to hold it up
        return False
    leverage = solver.leverage(mode)[np.unique(rows.pattern[tiny])].sum()
    if strict or rows.copies @ tiny > leverage + 0.5:
        _refuse_rows(solver, tiny)
    return True


def refuse_lone_rows(solver: ModeSolver, mode: Mode) -> None:
    """Those with a mean and a spread of their own, of which they say nothing."""
    family, rows = solver.model.family, solver.model.observations
    if solver.spread_varies and len(rows) and not family.discrete:
        sd = np.linalg.norm(solver.X[solver.cells.spans[1]] @ mode.root, axis=1)
        sd /= abs(family.further[0].power)
        if (lone := ((solver.leverage(mode) > 0.9) & (sd > WIDEST_FUNNEL))[rows.pattern]).any():
            _refuse_rows(solver, lone)


def _refuse_rows(solver: ModeSolver, which: Array) -> None:
    name, values = solver.model.family.further[0].name, solver.model.observations.y[which]
    raise InputError(
        f"The model fits the response exactly where it is {listing(np.unique(values))}, so the "
        f"{name} of those rows cannot be estimated. Look for a level or group with one value of "
        f"the response, or give {name} a simpler formula or a tighter prior."
    )

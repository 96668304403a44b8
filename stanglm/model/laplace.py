"""Laplace's approximation, which chooses the coordinates that every engine samples in.

The mode is that of the hyperparameters' marginal posterior: the joint one is degenerate.
A poor approximation costs speed, never correctness.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import sparse

from stanglm.arrays import Array
from stanglm.errors import InputError
from stanglm.model.coordinates import Coordinates
from stanglm.model.mode import Mode, ModeSolver, inverse_root
from stanglm.model.posterior import Model

DELTA = 0.02  # of the finite differences
LONGEST_STEP = 1.5
WIDEST_SD = 2.0  # of a hyperparameter, where the marginal is flat or convex


@dataclass(frozen=True)
class _Stencil:
    """The conditional modes around given hyperparameters, and the marginal's derivatives."""

    above: list[Mode]
    below: list[Mode]
    gradient: Array
    root: Array  # root @ root.T approximates the posterior covariance


def approximate(model: Model) -> Coordinates:
    hyper = _starting_hyper(model)
    solver = ModeSolver(model, hyper)
    mode = solver.solve(hyper)
    if not np.isfinite(mode.log_density):
        raise InputError(
            "The data are impossible under this prior and offset, to the precision of a computer. "
            "Widen the prior, and under a log link give an exposure as offset(log(exposure))."
        )
    for _ in range(60):
        stencil = _stencil(solver, hyper, mode)
        standard = stencil.root.T @ stencil.gradient
        if np.linalg.norm(standard) < 0.2:
            break
        step = stencil.root @ standard
        step *= min(1, LONGEST_STEP / np.abs(step).max())
        for length in (1, 0.3, 0.1, 0.01):
            trial = solver.solve(hyper + length * step, mode)
            if trial.log_marginal > mode.log_marginal:
                break
        else:
            break
        hyper, mode = hyper + length * step, trial
        _refuse_exact_fit(model, hyper)
    return _coordinates(solver, hyper, mode, stencil)


def _refuse_exact_fit(model: Model, hyper: Array) -> None:
    """The scale of a continuous response then falls until rounding error stops it."""
    y = model.observations.y
    if model.family.discrete or not len(y):
        return
    rounding = 1e-6 if model.family.link == "log" else max(1e-9 * y.std(), 1e-15 * np.abs(y).max())
    if np.exp(hyper[0]) < rounding:
        raise InputError(
            "The model fits the response exactly, so its spread cannot be estimated. Remove the "
            "predictor that it was computed from, or the groups within which it is constant."
        )


def _starting_hyper(model: Model) -> Array:
    """The size of each scale that the data suggest, kept within reach of its prior."""
    layout, priors, rows = model.layout, model.priors, model.observations
    unit = 1.0
    if len(rows) and rows.y.min() < rows.y.max():
        unit = model.family.prior_location(rows.y, rows.trials, rows.copies)[1]
    sizes = [np.sqrt(np.mean(z**2)) or 1 for g in model.predictors.groupings for z in g.Z.T]
    guess = 0.5 * unit / np.array([1] * layout.has_scale + sizes)
    reach = (np.maximum(priors.scales.loc, 0) + priors.scales.scale) ** (1 / priors.scale_powers)
    usable = priors.scales.flat | ((guess < 10 * reach) & (len(rows) > 0))
    correlations = np.zeros(len(layout.hyper_names) - layout.n_scales)
    return np.concatenate([np.log(np.where(usable, guess, reach)), correlations])


def _stencil(solver: ModeSolver, hyper: Array, mode: Mode) -> _Stencil:
    steps = DELTA * np.eye(len(hyper))
    above, below = ([solver.solve(hyper + sign * step, mode) for step in steps] for sign in (1, -1))
    centre = mode.log_marginal
    up, down = (np.array([m.log_marginal for m in side]) - centre for side in (above, below))
    hessian = np.diag(up + down)
    for i, j in combinations(range(len(hyper)), 2):
        corner = solver.solve(hyper + steps[i] + steps[j], above[i]).log_marginal - centre
        hessian[i, j] = hessian[j, i] = corner - up[i] - up[j]
    values, vectors = np.linalg.eigh(-hessian / DELTA**2)
    root = vectors / np.sqrt(np.maximum(np.abs(values), WIDEST_SD**-2))
    # The symmetric root keeps each coordinate close to one hyperparameter, and so to its skew.
    return _Stencil(above, below, (up - down) / (2 * DELTA), root @ vectors.T)


def _coordinates(solver: ModeSolver, hyper: Array, mode: Mode, stencil: _Stencil) -> Coordinates:
    model, sides = solver.model, list(zip(stencil.above, stencil.below, strict=True))
    size = len(mode.gamma)
    root = inverse_root(mode.precision)
    # How the covariance grows with each squared scale. The axes follow that of the group sds.
    growth = np.zeros((len(hyper), size, size))
    for k, (above, below) in enumerate(sides[: model.layout.n_scales]):
        growth[k] = (below.precision - above.precision) / (4 * DELTA)
    if len(hyper):
        guide = growth[model.layout.has_scale if mode.groups else 0 :].sum(axis=0)
        root = root @ np.linalg.eigh(root.T @ guide @ root)[1]
    share = np.maximum(np.sum(root * (growth @ root), axis=1).T, 0)
    share /= np.maximum(share.sum(axis=1, keepdims=True) / 0.999, 1)
    slopes = np.reshape([above.gamma - below.gamma for above, below in sides], (-1, size)).T

    information: list[Array] = []
    slope, coupling, pulls = 0.0, sparse.csr_array((0, 0)), np.zeros((0, size + 1))
    if mode.groups:
        # Chosen so that, at the mode, the effects have exactly their conditional means.
        information, coupling = mode.groups.eliminated
        means = np.column_stack([mode.effects, mode.effects_map @ root])
        pulls = mode.groups.times(mode.groups.conditional_precisions, means) + coupling @ means
        if model.layout.has_scale and mode.weight.any():
            slope = np.log(sides[0][0].weight.sum() / sides[0][1].weight.sum()) / (2 * DELTA)
    return Coordinates(
        model=model,
        mode=solver.basis @ mode.gamma,
        whitening=solver.basis @ root,
        eta_mode=model.predictors.offset + solver.X @ mode.gamma,
        hyper_mode=hyper,
        hyper_whitening=stencil.root,
        drift=np.linalg.solve(root, slopes) / (2 * DELTA),
        share=share,
        information=information,
        information_slope=float(slope),
        pull_mode=pulls[:, 0],
        pull_map=pulls[:, 1:],
        coupling=coupling,
    )

"""Laplace's approximation at one mode, which chooses the coordinates that it is sampled in.

The mode is that of the hyperparameters' marginal posterior: the joint one is degenerate.
"""

import numpy as np
from scipy import sparse

from stanglm.common.arrays import Array
from stanglm.precondition.bend import Bend
from stanglm.precondition.coordinates import Coordinates
from stanglm.precondition.exact_fit import refuse_exact_fit
from stanglm.precondition.marginal import DELTA, Marginal
from stanglm.precondition.mode import Mode, ModeSolver

LONGEST_STEP = 1.5


def climb(solver: ModeSolver, mode: Mode) -> Marginal:
    """By Newton's method, to the top of the hill that `mode` stands on."""
    for _ in range(60):
        marginal = Marginal(solver, mode)
        standard = marginal.root.T @ marginal.gradient
        if np.linalg.norm(standard) < 0.2:
            break
        step = marginal.root @ standard
        step *= min(1, LONGEST_STEP / np.abs(step).max())
        for length in (1, 0.3, 0.1, 0.01):
            trial = solver.solve(mode.hyper + length * step, mode)
            if mode.log_marginal < trial.log_marginal < np.inf:
                break
        else:
            break
        mode = trial
        refuse_exact_fit(solver, mode)
        if np.linalg.norm(standard) < 0.7:  # so short a step leaves the curvature as it was
            marginal.mode = mode
            break
    return marginal


def coordinates_at(marginal: Marginal) -> Coordinates:
    solver, mode, sides = marginal.solver, marginal.mode, marginal.sides
    hypers, hyper, size = solver.hypers, mode.hyper, len(mode.gamma)
    root = mode.root
    # How the covariance grows with each squared scale. The axes follow that of the group sds.
    growth = np.zeros((hypers.n_scales, size, size))
    for k, (above, below) in enumerate(sides[: len(growth)]):
        growth[k] = (below.precision - above.precision) / (4 * DELTA)
    if len(hyper):
        guide = growth[len(hypers.spreads) if mode.groups else 0 :].sum(axis=0)
        root = root @ np.linalg.eigh(root.T @ guide @ root)[1]
    share, slopes = np.zeros((2, size, len(hyper)))
    share[:, : len(growth)] = np.maximum(np.sum(root * (growth @ root), axis=1).T, 0)
    share /= np.maximum(share.sum(axis=1, keepdims=True) / 0.999, 1)
    for k, (above, below) in enumerate(sides):
        slopes[:, k] = (above.gamma - below.gamma) / (2 * DELTA)

    information: list[Array] = []
    slope = np.zeros(len(solver.model.random))
    coupling, pulls = sparse.csr_array((0, 0)), np.zeros((0, 1 + size + hypers.n_levels))
    axes = np.empty((0, 0))
    if mode.groups:
        # Chosen so that, at the mode, the effects have exactly their conditional means.
        (information, coupling), axes = mode.groups.eliminated, mode.groups.axes
        means = np.column_stack([mode.effects, mode.effects_map @ root, solver.level_map(mode)[0]])
        means[: len(axes)] = axes.T @ means[: len(axes)]
        pulls = mode.groups.times(mode.groups.conditional_precisions, means) + coupling @ means
        if hypers.spreads and mode.weight.any():
            for k, term in enumerate(solver.model.random):
                cells = solver.cells.of(term.parameter)
                up, down = (side.weight[cells].sum() + 1e-300 for side in sides[0])
                slope[k] = np.log(up / down) / (2 * DELTA)
    return Coordinates(
        hypers=hypers,
        mode=solver.point(mode).coefficients[0],
        whitening=solver.basis @ root,
        hyper_mode=hyper,
        hyper_whitening=marginal.root,
        stretch=np.zeros(len(hyper)),
        log_volume=float(np.linalg.slogdet(root)[1] + np.linalg.slogdet(marginal.root)[1]),
        drift=np.linalg.solve(root, slopes),
        share=share,
        information=information,
        information_slope=slope,
        pull_mode=pulls[:, 0],
        pull_map=pulls[:, 1 : 1 + size],
        pull_lift=pulls[:, 1 + size :],
        coupling=coupling,
        axes=axes,
        bend=Bend.at(solver.model, solver.point(mode).coefficients[0], solver.basis @ root),
        bow=np.ones(len(hyper)),
    )

"""The height and curvature of the posterior at its mode, for a model without group terms."""

import numpy as np
from scipy import linalg

from stanglm.common.arrays import Array
from stanglm.common.moments import inverse_root
from stanglm.families.family import Eta, moved
from stanglm.model.statement import Model
from stanglm.precondition.hypers import Hypers
from stanglm.precondition.mode import ModeSolver
from stanglm.terms.term import Point

DELTA = 1e-3  # of the finite differences in a log scale


def sharpen(hypers: Hypers, point: Point) -> Point:
    """Newton's coefficients at this scale. Quasi-Newton stalls at the kinks of a Laplace prior."""
    model, hyper = hypers.model, hypers.of(point)[0]
    solver = ModeSolver(hypers, hyper)
    solver.start = solver.gamma_of(point), point.effects[0]
    mode = solver.solve(hyper, tolerance=1e-14)
    for solver.rounding in (1e-2, 1e-5, 1e-8) if model.coefficient_prior.laplace.any() else ():
        mode = solver.solve(hyper, mode, tolerance=1e-14)
    return solver.point(mode)


def is_top(hypers: Hypers, point: Point) -> bool:
    """Whether neither Newton's method nor a step in a scale finds anything higher."""
    model, lift = hypers.model, hypers.lift.sum(axis=1)
    near = [
        point._replace(coefficients=point.coefficients + step * lift, scales=point.scales + step)
        for step in (-DELTA, DELTA)
    ]
    rise = max(log_joint(model, each) for each in [sharpen(hypers, point), *near])
    height = log_joint(model, point)
    return rise - height < 1e-5 + 1e-13 * abs(height)


def log_joint(model: Model, point: Point) -> float:
    """Log-likelihood plus log prior, with their constants and no Jacobian."""
    prior, rows = model.scale_prior, model.observations
    gaps = np.diff(point.coefficients[0, model.cuts]) if model.has_default_cuts else np.ones(0)
    return float(
        model.log_density(point)[0]
        - point.scales[0] @ prior.power
        + model.family.log_constant(rows) @ rows.copies
        + np.linalg.slogdet(model.prior_basis)[1]
        - prior.log_mass_above_zero
        + np.log(gaps).sum()
    )


def covariance(hypers: Hypers, point: Point) -> Array:
    """The inverse of the observed curvature, for the reported parameters."""
    model, hyper = hypers.model, hypers.of(point)[0]
    solver, n_scales = ModeSolver(hypers, hyper), len(model.scale_prior.forms)
    gamma = solver.gamma_of(point)
    prior_map = np.pad(np.hstack([solver.prior_map, solver.prior_lift]), ((0, 0), (0, n_scales)))
    curvature = (
        prior_map.T @ model.coefficient_prior.curvature(solver.standard(gamma, hyper)) @ prior_map
    )
    slopes = solver.barrier * solver.gap_map / (solver.gap_map @ gamma)[:, None]
    curvature[: len(gamma), : len(gamma)] += slopes.T @ slopes
    curvature += _of_the_likelihood(solver, solver.eta(gamma, point.effects[0], hyper))
    if n_scales:
        down, centre, up = hypers.log_prior(hyper + np.array([[-DELTA], [0], [DELTA]]))
        curvature[-1, -1] += (2 * centre - up - down) / DELTA**2

    # A further parameter whose mode is at its limit has no normal approximation. It is held there.
    to_point = linalg.block_diag(np.hstack([solver.basis, hypers.lift]), np.eye(n_scales))
    is_further, alone = np.arange(len(to_point)) >= model.n_slopes, np.linalg.inv(to_point)
    at_limit = is_further & (np.sum(alone * (curvature @ alone), axis=0) < 1e-2)
    free = linalg.null_space(to_point[at_limit]) if at_limit.any() else np.eye(len(curvature))
    root = to_point @ free @ inverse_root(free.T @ curvature @ free)
    down, up = model.report(model.layout.split(np.hstack(point) + np.c_[[-1e-6, 1e-6]]))
    root *= np.select([at_limit, is_further], [np.nan, (up - down) / 2e-6], 1)[:, None]
    return np.asarray(root @ root.T)


def _of_the_likelihood(solver: ModeSolver, eta: Eta) -> Array:
    """Its observed curvature in gamma and the hyperparameters, from differences of the scores."""
    family, rows, size = solver.model.family, solver.model.observations, solver.model.n_patterns
    designs = []
    for k, reach in enumerate(solver.hypers.reach):
        X = solver.X[solver.cells.spans[k]] if k in solver.cells.spans else 0 * solver.X[:1]
        designs.append(np.hstack([X, np.tile(reach, (len(X), 1))]))
    curvature = np.zeros((designs[0].shape[1],) * 2)
    for b, design in enumerate(designs):
        step, which = family.step(eta, b), range(b + 1)
        down, up = (family.derivatives(rows, moved(eta, b, s), which)[0] for s in (-step, step))
        for a in which:
            bend = rows.totals((down[a] - up[a]) / (2 * step), size)
            other = np.broadcast_to(designs[a], (size, design.shape[1]))
            block = other.T * bend @ design if len(design) > 1 else np.outer(bend @ other, design)
            curvature += block + block.T * (a != b)
    return curvature

"""The height and curvature of the posterior at its mode, for a model without group terms."""

import numpy as np

from stanglm.arrays import Array
from stanglm.model.layout import Parameters
from stanglm.model.mode import ModeSolver, gram, inverse_root
from stanglm.model.posterior import Model

DELTA = 1e-3  # of the finite differences in the log scale


def sharpen(model: Model, point: Parameters) -> Parameters:
    """Newton's coefficients at this scale. Quasi-Newton stalls at the kinks of a Laplace prior."""
    hyper = point.hyper[0]
    solver = ModeSolver(model, hyper)
    solver.start = np.linalg.solve(solver.basis, point.coefficients[0]), point.effects[0]
    mode = solver.solve(hyper, tolerance=1e-14)
    for solver.rounding in (1e-2, 1e-5, 1e-8) if model.priors.coefficients.laplace.any() else ():
        mode = solver.solve(hyper, mode, tolerance=1e-14)
    return solver.point(mode)


def is_top(model: Model, point: Parameters) -> bool:
    """Whether neither Newton's method nor a step in the scale finds anything higher."""
    moved = [point._replace(hyper=point.hyper + step) for step in (-DELTA, DELTA)]
    rise = max(log_joint(model, each) for each in [sharpen(model, point), *moved])
    height = log_joint(model, point)
    return rise - height < 1e-5 + 1e-13 * abs(height)


def log_joint(model: Model, point: Parameters) -> float:
    """Log-likelihood plus log prior, with their constants and no Jacobian."""
    priors, rows = model.priors, model.observations
    return float(
        model.log_density(point)[0]
        - point.hyper[0] @ priors.scale_powers
        + model.family.log_constant(rows.y, rows.trials) @ rows.copies
        + np.linalg.slogdet(priors.basis)[1]
        - priors.scales.log_mass_above_zero
    )


def covariance(model: Model, point: Parameters) -> Array:
    """The inverse of the observed curvature, for the reported parameters."""
    hyper, effects = point.hyper[0], point.effects[0]
    solver = ModeSolver(model, hyper)
    gamma = np.linalg.solve(solver.basis, point.coefficients[0])
    prior_curvature = model.priors.coefficients.curvature(solver.standard(gamma))
    weight = solver.derivatives(gamma, effects, hyper)[1]
    curvature = gram(solver.X, weight) + gram(solver.prior_map, prior_curvature)
    if not len(hyper):
        return _inverse(curvature, solver.basis)
    moved = [point._replace(hyper=point.hyper + shift) for shift in (-DELTA, 0, DELTA)]
    down, centre, up = (log_joint(model, each) for each in moved)
    own = (2 * centre - up - down) / DELTA**2
    if own < 1e-2:  # a scale whose mode is zero has no normal approximation
        return np.pad(_inverse(curvature, solver.basis), (0, 1), constant_values=np.nan)
    below, _, above = (solver.derivatives(gamma, effects, each.hyper[0])[0] for each in moved)
    cross = solver.X.T @ (below - above) / (2 * DELTA)
    to_reported, power = np.pad(solver.basis, (0, 1)), model.family.scale_power
    to_reported[-1, -1] = power * np.exp(power * hyper[0])
    return _inverse(np.block([[curvature, cross[:, None]], [cross, own]]), to_reported)


def _inverse(curvature: Array, to_reported: Array) -> Array:
    root = to_reported @ inverse_root(curvature)
    inverse: Array = root @ root.T
    return inverse

"""The height and curvature of the posterior at its mode, for a model without group terms."""

from itertools import combinations_with_replacement

import numpy as np
from scipy import linalg

from stanglm.common.arrays import Array
from stanglm.common.moments import gram
from stanglm.families.family import moved
from stanglm.model.statement import Model
from stanglm.precondition.hypers import Hypers
from stanglm.precondition.mode import ModeSolver, inverse_root
from stanglm.terms.constant import Constant
from stanglm.terms.term import Point, of_kind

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
    return float(
        model.log_density(point)[0]
        - point.scales[0] @ prior.power
        + model.family.log_constant(rows) @ rows.copies
        + np.linalg.slogdet(model.prior_basis)[1]
        - prior.log_mass_above_zero
    )


def covariance(hypers: Hypers, point: Point) -> Array:
    """The inverse of the observed curvature, for the reported parameters."""
    model, hyper = hypers.model, hypers.of(point)[0]
    solver, family, rows = ModeSolver(hypers, hyper), model.family, model.observations
    gamma, n_scales = solver.gamma_of(point), len(model.scale_prior.forms)
    eta, size = solver.eta(gamma, point.effects[0], hyper), model.n_patterns
    prior_map = np.pad(np.hstack([solver.prior_map, solver.prior_lift]), ((0, 0), (0, n_scales)))
    curvature = gram(prior_map, model.coefficient_prior.curvature(solver.standard(gamma, hyper)))
    X = dict(zip(solver.stacked, np.split(solver.X, len(solver.stacked)), strict=True))
    designs = [
        np.hstack([X.get(k, np.zeros((size, len(gamma)))), np.tile(reach, (size, 1))])
        for k, reach in enumerate(hypers.reach)
    ]
    curvature += gram(designs[0], rows.totals(family.mean_derivatives(rows, eta)[1], size))
    for a, b in list(combinations_with_replacement(range(len(eta)), 2))[1:]:
        down, up = (family.derivatives(rows, moved(eta, b, s), a)[0] for s in (-DELTA, DELTA))
        block = designs[a].T * rows.totals((down - up) / (2 * DELTA), size) @ designs[b]
        curvature += block + block.T * (a != b)
    to_reported = np.hstack([solver.basis, hypers.lift])
    for term in of_kind(model.terms, Constant):
        down, centre, up = hypers.log_prior(hyper + np.array([[-DELTA], [0], [DELTA]]))
        curvature[-1, -1] += (2 * centre - up - down) / DELTA**2
        if curvature[-1, -1] < 1e-2:  # a scale whose mode is zero has no normal approximation
            return np.pad(
                _inverse(curvature[:-1, :-1], to_reported), (0, 1), constant_values=np.nan
            )
        to_reported = linalg.block_diag(to_reported, term.power * np.exp(term.power * hyper[-1]))
    return _inverse(curvature, to_reported)


def _inverse(curvature: Array, to_reported: Array) -> Array:
    root = to_reported @ inverse_root(curvature)
    return np.asarray(root @ root.T)

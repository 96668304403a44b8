"""From the points that the NumPy samplers scored to the values of `layout.names`.

`Model.report` does the same for Stan's draws. This is written apart from it, through covariances
where that goes through their factors, so that the cross-check can find a fault in either.
"""

import numpy as np

from stanglm.common.arrays import Array
from stanglm.model.statement import Model
from stanglm.terms.constant import Constant
from stanglm.terms.scalar import Scalar
from stanglm.terms.term import Point, of_kind


def reported(model: Model, point: Point) -> Array:
    values = np.hstack(point)
    for constant in of_kind(model.terms, Constant):
        scale = model.layout.of(values, constant).scales
        scale[:] = np.exp(constant.power * scale)
    for scalar in of_kind(model.terms, Scalar):
        value = model.layout.of(values, scalar).coefficients
        value[:] = scalar.link.inverse(value)
    for horseshoe in model.horseshoes:
        _, scales, _, local_scales = model.layout.of(values, horseshoe)
        scales[:], local_scales[:] = np.exp(scales), np.exp(local_scales)
    for term in model.random:
        _, sd, correlations, effects = model.layout.of(values, term)
        factor, basis = term.factor(sd, correlations), term.prior.basis
        covariance = np.linalg.solve(basis, np.linalg.solve(basis, factor @ factor.mT).mT)
        sd[:] = np.sqrt(np.einsum("naa->na", covariance))
        correlation = covariance / sd[:, :, None] / sd[:, None, :]
        correlations[:] = correlation[:, np.tri(len(basis), k=-1, dtype=bool)].clip(-1, 1)
        own = np.linalg.solve(basis, effects.reshape(-1, *term.shape))
        effects[:] = own.reshape(len(own), -1)
    return values

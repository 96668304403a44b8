"""From the points that the NumPy samplers scored to the values of `layout.names`.

`Model.report` does the same for Stan's draws. This is written apart from it, through covariances
where that goes through their factors, so that the cross-check can find a fault in either.
"""

import numpy as np

from stanglm.arrays import Array
from stanglm.model.layout import Parameters
from stanglm.model.posterior import Model


def reported(model: Model, point: Parameters) -> Array:
    layout, count = model.layout, len(point.hyper)
    scale = np.exp(model.family.scale_power * point.hyper[:, : layout.has_scale])
    sds, correlations, effects = [], [], []
    for factor, centre, span in zip(
        layout.cholesky_factors(point.hyper),
        model.priors.slope_centres,
        model.design.effect_slices,
        strict=True,
    ):
        # A group's intercept at zero is that at the centre, less the centre times its slopes.
        own = point.effects[:, span].reshape(count, len(centre), -1).copy()
        own[:, 0] -= centre @ own
        covariance = factor @ factor.swapaxes(1, 2)
        covariance[:, 0] -= centre @ covariance
        covariance[:, :, 0] -= covariance @ centre
        sd = np.sqrt(np.einsum("naa->na", covariance))
        correlation = covariance / sd[:, :, None] / sd[:, None, :]
        sds.append(sd)
        correlations.append(correlation[:, np.tri(len(centre), k=-1, dtype=bool)].clip(-1, 1))
        effects.append(own.reshape(count, -1))
    return np.hstack([point.coefficients, scale, *sds, *correlations, *effects])

"""Which estimates the prior decides."""

from itertools import compress

import numpy as np

from stanglm.arrays import Array
from stanglm.model.coordinates import Coordinates
from stanglm.model.distributions import Independent
from stanglm.model.mode import BLUNT
from stanglm.model.posterior import Model

FEWEST_DRAWS = 200


def ruled_by_prior(coordinates: Coordinates, values: Array | None = None) -> list[str]:
    """The parameters whose prior gives over half the information, or moves them by an sd.

    The mode shows how all the priors bear on each coefficient. The draws, if there are `values`,
    show how each prior bears on its own quantity, which may be a scale or far from normal.
    """
    model, layout = coordinates.model, coordinates.model.layout
    if not len(model.observations):
        return []
    ruled = np.pad(_at_the_mode(coordinates), (0, layout.n_scales))
    if values is not None and values[..., 0].size >= FEWEST_DRAWS:
        flat, priors = values.reshape(-1, values.shape[2]), model.priors
        coefficients = layout.split(flat).coefficients
        share, moved = _in_the_draws(priors.coefficients, coefficients @ priors.basis.T)
        scale_share, scale_moved = _in_the_draws(priors.scales, _scales(model, flat))
        # Without its prior, the rest of the information would move a coefficient further. An
        # exponential moves a scale by the ratio of their sds, whose square is a share.
        ruled |= np.r_[
            (share > 0.5) | (moved > 1 - share), np.fmax(scale_share, scale_moved**2) > 0.5
        ]
    return list(compress(layout.names, ruled))


def _at_the_mode(coordinates: Coordinates) -> Array:
    priors, prior = coordinates.model.priors, coordinates.model.priors.coefficients
    standard = prior.standardise(priors.basis @ coordinates.mode)
    weight = prior.precision(standard, BLUNT)
    # Row j is the posterior spread of the quantity that prior j is on, in units of its scale.
    spread = priors.basis @ coordinates.whitening / prior.scale[:, None]
    covariance = spread @ spread.T
    share = covariance**2 @ weight / np.diag(covariance)
    moved = np.abs(covariance @ (weight * standard)) / np.sqrt(np.diag(covariance))
    return np.asarray(((share > 0.5) | (moved > 1)) & ~prior.flat)


def _in_the_draws(prior: Independent, draws: Array) -> tuple[Array, Array]:
    """Each prior's share of the information, and its pull on the mean in posterior sds."""
    standard = prior.standardise(draws)
    share = standard.var(axis=0) * prior.precision(standard, BLUNT).mean(axis=0)
    pull = (prior.precision(standard, 1e-9) * standard).mean(axis=0)
    return share, np.abs(pull) * standard.std(axis=0)


def _scales(model: Model, values: Array) -> Array:
    """The quantities that the scales' priors are on, from reported values."""
    layout, priors = model.layout, model.priors
    scales = layout.split(values).hyper[:, : layout.n_scales].copy()
    scales[:, : layout.has_scale] = layout.reported_scale(values)
    for sds, centre, covariance in zip(
        layout.sd_slices, priors.slope_centres, layout.reported_covariances(values), strict=True
    ):
        at_centre = np.r_[1, centre[1:]]
        scales[:, sds.start] = np.sqrt(np.abs(covariance @ at_centre @ at_centre))
    return np.asarray(scales**priors.scale_powers)

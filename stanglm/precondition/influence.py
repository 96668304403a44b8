"""Which estimates the prior decides, and where a flat one leaves nothing to decide them."""

from itertools import compress

import numpy as np

from stanglm.common.arrays import Array
from stanglm.model.identification import refuse_flat
from stanglm.model.statement import Model
from stanglm.precondition.coordinates import Coordinates
from stanglm.precondition.mode import BLUNT
from stanglm.priors.independent import Independent
from stanglm.terms.constant import Constant
from stanglm.terms.random_effects import RandomEffects
from stanglm.terms.term import Point

FEWEST_DRAWS = 200


def ruled_by_prior(coordinates: Coordinates, values: Array | None = None) -> list[str]:
    """The parameters whose prior gives over half the information, or moves them by an sd.

    The mode shows how all the priors bear on each coefficient. The draws, if there are `values`,
    show how each prior bears on its own quantity, which may be a scale or far from normal.
    """
    model, layout = coordinates.model, coordinates.model.layout
    if not len(model.observations):
        return []
    ruled = np.pad(_at_the_mode(coordinates), (0, len(layout.blocks.scales)))
    if values is not None and values[..., 0].size >= FEWEST_DRAWS:
        flat = values.reshape(-1, values.shape[2])
        combinations = layout.split(flat).coefficients @ model.prior_basis.T
        share, moved = _in_the_draws(model.coefficient_prior, combinations)
        scale_share, scale_moved = _in_the_draws(model.scale_prior, _scales(model, flat))
        # Without its prior, the rest of the information would move a coefficient further. An
        # exponential moves a scale by the ratio of their sds, whose square is a share.
        ruled |= np.r_[
            (share > 0.5) | (moved > 1 - share), np.fmax(scale_share, scale_moved**2) > 0.5
        ]
    return list(compress(layout.names, ruled))


def _at_the_mode(coordinates: Coordinates) -> Array:
    basis, prior = coordinates.model.prior_basis, coordinates.model.coefficient_prior
    standard = prior.standardise(basis @ coordinates.mode)
    weight = prior.precision(standard, BLUNT)
    # Row j is the posterior spread of the quantity that prior j is on, in units of its scale.
    spread = basis @ coordinates.root / prior.scale[:, None]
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
    scales = [np.empty((len(values), 0))]
    for term in model.terms:
        part, basis = model.layout.of(values, term), term.prior.basis
        if isinstance(term, Constant):
            scales.append(part.scales ** (1 / term.power))
        elif isinstance(term, RandomEffects):
            variances = np.einsum("ab,nbc,ac->na", basis, term.covariance(part), basis)
            scales.append(np.sqrt(np.abs(variances)))
    return np.asarray(np.hstack(scales) ** model.scale_prior.power)


def require_fall(coordinates: Coordinates, point: Point, least: float) -> None:
    """Refuses a flat prior on the log of a spread, where the data would let that spread be zero.

    The density must fall by `least` on a long step down in all rows, and in the lowest alone.
    """
    model = coordinates.model
    for term in list(model.columns.values())[1:]:
        if not term.prior.independent.flat.any():
            continue
        points = np.tile(np.hstack(point), (3, 1))
        coefficients = model.layout.of(points, term).coefficients
        eta = term.X @ coefficients[0]
        coefficients[1:] -= (
            10 * np.linalg.lstsq(term.X, eta[:, None] < [np.inf, eta.min() + 1])[0].T
        )
        with np.errstate(all="ignore"):
            here, *there = model.log_density(model.layout.split(points))
        if (here - np.array(there) < least).any():
            refuse_flat(f"The data allow a {term.parameter} of zero in some rows.")

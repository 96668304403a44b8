"""Which estimates the prior decides, and where a flat one leaves nothing to decide them."""

from itertools import compress

import numpy as np

from stanglm.common.arrays import Array
from stanglm.model.identification import refuse_flat
from stanglm.model.prior_density import scales_under_prior
from stanglm.precondition.coordinates import Coordinates
from stanglm.precondition.mode import BLUNT
from stanglm.priors.independent import Independent
from stanglm.terms.ridge import Ridge
from stanglm.terms.scalar import Scalar
from stanglm.terms.shrinkage import Shrinkage
from stanglm.terms.term import Point, of_kind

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
        combinations = model.coefficients(flat) @ model.prior_basis.T
        share, moved = _in_the_draws(model.coefficient_prior, combinations)
        scale_share, scale_moved = _in_the_draws(model.scale_prior, scales_under_prior(model, flat))
        # Without its prior, the rest of the information would move a coefficient further. An
        # exponential moves a scale by the ratio of their sds, whose square is a share.
        ruled |= np.r_[
            (share > 0.5) | (moved > 1 - share), np.fmax(scale_share, scale_moved**2) > 0.5
        ]
    # Where the data say little of a scalar, as of df when errors are normal, that does no harm.
    spared = {
        t.parameter for t in of_kind(model.terms, Scalar) if t.prior.rows[0].source == "default"
    }
    spared |= {row.parameter for row in model.prior_rows if row.applies_to == "mean predictor"}
    # A smooth's sd and a horseshoe's scales are there to let a prior decide.
    spared |= {n for t in model.terms if isinstance(t, Ridge | Shrinkage) for n in t.names.scales}
    return [name for name in compress(layout.names, ruled) if name not in spared]


def _at_the_mode(coordinates: Coordinates) -> Array:
    basis, prior = coordinates.model.prior_basis, coordinates.model.coefficient_prior
    standard = prior.standardise(basis @ coordinates.mode)
    # The cuts' shared scale follows the data, so that prior holds nothing back.
    weight, pull = (each(standard, BLUNT) * ~prior.shared for each in (prior.precision, prior.pull))
    # Row j is the posterior spread of the quantity that prior j is on, in units of its scale.
    spread = basis @ coordinates.root / prior.scale[:, None]
    covariance = spread @ spread.T
    share = covariance**2 @ weight / np.diag(covariance)
    moved = np.abs(covariance @ pull) / np.sqrt(np.diag(covariance))
    return np.asarray(((share > 0.5) | (moved > 1)) & ~prior.flat & ~prior.shrunk)


def _in_the_draws(prior: Independent, draws: Array) -> tuple[Array, Array]:
    """Each prior's share of the information, and its pull on the mean in posterior sds."""
    standard = prior.standardise(draws)
    share = standard.var(axis=0) * prior.precision(standard, BLUNT).mean(axis=0)
    pull = (prior.pull(standard, 1e-9) - prior.rise / (standard + 1e-300)).mean(axis=0)
    return share, np.abs(pull) * standard.std(axis=0)


def require_fall(coordinates: Coordinates, point: Point, least: float) -> None:
    """Refuses a flat prior in a further formula, where the data would let its parameter run off.

    The density must fall by `least` on a long step out in all rows, and in the outermost alone.
    """
    model = coordinates.model
    for name in model.columns.keys() & model.family.with_formulas:
        term = model.columns[name]
        for sign in (-1, 1) if term.prior.independent.flat.any() else ():
            points = np.tile(np.hstack(point), (3, 1))
            coefficients = model.layout.of(points, term).coefficients
            eta = sign * term.X @ coefficients[0]
            outermost = eta[:, None] > [-np.inf, eta.max() - 1]
            coefficients[1:] += 10 * sign * np.linalg.lstsq(term.X, outermost)[0].T
            with np.errstate(all="ignore"):
                here, *there = model.log_density(model.layout.split(points))
            if (here - np.array(there) < least).any():
                limit = model.family.parameters[name].link.inverse(np.array(sign * np.inf))
                refuse_flat(f"The data allow a {name} of {limit:g} in some rows.")

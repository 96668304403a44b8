"""Changes to the coordinates where Laplace's approximation does not reach.

The log of a scale that may be near zero has a long tail, and along it the likelihood no longer
changes. So has a coefficient under separation. And the spread of a few rows pins their mean.
"""

from dataclasses import replace

import numpy as np

from stanglm.common.arrays import Array
from stanglm.families.family import STEP, moved
from stanglm.precondition.coordinates import Coordinates
from stanglm.precondition.funnel import find_funnels
from stanglm.precondition.lopsided import TAIL, depth, find_tails, stretch_for

LOOSE, MOST_LOOSE = 0.1, 100  # the share of its prior's scale from which an sd may hide a tail
MOST_CELLS = 10_000_000
BOWS = np.r_[1, np.linspace(0.95, 0.05, 19)]


def adapted(coordinates: Coordinates) -> Coordinates:
    return _lengthened(_stretched(_bowed(_funnelled(coordinates))))


def _funnelled(coordinates: Coordinates) -> Coordinates:
    model, family, rows = (
        coordinates.model,
        coordinates.model.family,
        coordinates.model.observations,
    )
    if not (len(rows) and model.spread_varies):
        return coordinates
    places = np.r_[: len(coordinates.drift), model.layout.n_main + np.arange(model.n_dense)]
    if len(places) * len(rows) > MOST_CELLS:
        return coordinates
    steps = STEP * (np.r_[-1, places][:, None] == np.arange(coordinates.size))
    etas = model.linear(coordinates.point(steps)[0], model.observed)
    eta, (of_mean, of_spread) = (
        [each[0] for each in etas],
        ((e[1:] - e[0]) / STEP for e in etas[:2]),
    )
    (score, weight), (_, there) = (
        family.mean_derivatives(rows, at) for at in (eta, moved(eta, 1, STEP))
    )
    rise = np.clip((there - weight) / (weight + 1e-300) / STEP, -2, 2)
    root = np.sqrt(weight * rows.copies)
    found = find_funnels(
        places, of_mean * root, of_spread * rise, score * rows.copies / (root + 1e-300)
    )
    return replace(coordinates, funnels=found)


def _bowed(coordinates: Coordinates) -> Coordinates:
    """So that the coefficients stay on the ridge as a dispersion falls."""
    spread, first = coordinates.model.family.spread, len(coordinates.drift)
    if not (spread and spread.is_loose and coordinates.hypers.spreads):
        return coordinates
    positions = np.outer([-TAIL, -1], np.arange(coordinates.size) == first)
    candidates = [replace(coordinates, bow=np.r_[bow, coordinates.bow[1:]]) for bow in BOWS]
    return max(candidates, key=lambda each: each.log_density(positions).sum())


def _stretched(coordinates: Coordinates) -> Coordinates:
    """So that along each scale, as much lies below t = -TAIL as would in a normal."""
    stretch, first = coordinates.stretch.copy(), len(coordinates.drift)
    axes = np.eye(coordinates.hypers.n_scales, coordinates.size, first)
    stretch[: len(axes)] = stretch_for(np.array([depth(coordinates.log_density, -a) for a in axes]))
    return replace(coordinates, stretch=stretch)


def _lengthened(coordinates: Coordinates) -> Coordinates:
    """Where a prior is all that holds a coefficient on one side."""
    whitening, prior = coordinates.whitening, coordinates.model.coefficient_prior
    looseness = np.linalg.norm(whitening, axis=1) / prior.scale * ~prior.flat
    loose = np.argsort(-looseness)[: min(np.sum(looseness > LOOSE), MOST_LOOSE)]
    if not len(loose):
        return coordinates

    def log_density(z: Array) -> Array:
        return coordinates.log_density(np.pad(z, [(0, 0), (0, coordinates.size - z.shape[1])]))

    moves = coordinates.unwhitened(np.eye(len(whitening))[loose]).T
    return replace(coordinates, tails=find_tails(log_density, whitening[loose], moves))

"""Coordinates for a scale that may be near zero, where Laplace's approximation does not reach.

Its log then has a long tail, and along that tail the likelihood no longer changes. Or it is the
spread of a few rows, and pins their mean.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from stanglm.families.family import STEP, moved
from stanglm.precondition.coordinates import Coordinates
from stanglm.precondition.funnel import find_funnels

TAIL, MOST_STRETCH = 2.5, 0.8
MOST_CELLS = 10_000_000
BOWS = np.r_[1, np.linspace(0.95, 0.05, 19)]


def adapted(coordinates: Coordinates) -> Coordinates:
    return _stretched(_bowed(_funnelled(coordinates)))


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
    stretch, depths = coordinates.stretch.copy(), np.r_[0, np.geomspace(0.7, 20, 11)]
    for k in range(coordinates.hypers.n_scales):
        axis = np.arange(coordinates.size) == len(coordinates.drift) + k
        heights = coordinates.log_density(-np.outer(depths, axis)).clip(-1e300)
        fine = np.linspace(0, 20, 400)
        # Never above the lowest point so far: a rise is another mode's.
        mass = np.cumsum(special.softmax(np.interp(fine, depths, np.minimum.accumulate(heights))))
        depth = fine[np.searchsorted(mass, 1 - 2 * special.ndtr(-TAIL))]
        stretch[k] = (depth - TAIL) / TAIL**2 * (depth > 1.2 * TAIL)
    return replace(coordinates, stretch=stretch.clip(max=MOST_STRETCH))

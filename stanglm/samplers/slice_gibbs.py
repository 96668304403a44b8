"""Gibbs sampling, one coordinate at a time, with each conditional drawn by slice sampling.

Draw a level uniformly under the density at the current point, then a point uniformly from where
the density is above that level: step an interval out until it covers the slice, and shrink it
towards the current point at every miss (Neal 2003, Annals of Statistics 31, 705-767).
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from stanglm.common.arrays import Array
from stanglm.samplers.chains import (
    LogDensity,
    Samples,
    State,
    chain_settings,
    checked,
    sample,
    starting_state,
)

MOST_STEPS = 32
MOST_MISSES = 200  # by then the interval has shrunk to the current point


class SliceSweep:
    """Updates the `coordinates` in turn. Warm-up tunes the interval's width."""

    def __init__(self, log_density: LogDensity, coordinates: Array) -> None:
        self.log_density, self.coordinates = log_density, coordinates
        self.widths, self.adaptations = np.full(len(coordinates), 5.0), 0

    def __call__(self, state: State) -> None:
        before = state.position[:, self.coordinates]
        for coordinate, width in zip(self.coordinates, self.widths, strict=True):
            self._update(state, coordinate, width)
        if state.adapting:
            self.adaptations += 1
            moved = np.abs(state.position[:, self.coordinates] - before).mean(axis=0)
            self.widths += (5 * moved - self.widths) / np.sqrt(1 + self.adaptations)

    def _update(self, state: State, coordinate: int, width: float) -> None:
        def conditional(chains: Array, values: Array) -> Array:
            points = state.position[chains]
            points[:, coordinate] = values
            return self.log_density(points)

        rng, current = state.rng, state.position[:, coordinate]
        level = state.log_density - rng.standard_exponential(len(current))
        lower, upper = _step_out(conditional, current, level, width, rng)
        chains = np.arange(len(current))
        for _ in range(MOST_MISSES):
            values = lower + (upper - lower) * rng.random(len(chains))
            density = conditional(chains, values)
            hit = density >= level[chains]
            current[chains[hit]], state.log_density[chains[hit]] = values[hit], density[hit]
            if hit.all():
                return
            below = values < current[chains]
            lower = np.where(below, values, lower)[~hit]
            upper = np.where(below, upper, values)[~hit]
            chains = chains[~hit]


def _step_out(
    conditional: Callable[[Array, Array], Array],
    current: Array,
    level: Array,
    width: float,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """Both ends of every chain move together. Splitting the steps at random keeps reversibility."""
    count = len(current)
    lower = current - width * rng.random(count)
    ends = np.concatenate([lower, lower + width])
    leftward = (MOST_STEPS * rng.random(count)).astype(int)
    allowed = np.concatenate([leftward, MOST_STEPS - 1 - leftward])
    moving = np.flatnonzero(allowed)
    while len(moving):
        moving = moving[conditional(moving % count, ends[moving]) >= level[moving % count]]
        ends[moving] += np.where(moving < count, -width, width)
        allowed[moving] -= 1
        moving = moving[allowed[moving] > 0]
    return ends[:count], ends[count:]


def gibbs(
    log_density: LogDensity,
    initial: ArrayLike,
    *,
    chains: int = 4,
    draws: int = 1000,
    warmup: int | None = None,
    seed: int | None = None,
) -> Samples:
    """Sample a density, known up to a constant, that maps (n, dimensions) to (n,).

    `initial` is one point, or one for each chain. Warm-up is 200 sweeps unless given.
    """
    settings, log_density = chain_settings(chains, draws, warmup, seed), checked(log_density)
    state = starting_state(log_density, initial, settings)
    return sample(state, SliceSweep(log_density, np.arange(state.position.shape[1])), settings, 200)

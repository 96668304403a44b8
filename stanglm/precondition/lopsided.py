"""A first change of a position, for coefficients that the data bound on one side only.

Under separation the likelihood is a wall on one side, and on the other the prior's tail goes on
alone. So that side is lengthened, and the wall is drawn out until a step can see it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from stanglm.common.arrays import Array

TAIL = 2.5  # where a tail is matched to a normal's
PROBE, LOPSIDED = 5, 7.5  # so far out, a long tail has fallen by less than this: a normal by 12.5
MOST_STRETCH = 0.8


class Tails(NamedTuple):
    reads: Array  # from the first of a position to each standardised quantity r
    moves: Array  # which change one of them alone
    stretch: Array  # s: r becomes r - s r^2 below zero, and above it the inverse of r + s r^2

    def applied(self, position: Array) -> tuple[Array, Array]:
        """With the log Jacobian."""
        below, above = self._sides(position)
        root = np.sqrt(1 + 4 * self.stretch * above)
        move = 2 * above / (1 + root) - above - self.stretch * below**2
        return self._moved(position, move), np.log((1 - 2 * self.stretch * below) / root).sum(1)

    def undone(self, position: Array) -> Array:
        below, above = self._sides(position)
        move = 2 * below / (1 + np.sqrt(1 - 4 * self.stretch * below)) - below
        return self._moved(position, move + self.stretch * above**2)

    def _sides(self, position: Array) -> tuple[Array, Array]:
        r = position[:, : len(self.moves)] @ self.reads.T
        return np.minimum(r, 0), np.maximum(r, 0)

    def _moved(self, position: Array, move: Array) -> Array:
        position = position.copy()
        position[:, : len(self.moves)] += move @ self.moves.T
        return position


def find_tails(log_density: Callable[[Array], Array], reads: Array, moves: Array) -> Tails | None:
    """Among the coefficients that these rows read from its argument, and these columns move alone.

    A prior's tail runs along one coefficient. To lengthen a direction in which others follow it
    would curl their own tails round, and mixes far worse than leaving it be.
    """
    sd = np.linalg.norm(reads, axis=1)
    reads, moves = reads / sd[:, None], moves * sd
    heights = log_density(PROBE * np.vstack([0 * reads[:1], -moves.T, moves.T]))
    down, up = (heights[0] - heights[1:] < LOPSIDED).reshape(2, -1)
    is_alone = np.isclose(np.diag(reads @ moves), 1, rtol=0, atol=1e-9)
    if not (kept := is_alone & (down != up)).any():
        return None
    sign = np.where(down, 1, -1)[kept]
    reads, moves = sign[:, None] * reads[kept], sign * moves[:, kept]
    stretch = stretch_for(np.array([depth(log_density, -move) for move in moves.T]))
    # Coefficients that share a wall are correlated, and stretching each would bend it sharply.
    inflation = np.square(moves).sum(axis=0)
    return Tails(reads, moves @ np.linalg.inv(reads @ moves), stretch / (2 * inflation**2))


def depth(log_density: Callable[[Array], Array], direction: Array) -> float:
    """How far along it as much lies beyond as would lie beyond TAIL in a normal."""
    depths, fine = np.r_[0, np.geomspace(0.7, 20, 11)], np.linspace(0, 20, 400)
    heights = log_density(np.outer(depths, direction)).clip(-1e300)
    # Never above the lowest point so far: a rise is another mode's.
    mass = np.cumsum(special.softmax(np.interp(fine, depths, np.minimum.accumulate(heights))))
    return float(fine[np.searchsorted(mass, 1 - 2 * special.ndtr(-TAIL))])


def stretch_for(depths: Array) -> Array:
    return np.asarray((depths - TAIL) / TAIL**2 * (depths > 1.2 * TAIL)).clip(max=MOST_STRETCH)

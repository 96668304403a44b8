"""A first change of a position, for rows whose own spread is uncertain and holds their mean.

As the spread of such a row falls, its mean is pinned ever closer to its outcome. So along the axis
that moves that mean, a position is narrowed and drawn in as the row's weight grows.
"""

from typing import NamedTuple

import numpy as np

from stanglm.common.arrays import Array

MOST = 12
SHALLOW = 0.1  # a row's leverage times the variance of its log weight


class Funnels(NamedTuple):
    places: Array  # in a position
    axes: Array  # orthonormal, one for each funnel
    to_weight: Array  # the change in the log of each row's weight, which no axis moves
    share: Array  # of the precision along each axis that goes with that weight
    pull: Array

    def applied(self, position: Array) -> tuple[Array, Array]:
        """With the log Jacobian."""
        along, mean, sd = self._conditional(position)
        return self._moved(position, mean + sd * along - along), np.log(sd).sum(axis=1)

    def undone(self, position: Array) -> Array:
        along, mean, sd = self._conditional(position)
        return self._moved(position, (along - mean) / sd - along)

    def _conditional(self, position: Array) -> tuple[Array, Array, Array]:
        growth = np.expm1((own := position[:, self.places]) @ self.to_weight)
        precision = 1 + self.share * growth
        return own @ self.axes, self.pull * growth / precision, precision**-0.5

    def _moved(self, position: Array, move: Array) -> Array:
        position = position.copy()
        position[:, self.places] += move @ self.axes.T
        return position


def find_funnels(places: Array, slopes: Array, to_weight: Array, score: Array) -> Funnels | None:
    """From how each row's mean, in its own standard errors, and its log weight change along these
    places of a position, as (places, rows). `score` is in those standard errors too."""
    axes, rows, variance = np.empty((len(places), 0)), list[int](), np.square(to_weight).sum(axis=0)
    for _ in range(MOST):
        rest = slopes - axes @ (axes.T @ slopes)
        row = int(np.argmax(depth := np.square(rest).sum(axis=0) * variance))
        if not depth[row] > SHALLOW:
            break
        axes, rows = np.c_[axes, rest[:, row] / np.linalg.norm(rest[:, row])], [*rows, row]
    if not rows:
        return None
    own = to_weight[:, rows] - axes @ (axes.T @ to_weight[:, rows])
    # Other rows count as far as their weights move with this one's.
    alike, along = own.T @ to_weight / np.square(own).sum(axis=0)[:, None], axes.T @ slopes
    share = np.sum(alike * along**2, axis=1).clip(0, 0.99)
    return Funnels(places, axes, own, share, (alike * along) @ score)

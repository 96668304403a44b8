"""The change of variables that keeps the cuts in order.

Where a gap between two would grow by the share r, it grows by the factor exp(r). The middle cut
stays, and the others give way outwards, where they are known less well.
"""

from typing import NamedTuple

import numpy as np

from stanglm.common.arrays import Array
from stanglm.model.statement import Model


class Bend(NamedTuple):
    shares: Array  # from a move of the coefficients to each gap's r
    spread: Array  # from a further share of each gap to a move of the coefficients

    @classmethod
    def at(cls, model: Model, mode: Array) -> "Bend":
        cuts = np.eye(len(mode))[model.cuts]
        gaps, order = np.diff(cuts @ mode), np.arange(len(cuts))
        centres = [*model.family.centres(model.observations).values()][: len(cuts)]
        middle = np.argmin(np.abs(centres)) if centres else 0
        outwards = 1.0 * (order[:-1] < order[:, None]) - (order[:-1] < middle)
        return cls(np.diff(cuts, axis=0) / gaps[:, None], cuts.T @ outwards * gaps)

    def applied(self, moves: Array) -> tuple[Array, Array]:
        """With the log Jacobian."""
        if not len(self.shares):
            return moves, np.zeros(len(moves))
        r = moves @ self.shares.T
        return moves + (np.expm1(r) - r) @ self.spread.T, r.sum(axis=1)

    def undone(self, moves: Array) -> Array:
        grown = moves @ self.shares.T
        return np.asarray(moves + (np.log1p(grown) - grown) @ self.spread.T)

"""Curved changes of the coefficients, each of the form  move + spread * (expm1(r) - r).

Cuts must stay in order. Where a gap between two would grow by the share r, it grows by the factor
exp(r). The middle cut stays, and the others give way outwards, where they are known less well.

As the chance of a structural zero falls, the likelihood levels off, and the other coefficients stop
following it. So they follow the exponential of its predictor, in place of the predictor.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from stanglm.common.arrays import Array
from stanglm.families.numerics import softplus
from stanglm.model.statement import Model


class Bend(NamedTuple):
    shares: Array  # from a move of the coefficients to each r
    spread: Array
    is_gap: Array  # and so changes its own r, which the others leave as it is

    @classmethod
    def at(cls, model: Model, mode: Array, root: Array) -> "Bend":
        """`root` is that of the coefficients' covariance."""
        cuts = np.eye(len(mode))[model.cuts]
        gaps, order = np.diff(cuts @ mode), np.arange(len(cuts))
        centres = [*model.family.centres(model.observations).values()][: len(cuts)]
        middle = np.argmin(np.abs(centres)) if centres else 0
        outwards = 1.0 * (order[:-1] < order[:, None]) - (order[:-1] < middle)
        shares, spread = np.diff(cuts, axis=0) / gaps[:, None], cuts.T @ outwards * gaps
        for term in model.fixed:
            parameter = model.family.parameters[term.parameter]
            if parameter.is_loose and parameter.link.growth == "bounded":
                span, level = model.layout.spans(term).coefficients, np.zeros(len(mode))
                level[span] = term.moments.mean
                follow = root @ (level @ root) / (np.square(level @ root).sum() + 1e-300)
                follow[span], at = 0, np.array([level @ mode]).clip(-30, 30)
                rate = special.expit(at) / softplus(at)  # so that it ends where -log(1 - zero) does
                shares, spread = np.vstack([shares, rate * level]), np.c_[spread, follow / rate]
        return cls(shares, spread, np.arange(len(shares)) < len(gaps))

    @property
    def straightened(self) -> "Bend":
        return Bend(self.shares[:0], self.spread[:, :0], self.is_gap[:0])

    def applied(self, moves: Array) -> tuple[Array, Array]:
        """With the log Jacobian."""
        if not len(self.shares):
            return moves, np.zeros(len(moves))
        r = moves @ self.shares.T
        return moves + (np.expm1(r) - r) @ self.spread.T, r @ self.is_gap

    def undone(self, moves: Array) -> Array:
        r = moves @ self.shares.T
        r[..., self.is_gap] = np.log1p(r[..., self.is_gap])
        return np.asarray(moves - (np.expm1(r) - r) @ self.spread.T)

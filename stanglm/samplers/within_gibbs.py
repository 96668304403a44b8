"""Metropolis-within-Gibbs for the effects of a group term.

Given everything else the groups of a term are independent, so all are proposed at once and each
is accepted or not on its own rows. The coefficients and sds are updated elsewhere, in coordinates
where the effects move with them, which keeps them mixing for large groups and for tiny ones.
"""

import numpy as np
from scipy import sparse

from stanglm.arrays import Array
from stanglm.model.coordinates import Coordinates, inverse_cholesky
from stanglm.model.group_curvature import GroupCurvature
from stanglm.model.layout import Parameters
from stanglm.model.posterior import triangular_inverse
from stanglm.samplers.chains import State

DF = 6


class GroupStep:
    """The finest term is proposed from a t around its approximate conditional. Any other is
    held tightly by the finer ones, and takes a random walk scaled to that."""

    def __init__(self, coordinates: Coordinates, term: int) -> None:
        model = coordinates.model
        self.coordinates, self.model, self.term = coordinates, model, term
        self.is_finest = term + 1 == len(model.layout.groupings)
        self.span, grouping = model.design.effect_slices[term], model.observed.groupings[term]
        self.shape, rows = grouping.shape, model.observations
        entries = (rows.copies, (grouping.index, np.arange(len(rows))))
        self.membership = sparse.csr_array(entries, shape=(self.shape[1], len(rows)))
        mode = coordinates.parameters(np.zeros((1, coordinates.size)))[0]
        eta = model.observed.linear(mode.coefficients, mode.effects)[0]
        weight = model.family.derivatives(
            rows.y, rows.trials, eta, model.layout.scale(mode.hyper).item()
        )[1]
        self.information = GroupCurvature(model.observed, rows.copies * weight, []).own_blocks[term]

    def __call__(self, state: State) -> None:
        current = self.coordinates.parameters(state.position)[0]
        whitening = triangular_inverse(self.model.layout.cholesky_factors(current.hyper)[self.term])
        if self.is_finest:
            position = state.position.copy()
            standard = self.model.layout.split(position).effects[:, self.span]
            log_hastings = self._t_log_density(standard)
            standard[:] = state.rng.standard_t(DF, standard.shape)
            log_hastings -= self._t_log_density(standard)
            proposed = self.coordinates.parameters(position)[0]
        else:
            root = inverse_cholesky(
                self.information + (whitening.swapaxes(1, 2) @ whitening)[:, None]
            )
            noise = (
                state.rng.standard_normal((len(root), *self.shape)) * 2.38 / np.sqrt(self.shape[0])
            )
            proposed, log_hastings = current._replace(effects=current.effects.copy()), np.zeros(1)
            proposed.effects[:, self.span] += np.einsum("njab,naj->nbj", root, noise).reshape(
                len(root), -1
            )
        gain = self._log_conditional(proposed, whitening) - self._log_conditional(
            current, whitening
        )
        accepted = np.tile(state.accept(gain + log_hastings), self.shape[0])
        np.copyto(current.effects[:, self.span], proposed.effects[:, self.span], where=accepted)
        state.position = self.coordinates.with_effects(state.position, current.effects)
        state.log_density = self.coordinates.log_density(state.position)

    def _log_conditional(self, point: Parameters, whitening: Array) -> Array:
        """Of each group's effects, (chains, groups)."""
        model, rows = self.model, self.model.observations
        eta = model.observed.linear(point.coefficients, point.effects)
        by_row = model.family.log_kernel(rows.y, rows.trials, eta, model.layout.scale(point.hyper))
        standard = whitening @ point.effects[:, self.span].reshape(-1, *self.shape)
        density: Array = (self.membership @ by_row.T).T - np.square(standard).sum(axis=1) / 2
        return density

    def _t_log_density(self, standard: Array) -> Array:
        density: Array = (
            -(DF + 1) / 2 * np.log1p(standard.reshape(-1, *self.shape) ** 2 / DF).sum(axis=1)
        )
        return density

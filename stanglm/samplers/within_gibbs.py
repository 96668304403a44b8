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
from stanglm.model.posterior import Model, triangular_inverse
from stanglm.samplers.chains import State

DF = 6


def holds_finer_terms(model: Model, term: int) -> bool:
    """Whether every finer term is nested in this one. That is so for the finest."""
    coarse, *finer = model.design.groupings[term:]
    return all(fine.parents(coarse) is not None for fine in finer)


class _GroupStep:
    def __init__(self, coordinates: Coordinates, term: int, moving: range) -> None:
        self.coordinates, self.model, self.term = coordinates, coordinates.model, term
        groupings, rows = self.model.design.groupings, self.model.observations
        self.span, self.shape = self.model.design.effect_slices[term], groupings[term].shape
        self.sum_rows = self._adder(self.model.observed.groupings[term].index, rows.copies)
        self.sum_effects = {
            k: self._adder(np.asarray(groupings[k].parents(groupings[term])), 1) for k in moving
        }

    def accepted(
        self, state: State, current: Parameters, proposed: Parameters, log_hastings: Array
    ) -> Array:
        """For each of the term's effects, whether its group takes the proposal."""
        whitenings = [*map(triangular_inverse, self.model.layout.cholesky_factors(current.hyper))]
        before, after = (self._log_conditional(point, whitenings) for point in (current, proposed))
        return np.tile(state.accept(after - before + log_hastings), self.shape[0])

    def _log_conditional(self, point: Parameters, whitenings: list[Array]) -> Array:
        """The terms of the log posterior that belong to each group, (chains, groups)."""
        model, rows = self.model, self.model.observations
        eta = model.observed.linear(point.coefficients, point.effects)
        by_row = model.family.log_kernel(rows.y, rows.trials, eta, model.layout.scale(point.hyper))
        total: Array = self.sum_rows @ by_row.T
        for k, adder in self.sum_effects.items():
            effects = point.effects[:, model.design.effect_slices[k]]
            standard = whitenings[k] @ effects.reshape(-1, *model.design.groupings[k].shape)
            total -= adder @ np.square(standard).sum(axis=1).T / 2
        return total.T

    def _adder(self, group: Array, weight: Array | int) -> sparse.csr_array:
        entries = (weight * np.ones(len(group)), (group, np.arange(len(group))))
        return sparse.csr_array(entries, shape=(self.shape[1], len(group)))


class IndependenceByGroup(_GroupStep):
    """Proposes from a t around each group's approximate conditional. The finer terms, which must
    be nested in this one, follow."""

    def __init__(self, coordinates: Coordinates, term: int) -> None:
        super().__init__(coordinates, term, range(term, len(coordinates.information)))

    def __call__(self, state: State) -> None:
        candidate = state.position.copy()
        old, new = (
            self.model.layout.split(p).effects[:, self.span] for p in (state.position, candidate)
        )
        new[:] = state.rng.standard_t(DF, new.shape)
        log_ratio = (DF + 1) / 2 * (np.log1p(new**2 / DF) - np.log1p(old**2 / DF))
        log_hastings = log_ratio.reshape(-1, *self.shape).sum(axis=1)
        current, proposed = (self.coordinates.parameters(p)[0] for p in (state.position, candidate))
        np.copyto(new, old, where=~self.accepted(state, current, proposed, log_hastings))
        state.position, state.log_density = candidate, self.coordinates.log_density(candidate)


class RandomWalkByGroup(_GroupStep):
    """Holds every other term fixed, so it serves crossed terms, and groups far from normal."""

    def __init__(self, coordinates: Coordinates, term: int) -> None:
        super().__init__(coordinates, term, range(term, term + 1))
        model, rows = self.model, self.model.observations
        mode = coordinates.centre
        eta = model.observed.linear(mode.coefficients, mode.effects)[0]
        scale = model.layout.scale(mode.hyper).item()
        weight = rows.copies * model.family.derivatives(rows.y, rows.trials, eta, scale)[1]
        self.information = GroupCurvature(model.observed, weight, []).own_blocks[term]

    def __call__(self, state: State) -> None:
        current = self.coordinates.parameters(state.position)[0]
        whitening = triangular_inverse(self.model.layout.cholesky_factors(current.hyper)[self.term])
        root = inverse_cholesky(self.information + (whitening.swapaxes(1, 2) @ whitening)[:, None])
        noise = state.rng.standard_normal((len(root), *self.shape)) * 2.38 / np.sqrt(self.shape[0])
        step = np.einsum("njab,naj->nbj", root, noise).reshape(len(root), -1)
        proposed = current._replace(effects=current.effects.copy())
        proposed.effects[:, self.span] += step
        current.effects[:, self.span] += step * self.accepted(state, current, proposed, np.zeros(1))
        state.position = self.coordinates.with_effects(state.position, current.effects)
        state.log_density = self.coordinates.log_density(state.position)

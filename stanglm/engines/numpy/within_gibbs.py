"""Metropolis-within-Gibbs for the effects of a group term.

Given everything else the groups of a term are independent, so all are proposed at once and each
is accepted or not on its own rows. The coefficients and sds are updated elsewhere, in coordinates
where the effects move with them, which keeps them mixing for large groups and for tiny ones.
"""

import numpy as np
from scipy import sparse

from stanglm.common.arrays import Array, triangular_inverse
from stanglm.model.statement import Model
from stanglm.precondition.coordinates import Coordinates, inverse_cholesky
from stanglm.samplers.chains import State
from stanglm.terms.groups import Groups
from stanglm.terms.random_effects import RandomEffects
from stanglm.terms.term import Point, of_kind

DF = 6


def nested_terms(model: Model, term: RandomEffects) -> list[Groups]:
    """A group term and the later ones that follow it, if they are all nested in it."""
    later = model.random[model.random.index(term) :]
    later = [t for t in later if t.parameter == term.parameter or model.family.is_coupled]
    groups = of_kind(later, Groups)
    nested = groups == later and all(fine.parents(groups[0]) is not None for fine in groups)
    return groups if nested else []


class _GroupStep:
    """Moves the groups of the first of `moving`, each with the finer groups within it."""

    def __init__(self, coordinates: Coordinates, moving: list[Groups]) -> None:
        self.coordinates, self.model, self.term = coordinates, coordinates.model, moving[0]
        rows, self.shape = self.model.observations, self.term.shape
        self.span = self.model.layout.spans(self.term).effects
        self.sum_rows = self._adder(self.term.index[rows.pattern], rows.copies)
        self.sum_effects = {t: self._adder(np.asarray(t.parents(self.term)), 1) for t in moving}

    def accepted(self, state: State, current: Point, proposed: Point, log_hastings: Array) -> Array:
        """For each of the term's effects, whether its group takes the proposal."""
        before, after = self._log_conditional(current), self._log_conditional(proposed)
        return np.tile(state.accept(after - before + log_hastings), self.shape[0])

    def _log_conditional(self, point: Point) -> Array:
        """The terms of the log posterior that belong to each group, (chains, groups)."""
        model = self.model
        by_row = model.family.log_kernel(model.observations, model.linear(point, model.observed))
        total: Array = self.sum_rows @ by_row.T
        for term, adder in self.sum_effects.items():
            total += adder @ term.log_prior_by_set(model.layout.part(point, term)).T
        return total.T

    def _adder(self, group: Array, weight: Array | int) -> sparse.csr_array:
        entries = (weight * np.ones(len(group)), (group, np.arange(len(group))))
        return sparse.csr_array(entries, shape=(self.shape[1], len(group)))


class IndependenceByGroup(_GroupStep):
    """Proposes from a t around each group's approximate conditional. The finer terms, which must
    be nested in this one, follow."""

    def __call__(self, state: State) -> None:
        candidate = state.position.copy()
        old, new = (self.coordinates.split(p)[2][:, self.span] for p in (state.position, candidate))
        new[:] = state.rng.standard_t(DF, new.shape)
        log_ratio = (DF + 1) / 2 * (np.log1p(new**2 / DF) - np.log1p(old**2 / DF))
        log_hastings = log_ratio.reshape(-1, *self.shape).sum(axis=1)
        current, proposed = (self.coordinates.point(p)[0] for p in (state.position, candidate))
        np.copyto(new, old, where=~self.accepted(state, current, proposed, log_hastings))
        state.position, state.log_density = candidate, self.coordinates.log_density(candidate)


class RandomWalkByGroup(_GroupStep):
    """Holds every other term fixed, so it serves crossed terms, and groups far from normal."""

    def __init__(self, coordinates: Coordinates, term: Groups) -> None:
        super().__init__(coordinates, [term])
        model, rows = self.model, self.model.observations
        eta = [each[0] for each in model.linear(coordinates.centre, model.observed)]
        k = model.family.place(term.parameter)
        weight = model.family.derivatives(rows, eta, [k])[1][k, k]
        self.information = term.information(rows.totals(weight, model.n_patterns))

    def __call__(self, state: State) -> None:
        current = self.coordinates.point(state.position)[0]
        own = self.model.layout.part(current, self.term)
        whitening = triangular_inverse(self.term.factor(own.scales, own.correlations))
        root = inverse_cholesky(self.information + (whitening.swapaxes(1, 2) @ whitening)[:, None])
        noise = state.rng.standard_normal((len(root), *self.shape)) * 2.38 / np.sqrt(self.shape[0])
        step = np.einsum("njab,naj->nbj", root, noise).reshape(len(root), -1)
        proposed = current._replace(effects=current.effects.copy())
        proposed.effects[:, self.span] += step
        current.effects[:, self.span] += step * self.accepted(state, current, proposed, np.zeros(1))
        state.position = self.coordinates.with_effects(state.position, current.effects)
        state.log_density = self.coordinates.log_density(state.position)

"""Which moments exist. Draws always have a mean and an sd, even where the posterior has none.

A quantity's order is where its moments stop: it has a mean above 1, and an sd above 2. Where
several tails meet, the heaviest is taken, so an order errs on the low side.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import cast

import numpy as np

from stanglm.common.arrays import Array
from stanglm.common.moments import column_moments
from stanglm.families.family import Margin
from stanglm.formula.parsing import MEAN
from stanglm.model.identification import unbounded
from stanglm.model.statement import Model
from stanglm.results.estimates.treatment import KEPT
from stanglm.terms.columns import Columns
from stanglm.terms.constant import Constant
from stanglm.terms.groups import Groups
from stanglm.terms.ridge import Ridge
from stanglm.terms.scalar import Scalar
from stanglm.terms.shrinkage import Shrinkage
from stanglm.terms.term import Term

# Strictly, the mean of a lognormal or a Weibull has no posterior mean. With this many outcomes,
# the spreads that make it infinite are too improbable for any draw to show.
ENOUGH = 20
NEGLIGIBLE = 1e-9  # beside the terms that cancelled to leave it


def orders_of_parameters(model: Model, exponentiate: bool) -> Array:
    """In the order of `layout.names`."""
    orders = np.full(len(model.layout.names), np.inf)
    tails = {name: Tails(model, name) for name in model.family.parameters}
    for term in model.terms:
        own, part = tails[term.parameter], model.layout.of(orders, term)
        if isinstance(term, Columns):
            growth = "exponential" if exponentiate else "linear"
            part.coefficients[:] = own.of_combinations(np.eye(len(term.columns)), growth)
            if exponentiate and (shrunk := term.prior.independent.shrunk).any():
                part.coefficients[shrunk & unbounded(model, term)] = 0
        elif isinstance(term, Scalar) and term.is_cut and term.prior.independent.student_t.any():
            beyond = sum(m.plus == model.family.place(term.parameter) for m in own.margins)
            part.coefficients[:] = np.inf if beyond else term.prior.independent.df
        part.scales[:] = own.of_scales(term)
        if isinstance(term, Shrinkage):
            part.effects[:] = 1  # past the slab, the data cannot hold back a Cauchy
        elif part.effects.size:
            effects = part.effects.reshape(len(part.scales), -1)
            effects[:] = part.scales[:, None]
            if exponentiate and isinstance(term, Groups):
                effects[:, ~own.has_bound(term, 1)] = 0  # with no ceiling, the population's tail
    return orders


def orders_of(
    model: Model, growth: Mapping[str, str], terms: Sequence[Term], modes: Mapping[str, str]
) -> Array:
    """For the rows that these terms are on."""
    parts = growth.items()
    return np.asarray(np.min([Tails(model, n).of_rows(terms, modes, g) for n, g in parts], axis=0))


def orders_of_outcomes(model: Model, terms: Sequence[Term], modes: Mapping[str, str]) -> Array:
    family, mean = model.family, Tails(model, MEAN)
    growth = {p.name: p.link.growth for p in family.further if p.power > 0} | family.growth
    scales = [t for t in model.terms if t.parameter == MEAN and growth[MEAN] != "bounded"]
    noise = min([np.inf, *chain(*map(mean.of_scales, scales))])
    return orders_of(model, growth, terms, modes).clip(max=noise)


@dataclass(frozen=True)
class Tails:
    """Of one parameter. `growth` is that of a function of its predictor, as in `Link.growth`."""

    model: Model
    parameter: str

    @cached_property
    def margins(self) -> list[Margin]:
        return list(self.model.family.margins(self.model.observations))

    def of_scales(self, term: Term) -> Array:
        """Each row or group that bounds a scale adds one to the order of its Student t prior."""
        prior, rows, count = term.prior.independent, self.model.observations, len(term.names.scales)
        if not count or not prior.student_t.any():
            return np.full(count, np.inf)
        orders = np.where(prior.student_t, prior.df, np.inf)
        if isinstance(term, Constant):
            orders += rows.copies @ (self.model.family.open_side(rows) == 0)
        elif isinstance(term, Groups):
            orders += np.sum(self.has_bound(term, 1) & self.has_bound(term, -1))
        elif isinstance(term, Ridge):
            orders += min(term.shape[1], np.sum(self._holds(1) & self._holds(-1)))
        return np.asarray(np.where(term.prior.basis != 0, orders, np.inf).min(axis=1))

    def of_rows(self, terms: Sequence[Term], modes: Mapping[str, str], growth: str) -> Array:
        """For the rows that these terms are on."""
        orders, rows = np.full(len(terms[0].X), np.inf), self.model.observations
        if growth == "steep":
            growth = "exponential"
            orders[:] = np.inf if rows.copies @ ~self.model.family.is_mass(rows) >= ENOUGH else 0
        fitted = {term.label: term for term in self.model.terms}
        for term in (t for t in terms if t.parameter == self.parameter and growth != "bounded"):
            known, mode = fitted[term.label], modes.get(term.label, "fitted")
            if isinstance(term, Columns):
                orders = np.minimum(orders, self.of_combinations(term.X, growth))
            if isinstance(term, Shrinkage):  # its coefficients have the slab's tail
                continue
            if isinstance(term, Ridge) and growth == "exponential" and not len(rows):
                orders[:] = 0
            if mode in KEPT or (mode == "marginal" and growth == "exponential"):
                orders = np.minimum(orders, self.of_scales(known).min(initial=np.inf))
            if isinstance(term, Groups) and mode != "zero" and growth == "exponential":
                # exp(sd**2 / 2) outgrows the tail of the sd, which few groups leave long.
                seen = mode in KEPT and len(self.model.response) > 0
                orders[term.index >= seen * len(cast(Groups, known).levels)] = 0
        return orders

    def of_combinations(self, X: Array, growth: str) -> Array:
        """Of each row of X @ coefficients."""
        if not (heavy := self.heavy(growth)).any():
            return np.full(len(X), np.inf)
        prior, spread = self._columns.prior.independent, self._columns.inverse_basis[:, heavy]
        weights = np.abs(X @ spread)
        reached = weights > NEGLIGIBLE * (np.abs(X) @ np.abs(spread))
        orders = prior.df[heavy]
        if growth == "exponential":
            reach = np.maximum(weights, np.abs(X[:, heavy])) * prior.scale[heavy]
            orders = np.where(prior.laplace[heavy], 1 / (reach + 1e-300), 0)
        sized = X / self._columns.moments.size
        free = np.abs(X @ self._unseen).sum(axis=1) > NEGLIGIBLE * np.abs(sized).sum(axis=1)
        reached &= (free & X[:, self._unbounded].any(axis=1))[:, None]
        return np.asarray(np.where(reached, orders, np.inf).min(axis=1))

    def heavy(self, growth: str) -> Array:
        """The priors whose tails could take a moment away, and that the data leave open."""
        if self.parameter not in self.model.columns:
            return np.zeros(0, dtype=bool)
        basis, prior, _ = self._columns.prior
        # With data, the rows that a horseshoe's tail could carry off are too improbable to show.
        shrunk = prior.shrunk & (not len(self.model.observations))
        shapes = {
            "bounded": [],
            "linear": [prior.student_t & (prior.df <= 2)],
        }.get(growth, [prior.student_t | shrunk, prior.laplace])
        heavy = np.zeros(len(basis), dtype=bool)
        for shape in filter(np.any, shapes):
            # A prior on a sum is held back by lighter priors on its parts.
            heavy |= shape & basis[:, self._unbounded & shape].any(axis=1)
        return heavy

    @property
    def _columns(self) -> Columns:
        return self.model.columns[self.parameter]

    @cached_property
    def _unbounded(self) -> Array:
        return unbounded(self.model, self._columns)

    def _holds(self, side: int) -> Array:
        """Which observations stop its predictor from running off to this side."""
        family, found = self.model.family, np.zeros(len(self.model.observations), dtype=bool)
        k, is_loose = family.place(self.parameter), family.parameters[self.parameter].is_loose
        for plus, minus, open_side in self.margins:
            if k in (plus, minus) and not (is_loose and side < 0):
                found |= open_side * (side if k == plus else -side) <= 0
        return found

    @cached_property
    def _unseen(self) -> Array:
        """The directions that change no row whose outcomes bound it on both sides."""
        term, pattern = self._columns, self.model.observations.pattern
        rows = np.intersect1d(pattern[self._holds(1)], pattern[self._holds(-1)])
        if not len(rows) or self.model.family.levels:  # another predictor could move with it
            return np.diag(1 / term.moments.size)
        moments = column_moments(term.X[rows], np.ones(len(rows)))
        return moments.split_directions(np.eye(len(moments.mean)))[1]

    def has_bound(self, grouping: Groups, side: int) -> Array:
        """For each group, whether an outcome stops its effect from running off to this side."""
        groups = grouping.index[self.model.observations.pattern[self._holds(side)]]
        return np.bincount(groups, minlength=len(grouping.levels)) > 0

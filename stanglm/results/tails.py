"""Which moments exist. Draws always have a mean and an sd, even where the posterior has none.

A quantity's order is where its moments stop: it has a mean above 1, and an sd above 2. Where
several tails meet, the heaviest is taken, so an order errs on the low side.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stanglm.arrays import Array
from stanglm.design.predictors import Grouping, Predictors
from stanglm.model.identification import unbounded
from stanglm.model.moments import column_moments
from stanglm.model.posterior import Model
from stanglm.results.groups import KEPT

NEGLIGIBLE = 1e-9  # beside the terms that cancelled to leave it


@dataclass(frozen=True)
class Tails:
    """`growth` is that of a function of the linear predictor, as in `Family.growth`."""

    model: Model

    def of_parameters(self, exponentiate: bool) -> Array:
        """In the order of `layout.names`."""
        layout, growth = self.model.layout, "exponential" if exponentiate else "linear"
        orders = [
            self.of_combinations(np.eye(len(layout.columns)), growth),
            self.of_scales,
            np.full(len(layout.hyper_names) - layout.n_scales, np.inf),
        ]
        for g, sds in zip(layout.groupings, layout.sd_slices, strict=True):
            effects = np.repeat(self.of_scales[sds, None], len(g.levels), axis=1)
            if exponentiate:  # an effect with no ceiling in the data has the population's tail
                effects = np.where(self._has_bound(g, 1), effects, 0)
            orders.append(effects.ravel())
        return np.concatenate(orders)

    @cached_property
    def of_scales(self) -> Array:
        """Each row or group that bounds a scale adds one to the order of its Student t prior."""
        layout, priors, rows = self.model.layout, self.model.priors, self.model.observations
        orders = np.where(priors.scales.student_t, priors.scales.df, np.inf)
        if priors.scales.student_t.any():
            orders[: layout.has_scale] += rows.copies @ (self._sides == 0)
            for g, sds, centre in zip(
                layout.groupings, layout.sd_slices, priors.slope_centres, strict=True
            ):
                orders[sds] += np.sum(self._has_bound(g, 1) & self._has_bound(g, -1))
                orders[sds.start] = orders[sds][centre != 0].min(initial=orders[sds.start])
        return orders

    def of_rows(self, predictors: Predictors, modes: Sequence[str], growth: str) -> Array:
        orders, layout = self.of_combinations(predictors.X, growth), self.model.layout
        if growth == "bounded":
            return orders
        for mode, fitted, g, sds in zip(
            modes, layout.groupings, predictors.groupings, layout.sd_slices, strict=True
        ):
            if mode in KEPT or (mode == "marginal" and growth == "exponential"):
                orders = np.minimum(orders, self.of_scales[sds].min())
            if mode != "zero" and growth == "exponential":
                # exp(sd**2 / 2) outgrows the tail of the sd, which few groups leave long.
                seen = mode in KEPT and len(self.model.response) > 0
                orders[g.index >= seen * len(fitted.levels)] = 0
        return orders

    def of_outcomes(self, predictors: Predictors, modes: Sequence[str]) -> Array:
        growth = self.model.family.growth
        noise = np.inf if growth == "bounded" else self.of_scales.min(initial=np.inf)
        return np.asarray(np.minimum(self.of_rows(predictors, modes, growth), noise))

    def of_combinations(self, X: Array, growth: str) -> Array:
        """Of each row of X @ coefficients."""
        if not (heavy := self.heavy(growth)).any():
            return np.full(len(X), np.inf)
        prior, spread = self.model.priors.coefficients, self._inverse_basis[:, heavy]
        weights = np.abs(X @ spread)
        reached = weights > NEGLIGIBLE * (np.abs(X) @ np.abs(spread))
        orders = prior.df[heavy]
        if growth == "exponential":
            reach = np.maximum(weights, np.abs(X[:, heavy])) * prior.scale[heavy]
            orders = np.where(prior.laplace[heavy], 1 / (reach + 1e-300), 0)
        sized = X / self.model.moments.size
        free = np.abs(X @ self._unseen).sum(axis=1) > NEGLIGIBLE * np.abs(sized).sum(axis=1)
        reached &= (free & X[:, self._unbounded].any(axis=1))[:, None]
        return np.asarray(np.where(reached, orders, np.inf).min(axis=1))

    def heavy(self, growth: str) -> Array:
        """The priors whose tails could take a moment away, and that the data leave open."""
        basis, prior = self.model.priors.basis, self.model.priors.coefficients
        shapes = {
            "bounded": [],
            "linear": [prior.student_t & (prior.df <= 2)],
            "exponential": [prior.student_t, prior.laplace],
        }[growth]
        heavy = np.zeros(len(basis), dtype=bool)
        for shape in filter(np.any, shapes):
            # A prior on a sum is held back by lighter priors on its parts.
            heavy |= shape & basis[:, self._unbounded & shape].any(axis=1)
        return heavy

    @cached_property
    def _unbounded(self) -> Array:
        return unbounded(self.model)

    @cached_property
    def _inverse_basis(self) -> Array:
        basis, size = self.model.priors.basis, self.model.moments.size
        sized = np.linalg.inv(basis / size)
        sized[np.abs(sized) < 1e-13 * np.abs(sized).max(axis=0)] = 0
        return np.asarray(sized / size[:, None])

    @cached_property
    def _sides(self) -> Array:
        rows = self.model.observations
        return np.asarray(self.model.family.open_side(rows.y, rows.trials))

    @cached_property
    def _unseen(self) -> Array:
        """The directions that change no row whose outcomes bound it on both sides."""
        model, pattern = self.model, self.model.observations.pattern
        rows = np.intersect1d(pattern[self._sides != 1], pattern[self._sides != -1])
        if not len(rows):
            return np.diag(1 / model.moments.size)
        moments = column_moments(model.design.X[rows], np.ones(len(rows)))
        return moments.split_directions(np.eye(len(moments.mean)))[1]

    def _has_bound(self, grouping: Grouping, side: int) -> Array:
        """For each group, whether an outcome stops its effect from running off to this side."""
        groups = grouping.index[self.model.observations.pattern[self._sides != side]]
        return np.bincount(groups, minlength=len(grouping.levels)) > 0

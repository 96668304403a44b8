"""Draws of the linear predictor, the mean and the log-likelihood, a block of rows at a time."""

from collections.abc import Iterator

import numpy as np

from stanglm.arrays import Array
from stanglm.design.predictors import Predictors, Response
from stanglm.errors import InputError, listing
from stanglm.model.posterior import Model
from stanglm.progress import tracked_blocks
from stanglm.runs import generator

GROUPS = ("fitted", "zero", "marginal")


class Predictor:
    """Its arrays are (rows, draws). With a `seed`, unseen groups are drawn from the population."""

    def __init__(
        self,
        model: Model,
        values: Array,
        predictors: Predictors,
        groups: str = "fitted",
        seed: int | None = None,
    ) -> None:
        layout = model.layout
        self.family, self.predictors, self.n_draws = model.family, predictors, len(values)
        self.groups = groups if layout.groupings else "zero"
        coefficients, _, effects = layout.split(values)
        # Centring keeps the digits of a predictor that lies far from its origin.
        self.centre, self.coefficients = model.moments.mean, np.ascontiguousarray(coefficients.T)
        self.level = self.centre @ self.coefficients
        self.scale = layout.reported_scale(values).T
        self.covariances = layout.reported_covariances(values)
        if self.groups == "fitted":
            parts = []
            for k, (fitted, wanted) in enumerate(
                zip(layout.groupings, predictors.groupings, strict=True)
            ):
                known = effects.T[model.design.effect_slices[k]].reshape(*fitted.shape, -1)
                new = self._new_effects(k, wanted.levels[len(fitted.levels) :], seed)
                parts += [part for pair in zip(known, new, strict=True) for part in pair]
            self.effects = np.concatenate(parts, out=np.empty((predictors.n_effects, len(values))))

    def linear(self, rows: Array | slice) -> Array:
        eta: Array = (self.predictors.X[rows] - self.centre) @ self.coefficients
        eta += self.level
        eta += self.predictors.offset[rows, None]
        if self.groups == "fitted":
            eta += self.predictors.Z[rows] @ self.effects
        return eta

    def mean(self, rows: Array | slice) -> Array:
        with np.errstate(over="ignore"):
            if self.groups == "marginal":
                return np.asarray(
                    self.family.marginal_mean(self.linear(rows), self._variance(rows))
                )
            return np.asarray(self.family.mean(self.linear(rows)))

    def outcome(self, rows: Array | slice, trials: Array, rng: np.random.Generator) -> Array:
        eta = self.linear(rows)
        if self.groups == "marginal":
            eta += np.sqrt(self._variance(rows)) * rng.standard_normal(eta.shape)
        with np.errstate(over="ignore"):
            return np.asarray(
                self.family.simulate(rng, self.family.mean(eta), trials[:, None], self.scale)
            )

    def log_likelihood(self, rows: Response) -> Array:
        """Of one copy of each row, constants included."""
        eta = self.linear(rows.pattern)
        with np.errstate(over="ignore"):
            return self.family.log_likelihood(rows.y, rows.trials, eta.T, self.scale.T).T

    def blocks(self, count: int, label: str) -> Iterator[slice]:
        return tracked_blocks(count, self.n_draws, label)

    def _variance(self, rows: Array | slice) -> Array:
        """Of the sum of a row's group effects, over the population of groups."""
        pairs = zip((g.Z[rows] for g in self.predictors.groupings), self.covariances, strict=True)
        variance = sum(
            (Z[:, :, None] * Z[:, None]).reshape(len(Z), -1) @ c.reshape(len(c), -1).T
            for Z, c in pairs
        )
        return np.asarray(variance).clip(0)

    def _new_effects(self, term: int, labels: tuple[str, ...], seed: int | None) -> Array:
        grouping = self.predictors.groupings[term]
        if not labels:
            return np.empty((len(grouping.columns), 0, self.n_draws))
        if seed is None:
            raise InputError(
                f"{grouping.factor!r} has groups that were not in the fit: {listing(labels)}. Draw "
                'them from the population with predict(new_groups="sample"), or average over all '
                'groups with groups="marginal".'
            )
        variances, axes = np.linalg.eigh(self.covariances[term])
        # A stream for each label, so that a group is the same, and two differ, across calls.
        streams = (generator(seed, f"new group {term} {label}") for label in labels)
        noise = np.stack([rng.standard_normal(variances.shape) for rng in streams], axis=2)
        effects: Array = axes * np.sqrt(np.maximum(variances, 0))[:, None] @ noise
        return effects.transpose(1, 2, 0)

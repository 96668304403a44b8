"""Draws of the linear predictor, the mean and the log-likelihood, a block of rows at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from stanglm.arrays import Array
from stanglm.design.predictors import Predictors, Response
from stanglm.errors import InputError, listing
from stanglm.model.posterior import CACHED_CELLS, Model
from stanglm.progress import blocks, tracked_blocks
from stanglm.results.groups import KEPT
from stanglm.runs import generator


class Predictor:
    """Its arrays are (rows, draws). With a `seed`, unseen groups are drawn from the population.

    `groups` is a mode of `Treatment` for each grouping, or one for all.
    """

    def __init__(
        self,
        model: Model,
        values: Array,
        predictors: Predictors,
        groups: str | Sequence[str] = "fitted",
        seed: int | None = None,
    ) -> None:
        layout = model.layout
        self.family, self.predictors, self.n_draws = model.family, predictors, len(values)
        coefficients, _, effects = layout.split(values)
        # Centring keeps the digits of a predictor that lies far from its origin.
        self.centre, self.coefficients = model.moments.mean, np.ascontiguousarray(coefficients.T)
        self.level = self.centre @ self.coefficients
        self.scale = layout.reported_scale(values).T
        self.covariances = layout.reported_covariances(values)
        self.integrated: list[tuple[Array, Array]] = []  # a term's Z and its covariance
        kept, parts = [], [np.empty((0, self.n_draws))]
        for k, (fitted, wanted) in enumerate(
            zip(layout.groupings, predictors.groupings, strict=True)
        ):
            mode = groups if isinstance(groups, str) else groups[k]
            unseen = wanted.levels[len(fitted.levels) :]
            if mode == "marginal":
                self.integrated.append((wanted.Z, self.covariances[k]))
            if mode not in KEPT:
                continue
            if mode == "followed" and unseen:  # a row has moved to a group with no data
                is_new = wanted.index >= len(fitted.levels)
                self.integrated.append((wanted.Z * is_new[:, None], self.covariances[k]))
                index, Z = np.where(is_new, 0, wanted.index), wanted.Z * ~is_new[:, None]
                wanted, unseen = replace(fitted, index=index, Z=Z), ()
            known = effects.T[model.design.effect_slices[k]].reshape(*fitted.shape, -1)
            new = self._new_effects(k, unseen, seed)
            parts += [part for pair in zip(known, new, strict=True) for part in pair]
            kept.append(wanted)
        self.kept = replace(predictors, groupings=tuple(kept))
        self.effects = np.concatenate(parts, out=np.empty((self.kept.n_effects, self.n_draws)))

    def linear(self, rows: Array | slice) -> Array:
        eta: Array = (self.predictors.X[rows] - self.centre) @ self.coefficients
        eta += self.level
        eta += self.predictors.offset[rows, None]
        if self.kept.groupings:
            eta += self.kept.Z[rows] @ self.effects
        return eta

    def variance(self, rows: Array | slice) -> Array:
        """Of the sum of a row's integrated effects, over the population of groups."""
        variance = np.broadcast_to(0.0, (len(self.predictors.offset[rows]), self.n_draws))
        for design, covariance in self.integrated:
            Z = design[rows]
            products = (Z[:, :, None] * Z[:, None]).reshape(len(Z), -1)
            variance = variance + (products @ covariance.reshape(self.n_draws, -1).T).clip(0)
        return variance

    def mean(self, rows: Array | slice) -> Array:
        return self.mean_of(self.linear(rows), self.variance(rows))

    @np.errstate(over="ignore")
    def mean_of(self, eta: Array, variance: Array) -> Array:
        if not self.integrated:
            return np.asarray(self.family.mean(eta))
        if self.family.growth != "bounded":
            return np.asarray(self.family.marginal_mean(eta, variance))
        # Quadrature costs what its widest cell needs, so cells of like width go together.
        variance, mean = np.broadcast_to(variance, eta.shape).ravel(), np.empty(eta.size)
        widths = (4 * np.log2(variance.clip(1, 1e3))).astype(np.uint8)
        order, flat = np.argsort(widths, kind="stable"), eta.ravel()
        for span in blocks(len(order), 1, CACHED_CELLS // 4):
            cells = order[span]
            mean[cells] = self.family.marginal_mean(flat[cells], variance[cells])
        return mean.reshape(eta.shape)

    def outcome(self, rows: Array | slice, trials: Array, rng: np.random.Generator) -> Array:
        eta = self.linear(rows)
        if self.integrated:
            eta += np.sqrt(self.variance(rows)) * rng.standard_normal(eta.shape)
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

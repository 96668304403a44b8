"""Newton's method for the coefficients and group effects, at given hyperparameters."""

from copy import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stanglm.arrays import Array
from stanglm.model.group_curvature import GroupCurvature
from stanglm.model.layout import Parameters
from stanglm.model.moments import triangular_factor
from stanglm.model.posterior import Model, triangular_inverse
from stanglm.progress import blocks

BLUNT = 2.0  # gives a Laplace prior's peak the curvature of a normal with its variance


@dataclass(frozen=True)
class Mode:
    hyper: Array
    gamma: Array  # the coefficients in the solver's basis
    effects: Array
    log_density: float
    precision: Array  # of gamma, with the effects integrated out
    weight: Array  # of each distinct row
    groups: GroupCurvature | None
    effects_map: Array  # how the effects fall as gamma rises

    @cached_property
    def root(self) -> Array:
        """root @ root.T is the covariance of gamma."""
        return inverse_root(self.precision)

    @cached_property
    def effect_covariances(self) -> list[Array]:
        """(groups, q, q) for each term, given the coarser terms."""
        assert self.groups
        spread = self.effects_map @ self.root
        parts = [spread[span].reshape(*g.shape, -1) for g, span in self.groups.terms]
        return [
            np.linalg.inv(precision) + np.einsum("ajp,bjp->jab", part, part)
            for precision, part in zip(self.groups.conditional_precisions, parts, strict=True)
        ]

    @cached_property
    def log_marginal(self) -> float:
        """Laplace's approximation to the log posterior of the hyperparameters."""
        of_groups = self.groups.log_determinant() if self.groups else 0
        return self.log_density - (float(np.linalg.slogdet(self.precision)[1]) + of_groups) / 2


class ModeSolver:
    """Works on gamma, where coefficients = basis @ gamma and X @ basis is well conditioned."""

    def __init__(self, model: Model, hyper: Array, rounding: float = BLUNT) -> None:
        self.model, self.rounding = model, rounding
        rows, predictors, prior = model.observations, model.predictors, model.priors.coefficients
        rough = model.family.rough_eta(rows.y, rows.trials)
        score, weight = model.family.derivatives(rows.y, rows.trials, rough, self._scale(hyper))
        prior_rows = model.priors.basis / prior.scale[:, None]
        stacked = [
            np.sqrt(rows.copies @ weight) * model.moments.uncentred_root,
            prior_rows[~prior.flat],
        ]
        self.basis = np.linalg.inv(triangular_factor(np.vstack(stacked)))
        self.X, self.prior_map = predictors.X @ self.basis, prior_rows @ self.basis
        self.prior_shift = prior.loc / prior.scale

        # The usual first step of a GLM fit, unless the prior's centre is a better start.
        working = weight * (rough - predictors.offset[rows.pattern]) + score
        proper = self.prior_map[~prior.flat]
        curvature, centre = (
            gram(self.X, rows.totals(weight, len(self.X))),
            self.prior_shift[~prior.flat],
        )
        pull = self.X.T @ rows.totals(working, len(self.X))
        self.prior_centre = np.linalg.lstsq(proper, centre)[0]
        root = inverse_root(curvature + proper.T @ proper)
        both = root @ ((pull + proper.T @ centre) @ root)
        effects, starts = np.zeros(predictors.n_effects), (both, self.prior_centre)
        self.start = max(starts, key=lambda gamma: self.log_density(gamma, effects, hyper)), effects

    def widened(self, factors: Array) -> "ModeSolver":
        """With each coefficient's prior this many times as wide."""
        other = copy(self)
        other.prior_map = self.prior_map / factors[:, None]
        other.prior_shift = self.prior_shift / factors
        return other

    def point(self, mode: Mode) -> Parameters:
        return Parameters((self.basis @ mode.gamma)[None], mode.hyper[None], mode.effects[None])

    def eta(self, gamma: Array, effects: Array) -> Array:
        predictors = self.model.predictors
        eta: Array = predictors.offset + self.X @ gamma
        return eta + predictors.Z @ effects if len(effects) else eta

    def log_density(self, gamma: Array, effects: Array, hyper: Array) -> float:
        model, rows = self.model, self.model.observations
        eta = self.eta(gamma, effects)[rows.pattern]
        with np.errstate(all="ignore"):
            total = (
                model.family.log_kernel(rows.y, rows.trials, eta, self._scale(hyper)) @ rows.copies
                + model.priors.coefficients.log_density(self.standard(gamma), self.rounding)
                + model.hyper_log_prior(hyper[None])[0]
                + model.effects_log_prior(hyper[None], effects[None])[0]
            )
        return float(total) if np.isfinite(total) else -np.inf

    def standard(self, gamma: Array) -> Array:
        standard: Array = self.prior_map @ gamma - self.prior_shift
        return standard

    def derivatives(self, gamma: Array, effects: Array, hyper: Array) -> tuple[Array, Array]:
        """The score and the weight of each distinct row."""
        rows = self.model.observations
        eta = self.eta(gamma, effects)[rows.pattern]
        score, weight = self.model.family.derivatives(rows.y, rows.trials, eta, self._scale(hyper))
        return rows.totals(score, len(self.X)), rows.totals(weight, len(self.X))

    def solve(self, hyper: Array, near: Mode | None = None, tolerance: float = 1e-9) -> Mode:
        gamma, effects = (near.gamma, near.effects) if near else self.start
        model, Z = self.model, self.model.predictors.Z
        inverses = [triangular_inverse(f[0]) for f in model.layout.cholesky_factors(hyper[None])]
        precisions = [inverse.T @ inverse for inverse in inverses]
        value = self.log_density(gamma, effects, hyper)
        for _ in range(300):
            score, weight = self.derivatives(gamma, effects, hyper)
            standard = self.standard(gamma)
            prior_weight = model.priors.coefficients.precision(standard, self.rounding)
            gradient = self.X.T @ score - self.prior_map.T @ (prior_weight * standard)
            precision = gram(self.X, weight) + gram(self.prior_map, prior_weight)
            groups, effects_map, alone, gain = None, np.zeros((0, len(gamma))), effects, 0.0
            if precisions:
                groups = GroupCurvature(model.predictors, weight, precisions)
                pull = Z.T @ score - groups.times(precisions, effects)
                cross = Z.T @ (weight[:, None] * self.X)
                solved = groups.solve(np.column_stack([pull, cross]))
                alone, effects_map = solved[:, 0], solved[:, 1:]
                gradient, precision = gradient - cross.T @ alone, precision - cross.T @ effects_map
                gain = float(pull @ alone)
            mode = Mode(hyper, gamma, effects, value, precision, weight, groups, effects_map)
            step = mode.root @ (gradient @ mode.root)
            gain += gradient @ step
            if not gain > tolerance:
                break
            for length in 0.5 ** np.arange(40):
                trial = gamma + length * step, effects + length * (alone - effects_map @ step)
                if (reached := self.log_density(*trial, hyper)) >= value or gain < 1e-4:
                    break
            if reached <= value:  # rounding error has taken over, so this step is the last
                tolerance = np.inf
            (gamma, effects), value = trial, reached
        return mode

    def _scale(self, hyper: Array) -> float:
        return float(self.model.layout.scale(hyper)[0])


def gram(X: Array, weight: Array) -> Array:
    """X' diag(weight) X."""
    total = np.zeros((X.shape[1], X.shape[1]))
    for rows in blocks(len(X), X.shape[1], cells=max(100_000, X.shape[1] ** 2)):
        total += X[rows].T @ (weight[rows, None] * X[rows])
    return total


def inverse_root(precision: Array) -> Array:
    """L with L L' the inverse, of a matrix that rounding may have left short of positive."""
    values, vectors = np.linalg.eigh(precision)
    root: Array = vectors / np.sqrt(np.maximum(values, 1e-15 * values.max(initial=1e-280)))
    return root

"""Newton's method for the coefficients and group effects, at given hyperparameters."""

from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse

from stanglm.common.arrays import Array, triangular_inverse
from stanglm.common.moments import gram, triangular_factor
from stanglm.families.family import STEP, Eta, moved
from stanglm.precondition.group_curvature import GroupCurvature
from stanglm.precondition.hypers import Hypers
from stanglm.terms.offset import offset_of
from stanglm.terms.term import Point

BLUNT = 2.0  # gives a Laplace prior's peak the curvature of a normal with its variance
LONGEST_STEP = 2.0  # in the predictor of a spread


@dataclass(frozen=True)
class Mode:
    hyper: Array
    gamma: Array  # the coefficients in the solver's basis
    effects: Array
    log_density: float
    precision: Array  # of gamma, with the effects integrated out
    weight: Array  # (parameters with a formula, distinct rows)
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
        parts = [spread[span].reshape(*t.shape, -1) for t, span in self.groups.terms]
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
    """Works on gamma, where X @ basis is well conditioned and `basis` spans the coefficients that
    are no hyperparameter. The parameters that have a formula are stacked, one above another."""

    def __init__(self, hypers: Hypers, hyper: Array, marginal: bool = False) -> None:
        self.hypers, self.model, self.rounding = hypers, hypers.model, BLUNT
        self.is_coupled = len(hypers.model.columns) > 1  # the mean, with another formula
        self.tilts = marginal and self.is_coupled
        model, family, rows = hypers.model, hypers.model.family, hypers.model.observations
        terms, prior, size = model.columns.values(), model.coefficient_prior, model.n_patterns
        self.stacked = [*map(family.place, model.columns)]
        rough = [family.rough_eta(rows), *(hypers.reach[1:] @ hyper)[:, None]]
        score, weight = family.mean_derivatives(rows, rough)
        weights = [weight, *[np.ones(len(rows))] * (len(terms) - 1)]
        roots = (
            np.sqrt(rows.copies @ w) * t.moments.uncentred_root
            for t, w in zip(terms, weights, strict=True)
        )
        prior_rows = model.prior_basis / prior.scale[:, None]
        stacked = np.vstack([linalg.block_diag(*roots), prior_rows[~prior.flat]]) @ hypers.inner
        self.basis = hypers.inner @ np.linalg.inv(triangular_factor(stacked))
        self.X, self.offset = np.empty((len(terms) * size, self.basis.shape[1])), []
        for term, part in zip(terms, np.split(self.X, len(terms)), strict=True):
            span = model.layout.spans(term).coefficients
            np.matmul(term.X, self.basis[span], out=part)
            self.offset.append(
                offset_of(model.terms, term.parameter) + term.X @ hypers.origin[span]
            )
        if model.random:
            self.Z = sparse.vstack([model.effects_matrix(name) for name in model.columns], "csr")
        self.prior_map, self.prior_lift = prior_rows @ self.basis, prior_rows @ hypers.lift
        self.prior_shift = prior.loc / prior.scale - prior_rows @ hypers.origin

        # The usual first step of a GLM fit, unless the prior's centre is a better start.
        working = weight * (rough[0] - self.offset[0][rows.pattern]) + score
        proper = self.prior_map[~prior.flat]
        centre = -self.standard(np.zeros(self.X.shape[1]), hyper)[~prior.flat]
        curvature = gram(self.X, np.hstack([rows.totals(w, size) for w in weights]))
        pull = self.X[:size].T @ rows.totals(working, size)
        self.prior_centre = np.linalg.lstsq(proper, centre)[0]
        root = inverse_root(curvature + proper.T @ proper)
        both = root @ ((pull + proper.T @ centre) @ root)
        effects, starts = np.zeros(len(model.layout.blocks.effects)), (both, self.prior_centre)
        self.start = max(starts, key=lambda gamma: self.log_density(gamma, effects, hyper)), effects

    def widened(self, factors: Array) -> "ModeSolver":
        """With each coefficient's prior this many times as wide."""
        other = copy(self)
        other.prior_map = self.prior_map / factors[:, None]
        other.prior_shift = self.prior_shift / factors
        other.prior_lift = self.prior_lift / factors[:, None]
        return other

    def point(self, mode: Mode) -> Point:
        hypers = self.hypers
        lifted = hypers.origin + hypers.lift @ mode.hyper[: hypers.n_levels]
        coefficients = lifted + self.basis @ mode.gamma
        return hypers.point(coefficients[None], mode.hyper[None], mode.effects[None])

    def gamma_of(self, point: Point) -> Array:
        square = np.hstack([self.basis, self.hypers.lift])
        return np.linalg.solve(square, point.coefficients[0] - self.hypers.origin)[
            : self.X.shape[1]
        ]

    def eta(self, gamma: Array, effects: Array, hyper: Array) -> Eta:
        """Of the observations."""
        eta = list((self.hypers.reach @ hyper)[:, None])
        parts = self._varying(gamma, effects).reshape(len(self.stacked), -1)
        for k, part, offset in zip(self.stacked, parts, self.offset, strict=True):
            eta[k] = (part + offset)[self.model.observations.pattern] + eta[k]
        return eta

    def log_density(self, gamma: Array, effects: Array, hyper: Array) -> float:
        model, rows = self.model, self.model.observations
        point = self.hypers.point(gamma[None, :0], hyper[None], effects[None])
        with np.errstate(all="ignore"):
            total = model.family.log_kernel(rows, self.eta(gamma, effects, hyper)) @ rows.copies
            total += model.coefficient_prior.log_density(self.standard(gamma, hyper), self.rounding)
            for term in (term for term in model.terms if term.names.scales):
                total += term.log_prior(model.layout.part(point, term))[0]
        return float(total) if np.isfinite(total) else -np.inf

    def hyper_log_prior(self, gamma: Array, hyper: Array) -> Array:
        """At each row of `hyper`, up to a constant."""
        total, prior = self.hypers.log_prior(hyper), self.model.coefficient_prior
        if self.hypers.n_levels:
            total += prior.log_density(self.standard(gamma, hyper), self.rounding)
        return total

    def standard(self, gamma: Array, hyper: Array) -> Array:
        """What the coefficients' priors are on, in units of their scales."""
        lifted = hyper[..., : self.hypers.n_levels] @ self.prior_lift.T
        return np.asarray(self.prior_map @ gamma - self.prior_shift + lifted)

    def derivatives(self, gamma: Array, effects: Array, hyper: Array) -> Array:
        """The score and the weight of each distinct row, stacked."""
        model, rows, eta = self.model, self.model.observations, self.eta(gamma, effects, hyper)
        pairs = zip(*(model.family.derivatives(rows, eta, k) for k in self.stacked), strict=True)
        return np.array([[rows.totals(v, model.n_patterns) for v in pair] for pair in pairs])

    def solve(self, hyper: Array, near: Mode | None = None, tolerance: float = 1e-9) -> Mode:
        gamma, effects = (near.gamma, near.effects) if near else self.start
        model = self.model
        inverses = [triangular_inverse(f[0]) for f in self.hypers.factors(hyper[None])]
        precisions = [inverse.T @ inverse for inverse in inverses]
        value = self.log_density(gamma, effects, hyper)
        tilt: Any = self.tilt(near) if near and self.tilts else 0.0
        pace, last = 1.0, np.zeros(len(self.X) - model.n_patterns)
        for iteration in range(40 if self.tilts else 300):
            scores, weights = self.derivatives(gamma, effects, hyper)
            score, weight = scores.ravel() + tilt, weights.ravel()
            standard = self.standard(gamma, hyper)
            prior_weight = model.coefficient_prior.precision(standard, self.rounding)
            gradient = self.X.T @ score - self.prior_map.T @ (prior_weight * standard)
            precision = gram(self.X, weight) + gram(self.prior_map, prior_weight)
            groups, effects_map, alone, gain = None, np.zeros((0, len(gamma))), effects, 0.0
            if precisions:
                groups = GroupCurvature(model, self.Z, weights, precisions)
                pull = self.Z.T @ score - groups.times(precisions, effects)
                cross = self.Z.T @ (weight[:, None] * self.X)
                solved = groups.solve(np.column_stack([pull, cross]))
                alone, effects_map = solved[:, 0], solved[:, 1:]
                gradient, precision = gradient - cross.T @ alone, precision - cross.T @ effects_map
                gain = float(pull @ alone)
            mode = Mode(hyper, gamma, effects, value, precision, weights, groups, effects_map)
            step = mode.root @ (gradient @ mode.root)
            gain += gradient @ step
            if not gain > tolerance and (iteration or not self.tilts):
                break
            move = alone - effects_map @ step
            bonus, longest = 0, 1.0
            if self.is_coupled:
                # The tilt lags a step behind, so long steps in a spread could swing for ever.
                change = self._varying(step, move)
                bonus, further = np.sum(tilt * change), change[model.n_patterns :]
                pace = pace / 2 if further @ last < -0.5 * last @ last else min(1, 2 * pace)
                last = further
                longest = min(pace, LONGEST_STEP / (np.abs(further).max() + 1e-300))
            for length in longest * 0.5 ** np.arange(40):
                trial = gamma + length * step, effects + length * move
                reached = self.log_density(*trial, hyper)
                if (rise := reached - value + length * bonus) >= 0 or gain < 1e-4:
                    break
            if rise <= 0:  # rounding error has taken over, so this step is the last
                tolerance = np.inf
            (gamma, effects), value = trial, reached
            tilt = self.tilt(mode) if self.tilts else tilt
        return mode

    def level_map(self, mode: Mode) -> tuple[Array, Array]:
        """How the effects fall as each level rises, and the share of its information they take."""
        reach = self.hypers.reach[self.stacked, None, : self.hypers.n_levels]
        if not (mode.groups and reach.size):
            return np.zeros((len(mode.effects), reach.shape[2])), np.zeros(reach.shape[2])
        weighted = reach * mode.weight[..., None]
        fall = mode.groups.solve(cross := self.Z.T @ np.concatenate(weighted))
        return fall, np.sum(cross * fall, axis=0) / (np.sum(reach * weighted, axis=(0, 1)) + 1e-300)

    def _varying(self, gamma: Array, effects: Array) -> Array:
        return np.asarray(self.X @ gamma + self.Z @ effects if len(effects) else self.X @ gamma)

    def leverage(self, mode: Mode) -> Array:
        """The share of each distinct row's mean that its own outcomes decide."""
        net = self.X - self.Z @ mode.effects_map if mode.groups else self.X
        variance = np.square(net[: self.model.n_patterns] @ mode.root).sum(axis=1)
        variance += mode.groups.row_variance() if mode.groups else 0
        return np.asarray(np.minimum(mode.weight[0] * variance, 1))

    def tilt(self, mode: Mode) -> Array:
        """What integrating out the mean adds to the score of a further parameter, as in REML.

        Without it, a spread would fall to zero in every small group whose mean can fit its rows.
        """
        family, rows, size = self.model.family, self.model.observations, self.model.n_patterns
        leverage = self.leverage(mode)
        eta, tilt = self.eta(mode.gamma, mode.effects, mode.hyper), np.zeros_like(mode.weight)
        for row, k in zip(tilt[1:], self.stacked[1:], strict=True):
            weight = rows.totals(family.mean_derivatives(rows, moved(eta, k, STEP))[1], size)
            row[:] = leverage * (1 - weight / (mode.weight[0] + 1e-300)) / (2 * STEP)
        return tilt.ravel()


def inverse_root(precision: Array) -> Array:
    """L with L L' the inverse, of a matrix that rounding may have left short of positive."""
    values, vectors = np.linalg.eigh(precision)
    root: Array = vectors / np.sqrt(np.maximum(values, 1e-15 * values.max(initial=1e-280)))
    return root

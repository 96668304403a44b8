"""Newton's method for the coefficients and group effects, at given hyperparameters."""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse

from stanglm import limits
from stanglm.common.arrays import Array, triangular_inverse
from stanglm.common.moments import gram, inverse_root, triangular_factor
from stanglm.families.family import STEP, Eta, moved
from stanglm.formula.observations import Response
from stanglm.precondition.cells import Cells, Weights
from stanglm.precondition.group_curvature import Curvature, GroupCurvature
from stanglm.precondition.hypers import Hypers
from stanglm.precondition.ridge_curvature import RidgeCurvature
from stanglm.terms.columns import Columns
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
    weight: Array  # of each cell
    groups: Curvature | None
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
            covariance + np.einsum("ajp,bjp->jab", part, part)
            for covariance, part in zip(self.groups.covariances(), parts, strict=True)
        ]

    @cached_property
    def log_marginal(self) -> float:
        """Laplace's approximation to the log posterior of the hyperparameters."""
        of_groups = self.groups.log_determinant() if self.groups else 0
        return self.log_density - (float(np.linalg.slogdet(self.precision)[1]) + of_groups) / 2


class ModeSolver:
    """Works on gamma, where X @ basis is well conditioned and `basis` spans the coefficients that
    are no hyperparameter. X has a row for each of the `cells`."""

    def __init__(self, hypers: Hypers, hyper: Array, marginal: bool = False) -> None:
        self.hypers, self.model, self.rounding = hypers, hypers.model, BLUNT
        model, family, rows = hypers.model, hypers.model.family, hypers.model.observations
        self.cells, prior = Cells(model), model.coefficient_prior
        self.spread_varies = model.spread_varies
        self.tilts = marginal and self.spread_varies
        # The Jacobian of the logs of the gaps between cuts.
        self.barrier = float(marginal or model.has_default_cuts)

        rough = [family.rough_eta(rows), *(hypers.reach[1:] @ hyper)[:, None]]
        for name, centre in family.centres(rows).items():
            rough[family.place(name)] += centre
        score, weight = family.mean_derivatives(rows, rough)
        weights = [self.cells.totals(np.ones(1) if k else weight, k) for k in self.cells.spans]
        pairs = zip(model.fixed, weights, strict=True)
        roots = linalg.block_diag(*(np.sqrt(w.sum()) * t.moments.uncentred_root for t, w in pairs))
        prior_rows = model.prior_basis / prior.scale[:, None]
        stacked = np.vstack([roots, prior_rows[~prior.flat]]) @ hypers.inner
        self.basis = hypers.inner @ np.linalg.inv(triangular_factor(stacked))
        self.prior_map, self.prior_lift = prior_rows @ self.basis, prior_rows @ hypers.lift
        self.prior_shift = prior.loc / prior.scale - prior_rows @ hypers.origin
        self.gap_map = np.diff(self.basis[model.cuts], axis=0)
        self._lay_out()

        pulls = [self.cells.totals(weight * rough[0] + score, 0)]
        for k, w in zip(list(self.cells.spans)[1:], weights[1:], strict=True):
            pulls.append(w * rough[k] * (k not in hypers.spreads))  # a spread's is in `hyper`
        centre = -self.standard(np.zeros(self.X.shape[1]), hyper)[~prior.flat]
        self.prior_centre = np.linalg.lstsq(self.prior_map[~prior.flat], centre)[0]
        starts = [self._first_step(np.hstack(weights), np.hstack(pulls), centre), self.prior_centre]
        if len(model.cuts):  # either may have them out of order
            plain = np.zeros(len(self.basis))
            plain[model.cuts] = np.hstack(rough[-len(model.cuts) :])
            plain[model.cuts] += self.offset[self.cells.spans[0]].mean()
            starts.append(np.linalg.lstsq(self.basis, plain)[0])
        effects = np.zeros(len(model.layout.blocks.effects))
        self.start = max(starts, key=lambda gamma: self.log_density(gamma, effects, hyper)), effects

    def _first_step(self, weight: Array, pull: Array, centre: Array) -> Array:
        """That of a GLM fit, with each proper prior as one more row."""
        proper = self.prior_map[~self.model.coefficient_prior.flat]
        root = inverse_root(gram(self.X, weight) + proper.T @ proper)
        gradient = (pull - weight * self.offset) @ self.X + proper.T @ centre
        return np.asarray(root @ (gradient @ root))

    def _lay_out(self) -> None:
        """The matrices that lead to the cells, and the part of those that is known."""
        model, size, width = self.model, sum(self.cells.sizes), self.basis.shape[1]
        what, remedy = "Distinct rows times predictors times coefficients", "Use fewer of one."
        limits.require_within(limits.ARRAY_CELLS, size * width, what, remedy)
        self.X, self.offset = np.empty((size, width)), np.zeros(size)
        for term, cells in zip(model.fixed, self.cells.spans.values(), strict=True):
            span = model.layout.spans(term).coefficients
            np.matmul(term.design, self.basis[span], out=self.X[cells])
            if isinstance(term, Columns):
                known = offset_of(model.terms, term.parameter)
                self.offset[cells] = known + term.X @ self.hypers.origin[span]
        if model.random:
            self.Z = sparse.vstack([model.effects_matrix(name) for name in model.columns], "csr")
            self.Z.resize((size, self.Z.shape[1]))
            self.dense, self.grouped = (
                self.Z[:, : model.n_dense].toarray(),
                self.Z[:, model.n_dense :],
            )

    def given(self, rows: Response) -> "ModeSolver":
        other = copy(self)
        other.model = replace(self.model, response=rows)
        other.cells = Cells(other.model)
        return other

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
        cells, pattern = (
            self._varying(gamma, effects) + self.offset,
            self.model.observations.pattern,
        )
        for (k, span), term in zip(self.cells.spans.items(), self.model.fixed, strict=True):
            eta[k] = eta[k] + (cells[span][pattern] if isinstance(term, Columns) else cells[span])
        return eta

    def log_density(self, gamma: Array, effects: Array, hyper: Array) -> float:
        model, rows = self.model, self.model.observations
        point = self.hypers.point(gamma[None, :0], hyper[None], effects[None])
        with np.errstate(all="ignore"):
            total = model.family.log_kernel(rows, self.eta(gamma, effects, hyper)) @ rows.copies
            total += model.coefficient_prior.log_density(self.standard(gamma, hyper), self.rounding)
            for term in (term for term in model.terms if term.names.scales):
                total += term.log_prior(model.layout.part(point, term))[0]
            if len(self.gap_map):
                total += self.barrier * np.log(self.gap_map @ gamma).sum()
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

    def solve(self, hyper: Array, near: Mode | None = None, tolerance: float = 1e-9) -> Mode:
        gamma, effects = (near.gamma, near.effects) if near else self.start
        model = self.model
        inverses = [triangular_inverse(f[0]) for f in self.hypers.factors(hyper[None])]
        precisions = [inverse.T @ inverse for inverse in inverses]
        value = self.log_density(gamma, effects, hyper)
        tilt: Any = self.tilt(near) if near and self.tilts else 0.0
        pace, last = 1.0, np.zeros(len(self.X) - model.n_patterns)
        is_normal = (model.coefficient_prior.normal | model.coefficient_prior.flat).all()
        takes_one_step = model.family.is_quadratic and len(model.fixed) == 1 and is_normal
        for iteration in range(40 if self.tilts else 300):
            score, weights = self.cells.derivatives(self.eta(gamma, effects, hyper))
            score += tilt
            gradient, precision = self._of_the_prior(gamma, hyper)
            gradient, precision = gradient + self.X.T @ score, precision + weights.gram(self.X)
            groups, effects_map, alone, gain = None, np.zeros((0, len(gamma))), effects, 0.0
            if precisions:
                groups = self._curvature(weights, precisions, tolerance)
                pull = self.Z.T @ score - groups.times(precisions, effects)
                cross = self.Z.T @ weights.times(self.X)
                solved = groups.solve(np.column_stack([pull, cross]))
                alone, effects_map = solved[:, 0], solved[:, 1:]
                gradient, precision = gradient - cross.T @ alone, precision - cross.T @ effects_map
                gain = float(pull @ alone)
            mode = Mode(hyper, gamma, effects, value, precision, weights.own, groups, effects_map)
            step = mode.root @ (gradient @ mode.root)
            gain += gradient @ step
            if not gain > tolerance and (iteration or not self.tilts):
                break
            move = alone - effects_map @ step
            bonus, longest = 0, 1.0
            if len(last) and not model.family.categories:  # for which a step of any length is safe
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
            if takes_one_step and groups and length == 1 and gain * 1e-13 < tolerance:
                return replace(mode, gamma=gamma, effects=effects, log_density=value)
            tilt = self.tilt(mode) if self.tilts else tilt
        return mode

    def _curvature(self, weights: Weights, precisions: list[Array], tolerance: float) -> Curvature:
        count, groups = len(precisions) - len(self.model.groups), None
        if self.model.groups:
            accuracy = 1e-9 if 1e-3 < tolerance < np.inf else 1e-13
            groups = GroupCurvature(self.cells, self.grouped, weights, precisions[count:], accuracy)
        if groups and not count:
            return groups
        return RidgeCurvature(self.cells, self.dense, weights, precisions, groups)

    def _of_the_prior(self, gamma: Array, hyper: Array) -> tuple[Array, Array]:
        """Its gradient and precision."""
        prior, standard = self.model.coefficient_prior, self.standard(gamma, hyper)
        gradient = -self.prior_map.T @ prior.pull(standard, self.rounding)
        precision = gram(self.prior_map, prior.precision(standard, self.rounding))
        if len(self.gap_map):
            slopes = self.barrier * self.gap_map / (self.gap_map @ gamma)[:, None]
            return gradient + slopes.sum(axis=0), precision + slopes.T @ slopes
        return gradient, precision

    def level_map(self, mode: Mode) -> tuple[Array, Array]:
        """How the effects fall as each level rises, and the share of its information they take."""
        count = self.hypers.n_levels
        if not (mode.groups and count):
            return np.zeros((len(mode.effects), count)), np.zeros(count)
        reach = np.repeat(self.hypers.reach[list(self.cells.spans), :count], self.cells.sizes, 0)
        weighted = reach * mode.weight[:, None]
        fall = mode.groups.solve(cross := self.Z.T @ weighted)
        return fall, np.sum(cross * fall, axis=0) / (np.sum(reach * weighted, axis=0) + 1e-300)

    def _varying(self, gamma: Array, effects: Array) -> Array:
        return np.asarray(self.X @ gamma + self.Z @ effects if len(effects) else self.X @ gamma)

    def leverage(self, mode: Mode) -> Array:
        """The share of each distinct row's mean that its own outcomes decide."""
        net = self.X - self.Z @ mode.effects_map if mode.groups else self.X
        variance = np.square(net[: self.model.n_patterns] @ mode.root).sum(axis=1)
        variance += mode.groups.row_variance() if mode.groups else 0
        return np.asarray(np.minimum(mode.weight[: len(variance)] * variance, 1))

    def tilt(self, mode: Mode) -> Array:
        """What integrating out the mean adds to the score of the spread, as in REML.

        Without it, a spread would fall to zero in every small group whose mean can fit its rows.
        """
        family, rows = self.model.family, self.model.observations
        eta, tilt = self.eta(mode.gamma, mode.effects, mode.hyper), np.zeros_like(mode.weight)
        here, there = (
            self.cells.totals(family.derivatives(rows, at, [0])[1][0, 0], 0)
            for at in (eta, moved(eta, 1, STEP))
        )
        fall = np.clip((here - there) / (here + 1e-300) / STEP, -4, 4)
        tilt[self.cells.spans[1]] = self.leverage(mode) * fall / 2
        return tilt

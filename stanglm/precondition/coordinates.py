"""Coordinates in which the posterior is close to standard normal. The change is exact."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from stanglm.common.arrays import Array, triangular_inverse
from stanglm.model.statement import Model
from stanglm.precondition.bend import Bend
from stanglm.precondition.funnel import Funnels
from stanglm.precondition.hypers import Hypers
from stanglm.precondition.lopsided import Tails
from stanglm.precondition.shrink import Shrink
from stanglm.terms.term import Blocks, Point


@dataclass(frozen=True)
class Coordinates:
    """A position (z, t, e) stands for

        hyper = hyper_mode + shift,  shift = hyper_whitening @ (t - stretch * min(t, 0)^2)
        coefficients = mode + bend(whitening @ b) + lift @ shift
        b = drift @ shift + spread(shift) * z

    where `bow` may curve the drift, and for effects that have, term by term, their approximate
    conditional mean and variance. Under a horseshoe the last of b are its coefficients, moved as
    `shrink` says, and the last of e are its local scales.
    """

    hypers: Hypers
    mode: Array
    whitening: Array
    hyper_mode: Array
    hyper_whitening: Array
    stretch: Array  # gives the log of a scale that may be near zero its long tail
    log_volume: float  # of the two whitenings, up to a constant that all modes share
    drift: Array
    bow: Array  # below 1, the drift levels off as a scale falls to zero
    share: Array  # of the variance of each b that grows with each squared scale
    information: list[Array]  # (J, q, q) for each term of random effects
    information_slope: Array  # how the log of each changes with the first hyperparameter
    pull_mode: Array
    pull_map: Array  # how the pull falls as b rises
    pull_lift: Array  # and as each level does
    coupling: sparse.csr_array
    axes: Array  # from the dense effects that the above speak of, to the model's
    bend: Bend
    shrink: Shrink | None = None
    tails: Tails | None = None  # these two change a position before all else
    funnels: Funnels | None = None

    @property
    def model(self) -> Model:
        return self.hypers.model

    @property
    def size(self) -> int:
        return len(self.model.layout.names)

    @property
    def centre(self) -> Point:
        return self.point(np.zeros((1, self.size)))[0]

    @property
    def root(self) -> Array:
        """Of the coefficients' covariance, at given scales."""
        levels = self.hyper_whitening[: self.hypers.n_levels]
        sds = np.ones(len(self.drift))
        if shrink := self.shrink:
            precision = shrink.precision(shrink.local_mode, self.hyper_mode)
            sds[-len(precision) :] = shrink.conditional(precision, 0 * self.hyper_mode)[1]
        return np.hstack([self.whitening * sds, self.hypers.lift @ levels])

    @cached_property
    def log_mass(self) -> float:
        """Of this mode by Laplace's approximation, up to a constant that all modes share."""
        return float(self.log_density(np.zeros((1, self.size)))[0]) + self.log_volume

    @cached_property
    def links(self) -> list[sparse.csr_array]:
        """Each term's rows of `coupling`."""
        return [self.coupling[self.model.layout.spans(term).effects] for term in self.model.random]

    def of_model(self, model: Model) -> "Coordinates":
        """For one with the same parameters and about the same posterior."""
        hypers = copy(self.hypers)
        hypers.model = model
        return replace(self, hypers=hypers)

    def split(self, position: Array) -> tuple[Array, Array, Array]:
        start, stop = len(self.drift), self.model.layout.n_main
        return position[..., :start], position[..., start:stop], position[..., stop:]

    def point(self, position: Array) -> tuple[Point, Array]:
        """The points at these positions, and the log Jacobian up to a constant."""
        position, of_warps = self._warped(position)
        (z, t, e), hypers = self.split(position), self.hypers
        if not t.shape[1]:
            moved, log_jacobian = self.bend.applied(z @ self.whitening.T)
            return Blocks(self.mode + moved, t, t, e), log_jacobian + of_warps
        b, shift, log_jacobian = self.whitened(z, t, e)
        effects = np.zeros_like(e)
        for span, pull, root in self._conditionals(b, shift, effects):
            standard = _multiply(root, pull) + e[:, span].reshape(pull.shape)
            effects[:, span] = _multiply(root.swapaxes(2, 3), standard).reshape(len(z), -1)
            log_jacobian += np.log(np.diagonal(root, axis1=2, axis2=3)).sum(axis=(1, 2))
        effects[:, : len(self.axes)] = effects[:, : len(self.axes)] @ self.axes.T
        if self.shrink:
            count = len(self.shrink.centre)
            effects[:, -count:] = self.shrink.log_locals(e[:, -count:], shift)
        moved, of_bend = self.bend.applied(b @ self.whitening.T)
        moved += self.mode + shift[:, : hypers.n_levels] @ hypers.lift.T
        log_jacobian += of_bend + of_warps
        return hypers.point(moved, self.hyper_mode + shift, effects), log_jacobian

    def position_of(self, point: Point) -> Array:
        """The inverse of `point` without a horseshoe, but for rounding in the coefficients."""
        spread, (b, t) = self._spread(self.hypers.of(point) - self.hyper_mode), self.offsets(point)
        t = 2 * t / (1 + np.sqrt(1 - 4 * self.stretch * np.minimum(t, 0)))
        return self._solved(np.hstack([b / spread, t, point.effects]), point.effects)

    def offsets(self, point: Point) -> tuple[Array, Array]:
        """spread(shift) * z, and t as it is stretched."""
        shift = self.hypers.of(point) - self.hyper_mode
        b = self.unwhitened(self.bend.undone(point.coefficients - self.mode))
        return b - self._drifted(shift), np.linalg.solve(self.hyper_whitening, shift.T).T

    def unwhitened(self, moves: Array) -> Array:
        """b, for these moves of the coefficients."""
        square = np.hstack([self.whitening, self.hypers.lift])
        return np.asarray(np.linalg.solve(square, moves.T)[: len(self.drift)].T)

    def with_effects(self, position: Array, effects: Array) -> Array:
        """The position that has these effects, and the same coefficients and hyperparameters."""
        return self._solved(self._warped(position)[0], effects)

    @property
    def _warps(self) -> list[Tails | Funnels]:
        return [warp for warp in (self.tails, self.funnels) if warp]

    def _warped(self, position: Array) -> tuple[Array, Array]:
        log_jacobian = np.zeros(len(position))
        for warp in self._warps:
            position, own = warp.applied(position)
            log_jacobian += own
        return position, log_jacobian

    def _solved(self, position: Array, effects: Array) -> Array:
        """From one that has been through `_warped`."""
        z, t, e = self.split(moved := position.copy())
        b, shift, _ = self.whitened(z, t, e)
        if count := len(self.axes):
            effects = np.hstack([effects[:, :count] @ self.axes, effects[:, count:]])
        for span, pull, root in self._conditionals(b, shift, effects):
            standard = _multiply(
                triangular_inverse(root).swapaxes(2, 3), effects[:, span].reshape(pull.shape)
            )
            e[:, span] = (standard - _multiply(root, pull)).reshape(len(z), -1)
        for warp in reversed(self._warps):
            moved = warp.undone(moved)
        return moved

    def log_density(self, position: Array) -> Array:
        """Of the posterior in these coordinates: minus infinity where it cannot be computed."""
        with np.errstate(all="ignore"):
            point, log_jacobian = self.point(position)
            total = self.model.log_density(point) + log_jacobian
        return np.where(np.isfinite(total), total, -np.inf)

    def whitened(self, z: Array, t: Array, e: Array) -> tuple[Array, Array, Array]:
        """b, shift and their log Jacobian."""
        growth = -self.stretch * np.minimum(t, 0)
        shift = t * (1 + growth) @ self.hyper_whitening.T
        spread = self._spread(shift)
        log_jacobian = np.log(spread).sum(axis=1) + np.log1p(2 * growth).sum(axis=1)
        b = self._drifted(shift) + spread * z
        if shrink := self.shrink:
            last = slice(-len(shrink.centre), None)
            precision = shrink.precision(
                shrink.log_locals(e[:, last], shift), self.hyper_mode + shift
            )
            mean, sd = shrink.conditional(precision, shift)
            b[:, last] = mean + sd * z[:, last]
            log_jacobian += np.log(sd).sum(axis=1)
        return b, shift, log_jacobian

    def _drifted(self, shift: Array) -> Array:
        bow, moved = self.bow, shift
        if (bow < 1).any():
            moved = np.log(1 - bow + bow * np.exp(2 * shift)) / (2 * bow)
        return np.asarray(moved @ self.drift.T)

    def _spread(self, shift: Array) -> Array:
        spread: Array = np.sqrt(1 + np.expm1(2 * shift) @ self.share.T)
        return spread

    def _conditionals(
        self, b: Array, shift: Array, effects: Array
    ) -> Iterator[tuple[slice, Array, Array]]:
        """For each term, given the effects before it: precision times mean, (points, q, groups),
        and the inverse of the precision's Cholesky factor, (points, groups, q, q)."""
        if not self.information:
            return
        pulls = self.pull_mode - b @ self.pull_map.T
        if levels := self.hypers.n_levels:
            pulls -= shift[:, :levels] @ self.pull_lift.T
        for k, factor in enumerate(self.hypers.factors(self.hyper_mode + shift)):
            term, inverse = self.model.random[k], triangular_inverse(factor)
            span = self.model.layout.spans(term).effects
            weight = np.exp(self.information_slope[k] * shift[:, :1, None])
            pull = pulls[:, span]
            if (links := self.links[k]).nnz:
                pull = pull - (links @ effects[:, : links.shape[1]].T).T
            prior = inverse.swapaxes(1, 2) @ inverse
            root = inverse_cholesky(weight[..., None] * self.information[k] + prior[:, None])
            yield span, weight * pull.reshape(len(b), *term.shape), root


def inverse_cholesky(matrices: Array) -> Array:
    """Of a stack of small matrices. One that is not positive gives NaN, never an error."""
    factor = np.zeros_like(matrices)
    for a in range(matrices.shape[-1]):
        rest = matrices[..., a:, a] - sum(
            factor[..., a:, b] * factor[..., a, b, None] for b in range(a)
        )
        factor[..., a:, a] = rest / np.sqrt(rest[..., :1])
    return triangular_inverse(factor)


def _multiply(matrices: Array, vectors: Array) -> Array:
    product: Array = np.einsum("njab,nbj->naj", matrices, vectors)
    return product

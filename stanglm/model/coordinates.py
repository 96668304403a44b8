"""Coordinates in which the posterior is close to standard normal. The change is exact."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from stanglm.arrays import Array
from stanglm.model.layout import Parameters
from stanglm.model.posterior import Model, triangular_inverse


@dataclass(frozen=True)
class Coordinates:
    """A position (z, t, e), laid out like `Parameters`, stands for

        hyper = hyper_mode + shift,           shift = hyper_whitening @ t
        coefficients = mode + whitening @ b,  b = drift @ shift + spread(shift) * z

    and for effects that have, term by term, their approximate conditional mean and variance.
    """

    model: Model
    mode: Array
    whitening: Array
    eta_mode: Array  # of the distinct rows, without group effects
    hyper_mode: Array
    hyper_whitening: Array
    log_volume: float  # of the two whitenings, up to a constant that all modes share
    drift: Array
    share: Array  # of the variance of each b that grows with each squared scale
    information: list[Array]  # (groups, q, q) for each term
    information_slope: float  # how its log changes with the family's log scale
    pull_mode: Array
    pull_map: Array
    coupling: sparse.csr_array

    @property
    def size(self) -> int:
        return len(self.model.layout.names)

    @property
    def centre(self) -> Parameters:
        return self.parameters(np.zeros((1, self.size)))[0]

    @cached_property
    def log_mass(self) -> float:
        """Of this mode by Laplace's approximation, up to a constant that all modes share."""
        return float(self.log_density(np.zeros((1, self.size)))[0]) + self.log_volume

    def parameters(self, position: Array) -> tuple[Parameters, Array]:
        """The points at these positions, and the log Jacobian up to a constant."""
        z, t, e = self.model.layout.split(position)
        if not t.shape[1]:
            return Parameters(self.mode + z @ self.whitening.T, t, e), np.zeros(len(z))
        b, shift, log_jacobian = self._whitened(z, t)
        effects = np.zeros_like(e)
        for span, pull, root in self._conditionals(b, shift, effects):
            standard = _multiply(root, pull) + e[:, span].reshape(pull.shape)
            effects[:, span] = _multiply(root.swapaxes(2, 3), standard).reshape(len(z), -1)
            log_jacobian += np.log(np.diagonal(root, axis1=2, axis2=3)).sum(axis=(1, 2))
        point = Parameters(self.mode + b @ self.whitening.T, self.hyper_mode + shift, effects)
        return point, log_jacobian

    def position_of(self, point: Parameters) -> Array:
        """The inverse of `parameters`, but for rounding in the coefficients."""
        spread, (b, t) = self._spread(point.hyper - self.hyper_mode), self.offsets(point)
        return self.with_effects(np.hstack([b / spread, t, point.effects]), point.effects)

    def offsets(self, point: Parameters) -> tuple[Array, Array]:
        """spread(shift) * z, and t."""
        shift = point.hyper - self.hyper_mode
        b = np.linalg.solve(self.whitening, (point.coefficients - self.mode).T).T
        return b - shift @ self.drift.T, np.linalg.solve(self.hyper_whitening, shift.T).T

    def with_effects(self, position: Array, effects: Array) -> Array:
        """The position that has these effects, and the same coefficients and hyperparameters."""
        moved = position.copy()
        z, t, e = self.model.layout.split(moved)
        b, shift, _ = self._whitened(z, t)
        for span, pull, root in self._conditionals(b, shift, effects):
            standard = _multiply(
                triangular_inverse(root).swapaxes(2, 3), effects[:, span].reshape(pull.shape)
            )
            e[:, span] = (standard - _multiply(root, pull)).reshape(len(z), -1)
        return moved

    def log_density(self, position: Array) -> Array:
        """Of the posterior in these coordinates: minus infinity where it cannot be computed."""
        with np.errstate(all="ignore"):
            point, log_jacobian = self.parameters(position)
            total = self.model.log_density(point) + log_jacobian
        return np.where(np.isfinite(total), total, -np.inf)

    def _whitened(self, z: Array, t: Array) -> tuple[Array, Array, Array]:
        shift = t @ self.hyper_whitening.T
        spread = self._spread(shift)
        return shift @ self.drift.T + spread * z, shift, np.log(spread).sum(axis=1)

    def _spread(self, shift: Array) -> Array:
        spread: Array = np.sqrt(1 + np.expm1(2 * shift) @ self.share.T)
        return spread

    def _conditionals(
        self, b: Array, shift: Array, effects: Array
    ) -> Iterator[tuple[slice, Array, Array]]:
        """For each term, given the effects before it: precision times mean, (points, q, groups),
        and the inverse of the precision's Cholesky factor, (points, groups, q, q)."""
        model = self.model
        if not self.information:
            return
        weight = np.exp(self.information_slope * shift[:, :1, None])
        pulls = self.pull_mode - b @ self.pull_map.T
        for k, factor in enumerate(model.layout.cholesky_factors(self.hyper_mode + shift)):
            span, inverse = model.design.effect_slices[k], triangular_inverse(factor)
            pull = pulls[:, span] - (self.coupling @ effects.T)[span].T if k else pulls[:, span]
            prior = inverse.swapaxes(1, 2) @ inverse
            root = inverse_cholesky(weight[..., None] * self.information[k] + prior[:, None])
            yield span, weight * pull.reshape(len(b), *model.layout.groupings[k].shape), root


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

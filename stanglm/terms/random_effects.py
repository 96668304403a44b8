"""What the terms share whose effects are normal, with a covariance that is learnt.

The effects are J independent sets of q, stored as q rows of J. The q have an sd each, and
correlations. A subclass gives their names, their prior and their matrix.
"""

from abc import abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse, special

from stanglm.common.arrays import Array, triangular_inverse
from stanglm.terms.term import Blocks, Draws, Point, Term


class RandomEffects(Term):
    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]:
        """q and J."""

    @cached_property
    @abstractmethod
    def matrix(self) -> sparse.csr_array:
        """(rows, q J)."""

    @abstractmethod
    def information(self, weight: Array) -> Array:
        """The (J, q, q) blocks on the diagonal of matrix' diag(weight) matrix."""

    @property
    def lkj_shape(self) -> float:
        return self.prior.rows[-1].numbers.get("eta", 1)

    def factor(self, scales: Array, correlations: Array) -> Array:
        """The Cholesky factor of the covariance, (points, q, q), at unconstrained values."""
        factor, remaining = np.zeros((*scales.shape, scales.shape[1])), np.exp(scales)
        angles = iter(correlations.T)
        for a in range(scales.shape[1]):
            for b, angle in zip(range(a), angles, strict=False):
                factor[:, a, b] = remaining[:, a] * np.tanh(angle)
                remaining[:, a] /= np.cosh(angle)
            factor[:, a, a] = remaining[:, a]
        return factor

    def covariance(self, reported: Point) -> Array:
        sd, (below, beside) = reported.scales, self._pairs
        correlation = np.ones((*sd.shape, sd.shape[1]))
        correlation[:, below, beside] = correlation[:, beside, below] = reported.correlations
        return np.asarray(correlation * sd[:, :, None] * sd[:, None, :])

    def linear(self, point: Point) -> Array:
        return np.asarray((self.matrix @ point.effects.T).T)

    def draws(self, reported: Point) -> Draws:
        effects = np.ascontiguousarray(reported.effects.T)
        return lambda rows, draws: np.asarray(self.matrix[rows] @ effects[:, draws])

    def hyper_log_prior(self, point: Point) -> Any:
        total = self.prior.independent.log_density_of_logs(point.scales)
        return total - 2 * np.log(np.cosh(point.correlations)) @ self._beta_shapes

    def log_lkj(self, covariance: Array) -> Array:
        """The prior density of its correlation matrix."""
        log_determinant = np.linalg.slogdet(covariance)[1]
        log_determinant -= np.log(np.einsum("naa->na", covariance)).sum(axis=1)
        shapes = self._beta_shapes
        log_mass = np.sum((2 * shapes - 1) * np.log(2) + special.betaln(shapes, shapes))
        return np.asarray((self.lkj_shape - 1) * log_determinant.clip(-700) - log_mass)

    def log_prior(self, point: Point) -> Any:
        total = self.log_prior_by_set(point).sum(axis=1)
        return total + self.hyper_log_prior(point)

    def log_prior_by_set(self, point: Point) -> Array:
        """Of the effects alone, (points, J)."""
        factor = self.factor(point.scales, point.correlations)
        standard = triangular_inverse(factor) @ point.effects.reshape(-1, *self.shape)
        log_determinant = np.log(np.diagonal(factor, axis1=1, axis2=2)).sum(axis=1, keepdims=True)
        return np.asarray(-np.einsum("nqj,nqj->nj", standard, standard) / 2 - log_determinant)

    def report(self, point: Point) -> Point:
        factor, effects = self._uncentre @ self.factor(point.scales, point.correlations), point[3]
        if self.shape[0] > 1:
            effects = (self._uncentre @ effects.reshape(len(factor), self.shape[0], -1)).reshape(
                effects.shape
            )
        sd, (below, beside) = np.linalg.norm(factor, axis=2), self._pairs
        unit = factor / sd[:, :, None]
        return Blocks(point[0], sd, (unit[:, below] * unit[:, beside]).sum(axis=2), effects)

    def draw_prior(self, rng: np.random.Generator, count: int) -> Point:
        """With one set of effects, since all have one prior."""
        scales = np.log(self.prior.independent.draw(rng, count, least=0))
        first, second = rng.gamma(self._beta_shapes, size=(2, count, len(self._beta_shapes)))
        angles = np.log(first / second) / 2  # atanh is half the logit
        noise = rng.standard_normal(scales.shape)
        effects = np.einsum("nab,nb->na", self.factor(scales, angles), noise)
        return Blocks(scales[:, :0], scales, angles, effects)

    @cached_property
    def _pairs(self) -> tuple[Array, ...]:
        return np.tril_indices(self.shape[0], -1)

    @cached_property
    def _beta_shapes(self) -> Array:
        """Under LKJ the partial correlations are independent, symmetric betas."""
        return np.asarray(self.lkj_shape + (self.shape[0] - 2 - self._pairs[1]) / 2)

    @cached_property
    def _uncentre(self) -> Array:
        return np.linalg.inv(self.prior.basis)

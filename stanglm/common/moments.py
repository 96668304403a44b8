"""The means and cross-products of a design's columns, in a form that keeps their digits."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from stanglm.common.arrays import Array
from stanglm.common.progress import blocks

ROUNDING = 1e-12  # what is left of a column, relative to its size, when it is a sum of others


@dataclass(frozen=True)
class Moments:
    count: float
    mean: Array
    root: Array  # root.T @ root is the covariance, with n - 1

    @property
    def uncentred_root(self) -> Array:
        """Its cross-product is, but for n - 1, the mean of x x'."""
        return np.vstack([self.mean, self.root])

    @property
    def size(self) -> Array:
        """Each column's root mean square, or 1 for a column of zeros."""
        size = np.linalg.norm(self.uncentred_root, axis=0)
        return np.where(size > 0, size, 1)

    @property
    def sd(self) -> Array:
        sd = np.linalg.norm(self.root, axis=0)
        return np.where(sd > ROUNDING * self.size, sd, 0)

    @property
    def unit(self) -> Array:
        """The sd, or the size of a column that does not vary."""
        return np.where(self.sd > 0, self.sd, self.size)

    @cached_property
    def constant(self) -> Array | None:
        """The weights with which the columns add up to 1, if there are any."""
        if len(constants := np.flatnonzero((self.sd == 0) & (self.mean != 0))):
            first = constants[0]
            return np.where(np.arange(len(self.mean)) == first, 1 / self.mean[first], 0)
        _, singular, right = np.linalg.svd(self.root / self.size)
        steady = right[singular < ROUNDING]
        means = steady @ (self.mean / self.size)
        if np.linalg.norm(means) < 1e-6:
            return None
        weights = means @ steady / (means @ means)
        return np.where(np.abs(weights) > 1e-7, weights / self.size, 0)

    @property
    def pivot(self) -> int | None:
        """The first of the columns that add up to 1."""
        return None if self.constant is None else int(np.flatnonzero(self.constant)[0])

    @classmethod
    def merged(cls, parts: list["Moments"]) -> "Moments":
        """Of the rows of them all."""
        counts, means = np.array([p.count for p in parts]), np.array([p.mean for p in parts])
        between, scale = column_moments(means, counts), max(counts.sum() - 1, 1)
        within = (p.root * np.sqrt(max(p.count - 1, 1) / scale) for p in parts)
        return replace(between, root=triangular_factor(np.vstack([between.root, *within])))

    def reach(self, level: float) -> tuple[Array, float]:
        """The least-squares coefficients for a constant `level`, and the size of what they miss."""
        target, sized = np.r_[level, 0 * self.mean], self.uncentred_root / self.size
        fitted = np.linalg.lstsq(sized, target, rcond=ROUNDING)[0]
        return fitted / self.size, float(np.linalg.norm(target - sized @ fitted))

    def split_directions(self, directions: Array) -> tuple[Array, Array]:
        """Of the span of `directions`: a basis that X makes orthonormal, and one that X annuls."""
        sized = np.linalg.qr(self.size[:, None] * directions)[0] / self.size[:, None]
        _, singular, right = np.linalg.svd(self.uncentred_root @ sized)
        rank = int(np.sum(singular > ROUNDING))
        return sized @ right[:rank].T / singular[:rank], sized @ right[rank:].T


def column_moments(X: Array, weights: Array) -> Moments:
    count = float(weights.sum())
    mean = X[0] + weights @ (X - X[0]) / count  # exact for a constant column
    root = np.zeros((X.shape[1], X.shape[1]))
    for rows in blocks(len(X), X.shape[1], cells=max(100_000, 4 * X.shape[1] ** 2)):
        centred = (X[rows] - mean) * np.sqrt(weights[rows, None] / max(count - 1, 1))
        root = triangular_factor(np.vstack([root, centred]))
    return Moments(count, mean, root)


def triangular_factor(matrix: Array) -> Array:
    """R of the QR decomposition: the same cross-products in as many rows as there are columns."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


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

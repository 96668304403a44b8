"""The posterior curvature of the random effects, handled at a cost linear in rows and groups."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from stanglm.common.arrays import Array, consecutive
from stanglm.formula.parsing import MEAN
from stanglm.precondition.cells import Cells, Weights
from stanglm.terms.groups import Groups
from stanglm.terms.random_effects import RandomEffects
from stanglm.terms.term import of_kind


class Curvature(ABC):
    """Z' W Z plus the prior precision of the effects."""

    def __init__(self, terms: Sequence[RandomEffects], precisions: list[Array]) -> None:
        spans = consecutive(len(term.names.effects) for term in terms)
        self.terms, self.precisions = list(zip(terms, spans, strict=True)), precisions

    @property
    def axes(self) -> Array:
        """Of the dense effects, along which `eliminated` is stated."""
        return np.empty((0, 0))

    def times(self, blocks: list[Array], vectors: Array) -> Array:
        """A block-diagonal matrix, given by term as (q, q) or (groups, q, q), times columns."""
        products = []
        for (g, span), block in zip(self.terms, blocks, strict=True):
            stacked = vectors[span].reshape(*g.shape, -1)
            each = np.broadcast_to(block, (g.shape[1], g.shape[0], g.shape[0]))
            products.append(np.einsum("jab,bjk->ajk", each, stacked).reshape(vectors[span].shape))
        return np.concatenate(products)

    @abstractmethod
    def solve(self, targets: Array) -> Array: ...

    @cached_property
    @abstractmethod
    def eliminated(self) -> tuple[list[Array], sparse.csr_array]:
        """Each term's blocks with the finer terms integrated out, and its links to coarser ones."""

    @property
    def conditional_precisions(self) -> list[Array]:
        return [b + p for b, p in zip(self.eliminated[0], self.precisions, strict=True)]

    @abstractmethod
    def covariances(self) -> list[Array]:
        """(sets, q, q) for each term."""

    @abstractmethod
    def row_variance(self) -> Any:
        """Of the effects in each row's mean."""

    @abstractmethod
    def log_determinant(self) -> float: ...


class GroupCurvature(Curvature):
    def __init__(
        self,
        cells: Cells,
        Z: sparse.csr_array,
        weights: Weights,
        precisions: list[Array],
        accuracy: float,
    ) -> None:
        """A solve leaves the share `accuracy` of its squared residual."""
        self.Z, self.weights, random = Z, weights, of_kind(cells.model.random, Groups)
        super().__init__(random, precisions)
        self.groups, self.accuracy = random, accuracy
        n_apart = len({term.parameter for term in random}) if weights.between is None else 1
        self.is_linked = n_apart < len(random)
        self.own_blocks = [t.information(weights.own[cells.of(t.parameter)]) for t in random]

    @cached_property
    def information(self) -> sparse.csr_array:
        return sparse.csr_array(self.Z.T @ self.weights.times(self.Z))

    def solve(self, targets: Array) -> Array:
        """Conjugate gradients on all columns at once. Nested terms need one step."""
        if not self.is_linked:
            return self.times(self._own_inverses, targets)
        direction = self._nearly_solved(targets)
        solution, residual = np.zeros_like(targets), targets.copy()
        size = start = np.sum(residual * direction, axis=0) + 1e-300
        for _ in range(500):
            image = self.information @ direction + self.times(self.precisions, direction)
            length = size / (np.sum(direction * image, axis=0) + 1e-300)
            solution += length * direction
            residual -= length * image
            improved = self._nearly_solved(residual)
            size, previous = np.sum(residual * improved, axis=0), size + 1e-300
            if (size < self.accuracy * start + 1e-200).all():
                break
            direction = improved + size / previous * direction
        return solution

    def _nearly_solved(self, targets: Array) -> Array:
        """By the factors that `eliminated` stands for."""
        solution = targets.copy()
        for span, variance, link in self._factors[::-1]:
            solution[span] = variance @ solution[span]
            if link.nnz:
                solution -= link.T @ solution[span]
        for span, variance, link in self._factors:
            if link.nnz:
                solution[span] -= variance @ (link @ solution)
        return solution

    @cached_property
    def _factors(self) -> list[tuple[slice, sparse.csr_array, sparse.csr_array]]:
        pairs = zip(self.terms, self.conditional_precisions, strict=True)
        return [
            (span, _by_group(_inverse(own)), self.eliminated[1][span]) for (_, span), own in pairs
        ]

    @cached_property
    def eliminated(self) -> tuple[list[Array], sparse.csr_array]:
        """Exact for nested terms. For crossed ones, links within a term are left out, and so is
        an elimination that would fill the matrix: both only cost the sampler efficiency."""
        size = self.Z.shape[1]
        if not self.is_linked:
            return self.own_blocks, sparse.csr_array((size, size))
        rest, blocks, links = self.information, [], []
        for (g, span), precision in zip(self.terms[::-1], self.precisions[::-1], strict=True):
            q, n_groups = g.shape
            own = rest[span, span]
            link = rest[span, : span.start]
            rest = rest[: span.start, : span.start]
            entries = [
                own.diagonal((b - a) * n_groups)[min(a, b) * n_groups :][:n_groups]
                for a in range(q)
                for b in range(q)
            ]
            values, vectors = np.linalg.eigh(np.stack(entries, axis=1).reshape(n_groups, q, q))
            blocks.append(vectors * np.maximum(values, 0)[:, None, :] @ vectors.swapaxes(1, 2))
            links.append(
                sparse.csr_array((link.data, link.indices, link.indptr), (q * n_groups, size))
            )
            if 0 < np.sum(np.diff(link.indptr) ** 2.0) < 50 * link.nnz:
                variance = _by_group(_inverse(blocks[-1] + precision))
                rest = sparse.csr_array(rest - link.T @ (variance @ link))
        return blocks[::-1], sparse.csr_array(sparse.vstack(links[::-1]))

    def covariances(self) -> list[Array]:
        return [np.linalg.inv(precision) for precision in self.conditional_precisions]

    def row_variance(self) -> Any:
        """With each term's effects given all the others."""
        pairs = zip(self.groups, self._own_inverses, strict=True)
        return sum(term.variance(each) for term, each in pairs if term.parameter == MEAN)

    @cached_property
    def _own_inverses(self) -> list[Array]:
        return [_inverse(b + p) for b, p in zip(self.own_blocks, self.precisions, strict=True)]

    def log_determinant(self) -> float:
        return sum(float(np.linalg.slogdet(each)[1].sum()) for each in self.conditional_precisions)


def _inverse(blocks: Array) -> Array:
    return 1 / blocks if blocks.shape[-1] == 1 else np.linalg.inv(blocks)


def _by_group(blocks: Array) -> sparse.csr_array:
    """From (groups, q, q) to a matrix on a term's effects."""
    n_groups, q, _ = blocks.shape
    place = np.arange(q * n_groups).reshape(q, n_groups).T
    where = np.repeat(place, q, axis=1).ravel(), np.tile(place, q).ravel()
    return sparse.csr_array((blocks.ravel(), where))

"""The posterior curvature of dense effects, such as a smooth's, with any groups integrated out."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse

from stanglm.common.arrays import Array
from stanglm.common.moments import inverse_root
from stanglm.formula.parsing import MEAN
from stanglm.precondition.cells import Cells, Weights
from stanglm.precondition.group_curvature import Curvature, GroupCurvature


class RidgeCurvature(Curvature):
    def __init__(
        self,
        cells: Cells,
        X: Array,
        weights: Weights,
        precisions: list[Array],
        groups: GroupCurvature | None,
    ) -> None:
        super().__init__(cells.model.random, precisions)
        self.of_mean, self.groups, self.size = X[cells.of(MEAN)], groups, X.shape[1]
        self.spans = [span for _, span in self.terms if span.start < self.size]
        self.prior = np.repeat(
            np.ravel(precisions[: len(self.spans)]), [s.stop - s.start for s in self.spans]
        )
        self.information = weights.gram(X)
        if groups:
            cross = groups.Z.T @ weights.times(X)
            self.fall = groups.solve(cross)  # of the groups' effects, as these rise
            self.information -= cross.T @ self.fall
        precision = self.information + np.diag(self.prior)
        try:
            self.root = linalg.lapack.dtrtri(np.linalg.cholesky(precision).T)[0]
        except np.linalg.LinAlgError:  # rounding has left it short of positive
            self.root = inverse_root(precision)

    def solve(self, targets: Array) -> Array:
        own, rest = np.split(targets, [self.size])
        if not self.groups:
            return np.asarray(self.root @ (self.root.T @ own))
        own = self.root @ (self.root.T @ (own - self.fall.T @ rest))
        return np.vstack([own, self.groups.solve(rest) - self.fall @ own])

    @cached_property
    def _turned(self) -> tuple[list[Array], Array, Array]:
        """Each ridge is turned so that its block is diagonal, and so exact at any sd of its own."""
        rest, links = self.information, np.zeros_like(self.information)
        blocks, axes = list[Array](), list[Array]()
        for span in self.spans[::-1]:
            values, vectors = np.linalg.eigh(rest[span, span])
            links[span, : span.start] = link = vectors.T @ rest[span, : span.start]
            values = np.maximum(values, 0)
            rest = rest[: span.start, : span.start] - link.T / (values + self.prior[span]) @ link
            blocks, axes = [values[:, None, None], *blocks], [vectors, *axes]
        return blocks, links, linalg.block_diag(*axes)

    @property
    def axes(self) -> Array:
        return self._turned[2]

    @cached_property
    def eliminated(self) -> tuple[list[Array], sparse.csr_array]:
        blocks, links, _ = self._turned
        if not (groups := self.groups):
            return blocks, sparse.csr_array(links @ self.axes)
        own, coupling = groups.eliminated
        to_ridges = groups.times(groups.conditional_precisions, self.fall) + coupling @ self.fall
        rows = [[links @ self.axes, None], [to_ridges @ self.axes, coupling]]
        return blocks + own, sparse.block_array(rows, format="csr")

    def covariances(self) -> list[Array]:
        variances = np.square(self.root).sum(axis=1)[:, None, None]
        return [variances[s] for s in self.spans] + (
            self.groups.covariances() if self.groups else []
        )

    def row_variance(self) -> Any:
        if not self.groups:
            return np.square(self.of_mean @ self.root).sum(axis=1)
        net = self.of_mean - self.groups.Z[: len(self.of_mean)] @ self.fall
        return np.square(net @ self.root).sum(axis=1) + self.groups.row_variance()

    def log_determinant(self) -> float:
        of_groups = self.groups.log_determinant() if self.groups else 0
        return of_groups - 2 * float(np.linalg.slogdet(self.root)[1])

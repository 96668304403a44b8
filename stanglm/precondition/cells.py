"""The predictors that Newton's method moves, laid end to end.

One with a formula has a cell for each distinct row, and a scalar has one cell.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from stanglm.common.arrays import Array, consecutive
from stanglm.common.moments import gram
from stanglm.families.family import Eta
from stanglm.model.statement import Model


class Weights(NamedTuple):
    """Minus the log-likelihood's curvature in the cells: its diagonal, and the rest."""

    own: Array
    between: sparse.csr_array | None = None

    def times(self, matrix: Any) -> Any:
        product = (
            sparse.diags_array(self.own) @ matrix
            if sparse.issparse(matrix)
            else self.own[:, None] * matrix
        )
        return product if self.between is None else product + self.between @ matrix

    def gram(self, X: Array) -> Array:
        return gram(X, self.own) if self.between is None else X.T @ self.times(X)


class Cells:
    def __init__(self, model: Model) -> None:
        self.model, self.sizes = model, [len(term.design) for term in model.fixed]
        places = (model.family.place(term.parameter) for term in model.fixed)
        self.spans = dict(zip(places, consecutive(self.sizes), strict=True))  # by place in eta

    def of(self, parameter: str) -> slice:
        return self.spans[self.model.family.place(parameter)]

    def totals(self, values: Array, *places: int) -> Array:
        """Over the observations in each cell of the longest of these predictors."""
        rows = self.model.observations
        if (size := max(self.spans[k].stop - self.spans[k].start for k in places)) == 1:
            return np.array([np.sum(rows.copies * values)])
        return rows.totals(values, size)

    def derivatives(self, eta: Eta) -> tuple[Array, Weights]:
        model = self.model
        scores, weights = model.family.derivatives(model.observations, eta, list(self.spans))
        score = np.concatenate([self.totals(scores[k], k) for k in self.spans])
        own = np.concatenate([self.totals(weights[k, k], k) for k in self.spans])
        entries = [
            np.broadcast_arrays(
                self.totals(values, a, b), np.r_[self.spans[a]], np.r_[self.spans[b]]
            )
            for (a, b), values in weights.items()
            if a != b
        ]
        if not entries:
            return score, Weights(own)
        values, first, second = map(np.concatenate, zip(*entries, strict=True))
        both = np.r_[values, values], (np.r_[first, second], np.r_[second, first])
        return score, Weights(own, sparse.csr_array(both, shape=(len(own), len(own))))

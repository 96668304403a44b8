"""Counts that are Poisson at a rate with a gamma distribution."""

from typing import Any

import numpy as np
from scipy import special

from stanglm.common.arrays import Array, distinct_rows
from stanglm.families.family import DISPERSION, Eta, sums_by_cell
from stanglm.families.poisson import Poisson
from stanglm.formula.observations import Response


class NegativeBinomial(Poisson):
    name = "negative_binomial"
    further = (DISPERSION,)

    def log_kernel(self, rows: Response, eta: Eta) -> Any:
        y, size = rows.y, np.exp(-eta[1])
        # log(Gamma(y + size) / Gamma(size) / size^y), by Stirling's series near the Poisson limit.
        counts, place = np.unique(y, return_inverse=True) if size.shape[-1] == 1 else (y, np.s_[:])
        total = counts + size
        exact = special.gammaln(total) - special.gammaln(size) + counts * eta[1]
        series = (total - 0.5) * np.log1p(counts / size) - counts + (1 / total - 1 / size) / 12
        rising = np.where(size > 1000, series, exact)
        return rising[..., place] + y * eta[0] - (y + size) * np.log1p(np.exp(eta[0]) / size)

    def mean_derivatives(self, rows: Response, eta: Eta) -> tuple[Array, Array]:
        mean, dispersion = map(np.exp, eta)
        excess = 1 + dispersion * mean
        return (rows.y - mean) / excess, mean / excess * (1 + dispersion * rows.y) / excess

    def variance(self, eta: Eta) -> Any:
        return np.exp(eta[0]) + np.exp(2 * eta[0] + eta[1])

    def tally(self, rows: Response, cell: Array) -> Array:
        """How often each count occurs in each cell, then minus all of those at a count of 0."""
        first, place = distinct_rows([cell, rows.y], len(rows))
        often = np.column_stack([cell[first], np.bincount(place, rows.copies), rows.y[first]])
        return np.vstack([often, sums_by_cell(rows, cell, 0 * rows.y) * [1, -1, 0]])

    def maximum_likelihood(self, sm: Any, y: Any, X: Any, offset: Array, copies: Array) -> Any:
        from stanglm.families._weighted_counts import add_dispersion

        poisson = super().maximum_likelihood(sm, y, X, offset, copies)
        return add_dispersion(self, poisson, y, X, offset, copies)

    def _rate(self, rng: np.random.Generator, eta: Eta) -> Any:
        return rng.gamma(np.exp(-eta[1]), np.exp(eta[0] + eta[1]))

"""Counts that are Poisson at a rate with a gamma distribution."""

from typing import Any

import numpy as np
from scipy import special

from stanglm.common.arrays import Array, distinct_rows
from stanglm.families.family import DISPERSION, Eta
from stanglm.families.numerics import beta_tails, log_rising, softplus
from stanglm.families.poisson import Poisson
from stanglm.families.stan_rows import StanRows, pooled, sums_by_cell
from stanglm.formula.observations import Response


class NegativeBinomial(Poisson):
    name = "negative_binomial"
    further = (DISPERSION._replace(is_loose=True),)

    def log_kernel(self, rows: Response, eta: Eta) -> Any:
        y, size = rows.y, np.exp(-eta[1])
        counts, place = np.unique(y, return_inverse=True) if size.shape[-1] == 1 else (y, np.s_[:])
        rising = log_rising(size, counts)[..., place]
        return rising + y * eta[0] - (y + size) * np.log1p(np.exp(eta[0]) / size)

    def log_tails(self, rows: Response, eta: Eta) -> tuple[Any, Any]:
        odds = eta[0] + eta[1]
        return beta_tails(np.exp(-eta[1]), rows.y + 1, special.expit(-odds), special.expit(odds))

    def log_zero(self, eta: Eta) -> Any:
        return -np.exp(-eta[1]) * softplus(eta[0] + eta[1])

    def mean_derivatives(self, rows: Response, eta: Eta) -> tuple[Array, Array]:
        mean, dispersion = map(np.exp, eta)
        excess = 1 + dispersion * mean
        return (rows.y - mean) / excess, mean / excess * (1 + dispersion * rows.y) / excess

    def variance(self, eta: Eta, trials: Any = 1) -> Any:
        return np.exp(eta[0]) + np.exp(2 * eta[0] + eta[1])

    def compress(self, rows: Response, varies: bool) -> StanRows:
        """The tally is how often each count occurs in each cell, then minus all those at 0."""
        pool, place = pooled(rows, rows.y)
        first, kind = distinct_rows([cell := place * varies, rows.y], len(rows))
        often = np.column_stack([cell[first], np.bincount(kind, rows.copies), rows.y[first]])
        balance = sums_by_cell(rows, cell, 0 * rows.y) * [1, -1, 0]
        return pool._replace(tally=np.vstack([often, balance]))

    def maximum_likelihood(self, sm: Any, y: Any, X: Any, offset: Array, copies: Array) -> Any:
        from stanglm.families._weighted_counts import add_dispersion

        poisson = super().maximum_likelihood(sm, y, X, offset, copies)
        return add_dispersion(self, poisson, y, X, offset, copies)

    def _jump(self, rng: np.random.Generator, eta: Eta) -> Any:
        return rng.logseries(special.expit(eta[0] + eta[1]).clip(max=1 - 1e-16))

    def _rate(self, rng: np.random.Generator, eta: Eta) -> Any:
        return rng.gamma(np.exp(-eta[1]), np.exp(eta[0] + eta[1]))

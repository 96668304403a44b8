"""Each row left out in turn, by importance sampling."""

import contextlib
from collections.abc import Iterator

import numpy as np
from arviz_stats.base import array_stats

from stanglm.common.arrays import Array
from stanglm.common.settings import generator
from stanglm.formula.observations import Response
from stanglm.results.checking.held_out import HeldOut
from stanglm.results.posterior import Posterior


class LeftOut:
    """For the fit's distinct `rows`, on behalf of the user's `call`."""

    def __init__(self, posterior: Posterior, rows: Response, call: str) -> None:
        posterior.require_data(call)
        posterior.require_draws(call)
        self.rows, self.scorer = rows, HeldOut(posterior.model, posterior.flat, rows, True)
        self.unseen = self.scorer.unseen(rows)

    def alone(self, span: slice) -> Iterator[tuple[int, Response, Array]]:
        """The rows that alone inform a group effect: their place in the span, and `unseen`."""
        for i in np.flatnonzero((self.unseen[:, span] >= 0).any(axis=0)):
            one = slice(span.start + i, span.start + i + 1)
            yield int(i), self.rows.take(one), self.unseen[:, one]

    def blocks(self) -> Iterator[tuple[slice, Array]]:
        """The log-likelihood, (rows, draws), with those effects integrated."""
        predictor = self.scorer.predictor
        rng = generator(0, "integration")  # one row takes a quadrature, which draws nothing
        for span in predictor.blocks(len(self.rows), "Leaving out"):
            log_likelihood = np.ascontiguousarray(predictor.log_likelihood(self.rows.take(span)))
            for i, row, unseen in self.alone(span):
                log_likelihood[i] = self.scorer.log_likelihood(row, unseen, rng)
            yield span, log_likelihood


def smoothed_weights(log_likelihood: Array) -> tuple[Array, Array]:
    """ArviZ's PSIS. Weights that are all but equal have no tail to fit, and are left alone.

    So are those whose tail cannot be fitted, and their k is infinite.
    """
    log_weights, pareto_k = -log_likelihood, np.zeros(len(log_likelihood))
    with np.errstate(all="ignore"):
        for row in np.flatnonzero(np.ptp(log_likelihood, axis=1) > 1e-6):
            pareto_k[row] = np.inf
            with contextlib.suppress(ValueError):  # the largest weights are ties
                smoothed, k = array_stats.psislw(log_likelihood[row])
                if np.isfinite(k) and np.isfinite(smoothed).all():
                    log_weights[row], pareto_k[row] = smoothed, k
    return log_weights, pareto_k

"""Each row left out in turn, by importance sampling."""

from collections.abc import Callable, Iterator

import numpy as np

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

    def each(self, work: Callable[[slice, Array], Array]) -> Array:
        """The (figures, rows) that `work` makes of each block's log-likelihood, (rows, draws), in
        which those effects are integrated."""
        predictor = self.scorer.predictor
        rng = generator(0, "integration")  # one row takes a quadrature, which draws nothing

        def block(span: slice) -> Array:
            log_likelihood = np.ascontiguousarray(predictor.log_likelihood(self.rows.take(span)))
            for i, row, unseen in self.alone(span):
                log_likelihood[i] = self.scorer.log_likelihood(row, unseen, rng)
            return work(span, log_likelihood)

        return np.hstack(
            [part for _, part in predictor.mapped(block, len(self.rows), "Leaving out")]
        )

"""The Kaplan-Meier curve, and simulated times censored as the real ones were."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stanglm.common.arrays import Array
from stanglm.formula.observations import Response
from stanglm.results.posterior import Posterior


class Steps(NamedTuple):
    times: Array
    lasting: Array  # the chance of lasting beyond each

    def at(self, times: Array) -> Array:
        return np.asarray(np.r_[1, self.lasting][np.searchsorted(self.times, times, "right")])


def kaplan_meier(y: Array, seen: Array, copies: Array) -> Steps:
    order = np.lexsort([~seen, y])  # a row that is censored at a time was still at risk then
    at_risk = copies[order][::-1].cumsum()[::-1]
    return Steps(y[order], np.cumprod(1 - (copies * seen)[order] / at_risk))


def recorder(
    posterior: Posterior, rows: Response
) -> Callable[[Array, np.random.Generator], Response]:
    """From simulated outcomes, (replicates, rows), to what would have been recorded of them.

    A censored row keeps its end of follow-up. A row that was seen draws a later one from the curve
    of the censoring times.
    """
    if posterior.design.options.event is None:
        return lambda y, rng: replace(rows, y=y)
    is_cut = rows.censored > 0
    following = kaplan_meier(rows.y, is_cut, rows.copies)
    still = following.at(np.nextafter(rows.y, 0))

    def record(y: Array, rng: np.random.Generator) -> Response:
        place = np.searchsorted(-following.lasting, -still * rng.random(y.shape))
        end = np.where(is_cut, rows.y, np.r_[following.times, np.inf][place])
        return replace(rows, y=np.minimum(y, end), censored=1.0 * (y > end))

    return record

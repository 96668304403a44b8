"""Where each outcome falls in its prediction from the other rows, as a standard normal score."""

from functools import lru_cache

import numpy as np
import pandas as pd
from scipy import special, stats

from stanglm import limits
from stanglm.common.arrays import Array, consecutive
from stanglm.common.settings import generator
from stanglm.errors import SamplingWarning, warn
from stanglm.families.family import Eta, Family
from stanglm.families.numerics import log1m_exp
from stanglm.formula.observations import Response
from stanglm.results.checking.held_out import HeldOut
from stanglm.results.checking.left_out import LeftOut
from stanglm.results.checking.pareto import smoothed
from stanglm.results.posterior import Posterior

CELLS, FEWEST_DRAWS = 2_000_000, 400  # many rows make do with some of the draws
EVEN = 0.5  # the effective share of the draws, above which weights need no smoothing
FAR = 38.5  # the score of the least chance that a float holds
WIDE = stats.t(3)


def residuals(posterior: Posterior, seed: int) -> "pd.Series[float]":
    """One for each copy of a row."""
    posterior.require_rows("residuals()")
    given, family = posterior.design.response, posterior.model.family
    limits.require_within(
        limits.ARRAY_CELLS // 20, given.copies.sum(), "The number of residuals", "Use check()."
    )
    (rows, place), copies = given.merged(), given.copies.astype(int)
    up_to, above, own = _chances(posterior.thinned(max(FEWEST_DRAWS, CELLS // len(rows))), rows)
    # An outcome that has a chance of its own takes a random place within it.
    is_cut = rows.censored > 0
    up_to[is_cut], above[is_cut] = 0, -np.inf
    own[~family.is_mass(rows)] = -np.inf
    place, rng = place.repeat(copies), generator(seed, "residuals")
    part = own[place] - rng.standard_exponential(len(place))
    with np.errstate(invalid="ignore"):
        lower = up_to[place] + log1m_exp(np.fmin(part - up_to[place], -1e-12))
    upper = np.logaddexp(above[place], part)
    scores = np.where(lower < upper, special.ndtri_exp(lower), -special.ndtri_exp(upper))
    index = posterior.design.frame.index.repeat(copies)
    return pd.Series(scores.clip(-FAR, FAR), index=index, name="residual")


@np.errstate(all="ignore")
def _chances(posterior: Posterior, rows: Response) -> Array:
    """Given the other rows, the log chances of up to y, of above y, and of the row as it is."""
    left_out, family = LeftOut(posterior, rows, "residuals()"), posterior.model.family

    def block(span: slice, log_likelihood: Array) -> Array:
        part, least = rows.take(span), log_likelihood.min(axis=1, keepdims=True)
        weights, pareto_k = np.exp(np.fmin(least - log_likelihood, 0)), np.zeros(len(part))
        uneven = EVEN * weights.shape[1] * np.square(weights).sum(axis=1) > weights.sum(axis=1) ** 2
        weights[uneven], pareto_k[uneven] = smoothed(weights[uneven])
        each = _three(family, part, left_out.scorer.predictor.eta(part.pattern))
        for i, row, unseen in left_out.alone(span):
            each[..., [i]] = _over_the_population(left_out.scorer, row, unseen)
        return np.vstack([np.einsum("ksn,ns->kn", each, weights), pareto_k])

    found, (pareto_k,) = np.split(left_out.each(block), [3])
    if (unsure := rows.copies @ (pareto_k > 0.7)) > 0.1 * rows.copies.sum():
        warn(
            f"{unsure:,.0f} of {rows.copies.sum():,.0f} rows each sway the fit too far to be left "
            "out by weighting (Pareto k above 0.7), so their residuals are too near zero.",
            SamplingWarning,
        )
    return np.asarray(np.log(found / found[:2].sum(axis=0)))


def _three(family: Family, rows: Response, eta: Eta) -> Array:
    """Those chances in each draw: (3, draws, rows)."""
    logs = *family.log_tails(rows, eta), family.log_likelihood(rows, eta)
    return np.asarray(np.exp(np.broadcast_arrays(*logs)))


def _over_the_population(scorer: HeldOut, row: Response, unseen: Array) -> Array:
    """The same at one value of the unseen effects in each draw, times that value's weight."""
    integrands = list(scorer.integrands(row, unseen))
    effects, weights = _spread(len(scorer.values), 1 + integrands[0].outer.shape[2])
    pairs = zip(integrands, consecutive(len(each.eta) for each in integrands), strict=True)
    parts = [_three(each.family, row, each.predictors(effects[span])) for each, span in pairs]
    return np.asarray(np.hstack(parts) * weights[:, None])


@lru_cache(maxsize=4)
def _spread(count: int, size: int) -> tuple[Array, Array]:
    """Standard normal points and weights, from a wide law so that some reach an outlying row."""
    even = np.tile(WIDE.ppf((np.arange(count) + 0.5) / count), (size, 1))
    points = generator(0, "population").permuted(even, axis=1).T
    return points, np.prod(stats.norm.pdf(points) / WIDE.pdf(points), axis=1)

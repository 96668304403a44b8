"""Pareto smoothing of importance weights, for many rows at once.

It gives what ArviZ's does with a relative efficiency of 1, in a tenth of the time.
"""

import math

import numpy as np
from scipy import special

from stanglm.common.arrays import Array

EQUAL = 1e-6  # the range of log weights that have no tail to fit


def tail_length(n_draws: int) -> int:
    return int(3 * math.sqrt(n_draws)) if n_draws > 225 else n_draws // 5


@np.errstate(all="ignore")
def smoothed_tail(largest: Array) -> tuple[Array, Array]:
    """From each row's largest weights in order, the last being 1: new values for all but the first,
    and the shape k. A tail that cannot be fitted is left as it is, with an infinite k.

    The fit is that of Zhang and Stephens (2009), with a weak prior on k.
    """
    cutoff, tail = largest[:, :1], largest[:, 1:]
    excess, count = tail - cutoff, tail.shape[1]
    size = 30 + int(math.sqrt(count))
    grid = 1 - np.sqrt(size / (np.arange(size) + 0.5))
    rates = grid / (3 * excess[:, [int(count / 4 + 0.5) - 1]]) + 1 / excess[:, -1:]
    terms = -rates[:, :, None] * excess[:, None]
    shapes = np.log1p(terms, out=terms).mean(axis=2)
    profile = special.softmax(count * (np.log(-rates / shapes) - shapes - 1), axis=1)
    rate = np.sum(profile * rates, axis=1, keepdims=True)
    shape = np.log1p(-rate * excess).mean(axis=1, keepdims=True)
    k, hazards = (count * shape + 5) / (count + 10), -np.log1p(-(np.arange(count) + 0.5) / count)
    fitted = np.minimum(cutoff - shape / rate * np.expm1(k * hazards) / k, 1)
    is_fitted = np.isfinite(fitted).all(axis=1, keepdims=True) & (tail[:, :1] > 0)
    return np.where(is_fitted, fitted, tail), np.where(is_fitted, k, np.inf)[:, 0]


@np.errstate(all="ignore")
def left_out_density(log_likelihood: Array) -> tuple[Array, Array]:
    """Of (rows, draws): the log of each row's likelihood under its smoothed weights, and k."""
    least, n_draws = log_likelihood.min(axis=1), log_likelihood.shape[1]
    weights, start = np.subtract(least[:, None], log_likelihood), n_draws - tail_length(n_draws)
    np.exp(weights, out=weights).partition(start - 1, axis=1)
    largest = np.sort(weights[:, start - 1 :], axis=1)
    tail, k = smoothed_tail(largest)
    is_even = weights[:, :start].min(axis=1) > 1 - EQUAL
    tail[is_even], k[is_even] = largest[is_even, 1:], 0
    # A weight that is not smoothed cancels its own likelihood.
    above = start + np.where(tail > 0, tail / largest[:, 1:], 1).sum(axis=1)
    return least + np.log(above / (weights[:, :start].sum(axis=1) + tail.sum(axis=1))), k


def smoothed(weights: Array) -> tuple[Array, Array]:
    """Of (rows, draws), each row's greatest being 1: the smoothed weights, and k."""
    order = np.argsort(weights, axis=1)[:, -tail_length(weights.shape[1]) - 1 :]
    (tail, k), found = smoothed_tail(np.take_along_axis(weights, order, axis=1)), weights.copy()
    np.put_along_axis(found, order[:, 1:], tail, axis=1)
    return found, k

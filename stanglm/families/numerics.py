"""Functions of probabilities that keep their digits in the far tails, and normal quadrature."""

from typing import Any

import numpy as np
from scipy import special

from stanglm.common.arrays import Array


def softplus(x: Array) -> Any:
    """log(1 + e^x), several times faster than numpy.logaddexp."""
    result = np.abs(x)
    np.log1p(np.exp(np.negative(result, out=result), out=result), out=result)
    result += np.maximum(x, 0)
    return result


@np.errstate(divide="ignore", invalid="ignore")
def log1m_exp(x: Array) -> Any:
    """log(1 - e^x)."""
    return np.where(x > -1, np.log(-np.expm1(x)), np.log1p(-np.exp(x)))


def log_rising(size: Array, count: Array) -> Any:
    """log(Gamma(size + count) / Gamma(size) / size^count), by Stirling's series at a large size."""
    total = count + size
    exact = special.gammaln(total) - special.gammaln(size) - count * np.log(size)
    if not (size > 1000).any():
        return exact
    series = (total - 0.5) * np.log1p(count / size) - count + (1 / total - 1 / size) / 12
    return np.where(size > 1000, series, exact)


@np.errstate(divide="ignore")
def log_pair(lower: Array, upper: Array) -> tuple[Any, Any]:
    """The logs of two chances that add up to 1, each found from the smaller."""
    smaller = np.minimum(lower, upper)
    pair = np.log(smaller), np.log1p(-smaller)
    return np.where(lower < upper, *pair), np.where(lower < upper, *pair[::-1])


def beta_tails(a: Array, b: Array, x: Array, rest: Array) -> tuple[Any, Any]:
    """Of Beta(a, b), as logs. `rest` is 1 - x."""
    return _with_upper(special.betainc(a, b, x), special.betainc, b, a, rest)


def _with_upper(lower: Array, upper_at: Any, *arguments: Array) -> tuple[Any, Any]:
    """The upper tail is computed only where a subtraction would lose its digits."""
    upper, far = np.asarray(1 - lower), lower > 0.99
    upper[far] = upper_at(*(each[far] for each in np.broadcast_arrays(*arguments)))
    return log_pair(lower, upper)


@np.errstate(all="ignore")
def gamma_tails(shape: Array, x: Array) -> tuple[Any, Any]:
    """Of Gamma(shape, 1), as logs. Where one underflows, its series takes over."""
    lower, upper = _with_upper(special.gammainc(shape, x), special.gammaincc, shape, x)
    if np.isfinite(lower + upper).all():
        return lower, upper
    front, gap = shape * np.log(x) - x - special.gammaln(shape), x + 1 - shape
    return (
        np.where(lower > -700, lower, front - np.log(shape - shape * x / (shape + 1))),
        np.where(upper > -700, upper, front - np.log(gap + (shape - 1) / (gap + 2))),
    )


def normal_nodes(sd: float) -> tuple[Array, Array]:
    """Standard normal nodes and weights, for a function that turns within a unit of sd * node.

    It is the trapezoid rule, which converges geometrically for so smooth an integrand.
    """
    step = 0.7 / np.clip(sd, 1, 20)
    half = np.arange(step / 2, 5.5 + min(sd, 6), step)
    nodes = np.r_[-half, half]
    return nodes, special.softmax(-(nodes**2) / 2)

"""The columns of a smooth, whose coefficients are independent under its penalty.

The penalty is the integral of the squared second derivatives. As a prior, it makes the curve a
Gaussian process with the generalised covariance r^3, or r^2 log r on a plane. The columns are its
leading components at some of the data's points, as in the thin plate regression splines of Wood
(2003). On a circle they are sines and cosines.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial import distance

from stanglm.common.arrays import Array, distinct_rows
from stanglm.common.progress import blocks
from stanglm.errors import InputError
from stanglm.formula.smooth_terms import SmoothTerm

SIZES = 30, 60  # the default k of a curve and of a surface
FEWEST_VALUES = 4
FEWEST_KNOTS = 129
CANDIDATES = 5000  # for knots
REMOTEST = 300  # times the range of the middle 90% of values, past which rounding takes over


class Basis(NamedTuple):
    """Plain numbers, so that a saved fit holds them. The smooth uses the first `size` columns, and
    the rest tell whether more would matter."""

    origin: Array
    unit: Array
    knots: Array  # none for a cycle
    transform: Array  # from the features to the columns
    size: Array
    k: Array

    def columns(self, points: Array, which: slice) -> Array:
        transform = self.transform[:, which]
        parts = (self.features(points[rows]) @ transform for rows in self._blocks(points))
        return np.vstack([*parts])

    def features(self, points: Array) -> Array:
        """The unpenalised ones, then those of the process."""
        x, ones = (points - self.origin) / self.unit, np.ones((len(points), 1))
        if not len(self.knots):
            angles = 2 * np.pi * (x % 1) * np.arange(1, len(self.transform) // 2 + 1)
            waves = np.stack([np.cos(angles), np.sin(angles)], axis=2)
            return np.hstack([ones, waves.reshape(len(x), -1)])
        return np.hstack([ones, x, _covariance(x, self.knots)])

    def made_orthogonal(self, points: Array, weights: Array) -> "Basis":
        """To the unpenalised features, over the fitted rows."""
        count, transform = 1 + points.shape[1] * bool(len(self.knots)), self.transform.copy()
        products = np.zeros((count, len(transform)))
        for rows in self._blocks(points):
            features = self.features(points[rows])
            products += features[:, :count].T * weights[rows] @ features
        transform[:count] -= np.linalg.lstsq(products[:, :count], products @ transform)[0]
        return self._replace(transform=transform)

    def _blocks(self, points: Array) -> list[slice]:
        return list(blocks(len(points), len(self.transform), cells=100_000))


def learn_basis(smooth: SmoothTerm, points: Array, weights: Array) -> Basis:
    period = smooth.period
    values = [np.unique((x / period).round(9) % 1 if period else x) for x in points.T]
    for axis, own in zip(smooth.along, values, strict=True):
        if len(own) < FEWEST_VALUES:
            raise InputError(
                f"{smooth.curve} needs at least {FEWEST_VALUES} distinct values of {axis.code!r}"
                f"{' within the period' * bool(period)}, and there are {len(own)}. Write "
                f"C({axis.code}) for a level at each."
            )
    # A curve that could pass through all its points would let a sigma fall to zero on tied rows.
    distinct = len(distinct_rows(points.T, len(points))[0]) if len(values) > 1 else len(values[0])
    k = smooth.k or min(SIZES[len(values) - 1], max(12, 2 * distinct // 3))
    basis = _cycle(period, k, points, distinct) if period else _plate(smooth, k, points, values)
    return basis.made_orthogonal(points, weights)


def _cycle(period: float, k: int, points: Array, distinct: int) -> Basis:
    """Whole pairs of a cosine and a sine, so that the phase makes no difference."""
    pairs = np.arange(1, min(max(k, 30), distinct // 2) + 1)
    sds = pairs.repeat(2) ** -2.0 * np.sqrt(90) / np.pi**2  # the sum of j^-4 is pi^4 / 90
    transform, size = np.vstack([0 * sds, np.diag(sds)]), 2 * min(k // 2, len(pairs))
    return Basis(
        points.min(axis=0), np.array(period), points[:0], transform, np.array(size), np.array(k)
    )


def _plate(smooth: SmoothTerm, k: int, points: Array, values: list[Array]) -> Basis:
    low, origin, high = np.transpose([np.quantile(own, [0.05, 0.5, 0.95]) for own in values])
    knots = (_spread_points(points, max(FEWEST_KNOTS, 3 * k)) - origin) / (high - low)
    if (np.abs(points - origin) > REMOTEST * (high - low)).any():
        raise InputError(
            f"{smooth.curve} has values far beyond the rest. Correct or drop those rows, or smooth "
            "a transform, as in s(log(x))."
        )
    kernel, unpenalised = _covariance(knots, knots), 1 + knots.shape[1]
    variances, components = np.linalg.eigh(_off_the_plane(kernel, knots))
    kept = np.flatnonzero(variances > 1e-14 * np.abs(kernel).max())[::-1][: max(2 * k, 60)]
    # The smooth's sd is that of the process over the bulk of the knots, whatever k is.
    bulk = np.argsort(np.square(knots).sum(axis=1))[: max(10, round(0.9 * len(knots)))]
    typical = np.diag(_off_the_plane(kernel[np.ix_(bulk, bulk)], knots[bulk])).mean()
    transform = _off_the_plane(np.eye(len(knots)), knots) @ components[:, kept]
    transform = np.pad(transform / np.sqrt(variances[kept] * typical), ((unpenalised, 0), (0, 0)))
    return Basis(
        origin, high - low, knots, transform, np.array(min(k - unpenalised, len(kept))), np.array(k)
    )


def _covariance(x: Array, knots: Array) -> Array:
    if x.shape[1] == 2:
        squares = distance.cdist(x, knots, "sqeuclidean")
        return np.asarray(squares * np.log(squares + 1e-300))
    # Beyond the knots the cubics add up to a line. Their tangents give it without cancellation.
    edge = x.clip(knots.min(), knots.max())
    gap = edge - knots.T
    return np.asarray(np.abs(gap) * gap * (gap + 3 * (x - edge)))


def _off_the_plane(covariance: Array, knots: Array) -> Array:
    """What is left of it when a constant and straight lines are regressed out."""
    plane = np.column_stack([np.ones(len(knots)), knots])
    rest = np.eye(len(knots)) - plane @ np.linalg.pinv(plane)
    return np.asarray(rest @ covariance @ rest)


def _spread_points(points: Array, count: int) -> Array:
    """Each is the farthest from those before it, in ranks, which ignore units and outliers."""
    ordered = points[np.lexsort(points.T)]
    distinct = ordered[np.r_[True, np.diff(ordered, axis=0).any(axis=1)]]
    distinct = distinct[
        np.linspace(0, len(distinct) - 1, min(len(distinct), CANDIDATES), dtype=int)
    ]
    ranks = np.column_stack([np.unique(axis, return_inverse=True)[1] for axis in distinct.T])
    ranks, gaps, chosen = ranks.T / ranks.max(axis=0)[:, None], np.full(len(distinct), np.inf), []
    for _ in range(min(count, len(distinct))):
        chosen.append(last := int(gaps.argmax()))
        gaps = np.minimum(gaps, np.square(ranks - ranks[:, [last]]).sum(axis=0))
    return np.asarray(distinct[chosen])

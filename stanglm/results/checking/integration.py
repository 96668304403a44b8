"""The likelihood of rows with their group effects integrated out, in each draw.

The effects are standard normal here. Each row has at most one inner effect. Given the few outer
ones, the inner ones are independent, so each takes a quadrature centred and scaled at its mode.
The outer ones take importance sampling around theirs. In a Gaussian mean the mode alone is exact.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import special

from stanglm.common.arrays import Array
from stanglm.families.family import Eta, Family
from stanglm.formula.observations import Response

NODES = 21  # of the quadrature at its coarsest


class _Normal(NamedTuple):
    """An approximation to the posterior of the effects. Each array has the draws first."""

    outer: Array  # the mean
    precision: Array  # of the outer effects, with the inner ones integrated out
    inner: Array  # their mean is inner - drag @ outer effects
    drag: Array
    inner_precision: Array

    def inner_given(self, outer: Array) -> Array:
        mean: Array = self.inner - _times(self.drag, outer)
        return mean


@dataclass(frozen=True)
class Integrand:
    """The predictors of the `moving` parameters lie end to end, and cell i of them is
    eta[i] + outer[i] @ x + inner[i] * t[cluster[i]]. The other predictors are `fixed`."""

    family: Family
    rows: Response
    fixed: Eta
    moving: list[int]
    eta: Array  # (draws, cells)
    outer: Array  # (draws, cells, outer effects)
    inner: Array  # (draws, cells)
    cluster: Array  # 0, 1, ... in order, for each parameter

    @property
    def is_normal(self) -> bool:
        return self.family.is_quadratic and self.moving == [0]

    @np.errstate(all="ignore")
    def log_integral(self, rng: np.random.Generator) -> Array:
        """Over x and t. With outer effects, its exponential is unbiased but has noise."""
        normal, (draws, _, size) = self._at_mode(), self.outer.shape
        root = np.linalg.cholesky(normal.precision)
        total: Array = self.family.log_constant(self.rows) @ self.rows.copies
        total = total - np.log(np.diagonal(root, axis1=1, axis2=2)).sum(axis=1)
        total -= np.log(normal.inner_precision).sum(axis=1) / 2
        if self.is_normal:
            total += self._log_joint(normal.outer, normal.inner_given(normal.outer))
        elif not size:
            total += self._log_marginal(normal, normal.outer)
        else:
            # Student's t, because the posterior's tail can be as wide as the prior's.
            df, centre = 5 + size, self._marginal_mode(normal)
            z = rng.standard_normal((draws, size)) / np.sqrt(rng.chisquare(df, (draws, 1)) / df)
            step = _solve(root.mT, z)
            pair = [self._log_marginal(normal, centre + sign * step) for sign in (1, -1)]
            total += np.logaddexp(*pair) - np.log(2) + size / 2 * np.log(df / 2)
            total += special.gammaln(df / 2) - special.gammaln((df + size) / 2)
            total += (df + size) / 2 * np.log1p(np.square(z).sum(axis=1) / df)
        return np.where(np.isnan(total), -np.inf, total)  # a draw whose mean overflows

    def predictors(self, effects: Array) -> Eta:
        """Of one row, at these effects: the inner one, and then the outer ones."""
        return self._with(self._linear(effects[:, 1:], effects[:, :1]))

    def _at_mode(self) -> _Normal:
        """Newton's method, whose first step starts from the outcomes as a GLM's does."""
        start = self.eta.copy()
        if self.moving[0] == 0 and not self.family.levels:
            start[:, : len(self.rows)] = self.family.rough_eta(self.rows)
        normal = self._linearised(start)
        if self.is_normal:
            return normal
        x, t = np.zeros_like(normal.outer), np.zeros_like(normal.inner)
        value = np.fmax(self._log_joint(x, t), -np.inf)
        for iteration in range(100):
            x_step, t_step = normal.outer - x, normal.inner_given(normal.outer) - t
            length = np.ones((len(x), 1))
            for _ in range(30):
                reached = self._log_joint(x + length * x_step, t + length * t_step)
                if not (worse := ~(reached >= value - 1e-3) & np.isfinite(value)).any():
                    break
                length[worse] /= 2
            x, t = x + length * x_step, t + length * t_step
            normal = self._linearised(self._linear(x, t))
            if iteration and not (reached - value > 1e-2).any():
                break
            value = reached
        return normal

    def _linearised(self, at: Array) -> _Normal:
        """Under the likelihood's quadratic approximation at this linear predictor."""
        score, weigh = self._derivatives(at)
        working = score + weigh((at - self.eta)[..., None])[..., 0]
        pressed = weigh(self.inner[..., None])
        inner_precision = 1 + self._by_cluster(pressed[..., 0] * self.inner)
        inner = self._by_cluster(working * self.inner) / inner_precision
        drag = self._by_cluster(pressed * self.outer, axis=1)
        drag /= inner_precision[..., None]
        # What an outer effect does once the inner ones have followed it. Nothing large cancels.
        net = self.outer - self.inner[..., None] * drag[:, self.cluster]
        precision = np.eye(net.shape[2]) + net.mT @ weigh(net) + drag.mT @ drag
        outer = _solve(precision, _times(net.mT, working))
        return _Normal(outer, precision, inner, drag, inner_precision)

    def _marginal_mode(self, normal: _Normal) -> Array:
        """A step from the joint mode, which many skewed inner effects push to one side."""
        t, eta, terms = self._quadrature(normal, normal.outer)
        chances = special.softmax(terms, axis=0)
        score = np.nansum(chances[..., self.cluster] * self._derivatives(eta)[0], axis=0)
        # This is zero but for the quadrature's error, so taking it off cancels that error.
        error = self._by_cluster(self.inner * score) - np.sum(chances * t, axis=0)
        gradient = _times(self.outer.mT, score) - normal.outer - _times(normal.drag.mT, error)
        centre: Array = normal.outer + _solve(normal.precision, gradient)
        return centre

    def _quadrature(self, normal: _Normal, x: Array) -> tuple[Array, Array, Array]:
        """At each node: the inner effects, the linear predictor and each cluster's log term."""
        sd = 1 / np.sqrt(normal.inner_precision)
        # A likelihood can turn within one unit of eta, which a wide effect must still resolve.
        width = np.median(np.abs(self.inner) * sd[:, self.cluster], axis=0).max()
        fineness = int(np.fmin(1 + width, 10))
        # The trapezoid rule in asinh, whose far nodes reach the long tail that a zero leaves.
        reach = 1.9 + np.log(fineness) / 2
        steps = np.linspace(-reach, reach, NODES * fineness)[:, None, None]
        t = normal.inner_given(x) + 3 * np.sinh(steps) * sd
        eta = self._linear(x, t)
        terms = np.fmax(self._by_cluster(self._log_kernel(eta)) - t**2 / 2, -np.inf)
        return (
            t,
            eta,
            terms + np.log(3 * np.cosh(steps) * (steps[1] - steps[0]) / np.sqrt(2 * np.pi)),
        )

    def _log_marginal(self, normal: _Normal, x: Array) -> Array:
        terms = self._quadrature(normal, x)[2]
        peak = terms.max(axis=0)
        clusters = peak + np.log(np.exp(terms - peak).sum(axis=0))
        total: Array = np.fmax(clusters.sum(axis=1), -np.inf) - np.square(x).sum(axis=1) / 2
        return total

    def _log_joint(self, x: Array, t: Array) -> Array:
        prior = (np.square(x).sum(axis=1) + np.square(t).sum(axis=1)) / 2
        total: Array = self._log_kernel(self._linear(x, t)).sum(axis=1) - prior
        return total

    def _linear(self, x: Array, t: Array) -> Array:
        eta: Array = self.inner * t[..., self.cluster] + (self.eta + _times(self.outer, x))
        return eta

    def _with(self, cells: Array) -> Eta:
        moved = dict(zip(self.moving, np.split(cells, len(self.moving), axis=-1), strict=True))
        return [moved.get(k, fixed) for k, fixed in enumerate(self.fixed)]

    def _log_kernel(self, cells: Array) -> Array:
        return np.asarray(self.family.log_kernel(self.rows, self._with(cells)) * self.rows.copies)

    def _derivatives(self, cells: Array) -> tuple[Array, Callable[[Array], Array]]:
        """The score, and what multiplies (draws, cells, columns) by minus the curvature."""
        scores, weights = self.family.derivatives(self.rows, self._with(cells), self.moving)

        def weigh(matrix: Array) -> Array:
            parts = dict(zip(self.moving, np.split(matrix, len(self.moving), axis=1), strict=True))
            product = {k: np.zeros_like(part) for k, part in parts.items()}
            for (a, b), weight in weights.items():
                for to, of in {(a, b), (b, a)} if a in parts and b in parts else ():
                    product[to] += (weight * self.rows.copies)[..., None] * parts[of]
            return np.concatenate(list(product.values()), axis=1)

        return np.concatenate([scores[k] * self.rows.copies for k in self.moving], axis=-1), weigh

    def _by_cluster(self, values: Array, axis: int = -1) -> Array:
        """Of rows, or of cells."""
        values = reduce(np.add, np.split(values, values.shape[axis] // len(self.rows), axis))
        starts = np.flatnonzero(np.diff(self.cluster[: len(self.rows)], prepend=-1))
        return values if len(starts) == len(self.rows) else np.add.reduceat(values, starts, axis)


def _times(matrices: Array, vectors: Array) -> Array:
    product: Array = np.einsum("sab,sb->sa", matrices, vectors)
    return product


def _solve(matrices: Array, vectors: Array) -> Array:
    return np.linalg.solve(matrices, vectors[..., None])[..., 0]

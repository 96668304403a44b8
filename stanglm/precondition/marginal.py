"""The slope and curvature of the hyperparameters' marginal posterior, by Laplace's method."""

from functools import cached_property
from itertools import combinations

import numpy as np

from stanglm.common.arrays import Array
from stanglm.precondition.mode import Mode, ModeSolver

DELTA = 0.02  # of the finite differences
WIDEST_SD = 2.0  # of a hyperparameter, where the marginal is flat or convex
MOST_DIFFERENCED = 8  # hyperparameters: differences cost a solve for every pair of them


class Marginal:
    """Around one conditional mode. `root @ root.T` approximates the posterior covariance."""

    def __init__(self, solver: ModeSolver, mode: Mode) -> None:
        self.solver, self.mode = solver, mode
        size, hypers = len(mode.hyper), solver.hypers
        self.steps = DELTA * np.eye(size)
        self.gradient, information = np.zeros(size), np.zeros((size, size))
        differenced = size if size <= MOST_DIFFERENCED else len(hypers.spreads)
        self._differenced = [self._sides_of(i) for i in range(differenced)]
        self.gradient[:differenced], information[:differenced, :differenced] = self._differences()
        for term, places in enumerate(hypers.places) if differenced < size else ():
            own = np.hstack(places)
            self.gradient[own], information[np.ix_(own, own)] = self._scoring(term, own)
        values, vectors = np.linalg.eigh(information)
        # The symmetric root keeps each coordinate close to one hyperparameter, and so to its skew.
        self.root = vectors / np.sqrt(np.maximum(np.abs(values), WIDEST_SD**-2)) @ vectors.T

    @cached_property
    def sides(self) -> list[tuple[Mode, Mode]]:
        """The modes a step above and below in each scale and, if they are few, each correlation."""
        rest = range(len(self._differenced), self.solver.hypers.n_scales)
        return self._differenced + [self._sides_of(i) for i in rest]

    def _sides_of(self, i: int) -> tuple[Mode, Mode]:
        hyper, step = self.mode.hyper, self.steps[i]
        return self.solver.solve(hyper + step, self.mode), self.solver.solve(
            hyper - step, self.mode
        )

    def _differences(self) -> tuple[Array, Array]:
        centre = self.mode.log_marginal
        rises = [[side.log_marginal - centre for side in pair] for pair in self._differenced]
        up, down = np.reshape(rises, (-1, 2)).T
        hessian = np.diag(up + down)
        for i, j in combinations(range(len(up)), 2):
            above = self._differenced[i][0]
            corner = self.solver.solve(above.hyper + self.steps[j], above).log_marginal - centre
            hessian[i, j] = hessian[j, i] = corner - up[i] - up[j]
        return (up - down) / (2 * DELTA), -hessian / DELTA**2

    def _scoring(self, term: int, own: Array) -> tuple[Array, Array]:
        """The score and expected information of one term's covariance, at fixed row weights."""
        hypers, mode = self.solver.hypers, self.mode
        assert mode.groups
        moved = mode.hyper + np.vstack([self.steps[own], -self.steps[own], 0 * mode.hyper])
        factors = hypers.factors(moved)[term]
        covariances = factors @ factors.swapaxes(1, 2)
        slope, bend = central_differences(covariances.reshape(len(moved), -1))
        prior_slope, prior_bend = central_differences(hypers.log_prior(moved))

        precision, spread = mode.groups.precisions[term], mode.effect_covariances[term]
        n_groups, q, _ = spread.shape
        effects = mode.effects[mode.groups.terms[term][1]].reshape(q, n_groups)
        excess = effects @ effects.T + spread.sum(axis=0) - n_groups * covariances[-1]
        score = (precision @ excess @ precision).ravel() / 2
        # Of each group's effects as the data alone would estimate them.
        total_precision = (precision - precision @ spread @ precision).reshape(n_groups, -1)
        products = np.moveaxis((total_precision.T @ total_precision).reshape(q, q, q, q), 0, 3)
        information = slope @ products.reshape(q * q, -1) @ slope.T / 2
        information += np.diag(np.maximum(-bend @ score, 0) + np.abs(prior_bend))
        return slope @ score + prior_slope, information


def central_differences(values: Array) -> tuple[Array, Array]:
    """First and second derivatives, from values at steps up, at steps down, and at the centre."""
    up, down = np.split(values[:-1] - values[-1], 2)
    return (up - down) / (2 * DELTA), (up + down) / DELTA**2

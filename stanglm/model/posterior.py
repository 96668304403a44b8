"""The model, and its log posterior density in NumPy."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from stanglm.arrays import Array, distinct_rows
from stanglm.design.predictors import Predictors, Response
from stanglm.model.families import Family
from stanglm.model.layout import Layout, Parameters
from stanglm.model.moments import Moments
from stanglm.model.priors import Priors
from stanglm.progress import blocks

CACHED_CELLS = 32_768  # a block of linear predictors that stays in the processor's cache


@dataclass(frozen=True)
class Model:
    """The likelihood covers the rows of `response`: none for the prior alone, some for a fold."""

    layout: Layout
    priors: Priors
    design: Predictors
    moments: Moments
    response: Response

    @property
    def family(self) -> Family:
        return self.layout.family

    @cached_property
    def predictors(self) -> Predictors:
        """The design, with group slopes centred where their priors say so."""
        pairs = zip(self.design.groupings, self.priors.slope_centres, strict=True)
        return replace(
            self.design, groupings=tuple(replace(g, Z=g.Z - centre) for g, centre in pairs)
        )

    @cached_property
    def observations(self) -> Response:
        return merge_copies(self.response)[0]

    @cached_property
    def observed(self) -> Predictors:
        """The predictors of each of the observations."""
        pattern = self.observations.pattern
        in_order = np.array_equal(pattern, np.arange(len(self.predictors)))
        return self.predictors if in_order else self.predictors.take(pattern)

    def log_likelihood(self, point: Parameters) -> Array:
        """Without the terms that hold no parameter."""
        total, scale = np.zeros(len(point.hyper)), self.layout.scale(point.hyper)
        for predictors, rows in self._row_blocks:
            for batch in blocks(len(total), len(rows), CACHED_CELLS):
                eta = predictors.linear(point.coefficients[batch], point.effects[batch])
                part = scale[batch] if self.layout.has_scale else scale
                total[batch] += self.family.log_kernel(rows.y, rows.trials, eta, part) @ rows.copies
        return total

    def log_density(self, point: Parameters) -> Array:
        """The log posterior of unconstrained points, up to a constant."""
        prior = self.priors.coefficients
        total: Array = prior.log_density(
            prior.standardise(point.coefficients @ self.priors.basis.T)
        )
        if self.layout.hyper_names:
            total = total + self.hyper_log_prior(point.hyper)
            total += self.effects_log_prior(point.hyper, point.effects)
        return total + self.log_likelihood(point)

    def hyper_log_prior(self, hyper: Array) -> Array:
        """With the Jacobian of the unconstrained form."""
        layout, priors = self.layout, self.priors
        log_value = hyper[:, : layout.n_scales] * priors.scale_powers
        total: Array = priors.scales.log_density(priors.scales.standardise(np.exp(log_value)))
        total += log_value.sum(axis=1)
        for g, pairs, eta in zip(
            layout.groupings, layout.correlation_slices, priors.lkj_shapes, strict=True
        ):
            if (q := len(g.columns)) > 1:
                # Under LKJ the partial correlations are independent, symmetric betas.
                beta_shape = eta + (q - 2 - np.tril_indices(q, -1)[1]) / 2
                total -= 2 * np.log(np.cosh(hyper[:, pairs])) @ beta_shape
        return total

    def effects_log_prior(self, hyper: Array, effects: Array) -> Array:
        total = np.zeros(len(hyper))
        factors = self.layout.cholesky_factors(hyper)
        for g, span, factor in zip(
            self.layout.groupings, self.design.effect_slices, factors, strict=True
        ):
            standard = triangular_inverse(factor) @ effects[:, span].reshape(-1, *g.shape)
            log_determinant = np.log(np.diagonal(factor, axis1=1, axis2=2)).sum(axis=1)
            total -= (
                np.einsum("nqj,nqj->n", standard, standard) / 2 + len(g.levels) * log_determinant
            )
        return total

    def report(self, point: Parameters) -> Array:
        """The values of `layout.names` at these points."""
        layout = self.layout
        values = np.hstack(point)
        _, hyper, effects = layout.split(values)
        hyper[:, : layout.has_scale] = layout.scale(point.hyper) ** self.family.scale_power
        for k, factor in enumerate(layout.cholesky_factors(point.hyper)):
            g, span = layout.groupings[k], self.design.effect_slices[k]
            uncentre = np.eye(len(g.columns))
            uncentre[0] -= self.priors.slope_centres[k]
            if len(g.columns) > 1:
                effects[:, span] = (uncentre @ effects[:, span].reshape(-1, *g.shape)).reshape(
                    len(values), -1
                )
            factor = uncentre @ factor
            sd = hyper[:, layout.sd_slices[k]] = np.linalg.norm(factor, axis=2)
            unit = factor / sd[:, :, None]
            below, beside = np.tril_indices(len(g.columns), -1)
            hyper[:, layout.correlation_slices[k]] = (unit[:, below] * unit[:, beside]).sum(axis=2)
        return values

    @cached_property
    def _row_blocks(self) -> list[tuple[Predictors, Response]]:
        # Each block of a model with groups pays for reading all effects, so it has one block.
        size = 2048 if not self.layout.groupings else len(self.observations)
        spans = blocks(len(self.observations), 1, size)
        return [(self.observed.take(rows), self.observations.take(rows)) for rows in spans]


def merge_copies(response: Response) -> tuple[Response, Array]:
    """Rows that are the same in every respect, counted, and which of them each row is."""
    first, place = distinct_rows([response.pattern, response.y, response.trials], len(response))
    if len(first) == len(response):
        return response, place
    return replace(response.take(first), copies=np.bincount(place, response.copies)), place


def triangular_inverse(factors: Array) -> Array:
    """Of a stack of small lower triangular matrices, without LAPACK's cost for each one."""
    inverse = np.zeros_like(factors)
    for a in range(factors.shape[-1]):
        inverse[..., a, a] = 1
        for b in range(a):
            inverse[..., a, :a] -= factors[..., a, b, None] * inverse[..., b, :a]
        inverse[..., a, :] /= factors[..., a, a, None]
    return inverse

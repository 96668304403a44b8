"""The parameters of a model: their order, their names and the forms in which they are held."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stanglm.arrays import Array
from stanglm.design.predictors import Column, Grouping, consecutive
from stanglm.errors import InputError, listing
from stanglm.model.families import Family


class Parameters(NamedTuple):
    """Points in the unconstrained space, one in each row."""

    coefficients: Array
    hyper: Array  # the family's log scale, the log sds, then atanh of partial correlations
    effects: Array


@dataclass(frozen=True)
class Layout:
    """Reported values keep the order of `Parameters`, with hyper as sigma, sds and correlations."""

    columns: list[Column]
    family: Family
    groupings: tuple[Grouping, ...]

    def __post_init__(self) -> None:
        if repeated := [name for name, n in Counter(self.names).items() if n > 1]:
            raise InputError(
                f"Two parameters would be named {listing(repeated)}. Rename the column or write "
                'it as Q("name"), and give each group effect in one term only, as in '
                "(1 | g) + (0 + x | g)."
            )

    @cached_property
    def has_scale(self) -> int:
        return int(self.family.scale_name is not None)

    @cached_property
    def sd_slices(self) -> list[slice]:
        return consecutive([len(g.columns) for g in self.groupings], self.has_scale)

    @cached_property
    def n_scales(self) -> int:
        return self.has_scale + sum(len(g.columns) for g in self.groupings)

    @cached_property
    def correlation_slices(self) -> list[slice]:
        return consecutive([len(self._pairs(g)) for g in self.groupings], self.n_scales)

    @cached_property
    def hyper_names(self) -> list[str]:
        scale = [self.family.scale_name] if self.family.scale_name else []
        sds = [f"sd({column}|{g.factor})" for g in self.groupings for column in g.columns]
        correlations = [
            f"cor({pair}|{g.factor})" for g in self.groupings for pair in self._pairs(g)
        ]
        return scale + sds + correlations

    @cached_property
    def names(self) -> list[str]:
        effects = [
            f"{column}|{g.factor}[{level}]"
            for g in self.groupings
            for column in g.columns
            for level in g.levels
        ]
        return [column.name for column in self.columns] + self.hyper_names + effects

    @cached_property
    def n_main(self) -> int:
        """How many parameters come before the group effects."""
        return len(self.columns) + len(self.hyper_names)

    def split(self, values: Array) -> Parameters:
        start, stop = len(self.columns), self.n_main
        return Parameters(values[..., :start], values[..., start:stop], values[..., stop:])

    def scale(self, hyper: Array) -> Array:
        """The family's scale as a column, from unconstrained hyperparameters."""
        return np.exp(hyper[..., :1]) if self.has_scale else np.ones(1)

    def cholesky_factors(self, hyper: Array) -> list[Array]:
        """Of each group term's covariance, (points, q, q), from unconstrained hyperparameters."""
        factors = []
        for sds, correlations in zip(self.sd_slices, self.correlation_slices, strict=True):
            q = sds.stop - sds.start
            factor = np.zeros((len(hyper), q, q))
            remaining = np.exp(hyper[:, sds])
            angles = iter(hyper[:, correlations].T)
            for a in range(q):
                for b, angle in zip(range(a), angles, strict=False):
                    factor[:, a, b] = remaining[:, a] * np.tanh(angle)
                    remaining[:, a] /= np.cosh(angle)
                factor[:, a, a] = remaining[:, a]
            factors.append(factor)
        return factors

    def reported_scale(self, values: Array) -> Array:
        """The family's scale as a column, from reported values."""
        if not self.has_scale:
            return np.ones((len(values), 1))
        return np.power(self.split(values).hyper[:, :1], 1 / self.family.scale_power)

    def reported_covariances(self, values: Array) -> list[Array]:
        hyper, covariances = self.split(values).hyper, []
        for sds, correlations in zip(self.sd_slices, self.correlation_slices, strict=True):
            sd = hyper[:, sds]
            below, beside = np.tril_indices(sd.shape[1], -1)
            correlation = np.ones((*sd.shape, sd.shape[1]))
            correlation[:, below, beside] = correlation[:, beside, below] = hyper[:, correlations]
            covariances.append(correlation * sd[:, :, None] * sd[:, None, :])
        return covariances

    @staticmethod
    def _pairs(grouping: Grouping) -> list[str]:
        names = grouping.columns
        return [f"{earlier},{name}" for a, name in enumerate(names) for earlier in names[:a]]

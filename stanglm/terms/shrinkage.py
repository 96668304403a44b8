"""The scales of a regularised horseshoe (Piironen and Vehtari 2017).

Each of its coefficients is, on a standardised column, normal with the precision

    (global * local)^-2 + slab^-2,

where its own local scale is half-Cauchy. The coefficients stay in their `Columns`.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from stanglm.common.arrays import Array
from stanglm.terms.term import Blocks, Draws, Point, Term


@dataclass(frozen=True, kw_only=True, eq=False)
class Shrinkage(Term):
    """Its `label` is the prior's key."""

    members: tuple[str, ...]  # the coefficients
    follows_sigma: bool  # whether the global scale is in units of it

    @cached_property
    def names(self) -> Blocks[list[str]]:
        scales = [f"global({self.label})", f"slab({self.label})"]
        return Blocks([], scales, [], [f"local[{name}]" for name in self.members])

    @property
    def sets(self) -> dict[str, list[str]]:
        return {"local": self.names.effects}

    def precision(self, point: Point, log_sigma: Array) -> Array:
        log_global, log_slab = np.hsplit(point.scales, 2)
        return shrunk_precision(
            log_global + self.follows_sigma * log_sigma + point.effects, log_slab
        )

    def linear(self, point: Point) -> Array:
        return np.zeros((1, 1))

    def draws(self, reported: Point) -> Draws:
        return lambda rows, draws: np.zeros((1, 1))

    def hyper_log_prior(self, point: Point) -> Any:
        return self.prior.independent.log_density_of_logs(point.scales)

    def log_prior(self, point: Point) -> Any:
        return self.hyper_log_prior(point) + log_local_prior(point.effects).sum(axis=1)

    def report(self, point: Point) -> Point:
        return point._replace(scales=np.exp(point.scales), effects=np.exp(point.effects))

    def draw_prior(self, rng: np.random.Generator, count: int) -> Point:
        prior, locals_ = self.prior.independent, rng.standard_cauchy((count, len(self.members)))
        scales = np.log(prior.draw(rng, count, least=0)) / prior.power
        return Blocks(scales[:, :0], scales, scales[:, :0], np.log(np.abs(locals_)))


def shrunk_precision(log_scale: Array, log_slab: Array) -> Array:
    return np.asarray(np.exp(-2 * log_scale) + np.exp(-2 * log_slab))


def log_local_prior(log_local: Array) -> Array:
    """A half-Cauchy with the Jacobian of the log, up to a constant."""
    return np.asarray(-np.log(np.cosh(log_local)))

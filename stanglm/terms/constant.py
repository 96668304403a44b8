"""The one value of a positive parameter that has no formula. It is a power of a scale."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np

from stanglm.common.arrays import Array
from stanglm.priors.default_prior import Reference
from stanglm.priors.distributions import Exponential, Stated, Univariate
from stanglm.priors.independent import Independent, Prior, PriorRow
from stanglm.terms.term import Blocks, Draws, Point, Term

TARGETS = {1: "itself", 2: "square root", -1: "reciprocal"}  # of the default prior, by power


@dataclass(frozen=True, kw_only=True, eq=False)
class Constant(Term):
    power: int

    @cached_property
    def names(self) -> Blocks[list[str]]:
        return Blocks([], [self.parameter], [], [])

    def with_prior(self, stated: Mapping[str, Stated], source: str, reference: Reference) -> Self:
        if isinstance(prior := stated.get(self.parameter), Univariate):
            form, target, source = prior.form._replace(power=self.power), "itself", "stated"
        else:
            assert reference.alone
            prior, source = cast(Exponential, reference.alone[1]), "default"
            form, target = prior.form, TARGETS[self.power]
        row = PriorRow.of(self.parameter, prior, target, source)
        return replace(self, prior=Prior(np.eye(1), Independent([form]), [row]))

    def linear(self, point: Point) -> Array:
        return self.power * point.scales

    def draws(self, reported: Point) -> Draws:
        logs = np.log(reported.scales.T)
        return lambda rows, draws: logs[:, draws]

    def hyper_log_prior(self, point: Point) -> Any:
        return self.prior.independent.log_density_of_logs(point.scales)

    def report(self, point: Point) -> Point:
        return point._replace(scales=np.exp(point.scales) ** self.power)

    def draw_prior(self, rng: np.random.Generator, count: int) -> Point:
        prior = self.prior.independent
        scales = np.log(prior.draw(rng, count, least=0)) / prior.power
        return super().draw_prior(rng, count)._replace(scales=scales)

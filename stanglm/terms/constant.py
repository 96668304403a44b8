"""The one value of a positive parameter that has no formula. It is a power of a scale."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from stanglm.common.arrays import Array
from stanglm.priors.default_prior import Reference
from stanglm.priors.distributions import Stated, Univariate
from stanglm.priors.independent import Independent, Prior, PriorRow
from stanglm.terms.term import Blocks, Draws, Point, Term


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
            prior, source = reference.of_scale, "default"
            form, target = prior.form, "itself" if self.power == 1 else "square root"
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

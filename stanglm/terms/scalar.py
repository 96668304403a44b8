"""The one value of a parameter that is no spread and has no formula, such as a cut.

It is a coefficient on its link's scale, with one predictor for all rows.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np

from stanglm.common.arrays import Array
from stanglm.common.moments import Moments
from stanglm.priors.default_prior import Reference
from stanglm.priors.distributions import Form, Stated, Univariate
from stanglm.priors.independent import Independent, Prior, PriorRow
from stanglm.terms.term import Blocks, Draws, Point, Term

JOINT_CUTS = "cuts less the mean predictor, jointly"


class Invertible(Protocol):
    def inverse(self, eta: Array) -> Any: ...

    def forward(self, value: Array) -> Any: ...


@dataclass(frozen=True, kw_only=True, eq=False)
class Scalar(Term):
    link: Invertible
    is_cut: bool

    design = inverse_basis = np.ones((1, 1))
    moments = Moments(1, np.ones(1), np.zeros((1, 1)))

    @cached_property
    def names(self) -> Blocks[list[str]]:
        return Blocks([self.parameter], [], [], [])

    @property
    def sets(self) -> dict[str, list[str]]:
        return {"cut": [self.parameter]} if self.is_cut else {}

    def with_prior(self, stated: Mapping[str, Stated], source: str, reference: Reference) -> Self:
        assert reference.alone
        if isinstance(prior := stated.get(self.parameter), Univariate):
            form, row = prior.form_on_link, PriorRow.of(self.parameter, prior, "itself", "stated")
            if form.shape == "flat" and not self.is_cut:  # in the value, and not in its link
                shape = reference.alone[0].shape
                form = Form(shape, second=float(shape == "logit_beta"))
        else:
            form, shown = reference.alone
            row = PriorRow.of(
                self.parameter, shown, JOINT_CUTS if self.is_cut else "itself", "default"
            )
        return replace(self, prior=Prior(np.eye(1), Independent([form]), [row]))

    def without_jacobian(self) -> Self:
        """For the mode of the density of its value."""
        if self.is_cut:
            return self
        form = self.prior.independent.forms[0]._replace(has_jacobian=False)
        return replace(self, prior=self.prior._replace(independent=Independent([form])))

    def linear(self, point: Point) -> Array:
        return point.coefficients

    def draws(self, reported: Point) -> Draws:
        eta = self.link.forward(reported.coefficients.T)
        return lambda rows, draws: eta[:, draws]

    def report(self, point: Point) -> Point:
        return point._replace(coefficients=self.link.inverse(point.coefficients))

"""The penalised part of a curve or a surface. Its straight part is among the columns."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from stanglm.common.arrays import Array
from stanglm.errors import InputError
from stanglm.formula.evaluation import Factor, Scope
from stanglm.formula.expressions import Expression
from stanglm.formula.matrix import factor_labels
from stanglm.formula.parsing import Side
from stanglm.formula.smooth_terms import SmoothTerm, same_levels
from stanglm.priors.default_prior import Reference
from stanglm.priors.distributions import Gamma
from stanglm.priors.independent import Independent, Prior, PriorRow
from stanglm.terms.ridge import Ridge
from stanglm.terms.smooth_basis import Basis, learn_basis
from stanglm.terms.term import Blocks


@dataclass(frozen=True, kw_only=True, eq=False)
class Smooth(Ridge):
    written: str
    name: str  # with its level of `by`
    k: int
    straight: int  # the columns that are its straight part
    finer: Callable[[], Array]  # the columns that a larger k would add, on the rows it was built on

    @classmethod
    def build(cls, parameter: str, side: Side, scope: Scope) -> Sequence[Self]:
        terms, width = [], 0
        for smooth in side.smooths:
            points = np.column_stack([_numbers(axis, smooth, scope) for axis in smooth.along])
            basis = _basis(smooth, points, scope)
            size = int(basis.size)
            scope.require_width(width + size)
            X = basis.columns(points, slice(size))
            inputs = frozenset(name for each in smooth.expressions for name in each.columns)
            for name, times, is_slope in _multipliers(smooth, side, scope):
                scope.require_width(width := width + size)
                terms.append(
                    cls(
                        parameter=parameter,
                        label=f"{parameter} {name}",
                        X=X * times,
                        inputs=(inputs,) * size,
                        written=smooth.name,
                        k=int(basis.k),
                        name=name,
                        straight=is_slope + len(smooth.along) * (not smooth.period),
                        finer=partial(_finer, basis, points, times),
                    )
                )
        return terms

    def __str__(self) -> str:
        return self.prefix + self.name

    @cached_property
    def names(self) -> Blocks[list[str]]:
        effects = [f"{self}[{j + 1}]" for j in range(self.shape[1])]
        return Blocks([], [f"{self.prefix}sd({self.name})"], [], effects)

    @property
    def sets(self) -> dict[str, list[str]]:
        return {
            str(self): self.names.effects,
            f"{self.prefix}sd({self.written})": self.names.scales,
        }

    def moved_to(self, new: Self) -> Self:
        return replace(new, prior=self.prior)

    def with_prior(self, stated: Mapping[str, Any], source: str, reference: Reference) -> Self:
        """The default is high near zero, for a straight line, and wide: a curve with many turns
        needs an sd of many times its height."""
        (name,) = self.names.scales
        prior = stated.get(name, Gamma(0.5, 0.25 / reference.width))
        row = PriorRow.of(name, prior, "itself", "stated" if name in stated else "default")
        return replace(self, prior=Prior(np.eye(1), Independent([prior.form]), [row]))


def _basis(smooth: SmoothTerm, points: Array, scope: Scope) -> Basis:
    def learn() -> list[Any]:
        return [part.tolist() for part in learn_basis(smooth, points, np.asarray(scope.weights))]

    return Basis(*map(np.array, scope.learn(scope.at(smooth.name, "basis").place, learn)))


def _finer(basis: Basis, points: Array, times: Array) -> Array:
    return np.asarray(basis.columns(points, slice(int(basis.size), None)) * times)


def _numbers(expression: Expression, smooth: SmoothTerm, scope: Scope) -> Array:
    value = scope.evaluate(expression)
    if isinstance(value, Factor) or value.ndim > 1:
        raise InputError(
            f"{smooth.curve} needs one column of numbers, and {expression.code!r} is not. A factor "
            "is a term of its own, or a group term as in (1 | g); s(x, by=g) has a curve for each "
            "of its levels."
        )
    return value


def _multipliers(smooth: SmoothTerm, side: Side, scope: Scope) -> Iterator[tuple[str, Array, bool]]:
    """For each curve: its name, what it is multiplied by in each row, and whether that is a number
    whose coefficient it is."""
    if not smooth.by:
        yield smooth.name, np.ones((1, 1)), False
    elif isinstance(value := scope.evaluate(smooth.by), Factor):
        labels = factor_labels(smooth.by, value, scope)
        for k, level in enumerate(labels.categories):
            yield f"{smooth.name}[{level}]", 1.0 * (labels.codes == k)[:, None], False
    else:
        by, place = _numbers(smooth.by, smooth, scope), scope.at(smooth.name, "unit").place
        if scope.weights is not None:
            _refuse_codes(smooth, smooth.by, by, side)
        unit = scope.learn(place, lambda: float(np.average(by**2, weights=scope.weights)) ** 0.5)
        yield smooth.name, by[:, None] / (unit or 1), True


def _refuse_codes(smooth: SmoothTerm, by: Expression, values: Array, side: Side) -> None:
    """A `by` of numbers that may well stand for levels."""
    factors = [e for group in side.groups for e in group.by]
    factors += [e for e in side.fixed.expressions if e.calls("C")]
    remedy = f"For a curve at each of its values, write by=C({by.code})."
    if any(same_levels(by, factor) for factor in factors):
        raise InputError(f"{by.code!r} holds numbers, and is also used as a factor. {remedy}")
    has_baseline = any(other.along == smooth.along and not other.by for other in side.smooths)
    if set(np.unique(values)) == {0, 1} and not has_baseline:
        raise InputError(
            f"{smooth.name} would leave the rows where {by.code!r} is 0 without a curve. {remedy} "
            f"For the difference between the two, add {smooth.curve}."
        )

"""A part of the linear predictor that is known."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from stanglm.common.arrays import Array
from stanglm.errors import InputError
from stanglm.formula.evaluation import Factor, Scope
from stanglm.formula.parsing import Side
from stanglm.terms.term import Draws, Point, Term, of_kind


class Offset(Term):
    @classmethod
    def build(cls, parameter: str, side: Side, scope: Scope) -> Sequence[Self]:
        terms = []
        for expression in side.offsets:
            value, label = scope.evaluate(expression), f"offset{expression.code[1:]}"
            if isinstance(value, Factor) or value.ndim > 1:
                raise InputError(f"{label} must be one column of numbers.")
            inputs, label = (frozenset(expression.columns),), f"{parameter} {label}"
            terms.append(cls(parameter=parameter, label=label, X=value[:, None], inputs=inputs))
        return terms

    def linear(self, point: Point) -> Array:
        return self.X.T

    def draws(self, reported: Point) -> Draws:
        return lambda rows, draws: self.X[rows]


def offset_of(terms: Sequence[Term], parameter: str) -> Array:
    offsets = (term.X[:, 0] for term in of_kind(terms, Offset, parameter))
    return sum(offsets, np.zeros(len(terms[0].X)))

"""The terms of a formula under a family, on any rows."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from stanglm.families.family import Family
from stanglm.formula.evaluation import Scope
from stanglm.formula.parsing import MEAN, Formula
from stanglm.terms import KINDS
from stanglm.terms.columns import Columns
from stanglm.terms.random_effects import RandomEffects
from stanglm.terms.term import Term


def terms_on(formula: Formula, scope: Scope, family: Family) -> Iterator[Term]:
    """Those of every parameter that has a formula, on the rows of `scope`."""
    for parameter, side in formula.sides.items():
        own = scope if parameter == MEAN else scope.at(parameter)
        has_cuts_instead = parameter == MEAN and family.categories == "ordered"
        if has_cuts_instead:  # factors are coded as beside an intercept
            side = side._replace(fixed=replace(side.fixed, intercept=True))
        for term in (term for kind in KINDS for term in kind.build(parameter, side, own)):
            if family.categories == "unordered":
                yield from _for_each_level(term, family)
            else:
                yield term.without(1) if has_cuts_instead and isinstance(term, Columns) else term


def moved_terms(
    terms: Iterable[Term], formula: Formula, scope: Scope, family: Family
) -> list[Term]:
    """With their priors, on the rows of `scope`."""
    new = {term.label: term for term in terms_on(formula, scope, family)}
    first = np.zeros(len(scope.frame), dtype=int)
    return [t.moved_to(new[t.label]) if t.label in new else t.take(first) for t in terms]


def _for_each_level(term: Term, family: Family) -> Iterator[Term]:
    """Coefficients and offsets are against the first level, and random effects treat all alike."""
    if isinstance(term, Columns):
        yield term.without(len(term.columns))
    elif isinstance(term, RandomEffects):
        yield replace(term, level=family.levels[0])
    for parameter in family.further:
        name = parameter.name
        yield replace(term, parameter=name, label=f"{name} {term.label}", level=parameter.level)

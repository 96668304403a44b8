"""The model of a design: its terms, and the prior of each."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from stanglm.families.censored import Censored
from stanglm.families.family import Family
from stanglm.formula.design import Design
from stanglm.formula.evaluation import Scope
from stanglm.formula.parsing import MEAN, Formula
from stanglm.model.defaults import references, tied
from stanglm.model.horseshoes import with_horseshoes, with_scale_priors
from stanglm.model.layout import Layout
from stanglm.model.stated_priors import PriorSpec, horseshoe_members, stated_by_name
from stanglm.model.statement import Model
from stanglm.terms import KINDS
from stanglm.terms.columns import Columns
from stanglm.terms.constant import Constant
from stanglm.terms.groups import Groups
from stanglm.terms.random_effects import RandomEffects
from stanglm.terms.scalar import Scalar
from stanglm.terms.shrinkage import Shrinkage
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


def _for_each_level(term: Term, family: Family) -> Iterator[Term]:
    """Coefficients and offsets are against the first level, and random effects treat all alike."""
    if isinstance(term, Columns):
        yield term.without(len(term.columns))
    elif isinstance(term, RandomEffects):
        yield replace(term, level=family.levels[0])
    for parameter in family.further:
        name = parameter.name
        yield replace(term, parameter=name, label=f"{name} {term.label}", level=parameter.level)


def build_model(design: Design, family: Family, prior: PriorSpec, prior_only: bool) -> Model:
    model = unfinished_model(design, family, prior_only)
    model = with_horseshoes(model, horseshoe_members(prior, model))
    stated, rows = stated_by_name(prior, model), design.response
    source = prior if isinstance(prior, str) else "stated"
    against = references(model, rows)
    terms = (
        with_scale_priors(term, model, rows, stated, against[term.parameter])
        if isinstance(term, Shrinkage)
        else term.with_prior(stated, source, against[term.parameter])
        for term in model.terms
    )
    return tied(replace(model, terms=tuple(terms)), rows)


def unfinished_model(design: Design, family: Family, prior_only: bool) -> Model:
    """All of it but the priors."""
    rows, options, family = design.response, design.options, family.with_levels(design.levels)
    if options.event is not None or options.censor_at:
        family = Censored(family, options.censor_at)
    family.check(design.formula.response.code, rows)
    terms = list(terms_on(design.formula, design.scope, family))
    for name in family.parameters.keys() - {term.parameter for term in terms}:
        parameter = family.parameters[name]
        alone: dict[str, Any] = {
            "parameter": name,
            "label": name,
            "X": terms[0].X[:, :0],
            "inputs": (),
        }
        terms.append(
            Constant(**alone, power=parameter.power)
            if parameter.power
            else Scalar(**alone, link=parameter.link, is_cut=parameter.prior is None)
        )
    # So sigma comes before the sds, scalars follow all columns, and groups follow dense effects.
    order = {Constant: 0, Columns: 1, Groups: 3, Scalar: 4}
    terms.sort(key=lambda term: (order.get(type(term), 2), family.place(term.parameter)))
    model = Model(family, tuple(terms), Layout(terms), rows).given(rows)
    return replace(model, response=rows.take(slice(0))) if prior_only else model

"""The model of a design: its terms, and the prior of each."""

import math
from collections.abc import Iterator
from dataclasses import replace

from stanglm.families.family import Family
from stanglm.formula.design import Design
from stanglm.formula.evaluation import Scope
from stanglm.formula.observations import Response
from stanglm.formula.parsing import MEAN, Formula
from stanglm.model.layout import Layout
from stanglm.model.stated_priors import PriorSpec, stated_by_name
from stanglm.model.statement import Model
from stanglm.priors.default_prior import Reference
from stanglm.terms import KINDS
from stanglm.terms.constant import Constant
from stanglm.terms.term import Term


def terms_on(formula: Formula, scope: Scope) -> Iterator[Term]:
    """Those of every parameter that has a formula, on the rows of `scope`."""
    for parameter, side in formula.sides.items():
        own = scope if parameter == MEAN else scope.at(parameter)
        for kind in KINDS:
            yield from kind.build(parameter, side, own)


def build_model(design: Design, family: Family, prior: PriorSpec, prior_only: bool) -> Model:
    model = unfinished_model(design, family, prior_only)
    stated = stated_by_name(prior, model)
    source = prior if isinstance(prior, str) else "stated"
    references = _references(model, design.response)
    terms = tuple(t.with_prior(stated, source, references[t.parameter]) for t in model.terms)
    return replace(model, terms=terms)


def unfinished_model(design: Design, family: Family, prior_only: bool) -> Model:
    """All of it but the priors."""
    rows, terms = design.response, list(terms_on(design.formula, design.scope))
    family.check(design.formula.response.code, rows)
    for name, _, power, _ in family.further:
        if name not in design.formula.sides:
            nothing = terms[0].X[:, :0]
            terms.append(Constant(parameter=name, label=name, X=nothing, inputs=(), power=power))
    # In the order of their parameters, but constants lead, so that sigma comes before the sds.
    terms.sort(key=lambda term: (not isinstance(term, Constant), family.place(term.parameter)))
    model = Model(family, tuple(terms), Layout(terms), rows).given(rows)
    return replace(model, response=rows.take(slice(0))) if prior_only else model


def _references(model: Model, rows: Response) -> dict[str, Reference]:
    references: dict[str, Reference] = {}
    weights = rows.totals(rows.trials, model.n_patterns)
    for name, link, power, has_units in model.family.parameters.values():
        if name == MEAN:
            centre, unit = model.family.prior_location(rows)
        else:
            centre, unit = math.log(references[MEAN].unit) * has_units, 1
        offset = model.mean_offset(name, rows)
        if name in model.columns and (moments := model.columns[name].moments).constant is None:
            unit = max(unit, moments.reach(centre - offset)[1])  # what the columns cannot absorb
        references[name] = Reference(weights, centre, offset, unit, link.widening, link.df, power)
    return references

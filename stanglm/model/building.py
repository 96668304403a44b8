"""The model of a design: its terms, and the prior of each."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, cast

from stanglm.common.moments import Moments
from stanglm.families.censored import Censored
from stanglm.families.family import Family
from stanglm.formula.design import Design
from stanglm.model.carried import carried_names, for_design
from stanglm.model.defaults import references, tied
from stanglm.model.horseshoes import with_horseshoes, with_scale_priors
from stanglm.model.joint_priors import joined, margins
from stanglm.model.layout import Layout
from stanglm.model.model_terms import terms_on
from stanglm.model.stated_priors import PriorSpec, horseshoe_members, stated_by_name
from stanglm.model.statement import Model
from stanglm.terms.columns import Columns
from stanglm.terms.constant import Constant
from stanglm.terms.groups import Groups
from stanglm.terms.scalar import Scalar
from stanglm.terms.shrinkage import Shrinkage


def build_model(
    design: Design,
    family: Family,
    prior: PriorSpec,
    prior_only: bool,
    moments: Mapping[str, Moments] | None = None,
) -> Model:
    """`moments` are those of each parameter's columns, where the design's rows are a sample."""
    model = unfinished_model(design, family, prior_only, carried_names(prior))
    if moments:
        known = {t: replace(t, moments=moments[name]) for name, t in model.columns.items()}
        model = replace(model, terms=tuple(known.get(cast(Columns, t), t) for t in model.terms))
    prior = for_design(prior, design, model)
    model = with_horseshoes(model, horseshoe_members(prior, model))
    stated, rows = stated_by_name(prior, model), design.response
    source = prior if isinstance(prior, str) else "stated"
    against, alone = references(model, rows), margins(stated)
    terms = (
        with_scale_priors(term, model, rows, stated, against[term.parameter])
        if isinstance(term, Shrinkage)
        else term.with_prior(alone, source, against[term.parameter])
        for term in model.terms
    )
    return tied(joined(replace(model, terms=tuple(terms)), stated), rows)


def unfinished_model(
    design: Design, family: Family, prior_only: bool, joint: Collection[str] = ()
) -> Model:
    """All of it but the priors. A spread that is `joint` with the coefficients is one of them."""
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
            if parameter.power and name not in joint
            else Scalar(**alone, link=parameter.link, is_cut=name not in family.with_formulas)
        )
    # So sigma comes before the sds, scalars follow all columns, and groups follow dense effects.
    order = {Constant: 0, Columns: 1, Groups: 3, Scalar: 4}
    terms.sort(key=lambda term: (order.get(type(term), 2), family.place(term.parameter)))
    model = Model(family, tuple(terms), Layout(terms), rows).given(rows)
    return replace(model, response=rows.take(slice(0))) if prior_only else model

"""The terms that a stated Horseshoe adds to a model, and the priors of their scales."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from stanglm.errors import InputError
from stanglm.formula.observations import Response
from stanglm.formula.parsing import MEAN
from stanglm.model.layout import Layout
from stanglm.model.statement import Model
from stanglm.priors.default_prior import Reference
from stanglm.priors.distributions import Cauchy, Form, Gamma, Horseshoe
from stanglm.priors.independent import Independent, Prior, PriorRow
from stanglm.terms.constant import Constant
from stanglm.terms.offset import offset_of
from stanglm.terms.shrinkage import Shrinkage
from stanglm.terms.term import of_kind

SLAB_DF = 4
PER_SIGMA, PRECISION = "ratio to sigma", "reciprocal of its square"


def with_horseshoes(model: Model, members: Mapping[str, Sequence[str]]) -> Model:
    """With a term for the coefficients under each key."""
    owners = {name: t.parameter for t in model.fixed for name in t.names.coefficients}
    spread, terms = model.family.spread, list(model.terms)
    has_sigma = bool(spread and spread.has_units and spread.power == 1 and of_kind(terms, Constant))
    for key, names in members.items():
        parameter = owners[names[0]]
        terms.append(
            Shrinkage(
                parameter=parameter,
                label=key,
                X=terms[0].X[:, :0],
                inputs=(),
                members=tuple(names),
                follows_sigma=has_sigma and parameter == MEAN,
            )
        )
    return replace(model, terms=tuple(terms), layout=Layout(terms))


def with_scale_priors(
    term: Shrinkage, model: Model, rows: Response, stated: Mapping[str, Any], reference: Reference
) -> Shrinkage:
    """The global scale is that at which, a priori, the data would decide `expected` of the
    coefficients. The slab's variance is an inverse gamma, which makes a Student t of a normal."""
    horseshoe: Horseshoe = stated[term.members[0]]
    expected, count = horseshoe.expected, len(term.members)
    if expected >= count:
        raise InputError(
            f"{horseshoe} expects {expected:g} coefficients to matter, but it covers only {count}. "
            "Give a smaller expected=, or a prior such as the default, which shrinks none to zero."
        )
    information = (
        rows.copies.sum() if term.follows_sigma else _information(term, model, rows, reference)
    )
    slab = horseshoe.slab_scale or reference.width
    defaults = [
        (Cauchy(0, expected / (count - expected) / math.sqrt(information)), 1, "itself"),
        (Gamma(SLAB_DF / 2, SLAB_DF / 2 * slab**2), -2, PRECISION),
    ]
    forms, shown = list[Form](), []
    for name, (prior, power, target) in zip(term.names.scales, defaults, strict=True):
        if name in stated:
            prior, power, target = stated[name], 1, "itself"
        target = PER_SIGMA if term.follows_sigma and not forms else target
        forms.append(prior.form._replace(power=power))
        shown.append(PriorRow.of(name, prior, target, "stated" if name in stated else "default"))
    return replace(term, prior=Prior(np.eye(2), Independent(forms), shown))


def _information(term: Shrinkage, model: Model, rows: Response, reference: Reference) -> float:
    """On the coefficient of a standardised column, were the outcomes all alike in law."""
    family = model.family
    if family.spread and family.spread.has_units and term.parameter == MEAN:
        if model.learns_spread:
            return float(rows.copies.sum() / reference.unit**2)
        errors = np.exp(offset_of(model.terms, family.spread.name))[rows.pattern]
        return float(rows.copies @ errors**-2)
    centres = family.centres(rows) | {
        MEAN: 0 if family.categories else family.prior_location(rows)[0]
    }
    eta = [np.full(len(rows), centres.get(name, 0.0)) for name in family.parameters]
    k = family.place(term.parameter)
    return float(rows.copies @ family.derivatives(rows, eta, [k])[1][k, k].clip(1e-300))

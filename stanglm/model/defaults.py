"""What the default priors are set against, and how those of several terms are tied together."""

import math
from dataclasses import replace

import numpy as np
from scipy import linalg

from stanglm.common.arrays import Array
from stanglm.errors import InputError
from stanglm.families.categorical import Categorical
from stanglm.families.family import Parameter
from stanglm.formula.observations import Response
from stanglm.formula.parsing import MEAN
from stanglm.model.statement import Model
from stanglm.priors.default_prior import LEVEL, WIDTH, Reference
from stanglm.priors.distributions import Distribution, Exponential, Form, StudentT

CONTRAST = "contrast of levels"


def references(model: Model, rows: Response) -> dict[str, Reference]:
    """For each parameter."""
    family, found = model.family, dict[str, Reference]()
    weights, centres = rows.totals(rows.trials, model.n_patterns), family.centres(rows)
    offsets = {name: model.mean_offset(name, rows) for name in model.columns}
    for name, parameter in family.parameters.items():
        offset = offsets.get(name, 0)
        if name == MEAN:
            centre, unit = _of_the_mean(model, rows)
        elif parameter.power:
            centre, unit = parameter.power * parameter.has_units * math.log(found[MEAN].unit), 1
        else:
            centre, unit = centres[name], 1
        term = model.columns.get(name)
        if not term or not term.columns or (name == MEAN and family.categories):
            centre = offset if name == MEAN else centre  # there is no level for it to reach
        elif term.moments.constant is None:
            unit = max(unit, term.moments.reach(centre - offset)[1])  # what columns cannot absorb
        alone = _alone(model, parameter, centre, offsets[MEAN])
        link = parameter.link
        found[name] = Reference(weights, centre, offset, unit, link.widening, link.df, alone)
    return found


def _of_the_mean(model: Model, rows: Response) -> tuple[float, float]:
    centre, unit = model.family.prior_location(rows)
    spread = model.family.spread
    if spread and spread.has_units and not model.learns_spread:
        # Estimates may lie far closer together than their known errors.
        unit = math.hypot(unit, math.exp(model.mean_offset(spread.name, rows) / spread.power))
    if not unit:
        where = "every row" if np.ptp(rows.y) == 0 else "every row where it is not 0"
        raise InputError(
            f"The response is {rows.y.max():g} in {where}, so it has no spread to model."
        )
    return centre, unit


def _alone(
    model: Model, parameter: Parameter, centre: float, mean_offset: float
) -> tuple[Form, Distribution] | None:
    if parameter.power:
        form = Form("log_gamma", centre, parameter.power)
        return form, Exponential(np.exp(-centre / parameter.power))
    if parameter.prior:
        return parameter.prior.form_on_link, parameter.prior
    if parameter.name in model.columns:
        return None
    # Independent priors on many cuts would dictate how widely they spread, and so every slope.
    shown = StudentT(3, mean_offset, WIDTH * model.family.link.widening)
    return shown.form._replace(shape="shared_t"), shown


def tied(model: Model, rows: Response) -> Model:
    """With default priors that ignore the predictors' origin, and which level comes first."""
    if isinstance(model.family, Categorical):
        return _across_levels(model, model.family.counts(rows))
    if not len(model.cuts):
        return model
    ties, mean = _ties(model), model.columns[MEAN]
    defaults = model.cuts[model.coefficient_prior.shared[model.cuts]]
    ties[defaults, : len(mean.columns)] = -mean.moments.mean @ mean.inverse_basis
    return replace(model, ties=ties)


def _across_levels(model: Model, counts: Array) -> Model:
    """Puts each column's priors on orthogonal contrasts that sum to zero: each level against the
    mean of the commoner ones, scaled to vary as a difference does."""
    labels, count = model.family.levels, len(counts)
    order = sorted(range(count), key=lambda k: (-counts[k], labels[k]))
    contrasts = np.empty((count, count))
    contrasts[np.ix_(order[1:], order)] = -math.sqrt(2) * linalg.helmert(count)
    contrasts[order[0]] = contrasts[0]  # the first level has no row to hold its contrast
    ties, forms, rows = _ties(model), list(model.coefficient_prior.forms), model.prior_rows
    for places in np.arange(len(ties)).reshape(count - 1, -1).T:
        is_shrunk = any({*places} <= {*model.layout.places(t.members)} for t in model.horseshoes)
        if is_shrunk or all(rows[place].source == "default" for place in places):
            ties[np.ix_(places, places)] = contrasts[1:, 1:]
            locs = contrasts[1:, 1:] @ model.coefficient_prior.loc[places]
            for place, loc in zip(places, locs, strict=True):
                forms[place] = forms[place]._replace(loc=loc)
                if rows[place].applies_to != LEVEL:
                    rows[place] = rows[place]._replace(applies_to=CONTRAST)
    return replace(model.with_priors(model.term_basis, forms, rows), ties=ties)


def _ties(model: Model) -> Array:
    return np.eye(len(model.term_basis)) if model.ties is None else model.ties.copy()

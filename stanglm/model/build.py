"""The model of a design."""

from stanglm.design.build import Design
from stanglm.model.families import Family
from stanglm.model.layout import Layout
from stanglm.model.moments import column_moments
from stanglm.model.posterior import Model
from stanglm.model.priors import Priors, PriorSpec, resolve_priors


def build_model(
    design: Design, family: Family, prior: PriorSpec | Priors, prior_only: bool
) -> Model:
    predictors, response = design.predictors, design.response
    family.check(design.formula.response.code, response.y, response.trials)
    layout = Layout(design.columns, family, predictors.groupings)
    moments = column_moments(predictors.X, response.totals(response.trials, len(predictors)))
    if not isinstance(prior, Priors):
        prior = resolve_priors(prior, layout, predictors, response, moments)
    return Model(
        layout, prior, predictors, moments, response.take(slice(0)) if prior_only else response
    )

"""A stated MultivariateNormal, as independent normals on combinations of its coefficients."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy import linalg

from stanglm.model.statement import Model
from stanglm.priors.distributions import Form, MultivariateNormal, Normal, Stated

JOINT = "margin of a MultivariateNormal"
ON_LINK = f"{JOINT}, on its link's scale"


def margins(stated: Mapping[str, Stated]) -> dict[str, Stated]:
    """What each term is told, before `joined` puts the margins together."""
    found = dict(stated)
    for prior in _joint(stated):
        sds = np.sqrt(np.diag(prior.cov))
        found |= dict(zip(prior.names, map(Normal, prior.mean, sds), strict=True))
    return found


def joined(model: Model, stated: Mapping[str, Stated]) -> Model:
    """A prior within one term goes into its basis, and one across several into the model's ties."""
    if not (priors := _joint(stated)):
        return model
    basis, ties = model.term_basis.copy(), np.eye(len(model.term_basis))
    forms, rows, is_tied = list(model.coefficient_prior.forms), model.prior_rows, False
    for prior in priors:
        places, named = model.layout.places(prior.names), set(prior.names)
        whitening = linalg.solve_triangular(prior.cholesky, np.eye(len(places)), lower=True)
        spans_terms = not any(named <= set(term.names.coefficients) for term in model.fixed)
        (ties if spans_terms else basis)[np.ix_(places, places)] = whitening
        is_tied |= spans_terms
        for place, loc in zip(places, whitening @ prior.mean, strict=True):
            target = ON_LINK if rows[place].parameter in model.family.with_formulas else JOINT
            forms[place], rows[place] = Form("normal", loc), rows[place]._replace(applies_to=target)
    return replace(model.with_priors(basis, forms, rows), ties=ties if is_tied else None)


def _joint(stated: Mapping[str, Stated]) -> list[MultivariateNormal]:
    return list(dict.fromkeys(p for p in stated.values() if isinstance(p, MultivariateNormal)))

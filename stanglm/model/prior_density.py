"""The log density of each prior, at reported values."""

import numpy as np
from scipy import special

from stanglm.common.arrays import Array
from stanglm.model.statement import Model
from stanglm.priors.independent import Independent
from stanglm.terms.constant import Constant
from stanglm.terms.random_effects import RandomEffects
from stanglm.terms.shrinkage import Shrinkage


def log_priors(model: Model, values: Array) -> Array:
    """(draws, parameters but the effects), each at the quantity that it is on, with no Jacobian.

    A joint prior is shared among its parameters. Effects, and coefficients under a horseshoe, have
    none of their own: their sds have.
    """
    found = np.zeros((len(values), model.layout.n_main))
    coefficients, scales, _, _ = model.layout.split(found)
    prior, under = model.coefficient_prior, model.coefficients(values) @ model.prior_basis.T
    alone, shared = np.flatnonzero(~prior.shared & ~prior.shrunk), np.flatnonzero(prior.shared)
    for places in [*alone[:, None], *[shared] * bool(len(shared))]:
        own = Independent([prior.forms[j]._replace(has_jacobian=False) for j in places])
        density = own.log_density(own.standardise(under[:, places]))
        coefficients[:, places] = density[:, None] / len(places)
    for j, scale in enumerate(scales_under_prior(model, values).T):
        own = Independent(model.scale_prior.forms[j : j + 1])
        scales[:, j] = own.log_density(own.standardise(scale[:, None])) - own.log_mass_above_zero
        scales[:, j] += special.xlogy(own.rise, scale)
    for term in model.groups:
        if term.names.correlations:
            density = term.log_lkj(_covariance_under_prior(model, values, term))
            shares = model.layout.of(found, term).correlations
            shares[:] = density[:, None] / shares.shape[1]
    return found


def scales_under_prior(model: Model, values: Array) -> Array:
    """The quantities that the scales' priors are on, from reported values."""
    scales = [np.empty((len(values), 0))]
    for term in model.terms:
        part = model.layout.of(values, term)
        if isinstance(term, Constant):
            scales.append(part.scales ** (1 / term.power))
        elif isinstance(term, Shrinkage):
            scales.append(part.scales)
        elif isinstance(term, RandomEffects):
            variances = np.einsum("naa->na", _covariance_under_prior(model, values, term))
            scales.append(np.sqrt(np.abs(variances)))
    return np.asarray(np.hstack(scales) ** model.scale_prior.power)


def _covariance_under_prior(model: Model, values: Array, term: RandomEffects) -> Array:
    basis = term.prior.basis
    return np.asarray(basis @ term.covariance(model.layout.of(values, term)) @ basis.T)

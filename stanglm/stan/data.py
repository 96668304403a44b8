"""A model as the data of its Stan program: rows collapsed, coefficients whitened."""

from typing import Any

import numpy as np
from scipy import sparse

from stanglm.arrays import Array
from stanglm.model.coordinates import Coordinates
from stanglm.model.distributions import Independent
from stanglm.model.families import Binomial, Gaussian
from stanglm.model.moments import triangular_factor
from stanglm.model.posterior import Model
from stanglm.stan.programs import family_number


def stan_data(coordinates: Coordinates) -> dict[str, Any]:
    """What any of the programs could ask for. Each reads the names that it declares."""
    model, whitening = coordinates.model, coordinates.whitening
    layout, priors, prior = model.layout, model.priors, model.priors.coefficients
    pattern, y, weight, tally = _collapse(model)
    rows = model.predictors.take(pattern)
    data = {
        "P": len(whitening),
        "X": rows.X @ whitening,
        "eta_mode": coordinates.eta_mode[pattern],
        "y": y,
        "weight": weight,
        "family": family_number(model.family),
        "T": len(tally),
        "tally": tally,
        "beta_mode": coordinates.mode,
        "whitening": whitening,
        "prior_sd": prior.scale[0],
        "prior_mode": prior.standardise(priors.basis @ coordinates.mode),
        "prior_map": priors.basis @ whitening / prior.scale[:, None],
        "prior_shape": _shape(prior),
        "H": len(layout.hyper_names),
        "hyper_mode": coordinates.hyper_mode,
        "hyper_whitening": coordinates.hyper_whitening,
        "drift": coordinates.drift,
        "share": coordinates.share,
        "scale_prior": np.column_stack(
            [_shape(priors.scales), priors.scales.loc, priors.scales.scale]
        ),
        "scale_power": priors.scale_powers,
    }
    if layout.groupings:
        data |= _group_data(coordinates) | _sparse("Z", rows.Z)
    elif isinstance(model.family, Gaussian) and len(y) > len(whitening):
        data |= _rotate_to_few_rows(data)
    return data | {"N": len(data["y"])}


def _collapse(model: Model) -> tuple[Array, Array, Array, Array]:
    """One row for the observations that share predictors and, if binary, their outcome."""
    rows, n_patterns = model.response, len(model.predictors)
    count, total = rows.totals(rows.trials, n_patterns), rows.totals(rows.y, n_patterns)
    mean = total / np.maximum(count, 1)
    tally = model.family.tally(rows.y, rows.copies, mean[rows.pattern])
    pattern = np.arange(n_patterns)
    if isinstance(model.family, Binomial):
        pattern, mean = np.tile(pattern, 2), np.repeat([1.0, 0.0], n_patterns)
        count = np.r_[total, count - total]
    return pattern[count > 0], mean[count > 0], count[count > 0], tally


def _rotate_to_few_rows(data: dict[str, Any]) -> dict[str, Any]:
    """A sum of squares survives rotation, so as many rows as columns can stand for all."""
    size, weighted = data["P"], np.column_stack([data["X"], data["y"] - data["eta_mode"]])
    R = triangular_factor(weighted * np.sqrt(data["weight"])[:, None])
    return {
        "X": R[:size, :size],
        "y": R[:size, size],
        "eta_mode": np.zeros(size),
        "weight": np.ones(size),
        "tally": data["tally"] + [0, R[size, size] ** 2],
    }


def _group_data(coordinates: Coordinates) -> dict[str, Any]:
    model = coordinates.model
    n_columns, n_groups = np.array([g.shape for g in model.layout.groupings]).T
    information = np.zeros((model.design.n_effects, n_columns.max()))
    for span, blocks in zip(model.design.effect_slices, coordinates.information, strict=True):
        information[span, : blocks.shape[1]] = np.concatenate(blocks.swapaxes(0, 1))
    return {
        "has_scale": model.layout.has_scale,
        "S": model.layout.n_scales,
        "K": len(n_groups),
        "n_groups": n_groups,
        "n_columns": n_columns,
        "factor_of": np.repeat(np.arange(len(n_groups)) + 1, n_groups),
        "lkj_shape": model.priors.lkj_shapes,
        "Q": len(information),
        "information": information,
        "information_slope": coordinates.information_slope,
        "pull_mode": coordinates.pull_mode,
        "pull_map": coordinates.pull_map,
        "C": coordinates.coupling.nnz,
        **_sparse("coupling", coordinates.coupling),
    }


def _shape(prior: Independent) -> Array:
    return np.column_stack([prior.normal, prior.student_t, prior.laplace, prior.df])


def _sparse(name: str, matrix: sparse.csr_array) -> dict[str, Array]:
    return {
        name: matrix.data,
        f"{name}_column": matrix.indices + 1,
        f"{name}_start": matrix.indptr + 1,
    }

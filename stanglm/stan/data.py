"""A model as the data of its Stan program: rows collapsed, coefficients whitened."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse

from stanglm.arrays import Array
from stanglm.model.coordinates import Coordinates
from stanglm.model.distributions import Independent
from stanglm.model.families import Binomial, Gaussian
from stanglm.model.moments import triangular_factor
from stanglm.model.posterior import Model
from stanglm.progress import blocks
from stanglm.stan.programs import family_number


def stan_data(coordinates: Coordinates) -> dict[str, Any]:
    """What any of the programs could ask for. Each reads the names that it declares."""
    model, whitening = coordinates.model, coordinates.whitening
    layout, priors, prior = model.layout, model.priors, model.priors.coefficients
    pattern, y, weight, tally = _collapse(model)
    data = {
        "P": len(whitening),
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
    X, size = model.predictors.X, len(whitening)
    # A block at a time, so that the design is copied once at most.
    spans = blocks(len(y), size, cells=max(100_000, 4 * size**2))
    whitened = ((span, X[pattern[span]] @ whitening) for span in spans)
    if isinstance(model.family, Gaussian) and not layout.groupings and len(y) > size:
        data |= _rotate_to_few_rows(data, whitened)
    else:
        data["X"] = np.empty((len(y), size))
        for span, block in whitened:
            data["X"][span] = block
    if layout.groupings:
        data |= _group_data(coordinates) | _sparse("Z", model.predictors.Z[pattern])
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


def _rotate_to_few_rows(
    data: dict[str, Any], whitened: Iterable[tuple[slice, Array]]
) -> dict[str, Any]:
    """A sum of squares survives rotation, so as many rows as columns can stand for all."""
    size, residual = data["P"], data["y"] - data["eta_mode"]
    R = np.empty((0, size + 1))
    for span, block in whitened:
        weighted = np.column_stack([block, residual[span]]) * np.sqrt(data["weight"][span, None])
        R = triangular_factor(np.vstack([R, weighted]))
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
    for span, stack in zip(model.design.effect_slices, coordinates.information, strict=True):
        information[span, : stack.shape[1]] = np.concatenate(stack.swapaxes(0, 1))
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

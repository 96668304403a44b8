"""A model as the data of its Stan program: rows compressed, coefficients in their priors' basis."""

from typing import Any

import numpy as np
from scipy import sparse

from stanglm.common.arrays import Array
from stanglm.common.moments import triangular_factor
from stanglm.common.progress import blocks
from stanglm.engines.stan.programs import family_number
from stanglm.model.statement import Model
from stanglm.precondition.coordinates import Coordinates
from stanglm.priors.independent import Independent
from stanglm.terms.columns import Columns
from stanglm.terms.constant import Constant
from stanglm.terms.offset import offset_of
from stanglm.terms.term import of_kind


def stan_data(coordinates: Coordinates) -> dict[str, Any]:
    """What any of the programs could ask for. Each reads the names that it declares."""
    model, prior = coordinates.model, coordinates.model.coefficient_prior
    shapes = np.array([term.shape for term in model.random], dtype=int).reshape(-1, 2)
    data = {
        "family": family_number(model.family),
        "P": len(prior.forms),
        "prior": _table(prior),
        "prior_sd": prior.scale[0],
        "G": int(prior.log_exponential.sum()),
        "level": np.flatnonzero(prior.log_exponential) + 1,
        "S": len(model.scale_prior.forms),
        "scale_prior": _table(model.scale_prior),
        "scale_power": model.scale_prior.power,
        "K": len(shapes),
        "n_columns": shapes[:, 0],
        "n_groups": shapes[:, 1],
        "factor_of": np.repeat(np.arange(len(shapes)) + 1, shapes[:, 1]),
        "lkj_shape": [term.lkj_shape for term in model.random],
        "Q": len(model.layout.blocks.effects),
    }
    return data | _rows(coordinates) | _approximation(coordinates)


def _rows(coordinates: Coordinates) -> dict[str, Any]:
    model, rows = coordinates.model, coordinates.model.response
    compressed = model.family.compress(rows, model.n_patterns)
    pattern, y, weight = (values[compressed[2] > 0] for values in compressed)
    mean, *others = model.columns.values()
    data = {"y": y, "weight": weight} | _predictor(model, mean, pattern, "")
    if others:
        data |= _predictor(model, others[0], pattern, "2")
    else:
        powers = np.diag([float(term.power) for term in of_kind(model.terms, Constant)])
        data |= {"X2": powers, "X2_width": len(powers), "known2": np.zeros(len(powers))}
        data |= _sparse("Z2", sparse.csr_array(powers.shape))
    tally = model.family.tally(rows, np.searchsorted(pattern, rows.pattern) * bool(others))
    if model.family.is_quadratic and not (others or model.random) and len(y) > len(mean.columns):
        tally[0, 2] += _rotate_to_few_rows(data, model.prior_basis @ coordinates.mode)
    data |= {"T": len(tally), "tally": tally[:, 1:], "cell": tally[:, 0].astype(int) + 1}
    return data | {"N": len(data["y"]), "F": len(data["known2"])}


def _predictor(model: Model, term: Columns, pattern: Array, suffix: str) -> dict[str, Any]:
    X = np.empty((len(pattern), len(term.columns)))
    for span in blocks(*X.shape):  # so that the design is copied once at most
        X[span] = term.X[pattern[span]] @ term.inverse_basis
    return {
        f"X{suffix}": X,
        f"X{suffix}_width": X.shape[1],
        f"known{suffix}": offset_of(model.terms, term.parameter)[pattern],
        **_sparse(f"Z{suffix}", model.effects_matrix(term.parameter)[pattern]),
    }


def _rotate_to_few_rows(data: dict[str, Any], beta: Array) -> float:
    """A sum of squares survives rotation, so as many rows as columns can stand for all.

    Returns what is left of it.
    """
    X, size = data["X"], len(beta)
    residual, R = data["y"] - data["known"] - X @ beta, np.empty((0, size + 1))
    for span in blocks(len(X), size, cells=max(100_000, 4 * size**2)):
        weighted = np.column_stack([X[span], residual[span]]) * np.sqrt(data["weight"][span, None])
        R = triangular_factor(np.vstack([R, weighted]))
    X = R[:size, :size]
    data |= {"X": X, "y": R[:size, size], "known": -X @ beta, "weight": np.ones(size)}
    data["Z_start"] = data["Z_start"][: size + 1]
    return float(R[size, size] ** 2)


def _approximation(coordinates: Coordinates) -> dict[str, Any]:
    basis, stacks = coordinates.model.prior_basis, coordinates.information
    width = max((stack.shape[1] for stack in stacks), default=0)
    rows = [np.concatenate(stack.swapaxes(0, 1)) for stack in stacks]
    padded = (np.pad(part, ((0, 0), (0, width - part.shape[1]))) for part in rows)
    as_they_are = ["hyper_mode", "hyper_whitening", "drift", "share", "information_slope"]
    as_they_are += ["pull_mode", "pull_map", "pull_lift"]
    return {name: getattr(coordinates, name) for name in as_they_are} | {
        "L": coordinates.hypers.n_levels,
        "H": coordinates.hypers.size,
        "beta_mode": basis @ coordinates.mode,
        "whitening": basis @ coordinates.whitening,
        "lift": basis @ coordinates.hypers.lift,
        "information": np.vstack([np.empty((0, width)), *padded]),
        "C": coordinates.coupling.nnz,
        **_sparse("coupling", coordinates.coupling),
    }


def _table(prior: Independent) -> Array:
    flags = prior.normal, prior.student_t, prior.laplace
    return np.column_stack([*flags, prior.df, prior.loc, prior.scale])


def _sparse(name: str, matrix: sparse.csr_array) -> dict[str, Any]:
    return {
        name: matrix.data,
        f"{name}_size": matrix.nnz,
        f"{name}_column": matrix.indices + 1,
        f"{name}_start": matrix.indptr + 1,
    }

"""A model as the data of its Stan program: rows compressed, coefficients in their priors' basis."""

from typing import Any

import numpy as np
from scipy import sparse

from stanglm.common.arrays import Array, consecutive
from stanglm.common.moments import triangular_factor
from stanglm.common.progress import blocks
from stanglm.engines.stan.programs import general_program
from stanglm.formula.parsing import MEAN
from stanglm.model.statement import Model
from stanglm.precondition.coordinates import Coordinates
from stanglm.priors.independent import Independent
from stanglm.terms.columns import Columns
from stanglm.terms.constant import Constant
from stanglm.terms.offset import offset_of
from stanglm.terms.scalar import Scalar
from stanglm.terms.term import of_kind


def stan_data(coordinates: Coordinates) -> dict[str, Any]:
    """What any of the programs could ask for. Each reads the names that it declares."""
    model, prior = coordinates.model, coordinates.model.coefficient_prior
    shapes = np.array([term.shape for term in model.random], dtype=int).reshape(-1, 2)
    data = {
        **dict(zip(("family", "wrapper"), general_program(model.family)[1], strict=True)),
        "P": len(prior.forms),
        "prior": _table(prior),
        "prior_sd": prior.scale[0],
        "G": int(prior.skewed.sum()),
        "skewed": np.flatnonzero(prior.skewed) + 1,
        "skew": np.column_stack([prior.a, prior.b, prior.c])[prior.skewed],
        "n_shared": int(prior.shared.sum()),
        "shared": np.flatnonzero(prior.shared) + 1,
        "is_tied": int(model.ties is not None),
        "ties": np.empty((0, 0)) if model.ties is None else model.ties,
        "S": len(model.scale_prior.forms),
        "scale_prior": _table(model.scale_prior),
        "scale_power": model.scale_prior.power,
        "scale_rise": model.scale_prior.rise * model.scale_prior.power,
        "K": len(shapes),
        "n_columns": shapes[:, 0],
        "n_groups": shapes[:, 1],
        "factor_of": np.repeat(np.arange(len(shapes)) + 1, shapes[:, 1]),
        "lkj_shape": [term.lkj_shape for term in model.random],
        "Q": len(model.layout.blocks.effects),
    }
    return data | _rows(coordinates) | _approximation(coordinates)


def _rows(coordinates: Coordinates) -> dict[str, Any]:
    model, family = coordinates.model, coordinates.model.family
    mean, *others = model.columns.values()
    varies = bool(family.spread and family.spread.name in model.columns)
    pattern, y, weight, extra, tally, apart = family.compress(model.response, varies)
    data: dict[str, Any] = {
        "y": y,
        "weight": weight,
        "extra": extra,
        "apart": apart,
        "X_width": len(mean.columns),
    }
    data |= {"X": _design(mean, pattern), "known": offset_of(model.terms, MEAN)[pattern]}
    data |= _sparse("Z", model.effects_matrix(MEAN)[pattern]) | _further(model, others, pattern)
    if family.is_quadratic and not (others or model.random) and len(y) > len(mean.columns):
        tally[0, 2] += _rotate_to_few_rows(data, model.term_basis @ coordinates.mode)
    data |= {"T": len(tally), "tally": tally[:, 1:], "cell": tally[:, 0].astype(int) + 1}
    return data | {"N": len(data["y"])}


def _further(model: Model, terms: list[Columns], pattern: Array) -> dict[str, Any]:
    """The other predictors, end to end: those with a formula, a constant spread, the scalars."""
    powers, scalars = (
        [t.power for t in of_kind(model.terms, Constant)],
        of_kind(model.terms, Scalar),
    )
    owners = [*terms, *of_kind(model.terms, Constant), *scalars]
    sizes = [len(pattern) if term in terms else 1 for term in owners]
    spans = dict(zip((term.parameter for term in owners), consecutive(sizes), strict=True))
    widths = [len(term.columns) for term in terms]
    X = np.zeros((len(terms), len(pattern), max(widths, default=0)))
    known, Z = np.zeros(sum(sizes)), [sparse.csr_array((0, len(model.layout.blocks.effects)))]
    for term, design in zip(terms, X, strict=True):
        design[:, : len(term.columns)] = _design(term, pattern)
        known[spans[term.parameter]] = offset_of(model.terms, term.parameter)[pattern]
        Z.append(model.effects_matrix(term.parameter)[pattern])
    effects = sparse.vstack(
        [*Z, sparse.csr_array((len(owners) - len(terms), Z[0].shape[1]))], "csr"
    )
    return _sparse("Z2", effects) | {
        "R": len(terms),
        "X2": X.reshape(len(terms) * len(pattern), X.shape[2]),
        "X2_width": widths,
        "F": len(known),
        "known2": known,
        "spread_power": powers[0] if powers else 0,
        "n_scalars": len(scalars),
        "n_further": len(spans),
        "ends": [[spans[p.name].start + 1, spans[p.name].stop] for p in model.family.further],
    }


def _design(term: Columns, pattern: Array) -> Array:
    X = np.empty((len(pattern), len(term.columns)))
    for span in blocks(*X.shape):  # so that the design is copied once at most
        X[span] = term.X[pattern[span]] @ term.inverse_basis
    return X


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
    data["extra"] = np.zeros(size)
    data["Z_start"] = data["Z_start"][: size + 1]
    return float(R[size, size] ** 2)


def _approximation(coordinates: Coordinates) -> dict[str, Any]:
    basis, stacks = coordinates.model.term_basis, coordinates.information
    width = max((stack.shape[1] for stack in stacks), default=0)
    rows = [np.concatenate(stack.swapaxes(0, 1)) for stack in stacks]
    padded = (np.pad(part, ((0, 0), (0, width - part.shape[1]))) for part in rows)
    as_they_are = [
        "hyper_mode",
        "hyper_whitening",
        "stretch",
        "bow",
        "drift",
        "share",
        "information_slope",
    ]
    as_they_are += ["pull_mode", "pull_map", "pull_lift"]
    return {name: getattr(coordinates, name) for name in as_they_are} | {
        "L": coordinates.hypers.n_levels,
        "H": coordinates.hypers.size,
        "beta_mode": basis @ coordinates.mode,
        "whitening": basis @ coordinates.whitening,
        "lift": basis @ coordinates.hypers.lift,
        "n_bends": len(coordinates.bend.shares),
        "bend_shares": coordinates.bend.shares @ coordinates.whitening,
        "is_gap": 1.0 * coordinates.bend.is_gap,
        "bend_spread": basis @ coordinates.bend.spread,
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

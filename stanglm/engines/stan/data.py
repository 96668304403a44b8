"""A model as the data of its Stan program: rows compressed, coefficients in their priors' basis."""

from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from stanglm.common.arrays import Array, consecutive
from stanglm.common.progress import blocks
from stanglm.engines.stan.programs import general_program
from stanglm.engines.stan.squares import quadratic, rotated
from stanglm.model.statement import Model
from stanglm.precondition.coordinates import Coordinates
from stanglm.priors.independent import Independent
from stanglm.terms.columns import Columns
from stanglm.terms.constant import Constant
from stanglm.terms.offset import offset_of
from stanglm.terms.scalar import Scalar
from stanglm.terms.term import of_kind

FULL = 0.2  # the share of its rows that a column must fill, for a dense product to be the faster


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
        "Q": len(coordinates.pull_mode),
        "n_dense": model.n_dense,
    }
    return (
        data
        | _rows(coordinates)
        | _rest(coordinates)
        | _approximation(coordinates)
        | _shrunk(coordinates)
        | _funnels(coordinates)
        | _tails(coordinates)
    )


class _Predictor(NamedTuple):
    X: Array
    reads: Array  # what each of its columns multiplies, among the coefficients and then the effects
    Z: sparse.csr_array
    known: Array


def _rows(coordinates: Coordinates) -> dict[str, Any]:
    model, family = coordinates.model, coordinates.model.family
    varies = bool(family.spread and family.spread.name in model.columns)
    pattern, y, weight, extra, tally, apart = family.compress(model.response, varies)
    mean, *others = (_predictor(coordinates, term, pattern) for term in model.columns.values())
    reads = np.hstack([each.reads for each in (mean, *others)]) + 1
    data: dict[str, Any] = {"y": y, "weight": weight, "extra": extra, "apart": apart}
    data |= {"X": mean.X, "X_width": len(mean.reads), "known": mean.known}
    data |= {"reads": reads, "n_reads": len(reads)} | _sparse("Z", mean.Z)
    data |= _further(model, others, mean.Z[:0])
    data |= _sparse("squares", sparse.csr_array((0, 0))) | {"squares_about": np.empty((0, 2))}
    if family.is_quadratic and not others and len(y) > len(reads):
        tally[0, 2] += _fewer_rows(coordinates, data, mean)
    data |= {"T": len(tally), "tally": tally[:, 1:], "cell": tally[:, 0].astype(int) + 1}
    return data | {"N": len(data["y"])}


def _predictor(coordinates: Coordinates, term: Columns, pattern: Array) -> _Predictor:
    model, count = coordinates.model, len(coordinates.mode)
    X, reads = _design(term, pattern), np.arange(count)[model.layout.spans(term).coefficients]
    Z = model.effects_matrix(term.parameter)[pattern]
    if model.n_dense:
        turned = Z[:, : model.n_dense] @ coordinates.axes
        is_full = np.count_nonzero(turned, axis=0) > FULL * len(turned)
        X, reads = np.hstack([X, turned[:, is_full]]), np.r_[reads, count + np.flatnonzero(is_full)]
        Z = sparse.hstack([sparse.csr_array(turned * ~is_full), Z[:, model.n_dense :]], "csr")
    return _Predictor(X, reads, Z, offset_of(model.terms, term.parameter)[pattern])


def _further(model: Model, others: list[_Predictor], no_rows: sparse.csr_array) -> dict[str, Any]:
    """The other predictors, end to end: those with a formula, a constant spread, the scalars."""
    constants, scalars = of_kind(model.terms, Constant), of_kind(model.terms, Scalar)
    alone = [term.parameter for term in (*constants, *scalars)]
    sizes = [len(each.X) for each in others] + [1] * len(alone)
    spans = dict(zip([*list(model.columns)[1:], *alone], consecutive(sizes), strict=True))
    widths = [len(each.reads) for each in others]
    X = np.zeros((sum(sizes) - len(alone), max(widths, default=0)))
    for each, span in zip(others, spans.values(), strict=False):
        X[span, : len(each.reads)] = each.X
    Z = sparse.vstack([no_rows, *(each.Z for each in others)], "csr")
    Z.resize((sum(sizes), Z.shape[1]))
    return _sparse("Z2", Z) | {
        "R": len(others),
        "X2": X,
        "X2_width": widths,
        "F": sum(sizes),
        "known2": np.hstack([*(each.known for each in others), np.zeros(len(alone))]),
        "spread_power": constants[0].power if constants else 0,
        "n_scalars": len(scalars),
        "n_further": len(spans),
        "ends": [[spans[p.name].start + 1, spans[p.name].stop] for p in model.family.further],
    }


def _design(term: Columns, pattern: Array) -> Array:
    X = np.empty((len(pattern), len(term.columns)))
    for span in blocks(*X.shape):  # so that the design is copied once at most
        X[span] = term.X[pattern[span]] @ term.inverse_basis
    return X


def _fewer_rows(coordinates: Coordinates, data: dict[str, Any], mean: _Predictor) -> float:
    """Of a Gaussian with one sigma. Returns the part of its sum of squares that they leave out."""
    model, size = coordinates.model, len(mean.reads)
    if not mean.Z.nnz:
        centre = np.pad(model.term_basis @ coordinates.mode, (0, model.n_dense))[mean.reads]
        residual = data["y"] - mean.known - mean.X @ centre
        R = rotated(data["weight"], mean.X, residual)
        X = R[:size, :size]
        data |= {"X": X, "y": R[:size, size], "known": -X @ centre, "weight": np.ones(size)}
        data |= {"extra": np.zeros(size), "Z_start": data["Z_start"][: size + 1]}
        return float(R[size, size] ** 2)
    found = quadratic(
        coordinates, mean.X, mean.reads, mean.Z, data["y"] - mean.known, data["weight"]
    )
    if found is None:
        return 0
    # One row of no weight stays, so that the family's own term for sigma is counted.
    data |= dict.fromkeys(["y", "weight", "extra", "known"], np.zeros(1)) | {"X": mean.X[:1]}
    data |= _sparse("Z", mean.Z[:1]) | _sparse("squares", found.matrix)
    data["squares_about"] = np.column_stack([found.centre, found.slope])
    return found.constant


def _rest(coordinates: Coordinates) -> dict[str, Any]:
    """In terms of Stan's coefficients, and of its dense effects, which are turned."""
    model, none = coordinates.model, np.empty((0, 0))
    if not (rest := model.rest):
        return {"n_axes": 0} | dict.fromkeys(["rest", "rest_beta", "rest_scale", "rest_u"], none)
    of_effects = rest.axes.effects[:, : len(coordinates.pull_mode)].copy()
    of_effects[:, : model.n_dense] = of_effects[:, : model.n_dense] @ coordinates.axes
    inverse = linalg.block_diag(*(term.inverse_basis for term in model.fixed))
    return {
        "n_axes": len(rest.origin),
        "rest": np.column_stack([rest.origin, rest.slope, rest.curvature]),
        "rest_beta": rest.axes.coefficients @ inverse,
        "rest_scale": rest.axes.scales,
        "rest_u": of_effects,
    }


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
        "lift": basis @ coordinates.hypers.lift,
        "n_bends": len(coordinates.bend.shares),
        "bend_shares": coordinates.bend.shares @ coordinates.whitening,
        "is_gap": 1.0 * coordinates.bend.is_gap,
        "bend_spread": basis @ coordinates.bend.spread,
        "information": np.vstack([np.empty((0, width)), *padded]),
        "link_start": [start + 1 for links in coordinates.links for start in links.indptr],
        "C": coordinates.coupling.nnz,
        **_sparse("coupling", coordinates.coupling),
    }


def _shrunk(coordinates: Coordinates) -> dict[str, Any]:
    model, size = coordinates.model, coordinates.hypers.size
    whitening = model.term_basis @ coordinates.whitening
    free, carry = np.hsplit(whitening, [whitening.shape[1] - len(model.shrunk)])
    own = np.abs(carry[model.shrunk])  # most of which is rounding
    carry[model.shrunk] *= own > 1e-11 * own.max(axis=1, keepdims=True, initial=0)
    data = {"n_shrunk": len(model.shrunk), "shrunk": model.shrunk + 1, "whitening": free}
    data |= _sparse("carry", sparse.csr_array(carry))
    maps = ["to_global", "to_slab", "to_information", "local_drift"]
    if not (shrink := coordinates.shrink):
        return data | dict.fromkeys(maps, np.empty((0, size))) | {"shrunk_shape": np.empty((0, 5))}
    shape = shrink.local_mode, shrink.local_width, np.diag(shrink.information), shrink.pull
    data["shrunk_shape"] = np.column_stack([*shape, shrink.centre])
    return data | {name: getattr(shrink, name) for name in maps}


def _funnels(coordinates: Coordinates) -> dict[str, Any]:
    none = np.empty((len(coordinates.drift) + coordinates.model.n_dense, 0))
    _, axes, to_weight, share, pull = coordinates.funnels or (none, none, none, [], [])
    shape = {"funnel_axes": axes, "funnel_weights": to_weight.T}
    return shape | {"n_funnels": len(share), "funnel_share": share, "funnel_pull": pull}


def _tails(coordinates: Coordinates) -> dict[str, Any]:
    reads, moves, stretch = coordinates.tails or [np.empty((0, 0))] * 3
    return {"n_tails": len(reads), "tails": np.column_stack([reads, moves.T, stretch])}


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

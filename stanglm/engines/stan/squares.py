"""A Gaussian's sum of squares, in forms whose cost does not grow with the rows. Both are exact."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from stanglm.common.arrays import Array
from stanglm.common.moments import gram, triangular_factor
from stanglm.common.progress import blocks
from stanglm.precondition.coordinates import Coordinates
from stanglm.terms.constant import Constant
from stanglm.terms.term import of_kind

MOST_CANCELLED = 1e10  # the size of the terms that add up to a log density, to keep its digits


class Quadratic(NamedTuple):
    """constant + v @ (matrix @ v + slope), where v is Stan's beta and u less the centre."""

    centre: Array
    constant: float
    slope: Array
    matrix: sparse.csr_array  # triangular, which halves the work


def rotated(weight: Array, X: Array, residual: Array) -> Array:
    """A sum of squares survives rotation, so as many rows as columns can stand for all."""
    size = X.shape[1]
    R = np.empty((0, size + 1))
    for span in blocks(len(X), size, cells=max(100_000, 4 * size**2)):
        weighted = np.column_stack([X[span], residual[span]]) * np.sqrt(weight[span, None])
        R = triangular_factor(np.vstack([R, weighted]))
    return R


def quadratic(
    coordinates: Coordinates, X: Array, reads: Array, Z: sparse.csr_array, y: Array, weight: Array
) -> Quadratic | None:
    """Unless the rows are quicker, or rounding would show. X is on the places `reads`."""
    model, count = coordinates.model, len(coordinates.mode)
    if not of_kind(model.terms, Constant):
        return None
    positions = np.random.default_rng(0).standard_normal((8, coordinates.size))
    positions[0] = 0
    points = coordinates.point(positions)[0]
    effects = points.effects[:, : Z.shape[1]]
    effects[:, : model.n_dense] = effects[:, : model.n_dense] @ coordinates.axes
    centre, *around = np.hstack([points.coefficients @ model.term_basis.T, effects])
    Z = sparse.hstack([sparse.csr_array((len(y), count)), Z], "csr")
    placed = sparse.eye_array(len(centre), format="csr")[reads]
    weighted = sparse.diags_array(weight) @ Z
    between = sparse.csr_array(weighted.T @ X) @ placed
    whole = placed.T @ sparse.csr_array(gram(X, weight)) @ placed + between + between.T
    whole = whole + Z.T @ weighted
    matrix = sparse.csr_array(sparse.triu(whole) + sparse.triu(whole, 1))
    sizes = np.square(around - centre) @ whole.diagonal() * np.exp(-2 * points.scales[0, 0])
    if matrix.nnz > Z.nnz + 2 * len(y) + X.size / 4 or not sizes.max() < MOST_CANCELLED:
        return None
    residual = y - X @ centre[reads] - Z @ centre
    slope = -2 * (placed.T @ ((weight * residual) @ X) + weighted.T @ residual)
    return Quadratic(centre, float(weight @ residual**2), slope, matrix)

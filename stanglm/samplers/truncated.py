"""Z ~ Normal(mean, cov) given A Z <= b.

With Z = mean + L w, w is standard normal in a polytope. On any line through w the constraints
leave an interval from L to U, and the conditional is a normal truncated to it. Gibbs takes the
axes in turn as lines, and hit-and-run takes random ones. The axes follow the polytope's shape,
since in a thin, slanted region a step along any other direction would be tiny.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from stanglm.common.arrays import Array
from stanglm.common.settings import generator
from stanglm.errors import InputError, require_choice
from stanglm.samplers.chains import (
    Samples,
    State,
    chain_settings,
    covariance_root,
    finite_array,
    sample,
)

EMPTY = "The region A Z <= b is empty, or has no volume. Check the signs: Z >= c is -Z <= -c."


def standard_normal_between(lower: Array, upper: Array, rng: np.random.Generator) -> Array:
    """Inverts the log of the distribution function in the lower tail, where it keeps its digits."""
    sign = np.where(lower > 0, -1, 1)
    low, high = np.minimum(sign * lower, sign * upper), np.maximum(sign * lower, sign * upper)
    log_share = -rng.standard_exponential(low.shape)
    log_mass = np.logaddexp(
        special.log_ndtr(high) + log_share, special.log_ndtr(low) + np.log(-np.expm1(log_share))
    )
    values: Array = sign * np.clip(special.ndtri_exp(log_mass), low, high)
    return values


def truncated_normal(
    mean: ArrayLike,
    cov: ArrayLike,
    A: ArrayLike,
    b: ArrayLike,
    method: str = "gibbs",
    *,
    chains: int = 4,
    draws: int = 1000,
    warmup: int | None = None,
    seed: int | None = None,
) -> Samples:
    """Sample Normal(mean, cov) given A Z <= b, by "gibbs" or "hit_and_run".

    It finds its own start. Warm-up is 200 sweeps unless given.
    """
    require_choice("method", method, ("gibbs", "hit_and_run"))
    settings = chain_settings(chains, draws, warmup, seed)
    centre = finite_array("mean", mean).ravel()
    root = covariance_root(cov, len(centre), definite=False)
    normals, bounds = _standard_constraints(centre, root, A, b)
    start, axes = _interior(normals, bounds)

    def sweep(state: State) -> None:
        for axis in axes.T:
            line = (
                axis
                if method == "gibbs"
                else state.rng.standard_normal(state.position.shape) @ axes.T
            )
            line = np.atleast_2d(line / np.linalg.norm(line, axis=-1, keepdims=True))
            approach = line @ normals.T
            reach = np.maximum(bounds - state.position @ normals.T, 0) / approach
            lower = np.max(reach, axis=1, where=approach < 0, initial=-np.inf)
            upper = np.min(reach, axis=1, where=approach > 0, initial=np.inf)
            along = np.sum(state.position * line, axis=1)
            moved = standard_normal_between(along + lower, along + upper, state.rng) - along
            state.position = state.position + moved[:, None] * line

    position = np.tile(start, (settings.chains, 1))
    state = State(position, np.zeros(settings.chains), generator(settings.seed, "chains"))
    return Samples(centre + sample(state, sweep, settings, 200).draws @ root.T)


def _standard_constraints(
    mean: Array, root: Array, A: ArrayLike, b: ArrayLike
) -> tuple[Array, Array]:
    """The constraints on w, with unit normals and without those that cannot bind."""
    matrix = np.atleast_2d(finite_array("A", A))
    limits = finite_array("b", np.clip(np.asarray(b, dtype=float), -1e300, 1e300)).ravel()
    if matrix.shape != (len(limits), len(mean)):
        raise InputError(
            f"A must have a row for each of the {len(limits)} bounds and a column for each of the "
            f"{len(mean)} dimensions, but has shape {matrix.shape}."
        )
    normals, bounds = matrix @ root, limits - matrix @ mean
    length = np.linalg.norm(normals, axis=1)
    binding = (length > 1e-12 * np.linalg.norm(np.abs(matrix) @ np.abs(root), axis=1)) & (
        np.abs(bounds) < 1e12 * length
    )
    if (bounds[~binding] < 0).any():
        raise InputError(EMPTY)
    return normals[binding] / length[binding, None], bounds[binding] / length[binding]


def _interior(normals: Array, bounds: Array) -> tuple[Array, Array]:
    """The point that minimises |w|^2 / 2 - sum(log(slack)), and axes scaled to the curvature there.

    Newton's method on the optimality conditions needs no feasible start. It ends outside the
    region only if that is empty.
    """
    point, slack = np.zeros(normals.shape[1]), np.maximum(np.abs(bounds), 1)
    force = np.full(len(bounds), max(1, -bounds.min(initial=0)))
    for _ in range(300):
        stiffness = np.sqrt(force / slack)
        _, singular, right = np.linalg.svd(
            np.vstack([stiffness[:, None] * normals, np.eye(len(point))]), full_matrices=False
        )
        axes = right.T / singular
        gap = normals @ point + slack - bounds
        inside = (np.abs(gap) < 0.01 * slack).all() and (normals @ point < bounds).all()
        imbalance = np.r_[slack * force - 1, axes.T @ (point + normals.T @ force)]
        if inside and (np.abs(imbalance) < 0.1).all():
            return point, axes
        if stiffness.max(initial=0) > 1e30:
            break
        target = np.maximum(1, 0.1 * np.mean(slack * force)) if len(slack) else 1
        move = -axes @ (axes.T @ (point + normals.T @ ((target + force * gap) / slack)))
        slack_move = -gap - normals @ move
        force_move = (target - force * (slack + slack_move)) / slack
        length = 1 / max(1, 1.1 * np.max(np.r_[-slack_move / slack, -force_move / force, 0]))
        point = point + length * move
        slack = slack + length * slack_move
        force = force + length * force_move
    raise InputError(EMPTY)

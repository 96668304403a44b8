"""What the samplers share: the state of all chains, and the loop that advances them together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from stanglm.common.arrays import Array
from stanglm.common.settings import Settings, checked_settings, generator
from stanglm.common.views import View, Viewed
from stanglm.errors import InputError

LogDensity: TypeAlias = Callable[[Array], Array]


@dataclass
class State:
    position: Array  # (chains, dimensions)
    log_density: Array  # (chains,)
    rng: np.random.Generator
    adapting: bool = False

    def accept(self, log_ratio: Array) -> Array:
        """True with probability min(1, ratio), and never where that is undefined."""
        return np.greater(log_ratio, -self.rng.standard_exponential(log_ratio.shape))


# Moves the chains in place. Unless the state is adapting, it leaves the target invariant.
Transition: TypeAlias = Callable[[State], None]


@dataclass(frozen=True, repr=False)
class Samples(Viewed):
    """`draws` has the shape (chains, draws, dimensions)."""

    draws: Array

    def _view(self) -> View:
        sizes = "{:,} chains x {:,} draws x {:,} dimensions".format(*self.draws.shape)
        first = self.draws[..., :20]
        moments = {"mean": first.mean(axis=(0, 1)), "sd": first.std(axis=(0, 1))}
        return View({"draws": sizes}, pd.DataFrame(moments).rename_axis("dimension"))


def advance(
    state: State,
    transitions: Sequence[Transition],
    draws: int,
    thin: int = 1,
    keep: slice = slice(None),
    tick: Callable[[], object] = lambda: None,
) -> Array:
    """Applies all the transitions `thin` times for each draw of the dimensions in `keep`."""
    kept = np.empty((len(state.position), draws, state.position[:, keep].shape[1]))
    with np.errstate(all="ignore"):
        for draw in range(draws):
            for _ in range(thin):
                for transition in transitions:
                    transition(state)
            kept[:, draw] = state.position[:, keep]
            tick()
    return kept


def sample(state: State, transition: Transition, settings: Settings, warmup: int) -> Samples:
    settings.require_room(state.position.shape[1])
    state.adapting = True
    advance(
        state, [transition], warmup if settings.warmup is None else settings.warmup, keep=slice(0)
    )
    state.adapting = False
    return Samples(advance(state, [transition], settings.draws))


def chain_settings(chains: int, draws: int, warmup: int | None, seed: int | None) -> Settings:
    return checked_settings("mh", chains, draws, warmup, None, seed, False)


def starting_state(log_density: LogDensity, initial: ArrayLike, settings: Settings) -> State:
    start = np.atleast_2d(finite_array("initial", initial))
    if start.ndim > 2 or len(start) not in (1, settings.chains) or not start.size:
        raise InputError(
            f"initial must have shape (dimensions,) or (chains, dimensions), not {start.shape}."
        )
    position = np.broadcast_to(start, (settings.chains, start.shape[1])).copy()
    # With as many points as dimensions, a sum over the wrong axis would have the right shape.
    density = log_density(
        np.vstack([position, position[:1]]) if len(position) == start.shape[1] else position
    )
    if not np.isfinite(density).all():
        raise InputError(f"log_density is {density.min()} at initial. Start inside the support.")
    return State(position, density[: len(position)], generator(settings.seed, "chains"))


def checked(log_density: LogDensity) -> LogDensity:
    def evaluate(points: Array) -> Array:
        density = np.array(log_density(points.copy()), dtype=float)
        if density.shape != (len(points),):
            raise InputError(
                f"log_density must map shape {points.shape} to ({len(points)},), one value for "
                f"each row, but gave {density.shape}. Sum over axis=1."
            )
        return density

    return evaluate


def finite_array(name: str, values: ArrayLike) -> Array:
    try:
        return np.asarray_chkfinite(values, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be an array of finite numbers.") from None


def covariance_root(cov: ArrayLike, size: int, definite: bool = True) -> Array:
    """A matrix L with L L' = cov. It has fewer columns than rows if cov is singular."""
    matrix = np.atleast_2d(finite_array("cov", cov))
    if matrix.shape == (size, size) and (np.diag(matrix) >= 0).all():
        sd = np.sqrt(np.diag(matrix))
        unit = np.where(sd > 0, sd, 1)
        correlation = matrix / np.outer(unit, unit)
        values, vectors = np.linalg.eigh(correlation)
        kept = values > 1e-14 * size
        if (
            np.allclose(correlation, correlation.T)
            and values[0] > -1e-9
            and (kept.all() or (not definite and kept.any()))
        ):
            root: Array = sd[:, None] * vectors[:, kept] * np.sqrt(values[kept])
            return root
    kind = "definite" if definite else "semidefinite"
    raise InputError(f"cov must be a symmetric positive {kind} matrix, {size} by {size}.")


def autocorrelation(draws: Array, lag: int) -> Array:
    """Of each dimension about its mean over all chains. A cheap gauge for tuning and screening."""
    centred = draws - draws.mean(axis=(0, 1))
    lagged = np.einsum("cnd,cnd->d", centred[:, lag:], centred[:, :-lag]) / (draws.shape[1] - lag)
    ratio: Array = lagged / (np.einsum("cnd,cnd->d", centred, centred) / draws.shape[1] + 1e-300)
    return ratio

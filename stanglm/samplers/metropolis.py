"""Metropolis-Hastings with any kernel K(b' | b).

A proposed b' is accepted with probability min(1, p(b') K(b | b') / (p(b) K(b' | b))).
"""

import copy
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from stanglm.common.arrays import Array
from stanglm.errors import InputError
from stanglm.samplers.chains import (
    LogDensity,
    Samples,
    State,
    chain_settings,
    checked,
    sample,
    starting_state,
)

SCORED_AT_ONCE = 256


class Proposal(Protocol):
    """A kernel. Points are (chains, dimensions).

    It may also have `adapt(position, acceptance)`, which is called in warm-up only, or
    `independent = True`, if it ignores the current point.
    """

    def draw(self, current: Array, rng: np.random.Generator) -> Array: ...

    def log_density(self, proposed: Array, current: Array) -> Array:
        """log K(proposed | current) for each chain, up to a constant."""


class MetropolisStep:
    """Updates the dimensions in `block` and holds the others fixed."""

    def __init__(
        self, log_density: LogDensity, proposal: Proposal, block: slice = slice(None)
    ) -> None:
        self.log_density, self.proposal, self.block = log_density, proposal, block
        self.scores_ahead = getattr(proposal, "independent", False) and block == slice(None)
        self.scored: list[tuple[Array, Array]] = []

    def __call__(self, state: State) -> None:
        candidate, density = self._candidate(state)
        current, proposed = state.position[:, self.block], candidate[:, self.block]
        back = self.proposal.log_density(current, proposed)
        forth = self.proposal.log_density(proposed, current)
        if np.shape(back) not in ((), density.shape):
            raise InputError(
                f"A proposal's log_density must give shape {density.shape}, not {np.shape(back)}."
            )
        log_ratio = density - state.log_density + back - forth
        accepted = state.accept(log_ratio)
        state.position = np.where(accepted[:, None], candidate, state.position)
        state.log_density = np.where(accepted, density, state.log_density)
        if state.adapting and hasattr(self.proposal, "adapt"):
            acceptance = np.exp(np.minimum(np.fmax(log_ratio, -np.inf), 0)).mean()
            self.proposal.adapt(state.position[:, self.block], acceptance)

    def _candidate(self, state: State) -> tuple[Array, Array]:
        """Independent proposals are scored many steps ahead, in one call of the density."""
        if not self.scored:
            chains = len(state.position)
            steps = max(1, SCORED_AT_ONCE // chains) if self.scores_ahead else 1
            candidates = np.concatenate([state.position] * steps)
            current = candidates[:, self.block]
            drawn = self.proposal.draw(current, state.rng)
            if np.shape(drawn) != current.shape:
                raise InputError(
                    f"A proposal's draw must give shape {current.shape}, not {np.shape(drawn)}."
                )
            candidates[:, self.block] = drawn
            densities = self.log_density(candidates).reshape(steps, chains)
            self.scored = list(zip(candidates.reshape(steps, chains, -1), densities, strict=True))
        return self.scored.pop()


def metropolis_hastings(
    log_density: LogDensity,
    initial: ArrayLike,
    proposal: Proposal,
    *,
    chains: int = 4,
    draws: int = 1000,
    warmup: int | None = None,
    seed: int | None = None,
) -> Samples:
    """Sample a density, known up to a constant, that maps (n, dimensions) to (n,).

    `initial` is one point, or one for each chain. Warm-up is 1,000 steps unless given.
    """
    if isinstance(proposal, type) or not all(hasattr(proposal, m) for m in ("draw", "log_density")):
        raise InputError(
            "A proposal is an object, such as RandomWalk(), with the methods draw(current, rng) "
            "and log_density(proposed, current)."
        )
    settings, log_density = chain_settings(chains, draws, warmup, seed), checked(log_density)
    own = copy.deepcopy(proposal) if hasattr(proposal, "adapt") else proposal
    state = starting_state(log_density, initial, settings)
    return sample(state, MetropolisStep(log_density, own), settings, 1000)

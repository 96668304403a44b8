"""How long and how widely to sample, and the random streams of a seed."""

import secrets
from dataclasses import dataclass

import numpy as np
from joblib import cpu_count

from stanglm import limits
from stanglm.errors import require_choice, require_whole

METHODS = ("nuts", "mh", "gibbs")


@dataclass(frozen=True)
class Settings:
    method: str
    chains: int
    draws: int
    warmup: int | None
    cores: int | None
    seed: int
    progress: bool | None
    exact: bool = False  # whether the rows may not be folded

    @property
    def workers(self) -> int:
        return self.cores or int(cpu_count())

    def require_room(self, n_parameters: int) -> None:
        limits.require_within(
            limits.ARRAY_CELLS,
            self.chains * self.draws * (n_parameters + 7),  # Stan adds seven columns of its own
            "The number of values to keep (chains x draws x parameters)",
            "Ask for fewer draws or chains.",
        )


def checked_settings(
    method: str,
    chains: int,
    draws: int,
    warmup: int | None,
    cores: int | None,
    seed: int | None,
    progress: bool | None,
    exact: bool = False,
) -> Settings:
    require_choice("method", method, METHODS)
    settings = Settings(
        method,
        require_whole("chains", chains, 1),
        require_whole("draws", draws, 1),
        None if warmup is None else require_whole("warmup", warmup, 0),
        None if cores is None else require_whole("cores", cores, 1),
        secrets.randbits(31) if seed is None else require_whole("seed", seed, 0),
        progress,
        exact,
    )
    limits.require_within(limits.CHAINS, settings.chains, "The number of chains", "Use fewer.")
    limits.require_within(limits.WARMUP, settings.warmup or 0, "The warm-up", "Use a shorter one.")
    return settings


def generator(seed: int, purpose: str) -> np.random.Generator:
    """A stream of its own for each use of one seed."""
    return np.random.default_rng([require_whole("seed", seed, 0), *purpose.encode()])

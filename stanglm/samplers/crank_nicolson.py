"""The Crank-Nicolson kernel, b' ~ Normal(sqrt(1 - step^2) b, step^2 I).

It is reversible for the standard normal, so acceptance depends only on how the target differs
from that, not on the dimension. At step = 1 it is an independence kernel.
"""

import numpy as np

from stanglm.common.arrays import Array


class CrankNicolson:
    def __init__(self) -> None:
        self.step, self.adaptations = 0.7, 0

    def draw(self, current: Array, rng: np.random.Generator) -> Array:
        return self._centre(current) + self.step * rng.standard_normal(current.shape)

    def log_density(self, proposed: Array, current: Array) -> Array:
        density: Array = -np.square((proposed - self._centre(current)) / self.step).sum(axis=1) / 2
        return density

    def adapt(self, position: Array, acceptance: float) -> None:
        self.adaptations += 1
        self.step = min(1, self.step * np.exp((acceptance - 0.3) / np.sqrt(self.adaptations)))

    def _centre(self, current: Array) -> Array:
        centre: Array = np.sqrt(1 - self.step**2) * current
        return centre

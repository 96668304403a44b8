"""The Gaussian random walk, b' ~ Normal(b, step^2 cov). It is symmetric, so K cancels."""

import numpy as np
from numpy.typing import ArrayLike

from stanglm.common.arrays import Array
from stanglm.errors import InputError
from stanglm.samplers.chains import covariance_root, finite_array


class RandomWalk:
    """Starts from `cov`, or the identity. Warm-up tunes the step and learns the covariance."""

    def __init__(self, cov: ArrayLike | None = None) -> None:
        self.root = (
            None
            if cov is None
            else covariance_root(cov, len(np.atleast_2d(finite_array("cov", cov))))
        )
        self.log_step = 0.0
        self.window: list[Array] = []
        self.window_length = 50

    def draw(self, current: Array, rng: np.random.Generator) -> Array:
        size = current.shape[1]
        if self.root is None:
            self.root = np.eye(size)
        if len(self.root) != size:
            raise InputError(
                f"cov has {len(self.root)} rows, but the target has {size} dimensions."
            )
        step = 2.38 / np.sqrt(size) * np.exp(self.log_step)  # the best for a normal target
        proposed: Array = current + step * rng.standard_normal(current.shape) @ self.root.T
        return proposed

    def log_density(self, proposed: Array, current: Array) -> Array:
        return np.zeros(len(current))

    def adapt(self, position: Array, acceptance: float) -> None:
        size = position.shape[1]
        self.window.append(position)
        self.log_step += (acceptance - 0.234 - 0.2 / size) * 2 / np.sqrt(len(self.window))
        if len(self.window) == self.window_length and self.root is not None:
            # A walk yields about one effective draw in 3 * size steps. Until it has enough of
            # them, most of the weight stays on the covariance that it has been using.
            visited = np.concatenate(self.window)
            effective = len(visited) / (3 * size)
            trust = effective / (effective + size)
            seen = np.atleast_2d(np.cov(visited, rowvar=False))
            used = np.exp(2 * self.log_step) * self.root @ self.root.T
            self.root = np.linalg.cholesky(trust * seen + (1 - trust) * used)
            self.log_step, self.window, self.window_length = 0.0, [], self.window_length * 3 // 2

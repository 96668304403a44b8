"""Data augmentation for probit regression with a normal prior.

Row i has a threshold T_i ~ Normal(0, 1), and y_i = 1 exactly when T_i <= eta_i. Given beta, T_i is
a normal truncated at eta_i. Given the margins eta - T, beta is normal, as in a linear regression
with unit variance (Albert and Chib 1993, JASA 88, 669-679).
"""

import numpy as np
from scipy import special

from stanglm.arrays import Array
from stanglm.samplers.chains import State


class LatentThresholdStep:
    """For eta = offset + X beta and beta ~ Normal(prior_mean, inverse of prior_precision)."""

    def __init__(
        self, X: Array, offset: Array, y: Array, prior_mean: Array, prior_precision: Array
    ) -> None:
        self.X, self.offset, self.sign = X, offset, 2 * y - 1
        self.prior_pull = prior_precision @ prior_mean
        self.root = np.linalg.inv(np.linalg.cholesky(X.T @ X + prior_precision))

    def __call__(self, state: State) -> None:
        eta = self.offset + state.position @ self.X.T
        log_chance = special.log_ndtr(self.sign * eta) - state.rng.standard_exponential(eta.shape)
        thresholds = self.sign * special.ndtri_exp(log_chance)
        pull = (eta - thresholds - self.offset) @ self.X + self.prior_pull
        noise = state.rng.standard_normal(pull.shape)
        state.position = (pull @ self.root.T + noise) @ self.root

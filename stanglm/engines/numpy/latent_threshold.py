"""Data augmentation for probit regression with normal and Student t priors.

Row i has a threshold T_i ~ Normal(0, 1), and y_i = 1 exactly when T_i <= eta_i. Given beta, T_i is
a normal truncated at eta_i. Given the margins eta - T, beta is normal, as in a linear regression
with unit variance (Albert and Chib 1993, JASA 88, 669-679). A t prior is a normal whose precision
is a gamma variable, which is drawn in its turn.
"""

import numpy as np
from scipy import special

from stanglm.common.arrays import Array
from stanglm.priors.independent import Independent
from stanglm.samplers.chains import State


class LatentThresholdStep:
    """For eta = offset + X beta, with `prior` on prior_shift + prior_map beta, standardised."""

    def __init__(
        self,
        X: Array,
        offset: Array,
        y: Array,
        prior: Independent,
        prior_shift: Array,
        prior_map: Array,
    ) -> None:
        self.X, self.offset, self.sign, self.gram = X, offset, 2 * y - 1, X.T @ X
        self.prior, self.prior_shift, self.prior_map = prior, prior_shift, prior_map

    def __call__(self, state: State) -> None:
        rng, df = state.rng, self.prior.df
        eta = self.offset + state.position @ self.X.T
        log_chance = special.log_ndtr(self.sign * eta) - rng.standard_exponential(eta.shape)
        thresholds = self.sign * special.ndtri_exp(log_chance)

        standard = self.prior_shift + state.position @ self.prior_map.T
        mixing = rng.chisquare(df + 1, standard.shape) / (df + standard**2)
        weight = np.where(self.prior.student_t, mixing, 1)

        precision = self.gram + self.prior_map.T * weight[:, None] @ self.prior_map
        pull = (
            eta - thresholds - self.offset
        ) @ self.X - weight * self.prior_shift @ self.prior_map
        noise = np.linalg.cholesky(precision) @ rng.standard_normal((*pull.shape, 1))
        state.position = np.linalg.solve(precision, pull[..., None] + noise)[..., 0]

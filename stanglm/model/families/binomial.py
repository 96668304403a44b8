"""The binomial family and its links."""

import math
from abc import abstractmethod
from typing import Any

import numpy as np
from scipy import special

from stanglm.arrays import Array
from stanglm.model.families.base import Family


class Binomial(Family):
    name = "binomial"
    coefficient_df = 3  # a binary outcome sets no bound on an effect's size, so tails are heavy
    support = "whole numbers of successes, from 0 to the row's trials. Give counts, not shares."
    growth = "bounded"

    @property
    def stan_name(self) -> str:
        return self.link

    @abstractmethod
    def log_chances(self, eta: Array) -> tuple[Any, Any]:
        """Of a success and of a failure."""

    @abstractmethod
    def threshold(self, log_chance: Array, success: Array) -> Any:
        """The eta at which a success, or else a failure, has this log chance."""

    def log_kernel(self, y: Array, trials: Array, eta: Array, scale: Any) -> Any:
        success, failure = self.log_chances(eta)
        return y * success + (trials - y) * failure

    def log_constant(self, y: Array, trials: Array) -> Any:
        return -np.log1p(trials) - special.betaln(y + 1, trials - y + 1)

    def marginal_mean(self, eta: Array, variance: Array) -> Any:
        """By the trapezoid rule, which converges geometrically for so smooth an integrand."""
        sd = np.sqrt(variance)
        widest = min(float(sd.max()), 20)
        step = 0.7 / max(1, widest)
        nodes = np.arange(step / 2, 5.5 + min(widest, 3), step)
        weights = np.exp(-(nodes**2) / 2)
        pairs = (self.mean(eta + x * sd) + self.mean(eta - x * sd) for x in nodes)
        return sum(w * pair for w, pair in zip(weights / (2 * weights.sum()), pairs, strict=True))

    def variance(self, mean: Array, scale: Any) -> Any:
        return mean * (1 - mean)

    def simulate(self, rng: np.random.Generator, mean: Array, trials: Any, scale: Any) -> Any:
        return rng.binomial(np.asarray(trials, dtype=np.int64), mean)

    def allows(self, y: Array, trials: Array) -> Any:
        return (y >= 0) & (y <= trials) & (y == np.round(y))

    def rough_eta(self, y: Array, trials: Array) -> Any:
        return self.threshold(np.log((y + 0.5) / (trials + 1)), np.array(True))

    def prior_location(self, y: Array, trials: Array, copies: Array) -> tuple[float, float]:
        return float(self.rough_eta(copies @ y, copies @ trials)), 1

    def open_side(self, y: Array, trials: Array) -> Any:
        return 1.0 * (y == trials) - (y == 0)

    def maximum_likelihood(self, sm: Any, y: Any, X: Any, offset: Array, copies: Array) -> Any:
        family = sm.families.Binomial(getattr(sm.families.links, type(self).__name__)())
        return sm.GLM(y, X, family, offset=offset, freq_weights=copies).fit()


class Logit(Binomial):
    link = "logit"
    has_ratios = True

    def mean(self, eta: Array) -> Any:
        with np.errstate(over="ignore"):  # several times faster than special.expit
            return 1 / (1 + np.exp(-eta))

    def log_chances(self, eta: Array) -> tuple[Any, Any]:
        return special.log_expit(eta), special.log_expit(-eta)

    def log_kernel(self, y: Array, trials: Array, eta: Array, scale: Any) -> Any:
        # The hottest loop of the NumPy samplers: log(1 + e^eta) in place, without overflow.
        softplus = np.abs(eta)
        np.log1p(np.exp(np.negative(softplus, out=softplus), out=softplus), out=softplus)
        softplus += np.maximum(eta, 0)
        softplus *= trials
        return np.subtract(y * eta, softplus, out=softplus)

    def derivatives(self, y: Array, trials: Array, eta: Array, scale: Any) -> tuple[Array, Array]:
        success, failure = self.mean(eta), self.mean(-eta)
        return y * failure - (trials - y) * success, trials * success * failure

    def threshold(self, log_chance: Array, success: Array) -> Any:
        return np.where(success, 1, -1) * (log_chance - np.log(-np.expm1(log_chance)))


class Probit(Binomial):
    link = "probit"
    coefficient_unit = 1.5958

    def mean(self, eta: Array) -> Any:
        return special.ndtr(eta)

    def marginal_mean(self, eta: Array, variance: Array) -> Any:
        return special.ndtr(eta / np.sqrt(1 + variance))

    def log_chances(self, eta: Array) -> tuple[Any, Any]:
        rarer = special.log_ndtr(-np.abs(eta))
        commoner = np.log1p(-np.exp(rarer))
        return np.where(eta < 0, rarer, commoner), np.where(eta < 0, commoner, rarer)

    def derivatives(self, y: Array, trials: Array, eta: Array, scale: Any) -> tuple[Array, Array]:
        up, down = (math.sqrt(2 / math.pi) / special.erfcx(x / math.sqrt(2)) for x in (-eta, eta))
        weight = y * up * (up + eta) + (trials - y) * down * (down - eta)
        return y * up - (trials - y) * down, np.clip(weight, 0, trials)

    def threshold(self, log_chance: Array, success: Array) -> Any:
        return np.where(success, 1, -1) * special.ndtri_exp(log_chance)


class CLogLog(Binomial):
    link = "cloglog"
    has_ratios = True

    def mean(self, eta: Array) -> Any:
        return -np.expm1(-self._hazard(eta))

    def log_chances(self, eta: Array) -> tuple[Any, Any]:
        return np.log(self.mean(eta)) + np.minimum(eta + 300, 0), -self._hazard(eta)

    def derivatives(self, y: Array, trials: Array, eta: Array, scale: Any) -> tuple[Array, Array]:
        hazard = self._hazard(eta)
        up = 1 / special.exprel(hazard)
        weight = y * up * np.maximum(hazard + up - 1, 0) + (trials - y) * hazard
        return y * up - (trials - y) * hazard, weight

    def threshold(self, log_chance: Array, success: Array) -> Any:
        with np.errstate(divide="ignore"):
            hazard = -special.log1p(-np.exp(log_chance))
            hazard = np.where(log_chance > -1, -np.log(-np.expm1(log_chance)), hazard)
            if_success = np.where(log_chance < -40, log_chance, np.log(hazard))
            return np.where(success, if_success, np.log(-log_chance))

    @staticmethod
    def _hazard(eta: Array) -> Any:
        return np.exp(np.clip(eta, -300, 300))

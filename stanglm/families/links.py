"""Links: from a linear predictor, eta, to a parameter."""

import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
from scipy import special

from stanglm.common.arrays import Array
from stanglm.families.numerics import log1m_exp, normal_nodes, softplus


class Link(ABC):
    name: ClassVar[str]
    growth: ClassVar[str]  # of the parameter with eta: "bounded", "linear" or "exponential"
    has_ratios: ClassVar[bool] = False  # exp(coefficient) is an odds, rate, hazard or time ratio
    widening: ClassVar[float] = 1  # of the coefficients' default priors
    df: ClassVar[float | None] = None  # makes those Student t, where they are normal

    @abstractmethod
    def inverse(self, eta: Array) -> Any: ...

    @abstractmethod
    def forward(self, value: Array) -> Any: ...

    @abstractmethod
    def marginal(self, eta: Array, variance: Array) -> Any:
        """The mean of inverse(eta + u), where u ~ Normal(0, variance)."""


class Identity(Link):
    name = "identity"
    growth = "linear"

    def inverse(self, eta: Array) -> Any:
        return eta

    def forward(self, value: Array) -> Any:
        return value

    def marginal(self, eta: Array, variance: Array) -> Any:
        return eta


class Log(Link):
    name = "log"
    growth = "exponential"
    has_ratios = True

    def inverse(self, eta: Array) -> Any:
        return np.exp(eta)

    def marginal(self, eta: Array, variance: Array) -> Any:
        return self.inverse(eta + variance / 2)

    def forward(self, value: Array) -> Any:
        return np.log(value)


class LogAboveOne(Log):
    name = "log(x - 1)"

    def inverse(self, eta: Array) -> Any:
        return 1 + np.exp(eta)

    def forward(self, value: Array) -> Any:
        return np.log(np.maximum(value - 1, 1e-16))


class ChanceLink(Link):
    """To a probability. It knows the log-likelihood of y successes in so many trials."""

    growth = "bounded"
    variance: ClassVar[float]  # of the distribution whose function `inverse` is
    df = 3  # a binary outcome sets no bound on an effect's size, so tails are heavy

    @abstractmethod
    def log_chances(self, eta: Array) -> tuple[Any, Any]:
        """Of a success and of a failure."""

    @abstractmethod
    def threshold(self, log_chance: Array, success: Array) -> Any:
        """The eta at which a success, or else a failure, has this log chance."""

    @abstractmethod
    def derivatives(self, y: Array, trials: Array, eta: Array) -> tuple[Array, Array]: ...

    @abstractmethod
    def log_density(self, eta: Array) -> tuple[Any, Any]:
        """The log of the slope of `inverse`, and the slope of that log."""

    def forward(self, value: Array) -> Any:
        return self.threshold(np.log(np.clip(value, 1e-300, 1 - 1e-16)), np.array(True))

    def complement(self, eta: Array) -> Any:
        """1 - inverse(eta)."""
        return self.inverse(-eta)

    def log_between(self, lower: Array, upper: Array) -> Any:
        """log(inverse(upper) - inverse(lower)), from the tail that keeps its digits."""
        (below, above), (under, over) = self.log_chances(lower), self.log_chances(upper)
        larger, smaller = np.where(lower > 0, (above, over), (under, below))
        return larger + log1m_exp(smaller - larger)

    def log_kernel(self, y: Array, trials: Array, eta: Array) -> Any:
        success, failure = self.log_chances(eta)
        return y * success + (trials - y) * failure

    def marginal(self, eta: Array, variance: Array) -> Any:
        sd = np.sqrt(variance)
        nodes = zip(*normal_nodes(float(sd.max())), strict=True)
        return sum(weight * self.inverse(eta + x * sd) for x, weight in nodes)


class Logit(ChanceLink):
    name = "logit"
    variance = math.pi**2 / 3
    has_ratios = True

    def log_density(self, eta: Array) -> tuple[Any, Any]:
        return -np.abs(eta) - 2 * np.log1p(np.exp(-np.abs(eta))), -np.tanh(eta / 2)

    def log_between(self, lower: Array, upper: Array) -> Any:
        return np.log(-np.expm1(lower - upper)) - softplus(lower) - softplus(-upper)

    def inverse(self, eta: Array) -> Any:
        with np.errstate(over="ignore"):  # several times faster than special.expit
            return 1 / (1 + np.exp(-eta))

    def log_chances(self, eta: Array) -> tuple[Any, Any]:
        return special.log_expit(eta), special.log_expit(-eta)

    def log_kernel(self, y: Array, trials: Array, eta: Array) -> Any:
        total = softplus(eta)  # the hottest loop of the NumPy samplers, so it works in place
        total *= trials
        return np.subtract(y * eta, total, out=total)

    def derivatives(self, y: Array, trials: Array, eta: Array) -> tuple[Array, Array]:
        success, failure = self.inverse(eta), self.inverse(-eta)
        return y * failure - (trials - y) * success, trials * success * failure

    def threshold(self, log_chance: Array, success: Array) -> Any:
        return np.where(success, 1, -1) * (log_chance - np.log(-np.expm1(log_chance)))


class Probit(ChanceLink):
    name = "probit"
    variance = 1
    widening = 1.5958

    def log_density(self, eta: Array) -> tuple[Any, Any]:
        return -(eta**2 + math.log(2 * math.pi)) / 2, -eta

    def inverse(self, eta: Array) -> Any:
        return special.ndtr(eta)

    def marginal(self, eta: Array, variance: Array) -> Any:
        return special.ndtr(eta / np.sqrt(1 + variance))

    def log_chances(self, eta: Array) -> tuple[Any, Any]:
        rarer = special.log_ndtr(-np.abs(eta))
        commoner = np.log1p(-np.exp(rarer))
        return np.where(eta < 0, rarer, commoner), np.where(eta < 0, commoner, rarer)

    def derivatives(self, y: Array, trials: Array, eta: Array) -> tuple[Array, Array]:
        up, down = (math.sqrt(2 / math.pi) / special.erfcx(x / math.sqrt(2)) for x in (-eta, eta))
        weight = y * up * (up + eta) + (trials - y) * down * (down - eta)
        return y * up - (trials - y) * down, np.clip(weight, 0, trials)

    def threshold(self, log_chance: Array, success: Array) -> Any:
        return np.where(success, 1, -1) * special.ndtri_exp(log_chance)


class CLogLog(ChanceLink):
    name = "cloglog"
    variance = math.pi**2 / 6
    has_ratios = True

    def log_density(self, eta: Array) -> tuple[Any, Any]:
        return eta - self._hazard(eta), 1 - self._hazard(eta)

    def inverse(self, eta: Array) -> Any:
        return -np.expm1(-self._hazard(eta))

    def complement(self, eta: Array) -> Any:
        return np.exp(-self._hazard(eta))

    def log_chances(self, eta: Array) -> tuple[Any, Any]:
        return np.log(self.inverse(eta)) + np.minimum(eta + 300, 0), -self._hazard(eta)

    def derivatives(self, y: Array, trials: Array, eta: Array) -> tuple[Array, Array]:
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

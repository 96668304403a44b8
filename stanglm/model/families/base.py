"""What every family, with its link, provides.

`scale` is sigma, or the square root of the dispersion. `trials` is 1 outside the binomial.
"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from stanglm.arrays import Array
from stanglm.errors import InputError, listing


class Family(ABC):
    name: ClassVar[str]
    link: ClassVar[str]
    discrete: ClassVar[bool] = True
    scale_name: ClassVar[str | None] = None
    scale_power: ClassVar[int] = 1  # the reported parameter is scale ** scale_power
    coefficient_unit: ClassVar[float] = 1  # widens the default priors of the coefficients
    coefficient_df: ClassVar[float | None] = None  # makes them Student t, where they are normal
    support: ClassVar[str]
    growth: ClassVar[str]  # of the mean with eta: "bounded", "linear" or "exponential"
    has_ratios: ClassVar[bool] = False  # exp(coefficient) is an odds, rate, hazard or time ratio

    @property
    def stan_name(self) -> str:
        """What comes before _log_likelihood in the name of its Stan function."""
        return self.name

    @abstractmethod
    def mean(self, eta: Array) -> Any:
        """The inverse link."""

    @abstractmethod
    def marginal_mean(self, eta: Array, variance: Array) -> Any:
        """The mean of mean(eta + u), where u ~ Normal(0, variance)."""

    @abstractmethod
    def variance(self, mean: Array, scale: Any) -> Any:
        """Of one trial."""

    @abstractmethod
    def log_kernel(self, y: Array, trials: Array, eta: Array, scale: Any) -> Any:
        """The terms of the log-likelihood that hold a parameter."""

    @abstractmethod
    def log_constant(self, y: Array, trials: Array) -> Any:
        """And the other terms."""

    @abstractmethod
    def derivatives(self, y: Array, trials: Array, eta: Array, scale: Any) -> tuple[Array, Array]:
        """The log-likelihood's slope in eta, and its curvature there as a positive weight."""

    @abstractmethod
    def simulate(self, rng: np.random.Generator, mean: Array, trials: Any, scale: Any) -> Any:
        """One outcome for each mean."""

    @abstractmethod
    def allows(self, y: Array, trials: Array) -> Any:
        """Which outcomes are possible."""

    @abstractmethod
    def rough_eta(self, y: Array, trials: Array) -> Any:
        """Near the linear predictor that fits each row alone: where the search starts."""

    @abstractmethod
    def prior_location(self, y: Array, trials: Array, copies: Array) -> tuple[float, float]:
        """The default prior's centre for the mean linear predictor, and its unit."""

    @abstractmethod
    def maximum_likelihood(self, sm: Any, y: Any, X: Any, offset: Array, copies: Array) -> Any:
        """The fit by statsmodels.api, passed as `sm`."""

    def open_side(self, y: Array, trials: Array) -> Any:
        """The sign of the infinite eta at which each row is fitted perfectly, or 0."""
        return np.zeros(len(y))

    def tally(self, y: Array, copies: Array, row_mean: Array) -> Array:
        """What its Stan function needs beyond the mean response of rows that are alike."""
        return np.zeros((0, 2))

    def log_likelihood(self, y: Array, trials: Array, eta: Array, scale: Any) -> Array:
        total: Array = self.log_kernel(y, trials, eta, scale) + self.log_constant(y, trials)
        return total

    def check(self, name: str, y: Array, trials: Array) -> None:
        if (bad := ~self.allows(y, trials)).any():
            raise InputError(
                f"The response {name!r} has {listing(np.unique(y[bad]))}, but the {self.name} "
                f"family needs {self.support}"
            )

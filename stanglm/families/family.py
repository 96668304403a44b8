"""What every family provides.

`eta` holds a linear predictor for each of its parameters. Their last axis is the rows, or has
length 1.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np

from stanglm.common.arrays import Array
from stanglm.errors import InputError, listing
from stanglm.families.links import Link, Log
from stanglm.formula.observations import Response
from stanglm.formula.parsing import MEAN

Eta: TypeAlias = Sequence[Array]

STEP = 1e-3  # of the finite differences in a further parameter's predictor


class Parameter(NamedTuple):
    name: str
    link: Link
    power: int = 0  # a spread is this power of a quantity like an sd
    has_units: bool = False  # those of the mean's linear predictor


SIGMA = Parameter("sigma", Log(), power=1, has_units=True)
DISPERSION = Parameter("dispersion", Log(), power=2)


@dataclass(frozen=True)
class Family(ABC):
    link: Link

    name: ClassVar[str]
    links: ClassVar[tuple[Link, ...]]  # the first is the default
    further: ClassVar[tuple[Parameter, ...]] = ()
    support: ClassVar[str]
    glm_name: ClassVar[str]  # of the same family in statsmodels
    discrete: ClassVar[bool] = True
    has_trials: ClassVar[bool] = False
    is_quadratic: ClassVar[bool] = False  # its log-likelihood, in the mean's predictor

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        return {p.name: p for p in (Parameter(MEAN, self.link), *self.further)}

    def place(self, parameter: str) -> int:
        """Where its predictor stands in `eta`."""
        return list(self.parameters).index(parameter)

    @property
    def stan_name(self) -> str:
        """What comes before _rows_lpdf in the name of its Stan function."""
        return self.name

    @abstractmethod
    def log_kernel(self, rows: Response, eta: Eta) -> Any:
        """The terms of the log-likelihood of one copy that hold a parameter."""

    @abstractmethod
    def log_constant(self, rows: Response) -> Any:
        """And the other terms."""

    @abstractmethod
    def mean_derivatives(self, rows: Response, eta: Eta) -> tuple[Array, Array]:
        """Its slope in the mean's predictor, and its curvature there as a positive weight."""

    @abstractmethod
    def variance(self, eta: Eta) -> Any:
        """Of one trial."""

    @abstractmethod
    def simulate(self, rng: np.random.Generator, eta: Eta, trials: Any) -> Any:
        """One outcome for each element of eta[0]."""

    @abstractmethod
    def allows(self, rows: Response) -> Any:
        """Which outcomes are possible."""

    @abstractmethod
    def rough_eta(self, rows: Response) -> Any:
        """Near the mean's predictor that fits each row alone: where the search starts."""

    @abstractmethod
    def prior_location(self, rows: Response) -> tuple[float, float]:
        """The default prior's centre for the mean's predictor, and its unit."""

    def maximum_likelihood(self, sm: Any, y: Any, X: Any, offset: Array, copies: Array) -> Any:
        """The fit by statsmodels.api, passed as `sm`."""
        link = getattr(sm.families.links, type(self.link).__name__)()
        family = getattr(sm.families, self.glm_name)(link)
        return sm.GLM(y, X, family, offset=offset, freq_weights=copies).fit()

    def open_side(self, rows: Response) -> Any:
        """The sign of the infinite predictor of the mean that fits each row perfectly, or 0."""
        return np.zeros(len(rows))

    def least_scale(self, rows: Response) -> float:
        """A spread below this is rounding error."""
        return 0

    def compress(self, rows: Response, n_patterns: int) -> tuple[Array, Array, Array]:
        """Rows for Stan: each one's pattern, its mean response, and how many it stands for."""
        count = rows.totals(rows.trials, n_patterns)
        return np.arange(n_patterns), rows.totals(rows.y, n_patterns) / count.clip(1), count

    def tally(self, rows: Response, cell: Array) -> Array:
        """What else its Stan function needs, as rows of a cell and two numbers.

        The observations of one `cell` share their further parameters.
        """
        return np.zeros((0, 3))

    def derivatives(self, rows: Response, eta: Eta, k: int) -> tuple[Array, Array]:
        """The slope and a positive weight in the predictor of parameter k."""
        if not k:
            return self.mean_derivatives(rows, eta)
        down, at, up = (self.log_kernel(rows, moved(eta, k, s)) for s in (-STEP, 0, STEP))
        curvature = (2 * at - up - down) / STEP**2
        # Some rows may curve upwards. The rest make up for them, so that the total is right.
        weight = curvature.clip(0)
        share = curvature @ rows.copies / (weight @ rows.copies + 1e-300)
        return (up - down) / (2 * STEP), weight * np.clip(share, 0.1, 1)[..., None]

    def log_likelihood(self, rows: Response, eta: Eta) -> Array:
        return np.asarray(self.log_kernel(rows, eta) + self.log_constant(rows))

    def check(self, name: str, rows: Response) -> None:
        if (bad := ~self.allows(rows)).any():
            raise InputError(
                f"The response {name!r} has {listing(np.unique(rows.y[bad]))}, but the {self.name} "
                f"family needs {self.support}"
            )


def moved(eta: Eta, k: int, step: float) -> Eta:
    return [*eta[:k], eta[k] + step, *eta[k + 1 :]]


def sums_by_cell(rows: Response, cell: Array, values: Array) -> Array:
    """A tally of each cell's number of observations, and their sum of `values`."""
    count = np.bincount(cell, rows.copies)
    return np.column_stack([np.arange(len(count)), count, np.bincount(cell, rows.copies * values)])

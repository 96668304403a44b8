"""What every family provides.

`eta` holds a linear predictor for each of its parameters. Their last axis is the rows, or has
length 1.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from stanglm.common.arrays import Array
from stanglm.errors import InputError, listing
from stanglm.families.links import Link, Log
from stanglm.families.stan_rows import StanRows, distinct
from stanglm.formula.observations import Response
from stanglm.formula.parsing import MEAN
from stanglm.priors.distributions import Univariate

Eta: TypeAlias = Sequence[Array]
# The slope in each predictor, and for each pair a <= b minus the curvature, where it is not zero.
Derivatives: TypeAlias = tuple[dict[int, Array], dict[tuple[int, int], Array]]
STEP = 1e-3  # of the finite differences in a predictor


class Parameter(NamedTuple):
    name: str
    link: Link
    power: int = 0  # a spread is this power of a quantity like an sd
    has_units: bool = False  # those of the mean's linear predictor
    is_loose: bool = False  # the likelihood may level off as it runs to a limit
    prior: Univariate | None = None  # the default, for one that is no spread
    level: str | None = None  # the outcome whose predictor it is, by the first formula


class Margin(NamedTuple):
    """The predictor `plus`, less `minus` if there is one. A row's `side` is the sign in which that
    can grow for ever at no loss of likelihood, 0 if there is none, and NaN if it has no say."""

    plus: int
    minus: int | None
    side: Array


SIGMA = Parameter("sigma", Log(), power=1, has_units=True)
DISPERSION = Parameter("dispersion", Log(), power=2)


class Family(ABC):
    name: str
    links: tuple[Link, ...] = ()  # the first is the default
    further: tuple[Parameter, ...] = ()  # a spread comes first, and cuts last
    support: str
    takes: tuple[str, ...] = ()  # of the arguments trials, success, event, censor_at and se
    categories: str | None = None  # "ordered" or "unordered", if the outcome is one of `levels`
    levels: tuple[str, ...] = ()
    n_cuts = 0
    atoms: tuple[float, ...] = ()  # values with a chance above zero, in a continuous outcome
    discrete = True
    is_quadratic = False  # its log-likelihood, in the mean's predictor
    is_coupled = False  # `derivatives` gives curvature between parameters
    is_mixture = False  # it can explain a row in two ways, and so have several modes
    is_proportional = True  # under a log link, its mean is to exp(eta[0])
    glm_name: str | None = None  # of the same family in statsmodels

    def __init__(self, link: Link) -> None:
        self.link = link

    @classmethod
    def variants(cls) -> Sequence["Family"]:
        return [cls(link) for link in cls.links]

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        return {p.name: p for p in (Parameter(MEAN, self.link), *self.further)}

    @property
    def spread(self) -> Parameter | None:
        """Its predictor is eta[1]."""
        return next((p for p in self.further if p.power), None)

    @property
    def with_formulas(self) -> list[str]:
        """The further parameters that can have one."""
        return [p.name for p in self.further if p.power or p.prior]

    @property
    def growth(self) -> dict[str, str]:
        """How the outcome's mean grows with each predictor that it depends on: as a link's does,
        or "steep" for faster than exponentially."""
        return {MEAN: self.link.growth}

    @property
    def latent_variance(self) -> float | None:
        """Of the noise, if an outcome tells where the predictor plus noise fell."""
        return None

    @property
    def stan_name(self) -> str:
        """What comes before _rows_lpdf in the name of its Stan function."""
        return self.name

    def place(self, parameter: str) -> int:
        """Where its predictor stands in `eta`."""
        return list(self.parameters).index(parameter)

    def with_levels(self, levels: tuple[str, ...]) -> "Family":
        return self

    @abstractmethod
    def log_kernel(self, rows: Response, eta: Eta) -> Any:
        """The terms of the log-likelihood of one copy that hold a parameter."""

    @abstractmethod
    def log_tails(self, rows: Response, eta: Eta) -> tuple[Any, Any]:
        """The log chance of an outcome up to y, and of one above it."""

    @abstractmethod
    def variance(self, eta: Eta, trials: Any = 1) -> Any: ...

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

    def log_constant(self, rows: Response) -> Any:
        """The terms that `log_kernel` leaves out."""
        return np.zeros(len(rows))

    def log_likelihood(self, rows: Response, eta: Eta) -> Array:
        return np.asarray(self.log_kernel(rows, eta) + self.log_constant(rows))

    def mean(self, eta: Eta) -> Any:
        """Of one trial."""
        return self.link.inverse(eta[0])

    def moments(self, eta: Eta) -> float:
        """The order at which those of an outcome stop, at the worst of these predictors."""
        return np.inf

    def is_mass(self, rows: Response) -> Array:
        """Which rows' likelihood is a probability, where the others' is a density."""
        return np.asarray(self.discrete | np.isin(rows.y, self.atoms) | (rows.censored != 0))

    def centres(self, rows: Response) -> dict[str, float]:
        """A first value for the predictor of each further parameter that is no spread."""
        return {}

    def open_side(self, rows: Response) -> Any:
        """The sign of the infinite predictor of the mean that fits each row perfectly, or 0."""
        return np.zeros(len(rows))

    def margins(self, rows: Response) -> Iterator[Margin]:
        """From which it follows whether the data are separated."""
        yield Margin(0, None, self.open_side(rows))
        for name in self.with_formulas:
            yield Margin(self.place(name), None, np.zeros(len(rows)))

    def least_scale(self, rows: Response) -> float:
        """A spread below this is rounding error."""
        return 0

    def spread_share(self, rows: Response, eta: Eta) -> Any:
        """How much of a degree of freedom each row is worth to the spread."""
        if (spread := self.spread) is None or spread.has_units:
            return np.ones(len(rows))
        up, down = (moved(eta, 1, step * spread.power) for step in (STEP, -STEP))
        ratio = self.variance(up, rows.trials) / self.variance(down, rows.trials)
        return np.nan_to_num(np.log(ratio)) / (4 * STEP)

    def compress(self, rows: Response, varies: bool) -> StanRows:
        """`varies` says whether the spread has a value for each row, or one for them all."""
        return distinct(rows)

    def mean_derivatives(self, rows: Response, eta: Eta) -> tuple[Array, Array]:
        """The slope in the mean's predictor, and the curvature there as a positive weight."""
        return self._differences(rows, eta, 0)

    def step(self, eta: Eta, k: int) -> Any:
        """For finite differences in predictor k."""
        if self.n_cuts > 1 and k >= len(eta) - self.n_cuts:  # they must stay in order
            return STEP * min(1, np.diff(eta[-self.n_cuts :], axis=0).min())
        spread = self.spread
        return STEP * (
            np.exp(eta[1] / spread.power) if spread and spread.has_units and not k else 1
        )

    def derivatives(self, rows: Response, eta: Eta, which: Sequence[int]) -> Derivatives:
        """In these predictors at least. Each row's matrix of weights is positive semidefinite."""
        scores, weights = {}, {}
        for k in which:
            scores[k], weights[k, k] = (
                self._differences(rows, eta, k) if k else self.mean_derivatives(rows, eta)
            )
        return scores, weights

    def check(self, name: str, rows: Response) -> None:
        if (bad := ~self.allows(rows)).any():
            raise InputError(
                f"The response {name!r} has {listing(np.unique(rows.y[bad]))}, but the {self.name} "
                f"family needs {self.support}"
            )

    def maximum_likelihood(self, sm: Any, y: Any, X: Any, offset: Array, copies: Array) -> Any:
        """The fit by statsmodels.api, passed as `sm`."""
        link = getattr(sm.families.links, type(self.link).__name__)()
        family = getattr(sm.families, str(self.glm_name))(link)
        return sm.GLM(y, X, family, offset=offset, freq_weights=copies).fit()

    def _differences(self, rows: Response, eta: Eta, k: int) -> tuple[Array, Array]:
        step = self.step(eta, k)
        down, at, up = (self.log_kernel(rows, moved(eta, k, s)) for s in (-step, 0, step))
        curvature = (2 * at - up - down) / step**2
        # Some rows may curve upwards. The rest make up for them, so that the total is right.
        weight = curvature.clip(0)
        share = curvature @ rows.copies / (weight @ rows.copies + 1e-300)
        return (up - down) / (2 * step), weight * np.clip(share, 0.1, 1)[..., None]


def moved(eta: Eta, k: int, step: Any) -> Eta:
    return [*eta[:k], eta[k] + step, *eta[k + 1 :]]


def on_rows(eta: Eta, which: Array) -> Eta:
    return [each[..., which] if each.shape[-1] == len(which) else each for each in eta]

"""The distributions that a user can state as priors."""

import math
import numbers
from dataclasses import dataclass, fields
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import special

from stanglm.arrays import Array
from stanglm.errors import InputError


@dataclass(frozen=True)
class Distribution:
    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            real = isinstance(value, numbers.Real) and abs(float(value)) < 1e150
            if not real or (field.name != "loc" and float(value) < 1e-150):
                wanted = "a finite number" if field.name == "loc" else "a finite number above 0"
                raise InputError(
                    f"{type(self).__name__}'s {field.name} must be {wanted}, not {value!r}."
                )

    def __str__(self) -> str:
        values = ", ".join(f"{getattr(self, field.name):.4g}" for field in fields(self))
        return f"{type(self).__name__}({values})"


class Form(NamedTuple):
    """Every univariate prior is one of four shapes, moved and stretched."""

    shape: str
    loc: float = 0
    scale: float = 1
    df: float = 1


@dataclass(frozen=True)
class Univariate(Distribution):
    shape: ClassVar[str]

    @property
    def form(self) -> Form:
        return Form(self.shape, **vars(self))


@dataclass(frozen=True)
class Normal(Univariate):
    """A normal prior. `scale` is the sd."""

    shape = "normal"
    loc: float
    scale: float


@dataclass(frozen=True)
class StudentT(Univariate):
    """A Student t prior with `df` degrees of freedom."""

    shape = "student_t"
    df: float
    loc: float
    scale: float


@dataclass(frozen=True)
class Cauchy(Univariate):
    """A Student t prior with one degree of freedom."""

    shape = "student_t"
    loc: float
    scale: float


@dataclass(frozen=True)
class Laplace(Univariate):
    """A double exponential prior, whose MAP is the lasso."""

    shape = "laplace"
    loc: float
    scale: float


@dataclass(frozen=True)
class Flat(Univariate):
    """An improper uniform prior. It is refused where the posterior would be improper too."""

    shape = "flat"


@dataclass(frozen=True)
class Exponential(Univariate):
    """A prior for a positive parameter, with mean 1 / rate."""

    rate: float

    @property
    def form(self) -> Form:
        return Form("laplace", scale=1 / self.rate)  # once it is truncated at zero


@dataclass(frozen=True)
class LKJ(Distribution):
    """A prior for a group term's correlations: uniform at eta = 1, and nearer zero above it."""

    eta: float


class MultivariateNormal:
    """A joint normal prior on the coefficients that `mean`, a dict or Series, names.

    `cov` is a DataFrame labelled with those names, or a matrix in the order of `mean`.
    """

    def __init__(self, mean: Any, cov: Any) -> None:
        if not hasattr(mean, "keys") or not len(mean):
            raise InputError(
                "MultivariateNormal's mean must be a dict or Series by coefficient name, such as "
                '{"Intercept": 0, "x": 1}: the order of the coefficients is not the formula\'s.'
            )
        self.names = list(mean.keys())
        try:
            self.mean = np.array([mean[name] for name in self.names], dtype=float)
            ordered = cov.loc[self.names, self.names] if hasattr(cov, "loc") else cov
            self.cov = np.array(ordered, dtype=float).reshape(len(mean), len(mean))
            self.cholesky = np.linalg.cholesky(self.cov)
            sd = np.sqrt(np.diag(self.cov))
            symmetric = (np.abs(self.cov - self.cov.T) <= 1e-6 * np.outer(sd, sd)).all()
            if self.mean.ndim > 1 or not symmetric or not np.isfinite(self.mean).all():
                raise ValueError("not symmetric, or not finite")
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(
                "MultivariateNormal needs a finite mean, and a symmetric positive definite cov "
                f"with a row and a column for each of its names ({error})."
            ) from None

    def __repr__(self) -> str:
        return f"MultivariateNormal({', '.join(map(str, self.names))})"


class Independent:
    """Independent priors on the elements of a vector, evaluated together."""

    def __init__(self, forms: list[Form]) -> None:
        self.forms = forms
        self.loc, self.scale, self.df = np.array([f[1:] for f in forms], float).reshape(-1, 3).T
        self.normal, self.student_t, self.laplace, self.flat = (
            np.array([form.shape == shape for form in forms], dtype=bool)
            for shape in ("normal", "student_t", "laplace", "flat")
        )
        t_peak = -special.betaln(self.df / 2, 0.5) - np.log(self.df) / 2
        peak = self._by_shape(-math.log(2 * math.pi) / 2, t_peak, -math.log(2))
        self._constant = np.sum(peak - np.log(self.scale))
        above = self.loc / self.scale
        laplace_mass = np.where(above < 0, above, np.log(2 - np.exp(-np.abs(above)))) - math.log(2)
        t_mass = np.log(special.stdtr(self.df, above) + 1e-300)
        self.log_mass_above_zero = self._by_shape(
            special.log_ndtr(above), t_mass, laplace_mass
        ).sum()

    def standardise(self, values: Array) -> Array:
        standard: Array = (values - self.loc) / self.scale
        return standard

    def log_density(self, standard: Array, rounding: float = 0) -> Array:
        """At standardised values. `rounding` blunts a Laplace prior's peak, for Newton's method."""
        square = standard**2
        total: Array = self._constant - square @ (self.normal / 2)
        if self.student_t.any():
            total = total - np.log1p(square / self.df) @ (self.student_t * (self.df + 1) / 2)
        if self.laplace.any():
            total = total - np.sqrt(square + rounding**2) @ self.laplace
        return total

    def precision(self, standard: Array, rounding: float) -> Array:
        """The precision of the centred normal whose log density has the same slope there."""
        square = standard**2
        return self._by_shape(1, (self.df + 1) / (self.df + square), (square + rounding**2) ** -0.5)

    def curvature(self, standard: Array) -> Array:
        square = standard**2
        return self._by_shape(1, (self.df + 1) * (self.df - square) / (self.df + square) ** 2, 0)

    def _by_shape(self, normal: Any, student_t: Any, laplace: Any) -> Array:
        others = np.where(self.student_t, student_t, np.where(self.laplace, laplace, 0.0))
        return np.where(self.normal, normal, others)

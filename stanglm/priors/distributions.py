"""The distributions that a user can state as priors."""

from dataclasses import dataclass, fields
from numbers import Real
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np

from stanglm.errors import InputError, listing


@dataclass(frozen=True)
class Distribution:
    def __post_init__(self) -> None:
        for name, value in self.numbers.items():
            real = isinstance(value, Real) and abs(float(value)) < 1e150
            if not real or (name != "loc" and float(value) < 1e-150):
                wanted = "a finite number" if name == "loc" else "a finite number above 0"
                raise InputError(f"{type(self).__name__}'s {name} must be {wanted}, not {value!r}.")

    @property
    def numbers(self) -> dict[str, Any]:
        """Less those that are left to a default."""
        given = ((field, getattr(self, field.name)) for field in fields(self))
        return {field.name: value for field, value in given if value is not field.default}

    def __str__(self) -> str:
        values = ", ".join(f"{value:.4g}" for value in self.numbers.values())
        return f"{type(self).__name__}({values})"


class Form(NamedTuple):
    """Every univariate prior is one of a few shapes, moved and stretched."""

    shape: str
    loc: float = 0
    scale: float = 1
    df: float = 1
    power: float = 1  # a scale's prior is on this power of it
    second: float = 1  # a beta's b or a gamma's rate, whose first number is `df`
    has_jacobian: bool = True  # of the link, for those two


@dataclass(frozen=True)
class Univariate(Distribution):
    kind: ClassVar[str]

    @property
    def form(self) -> Form:
        return Form(self.kind, **vars(self))

    @property
    def form_on_link(self) -> Form:
        """For a parameter with a limit: on the logit, or on the log of its excess over 1."""
        return self.form


@dataclass(frozen=True)
class Normal(Univariate):
    """A normal prior. `scale` is the sd."""

    kind = "normal"
    loc: float
    scale: float


@dataclass(frozen=True)
class StudentT(Univariate):
    """A Student t prior with `df` degrees of freedom."""

    kind = "student_t"
    df: float
    loc: float
    scale: float


@dataclass(frozen=True)
class Cauchy(Univariate):
    """A Student t prior with one degree of freedom."""

    kind = "student_t"
    loc: float
    scale: float


@dataclass(frozen=True)
class Laplace(Univariate):
    """A double exponential prior, whose MAP is the lasso."""

    kind = "laplace"
    loc: float
    scale: float


@dataclass(frozen=True)
class Flat(Univariate):
    """An improper uniform prior. It is refused where the posterior would be improper too."""

    kind = "flat"


@dataclass(frozen=True)
class Exponential(Univariate):
    """A prior for a positive parameter, with mean 1 / rate."""

    rate: float

    @property
    def form(self) -> Form:
        return Gamma(1, self.rate).form

    @property
    def form_on_link(self) -> Form:
        return Gamma(1, self.rate).form_on_link


@dataclass(frozen=True)
class Gamma(Univariate):
    """A prior for a positive parameter, with mean shape / rate."""

    shape: float
    rate: float

    @property
    def form(self) -> Form:
        """A Laplace that is truncated at zero, times x^(shape - 1)."""
        return Form("laplace", scale=1 / self.rate, df=self.shape)

    @property
    def form_on_link(self) -> Form:
        return Form("log_gamma", df=self.shape, second=self.rate)


@dataclass(frozen=True)
class Beta(Univariate):
    """A prior for a probability, with mean a / (a + b)."""

    a: float
    b: float

    @property
    def form(self) -> Form:
        return Form("logit_beta", df=self.a, second=self.b)


@dataclass(frozen=True)
class LKJ(Distribution):
    """A prior for a group term's correlations: uniform at eta = 1, and nearer zero above it."""

    eta: float


@dataclass(frozen=True)
class Horseshoe(Distribution):
    """For many coefficients, of which about `expected` matter: the regularised horseshoe.

    It is on standardised columns. `slab_scale` is about the size of those that matter, in the
    linear predictor. By default it is as wide as the default prior.
    """

    expected: float
    slab_scale: float | None = None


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
        return f"MultivariateNormal({listing(self.names)})"


Stated: TypeAlias = Distribution | MultivariateNormal

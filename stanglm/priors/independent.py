"""The priors in force: independent ones, on linear combinations of a term's parameters."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

from stanglm.common.arrays import Array
from stanglm.errors import InputError
from stanglm.priors.distributions import Distribution, Form

SHAPES = ("normal", "student_t", "laplace", "logit_beta", "log_gamma", "shared_t", "flat")


class Independent:
    """Independent priors on the elements of a vector, evaluated together.

    The two `skewed` shapes have the log density a x - b log(1 + e^x) - c e^x. The `shared` ones
    are independent normals given one unknown scale, and so a multivariate t. The `shrunk` ones add
    nothing here: each is a normal whose sd a horseshoe decides.
    """

    def __init__(self, forms: list[Form]) -> None:
        self.forms = forms
        numbers = np.array([form[1:] for form in forms], float).reshape(-1, 6)
        self.loc, self.scale, self.df, self.power, second, has_jacobian = numbers.T
        self.normal, self.student_t, self.laplace, beta, gamma, self.shared, self.flat = (
            np.array([form.shape == shape for form in forms], dtype=bool) for shape in SHAPES
        )
        self.shrunk = np.array([form.shape == "shrunk" for form in forms], dtype=bool)
        self.skewed, lacks = beta | gamma, 1 - has_jacobian
        self.a = beta * (self.df - lacks) + gamma * has_jacobian
        self.b = beta * (self.df + second - 2 * lacks) - gamma * (self.df - 1)
        self.c = gamma * second
        self.rise = self.laplace * (self.df - 1)  # the power of x that makes a Laplace a gamma
        self.peak = self.loc + self.rise.clip(0) * self.scale
        self._shapes = {form.shape for form in forms}
        self._constant = sum(map(_log_constant, forms))
        self._count, self._shared_df = self.shared.sum(), self.df[self.shared].max(initial=1)
        self._constant += special.gammaln((self._shared_df + self._count) / 2) - special.gammaln(
            self._shared_df / 2
        )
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
        if "student_t" in self._shapes:
            total = total - np.log1p(square / self.df) @ (self.student_t * (self.df + 1) / 2)
        if self._count:
            excess = np.log1p(square @ self.shared / self._shared_df)
            total = total - excess * (self._shared_df + self._count) / 2
        if "laplace" in self._shapes:
            total = total - np.sqrt(square + rounding**2) @ self.laplace
        if not self._shapes.isdisjoint(("logit_beta", "log_gamma")):
            total = total + standard @ self.a - np.logaddexp(0, standard) @ self.b
            total -= np.exp(standard.clip(max=700)) @ self.c
        return total

    def log_density_of_logs(self, log_scales: Array) -> Array:
        """With the Jacobian."""
        log_value = log_scales * self.power
        standard = self.standardise(np.exp(log_value))
        return np.asarray(self.log_density(standard) + log_value @ (1 + self.rise))

    def pull(self, standard: Array, rounding: float) -> Array:
        """Minus the slope of the log density."""
        skew = self.b * special.expit(standard) + self.c * np.exp(standard.clip(max=700)) - self.a
        return np.asarray(self._secant(standard, rounding) * standard + skew)

    def precision(self, standard: Array, rounding: float) -> Array:
        """That of the centred normal with the same slope there, or a skewed prior's curvature."""
        secant = self._secant(standard, rounding)
        if not self.skewed.any():
            return secant
        bend = np.maximum(self._curvature(standard), np.abs(self.pull(standard, rounding)) / 4)
        return np.where(self.skewed, bend, secant)

    def _curvature(self, standard: Array) -> Array:
        square, chance = standard**2, special.expit(standard)
        of_t = (self.df + 1) * (self.df - square) / (self.df + square) ** 2
        skew = self.b * chance * (1 - chance) + self.c * np.exp(standard.clip(max=700))
        return np.asarray(self._by_shape(1, of_t, 0) + skew)

    def curvature(self, standard: Array) -> Array:
        """As a matrix, with what lies between the shared ones."""
        common, along = self._common(standard**2), standard * self.shared
        between = 2 * common**2 / (self._shared_df + self._count) * np.outer(along, along)
        return np.asarray(np.diag(self._curvature(standard) + common * self.shared) - between)

    def draw(self, rng: np.random.Generator, count: int, least: float = -np.inf) -> Array:
        """(count, elements), truncated below at `least`."""
        draws = np.reshape([_draw(form, rng, count, least) for form in self.forms], (-1, count)).T
        if self._count:
            stretch = np.sqrt(self._shared_df / rng.chisquare(self._shared_df, (count, 1)))
            draws = np.where(self.shared, self.loc + (draws - self.loc) * stretch, draws)
        return draws

    def _secant(self, standard: Array, rounding: float) -> Array:
        square = standard**2
        own = self._by_shape(1, (self.df + 1) / (self.df + square), (square + rounding**2) ** -0.5)
        return own + self._common(square) * self.shared if self._count else own

    def _common(self, square: Array) -> Array:
        """The precision that the shared ones are expected to have."""
        total = self._shared_df + square @ self.shared
        return np.asarray((self._shared_df + self._count) / total)[..., None]

    def _by_shape(self, normal: Any, student_t: Any, laplace: Any) -> Array:
        rare = np.where(self.laplace, laplace, 0.0)
        return np.where(self.normal, normal, np.where(self.student_t, student_t, rare))


def _log_constant(form: Form) -> float:
    shape, _, scale, df, _, second, _ = form
    match shape:
        case "normal":
            peak = -math.log(2 * math.pi) / 2
        case "student_t":
            peak = -special.betaln(df / 2, 0.5) - math.log(df) / 2
        case "shared_t":
            peak = -math.log(df * math.pi) / 2
        case "laplace":
            peak = -math.log(2) - math.lgamma(df) - (df - 1) * math.log(scale)
        case "logit_beta":
            peak = -special.betaln(df, second)
        case "log_gamma" if second:
            above = special.gammaincc(df, second) + 1e-300
            peak = df * math.log(second) - second - math.lgamma(df) - math.log(above)
        case _:
            peak = 0
    return float(peak - math.log(abs(scale)))


def _draw(form: Form, rng: np.random.Generator, count: int, least: float) -> Any:
    shape, loc, scale, df, _, second, _ = form
    if shape == "flat":
        raise InputError("A Flat() prior has no density to draw. Leave out prior=True.")
    if shape in ("shared_t", "shrunk"):
        return rng.normal(loc, scale, count)
    if shape == "logit_beta":
        return loc + scale * np.log(rng.gamma(df, size=count) / rng.gamma(second, size=count))
    if shape == "log_gamma":
        gamma = Form("laplace", scale=1 / second, df=df)
        return loc + scale * np.log(_draw(gamma, rng, count, least=1) - 1)
    laplace = stats.laplace if df == 1 else partial(stats.gamma, df)
    law = (stats.norm, partial(stats.t, df), laplace)[SHAPES.index(shape)](loc, scale)
    return law.isf(rng.uniform(0, law.sf(least), count))


class PriorRow(NamedTuple):
    parameter: str
    prior: str
    applies_to: str
    source: str  # "default", "stated" or the name of a preset
    numbers: dict[str, float]

    @classmethod
    def of(cls, name: str, prior: Distribution, applies_to: str, source: str) -> "PriorRow":
        numbers = {key: float(value) for key, value in prior.numbers.items()}
        return cls(name, str(prior), applies_to, source, numbers)


class Prior(NamedTuple):
    """Of one term. It is plain data, so a saved fit holds that of any kind."""

    basis: Array  # from its coefficients, or from one group's effects, to what the prior is on
    independent: Independent  # on those coefficients, or on its scales
    rows: list[PriorRow]  # for each of its parameters but the effects

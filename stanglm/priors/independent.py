"""The priors in force: independent ones, on linear combinations of a term's parameters."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

from stanglm.common.arrays import Array
from stanglm.errors import InputError
from stanglm.priors.distributions import Distribution, Form

SHAPES = ("normal", "student_t", "laplace", "log_exponential", "flat")


class Independent:
    """Independent priors on the elements of a vector, evaluated together."""

    def __init__(self, forms: list[Form]) -> None:
        self.forms = forms
        numbers = np.array([form[1:] for form in forms], float).reshape(-1, 4)
        self.loc, self.scale, self.df, self.power = numbers.T
        self.normal, self.student_t, self.laplace, self.log_exponential, self.flat = (
            np.array([form.shape == shape for form in forms], dtype=bool) for shape in SHAPES
        )
        t_peak = -special.betaln(self.df / 2, 0.5) - np.log(self.df) / 2
        peak = self._by_shape(-math.log(2 * math.pi) / 2, t_peak, -math.log(2))
        self._constant, self._shapes = np.sum(peak - np.log(self.scale)), {f.shape for f in forms}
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
        if "laplace" in self._shapes:
            total = total - np.sqrt(square + rounding**2) @ self.laplace
        if "log_exponential" in self._shapes:
            total = total + (standard - np.exp(standard.clip(max=700))) @ self.log_exponential
        return total

    def log_density_of_logs(self, log_scales: Array) -> Array:
        """With the Jacobian."""
        log_value = log_scales * self.power
        return np.asarray(self.log_density(self.standardise(np.exp(log_value))) + log_value.sum(-1))

    def precision(self, standard: Array, rounding: float) -> Array:
        """The precision of the centred normal whose log density has the same slope there."""
        square = standard**2
        heavy = (self.df + 1) / (self.df + square), (square + rounding**2) ** -0.5
        return self._by_shape(1, *heavy, special.exprel(standard))

    def curvature(self, standard: Array) -> Array:
        square = standard**2
        of_t = (self.df + 1) * (self.df - square) / (self.df + square) ** 2
        return self._by_shape(1, of_t, 0, np.exp(standard.clip(max=700)))

    def draw(self, rng: np.random.Generator, count: int, least: float = -np.inf) -> Array:
        """(count, elements), truncated below at `least`."""
        draws = np.empty((len(self.forms), count))
        for row, (shape, loc, scale, df, _) in zip(draws, self.forms, strict=True):
            if shape == "flat":
                raise InputError("A Flat() prior has no density to draw. Leave out prior=True.")
            laws = stats.norm, partial(stats.t, df), stats.laplace, stats.gumbel_l
            law = laws[SHAPES.index(shape)](loc, scale)
            row[:] = law.isf(rng.uniform(0, law.sf(least), count))
        return draws.T

    def _by_shape(self, normal: Any, student_t: Any, laplace: Any, log: Any = 0) -> Array:
        rare = np.where(self.laplace, laplace, np.where(self.log_exponential, log, 0.0))
        return np.where(self.normal, normal, np.where(self.student_t, student_t, rare))


class PriorRow(NamedTuple):
    parameter: str
    prior: str
    applies_to: str
    source: str  # "default", "stated" or the name of a preset
    numbers: dict[str, float]

    @classmethod
    def of(cls, name: str, prior: Distribution, applies_to: str, source: str) -> "PriorRow":
        numbers = {key: float(value) for key, value in vars(prior).items()}
        return cls(name, str(prior), applies_to, source, numbers)


class Prior(NamedTuple):
    """Of one term. It is plain data, so a saved fit holds that of any kind."""

    basis: Array  # from its coefficients, or from one group's effects, to what the prior is on
    independent: Independent  # on those coefficients, or on its scales
    rows: list[PriorRow]  # for each of its parameters but the effects

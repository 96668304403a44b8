"""Outcomes with many zeros. `zero` is the last parameter, and the others are the base family's."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from stanglm.common.arrays import Array
from stanglm.errors import InputError
from stanglm.families.family import Derivatives, Eta, Family, Margin, Parameter
from stanglm.families.gamma import Gamma
from stanglm.families.links import Log, Logit
from stanglm.families.lognormal import Lognormal
from stanglm.families.negative_binomial import NegativeBinomial
from stanglm.families.numerics import log1m_exp, softplus
from stanglm.families.poisson import Poisson
from stanglm.families.stan_rows import StanRows, distinct
from stanglm.families.wrapper import Wrapper
from stanglm.formula.observations import Response
from stanglm.priors.distributions import Beta

ZERO = Parameter("zero", Logit(), prior=Beta(1, 1))


class WithZeros(Wrapper):
    """An outcome is 0 with the chance `zero`. Otherwise it comes from the base family."""

    bases: tuple[type[Family], ...] = ()
    zero = ZERO
    atoms = (0,)

    def __init__(self, base: Family) -> None:
        super().__init__(base)
        self.name, self.further = f"{self.stan_name}_{base.name}", (*base.further, self.zero)
        self.support = base.support if base.discrete else "numbers that are zero or more."

    @classmethod
    def variants(cls) -> Sequence[Family]:
        return [cls(base(Log())) for base in cls.bases]

    @property
    def growth(self) -> dict[str, str]:
        return {**self.base.growth, "zero": "bounded"}

    def log_share(self, eta: Eta) -> Any:
        """The log of what the base family's density is multiplied by, above zero."""
        return -softplus(eta[-1])

    def is_plain(self, rows: Response) -> Array:
        return np.asarray(rows.y != 0)

    def log_tails(self, rows: Response, eta: Eta) -> tuple[Any, Any]:
        with np.errstate(divide="ignore"):
            upper = np.minimum(self.log_share(eta) + self.base.log_tails(rows, eta[:-1])[1], 0)
        return log1m_exp(upper), upper

    def mean(self, eta: Eta) -> Any:
        eta = [eta[0].clip(-300), *eta[1:]]
        return np.exp(self.log_share(eta) + eta[0]) * self.base.mean([np.zeros(1), *eta[1:-1]])

    def variance(self, eta: Eta, trials: Any = 1) -> Any:
        share, mean = np.exp(self.log_share(eta)), self.base.mean(eta[:-1])
        return share * (self.base.variance(eta[:-1]) + (1 - share) * mean**2)

    def simulate(self, rng: np.random.Generator, eta: Eta, trials: Any) -> Any:
        is_zero = rng.logistic(size=eta[0].shape) < eta[-1]
        return np.where(is_zero, 0.0, self._simulate_rest(rng, eta[:-1]))

    def allows(self, rows: Response) -> Any:
        return self.base.allows(rows) | (rows.y == 0)

    def rough_eta(self, rows: Response) -> Any:
        return np.where(rows.y > 0, self.base.rough_eta(_above(rows)), self.prior_location(rows)[0])

    def prior_location(self, rows: Response) -> tuple[float, float]:
        return self.base.prior_location(rows.take(rows.y > 0)) if rows.y.any() else (0, 1)

    def centres(self, rows: Response) -> dict[str, float]:
        zeros = rows.copies @ (rows.y == 0)
        return {"zero": math.log((zeros + 0.5) / (rows.copies.sum() - zeros + 0.5))}

    def margins(self, rows: Response) -> Iterator[Margin]:
        yield Margin(0, None, self.open_side(rows))
        yield Margin(self.place("zero"), None, np.where(rows.y == 0, 1.0, -1))
        if self.spread:
            yield Margin(1, None, np.where(rows.y == 0, np.nan, 0))

    def set_apart(self, rows: Response) -> StanRows:
        return distinct(rows)

    def check(self, name: str, rows: Response) -> None:
        super().check(name, rows)
        if not rows.y.any():
            raise InputError(
                f"The response {name!r} is 0 in every row, so it has no size to model."
            )

    def _simulate_rest(self, rng: np.random.Generator, eta: Eta) -> Any:
        return self.base.simulate(rng, eta, 1)


class ZeroInflated(WithZeros):
    """The base family gives zeros too."""

    base: Poisson
    stan_name = "zero_inflated"
    bases = (Poisson, NegativeBinomial)
    zero = ZERO._replace(is_loose=True)
    is_coupled = True

    def __init__(self, base: Family) -> None:
        super().__init__(base)
        self.is_mixture = True

    def log_kernel(self, rows: Response, eta: Eta) -> Any:
        of_base = self.base.log_kernel(rows, eta[:-1])
        either = np.maximum(of_base, eta[-1]) + softplus(-np.abs(of_base - eta[-1]))
        return self.log_share(eta) + np.where(rows.y == 0, either, of_base)

    def derivatives(self, rows: Response, eta: Eta, which: Sequence[int]) -> Derivatives:
        """The mean and `zero` together take their expected curvature, as the observed has no sign.

        The part that goes with the mean counts only as far as a row comes from the base family.
        """
        if not {0, last := len(eta) - 1} <= set(which):
            return super().derivatives(rows, eta, which)
        scores, weights = super().derivatives(rows, eta, [k for k in which if 0 < k < last])
        log_zero, chance = self.base.log_zero(eta[:-1]), special.expit(eta[-1])
        structural = special.expit(eta[-1] - log_zero)  # the chance that a zero is
        score, weight = self.base.mean_derivatives(rows, eta[:-1])
        information = -self.base.mean_derivatives(replace(rows, y=0 * rows.y), eta[:-1])[0]
        of_base, overlap = 1 - structural * (rows.y == 0), structural * np.exp(log_zero)
        scores[0], scores[last] = of_base * score, 1 - of_base - chance
        kept = 1 - overlap * information
        alone = -chance * structural * np.expm1(log_zero) - information * overlap**2 / kept
        weights[0, 0], weights[0, last] = of_base * weight * kept, -of_base * weight * overlap
        weights[last, last] = of_base * weight * overlap**2 / kept + (1 - chance) * alone.clip(0)
        return scores, weights

    def open_side(self, rows: Response) -> Any:
        return self.base.open_side(rows)


class Hurdle(WithZeros):
    """The base family is held above zero."""

    stan_name = "hurdle"
    bases = (Poisson, NegativeBinomial, Gamma, Lognormal)

    def __init__(self, base: Family) -> None:
        super().__init__(base)
        self.is_proportional = not base.discrete

    @property
    def growth(self) -> dict[str, str]:
        truncated = [p.name for p in self.base.further if self.discrete]
        return super().growth | dict.fromkeys(truncated, "exponential")

    def log_share(self, eta: Eta) -> Any:
        if isinstance(self.base, Poisson):
            return super().log_share(eta) - log1m_exp(self.base.log_zero(eta[:-1]))
        return super().log_share(eta)

    def log_kernel(self, rows: Response, eta: Eta) -> Any:
        above = self.base.log_kernel(_above(rows), eta[:-1]) + self.log_share(eta)
        return np.where(rows.y == 0, -softplus(-eta[-1]), above)

    def open_side(self, rows: Response) -> Any:
        return np.where(rows.y == 0, np.nan, -1.0 * (rows.y == 1) * self.discrete)

    def check(self, name: str, rows: Response) -> None:
        super().check(name, rows)
        if rows.y.all():
            raise InputError(
                f"The response {name!r} has no zeros, so there is no hurdle to model. Use "
                f"family={self.base.name!r}, or see whether its zeros were read as missing."
            )

    def _simulate_rest(self, rng: np.random.Generator, eta: Eta) -> Any:
        if isinstance(self.base, Poisson):
            return self.base.simulate_above_zero(rng, eta)
        return super()._simulate_rest(rng, eta)


def _above(rows: Response) -> Response:
    """With ones for zeros, so that any base family can score all rows."""
    return replace(rows, y=np.where(rows.y == 0, 1, rows.y))

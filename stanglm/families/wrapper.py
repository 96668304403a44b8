"""A family that treats some rows in its own way, and leaves the rest to a base family."""

from abc import abstractmethod
from typing import Any

import numpy as np

from stanglm.common.arrays import Array
from stanglm.families.family import Eta, Family
from stanglm.families.stan_rows import StanRows
from stanglm.formula.observations import Response


class Wrapper(Family):
    def __init__(self, base: Family) -> None:
        super().__init__(base.link)
        self.base, self.name, self.support = base, base.name, base.support
        self.further, self.discrete = base.further, base.discrete
        self.is_mixture = base.is_mixture

    @abstractmethod
    def is_plain(self, rows: Response) -> Array:
        """Which rows are the base family's."""

    @abstractmethod
    def set_apart(self, rows: Response) -> StanRows:
        """The other rows, for Stan."""

    @property
    def growth(self) -> dict[str, str]:
        return self.base.growth

    def log_constant(self, rows: Response) -> Any:
        constant, plain = np.zeros(len(rows)), self.is_plain(rows)
        constant[plain] = self.base.log_constant(rows.take(plain))
        return constant

    def least_scale(self, rows: Response) -> float:
        plain = rows.take(self.is_plain(rows))
        return self.base.least_scale(plain) if len(plain) else 0

    def spread_share(self, rows: Response, eta: Eta) -> Any:
        return self.base.spread_share(rows, eta) * np.where(self.is_plain(rows), 1, 0.1)

    def compress(self, rows: Response, varies: bool) -> StanRows:
        plain = self.is_plain(rows)
        return self.base.compress(rows.take(plain), varies).then(self.set_apart(rows.take(~plain)))

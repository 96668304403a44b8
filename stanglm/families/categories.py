"""What the families share whose outcome is one of some levels, coded 0, 1, ..."""

from abc import abstractmethod
from itertools import accumulate
from typing import Any

import numpy as np

from stanglm import limits
from stanglm.common.arrays import Array
from stanglm.errors import InputError
from stanglm.families.family import Eta, Family
from stanglm.families.links import Link
from stanglm.families.numerics import log_pair
from stanglm.formula.observations import Response


class Categories(Family):
    support = "its levels."

    def __init__(self, link: Link, levels: tuple[str, ...] = ()) -> None:
        super().__init__(link)
        self.levels = levels

    def with_levels(self, levels: tuple[str, ...]) -> Family:
        return type(self)(self.link, levels)

    @abstractmethod
    def chances(self, eta: Eta) -> list[Array]:
        """Of each level."""

    @property
    def growth(self) -> dict[str, str]:
        return dict.fromkeys(self.parameters, "bounded")

    def counts(self, rows: Response) -> Array:
        return np.bincount(rows.y.astype(int), rows.copies, len(self.levels))

    def log_tails(self, rows: Response, eta: Eta) -> tuple[Any, Any]:
        chances = list(enumerate(self.chances(eta)))
        lower: Any = sum(chance * (k <= rows.y) for k, chance in chances)
        upper: Any = sum(chance * (k > rows.y) for k, chance in chances)
        return log_pair(lower, upper)

    def mean(self, eta: Eta) -> Any:
        """Of the code."""
        return sum(k * chance for k, chance in enumerate(self.chances(eta)))

    def variance(self, eta: Eta, trials: Any = 1) -> Any:
        mean = self.mean(eta)
        return sum((k - mean) ** 2 * chance for k, chance in enumerate(self.chances(eta)))

    def simulate(self, rng: np.random.Generator, eta: Eta, trials: Any) -> Any:
        uniform = rng.random(eta[0].shape)
        return sum(1.0 * (uniform > below) for below in accumulate(self.chances(eta)[:-1]))

    def allows(self, rows: Response) -> Any:
        return np.ones(len(rows), dtype=bool)

    def rough_eta(self, rows: Response) -> Any:
        return np.zeros(len(rows))

    def prior_location(self, rows: Response) -> tuple[float, float]:
        return 0, 1

    def check(self, name: str, rows: Response) -> None:
        if len(self.levels) < 2:
            raise InputError(f"The response {name!r} is {self.levels[0]!r} in every row.")
        remedy = "Merge some, or treat it as a number."
        what = f"The number of levels of {name!r}"
        limits.require_within(limits.CATEGORIES, len(self.levels), what, remedy)

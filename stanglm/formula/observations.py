"""The outcomes as plain arrays, with no trace of pandas."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stanglm.common.arrays import Array, distinct_rows


@dataclass(frozen=True)
class Response:
    """Rows with their outcomes. Row i has the predictors of distinct row `pattern[i]`."""

    pattern: Array
    y: Array
    trials: Array
    copies: Array
    censored: Array  # 1 where the outcome is y or more, -1 where it is y or less, and else 0

    @classmethod
    def of(cls, y: Array, trials: Any = 1.0, copies: Any = 1.0) -> "Response":
        """With a pattern for each row, and no censoring."""
        return cls(np.arange(len(y)), *np.broadcast_arrays(y, trials, copies, 0.0))

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Array | slice) -> "Response":
        return Response(*(values[rows] for values in vars(self).values()))

    def totals(self, values: Array | float, n_patterns: int) -> Array:
        """Values summed over all copies of the rows that share their predictors."""
        return np.bincount(self.pattern, self.copies * values, n_patterns).astype(float)

    def merged(self) -> tuple["Response", Array]:
        """Rows that are the same in every respect, counted, and which of them each row is."""
        first, place = distinct_rows([self.pattern, self.y, self.trials, self.censored], len(self))
        if len(first) == len(self):
            return self, place
        return replace(self.take(first), copies=np.bincount(place, self.copies)), place

    def repeated(self) -> "Response":
        """A row for each copy."""
        rows = self.take(np.repeat(np.arange(len(self)), self.copies.astype(int)))
        return replace(rows, copies=np.ones(len(rows)))

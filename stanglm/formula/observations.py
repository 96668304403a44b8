"""The outcomes as plain arrays, with no trace of pandas."""

from dataclasses import dataclass, replace

import numpy as np

from stanglm.common.arrays import Array, distinct_rows


@dataclass(frozen=True)
class Response:
    """Rows with their outcomes. Row i has the predictors of distinct row `pattern[i]`."""

    pattern: Array
    y: Array
    trials: Array
    copies: Array

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Array | slice) -> "Response":
        return Response(self.pattern[rows], self.y[rows], self.trials[rows], self.copies[rows])

    def totals(self, values: Array, n_patterns: int) -> Array:
        """Values summed over all copies of the rows that share their predictors."""
        return np.bincount(self.pattern, self.copies * values, n_patterns).astype(float)

    def merged(self) -> tuple["Response", Array]:
        """Rows that are the same in every respect, counted, and which of them each row is."""
        first, place = distinct_rows([self.pattern, self.y, self.trials], len(self))
        if len(first) == len(self):
            return self, place
        return replace(self.take(first), copies=np.bincount(place, self.copies)), place

    def repeated(self) -> "Response":
        """A row for each copy."""
        rows = self.take(np.repeat(np.arange(len(self)), self.copies.astype(int)))
        return replace(rows, copies=np.ones(len(rows)))

"""The rows that Stan is given: as few as hold all that the likelihood needs."""

from typing import NamedTuple

import numpy as np

from stanglm.common.arrays import Array
from stanglm.formula.observations import Response


class StanRows(NamedTuple):
    pattern: Array
    y: Array
    weight: Array  # how many observations each row stands for
    extra: Array  # a second number, such as the trials
    tally: Array = np.zeros((0, 3))  # what else a family needs, as rows of a cell and two numbers
    apart: int = 0  # how many rows at the end are of another kind, as censored ones are

    def then(self, others: "StanRows") -> "StanRows":
        """With those set apart after these."""
        pattern, y, weight, extra = map(np.hstack, zip(self[:4], others[:4], strict=True))
        return StanRows(pattern, y, weight, extra, self.tally, len(others.y))


def distinct(rows: Response) -> StanRows:
    """A row for each outcome at each pattern."""
    rows = rows.merged()[0]
    return StanRows(rows.pattern, rows.y, rows.copies, rows.trials)


def pooled(rows: Response, y: Array, extra: Array | float = 0) -> tuple[StanRows, Array]:
    """A row for each pattern, with the means of these values, and the place of each of `rows`."""
    count = rows.totals(1.0, 0)
    pattern = np.flatnonzero(count)
    mean, second = (rows.totals(values, 0)[pattern] / count[pattern] for values in (y, extra))
    return StanRows(pattern, mean, count[pattern], second), np.cumsum(count > 0)[rows.pattern] - 1


def sums_by_cell(rows: Response, cell: Array, values: Array) -> Array:
    """A tally of each cell's number of observations, and their sum of `values`."""
    count = np.bincount(cell, rows.copies)
    return np.column_stack([np.arange(len(count)), count, np.bincount(cell, rows.copies * values)])

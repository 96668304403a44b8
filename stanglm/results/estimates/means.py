"""Averages of a quantity within each draw, labelled."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from stanglm.common.arrays import Array
from stanglm.results.estimates.averaging import Averager
from stanglm.results.estimates.question import Question
from stanglm.results.estimates.summaries import estimates_table


@dataclass(frozen=True)
class Averages:
    """`keys` are the levels of the index, but for the quantity's own labels, which come last."""

    draws: Array  # (rows of the index, draws)
    keys: list[pd.Index]
    orders: Array | float  # for each row of the keys, at which its moments stop
    averager: Averager

    @property
    def index(self) -> pd.Index:
        keys, labels = self.keys, self.averager.quantity.labels
        if not keys:
            return pd.Index([self.averager.quantity.parameter]) if labels is None else labels
        rows = keys[0] if len(keys) == 1 else pd.MultiIndex.from_arrays(keys)
        return self.averager.quantity.index(rows)

    @property
    def by_draw(self) -> Array:
        return self.averager.quantity.by_draw(self.draws)

    def table(self, prob: float, threshold: float | None = None) -> pd.DataFrame:
        orders = np.repeat(self.orders, len(self.draws) // np.size(self.orders))
        return self._noted(estimates_table(self.draws, prob, self.index, orders, threshold))

    def frame(self) -> pd.DataFrame:
        rows = self.averager.posterior.draw_index
        return self._noted(pd.DataFrame(self.draws.T, rows, self.index, copy=False))

    def _noted(self, table: pd.DataFrame) -> pd.DataFrame:
        table.attrs["groups"] = str(self.averager.treatment)
        return table


def means(question: Question, at: object) -> Averages:
    values = question.values_at(at)
    settings = question.settings(values)
    averager = Averager.of(question, question.treatment(values))
    return averages(averager, values, settings, averager.orders_at(settings).ravel())


def averages(
    averager: Averager,
    values: Mapping[str, Sequence[Any]],
    settings: pd.DataFrame,
    orders: Array | float = np.inf,
) -> Averages:
    """`settings` are all the combinations of `values`."""
    draws = averager.means(settings).reshape(-1, len(averager.posterior.flat))
    keys = crossed_keys(*(pd.DataFrame({k: v}) for k, v in values.items()), averager.rows.values)
    return Averages(draws, keys, orders, averager)


def crossed_keys(*tables: pd.DataFrame) -> list[pd.Index]:
    """Their columns, over all combinations of their rows."""
    pairs = zip(tables, np.indices([len(table) for table in tables]), strict=True)
    return [pd.Index(own).take(rows.ravel()) for table, rows in pairs for _, own in table.items()]

"""Averages of a quantity within each draw, labelled."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from stanglm.common.arrays import Array
from stanglm.errors import InputError, listing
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
    if settings.duplicated().any():
        raise InputError(f"at repeats a value of {listing(values)}. Give each once.")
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
    *places, level = np.indices([*map(len, values.values()), averager.n_levels])
    pairs = zip(values.items(), places, strict=True)
    keys = [pd.Index(own, name=name).take(place.ravel()) for (name, own), place in pairs]
    keys += [pd.Index(own).take(level.ravel()) for _, own in averager.rows.values.items()]
    return Averages(draws, keys, orders, averager)

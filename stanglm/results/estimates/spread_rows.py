"""Averages over the rows of a Dask DataFrame.

Every draw on every row would take too long. So all rows are averaged at the posterior mean, and a
sample of each level of `by` tells how the average moves from there to each draw.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from stanglm import limits
from stanglm.common.arrays import Array
from stanglm.common.passes import Lottery, Pass, is_partitioned, only_columns
from stanglm.errors import InputError
from stanglm.formula.frames import as_frame
from stanglm.formula.survey import Reader
from stanglm.results.estimates.population import Population, population, warn_of_missing, weighed
from stanglm.results.estimates.question import Question

LEVEL_ROWS = 4000
WEIGHT = " weight"  # a column's name that no formula can hold
Totals: TypeAlias = dict[tuple[str, ...], tuple[Array, float]]  # a sum and its weight, by level


@dataclass(frozen=True)
class SpreadRows:
    """The question has no data, and its posterior has the one draw at the mean."""

    question: Question
    names: list[str]
    table: Any
    reader: Reader | None  # for the rows that were fitted

    @classmethod
    def of(cls, question: Question, names: list[str]) -> "SpreadRows | None":
        """None if the rows are in memory."""
        posterior, design = question.posterior, question.posterior.design
        wanted = {*names, *question.by, question.weights or "", *design.options.count_columns}
        is_held = posterior.source is not None or wanted - {""} <= set(design.frame)
        if is_partitioned(question.data):
            table, reader = question.data, None
        elif (
            question.data is not None
            or question.is_picture
            or (
                design.weights is None
                and not (posterior.partitions and (question.weights or not is_held))
            )
        ):
            return None
        elif posterior.partitions:
            table, reader = posterior.partitions.table, posterior.partitions.reader
            design = replace(design, options=reader.options)
        else:
            raise InputError(
                "This fit holds only a sample of its Dask DataFrame. Pass that as data=."
            )
        centre = posterior.flat.mean(axis=0)[None, None]
        light = replace(posterior, design=design, values=centre, source=None, partitions=None)
        table = only_columns(table, wanted | {*(reader.names if reader else ())})
        return cls(replace(question, posterior=light, data=None), names, table, reader)

    def sample(self) -> tuple[Population, bool]:
        """With whether it holds all the rows."""
        job = Pass(partial(_sampled, replace(self, table=None)), _merged_samples)
        if not (found := job.over(self.table, "Sampling the rows")) or not len(found[0].frame):
            raise InputError("There is no complete row, with a weight above zero, to average over.")
        warn_of_missing(found[1])
        frame, weights = found[0].winners()
        frame = frame.assign(**{WEIGHT: frame[WEIGHT] * weights})
        rows = population(replace(self.question, data=frame, weights=WEIGHT), self.names)
        return rows, bool((weights == 1).all())

    def average(self, measure: Callable[[Population], Array], labels: pd.DataFrame) -> Array:
        """Of all rows, in these levels, which are the last axis but one of what `measure` gives."""
        job = Pass(partial(_summed, replace(self, table=None), measure), _merged_totals)
        totals = job.over(self.table, "Averaging") or {}
        return np.stack([np.divide(*totals[tuple(row)]) for row in labels.to_numpy()], axis=-2)

    def weighed(self, chunk: pd.DataFrame) -> tuple[pd.DataFrame, Array, int]:
        """The rows that count, with their weights, a code for each one's level, and how many lack
        a value."""
        chunk = self.reader.usable(chunk)[0] if self.reader else as_frame(chunk)
        if not len(chunk):
            return chunk.assign(**{WEIGHT: 0.0}), np.empty(0, dtype=np.uint64), 0
        _, split, weights = weighed(replace(self.question, data=chunk), self.names)
        codes = pd.util.hash_pandas_object(pd.DataFrame({"": 0 * weights, **split}), index=False)
        rows, kept = chunk.assign(**{WEIGHT: weights}), weights > 0
        return rows[kept], codes.to_numpy()[kept], int(np.isnan(weights).sum())


def _sampled(
    rows: SpreadRows, chunk: pd.DataFrame, rng: np.random.Generator
) -> tuple[Lottery, int]:
    frame, levels, missing = rows.weighed(chunk)
    return _checked(Lottery.of(frame, frame[WEIGHT].to_numpy(), LEVEL_ROWS, rng, levels)), missing


def _merged_samples(parts: list[tuple[Lottery, int]]) -> tuple[Lottery, int]:
    samples, missing = zip(*parts, strict=True)
    return _checked(Lottery.merged(list(samples))), sum(missing)


def _checked(sample: Lottery) -> Lottery:
    what, count = "The number of levels of by= over a Dask DataFrame", len(pd.unique(sample.strata))
    limits.require_within(limits.HELD_LEVELS, count, what, "Ask for some of them at a time.")
    return sample


def _summed(
    rows: SpreadRows, measure: Callable[[Population], Array], chunk: pd.DataFrame, _: object
) -> Totals | None:
    if not len(frame := rows.weighed(chunk)[0]):
        return None
    own = population(replace(rows.question, data=frame, weights=WEIGHT), rows.names)
    each = zip(own.labels.to_numpy(), np.moveaxis(measure(own), -2, 0), own.totals, strict=True)
    return {tuple(label): (value * total, total) for label, value, total in each}


def _merged_totals(parts: list[Totals]) -> Totals:
    totals: Totals = {}
    for label, (value, weight) in (item for part in parts for item in part.items()):
        before = totals.get(label, (0, 0))
        totals[label] = before[0] + value, before[1] + weight
    return totals

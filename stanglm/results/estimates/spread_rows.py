"""Averages over the rows of a Dask DataFrame.

Every draw on every row would take too long. So all rows are averaged at the posterior mean, and a
sample of each level of `by` tells how the average moves from there to each draw. The rows that move
most are surest to be in it. All rows are averaged at a few of the draws too, to check that.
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
from stanglm.formula.names import require_column
from stanglm.formula.survey import Reader
from stanglm.results.estimates.population import Population, population, warn_of_missing, weighed
from stanglm.results.estimates.predictor import ALL, Predictor
from stanglm.results.estimates.question import Question
from stanglm.results.estimates.treatment import KEPT, Treatment

LEVEL_ROWS = 4000
CHECKED, MOST_ERROR = 8, 0.15  # draws, and the error there in posterior sds
WEIGHT = " weight"  # a column's name that no formula can hold
Totals: TypeAlias = dict[tuple[str, ...], tuple[Array, float]]  # a sum and its weight, by level


@dataclass(frozen=True)
class SpreadRows:
    """The question has no data. Its draws are the posterior mean, and then a few real ones."""

    question: Question
    treatment: Treatment
    names: list[str]
    table: Any
    reader: Reader | None  # for the rows that were fitted

    @classmethod
    def of(cls, question: Question, treatment: Treatment, names: list[str]) -> "SpreadRows | None":
        """None if the rows are in memory."""
        posterior, design = question.posterior, question.posterior.design
        wanted = {*names, *question.by, question.weights or "", *design.options.count_columns}
        is_held = posterior.source is not None or wanted - {""} <= set(design.frame)
        is_lacking = bool(posterior.partitions and (question.weights or not is_held))
        needs_table = (design.weights is not None or is_lacking) and not question.is_picture
        table: Any
        if is_partitioned(question.data):
            table, reader = question.data, None
        elif question.data is not None or not needs_table:
            return None
        elif posterior.partitions:
            table, reader = posterior.partitions.table, posterior.partitions.reader
            design = replace(design, options=reader.options)
        else:
            raise InputError(
                "This fit holds only a sample of its Dask DataFrame. Pass that as data=."
            )
        for name in filter(None, [*question.by, question.weights]):
            require_column(name, [*map(str, table.columns)])
        centre = np.vstack([posterior.flat.mean(axis=0), posterior.thinned(CHECKED).flat])[None]
        light = replace(posterior, design=design, values=centre, source=None, partitions=None)
        table = only_columns(table, wanted | {*(reader.names if reader else ())})
        return cls(replace(question, posterior=light, data=None), treatment, names, table, reader)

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

    @np.errstate(all="ignore")
    def corrected(
        self,
        found: Array,
        measure: Callable[[Population], Array],
        rows: Population,
        is_positive: bool,
    ) -> Array:
        """For all rows, from what was `found` of the sample `rows` in every draw.

        `measure` gives the same at the question's own draws. Both end in (levels, the draws of each
        label).
        """
        job = Pass(partial(_summed, replace(self, table=None), measure), _merged_totals)
        totals = job.over(self.table, "Averaging") or {}
        exact = np.stack([np.divide(*totals[tuple(row)]) for row in rows.labels.to_numpy()], -2)
        shape = *found.shape[:-1], self.question.quantity.width, -1
        draws, own, exact = (each.reshape(shape) for each in (found, measure(rows), exact))
        at_mean, whole = own[..., :1], exact[..., :1]
        draws, own = (
            each * (whole / (at_mean + 1e-300)) if is_positive else each + (whole - at_mean)
            for each in (draws, own)
        )
        errors = np.sqrt(np.square(own - exact).mean(axis=-1))
        if (errors > MOST_ERROR * draws.std(axis=-1) + 1e-9 * np.abs(whole[..., 0])).any():
            raise InputError(
                "A few rows of the Dask DataFrame sway this average, and no sample of them gives "
                "its interval. Look for extreme predictors, or pass a pandas DataFrame as data=."
            )
        return np.asarray(draws.reshape(found.shape))

    @np.errstate(all="ignore")
    def sway(self, frame: pd.DataFrame) -> Array:
        """How far each row's value moves from draw to draw, but never much less than is usual."""
        question, posterior = self.question, self.question.posterior
        if not len(frame):
            return np.empty(0)
        terms = self.treatment.encode(posterior.design.new_frame(frame, self.names))
        modes = {
            label: mode if mode in KEPT else "zero" for label, mode in self.treatment.modes.items()
        }
        values = Predictor(posterior.model, posterior.flat, terms, modes, 0).value(
            ALL, question.quantity
        )
        moves = values.reshape(len(frame), -1, len(posterior.flat)).std(axis=2).max(axis=1)
        moves = np.nan_to_num(moves, nan=1e100).clip(1e-100, 1e100)
        return np.asarray(moves + np.median(moves))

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
    sizes = frame[WEIGHT].to_numpy() * rows.sway(frame)
    return _checked(Lottery.of(frame, sizes, LEVEL_ROWS, rng, levels)), missing


def _merged_samples(parts: list[tuple[Lottery, int]]) -> tuple[Lottery, int]:
    samples, missing = zip(*parts, strict=True)
    return _checked(Lottery.merged(list(samples))), sum(missing)


def _checked(sample: Lottery) -> Lottery:
    if len(pd.unique(sample.strata)) > limits.HELD_LEVELS:
        raise InputError(
            f"Over a Dask DataFrame by= takes up to {limits.HELD_LEVELS} levels, and it has more. "
            "Ask for some of them at a time."
        )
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

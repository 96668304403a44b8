"""The design of a Dask DataFrame, on as few rows as can stand for it.

A small frame is those rows. A large one is its distinct rows with their counts, if they are few.
Otherwise it is a weighted sample, with a witness of every level and of each column's extremes.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from stanglm import limits
from stanglm.common.arrays import Array, distinct_rows
from stanglm.common.passes import Lottery, Pass, joined, only_columns
from stanglm.errors import InputError
from stanglm.formula import frames
from stanglm.formula.cleaning import as_labels, as_numbers
from stanglm.formula.design import (
    Design,
    assemble_design,
    build_design,
    formula_for,
    refuse_successes_without_trials,
)
from stanglm.formula.evaluation import with_levels
from stanglm.formula.frames import Absences, ResponseOptions, as_frame, column_of
from stanglm.formula.parsing import Formula

MOST_LEVELS = 2500  # of a column, for each to have a witness


@dataclass(frozen=True)
class Reader:
    """Of the model's columns, in any rows of the frame."""

    formula: Formula
    options: ResponseOptions
    names: list[str]

    def usable(self, chunk: pd.DataFrame) -> tuple[pd.DataFrame, Absences]:
        """With all their columns. It decides no column's type, which takes all the rows."""
        chunk, response = as_frame(chunk), self.formula.response
        counts = self.options.count_columns
        if self.options.trials and response.is_column:
            counts = [*counts, response.columns[0]]

        def plain(name: str) -> Any:
            column = column_of(chunk, name)
            if name in counts:
                return as_numbers(name, column)
            return column.array if pd.api.types.is_numeric_dtype(column) else as_labels(column)

        seen = pd.DataFrame({name: plain(name) for name in self.names}, chunk.index, copy=False)
        usable, absences = frames.usable_rows(seen, self.options, "drop")
        refuse_successes_without_trials(seen, self.formula, self.options)
        return chunk if usable.all() else chunk[usable], absences

    def design(self, like: Design, chunk: pd.DataFrame) -> Design | None:
        if not len(rows := self.usable(chunk)[0]):
            return None
        frame = frames.clean_like(rows, like.frame, self.names)
        for name in frame.select_dtypes("category"):
            levels = like.frame[name].cat.categories
            frame[name] = with_levels(str(name), frame[name].array, levels)
        return like.on(frame)


class Partitions(NamedTuple):
    table: Any  # the user's, with all its columns
    reader: Reader
    witnesses: pd.DataFrame | None = None  # clean, if the design is a sample

    @property
    def used(self) -> Any:
        return only_columns(self.table, self.reader.names)


class _Survey(NamedTuple):
    absences: Absences
    witnesses: pd.DataFrame
    sample: Lottery
    distinct: tuple[pd.DataFrame, Array] | None  # with their counts


def surveyed(
    formula: object,
    further: list[str],
    table: Any,
    options: ResponseOptions,
    missing: str,
    show: bool | None,
) -> tuple[Design, Partitions, pd.DataFrame | None]:
    """With the whole frame, if it is small."""
    from dask.dataframe.dispatch import make_meta

    header = as_frame(make_meta(table))
    parsed = formula_for(formula, further, header, options, missing)
    reader = Reader(parsed, options, frames.model_columns(header.columns, parsed, options))
    partitions = Partitions(table, reader)
    survey = Pass(partial(_survey, reader, limits.HELD_ROWS), partial(_merged, reader))
    if not (found := survey.over(partitions.used, "Reading the levels", show)):
        raise InputError("The data has no row to fit.")
    if missing == "raise":
        found.absences.require_complete()
    dropped, count = found.absences.sentences(), found.absences.usable
    if found.absences.total <= limits.HELD_ROWS:
        whole = as_frame(table.compute())
        return build_design(formula, further, whole, options, missing), partitions, whole
    if found.distinct:
        (rows, copies), name = found.distinct, "copies"
        while name in reader.names:
            name += "_"
        options, weights = replace(options, freq_weights=name), None
        rows = rows.assign(**{name: copies}).reset_index(drop=True)
    else:
        rows, weights = found.sample.winners()
        weights = np.r_[np.ones(len(found.witnesses)), weights]
        rows = joined([found.witnesses, rows])
    clean = frames.clean_frame(rows, parsed, options)
    design = assemble_design(parsed, options, clean, np.arange(len(clean)), dropped, {}, weights)
    if weights is not None:
        partitions = partitions._replace(witnesses=clean[: len(found.witnesses)])
    return replace(design, n_rows=count), partitions, None


def _survey(reader: Reader, most: int, chunk: pd.DataFrame, rng: np.random.Generator) -> _Survey:
    rows, absences = reader.usable(chunk)
    copies, name = np.ones(len(rows)), reader.options.freq_weights
    if name is not None:
        copies = frames.require_counts(name, as_numbers(name, rows[name]))
    sample = Lottery.of(rows, copies, most, rng)
    return _Survey(absences, _witnesses(reader, rows), sample, _collapsed(rows, copies, most))


def _merged(reader: Reader, parts: list[_Survey]) -> _Survey:
    absences, witnesses, samples, each = map(list, zip(*parts, strict=True))
    distinct, sample = None, Lottery.merged(samples)
    if all(each):
        rows, counts = zip(*each, strict=True)
        distinct = _collapsed(joined(list(rows)), np.concatenate(counts), sample.most)
    return _Survey(
        Absences.merged(absences), _witnesses(reader, joined(witnesses)), sample, distinct
    )


def _collapsed(rows: pd.DataFrame, copies: Array, most: int) -> tuple[pd.DataFrame, Array] | None:
    distinct, pattern = frames.distinct_frame(rows)
    return (
        (distinct, np.bincount(pattern, copies, len(distinct))) if len(distinct) <= most else None
    )


def _witnesses(reader: Reader, rows: pd.DataFrame) -> pd.DataFrame:
    """The first row with each value of a column or a grouping, and those with the extremes."""
    groupings = ([n for e in group.by for n in e.columns] for group in reader.formula.groups)
    places = [np.empty(0, dtype=int)]
    for names in [*([name] for name in reader.names), *groupings] if len(rows) else ():
        columns = [rows[name].to_numpy() for name in names]
        if columns[0].dtype.kind in "iuf":
            places.append(np.array([columns[0].argmin(), columns[0].argmax()]))
        start = [column[: 2 * MOST_LEVELS] for column in columns]
        if len(distinct_rows(start, len(start[0]))[0]) <= MOST_LEVELS:
            first = distinct_rows(columns, len(rows))[0]
            places.append(first[: MOST_LEVELS * (len(first) <= MOST_LEVELS)])
    return rows.iloc[np.unique(np.concatenate(places))]

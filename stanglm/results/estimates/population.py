"""The rows that an average is over, and the share that each has in each level of `by`."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from stanglm.common.arrays import Array, distinct_rows
from stanglm.errors import DataWarning, InputError, listing, warn
from stanglm.formula.cleaning import as_labels, as_numbers, as_tidy_labels, label_of
from stanglm.formula.frames import as_frame, column_of, distinct_frame
from stanglm.formula.response import trials_and_copies
from stanglm.results.estimates.question import Question


class Population(NamedTuple):
    frame: pd.DataFrame  # the distinct rows
    shares: sparse.csc_array  # (levels, distinct rows). Each level's sum to 1
    labels: pd.DataFrame  # of each level, with a column for each of `by`
    values: pd.DataFrame  # the same, as the user holds them
    level_of_row: Array  # for all the rows given, with -1 for one that is left out
    totals: Array  # of each level's weights


def weighed(
    question: Question, names: list[str]
) -> tuple[pd.DataFrame, dict[str, pd.Categorical], Array]:
    """The clean rows, their labels, and their weights, which are NaN where a value is missing."""
    posterior, design = question.posterior, question.posterior.design
    if question.data is None:
        frame, column = design.frame, posterior.fitted_column
    else:
        given = as_frame(question.data)
        counts = [n for n in design.options.count_columns if n in given and not question.weights]
        frame, column = design.new_frame(given, names + counts), lambda name: column_of(given, name)
    split = {name: _labels(name, column(name)) for name in question.by}
    complete = frame.notna().all(axis=1).to_numpy(copy=True)
    for labels in split.values():
        complete &= labels.codes >= 0
    if question.weights:
        weights = _checked_weights(question.weights, column(question.weights))
    else:
        weights = np.zeros(len(frame))
        weights[complete] = np.multiply(*trials_and_copies(frame[complete], design.options))
    if question.data is None and design.weights is not None:
        weights = weights * design.weights
    return frame, split, np.where(complete, weights, np.nan)


def population(question: Question, names: list[str]) -> Population:
    """The fitted rows or those of the question's data, in these columns."""
    frame, split, weights = weighed(question, names)
    if not (kept := np.flatnonzero(weights > 0)).size:
        raise InputError("There is no complete row, with a weight above zero, to average over.")
    warn_of_missing(int(np.isnan(weights).sum()))

    codes = [labels.codes[kept] for labels in split.values()]
    first, level = distinct_rows(codes, len(kept))
    order = np.lexsort([0 * first, *(each[first] for each in reversed(codes))])
    first, level = kept[first[order]], np.argsort(order)[level]
    distinct, pattern = distinct_frame(frame[names].iloc[kept])
    share = weights[kept] / (totals := np.bincount(level, weights[kept]))[level]
    level_of_row = np.full(len(frame), -1)
    level_of_row[kept] = level
    texts = {name: labels[first].tolist() for name, labels in split.items()}
    values = {name: _as_held(question, name, first, own) for name, own in texts.items()}
    as_text, as_held = (pd.DataFrame(each, index=range(len(first))) for each in (texts, values))
    return Population(
        distinct,
        sparse.csc_array((share, (level, pattern))),
        as_text,
        as_held,
        level_of_row,
        totals,
    )


def warn_of_missing(count: int) -> None:
    if count:
        warn(f"The average leaves out {count:,} rows with missing values.", DataWarning)


def _labels(name: str, column: "pd.Series[Any]") -> pd.Categorical:
    """Durations keep their order, which their texts do not have."""
    return as_labels(column) if column.dtype.kind == "m" else as_tidy_labels(name, column)


def _checked_weights(name: str, column: "pd.Series[Any]") -> Array:
    weights = as_numbers(name, column)
    if (bad := (weights < 0) | np.isinf(weights)).any():
        raise InputError(
            f"The weights {name!r} must be finite and not negative, but have "
            f"{listing(np.unique(weights[bad]))}. Correct them, or set them to 0 to leave those "
            "rows out."
        )
    return weights


def _as_held(question: Question, name: str, rows: Array, labels: list[str]) -> list[Any]:
    """The labels of these rows, but numbers and dates where the user's column has those."""
    posterior = question.posterior
    if question.data is not None:
        column = column_of(as_frame(question.data), name)
    elif posterior.source is not None:
        column = column_of(posterior.source, name).iloc[posterior.design.positions]
    else:  # a saved fit holds a column of groups as text
        numbers = pd.to_numeric(pd.Series(labels), errors="coerce").tolist()
        if list(map(label_of, numbers)) == labels:
            return list(numbers)
        column = posterior.fitted_column(name)
    pairs = zip(column.iloc[rows].tolist(), labels, strict=True)
    return [label if isinstance(value, str) else value for value, label in pairs]

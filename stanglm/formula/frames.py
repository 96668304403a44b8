"""The user's table, cut down to the model's columns and complete rows."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from stanglm.common.arrays import Array, distinct_rows
from stanglm.common.passes import is_partitioned
from stanglm.errors import InputError, listing
from stanglm.formula import cleaning
from stanglm.formula.names import require_column
from stanglm.formula.parsing import Formula

FOR_LABELS = ' For outcomes that are labels, use family="binomial", "ordinal" or "categorical".'


@dataclass(frozen=True)
class ResponseOptions:
    binomial: bool
    trials: str | None = None
    freq_weights: str | None = None
    success: Any = None
    categories: str | None = None  # as in Family
    event: str | None = None
    censor_at: Any = None
    se: str | None = None

    @property
    def count_columns(self) -> list[str]:
        return [name for name in (self.trials, self.freq_weights) if name is not None]


def as_frame(data: object) -> pd.DataFrame:
    if isinstance(data, Mapping):
        try:
            one_row = len(data) and all(map(pd.api.types.is_scalar, data.values()))
            data = pd.DataFrame([dict(data)] if one_row else dict(data))
        except (ValueError, TypeError) as error:
            raise InputError(f"data must hold columns of one length: {error}.") from None
    elif is_partitioned(data):
        raise InputError("This call takes no Dask DataFrame. Give it some rows, as data.head().")
    elif hasattr(data, "to_pandas"):
        data = data.to_pandas()
    if not isinstance(data, pd.DataFrame):
        raise InputError(
            "data must be a pandas DataFrame, a dict of columns or a frame with to_pandas(), "
            f"not a {type(data).__name__}."
        )
    return data.set_axis([str(name) for name in data.columns], axis=1)


def column_of(frame: pd.DataFrame, name: object) -> "pd.Series[Any]":
    if isinstance(name, str) and name in frame.index.names and name not in frame:
        raise InputError(f"{name!r} is in the index. Make it a column with reset_index().")
    column = frame[require_column(name, frame.columns)]
    if column.ndim > 1:
        raise InputError(f"The data has more than one column named {name!r}. Rename or drop one.")
    return column.sparse.to_dense() if isinstance(column.dtype, pd.SparseDtype) else column


def clean_frame(frame: pd.DataFrame, formula: Formula, options: ResponseOptions) -> pd.DataFrame:
    """Each column that the model uses, in the form that its use calls for."""
    response = formula.response
    counts, names = options.count_columns, model_columns(frame.columns, formula, options)
    outcome = response.columns[0] if response.is_column else None
    is_labelled = options.categories or (options.binomial and options.trials is None)
    computed = [e for e in (response, *formula.groupers) if not e.is_column]
    values = {name for e in formula.predictors + computed for name in e.value_columns}
    tidied = {e.columns[0] for e in formula.groupers if e.is_column}
    tidied |= set(response.columns if outcome and options.categories else ())

    def clean(name: str) -> Any:
        column = column_of(frame, name)
        if name in (*counts, options.se):
            return cleaning.as_numbers(name, column)
        if name == outcome and not is_labelled:
            return cleaning.as_numbers(name, column, FOR_LABELS)
        if name == outcome and options.categories == "ordered":
            return cleaning.as_ordered_labels(name, column)
        if name in values:
            return cleaning.as_predictor(name, column)
        return (
            cleaning.as_tidy_labels(name, column) if name in tidied else cleaning.as_labels(column)
        )

    return pd.DataFrame({name: clean(name) for name in names}, index=frame.index, copy=False)


def clean_like(frame: pd.DataFrame, fitted: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """The named columns of new data, each in the form that it had in fitting."""

    def clean(name: str) -> Any:
        column, dtype = column_of(frame, name), fitted[name].dtype
        if isinstance(dtype, pd.CategoricalDtype):
            return cleaning.as_known_labels(column, dtype.categories)
        convert = cleaning.as_booleans if dtype == "boolean" else cleaning.as_numbers
        return convert(name, column)

    return pd.DataFrame({name: clean(name) for name in names}, index=frame.index, copy=False)


class Absences(NamedTuple):
    """Among so many rows, those that cannot be used."""

    total: int
    incomplete: int
    empty: int  # of trials or weight
    culprits: tuple[str, ...]

    @classmethod
    def merged(cls, parts: list["Absences"]) -> "Absences":
        totals, incomplete, empty, culprits = zip(*parts, strict=True)
        return cls(sum(totals), sum(incomplete), sum(empty), tuple(dict.fromkeys(chain(*culprits))))

    @property
    def usable(self) -> int:
        return self.total - self.incomplete - self.empty

    def require_complete(self, where: str = "") -> None:
        if self.incomplete:
            raise InputError(
                f"Values of {listing(self.culprits)} are missing in {self.incomplete:,} rows"
                f'{where}. Fill them in, or use missing="drop".'
            )

    def sentences(self) -> list[str]:
        """What to say of them, if any row is left."""
        reasons = {
            f"missing values in {listing(self.culprits)}": self.incomplete,
            "zero trials or weight": self.empty,
        }
        dropped = [
            f"Dropped {count:,} of {self.total:,} rows with {reason}."
            for reason, count in reasons.items()
            if count
        ]
        if not self.usable:
            raise InputError(" ".join(["The data has no row to fit.", *dropped]))
        return dropped


def usable_rows(
    frame: pd.DataFrame, options: ResponseOptions, missing: str
) -> tuple[Array, Absences]:
    """Which rows are complete and count for something."""
    absent = frame.isna()
    incomplete = absent.any(axis=1).to_numpy()
    culprits = tuple(frame.columns[absent.any().to_numpy()])
    empty = (frame[options.count_columns] == 0).any(axis=1).to_numpy() & ~incomplete
    absences = Absences(len(frame), int(incomplete.sum()), int(empty.sum()), culprits)
    if missing == "raise":
        absences.require_complete(f", at index {listing(frame.index[incomplete])}")
    return ~(incomplete | empty), absences


def model_columns(
    columns: Collection[str], formula: Formula, options: ResponseOptions
) -> list[str]:
    named = [*options.count_columns, *[options.event] * (options.event is not None)]
    others = [require_column(name, columns) for name in named]
    return list(dict.fromkeys([*formula.response.columns, *formula.predictor_columns(), *others]))


def require_counts(name: str, values: Array, remedy: str = "") -> Array:
    bad = ~np.isfinite(values) | (values < 0) | (values != np.round(values)) | (values > 2**53)
    if bad.any():
        raise InputError(
            f"Column {name!r} must hold whole numbers, zero or more, but has "
            f"{listing(np.unique(values[bad]))}. {remedy}".strip()
        )
    return values


def distinct_frame(frame: pd.DataFrame) -> tuple[pd.DataFrame, Array]:
    """The distinct rows, and for every row which of them it is."""
    keys = (
        column.cat.codes.to_numpy() if column.dtype == "category" else column.to_numpy()
        for _, column in frame.items()
    )
    first, pattern = distinct_rows(keys, len(frame))
    return (frame if len(first) == len(frame) else frame.iloc[first]), pattern

"""A column or an index as an array and plain JSON, and back."""

import contextlib
import datetime
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd

from stanglm.common.arrays import Array


def _iso(value: Any) -> list[Any]:
    return [value.isoformat()]


# Each type, subclasses first, with what to write of a value and how to read that.
KINDS: dict[str, tuple[Any, Callable[[Any], list[Any]], Callable[..., Any]]] = {
    "NA": (type(pd.NA), lambda v: [], lambda: pd.NA),
    "NaT": (type(pd.NaT), lambda v: [], lambda: pd.NaT),
    "Timestamp": (pd.Timestamp, _iso, pd.Timestamp),
    "datetime": (datetime.datetime, _iso, datetime.datetime.fromisoformat),
    "date": (datetime.date, _iso, datetime.date.fromisoformat),
    "time": (datetime.time, _iso, datetime.time.fromisoformat),
    "Timedelta": (pd.Timedelta, lambda v: [int(v.asm8.view("i8")), v.unit], pd.Timedelta),
    "timedelta": (
        datetime.timedelta,
        lambda v: [v.days, v.seconds, v.microseconds],
        datetime.timedelta,
    ),
    "Period": (
        pd.Period,
        lambda v: [v.ordinal, v.freqstr],
        lambda n, f: pd.Period(ordinal=n, freq=f),
    ),
    "Interval": (pd.Interval, lambda v: [v.left, v.right, v.closed], pd.Interval),
    "tuple": (tuple, list, lambda *parts: parts),
    "bytes": (bytes, lambda v: [v.hex()], bytes.fromhex),
    **{
        kind.__name__: (kind, lambda v: [str(v)], kind)
        for kind in (Decimal, Fraction, UUID, complex)
    },
}


def encode(column: "pd.Series[Any] | pd.Index") -> tuple[Array, dict[str, Any]]:
    """Numbers as they are, and anything else as codes into a list of its values."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf":
        return column.to_numpy(), {}
    form = {}
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, values = column.array.codes, column.dtype.categories
        form["ordered"] = bool(column.dtype.ordered)
    elif column.dtype == object:  # where 1 and True differ, and so do None and NaN
        codes, values = np.arange(len(column)), column
    else:
        codes, values = pd.factorize(column)
    return codes, form | {"dtype": str(values.dtype), "values": [*map(_plain, values.tolist())]}


def decode(stored: Array, form: dict[str, Any]) -> pd.Index:
    if not form:
        return pd.Index(stored)
    values = pd.Index([*map(_restored, form["values"])], dtype=object, tupleize_cols=False)
    with contextlib.suppress(TypeError, ValueError, ImportError, NotImplementedError):
        values = values.astype(form["dtype"])  # under a dtype unknown here, they stay objects
    if "ordered" in form:
        return pd.Index(pd.Categorical.from_codes(stored, values, form["ordered"]))
    taken = values.array.take(stored, allow_fill=bool((stored < 0).any()))
    return pd.Index(taken, dtype=values.dtype, tupleize_cols=False)


def encode_index(index: pd.Index) -> list[tuple[Array, list[Any]]]:
    """For each level, its array and then its name and form."""
    levels, unnamed = [], index.set_names([None] * index.nlevels)  # a name may be a level's number
    for i, name in enumerate(index.names):
        stored, form = encode(unnamed.get_level_values(i))
        if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex):
            form["freq"] = index.freqstr
        levels.append((stored, [_plain(name), form]))
    return levels


def decode_index(levels: list[tuple[Array, list[Any]]]) -> pd.Index:
    decoded = []
    for stored, (name, form) in levels:
        decoded.append(decode(stored, form).set_names([_restored(name)]))
        if form.get("freq"):
            with contextlib.suppress(ValueError):  # a calendar of holidays has no name to go by
                decoded[-1].freq = form["freq"]
    return decoded[0] if len(decoded) == 1 else pd.MultiIndex.from_arrays(decoded)


def _plain(value: object) -> Any:
    """An object of any other type becomes its text."""
    if isinstance(value, np.generic):
        value = pd.Index([value]).tolist()[0]
    if value is None or isinstance(value, str | int | float):
        return value
    for name, (kind, write, _) in KINDS.items():
        if isinstance(value, kind):
            return {name: [*map(_plain, write(value))]}
    return str(value)


def _restored(plain: Any) -> Any:
    if not isinstance(plain, dict):
        return plain
    ((name, parts),) = plain.items()
    return KINDS[name][2](*map(_restored, parts))

"""One column as people hold it, to one of three forms: numbers, booleans or labels."""

import datetime
import numbers
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from stanglm.common.arrays import Array
from stanglm.errors import InputError, listing
from stanglm.formula.names import visible

NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf)", re.IGNORECASE | re.ASCII)
LIKE_NUMBER = re.compile(r"[-+−<>(~\s]*[$€£¥]?[-\s]*[.,]?\d[\d.,'’\s]*([eE][+-]?\d+)?\s*[%$€£¥)]?")
BAND = re.compile(r"\d+ ?(\+|- ?\d+|to \d+|or more|or less)")
BOUND = re.compile(r"[<>≤≥]=? ?[\d.]+")
MOST_BANDS = 10
MIDNIGHT = " 00:00:00"
WITH_UNIT = re.compile(r"[+-]?\d[\d.,]*(?::\d\d){0,2}\s*(?:[ap]m|(\D*))", re.IGNORECASE)
PADDED_CODE = re.compile(r"0\d+")
LIKE_DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?"
    r"|\d\d?[- ][a-z]{3,9}[- ]\d\d(\d\d)?|[a-z]{3,9} \d\d?, \d{4})([ T].*)?",
    re.IGNORECASE,
)
# The spellings of no and yes, by the vocabulary that they come from, as `loose` gives them.
VOCABULARIES = (
    {"0": False, "f": False, "1": True, "t": True},
    {"no": False, "n": False, "yes": True, "y": True},
)
TRUTH = VOCABULARIES[0] | VOCABULARIES[1]


def label_of(value: object) -> str:
    """10, 10.0 and "10" are one label, so a column's dtype never changes its levels."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def loose(label: str) -> str:
    """What is left of a label without its case, spacing, full stop or spelling of a number."""
    folded = visible(label).removesuffix(".")
    return re.sub(r"^(-?)0*(\d+)(\.0*)?$", r"\1\2", {"true": "1", "false": "0"}.get(folded, folded))


def as_labels(column: "pd.Series[Any] | Array") -> pd.Categorical:
    """Levels keep a Categorical's order and are otherwise sorted. A blank is missing."""
    codes, values = _factorize(_widened(column) if _is_short_float(column) else column)
    names = [label_of(value) for value in values]
    labels = _categorical(codes, [name if name.strip() else None for name in names])
    is_text = column.dtype != "category" and any(isinstance(value, str) for value in values)
    return _sorted(labels) if is_text else labels


def as_tidy_labels(name: str, column: "pd.Series[Any]") -> pd.Categorical:
    """Labels that the user has not declared, so look-alikes among them may be slips."""
    labels = as_labels(column)
    if isinstance(column.dtype, pd.CategoricalDtype) or pd.api.types.is_numeric_dtype(column):
        return labels
    alike = defaultdict(list)
    for label in labels.categories.tolist():
        alike[loose(label)].append(label)
    if twins := [label for group in alike.values() if len(group) > 1 for label in group]:
        raise InputError(
            f"Column {name!r} has labels that look alike: {listing(twins)}. Merge them, as with "
            f".str.strip().str.lower(), or keep them apart with C({name}) or a Categorical."
        )
    return _sorted(labels.rename_categories(str.strip))


def as_ordered_labels(name: str, column: "pd.Series[Any]") -> pd.Categorical:
    """In the order of an ordered Categorical, or else in that of whole numbers."""
    if isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered:
        declared = as_labels(pd.Series(column.cat.categories)).dropna()
        return as_labels(column).set_categories(pd.Index(declared.unique().tolist(), dtype=object))
    return in_numerical_order(name, as_tidy_labels(name, column))


def in_numerical_order(name: str, labels: pd.Categorical) -> pd.Categorical:
    levels = labels.categories.tolist()
    if not all(re.fullmatch(r"-?\d+", loose(level)) for level in levels):
        raise InputError(
            f"The response {name!r} has {listing(levels)}, and an ordinal one needs their order. "
            "Make it a pd.Categorical(..., categories=[...], ordered=True), or write "
            "C(..., levels=[...]) from the lowest up. For labels with no order, use "
            'family="categorical".'
        )
    return labels.set_categories(sorted(levels, key=lambda level: int(loose(level))))


def as_predictor(name: str, column: "pd.Series[Any]") -> Any:
    """Numbers, booleans or labels, whichever the column plainly is."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        _refuse_labelled_numbers(name, column)
        return as_labels(column)
    if pd.api.types.is_bool_dtype(column):
        return as_booleans(name, column)
    if pd.api.types.is_numeric_dtype(column):
        return as_numbers(name, column)
    codes, values = _factorize(column)
    if values and all(isinstance(value, bool | np.bool_) for value in values):
        return as_booleans(name, column)
    _refuse_dates(name, values)
    texts = [str(value).strip() for value in values]
    if len(texts) <= MOST_BANDS and _are_bands(texts):
        return as_tidy_labels(name, column)
    numeric = np.array([bool(LIKE_NUMBER.fullmatch(text)) for text in texts], dtype=bool)
    filled = np.array([bool(text) for text in texts], dtype=bool)
    rows = np.bincount(codes[codes >= 0], minlength=len(values))
    if len(texts) > MOST_BANDS and _share_a_unit(texts):
        numeric = filled
    if 2 * numeric.sum() >= filled.sum() or 2 * rows[numeric].sum() > rows[filled].sum():
        return as_numbers(name, column, f" To make it a factor, write C({name}).")
    return as_tidy_labels(name, column)


def as_numbers(name: str, column: "pd.Series[Any]", other_remedy: str = "") -> Array:
    if pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_complex_dtype(column):
        return _widened(column)
    codes, values = _factorize(column)
    _refuse_dates(name, values)
    parsed = [_number(value) for value in values]
    if bad := [value for value, number in zip(values, parsed, strict=True) if number is None]:
        raise InputError(
            f"Column {name!r} should hold numbers, but has {listing(bad)}. Read the file with "
            'decimal=",", thousands= or na_values= as needed, or correct those cells.'
            + other_remedy
        )
    return np.array([*parsed, np.nan], dtype=float)[codes]


def as_booleans(name: str, column: "pd.Series[Any]") -> Any:
    labels = as_labels(column)
    if bad := [label for label in labels.categories if loose(label) not in TRUTH]:
        raise InputError(f"Column {name!r} should hold True or False, but has {listing(bad)}.")
    truth = [TRUTH[loose(label)] for label in labels.categories]
    return pd.array([*truth, None], dtype="boolean")[labels.codes]


def as_known_labels(column: "pd.Series[Any]", known: Iterable[str]) -> pd.Categorical:
    """Labels of new data, spelt as the fitted ones where only padding or a midnight differs."""
    known = set(known)
    is_flag = known <= {"False", "True"}
    labels = as_labels(as_booleans(str(column.name), column) if is_flag else column)

    def respelt(name: str) -> str:
        day = name.strip().removesuffix(MIDNIGHT)
        return next((n for n in (name, name.strip(), day, day + MIDNIGHT) if n in known), name)

    return _categorical(labels.codes, list(map(respelt, labels.categories)))


def _sorted(labels: pd.Categorical) -> pd.Categorical:
    """Numbers held as text sort as numbers."""
    levels = labels.categories.tolist()
    key = float if all(NUMBER.fullmatch(level.strip()) for level in levels) else str
    return labels.set_categories(pd.Index(sorted(levels, key=key), dtype=object))


def _is_short_float(column: Any) -> bool:
    return bool(column.dtype.kind == "f" and column.dtype.itemsize < 8)


def _widened(column: Any) -> Array:
    """In double precision. A single-precision 0.1 becomes 0.1, not 0.10000000149."""
    values: Array = column.to_numpy(dtype=float, na_value=np.nan, copy=True)
    if not _is_short_float(column):
        return values
    with np.errstate(all="ignore"):
        power = 10 ** np.clip(6 - np.floor(np.log10(np.abs(values))), 0, 22)
        typed = np.round(values * power) / power
    return np.where(typed.astype(np.float32) == values, typed, values)


def _factorize(column: "pd.Series[Any] | Array") -> tuple[Array, list[Any]]:
    try:
        if column.dtype == object or getattr(column.dtype, "storage", "") == "python":
            # Given nothing but text, pandas would read each cell only as far as a NUL.
            codes, values = pd.factorize(np.append(np.asarray(column, object), [None]), sort=True)
            return codes[:-1], values.tolist()
        codes, values = pd.factorize(column, sort=True)
    except (TypeError, NotImplementedError):
        name = getattr(column, "name", "")
        raise InputError(f"Column {name!r} must hold one plain value in each cell.") from None
    return codes, values.tolist()


def _categorical(codes: Array, labels: list[Any]) -> pd.Categorical:
    merged, levels = pd.factorize(np.array([*labels, None], dtype=object))
    return pd.Categorical.from_codes(merged[codes], categories=pd.Index(levels, dtype=object))


def _number(value: object) -> float | None:
    if isinstance(value, numbers.Real | Decimal | np.bool_):
        return float(value)
    text = str(value).strip()
    if not text:
        return np.nan
    return float(text) if NUMBER.fullmatch(text) and not PADDED_CODE.fullmatch(text) else None


def _are_bands(texts: list[str]) -> bool:
    """Classes such as 0, 1, 2, 3+ or <38, >38. Among plain numbers, <38 is a censored value."""
    others = [text for text in texts if text and not text.isdigit()]
    if any(text.isdigit() for text in texts):
        return bool(others) and all(map(BAND.fullmatch, others))
    return any(map(BOUND.fullmatch, others)) and not any(
        NUMBER.fullmatch(t.replace(",", ".")) for t in others
    )


def _share_a_unit(texts: list[str]) -> bool:
    """Measurements such as 61.5 kg, or times of day."""
    units = Counter(match[1] for match in map(WITH_UNIT.fullmatch, texts) if match)
    return max(units.values(), default=0) >= 0.9 * len(texts)


def _refuse_labelled_numbers(name: str, column: "pd.Series[Any]") -> None:
    """One value label makes read_stata and read_spss return a column of numbers as categories."""
    labels = pd.Series(map(label_of, column.cat.categories), dtype=object)
    numeric = np.array([bool(NUMBER.fullmatch(label.strip())) for label in labels], dtype=bool)
    used = np.isin(np.arange(len(labels)), column.cat.codes)
    words = [label for label in labels[~numeric] if label.strip()]
    if words and used.sum() > MOST_BANDS and 2 * numeric[used].sum() >= used.sum():
        raise InputError(
            f"Column {name!r} should hold numbers, but has {listing(words)} among its "
            f"{len(labels):,} categories. Read the file with convert_categoricals=False, or "
            f"recode those and use .astype(float). To make it a factor, write C({name})."
        )


def _refuse_dates(name: str, values: list[Any]) -> None:
    timelike = (datetime.date, datetime.time, datetime.timedelta, pd.Period)
    sample = values[:: len(values) // 100 + 1]
    dates = [v for v in sample if isinstance(v, timelike) or LIKE_DATE.fullmatch(str(v).strip())]
    if 2 * len(dates) > len(sample):
        span = f'data["{name}"]'
        if not isinstance(dates[0], datetime.timedelta):
            span = f'(pd.to_datetime({span}) - pd.Timestamp("2020-01-01"))'
        raise InputError(
            f"Column {name!r} holds dates or times, such as {listing(dates, 2)}. Make it a number, "
            f"as with {span}.dt.days, or a factor with C({name})."
        )

"""What is known of each outcome besides its value: whether it is censored, and its error."""

import json
import keyword
import numbers
from typing import Any

import numpy as np
import pandas as pd

from stanglm.common.arrays import Array
from stanglm.errors import InputError, listing
from stanglm.formula.cleaning import TRUTH, VOCABULARIES, as_labels, loose
from stanglm.formula.frames import ResponseOptions


def censored_sides(name: str, y: Array, frame: pd.DataFrame, options: ResponseOptions) -> Array:
    """As in `Response.censored`."""
    if options.event is not None:
        return 1.0 - _events(options.event, frame[options.event])
    sides = np.zeros(len(y))
    for side, limit in zip((-1, 1), options.censor_at or (None, None), strict=True):
        if limit is None:
            continue
        at_limit = np.isclose(y, limit, rtol=1e-13, atol=0)
        if (past := (side * (y - limit) > 0) & ~at_limit).any():
            raise InputError(
                f"The response {name!r} has {listing(np.unique(y[past]))}, past the limit of "
                f"{limit:g} in censor_at. Correct the limit, or clip the values to it."
            )
        sides[at_limit] = side
    return sides


def checked_limits(given: object) -> list[float | None] | None:
    if given is None:
        return None
    if isinstance(given, list | tuple | np.ndarray) and len(given) == 2:
        low, high = (
            side * np.inf if x is None else x for side, x in zip((-1, 1), given, strict=True)
        )
        if isinstance(low, numbers.Real) and isinstance(high, numbers.Real):
            limits = [float(x) if np.isfinite(float(x)) else None for x in (low, high)]
            if float(low) < float(high) and limits != [None, None]:
                return limits
    raise InputError(
        f"censor_at must be a pair (low, high) of rising numbers, of which one may be None, as in "
        f"censor_at=(0, None), not {given!r}."
    )


def with_known_errors(formula: object, se: str) -> list[object]:
    """Known standard errors are a formula for sigma with nothing to learn."""
    texts = list(formula) if isinstance(formula, list | tuple) else [formula]
    if any(str(text).split("~")[0].strip() == "sigma" for text in texts[1:]):
        raise InputError("se= stands in place of sigma, so sigma takes no formula. Leave out one.")
    is_plain = se.isidentifier() and se.isascii() and not keyword.iskeyword(se)
    name = se if is_plain else f"Q({json.dumps(se, ensure_ascii=False)})"
    return [*texts, f"sigma ~ 0 + offset(log({name}))"]


def require_errors(name: str, values: Array) -> None:
    if (bad := ~((values > 1e-100) & (values < 1e100))).any():
        raise InputError(
            f"A standard error is a finite number above zero, but {name!r} has "
            f"{listing(np.unique(values[bad]))}. Correct or drop those rows; from a variance, take "
            "the square root."
        )


def _events(name: str, column: "pd.Series[Any]") -> Array:
    labels = as_labels(column).remove_unused_categories()
    keys = [loose(label) for label in labels.categories]
    if not any(set(keys) <= set(words) for words in VOCABULARIES):
        seen = labels.categories[-1] if keys == ["1", "2"] else "..."
        raise InputError(
            f"event= takes 1 or True where the time was seen and 0 where it is censored, but "
            f"{name!r} has {listing(labels.categories)}. Recode it, as in "
            f'data["{name}"] = data["{name}"] == {seen}.'
        )
    return np.isin(labels.codes, np.flatnonzero([TRUTH[key] for key in keys]))

"""The response as numbers, with its trials, frequency weights and censoring."""

from typing import Any

import numpy as np
import pandas as pd

from stanglm.common.arrays import Array
from stanglm.errors import InputError, listing
from stanglm.formula.cleaning import (
    TRUTH,
    VOCABULARIES,
    as_labels,
    in_numerical_order,
    label_of,
    loose,
)
from stanglm.formula.evaluation import Factor, Scope, with_levels
from stanglm.formula.expressions import Expression
from stanglm.formula.frames import FOR_LABELS, ResponseOptions, require_counts

LEVELS = "the response's levels"  # in the design's state


def trials_and_copies(frame: pd.DataFrame, options: ResponseOptions) -> tuple[Array, Array]:
    def counts(name: str | None, remedy: str) -> Array:
        if name is None or name not in frame:
            return np.ones(len(frame))
        return require_counts(name, frame[name].to_numpy(), remedy)

    return (
        counts(options.trials, "trials is the number of attempts in each row."),
        counts(
            options.freq_weights, "freq_weights counts repeats; survey weights are not supported."
        ),
    )


def response_values(
    expression: Expression, scope: Scope, options: ResponseOptions
) -> tuple[Array, str | None]:
    """The response, and for a binary one the label that counts as success."""
    if options.trials is not None and options.success is not None:
        raise InputError("With trials= the response counts the successes. Leave out success=.")
    value = scope.evaluate(expression)
    if not isinstance(value, Factor) and value.ndim > 1:
        raise InputError(f"The response {expression.code!r} must be one column.")
    if options.categories or (options.binomial and options.trials is None):
        labels = value.labels if isinstance(value, Factor) else as_labels(value)
        if not options.categories:
            seen = scope.learn("outcomes", labels.remove_unused_categories().categories.tolist)
            labels = with_levels(expression.code, labels, seen)
            return _binary(expression.code, labels, options.success)
        levels = scope.learn(LEVELS, lambda: _levels(expression, labels, options))
        return with_levels(expression.code, labels, levels).codes.astype(float), None
    if isinstance(value, Factor):
        raise InputError(
            f"The response {expression.code!r} must hold numbers, but has "
            f"{listing(value.labels.categories)}.{FOR_LABELS}"
        )
    return value, None


def _levels(expression: Expression, labels: pd.Categorical, options: ResponseOptions) -> Any:
    """An ordinal level that is declared is kept, even if it never occurs."""
    if options.categories != "ordered":
        return labels.remove_unused_categories().categories.tolist()
    declared = any(k.arg == "levels" for call in expression.calls("C") for k in call.keywords)
    if not declared and not expression.is_column:
        labels = in_numerical_order(expression.code, labels.remove_unused_categories())
    return labels.categories.tolist()


def _binary(name: str, labels: pd.Categorical, success: object) -> tuple[Array, str]:
    levels = labels.categories.tolist()
    keys = [loose(level) for level in levels[:1000]]
    if len(levels) == 2 and keys[0] == keys[1] and keys[0] not in TRUTH and success in levels:
        keys = levels  # two outcomes that differ in case alone, such as Aa and aa
    wanted = label_of(True if success is None else success)
    wanted = wanted if wanted in keys else loose(wanted)
    if wanted in TRUTH and any(set(keys) <= set(words) for words in VOCABULARIES):
        is_success = [TRUTH[key] == TRUTH[wanted] for key in keys]
    elif len(set(keys)) > 2:
        raise InputError(
            f"A binary response has two outcomes, but {name!r} has {listing(levels)}. For "
            'successes out of n give trials="n"; for more levels use family="ordinal" or '
            '"categorical"; for counts or measurements choose a family=; '
            f"for one outcome against the rest write I({name} == ...)."
        )
    elif success is None or wanted not in keys:
        raise InputError(
            f"Say which outcome of {name!r} counts as 1, as in success={levels[-1]!r}. It has "
            f"{listing(levels)}"
            + ("." if success is None else f", and no {success!r}.")
            + ' For successes out of n, give trials="n".'
        )
    else:
        is_success = [key == wanted for key in keys]
    shown = levels[is_success.index(True)].strip() if any(is_success) else label_of(success or 1)
    return np.array(is_success, dtype=float)[labels.codes], shown

"""The package's errors and warnings, and the wording that their messages share."""

import inspect
import numbers
import os
import traceback
import warnings
from collections.abc import Collection, Iterable
from itertools import islice
from pathlib import Path

import numpy as np


class InputError(ValueError):
    """The formula, the data or an argument cannot be used as given."""


class StanError(RuntimeError):
    """The toolchain could not be set up, or Stan failed."""


class StanGLMWarning(UserWarning):
    """Base of every warning that stanglm emits."""


class DataWarning(StanGLMWarning):
    """Rows were dropped, or the data cannot determine a coefficient."""


class SamplingWarning(StanGLMWarning):
    """The draws, or a figure made from them, cannot be trusted."""


def warn(message: str, category: type[StanGLMWarning]) -> None:
    """Warn at the user's line, however deep in the package the cause was found."""
    package, frames = str(Path(__file__).parent), traceback.walk_stack(inspect.currentframe())
    # The outermost of our frames, since another library's decorator may lie between two.
    ours = [
        i for i, (f, _) in enumerate(frames) if f.f_code.co_filename.startswith(package + os.sep)
    ]
    warnings.warn(message, category, stacklevel=ours[-1] + 2)


def listing(values: Iterable[object], most: int = 6) -> str:
    """The first few values, quoted so that stray spaces show."""
    head = list(islice(values, most + 1))
    shown = [repr(str(v)[:80]) if isinstance(v, str) else str(v) for v in head[:most]]
    return ", ".join(shown + ["..."] * (len(head) > most))


def require_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name}={value!r} is not available. Use one of {listing(choices, 12)}.")


def require_flags(**flags: object) -> None:
    """Text such as "no" would count as true."""
    for name, value in flags.items():
        if not isinstance(value, numbers.Integral | np.bool_) or value not in (0, 1):
            raise InputError(f"{name} must be True or False, not {value!r}.")


def require_whole(name: str, value: object, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)

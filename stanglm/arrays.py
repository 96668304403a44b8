"""Array types and the search for repeated rows, which every layer uses."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pandas import factorize

Array: TypeAlias = NDArray[Any]


def distinct_rows(columns: Iterable[Array], n_rows: int) -> tuple[Array, Array]:
    """Where each distinct row first occurs, and for every row which distinct one it is."""
    key, n_keys = np.zeros(n_rows, dtype=np.intp), 1
    for column in columns:
        codes, values = factorize(column, use_na_sentinel=False)
        key, n_keys = key * len(values) + codes, n_keys * len(values)
        if n_keys >= n_rows:
            key, seen = factorize(key)
            n_keys = len(seen)
            if n_keys == n_rows:
                return key, key
    key, seen = factorize(key)
    first = np.empty(len(seen), dtype=np.intp)
    first[key[::-1]] = np.arange(n_rows)[::-1]
    return first, key

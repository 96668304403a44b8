"""Array types, and small operations that every layer uses."""

from collections.abc import Iterable
from itertools import accumulate, pairwise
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


def consecutive(sizes: Iterable[int], start: int = 0) -> list[slice]:
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=start))]


def triangular_inverse(factors: Array) -> Array:
    """Of a stack of small lower triangular matrices, without LAPACK's cost for each one."""
    inverse = np.zeros_like(factors)
    for a in range(factors.shape[-1]):
        inverse[..., a, a] = 1
        for b in range(a):
            inverse[..., a, :a] -= factors[..., a, b, None] * inverse[..., b, :a]
        inverse[..., a, :] /= factors[..., a, a, None]
    return inverse

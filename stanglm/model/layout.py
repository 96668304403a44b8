"""The parameters of a model: their order, their names, and which of them each term owns."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain

import numpy as np

from stanglm.common.arrays import Array, consecutive
from stanglm.errors import InputError, listing
from stanglm.terms.term import Blocks, Point, Term


class Layout:
    """Four blocks, each with the parameters of every term in turn."""

    def __init__(self, terms: Sequence[Term]) -> None:
        by_block = list(zip(*(term.names for term in terms), strict=True))
        self.blocks: Blocks[list[str]] = Blocks(*([*chain(*names)] for names in by_block))
        self.names = [*chain(*self.blocks)]
        self.n_main = len(self.names) - len(self.blocks.effects)  # those before the effects
        self._spans = consecutive(map(len, self.blocks))
        own = zip(*(consecutive(map(len, names)) for names in by_block), strict=True)
        self._own = {t.label: Blocks(*spans) for t, spans in zip(terms, own, strict=True)}
        if repeated := [name for name, n in Counter(self.names).items() if n > 1]:
            raise InputError(
                f"Two parameters would be named {listing(repeated)}. Rename the column or write "
                'it as Q("name"), and give each group effect in one term only, as in '
                "(1 | g) + (0 + x | g)."
            )

    def spans(self, term: Term) -> Blocks[slice]:
        """Where its parameters lie within each block."""
        return self._own[term.label]

    def split(self, values: Array) -> Point:
        return Blocks(*[values[..., span] for span in self._spans])

    def part(self, point: Point, term: Term) -> Point:
        return Blocks(*[v[..., s] for v, s in zip(point, self._own[term.label], strict=True)])

    def of(self, values: Array, term: Term) -> Point:
        """Its parameters, from values in the order of `names`."""
        return self.part(self.split(values), term)

    def places(self, names: Sequence[str]) -> Array:
        place = {name: i for i, name in enumerate(self.names)}
        return np.array([place[name] for name in names], dtype=np.intp)

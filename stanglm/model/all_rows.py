"""A model on the rows of a Dask DataFrame, a chunk at a time."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np
import pandas as pd

from stanglm.common.arrays import Array
from stanglm.common.moments import Moments, column_moments
from stanglm.common.passes import Pass
from stanglm.errors import InputError
from stanglm.families.family import Family
from stanglm.formula.design import Design
from stanglm.formula.survey import Partitions, Reader
from stanglm.model.model_terms import moved_terms
from stanglm.model.statement import Model
from stanglm.terms.term import Point

Result = TypeVar("Result")


def model_on(model: Model, design: Design) -> Model:
    """With its priors, on other rows."""
    Family.check(model.family, design.formula.response.code, design.response)  # each row alone
    terms = moved_terms(model.terms, design.formula, design.scope, model.family)
    if odd := [old for old, new in zip(model.terms, terms, strict=True) if old.names != new.names]:
        raise InputError(
            f"{odd[0]} has more groups than a fit over partitions can hold, or groups that are "
            "computed in the formula. Use a column with fewer, or fit a pandas DataFrame."
        )
    return replace(model, terms=tuple(terms), response=design.response)


@dataclass(frozen=True)
class AllRows:
    partitions: Partitions
    design: Design
    show: bool | None = None

    def total(
        self,
        label: str,
        work: Callable[[Design, np.random.Generator], Result],
        merge: Callable[[list[Result]], Result],
        seed: int = 0,
    ) -> Result:
        """Of `work` on the design of each chunk."""
        like = replace(self.design.on(self.design.frame[:1]), dropped=[])
        job = Pass(partial(_on_chunk, self.partitions.reader, like, work), merge, seed)
        if (found := job.over(self.partitions.used, label, self.show)) is None:
            raise InputError("The Dask DataFrame has lost its rows since it was first read.")
        return found

    def log_likelihood(self, label: str, model: Model, point: Point, whole: bool = False) -> Array:
        """With its constants, if `whole`."""
        return self.total(
            label, partial(_log_likelihood, bare(model), point, whole), partial(np.sum, axis=0)
        )

    def moments(self, model: Model) -> dict[str, Moments]:
        """Of each parameter's columns, once any centres and scales are those of all the rows."""
        model, state, label = bare(model), self.design.state, "Summing the columns"
        for _ in range(8):  # a scale needs its centre, and one may lie within another
            found, sums = self.total(label, partial(_moments, model), _merged_moments)
            exact = {key: total / (count - ddof) for key, (total, count, ddof) in sums.items()}
            is_settled = np.allclose(
                [state[key] for key in exact], [*exact.values()], 1e-10, 1e-300
            )
            if is_settled:
                break
            state |= exact
        return found


def bare(model: Model) -> Model:
    """On one row, to send to the workers."""
    terms = tuple(term.take(slice(1)) for term in model.terms)
    return replace(model, terms=terms, response=model.response.take(slice(0)))


def _on_chunk(
    reader: Reader,
    like: Design,
    work: Callable[[Design, np.random.Generator], Result],
    chunk: pd.DataFrame,
    rng: np.random.Generator,
) -> Result | None:
    design = reader.design(like, chunk)
    return None if design is None else work(design, rng)


def _log_likelihood(model: Model, point: Point, whole: bool, design: Design, _: object) -> Array:
    rows = design.response
    constant = model.family.log_constant(rows) @ rows.copies if whole else 0
    return np.asarray(model_on(model, design).log_likelihood(point) + constant)


_Summed = tuple[dict[str, Moments], dict[str, Array]]


def _moments(model: Model, design: Design, _: object) -> _Summed:
    sums: dict[str, Array] = {}
    own = model_on(model, replace(design, scope=replace(design.scope, averages=sums)))
    weights = np.asarray(design.scope.weights)
    return {name: column_moments(term.X, weights) for name, term in own.columns.items()}, sums


def _merged_moments(parts: list[_Summed]) -> _Summed:
    moments, sums = zip(*parts, strict=True)
    totals = {
        key: np.sum([each[key] for each in sums], axis=0) / [1, 1, len(sums)] for key in sums[0]
    }
    return {name: Moments.merged([each[name] for each in moments]) for name in moments[0]}, totals

"""What to average, over which rows, and with which columns set: as asked, and then checked."""

import ast
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from stanglm import limits
from stanglm.errors import InputError, listing, require_choice
from stanglm.formula.design import Design
from stanglm.formula.evaluation import Scope
from stanglm.formula.names import name_for
from stanglm.results.estimates.quantities import Quantity, kinds
from stanglm.results.estimates.treatment import GroupChoice, Treatment
from stanglm.results.posterior import Names, Posterior


@dataclass(frozen=True)
class Question:
    posterior: Posterior
    by: list[str]
    data: object
    weights: str | None
    kind: str
    quantity: Quantity
    groups: GroupChoice
    seed: int | None  # with one, unseen groups are drawn from the population
    is_picture: bool = False  # for which a sample of the fitted rows will do

    @classmethod
    def of(
        cls,
        posterior: Posterior,
        seed: int,
        by: Names = None,
        data: object = None,
        weights: str | None = None,
        kind: str = "mean",
        groups: GroupChoice = None,
        new_groups: str = "error",
    ) -> "Question":
        family = posterior.model.family
        require_choice("kind", kind, (*kinds(family), "linear"))
        require_choice("new_groups", new_groups, ("error", "sample"))
        given = by if isinstance(by, list | tuple) else [] if by is None else [by]
        split = [posterior.column_name(name) for name in given]
        if len(set(split)) < len(split):
            raise InputError(f"by={by!r} names a column twice. Keep one.")
        weights = None if weights is None else posterior.column_name(weights)
        drawn = seed if new_groups == "sample" else None
        return cls(posterior, split, data, weights, kind, Quantity.of(family, kind), groups, drawn)

    def predictor(self, name: object) -> str:
        """A column that the quantity depends on, as the data spell it."""
        formula = self.posterior.design.formula
        if (column := name_for(name, known := formula.predictor_columns())) is None:
            raise InputError(
                f"{name!r} is not a predictor's column. They are {listing(known, 20)}."
            )
        holders = [p for p in formula.sides if column in formula.only([p]).predictor_columns()]
        if self.quantity.growth.keys().isdisjoint(holders):
            raise InputError(
                f"{column!r} does not change {self.kind!r}. Ask for kind={holders[0]!r}."
            )
        return column

    def treatment(self, changed: Collection[str]) -> Treatment:
        found = Treatment.of(self.posterior, self.quantity.growth, self.groups, changed, self.by)
        if idle := found.changed.difference(found.columns):
            raise InputError(
                f"{min(idle)!r} only names groups, so with groups={self.groups!r} it changes "
                "nothing. Leave out groups=."
            )
        return found

    def values_at(self, at: object) -> dict[str, list[Any]]:
        """From the argument `at`."""
        if not isinstance(at := {} if at is None else at, Mapping):
            raise InputError('at must give values by column, as in at={"arm": ["a", "b"]}.')
        found = {}
        for key, values in at.items():
            if (name := self.predictor(key)) in self.by:
                raise InputError(
                    f"{name!r} is in both at and by. Keep it in at to set it in every row, or in "
                    "by to split the rows by the values that they have."
                )
            if name in found:
                raise InputError(f"at names {name!r} twice. Keep one.")
            found[name] = list(values) if pd.api.types.is_list_like(values) else [values]
            if len(set(self._clean(name, found[name]))) < len(found[name]):
                raise InputError(f"at repeats a value of {name!r}. Give each once.")
        count = math.prod(map(len, found.values()))
        remedy = "Give fewer values, or put the rows into data= and split them with by=."
        limits.require_within(limits.GRID, count, "The number of combinations in at", remedy)
        return found

    def settings(self, values: Mapping[str, Sequence[Any]]) -> pd.DataFrame:
        """A row for each combination, in the form of the fitted columns."""
        shape = [len(each) for each in values.values()]
        pairs = zip(values.items(), np.indices(shape), strict=True)
        columns = {name: self._clean(name, own).take(i.ravel()) for (name, own), i in pairs}
        return pd.DataFrame(columns, index=range(math.prod(shape)))

    def _clean(self, name: str, values: Sequence[Any]) -> Any:
        design = self.posterior.design
        if not len(values):
            raise InputError(f"There is no value to set {name!r} to. Give at least one.")
        clean = design.new_frame({name: list(values)}, [name])[name]
        if clean.isna().any() or (clean.dtype == float and np.isinf(clean).any()):
            raise InputError(
                f"{name!r} cannot be set to a missing or infinite value, as in {listing(values)}."
            )
        if clean.dtype == "category":
            seen = design.frame[name].cat.remove_unused_categories().cat.categories
            is_group = name not in design.formula.predictor_columns(with_groups=False)
            if (unseen := ~clean.isin(seen)).any() and not (is_group and self.seed is not None):
                remedy = ' For a new group, pass new_groups="sample".' * is_group
                raise InputError(
                    f"{name!r} is set to {listing(clean[unseen])}, which the model does not know. "
                    f"Use its levels: {listing(seen, 12)}.{remedy}"
                )
        return clean.array


def factor_levels(design: Design, name: str) -> list[Any] | None:
    """The values of a factor or a 0/1 column, the baseline first."""
    column = design.frame[name]
    if column.dtype == "boolean":
        return [False, True]
    if column.dtype != "category":
        return [0, 1] if column.isin([0, 1]).all() else None
    for expression in design.formula.predictors:
        match expression.tree:
            case ast.Call(ast.Name("C"), [ast.Name(wrapped), *_]) if wrapped == name:
                factor = Scope(design.frame[:1], design.state).evaluate(expression)
                reference = getattr(getattr(factor, "coding", None), "reference", None)
                return sorted(
                    design.state[f"levels of {expression.code}"],
                    key=lambda level: level != reference,
                )
    return list(column.cat.remove_unused_categories().cat.categories)

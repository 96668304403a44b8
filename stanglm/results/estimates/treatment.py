"""What becomes of each group term in a prediction or an effect."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from stanglm.errors import InputError, listing
from stanglm.families.family import Family
from stanglm.formula.design import Design
from stanglm.formula.evaluation import Scope
from stanglm.formula.names import name_for
from stanglm.formula.parsing import Formula
from stanglm.model.model_terms import moved_terms
from stanglm.results.posterior import Posterior
from stanglm.terms.groups import Groups
from stanglm.terms.term import Term, of_kind

GroupChoice: TypeAlias = str | Sequence[str] | None

# "followed" is "fitted", but a row moves to the group that its changed columns name.
WORDING = {
    "fitted": "as fitted",
    "followed": "as fitted, following {}",
    "zero": "at zero",
    "marginal": "integrated out",
}
KEPT = ("fitted", "followed")


@dataclass(frozen=True)
class Treatment:
    """The terms of some parameters, with a mode from WORDING for each group term, while the columns
    `changed` are set."""

    design: Design
    family: Family
    formula: Formula
    terms: list[Term]
    choices: dict[str, str]  # by label, where "fitted" may yet be "followed"
    changed: frozenset[str]
    moving: frozenset[str]  # the columns that take a row to another group
    outer: dict[str, str]  # those that move with a changed column whose groups are nested in theirs

    @classmethod
    def of(
        cls,
        posterior: Posterior,
        parameters: Collection[str],
        groups: GroupChoice,
        changed: Collection[str] = (),
        by: Collection[str] = (),
    ) -> "Treatment":
        design, model = posterior.design, posterior.model
        terms = [term for term in model.terms if term.parameter in parameters]
        grouped, factors = of_kind(terms, Groups), [g.grouping for g in model.groups]
        if groups is None:
            modes = _for_the_population(design, terms, changed, by)
        elif isinstance(groups, str) and groups in ("fitted", "zero", "marginal"):
            modes = [groups] * len(grouped)
        elif isinstance(groups, list | tuple) and all(
            kept := [name_for(n, factors) for n in groups]
        ):
            modes = ["fitted" if g.grouping in kept else "marginal" for g in grouped]
        else:
            raise InputError(
                f'groups={groups!r} is not available. Use "fitted", "zero", "marginal", or a list '
                f"of the grouping factors to keep as fitted: [{listing(dict.fromkeys(factors))}]."
            )
        formula, changed = design.formula.only(parameters), frozenset(changed)
        staying = () if groups is None else formula.predictor_columns(with_groups=False)
        choices = {g.label: mode for g, mode in zip(grouped, modes, strict=True)}
        moving, outer = changed.difference(staying), {}
        kept_terms = [g for g in grouped if choices[g.label] == "fitted"]
        only_groups = {n for g in kept_terms for n in g.grouped_by} - {
            *formula.predictor_columns(False)
        }
        for inner, name in product(sorted(only_groups & changed), only_groups - {*changed, *by}):
            # In (1 | school/class), a class exists in its own school alone.
            is_joined = groups is None or any({inner, name} <= g.grouped_by for g in kept_terms)
            if is_joined and design.scope.frame[[inner, name]].drop_duplicates()[inner].is_unique:
                outer[name] = inner
        return cls(design, model.family, formula, terms, choices, changed, moving | {*outer}, outer)

    @cached_property
    def modes(self) -> dict[str, str]:
        """By label."""
        groups = of_kind(self.terms, Groups)
        moved = [g for g in groups if self.choices[g.label] == "fitted" and self.moves(g)]
        return self.choices | {g.label: "followed" for g in moved}

    def moves(self, term: Groups) -> frozenset[str]:
        return term.grouped_by & self.moving

    @property
    def staying(self) -> frozenset[str]:
        """The changed columns whose own values still say which group a row is in."""
        return (self.changed - self.moving) & self.grouped_by(*KEPT)

    @property
    def columns(self) -> list[str]:
        """Those that a row needs."""
        needed = {*self.formula.predictor_columns(with_groups=False), *self.grouped_by(*KEPT)}
        return [name for name in self.formula.predictor_columns() if name in needed]

    @property
    def is_additive(self) -> bool:
        """Whether the changed columns move the linear predictor of every row alike."""
        parts = [part for term in self.terms for part in term.inputs]
        for term in self.in_mode(*WORDING):
            is_kept = self.modes[term.label] in KEPT
            own_group = {""} if is_kept and term.grouped_by - self.moving else set()
            parts.append(self.moves(term).union(*term.inputs, own_group))
        altered = self.changed | self.moving
        return all(part <= altered for part in parts if part & altered)

    def in_mode(self, *modes: str) -> list[Groups]:
        return [g for g in of_kind(self.terms, Groups) if self.modes[g.label] in modes]

    def grouped_by(self, *modes: str) -> set[str]:
        """The grouping columns of the terms in these modes."""
        return {name for g in self.in_mode(*modes) for name in g.grouped_by}

    def moved(self, frame: pd.DataFrame, settings: Mapping[str, Any]) -> pd.DataFrame:
        """The rows, each with its own value of the changed columns."""
        altered = frame.copy(deep=False)
        for name, values in settings.items():
            altered[name] = values
        for name, inner in self.outer.items():
            homes = self.design.scope.frame.drop_duplicates(inner).set_index(inner)[name]
            found = homes.astype(object).reindex(altered[inner]).to_numpy()
            altered[name] = pd.Categorical(np.where(pd.isna(found), frame[name], found))
        return altered

    def encode(self, frame: pd.DataFrame) -> list[Term]:
        """The terms on clean, complete rows."""
        if not len(frame):  # a spline cannot be evaluated on no rows
            return [term.take(slice(0)) for term in self.terms]
        # The groups of a term that is not kept go unread, so any fitted one will do.
        filled, first = frame.copy(deep=False), np.zeros(len(frame), dtype=int)
        for name in set(self.formula.predictor_columns()) - set(frame):
            filled[name] = self.design.frame[name].array.take(first)
        return moved_terms(self.terms, self.formula, Scope(filled, self.design.state), self.family)

    def __str__(self) -> str:
        terms: dict[str, list[str]] = {}
        for term in self.in_mode(*WORDING):
            words = WORDING[self.modes[term.label]].format(
                " and ".join(sorted({self.outer.get(n, n) for n in self.moves(term)}))
            )
            terms.setdefault(words, []).append(str(term))
        parts = (f"{', '.join(names)} {words}" for words, names in terms.items())
        return "; ".join(parts) or "no group terms"


def _for_the_population(
    design: Design, terms: list[Term], changed: Collection[str], by: Collection[str]
) -> list[str]:
    """The default mode of each group term."""
    grouped = of_kind(terms, Groups)
    inputs = [part for term in terms if term not in grouped for part in term.inputs]
    outside = [name for name in changed if any(name in part for part in inputs)]
    named = {*by, *set(changed).difference(outside)}  # to set the group is to ask about that one

    def is_integrated(term: Groups, name: str) -> bool:
        # In x:f + (1 | f), the group term is all that gives the levels their heights.
        is_level = design.frame[name].dtype == "category" and {name} not in inputs
        return (
            name in term.grouped_by.union(*term.inputs)
            and not (is_level and term.grouped_by == {name})
            and named.isdisjoint(term.grouped_by - {name})
        )

    return ["marginal" if any(is_integrated(g, n) for n in outside) else "fitted" for g in grouped]

"""What becomes of each group term in a prediction or an effect."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import pandas as pd

from stanglm.errors import InputError, listing
from stanglm.families.family import Family
from stanglm.formula.design import Design
from stanglm.formula.evaluation import Scope
from stanglm.formula.names import name_for
from stanglm.formula.parsing import Formula
from stanglm.model.building import terms_on
from stanglm.results.posterior import Posterior
from stanglm.terms.groups import Groups
from stanglm.terms.term import Term, of_kind

GroupChoice: TypeAlias = str | Sequence[str] | None

# "followed" is "fitted", but a row moves to the group that its changed column names.
WORDING = {
    "fitted": "as fitted",
    "followed": "as fitted, following {}",
    "zero": "at zero",
    "marginal": "integrated out",
}
KEPT = ("fitted", "followed")


@dataclass(frozen=True)
class Treatment:
    """The terms of some parameters, with a mode from WORDING for each group term, while column
    `changed`, if any, is varied."""

    design: Design
    family: Family
    formula: Formula
    terms: list[Term]
    modes: dict[str, str]  # by label
    changed: str | None

    @classmethod
    def of(
        cls,
        posterior: Posterior,
        parameters: Collection[str],
        groups: GroupChoice,
        changed: str | None = None,
        by: str | None = None,
    ) -> "Treatment":
        formula = posterior.design.formula.only(parameters)
        terms = [term for term in posterior.model.terms if term.parameter in parameters]
        grouped, factors = of_kind(terms, Groups), [g.grouping for g in posterior.model.groups]
        if groups is None:
            outside = any(changed in set().union(*t.inputs) for t in terms if t not in grouped)
            # In x:f + (1 | f), the group term is all that gives the levels their heights.
            alone = any({changed} in t.inputs for t in terms if t not in grouped)
            is_level = changed and posterior.design.frame[changed].dtype == "category" and not alone
            involved = [
                changed in g.grouped_by.union(*g.inputs)
                and outside
                and not (is_level and g.grouped_by == {changed})
                for g in grouped
            ]
            modes = [
                "marginal" if is_in and by not in g.grouped_by - {changed} else "fitted"
                for g, is_in in zip(grouped, involved, strict=True)
            ]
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
        follows = groups is None or changed not in formula.predictor_columns(with_groups=False)
        by_label = {
            g.label: "followed" if follows and m == "fitted" and changed in g.grouped_by else m
            for g, m in zip(grouped, modes, strict=True)
        }
        return cls(posterior.design, posterior.model.family, formula, terms, by_label, changed)

    @classmethod
    def of_several(
        cls,
        posterior: Posterior,
        parameters: Collection[str],
        changed: Iterable[str],
        by: str | None,
    ) -> "Treatment":
        """The default while several columns are set: what the most demanding of them calls for."""
        each = [cls.of(posterior, parameters, None, name, by) for name in (None, *changed)]
        demand = list(WORDING).index
        modes = {label: max((t.modes[label] for t in each), key=demand) for label in each[0].modes}
        return replace(each[0], modes=modes)

    @property
    def columns(self) -> list[str]:
        """Those that a row needs."""
        needed = {*self.formula.predictor_columns(with_groups=False), *self.grouped_by(*KEPT)}
        return [name for name in self.formula.predictor_columns() if name in needed]

    @property
    def is_additive(self) -> bool:
        """Whether the changed column moves the linear predictor of every row alike."""
        parts = [part for term in self.terms for part in term.inputs]
        parts += [g.grouped_by.union(*g.inputs) for g in self.in_mode(*KEPT)]
        parts += [frozenset().union(*g.inputs) for g in self.in_mode(*WORDING)]
        return all(len(part) == 1 for part in parts if self.changed in part)

    def in_mode(self, *modes: str) -> list[Groups]:
        return [g for g in of_kind(self.terms, Groups) if self.modes[g.label] in modes]

    def grouped_by(self, *modes: str) -> set[str]:
        """The grouping columns of the terms in these modes."""
        return {name for g in self.in_mode(*modes) for name in g.grouped_by}

    def encode(self, frame: pd.DataFrame) -> list[Term]:
        """The terms on clean, complete rows."""
        if not len(frame):  # a spline cannot be evaluated on no rows
            return [term.take(slice(0)) for term in self.terms]
        # The groups of a term that is not kept go unread, so any fitted one will do.
        filled, first = frame.copy(deep=False), np.zeros(len(frame), dtype=int)
        for name in set(self.formula.predictor_columns()) - set(frame):
            filled[name] = self.design.frame[name].array.take(first)
        scope = Scope(filled, self.design.state)
        new = {t.label: t for t in terms_on(self.formula, scope, self.family)}
        return [t.moved_to(new[t.label]) if t.label in new else t.take(first) for t in self.terms]

    def __str__(self) -> str:
        changed = self.changed or "the columns that are set"
        parts = (
            f"{', '.join(map(str, self.in_mode(mode)))} {WORDING[mode].format(changed)}"
            for mode in dict.fromkeys(self.modes.values())
        )
        return "; ".join(parts) or "no group terms"

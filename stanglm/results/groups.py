"""What becomes of each group term in a prediction or an effect."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd

from stanglm.design.build import Design
from stanglm.design.names import name_for
from stanglm.design.predictors import Predictors
from stanglm.errors import InputError, listing

Groups: TypeAlias = str | Sequence[str] | None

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
    """A mode from WORDING for each grouping, while column `changed`, if any, is varied."""

    design: Design
    modes: tuple[str, ...]
    changed: str | None

    @classmethod
    def of(
        cls, design: Design, groups: Groups, changed: str | None = None, by: str | None = None
    ) -> "Treatment":
        formula, factors = design.formula, [g.factor for g in design.predictors.groupings]
        groupers = _grouping_columns(design)
        if groups is None:
            outside = [*formula.fixed.expressions, *formula.offsets]
            alone = not any(changed in expression.columns for expression in outside)
            modes = []
            for grouped_by, g in zip(groupers, design.predictors.groupings, strict=True):
                involved = changed in grouped_by | g.variables
                if involved and not alone and by not in grouped_by - {changed}:
                    modes.append("marginal")
                else:
                    modes.append("followed" if changed in grouped_by else "fitted")
            return cls(design, tuple(modes), changed)
        if isinstance(groups, str) and groups in ("fitted", "zero", "marginal"):
            modes = [groups] * len(factors)
        elif isinstance(groups, list | tuple) and all(
            kept := [name_for(n, factors) for n in groups]
        ):
            modes = ["fitted" if factor in kept else "marginal" for factor in factors]
        else:
            raise InputError(
                f'groups={groups!r} is not available. Use "fitted", "zero", "marginal", or a list '
                f"of the grouping factors to keep as fitted: [{listing(dict.fromkeys(factors))}]."
            )
        if changed not in formula.predictor_columns(with_groups=False):
            pairs = zip(modes, groupers, strict=True)
            modes = ["followed" if m == "fitted" and changed in g else m for m, g in pairs]
        return cls(design, tuple(modes), changed)

    @property
    def columns(self) -> list[str]:
        """Those that a row needs."""
        slopes = self.design.formula.predictor_columns(with_groups=False)
        kept = self.grouped_by(*KEPT)
        return [n for n in self.design.formula.predictor_columns() if n in slopes or n in kept]

    @property
    def is_additive(self) -> bool:
        """Whether the changed column moves the linear predictor of every row alike."""
        design = self.design
        parts = [column.variables for column in design.columns]
        parts += [frozenset(offset.columns) for offset in design.formula.offsets]
        for mode, grouped_by, g in zip(
            self.modes, _grouping_columns(design), design.predictors.groupings, strict=True
        ):
            parts.append(g.variables | grouped_by if mode in KEPT else g.variables)
        return all(len(part) == 1 for part in parts if self.changed in part)

    def grouped_by(self, *modes: str) -> set[str]:
        """The grouping columns of the terms in these modes."""
        pairs = zip(self.modes, _grouping_columns(self.design), strict=True)
        return {name for mode, names in pairs if mode in modes for name in names}

    def encode(self, frame: pd.DataFrame) -> Predictors:
        if not self.grouped_by(*KEPT):
            return self.design.encode(frame, with_groups=False)
        # The groups of a term that is not kept go unread, so any fitted one will do.
        filled, first = frame.copy(deep=False), np.zeros(len(frame), dtype=int)
        for name in set(self.design.formula.predictor_columns()) - set(frame):
            filled[name] = self.design.frame[name].array.take(first)
        return self.design.encode(filled)

    def __str__(self) -> str:
        terms: dict[str, list[str]] = {}
        for mode, g in zip(self.modes, self.design.predictors.groupings, strict=True):
            effects = g.columns if g.columns[0] == "1" else ("0", *g.columns)
            terms.setdefault(mode, []).append(f"({' + '.join(effects)} | {g.factor})")
        parts = (f"{', '.join(t)} {WORDING[m].format(self.changed)}" for m, t in terms.items())
        return "; ".join(parts) or "no group terms"


def _grouping_columns(design: Design) -> list[frozenset[str]]:
    columns = {t.name: frozenset(n for e in t.by for n in e.columns) for t in design.formula.groups}
    return [columns[g.factor] for g in design.predictors.groupings]

"""The design of a fit, and the same design for new rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from stanglm.arrays import Array
from stanglm.design import frames
from stanglm.design.evaluation import Scope
from stanglm.design.formula import Formula, parse_formula
from stanglm.design.frames import ResponseOptions
from stanglm.design.matrix import build_predictors
from stanglm.design.names import near_name
from stanglm.design.predictors import Column, Predictors, Response
from stanglm.design.response import response_values, trials_and_copies
from stanglm.errors import InputError, listing, require_choice


@dataclass(frozen=True)
class Design:
    formula: Formula
    options: ResponseOptions
    frame: pd.DataFrame  # the rows and columns used, cleaned
    positions: Array  # where those rows stand in the user's data
    dropped: list[str]
    state: dict[str, Any]  # levels, centres and knots
    columns: list[Column]
    predictors: Predictors  # of the distinct rows
    response: Response
    success: str | None

    @property
    def idle_factors(self) -> list[str]:
        """A sentence on each factor that has one level, and so no contrast."""
        levels = {
            e.code: self.state.get(f"levels of {e.code}", ()) for e in self.formula.predictors
        }
        return [
            f"{code!r} is constant: it is {only[0]!r} in every row used, so its effect is unknown."
            for code, only in levels.items()
            if len(only) == 1
        ]

    def new_frame(self, data: object, names: list[str]) -> pd.DataFrame:
        frame = frames.as_frame(data)
        if not len(frame):
            raise InputError("The new data has no rows.")
        grouping_only = set(names) - {
            *self.formula.predictor_columns(False),
            *self.options.count_columns,
        }
        if absent := grouping_only - set(frame.columns):
            raise InputError(
                f"The new data has no column {listing(absent)} for the groups. Add it, or use "
                'groups="zero" or groups="marginal".'
                + "".join(near_name(name, frame.columns) for name in absent)
            )
        return frames.clean_like(frame, self.frame, names)

    def encode(self, frame: pd.DataFrame, with_groups: bool = True) -> Predictors:
        """The predictors of clean, complete rows."""
        return build_predictors(self.formula, Scope(frame, self.state), with_groups)[0]


def build_design(
    formula: str, frame: pd.DataFrame, options: ResponseOptions, missing: str
) -> Design:
    require_choice("missing", missing, ("drop", "raise"))
    in_index = [name for name in frame.index.names if isinstance(name, str)]
    parsed = parse_formula(formula, dict.fromkeys([*frame.columns, *in_index]))
    clean = frames.clean_frame(frame, parsed, options)
    usable, dropped = frames.usable_rows(clean, options, missing)
    _refuse_successes_without_trials(clean, parsed, options)
    used = clean if usable.all() else clean[usable]
    return assemble_design(parsed, options, used, np.flatnonzero(usable), dropped, {})


def assemble_design(
    formula: Formula,
    options: ResponseOptions,
    frame: pd.DataFrame,
    positions: Array,
    dropped: list[str],
    state: dict[str, Any],
) -> Design:
    """The design of clean rows. A saved fit brings its `state`, and so learns nothing again."""
    trials, copies = trials_and_copies(frame, options)
    weights = trials * copies
    y, success = response_values(formula.response, Scope(frame, state, weights), options)
    distinct, pattern = frames.distinct_frame(frame[formula.predictor_columns()])
    scope = Scope(distinct, state, np.bincount(pattern, weights), binary=success is not None)
    predictors, columns = build_predictors(formula, scope)
    response = Response(pattern, y, trials, copies)
    return Design(
        formula, options, frame, positions, dropped, state, columns, predictors, response, success
    )


def _refuse_successes_without_trials(
    frame: pd.DataFrame, formula: Formula, options: ResponseOptions
) -> None:
    """A row of zero trials is dropped, which must not hide that it claims successes."""
    if options.trials is not None and formula.response.is_column:
        name = formula.response.columns[0]
        if ((frame[options.trials] == 0) & (frame[name] > 0)).any():
            raise InputError(f"{name!r} has successes in rows where {options.trials!r} is 0.")

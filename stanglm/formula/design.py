"""The checked rows of a fit, and new rows in the same form."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from stanglm.common.arrays import Array
from stanglm.errors import InputError, listing, require_choice
from stanglm.formula import censoring, frames
from stanglm.formula.evaluation import Scope
from stanglm.formula.frames import ResponseOptions
from stanglm.formula.names import near_name, require_column
from stanglm.formula.observations import Response
from stanglm.formula.parsing import Formula, parse_formula
from stanglm.formula.response import LEVELS, response_values, trials_and_copies

WITNESS = 1e-6  # the weight of a row that a sample keeps only for its levels


@dataclass(frozen=True)
class Design:
    formula: Formula
    options: ResponseOptions
    frame: pd.DataFrame  # the rows and columns used, cleaned
    positions: Array  # where those rows stand in the user's data
    dropped: list[str]
    scope: Scope  # the distinct rows
    response: Response
    success: str | None
    n_rows: int  # of the data that were used, which `frame` may only stand for
    weights: Array | None = None  # how many of those each row stands for, if it is a sample

    @property
    def state(self) -> dict[str, Any]:
        """The levels, centres and knots that were learnt from the rows."""
        return self.scope.state

    @property
    def outcome(self) -> str:
        """The response's name, without any quoting."""
        response = self.formula.response
        return response.columns[0] if response.is_column else response.code

    @property
    def levels(self) -> tuple[str, ...]:
        """Of an ordinal or categorical response."""
        return tuple(self.state.get(LEVELS, ()))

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

    @property
    def is_counted(self) -> Array:
        """For each row, whether it stands for any, and is not just a witness."""
        return (
            np.full(len(self.frame), True) if self.weights is None else self.weights > 2 * WITNESS
        )

    def on(self, frame: pd.DataFrame, weights: Array | None = None) -> "Design":
        """For other clean rows of the same data, with all that was learnt."""
        places = np.arange(len(frame))
        found = assemble_design(
            self.formula, self.options, frame, places, self.dropped, self.state, weights
        )
        return replace(found, n_rows=self.n_rows)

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


def build_design(
    formula: object, further: list[str], frame: pd.DataFrame, options: ResponseOptions, missing: str
) -> Design:
    parsed = formula_for(formula, further, frame, options, missing)
    clean = frames.clean_frame(frame, parsed, options)
    usable, absences = frames.usable_rows(clean, options, missing)
    dropped = absences.sentences()
    refuse_successes_without_trials(clean, parsed, options)
    used = clean if usable.all() else clean[usable]
    return assemble_design(parsed, options, used, np.flatnonzero(usable), dropped, {})


def formula_for(
    formula: object, further: list[str], frame: pd.DataFrame, options: ResponseOptions, missing: str
) -> Formula:
    require_choice("missing", missing, ("drop", "raise"))
    in_index = [name for name in frame.index.names if isinstance(name, str)]
    if options.se is not None:
        formula = censoring.with_known_errors(formula, require_column(options.se, frame.columns))
    return parse_formula(formula, dict.fromkeys([*frame.columns, *in_index]), further)


def assemble_design(
    formula: Formula,
    options: ResponseOptions,
    frame: pd.DataFrame,
    positions: Array,
    dropped: list[str],
    state: dict[str, Any],
    stands_for: Array | None = None,
) -> Design:
    """The design of clean rows. A saved fit brings its `state`, and so learns nothing again."""
    if options.se is not None:
        censoring.require_errors(options.se, frame[options.se].to_numpy())
    trials, copies = trials_and_copies(frame, options)
    copies = copies if stands_for is None else copies * stands_for
    weights = trials * copies
    y, success = response_values(formula.response, Scope(frame, state, weights), options)
    distinct, pattern = frames.distinct_frame(frame[formula.predictor_columns()])
    scope = Scope(distinct, state, np.bincount(pattern, weights), binary=success is not None)
    censored = censoring.censored_sides(formula.response.code, y, frame, options)
    response = Response(pattern, y, trials, copies, censored)
    return Design(
        formula,
        options,
        frame,
        positions,
        dropped,
        scope,
        response,
        success,
        len(frame),
        stands_for,
    )


def refuse_successes_without_trials(
    frame: pd.DataFrame, formula: Formula, options: ResponseOptions
) -> None:
    """A row of zero trials is dropped, which must not hide that it claims successes."""
    if options.trials is not None and formula.response.is_column:
        name = formula.response.columns[0]
        if ((frame[options.trials] == 0) & (frame[name] > 0)).any():
            raise InputError(f"{name!r} has successes in rows where {options.trials!r} is 0.")

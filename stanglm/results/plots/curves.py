"""The picture of the mean against one column, above the data."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from stanglm.common.arrays import Array
from stanglm.formula.parsing import MEAN
from stanglm.results.estimates.averaging import Averager
from stanglm.results.estimates.means import Averages, averages
from stanglm.results.estimates.question import Question, factor_levels
from stanglm.results.estimates.summaries import require_mass
from stanglm.results.estimates.treatment import Treatment
from stanglm.results.plots import chart, data_marks
from stanglm.terms.offset import Offset, offset_of
from stanglm.terms.term import of_kind

AVERAGED_ROWS = 500  # of the data, behind a curve
POINTS = 50  # and three times as many along a smooth
INTEGRALS = 25_000_000


def plot(question: Question, name: str, prob: float, rng: np.random.Generator, ax: Any) -> Figure:
    require_mass(prob)
    design, name = question.posterior.design, question.predictor(name)
    treatment = question.treatment([name])
    is_smooth = any(name in e.columns for smooth in design.formula.smooths for e in smooth.along)
    grid = factor_levels(design, name) or grid_of(treatment, name, POINTS * (1 + 2 * is_smooth))
    settings = question.settings({name: grid})
    averager = Averager.of(question, treatment)
    chart.require_panels(averager.n_levels // (chart.MOST_COLOURS if len(question.by) > 1 else 1))
    averager = averager.thinned(AVERAGED_ROWS, settings.iloc[[len(grid) // 2]])
    is_integral = averager.growth == "bounded" or not averager.quantity.link
    if is_integral and treatment.in_mode("marginal"):  # a large picture makes do with some draws
        count = max(1000, INTEGRALS // (len(grid) * len(averager.rows.frame)))
        averager = replace(averager, posterior=averager.posterior.thinned(count))
    found, caption = averages(averager, {name: grid}, settings), ""
    measure, rows = chart.measure_of(design, question.kind), design.response
    y, sizes = rows.y / rows.trials, rows.copies * rows.trials
    if question.kind == MEAN and _has_exposure(averager, name):
        found, y, sizes, measure = _per_exposure(found, settings, y, sizes, measure)
    if question.by and name not in design.formula.predictor_columns(with_groups=False):
        found = _where_seen(found, pd.Index(settings[name]).get_indexer(design.frame[name]))
    picture = chart.Chart.of(found, prob, ax)
    if question.kind == MEAN:  # no other scale is that of the outcomes
        caption = data_marks.draw(picture, averager, y, sizes, rng)
    return picture.finished(measure, chart.title_of(found, prob, caption))


def grid_of(treatment: Treatment, name: str, count: int) -> list[float]:
    """A number that also names groups has fitted effects only at its own values."""
    column = treatment.design.frame[name]
    is_followed = name in treatment.grouped_by("followed")
    grid = column if is_followed else np.linspace(column.min(), column.max(), count)
    return list(np.unique(grid))


def _where_seen(found: Averages, place: Array) -> Averages:
    """A group is not drawn under a level of `by` in which it has no row."""
    level, n_levels = found.averager.rows.level_of_row, found.averager.n_levels
    is_seen = np.zeros((place.max() + 1, n_levels), dtype=bool)
    is_seen[place[level >= 0], level[level >= 0]] = True
    shown = is_seen.ravel().repeat(found.averager.quantity.width)[:, None]
    return replace(found, draws=np.where(shown, found.draws, np.nan))


def _has_exposure(averager: Averager, name: str) -> bool:
    """Whether there is an offset to take out of both the curve and the outcomes."""
    offsets = of_kind(averager.treatment.terms, Offset, MEAN)
    is_apart = all(name not in term.inputs[0] for term in offsets)
    return bool(offsets) and is_apart and averager.growth != "bounded"


def _per_exposure(
    found: Averages, settings: pd.DataFrame, y: Array, sizes: Array, measure: str
) -> tuple[Averages, Array, Array, str]:
    """Rates under a log link, and otherwise differences."""
    averager, design = found.averager, found.averager.posterior.design
    own = offset_of(averager.treatment.terms, MEAN)[design.response.pattern]
    averaged = offset_of(averager.crossed(settings[:1]), MEAN)
    codes = [offset.code[2:-1] for offset in design.formula.sides[MEAN].offsets]
    if averager.growth == "linear":
        mean = np.tile(averager.rows.shares @ averaged, len(settings))[:, None]
        measure = (
            f"{measure} - {codes[0] if len(codes) == 1 and codes[0].isidentifier() else 'offset'}"
        )
        return replace(found, draws=found.draws - mean), y - own, sizes, measure
    mean = np.tile(averager.rows.shares @ np.exp(averaged), len(settings))[:, None]
    logged = re.fullmatch(r"(?:np\.)?log(\((\w+)\)|\([^()]+\))", " + ".join(codes))
    measure = f"{measure} / {logged[2] or logged[1] if logged else 'exp(offset)'}"
    return replace(found, draws=found.draws / mean), y / np.exp(own), sizes * np.exp(own), measure

"""How a parameter changes with one column: contrasts of its averages within each draw."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from stanglm.common.arrays import Array, consecutive
from stanglm.errors import InputError, listing, require_choice, require_flags
from stanglm.formula.cleaning import label_of
from stanglm.results.estimates.averaging import Averager
from stanglm.results.estimates.means import Averages, crossed_keys
from stanglm.results.estimates.prediction import rows_by_draws
from stanglm.results.estimates.question import Question, factor_levels
from stanglm.results.estimates.slopes import average_slope
from stanglm.terms.columns import Columns
from stanglm.terms.term import of_kind

NO_EFFECT = {"difference": 0, "ratio": 1, "odds_ratio": 1}


def effects(
    question: Question,
    name: str,
    at: object,
    values: Sequence[object] | None,
    contrast: str,
    pairs: bool,
) -> Averages:
    require_choice("contrast", contrast, NO_EFFECT)
    require_flags(pairs=pairs)
    if contrast == "odds_ratio" and not question.quantity.is_chance:
        raise InputError(
            f"Odds are those of a probability, and this fit's {question.kind} is none. Use "
            'contrast="ratio".'
        )
    name, held = question.predictor(name), question.values_at(at)
    if name in held:
        raise InputError(f"{name!r} is the effect's own column. Give it values=[a, b], and not at.")
    treatment, chosen = question.treatment([name, *held]), _values(question, name, values, pairs)
    measure: Callable[[Averager], tuple[Array, Array]]
    if chosen is None:
        if contrast != "difference" or pairs:
            raise InputError(
                f"A {'pair' if pairs else 'ratio'} for the number {name!r} needs two values, as in "
                "values=[0, 1]."
            )
        # A nudge moves no row to another group.
        averager = Averager.of(question, replace(treatment, moving=treatment.moving - {name}), name)
        measure, labels = partial(average_slope, name=name), ["slope"]
    else:
        settings, averager = question.settings({name: chosen}), Averager.of(question, treatment)
        compared = [(0, b) for b in range(1, len(settings))]
        compared = list(combinations(range(len(settings)), 2)) if pairs else compared
        measure = partial(_contrasts, settings=settings, compared=compared, contrast=contrast)
        texts, sign = list(map(label_of, settings[name])), "-" if contrast == "difference" else "/"
        labels = [f"{texts[b]} {sign} {texts[a]}" for a, b in compared]
    grid, size = question.settings(held), averager.n_levels * len(labels)
    draws = rows_by_draws(len(grid) * size, question.posterior, question.quantity.width)
    orders = np.empty(len(draws))
    for i, span in enumerate(consecutive([size] * len(grid))):
        one = {column: each.array[i : i + 1] for column, each in grid.items()}
        draws[span], orders[span] = measure(replace(averager, held=one))
    named = pd.DataFrame({"effect": [f"{name}: {label}" for label in labels]})
    keys = crossed_keys(
        *(pd.DataFrame({k: v}) for k, v in held.items()), averager.rows.labels, named
    )
    return Averages(draws.reshape(-1, len(question.posterior.flat)), keys, orders, averager)


def _values(question: Question, name: str, values: Any, pairs: bool) -> Sequence[Any] | None:
    """Those to contrast, the baseline first, or None for a slope."""
    chosen = factor_levels(question.posterior.design, name) if values is None else values
    if values is not None and (
        np.ndim(np.array(values, dtype=object)) != 1 or (len(values) != 2 and not pairs)
    ):
        raise InputError(
            f"values must be a pair [a, b], for b against a, not {values!r}. With pairs=True it "
            "may be longer."
        )
    if chosen is not None and len(chosen) < 2:
        raise InputError(f"An effect of {name!r} needs two values, and it has {listing(chosen)}.")
    return chosen


@np.errstate(all="ignore")
def _contrasts(
    averager: Averager, settings: pd.DataFrame, compared: list[tuple[int, int]], contrast: str
) -> tuple[Array, Array]:
    """The draws of each level's contrasts, and the orders of their moments."""
    means, own = averager.means(settings), averager.orders_at(settings)
    orders = np.empty((averager.n_levels, len(compared)))
    draws = np.empty((*orders.shape, means.shape[2]))
    is_odds, inverse = contrast == "odds_ratio", own.copy()
    for i in {i for pair in compared for i in pair[: 1 + is_odds] if contrast != "difference"}:
        inverse[i] = np.minimum(own[i], _of_reciprocal(averager, settings[i : i + 1], means[i]))
    if is_odds:
        means /= 1 - means
    for k, (a, b) in enumerate(compared):
        draws[:, k] = means[b] - means[a] if contrast == "difference" else means[b] / means[a]
        orders[:, k] = np.minimum(inverse[a], (inverse if is_odds else own)[b])
    return draws.reshape(orders.size, -1), orders.ravel()


def _of_reciprocal(averager: Averager, setting: pd.DataFrame, mean: Array) -> Array:
    """The orders of 1 / mean in each level, and for a probability of 1 / (1 - mean) too."""
    orders, growths = np.full(averager.n_levels, np.inf), averager.quantity.growth
    if averager.growth == "linear":
        orders[(mean.min(axis=1) <= 0) & (mean.max(axis=1) >= 0)] = 0
    for term in of_kind(averager.crossed(setting), Columns):
        if growths[term.parameter] == "bounded":
            # 1 / p grows like exp(-eta), but one row that stays off zero holds the average up.
            inverse = averager.tails[term.parameter].of_combinations(term.X, "exponential")
            orders = np.minimum(orders, -averager.least(-inverse))
    return orders

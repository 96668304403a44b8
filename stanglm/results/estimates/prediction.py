"""Predictions for the fitted rows or for new ones."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from stanglm import limits
from stanglm.common.arrays import Array, distinct_rows
from stanglm.common.progress import blocks
from stanglm.common.settings import generator
from stanglm.errors import InputError, require_choice
from stanglm.families.binomial import Binomial
from stanglm.families.links import ChanceLink
from stanglm.formula.cleaning import NUMBER
from stanglm.formula.frames import distinct_frame
from stanglm.formula.response import trials_and_copies
from stanglm.results.estimates.predictor import Predictor
from stanglm.results.estimates.quantities import Quantity, kinds
from stanglm.results.estimates.summaries import ESTIMATES, estimates, require_mass
from stanglm.results.estimates.tails import orders_of, orders_of_outcomes
from stanglm.results.estimates.treatment import GroupChoice, Treatment
from stanglm.results.posterior import Posterior


@dataclass(frozen=True)
class Request:
    data: object
    kind: str
    groups: GroupChoice
    new_groups: str
    seed: int


class _Prediction:
    def __init__(self, posterior: Posterior, request: Request) -> None:
        design, self.model, self.kind = posterior.design, posterior.model, request.kind
        family, stream = self.model.family, "outcomes"
        require_choice("kind", self.kind, (*kinds(family), "linear", "outcome"))
        require_choice("new_groups", request.new_groups, ("error", "sample"))
        if self.kind == "outcome":  # one number, which depends on every parameter
            self.quantity, needed = Quantity(family.growth, family.mean), list(family.parameters)
        else:
            self.quantity = Quantity.of(family, self.kind)
            needed = list(self.quantity.growth)
        self.treatment = Treatment.of(posterior, needed, request.groups)
        if request.data is None:
            posterior.require_rows("Without data=, this prediction")
            self.index, self.complete = design.frame.index, np.ones(len(design.frame), dtype=bool)
            terms, self.pattern = self.treatment.terms, design.response.pattern
            self.trials = design.response.trials
        else:
            names = self.treatment.columns
            trials = (
                [design.options.trials] if design.options.trials and self.kind == "outcome" else []
            )
            frame = design.new_frame(request.data, names + trials)
            self.index, self.complete = frame.index, frame.notna().all(axis=1).to_numpy()
            # Other rows get other noise, so that two calls can be compared or added.
            stream += (
                f" {pd.util.hash_pandas_object(frame).sum()}" if self.kind == "outcome" else ""
            )
            frame = frame[self.complete]
            distinct, self.pattern = distinct_frame(frame[names])
            terms = self.treatment.encode(distinct)
            self.trials = trials_and_copies(frame, design.options)[0]
        self.rng = generator(request.seed, stream)
        seed = request.seed if request.new_groups == "sample" else None
        self.predictor = Predictor(
            posterior.model, posterior.flat, terms, self.treatment.modes, seed
        )

    def orders(self) -> Array:
        """At which the moments of each complete row stop."""
        terms, modes = self.predictor.terms, self.treatment.modes
        if self.kind != "outcome":
            return orders_of(self.model, self.quantity.growth, terms, modes)[self.pattern]
        most = self.model.family.moments(self.predictor.eta(slice(1000)))
        return orders_of_outcomes(self.model, terms, modes).clip(max=most)[self.pattern]

    def each(self, work: Callable[[slice], Array], count: int) -> Iterator[tuple[slice, Array]]:
        """Outcomes come from one stream, and so in turn."""
        if self.kind != "outcome":
            return self.predictor.mapped(work, count, "Predicting")
        return ((span, work(span)) for span in self.predictor.blocks(count, "Predicting"))

    def draws(self, rows: Array) -> Array:
        """For these of the complete rows."""
        if self.kind == "outcome":
            return self.predictor.outcome(self.pattern[rows], self.trials[rows], self.rng)
        return self.predictor.value(self.pattern[rows], self.quantity)


def predict(posterior: Posterior, request: Request, prob: float) -> pd.DataFrame:
    require_mass(prob)
    prediction = _Prediction(posterior, request)
    if request.kind == "outcome" and posterior.model.family.levels:
        raise InputError(
            'A category has no mean or interval. Use kind="mean" for the chance of each, or '
            'predict_draws(kind="outcome") for simulated ones.'
        )
    keys = [prediction.pattern, *[prediction.trials] * (request.kind == "outcome")]
    first, place = distinct_rows(keys, len(prediction.pattern))
    width, count = prediction.quantity.width, len(posterior.flat)
    distinct = np.empty((len(first), width * len(ESTIMATES)))
    orders = prediction.orders()[first]

    def block(span: slice) -> Array:
        draws = prediction.draws(first[span]).reshape(-1, count)
        return estimates(draws, prob, orders[span].repeat(width)).reshape(-1, distinct.shape[1])

    for span, found in prediction.each(block, len(first)):
        distinct[span] = found
    table = np.full((len(prediction.index), distinct.shape[1]), np.nan)
    table[prediction.complete] = distinct[place]
    index = prediction.quantity.index(prediction.index)
    frame = pd.DataFrame(table.reshape(len(index), -1), index=index, columns=ESTIMATES, copy=False)
    frame.attrs["groups"] = str(prediction.treatment)
    return frame


def predict_draws(posterior: Posterior, request: Request) -> Array:
    prediction = _Prediction(posterior, request)
    table = rows_by_draws(len(prediction.index), posterior, prediction.quantity.width)
    complete = np.flatnonzero(prediction.complete)
    each = prediction.each(lambda span: prediction.draws(np.r_[span]), len(complete))
    for span, found in each:
        table[complete[span]] = found
    if request.kind == "outcome" and (levels := posterior.model.family.levels):
        is_number = all(NUMBER.fullmatch(level) for level in levels)
        labels = np.array([*levels, np.nan], dtype=float if is_number else object)
        return np.asarray(labels[np.nan_to_num(table.T, nan=-1).astype(int)])
    return prediction.quantity.by_draw(table.reshape(-1, len(posterior.flat)))


def latent_draws(posterior: Posterior, seed: int) -> Array:
    link, rows = posterior.model.family.link, posterior.design.response
    is_binomial = isinstance(posterior.model.family, Binomial)
    if not is_binomial or not isinstance(link, ChanceLink) or (rows.trials != 1).any():
        raise InputError("Thresholds exist for a binomial model with one trial in each row.")
    posterior.require_rows("latent_draws()")
    posterior.require_data("latent_draws()")
    thresholds = predict_draws(posterior, Request(None, "linear", "fitted", "error", seed)).T
    rng = generator(seed, "thresholds")
    for success, eta in (
        (rows.y[span, None] == 1, thresholds[span]) for span in blocks(*thresholds.shape)
    ):
        log_chance = np.where(success, *link.log_chances(eta)) - rng.standard_exponential(eta.shape)
        drawn = link.threshold(log_chance, success)
        eta[:] = np.where(
            success, np.minimum(drawn, eta), np.maximum(drawn, np.nextafter(eta, np.inf))
        )
    return thresholds.T


def rows_by_draws(n_rows: int, posterior: Posterior, width: int = 1, fill: float = np.nan) -> Array:
    limits.require_within(
        limits.ARRAY_CELLS,
        n_rows * width * len(posterior.flat),
        "The number of draws times rows",
        "Ask for fewer rows, levels or values, or fit with fewer draws. predict() and loo() keep "
        "no such array.",
    )
    return np.full((n_rows, width * len(posterior.flat)), fill, dtype=float)

"""Predictions for the fitted rows or for new ones."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from stanglm import limits
from stanglm.common.arrays import Array, distinct_rows
from stanglm.common.progress import blocks
from stanglm.common.settings import generator
from stanglm.errors import InputError, require_choice
from stanglm.families.links import ChanceLink
from stanglm.formula.frames import distinct_frame
from stanglm.formula.parsing import MEAN
from stanglm.formula.response import trials_and_copies
from stanglm.results.estimates.predictor import Predictor
from stanglm.results.estimates.summaries import ESTIMATES, estimates, require_mass
from stanglm.results.estimates.tails import Tails, orders_of_outcomes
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
        parameters = list(self.model.family.parameters)
        require_choice("kind", self.kind, (*parameters, "linear", "outcome"))
        require_choice("new_groups", request.new_groups, ("error", "sample"))
        self.parameter, stream = self.kind if self.kind in parameters else MEAN, "outcomes"
        needed = parameters if self.kind == "outcome" else [self.parameter]
        self.treatment = Treatment.of(posterior, needed, request.groups)
        if request.data is None:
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
        if self.kind == "outcome":
            return np.take(orders_of_outcomes(self.model, terms, modes), self.pattern)
        growth = "linear" if self.kind == "linear" else None
        return np.take(
            Tails(self.model, self.parameter).of_rows(terms, modes, growth), self.pattern
        )

    def draws(self, rows: Array) -> Array:
        """For these of the complete rows."""
        if self.kind == "outcome":
            return self.predictor.outcome(self.pattern[rows], self.trials[rows], self.rng)
        if self.kind == "linear":
            return self.predictor.linear(self.pattern[rows])
        return self.predictor.value(self.pattern[rows], self.parameter)


def predict(posterior: Posterior, request: Request, prob: float) -> pd.DataFrame:
    require_mass(prob)
    prediction = _Prediction(posterior, request)
    keys = [prediction.pattern, *[prediction.trials] * (request.kind == "outcome")]
    first, place = distinct_rows(keys, len(prediction.pattern))
    distinct = np.empty((len(first), len(ESTIMATES)))
    orders = prediction.orders()[first]
    for span in prediction.predictor.blocks(len(first), "Predicting"):
        distinct[span] = estimates(prediction.draws(first[span]), prob, orders[span])
    table = np.full((len(prediction.index), len(ESTIMATES)), np.nan)
    table[prediction.complete] = distinct[place]
    frame = pd.DataFrame(table, index=prediction.index, columns=ESTIMATES, copy=False)
    frame.attrs["groups"] = str(prediction.treatment)
    return frame


def predict_draws(posterior: Posterior, request: Request) -> Array:
    prediction = _Prediction(posterior, request)
    table = rows_by_draws(len(prediction.index), posterior)
    complete = np.flatnonzero(prediction.complete)
    for span in prediction.predictor.blocks(len(complete), "Predicting"):
        table[complete[span]] = prediction.draws(np.arange(span.start, span.stop))
    return table.T


def latent_draws(posterior: Posterior, seed: int) -> Array:
    link, rows = posterior.model.family.link, posterior.design.response
    if not isinstance(link, ChanceLink) or (rows.trials != 1).any():
        raise InputError("Thresholds exist for a binomial model with one trial in each row.")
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


def rows_by_draws(n_rows: int, posterior: Posterior, fill: float = np.nan) -> Array:
    limits.require_within(
        limits.ARRAY_CELLS,
        n_rows * len(posterior.flat),
        "The number of draws times rows",
        "Ask for some rows at a time, or use predict() or loo(), which keep no such array.",
    )
    return np.full((n_rows, len(posterior.flat)), fill, dtype=float)

"""Predictions for the fitted rows or for new ones."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from stanglm import limits
from stanglm.arrays import Array, distinct_rows
from stanglm.design.frames import distinct_frame
from stanglm.design.response import trials_and_copies
from stanglm.errors import InputError, require_choice
from stanglm.model.families import Binomial
from stanglm.progress import blocks
from stanglm.results.estimates import ESTIMATES, estimates, require_mass
from stanglm.results.groups import Groups, Treatment
from stanglm.results.posterior import Posterior
from stanglm.results.predictor import Predictor
from stanglm.results.tails import Tails
from stanglm.runs import generator


@dataclass(frozen=True)
class Request:
    data: object
    kind: str
    groups: Groups
    new_groups: str
    seed: int


class _Prediction:
    def __init__(self, posterior: Posterior, request: Request) -> None:
        require_choice("kind", request.kind, ("mean", "linear", "outcome"))
        require_choice("new_groups", request.new_groups, ("error", "sample"))
        design, self.model = posterior.design, posterior.model
        self.treatment = Treatment.of(design, request.groups)
        self.kind, stream = request.kind, "outcomes"
        if request.data is None:
            self.index, self.complete = design.frame.index, np.ones(len(design.frame), dtype=bool)
            predictors, self.pattern = design.predictors, design.response.pattern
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
            nothing = design.predictors.take(slice(0))  # a spline cannot be evaluated on no rows
            predictors = self.treatment.encode(distinct) if len(frame) else nothing
            self.trials = trials_and_copies(frame, design.options)[0]
        self.rng = generator(request.seed, stream)
        seed = request.seed if request.new_groups == "sample" else None
        self.predictor = Predictor(
            posterior.model, posterior.flat, predictors, self.treatment.modes, seed
        )

    def orders(self) -> Array:
        """At which the moments of each complete row stop."""
        tails, rows, modes = Tails(self.model), self.predictor.predictors, self.treatment.modes
        if self.kind == "outcome":
            return np.take(tails.of_outcomes(rows, modes), self.pattern)
        growth = "linear" if self.kind == "linear" else self.model.family.growth
        return np.take(tails.of_rows(rows, modes, growth), self.pattern)

    def draws(self, rows: Array) -> Array:
        """For these of the complete rows."""
        if self.kind == "outcome":
            return self.predictor.outcome(self.pattern[rows], self.trials[rows], self.rng)
        return (self.predictor.mean if self.kind == "mean" else self.predictor.linear)(
            self.pattern[rows]
        )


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
    family, rows = posterior.model.family, posterior.design.response
    if not isinstance(family, Binomial) or (rows.trials != 1).any():
        raise InputError("Thresholds exist for a binomial model with one trial in each row.")
    posterior.require_data("latent_draws()")
    thresholds = predict_draws(posterior, Request(None, "linear", "fitted", "error", seed)).T
    rng = generator(seed, "thresholds")
    for success, eta in (
        (rows.y[span, None] == 1, thresholds[span]) for span in blocks(*thresholds.shape)
    ):
        log_chance = np.where(success, *family.log_chances(eta)) - rng.standard_exponential(
            eta.shape
        )
        drawn = family.threshold(log_chance, success)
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

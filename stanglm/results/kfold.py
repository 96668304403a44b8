"""Cross-validation by refitting. Every fold keeps the design and priors of the full data."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from stanglm.arrays import Array
from stanglm.design.columns import as_tidy_labels
from stanglm.design.predictors import Response
from stanglm.errors import InputError, SamplingWarning, require_whole, warn
from stanglm.model.moments import column_moments
from stanglm.model.posterior import Model, merge_copies
from stanglm.progress import progress_bar
from stanglm.results.criteria import ELPD, elpd_of, log_mean_exp
from stanglm.results.posterior import Posterior
from stanglm.results.predictor import Predictor
from stanglm.runs import generator

# From a model and a seed to draws and their problems. It must pickle.
Refit: TypeAlias = Callable[[Model, int], tuple[Array, list[str]]]


def kfold(
    posterior: Posterior, refit: Refit, k: int, by: str | None, executor: Executor | None, seed: int
) -> ELPD:
    posterior.require_data("kfold()")
    if executor is not None and not hasattr(executor, "submit"):
        raise InputError("executor must be a concurrent.futures executor, or None.")
    model, rng = replace(posterior.model), generator(seed, "folds")
    folds = Folds.deal(posterior, require_whole("k", k, 2), by, rng)
    jobs = [(model, folds, fold, refit, int(rng.integers(2**31))) for fold in range(folds.k)]
    futures = [executor.submit(_score_fold, *job) for job in jobs] if executor else []
    held_out, problems = np.zeros(len(model.response)), []
    try:
        with progress_bar(folds.k, "Refitting") as bar:
            for fold, job in enumerate(jobs):
                scores, trouble = futures[fold].result() if futures else _score_fold(*job)
                share = folds.held_copies(fold) / model.response.copies
                held_out[share > 0] += share[share > 0] * scores
                problems += trouble[:1]
                bar.update()
    finally:
        for future in futures:
            future.cancel()
    if problems:
        warn(f"{len(problems)} of {folds.k} refits had a problem. {problems[0]}", SamplingWarning)
    in_sample = _log_predictive(model, posterior.flat, model.response)
    return elpd_of(posterior, held_out, in_sample, None if by is None else folds.first)


@dataclass(frozen=True)
class Folds:
    """Units are dealt to the k folds in turn. A row holds those from `first` up to `last`, and
    each stands for `size` of its copies."""

    k: int
    first: Array
    last: Array
    size: Array

    @classmethod
    def deal(
        cls, posterior: Posterior, k: int, by: str | None, rng: np.random.Generator
    ) -> "Folds":
        copies = posterior.design.response.copies
        if by is None:
            order, last = rng.permutation(len(copies)), np.empty(len(copies))
            last[order] = np.cumsum(copies[order])
            first, size = last - copies, np.ones(len(copies))
        else:
            labels = as_tidy_labels(by, posterior.fitted_column(by)).remove_unused_categories()
            if (labels.codes < 0).any():
                raise InputError(
                    f"{by!r} is missing in {np.sum(labels.codes < 0):,} of the fitted rows."
                )
            first = rng.permutation(len(labels.categories))[labels.codes]
            last, size = first + 1, copies
        if last.max() < 2:
            raise InputError("kfold() needs at least two rows, or two groups of `by`.")
        return cls(min(k, int(last.max())), first, last, size)

    def held_copies(self, fold: int) -> Array:
        dealt: Array = (self.last - 1 - fold) // self.k - (self.first - 1 - fold) // self.k
        return np.multiply(dealt, self.size)


def _score_fold(
    model: Model, folds: Folds, fold: int, refit: Refit, seed: int
) -> tuple[Array, list[str]]:
    """A group with no row left keeps its effects, which the refit draws from the population."""
    rows, held = model.response, folds.held_copies(fold)
    kept = replace(rows, copies=rows.copies - held).take(rows.copies > held)
    moments = column_moments(model.design.X, kept.totals(kept.trials, len(model.design)))
    values, problems = refit(replace(model, response=kept, moments=moments), seed)
    return _log_predictive(
        model, values.reshape(-1, values.shape[2]), rows.take(held > 0)
    ), problems


def _log_predictive(model: Model, values: Array, response: Response) -> Array:
    predictor, (rows, place) = Predictor(model, values, model.design), merge_copies(response)
    spans = predictor.blocks(len(rows), "Scoring")
    scores: Array = np.concatenate(
        [log_mean_exp(predictor.log_likelihood(rows.take(s))) for s in spans]
    )
    return np.take(scores, place)

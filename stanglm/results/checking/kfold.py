"""Cross-validation by refitting. Every fold keeps the design and priors of the full data."""

from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from stanglm.common.arrays import Array
from stanglm.common.progress import progress_bar
from stanglm.common.settings import generator
from stanglm.common.stopping import submitted
from stanglm.errors import InputError, SamplingWarning, listing, require_whole, warn
from stanglm.formula.cleaning import as_tidy_labels
from stanglm.formula.observations import Response
from stanglm.model.statement import Model
from stanglm.results.checking.criteria import ELPD, elpd_of, log_mean_exp
from stanglm.results.checking.held_out import HeldOut, linked
from stanglm.results.posterior import Posterior

# From a model and a seed to draws and their problems. It must pickle.
Refit: TypeAlias = Callable[[Model, int], tuple[Array, list[str]]]

FEWEST_DRAWS = 5  # behind a score, or its Monte Carlo error is about a half or more


def kfold(
    posterior: Posterior, refit: Refit, k: int, by: str | None, executor: Executor | None, seed: int
) -> ELPD:
    posterior.require_rows("kfold()")
    posterior.require_data("kfold()")
    if executor is not None and not hasattr(executor, "submit"):
        raise InputError("executor must be a concurrent.futures executor, or None.")
    model, rng = replace(posterior.model), generator(seed, "folds")
    folds = Folds.deal(posterior, require_whole("k", k, 2), by, rng)
    seeds = [int(rng.integers(2**31)) for _ in range(folds.k)]
    jobs = [partial(_score_fold, model, folds, fold, refit, s) for fold, s in enumerate(seeds)]
    n_rows, problems = len(model.response), []
    held_out, in_sample = np.zeros((2, n_rows))
    joint, unsure = np.full(n_rows, -1), np.zeros(n_rows, dtype=bool)
    with ExitStack() as stack:
        futures = stack.enter_context(submitted(executor, jobs)) if executor else []
        bar = stack.enter_context(progress_bar(folds.k, "Refitting"))
        for fold, job in enumerate(jobs):
            scores, trouble = futures[fold].result() if futures else job()
            kept, held, rows = folds.split(model.response, fold)
            share = held.copies / model.response.copies[rows]
            held_out[rows] += share * scores.elpd
            # With the same effects integrated, so that p counts the parameters that are not.
            in_sample[rows] += share * _scores(model, posterior.flat, kept, held, seeds[fold]).elpd
            joint[rows] = np.where(scores.joint < 0, -1, scores.joint + joint.max() + 1)
            unsure[rows] |= scores.draws < FEWEST_DRAWS
            problems += trouble[:1]
            bar.update()
    unit = joint if by is None else linked([joint, folds.first], n_rows)
    result = elpd_of(posterior, held_out, in_sample, unit)
    if problems:
        warn(f"{len(problems)} of {folds.k} refits had a problem. {problems[0]}", SamplingWarning)
    if unsure.any():
        warn(
            f"The scores of {unsure.sum():,} of {n_rows:,} rows, at index "
            f"{listing(result.elpd_i.index[unsure])}, rest on fewer than {FEWEST_DRAWS} draws, so "
            "they vary with the seed and tend to be too low. The other rows say little about "
            "these: look for an outlier, or for a rare level that could be a group term.",
            SamplingWarning,
        )
    return result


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

    def split(self, rows: Response, fold: int) -> tuple[Response, Response, Array]:
        """The copies that are kept, those that are held out, and the rows that the latter are."""
        dealt = (self.last - 1 - fold) // self.k - (self.first - 1 - fold) // self.k
        held = dealt * self.size
        kept = replace(rows, copies=rows.copies - held).take(rows.copies > held)
        return kept, replace(rows, copies=held).take(held > 0), np.flatnonzero(held)


class Scores(NamedTuple):
    """Of each held-out row."""

    elpd: Array  # of one copy
    draws: Array  # the effective number behind it
    joint: Array  # a label for the rows that were scored together, or -1


def _score_fold(
    model: Model, folds: Folds, fold: int, refit: Refit, seed: int
) -> tuple[Scores, list[str]]:
    kept, held, _ = folds.split(model.response, fold)
    values, problems = refit(model.given(kept), seed)
    return _scores(model, values.reshape(-1, values.shape[2]), kept, held, seed), problems


def _scores(model: Model, values: Array, kept: Response, held: Response, seed: int) -> Scores:
    """Rows that share an effect with no kept row are scored together, and share that score."""
    scorer, (rows, place) = HeldOut(model, values, kept, leave_out=False), held.merged()
    unseen, rng = scorer.unseen(rows), generator(seed, "integration")
    joint = linked(unseen, len(rows))
    scores, alone = np.empty((2, len(rows))), np.flatnonzero(joint < 0)
    for span in scorer.predictor.blocks(len(alone), "Scoring"):
        scores[:, alone[span]] = _average(scorer.predictor.log_likelihood(rows.take(alone[span])))
    for label in np.unique(joint[joint >= 0]):
        members = np.flatnonzero(joint == label)
        together = rows.take(members)
        scores[:, members] = _average(
            scorer.log_likelihood(together, unseen[:, members], rng)[None]
        )
        scores[0, members] /= together.copies.sum()
    return Scores(scores[0, place], scores[1, place], joint[place])


@np.errstate(all="ignore")
def _average(log_likelihood: Array) -> tuple[Array, Array]:
    """The log of the mean likelihood in (rows, draws), and its effective number of draws."""
    score = log_mean_exp(log_likelihood)
    ratios = np.exp(log_likelihood - score[:, None])
    return score, ratios.shape[1] ** 2 / np.einsum("ns,ns->n", ratios, ratios)

"""How much freedom each smooth has used, and whether its k held it back."""

import numpy as np
from scipy import special

from stanglm import limits
from stanglm.common.arrays import Array
from stanglm.common.moments import gram
from stanglm.families.family import moved
from stanglm.results.estimates.predictor import Predictor
from stanglm.results.posterior import Posterior
from stanglm.terms.smooth import Smooth
from stanglm.terms.term import of_kind

MOST_ROWS, CELLS = 3000, 3_000_000  # behind the degrees of freedom
MOVE = 0.2  # of the curve, in its posterior sds
ALARM = 1e-4


@np.errstate(all="ignore")
def degrees_of_freedom(posterior: Posterior) -> dict[Smooth, float]:
    """Minus the posterior covariance of the curve with the score, summed over the rows.

    For normal errors and given sds, that is the smooth's part of the trace of the hat matrix.
    """
    model, rows = posterior.model, posterior.model.observations
    if not (smooths := of_kind(model.terms, Smooth)) or not len(rows):
        return {}
    some = rows.take(np.random.default_rng(0).permutation(len(rows))[:MOST_ROWS])
    values = posterior.thinned(CELLS // len(some)).flat
    eta, scores, found = Predictor(model, values).eta(some.pattern), {}, {}
    for k in {model.family.place(term.parameter) for term in smooths}:
        step = model.family.step(eta, k)
        down, up = (model.family.log_kernel(some, moved(eta, k, s)) for s in (-step, step))
        scores[k] = (up - down) / (2 * step) * some.copies * len(rows) / len(some)
    for term in smooths:
        effects = model.layout.of(values, term).effects
        pulls = scores[model.family.place(term.parameter)] @ term.X[some.pattern]
        used = -np.sum((effects - effects.mean(axis=0)) * pulls) / len(values)
        found[term] = term.straight + float(np.clip(used, 0, term.shape[1]))
    return found


def too_stiff(posterior: Posterior) -> list[str]:
    """A sentence on each smooth that the next columns of its basis would change.

    They do if one Newton step in them moves the curve, or if the residuals follow them, as they do
    when the true curve turns too quickly for the smooth to see it at all.
    """
    model, rows, notes = posterior.model, posterior.model.observations, []
    if not (smooths := of_kind(model.terms, Smooth)) or not len(rows):
        return []
    centre = posterior.flat.mean(axis=0, keepdims=True)
    eta = [each[0] for each in Predictor(model, centre).eta(rows.pattern)]
    for term in smooths:
        k, sd = (
            model.family.place(term.parameter),
            np.median(model.layout.of(posterior.flat, term).scales),
        )
        scores, weights = model.family.derivatives(rows, eta, [k])
        score, weight = (rows.totals(each, model.n_patterns) for each in (scores[k], weights[k, k]))
        own = np.linalg.eigvalsh(gram(term.X, weight)).clip(0) * sd**2
        freedom = 1 + np.sum(own / (1 + own))
        # The residuals' own size stands in for the family's, in case they are overdispersed.
        squares = rows.totals(scores[k] ** 2, model.n_patterns)
        finer = term.finer()
        information, pull = _by_axis(finer, weight, score)
        move = information @ (pull / (information + sd**-2)) ** 2
        variance, pull = _by_axis(finer, np.maximum(squares, weight), score)
        surprise = special.chdtrc(len(pull), np.sum(pull**2 / variance))
        if move > MOVE**2 * freedom or surprise < ALARM:
            size, most = term.k, limits.SMOOTH_SIZE
            remedy = f"k={min(2 * size, most)}" if size < most else "terms for its jumps"
            notes.append(f"k={size} is too small for {term} to follow the data. Use {remedy}.")
    return notes


def _by_axis(X: Array, weight: Array, score: Array) -> tuple[Array, Array]:
    """The information and the score, along the axes of X that have any."""
    values, vectors = np.linalg.eigh(gram(X, weight))
    kept = values > 1e-10 * values.max(initial=0)
    return values[kept], (score @ X @ vectors)[kept]

"""How well a fit predicts: LOO, DIC, R squared, and the comparison of fits."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

from stanglm.arrays import Array
from stanglm.errors import InputError, SamplingWarning, listing, warn
from stanglm.model.posterior import merge_copies
from stanglm.results.estimates import ESTIMATES, estimates, require_mass
from stanglm.results.posterior import Posterior
from stanglm.results.predictor import Predictor


@dataclass(frozen=True)
class ELPD:
    """The expected log predictive density. `elpd_i` is that of one copy of each row."""

    elpd: float
    se: float
    p: float
    elpd_i: "pd.Series[float]" = field(repr=False)


@dataclass(frozen=True)
class LOO(ELPD):
    pareto_k: "pd.Series[float]" = field(repr=False)


@dataclass(frozen=True)
class DIC:
    dic: float
    p: float


def fitted_predictor(posterior: Posterior) -> Predictor:
    return Predictor(posterior.model, posterior.flat, posterior.model.design)


def log_mean_exp(values: Array) -> Array:
    """Over the draws of (rows, draws)."""
    peak = values.max(axis=1)
    result: Array = peak + np.log(np.exp(values - peak[:, None]).mean(axis=1))
    return result


def total_and_error(pointwise: Array, copies: Array) -> tuple[float, float]:
    total, count = float(copies @ pointwise), copies.sum()
    return total, float(
        np.sqrt(copies @ (pointwise - total / count) ** 2 * count / max(count - 1, 1))
    )


def elpd_of(
    posterior: Posterior, held_out: Array, in_sample: Array, group: Array | None = None
) -> ELPD:
    """Where whole groups were held out, they are the independent units of the standard error."""
    copies = posterior.design.response.copies
    elpd, se = total_and_error(held_out, copies)
    if group is not None:
        se = total_and_error(np.bincount(group, copies * held_out), np.ones(group.max() + 1))[1]
    pointwise = pd.Series(held_out, index=posterior.design.frame.index, name="elpd_i")
    return ELPD(elpd, se, float(copies @ in_sample) - elpd, pointwise)


def loo(posterior: Posterior) -> LOO:
    posterior.require_data("loo()")
    predictor, (rows, place) = fitted_predictor(posterior), merge_copies(posterior.design.response)
    if predictor.n_draws < 100:
        raise InputError(f"loo() needs at least 100 draws, and this fit has {predictor.n_draws}.")
    held_out, in_sample, pareto_k = np.empty((3, len(rows)))
    for span in predictor.blocks(len(rows), "Leaving out"):
        log_likelihood = np.ascontiguousarray(predictor.log_likelihood(rows.take(span)))
        log_weights, pareto_k[span] = _smoothed_weights(log_likelihood)
        held_out[span] = log_mean_exp(log_weights + log_likelihood) - log_mean_exp(log_weights)
        in_sample[span] = log_mean_exp(log_likelihood)
    result = elpd_of(posterior, held_out[place], in_sample[place])
    k = pd.Series(pareto_k[place], index=result.elpd_i.index, name="pareto_k")
    limit = min(0.7, 1 - 1 / np.log10(predictor.n_draws))
    if (high := ~(k.to_numpy() <= limit)).any():
        warn(
            f"Pareto k is above {limit:.2f} in {high.sum():,} of {len(k):,} rows, at index "
            f"{listing(k.index[high])}, so LOO may be too optimistic. Use kfold(), which refits.",
            SamplingWarning,
        )
    return LOO(**vars(result), pareto_k=k)


def _smoothed_weights(log_likelihood: Array) -> tuple[Array, Array]:
    """ArviZ's PSIS. Weights that are all but equal have no tail to fit, and are left alone."""
    log_weights, pareto_k = -log_likelihood, np.zeros(len(log_likelihood))
    with np.errstate(all="ignore"):
        for row in np.flatnonzero(np.ptp(log_likelihood, axis=1) > 1e-6):
            pareto_k[row] = np.inf
            with contextlib.suppress(ValueError):  # the largest weights are ties
                log_weights[row], pareto_k[row] = array_stats.psislw(log_likelihood[row])
    return log_weights, pareto_k


def dic(posterior: Posterior) -> DIC:
    """The mean deviance plus p, which is how far that lies above the deviance at the mean."""
    posterior.require_data("dic()")
    model, rows = posterior.model, posterior.model.observations

    def mean_deviance(values: Array) -> float:
        predictor = Predictor(model, values, model.design)
        parts = (rows.take(span) for span in predictor.blocks(len(rows), "Scoring"))
        return -2 * sum(
            float(part.copies @ predictor.log_likelihood(part).mean(axis=1)) for part in parts
        )

    mean = mean_deviance(posterior.flat)
    p = mean - mean_deviance(posterior.flat.mean(axis=0, keepdims=True))
    return DIC(mean + p, p)


@np.errstate(all="ignore")  # a vague prior alone can overflow
def r2(posterior: Posterior, prob: float) -> "pd.Series[float]":
    """In each draw, the variance of the means over that plus the mean variance about them."""
    require_mass(prob)
    predictor, rows = fitted_predictor(posterior), posterior.design.response
    share = rows.totals(rows.trials, len(predictor.predictors))
    count, origin = share.sum(), predictor.mean(slice(1))
    first, second, residual = np.zeros((3, predictor.n_draws))
    for span in predictor.blocks(len(share), "Averaging"):
        mean = predictor.mean(span)
        residual += share[span] @ predictor.family.variance(mean, predictor.scale) / count
        mean -= origin
        first += share[span] @ mean
        second += share[span] @ mean**2
    explained = np.maximum(second - first**2 / count, 0) / max(count - 1, 1)
    ratio = explained / np.maximum(explained + residual, 1e-300)
    return pd.Series(estimates(ratio[None], prob)[0], index=ESTIMATES, name="r2")


def require_comparable(posteriors: Mapping[Any, Posterior]) -> None:
    (first_name, first), *others = posteriors.items()
    for name, other in others:
        a, b = first.design, other.design
        if fault := _different_rows(a.frame, b.frame):
            fault = (
                f"were fitted to different rows: {fault}. Fit both to one table of complete rows"
            )
        elif any(
            not np.array_equal(getattr(a.response, x), getattr(b.response, x))
            for x in ("y", "trials", "copies")
        ):
            fault = "have different responses, trials or weights. Give both the same"
        elif first.model.family.discrete != other.model.family.discrete:
            fault = "give a probability mass and a density. Compare families of one kind"
        else:
            continue
        raise InputError(f"{first_name!r} and {name!r} {fault}.")


def _different_rows(a: pd.DataFrame, b: pd.DataFrame) -> str | None:
    if len(a) != len(b):
        return f"{len(a):,} and {len(b):,} of them"
    # A saved fit holds an unusual index as text.
    if not a.index.equals(b.index) and list(map(str, a.index)) != list(map(str, b.index)):
        return "their indexes differ"
    for name in a.columns.intersection(b.columns):
        # A column may have been rescaled, which keeps its order.
        if a[name].dtype == b[name].dtype == float and _reordered(
            a[name].to_numpy(), b[name].to_numpy()
        ):
            return f"column {name!r} differs"
    return None


def _reordered(first: Array, second: Array) -> bool:
    if np.array_equal(first, second):
        return False
    steps = np.diff(second[np.lexsort([second, first])])
    return bool((steps < 0).any())


def ranking(scores: Mapping[Any, Any], copies: Array) -> pd.DataFrame:
    """Of ELPDs or of DICs, the best first."""
    if isinstance(next(iter(scores.values())), DIC):
        table = pd.DataFrame([vars(s) for s in scores.values()], index=list(scores)).sort_values(
            "dic"
        )
        return table.assign(dic_diff=table["dic"] - table["dic"].iloc[0])
    order = sorted(scores, key=lambda name: -scores[name].elpd)
    best = scores[order[0]].elpd_i.to_numpy()
    rows = [
        (s.elpd, s.se, s.p, *total_and_error(s.elpd_i.to_numpy() - best, copies))
        for s in map(scores.get, order)
        if s
    ]
    return pd.DataFrame(rows, index=order, columns=["elpd", "se", "p", "elpd_diff", "se_diff"])

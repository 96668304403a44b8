"""How well a fit predicts: LOO, DIC, R squared, and the comparison of fits."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, stats

from stanglm.common.arrays import Array
from stanglm.common.progress import blocks
from stanglm.common.views import View, Viewed
from stanglm.errors import InputError, SamplingWarning, listing, warn
from stanglm.formula.design import Design
from stanglm.formula.parsing import MEAN
from stanglm.model.all_rows import AllRows
from stanglm.results.checking.held_out import linked
from stanglm.results.checking.left_out import LeftOut
from stanglm.results.checking.pareto import left_out_density
from stanglm.results.estimates.predictor import Predictor
from stanglm.results.estimates.summaries import ESTIMATES, estimates, require_mass
from stanglm.results.posterior import Posterior
from stanglm.terms.offset import offset_of


@dataclass(frozen=True, repr=False)
class ELPD(Viewed):
    """The expected log predictive density. `elpd_i` is that of one copy of each row."""

    elpd: float
    se: float
    p: float
    elpd_i: "pd.Series[float]"
    _unit: Array  # a label for rows that count as one, or -1

    def _view(self) -> View:
        return View({name: f"{getattr(self, name):,.1f}" for name in ("elpd", "se", "p")})


@dataclass(frozen=True, repr=False)
class LOO(ELPD):
    pareto_k: "pd.Series[float]"
    subsampling_se: float = 0.0  # of `elpd`, where the rows are a sample of a Dask DataFrame

    def _view(self) -> View:
        k = self.pareto_k
        worst = f"at most {k.max():.2f}, and above 0.7 in {(k > 0.7).sum():,} of {len(k):,} rows"
        sampled = {"subsampling_se": f"{self.subsampling_se:.2g}"} if self.subsampling_se else {}
        return View(super()._view().facts | sampled | {"pareto_k": worst})


@dataclass(frozen=True, repr=False)
class DIC(Viewed):
    dic: float
    p: float

    def _view(self) -> View:
        return View({"dic": f"{self.dic:,.1f}", "p": f"{self.p:,.1f}"})


@np.errstate(invalid="ignore")
def log_mean_exp(values: Array) -> Array:
    """Over the draws of (rows, draws)."""
    peak = values.max(axis=1)
    result: Array = peak + np.log(np.exp(values - peak[:, None]).mean(axis=1))
    return result


def total_and_error(pointwise: Array, copies: Array, unit: Array) -> tuple[float, float]:
    """The error is over independent units: the rows with one label, or a copy of any other.

    Each is set against the mean for its size, or the error would depend on the response's units.
    """
    total, count = float(copies @ pointwise), copies.sum()
    tied, excess = unit >= 0, pointwise - total / count
    sums, sizes = (np.bincount(unit[tied], v[tied]) for v in (copies * excess, copies))
    sums = np.r_[(np.sqrt(copies) * excess)[~tied], sums]
    sizes = np.r_[np.ones(len(unit))[~tied], sizes]
    # SciPy's norm does not overflow.
    return total, float(linalg.norm(sums * np.sqrt(count / np.maximum(count - sizes, 1))))


def elpd_of(posterior: Posterior, held_out: Array, in_sample: Array, unit: Array) -> ELPD:
    copies, index = posterior.design.response.copies, posterior.design.frame.index
    if (lost := ~np.isfinite(held_out)).any():
        raise InputError(
            f"The rows at index {listing(index[lost])} cannot be scored: given the others they "
            "are impossible, to the precision of a computer. Look for an extreme predictor there."
        )
    elpd, se = total_and_error(held_out, copies, unit)
    pointwise = pd.Series(held_out, index=index, name="elpd_i")
    return ELPD(elpd, se, float(copies @ in_sample) - elpd, pointwise, unit)


@np.errstate(invalid="ignore")  # elpd_of refuses a score that is no number
def loo(posterior: Posterior) -> LOO:
    rows, place = posterior.design.response.merged()
    held_out, pareto_k, in_sample = LeftOut(posterior, rows, "loo()").each(
        lambda _, each: np.array([*left_out_density(each), log_mean_exp(each)])
    )
    result = elpd_of(posterior, held_out[place], in_sample[place], np.full(len(place), -1))
    k, design = pd.Series(pareto_k[place], result.elpd_i.index, name="pareto_k"), posterior.design
    k = k[design.is_counted]
    limit = min(0.7, 1 - 1 / np.log10(len(posterior.flat)))
    if (high := ~(k.to_numpy() <= limit)).any():
        warn(
            f"Pareto k is above {limit:.2f} in {high.sum():,} of {len(k):,} rows, at index "
            f"{listing(k.index[high])}, so LOO may be too optimistic."
            + " Use kfold(), which refits."
            * (design.weights is None),
            SamplingWarning,
        )
    found = LOO(**vars(result), pareto_k=k)
    return found if posterior.design.weights is None else _for_all_rows(posterior, found)


def _for_all_rows(posterior: Posterior, found: LOO) -> LOO:
    """The log-likelihood at the posterior mean is summed over them, and the sample only has to
    estimate how far the scores lie from that."""
    design, model, centre = posterior.design, posterior.model, posterior.flat.mean(axis=0)[None]
    if not posterior.partitions:
        raise InputError("loo() needs the Dask DataFrame, which a saved or pickled fit has lost.")
    point, rows = model.predictors_point(centre), AllRows(posterior.partitions, design)
    plain = Predictor(model, centre).log_likelihood(design.response)[:, 0]
    excess = design.response.copies * (found.elpd_i.to_numpy() - plain)
    total = rows.log_likelihood("Scoring", model, point, whole=True)[0] + excess.sum()
    variance = (1 - 1 / np.asarray(design.weights)).clip(0) @ excess**2
    pointwise = found.elpd_i[design.is_counted]
    return replace(
        found, elpd=float(total), elpd_i=pointwise, subsampling_se=float(np.sqrt(variance))
    )


@np.errstate(invalid="ignore")
def dic(posterior: Posterior) -> DIC:
    """The mean deviance plus p, which is how far that lies above the deviance at the mean."""
    posterior.require_rows("dic()")
    posterior.require_data("dic()")
    model, rows = posterior.model, posterior.model.observations

    def mean_deviance(values: Array) -> float:
        return -2 * float(Predictor(model, values).total_log_likelihood(rows).mean())

    mean = mean_deviance(posterior.flat)
    p = mean - mean_deviance(posterior.flat.mean(axis=0, keepdims=True))
    if not np.isfinite(p):
        raise InputError("This fit has no DIC, because its deviance overflows. Use kfold().")
    return DIC(mean + p, p)


@np.errstate(all="ignore")  # a vague prior alone can overflow
def r2(posterior: Posterior, prob: float) -> "pd.Series[float]":
    """In each draw, the variance of the means over that plus the mean variance about them.

    The means are taken less those that the offset alone gives.
    """
    require_mass(prob)
    posterior.require_rows("r2()")
    model, rows = posterior.model, posterior.design.response
    if model.family.levels:
        raise InputError("A category has no variance to explain, so no r2(). Use loo() or check().")
    predictor, share = Predictor(model, posterior.flat), rows.totals(rows.trials, model.n_patterns)
    count, offset, family = share.sum(), offset_of(model.terms, MEAN), model.family
    origin = family.mean(predictor.eta(slice(1))).T
    level = _level_beside_offset(predictor, share, offset[:, None]) if np.ptp(offset) else None
    some = predictor.eta(slice(None, None, len(share) // 1000 + 1))[1:]
    typical = [each.mean(axis=1, keepdims=True) for each in some]
    first, second, residual = np.zeros((3, predictor.n_draws))
    for span in predictor.blocks(len(share), "Averaging"):
        eta = predictor.eta(span)
        residual += family.variance(eta) @ share[span] / count
        if level is not None:
            origin = family.mean([offset[span] + level[:, None], *typical]).T
        mean = family.mean(eta).T - origin
        first += share[span] @ mean
        second += share[span] @ mean**2
    explained = np.maximum(second - first**2 / count, 0) / max(count - 1, 1)
    ratio = explained / np.maximum(explained + residual, 1e-300)
    return pd.Series(estimates(ratio[None], prob)[0], index=ESTIMATES, name="r2")


def _level_beside_offset(predictor: Predictor, share: Array, offset: Array) -> Array:
    """In each draw, the constant that with the offset alone gives the same total mean."""
    inverse = predictor.family.link.inverse
    total, ends = np.zeros(predictor.n_draws), []
    for span in predictor.blocks(len(share), "Averaging"):
        eta = predictor.linear(span)
        total += share[span] @ inverse(eta)
        eta -= offset[span]
        ends += [eta.min(), eta.max()]
    # The total rises with the constant in the same way in every draw, so one table inverts it.
    grid = np.linspace(min(ends), max(ends), 2000)
    spans = blocks(len(share), len(grid))
    level: Array = np.interp(total, sum(share[s] @ inverse(offset[s] + grid) for s in spans), grid)
    return level


def require_comparable(posteriors: Mapping[Any, Posterior]) -> None:
    for posterior in posteriors.values():
        posterior.require_rows("compare()")
    (first_name, first), *others = posteriors.items()
    for name, other in others:
        a, b = first.design, other.design
        fault: str | None
        if max(a.n_rows - len(a.frame), b.n_rows - len(b.frame)) and not a.frame.equals(b.frame):
            fault = (
                "do not hold the same rows, since a fit to a Dask DataFrame counts those that its "
                "own columns make alike. Set their loo() side by side, or fit a pandas DataFrame"
            )
        elif fault := _different_rows(a, b):
            fault = (
                f"were fitted to different rows: {fault}. Fit both to one table of complete rows"
            )
        elif not _same_outcomes(a, b):
            fault = "have different responses, trials or weights. Give both the same"
        elif not np.array_equal(a.response.censored, b.response.censored):
            fault = "take different rows as censored. Give both the same event= or censor_at="
        elif (
            first.model.family.is_mass(a.response) != other.model.family.is_mass(b.response)
        ).any():
            fault = "give a probability mass and a density. Compare families of one kind"
        else:
            continue
        raise InputError(f"{first_name!r} and {name!r} {fault}.")


def _same_outcomes(first: Design, second: Design) -> bool:
    a, b = first.response, second.response
    if not (np.array_equal(a.trials, b.trials) and np.array_equal(a.copies, b.copies)):
        return False
    if not (first.levels or second.levels):
        return np.array_equal(a.y, b.y)
    # The codes of levels are arbitrary, so they need only part the rows in the same way.
    same_columns = first.formula.response.columns == second.formula.response.columns
    return same_columns and np.array_equal(pd.factorize(a.y)[0], pd.factorize(b.y)[0])


def _different_rows(first: Design, second: Design) -> str | None:
    a, b, y = first.frame, second.frame, first.response.y
    if len(a) != len(b):
        return f"{len(a):,} and {len(b):,} of them"
    # A saved fit holds an unusual index as text.
    if not a.index.equals(b.index) and list(map(str, a.index)) != list(map(str, b.index)):
        return "their indexes differ"
    if np.array_equal(y, second.response.y) and len(np.unique(y)) > max(len(y) / 2, 2):
        return None  # so varied a response identifies the rows
    for name in a.columns.intersection(b.columns):
        if a[name].dtype == b[name].dtype == float and not a[name].equals(b[name]):
            u, v = a[name].to_numpy(), b[name].to_numpy()
            if not (_follows(u, v) or _follows(v, u)):
                return f"column {name!r} differs (if only its meaning does, rename it)"
    return None


def _follows(first: Array, second: Array) -> bool:
    """Whether `second` looks like a function of `first`.

    In the order of `first`, its ranks then travel about n for each time that it turns, and those
    of other rows travel n^2 / 3.
    """
    order, ranks = np.argsort(first, kind="stable"), stats.rankdata(second)
    steps, tied = np.abs(np.diff(ranks[order])), np.diff(first[order]) == 0
    by_chance = 2 * np.sort(ranks) @ np.linspace(-1, 1, len(ranks)) * (1 - 1 / len(ranks))
    return not steps[tied].any() and bool(steps.sum() <= max(by_chance / 2, 2 * np.ptp(ranks)))


def ranking(scores: Mapping[Any, Any], copies: Array) -> pd.DataFrame:
    """Of ELPDs or of DICs, the best first."""
    if isinstance(next(iter(scores.values())), DIC):
        table = pd.DataFrame([vars(s) for s in scores.values()], index=list(scores)).sort_values(
            "dic"
        )
        return table.assign(dic_diff=table["dic"] - table["dic"].iloc[0])
    order = sorted(scores, key=lambda name: -scores[name].elpd)
    best, rows = scores[order[0]], []
    for s in (scores[name] for name in order):
        # Rows that either fit scored together have no differences of their own.
        unit = linked([s._unit, best._unit], len(copies))
        difference = s.elpd_i.to_numpy() - best.elpd_i.to_numpy()
        rows.append((s.elpd, s.se, s.p, *total_and_error(difference, copies, unit)))
    return pd.DataFrame(rows, index=order, columns=["elpd", "se", "p", "elpd_diff", "se_diff"])

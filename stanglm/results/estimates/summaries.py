"""Summaries of draws."""

import contextlib
import numbers
from typing import Any

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

from stanglm.common.arrays import Array
from stanglm.common.progress import blocks
from stanglm.engines.diagnostics import convergence, mcse_of_mean
from stanglm.errors import InputError, listing
from stanglm.model.statement import Model
from stanglm.results.estimates.tails import orders_of_parameters
from stanglm.results.posterior import Posterior

ESTIMATES = ["mean", "median", "sd", "lower", "upper"]
FAR = 8  # sds from the mean, where only a heavy tail puts a draw


def require_mass(prob: object) -> None:
    if not isinstance(prob, numbers.Real) or not 0 < float(prob) < 1:
        raise InputError(f"prob must lie between 0 and 1, as 0.95 does, not {prob!r}.")


def estimates(draws: Array, prob: float, orders: Array | float = np.inf) -> Array:
    """The columns of ESTIMATES, for each row of (quantities, draws).

    `orders` are those of `Tails`. A moment that does not exist is NaN.
    """
    require_mass(prob)
    ordered, last = np.array(draws, dtype=float, order="C"), draws.shape[1] - 1
    ordered.sort(axis=1)  # several times faster than numpy.quantile
    ranks = last * np.array([0.5, (1 - prob) / 2, (1 + prob) / 2])
    below, above = ordered[:, np.floor(ranks).astype(int)], ordered[:, np.ceil(ranks).astype(int)]
    with np.errstate(invalid="ignore", over="ignore"):
        median, lower, upper = np.where(
            below == above, below, below + ranks % 1 * (above - below)
        ).T
        mean = ordered.mean(axis=1)
        ordered -= mean[:, None]
        sd = np.sqrt(np.einsum("ij,ij->i", ordered, ordered) / last)
    mean, sd = np.where(orders > 1, mean, np.nan), np.where(orders > 2, sd, np.nan)
    return np.column_stack([mean, median, sd, lower, upper])


def estimates_table(
    draws: Array,
    prob: float,
    index: pd.Index,
    orders: Array | float = np.inf,
    threshold: float | None = None,
) -> pd.DataFrame:
    """With a `threshold`, `p_increase` is the share of draws above it."""
    orders, found = np.broadcast_to(orders, len(draws)), np.empty((len(draws), len(ESTIMATES)))
    for span in blocks(*draws.shape):
        found[span] = estimates(draws[span], prob, orders[span])
    table = pd.DataFrame(found, index=index, columns=ESTIMATES)
    if threshold is None:
        return table
    if not isinstance(threshold, numbers.Real) or np.isnan(threshold):
        raise InputError(f"threshold must be one number, not {threshold!r}.")
    return table.assign(p_increase=(draws > threshold).mean(axis=1))


def summarize(draws: Any, prob: float = 0.95, threshold: float = 0) -> Any:
    """Estimates of any function of the draws, and `p_increase`, its chance to exceed `threshold`.

    A Series gives a Series, and a DataFrame a row for each of its columns. Where the draws have so
    heavy a tail that their mean or sd would change wildly with the seed, that is NaN.
    """
    remedy = "Give a Series or a DataFrame with a row for each draw, as from means_draws()."
    try:
        table = pd.DataFrame(draws)
        values = table.to_numpy(dtype=float, na_value=np.nan).T
    except (TypeError, ValueError) as error:
        raise InputError(f"summarize() cannot use these as draws ({error}). {remedy}") from None
    if len(table) < 2 or list(table.columns[: len(ESTIMATES)]) == ESTIMATES:
        raise InputError(f"summarize() needs draws, and not estimates. {remedy}")
    if len(table) < 20 < table.shape[1] // 5:
        raise InputError(f"These look like (chains, draws). Flatten them first. {remedy}")
    if np.isnan(values).any():
        raise InputError(
            f"The draws of {listing(table.columns[np.isnan(values).any(axis=1)])} have missing "
            "values. pandas makes those where the labels of two tables do not match, and for 0 / 0."
        )
    found = estimates_table(values, prob, table.columns, _orders_seen(values), threshold)
    found.attrs = getattr(draws, "attrs", {})
    return found.iloc[0].rename(getattr(draws, "name", None)) if np.ndim(draws) == 1 else found


@np.errstate(all="ignore")
def _orders_seen(draws: Array) -> Array:
    """From the Pareto shape k of the tails. Past 0.7, a mean converges too slowly to be of use."""
    orders = np.full(len(draws), np.inf)
    for i, own in enumerate(draws if draws.shape[1] >= 400 else ()):
        if not np.abs(own - own.mean()).max() <= FAR * own.std():
            with contextlib.suppress(ValueError):  # a tail of ties has no shape
                k = array_stats.pareto_khat(own[None])
                orders[i] = 0 if k > 0.7 else 2 if k > 0.5 else np.inf
    return orders


def summary(
    posterior: Posterior, main: pd.DataFrame, prob: float, exponentiate: bool, group_effects: bool
) -> pd.DataFrame:
    """`main` is the convergence table of the parameters before the group effects."""
    require_mass(prob)
    names, model = pd.Index(posterior.names(group_effects), name="parameter"), posterior.model
    ratios = ratio_places(model) if exponentiate else np.empty(0)
    tables, orders = [], orders_of_parameters(model, exponentiate)
    for span in blocks(len(names), len(posterior.flat)):
        draws = np.moveaxis(posterior.values[:, :, span], 2, 0).copy()
        place = np.arange(span.start, span.stop)
        increase = (draws > 0).mean(axis=(1, 2))
        if exponentiate:
            on_link_scale = np.isin(place, ratios)
            with np.errstate(over="ignore"):
                draws[on_link_scale] = np.exp(draws[on_link_scale])
        table = estimates_table(draws.reshape(len(draws), -1), prob, names[span], orders[span])
        mcse = np.where(orders[span] > 2, mcse_of_mean(draws), np.nan)
        tables.append(table.assign(p_increase=increase, mcse_mean=mcse))
    rest = convergence(posterior.values, names.tolist(), np.arange(len(main), len(names)))
    return pd.concat(tables).join(pd.concat([main, rest]))


def ratio_places(model: Model) -> Array:
    """Those of the parameters whose exponential is a ratio."""
    if not (link := model.family.link).has_ratios:
        raise InputError(
            f"Under the {link.name} link, exp of a coefficient is no odds, rate or hazard "
            'ratio. For a ratio of means, use effects(name, contrast="ratio").'
        )
    of_groups = [name for term in model.groups for name in term.names.effects]
    return np.asarray(np.r_[: model.n_slopes, model.layout.places(of_groups)])


def draws_table(posterior: Posterior, group_effects: bool) -> pd.DataFrame:
    names = posterior.names(group_effects)
    return pd.DataFrame(posterior.flat[:, : len(names)], posterior.draw_index, names, copy=True)


def prior_table(posterior: Posterior) -> pd.DataFrame:
    rows = posterior.model.prior_rows
    table = pd.DataFrame(rows).set_index("parameter").drop(columns="numbers")
    return table.join(pd.DataFrame([row.numbers for row in rows], index=table.index))

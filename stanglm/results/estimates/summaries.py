"""Summaries of draws."""

import numbers

import numpy as np
import pandas as pd

from stanglm.common.arrays import Array
from stanglm.common.progress import blocks
from stanglm.engines.diagnostics import convergence, mcse_of_mean
from stanglm.errors import InputError
from stanglm.results.estimates.tails import orders_of_parameters
from stanglm.results.posterior import Posterior

ESTIMATES = ["mean", "median", "sd", "lower", "upper"]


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
    draws: Array, prob: float, index: pd.Index, orders: Array | float = np.inf
) -> pd.DataFrame:
    return pd.DataFrame(estimates(draws, prob, orders), index=index, columns=ESTIMATES)


def summary(
    posterior: Posterior, main: pd.DataFrame, prob: float, exponentiate: bool, group_effects: bool
) -> pd.DataFrame:
    """`main` is the convergence table of the parameters before the group effects."""
    require_mass(prob)
    names, model = pd.Index(posterior.names(group_effects), name="parameter"), posterior.model
    if exponentiate and not (link := model.family.link).has_ratios:
        raise InputError(
            f"Under the {link.name} link, exp of a coefficient is no odds, rate or hazard "
            'ratio. For a ratio of means, use effects(name, contrast="ratio").'
        )
    tables, orders = [], orders_of_parameters(model, exponentiate)
    of_groups = [name for term in model.groups for name in term.names.effects]
    ratios = np.r_[: model.n_slopes, model.layout.places(of_groups)]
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


def draws_table(posterior: Posterior, group_effects: bool) -> pd.DataFrame:
    names = posterior.names(group_effects)
    index = pd.MultiIndex.from_product(
        map(range, posterior.values.shape[:2]), names=["chain", "draw"]
    )
    return pd.DataFrame(posterior.flat[:, : len(names)], index=index, columns=names, copy=True)


def prior_table(posterior: Posterior) -> pd.DataFrame:
    rows = posterior.model.prior_rows
    table = pd.DataFrame(rows).set_index("parameter").drop(columns="numbers")
    return table.join(pd.DataFrame([row.numbers for row in rows], index=table.index))

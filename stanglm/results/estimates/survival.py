"""The chance of lasting beyond a time, averaged over rows within each draw."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from stanglm.common.arrays import Array
from stanglm.errors import InputError, listing
from stanglm.families.censored import Censored
from stanglm.families.family import Eta, Family
from stanglm.formula.cleaning import as_numbers
from stanglm.formula.frames import as_frame
from stanglm.formula.observations import Response
from stanglm.results.estimates.averaging import population
from stanglm.results.estimates.effects import by_column, clean_values, predictor_column
from stanglm.results.estimates.prediction import rows_by_draws
from stanglm.results.estimates.quantities import Quantity
from stanglm.results.estimates.summaries import estimates_table, require_mass
from stanglm.results.estimates.treatment import Treatment
from stanglm.results.posterior import Posterior


def survival(
    posterior: Posterior,
    times: object,
    at: Mapping[str, object] | None,
    by: str | None,
    data: object,
    prob: float,
) -> pd.DataFrame:
    require_mass(prob)
    quantity, by = _lasting(posterior.model.family, times), by_column(posterior, by)
    if not isinstance(at := at or {}, Mapping):
        raise InputError('at must give values by column, as in at={"arm": ["a", "b"]}.')
    settings = {}
    for key, values in at.items():
        name = predictor_column(posterior, key)
        settings[name] = clean_values(posterior.design, name, np.array(values, object, ndmin=1))
    if data is not None:  # it need not have the columns that are set
        data = as_frame(data).assign(**{n: v[0] for n, v in settings.items() if n != by})
    treatment = Treatment.of_several(posterior, quantity.growth, settings, by)
    rows = population(posterior, treatment, quantity, by, data, own_values=True)
    count, size = math.prod(map(len, settings.values())), len(rows.levels)
    total = rows_by_draws(count * size, posterior, quantity.width, fill=0)
    for part, chosen in zip(
        np.split(total, count), np.ndindex(*map(len, settings.values())), strict=True
    ):
        columns = zip(settings.items(), chosen, strict=True)
        frame = rows.frame.assign(**{n: v.take([i] * len(rows.frame)) for (n, v), i in columns})
        rows.add_means(treatment.encode(frame), part)
    levels = [pd.Index(list(values), name=name) for name, values in settings.items()]
    levels += [pd.Index(rows.levels, name=by)] * (by is not None)
    index: Any = (
        pd.MultiIndex.from_product([*levels, quantity.labels]) if levels else quantity.labels
    )
    table = estimates_table(total.reshape(len(index), -1), prob, index)
    table.attrs["groups"] = str(treatment)
    return table


def _lasting(family: Family, times: object) -> Quantity:
    base = family.base if isinstance(family, Censored) else family
    if "event" not in base.takes:
        raise InputError(
            f'survival() is for times, under family="weibull", "lognormal" or "gamma", and this '
            f"fit's is {family.name!r}."
        )
    grid = as_numbers("times", pd.Series(np.ravel(np.array(times, dtype=object))))
    if not len(grid) or not (np.isfinite(grid) & (grid >= 0)).all():
        raise InputError(f"times must be finite numbers, zero or more, not {listing(grid)}.")

    @np.errstate(all="ignore")
    def chances(eta: Eta) -> list[Array]:
        return [np.exp(base.log_tails(Response.of(np.array([t])), eta)[1]) for t in grid]

    return Quantity(
        dict.fromkeys(base.parameters, "bounded"), chances, labels=pd.Index(grid, name="time")
    )

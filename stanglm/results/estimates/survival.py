"""The chance of lasting beyond a time, averaged over rows within each draw."""

from dataclasses import replace

import numpy as np
import pandas as pd

from stanglm.common.arrays import Array
from stanglm.errors import InputError, listing
from stanglm.families.censored import Censored
from stanglm.families.family import Eta, Family
from stanglm.formula.cleaning import as_numbers
from stanglm.formula.observations import Response
from stanglm.results.estimates.means import Averages, means
from stanglm.results.estimates.quantities import Quantity
from stanglm.results.estimates.question import Question


def survival(question: Question, times: object, at: object) -> Averages:
    return means(replace(question, quantity=_lasting(question.posterior.model.family, times)), at)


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

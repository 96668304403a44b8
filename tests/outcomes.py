"""Tables for every kind of outcome, and its law at a fit's draws."""

import numpy as np
import pandas as pd
import pytest

from validation.laws import OUTCOMES

every_outcome = pytest.mark.parametrize("outcome", OUTCOMES.values(), ids=list(OUTCOMES))
TRUE = {"zero": 0.3, "dispersion": 0.3, "sigma": 0.7, "shape": 1.5, "df": 5}


def table_for(outcome, count=150, group_sd=0.0, seed=0, square=0.0):
    """With predictors x and f, an exposure t, weights w, and groups g."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(1, 1, count).round(1), "f": rng.choice(["p", "q"], count)})
    data = data.assign(g=rng.integers(8, size=count), t=rng.integers(1, 3, count))
    effects = group_sd * rng.normal(size=(3, 8))[:, data.g]
    eta = -0.3 + 0.5 * data.x - 0.3 * (data.f == "q") + np.log(data.t) + square * (data.x - 1) ** 2
    eta = eta.to_numpy()
    values = TRUE | {"cuts": [-1, 0.3, 1.2] if outcome.family == "ordinal" else [-1.5, 2]}
    if outcome.family == "categorical":
        values["others"], eta = [eta + effects[1], eta - data.x.to_numpy() + 1 + effects[2]], 0
    drawn = outcome.draw(rng, count, eta + effects[0], **values)
    return data.join(drawn).assign(w=rng.integers(1, 4, count))


def formulas_for(outcome, mean, further=None):
    return [f"y ~ {mean}", *(f"{name} ~ {further}" for name in outcome.parameters if further)]

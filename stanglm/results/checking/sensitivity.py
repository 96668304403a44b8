"""How far each parameter moves as the prior, or the likelihood, is raised to a power.

It is ArviZ's power-scaling (Kallioinen and others 2023).
"""

import contextlib

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from scipy import special

from stanglm.common.arrays import Array
from stanglm.common.progress import tracked_blocks
from stanglm.model.prior_density import log_priors
from stanglm.results.estimates.predictor import Predictor
from stanglm.results.posterior import Posterior

POWERS = 0.99, 1.01
NOTABLE = 0.05


def sensitivity(posterior: Posterior) -> pd.DataFrame:
    posterior.require_data("sensitivity()")
    posterior.require_rows("sensitivity()")
    posterior.require_draws("sensitivity()")
    model, names = posterior.model, posterior.names(group_effects=False)
    log_prior = log_priors(model, posterior.flat).sum(axis=1)
    log_likelihood = Predictor(model, posterior.flat).total_log_likelihood(model.observations)
    weights = [[_weights(part, power) for power in POWERS] for part in (log_prior, log_likelihood)]
    found = np.empty((len(names), 2))
    for span in tracked_blocks(len(names), 100 * len(posterior.flat), "Scaling"):
        for j in range(span.start, span.stop):
            draws = posterior.flat[None, :, j]
            found[j] = [array_stats.power_scale_sense(draws, a, b, *POWERS) for a, b in weights]
    prior, likelihood = found.T >= NOTABLE
    diagnosis = np.select(
        [prior & likelihood, prior],
        ["possible prior-data conflict", "strong prior, weak likelihood"],
        "ok",
    )
    table = pd.DataFrame(found, pd.Index(names, name="parameter"), ["prior", "likelihood"])
    return table.assign(diagnosis=diagnosis)


def _weights(log_density: Array, power: float) -> Array:
    centred = log_density - log_density.mean()  # ArviZ exponentiates it as it is
    log_weights = (power - 1) * centred
    if np.ptp(centred):  # a flat prior has nothing to smooth, and ties have no tail
        with contextlib.suppress(ValueError), np.errstate(all="ignore"):
            log_weights = array_stats.power_scale_lw(centred, alpha=power)
    return np.asarray(special.softmax(log_weights)[None])

"""Predictive checks: statistics of the data beside those of data simulated from the fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from stanglm import limits
from stanglm.common.arrays import Array
from stanglm.common.progress import tracked_blocks
from stanglm.common.settings import generator
from stanglm.families.binomial import Binomial
from stanglm.formula.observations import Response
from stanglm.formula.parsing import MEAN
from stanglm.results.checking.kaplan_meier import recorder
from stanglm.results.checking.probes import probes_for, residuals
from stanglm.results.checking.statistics import statistics_for
from stanglm.results.estimates.predictor import ALL, Predictor
from stanglm.results.estimates.summaries import estimates_table, require_mass
from stanglm.results.estimates.tails import orders_of_outcomes
from stanglm.results.posterior import Posterior

SIMULATED_CELLS = 100_000_000  # large data get fewer replicates, but never under 100
IN_UNITS = ["sd", "minimum", "maximum"]  # of the outcome, whose tails they share


@dataclass(frozen=True)
class Replicates:
    """(statistics, replicates). One that uses residuals varies by draw for the real data too."""

    names: list[str]
    observed: Array
    replicated: Array
    orders: Array  # at which the moments of the replicated stop
    frequencies: Array  # of each bin of the outcome, (the observed and each replicate, bins)

    @np.errstate(all="ignore")  # a vague prior alone can overflow
    def table(self, prob: float) -> pd.DataFrame:
        require_mass(prob)
        index = pd.Index(self.names, name="statistic")
        table = estimates_table(self.replicated, prob, index, self.orders)
        table.insert(0, "observed", pd.DataFrame(self.observed, index).median(axis=1))
        tied = np.isclose(self.replicated, self.observed, rtol=1e-12, atol=0)
        side = np.where(tied, 0, np.sign(self.replicated - self.observed))
        return table.assign(p_value=(1 + pd.DataFrame(side, index).mean(axis=1)) / 2)


@np.errstate(all="ignore")
def replicate(posterior: Posterior, seed: int, edges: Sequence[float] = ()) -> Replicates:
    """With the frequencies of the outcomes between these `edges`."""
    posterior.require_rows("check()")
    model, rows, rng = posterior.model, _units(posterior), generator(seed, "check")
    family, width = model.family, len(rows) * max(len(model.family.levels), 1)
    values = posterior.thinned(int(np.clip(SIMULATED_CELLS // width, 100, 2000))).flat
    statistics, probes = statistics_for(posterior, rows), probes_for(posterior, rows)
    predictor, record = Predictor(model, values), recorder(posterior, rows)
    found, scores, frequencies = [], [], [np.histogram(rows.y, edges or 1)[0]]
    for span in tracked_blocks(len(values), width, "Simulating"):
        coefficients = model.layout.of(values[span], model.columns[MEAN]).coefficients
        eta = [e[:, rows.pattern] if e.shape[1] > 1 else e for e in predictor.eta(ALL, span)]
        eta[0] = np.broadcast_to(eta[0], (len(coefficients), len(rows)))
        outcomes = (
            replace(rows, y=np.broadcast_to(rows.y, eta[0].shape)),
            record(family.simulate(rng, eta, rows.trials), rng),
        )
        parts = residuals(posterior, outcomes, eta)
        pair = [statistics(y, r[0], coefficients) for y, r in zip(outcomes, parts, strict=True)]
        found.append([list(each.values()) for each in pair])
        scores.append([[probe.scores(each) for each in parts] for probe in probes])
        frequencies += [np.histogram(y, edges)[0] for y in outcomes[1].y if edges]
    names = list(pair[0])
    both: Array = np.concatenate(found, axis=2)
    for i, probe in enumerate(probes):
        # One statistic for all columns, so that false alarms do not grow with their number.
        z = np.concatenate([block[i] for block in scores], axis=2)
        names.append(f"{probe.name} (most in {probe.columns[np.median(z[0], axis=1).argmax()]})")
        both = np.concatenate([both, z.max(axis=1, keepdims=True)], axis=1)
    orders = np.where(np.isin(names, IN_UNITS), family.moments(eta), np.inf)
    if posterior.prior_only:  # otherwise the data bound their own rows
        orders[np.isin(names, IN_UNITS)] = orders_of_outcomes(model, model.terms, {}).min()
    return Replicates(names, both[0], both[1], orders, np.array(frequencies))


def _units(posterior: Posterior) -> Response:
    """One row for each observation, but binary ones with the same predictors pooled."""
    rows, size = posterior.design.response, posterior.model.n_patterns
    if isinstance(posterior.model.family, Binomial) and (rows.trials == 1).all():
        return Response.of(rows.totals(rows.y, size), rows.totals(rows.trials, size))
    limits.require_within(
        limits.ARRAY_CELLS // 20,
        rows.copies.sum(),
        "The number of rows to simulate",
        "Check a sample.",
    )
    return rows.repeated()

"""Whether two sets of draws could come from one posterior."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from stanglm.common.arrays import Array
from stanglm.common.progress import tracked_blocks
from stanglm.engines.diagnostics import Diagnostics, mcse_of_mean
from stanglm.results.posterior import Posterior

QUANTILES = {"5%": 0.05, "25%": 0.25, "median": 0.5, "75%": 0.75, "95%": 0.95}
STATISTICS = ["mean", "sd", *QUANTILES]
# Far tails leave an sd, and then a mean, without a valid error. Quartiles stand in for them.
USUAL = np.isin(STATISTICS, ["mean", "sd", "5%", "95%"])
ROBUST = np.isin(STATISTICS, list(QUANTILES))
KURTOSIS_LIMIT = 12  # an exponential has 9
FAMILY_WISE = 0.01
PRECISION, EFFECT_PRECISION = 0.05, 0.1  # the most joint error of a mean, in posterior sds
UNMIXED_R_HAT = 1.05
WINDOW = 0.02  # of probability on each side of a quantile, over which its density is measured


@dataclass(frozen=True)
class Measured:
    """The STATISTICS of one run's parameters, and their Monte Carlo errors."""

    names: list[str]
    value: Array
    mcse: Array
    heavy_tailed: Array
    allowed: Array  # joint error of each mean, in sds
    diagnostics: Diagnostics

    @property
    def imprecision(self) -> Array:
        """The share of the allowed joint variance that this run uses up, by parameter."""
        with np.errstate(all="ignore"):
            return np.nan_to_num(
                (self.mcse[:, 0] / self.value[:, 1] / self.allowed) ** 2, nan=np.inf
            )


def measure(posterior: Posterior, diagnostics: Diagnostics, names: list[str]) -> Measured:
    """For the parameters in the order of `names`."""
    layout = posterior.model.layout
    order = layout.places(names)
    value, mcse = np.empty((2, len(names), len(STATISTICS)))
    heavy_tailed = np.empty(len(names), dtype=bool)
    for span in tracked_blocks(len(names), len(posterior.flat), "Comparing"):
        draws = np.ascontiguousarray(np.moveaxis(posterior.values[:, :, order[span]], 2, 0))
        mean, sd = draws.mean(axis=(1, 2)), draws.std(axis=(1, 2))
        value[span, 0], mcse[span, 0] = mean, mcse_of_mean(draws)
        # The squares have their own autocorrelation: under NUTS far more than the draws have.
        squares = ((draws - mean[:, None, None]) / (sd[:, None, None] + 1e-300)) ** 2
        value[span, 1], mcse[span, 1] = sd, sd * mcse_of_mean(squares) / 2
        heavy_tailed[span] = np.square(squares).mean(axis=(1, 2)) > KURTOSIS_LIMIT
        for column, p in enumerate(QUANTILES.values(), start=2):
            below, quantile, above = np.quantile(draws, [p - WINDOW, p, p + WINDOW], axis=(1, 2))
            share_error = mcse_of_mean(1.0 * (draws <= quantile[:, None, None]))
            value[span, column] = quantile
            mcse[span, column] = share_error * (above - below) / (2 * WINDOW)
    allowed = np.where(order < layout.n_main, PRECISION, EFFECT_PRECISION)
    return Measured(names, value, mcse, heavy_tailed, allowed, diagnostics)


def judge(runs: Mapping[str, Measured]) -> tuple[str, str, pd.DataFrame]:
    """The verdict on all runs against the first, its reason and the comparisons."""
    (first, reference), *others = runs.items()
    table = pd.DataFrame(
        np.vstack(
            [
                np.column_stack(
                    [
                        reference.value.ravel(),
                        run.value.ravel(),
                        np.hypot(reference.mcse, run.mcse).ravel(),
                    ]
                )
                for _, run in others
            ]
        ),
        index=pd.MultiIndex.from_product(
            [[name for name, _ in others], reference.names, STATISTICS],
            names=["method", "parameter", "statistic"],
        ),
        columns=["reference", "value", "mcse"],
    )
    heavy = [reference.heavy_tailed | run.heavy_tailed for _, run in others]
    table = table[np.where(np.concatenate(heavy)[:, None], ROBUST, USUAL).ravel()].copy()
    table["z"] = (table["value"] - table["reference"]) / table["mcse"]
    limit, size = -special.ndtri(FAMILY_WISE / 2 / len(table)), table["z"].abs().fillna(0)
    method, parameter, statistic = size.idxmax()
    # Chains that are far from mixing have no valid errors, so they cannot show a difference.
    mixed = [name for name, run in runs.items() if run.diagnostics.max_r_hat <= UNMIXED_R_HAT]
    significant = first in mixed and any(size[name].max() > limit for name in mixed[1:])
    largest = (
        f"The largest of {len(table):,} differences is {size.max():.1f} Monte Carlo errors, "
        f"between {first} and {method} in the {statistic} of {parameter!r}; the limit at a "
        f"family-wise 1% is {limit:.1f}."
    )
    troubles = [
        f"The {name} run has not converged. {run.diagnostics.problems[0]}"
        for name, run in runs.items()
        if not run.diagnostics.ok
    ]
    if significant:
        return "disagree", " ".join([largest, *troubles]), table
    for name, run in others:
        joint = reference.imprecision + run.imprecision
        if joint.max() > 1:
            worst = int(joint.argmax())
            noisier = first if reference.imprecision[worst] > run.imprecision[worst] else name
            troubles.append(
                f"The joint Monte Carlo error of the mean of {reference.names[worst]!r} is "
                f"{np.sqrt(joint[worst]) * run.allowed[worst]:.3f} sd, above {run.allowed[worst]}. "
                f"Give the {noisier} fit more draws."
            )
    return ("inconclusive" if troubles else "agree"), " ".join([*troubles[:2], largest]), table

"""The cross-check: one posterior by unrelated samplers, compared within Monte Carlo error."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
import pandas as pd

from stanglm import limits
from stanglm.common.settings import METHODS, Settings, generator
from stanglm.common.views import View, Viewed
from stanglm.engines.numpy.schemes import SLICE_CALLS, seconds_per_call
from stanglm.engines.sampling import prepare, sample
from stanglm.errors import InputError, listing, require_choice
from stanglm.precondition.mixture import Mixture
from stanglm.results.checking.agreement import UNMIXED_R_HAT, Measured, judge, measure
from stanglm.results.posterior import Fitted, Names, posteriors_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FIRST_DRAWS = {"nuts": 1000, "mh": 1000, "gibbs": 500}  # each about 1,500 effective draws
LONGEST = 8  # times the first run
GIBBS_SECONDS = 0.008  # the most that a sweep may cost for Gibbs to be among the defaults

Fit = TypeVar("Fit", bound=Fitted)


@dataclass(frozen=True, repr=False)
class CrossCheck(Viewed, Generic[Fit]):
    """`verdict` is "agree", "disagree" or "inconclusive", and `reason` says why.

    `fits` is by method. `table` has every comparison with the first of them: `reference, value,
    mcse, z`, by method, parameter and statistic.
    """

    verdict: str
    reason: str
    table: pd.DataFrame
    fits: dict[str, Fit]

    @property
    def speed(self) -> pd.DataFrame:
        """The fewest effective draws of any parameter, and how fast each sampler made them."""
        rows = [
            (s.diagnostics.min_ess, s.diagnostics.max_r_hat, s.seconds)
            for s in (fit._sampled for fit in self.fits.values())
        ]
        table = pd.DataFrame(rows, index=list(self.fits), columns=["ess", "r_hat", "seconds"])
        return table.assign(ess_per_second=table["ess"] / table["seconds"])

    def plot(self, parameters: Names = None, *, ax: Any = None) -> "Figure":
        """Each sampler's densities, overlaid."""
        from stanglm.results.plots import distribution_plots

        posteriors = posteriors_of(self.fits)
        return distribution_plots.densities(
            distribution_plots.chosen(next(iter(posteriors.values())), parameters, "posterior"),
            posteriors,
            ax,
        )

    def _view(self) -> View:
        speed = self.speed.map("{:,.2f}".format)
        whole = self.speed[["ess", "ess_per_second"]].map("{:,.0f}".format)
        return View({"Cross-check": self.verdict}, speed.assign(**whole), [self.reason])


def crosscheck(fit_a: Fit, fit_b: Fit) -> CrossCheck[Fit]:
    """Test whether two fits with the same parameters have the same posterior."""
    a, b = (p.model.layout.names for p in posteriors_of({"a": fit_a, "b": fit_b}).values())
    if odd := sorted(set(a) ^ set(b)):
        raise InputError(
            f"The fits must have the same parameters, but only one has {listing(odd)}."
        )
    return _conclude([(fit, _measure(fit, a)) for fit in (fit_a, fit_b)])


def check_against(fit: Fit, methods: Names, seed: int) -> CrossCheck[Fit]:
    fit._posterior.require_rows("crosscheck()")
    model, own = fit._posterior.model, fit._sampled.settings
    if methods is None:
        cheap = SLICE_CALLS * model.layout.n_main * seconds_per_call(model, 4) < GIBBS_SECONDS
        methods = [m for m in METHODS if m != own.method and (m != "gibbs" or cheap)]
    methods = list(np.ravel(methods).tolist())
    for method in methods or [""]:
        require_choice("methods", method, METHODS)
    rng = generator(seed, "crosscheck")
    # From starts of its own, in case the fit missed a mode.
    mixture = prepare(model, rng, own.progress)
    runs = [(fit, _measure(fit, model.layout.names))]
    for method in dict.fromkeys(methods):
        settings = replace(
            own,
            method=method,
            chains=4,
            warmup=None,
            exact=True,
            draws=FIRST_DRAWS[method],
            seed=int(rng.integers(2**31)),
        )
        runs.append(_precise_run(*runs[0], mixture, settings))
    return _conclude(runs)


def _precise_run(
    fit: Fit, reference: Measured, mixture: Mixture, settings: Settings
) -> tuple[Fit, Measured]:
    """Lengthens a run by its precision, never by the differences, so the test keeps its level."""
    longest = min(LONGEST * settings.draws, limits.ARRAY_CELLS // (4 * (mixture.size + 7)))
    # Aim for enough power even beside a precise reference, and stop trying beside a hopeless one.
    room = (1 - reference.imprecision).clip(0.1, 0.5)
    while True:
        sampled = sample(mixture, settings)
        other = type(fit)(replace(fit._posterior, values=sampled.run.values), sampled, fit._notes)
        measured = _measure(other, reference.names)
        excess = float((measured.imprecision / room).max())
        is_stuck = sampled.run.divergences or sampled.diagnostics.max_r_hat > UNMIXED_R_HAT
        hopeless = is_stuck or excess * settings.draws > longest
        if (excess <= 1 and sampled.diagnostics.ok) or hopeless or settings.draws >= longest:
            return other, measured
        settings = replace(
            settings, draws=min(longest, math.ceil(settings.draws * max(2, 1.5 * excess)))
        )


def _measure(fit: Fit, names: list[str]) -> Measured:
    return measure(fit._posterior, fit._sampled.diagnostics, names)


def _conclude(runs: list[tuple[Fit, Measured]]) -> CrossCheck[Fit]:
    fits, measured = {}, {}
    for fit, figures in runs:
        method = fit._sampled.settings.method
        label = f"{method} (2)" if method in fits else method
        fits[label], measured[label] = fit, figures
    return CrossCheck(*judge(measured), fits)

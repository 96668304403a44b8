"""The fit that `fit_glm` returns. Each method hands over to the module that owns its subject."""

import os
from collections.abc import Mapping
from concurrent.futures import Executor
from functools import partial
from typing import Any

import pandas as pd

from stanglm.common.views import View, Viewed
from stanglm.engines.diagnostics import Diagnostics
from stanglm.engines.runs import Program
from stanglm.engines.sampling import refit
from stanglm.errors import require_choice, require_flags
from stanglm.fit_plots import Plots
from stanglm.results.checking import checks, criteria, kfold
from stanglm.results.checking.cross_check import CrossCheck, check_against
from stanglm.results.checking.residuals import residuals
from stanglm.results.checking.sensitivity import sensitivity
from stanglm.results.estimates import report, summaries
from stanglm.results.estimates.as_prior import FittedPrior, as_prior
from stanglm.results.posterior import Names, posteriors_of


class GLMFit(Plots, Viewed):
    """Draws from a model's posterior, made by `fit_glm` or opened by `load`.

    Estimates are `mean, median, sd, lower, upper`, with an equal-tailed interval of mass `prob`.
    A mean or sd that does not exist is NaN.
    Where `seed` is None, randomness derives from the fit's seed, so a call repeats.
    """

    @property
    def n_obs(self) -> int:
        """The number of rows used."""
        return self._posterior.design.n_rows

    @property
    def program(self) -> Program | None:
        """The Stan program's `name`, `version` and `code`, or None for a NumPy sampler."""
        return self._sampled.run.program

    @property
    def diagnostics(self) -> Diagnostics:
        """`ok`, `problems`, `divergences`, `max_r_hat`, `min_ess`, `saturated`, `min_bfmi` and
        `folding_error`."""
        return self._sampled.diagnostics

    def summary(
        self, prob: float = 0.95, exponentiate: bool = False, group_effects: bool = False
    ) -> pd.DataFrame:
        """Estimates and diagnostics by parameter. `exponentiate` gives ratios, as of odds.

        After the estimates come `p_increase, mcse_mean, ess_bulk, ess_tail, r_hat`.
        """
        require_flags(exponentiate=exponentiate, group_effects=group_effects)
        return summaries.summary(
            self._posterior, self.diagnostics.table, prob, exponentiate, group_effects
        )

    def draws(self, group_effects: bool = False) -> pd.DataFrame:
        """A column for each parameter, indexed by chain and draw."""
        require_flags(group_effects=group_effects)
        return summaries.draws_table(self._posterior, group_effects)

    def prior_summary(self) -> pd.DataFrame:
        """Each parameter's `prior`, what it `applies_to`, its `source`, and its numbers."""
        return summaries.prior_table(self._posterior)

    def crosscheck(self, methods: Names = None, seed: int | None = None) -> "CrossCheck[GLMFit]":
        """Sample the model again with other methods, and test whether they agree with this fit."""
        return check_against(self, methods, self._seed(seed))

    def loo(self) -> criteria.LOO:
        """Leave-one-out cross-validation by Pareto-smoothed importance sampling."""
        return criteria.loo(self._posterior)

    def kfold(
        self,
        k: int = 10,
        by: str | None = None,
        executor: Executor | None = None,
        seed: int | None = None,
    ) -> criteria.ELPD:
        """Cross-validation by k refits, holding out rows or whole groups of column `by`."""
        again = partial(refit, self._sampled.settings)
        return kfold.kfold(self._posterior, again, k, by, executor, self._seed(seed))

    def dic(self) -> criteria.DIC:
        """The deviance information criterion."""
        return criteria.dic(self._posterior)

    def r2(self, prob: float = 0.95) -> "pd.Series[float]":
        """Estimates of Bayesian R squared."""
        return criteria.r2(self._posterior, prob)

    def check(self, prob: float = 0.95) -> pd.DataFrame:
        """Predictive checks. A `p_value` near 0 or 1 marks something that the model misses."""
        return checks.replicate(self._posterior, self.seed).table(prob)

    def residuals(self, seed: int | None = None) -> "pd.Series[float]":
        """Leave-one-out randomised quantile residuals: standard normal under a right model."""
        return residuals(self._posterior, self._seed(seed))

    def sensitivity(self) -> pd.DataFrame:
        """How far each parameter moves with the weight of the `prior` and of the `likelihood`, and
        a `diagnosis`. Above 0.05 is notable."""
        return sensitivity(self._posterior)

    def as_prior(self) -> FittedPrior:
        """This posterior as the `prior=` of a fit to further rows: a joint normal for the
        coefficients, and a fitted prior for each other parameter. It is refused where that is poor.
        """
        return as_prior(self._posterior, self.diagnostics)

    def to_arviz(self, log_likelihood: bool = False, posterior_predictive: bool = False) -> Any:
        """The container that the installed ArviZ works on. The two options add draws by row."""
        from stanglm.results.files.arviz_tree import to_arviz

        require_flags(log_likelihood=log_likelihood, posterior_predictive=posterior_predictive)
        run = self._sampled.run
        return to_arviz(self._posterior, run, log_likelihood, posterior_predictive, self.seed)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one netCDF file. It holds the rows used, in the columns that the model uses."""
        from stanglm.results.files import storage

        storage.save(path, self)

    def _view(self) -> View:
        settings, sampler = self._sampled.settings, self._sampled.run.sampler
        sampling = {
            "Draws": f"{settings.chains} x {settings.draws:,} by {sampler}; seed {self.seed}"
        }
        if (signals := self._sampled.run.signals).rows_kept:
            sampling["Folded"] = (
                f"to {signals.rows_kept:,} rows, which moves no mean by more than "
                f"{signals.folding_error:.2g} sd"
            )
        if self.program:
            sampling["Program"] = str(self.program)
        return report.report(
            self._posterior, self.summary(), sampling, self._notes + self.diagnostics.problems
        )


def load(path: str | os.PathLike[str]) -> GLMFit:
    """Open a fit written by `GLMFit.save`. It needs no CmdStan."""
    from stanglm.results.files import storage

    return GLMFit(*storage.load(path))


def compare(fits: Mapping[str, GLMFit], criterion: str = "loo") -> pd.DataFrame:
    """Rank fits of the same rows by "loo", "kfold" or "dic", the best first."""
    require_choice("criterion", criterion, ("loo", "kfold", "dic"))
    criteria.require_comparable(posteriors_of(fits))
    first = next(iter(fits.values()))
    options = {"seed": first.seed} if criterion == "kfold" else {}  # the same folds for all
    scores = {name: getattr(fit, criterion)(**options) for name, fit in fits.items()}
    return criteria.ranking(scores, first._posterior.design.response.copies)

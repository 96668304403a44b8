"""The fit that `fit_glm` returns. Each method hands over to the module that owns its subject."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import pandas as pd

from stanglm.common.arrays import Array
from stanglm.common.settings import generator
from stanglm.engines.diagnostics import Diagnostics
from stanglm.engines.runs import Program
from stanglm.engines.sampling import refit
from stanglm.errors import require_choice, require_flags
from stanglm.results.checking import checks, criteria, kfold
from stanglm.results.checking.cross_check import CrossCheck, check_against
from stanglm.results.estimates import effects, prediction, report, summaries, survival
from stanglm.results.estimates.prior_draws import prior_draws
from stanglm.results.estimates.treatment import GroupChoice
from stanglm.results.files import export
from stanglm.results.posterior import Fitted, Names, posteriors_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class GLMFit(Fitted):
    """Draws from a model's posterior, made by `fit_glm` or opened by `load`.

    Estimates are `mean, median, sd, lower, upper`, with an equal-tailed interval of mass `prob`.
    A mean or sd that does not exist is NaN.
    Where `seed` is None, randomness derives from the fit's seed, so a call repeats.
    """

    @property
    def n_obs(self) -> int:
        """The number of rows used."""
        return len(self._posterior.design.frame)

    @property
    def seed(self) -> int:
        """The seed that reproduces the fit."""
        return self._sampled.settings.seed

    @property
    def program(self) -> Program | None:
        """The Stan program's `name`, `version` and `code`, or None for a NumPy sampler."""
        return self._sampled.run.program

    @property
    def diagnostics(self) -> Diagnostics:
        """`ok`, `problems`, `divergences`, `max_r_hat`, `min_ess`, `saturated` and `min_bfmi`."""
        return self._sampled.diagnostics

    def summary(
        self, prob: float = 0.95, exponentiate: bool = False, group_effects: bool = False
    ) -> pd.DataFrame:
        """Estimates and diagnostics by parameter. `exponentiate` gives ratios, as of odds."""
        require_flags(exponentiate=exponentiate, group_effects=group_effects)
        return summaries.summary(
            self._posterior, self.diagnostics.table, prob, exponentiate, group_effects
        )

    def draws(self, group_effects: bool = False) -> pd.DataFrame:
        """A column for each parameter, indexed by chain and draw."""
        require_flags(group_effects=group_effects)
        return summaries.draws_table(self._posterior, group_effects)

    def prior_summary(self) -> pd.DataFrame:
        """The prior in force for each parameter, what it applies to, and its numbers."""
        return summaries.prior_table(self._posterior)

    def predict(
        self,
        data: object = None,
        *,
        kind: str = "mean",
        groups: str | Sequence[str] = "fitted",
        new_groups: str = "error",
        prob: float = 0.95,
        seed: int | None = None,
    ) -> pd.DataFrame:
        """Estimates for each row of `data`, or of the rows used.

        `kind` is "mean", "linear", a simulated "outcome", or a parameter such as "sigma". `groups`
        is "fitted", "zero", "marginal", or a list of the grouping factors to keep as fitted while
        the rest are integrated out. `new_groups="sample"` draws unseen groups from the population.
        """
        request = prediction.Request(data, kind, groups, new_groups, self._seed(seed))
        return prediction.predict(self._posterior, request, prob)

    def predict_draws(
        self,
        data: object = None,
        *,
        kind: str = "mean",
        groups: str | Sequence[str] = "fitted",
        new_groups: str = "error",
        seed: int | None = None,
    ) -> Array:
        """The draws behind `predict`, as (chains * draws, rows), and then any categories."""
        request = prediction.Request(data, kind, groups, new_groups, self._seed(seed))
        return prediction.predict_draws(self._posterior, request)

    def effects(
        self,
        name: str,
        *,
        values: Sequence[object] | None = None,
        contrast: str = "difference",
        by: str | None = None,
        data: object = None,
        groups: GroupChoice = None,
        kind: str = "mean",
        prob: float = 0.95,
    ) -> pd.DataFrame:
        """The change in the mean with column `name`, averaged over rows within each draw.

        A factor or 0/1 column is contrasted with its baseline, and a number gives its average
        slope. `values=[a, b]` is b against a. `contrast` is "difference" or "ratio". By default
        the group terms that involve `name` are integrated out, unless `by` names their groups;
        `attrs["groups"]` says what was done. `kind` may name another parameter, such as "sigma".
        """
        summaries.require_mass(prob)
        found = effects.effects(self._posterior, name, values, contrast, by, data, groups, kind)
        return found.table(prob)

    def effects_draws(
        self,
        name: str,
        *,
        values: Sequence[object] | None = None,
        contrast: str = "difference",
        by: str | None = None,
        data: object = None,
        groups: GroupChoice = None,
        kind: str = "mean",
    ) -> Array:
        """The draws behind `effects`, as (chains * draws, rows of its table)."""
        return effects.effects(
            self._posterior, name, values, contrast, by, data, groups, kind
        ).by_draw

    def survival(
        self,
        times: object,
        *,
        at: Mapping[str, object] | None = None,
        by: str | None = None,
        data: object = None,
        prob: float = 0.95,
    ) -> pd.DataFrame:
        """The chance of lasting beyond each of `times`, averaged over rows within each draw.

        `at` sets columns in every row, in all combinations, and `by` splits the rows.
        """
        return survival.survival(self._posterior, times, at, by, data, prob)

    def mle(self) -> Any:
        """statsmodels' maximum likelihood fit of the same design."""
        return export.mle(self._posterior)

    def latent_draws(self, seed: int | None = None) -> Array:
        """A binary model's thresholds T: y = 1 exactly when T <= the linear predictor."""
        return prediction.latent_draws(self._posterior, self._seed(seed))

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

    def plot_trace(self, parameters: Names = None) -> "Figure":
        """Each chain's draws in order."""
        from stanglm.results.plots import distribution_plots

        return distribution_plots.by_arviz("trace", self._posterior, parameters)

    def plot_autocorr(self, parameters: Names = None) -> "Figure":
        """Each chain's autocorrelation."""
        from stanglm.results.plots import distribution_plots

        return distribution_plots.by_arviz("autocorr", self._posterior, parameters)

    def plot_pair(self, parameters: Names = None) -> "Figure":
        """The draws of each parameter against each other."""
        from stanglm.results.plots import distribution_plots

        return distribution_plots.by_arviz("pair", self._posterior, parameters)

    def plot_forest(self, parameters: Names = None) -> "Figure":
        """Medians and intervals on one axis."""
        from stanglm.results.plots import distribution_plots

        return distribution_plots.forest(self._posterior, parameters)

    def plot_posterior(
        self,
        parameters: Names = None,
        *,
        others: "Mapping[str, GLMFit] | None" = None,
        prior: bool = False,
        mle: bool = False,
        label: str = "posterior",
    ) -> "Figure":
        """Densities, with those of `others` fits, the prior and the normal curve at the MLE."""
        from stanglm.results.plots import distribution_plots

        require_flags(prior=prior, mle=mle)
        names = distribution_plots.chosen(self._posterior, parameters, "posterior")
        posteriors = {label: self._posterior} | ({} if others is None else posteriors_of(others))
        normals = None
        if mle:
            result = self.mle()
            normals = {
                name: (result.params[name], result.bse[name]) for name in result.params.index
            }
        before = prior_draws(self._posterior.model, names, self.seed) if prior else None
        return distribution_plots.densities(names, posteriors, normals, before)

    def plot_predictions(
        self,
        name: str | Sequence[str],
        *,
        by: str | None = None,
        groups: GroupChoice = None,
        kind: str = "mean",
        prob: float = 0.95,
    ) -> "Figure":
        """The mean, or parameter `kind`, against column `name`, averaged over the others. A list
        of two columns gives a surface."""
        from stanglm.results.plots import curves, surface

        options = by, groups, kind, prob, generator(self.seed, "plot")
        if isinstance(name, list | tuple):
            return surface.plot(self._posterior, name, *options)
        return curves.plot(self._posterior, cast(str, name), *options)

    def plot_check(self) -> "Figure":
        """The statistics of `check`, each against its simulated values. Before them come the shares
        of categories, a rootogram of counts, or for times the Kaplan-Meier curve."""
        from stanglm.results.plots import check_plot

        return check_plot.plot(self._posterior, self.seed)

    def to_arviz(self, log_likelihood: bool = False, posterior_predictive: bool = False) -> Any:
        """The container that the installed ArviZ works on."""
        require_flags(log_likelihood=log_likelihood, posterior_predictive=posterior_predictive)
        diverging = self._sampled.run.diverging if self.program else None
        return export.to_arviz(
            self._posterior, diverging, log_likelihood, posterior_predictive, self.seed
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one netCDF file. It holds the rows used, in the columns that the model uses."""
        from stanglm.results.files import storage

        storage.save(path, self)

    def __repr__(self) -> str:
        return self._report().text()

    def _repr_html_(self) -> str:
        return self._report().html()

    def _report(self) -> report.Report:
        settings, sampler = self._sampled.settings, self._sampled.run.sampler
        sampling = {
            "Draws": f"{settings.chains} x {settings.draws:,} by {sampler}; seed {self.seed}"
        }
        if self.program:
            sampling["Program"] = f"{self.program.name}.stan, version {self.program.version}"
        return report.report(
            self._posterior, self.summary(), sampling, self._notes + self.diagnostics.problems
        )

    def _seed(self, seed: int | None) -> int:
        return self.seed if seed is None else seed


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

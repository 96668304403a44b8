"""A fit's pictures. Each method hands over to results/plots, which is loaded on first use.

`ax` is one of matplotlib's Axes to draw on, or one for each panel.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

from stanglm.common.settings import generator
from stanglm.errors import require_flags
from stanglm.fit_estimates import At, Estimates
from stanglm.results.estimates.effects import NO_EFFECT, effects
from stanglm.results.estimates.means import means
from stanglm.results.estimates.prior_draws import prior_draws
from stanglm.results.estimates.treatment import GroupChoice
from stanglm.results.posterior import Fitted, Names, posteriors_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Plots(Estimates):
    def plot_trace(self, parameters: Names = None, *, ax: Any = None) -> "Figure":
        """Each chain's draws in order."""
        from stanglm.results.plots import distribution_plots

        return distribution_plots.by_arviz("trace", self._posterior, parameters, ax)

    def plot_autocorr(self, parameters: Names = None, *, ax: Any = None) -> "Figure":
        """Each chain's autocorrelation."""
        from stanglm.results.plots import distribution_plots

        return distribution_plots.by_arviz("autocorr", self._posterior, parameters, ax)

    def plot_pair(self, parameters: Names = None) -> "Figure":
        """The draws of each parameter against each other."""
        from stanglm.results.plots import distribution_plots

        return distribution_plots.by_arviz("pair", self._posterior, parameters)

    def plot_forest(
        self,
        parameters: Names = None,
        *,
        sort: bool = False,
        exponentiate: bool = False,
        ax: Any = None,
    ) -> "Figure":
        """Medians and intervals on one axis. `sort` puts the largest first, and `exponentiate`
        gives ratios."""
        from stanglm.results.plots import distribution_plots

        require_flags(sort=sort, exponentiate=exponentiate)
        return distribution_plots.forest(self._posterior, parameters, sort, exponentiate, ax)

    def plot_posterior(
        self,
        parameters: Names = None,
        *,
        others: Mapping[str, Fitted] | None = None,
        prior: bool = False,
        mle: bool = False,
        label: str = "posterior",
        ax: Any = None,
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
        return distribution_plots.densities(names, posteriors, ax, normals, before)

    def plot_predictions(
        self,
        name: str | Sequence[str],
        *,
        by: Names = None,
        groups: GroupChoice = None,
        kind: str = "mean",
        prob: float = 0.95,
        ax: Any = None,
    ) -> "Figure":
        """`means` along column `name`, above the data. A list of two columns gives a surface."""
        from stanglm.results.plots import curves, surface

        question = replace(self._question(by, kind=kind, groups=groups), is_picture=True)
        rng = generator(self.seed, "plot")
        if isinstance(name, list | tuple):
            return surface.plot(question, name, prob, rng, ax)
        return curves.plot(question, cast(str, name), prob, rng, ax)

    def plot_means(
        self,
        *,
        at: At = None,
        by: Names = None,
        data: object = None,
        weights: str | None = None,
        kind: str = "mean",
        groups: GroupChoice = None,
        new_groups: str = "error",
        prob: float = 0.95,
        ax: Any = None,
    ) -> "Figure":
        """The table of `means`. The first level of its index that varies runs along the axis, the
        next has colours, and the rest have panels."""
        from stanglm.results.plots import chart

        question = self._question(by, data, weights, kind, groups, new_groups)
        return chart.plot_means(means(question, at), kind, prob, ax)

    def plot_effects(
        self,
        name: str,
        *,
        values: Sequence[object] | None = None,
        contrast: str = "difference",
        pairs: bool = False,
        at: At = None,
        by: Names = None,
        data: object = None,
        weights: str | None = None,
        kind: str = "mean",
        groups: GroupChoice = None,
        new_groups: str = "error",
        prob: float = 0.95,
        threshold: float | None = None,
        ax: Any = None,
    ) -> "Figure":
        """The table of `effects`, with a line at `threshold`."""
        from stanglm.results.plots import chart

        question = self._question(by, data, weights, kind, groups, new_groups)
        found = effects(question, name, at, values, contrast, pairs)
        level = NO_EFFECT[contrast] if threshold is None else threshold
        return chart.plot_effects(found, kind, contrast, prob, level, ax)

    def plot_check(self, *, ax: Any = None) -> "Figure":
        """The statistics of `check`, each against its simulated values. Before them come the shares
        of categories, a rootogram of counts, or for times the Kaplan-Meier curve."""
        from stanglm.results.plots import check_plot

        return check_plot.plot(self._posterior, self.seed, ax)

    def plot_residuals(
        self, against: Names = None, *, seed: int | None = None, ax: Any = None
    ) -> "Figure":
        """`residuals` against normal quantiles, the fitted mean and the predictors, or against the
        columns named. On one `ax`, the default is the quantiles alone."""
        from stanglm.results.plots import residual_plot

        return residual_plot.plot(self._posterior, against, self._seed(seed), ax)

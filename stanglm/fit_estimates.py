"""A fit's predictions, averages and contrasts. Each method hands over to results/estimates."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import pandas as pd

from stanglm.common.arrays import Array
from stanglm.results.estimates import prediction
from stanglm.results.estimates.effects import NO_EFFECT, effects
from stanglm.results.estimates.lazy_prediction import predict_any
from stanglm.results.estimates.means import means
from stanglm.results.estimates.mle import mle
from stanglm.results.estimates.question import Question
from stanglm.results.estimates.summaries import require_mass
from stanglm.results.estimates.survival import survival
from stanglm.results.estimates.treatment import GroupChoice
from stanglm.results.estimates.variance_shares import icc
from stanglm.results.posterior import Fitted, Names

At: TypeAlias = Mapping[str, object] | None


class Estimates(Fitted):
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
        """Estimates for each row of `data`, or of the rows used: lazy ones for a Dask frame.

        `kind` is "mean", "linear", a simulated "outcome", or a parameter such as "sigma". `groups`
        is "fitted", "zero", "marginal", or a list of the grouping factors to keep as fitted while
        the rest are integrated out. `new_groups="sample"` draws unseen groups from the population.
        """
        request = prediction.Request(data, kind, groups, new_groups, self._seed(seed))
        return predict_any(self._posterior, request, prob)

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

    def means(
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
    ) -> pd.DataFrame:
        """Estimates of the mean, averaged over rows within each draw.

        Args:
            at: Sets columns in every row, in all combinations, as {"arm": ["a", "b"]} does.
            by: A column, or several, that splits the rows. The index is `at`'s, then these.
            data: The rows to average over, such as a census. By default, those that were fitted.
            weights: The column that says how much each row counts. By default, its trials and
                frequency weight.
            kind: "mean", "linear", or a parameter such as "sigma".
            groups: As in `predict`. By default the group terms that involve a column of `at` are
                integrated out, unless their groups are asked about. `attrs["groups"]` says which.
            new_groups: "sample" draws groups that were not in the fit from the population.
            prob: The mass of the interval.
        """
        require_mass(prob)
        question = self._question(by, data, weights, kind, groups, new_groups)
        return means(question, at).table(prob)

    def means_draws(
        self,
        *,
        at: At = None,
        by: Names = None,
        data: object = None,
        weights: str | None = None,
        kind: str = "mean",
        groups: GroupChoice = None,
        new_groups: str = "error",
    ) -> pd.DataFrame:
        """The draws behind `means`, by chain and draw, with a column for each row of its table.

        Compute any function of the columns, and pass it to `stanglm.summarize`.
        """
        return means(self._question(by, data, weights, kind, groups, new_groups), at).frame()

    def effects(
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
    ) -> pd.DataFrame:
        """How the mean changes with column `name`: contrasts of `means`, with its arguments.

        A factor or 0/1 column is contrasted with its baseline, or with `pairs` each level with
        every other. A number gives its average slope. `values=[a, b]` is b against a. `contrast` is
        "difference", "ratio" or "odds_ratio". `p_increase` is the chance of exceeding `threshold`,
        which by default is no effect.
        """
        require_mass(prob)
        question = self._question(by, data, weights, kind, groups, new_groups)
        found = effects(question, name, at, values, contrast, pairs)
        return found.table(prob, NO_EFFECT[contrast] if threshold is None else threshold)

    def effects_draws(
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
    ) -> Array:
        """The draws behind `effects`, as (chains * draws, rows of its table)."""
        question = self._question(by, data, weights, kind, groups, new_groups)
        return effects(question, name, at, values, contrast, pairs).by_draw

    def survival(
        self,
        times: object,
        *,
        at: At = None,
        by: Names = None,
        data: object = None,
        weights: str | None = None,
        prob: float = 0.95,
    ) -> pd.DataFrame:
        """The chance of lasting beyond each of `times`, averaged as `means` averages."""
        require_mass(prob)
        return survival(self._question(by, data, weights), times, at).table(prob)

    def icc(self, prob: float = 0.95) -> pd.DataFrame:
        """Estimates of each grouping factor's share of the variance that the predictors leave.

        It is on the latent scale for a binomial or ordinal outcome, and otherwise on the outcome's.
        """
        return icc(self._posterior, prob)

    def mle(self) -> Any:
        """statsmodels' maximum likelihood fit of the same design.

        It is for a binomial, Poisson, negative binomial, gamma or Gaussian model of one formula,
        without group terms, smooths or censoring. Its own `predict` takes a design matrix.
        """
        return mle(self._posterior)

    def latent_draws(self, seed: int | None = None) -> Array:
        """A binary model's thresholds T: y = 1 exactly when T <= the linear predictor.

        Their shape is (chains * draws, rows).
        """
        return prediction.latent_draws(self._posterior, self._seed(seed))

    def _question(self, *arguments: Any, **options: Any) -> Question:
        return Question.of(self._posterior, self.seed, *arguments, **options)

"""A quantity, averaged over rows within each draw, while some columns are set to chosen values."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.polynomial import chebyshev
from scipy import sparse

from stanglm.common.arrays import Array
from stanglm.common.progress import blocks, progress_bar, tracked_blocks
from stanglm.model.statement import CACHED_CELLS
from stanglm.results.estimates.population import Population, population
from stanglm.results.estimates.prediction import rows_by_draws
from stanglm.results.estimates.predictor import ALL, Predictor
from stanglm.results.estimates.quantities import Quantity
from stanglm.results.estimates.question import Question
from stanglm.results.estimates.spread_rows import SpreadRows
from stanglm.results.estimates.tails import Tails
from stanglm.results.estimates.treatment import KEPT, Treatment
from stanglm.results.posterior import Posterior
from stanglm.terms.term import Term

MANY_SETTINGS, MANY_ROWS = 6, 20  # past which it pays to condense the rows of each level


@dataclass(frozen=True)
class Averager:
    """Each row of `settings` has clean values of the treatment's changed columns."""

    posterior: Posterior
    treatment: Treatment
    quantity: Quantity
    rows: Population
    seed: int | None
    spread: SpreadRows | None = None  # if `rows` are only a sample of these
    held: dict[str, Any] = field(default_factory=dict)  # one value each, beside every setting

    @classmethod
    def of(cls, question: Question, treatment: Treatment, nudged: str | None = None) -> "Averager":
        """A column that is `nudged`, for a slope, keeps its own values."""
        unread = treatment.changed - treatment.staying - {nudged}
        names = [name for name in treatment.columns if name not in unread]
        spread = SpreadRows.of(question, treatment, names)
        rows, is_whole = spread.sample() if spread else (population(question, names), True)
        given = question.posterior, treatment, question.quantity, rows, question.seed
        return cls(*given, None if is_whole else spread)

    @property
    def n_levels(self) -> int:
        return len(self.rows.labels)

    @property
    def growth(self) -> str:
        return self.quantity.growth[self.quantity.parameter]

    @cached_property
    def tails(self) -> dict[str, Tails]:
        return {name: Tails(self.posterior.model, name) for name in self.quantity.growth}

    def orders(self, terms: list[Term]) -> Array:
        modes, growth = self.treatment.modes, self.quantity.growth
        each = [tails.of_rows(terms, modes, growth[name]) for name, tails in self.tails.items()]
        return np.asarray(np.min(each, axis=0))

    def least(self, values: Array) -> Array:
        """Among the rows of each level."""
        members = self.rows.shares.tocsr()
        return np.minimum.reduceat(values[members.indices], members.indptr[:-1])

    def orders_at(self, settings: pd.DataFrame) -> Array:
        """(settings, levels)."""
        growths, modes = self.quantity.growth, self.treatment.modes
        orders = np.full((len(settings), self.n_levels), np.inf)
        if set(growths.values()) != {"bounded"}:
            differ = any(t.heavy(growths[name]).any() for name, t in self.tails.items()) or (
                self.growth == "exponential" and "followed" in modes.values()
            )
            each = (self.crossed(settings[i : i + 1]) for i in range(len(orders) if differ else 1))
            orders[:] = [self.least(self.orders(terms)) for terms in each]
        return orders

    def encoded(self, settings: pd.DataFrame, rows: Array | None = None) -> list[Term]:
        """The rows, or all of them, each with its own setting."""
        treatment = self.treatment
        frame = self.rows.frame if rows is None else self.rows.frame.iloc[rows]
        held = {name: one.take(np.zeros(len(frame), dtype=int)) for name, one in self.held.items()}
        altered = treatment.moved(
            frame, held | {name: each.array for name, each in settings.items()}
        )
        changed = treatment.encode(altered)
        if not treatment.staying:
            return changed
        for name in treatment.staying:
            altered[name] = frame[name].array
        kept = [g.label for g in treatment.in_mode(*KEPT)]
        pairs = zip(treatment.encode(altered), changed, strict=True)
        return [replace(own, X=new.X) if own.label in kept else new for own, new in pairs]

    def crossed(self, settings: pd.DataFrame) -> list[Term]:
        """Every row at the first setting, then every row at the second, and so on."""
        setting, row = np.indices((len(settings), len(self.rows.frame))).reshape(2, -1)
        return self.encoded(settings.iloc[setting], row)

    def predictor(self, terms: list[Term], draws: slice = ALL) -> Predictor:
        model, values = self.posterior.model, self.posterior.flat[draws]
        return Predictor(model, values, terms, self.treatment.modes, self.seed)

    def means(self, settings: pd.DataFrame) -> Array:
        """(settings, levels, the draws of each label)."""
        measure = partial(Averager._means, settings=settings)
        return self.for_all_rows(measure(self), measure, is_positive=self.growth != "linear")

    def for_all_rows(
        self, found: Array, measure: Callable[["Averager"], Array], is_positive: bool = False
    ) -> Array:
        """From what `measure` has `found` of `rows`, which ends in (levels, each label's draws)."""
        if not self.spread:
            return found
        few = replace(self, posterior=self.spread.question.posterior, spread=None)
        return self.spread.corrected(
            found, lambda rows: measure(replace(few, rows=rows)), self.rows, is_positive
        )

    @np.errstate(over="ignore", invalid="ignore")  # a vague prior alone can overflow
    def _means(self, settings: pd.DataFrame) -> Array:
        size, width = len(self.rows.frame), self.n_levels
        total = rows_by_draws(len(settings) * width, self.posterior, self.quantity.width, fill=0)
        means = total.reshape(len(settings), width, -1)
        varying = [name for name in self.quantity.growth if name in self.posterior.model.columns]
        is_shifted = varying == [self.quantity.parameter] and self.treatment.is_additive
        pays = len(settings) > MANY_SETTINGS and size > MANY_ROWS * width
        if is_shifted and pays and self.seed is None:
            self._add_shifted(settings, means.reshape(*means.shape[:2], self.quantity.width, -1))
            return means
        layout = self.posterior.model.layout
        n_columns = len(layout.blocks.coefficients) + self.posterior.model.n_dense
        with progress_bar(len(settings) * size, "Averaging") as bar:
            for batch in blocks(len(settings), size * n_columns):
                part = total[batch.start * width : batch.stop * width]
                self._add_means(self.crossed(settings[batch]), part, bar.update)
        return means

    def _add_means(self, terms: list[Term], total: Array, tick: Callable[[int], object]) -> None:
        """For terms on one copy of the rows or more, with the levels of each in turn."""
        predictor = self.predictor(terms)
        shares = sparse.block_diag([self.rows.shares] * (len(total) // self.n_levels), format="csc")
        values = predictor.mapped(
            lambda span: predictor.value(span, self.quantity), shares.shape[1]
        )
        for span, value in values:
            block = shares[:, span].tocsr()
            touched = np.flatnonzero(np.diff(block.indptr))
            total[touched] += block[touched] @ value
            tick(span.stop - span.start)

    def thinned(self, most: int, setting: pd.DataFrame) -> "Averager":
        """About so many rows for each level, spread evenly over the range of their means.

        A row with a large mean, such as a long exposure, is likelier to be kept and counts less.
        """
        if len(self.rows.frame) <= most:
            return self
        model, centre = self.posterior.model, np.median(self.posterior.flat, axis=0, keepdims=True)
        typical = Predictor(model, centre, self.crossed(setting), self.treatment.modes, self.seed)
        etas = [typical.linear(ALL, name)[:, 0] for name in self.quantity.growth]
        eta = next((each for each in etas if np.ptp(each)), np.zeros(len(self.rows.frame)))
        size = np.exp(eta - eta.max()) if self.growth == "exponential" else np.ones(len(eta))
        order = np.argsort(eta, kind="stable")
        kept = []
        for row in sparse.csr_array(self.rows.shares)[:, order].sorted_indices():
            rows = order[row.indices]
            favour = 1 + size[rows] / (row.data @ size[rows] + 1e-300)
            place = np.cumsum(row.data * favour)
            taken = np.searchsorted(place, place[-1] * (np.arange(most) + 0.5) / most)
            kept.append((rows[taken], 1 / favour[taken] / np.sum(1 / favour[taken])))
        drawn, weights = np.hstack(kept)
        rows, column = np.unique(drawn.astype(int), return_inverse=True)
        shares = sparse.csc_array((weights, (np.arange(len(column)) // most, column)))
        some = self.rows._replace(frame=self.rows.frame.iloc[rows], shares=shares)
        return replace(self, rows=some)

    def _add_shifted(self, settings: pd.DataFrame, means: Array) -> None:
        """Where a setting moves all rows alike, one row tells by how much."""
        base, everything = self.crossed(settings[:1]), (ALL, self.quantity.parameter)
        moved = self.predictor(self.encoded(settings, np.zeros(len(settings), dtype=int)))
        shifts, spreads = moved.linear(*everything), moved.variance(*everything)
        for draws in tracked_blocks(means.shape[3], max(len(self.rows.frame), 1000), "Averaging"):
            predictor = self.predictor(base, draws)
            eta, variance = predictor.linear(*everything), predictor.variance(*everything)
            weights = None
            # Ten nodes a unit keep about nine digits; a line needs two in all.
            count = 2 if self.growth == "linear" else 12 + 5 * np.ptp(eta, axis=0).max()
            if count * self.n_levels < len(eta) and (variance == variance[0]).all():
                (eta, weights), variance = (
                    _condensed(eta, self.rows.shares, int(count)),
                    variance[:1],
                )
            for mean, shift, spread in zip(means, shifts, spreads, strict=True):
                values = predictor.value_at(
                    eta + (shift[draws] - shifts[0, draws]),
                    (variance + (spread[draws] - spreads[0, draws])).clip(0),
                    self.quantity,
                    slice(1),
                )
                for k, own in enumerate(np.hsplit(values, self.quantity.width)):
                    mean[:, k, draws] = (
                        self.rows.shares @ own
                        if weights is None
                        else np.einsum("kld,kd->ld", weights, own)
                    )


def _condensed(eta: Array, shares: sparse.csc_array, count: int) -> tuple[Array, Array]:
    """Nodes (count, draws) and weights (count, levels, draws) that stand in for the rows.

    They give the same averages of any polynomial in eta below that degree.
    """
    low, half = eta.min(axis=0), np.ptp(eta, axis=0) / 2
    moments = np.empty((count, shares.shape[0], eta.shape[1]))
    for draws in blocks(eta.shape[1], len(eta), 2 * CACHED_CELLS):
        place = (eta[:, draws] - low[draws]) / np.where(half > 0, half, 1)[draws] - 1
        previous, current, twice = place, np.ones_like(place), 2 * place
        for moment in moments:
            moment[:, draws] = shares @ current
            previous, current = current, np.subtract(twice * current, previous, out=previous)
    nodes = chebyshev.chebpts1(count)
    weights = np.tensordot(np.linalg.inv(chebyshev.chebvander(nodes, count - 1).T), moments, 1)
    return low + half * (1 + nodes[:, None]), weights

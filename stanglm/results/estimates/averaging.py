"""A quantity, averaged over rows within each draw, while one column is set to chosen values."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.polynomial import chebyshev
from scipy import sparse

from stanglm.common.arrays import Array
from stanglm.common.progress import blocks, tracked_blocks
from stanglm.errors import DataWarning, InputError, warn
from stanglm.formula.cleaning import as_labels, as_tidy_labels
from stanglm.formula.frames import as_frame, column_of, distinct_frame
from stanglm.formula.response import trials_and_copies
from stanglm.model.statement import CACHED_CELLS
from stanglm.results.estimates.prediction import rows_by_draws
from stanglm.results.estimates.predictor import ALL, Predictor
from stanglm.results.estimates.quantities import Quantity
from stanglm.results.estimates.tails import Tails
from stanglm.results.estimates.treatment import Treatment
from stanglm.results.posterior import Posterior
from stanglm.terms.term import Term

MANY = 20  # settings, and rows, past which it pays to condense the rows


@dataclass(frozen=True)
class Population:
    """Distinct rows to average over. Each row of `shares` is a level of `by`, and sums to 1.

    `settings` are clean values of the treatment's changed column.
    """

    posterior: Posterior
    treatment: Treatment
    quantity: Quantity
    frame: pd.DataFrame
    shares: sparse.csc_array
    levels: list[str]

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

    def encoded(self, settings: Any, rows: Array | None = None) -> list[Term]:
        """The rows, or all of them, each with its own setting."""
        treatment = self.treatment
        frame = self.frame if rows is None else self.frame.iloc[rows]
        altered = frame.copy(deep=False)
        altered[treatment.changed] = settings
        changed = treatment.encode(altered)
        if treatment.changed not in treatment.grouped_by("fitted"):
            return changed
        kept = [g.label for g in treatment.in_mode("fitted")]  # each row stays in its group
        pairs = zip(treatment.encode(frame), changed, strict=True)
        return [replace(own, X=new.X) if own.label in kept else new for own, new in pairs]

    def crossed(self, settings: Any) -> list[Term]:
        """Every row at the first setting, then every row at the second, and so on."""
        setting, row = np.indices((len(settings), len(self.frame))).reshape(2, -1)
        return self.encoded(settings.take(setting), row)

    def predictor(self, terms: list[Term], draws: slice = slice(None)) -> Predictor:
        posterior = self.posterior
        return Predictor(posterior.model, posterior.flat[draws], terms, self.treatment.modes)

    @np.errstate(over="ignore", invalid="ignore")  # a vague prior alone can overflow
    def means(self, settings: Any) -> Array:
        """(settings, levels, the draws of each label)."""
        size, width = len(self.frame), len(self.levels)
        total = rows_by_draws(len(settings) * width, self.posterior, self.quantity.width, fill=0)
        means = total.reshape(len(settings), width, -1)
        varying = [name for name in self.quantity.growth if name in self.posterior.model.columns]
        is_shifted = varying == [self.quantity.parameter] and self.treatment.is_additive
        if is_shifted and min(len(settings), size / width) > MANY:
            self._add_shifted(settings, means.reshape(*means.shape[:2], self.quantity.width, -1))
            return means
        for batch in blocks(len(settings), size * len(self.posterior.model.layout.blocks[0])):
            part = total[batch.start * width : batch.stop * width]
            self.add_means(self.crossed(settings[batch]), part)
        return means

    def add_means(self, terms: list[Term], total: Array) -> None:
        """For terms on one copy of the rows or more, with the levels of each in turn."""
        predictor = self.predictor(terms)
        shares = sparse.block_diag([self.shares] * (len(total) // len(self.levels)), format="csr")
        for span in tracked_blocks(shares.shape[1], total.shape[1], "Averaging"):
            block = shares[:, span]
            touched = np.flatnonzero(np.diff(block.indptr))
            total[touched] += block[touched] @ predictor.value(span, self.quantity)

    def thinned(self, most: int, setting: Any) -> "Population":
        """About so many rows for each level, spread evenly over the range of their means.

        A row with a large mean, such as a long exposure, is likelier to be kept and counts less.
        """
        if len(self.frame) <= most:
            return self
        model, centre = self.posterior.model, np.median(self.posterior.flat, axis=0, keepdims=True)
        typical = Predictor(model, centre, self.crossed(setting), self.treatment.modes)
        etas = [typical.linear(ALL, name)[:, 0] for name in self.quantity.growth]
        eta = next((each for each in etas if np.ptp(each)), np.zeros(len(self.frame)))
        size = np.exp(eta - eta.max()) if self.growth == "exponential" else np.ones(len(eta))
        order = np.argsort(eta, kind="stable")
        kept = []
        for row in sparse.csr_array(self.shares)[:, order].sorted_indices():
            rows = order[row.indices]
            favour = 1 + size[rows] / (row.data @ size[rows] + 1e-300)
            place = np.cumsum(row.data * favour)
            taken = np.searchsorted(place, place[-1] * (np.arange(most) + 0.5) / most)
            kept.append((rows[taken], 1 / favour[taken] / np.sum(1 / favour[taken])))
        drawn, weights = np.hstack(kept)
        rows, column = np.unique(drawn.astype(int), return_inverse=True)
        shares = sparse.csc_array((weights, (np.arange(len(column)) // most, column)))
        return replace(self, frame=self.frame.iloc[rows], shares=shares)

    def _add_shifted(self, settings: Any, means: Array) -> None:
        """Where a setting moves all rows alike, one row tells by how much."""
        base, everything = self.crossed(settings[:1]), (ALL, self.quantity.parameter)
        moved = self.predictor(self.encoded(settings, np.zeros(len(settings), dtype=int)))
        shifts, spreads = moved.linear(*everything), moved.variance(*everything)
        for draws in tracked_blocks(means.shape[3], max(len(self.frame), 1000), "Averaging"):
            predictor = self.predictor(base, draws)
            eta, variance = predictor.linear(*everything), predictor.variance(*everything)
            weights = None
            # Ten nodes a unit keep about nine digits; a line needs two in all.
            count = 2 if self.growth == "linear" else 12 + 5 * np.ptp(eta, axis=0).max()
            if count * len(self.levels) < len(eta) and (variance == variance[0]).all():
                (eta, weights), variance = _condensed(eta, self.shares, int(count)), variance[:1]
            for mean, shift, spread in zip(means, shifts, spreads, strict=True):
                values = predictor.value_at(
                    eta + (shift[draws] - shifts[0, draws]),
                    (variance + (spread[draws] - spreads[0, draws])).clip(0),
                    self.quantity,
                    slice(1),
                )
                for k, own in enumerate(np.hsplit(values, self.quantity.width)):
                    mean[:, k, draws] = (
                        self.shares @ own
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


def population(
    posterior: Posterior,
    treatment: Treatment,
    quantity: Quantity,
    by: str | None,
    data: object,
    own_values: bool,
) -> Population:
    """The fitted rows or those of `data`. A slope needs the changed column's `own_values`."""
    design, name = posterior.design, treatment.changed
    own_values = own_values or name in treatment.grouped_by("fitted")
    names = [n for n in treatment.columns if n != name or own_values]
    counts = design.options.count_columns
    if data is None:
        frame, split = design.frame, None if by is None else posterior.fitted_column(by)
    else:
        given = as_frame(data)
        frame = design.new_frame(given, names + [n for n in counts if n in given])
        split = None if by is None else column_of(given, by)
    labels = as_labels(np.zeros(len(frame))) if split is None else as_tidy_labels(str(by), split)
    complete = frame.notna().all(axis=1).to_numpy() & (labels.codes >= 0)
    if not complete.all():
        warn(f"The average leaves out {np.sum(~complete):,} rows with missing values.", DataWarning)
    weights = np.zeros(len(frame))
    weights[complete] = np.multiply(*trials_and_copies(frame[complete], design.options))
    if not (kept := weights > 0).any():
        raise InputError("There is no complete row, with a weight above zero, to average over.")
    labels, weights = labels[kept].remove_unused_categories(), weights[kept]
    distinct, pattern = distinct_frame(frame.loc[kept, names])
    share = weights / np.bincount(labels.codes, weights)[labels.codes]
    shares = sparse.csc_array((share, (labels.codes.astype(int), pattern)))
    return Population(posterior, treatment, quantity, distinct, shares, labels.categories.tolist())

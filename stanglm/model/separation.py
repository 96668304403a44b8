"""The directions of the coefficients in which the likelihood is level, or rises for ever."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from stanglm.common.arrays import Array
from stanglm.common.moments import Moments, column_moments, gram
from stanglm.families.family import Margin
from stanglm.families.numerics import softplus
from stanglm.model.statement import Model
from stanglm.terms.columns import Columns
from stanglm.terms.scalar import Scalar
from stanglm.terms.term import of_kind


@dataclass(frozen=True)
class Cone:
    """The margins of some parameters, which involve no other. Each row of X is one margin of one
    observation, as a function of the coefficients at `places`."""

    terms: list[Columns | Scalar]
    places: Array
    X: Array
    side: Array
    moments: Moments

    def open_directions(self, directions: Array, near: Array | None = None) -> tuple[Array, Array]:
        """Within their span: where the likelihood is level, and where it rises for ever."""
        visible, invisible = self.moments.split_directions(directions)
        step = None
        if visible.size and self.side.any():
            X, cold = self.X @ visible, np.zeros(len(self.X))
            # A start near the fit settles most cases in one step, but can overshoot.
            warm = cold if near is None else self.X @ near * (self.side != 0)
            if (step := _separating_step(X, self.side, warm)) is not None and near is not None:
                step = _separating_step(X, self.side, cold)
        return invisible, visible[:, :0] if step is None else visible @ step[:, None]

    def involved(self, directions: Array) -> Array:
        """The places of the coefficients that take part in them."""
        unit, sd = (np.hstack([getattr(t.moments, x) for t in self.terms]) for x in ("unit", "sd"))
        parts = np.abs(directions * unit[:, None])
        # A predictor far from its origin inflates the intercept's part, so that sets no standard.
        least = np.maximum(1e-3 * parts[sd > 0].max(axis=0, initial=0), 1e-10 * parts.max(axis=0))
        return np.asarray(self.places[(parts > least).any(axis=1)])


def cones(model: Model) -> Iterator[Cone]:
    """Those that hold a design's columns. A scalar alone has its prior to keep it in bounds."""
    margins = list(model.family.margins(model.observations))
    linked = {k for m in margins if m.minus is not None for k in (m.plus, m.minus)}
    alone = sorted({margin.plus for margin in margins} - linked)
    for group in [linked, *({k} for k in alone)]:
        terms = [t for t in model.fixed if model.family.place(t.parameter) in group]
        if any(term.columns for term in of_kind(terms, Columns)):
            yield _cone(model, terms, [margin for margin in margins if margin.plus in group])


def _cone(model: Model, terms: list[Columns | Scalar], margins: list[Margin]) -> Cone:
    pattern, places = model.observations.pattern, np.arange(len(model.term_basis))
    places = np.hstack([places[model.layout.spans(term).coefficients] for term in terms])
    if len(terms) == len(margins) == 1 and not np.isnan(side := margins[0].side).any():
        X = of_kind(model.observed, Columns, terms[0].parameter)[0].X
        return Cone(terms, places, X, side, terms[0].moments)
    parts, sides = [], [margin.side[~np.isnan(margin.side)] for margin in margins]
    for plus, minus, side in margins:
        rows, signs = pattern[~np.isnan(side)], {plus: 1, minus: -1}
        designs = (
            signs.get(model.family.place(t.parameter), 0) * t.design.take(rows, 0, mode="clip")
            for t in terms
        )
        parts.append(np.hstack([*designs]))
    X, side = np.vstack([*parts, 0 * places]), np.hstack([*sides, 0])  # never without a row
    return Cone(terms, places, X, side, column_moments(X, np.ones(len(X))))


def _separating_step(X: Array, side: Array, eta: Array) -> Array | None:
    """A direction that moves each row to its side or not at all, if there is one.

    It fits a logistic regression to the sides, with least squares for rows that have none. After a
    Newton step the linearised scores balance exactly. If none has changed sign, no such direction
    exists (Stiemke's lemma). Without separation that takes a step or two.
    """

    def loss(eta: Array) -> float:
        return float(np.where(side == 0, eta**2 / 2, softplus(-side * eta)).sum())

    for _ in range(40):
        miss = special.expit(-side * eta)
        score = np.where(side == 0, -eta, side * miss)
        weight = np.where(side == 0, 1, miss * special.expit(side * eta))
        values, vectors = np.linalg.eigh(gram(X, weight))
        if values[0] <= 1e-13 * values[-1]:
            flat: Array = vectors[:, values <= 1e-11 * values[-1]].sum(axis=1)
            return flat
        step: Array = vectors @ (vectors.T @ (X.T @ score) / values)
        change = X @ step
        if (side * weight * change <= 0.9 * np.abs(score)).all():
            return None
        current, trials = loss(eta), (eta + change * 0.5**halvings for halvings in range(40))
        eta = next((trial for trial in trials if loss(trial) <= current + 1e-6), eta)
    return step

"""Whether the data can determine the parameters: collinearity, separation, twin variances."""

from itertools import combinations, compress

import numpy as np

from stanglm.common.arrays import Array
from stanglm.common.moments import gram
from stanglm.errors import InputError, listing
from stanglm.formula.parsing import MEAN
from stanglm.model.statement import Model
from stanglm.priors.default_prior import LEVEL
from stanglm.terms.columns import Columns
from stanglm.terms.groups import Groups
from stanglm.terms.offset import offset_of
from stanglm.terms.term import of_kind


def require_proper(model: Model) -> None:
    """Refuses flat priors along which the likelihood does not fall."""
    rows, flat_scale = model.observations, model.scale_prior.flat.any()
    if not (n_flat := int(model.coefficient_prior.flat.sum())) and not flat_scale:
        return
    if not len(rows):
        refuse_flat("There are no data, as with prior_only=True.")
    if flat_scale and rows.copies @ (model.family.open_side(rows) == 0) < n_flat + 2:
        refuse_flat(f"There are too few rows to determine {model.family.further[0].name}.")
    for term in model.columns.values():
        if (flat := term.prior.independent.flat).any():
            # The weak default on the mean predictor must not be all that holds a coefficient.
            free = flat | [row.applies_to == LEVEL for row in term.prior.rows]
            for fault in _faults(model, term, np.linalg.inv(term.prior.basis)[:, free]):
                refuse_flat(fault)


def refuse_flat(fault: str) -> None:
    raise InputError(
        f"Under Flat() the posterior would be improper, or all but so. {fault} Use a proper prior, "
        "such as the default."
    )


def undetermined(model: Model, coefficients: Array) -> list[str]:
    """A sentence on each way in which the data leave coefficients to the prior."""
    if not len(rows := model.observations):
        return []
    X = model.columns[MEAN].X
    near = (X @ coefficients[: X.shape[1]] + offset_of(model.terms, MEAN))[rows.pattern]
    return [
        f"{fault} Only the prior keeps the estimates finite."
        for term in model.columns.values()
        for fault in _faults(model, term, np.eye(len(term.columns)), near)
    ]


def unbounded(model: Model, term: Columns) -> Array:
    """For each coefficient, whether the data leave it free to run off, as far as its prior lets."""
    # Counts may have no excess variance, so nothing is sure to bound its log.
    if not len(model.observations) or (term.parameter != MEAN and model.family.discrete):
        return np.ones(len(term.columns), dtype=bool)
    return _involved(term, np.hstack(_open_directions(model, term, np.eye(len(term.columns)))))


def confounded_scales(model: Model) -> list[str]:
    """A sentence on each pair of variances of which the data can tell only the sum."""
    rows, family, notes = model.observations, model.family, []
    if not len(rows):
        return []
    for g in of_kind(model.observed, Groups, MEAN):
        sizes = np.bincount(g.index, rows.copies * rows.trials)
        # A count has a spread of its own, which a group of one can be told from.
        if (family.further or family.has_trials) and "1" in g.columns and sizes.max() == 1:
            other = listing(p.name for p in family.further) or "the outcome's own chance"
            notes.append(
                f"Each level of {g.grouping!r} has one observation, so the data cannot tell "
                f"'sd(1|{g.grouping})' from {other}. Remove that group term."
            )
    for a, b in combinations(model.groups, 2):
        shared = [c for c in a.columns if c in b.columns and a.parameter == b.parameter]
        if shared and a.parents(b) is not None and b.parents(a) is not None:
            first, second = (g.names.scales[g.columns.index(shared[0])] for g in (a, b))
            notes.append(
                f"{a.grouping!r} and {b.grouping!r} split the rows in the same way, so the data "
                f"cannot tell {first!r} from {second!r}. Keep one."
            )
    return notes


def _faults(model: Model, term: Columns, directions: Array, near: Array | None = None) -> list[str]:
    wordings = (
        "The data cannot tell the effects of {} apart: those columns are collinear, constant or "
        "empty.",
        "The response is perfectly predicted along {} (separation, or a level with one outcome "
        "only).",
    )
    found = _open_directions(model, term, directions, near)
    return [
        wording.format(listing(compress(term.names.coefficients, _involved(term, each)), 12))
        for wording, each in zip(wordings, found, strict=True)
        if each.size
    ]


def _open_directions(
    model: Model, term: Columns, directions: Array, near: Array | None = None
) -> tuple[Array, Array]:
    """Within their span: where the likelihood is level, and where it rises for ever."""
    visible, invisible = term.moments.split_directions(directions)
    step = (
        _separating_step(model, visible, near) if visible.size and term.parameter == MEAN else None
    )
    return invisible, visible[:, :0] if step is None else visible @ step[:, None]


def _involved(term: Columns, directions: Array) -> Array:
    parts = np.abs(directions * term.moments.unit[:, None])
    # A predictor far from its origin inflates the intercept's part, so that sets no standard.
    largest = parts[term.moments.sd > 0].max(axis=0, initial=0)
    return np.asarray((parts > np.maximum(1e-3 * largest, 1e-10 * parts.max(axis=0))).any(axis=1))


def _separating_step(model: Model, basis: Array, near: Array | None) -> Array | None:
    """A direction in which the likelihood rises for ever, if there is one.

    After a Newton step the linearised scores balance exactly. If none has changed sign, no such
    direction exists (Stiemke's lemma). Without separation that takes a step or two.
    """
    family, rows = model.family, model.observations
    side = family.open_side(rows)
    if not side.any():
        return None
    X = of_kind(model.observed, Columns, MEAN)[0].X @ basis
    level = np.average(family.rough_eta(rows), weights=rows.copies)
    eta = np.full(len(rows), level) if near is None else near
    further = [np.zeros(1)] * len(family.further)

    def log_likelihood(eta: Array) -> float:
        with np.errstate(all="ignore"):
            return float(family.log_kernel(rows, [eta, *further]) @ rows.copies)

    for _ in range(30):
        score, weight = family.mean_derivatives(rows, [eta, *further])
        values, vectors = np.linalg.eigh(gram(X, rows.copies * weight))
        if values[0] <= 1e-13 * values[-1]:
            flat: Array = vectors[:, values <= 1e-11 * values[-1]].sum(axis=1)
            return flat
        step: Array = vectors @ (vectors.T @ (X.T @ (rows.copies * score)) / values)
        change = X @ step
        if (side * weight * change <= 0.9 * np.abs(score)).all():
            return None
        current = log_likelihood(eta)
        trials = (eta + change * 0.5**halvings for halvings in range(40))
        eta = next((trial for trial in trials if log_likelihood(trial) >= current - 1e-6), eta)
    return step

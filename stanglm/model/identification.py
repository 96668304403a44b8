"""Whether the data can determine the parameters: collinearity, separation, twin variances."""

from itertools import combinations, compress

import numpy as np

from stanglm.arrays import Array
from stanglm.errors import InputError, listing
from stanglm.model.coordinates import Coordinates
from stanglm.model.families import Binomial
from stanglm.model.mode import gram
from stanglm.model.posterior import Model


def require_proper(model: Model) -> None:
    """Refuses flat priors along which the likelihood does not fall."""
    priors, rows = model.priors, model.observations
    n_flat = int(priors.coefficients.flat.sum())
    if not n_flat and not priors.scales.flat.any():
        return
    fault = None
    if not len(rows):
        fault = "There are no data, as with prior_only=True."
    elif priors.scales.flat.any() and _informative_rows(model) < n_flat + 2:
        fault = f"There are too few rows to determine {model.family.scale_name}."
    elif n_flat:
        # The weak default on the mean linear predictor must not be all that holds a coefficient.
        level = [row.applies_to == "mean linear predictor" for row in priors.rows]
        free = priors.coefficients.flat | level[: len(priors.basis)]
        directions = np.linalg.inv(priors.basis)[:, free]
        fault = next(iter(_faults(model, directions, _level_eta(model))), None)
    if fault:
        raise InputError(
            f"Under Flat() the posterior would be improper, or all but so. {fault} Use a proper "
            "prior, such as the default."
        )


def undetermined(coordinates: Coordinates) -> list[str]:
    """A sentence on each way in which the data leave coefficients to the prior."""
    model = coordinates.model
    if not len(model.observations):
        return []
    eta = coordinates.eta_mode[model.observations.pattern]
    faults = _faults(model, np.eye(len(coordinates.mode)), eta)
    return [f"{fault} Only the prior keeps the estimates finite." for fault in faults]


def unbounded(model: Model) -> Array:
    """For each coefficient, whether the data leave it free to run off, as far as its prior lets."""
    size = len(model.layout.columns)
    if not len(model.observations):
        return np.ones(size, dtype=bool)
    return _involved(model, np.hstack(_open_directions(model, np.eye(size), _level_eta(model))))


def confounded_scales(model: Model) -> list[str]:
    """A sentence on each pair of variances of which the data can tell only the sum."""
    rows, family, notes = model.observations, model.family, []
    if not len(rows):
        return []
    for g in model.observed.groupings:
        sizes = np.bincount(g.index, rows.copies * rows.trials)
        # A count has a spread of its own, which a group of one can be told from.
        noise = family.scale_name or isinstance(family, Binomial)
        if noise and "1" in g.columns and sizes.max() == 1:
            other = repr(family.scale_name) if family.scale_name else "the outcome's own chance"
            notes.append(
                f"Each level of {g.factor!r} has one observation, so the data cannot tell "
                f"'sd(1|{g.factor})' from {other}. Remove that group term."
            )
    for a, b in combinations(model.design.groupings, 2):
        shared = [column for column in a.columns if column in b.columns]
        if shared and a.parents(b) is not None and b.parents(a) is not None:
            notes.append(
                f"{a.factor!r} and {b.factor!r} split the rows in the same way, so the data cannot "
                f"tell 'sd({shared[0]}|{a.factor})' from 'sd({shared[0]}|{b.factor})'. Keep one."
            )
    return notes


def _informative_rows(model: Model) -> float:
    rows = model.observations
    return float(rows.copies @ (model.family.open_side(rows.y, rows.trials) == 0))


def _level_eta(model: Model) -> Array:
    rows = model.observations
    level = np.average(model.family.rough_eta(rows.y, rows.trials), weights=rows.copies)
    return np.full(len(rows), level)


def _faults(model: Model, directions: Array, eta: Array) -> list[str]:
    wordings = (
        "The data cannot tell the effects of {} apart: those columns are collinear, constant or "
        "empty.",
        "The response is perfectly predicted along {} (separation, or a level with one outcome "
        "only).",
    )
    names = [column.name for column in model.layout.columns]
    return [
        wording.format(listing(compress(names, _involved(model, found)), 12))
        for wording, found in zip(wordings, _open_directions(model, directions, eta), strict=True)
        if found.size
    ]


def _open_directions(model: Model, directions: Array, eta: Array) -> tuple[Array, Array]:
    """Within their span: where the likelihood is level, and where it rises for ever."""
    visible, invisible = model.moments.split_directions(directions)
    step = _separating_step(model, visible, eta) if visible.size else None
    return invisible, visible[:, :0] if step is None else visible @ step[:, None]


def _involved(model: Model, directions: Array) -> Array:
    parts = np.abs(directions * model.moments.unit[:, None])
    # A predictor far from its origin inflates the intercept's part, so that sets no standard.
    largest = parts[model.moments.sd > 0].max(axis=0, initial=0)
    return np.asarray((parts > np.maximum(1e-3 * largest, 1e-10 * parts.max(axis=0))).any(axis=1))


def _separating_step(model: Model, basis: Array, eta: Array) -> Array | None:
    """A direction in which the likelihood rises for ever, if there is one.

    After a Newton step the linearised scores balance exactly. If none has changed sign, no such
    direction exists (Stiemke's lemma). Without separation that takes a step or two.
    """
    family, rows = model.family, model.observations
    side = family.open_side(rows.y, rows.trials)
    if not side.any():
        return None
    X = model.observed.X @ basis

    def log_likelihood(eta: Array) -> float:
        with np.errstate(all="ignore"):
            return float(family.log_kernel(rows.y, rows.trials, eta, 1.0) @ rows.copies)

    for _ in range(30):
        score, weight = family.derivatives(rows.y, rows.trials, eta, 1.0)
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

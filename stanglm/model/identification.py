"""Whether the data can determine the parameters: collinearity, separation, twin variances."""

from itertools import combinations

import numpy as np

from stanglm.common.arrays import Array
from stanglm.errors import InputError, listing
from stanglm.formula.parsing import MEAN
from stanglm.model.separation import Cone, cones
from stanglm.model.statement import Model
from stanglm.priors.default_prior import LEVEL
from stanglm.terms.columns import Columns
from stanglm.terms.groups import Groups
from stanglm.terms.scalar import JOINT_CUTS
from stanglm.terms.term import of_kind


def require_proper(model: Model) -> None:
    """Refuses flat priors along which the likelihood does not fall."""
    rows, prior = model.observations, model.coefficient_prior
    flat_scale = model.scale_prior.flat.any()
    if (prior.skewed & (prior.a > 0) & (prior.b == 0) & (prior.c == 0)).any():
        refuse_flat("The likelihood levels off as df grows.")
    if not (n_flat := int(prior.flat.sum())) and not flat_scale:
        return
    if not len(rows):
        refuse_flat("There are no data, as with prior_only=True.")
    if flat_scale and rows.copies @ (model.family.open_side(rows) == 0) < n_flat + 2:
        refuse_flat(f"There are too few rows to determine {model.family.further[0].name}.")
    held = {margin.plus for margin in model.family.margins(rows)}
    for name in (model.layout.names[i] for i in model.cuts if prior.flat[i]):
        if model.family.place(name) not in held:
            refuse_flat(f"No outcome lies on one side of {name!r}.")
    # The weak default on the mean predictor must not be all that holds a coefficient.
    weak = [row.applies_to in (LEVEL, JOINT_CUTS) for row in model.prior_rows[: len(prior.flat)]]
    for cone in cones(model):
        if prior.flat[cone.places].any():
            basis = model.prior_basis[np.ix_(cone.places, cone.places)]
            free = np.linalg.inv(basis)[:, (prior.flat | weak)[cone.places]]
            for fault in _faults(model, cone, free):
                refuse_flat(fault)


def refuse_flat(fault: str) -> None:
    raise InputError(
        f"Under Flat() the posterior would be improper, or all but so. {fault} Use a proper prior, "
        "such as the default."
    )


def undetermined(model: Model, coefficients: Array) -> list[str]:
    """A sentence on each way in which the data leave coefficients to the prior."""
    faults = []
    for cone in cones(model) if len(model.observations) else ():
        # A horseshoe is meant for more columns than the data can determine.
        free = np.eye(len(cone.places))[:, ~model.coefficient_prior.shrunk[cone.places]]
        faults += _faults(model, cone, free, coefficients[cone.places] * free.any(axis=1))
    return [f"{fault} Only the prior keeps the estimates finite." for fault in faults]


def unbounded(model: Model, term: Columns) -> Array:
    """For each coefficient, whether the data leave it free to run off, as far as its prior lets."""
    if not len(model.observations) or model.family.parameters[term.parameter].is_loose:
        return np.ones(len(term.columns), dtype=bool)
    found = np.zeros(len(model.term_basis), dtype=bool)
    for cone in (cone for cone in cones(model) if term in cone.terms):
        found[cone.involved(np.hstack(cone.open_directions(np.eye(len(cone.places)))))] = True
    return found[model.layout.spans(term).coefficients]


def confounded_scales(model: Model) -> list[str]:
    """A sentence on each pair of variances of which the data can tell only the sum."""
    rows, family, notes = model.observations, model.family, []
    if not len(rows):
        return []
    for g in of_kind(model.observed, Groups, MEAN):
        sizes = np.bincount(g.index, rows.copies * rows.trials)
        # A count has a spread of its own, which a group of one can be told from.
        has_twin = model.learns_spread or family.link.growth == "bounded"
        if has_twin and "1" in g.columns and sizes.max() == 1:
            other = repr(family.spread.name) if family.spread else "the outcome's own chance"
            notes.append(
                f"Each level of {g.grouping!r} has one observation, so the data cannot tell "
                f"{g.names.scales[0]!r} from {other}. Remove that group term."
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


def _faults(model: Model, cone: Cone, directions: Array, near: Array | None = None) -> list[str]:
    wordings = (
        "The data cannot tell the effects of {} apart: those columns are collinear, constant or "
        "empty.",
        "The response is perfectly predicted along {} (separation, or a level with one outcome "
        "only).",
    )
    found = cone.open_directions(directions, near)
    return [
        wording.format(listing((model.layout.names[i] for i in cone.involved(each)), 12))
        for wording, each in zip(wordings, found, strict=True)
        if each.size
    ]

"""Score tests within a check: whether the residuals follow a column that the model lacks."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from stanglm.common.arrays import Array
from stanglm.families.categories import Categories
from stanglm.families.family import Eta, Family, moved
from stanglm.formula.observations import Response
from stanglm.formula.parsing import MEAN
from stanglm.results.estimates.predictor import Predictor
from stanglm.results.posterior import Posterior


class Probe(NamedTuple):
    """Each part of the residuals times its `directions` is the z for adding each of `columns`."""

    name: str
    columns: list[str]
    directions: list[Array]

    def scores(self, parts: list[Array]) -> Array:
        """The largest over the parts, (columns, replicates)."""
        pairs = zip(parts, self.directions, strict=True)
        return np.asarray(np.max([np.abs(part @ each).T for part, each in pairs], axis=0))


def residuals(posterior: Posterior, outcomes: Sequence[Response], eta: Eta) -> list[list[Array]]:
    """For each set of outcomes: standardised, and in a part for each level or each cut."""
    family = posterior.model.family
    if posterior.design.options.event is not None:  # martingale residuals, which censoring spares
        return [[1 - rows.censored + family.log_tails(rows, eta)[1]] for rows in outcomes]
    moments = _moments(family, eta, outcomes[0].trials)
    return [
        [(y - mean) / sd for y, (mean, sd) in zip(_parts(family, rows.y), moments, strict=True)]
        for rows in outcomes
    ]


def _is_shifted(family: Family) -> bool:
    """Whether the outcome is the predictor plus an error, on the link's scale."""
    return bool(family.spread and family.spread.has_units) and "zero" not in family.parameters


def _parts(family: Family, y: Array) -> list[Array]:
    if family.levels:
        split = np.less_equal if family.n_cuts else np.equal
        return [split(y, k) for k in range(family.n_cuts or len(family.levels))]
    return [family.link.forward(y) if _is_shifted(family) else y]


def _moments(family: Family, eta: Eta, trials: Array) -> list[tuple[Array, Array]]:
    """The mean and sd of each part."""
    if isinstance(family, Categories):
        chances = (
            list(accumulate(family.chances(eta)[:-1])) if family.n_cuts else family.chances(eta)
        )
        return [(p, np.sqrt((p * (1 - p)).clip(0)) + 1e-12) for p in chances]
    if _is_shifted(family):
        return [(eta[0], np.exp(eta[1] / family.further[0].power))]
    return [(trials * family.mean(eta), np.sqrt(family.variance(eta, trials)) + 1e-300)]


def probes_for(posterior: Posterior, rows: Response) -> list[Probe]:
    """For the squares that the model lacks and, between ordered levels, for slopes that differ."""
    model, family = posterior.model, posterior.model.family
    term = [t for t in model.columns.values() if t.parameter == MEAN or t.level is not None][-1]
    centre = np.zeros((1, len(model.layout.names)))  # with no group effects
    centre[0, : model.layout.n_main] = np.median(posterior.flat[:, : model.layout.n_main], axis=0)
    eta = [each[0] for each in Predictor(model, centre).eta(rows.pattern)]
    step, roots = family.step(eta, 0), []
    sides = (_moments(family, moved(eta, 0, s), rows.trials) for s in (-step, 0, step))
    for (down, _), (_, sd), (up, _) in zip(*sides, strict=True):
        root = sd if family.categories == "unordered" else np.abs(up - down) / (2 * step) / sd
        roots.append(np.nan_to_num(root, posinf=0)[:, None])
    X = (term.X - term.moments.mean) / term.moments.unit
    names, numeric = (
        np.array([c.name for c in term.columns]),
        ((X.min(axis=0) < X) & (X.max(axis=0) > X)).any(axis=0),
    )
    X, ones = X[rows.pattern], np.ones((len(rows), 1))
    found = [_probe("curvature", names[numeric], X[:, numeric] ** 2, np.hstack([ones, X]), roots)]
    if family.levels and family.n_cuts > 1:
        found.append(_probe("unequal slopes", names, X, ones, roots))
    return [probe for probe in found if probe.columns]


def _probe(name: str, columns: Array, added: Array, held: Array, roots: list[Array]) -> Probe:
    if not len(columns):
        return Probe(name, [], [])
    rests = [r * added - r * held @ np.linalg.lstsq(r * held, r * added, 1e-10)[0] for r in roots]
    sizes = np.linalg.norm(rests, axis=1)
    is_new = (sizes > 1e-6 * np.array([np.linalg.norm(r * added, axis=0) for r in roots])).all(
        axis=0
    )
    return Probe(
        name,
        columns[is_new].tolist(),
        [r[:, is_new] / s[is_new] for r, s in zip(rests, sizes, strict=True)],
    )

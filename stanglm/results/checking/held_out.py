"""The likelihood of held-out rows, with the group effects that no other row informs integrated.

Draws of such an effect come from the population, and all but never land where the rows need them.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from stanglm.common.arrays import Array, consecutive
from stanglm.common.progress import blocks
from stanglm.formula.observations import Response
from stanglm.model.statement import Model
from stanglm.results.checking.integration import NODES, Integrand
from stanglm.results.estimates.predictor import Predictor
from stanglm.terms.groups import Groups

ROUNDING = 1e-12


@dataclass(frozen=True)
class _Factor:
    """One parameter's terms of a grouping factor, in a basis that makes them orthonormal."""

    parameter: int
    index: Array  # of each distinct row
    Z: Array
    basis: Array  # from the reported effects
    positions: Array  # of each level's effects among the parameters
    root: Array  # of their covariance, (draws, q, q)
    inverse_root: Array
    information: Array  # Z'Z of each level's training rows

    @classmethod
    def of(cls, model: Model, values: Array, terms: list[Groups], training: Response) -> "_Factor":
        layout, index, n_levels = model.layout, terms[0].index, len(terms[0].levels)
        Z, basis = np.linalg.qr(np.hstack([term.X for term in terms]))
        Z, basis = Z * np.sqrt(len(Z)), basis / np.sqrt(len(Z))
        places = (layout.of(np.arange(len(layout.names)), term).effects for term in terms)
        positions = np.hstack([*places]).reshape(-1, n_levels).T
        parts = (basis[:, span] for span in consecutive(term.shape[0] for term in terms))
        covariances = (term.covariance(layout.of(values, term)) for term in terms)
        variances, axes = np.linalg.eigh(
            sum(part @ each @ part.T for each, part in zip(covariances, parts, strict=True))
        )
        sd = np.sqrt(np.maximum(variances, 1e-15 * variances[:, -1:] + 1e-300))[:, None]
        # Whether a row has one copy or several is all that matters.
        weight = np.minimum(training.totals(np.ones(len(training)), len(Z)), 2)
        by_level = sparse.csr_array((weight, (index, np.arange(len(Z)))), (n_levels, len(Z)))
        information = np.stack([by_level @ (Z * z[:, None]) for z in Z.T], axis=1)
        k = model.family.place(terms[0].parameter)
        return cls(k, index, Z, basis, positions, axes * sd, (axes / sd).mT, information)

    def directions(self, pattern: Array, leave_out: bool) -> tuple[Array, Array]:
        """For each row: axes for its level's effects, and which of them the training rows miss."""
        Z, information = self.Z[pattern], self.information[self.index[pattern]]
        sizes, axes = np.linalg.eigh(information - leave_out * Z[:, :, None] * Z[:, None])
        return axes, sizes < ROUNDING * (1 + np.einsum("naa->n", information))[:, None]

    def unseen_levels(self, pattern: Array, leave_out: bool) -> Array:
        """Each row's level if the row depends on an axis that is missed, and otherwise -1."""
        levels = self.index[pattern]
        for span in blocks(len(pattern), self.Z.shape[1] ** 2):
            axes, missed = self.directions(pattern[span], leave_out)
            reach = np.einsum("na,nab->nb", self.Z[pattern[span]], axes) * missed
            levels[span][np.square(reach).sum(axis=1) < ROUNDING] = -1
        return levels

    def given_the_rest(self, effects: Array, seen: Array, draws: slice) -> tuple[Array, Array]:
        """A level's effects given their draws along the axes `seen`: the mean less the draw, and
        a root of the covariance."""
        drawn, root = effects @ self.basis.T, self.root[draws]
        if not seen.size:
            return -drawn, root
        free = np.linalg.qr(root.mT @ seen, "complete")[0][..., seen.shape[1] :]
        root = root @ free
        return -(root @ (free.mT @ (self.inverse_root[draws] @ drawn[..., None])))[..., 0], root


class HeldOut:
    """Scores rows against `training`. With `leave_out`, each is first taken out of those."""

    def __init__(self, model: Model, values: Array, training: Response, leave_out: bool) -> None:
        self.model, self.values, self.leave_out = model, values, leave_out
        self.predictor, alike = Predictor(model, values), dict[tuple[str, str], list[Groups]]()
        for term in model.groups:
            alike.setdefault((term.parameter, term.grouping), []).append(term)
        self.factors = [_Factor.of(model, values, terms, training) for terms in alike.values()]

    def unseen(self, rows: Response) -> Array:
        """(factors, rows): the level whose effect each row needs integrated, or -1."""
        levels = [factor.unseen_levels(rows.pattern, self.leave_out) for factor in self.factors]
        return np.array(levels, dtype=np.intp).reshape(len(levels), len(rows))

    def log_likelihood(self, rows: Response, unseen: Array, rng: np.random.Generator) -> Array:
        """Of all copies of the rows together, in each draw."""
        return np.concatenate([each.log_integral(rng) for each in self.integrands(rows, unseen)])

    def integrands(self, rows: Response, unseen: Array) -> Iterator[Integrand]:
        """For each block of the draws."""
        finest = int(np.argmax([len(np.unique(levels[levels >= 0])) for levels in unseen]))
        order = np.argsort(unseen[finest], kind="stable")
        rows, unseen = rows.take(order), unseen[:, order]
        cluster = np.unique(unseen[finest], return_inverse=True)[1]
        groups = [
            (factor, levels == level, k == finest)
            for k, (factor, levels) in enumerate(zip(self.factors, unseen, strict=True))
            for level in np.unique(levels[levels >= 0])
        ]
        n_outer = sum(factor.Z.shape[1] - inner for factor, _, inner in groups)
        for draws in blocks(len(self.values), len(rows) * (NODES + n_outer) + n_outer**2):
            yield self._integrand(rows, groups, cluster, draws)

    def _integrand(
        self,
        rows: Response,
        groups: list[tuple[_Factor, Array, bool]],
        cluster: Array,
        draws: slice,
    ) -> Integrand:
        values, eta = self.values[draws], list(self.predictor.eta(rows.pattern, draws))
        moving = sorted({factor.parameter for factor, _, _ in groups})
        stacked = np.stack([eta[k] for k in moving], axis=1)
        inner, parts = np.zeros_like(stacked), []
        for factor, members, has_inner in groups:
            pattern = rows.pattern[members]
            cells = np.s_[:, moving.index(factor.parameter), members]
            axes, missed = factor.directions(pattern[:1], self.leave_out)
            effects = values[:, factor.positions[factor.index[pattern[0]]]]
            shift, root = factor.given_the_rest(effects, axes[0][:, ~missed[0]], draws)
            stacked[cells] += shift @ factor.Z[pattern].T
            loading = factor.Z[pattern] @ root
            if has_inner:
                inner[cells], loading = loading[..., -1], loading[..., :-1]
            if loading.size:
                parts.append(np.zeros((*stacked.shape, loading.shape[2])))
                parts[-1][cells] = loading
        outer = np.concatenate([np.empty((*stacked.shape, 0)), *parts], axis=3)
        if np.ptp(rows.pattern) == 0 and len(moving) == 1:  # alike rows see only their effects' sum
            inner, outer = np.sqrt(inner**2 + np.square(outer).sum(axis=3)), outer[..., :0]
        centre, inner = stacked.reshape(len(values), -1), inner.reshape(len(values), -1)
        outer, family = outer.reshape(*centre.shape, outer.shape[3]), self.model.family
        return Integrand(
            family, rows, eta, moving, centre, outer, inner, np.tile(cluster, len(moving))
        )


def linked(labellings: Iterable[Array], n_rows: int) -> Array:
    """One label for rows that share any label, directly or through others. -1 is no label."""
    links = [sparse.csr_array((n_rows, 0))]
    for labels in labellings:
        rows = np.flatnonzero(labels >= 0)
        shape = (n_rows, labels.max() + 1)
        links.append(sparse.csr_array((np.ones(len(rows)), (rows, labels[rows])), shape))
    ties = sparse.hstack(links, "csr")
    component = connected_components(sparse.block_array([[None, ties], [ties.T, None]]))[1]
    return np.where(np.diff(ties.indptr) > 0, component[:n_rows], -1)

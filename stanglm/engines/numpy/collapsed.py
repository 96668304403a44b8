"""Gibbs sampling of a Gaussian model with many groups, at a cost of one sparse product a factor.

Each large factor is drawn jointly with the coefficients and the small terms, given the other large
factors (Papaspiliopoulos, Stumpf-Fetizon and Zanella, arXiv 2103.10875). The sds that bear on that
block are drawn first, with the block integrated out, so one that is near zero mixes too.

A state's position is an unconstrained point, and not in coordinates.
"""

from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse

from stanglm.common.arrays import Array, consecutive, triangular_inverse
from stanglm.common.moments import gram
from stanglm.formula.parsing import MEAN
from stanglm.model.statement import Model
from stanglm.precondition.coordinates import Coordinates, inverse_cholesky
from stanglm.samplers.chains import State
from stanglm.terms.constant import Constant
from stanglm.terms.groups import Groups
from stanglm.terms.offset import offset_of
from stanglm.terms.term import of_kind

FEW = 30  # effects, up to which a term goes with the coefficients
MOST_OVERLAP = 0.8  # of two terms, which is near the autocorrelation of drawing them in turn
MOST_DENSE, MOST_CELLS = 100, 20_000_000
CANDIDATES, DF, WIDEST = 7, 4, 20  # for the sds, from a t that stops so far out on their log scale


def large_factors(model: Model) -> list[Groups]:
    """None, unless these steps suit the model."""
    prior = model.coefficient_prior
    large = [term for term in of_kind(model.random, Groups) if len(term.names.effects) > FEW]
    size = len(model.layout.names) - sum(len(term.names.effects) for term in large)
    kinds = (term.shape[1] if term.columns != ("1",) else term.shape[1] ** 0.5 for term in large)
    suits = (
        model.family.is_quadratic
        and of_kind(model.terms, Constant)
        and len(model.observations)
        and (prior.normal | prior.flat).all()
        and size <= MOST_DENSE
        and all(
            n * (t.shape[0] * size) ** 2 < MOST_CELLS for t, n in zip(large, kinds, strict=True)
        )
        and all(_overlap(coarse, fine) < MOST_OVERLAP for coarse, fine in combinations(large, 2))
    )
    return large if suits else []


def _overlap(coarse: Groups, fine: Groups) -> float:
    """About how much of a column of one term the other can stand in for, if it is nested in it.

    That is all for two intercepts, and little for an intercept and a centred slope.
    """
    if fine.parents(coarse) is None:
        return 0
    total = partial(np.bincount, fine.index)
    shares = (
        sum(np.sum(total(a * b) ** 2 / (total(b * b) + 1e-300)) for b in fine.unconstrained.X.T)
        / (a @ a + 1e-300)
        for a in coarse.unconstrained.X.T
    )
    return float(max(shares))


class _Dense:
    """The coefficients, as steps from their mode, and then the effects of the small terms."""

    def __init__(self, coordinates: Coordinates, large: list[Groups]) -> None:
        model, prior = coordinates.model, coordinates.model.coefficient_prior
        rows, self.coordinates = model.observations, coordinates
        self.terms = {k: term for k, term in enumerate(model.random) if term not in large}
        X, every = model.columns[MEAN].X, np.arange(len(model.layout.names))
        parts = [X @ coordinates.whitening, *(t.matrix.toarray() for t in self.terms.values())]
        self.X, self.spans = np.hstack(parts)[rows.pattern], consecutive(p.shape[1] for p in parts)
        self.places = [model.layout.of(every, term).effects for term in self.terms.values()]
        self.y = rows.y - (offset_of(model.terms, MEAN) + X @ coordinates.mode)[rows.pattern]
        self.information, self.pull = gram(self.X, rows.copies), (rows.copies * self.y) @ self.X
        self.squares, self.count = rows.copies @ self.y**2, rows.copies.sum()
        to_prior = (model.prior_basis @ coordinates.whitening / prior.scale[:, None])[prior.normal]
        to_prior = np.pad(to_prior, ((0, 0), (0, self.X.shape[1] - X.shape[1])))
        start = prior.standardise(model.prior_basis @ coordinates.mode)[prior.normal]
        self.prior_precision, self.prior_pull = to_prior.T @ to_prior, -start @ to_prior

    def precision(self, precisions: list[Array]) -> Array:
        """Of its prior, from that of one set of effects in each term."""
        total = np.tile(self.prior_precision, (*precisions[0].shape[:-2], 1, 1))
        for (k, term), span in zip(self.terms.items(), self.spans[1:], strict=True):
            total[..., span, span] = np.kron(precisions[k], np.eye(term.shape[1]))
        return total

    def write(self, values: Array, position: Array) -> None:
        mode, steps = self.coordinates.mode, values[:, self.spans[0]]
        position[:, : len(mode)] = mode + steps @ self.coordinates.whitening.T
        for places, span in zip(self.places, self.spans[1:], strict=True):
            position[:, places] = values[:, span]


class _Given(NamedTuple):
    """For each chain and candidate: what its hyperparameters make of the block."""

    log_density: Array
    roots: Array  # of a group's covariance given the dense part, for each kind of group
    precision: Array  # of the dense part, with the factor integrated out
    mean: Array


class FactorStep:
    """Groups with the same information are of one kind, and enter only through their sums."""

    def __init__(self, dense: _Dense, term: Groups, others: list[Groups]) -> None:
        coordinates, self.dense, (q, J) = dense.coordinates, dense, term.shape
        model, hypers, rows = coordinates.model, coordinates.hypers, coordinates.model.observations
        every, self.number, self.shape = (
            np.arange(coordinates.size),
            model.random.index(term),
            (q, J),
        )
        self.own = model.layout.of(every, term).effects
        self.others = np.hstack([every[:0], *(model.layout.of(every, t).effects for t in others)])
        self.hyper = slice(len(coordinates.mode), model.layout.n_main)
        self.moving = np.r_[0, *(p for k in (self.number, *dense.terms) for p in hypers.places[k])]
        spread = coordinates.hyper_whitening[self.moving]
        self.proposal = np.linalg.cholesky(spread @ spread.T)

        Z, copies = term.matrix[rows.pattern], sparse.diags_array(rows.copies)
        rest = sparse.hstack([Z[:, :0], *(t.matrix[rows.pattern] for t in others)], "csr")
        self.pull, self.link = Z.T @ (copies @ dense.y), Z.T @ (copies @ dense.X)
        self.other_pull, self.other_link = rest.T @ (copies @ dense.y), rest.T @ (copies @ dense.X)
        self.cross, self.among = (sparse.csr_array(each.T @ copies @ rest) for each in (Z, rest))

        information = term.information(rows.totals(1.0, model.n_patterns))
        self.information, kind, self.counts = np.unique(
            information, axis=0, return_inverse=True, return_counts=True
        )
        self.kind, links = kind.ravel(), self.link.reshape(q, J, -1)
        self.by_kind = sparse.csr_array((np.ones(J), (self.kind, np.arange(J))))
        columns = links.swapaxes(0, 1).reshape(J, -1).T
        self.links_by_kind = sparse.vstack([self.by_kind * each for each in columns], "csr")
        products = (self.links_by_kind @ columns.T).reshape(
            q, -1, len(self.counts), q, links.shape[2]
        )
        self.link_products = products.transpose(2, 0, 3, 1, 4).reshape(-1, links.shape[2] ** 2)

    def __call__(self, state: State) -> None:
        position, rng, dense = state.position, state.rng, self.dense
        others, chains = position[:, self.others], np.arange(len(position))
        pull = (self.pull - (self.cross @ others.T).T).reshape(-1, *self.shape)
        squares = dense.squares + np.sum(
            others * ((self.among @ others.T).T - 2 * self.other_pull), 1
        )
        hyper, log_proposal = self._candidates(position[:, self.hyper], rng)
        given = self._given(hyper, pull, dense.pull - others @ self.other_link, squares)
        scores = np.nan_to_num(given.log_density - log_proposal, nan=-np.inf, posinf=-np.inf)
        chosen = chains, np.argmax(scores + rng.gumbel(size=scores.shape), axis=1)
        position[:, self.hyper], mean = hyper[chosen], given.mean[chosen]

        factor = np.linalg.cholesky(given.precision[chosen])
        values = (
            mean + np.linalg.solve(factor.mT, rng.standard_normal(mean.shape)[..., None])[..., 0]
        )
        dense.write(values, position)
        pull -= (values @ self.link.T).reshape(pull.shape)
        pull *= np.exp(-2 * hyper[chosen][:, :1, None])
        roots = given.roots[chosen][:, self.kind]
        standard = np.einsum("cjab,cbj->caj", roots, pull) + rng.standard_normal(pull.shape)
        position[:, self.own] = np.einsum("cjab,caj->cbj", roots, standard).reshape(len(mean), -1)

    def _candidates(self, current: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """The current hyperparameters and some independent ones, with their log proposal density.

        Choosing among them by their importance weights leaves the posterior as it is.
        """
        centre, size = self.dense.coordinates.hyper_mode[self.moving], len(self.moving)
        standard = rng.standard_t(DF, (len(current), 1 + CANDIDATES, size))
        standard[:, 0] = np.linalg.solve(self.proposal, (current[:, self.moving] - centre).T).T
        moves, hyper = standard @ self.proposal.T, current[:, None].repeat(1 + CANDIDATES, axis=1)
        hyper[..., self.moving] = centre + moves.clip(-WIDEST, WIDEST)
        log_density = -(DF + 1) / 2 * np.log1p(standard**2 / DF).sum(axis=2)
        return hyper, np.where(np.abs(moves).max(axis=2) < WIDEST, log_density, np.inf)

    def _given(self, hyper: Array, pull: Array, dense_pull: Array, squares: Array) -> _Given:
        """From the residuals about the other factors: their products with this factor's columns,
        with the dense ones, and with themselves."""
        dense, hypers, (chains, count, _) = self.dense, self.dense.coordinates.hypers, hyper.shape
        flat, (q, J), width = hyper.reshape(chains * count, -1), self.shape, len(dense.pull)
        total, precisions = hypers.log_prior(flat) - dense.count * flat[:, 0], []
        for k, factor in enumerate(hypers.factors(flat)):
            inverse = triangular_inverse(factor)
            precisions.append((inverse.mT @ inverse).reshape(chains, count, *factor.shape[1:]))
            total += hypers.model.random[k].shape[1] * np.log(np.einsum("naa->na", inverse)).sum(1)
        weight = np.exp(-2 * hyper[..., 0, None, None])
        roots = inverse_cholesky(
            weight[..., None] * self.information + precisions[self.number][:, :, None]
        )
        # Each kind's covariance, times the weight squared: (chains, candidates, kinds * q * q).
        spread = np.einsum("cnuka,cnukb->cnuab", roots, roots).reshape(chains, count, -1)
        spread *= weight[..., 0] ** 2
        by_group = pull.transpose(2, 0, 1)
        own = self.by_kind @ (by_group[..., None] * by_group[:, :, None]).reshape(J, -1)
        own = own.reshape(-1, chains, q * q).swapaxes(0, 1).reshape(chains, -1, 1)
        mixed = (self.links_by_kind @ by_group.reshape(J, -1)).reshape(q, width, -1, chains, q)
        mixed = mixed.transpose(3, 2, 0, 4, 1).reshape(chains, -1, width)

        precision = weight * dense.information + dense.precision(precisions)
        precision -= (spread @ self.link_products).reshape(precision.shape)
        slope = weight[..., 0] * dense_pull[:, None] + dense.prior_pull - spread @ mixed
        sign, log_determinant = np.linalg.slogdet(precision)
        precision[~(sign > 0)] = np.eye(width)  # so far out that rounding has taken over
        mean = np.linalg.solve(precision, slope[..., None])[..., 0]
        fit = (
            (spread @ own)[..., 0]
            + np.sum(slope * mean, axis=2)
            - weight[..., 0, 0] * squares[:, None]
        )
        total = total.reshape(chains, count) + (fit - log_determinant) / 2
        total += np.log(np.einsum("cnuaa->cnua", roots)).sum(axis=3) @ self.counts
        return _Given(np.where(sign > 0, total, -np.inf), roots, precision, mean)


def factor_steps(coordinates: Coordinates, large: list[Groups]) -> list[FactorStep]:
    dense = _Dense(coordinates, large)
    return [FactorStep(dense, term, [t for t in large if t is not term]) for term in large]

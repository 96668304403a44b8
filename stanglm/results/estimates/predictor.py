"""Draws of the linear predictors, the outcome and the log-likelihood, a block of rows at a time.

The arrays here are (rows, draws).
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from stanglm.common.arrays import Array
from stanglm.common.progress import blocks, in_threads, tracked_blocks
from stanglm.common.settings import generator
from stanglm.errors import InputError, listing
from stanglm.families.family import Eta
from stanglm.families.links import Link
from stanglm.formula.observations import Response
from stanglm.formula.parsing import MEAN
from stanglm.model.statement import CACHED_CELLS, Model
from stanglm.results.estimates.quantities import Quantity
from stanglm.results.estimates.treatment import KEPT
from stanglm.terms.groups import Groups
from stanglm.terms.term import Draws, Rows, Term

ALL = slice(None)


class Predictor:
    """For these terms, or the fitted ones. `modes` are those of `Treatment`, "fitted" by default.

    With a `seed`, unseen groups are drawn from the population.
    """

    def __init__(
        self,
        model: Model,
        values: Array,
        terms: Sequence[Term] | None = None,
        modes: Mapping[str, str] | None = None,
        seed: int | None = None,
    ) -> None:
        self.family, self.terms, self.n_draws = model.family, terms or model.terms, len(values)
        self.parts: dict[str, list[Draws]] = {term.parameter: [] for term in self.terms}
        # The columns and the covariance of each term that is integrated out.
        self.integrated: dict[str, list[tuple[Array, Array]]] = {name: [] for name in self.parts}
        fitted = {g.label: (number, g) for number, g in enumerate(model.groups)}
        for term in self.terms:
            part, mode = model.layout.of(values, term), (modes or {}).get(term.label, "fitted")
            if isinstance(term, Groups):
                (number, known), integrated = fitted[term.label], self.integrated[term.parameter]
                unseen, is_new = term.levels[len(known.levels) :], term.index >= len(known.levels)
                if mode == "marginal":
                    integrated.append((term.X, term.covariance(part)))
                elif mode == "followed" and unseen and seed is None:  # moved to one with no data
                    integrated.append((term.X * is_new[:, None], term.covariance(part)))
                    term = replace(known, index=term.index * ~is_new, X=term.X * ~is_new[:, None])
                elif mode in KEPT and unseen:
                    new = _new_effects(term, number, term.covariance(part), unseen, seed)
                    effects = np.dstack([part.effects.reshape(-1, *known.shape), new])
                    part = part._replace(effects=effects.reshape(len(values), -1))
            if mode in KEPT:
                self.parts[term.parameter].append(term.draws(part))

    def linear(self, rows: Rows, parameter: str = MEAN, draws: slice = ALL) -> Array:
        first, *others = self.parts[parameter]
        eta = first(rows, draws)
        for part in others:
            eta += part(rows, draws)
        return eta

    def variance(self, rows: Rows, parameter: str = MEAN) -> Array:
        """Of the sum of a row's integrated effects, over the population of groups."""
        variance = np.broadcast_to(0.0, (len(self.terms[0].X[rows, :0]), self.n_draws))
        for design, covariance in self.integrated[parameter]:
            Z = design[rows]
            products = (Z[:, :, None] * Z[:, None]).reshape(len(Z), -1)
            variance = variance + (products @ covariance.reshape(self.n_draws, -1).T).clip(0)
        return variance

    def value(self, rows: Rows, quantity: Quantity) -> Array:
        variance = self.variance(rows, quantity.parameter)
        eta = np.broadcast_to(self.linear(rows, quantity.parameter), variance.shape)
        return self.value_at(eta, variance, quantity, rows)

    @np.errstate(over="ignore")
    def value_at(self, eta: Array, variance: Array, quantity: Quantity, rows: Rows) -> Array:
        """With this predictor and variance for the quantity's parameter, and the rest at `rows`."""
        own = quantity.parameter
        if link := quantity.link:
            value = _marginal(link, eta, variance) if self.integrated[own] else link.inverse(eta)
            return np.asarray(value)
        etas, sds = [np.zeros((1, 1))] * len(self.family.parameters), {}
        for name, growth in quantity.growth.items():
            etas[k := self.family.place(name)] = eta if name == own else self.linear(rows, name)
            if not self.integrated[name] or growth == "linear":
                continue
            if growth == "steep":
                raise InputError(
                    f"Over the population of the groups in the formula for {name}, the mean is "
                    'infinite. Use groups="fitted" or groups="zero".'
                )
            if name == MEAN and growth == "exponential" and self.family.is_proportional:
                etas[0] = eta + variance / 2
            else:
                sds[k] = np.sqrt(variance if name == own else self.variance(rows, name))
        return quantity.averaged(etas, sds) if sds else quantity.at(etas)

    def eta(self, rows: Rows, draws: slice = ALL) -> Eta:
        """Every parameter's linear predictor, as a family takes them: (draws, rows)."""
        return [self.linear(rows, name, draws).T for name in self.family.parameters]

    @np.errstate(over="ignore")
    def outcome(self, rows: Rows, trials: Array, rng: np.random.Generator) -> Array:
        eta = [self.linear(rows, name) for name in self.family.parameters]
        for each, name in zip(eta, self.family.parameters, strict=True):
            if self.integrated[name]:
                each += np.sqrt(self.variance(rows, name)) * rng.standard_normal(each.shape)
        return np.asarray(self.family.simulate(rng, eta, trials[:, None]))

    @np.errstate(over="ignore")
    def log_likelihood(self, rows: Response) -> Array:
        """Of one copy of each row, constants included."""
        return self.family.log_likelihood(rows, self.eta(rows.pattern)).T

    def total_log_likelihood(self, rows: Response) -> Array:
        def block(span: slice) -> Array:
            return np.asarray(rows.copies[span] @ self.log_likelihood(rows.take(span)))

        return sum((part for _, part in self.mapped(block, len(rows), "Scoring")), np.zeros(1))

    def mapped(
        self, work: Callable[[slice], Array], count: int, label: str | None = None
    ) -> Iterator[tuple[slice, Array]]:
        """For work that draws nothing, and so may be done in any order."""
        return in_threads(work, count, max(len(self.family.levels), 1) * self.n_draws, label)

    def blocks(self, count: int, label: str) -> Iterator[slice]:
        width = max(len(self.family.levels), 1)
        return tracked_blocks(count, width * self.n_draws, label)


def _marginal(link: Link, eta: Array, variance: Array) -> Array:
    if link.growth != "bounded":
        return np.asarray(link.marginal(eta, variance))
    # Quadrature costs what its widest cell needs, so cells of like width go together.
    variance, mean = np.broadcast_to(variance, eta.shape).ravel(), np.empty(eta.size)
    widths = (4 * np.log2(variance.clip(1, 1e3))).astype(np.uint8)
    order, flat = np.argsort(widths, kind="stable"), eta.ravel()
    for span in blocks(len(order), 1, CACHED_CELLS // 4):
        cells = order[span]
        mean[cells] = link.marginal(flat[cells], variance[cells])
    return mean.reshape(eta.shape)


def _new_effects(
    term: Groups, number: int, covariance: Array, labels: tuple[str, ...], seed: int | None
) -> Array:
    """(draws, columns, labels)."""
    if seed is None:
        raise InputError(
            f"{term.grouping!r} has groups that were not in the fit: {listing(labels)}. Draw "
            'them from the population with new_groups="sample", or average over all '
            'groups with groups="marginal".'
        )
    variances, axes = np.linalg.eigh(covariance)
    # A stream for each label, so that a group is the same, and two differ, across calls.
    streams = (generator(seed, f"new group {number} {label}") for label in labels)
    noise = np.stack([rng.standard_normal(variances.shape) for rng in streams], axis=2)
    effects: Array = axes * np.sqrt(np.maximum(variances, 0))[:, None] @ noise
    return effects

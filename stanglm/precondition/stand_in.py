"""Normal priors that stand in for a horseshoe, so that Laplace's method can shape its posterior.

They are found as in expectation propagation. Each coefficient is weighed under the horseshoe, with
what the data say of it when the others have their stand-ins. Its own then shrinks it as much.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from stanglm.common.arrays import Array, consecutive
from stanglm.model.layout import Layout
from stanglm.model.statement import Model
from stanglm.precondition.bend import Bend
from stanglm.precondition.coordinates import Coordinates
from stanglm.precondition.exact_fit import refuse_exact_fit
from stanglm.precondition.hypers import Hypers
from stanglm.precondition.mode import ModeSolver
from stanglm.precondition.search import ROUGH, Search, first_guess
from stanglm.precondition.shrink import Shrink
from stanglm.priors.independent import Independent
from stanglm.terms.shrinkage import Shrinkage, log_local_prior, shrunk_precision
from stanglm.terms.term import Blocks

ROUNDS = 30
# Grids of log scales, about their priors' scales.
GLOBALS, SLABS = np.arange(-8, 8, 0.25), np.arange(-3, 4, 0.35)
PRODUCTS = np.arange(-16, 20, 0.5)  # of the global scale and a local one


class Weighed(NamedTuple):
    """One horseshoe's posterior, were its coefficients independent. Scales are logs."""

    widths: Array  # of the stand-ins
    scales: Array
    scale_sds: Array
    local_mode: Array
    local_width: Array
    local_drift: Array  # as the global scale rises


@dataclass(frozen=True)
class StandIn:
    model: Model
    weighed: list[Weighed]

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, model: Model) -> "StandIn":
        slabs = [np.full(len(t.members), np.exp(_centres(t)[1])) for t in model.horseshoes]
        start = widths = np.hstack(slabs) / np.sqrt(len(model.shrunk))
        hypers, factors, mode = Hypers(_plain(model, start)), np.ones(len(model.term_basis)), None
        solver = ModeSolver(hypers, hyper := first_guess(hypers), marginal=True)
        spans = consecutive(map(len, slabs))
        for _ in range(ROUNDS):
            factors[model.shrunk] = widths / start
            search = Search(solver.widened(factors), marginal=True)
            mode = search.solver.solve(hyper, mode, ROUGH)
            refuse_exact_fit(search.solver, mode)
            standard = search.solver.standard(mode.gamma, hyper)[model.shrunk]
            variance = np.square(search.solver.prior_map[model.shrunk] @ mode.root).sum(axis=1)
            share = (1 - variance).clip(1e-9)  # of the data
            estimate, information = standard * widths / share, share / variance / widths**2
            weighed = [
                _weigh(
                    term, estimate[span], information[span], hyper[:1].sum() * term.follows_sigma
                )
                for term, span in zip(model.horseshoes, spans, strict=True)
            ]
            change = np.log(np.hstack([each.widths for each in weighed]) / widths)
            if np.abs(change).max() < 0.15:
                break
            hyper, widths = search.step(mode)[0], widths * np.exp(0.7 * change.clip(-2, 2))
        return cls(model, weighed)

    @property
    def widths(self) -> Array:
        return np.hstack([each.widths for each in self.weighed])

    @property
    def plain(self) -> Model:
        return _plain(self.model, self.widths)

    def restored(self, plain: Coordinates) -> Coordinates:
        """Coordinates of the stand-in, made over for the model."""
        model, count = self.model, len(self.model.shrunk)
        to_shrunk = (model.prior_basis / model.coefficient_prior.scale[:, None])[model.shrunk]
        # The last of b become the shrunk coefficients, and the others are what is left given those.
        within, triangle = np.linalg.qr((to_shrunk @ plain.whitening).T, mode="complete")
        root, free = linalg.solve_triangular(triangle[:count], np.eye(count)), within[:, count:]
        of_groups = plain.share[:, len(plain.hypers.spreads) :].sum(axis=1)
        free = free @ np.linalg.eigh(free.T * of_groups @ free)[1]
        turn = np.hstack([free, within[:, :count] @ root.T])
        whitening, scales, sds = plain.whitening @ turn, *np.hstack([w[1:3] for w in self.weighed])
        new = [plain.hypers.n_scales] * len(scales)

        def padded(by_free: Array) -> Array:
            return np.insert(np.pad(by_free, ((0, count), (0, 0))), new, 0, axis=1)

        hyper_whitening = np.insert(np.insert(plain.hyper_whitening, new, 0, 0), new, 0, 1)
        places = new[0] + np.arange(len(new))
        hyper_whitening[places, places] = sds
        return replace(
            plain,
            hypers=Hypers(model),
            whitening=whitening,
            hyper_mode=np.insert(plain.hyper_mode, new, scales),
            hyper_whitening=hyper_whitening,
            stretch=np.insert(plain.stretch, new, 0),
            bow=np.insert(plain.bow, new, 1),
            drift=padded(free.T @ plain.drift),
            share=padded(np.square(free).T @ plain.share),
            pull_map=plain.pull_map @ turn,
            tails=None,
            funnels=None,
            bend=Bend.at(model, plain.mode, whitening[:, :-count]),
            shrink=self._shrink(
                root @ root.T, to_shrunk @ plain.mode, places, len(hyper_whitening)
            ),
        )

    def _shrink(self, precision: Array, centre: Array, places: Array, size: int) -> Shrink:
        terms, sizes = self.model.horseshoes, [len(each.widths) for each in self.weighed]
        to_own, to_slab = (np.eye(size)[places[k::2].repeat(sizes)] for k in (0, 1))
        to_sigma = np.outer(np.repeat([t.follows_sigma for t in terms], sizes), np.eye(size)[0])
        mode, width, drift = np.hstack([each[3:] for each in self.weighed])
        information = precision - np.diag(np.minimum(self.widths**-2, np.diag(precision)))
        pull = np.diag(precision) * centre
        return Shrink(
            to_own + to_sigma,
            to_slab,
            -2 * to_sigma,
            drift[:, None] * (to_own + to_sigma),
            mode,
            width,
            centre,
            information,
            pull,
        )


def _plain(model: Model, widths: Array) -> Model:
    forms = list(model.coefficient_prior.forms)
    for place, width in zip(model.shrunk, widths, strict=True):
        forms[place] = forms[place]._replace(shape="normal", scale=forms[place].scale * width)
    terms = [term for term in model.terms if term not in model.horseshoes]
    for term in model.fixed:
        own = Independent(forms[model.layout.spans(term).coefficients])
        terms[terms.index(term)] = replace(term, prior=term.prior._replace(independent=own))
    return replace(model, terms=tuple(terms), layout=Layout(terms))


def _centres(term: Shrinkage) -> Array:
    prior = term.prior.independent
    return np.asarray(np.log(np.maximum(prior.peak, prior.scale)) / prior.power)


def _weigh(term: Shrinkage, estimate: Array, information: Array, log_sigma: float) -> Weighed:
    """By sums over the grids. The axes are coefficient, slab, and product or global scale."""
    centres = _centres(term)
    globals_, slabs, products = centres[0] + GLOBALS, centres[1] + SLABS, centres[0] + PRODUCTS
    odds = information[:, None, None] / shrunk_precision(products + log_sigma, slabs[:, None])
    log_fit = -(np.log1p(odds) + (information * estimate**2)[:, None, None] / (1 + odds)) / 2
    fit = np.exp(log_fit - log_fit.max(axis=(1, 2), keepdims=True)) + 1e-300
    chance = special.softmax(log_local_prior(products[:, None] - globals_), axis=0)
    grid = np.stack(np.meshgrid(globals_, slabs), axis=2)
    log_prior = term.hyper_log_prior(Blocks(*[grid.reshape(-1, 2)] * 4)).reshape(grid.shape[:2])
    mass = special.softmax(log_prior + np.log(marginal := fit @ chance).sum(axis=0))
    scales = np.tensordot(mass, grid, 2)
    sds = np.sqrt(np.tensordot(mass, (grid - scales) ** 2, 2) + 0.1**2) * [1.5, 1]
    left = np.sum((fit / (1 + odds)) @ chance / marginal * mass, axis=(1, 2))  # to the prior
    taken = np.sum((fit * odds / (1 + odds)) @ chance / marginal * mass, axis=(1, 2))
    slab, own = np.abs(slabs - scales[1]).argmin(), np.abs(globals_ - scales[0]).argmin()
    given = fit[:, slab] * chance[:, own] / marginal[:, slab, own, None]
    logs = products - scales[0]
    mode = given @ logs
    spread = logs - mode[:, None]
    # A coefficient that may or may not matter must cross a valley, so its strides are doubled.
    width = np.sqrt(np.sum(given * spread**2, axis=1)).clip(0.5) * (1 + mode.clip(0, 1))
    drift = np.sum(given * spread * np.tanh(logs), axis=1) - 1
    return Weighed(np.sqrt(taken / left / information), scales, sds, mode, width, drift.clip(-1, 0))

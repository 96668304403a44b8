"""Independent draws from the prior, which needs no sampler."""

import numpy as np

from stanglm.common.arrays import Array
from stanglm.common.settings import generator
from stanglm.errors import InputError
from stanglm.model.statement import Model
from stanglm.terms.shrinkage import Shrinkage
from stanglm.terms.term import Blocks, Point

DRAWS = 20_000


def prior_draws(model: Model, names: list[str], seed: int) -> dict[str, Array]:
    rng, found = generator(seed, "prior"), dict[str, Array]()
    points = [term.draw_prior(rng, DRAWS) for term in model.terms]
    kept, coefficients = _coefficients(model, rng, points)
    for term, drawn in zip(model.terms, points, strict=True):
        own = coefficients[:, model.layout.spans(term).coefficients]
        point = Blocks(own, *(values[kept] for values in drawn[1:]))
        for block, values in zip(term.names, term.report(point), strict=True):
            # One set of effects stands for them all.
            found |= {n: values[:, i * values.shape[1] // len(block)] for i, n in enumerate(block)}
    return {name: found[name] for name in names}


def _coefficients(model: Model, rng: np.random.Generator, rest: list[Point]) -> tuple[Array, Array]:
    """Which draws have their cuts in order, and the coefficients of those."""
    prior, cuts = model.coefficient_prior, model.cuts
    drawn, log_sigma = prior.draw(rng, DRAWS), np.hstack([point.scales for point in rest])[:, :1]
    for term, point in zip(model.terms, rest, strict=True):
        if isinstance(term, Shrinkage):
            drawn[:, model.layout.places(term.members)] /= np.sqrt(term.precision(point, log_sigma))
    if len({(prior.forms[i], model.prior_rows[i].source) for i in cuts}) == 1:
        drawn[:, cuts] = np.sort(drawn[:, cuts])
    coefficients = np.linalg.solve(model.prior_basis, drawn.T).T
    kept = np.flatnonzero((np.diff(coefficients[:, cuts]) > 0).all(axis=1))
    if len(kept) < 200:
        raise InputError("Draws from the cuts' priors are seldom in order. Leave out prior=True.")
    return kept, coefficients[kept]

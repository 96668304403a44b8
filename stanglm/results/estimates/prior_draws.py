"""Independent draws from the prior, which needs no sampler."""

import numpy as np

from stanglm.common.arrays import Array
from stanglm.common.settings import generator
from stanglm.errors import InputError
from stanglm.model.statement import Model

DRAWS = 20_000


def prior_draws(model: Model, names: list[str], seed: int) -> dict[str, Array]:
    rng, found = generator(seed, "prior"), dict[str, Array]()
    coefficients = _coefficients(model, rng)
    for term in model.terms:
        own = coefficients[:, model.layout.spans(term).coefficients]
        point = term.draw_prior(rng, DRAWS)._replace(coefficients=own)
        for block, values in zip(term.names, term.report(point), strict=True):
            # One set of effects stands for them all.
            found |= {n: values[:, i * values.shape[1] // len(block)] for i, n in enumerate(block)}
    return {name: found[name] for name in names}


def _coefficients(model: Model, rng: np.random.Generator) -> Array:
    prior, cuts = model.coefficient_prior, model.cuts
    drawn = prior.draw(rng, DRAWS)
    if len({(prior.forms[i], model.prior_rows[i].source) for i in cuts}) == 1:
        drawn[:, cuts] = np.sort(drawn[:, cuts])
    coefficients = np.linalg.solve(model.prior_basis, drawn.T).T
    kept = coefficients[(np.diff(coefficients[:, cuts]) > 0).all(axis=1)]
    if len(kept) < 200:
        raise InputError("Draws from the cuts' priors are seldom in order. Leave out prior=True.")
    return np.asarray(kept)

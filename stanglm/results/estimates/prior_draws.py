"""Independent draws from the prior, which needs no sampler."""

from stanglm.common.arrays import Array
from stanglm.common.settings import generator
from stanglm.model.statement import Model

DRAWS = 20_000


def prior_draws(model: Model, names: list[str], seed: int) -> dict[str, Array]:
    rng, found = generator(seed, "prior"), dict[str, Array]()
    for term in model.terms:
        for own, values in zip(term.names, term.report(term.draw_prior(rng, DRAWS)), strict=True):
            # One set of effects stands for them all.
            found |= {n: values[:, i * values.shape[1] // len(own)] for i, n in enumerate(own)}
    return {name: found[name] for name in names}

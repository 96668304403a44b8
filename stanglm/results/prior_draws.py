"""Independent draws from the prior, which needs no sampler."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import stats

from stanglm.arrays import Array
from stanglm.errors import InputError
from stanglm.model.distributions import Form
from stanglm.model.layout import Parameters
from stanglm.model.posterior import Model
from stanglm.runs import generator

DRAWS = 20_000


def prior_draws(model: Model, names: list[str], seed: int) -> dict[str, Array]:
    priors, rng = model.priors, generator(seed, "prior")
    if priors.coefficients.flat.any() or priors.scales.flat.any():
        raise InputError("A Flat() prior has no density to draw. Leave out prior=True.")
    # All groups have one prior, so the first stands for each of them.
    groupings = tuple(replace(g, levels=g.levels[:1]) for g in model.layout.groupings)
    layout = replace(model.layout, groupings=groupings)
    small = replace(model, layout=layout, design=replace(model.design, groupings=groupings))

    stated = [_draw(form, False, rng) for form in priors.coefficients.forms]
    pairs = zip(priors.scales.forms, priors.scale_powers, strict=True)
    columns = [np.log(_draw(form, True, rng)) / power for form, power in pairs]
    for g, eta in zip(groupings, priors.lkj_shapes, strict=True):
        # Under LKJ the partial correlations are independent betas, and atanh is half their logit.
        for shape in eta + (len(g.columns) - 2 - np.tril_indices(len(g.columns), -1)[1]) / 2:
            columns.append(np.log(rng.gamma(shape, size=DRAWS) / rng.gamma(shape, size=DRAWS)) / 2)
    hyper = np.reshape(columns, (-1, DRAWS)).T
    effects = [np.empty((DRAWS, 0))] + [
        np.einsum("nab,nb->na", factor, rng.standard_normal(factor.shape[:2]))
        for factor in layout.cholesky_factors(hyper)
    ]
    coefficients = np.linalg.solve(priors.basis, stated).T
    values = small.report(Parameters(coefficients, hyper, np.hstack(effects)))
    copies = [1] * layout.n_main + [
        len(g.levels) for g in model.layout.groupings for _ in g.columns
    ]
    places = np.repeat(np.arange(len(copies)), copies)[
        pd.Index(model.layout.names).get_indexer(names)
    ]
    return dict(zip(names, values.T[places], strict=True))


def _draw(form: Form, positive: bool, rng: np.random.Generator) -> Array:
    shape = {"normal": stats.norm, "student_t": stats.t, "laplace": stats.laplace}[form.shape]
    arguments = (form.df,) * (form.shape == "student_t") + (form.loc, form.scale)
    if not positive:
        return np.asarray(shape.rvs(*arguments, size=DRAWS, random_state=rng))
    return np.asarray(shape.isf(rng.uniform(0, shape.sf(0, *arguments), DRAWS), *arguments))

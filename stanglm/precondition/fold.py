"""Many rows as a weighted sample of them, and one quadratic for what the sample lacks.

Over the narrow range that a row's predictors take in the posterior, its log-likelihood is nearly
quadratic. The quadratics of all rows are summed exactly, so the sample only has to estimate the sum
of what they leave out. Each row is kept with a chance in proportion to that remainder.

The error is the sd of the exact log-likelihood less the folded one, over the posterior. To first
order a mean moves by its covariance with that difference, and so by at most so many of its own sds.
"""

from copy import copy
from dataclasses import replace

import numpy as np

from stanglm.common.arrays import Array
from stanglm.model.statement import Model
from stanglm.precondition.coordinates import Coordinates
from stanglm.precondition.expansion import Expansion
from stanglm.terms.term import Blocks

FEWEST_ROWS, FEWEST_KEPT = 2000, 100
MOST_VARIABLES, MOST_PREDICTORS = 1500, 25
PROBES = 24  # to size the remainders, and as many again to try each sample
MEASURED = 64  # draws
ROW_COST = 40  # of a gradient, in products, beside those with its columns


def could_pay(model: Model) -> bool:
    """A Gaussian with one sigma needs none: Stan is given its sum of squares, exactly."""
    is_summed = model.family.is_quadratic and len(model.columns) == 1
    size = len(model.layout.names) - len(model.shrunk)
    return (
        len(model.observations) >= FEWEST_ROWS
        and not is_summed
        and size <= MOST_VARIABLES
        and len(model.family.parameters) <= MOST_PREDICTORS
        and _most_kept(model) >= FEWEST_KEPT
    )


def _most_kept(model: Model) -> float:
    """With which a gradient costs half as much."""
    each = ROW_COST + len(model.layout.blocks.coefficients) + model.n_dense
    patterns = min(len(model.observations), 2 * model.n_patterns)
    return patterns / 2 - (len(model.layout.names) - len(model.shrunk)) ** 2 / each


@np.errstate(all="ignore")
def folded(
    coordinates: Coordinates, draws: Array | None, error: float, rng: np.random.Generator
) -> Coordinates | None:
    """The same coordinates, for a model of as few rows as keep within `error`, if that pays.

    It is judged at some of the `draws` or, before there are any, in the normal approximation.
    """
    model, rows = coordinates.model, coordinates.model.observations
    if draws is None:
        points = coordinates.point(rng.standard_normal((2 * PROBES, coordinates.size)))[0]
    else:
        points = model.predictors_point(_far_and_near(draws, 2 * PROBES, rng)[0])
    probes, trials = (Blocks(*(block[start::2] for block in points)) for start in (0, 1))
    expansion = Expansion.of(model, coordinates.centre, probes)
    whole, exact = expansion.sums(model.observed, rows), model.log_likelihood(trials)
    eta = model.linear(coordinates.centre, model.observed)[0][0]
    order = np.argsort(
        eta + 1e3 * (rows.y > np.median(rows.y))
    )  # like rows stand in for each other
    count, sizes = float(FEWEST_KEPT), whole.remainders[order]
    while count <= _most_kept(model):
        taken, weights = _systematic(sizes, count, rng)
        part = _of_rows(model, order[taken], weights)
        part = replace(
            part, rest=expansion.rest(whole, expansion.sums(part.observed, part.response))
        )
        if (found := np.std(exact - part.log_likelihood(trials), ddof=1)) <= error:
            hypers = copy(coordinates.hypers)
            hypers.model = part
            return replace(coordinates, hypers=hypers)
        count *= np.clip(np.nan_to_num(found / error), 1.4, 4)
    return None


@np.errstate(all="ignore")
def folding_error(model: Model, part: Model, draws: Array, rng: np.random.Generator) -> float:
    """On all rows, at some of the draws."""
    some, weights = _far_and_near(draws, MEASURED, rng)
    point = model.predictors_point(some)
    differences = model.log_likelihood(point) - part.log_likelihood(point)
    return float(np.sqrt(np.cov(differences, aweights=weights)))


def _far_and_near(draws: Array, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Some draws with their weights. The far ones are favoured, since the error lies there."""
    distance = np.nan_to_num(np.abs(draws - draws.mean(axis=0)) / draws.std(axis=0)).max(axis=1)
    order = np.argsort(distance)
    taken, weights = _systematic(distance[order] ** 3, min(count, len(draws)), rng)
    return draws[order[taken]], weights


def _systematic(sizes: Array, count: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """A sample that is spread evenly along the items, and its weights."""
    chances = _chances(sizes, count)
    taken = np.flatnonzero(np.diff(np.floor(np.cumsum(np.r_[rng.random(), chances]))))
    return taken, 1 / chances[taken]


def _chances(sizes: Array, count: float) -> Array:
    """In proportion to the sizes but at most 1, and about `count` in all."""
    sizes = sizes.clip(max=1e100) + 1e-3 * np.median(sizes).clip(1e-100, 1e100)
    is_sure = np.zeros(len(sizes), dtype=bool)
    while True:
        chances = sizes * (max(count - is_sure.sum(), 1) / (sizes @ ~is_sure + 1e-300))
        if not (chances[~is_sure] > 1.05).any():
            return np.where(is_sure, 1, chances.clip(max=1))
        is_sure |= chances >= 1


def _of_rows(model: Model, taken: Array, weights: Array) -> Model:
    rows = model.observations.take(taken)
    terms = tuple(term.take(rows.pattern) for term in model.terms)
    response = replace(rows, pattern=np.arange(len(rows)), copies=rows.copies * weights)
    return replace(model, terms=terms, response=response)

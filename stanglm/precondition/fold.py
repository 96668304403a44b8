"""Many rows as a weighted sample of them, and one quadratic for what the sample lacks.

Over the narrow range that a row's predictors take in the posterior, its log-likelihood is nearly
quadratic. The quadratics of all rows are summed exactly, so the sample only has to estimate the sum
of what they leave out. Each row is kept with a chance in proportion to that remainder.

The error is the sd of the exact log-likelihood less the folded one, over the posterior. To first
order a mean moves by its covariance with that difference, and so by at most so many of its own sds.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from stanglm.common.arrays import Array
from stanglm.model.statement import Model
from stanglm.precondition.coordinates import Coordinates
from stanglm.precondition.expansion import Expansion, Sums
from stanglm.terms.term import Blocks, Point

FEWEST_ROWS, FEWEST_KEPT = 2000, 100
MOST_VARIABLES, MOST_PREDICTORS = 1500, 25
PROBES = 24  # to size the remainders, and as many again to try each sample
MEASURED = 64  # draws
ROW_COST = 40  # of a gradient, in products, beside those with its columns


class Scan(NamedTuple):
    """What folding needs of all the rows."""

    expansion: Expansion
    whole: Sums  # with the sizes of the pool's observations
    trials: Point
    exact: Array  # the log-likelihood at those
    pool: Model  # the rows to choose from, with weights if they are not all

    def error(self, part: Model) -> float:
        return float(np.std(self.exact - part.log_likelihood(self.trials), ddof=1))


def obstacle(model: Model) -> str | None:
    """To folding, however many the rows."""
    if (size := len(model.layout.names) - len(model.shrunk)) > MOST_VARIABLES:
        return f"it has {size:,} parameters or more, and a fold holds {MOST_VARIABLES:,}"
    if len(model.family.parameters) > MOST_PREDICTORS:
        return f"its outcome has more than {MOST_PREDICTORS} levels"
    return None


def could_pay(model: Model) -> bool:
    """A Gaussian with one sigma needs none: Stan is given its sum of squares, exactly."""
    is_summed = model.family.is_quadratic and len(model.columns) == 1
    is_long = len(model.observations) >= FEWEST_ROWS and _most_kept(model) >= FEWEST_KEPT
    return is_long and not is_summed and not obstacle(model)


def _most_kept(model: Model) -> float:
    """With which a gradient costs half as much."""
    each = ROW_COST + len(model.layout.blocks.coefficients) + model.n_dense
    patterns = min(len(model.observations), 2 * model.n_patterns)
    return patterns / 2 - (len(model.layout.names) - len(model.shrunk)) ** 2 / each


@dataclass
class Folder:
    """For a model whose rows are all in memory."""

    coordinates: Coordinates
    rng: np.random.Generator

    @np.errstate(all="ignore")
    def folded(self, draws: Array | None, error: float) -> Coordinates | None:
        """The same coordinates, for a model of as few rows as keep within `error`, if that pays.

        It is judged at some of the `draws` or, before there are any, in the normal approximation.
        """
        scan = self.scan(draws)
        rows, eta = (
            scan.pool.observations,
            scan.pool.linear(scan.expansion.centre, scan.pool.observed),
        )
        order = np.argsort(eta[0][0] + 1e3 * (rows.y > np.median(rows.y)))  # like rows together
        count, sizes = float(FEWEST_KEPT), scan.whole.sizes[0, order]
        while count <= _most_kept(scan.pool):
            taken, weights = _systematic(sizes, count, self.rng)
            part = with_rest(scan, _of_rows(scan.pool, order[taken], weights))
            if (found := scan.error(part)) <= error:
                return self.coordinates.of_model(part)
            count *= np.clip(np.nan_to_num(found / error), 1.4, 4)
        return self.unfolded(scan)

    @np.errstate(all="ignore")
    def error(self, part: Model, draws: Array) -> float:
        """On all rows, at some of the draws."""
        some, weights = _far_and_near(draws, MEASURED, self.rng)
        point = part.predictors_point(some)
        differences = self.log_likelihood(point) - part.log_likelihood(point)
        return float(np.sqrt(np.cov(differences, aweights=weights)))

    def reach(self, draws: Array | None) -> tuple[Expansion, Point]:
        """An expansion for the posterior's range, and further points to try it at."""
        coordinates, model = self.coordinates, self.coordinates.model
        if draws is None:
            points = coordinates.point(self.rng.standard_normal((2 * PROBES, coordinates.size)))[0]
        else:
            points = model.predictors_point(_far_and_near(draws, 2 * PROBES, self.rng)[0])
        probes, trials = (Blocks(*(block[start::2] for block in points)) for start in (0, 1))
        return Expansion.of(model, coordinates.centre, probes), trials

    def scan(self, draws: Array | None) -> Scan:
        return scan_of(self.coordinates.model, *self.reach(draws))

    def log_likelihood(self, point: Point) -> Array:
        return self.coordinates.model.log_likelihood(point)

    def unfolded(self, scan: Scan) -> Coordinates | None:
        """What is left to try when no sample of the pool will do."""
        return None


@np.errstate(all="ignore")
def scan_of(model: Model, expansion: Expansion, trials: Point) -> Scan:
    whole = expansion.sums(model.observed, model.observations)
    return Scan(expansion, whole, trials, model.log_likelihood(trials), model)


def with_rest(scan: Scan, part: Model) -> Model:
    kept = scan.expansion.sums(part.observed, part.observations)
    return replace(part, rest=scan.expansion.rest(scan.whole, kept))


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

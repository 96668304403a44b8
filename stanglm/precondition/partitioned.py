"""The mode and the fold of a model whose rows lie in partitions.

A weighted sample stands in for the rows, and its mode is found as any model's is. A pass then sums
the expansion of all rows there, and draws the next sample, in which the rows that say most are
surest to be. Its weights are adjusted to give the slope of all rows, so that its mode is about a
Newton step nearer theirs. The last pass is also the one that the fold is made from.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from stanglm import limits
from stanglm.common.arrays import Array
from stanglm.common.passes import Lottery, joined
from stanglm.formula.design import WITNESS, Design
from stanglm.formula.observations import Response
from stanglm.model.all_rows import AllRows, bare, model_on
from stanglm.model.statement import Model
from stanglm.precondition.coordinates import Coordinates
from stanglm.precondition.expansion import Expansion, Sums
from stanglm.precondition.fold import Folder, Scan, scan_of, with_rest
from stanglm.terms.term import Point

LEAST_SHARE = 0.05  # of its weight, that adjusting leaves to a row
HOPELESS = 0.04  # the error of a fold that is not worth sampling


class _Part(NamedTuple):
    slope: Array
    curvature: Array
    exact: Array
    sample: Lottery


@dataclass
class PartitionFolder(Folder):
    """Its coordinates are those of the sample that `rows.design` holds."""

    rows: AllRows
    last: Scan | None = None

    def resampled(self) -> Model:
        """On the next sample."""
        design, self.last = self._pass(None)
        weights = _adjusted(self.last, design)
        self.rows = replace(self.rows, design=design.on(design.frame, weights))
        return model_on(self.last.pool, self.rows.design)

    def scan(self, draws: Array | None) -> Scan:
        return self.last if self.last and draws is None else self._pass(draws)[1]

    def log_likelihood(self, point: Point) -> Array:
        return self.rows.log_likelihood("Checking the fold", self.coordinates.model, point)

    def unfolded(self, scan: Scan) -> Coordinates | None:
        part = with_rest(scan, scan.pool)
        return self.coordinates.of_model(part) if scan.error(part) < HOPELESS else None

    def _pass(self, draws: Array | None) -> tuple[Design, Scan]:
        model, (expansion, trials) = self.coordinates.model, self.reach(draws)
        own = model.observations
        sizes = _sizes(expansion.sums(model.observed, own), own)
        floor = float(np.average(sizes.clip(max=np.quantile(sizes, 0.99)), weights=own.copies))
        light = replace(expansion, model=bare(model))
        work = partial(_scanned, light, trials, floor + 1e-100, limits.HELD_ROWS)
        found = self.rows.total("Folding", work, _merged, int(self.rng.integers(2**31)))
        (frame, weights), witnesses = found.sample.winners(), self.rows.partitions.witnesses
        assert witnesses is not None
        weights = np.r_[np.full(len(witnesses), WITNESS), weights]
        design = self.rows.design.on(joined([witnesses, frame]), weights)
        pool = model_on(model, design)
        kept = expansion.sums(pool.observed, pool.observations)
        whole = kept._replace(slope=found.slope, curvature=found.curvature)
        return design, Scan(expansion, whole, trials, found.exact, pool)


def _sizes(sums: Sums, rows: Response) -> Array:
    """How much one copy of each says, by its remainder, which is cubic, and by its slope."""
    remainder, linear = (sums.sizes / rows.copies).clip(max=1e30)
    return np.asarray(remainder ** (2 / 3) + linear**2)


def _scanned(
    expansion: Expansion,
    trials: Point,
    floor: float,
    most: int,
    design: Design,
    rng: np.random.Generator,
) -> _Part:
    model = model_on(expansion.model, design)
    scan, (rows, place) = scan_of(model, expansion, trials), design.response.merged()
    sizes = (floor + _sizes(scan.whole, rows))[place] * design.response.copies
    sample = Lottery.of(design.frame, sizes, most, rng)
    return _Part(scan.whole.slope, scan.whole.curvature, scan.exact, sample)


def _merged(parts: list[_Part]) -> _Part:
    *sums, samples = zip(*parts, strict=True)
    slope, curvature, exact = (np.sum(each, axis=0) for each in sums)
    return _Part(slope, curvature, exact, Lottery.merged(list(samples)))


def _adjusted(scan: Scan, design: Design) -> Array:
    """The nearest weights that give the slope of all rows. One that stands for itself stays."""
    model, rows, weights = scan.pool, design.response, np.asarray(design.weights)
    terms = [term.unconstrained.take(rows.pattern) for term in model.terms]
    scores, free = scan.expansion.scores(terms, rows), rows.copies * (1 - 1 / weights).clip(0)
    gap = scan.whole.slope - rows.copies @ scores
    spread = (scores.T @ sparse.diags_array(free) @ scores).toarray()
    # The ridge gives up on a direction that hardly any sampled row has a part in.
    spread += np.diag(1e-6 * np.abs(np.diag(scan.whole.curvature)) + 1e-6)
    change = (scores @ np.linalg.solve(spread, gap)).clip(LEAST_SHARE - 1, 1 / LEAST_SHARE)
    return np.asarray(weights * (1 + free / rows.copies * change))

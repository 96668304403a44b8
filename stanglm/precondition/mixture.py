"""The modes that hold the posterior's mass, and how several are sampled in proportion.

Each mode has its own coordinates, and a smooth share of the posterior. Laid over one another in
those coordinates the shares make one density, close to standard normal, with no valley to cross
(Wang, Jones and Meng 2022, JASA 117, 835-851). A position drawn from it goes back to a mode with
a chance in proportion to that mode's part of the density there.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.linalg import norm
from scipy import special

from stanglm.common.arrays import Array
from stanglm.common.progress import blocks
from stanglm.model.statement import Model
from stanglm.precondition.adapting import adapted
from stanglm.precondition.coordinates import Coordinates
from stanglm.precondition.exact_fit import refuse_lone_rows
from stanglm.precondition.laplace import climb, coordinates_at
from stanglm.precondition.mode import BLUNT
from stanglm.precondition.search import HOPELESS, hills
from stanglm.precondition.stand_in import StandIn
from stanglm.terms.term import Blocks, Point

LEAST_MASS = 1e-4  # under half a draw in 4,000
MOST_MODES = 6
SHALLOW, DEEP = 0.2, 3.0  # valleys in log density: no valley at all, and one that holds a chain
FAR = 6  # sds, past which a hill needs its own coordinates even with no valley
DF = 6  # of a log scale's tails
LEAST_OVERLAP = 0.02


@dataclass(frozen=True)
class Mixture:
    modes: list[Coordinates]  # the heaviest first
    unreached: list[Coordinates]  # past MOST_MODES, and too remote for a chain to find

    @property
    def model(self) -> Model:
        return self.modes[0].model

    @property
    def size(self) -> int:
        return self.modes[0].size

    @cached_property
    def log_masses(self) -> Array:
        """By Laplace's approximation. They divide the work, and do not enter the result."""
        return np.asarray(special.log_softmax([mode.log_mass for mode in self.modes]))

    def log_density(self, position: Array) -> Array:
        if len(self.modes) == 1:
            return self.modes[0].log_density(position)
        return np.asarray(np.logaddexp.reduce(self._log_parts(position), axis=1))

    def convert(
        self, positions: Array, report: Callable[[Point], Array], rng: np.random.Generator
    ) -> Array:
        """Turns (chains, draws, size) positions into what `report` makes of them, in place."""
        for chain in positions:
            for rows in blocks(len(chain), self.size, cells=100_000):
                chain[rows] = report(self._points(chain[rows], rng))
        return positions

    def own_draws(self, k: int, positions: Array, rng: np.random.Generator) -> Array:
        """Which draws of the posterior, in mode k's coordinates, to count as draws of its share."""
        if len(self.modes) == 1:
            return np.ones(positions.shape[:2], dtype=bool)
        points = (self.modes[k].point(chain)[0] for chain in positions)
        return np.array([_choose(self._log_shares(point), rng) == k for point in points])

    def pooled(
        self, chains: list[Array], own: list[Array], rng: np.random.Generator
    ) -> tuple[Array, bool]:
        """One chain of `log_density`, from the `own` draws of a chain in each mode's coordinates.

        No chain need have left its mode: bridge sampling finds the masses (Meng and Wong 1996,
        Statistica Sinica 6, 831-860). Also says whether the draws suffice for that.
        """
        draws, counts = len(chains[0]), np.sum(own, axis=1)
        if counts.sum() < draws / 2:
            return chains[0], False
        positions = np.stack(chains, axis=1)[np.stack(own, axis=1)]
        parts, log_mass = self._log_parts(positions), self.log_masses
        for _ in range(500):
            log_drawn = special.logsumexp(parts - log_mass, b=counts, axis=1, keepdims=True)
            previous, log_mass = log_mass, special.logsumexp(parts - log_drawn, axis=0)
            if np.ptp(log_mass - previous) < 1e-5:
                break
        weights = special.softmax(parts - log_drawn).sum(axis=1)
        kept = np.searchsorted(
            np.cumsum(weights)[:-1], (np.arange(draws) + rng.random(draws)) / draws
        )
        likeness = special.softmax(parts - log_mass, axis=1)
        overlap = np.minimum(likeness, 1 - likeness).mean(axis=0)
        return positions[kept], bool(overlap.min() > LEAST_OVERLAP)

    @cached_property
    def description(self) -> str:
        """Of several modes: the parameter that most tells the two heaviest apart."""
        every, layout = self.modes + self.unreached, self.model.layout
        if len(pair := every[:2]) == 1:
            return ""
        rest = pair[0].hypers.n_levels
        sds = [np.r_[norm(m.root, axis=1), norm(m.hyper_whitening[rest:], axis=1)] for m in pair]
        centres = [np.r_[m.mode, m.hyper_mode[rest:]] for m in pair]
        place = int(np.argmax(np.abs(centres[0] - centres[1]) / np.hypot(*sds)))
        a, b = (self.model.report(m.centre)[0, place] for m in pair)
        return (
            f"The posterior has {len(every)} modes: {layout.names[place]!r} "
            f"is near {a:.3g} in one and {b:.3g} in another. Look for an outlier, or a prior at "
            "odds with the data."
        )

    def _points(self, position: Array, rng: np.random.Generator) -> Point:
        if len(self.modes) == 1:
            return self.modes[0].point(position)[0]
        chosen, values = _choose(self._log_parts(position), rng), np.empty_like(position)
        for k in np.unique(chosen):
            values[chosen == k] = np.hstack(self.modes[k].point(position[chosen == k])[0])
        return self.model.layout.split(values)

    def _log_parts(self, position: Array) -> Array:
        """(positions, modes). All the modes' points are scored in one call, which is quicker."""
        count = len(self.modes)
        with np.errstate(all="ignore"):
            points, log_jacobians = zip(*(m.point(position) for m in self.modes), strict=True)
            point = Blocks(*map(np.vstack, zip(*points, strict=True)))
            parts = self.model.log_density(point).reshape(count, -1) + log_jacobians
            parts += np.einsum("knk->kn", self._log_shares(point).reshape(count, -1, count))
        return np.where(np.isfinite(parts.T), parts.T + [m.log_volume for m in self.modes], -np.inf)

    def _log_shares(self, point: Point) -> Array:
        kernels = np.column_stack([kernel(point) for kernel in self._kernels]) + self.log_masses
        return np.asarray(kernels - np.logaddexp.reduce(kernels, axis=1, keepdims=True))

    @cached_property
    def _kernels(self) -> list[Callable[[Point], Array]]:
        return [_log_kernel(mode) for mode in self.modes]


def _log_kernel(mode: Coordinates) -> Callable[[Point], Array]:
    """A mode's normal approximation, with the long tails that it really has: those of a log scale,
    and of each t prior that holds its coefficient near the centre."""
    basis, prior = mode.model.prior_basis, mode.model.coefficient_prior
    start = prior.standardise(basis @ mode.mode)
    held = prior.student_t & (start**2 < prior.df)
    weight = np.sqrt(prior.precision(start, BLUNT)) / prior.scale
    to_held, df = (weight[:, None] * basis @ mode.whitening)[held].T, prior.df[held] + 1

    def log_kernel(point: Point) -> Array:
        b, t = mode.offsets(point)
        squares = np.square(b @ to_held)
        total = (squares - df * np.log1p(squares / df)).sum(axis=1) - np.square(b).sum(axis=1)
        return np.asarray(
            (total - (DF + 1) * np.log1p(t**2 / DF).sum(axis=1)) / 2 - mode.log_volume
        )

    return log_kernel


def find_modes(model: Model, rng: np.random.Generator | None = None) -> Mixture:
    """With `rng`, the search has random starts besides its own."""
    if model.horseshoes:
        return _under_a_horseshoe(model, rng)
    search = hills(model, marginal=True, rng=rng)
    best, *others = sorted(search.found, key=search.height, reverse=True)
    refuse_lone_rows(search.solver, best)
    modes = [coordinates_at(climb(search.solver, best))]
    for hill in others:
        point = search.solver.point(hill)
        if hill.log_marginal > best.log_marginal - HOPELESS and _is_apart(modes, point):
            mode = coordinates_at(climb(search.solver, hill))
            if _is_apart(modes, mode.centre):
                modes.append(mode)
    if len(modes) > 1:
        modes.sort(key=lambda mode: -mode.log_mass)
        modes = [m for m in modes if m.log_mass > modes[0].log_mass + np.log(LEAST_MASS)]
    kept, rest = modes[:MOST_MODES], modes[MOST_MODES:]
    if len(modes) == 1:  # several are laid over one another, and so keep one shape
        return Mixture([adapted(modes[0])], [])
    return Mixture(kept, [mode for mode in rest if _valley(kept, mode.centre) > DEEP])


def _under_a_horseshoe(model: Model, rng: np.random.Generator | None) -> Mixture:
    """Its modes are too far from normal to be laid over one another, so the rest are reported."""
    stand_in = StandIn.of(model)
    plain = find_modes(stand_in.plain, rng)
    best, *others = plain.modes + plain.unreached
    remote = (mode for mode in others if _valley([best], mode.centre) > DEEP)
    return Mixture([stand_in.restored(best)], [*map(stand_in.restored, remote)])


def _is_apart(modes: list[Coordinates], point: Point) -> bool:
    distance = min(np.abs(np.hstack(mode.offsets(point))).max() for mode in modes)
    return bool(distance > FAR) or _valley(modes, point) > SHALLOW


def _valley(modes: list[Coordinates], point: Point) -> float:
    """How far the log density falls below that at `point`, on the straight way to a mode."""
    depths = []
    with np.errstate(all="ignore"):
        for mode in modes:
            path = mode.log_density(np.linspace(1, 0, 24)[:, None] * mode.position_of(point))
            depths.append(path[0] - path.min())
    return float(np.nan_to_num(depths, nan=np.inf).min())


def _choose(log_weights: Array, rng: np.random.Generator) -> Array:
    return np.asarray(np.argmax(log_weights + rng.gumbel(size=log_weights.shape), axis=1))

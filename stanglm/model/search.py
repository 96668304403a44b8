"""The search for every hill of a posterior.

At given scales, and under normal, Laplace or flat priors, the log posterior is concave. So a second
mode needs other scales, as when a wide sigma explains an outlier or excuses a prior, or else a
coefficient on the other side of a Student t prior's shoulder. The search starts from both.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from stanglm.arrays import Array
from stanglm.errors import InputError
from stanglm.model.marginal import DELTA, central_differences
from stanglm.model.mode import Mode, ModeSolver
from stanglm.model.posterior import Model

LOW = np.log(1e-3)  # the least scale to start from, relative to the first guess
ROUGH = 0.1  # the tolerance of a solve on the way
MOST_STEPS = 25
MOST_HILLS = 40
HOPELESS = 50  # the fall in log density from the best hill, past which one is not followed up
RANDOM_STARTS = 12


@np.errstate(all="ignore")
def hills(model: Model, marginal: bool, rng: np.random.Generator | None = None) -> "Search":
    """Of the marginal posterior or the joint one. With `rng`, random starts are tried as well."""
    guess = _first_guess(model)
    search = Search(ModeSolver(model, guess), marginal)
    first = search.solver.solve(guess, tolerance=ROUGH)
    if not np.isfinite(first.log_density):
        raise InputError(
            "The data are impossible under this prior and offset, to the precision of a computer. "
            "Widen the prior, and under a log link give an exposure as offset(log(exposure))."
        )
    search.follow(guess, first)
    if len(model.observations):
        low, high = _extremes(search.solver, guess)
        for hyper in _corners(model, low, high):
            search.follow(hyper, search.found[0])
        for _ in range(RANDOM_STARTS if rng else 0):
            assert rng
            search.follow(rng.uniform(low, high), _dispersed(search.solver, first, rng))
        search.cross_shoulders()
    return search


class Search:
    """`found` holds a point near the top of each hill, and at times two of one."""

    def __init__(self, solver: ModeSolver, marginal: bool) -> None:
        self.solver, self.marginal, self.model = solver, marginal, solver.model
        self.found: list[Mode] = []
        self._tolerances: list[Array] = []

    def height(self, mode: Mode) -> float:
        if self.marginal:
            return mode.log_marginal
        return mode.log_density - float(mode.hyper @ self.model.priors.scale_powers)

    def follow(self, hyper: Array, mode: Mode) -> None:
        """Goes uphill from these scales, until it settles or meets a hill that is known."""
        size = self.model.layout.n_scales
        for _ in range(MOST_STEPS):
            try:
                mode = self.solver.solve(hyper, mode, ROUGH if size else 1e-9)
                if not np.isfinite(mode.log_density) or self._is_known(hyper, mode):
                    return
                hyper, sd = self._step(mode)
            except np.linalg.LinAlgError:  # a start so far out that rounding has taken over
                return
            if not (np.abs(hyper - mode.hyper)[:size] > 0.3 * sd).any():
                break
            if self._is_known(hyper, mode):
                return
            refuse_exact_fit(self.model, hyper)
        self.found.append(self.solver.solve(mode.hyper, mode) if size else mode)
        self._tolerances.append(np.clip(2 * sd, 0.05, 0.7))

    def cross_shoulders(self) -> None:
        waiting = deque(self.found)
        while waiting and len(self.found) < MOST_HILLS:
            mode, count = waiting.popleft(), len(self.found)
            if count == 1 or self.height(mode) > max(map(self.height, self.found)) - HOPELESS:
                for start in _across_shoulders(self.solver, mode):
                    # The scales go first, or they could pull the coefficients straight back.
                    self.follow(self._step(start)[0], start)
            waiting += self.found[count:]

    def _is_known(self, hyper: Array, mode: Mode) -> bool:
        return any(
            (np.abs(hyper - other.hyper)[: len(tolerance)] < tolerance).all()
            and np.array_equal(_sides(self.solver, mode), _sides(self.solver, other))
            for other, tolerance in zip(self.found, self._tolerances, strict=True)
        )

    def _step(self, mode: Mode) -> tuple[Array, Array]:
        """Better hyperparameters, and roughly the posterior sd of each log scale.

        A variance is multiplied by the ratio of the squares that it explains to their degrees of
        freedom (MacKay 1992, Neural Computation 4, 415-447). That takes one solve, and comes up to
        the nearest mode without passing it.
        """
        model, size = self.model, self.model.layout.n_scales
        if not size:
            return mode.hyper, mode.hyper
        squares, freedom = np.zeros((2, size))
        for k, sds in enumerate(model.layout.sd_slices):
            variance, spread = np.exp(2 * mode.hyper[sds]), mode.effect_covariances[k]
            effects = mode.effects[model.design.effect_slices[k]].reshape(len(variance), -1)
            squares[sds] = np.square(effects).sum(axis=1) / variance
            freedom[sds] = np.maximum(len(spread) - np.einsum("jaa->a", spread) / variance, 0)
        if model.layout.has_scale:
            squares[0], freedom[0] = self._residual_balance(mode, freedom.sum())
        steps = DELTA * np.eye(size, len(mode.hyper))
        moved = mode.hyper + np.vstack([steps, -steps, 0 * mode.hyper])
        slope, bend = central_differences(model.hyper_log_prior(moved))
        jacobian = model.priors.scale_powers
        up = squares + np.maximum(slope - jacobian, 0) + jacobian * self.marginal + 1e-9
        down = freedom + np.maximum(jacobian - slope, 0) + 1e-9
        information = up + down + np.abs(bend)
        step = np.log(up / down) / 2 * (up + down) / information
        hyper = mode.hyper + _with_correlations(model, np.nan_to_num(step).clip(-5, 5))
        return hyper, np.nan_to_num(information**-0.5, nan=1)

    def _residual_balance(self, mode: Mode, of_effects: float) -> tuple[float, float]:
        """The squares and degrees of freedom of the family's scale."""
        model, rows, solver = self.model, self.model.observations, self.solver
        if not len(rows):
            return 0, 0
        eta = solver.eta(mode.gamma, mode.effects)[rows.pattern]
        scales = np.exp(mode.hyper[0] + np.array([[1e-4], [-1e-4]]))
        kernels = model.family.log_kernel(rows.y, rows.trials, eta[None], scales)
        slope = (kernels[0] - kernels[1]) @ rows.copies / 2e-4
        variances = model.family.variance(np.tile(model.family.mean(eta), (2, 1)), scales)
        count = np.nan_to_num(np.log(variances[0] / variances[1])) @ rows.copies / 4e-4
        fitted = of_effects + len(mode.gamma) - _prior_shares(solver, mode).sum()
        left = max(1 - self.marginal * fitted / rows.copies.sum(), 0)
        return max(count + slope, 0), count * left


def refuse_exact_fit(model: Model, hyper: Array) -> None:
    """The scale of a continuous response then falls until rounding error stops it."""
    y = model.observations.y
    if model.family.discrete or not len(y):
        return
    rounding = 1e-6 if model.family.link == "log" else max(1e-9 * y.std(), 1e-15 * np.abs(y).max())
    if np.exp(hyper[0]) < rounding:
        raise InputError(
            "The model fits the response exactly, so its spread cannot be estimated. Remove the "
            "predictor that it was computed from, or the groups within which it is constant."
        )


def _column_sizes(model: Model) -> Array:
    """What each scale multiplies."""
    sizes = [np.sqrt(np.mean(z**2)) or 1 for g in model.predictors.groupings for z in g.Z.T]
    return np.array([1] * model.layout.has_scale + sizes, dtype=float)


def _with_correlations(model: Model, log_scales: Array) -> Array:
    return np.pad(log_scales, (0, len(model.layout.hyper_names) - len(log_scales)))


def _first_guess(model: Model) -> Array:
    """The size of each scale that the data suggest, kept within reach of its prior."""
    priors, rows, unit = model.priors, model.observations, 1.0
    if len(rows) and rows.y.min() < rows.y.max():
        unit = model.family.prior_location(rows.y, rows.trials, rows.copies)[1]
    guess = 0.5 * unit / _column_sizes(model)
    reach = (np.maximum(priors.scales.loc, 0) + priors.scales.scale) ** (1 / priors.scale_powers)
    usable = priors.scales.flat | ((guess < 10 * reach) & (len(rows) > 0))
    return _with_correlations(model, np.log(np.where(usable, guess, reach)))


def _extremes(solver: ModeSolver, guess: Array) -> tuple[Array, Array]:
    """Scales that explain nothing, and scales that explain the data from the prior's centre."""
    model, rows = solver.model, solver.model.observations
    if not len(guess):
        return guess, guess
    centre = solver.eta(solver.prior_centre, np.zeros(0))[rows.pattern]
    gap = np.abs(model.family.rough_eta(rows.y, rows.trials) - centre).max()
    log_guess = guess[: model.layout.n_scales]
    high = np.log(np.maximum(gap / _column_sizes(model), 4 * np.exp(log_guess)))
    return _with_correlations(model, log_guess + LOW), _with_correlations(model, high)


def _corners(model: Model, low: Array, high: Array) -> Iterator[Array]:
    """All scales low or high, each the odd one out, and each at a prior's peak above zero."""
    size, priors = model.layout.n_scales, model.priors
    odd = np.eye(size + 1, size, dtype=bool)
    for is_high in np.unique(np.vstack([odd, ~odd]), axis=0) if size else ():
        yield np.where(_with_correlations(model, is_high), high, low)
    if (peaked := priors.scales.loc > 0).any():
        peak = np.log(np.where(peaked, priors.scales.loc, 1)) / priors.scale_powers
        for rest in (low, high):
            yield _with_correlations(model, np.where(peaked, peak, rest[:size]))


def _dispersed(solver: ModeSolver, mode: Mode, rng: np.random.Generator) -> Mode:
    """Each coefficient with a t prior at its centre, or else where the data alone put it."""
    heavy = solver.model.priors.coefficients.student_t
    pinned = rng.random(len(heavy)) < rng.random()
    return _restarted(solver, mode, heavy & pinned, heavy & ~pinned)


def _sides(solver: ModeSolver, mode: Mode) -> Array:
    """-1, 0 or 1 for each prior: whether it is a Student t past the point where it turns convex."""
    prior, standard = solver.model.priors.coefficients, solver.standard(mode.gamma)
    return np.asarray(np.sign(standard) * prior.student_t * (standard**2 > prior.df))


def _prior_shares(solver: ModeSolver, mode: Mode) -> Array:
    """Of the information on the quantity that each prior is on."""
    prior, standard = solver.model.priors.coefficients, solver.standard(mode.gamma)
    variance = np.square(solver.prior_map @ mode.root).sum(axis=1)
    return np.asarray(variance * prior.precision(standard, solver.rounding))


def _across_shoulders(solver: ModeSolver, mode: Mode) -> Iterator[Mode]:
    """Starts with coefficients that are out in a t's tail brought to its centre, and with those
    that it holds back set free: one at a time, in exchange, and all together."""
    prior, standard = solver.model.priors.coefficients, solver.standard(mode.gamma)
    if not prior.student_t.any():
        return
    share, outer = _prior_shares(solver, mode), _sides(solver, mode) != 0
    inner, nothing = prior.student_t & ~outer, np.zeros_like(outer)
    alone = standard / np.maximum(1 - share, 1e-12)  # what the data would say without that prior
    held = inner & (share > 0.25) & (alone**2 > prior.df)
    changes = [(outer, nothing), (nothing, inner & held.any())]
    for one in np.eye(len(outer), dtype=bool)[outer | held][:MOST_HILLS]:
        changes += [(one, nothing), (one, inner)] if outer @ one else [(nothing, one)]
    for pinned, freed in np.unique(changes, axis=0):
        if pinned.any() or freed.any():
            yield _restarted(solver, mode, pinned, freed)


def _restarted(solver: ModeSolver, mode: Mode, pinned: Array, freed: Array) -> Mode:
    """With some coefficients moved to their priors' centres, and others rid of their priors."""
    spread, standard = solver.prior_map[pinned] @ mode.root, solver.standard(mode.gamma)[pinned]
    move = mode.root @ np.linalg.lstsq(spread, -standard)[0]
    moved = replace(mode, gamma=mode.gamma + move, effects=mode.effects - mode.effects_map @ move)
    if not freed.any():
        return moved
    # Wide enough to leave the data their say, but not so wide that separation runs away.
    slack = 30 / np.sqrt(np.maximum(1 - _prior_shares(solver, mode), 1e-12))
    freed = freed | ((_sides(solver, mode) != 0) & ~pinned)
    return solver.widened(np.where(freed, slack, 1)).solve(mode.hyper, moved, ROUGH)

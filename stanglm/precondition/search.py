"""The search for every hill of a posterior.

At given scales, and under normal, Laplace or flat priors, the log posterior is concave. So a second
mode needs other scales, as when a wide sigma explains an outlier or excuses a prior, or else a
coefficient on the other side of a Student t prior's shoulder. The search starts from both. Where
a spread has a formula it can excuse any one prior of the mean, so each of those has a shoulder too.

A mixture is not concave: its heavy tails or its extra zeros can excuse any set of rows. So the
search also starts from fits that excuse half of them, or none.
"""

import contextlib
from collections import deque
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from stanglm.common.arrays import Array
from stanglm.common.moments import triangular_factor
from stanglm.errors import InputError
from stanglm.families.family import moved
from stanglm.formula.observations import Response
from stanglm.formula.parsing import MEAN
from stanglm.model.statement import Model
from stanglm.precondition.exact_fit import refuse_exact_fit
from stanglm.precondition.hypers import Hypers
from stanglm.precondition.marginal import DELTA, central_differences
from stanglm.precondition.mode import Mode, ModeSolver

LOW = np.log(1e-3)  # the least scale to start from, relative to the first guess
ROUGH = 0.1  # the tolerance of a solve on the way
MOST_STEPS = 25
MOST_HILLS = 40
HOPELESS = 50  # the fall in log density from the best hill, past which one is not followed up
FEW_RIDGES = 4  # more, as for the levels of a factor, start low or high together
RANDOM_STARTS = 12
STRAINED = 2.0  # scales from its centre: the shoulder of a prior that a spread could excuse


@np.errstate(all="ignore")
def hills(model: Model, marginal: bool, rng: np.random.Generator | None = None) -> "Search":
    """Of the marginal posterior or the joint one. With `rng`, random starts are tried as well."""
    hypers = Hypers(model)
    guess = first_guess(hypers)
    search = Search(ModeSolver(hypers, guess, marginal), marginal)
    first = search.solver.solve(guess, tolerance=ROUGH)
    search.follow(guess, first)
    if len(model.observations) and np.isfinite(first.log_density):
        low, high = _extremes(search.solver, guess)
        for hyper in _corners(hypers, low, high):
            search.follow(hyper, search.found[0] if search.found else first)
        for _ in range(RANDOM_STARTS if rng else 0):
            assert rng
            search.follow(rng.uniform(low, high), _dispersed(search.solver, first, rng))
        if model.family.is_mixture and search.found:
            for rows in _other_rows(search.solver, search.found[0], rng):
                part = Search(search.solver.given(rows), marginal)
                with contextlib.suppress(InputError):  # a half may be fitted exactly
                    part.follow(search.found[0].hyper, search.found[0])
                for start in part.found:
                    search.follow(start.hyper, start)
        search.cross_shoulders()
    if not search.found:
        raise InputError(
            "The data are impossible under this prior and offset, to the precision of a computer. "
            "Widen the prior, and under a log link give an exposure as offset(log(exposure))."
        )
    return search


class Search:
    """`found` holds a point near the top of each hill, and at times two of one."""

    def __init__(self, solver: ModeSolver, marginal: bool) -> None:
        self.solver, self.marginal, self.hypers = solver, marginal, solver.hypers
        self.found: list[Mode] = []
        self._tolerances: list[Array] = []

    def height(self, mode: Mode) -> float:
        if self.marginal:
            return mode.log_marginal
        return mode.log_density - float(mode.hyper @ self.hypers.jacobian)

    def follow(self, hyper: Array, mode: Mode) -> None:
        """Goes uphill from these scales, until it settles or meets a hill that is known."""
        size = self.hypers.n_scales
        for _ in range(MOST_STEPS):
            try:
                # Where effects can stand in for a level, little of its slope is left to see.
                rough = ROUGH * (1 - self.solver.level_map(mode)[1].max(initial=0))
                mode = self.solver.solve(hyper, mode, rough if size else 1e-9)
                spike = refuse_exact_fit(self.solver, mode, not (self.marginal or self.found))
                if spike and not self.marginal:
                    return
                if not np.isfinite(self.height(mode)) or self._is_known(hyper, mode):
                    return
                hyper, sd = self.step(mode)
            except np.linalg.LinAlgError:  # a start so far out that rounding has taken over
                return
            if not (np.abs(hyper - mode.hyper)[:size] > 0.3 * sd).any():
                break
            if self._is_known(hyper, mode):
                return
        mode = self.solver.solve(mode.hyper, mode) if size else mode
        if np.isfinite(self.height(mode)):
            self.found.append(mode)
            self._tolerances.append(np.clip(2 * sd, 0.05, 0.7))

    def cross_shoulders(self) -> None:
        waiting = deque(self.found)
        while waiting and len(self.found) < MOST_HILLS:
            mode, count = waiting.popleft(), len(self.found)
            if count == 1 or self.height(mode) > max(map(self.height, self.found)) - HOPELESS:
                for start in _across_shoulders(self.solver, mode):
                    # The scales go first, or they could pull the coefficients straight back.
                    self.follow(self.step(start)[0], start)
            waiting += self.found[count:]

    def _is_known(self, hyper: Array, mode: Mode) -> bool:
        return any(
            (np.abs(hyper - other.hyper)[: len(tolerance)] < tolerance).all()
            and np.array_equal(_sides(self.solver, mode), _sides(self.solver, other))
            and not (self.solver.model.family.is_mixture and _distance(mode, other) > 2)
            for other, tolerance in zip(self.found, self._tolerances, strict=True)
        )

    def step(self, mode: Mode) -> tuple[Array, Array]:
        """Better hyperparameters, and roughly the posterior sd of each log scale.

        A variance is multiplied by the ratio of the squares that it explains to their degrees of
        freedom (MacKay 1992, Neural Computation 4, 415-447). That takes one solve, and comes up to
        the nearest mode without passing it.
        """
        hypers, size = self.hypers, self.hypers.n_scales
        if not size:
            return mode.hyper, mode.hyper
        squares, freedom = np.zeros((2, size))
        for k, (term, span) in enumerate(mode.groups.terms if mode.groups else ()):
            sds = hypers.places[k][0]
            variance, spread = np.exp(2 * mode.hyper[sds]), mode.effect_covariances[k]
            squares[sds] = np.square(mode.effects[span].reshape(term.shape)).sum(axis=1) / variance
            freedom[sds] = np.maximum(len(spread) - np.einsum("jaa->a", spread) / variance, 0)
        of_effects = freedom.sum()
        for i in range(len(hypers.spreads)):
            squares[i], freedom[i] = self._residual_balance(mode, i, of_effects)
        steps = DELTA * np.eye(size, len(mode.hyper))
        around = mode.hyper + np.vstack([steps, -steps, 0 * mode.hyper])
        slope, bend = central_differences(self.solver.hyper_log_prior(mode.gamma, around))
        jacobian, left_out = np.abs(hypers.jacobian).clip(1), hypers.jacobian * (not self.marginal)
        up = squares + np.maximum(slope - jacobian, 0) + jacobian - left_out + 1e-9
        down = freedom + np.maximum(jacobian - slope, 0) + 1e-9
        information = up + down + np.abs(bend)
        levels, taken = slice(hypers.n_levels), self.solver.level_map(mode)[1]
        information[levels] *= 1 - taken.clip(max=0.9999)
        step = np.log(up / down) / 2 * (up + down) / information
        if (taken * (step**2 * information)[levels] > 1).any():
            step[levels.stop :] = 0  # the effects that stand in for a level say nothing of their sd
        hyper = mode.hyper + hypers.padded(np.nan_to_num(step).clip(-5, 5))
        return hyper, np.nan_to_num(information**-0.5, nan=1)

    def _residual_balance(self, mode: Mode, i: int, of_effects: float) -> tuple[float, float]:
        """The squares and degrees of freedom of one of the family's spreads."""
        solver, family, rows = self.solver, self.solver.model.family, self.solver.model.observations
        if not len(rows):
            return 0, 0
        eta, k = solver.eta(mode.gamma, mode.effects, mode.hyper), self.hypers.spreads[i]
        up, down = (moved(eta, k, step * self.hypers.reach[k, i]) for step in (1e-4, -1e-4))
        slope = (family.log_kernel(rows, up) - family.log_kernel(rows, down)) @ rows.copies / 2e-4
        count = family.spread_share(rows, eta) @ rows.copies + 1e-300
        if solver.tilts:  # the count below would take in the spread's own terms
            fitted = solver.tilt(mode).sum() * self.hypers.reach[k, i] * rows.copies.sum() / count
        else:
            fitted = of_effects + len(mode.gamma) - _prior_shares(solver, mode).sum()
        left = max(1 - self.marginal * fitted / rows.copies.sum(), 0)
        return max(count + slope, 0), count * left


def _distance(mode: Mode, other: Mode) -> float:
    """Between their coefficients, in posterior sds."""
    apart = mode.gamma - other.gamma
    return float(np.sqrt(abs(apart @ other.precision @ apart)))


def _other_rows(
    solver: ModeSolver, mode: Mode, rng: np.random.Generator | None
) -> Iterator[Response]:
    """The rows above the fit, those below it, and those whose predictors are the more ordinary.
    For counts, also all rows with no zero that could be structural."""
    model, rows = solver.model, solver.model.observations
    if model.family.discrete:
        yield replace(rows, y=rows.y.clip(0.01))
    eta, X = solver.eta(mode.gamma, mode.effects, mode.hyper), solver.X[solver.cells.spans[0]]
    residual = rows.y - model.family.mean(eta)
    remoteness = np.square(X @ np.linalg.pinv(triangular_factor(X), 1e-10)).sum(axis=1)[
        rows.pattern
    ]
    along = [X[rows.pattern] @ rng.normal(size=X.shape[1]) for _ in range(4)] if rng else []
    for key in (residual, -residual, remoteness, *along):
        if 2 * len(mode.gamma) < np.sum(half := key <= np.median(key)) < len(rows):
            yield rows.take(half)


def _units(hypers: Hypers, of_mean: float) -> Array:
    """A size for each scale, from one for the mean's linear predictor."""
    sizes, count = [np.full(len(hypers.spreads), of_mean)], hypers.model.n_patterns
    for term in hypers.model.random:
        squares = np.einsum("jaa->a", term.information(np.full(count, 1 / count)))
        sizes.append((of_mean if term.parameter == MEAN else 1) / np.sqrt(squares + (squares == 0)))
    return np.concatenate(sizes)


def first_guess(hypers: Hypers) -> Array:
    """The size of each scale that the data suggest, kept within reach of its prior."""
    model, prior, unit = hypers.model, hypers.model.scale_prior, 1.0
    if len(rows := model.observations) and rows.y.min() < rows.y.max():
        unit = model.family.prior_location(rows)[1] or 1
    levels, guess = np.split(np.log(0.5 * _units(hypers, unit)), [hypers.n_levels])
    if not len(rows):
        centre = np.linalg.solve(model.prior_basis, model.coefficient_prior.loc)
        levels = hypers.reading @ (centre - hypers.origin)
    reach = np.log(np.maximum(prior.peak, 0) + prior.scale) / prior.power
    usable = prior.flat | ((guess < np.log(10) + reach) & (len(rows) > 0))
    return hypers.padded(np.r_[levels, np.where(usable, guess, reach)])


def _extremes(solver: ModeSolver, guess: Array) -> tuple[Array, Array]:
    """Scales that explain nothing, and scales that explain the data from the prior's centre."""
    hypers, model = solver.hypers, solver.model
    if not len(guess):
        return guess, guess
    centre = solver.eta(solver.prior_centre, np.zeros(0), guess)[0]
    gap = np.abs(model.family.rough_eta(model.observations) - centre).max()
    log_guess = guess[: hypers.n_scales]
    high = np.log(np.maximum(_units(hypers, gap), 4 * np.exp(log_guess)))
    return hypers.padded(log_guess + LOW), hypers.padded(high)


def _corners(hypers: Hypers, low: Array, high: Array) -> Iterator[Array]:
    """All scales low or high, each the odd one out, and each at a prior's peak above zero."""
    size, prior, first = hypers.n_scales, hypers.model.scale_prior, hypers.n_levels
    odd, model = np.eye(size + 1, size, dtype=bool), hypers.model
    if (ridges := len(model.random) - len(model.groups)) > FEW_RIDGES:
        own = slice(len(hypers.spreads), len(hypers.spreads) + ridges)
        odd[own, own] = True
    for is_high in np.unique(np.vstack([odd, ~odd]), axis=0) if size else ():
        yield np.where(hypers.padded(is_high), high, low)
    if (peaked := prior.peak > 0).any():
        peak = np.log(np.where(peaked, prior.peak, 1)) / prior.power
        for rest in (low, high):
            yield hypers.padded(np.r_[rest[:first], np.where(peaked, peak, rest[first:size])])


def _shoulders(solver: ModeSolver) -> Array:
    """How many scales out each prior may lose its hold, as a t does where it turns convex."""
    prior, of_mean = solver.model.coefficient_prior, solver.model.columns[MEAN]
    excusable = (
        solver.spread_varies & ~prior.flat & (np.arange(len(prior.df)) < len(of_mean.columns))
    )
    return np.where(prior.student_t, np.sqrt(prior.df), np.where(excusable, STRAINED, np.inf))


def _dispersed(solver: ModeSolver, mode: Mode, rng: np.random.Generator) -> Mode:
    """Each coefficient with a shoulder at its prior's centre, or where the data alone put it."""
    heavy = np.isfinite(_shoulders(solver))
    pinned = rng.random(len(heavy)) < rng.random()
    return _restarted(solver, mode, heavy & pinned, heavy & ~pinned)


def _sides(solver: ModeSolver, mode: Mode) -> Array:
    """-1, 0 or 1 for each prior: whether its coefficient is past a shoulder."""
    standard = solver.standard(mode.gamma, mode.hyper)
    past = np.abs(standard) > _shoulders(solver)
    if solver.spread_varies:  # one that is excused may be far out, and yet be held by its prior
        past &= _prior_shares(solver, mode) < 0.5
    return np.asarray(np.sign(standard) * past)


def _prior_shares(solver: ModeSolver, mode: Mode) -> Array:
    """Of the information on the quantity that each prior is on."""
    prior, standard = solver.model.coefficient_prior, solver.standard(mode.gamma, mode.hyper)
    variance = np.square(solver.prior_map @ mode.root).sum(axis=1)
    return np.asarray(variance * prior.precision(standard, solver.rounding))


def _across_shoulders(solver: ModeSolver, mode: Mode) -> Iterator[Mode]:
    """Starts with coefficients that are past a shoulder brought to the centre, and with those
    that a prior holds back set free: one at a time, in exchange, and all together."""
    shoulders, standard = _shoulders(solver), solver.standard(mode.gamma, mode.hyper)
    if np.isinf(shoulders).all():
        return
    share, outer = _prior_shares(solver, mode), _sides(solver, mode) != 0
    inner, nothing = np.isfinite(shoulders) & ~outer, np.zeros_like(outer)
    alone = standard / np.maximum(1 - share, 1e-12)  # what the data would say without that prior
    held = inner & (share > 0.25) & (np.abs(alone) > shoulders)
    changes = [(outer, nothing), (nothing, inner & held.any())]
    for one in np.eye(len(outer), dtype=bool)[outer | held][:MOST_HILLS]:
        changes += [(one, nothing), (one, inner)] if outer @ one else [(nothing, one)]
    for pinned, freed in np.unique(changes, axis=0):
        if pinned.any() or freed.any():
            yield _restarted(solver, mode, pinned, freed)


def _restarted(solver: ModeSolver, mode: Mode, pinned: Array, freed: Array) -> Mode:
    """With some coefficients moved to their priors' centres, and others rid of their priors."""
    spread = solver.prior_map[pinned] @ mode.root
    standard = solver.standard(mode.gamma, mode.hyper)[pinned]
    move = mode.root @ np.linalg.lstsq(spread, -standard)[0]
    start = replace(mode, gamma=mode.gamma + move, effects=mode.effects - mode.effects_map @ move)
    if (solver.gap_map @ start.gamma <= 0).any():
        return mode
    if not freed.any() and not solver.spread_varies:
        return start
    # Wide enough to leave the data their say, but not so wide that separation runs away.
    slack = 30 / np.sqrt(np.maximum(1 - _prior_shares(solver, mode), 1e-12))
    freed = freed | ((_sides(solver, mode) != 0) & ~pinned)
    if not solver.spread_varies:
        return solver.widened(np.where(freed, slack, 1)).solve(mode.hyper, start, ROUGH)
    # The spreads must settle around the coefficients, or they would pull those straight back.
    held = Search(solver.widened(np.where(freed, slack, np.where(pinned, 1e-4, 1))), solver.tilts)
    held.follow(mode.hyper, start)
    return held.found[0] if held.found else start

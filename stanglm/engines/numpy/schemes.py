"""The NumPy engine: picks the samplers that suit a model, and their warm-up and thinning.

It evaluates the model's own density on the user's rows. The coordinates only shape proposals.
"""

import math
from collections.abc import Generator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import special

from stanglm.common.arrays import Array
from stanglm.common.progress import progress_bar
from stanglm.common.settings import Settings, generator
from stanglm.engines.numpy.collapsed import factor_steps, large_factors
from stanglm.engines.numpy.latent_threshold import LatentThresholdStep
from stanglm.engines.numpy.reporting import reported
from stanglm.engines.numpy.shrunk_steps import BLOCK, LocalScales, ShrunkCoefficients
from stanglm.engines.numpy.within_gibbs import IndependenceByGroup, RandomWalkByGroup, nested_terms
from stanglm.engines.runs import Run, Signals
from stanglm.formula.parsing import MEAN
from stanglm.model.statement import Model
from stanglm.precondition.coordinates import Coordinates
from stanglm.precondition.mixture import Mixture
from stanglm.samplers.chains import State, Transition, advance, autocorrelation
from stanglm.samplers.crank_nicolson import CrankNicolson
from stanglm.samplers.independence import HeavyTailedIndependence
from stanglm.samplers.metropolis import MetropolisStep
from stanglm.samplers.random_walk import RandomWalk
from stanglm.samplers.slice_gibbs import SliceSweep
from stanglm.terms.groups import Groups
from stanglm.terms.offset import offset_of

SLICE_CALLS = 7  # of the density, for one coordinate
NEAR = 0.4  # a fit of one kernel to all parameters, from which it beats steps by group
THINNING_SECONDS = 0.04  # the most that thinning may spend on one draw of all chains


@dataclass(frozen=True)
class Scheme:
    name: str
    transitions: list[Transition]
    warmup: int
    calls: int  # of the density, in one pass through the transitions
    is_on_points: bool = False  # whether its positions are unconstrained points


def seconds_per_call(model: Model, chains: int) -> float:
    """A rough cost of the density. It comes from sizes, not a clock, so that seeds reproduce."""
    n_coefficients, n_effects = len(model.layout.blocks[0]), len(model.layout.blocks.effects)
    cells = (
        len(model.observations) * (8 * len(model.columns) + n_coefficients / 10) + 30 * n_effects
    )
    return (
        5e-5 * (min(len(model.family.parameters), 3) + 3 * len(model.random))
        + 1e-9 * chains * cells
    )


def attempts(mixture: Mixture, settings: Settings) -> Generator[Run, None, None]:
    """Each run continues the chains of the last with more thinning, up to a bound."""
    model, rng = mixture.model, generator(settings.seed, settings.method)
    if settings.method == "gibbs" and len(mixture.modes) == 1 and (large := large_factors(model)):
        steps: list[Transition] = [*factor_steps(mixture.modes[0], large)]
        scheme = Scheme("collapsed Gibbs, by factor", steps, 100, 1, is_on_points=True)
    elif model.random or model.horseshoes:
        scheme = _group_scheme(mixture, settings.method, rng)
    elif settings.method == "gibbs":
        scheme = _gibbs_scheme(mixture)
    else:
        scheme = _mh_scheme(mixture, rng)
    state = _dispersed_start(mixture, settings.chains, rng)
    if scheme.is_on_points:
        state.position = np.hstack(mixture.modes[0].point(state.position)[0])
    signals = Signals(modes=mixture.description, unweighed=bool(mixture.unreached))
    warmup = scheme.warmup if settings.warmup is None else settings.warmup
    with progress_bar(warmup, "Warming up", settings.progress) as bar:
        state.adapting = True
        pilot = advance(
            state, scheme.transitions, warmup, keep=slice(model.layout.n_main + 20), tick=bar.update
        )
        state.adapting = False
    most = math.ceil(THINNING_SECONDS / (scheme.calls * seconds_per_call(model, settings.chains)))
    thin = min(_thinning(pilot[:, warmup // 3 :]), most)
    for _ in range(4):
        with progress_bar(settings.draws, "Sampling", settings.progress) as bar:
            positions = advance(state, scheme.transitions, settings.draws, thin, tick=bar.update)
        name = f"{scheme.name}, {warmup} warm-up" + f", thinned by {thin}" * (thin > 1)
        if scheme.is_on_points:
            values = np.array([reported(model, model.layout.split(chain)) for chain in positions])
        else:
            values = mixture.convert(positions, partial(reported, model), rng)
        yield Run(values, np.zeros(values.shape[:2], dtype=bool), name, None, signals)
        if thin >= most:
            return
        thin = min(3 * thin, most)


def _dispersed_start(mixture: Mixture, chains: int, rng: np.random.Generator) -> State:
    """Twice as widely spread as the posterior seems to be, unless it falls much faster there."""
    position = rng.standard_normal((chains, mixture.size))
    position[:, : mixture.model.layout.n_main] *= 2
    floor = mixture.log_density(0 * position[:1]) - 4 * mixture.size - 10
    for _ in range(60):
        density = mixture.log_density(position)
        if (density >= floor).all():
            break
        position[density < floor] /= 2
    return State(position, density, rng)


def _thinning(pilot: Array) -> int:
    """Enough to make about every second draw an effective one."""
    if pilot.shape[1] < 20:
        return 1
    series = np.concatenate([pilot, np.abs(pilot - pilot.mean(axis=(0, 1)))], axis=2)
    worst = float(autocorrelation(series, 1).max())
    chance = (1 - worst**2) / math.sqrt(pilot.shape[0] * pilot.shape[1])
    correlation = min(max(worst - chance, 0), 0.999)
    return math.ceil((1 + correlation) / (1 - correlation) / 2.2)


def _standard_kernel(size: int) -> HeavyTailedIndependence:
    return HeavyTailedIndependence(np.zeros(size), np.eye(size), heavy_share=0.05)


def _fit(mixture: Mixture, rng: np.random.Generator) -> float:
    """Of that kernel to the posterior: the effective share of an importance sample."""
    weights = _importance_sample(mixture, _standard_kernel(mixture.size), 256, rng)[1]
    return float(1 / (weights @ weights) / len(weights))


def _independence_scheme(mixture: Mixture) -> Scheme:
    step = MetropolisStep(mixture.log_density, _standard_kernel(mixture.size))
    return Scheme("independence Metropolis-Hastings", [step], 40, 1)


def _mh_scheme(mixture: Mixture, rng: np.random.Generator) -> Scheme:
    size, density = mixture.size, mixture.log_density
    if _fit(mixture, rng) > 0.75 and seconds_per_call(mixture.model, 4) > 1e-3:
        return _independence_scheme(mixture)
    mean, cov = np.zeros(size), np.eye(size)
    for _ in range(3):
        kernel = HeavyTailedIndependence(mean, cov, heavy_share=0.7)
        points, weights = _importance_sample(mixture, kernel, 1000 + 20 * size, rng)
        trust = 1 / (1 + 5 * size * weights @ weights)
        centred = points - weights @ points
        mean = mean + trust * (weights @ points - mean)
        cov = cov + trust * (centred.T @ (weights[:, None] * centred) - cov)
    proposals = (HeavyTailedIndependence(mean, cov), RandomWalk(cov))
    steps: list[Transition] = [MetropolisStep(density, proposal) for proposal in proposals]
    return Scheme("independence and random walk Metropolis-Hastings", steps, 300 + 10 * size, 2)


def _importance_sample(
    mixture: Mixture, kernel: HeavyTailedIndependence, count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    points = kernel.draw(np.empty((count, 0)), rng)
    points[0] = 0  # one point of which the density is sure to be finite
    return points, special.softmax(mixture.log_density(points) - kernel.log_density(points, points))


def _gibbs_scheme(mixture: Mixture) -> Scheme:
    size = mixture.size
    if len(mixture.modes) == 1 and (step := _latent_threshold_step(mixture.modes[0])):
        return Scheme("latent threshold Gibbs", [step], 300, 3)
    return Scheme(
        "coordinate Gibbs",
        [SliceSweep(mixture.log_density, np.arange(size))],
        60,
        SLICE_CALLS * size,
    )


def _latent_threshold_step(coordinates: Coordinates) -> LatentThresholdStep | None:
    """For probit under normal and t priors, if it is quicker than slice sampling."""
    model, whitening = coordinates.model, coordinates.whitening
    rows, prior = model.observations, model.coefficient_prior
    count = rows.copies @ rows.trials
    if (
        model.family.stan_name != "bernoulli_probit"
        or model.rest
        or coordinates.tails  # it takes the coefficients to be linear in a position
        or not (prior.normal | prior.student_t).all()
        or not 0 < count < 20 * len(rows) + 1000
    ):
        return None
    repeats = np.r_[rows.copies * rows.y, rows.copies * (rows.trials - rows.y)].astype(int)
    each = np.repeat(np.tile(np.arange(len(rows)), 2), repeats)
    y = np.repeat(np.repeat([1.0, 0.0], len(rows)), repeats)
    design = model.columns[MEAN].X[rows.pattern[each]]
    X = design @ whitening
    # The posterior has unit variance here. The thresholds pin it down this many times more
    # tightly, and the chain needs about that many steps to cross it.
    slowness = np.linalg.eigvalsh(X.T @ X)[-1]
    if slowness > 3 * len(whitening) + 5:
        return None
    offset = offset_of(model.observed, MEAN)[each] + design @ coordinates.mode
    prior_map = model.prior_basis @ whitening / prior.scale[:, None]
    prior_shift = prior.standardise(model.prior_basis @ coordinates.mode)
    return LatentThresholdStep(X, offset, y, prior, prior_shift, prior_map)


def _group_scheme(mixture: Mixture, method: str, rng: np.random.Generator) -> Scheme:
    model, density = mixture.model, mixture.log_density
    if method == "mh" and not model.horseshoes and _fit(mixture, rng) > NEAR:
        return _independence_scheme(mixture)
    n_coefficients, n_main = len(mixture.modes[0].drift), model.layout.n_main
    alone = len(mixture.modes) == 1
    steps: list[Transition] = []
    for term in model.random:
        if alone and (finer := nested_terms(model, term)):
            steps.append(IndependenceByGroup(mixture.modes[0], finer))
        else:  # finer terms, or the choice of mode, can follow only a move of all groups at once
            span = model.layout.spans(term).effects
            block = slice(n_main + span.start, n_main + span.stop)
            steps.append(MetropolisStep(density, CrankNicolson(), block))
        if alone and isinstance(term, Groups):
            steps.append(RandomWalkByGroup(mixture.modes[0], term))
    # Coefficients under a horseshoe are the last, and have steps of their own.
    n_free, calls = n_coefficients - len(model.shrunk), 3 * len(steps)
    if model.horseshoes:
        steps += [LocalScales(mixture.modes[0]), ShrunkCoefficients(mixture.modes[0])]
        calls += 3 + 3 * len(model.shrunk) // BLOCK
    if method == "gibbs":
        swept = np.r_[:n_free, n_coefficients:n_main]
        steps += [SliceSweep(density, swept), *steps]
        return Scheme(
            "Metropolis-within-Gibbs, by coordinate",
            steps,
            60,
            2 * calls + SLICE_CALLS * len(swept),
        )
    steps += [
        MetropolisStep(density, kernel, slice(n_free))
        for kernel in (CrankNicolson(), RandomWalk())
        if n_free
    ]
    steps += [
        MetropolisStep(density, RandomWalk(), slice(i, i + 1))
        for i in range(n_coefficients, n_main)
    ]
    return Scheme(
        "Metropolis-within-Gibbs, by block", steps, 300, calls + 2 + n_main - n_coefficients
    )

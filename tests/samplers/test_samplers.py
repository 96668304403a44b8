"""The NumPy samplers on targets with known answers."""

import numpy as np
import pytest
from scipy import optimize, stats

import stanglm
from stanglm import InputError, fit_glm
from stanglm.samplers import (
    HeavyTailedIndependence,
    RandomWalk,
    gibbs,
    metropolis_hastings,
    truncated_normal,
)
from tests.support import assert_alike, assert_distribution, assert_moments, z_of_mean

MEAN, COV = np.array([1.0, -20.0]), np.array([[0.01, 0.4], [0.4, 25.0]])
GAMMA = stats.gamma(3)
both_methods = pytest.mark.parametrize("method", ["gibbs", "hit_and_run"])


def normal_density(points):
    centred = points - MEAN
    return -np.sum(centred @ np.linalg.inv(COV) * centred, axis=1) / 2


def gamma_density(points):
    return 2 * np.log(points[:, 0]) - points[:, 0]  # NaN outside the support


class LogWalk:
    """A multiplicative walk, which is not symmetric."""

    def draw(self, current, rng):
        return current * np.exp(rng.normal(size=current.shape))

    def log_density(self, proposed, current):
        return np.sum(-np.log(proposed) - np.log(proposed / current) ** 2 / 2, axis=1)


SAMPLERS = {
    "walk": lambda density, start: metropolis_hastings(
        density, start, RandomWalk(), chains=32, draws=5000, seed=1
    ),
    "gibbs": lambda density, start: gibbs(density, start, draws=2000, seed=1),
}


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_correlated_badly_scaled_normal(sampler):
    draws = SAMPLERS[sampler](normal_density, [0, 0]).draws
    for i in range(2):
        assert_distribution(draws[..., i], stats.norm(MEAN[i], COV[i, i] ** 0.5))
    assert z_of_mean(np.prod(draws - MEAN, axis=2), COV[0, 1]) < 4
    assert draws[..., 1].std() == pytest.approx(5, rel=0.1)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_skewed_bounded_target(sampler):
    assert_distribution(SAMPLERS[sampler](gamma_density, [1]).draws[..., 0], GAMMA)


def test_gibbs_on_heavy_tails_and_two_modes():
    def density(points):
        modes = np.logaddexp(-((points[:, 1] - 2) ** 2) / 2, -((points[:, 1] + 2) ** 2) / 2)
        return modes - np.log1p(points[:, 0] ** 2)

    draws = gibbs(density, [0, 2], draws=2000, seed=1).draws
    assert_distribution(draws[..., 0], stats.cauchy())
    assert_moments(draws[..., 1], 0, np.sqrt(5))


@pytest.mark.parametrize("kernel", [LogWalk, lambda: HeavyTailedIndependence([2], [[3]])])
def test_the_hastings_correction_is_needed_and_applied(kernel):
    draws = metropolis_hastings(gamma_density, [1], kernel(), draws=3000, seed=1).draws
    assert_distribution(draws[..., 0], GAMMA)
    uncorrected = kernel()
    uncorrected.log_density = lambda proposed, current: np.zeros(len(current))
    draws = metropolis_hastings(gamma_density, [1], uncorrected, draws=3000, seed=1).draws
    assert z_of_mean(draws[..., 0], GAMMA.mean()) > 10


def test_the_independence_kernel_has_the_density_that_it_draws_from():
    kernel = HeavyTailedIndependence(MEAN, COV, heavy_share=0.3)
    points = kernel.draw(np.zeros((50, 2)), np.random.default_rng(0))
    mixture = 0.7 * stats.multivariate_normal.pdf(
        points, MEAN, COV
    ) + 0.3 * stats.multivariate_t.pdf(points, MEAN, COV, 4)
    assert np.ptp(kernel.log_density(points, points) - np.log(mixture)) < 1e-9


def test_adaptation_stops_with_warmup():
    calls = []

    class Counting(RandomWalk):
        def adapt(self, position, acceptance):
            calls.append(acceptance)

    metropolis_hastings(normal_density, MEAN, Counting(), warmup=30, draws=100, seed=1)
    assert len(calls) == 30


def test_a_seed_repeats_even_with_a_reused_proposal():
    walk = RandomWalk()
    first, second = (
        metropolis_hastings(normal_density, MEAN, walk, chains=3, draws=20, seed=1).draws
        for _ in range(2)
    )
    assert first.shape == (3, 20, 2)
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize(
    ("density", "initial", "message"),
    [
        (lambda x: -np.sum(x**2), [0, 0], "shape"),
        (lambda x: -(x**2), [0], "shape"),
        (lambda x: -np.sum(x**2, axis=0), [0, 0, 0, 0], "shape"),
        (lambda x: np.full(len(x), -np.inf), [0], "support"),
        (normal_density, np.zeros((3, 2)), "initial"),
        (normal_density, [np.nan, 0], "finite"),
    ],
)
def test_bad_targets(density, initial, message):
    with pytest.raises(InputError, match=message):
        gibbs(density, initial)
    with pytest.raises(InputError, match=message):
        metropolis_hastings(density, initial, RandomWalk())


@both_methods
@pytest.mark.parametrize(
    ("low", "high"),
    [(-1, 2), (8, np.inf), (30, np.inf), (-np.inf, -30), (30, 30.001), (-np.inf, np.inf)],
)
def test_truncated_normal_against_scipy(method, low, high):
    draws = truncated_normal(
        [1], [[4]], [[-1], [1]], [-1 - 2 * low, 1 + 2 * high], method, seed=1
    ).draws
    assert_distribution(draws[..., 0], stats.truncnorm(low, high, 1, 2))


@both_methods
@pytest.mark.parametrize("distance", [8, 30])
def test_a_slanted_bound_far_in_the_tail(method, distance):
    cov, normal = np.array([[1, 0.9], [0.9, 2]]), np.array([1.0, 2.0])
    sd = np.sqrt(normal @ cov @ normal)
    draws = truncated_normal([0, 0], cov, [-normal], [-distance * sd], method, seed=1).draws
    assert_distribution(draws @ normal / sd, stats.truncnorm(distance, np.inf))
    free = np.array([[0, 1], [-1, 0]]) @ cov @ normal  # independent of the bounded direction
    assert_distribution(draws @ free, stats.norm(0, np.sqrt(free @ cov @ free)))


@both_methods
def test_truncated_normal_against_rejection(method):
    mean, cov = [0.5, 0, -1], [[1, -0.8, 0.3], [-0.8, 2, 0], [0.3, 0, 0.5]]
    A, b = np.array([[1, 1, 0], [-1, 0, 1], [0, -1, 0], [1, -2, 1]]), np.array([1, -1, 0.5, 0])
    proposed = np.random.default_rng(0).multivariate_normal(mean, cov, 1_000_000)
    kept = proposed[(proposed @ A.T <= b).all(axis=1)]
    draws = truncated_normal(mean, cov, A, b, method, draws=2000, seed=1).draws
    assert (draws @ A.T <= b + 1e-12).all()
    for i, column in enumerate(kept.T):
        error = column.std() / np.sqrt(len(column))
        assert_moments(draws[..., i], column.mean(), column.std(), error, error)


def test_a_singular_covariance():
    draws = truncated_normal([0, 1], [[1, 1], [1, 1]], [[0, -1]], [-1], seed=1).draws
    np.testing.assert_allclose(draws[..., 1] - draws[..., 0], 1)
    assert_distribution(draws[..., 0], stats.halfnorm())


def test_a_region_is_called_empty_exactly_when_a_linear_program_finds_it_so():
    rng, empty = np.random.default_rng(0), 0
    for _ in range(150):
        size = rng.integers(1, 6)
        A = rng.normal(size=(rng.integers(1, 12), size))
        b = rng.normal(size=len(A)) * 10 ** rng.uniform(-2, 1.5)
        arguments = (np.zeros(size), np.eye(size), A, b)
        if optimize.linprog(np.zeros(size), A, b, bounds=(None, None)).success:
            assert (
                truncated_normal(*arguments, draws=2, warmup=0, seed=1).draws @ A.T <= b + 1e-9
            ).all()
        else:
            empty += 1
            with pytest.raises(InputError, match="empty"):
                truncated_normal(*arguments)
    assert 20 < empty < 130


@pytest.mark.parametrize(("A", "b"), [([[1], [-1]], [0, 0]), ([[0]], [-1]), ([[1]], [-np.inf])])
def test_regions_without_volume(A, b):
    with pytest.raises(InputError, match="empty"):
        truncated_normal([0], [[1]], A, b)


def test_probit_gibbs_uses_the_thresholds():
    prior = stanglm.MultivariateNormal({"Intercept": -3, "width": 0.1}, [[4, -0.1], [-0.1, 0.01]])
    data = stanglm.datasets.crabs().assign(n=2, shift=0.3)
    options = {"link": "probit", "trials": "n", "seed": 1}
    fits = [
        fit_glm("y ~ width + offset(shift)", data, prior, method=m, **options)
        for m in ("nuts", "gibbs")
    ]
    assert "latent threshold Gibbs" in str(fits[1])
    assert_alike(stanglm.crosscheck(*fits))


@pytest.mark.parametrize(
    ("link", "law"),
    [("logit", stats.logistic), ("probit", stats.norm), ("cloglog", stats.gumbel_l)],
)
def test_latent_draws(link, law):
    data = stanglm.datasets.crabs()
    fit = fit_glm("y ~ width", data, link=link, seed=1)
    thresholds, eta, y = (
        fit.latent_draws(),
        fit.predict_draws(kind="linear"),
        data.y.to_numpy() == 1,
    )
    assert ((thresholds <= eta) == y).all()
    place = np.where(y, law.cdf(thresholds) / law.cdf(eta), law.sf(thresholds) / law.sf(eta))
    assert stats.kstest(place[::10].ravel(), "uniform").pvalue > 1e-4

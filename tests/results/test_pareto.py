"""Pareto smoothing of many rows at once, against ArviZ's of one."""

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import special

from stanglm.results.checking.pareto import left_out_density, smoothed


@pytest.mark.parametrize("draws", [100, 226, 4000])
def test_it_equals_arvizs(draws):
    rng = np.random.default_rng(0)
    log_likelihood = -np.geomspace(1e-3, 3, 12)[:, None] * rng.normal(1, 1, (12, draws)) ** 2
    log_weights, k = array_stats.psislw(log_likelihood)
    expected = special.logsumexp(log_weights + log_likelihood, axis=1)
    np.testing.assert_allclose(left_out_density(log_likelihood), [expected, k], atol=1e-8)
    weights = smoothed(np.exp(log_likelihood.min(axis=1)[:, None] - log_likelihood))[0]
    np.testing.assert_allclose(
        weights / weights.sum(axis=1)[:, None], np.exp(log_weights), rtol=1e-7
    )


def test_weights_with_no_tail_to_fit():
    even, tied, lone = np.full(400, -2.0), -np.repeat([1.0, 2], 200), np.r_[-900, -np.ones(399)]
    density, k = left_out_density(np.array([even, tied, lone]))
    assert list(k) == [0, np.inf, np.inf]
    np.testing.assert_allclose(density, [-2, -np.log((np.e + np.e**2) / 2), np.log(400) - 900])

"""A small part of validation/calibration.py, with the ranks of all cases pooled."""

import numpy as np
import pytest

from validation import outcomes
from validation.calibration import CASES, METHODS, p_values, ranks, ranks_without_jacobian
from validation.laws import OUTCOMES

SIMULATIONS = {"nuts": 20, "mh": 10, "gibbs": 6}


@pytest.mark.parametrize("method", METHODS)
def test_ranks_are_uniform(method):
    cases = [case for case in CASES if method == "gibbs" or not case.startswith("many")]
    runs = [ranks(case, method, seed) for case in cases for seed in range(SIMULATIONS[method])]
    # One rank from each run, since those of a run are not independent.
    pools = [np.array([list(run.values())[place] for run in runs]) for place in (0, 1, -1)]
    found = [p for pool in pools for p in p_values(pool)]
    assert min(found) > 0.01 / (len(found) * len(METHODS))


def test_a_dropped_jacobian_is_detected():
    runs = [ranks_without_jacobian("negative binomial", "mh", seed) for seed in range(40)]
    assert min(p_values(np.array([run["dispersion"] for run in runs]))) < 1e-4


def test_ranks_of_the_other_outcomes_are_uniform():
    runs = [outcomes.ranks(case, "nuts", seed) for case in OUTCOMES for seed in range(5)]
    pools = [np.array([list(run.values())[place] for run in runs]) for place in (0, 2, -1)]
    assert min(p for pool in pools for p in p_values(pool)) > 0.001 / 6

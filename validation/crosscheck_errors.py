"""How often crosscheck() raises a false alarm, and how often it catches a fault.

python -m validation.crosscheck_errors [--seeds 500]
"""

import argparse
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from unittest import mock

import numpy as np
import pandas as pd
from scipy import stats

import stanglm
from stanglm import Normal
from stanglm.model.statement import Model
from stanglm.precondition import search

FAULTS = {
    "shift of 0.2 sd": (0.2, 1),
    "scale 20% too wide": (0, 1.2),
    "scale 20% too narrow": (0, 0.8),
}


def distorted(fit, parameter, shift, stretch):
    """The fit with one parameter's draws moved by `shift` sds and stretched about their mean."""
    values = fit._posterior.values.copy()
    draws = values[:, :, parameter]
    draws[:] = draws.mean() + stretch * (draws - draws.mean()) + shift * draws.std()
    return stanglm.GLMFit(replace(fit._posterior, values=values), fit._sampled, [])


@contextmanager
def wrong_mode():
    """The planned search starts from wide scales alone, and so stops at the first mode it meets."""
    right = search.first_guess
    with mock.patch.multiple(
        search, _corners=lambda *_: (), first_guess=lambda hypers: right(hypers) + 1.5
    ):
        yield


@contextmanager
def wrong_back_transform():
    """The last coefficient is doubled on its way to the reported scale."""
    right = Model.report

    def doubled(model, point):
        values = right(model, point)
        values[:, len(model.layout.blocks.coefficients) - 1] *= 2
        return values

    with mock.patch.object(Model, "report", doubled):
        yield


CODE_FAULTS = {"wrong mode": wrong_mode, "wrong back-transform": wrong_back_transform}


def verdict_under(fault, seed):
    """The fault is in force for the fit and the cross-check alike. The slope is near 20, and the
    posterior has a minor mode near 3, where a wide sigma excuses the prior."""
    rng = np.random.default_rng(seed)
    x = stats.zscore(rng.normal(size=50))
    data = {"x": x, "y": 20 * x + rng.normal(0, 0.1, 50)}
    with fault():
        fit = stanglm.fit_glm("y ~ x", data, Normal(0, 1), family="gaussian", seed=seed, cores=1)
        return fit.crosscheck("mh" if seed % 2 else "gibbs").verdict


def verdicts(seed):
    """Each fault is put into one parameter, and has to be caught by one NumPy sampler alone."""
    fit = stanglm.fit_glm("y ~ width + color", stanglm.datasets.crabs(), seed=seed, cores=1)
    check = fit.crosscheck()
    other = check.fits["mh" if seed % 2 else "gibbs"]
    faulty = {name: distorted(fit, seed % 5, *fault) for name, fault in FAULTS.items()}
    return {
        "none": check.verdict,
        **{name: stanglm.crosscheck(f, other).verdict for name, f in faulty.items()},
        **{name: verdict_under(fault, seed) for name, fault in CODE_FAULTS.items()},
    }


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--seeds", type=int, default=500)
    warnings.simplefilter("ignore", stanglm.StanGLMWarning)
    with ProcessPoolExecutor() as pool:
        table = pd.DataFrame(pool.map(verdicts, range(parser.parse_args().seeds)))
    print(table.apply(pd.Series.value_counts).fillna(0).astype(int).T.rename_axis("fault"))


if __name__ == "__main__":
    main()

"""Small Student t and zero-inflated models that may have several modes, against a grid.

python -m validation.mixtures [--models 60]
"""

import argparse
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from scipy import special, stats

from stanglm import Exponential, Normal, StanGLMWarning, fit_glm

SHARES = np.array([0.03, 0.1, 0.3, 0.5, 0.7, 0.9, 0.97])


def two_lines(rng):
    """Some rows, often far out, lie on a line of their own."""
    count, stray = rng.integers(8, 30), rng.integers(1, 8)
    x = np.r_[rng.normal(size=count), rng.normal(rng.uniform(1, 8), 0.5, stray)]
    y = np.r_[x[:count], rng.uniform(-2, 0) * x[count:]] + rng.normal(
        0, rng.uniform(0.2, 1), len(x)
    )
    slopes = np.linspace(-4, 4, 1601)
    b, sigma, df = np.ix_(slopes, np.geomspace(0.03, 30, 50), 1 + np.geomspace(0.002, 150, 22))
    total = (
        stats.norm.logpdf(b, 0, 1.5) + np.log(sigma) - sigma / 2 + np.log(df * (df - 1)) - df / 10
    )
    total = total + len(x) * (stats.t.logpdf(0, df) - np.log(sigma))
    for u, v in zip(x, y, strict=True):
        total -= (df + 1) / 2 * np.log1p(((v - b * u) / sigma) ** 2 / df)
    prior = {"x": Normal(0, 1.5), "sigma": Exponential(0.5)}
    return ("y ~ 0 + x", {"x": x, "y": y}, prior), "student_t", slopes, total


def zeros_at_one_end(rng):
    """A steep slope explains them, and so does a large chance of a structural zero."""
    count, far = rng.integers(5, 16), rng.integers(2, 12)
    x = np.r_[rng.normal(0, 0.4, count), rng.normal(rng.uniform(1, 5), 0.3, far)]
    y = np.r_[rng.poisson(rng.uniform(2, 12) * np.exp(rng.uniform(0, 0.6) * x[:count])), [0] * far]
    y[0] += 1
    slopes = np.linspace(-5, 5, 501)
    b, a, zero = np.ix_(slopes, np.linspace(-1, 4, 130), special.expit(np.linspace(-9, 4, 40)))
    total = stats.norm.logpdf(b) + stats.norm.logpdf(a, 1.5, 0.7) + np.log(zero * (1 - zero))
    for u, v in zip(x, y, strict=True):
        of_count = np.log1p(-zero) + stats.poisson.logpmf(v, np.exp(a + b * u))
        total += of_count if v else np.logaddexp(of_count, np.log(zero))
    prior = {"x": Normal(0, 1), "Intercept": Normal(1.5, 0.7)}
    return ("y ~ x", {"x": x, "y": y}, prior), "zero_inflated_poisson", slopes, total


def outcome(kind, seed, method="nuts"):
    """The largest error in the slope's distribution, in Monte Carlo errors."""
    arguments, family, slopes, total = kind(np.random.default_rng(seed))
    mass = special.softmax(total).sum(axis=(1, 2))
    with warnings.catch_warnings(action="ignore", category=StanGLMWarning):
        fit = fit_glm(*arguments, family=family, method=method, cores=1, seed=seed)
    draws, errors = fit.draws()["x"].unstack().to_numpy(), []
    for share, cut in zip(SHARES, np.interp(SHARES, mass.cumsum() - mass / 2, slopes), strict=True):
        below = 1.0 * (draws <= cut)
        ess = array_stats.ess(below, method="mean") if below.std() else below.size
        errors.append(abs(below.mean() - share) / np.sqrt(share * (1 - share) / ess))
    peaks = (mass[1:-1] > np.maximum(mass[:-2], mass[2:])) & (mass[1:-1] > 0.003 * mass.max())
    return {"several modes": peaks.sum() > 1, "ok": fit.diagnostics.ok, "error": max(errors)}


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--models", type=int, default=60)
    count = parser.parse_args().models
    failed, limit = False, -special.ndtri(0.01 / 2 / (2 * count * len(SHARES)))
    with ProcessPoolExecutor() as pool:
        for kind in (two_lines, zeros_at_one_end):
            table = pd.DataFrame(pool.map(outcome, [kind] * count, range(count)))
            passed = table["error"][table["ok"]]
            print(
                f"{kind.__name__}: {table['several modes'].sum()} of {count} have several modes. "
                f"These fail the diagnostics: {table.index[~table['ok']].tolist()}. These pass and "
                f"are wrong: {passed.index[passed > limit].tolist()}. The largest error of those "
                f"that pass is {passed.max():.1f}, and the limit {limit:.1f}."
            )
            failed |= (passed > limit).any()
    if failed:
        raise SystemExit("The validation failed.")


if __name__ == "__main__":
    main()

"""Small, awkward models whose posteriors can be had by quadrature, against fit_glm.

    python -m validation.quadrature [--models 200] [--method nuts] [--start 0]

They have outliers, groups of one row and priors at odds with the data, so that many have two
modes. The exact posterior is computed here, with SciPy alone.
"""

import argparse
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from scipy import optimize, special, stats

from stanglm import Cauchy, Exponential, Normal, StanGLMWarning, StudentT, fit_glm

LEVELS = np.array([0.025, 0.1, 0.3, 0.5, 0.7, 0.9, 0.975])


@dataclass
class Case:
    formula: str
    data: dict
    prior: dict
    family: str
    quantiles: dict  # the exact ones at LEVELS, by parameter


def law(prior):
    """SciPy's twin of a prior. Truncation at zero changes only a constant."""
    match prior:
        case Normal(loc, scale):
            return stats.norm(loc, scale)
        case Cauchy(loc, scale):
            return stats.cauchy(loc, scale)
        case StudentT(df, loc, scale):
            return stats.t(df, loc, scale)
    return stats.expon(scale=1 / prior.rate)


def around(*peaks, count=400):
    """A grid that is fine at each (centre, width), and reaches far beyond them all."""
    centres, widths = np.transpose(peaks)
    reach = 3 * np.ptp(centres) + 60 * widths.max()
    return np.unique(
        [c + w * np.sinh(np.linspace(-1, 1, count) * np.arcsinh(reach / w)) for c, w in peaks]
    )


def grid_posterior(log_density, first, second):
    """The mass of each cell of a grid, and the quantiles along its two axes."""
    mass = special.softmax(log_density + np.log(np.outer(np.gradient(first), np.gradient(second))))
    margins = mass.sum(axis=1), mass.sum(axis=0)
    return mass, *(
        np.interp(LEVELS, np.cumsum(margin) - margin / 2, grid)
        for margin, grid in zip(margins, (first, second), strict=True)
    )


def with_intercept(precision, pull, prior):
    """Integrates a mean with a normal prior out of exp(pull * m - precision * m^2 / 2)."""
    precision, pull = precision + prior.scale**-2, pull + prior.loc / prior.scale**2
    return (pull**2 / precision - np.log(precision)) / 2, pull / precision, precision**-0.5


def mixed_normal_quantiles(mass, mean, sd):
    mass, mean, sd = (x[mass > 1e-10] for x in np.broadcast_arrays(mass, mean, sd))
    ends = (mean - 9 * sd).min(), (mean + 9 * sd).max()
    return [
        optimize.brentq(lambda q, p=p: mass @ special.ndtr((q - mean) / sd) - p, *ends)
        for p in LEVELS
    ]


def one_factor(y, g, prior):
    """y ~ 1 + (1 | g). What `prior` leaves out has the default of the manual."""
    s, sizes = y.std(ddof=1), np.bincount(g)
    means = np.bincount(g, y) / sizes
    within = np.sum((y - means[g]) ** 2)
    weak = Exponential(1 / s)
    full = {"Intercept": Normal(y.mean(), 2.5 * s), "sigma": weak, "sd(1|g)": weak} | prior
    top = np.log(30 * (np.ptp(y) + abs(y.mean() - full["Intercept"].loc)))
    log_sigma = np.linspace(np.log(within / len(y)) / 2 - 3, top, 1800)
    log_sd = np.linspace(np.log(s) - 14, top, 700)
    sigma, sd = np.exp(log_sigma)[:, None], np.exp(log_sd)
    log_density = -(len(y) - len(sizes)) * np.log(sigma) - within / (2 * sigma**2)
    log_density = log_density + law(full["sigma"]).logpdf(sigma) + np.log(sigma)
    log_density = log_density + law(full["sd(1|g)"]).logpdf(sd) + log_sd
    precision = pull = 0
    for size in np.unique(sizes):
        weight, own = 1 / (sd**2 + sigma**2 / size), means[sizes == size]
        log_density += (len(own) * np.log(weight) - weight * (own @ own)) / 2
        precision, pull = precision + len(own) * weight, pull + own.sum() * weight
    log_integral, *intercept = with_intercept(precision, pull, full["Intercept"])
    mass, of_sigma, of_sd = grid_posterior(log_density + log_integral, log_sigma, log_sd)
    quantiles = {
        "Intercept": mixed_normal_quantiles(mass, *intercept),
        "sigma": np.exp(of_sigma),
        "sd(1|g)": np.exp(of_sd),
    }
    return Case("y ~ 1 + (1 | g)", {"y": y, "g": g}, prior, "gaussian", quantiles)


def gaussian_slope(y, x, slope_prior):
    """y ~ x, for an x of mean zero."""
    s, n, fitted = y.std(ddof=1), len(y), x @ y / (x @ x)
    least = np.sum((y - y.mean() - fitted * x) ** 2)
    error = np.sqrt(least / n / (x @ x))
    slope = around((fitted, error), (slope_prior.loc, slope_prior.scale))[:, None]
    top = np.log(30 * (s + abs(slope_prior.loc) * x.std()))
    log_sigma = np.linspace(np.log(least / n) / 2 - 3, top, 1200)
    sigma = np.exp(log_sigma)
    squares = least + (x @ x) * (slope - fitted) ** 2
    log_density = law(slope_prior).logpdf(slope) - squares / (2 * sigma**2) - (n - 1) * log_sigma
    log_integral, mean, sd = with_intercept(n / sigma**2, 0, Normal(0, 2.5 * s))
    log_density += log_integral - sigma / s
    mass, of_slope, of_sigma = grid_posterior(log_density, slope.ravel(), log_sigma)
    quantiles = {
        "Intercept": mixed_normal_quantiles(mass.sum(axis=0), y.mean() + mean, sd),
        "x": of_slope,
        "sigma": np.exp(of_sigma),
    }
    return Case("y ~ x", {"y": y, "x": x}, {"x": slope_prior}, "gaussian", quantiles)


def discrete_slope(y, x, slope_prior, family):
    """y ~ x, for an x of mean zero, with a logit or a log link. None is the logit's default."""
    if family == "binomial":
        cumulant = partial(np.logaddexp, 0)
        intercept_law = stats.t(3, special.logit((y.sum() + 0.5) / (len(y) + 1)), 2.5)
    else:
        cumulant, intercept_law = np.exp, stats.norm(np.log((y.sum() or 0.5) / len(y)), 2.5)
    used = slope_prior or StudentT(3, 0, 2.5 / x.std(ddof=1))

    def log_likelihood(a, b):
        with np.errstate(over="ignore"):
            return a * y.sum() + b * (x @ y) - sum(cumulant(a + b * value) for value in x)

    fitted = optimize.minimize(
        lambda p: (p[0] ** 2 + p[1] ** 2 * x.var()) / 200 - log_likelihood(*p), [0, 0]
    )
    peaks = zip(fitted.x, np.sqrt(np.diag(fitted.hess_inv)), strict=True)
    a = around(next(peaks), (intercept_law.median(), 0.1), count=300)
    b = around(next(peaks), (used.loc, used.scale), count=300)
    log_density = log_likelihood(a[:, None], b) + intercept_law.logpdf(a)[:, None]
    _, of_a, of_b = grid_posterior(log_density + law(used).logpdf(b), a, b)
    prior = {"x": slope_prior} if slope_prior else {}
    return Case("y ~ x", {"y": y, "x": x}, prior, family, {"Intercept": of_a, "x": of_b})


def log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def draw_one_factor(rng):
    count, singles = int(log_uniform(rng, 3, 60)), rng.integers(4)
    sizes = np.r_[rng.integers(2, 1 + log_uniform(rng, 3, 150), count), [1] * singles].astype(int)
    g = np.repeat(np.arange(len(sizes)), sizes)
    y = rng.normal(size=len(g)) + rng.choice([0, 0, 0.1, 0.5, 3]) * rng.normal(size=len(sizes))[g]
    outliers = rng.integers(3)  # the last rows, which are the groups of one if there are any
    y[len(y) - outliers :] += rng.choice([-1, 1], outliers) * log_uniform(rng, 4, 25)
    prior = [
        {},
        {},
        {"Intercept": Normal(log_uniform(rng, 1, 30), log_uniform(rng, 0.1, 3))},
        {"sd(1|g)": Cauchy(0, log_uniform(rng, 0.005, 1))},
        {"sd(1|g)": Normal(0, log_uniform(rng, 0.1, 2)), "sigma": StudentT(3, 3, 0.1)},
    ][rng.integers(5)]
    return one_factor(y, g, prior)


def draw_one_slope(rng):
    family, n = (
        rng.choice(["gaussian", "gaussian", "binomial", "poisson"]),
        log_uniform(rng, 8, 200),
    )
    x = rng.normal(size=int(n)) if rng.random() < 0.7 else rng.lognormal(size=int(n))
    x = (x - x.mean()) / x.std()
    slope = log_uniform(rng, 0.1, {"gaussian": 30, "binomial": 4, "poisson": 0.7}[family])
    narrow = slope * log_uniform(rng, 0.001, 0.5)
    prior = [
        Normal(0, slope * log_uniform(rng, 0.03, 0.5)),
        Cauchy(0, narrow),
        StudentT(3, -slope * rng.random(), narrow),
    ][rng.integers(3)]
    outliers = np.arange(len(x)) < rng.integers(3)
    if family == "gaussian":
        noise = rng.normal(size=len(x)) + outliers * log_uniform(rng, 3, 30)
        return gaussian_slope(slope * x + log_uniform(rng, 0.05, 2) * noise, x, prior)
    if family == "poisson":
        return discrete_slope(rng.poisson(np.exp(1 + slope * x)) + 20 * outliers, x, prior, family)
    y = (rng.logistic(size=len(x)) < slope * x - rng.uniform(0, 3)) ^ outliers
    return discrete_slope(1 * y, x, prior if rng.random() < 0.6 else None, family)


def largest_error(fit, case):
    """Of the shares of draws below the exact quantiles, in Monte Carlo errors."""
    draws, errors = fit.draws(), []
    for name, quantiles in case.quantiles.items():
        below = 1.0 * (draws[name].unstack().to_numpy() <= np.reshape(quantiles, (-1, 1, 1)))
        ess = np.fmin(array_stats.ess(below, method="mean"), len(draws))
        errors += [np.abs(below.mean(axis=(1, 2)) - LEVELS) / np.sqrt(LEVELS * (1 - LEVELS) / ess)]
    return float(np.max(errors))


def fit_case(case, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", StanGLMWarning)
        return fit_glm(case.formula, case.data, case.prior, family=case.family, **options)


def run(draw, method, seed):
    case = draw(np.random.default_rng([seed, *draw.__name__.encode()]))
    fit = fit_case(case, method=method, cores=1, seed=seed)
    return {
        "seed": seed,
        "z": largest_error(fit, case),
        "ok": fit.diagnostics.ok,
        "modes": "modes" in str(fit),
        "said": " ".join(fit.diagnostics.problems),
    }


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--models", type=int, default=200)
    parser.add_argument("--method", default="nuts")
    parser.add_argument("--start", type=int, default=0)
    arguments = parser.parse_args()
    seeds, failed = range(arguments.start, arguments.start + arguments.models), False
    limit = -special.ndtri(0.01 / 2 / (2 * len(seeds) * 3 * len(LEVELS)))
    with ProcessPoolExecutor() as pool:
        for draw in (draw_one_factor, draw_one_slope):
            table = pd.DataFrame(pool.map(partial(run, draw, arguments.method), seeds))
            wrong = table["ok"] & (table["z"] > limit)
            print(
                f"{draw.__name__}: {len(table)} models, {table['modes'].sum()} with several modes, "
                f"{(~table['ok']).sum()} fail the diagnostics, {wrong.sum()} pass them and are "
                f"wrong; largest z {table['z'][table['ok']].max():.1f}, limit {limit:.1f}"
            )
            for row in table[wrong | ~table["ok"]].itertuples():
                print(f"  seed {row.seed}, z {row.z:.1f}, modes {row.modes}. {row.said}")
            failed |= wrong.any() or (~table["ok"]).mean() > 0.02
    if failed:
        raise SystemExit("The validation failed.")


if __name__ == "__main__":
    main()

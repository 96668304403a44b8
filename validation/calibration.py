"""Simulation-based calibration of fit_glm, from the formula to the reported draws.

    python -m validation.calibration [--simulations 300] [--cases CASE ...] [--methods METHOD ...]

Parameters are drawn from the prior and data from them, by SciPy alone. If the posterior is right,
the rank of each true value among its draws is uniform (Talts et al. 2018, arXiv:1804.06788).
"""

import argparse
import warnings
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from unittest import mock

import numpy as np
import pandas as pd
from scipy import stats

from stanglm import LKJ, Exponential, Normal, StanGLMWarning, fit_glm
from stanglm.priors.independent import Independent

METHODS = ["nuts", "mh", "gibbs"]
CASES = {
    "logit": ("binomial", "logit", ""),
    "probit": ("binomial", "probit", ""),
    "cloglog": ("binomial", "cloglog", ""),
    "poisson": ("poisson", "log", ""),
    "negative binomial": ("negative_binomial", "log", ""),
    "gamma": ("gamma", "log", ""),
    "gaussian": ("gaussian", "identity", ""),
    "logit, crossed": ("binomial", "logit", "+ (1 | g) + (1 | h)"),
    "gaussian, slopes": ("gaussian", "identity", "+ (1 + x | g)"),
    "sigma ~": ("gaussian", "identity", "+ (1 | g)"),
    "dispersion ~, counts": ("negative_binomial", "log", ""),
    "dispersion ~, gamma": ("gamma", "log", ""),
    # With enough groups for collapsed Gibbs.
    "many, crossed": ("gaussian", "identity", "+ (1 | g) + (1 | h)"),
    "many, slopes": ("gaussian", "identity", "+ (1 + x | g)"),
    "many, uncorrelated": ("gaussian", "identity", "+ (1 + x || g)"),
}
SPREADS = {"gaussian": "sigma", "gamma": "dispersion", "negative_binomial": "dispersion"}
# The cases in which that parameter has a formula.
SPREAD_TERMS = {"sigma ~": "x + (1 | h)", "dispersion ~, counts": "x", "dispersion ~, gamma": "x"}
# Each prior as stanglm takes it and as SciPy draws it.
PRIORS = {
    "Intercept": (Normal(0.3, 0.8), stats.norm(0.3, 0.8)),
    "x": (Normal(-0.2, 0.5), stats.norm(-0.2, 0.5)),
    "sigma": (Normal(1, 0.3), stats.truncnorm(-1 / 0.3, np.inf, 1, 0.3)),
    "dispersion": (Normal(0.5, 0.3), stats.truncnorm(-0.5 / 0.3, np.inf, 0.5, 0.3)),
    "sd(1|g)": (Exponential(1.5), stats.expon(scale=1 / 1.5)),
    "sd(1|h)": (Normal(0, 0.7), stats.halfnorm(scale=0.7)),
    "sd(x|g)": (Normal(0, 0.5), stats.halfnorm(scale=0.5)),
    "cor(1,x|g)": (LKJ(2), stats.beta(2, 2, -1, 2)),
    "sigma~sd(1|h)": (Normal(0, 0.4), stats.halfnorm(scale=0.4)),
}
for spread in ("sigma", "dispersion"):
    PRIORS[f"{spread}~Intercept"] = Normal(-0.5, 0.5), stats.norm(-0.5, 0.5)
    PRIORS[f"{spread}~x"] = Normal(0.1, 0.3), stats.norm(0.1, 0.3)
CHANCES = {"logit": stats.logistic.cdf, "probit": stats.norm.cdf, "cloglog": stats.gumbel_l.cdf}
FEW, MANY = (30, 5, 3), (140, 35, 32)  # rows, and the levels of g and h
DRAWS, SPACING = 50, 10


def simulate(case, rng):
    """The data, the true values and the stated priors."""
    family, link, groups = CASES[case]
    names = ["Intercept", "x"]
    spread, terms = SPREADS.get(family), SPREAD_TERMS.get(case, "")
    names += [f"{spread}~Intercept", f"{spread}~x"] if terms else [spread] * bool(spread)
    names += ["sd(1|g)"] * bool(groups) + ["sd(1|h)"] * ("h)" in groups)
    names += ["sd(x|g)"] * ("x |" in groups) + ["cor(1,x|g)"] * ("x | g" in groups)
    names += ["sigma~sd(1|h)"] * ("h)" in terms)
    true = {name: PRIORS[name][1].rvs(random_state=rng) for name in names}
    count, n_g, n_h = MANY if case.startswith("many") else FEW
    rows = np.arange(count)
    data = pd.DataFrame(
        {
            "x": rng.normal(1, 1, count).round(1),
            "t": rng.integers(1, 3, count),
            "g": rows % n_g,
            "h": rows % n_h,
            "n": 2,
        }
    )
    eta = true["Intercept"] + true["x"] * data.x + np.log(data.t)
    if groups:
        first, second = rng.normal(size=(2, n_g))
        true["1|g[0]"] = true["sd(1|g)"] * first[0]
        eta += true["sd(1|g)"] * first[data.g]
        if "sd(1|h)" in true:
            eta += true["sd(1|h)"] * second[data.h]
        elif "sd(x|g)" in true:
            cor = true.get("cor(1,x|g)", 0)
            slopes = true["sd(x|g)"] * (cor * first + np.sqrt(1 - cor**2) * second)
            true["x|g[0]"] = slopes[0]
            eta += slopes[data.g] * data.x
    mean, dispersion = np.exp(eta), true.get(spread)
    if terms:
        effects = true.get("sigma~sd(1|h)", 0) * rng.normal(size=3)[data.h]
        dispersion = np.exp(true[f"{spread}~Intercept"] + true[f"{spread}~x"] * data.x + effects)
    law = {
        "binomial": lambda: stats.binom(2, CHANCES[link](eta)),
        "poisson": lambda: stats.poisson(mean),
        "negative_binomial": lambda: stats.nbinom(1 / dispersion, 1 / (1 + dispersion * mean)),
        "gamma": lambda: stats.gamma(1 / dispersion, scale=mean * dispersion),
        "gaussian": lambda: stats.norm(eta, dispersion),
    }[family]()
    return data.assign(y=law.rvs(random_state=rng)), true, {name: PRIORS[name][0] for name in names}


def ranks(case, method, seed):
    """Of each true value among spaced draws, spread over the unit interval."""
    family, link, groups = CASES[case]
    rng = np.random.default_rng([seed, list(CASES).index(case), METHODS.index(method)])
    data, true, prior = simulate(case, rng)
    trials = "n" if family == "binomial" else None
    formulas = [f"y ~ x + offset(log(t)) {groups}"]
    if case in SPREAD_TERMS:
        formulas.append(f"{SPREADS[family]} ~ {SPREAD_TERMS[case]}")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", StanGLMWarning)  # the runs are short on purpose
        fit = fit_glm(
            formulas,
            data,
            prior,
            family=family,
            link=link,
            trials=trials,
            method=method,
            draws=DRAWS,
            cores=1,
            seed=int(rng.integers(2**31)),
        )
    draws = fit.draws(group_effects=True)[SPACING - 1 :: SPACING]
    return {
        name: ((draws[name] < value).sum() + rng.random()) / (len(draws) + 1)
        for name, value in true.items()
    }


def ranks_without_jacobian(case, method, seed):
    """With the Jacobian of the log scales dropped from the NumPy density."""
    right = Independent.log_density_of_logs

    def wrong(self, log_scales):
        return right(self, log_scales) - log_scales @ self.power

    with mock.patch.object(Independent, "log_density_of_logs", wrong):
        return ranks(case, method, seed)


def p_values(uniform):
    """The first test finds a shift, and the second a wrong spread."""
    return [stats.kstest(x, "uniform").pvalue for x in (uniform, np.abs(2 * uniform - 1))]


def calibrate(ranks, cases):
    """The command of another calibration, whose `ranks` take the arguments of those here."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--simulations", type=int, default=200)
    parser.add_argument("methods", nargs="*", default=METHODS)
    given, every = parser.parse_args(), []
    count = given.simulations
    with ProcessPoolExecutor() as pool:
        for method in given.methods:
            for case in cases:
                runs = pool.map(ranks, [case] * count, [method] * count, range(count), chunksize=5)
                found = [p for _, column in pd.DataFrame(runs).items() for p in p_values(column)]
                print(
                    f"{case:32} {method:6} {len(found):3} tests, least p {min(found):.2g}",
                    flush=True,
                )
                every += found
    limit = 0.01 / len(every)
    print(f"{len(every)} tests, least p {min(every):.2g}, family-wise limit {limit:.2g}")
    if min(every) < limit:
        raise SystemExit("The calibration failed.")


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--simulations", type=int, default=300)
    parser.add_argument("--cases", nargs="+", default=CASES, choices=CASES)
    parser.add_argument("--methods", nargs="+", default=METHODS, choices=METHODS)
    count = (given := parser.parse_args()).simulations
    every = []
    with ProcessPoolExecutor() as pool:

        def run(function, case, method):
            table = pd.DataFrame(
                pool.map(function, [case] * count, [method] * count, range(count), chunksize=10)
            )
            found = [p for name in table for p in p_values(table[name].to_numpy())]
            print(
                f"{case:20} {method:6} {len(found):3} tests, least p {min(found):.2g}", flush=True
            )
            return found

        for case, method in product(given.cases, given.methods):
            every += run(ranks, case, method)
        limit = 0.01 / len(every)
        print(f"{len(every)} tests, least p {min(every):.2g}, family-wise limit {limit:.2g}")
        print("With a Jacobian dropped:")
        caught = min(run(ranks_without_jacobian, "negative binomial", "mh")) < limit
    if min(every) < limit or not caught:
        raise SystemExit("The calibration failed.")


if __name__ == "__main__":
    main()

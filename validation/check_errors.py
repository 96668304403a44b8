"""How often check() condemns a right model, and how often it catches a wrong one.

    python -m validation.check_errors [--right 100] [--wrong 48]

Data come from NumPy and SciPy alone. An alarm is any p-value outside 0.005 to 0.995.
"""

import argparse
import warnings
from itertools import product

import numpy as np
import pandas as pd
from scipy import special

from stanglm import StanGLMWarning, fit_glm

ROWS = 600
FAMILIES = {
    "logit": ("binomial", "logit", special.expit),
    "probit": ("binomial", "probit", special.ndtr),
    "cloglog": ("binomial", "cloglog", lambda eta: -np.expm1(-np.exp(eta))),
    "logit, trials": ("binomial", "logit", special.expit),
    "poisson": ("poisson", "log", np.exp),
    "negative binomial": ("negative_binomial", "log", np.exp),
    "gamma": ("gamma", "log", np.exp),
    "gaussian": ("gaussian", "identity", lambda eta: eta),
}
# Each with its group term, the rows in a group, and the sds of the intercepts and slopes.
GROUPS = {
    "none": ("", ROWS, 0, 0),
    "150 of 4": ("+ (1 | g)", 4, 1.5, 0),
    "20 of 30, slopes": ("+ (1 + x | g)", 30, 0.7, 0.3),
}
CASES = {
    "none": list(product(GROUPS, FAMILIES)),
    "quadratic": list(product(GROUPS, FAMILIES)),
    "overdispersion": list(product(GROUPS, ["logit, trials", "poisson"])),
}


def outcomes(name, mean, rng):
    if name == "poisson":
        return rng.poisson(mean)
    if name == "negative binomial":
        return rng.negative_binomial(2, 2 / (2 + mean))
    if name == "gamma":
        return rng.gamma(2, mean / 2)
    if name == "gaussian":
        return rng.normal(mean)
    return rng.binomial(10 if name == "logit, trials" else 1, mean)


def p_values(fault, groups, name, seed):
    """Of y ~ x + z, fitted to data that hold `fault` as well."""
    rng = np.random.default_rng([seed, *fault.encode()])
    (family, link, inverse), (term, size, *sds) = FAMILIES[name], GROUPS[groups]
    (x, z), g = rng.normal(size=(2, ROWS)), np.arange(ROWS) // size
    intercepts, slopes = rng.normal(0, sds, (ROWS // size, 2))[g].T
    eta = intercepts + (0.5 + slopes) * x - 0.5 * z
    if fault == "quadratic":
        eta -= 0.5 * (x**2 - 1)
    if fault == "overdispersion":
        eta += rng.normal(0, 0.7, ROWS)
    data = {"y": outcomes(name, inverse(eta), rng), "x": x, "z": z, "g": g, "n": 10}
    options = {"family": family, "link": link, "trials": "n" if name == "logit, trials" else None}
    with warnings.catch_warnings(action="ignore", category=StanGLMWarning):
        fit = fit_glm(f"y ~ x + z {term}", data, chains=2, cores=1, seed=seed, **options)
    return fit.check()["p_value"]


def alarms(fault, seed):
    """The statistics that raise one, in the case whose turn it is."""
    groups, name = CASES[fault][seed % len(CASES[fault])]
    p = p_values(fault, groups, name, seed)
    raised = ", ".join(p.index[~p.between(0.005, 0.995)])
    return {"fault": fault, "groups": groups, "family": name, "alarm": bool(raised), "by": raised}


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--right", type=int, default=100)
    parser.add_argument("--wrong", type=int, default=48)
    given = parser.parse_args()
    counts = {fault: given.right if fault == "none" else given.wrong for fault in CASES}
    table = pd.DataFrame(alarms(fault, seed) for fault in CASES for seed in range(counts[fault]))
    print(table.groupby("fault", sort=False)["alarm"].agg(alarms="sum", of="size"), end="\n\n")
    print("False alarms and misses:")
    print(table[table["alarm"] == (table["fault"] == "none")].drop(columns="alarm").to_string())


if __name__ == "__main__":
    main()

"""Seconds for each call, by family and size.

    python -m benchmarks.calls [NAME ...] [--size ROWS GROUPS DRAWS] [--skip CALL ...]

A name is a link of the binomial, a classical family, or an outcome in validation/laws.py.
Without --size, the rows, the draws and the groups step up tenfold, one at a time.
"""

import argparse
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import stanglm
from stanglm.families import FAMILIES
from validation.laws import OUTCOMES, Outcome, law

CASES = {
    family.stan_name.removeprefix("bernoulli_"): Outcome(family.name, family.link.name)
    for family in FAMILIES
    if family.glm_name
} | OUTCOMES
VALUES = {"zero": 0.3, "dispersion": 0.6, "sigma": 0.6, "shape": 1.5, "df": 5}

# Rows, groups and draws.
SIZES = [
    (200, 0, 1000),
    (1000, 0, 1000),
    (10_000, 0, 1000),
    (1000, 0, 10_000),
    (1000, 20, 1000),
    (1000, 200, 1000),
]


def simulate(outcome, rows, groups):
    rng = np.random.default_rng(rows)
    data = pd.DataFrame(
        {
            "x": rng.gamma(2, size=rows),
            "z": rng.normal(size=rows),
            "f": rng.choice(list("abc"), rows),
        }
    )
    data["g"] = np.arange(rows) % (groups or 1)
    eta = (
        0.3 * data.z
        - 0.2 * data.x
        + 0.4 * (data.f == "b")
        + rng.normal(0, 0.6, groups or 1)[data.g]
    )
    eta = eta.to_numpy()
    values = VALUES | {"cuts": [-1.5, 0.5, 1][: len(outcome.cuts)], "others": [0 * eta, -eta]}
    if outcome.family == "binomial":
        return data.assign(y=law(outcome.family, outcome.link, eta).rvs(random_state=rng))
    return data.join(outcome.draw(rng, rows, eta, **values))


def calls(outcome, rows, groups, draws, path):
    data, formula = simulate(outcome, rows, groups), "y ~ x + z + f" + " + (1 | g)" * bool(groups)
    options = outcome.arguments

    def sample(method):
        return stanglm.fit_glm(formula, data, method=method, draws=draws, seed=1, **options)

    fit = sample("nuts")
    yield from (
        (method, lambda method=method: sample(method)) for method in ("nuts", "mh", "gibbs")
    )
    if not groups:
        yield "fit_map", lambda: stanglm.fit_map(formula, data, **options)
        yield "mle", fit.mle
    for name in (
        "summary",
        "predict",
        "predict_draws",
        "loo",
        "dic",
        "r2",
        "check",
        "plot_check",
        "means",
        "icc",
        "residuals",
        "plot_residuals",
        "sensitivity",
        "as_prior",
        "to_arviz",
        "plot_trace",
        "plot_posterior",
    ):
        yield name, getattr(fit, name)
    yield "predict, marginal", lambda: fit.predict(groups="marginal")
    yield "effects", lambda: fit.effects("x")
    yield "means, a grid", lambda: fit.means(at={"x": range(5), "f": list("abc")})
    yield "plot_predictions", lambda: fit.plot_predictions("x")
    yield "survival", lambda: fit.survival([0.5, 1, 2])
    yield "kfold", lambda: fit.kfold(5)
    yield "save", lambda: fit.save(path)
    yield "load", lambda: stanglm.load(path)


def seconds(call):
    start = time.perf_counter()
    try:
        call()
    except stanglm.InputError:  # it has no meaning for the family
        return np.nan
    plt.close("all")
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*", default=CASES)
    parser.add_argument("--size", nargs=3, type=int, action="append")
    parser.add_argument("--skip", nargs="+", default=())
    given, tables = parser.parse_args(), {}
    warnings.simplefilter("ignore", stanglm.StanGLMWarning)
    importing = [sys.executable, "-c", "import stanglm"]
    print(f"import stanglm: {seconds(lambda: subprocess.run(importing, check=True)):.2f} s")
    with tempfile.TemporaryDirectory() as folder:
        for name in given.names:
            table = {}
            for size in map(tuple, given.size or SIZES):
                each = calls(CASES[name], *size, Path(folder, "fit.nc"))
                table[size] = {k: seconds(call) for k, call in each if k not in given.skip}
            tables[name] = pd.DataFrame(table).rename_axis(columns=["rows", "groups", "draws"])
            print(name, tables[name].round(2).to_string(na_rep=""), sep="\n", flush=True)
    over_names = pd.concat(tables).groupby(level=1, sort=False).agg(["median", "max"])
    print("all", over_names.round(2).to_string(na_rep=""), sep="\n")


if __name__ == "__main__":
    main()

"""Seconds for every public call, by family and size: python -m benchmarks.calls [FAMILY ...]

The sizes step the rows, the draws and the groups up tenfold, one at a time.
"""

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

# Rows, groups and draws.
SIZES = [
    (200, 0, 1000),
    (1000, 0, 1000),
    (10_000, 0, 1000),
    (1000, 0, 10_000),
    (1000, 20, 1000),
    (1000, 200, 1000),
]


def simulate(family, rows, groups):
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
    return data.assign(y=family.simulate(rng, [eta.to_numpy(), -0.5], 1))


def calls(family, rows, groups, draws, path):
    data, formula = simulate(family, rows, groups), "y ~ x + z + f" + " + (1 | g)" * bool(groups)
    options = {"family": family.name, "link": family.link.name}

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
        "to_arviz",
        "plot_trace",
        "plot_posterior",
    ):
        yield name, getattr(fit, name)
    yield "predict, marginal", lambda: fit.predict(groups="marginal")
    yield "effects", lambda: fit.effects("x")
    yield "plot_predictions", lambda: fit.plot_predictions("x")
    yield "save", lambda: fit.save(path)
    yield "load", lambda: stanglm.load(path)


def seconds(call):
    start = time.perf_counter()
    call()
    plt.close("all")
    return time.perf_counter() - start


def main():
    warnings.simplefilter("ignore", stanglm.StanGLMWarning)
    importing = [sys.executable, "-c", "import stanglm"]
    print(f"import stanglm: {seconds(lambda: subprocess.run(importing, check=True)):.2f} s")
    with tempfile.TemporaryDirectory() as folder:
        for family in FAMILIES:
            if (name := family.stan_name.removeprefix("bernoulli_")) in (sys.argv[1:] or [name]):
                table = {
                    size: {
                        name: seconds(call)
                        for name, call in calls(family, *size, Path(folder, "fit.nc"))
                    }
                    for size in SIZES
                }
                table = pd.DataFrame(table).rename_axis(columns=["rows", "groups", "draws"])
                print(name, table.round(2).to_string(na_rep=""), sep="\n", flush=True)


if __name__ == "__main__":
    main()

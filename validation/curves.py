"""The error and coverage of s(x) on simulated curves, beside mgcv's REML fit.

    python -m validation.curves [--tables 100]   # needs Rscript, with mgcv

The error is the root mean square over a grid and the tables. mgcv is fitted with our k, which is
the target, and with its own default of 10.
"""

import argparse
import io
import subprocess
import warnings
from concurrent.futures import ProcessPoolExecutor
from itertools import product

import numpy as np
import pandas as pd

from stanglm import StanGLMWarning, fit_glm

CURVES = {
    "straight": lambda x: x,
    "gentle": lambda x: np.sin(3 * x),
    "wiggly": lambda x: np.sin(16 * x) * (1.2 - x),
}
GRID = pd.DataFrame({"x": np.linspace(0.01, 0.99, 99)})
MGCV = """for (d in split(read.csv(file("stdin")), ~ table)) for (k in c(10, 30)) {
  fit <- mgcv::gam(y ~ s(x, k = k), data = d, method = "REML")
  writeLines(paste(predict(fit, list(x = 1:99 / 100)), collapse = " "))
}"""


def compare(curve, rows, count):
    rng, truth = np.random.default_rng([rows, list(CURVES).index(curve)]), CURVES[curve](GRID.x)
    data = pd.DataFrame({"table": np.arange(count).repeat(rows), "x": rng.random(count * rows)})
    data["y"] = rng.normal(CURVES[curve](data.x), 0.5)
    with warnings.catch_warnings(action="ignore", category=StanGLMWarning):
        fits = [
            fit_glm("y ~ s(x)", own, family="gaussian", draws=500, cores=1, seed=seed)
            for seed, own in data.groupby("table")
        ]
    ours = pd.concat([fit.predict(GRID).assign(truth=truth) for fit in fits])
    printed = subprocess.check_output(["Rscript", "-e", MGCV], input=data.to_csv(), text=True)
    missed = np.loadtxt(io.StringIO(printed)).reshape(count, 2, -1) - truth.to_numpy()
    error = np.sqrt(np.mean((ours["mean"] - ours.truth) ** 2))
    return {
        "error": error,
        **dict(
            zip(("over k=10", "over mgcv"), error / np.sqrt((missed**2).mean((0, 2))), strict=True)
        ),
        "coverage": ours.truth.between(ours.lower, ours.upper).mean(),
        "k too small": np.mean(["too small" in " ".join(fit._notes) for fit in fits]),
    }


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--tables", type=int, default=100)
    count, cases = parser.parse_args().tables, list(product(CURVES, (100, 1000, 10_000)))
    with ProcessPoolExecutor() as pool:
        found = pool.map(compare, *zip(*cases, strict=True), [count] * len(cases))
        table = pd.DataFrame(found, index=pd.MultiIndex.from_tuples(cases))
    print(table.round(3).to_string())
    if (table["over mgcv"] > 1.1).any() or not table["coverage"].between(0.92, 0.98).all():
        raise SystemExit("A curve missed its target.")


if __name__ == "__main__":
    main()

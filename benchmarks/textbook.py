"""stanglm beside the textbook Stan program under CmdStanPy's defaults.

python -m benchmarks.textbook
"""

import os
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import patsy
from cmdstanpy import CmdStanModel

import stanglm
from benchmarks.cases import all_draws, least_ess, load
from stanglm.engines.stan.toolchain import ensure_toolchain


def score(call, draws_of):
    """The median of three, after a call that may compile."""
    scores = []
    for seed in range(4):
        start = time.perf_counter()
        result = call(seed + 1)
        seconds = time.perf_counter() - start
        scores.append(least_ess(draws_of(result)) / seconds)
    return np.median(scores[1:])


def compare(model, name):
    formula, data, _ = load(name)
    y, X = map(np.asarray, patsy.dmatrices(formula, data))
    stan_data = {"N": len(X), "P": X.shape[1], "X": X, "y": y.ravel().astype(int)}
    theirs = score(
        lambda seed: model.sample(stan_data, seed=seed, show_progress=False),
        lambda fit: fit.draws()[..., 7:].T,
    )
    ours = score(lambda seed: stanglm.fit_glm(formula, data, "uninformative", seed=seed), all_draws)
    print(
        f"{name}: stanglm {ours:,.0f}, textbook {theirs:,.0f}"
        f" effective draws a second, {ours / theirs:.0f} times"
    )


def main():
    os.environ.update(ensure_toolchain().environment)
    with tempfile.TemporaryDirectory() as folder:
        model = CmdStanModel(stan_file=shutil.copy(Path(__file__).with_suffix(".stan"), folder))
        for name in ("crabs", "Wells"):
            compare(model, name)


if __name__ == "__main__":
    main()

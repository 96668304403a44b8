"""A logit from Parquet on a local cluster: python -m benchmarks.partitions [MILLIONS [FOLDER]]

Each million rows of 10 predictors is one file of 80 MB. A FOLDER is kept, and used again.
"""

import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from distributed import Client

import stanglm
from benchmarks.budgets import timed

SLOPES = np.linspace(-0.5, 0.5, 10)


def write(path, seed):
    if not path.exists():
        rng = np.random.default_rng(seed)
        X = pd.DataFrame(rng.standard_normal((10, 1_000_000)).T).add_prefix("x")
        y = rng.logistic(size=len(X)) < X @ SLOPES - 1
        X.assign(y=y).to_parquet(path, compression=None, use_dictionary=False)


def watch(peaks, done):
    while not done.wait(0.2):
        for process in [me := psutil.Process(), *me.children(recursive=True)]:
            with suppress(psutil.Error):
                peaks[process.pid] = max(peaks.get(process.pid, 0), process.memory_info().rss)


def main(millions=100, folder=None):
    peaks, done = {}, threading.Event()
    cluster = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with tempfile.TemporaryDirectory() as scratch, Client(**cluster) as client:
        paths = [Path(folder or scratch, f"{i}.parquet") for i in range(int(millions))]
        client.gather(client.map(write, paths, range(len(paths))))
        threading.Thread(target=watch, args=(peaks, done)).start()
        try:
            data = dd.read_parquet(paths)
            with timed("fit_glm"):
                fit = stanglm.fit_glm("y ~ " + " + ".join(data.columns[:-1]), data, seed=1)
            with timed("means"):
                fit.means()
            with timed("loo"):
                print(fit.loo())
        finally:
            done.set()
    table = fit.summary()
    z = (table["mean"] - np.r_[-1, SLOPES]) / table["sd"]
    print(fit.diagnostics, f"The truth is at most {z.abs().max():.1f} sd away.", sep="\n")
    driver, others = peaks.pop(psutil.Process().pid) / 1e9, max(peaks.values()) / 1e9
    print(f"Peak memory: {driver:.2f} GB in the driver, and {others:.2f} GB in any other process")


if __name__ == "__main__":
    main(*sys.argv[1:])

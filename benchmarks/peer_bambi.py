"""One timed fit: python peer_bambi.py DATA FORMULA FAMILY LINK default|tuned|first OUTPUT

A semicolon parts the formulas of several parameters. "first" prints a summary instead, to time a
new process.
"""

import sys
import time

import arviz
import bambi
import numpy as np
import pandas as pd

path, formula, family, link, mode, output = sys.argv[1:]
data = pd.read_csv(path)
if family == "cumulative":
    response = formula.split("~")[0].strip()
    data[response] = pd.Categorical(data[response], ordered=True)


def fit(**options):
    formulas, name = (
        bambi.Formula(*formula.split(";")),
        {"binomial": "bernoulli"}.get(family, family),
    )
    model = bambi.Model(formulas, data, family=name, link=None if link == "default" else link)
    if mode == "tuned":
        options["nuts"] = {"adaptation": "low_rank"}
    return model.fit(
        inference_method="nutpie", chains=4, cores=2, random_seed=1, progressbar=False, **options
    )


if mode == "first":
    print(arviz.summary(fit()))
else:
    fit(draws=2, tune=2)  # compiles
    print("ready", flush=True)
    start = time.perf_counter()
    posterior = fit().posterior
    seconds = time.perf_counter() - start
    print("finished", flush=True)
    draws = [v.transpose(..., "chain", "draw").values.ravel() for v in posterior.data_vars.values()]
    np.concatenate([[seconds], *draws]).tofile(output)

"""Smooths and the horseshoe beside brms and rstanarm: python -m benchmarks.flexible [CASE ...]

All have the same k, or the same horseshoe, and otherwise their defaults.
"""

import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import stanglm
from benchmarks.peers import ENVIRONMENT, HERE, HOME, PEERS, install_peers, our_score, peer_score
from tests.references.flexible_tables import real, sparse

CAP = 60
SCALE, SLAB = 5 / 195 / 10, 2
CASES = {
    "mcycle": (["accel ~ s(times, k=30)"], "mcycle", "gaussian"),
    "spread": (["accel ~ s(times, k=30)", "sigma ~ s(times, k=30)"], "mcycle", "gaussian"),
    "binary": (["switch ~ s(arsenic, k=10) + s(distance, k=10)"], "Wells", "binomial"),
    "counts": (["stations ~ s(mag, k=10) + s(depth, k=10)"], "quakes", "poisson"),
    "horseshoe": None,
}
LINKS = {"gaussian": "identity", "binomial": "logit", "poisson": "log"}


def run_case(name, path):
    options, in_brms, in_rstanarm = {}, [], []
    if CASES[name]:
        formulas, table, family = CASES[name]
        data = real(table)
    else:
        (*formulas, data), family = sparse(0), "gaussian"
        options = {"prior": stanglm.Horseshoe(5, SLAB)}
        in_brms = [f"set_prior(horseshoe(scale_global = {SCALE}, scale_slab = {SLAB}))"]
        in_rstanarm = [f"hs(global_scale = {SCALE}, slab_scale = {SLAB})"]
    data.to_csv(path, index=False)
    brms = [HOME / "bin/Rscript", HERE / "peer_brms.R", path, f"bf({', '.join(formulas)})"]
    brms += [f"{family.replace('binomial', 'bernoulli')}()", HOME / f"{name}.rds"]
    subprocess.run([*brms, *in_brms, "none"], env=ENVIRONMENT, check=True, capture_output=True)
    peers = {"brms": [*brms, *in_brms]}
    if len(formulas) == 1:
        peers["rstanarm"] = [*PEERS["rstanarm"], path, *formulas, family, LINKS[family], "default"]
        peers["rstanarm"] += in_rstanarm
    ours, fit = our_score(formulas, data, options | {"family": family})
    scores = {peer: peer_score(c, path.with_name("draws"), CAP) for peer, c in peers.items()}
    row = {"rows": len(data), "stanglm": round(ours)}
    row |= {peer: f"{'< ' * capped}{score:.0f}" for peer, (score, capped) in scores.items()}
    row["ratio"] = round(ours / np.nanmax([score for score, _ in scores.values()]), 1)
    print(name, row, flush=True)
    return row | {"cross-check": fit.crosscheck("mh").verdict}


def main():
    warnings.simplefilter("ignore", stanglm.StanGLMWarning)
    install_peers()
    with tempfile.TemporaryDirectory() as folder:
        rows = {name: run_case(name, Path(folder, "data.csv")) for name in sys.argv[1:] or CASES}
    print(pd.DataFrame(rows).T.to_string())


if __name__ == "__main__":
    main()

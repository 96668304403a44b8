"""The score of each build, case by case: python -m benchmarks.builds"""

import os
import warnings

import numpy as np
import pandas as pd

import stanglm
from benchmarks.cases import CASES, load
from benchmarks.peers import our_score
from stanglm.__main__ import install
from stanglm.engines.stan.executables import runnable


def score(build, case):
    os.environ["STANGLM_BUILD"] = build
    return our_score(*case)[0]


def compare(builds):
    warnings.simplefilter("ignore", stanglm.StanGLMWarning)
    rows = {name: [score(build, load(name)) for build in builds] for name in CASES}
    table = pd.DataFrame(rows, index=builds)
    print(table.round().astype(int).to_string())
    print(np.exp(np.log(table / table.iloc[0]).mean(axis=1)).round(2).to_string())


if __name__ == "__main__":
    install(portable_only=False)
    compare([build.name for build in runnable()])

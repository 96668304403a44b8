"""How often crosscheck() raises a false alarm on crabs, and how often it catches a fault.

python -m validation.crosscheck_errors [--seeds 500]
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import pandas as pd

import stanglm

FAULTS = {
    "shift of 0.2 sd": (0.2, 1),
    "scale 20% too wide": (0, 1.2),
    "scale 20% too narrow": (0, 0.8),
}


def distorted(fit, parameter, shift, stretch):
    """The fit with one parameter's draws moved by `shift` sds and stretched about their mean."""
    values = fit._posterior.values.copy()
    draws = values[:, :, parameter]
    draws[:] = draws.mean() + stretch * (draws - draws.mean()) + shift * draws.std()
    return stanglm.GLMFit(replace(fit._posterior, values=values), fit._sampled, [])


def verdicts(seed):
    """Each fault is put into one parameter, and has to be caught by one NumPy sampler alone."""
    fit = stanglm.fit_glm("y ~ width + color", stanglm.datasets.crabs(), seed=seed, cores=1)
    check = fit.crosscheck()
    other = check.fits["mh" if seed % 2 else "gibbs"]
    faulty = {name: distorted(fit, seed % 5, *fault) for name, fault in FAULTS.items()}
    return {"none": check.verdict} | {
        name: stanglm.crosscheck(f, other).verdict for name, f in faulty.items()
    }


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--seeds", type=int, default=500)
    with ProcessPoolExecutor() as pool:
        table = pd.DataFrame(pool.map(verdicts, range(parser.parse_args().seeds)))
    print(table.apply(pd.Series.value_counts).fillna(0).astype(int).T.rename_axis("fault"))


if __name__ == "__main__":
    main()

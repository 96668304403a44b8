"""Residuals and `as_prior` over many simulated tables: python -m validation.questions [JOB ...]"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy import stats

import stanglm
from validation.laws import OUTCOMES, Outcome

CASES = {
    "logit": Outcome("binomial", "logit", options={"trials": "n"}),
    "poisson": Outcome("poisson", "log"),
    "negative binomial": Outcome("negative_binomial", "log"),
    "gamma": Outcome("gamma", "log"),
    "gaussian": Outcome("gaussian", "identity"),
}
VALUES = {"zero": 0.3, "dispersion": 0.3, "sigma": 0.7, "shape": 1.5, "df": 5}
TABLES = 10  # and half as many for each of OUTCOMES


def simulate(outcome, rows, seed, size=None):
    """With groups of this size, whose effects have an sd of 1."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(1, 1, rows), "f": rng.choice(["p", "q"], rows)})
    data["g"] = np.arange(rows) // (size or 1)
    effects = bool(size) * rng.normal(size=(3, rows))[:, data.g]
    eta = (0.5 * data.x - 0.3 * (data.f == "q")).to_numpy()
    values = VALUES | {"cuts": [-1, 0.3, 1.2] if outcome.family == "ordinal" else [-1.5, 2]}
    values["others"] = [effects[1], effects[2] - eta]
    return data.join(outcome.draw(rng, rows, eta + effects[0], **values))


def residuals():
    """Pooled over the tables, for groups of each size."""
    # Groups of one row cannot be told from a dispersion.
    cases = [(name, size) for name in CASES for size in (2, 5)] + [("logit", 1), ("poisson", 1)]
    for name, size in cases + [(name, 20) for name in OUTCOMES]:
        outcome, scores = (CASES | OUTCOMES)[name], []
        for seed in range(TABLES // (1 + (size == 20))):
            data = simulate(outcome, 200, seed, size)
            fit = stanglm.fit_glm("y ~ x + f + (1 | g)", data, seed=seed, **outcome.arguments)
            scores.extend(fit.residuals())
        scores = np.array(scores)
        figures = scores.mean(), scores.std(), np.mean(abs(scores) > 2.576)
        yield f"{name}, {size}", (*figures, stats.kstest(scores, "norm").pvalue)


def halves():
    """The largest error of a posterior mean, in sds, from half of the rows and then the rest."""
    for name, outcome in (CASES | OUTCOMES).items():
        for rows in (200, 2000) if name in CASES else (2000,):
            errors = []
            for seed in range(TABLES // (1 + (name not in CASES))):
                data = simulate(outcome, rows, seed)

                def fit(part, prior=None, outcome=outcome, seed=seed):
                    return stanglm.fit_glm("y ~ x + f", part, prior, seed=seed, **outcome.arguments)

                try:
                    prior = fit(data[: rows // 2]).as_prior()
                except stanglm.InputError:
                    errors.append(np.nan)
                    continue
                found, whole = fit(data[rows // 2 :], prior).summary(), fit(data).summary()
                errors.append(((found["mean"] - whole["mean"]).abs() / whole["sd"]).max())
            errors = pd.Series(errors)
            counts = errors.isna().sum(), (errors > 0.15).sum(), len(errors)
            yield f"{name}, {rows}", (errors.median(), errors.max(), *counts)


JOBS = {
    "residuals": (residuals, ["mean", "sd", "beyond 1%", "p"]),
    "halves": (halves, ["median", "largest", "refused", "above 0.15", "tables"]),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore", stanglm.StanGLMWarning)
    for job, columns in map(JOBS.get, sys.argv[1:] or JOBS):
        print(pd.DataFrame(dict(job()), columns).T.round(3).to_string(), flush=True)

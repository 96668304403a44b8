"""Simulation-based calibration of every kind of outcome in validation/laws.py.

    python -m validation.outcomes [--simulations 200] [METHOD ...]

Under "nuts" the model has a group term, and a formula for its first further parameter.
"""

import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
from scipy import stats

from stanglm import Beta, Exponential, Gamma, InputError, Normal, StanGLMWarning, fit_glm
from validation.calibration import DRAWS, METHODS, SPACING, calibrate
from validation.laws import OUTCOMES, values_at

ROWS, GROUPS = 40, 5
LINEAR = {"Intercept": (0.2, 0.6), "x": (-0.2, 0.4)}
# Each prior as stanglm takes it and as SciPy draws it.
PRIORS = {
    "zero": (Beta(2, 4), stats.beta(2, 4)),
    "dispersion": (Gamma(4, 16), stats.gamma(4, scale=1 / 16)),
    "sigma": (Gamma(6, 7), stats.gamma(6, scale=1 / 7)),
    "shape": (Gamma(6, 4), stats.gamma(6, scale=1 / 4)),
    "df": (Exponential(0.2), stats.expon(1, 5)),
    "cut": (Normal(0, 1.5), stats.norm(0, 1.5)),
    "sd": (Exponential(2), stats.expon(scale=0.5)),
}


def normal(loc, scale):
    return Normal(loc, scale), stats.norm(loc, scale)


def priors_of(outcome, is_full):
    levels = ["a~", "b~", "c~"] if outcome.family == "categorical" else [""]
    priors = {p + name: normal(*n) for p in levels[-2:] for name, n in LINEAR.items()}
    if outcome.family == "ordinal":
        del priors["Intercept"]
    for place, name in enumerate(outcome.parameters):
        if is_full and not place:
            level = normal(-1.5 if name == "dispersion" else -0.3, 0.4)
            priors |= {f"{name}~Intercept": level, f"{name}~x": normal(0, 0.25)}
        else:
            priors[name] = PRIORS[name]
    priors |= dict.fromkeys(outcome.cuts, PRIORS["cut"])
    return priors | {f"{prefix}sd(1|g)": PRIORS["sd"] for prefix in levels if is_full}


def simulate(outcome, priors, rng):
    true = {name: law.rvs(random_state=rng) for name, (_, law) in priors.items()}
    true |= dict(zip(outcome.cuts, sorted(true[name] for name in outcome.cuts), strict=True))
    for name in [name for name in true if name.endswith("sd(1|g)")]:
        effects = enumerate(rng.normal(0, true[name], GROUPS))
        true |= {name.replace("sd(1|g)", f"1|g[{g}]"): effect for g, effect in effects}
    data = pd.DataFrame({"x": rng.normal(0.5, 1, ROWS).round(1), "t": rng.integers(1, 3, ROWS)})
    data = data.assign(f="p", g=data.index % GROUPS)
    return data.join(outcome.draw(rng, ROWS, **values_at(outcome, data, true))), true


def ranks(case, method, seed):
    """Data that stanglm refuses are drawn again, which leaves the ranks uniform."""
    rng = np.random.default_rng([seed, list(OUTCOMES).index(case), METHODS.index(method)])
    outcome, is_full = OUTCOMES[case], method == "nuts"
    priors = priors_of(outcome, is_full)
    formulas = ["y ~ x + offset(log(t))" + " + (1 | g)" * is_full]
    formulas += [f"{name} ~ x" for name in outcome.parameters[:is_full]]
    options = {"method": method, "draws": DRAWS, "cores": 1, **outcome.arguments}
    for _ in range(50):
        data, true = simulate(outcome, priors, rng)
        stated = {name: prior for name, (prior, _) in priors.items()}
        with (
            warnings.catch_warnings(action="ignore", category=StanGLMWarning),
            suppress(InputError),
        ):
            fit = fit_glm(formulas, data, stated, seed=int(rng.integers(2**31)), **options)
            draws = fit.draws()[SPACING - 1 :: SPACING]
            return {
                n: ((draws[n] < true[n]).sum() + rng.random()) / (len(draws) + 1) for n in priors
            }
    raise RuntimeError(f"{case} refuses all its data")


if __name__ == "__main__":
    calibrate(ranks, OUTCOMES)

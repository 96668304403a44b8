"""Simulation-based calibration of smooths and of the horseshoe.

    python -m validation.flexible [--simulations 200] [METHOD ...]

The true curves do not come from stanglm's basis: they are integrated Brownian motion.
"""

import warnings

import numpy as np
import pandas as pd
from scipy import special, stats

from stanglm import Cauchy, Horseshoe, Normal, StanGLMWarning, fit_glm
from validation.calibration import DRAWS, METHODS, SPACING, calibrate

PLACES = np.array([0, 1, 2, 4, 5, 6, 7, 9, 12, 13]) / 13
CASES = ["s(x), groups", "s(x, by=f), counts", "sigma ~ s(x)", "horseshoe", "horseshoe, logit"]


def curve_covariance(x):
    """Of integrated Brownian motion less its straight line, with a mean variance of 1."""
    low, high = np.minimum.outer(x, x) - x.min(), np.maximum.outer(x, x) - x.min()
    rest = np.eye(len(x)) - np.vander(x, 2) @ np.linalg.pinv(np.vander(x, 2))
    covariance = rest @ (low**2 * (3 * high - low)) @ rest
    return covariance / np.diag(covariance).mean()


class Truth:
    """Draws each parameter from the prior that it states for it."""

    def __init__(self, rng):
        self.rng, self.values, self.priors = rng, {}, {}

    def normal(self, name, loc, scale, least=-np.inf):
        law = stats.truncnorm((least - loc) / scale, np.inf, loc, scale)
        self.priors[name], self.values[name] = Normal(loc, scale), law.rvs(random_state=self.rng)
        return self.values[name]

    def curve(self, sd, slope, scale):
        wiggle = self.rng.multivariate_normal(0 * PLACES, curve_covariance(PLACES))
        line = self.normal(slope, 0, scale) * (PLACES - PLACES.mean())
        return np.tile(line + self.normal(sd, 0, scale, 0) * wiggle, 4)


def smooth_case(case, true):
    rows, rng = np.arange(40), true.rng
    data = pd.DataFrame({"x": np.tile(PLACES, 4), "g": rows // 8, "f": np.repeat(["a", "b"], 20)})
    eta = true.normal("Intercept", 0.5, 0.5)
    if "by" in case:
        a, b = (true.curve(f"sd(s(x):f[{k}])", f"center(x):f[{k}]", 0.7) for k in "ab")
        eta += np.where(data.f == "a", a, b + true.normal("f[T.b]", 0, 0.5))
        return "y ~ s(x, by=f)", data.assign(y=rng.poisson(np.exp(eta))), "poisson", eta
    eta += true.curve("sd(s(x))", "center(x)", 1)
    if "groups" in case:
        eta += rng.normal(0, true.normal("sd(1|g)", 0, 0.7, 0), 5)[data.g]
        formulas, sigma = "y ~ s(x) + (1 | g)", true.normal("sigma", 0.6, 0.2, 0)
    else:
        spread = true.curve("sigma~sd(s(x))", "sigma~center(x)", 0.6)
        formulas = ["y ~ s(x)", "sigma ~ s(x)"]
        sigma = np.exp(true.normal("sigma~Intercept", -0.5, 0.3) + spread)
    return formulas, data.assign(y=rng.normal(eta, sigma)), "gaussian", eta


def horseshoe_case(case, true):
    rng, (rows, columns) = true.rng, (40, 10) if "logit" in case else (20, 25)
    X = pd.DataFrame(rng.normal(1, np.geomspace(0.5, 3, columns), (rows, columns))).add_prefix("x")
    true.priors["*"] = Horseshoe(2, slab_scale=1)
    if "logit" in case:
        sigma, scale = 1, 0.1
        true.priors["global(horseshoe)"] = Cauchy(0, scale)
    else:
        sigma, scale = true.normal("sigma", 1, 0.3, 0), 2 / (columns - 2) / np.sqrt(rows)
    overall, *local = stats.halfcauchy.rvs(size=1 + columns, random_state=rng)
    slab = stats.invgamma(2, scale=2).rvs(random_state=rng) ** 0.5
    free = scale * sigma * overall * np.array(local)
    slopes = rng.normal(0, free * slab / np.hypot(free, slab)) / X.std()
    true.values |= {"global(horseshoe)": scale * overall, "slab(horseshoe)": slab}
    true.values |= {"x0": slopes["x0"], "x9": slopes["x9"], "local[x0]": local[0]}
    eta = (true.normal("Intercept", 0, 1) + X @ slopes).to_numpy()
    if "logit" not in case:
        return f"y ~ {' + '.join(X)}", X.assign(y=rng.normal(eta, sigma)), "gaussian", eta
    data = X.assign(y=rng.binomial(2, special.expit(eta)), n=2)
    return f"y ~ {' + '.join(X)}", data, "binomial", eta


def ranks(case, method, seed):
    true = Truth(rng := np.random.default_rng([seed, CASES.index(case), METHODS.index(method)]))
    formulas, data, family, eta = (horseshoe_case if "horse" in case else smooth_case)(case, true)
    options = {"family": family, "trials": "n" if "n" in data else None, "method": method}
    with warnings.catch_warnings(action="ignore", category=StanGLMWarning):
        fit = fit_glm(formulas, data, true.priors, draws=DRAWS, cores=1, seed=seed, **options)
    linear = dict(enumerate(fit.predict_draws(kind="linear").T))
    draws = fit.draws(group_effects=True).assign(first=linear[0], last=linear[9])
    draws, values = draws[SPACING - 1 :: SPACING], true.values | {"first": eta[0], "last": eta[9]}
    return {n: ((draws[n] < x).sum() + rng.random()) / (len(draws) + 1) for n, x in values.items()}


if __name__ == "__main__":
    calibrate(ranks, CASES)

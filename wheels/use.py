"""Fits every family, and so runs every program, and holds each fit against a NumPy sampler."""

import sys

import stanglm
from stanglm.engines.stan.executables import bundled
from stanglm.engines.stan.programs import program_names
from stanglm.families import FAMILIES

CRABS = stanglm.datasets.crabs().eval("share = weight / 6000").eval("clipped = satell / 15")
RESPONSES = {
    "y": ["binomial"],
    "satell": ["poisson", "negative_binomial", "beta_binomial"],
    "weight": ["gaussian", "student_t", "gamma", "lognormal", "weibull"],
    "share": ["beta"],
    "clipped": ["ordered_beta"],
    "spine": ["categorical"],
    "few": ["ordinal"],
}
RESPONSES["satell"] += sorted({f.name for f in FAMILIES if f.name.startswith(("zero", "hurdle"))})
CRABS = CRABS.assign(few=CRABS.satell.clip(upper=2), most=20)
MODELS = [(f"{y} ~ width", {"family": name}) for y, names in RESPONSES.items() for name in names]
MODELS += [
    ("y ~ width", {"family": "binomial", "link": "probit"}),
    ("y ~ width", {"family": "binomial", "prior": "uninformative"}),
    ("y ~ width + (1 | color)", {"family": "binomial"}),
]

assert {options["family"] for _, options in MODELS} == {family.name for family in FAMILIES}
used, faults = set(), []
for formula, options in MODELS:
    trials = {"trials": "most"} if options["family"] == "beta_binomial" else {}
    fit = stanglm.fit_glm(formula, CRABS, seed=1, **options, **trials)
    # In Monte Carlo errors. Among some 300 comparisons, chance reaches 4.5 once in 500 runs.
    z = fit.crosscheck(["mh"], seed=1).table["z"].abs().max()
    executable = bundled(fit.program)
    print(f"{options['family']:32}{executable.parent.name} {fit.program.name:26}|z| <= {z:.1f}")
    used.add(fit.program.name)
    faults += [options] * (not fit.diagnostics.ok or not z < 4.5)
assert used == set(program_names())
flat = {"Intercept": stanglm.Flat(), "*": stanglm.Flat()}
assert abs(stanglm.fit_map("y ~ width", CRABS, flat).params["width"] - 0.4972) < 1e-4  # Agresti
sys.exit(f"These failed: {faults}" if faults else 0)

"""The Stan programs, and which of them serves which model."""

import re
from functools import cache
from pathlib import Path

import numpy as np

from stanglm.model.families import Family
from stanglm.model.posterior import Model
from stanglm.model.priors import NAMED_PRIORS
from stanglm.runs import Program

_PACKAGE = Path(__file__).parents[1]
# A wheel holds the programs inside the package, and a checkout holds them beside it.
FOLDER = next(p for p in (_PACKAGE / "stan_models", _PACKAGE.parent / "stan_models") if p.is_dir())


def program_names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.stan"))


@cache
def load_program(name: str) -> Program:
    source = (FOLDER / f"{name}.stan").read_text("utf-8")
    code = re.sub(r"#include (\S+)", lambda match: (FOLDER / match[1]).read_text("utf-8"), source)
    return Program(name, re.findall(r"^// version: (\S+)", source)[0], code)


def program_for(model: Model) -> Program:
    link, groupings = model.family.link, model.layout.groupings
    if groupings:
        intercepts = link == "logit" and all(g.columns == ("1",) for g in groupings)
        return load_program("random_intercept_logistic" if intercepts else "glmm")
    if link == "logit":
        prior = model.priors.coefficients
        plain = np.array_equal(model.priors.basis, np.eye(len(prior.forms)))
        one_normal = plain and set(prior.forms) == {("normal", 0, prior.scale[0], 1)}
        vague = one_normal and prior.scale[0] >= NAMED_PRIORS["uninformative"].scale
        return load_program("logit_uninformative" if vague else "logit_informative")
    return load_program("probit_latent_threshold" if link == "probit" else "glm")


def family_number(family: Family) -> int:
    branch = rf"family == (\d+)\) \{{\s+total = {family.stan_name}_log_likelihood"
    return int(re.findall(branch, load_program("glm").code)[0])

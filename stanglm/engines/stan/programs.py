"""The Stan programs, and which of them serves which model."""

import re
from functools import cache
from pathlib import Path

import numpy as np

from stanglm.engines.runs import Program
from stanglm.errors import StanError
from stanglm.families.family import Family
from stanglm.families.wrapper import Wrapper
from stanglm.model.stated_priors import NAMED_PRIORS
from stanglm.model.statement import Model
from stanglm.priors.distributions import Form
from stanglm.terms.groups import Groups

_PACKAGE = Path(__file__).parents[2]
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
    name, prior = model.family.stan_name, model.coefficient_prior
    if model.horseshoes:
        return general_program(model.family)[0]
    if name == "bernoulli_logit" and not model.random:
        plain = np.array_equal(model.prior_basis, np.eye(len(prior.forms)))
        one_normal = plain and set(prior.forms) == {Form("normal", 0, prior.scale[0])}
        vague = one_normal and prior.scale[0] >= NAMED_PRIORS["uninformative"].scale
        return load_program("logit_uninformative" if vague else "logit_informative")
    intercepts = all(isinstance(t, Groups) and t.columns == ("1",) for t in model.random)
    if name == "bernoulli_logit" and intercepts and not model.scale_prior.rise.any():
        return load_program("random_intercept_logistic")
    if name == "bernoulli_probit" and not model.random:
        return load_program("probit_latent_threshold")
    return general_program(model.family)[0]


def general_program(family: Family) -> tuple[Program, list[int]]:
    """The first that has a branch for the family, with the numbers of its base and its wrapper."""
    names = [family.base.stan_name] if isinstance(family, Wrapper) else []
    for program in map(load_program, program_names()):
        branch = r"(?:family|wrapper) == (\d+)\) \{\s+total \+?= (\w+)_rows_lpdf"
        numbers = {name: int(number) for number, name in re.findall(branch, program.code)}
        if numbers.keys() >= {*names, family.stan_name}:
            return program, [*(numbers[name] for name in (*names, family.stan_name)), 0][:2]
    raise StanError(f"No Stan program has a branch for {family.stan_name}_rows_lpdf.")

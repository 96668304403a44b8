"""From what the user wrote as `prior` to the prior that is stated for each name."""

import re
from collections.abc import Mapping
from copy import copy
from typing import TypeAlias

from stanglm.errors import InputError, listing, require_choice
from stanglm.formula.names import name_for
from stanglm.formula.parsing import MEAN
from stanglm.model.carried import Carried
from stanglm.model.statement import Model
from stanglm.priors.distributions import (
    LKJ,
    Beta,
    Cauchy,
    Flat,
    Horseshoe,
    Laplace,
    MultivariateNormal,
    Normal,
    Stated,
    StudentT,
    Univariate,
)
from stanglm.terms.term import sets_of

PriorSpec: TypeAlias = str | Stated | Mapping[str, Stated] | None

NAMED_PRIORS = {"uninformative": Normal(0, 100), "informative": Normal(0, 1)}


def stated_by_name(spec: PriorSpec, model: Model) -> dict[str, Stated]:
    return {name: prior for name, (_, prior) in _keys_and_priors(spec, model).items()}


def horseshoe_members(spec: PriorSpec, model: Model) -> dict[str, list[str]]:
    """The coefficients of each Horseshoe, by its key. The model does not have their scales yet."""
    if isinstance(spec, Mapping):
        spec = {k: v for k, v in spec.items() if not str(k).startswith(("global(", "slab("))}
    found = _keys_and_priors(spec, model)
    members: dict[str, list[str]] = {}
    for term in model.columns.values():
        for j, name in enumerate(term.names.coefficients):
            key, prior = found.get(name, ("", None))
            if isinstance(prior, Horseshoe) and j != term.moments.pivot:
                members.setdefault(re.sub(r"(^|(?<=~))\*$", "horseshoe", key), []).append(name)
    return members


def _keys_and_priors(spec: PriorSpec, model: Model) -> dict[str, tuple[str, Stated]]:
    first = [t for t in model.columns.values() if t.parameter == MEAN or t.level is not None]
    of_mean = [name for term in first for name in term.names.coefficients]
    coefficients, scales, _, _ = model.layout.blocks
    if isinstance(spec, str):
        require_choice("prior", spec, NAMED_PRIORS)
        return dict.fromkeys(of_mean, (spec, NAMED_PRIORS[spec]))
    if isinstance(spec, MultivariateNormal):
        spec = dict.fromkeys(spec.names, spec)
    elif not isinstance(spec, Mapping):
        spec = {} if spec is None else {"*": spec}

    # From the widest key to the narrowest, so that the narrowest wins.
    intercepts = {f"{term.prefix}Intercept" for term in first}
    covered = {"*": [name for name in of_mean if name not in intercepts]}
    for term in (term for term in model.columns.values() if term not in first):
        slopes = [name for name in term.names.coefficients if name != f"{term.prefix}Intercept"]
        covered[f"{term.prefix}*"] = slopes
    if model.groups:  # a column of this name takes the key
        covered["sd"] = [name for term in model.groups for name in term.names.scales]
    covered |= sets_of(model.fixed)
    covered |= {key: names for key, names in sets_of(model.terms).items() if names[0] in scales}
    covered |= {name: [name] for name in coefficients + scales}
    for group in model.groups:
        covered |= dict.fromkeys(group.names.correlations, group.names.correlations)
    given: dict[str, Stated] = {}
    joint: dict[MultivariateNormal, MultivariateNormal] = {}
    for key, prior in spec.items():
        known = name_for(key, covered)
        if known is None:
            raise InputError(
                f"The prior names {key!r}, which is no parameter or term of this model. The "
                f"names are {listing(covered, 40)}."
            )
        if known == "cut" and model.family.n_cuts and "cut" in model.columns[MEAN].sets:
            raise InputError(
                "The key 'cut' could mean the cuts or the column. Rename the column, or name each "
                "parameter."
            )
        if known in given:
            raise InputError(f"The prior names {known!r} twice, once as {key!r}. Keep one.")
        _check_suits(next((n for n in covered[known] if n in scales), known), prior, model)
        if isinstance(prior, Horseshoe) and len(covered[known]) < 2:
            raise InputError(
                f"A Horseshoe is for several coefficients, and {key!r} has {len(covered[known])}. "
                'Put it under "*", and state other priors for the columns that it should spare.'
            )
        if isinstance(prior, MultivariateNormal):
            if prior not in joint:
                joint[prior] = copy(prior)
                joint[prior].names = [name_for(name, coefficients) or name for name in prior.names]
            prior = joint[prior]
        given[known] = prior
    keys = {name: key for key in covered if key in given for name in covered[key]}
    stated = {name: given[key] for name, key in keys.items()}
    for key, prior in given.items():
        if isinstance(prior, LKJ) and any(stated[name] != prior for name in covered[key]):
            raise InputError(f"One LKJ prior covers {listing(covered[key])} together. State one.")
        reached = {name for name in stated if stated[name] is prior}
        if isinstance(prior, MultivariateNormal) and reached != set(prior.names):
            raise InputError(
                f"{prior!r} must be the prior of exactly the names in its mean. State no other for "
                "those, or make one without them."
            )
    if "sd" in given and "sd" not in keys.values():
        raise InputError("The key 'sd' covers nothing: every sd has a key of its own. Use those.")
    return {name: (key, given[key]) for name, key in keys.items()}


def _check_suits(key: str, prior: object, model: Model) -> None:
    if isinstance(prior, Carried) and key in prior.names:
        return
    if key in model.layout.blocks.correlations:
        suits, example = isinstance(prior, LKJ), "LKJ(2)"
    elif key in model.layout.blocks.scales:
        flat_sd = isinstance(prior, Flat) and key not in model.family.parameters
        suits = isinstance(prior, Univariate) and not flat_sd and not isinstance(prior, Beta)
        example = "Exponential(1)"
    elif key not in model.columns and (
        usual := getattr(model.family.parameters.get(key), "prior", None)
    ):
        shapes = "flat", usual.form_on_link.shape
        suits = isinstance(prior, Univariate) and prior.form_on_link.shape in shapes
        example = str(usual)
    else:
        is_cut = key in ("cut", *model.family.parameters) and model.family.n_cuts
        suits = isinstance(prior, Normal | StudentT | Cauchy | Laplace | Flat | MultivariateNormal)
        suits |= isinstance(prior, Horseshoe) and not is_cut
        example = "Normal(0, 1)"
    if not suits:
        is_coefficient = key in model.layout.blocks.coefficients[: model.n_slopes]
        target = "a coefficient" if key == "*" else "the coefficient " * is_coefficient + repr(key)
        raise InputError(
            f"{prior!r} cannot be the prior of {target}. Use one like stanglm.{example}."
        )

"""From what the user wrote as `prior` to the prior in force for every parameter."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from stanglm.arrays import Array
from stanglm.design.names import name_for
from stanglm.design.predictors import Predictors, Response
from stanglm.errors import InputError, listing, require_choice
from stanglm.model.default_prior import DefaultPrior, default_prior
from stanglm.model.distributions import (
    LKJ,
    Distribution,
    Exponential,
    Flat,
    Form,
    Independent,
    MultivariateNormal,
    Normal,
    StudentT,
    Univariate,
)
from stanglm.model.layout import Layout
from stanglm.model.moments import Moments, column_moments

Stated: TypeAlias = Distribution | MultivariateNormal
PriorSpec: TypeAlias = str | Stated | Mapping[str, Stated] | None

NAMED_PRIORS = {"uninformative": Normal(0, 100), "informative": Normal(0, 1)}


class PriorRow(NamedTuple):
    parameter: str
    prior: str
    applies_to: str
    source: str  # "default", "stated" or one of NAMED_PRIORS
    numbers: dict[str, float]


@dataclass(frozen=True)
class Priors:
    basis: Array
    coefficients: Independent  # on basis @ coefficients
    scales: Independent  # on each scale ** its power
    scale_powers: Array
    lkj_shapes: list[float]  # by group term
    slope_centres: list[Array]  # by group term: the values at which its intercept's sd is taken
    rows: list[PriorRow]


def resolve_priors(
    spec: PriorSpec, layout: Layout, predictors: Predictors, response: Response, moments: Moments
) -> Priors:
    stated = _stated_by_name(spec, layout)
    source = spec if isinstance(spec, str) else "stated"
    weights = response.totals(response.trials, len(predictors))
    default = default_prior(
        layout.columns,
        moments,
        float(np.average(predictors.offset, weights=weights)),
        *layout.family.prior_location(response.y, response.trials, response.copies),
        layout.family.coefficient_unit,
    )
    basis, forms, rows = _coefficient_priors(layout, stated, source, default)

    names = layout.hyper_names
    defaults: list[Distribution] = [Exponential(1 / default.unit)] * layout.has_scale
    powers, applies_to, centres = np.ones(layout.n_scales), ["itself"] * len(names), []
    if layout.family.scale_power == 2:
        defaults[0] = Exponential(1)
        if names[0] in stated:
            powers[0] = 2
        else:
            applies_to[0] = "square root"
    for g, sds, pairs in zip(
        layout.groupings, layout.sd_slices, layout.correlation_slices, strict=True
    ):
        slopes = column_moments(g.Z, weights)
        defaults += [Exponential(unit / default.unit) for unit in slopes.unit]
        origin_bound = [sds.start, *range(pairs.start, pairs.stop)]
        centred = g.columns[0] == "1" and not any(names[i] in stated for i in origin_bound)
        centres.append(slopes.mean * centred * (np.arange(len(g.columns)) > 0))
        for i in origin_bound if centres[-1].any() else []:
            applies_to[i] = "centred basis"
    defaults += [LKJ(1)] * (len(names) - layout.n_scales)
    chosen: list[Any] = [stated.get(n, other) for n, other in zip(names, defaults, strict=True)]
    for name, prior, target in zip(names, chosen, applies_to, strict=True):
        rows.append(_row(name, prior, target, "stated" if name in stated else "default"))
    return Priors(
        basis,
        Independent(forms),
        Independent([prior.form for prior in chosen[: layout.n_scales]]),
        powers,
        [chosen[s.start].eta if s.stop > s.start else 1.0 for s in layout.correlation_slices],
        centres,
        rows,
    )


def _coefficient_priors(
    layout: Layout, stated: dict[str, Stated], source: str, default: DefaultPrior
) -> tuple[Array, list[Form], list[PriorRow]]:
    basis, forms, rows = default.basis.copy(), [], []
    names = [column.name for column in layout.columns]
    for j, name in enumerate(names):
        prior = stated.get(name)
        if isinstance(prior, MultivariateNormal):
            k = prior.names.index(name)
            whitening = np.linalg.solve(prior.cholesky.T, np.arange(len(prior.names)) == k)
            basis[j] = 0
            basis[j, [names.index(other) for other in prior.names]] = whitening
            forms.append(Form("normal", whitening @ prior.mean))
            margin = Normal(prior.mean[k], prior.cov[k, k] ** 0.5)
            rows.append(_row(name, margin, "margin of a MultivariateNormal", source))
        elif isinstance(prior, Univariate):
            basis[j] = np.arange(len(names)) == j
            forms.append(prior.form)
            rows.append(_row(name, prior, "itself", source))
        else:
            df, loc, scale = layout.family.coefficient_df, default.loc[j], default.scale[j]
            weak = Normal(loc, scale) if df is None else StudentT(df, loc, scale)
            forms.append(weak.form._replace(loc=loc - default.shift[j]))
            rows.append(_row(name, weak, default.applies_to[j], "default"))
    return basis, forms, rows


def _row(name: str, prior: Distribution, applies_to: str, source: str) -> PriorRow:
    return PriorRow(
        name, str(prior), applies_to, source, {k: float(v) for k, v in vars(prior).items()}
    )


def _stated_by_name(spec: PriorSpec, layout: Layout) -> dict[str, Stated]:
    coefficients = [column.name for column in layout.columns]
    if isinstance(spec, str):
        require_choice("prior", spec, NAMED_PRIORS)
        return dict.fromkeys(coefficients, NAMED_PRIORS[spec])
    if isinstance(spec, MultivariateNormal):
        spec = dict.fromkeys(spec.names, spec)
    elif not isinstance(spec, Mapping):
        spec = {} if spec is None else {"*": spec}

    # From the widest key to the narrowest, so that the narrowest wins.
    covered = {"*": [name for name in coefficients if name != "Intercept"]}
    for column in layout.columns:
        covered.setdefault(column.term, []).append(column.name)
    covered |= {name: [name] for name in coefficients + layout.hyper_names[: layout.n_scales]}
    for pairs in layout.correlation_slices:
        covered |= dict.fromkeys(layout.hyper_names[pairs], layout.hyper_names[pairs])
    given: dict[str, Stated] = {}
    joint: dict[MultivariateNormal, MultivariateNormal] = {}
    for key, prior in spec.items():
        known = name_for(key, covered)
        if known is None:
            raise InputError(
                f"The prior names {key!r}, which is no parameter or term of this model. The "
                f"names are {listing(covered, 40)}."
            )
        if known in given:
            raise InputError(f"The prior names {known!r} twice, once as {key!r}. Keep one.")
        _check_suits(known, prior, layout)
        if isinstance(prior, MultivariateNormal):
            if prior not in joint:
                joint[prior] = copy(prior)
                joint[prior].names = [name_for(name, coefficients) or name for name in prior.names]
            prior = joint[prior]
        given[known] = prior
    stated = {name: given[key] for key in covered if key in given for name in covered[key]}
    for key, prior in given.items():
        if isinstance(prior, LKJ) and any(stated[name] != prior for name in covered[key]):
            raise InputError(f"One LKJ prior covers {listing(covered[key])} together. State one.")
        reached = {name for name in stated if stated[name] is prior}
        if isinstance(prior, MultivariateNormal) and reached != set(prior.names):
            raise InputError(f"{prior!r} must be the prior of exactly the names in its mean.")
    return stated


def _check_suits(key: str, prior: object, layout: Layout) -> None:
    if key in layout.hyper_names[layout.n_scales :]:
        suits, example = isinstance(prior, LKJ), "LKJ(2)"
    elif key in layout.hyper_names:
        flat_sd = isinstance(prior, Flat) and key != layout.family.scale_name
        suits, example = isinstance(prior, Univariate) and not flat_sd, "Exponential(1)"
    else:
        suits = isinstance(prior, Univariate | MultivariateNormal) and not isinstance(
            prior, Exponential
        )
        example = "Normal(0, 1)"
    if not suits:
        target = "a coefficient" if key == "*" else repr(key)
        raise InputError(
            f"{prior!r} cannot be the prior of {target}. Use one like stanglm.{example}."
        )

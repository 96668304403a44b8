"""A posterior as the prior of a later fit, which must mean the same by each name."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from stanglm.common.arrays import Array
from stanglm.errors import InputError, listing
from stanglm.families.family import Family
from stanglm.formula.design import Design
from stanglm.formula.evaluation import Scope
from stanglm.formula.parsing import Formula
from stanglm.model.model_terms import terms_on
from stanglm.model.statement import Model
from stanglm.priors.distributions import MultivariateNormal
from stanglm.terms.term import Term


@dataclass(frozen=True)
class Origin:
    """What gave the names their meaning. It holds none of the rows."""

    formula: Formula
    state: dict[str, Any]
    family: Family
    outcome: str
    forms: dict[str, str]  # of the predictors' columns

    @classmethod
    def of(cls, design: Design, family: Family) -> "Origin":
        outcome = f"{design.formula.response.code}, {family.name} with the {family.link.name} link"
        outcome += f" and success {design.success!r}" * bool(design.success)
        outcome += f" and levels {list(design.levels)}" * bool(design.levels)
        forms = {name: str(column.dtype) for name, column in design.scope.frame.items()}
        return cls(design.formula, design.state, family, outcome, forms)


class Carried(MultivariateNormal):
    """The joint part of `as_prior()`. Any parameter of the family in it is on its link's scale."""

    def __init__(self, mean: Any, cov: Any, origin: Origin) -> None:
        super().__init__(mean, cov)
        self.origin = origin

    def margin(self, names: list[str]) -> "Carried":
        kept = [name for name in self.names if name in names]
        cov = pd.DataFrame(self.cov, self.names, self.names)
        return Carried(pd.Series(self.mean, self.names)[kept], cov, self.origin)


def carried_names(spec: Any) -> set[str]:
    return {name for carried in _carried(spec) for name in carried.names}


def _carried(spec: Any) -> set[Carried]:
    stated = spec.values() if isinstance(spec, Mapping) else [spec]
    return {prior for prior in stated if isinstance(prior, Carried)}


def for_design(spec: Any, design: Design, model: Model) -> Any:
    """The stated prior, less any carried coefficients of levels that these rows lack."""
    for carried in _carried(spec):
        _require_same_meaning(carried.origin, design, model)
        margin = carried.margin(model.layout.blocks.coefficients)
        others = spec.items() if isinstance(spec, Mapping) else ()
        spec = dict.fromkeys(margin.names, margin) | {k: p for k, p in others if p is not carried}
    return spec


def _require_same_meaning(origin: Origin, design: Design, model: Model) -> None:
    """The earlier formula, with what it learnt then, must give these rows the same columns."""
    now = Origin.of(design, model.family)
    if now.outcome != origin.outcome:
        _refuse(f"it is for {origin.outcome}, and this fit is of {now.outcome}", "")
    if odd := {name for name, _ in now.forms.items() ^ origin.forms.items()}:
        _refuse(f"the two fits do not use {listing(sorted(odd))} alike", "Keep the formula.")
    try:
        terms = list(
            terms_on(origin.formula, Scope(design.scope.frame, origin.state), origin.family)
        )
    except InputError as error:
        _refuse(f"its model cannot describe these rows. {error}".removesuffix("."), "")
    before, after = dict(_columns(terms)), dict(_columns(model.terms))
    for name in {**after, **before}:
        a, b = before.get(name, np.nan), after.get(name, 0)
        if not np.abs(a - b).max() <= 1e-9 * np.abs(a).max():
            _refuse(
                f"{name!r} is not the same column in the two fits",
                "Keep the terms, have rows of each factor's baseline, and fix all centres, scales "
                "and knots, as in I(x - 50) for center(x).",
            )
    for term in model.groups:
        # This fit remembers them, for any that follows it.
        own, older = f"groups of {term.grouping}", f"earlier groups of {term.grouping}"
        design.state[older] = [*origin.state.get(older, ()), *origin.state[own]]
        if met := set(term.levels) & set(design.state[older]):
            _refuse(
                f"it holds no group effects, and {term.grouping!r} has {listing(sorted(met))} in "
                "an earlier fit too, so those groups would count twice",
                "If they are other groups, give them other labels.",
            )


def _columns(terms: Iterable[Term]) -> Iterator[tuple[str, Array]]:
    for term in terms:
        names = term.names.coefficients or term.names.scales or [term.label]
        yield from zip(names, term.X.T, strict=False)


def _refuse(reason: str, remedy: str) -> NoReturn:
    raise InputError(
        f"The prior from as_prior() does not suit this fit: {reason}. {remedy}"
        f"{' Or fit' if remedy else 'Fit'} all the rows together."
    )

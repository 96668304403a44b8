"""How the mean changes with one column, averaged over rows within each draw."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from stanglm.arrays import Array
from stanglm.design.build import Design
from stanglm.design.columns import as_labels, as_tidy_labels, label_of
from stanglm.design.evaluation import Scope
from stanglm.design.frames import as_frame, column_of, distinct_frame
from stanglm.design.predictors import Predictors
from stanglm.design.response import trials_and_copies
from stanglm.errors import DataWarning, InputError, listing, require_choice, warn
from stanglm.results.posterior import Posterior
from stanglm.results.prediction import rows_by_draws
from stanglm.results.predictor import GROUPS, Predictor


@dataclass(frozen=True)
class Population:
    """Distinct rows to average over. Each row of `shares` is a level of `by`, and sums to 1."""

    posterior: Posterior
    frame: pd.DataFrame
    shares: sparse.csc_array
    levels: list[str]
    groups: str

    def thinned(self, most: int, rng: np.random.Generator) -> "Population":
        """At most so many rows for each level, drawn by their shares."""
        if len(self.frame) <= most:
            return self
        by_level = sparse.csr_array(self.shares)
        drawn = [
            rng.choice(row.indices, most, p=row.data)
            for row in (by_level[[i]] for i in range(len(self.levels)))
        ]
        rows, place = np.unique(np.concatenate(drawn), return_inverse=True)
        shares = sparse.csc_array(
            (np.full(len(place), 1 / most), (np.arange(len(place)) // most, place))
        )
        return replace(self, frame=self.frame.iloc[rows], shares=shares)

    def encoded(self, name: str, values: Any) -> Predictors:
        """The rows with column `name` set to `values`. A predictor's change keeps their groups."""
        design, frame = self.posterior.design, self.frame.copy(deep=False)
        frame[name] = values
        if self.groups != "fitted" or not _also_groups(design, name):
            return design.encode(frame, self.groups == "fitted")
        changed, own = design.encode(frame, with_groups=False), design.encode(self.frame)
        pairs = zip(own.groupings, changed.groupings, strict=True)
        return replace(changed, groupings=tuple(replace(g, Z=new.Z) for g, new in pairs))

    def predictor(self, predictors: Predictors) -> Predictor:
        return Predictor(self.posterior.model, self.posterior.flat, predictors, self.groups)

    def mean_at(self, name: str, value: Any) -> Array:
        """`value` is a clean array of length one."""
        predictor = self.predictor(
            self.encoded(name, value.take(np.zeros(len(self.frame), dtype=int)))
        )
        total = rows_by_draws(len(self.levels), self.posterior, fill=0)
        for span in predictor.blocks(len(self.frame), "Averaging"):
            total += self.shares[:, span] @ predictor.mean(span)
        return total

    def slope(self, name: str) -> Array:
        """By central differences, one-sided at the ends of the range, where a spline stops."""
        x, fitted = self.frame[name].to_numpy(), self.posterior.design.frame[name].to_numpy()
        step = np.full(len(x), 1e-6 * (fitted.std() or 1))
        if fitted.min() > 0:  # it may be inside a log
            step = np.minimum(step, 1e-6 * np.where(x > 0, x, np.inf))
        step = np.maximum(step, 8 * np.abs(np.spacing(x)))
        inside = (fitted.min() <= x) & (x <= fitted.max()) & (np.ptp(fitted) > 0)
        floor = np.where(inside, fitted.min(), -np.inf)
        ceiling = np.where(inside, fitted.max(), np.inf)

        def around(step: Array) -> tuple[Predictors, Predictors, Array, Array]:
            low, high = np.maximum(x - step, floor), np.minimum(x + step, ceiling)
            first, second = self.encoded(name, low), self.encoded(name, high)
            change = np.column_stack([second.X - first.X, second.offset - first.offset])
            return first, second, high - low, change / (high - low)[:, None]

        first, second, width, rates = around(step)
        usual = np.append(self.posterior.model.moments.unit, 1) / (fitted.std() or 1)
        instability = np.abs(around(4 * step)[3] - rates).mean(axis=0)
        if (instability > 0.05 * np.abs(rates).mean(axis=0) + 0.01 * usual).any():
            raise InputError(
                f"The slope in {name!r} is infinite in some rows, as that of sqrt(x) is at 0. "
                "Give values=[a, b]."
            )
        below, above = self.predictor(first), self.predictor(second)
        shares = sparse.csc_array(self.shares.multiply(1 / width))
        total = rows_by_draws(len(self.levels), self.posterior, fill=0)
        for span in below.blocks(len(x), "Averaging"):
            total += shares[:, span] @ (above.mean(span) - below.mean(span))
        return total


def effect_draws(
    posterior: Posterior,
    name: str,
    values: Sequence[object] | None,
    contrast: str,
    by: str | None,
    data: object,
    groups: str,
) -> tuple[Array, pd.Index]:
    """(effects, draws), and a label for each effect."""
    require_choice("contrast", contrast, ("difference", "ratio"))
    require_choice("groups", groups, GROUPS)
    design = posterior.design
    require_predictor(design, name, groups == "fitted" and values is not None)
    settings = _settings(design, name, values)
    if settings is None and contrast == "ratio":
        raise InputError(f"A ratio for the number {name!r} needs two values, as in values=[0, 1].")
    rows = population(posterior, by, data, groups, without=None if settings is None else name)
    if settings is None:
        effects = {f"{name}: slope": rows.slope(name)}
    else:
        compare, sign = (np.subtract, "-") if contrast == "difference" else (np.divide, "/")
        baseline, *others = (rows.mean_at(name, settings[[i]]) for i in range(len(settings)))
        first, *labels = map(label_of, settings)
        pairs = zip(labels, others, strict=True)
        effects = {f"{name}: {to} {sign} {first}": compare(mean, baseline) for to, mean in pairs}
    index = pd.Index(list(effects), name="effect")
    if by is not None:
        index = pd.MultiIndex.from_product([rows.levels, index], names=[by, "effect"])
    return np.stack(list(effects.values()), axis=1).reshape(len(index), -1), index


def require_predictor(design: Design, name: str, with_groups: bool = False) -> None:
    predictors = design.formula.predictor_columns(with_groups)
    if not isinstance(name, str) or name not in predictors:
        raise InputError(
            f"{name!r} is not a predictor's column. They are {listing(predictors, 20)}."
        )


def population(
    posterior: Posterior, by: str | None, data: object, groups: str, without: str | None
) -> Population:
    design = posterior.design
    names = [
        n
        for n in design.formula.predictor_columns(groups == "fitted")
        if n != without or _also_groups(design, n)
    ]
    counts = design.options.count_columns
    if data is None:
        frame, split = design.frame, None if by is None else posterior.fitted_column(by)
    else:
        given = as_frame(data)
        frame = design.new_frame(given, names + [n for n in counts if n in given])
        split = None if by is None else column_of(given, by)
    labels = as_labels(np.zeros(len(frame))) if split is None else as_tidy_labels(str(by), split)
    complete = frame.notna().all(axis=1).to_numpy() & (labels.codes >= 0)
    if not complete.all():
        warn(f"The average leaves out {np.sum(~complete):,} rows with missing values.", DataWarning)
    weights = np.zeros(len(frame))
    weights[complete] = np.multiply(*trials_and_copies(frame[complete], design.options))
    if not (kept := weights > 0).any():
        raise InputError("There is no complete row, with a weight above zero, to average over.")
    labels, weights = labels[kept].remove_unused_categories(), weights[kept]
    distinct, pattern = distinct_frame(frame.loc[kept, names])
    share = weights / np.bincount(labels.codes, weights)[labels.codes]
    shares = sparse.csc_array((share, (labels.codes.astype(int), pattern)))
    return Population(posterior, distinct, shares, labels.categories.tolist(), groups)


def _also_groups(design: Design, name: str) -> bool:
    is_grouper = any(name in expression.columns for expression in design.formula.groupers)
    return is_grouper and name in design.formula.predictor_columns(with_groups=False)


def factor_levels(design: Design, name: str) -> list[Any] | None:
    """The values of a factor or a 0/1 column, the baseline first."""
    column = design.frame[name]
    if column.dtype == "boolean":
        return [False, True]
    if column.dtype != "category":
        return [0, 1] if column.isin([0, 1]).all() else None
    for expression in design.formula.predictors:
        match expression.tree:
            case ast.Call(ast.Name("C"), [ast.Name(wrapped), *_]) if wrapped == name:
                factor = Scope(design.frame[:1], design.state).evaluate(expression)
                reference = getattr(getattr(factor, "coding", None), "reference", None)
                return sorted(
                    design.state[f"levels of {expression.code}"],
                    key=lambda level: level != reference,
                )
    return list(column.cat.remove_unused_categories().cat.categories)


def _settings(design: Design, name: str, values: Sequence[object] | None) -> Any:
    """The clean values to contrast, the baseline first, or None for a slope."""
    chosen = factor_levels(design, name) if values is None else values
    if chosen is None:
        if any(name in expression.step_columns for expression in design.formula.predictors):
            raise InputError(f"{name!r} enters in steps, so it has no slope. Give values=[a, b].")
        return None
    if values is not None and (np.ndim(np.array(values, dtype=object)) != 1 or len(values) != 2):
        raise InputError(f"values must be a pair [a, b], for b against a, not {values!r}.")
    clean = design.new_frame({name: list(chosen)}, [name])[name]
    if clean.isna().any() or len(clean) < 2:
        raise InputError(f"An effect of {name!r} needs two values, and it has {listing(chosen)}.")
    return clean.array

"""The values of checked expressions, with what they learn from the fitted rows kept frozen."""

import ast
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import patsy

from stanglm import limits
from stanglm.common.arrays import Array
from stanglm.errors import InputError, listing
from stanglm.formula import splines
from stanglm.formula.cleaning import as_labels, label_of
from stanglm.formula.expressions import CODINGS, OPERATORS, ROW_FUNCTIONS, Expression

USE_GROUPS = "Use fewer terms, or make a factor with many levels a group term, as in (1 | g)."


@dataclass(frozen=True)
class Factor:
    labels: pd.Categorical
    coding: Any = None  # a patsy contrast


@dataclass(frozen=True)
class Scope:
    """Distinct rows to evaluate on. With `weights` they are the fitted rows, and fill `state`.

    `state` holds plain lists and numbers, so that a saved fit carries it. A transform keeps what
    it learns under its `place` in the formula, since the same text may stand in two.
    """

    frame: pd.DataFrame
    state: dict[str, Any]
    weights: Array | None = None  # how many observations each row stands for
    binary: bool = False  # whether each observation is a 0 or a 1
    place: str = ""
    grouping: str | None = None  # of the group term that this place is in
    centres_splines: bool = True
    checks_finite: bool = True
    averages: dict[str, Array] | None = None  # receives the sums behind each centre and scale

    def at(self, *steps: object) -> "Scope":
        return replace(self, place="/".join(map(str, (self.place, *steps))))

    def require_width(self, columns: int) -> None:
        if self.grouping:
            what = f"The number of effects for each {self.grouping}"
            remedy = f"Use fewer; for a factor f with many levels, write (1 | {self.grouping}/f)."
            limits.require_within(limits.GROUP_TERM_COLUMNS, columns, what, remedy)
        limits.require_within(limits.COLUMNS, columns, "The number of design columns", USE_GROUPS)
        limits.require_within(
            limits.ARRAY_CELLS, columns * len(self.frame), "Distinct rows times columns", USE_GROUPS
        )

    def evaluate(self, expression: Expression) -> Array | Factor:
        """Finite numbers, or a factor. A boolean is a factor of False and True."""
        try:
            with np.errstate(all="ignore"):
                value = self.at(expression.code)._value(expression.tree)
        except InputError:
            raise
        except (TypeError, ValueError, OverflowError, IndexError) as error:
            reason = re.sub(
                r"^[\w.<>]+\(\) (?=got|missing|takes \w+ pos|takes from)", "it ", str(error)
            )
            raise InputError(f"Cannot compute {expression.code!r}: {reason}.") from None
        if isinstance(value, pd.Categorical):
            return Factor(value)
        if isinstance(value, Factor):
            return value
        if not isinstance(value, np.ndarray) or value.shape[:1] != (len(self.frame),):
            raise InputError(f"{expression.code!r} does not give a value for each row.")
        if value.dtype == bool:
            return Factor(
                pd.Categorical.from_codes(value.astype(np.int8), pd.Index(["False", "True"]))
            )
        return value

    def learn(self, key: str, compute: Any) -> Any:
        if self.weights is not None and key not in self.state:
            self.state[key] = compute()
        return self.state[key]

    def _value(self, node: ast.expr) -> Any:
        value = self._compute(node)
        if self.checks_finite and isinstance(value, np.ndarray) and not np.isfinite(value).all():
            bad = ~np.isfinite(value).reshape(len(value), -1).all(axis=1)
            raise InputError(
                f"{ast.unparse(node)!r} is infinite or undefined at index "
                f"{listing(self.frame.index[bad])}. Correct or drop those rows."
            )
        return value

    def _compute(self, node: ast.expr) -> Any:
        match node:
            case ast.Name(name):
                column = self.frame[name]
                if column.dtype == "category":
                    return column.array
                return column.to_numpy(bool if column.dtype == "boolean" else float)
            case ast.Constant(bool() | str() as value):
                return value
            case ast.Constant(int() | float() as value):
                return np.float64(value)
            case ast.List(items):
                return [self._value(item) for item in items]
            case ast.BinOp(left, op, right):
                return self._operate(op, left, right)
            case ast.UnaryOp(op, operand):
                return self._operate(op, operand)
            case ast.Compare(left, [op], [right]):
                return self._compare(ast.unparse(node), op, self._value(left), self._value(right))
            case ast.Call(ast.Name("where"), [condition, *branches], []):
                # A branch may be undefined in the rows that do not take it.
                values = map(replace(self, checks_finite=False)._value, branches)
                return self._call("where", "", [self._value(condition), *values], {})
            case ast.Call(ast.Name(name), args, keywords):
                options = {str(keyword.arg): self._value(keyword.value) for keyword in keywords}
                values = map(self._value, args)
                return self.at(node.col_offset)._call(name, ast.unparse(node), [*values], options)
        raise AssertionError(node)

    def _operate(self, op: ast.AST, *operands: ast.expr) -> Any:
        values = [*map(self._value, operands)]
        if not isinstance(op, ast.BitAnd | ast.BitOr | ast.Invert):
            return OPERATORS[type(op)](*map(_numbers, values))
        if any(getattr(value, "dtype", None) != np.dtype(bool) for value in values):
            raise TypeError("&, | and ~ join comparisons, as in I((x > 1) & (z < 2))")
        return OPERATORS[type(op)](*values)

    def _compare(self, key: str, op: ast.AST, left: Any, right: Any) -> Any:
        if isinstance(right, pd.Categorical):
            left, right = right, left
        if not isinstance(left, pd.Categorical):
            return OPERATORS[type(op)](_numbers(left), _numbers(right))
        if not isinstance(op, ast.Eq | ast.NotEq) or np.ndim(right):
            raise TypeError("a factor can only be compared with a label, by == or !=")
        levels = self.learn(f"levels of {key}", left.remove_unused_categories().categories.tolist)
        return OPERATORS[type(op)](with_levels(key, left, levels).codes, _position(right, levels))

    def _call(self, name: str, key: str, args: list[Any], options: dict[str, Any]) -> Any:
        if name in ROW_FUNCTIONS:
            if options or len(args) != ROW_FUNCTIONS[name]:
                raise TypeError(f"{name}() takes {ROW_FUNCTIONS[name]} plain argument(s)")
            return getattr(np, name)(*map(_numbers, args))
        if name in CODINGS:
            return (name, *args, *options.values())
        if name == "I":
            return (lambda value: value)(*args)
        method = {"C": "factor", "standardize": "scale"}.get(name, name)
        return getattr(self, f"_{method}")(key, *args, **options)

    def _factor(self, key: str, x: Any, contrast: Any = None, levels: Any = None) -> Factor:
        labels = x if isinstance(x, pd.Categorical) else as_labels(self._column(x))
        if levels is not None:
            order = [label_of(level) for level in levels]
            labels = with_levels(key, labels, order)
        if contrast is None:
            return Factor(labels)
        if not isinstance(contrast, tuple):
            raise TypeError(f"the coding must be one of {', '.join(CODINGS)}")
        coding, *reference = contrast
        if reference and coding not in ("Treatment", "Sum"):
            raise TypeError(f"{coding} takes no argument")
        seen = self.learn(key, labels.remove_unused_categories().categories.tolist)
        return Factor(
            labels, getattr(patsy, coding)(*(seen[_position(r, seen)] for r in reference))
        )

    def _center(self, key: str, x: Any) -> Array:
        column = self._column(x)
        return column - self._average(column)

    def _scale(self, key: str, x: Any, ddof: float = 0) -> Array:
        centred = self.at("mean")._center(key, x)
        return centred / float(np.sqrt(self._average(centred**2, ddof)))

    def _average(self, values: Array, ddof: float = 0) -> float:
        weights = np.asarray(self.weights)
        if self.averages is not None:
            self.averages[self.place] = np.array([weights @ values, weights.sum(), ddof])
        return float(
            self.learn(self.place, lambda: np.sum(weights * values) / (weights.sum() - ddof))
        )

    def _bs(self, key: str, x: Any, *args: Any, **options: Any) -> Array:
        column, weights = self._column(x), np.asarray(self.weights)
        spline = self.learn(self.place, lambda: splines.place_bs(column, weights, *args, **options))
        self.require_width(len(spline["knots"]) + spline["degree"])
        return splines.basis("bs", key, column, spline)

    def _cr(self, key: str, x: Any, *args: Any, constraints: Any = None, **options: Any) -> Array:
        if constraints not in (None, "center"):
            raise ValueError('constraints can only be "center"')
        column, centred = self._column(x), self.centres_splines or bool(constraints)

        def place() -> dict[str, Any]:
            spline = splines.place_cr(column, centred, *args, **options)
            self.require_width(len(set(spline["knots"])) + 1)
            weights = np.asarray(self.weights)
            return splines.centre_cr(column, weights, spline) if centred else spline

        spline = self.learn(self.at("centred" if centred else "whole").place, place)
        return splines.basis("cr", key, column, spline)

    def _column(self, x: Any) -> Array:
        if np.shape(x if isinstance(x, np.ndarray) else _numbers(x)) != (len(self.frame),):
            raise TypeError("the first argument must be one column")
        return np.asarray(x)


def with_levels(code: str, labels: pd.Categorical, levels: list[str]) -> pd.Categorical:
    matched = labels.set_categories(levels)
    if (unseen := matched.codes < 0).any():
        raise InputError(
            f"{code!r} has {listing(labels[unseen].unique())}, which the model does not know. Its "
            f"levels are {listing(levels, 12)}. Relabel or drop those rows."
        )
    return matched


def _numbers(value: Any) -> Any:
    """Floats, so that no integer overflows and True + True is 2."""
    if isinstance(value, pd.Categorical | Factor | str | list | tuple):
        raise TypeError("it needs numbers, and was given text or a factor")
    if np.ndim(value) > 1:
        raise TypeError("a spline must be a term of its own")
    return np.asarray(value, dtype=float)[()]


def _position(label: object, levels: list[str]) -> int:
    if label_of(label) not in levels:
        raise ValueError(f"there is no level {label_of(label)!r} among {listing(levels, 12)}")
    return levels.index(label_of(label))

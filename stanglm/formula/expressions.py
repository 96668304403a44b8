"""The Python expressions inside a formula, checked against what is allowed.

No text of the user's reaches `eval`: `evaluation.py` walks the trees that pass here.
"""

import ast
import operator
import unicodedata
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stanglm import limits
from stanglm.errors import InputError
from stanglm.formula.names import column_hint, require_column

ROW_FUNCTIONS = {
    **dict.fromkeys(("log", "log2", "log10", "log1p", "exp", "expm1", "sqrt", "square"), 1),
    **dict.fromkeys(("abs", "sign", "floor", "ceil", "round", "sin", "cos", "tan", "tanh"), 1),
    **dict.fromkeys(("power", "minimum", "maximum"), 2),
    **dict.fromkeys(("where", "clip"), 3),
}
STEP_FUNCTIONS = ("sign", "floor", "ceil", "round", "C")
CODINGS = ("Treatment", "Sum", "Poly", "Helmert", "Diff")
FUNCTIONS = (*ROW_FUNCTIONS, "I", "Q", "C", "center", "scale", "standardize", "bs", "cr", *CODINGS)
OPERATORS: Mapping[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.Invert: operator.invert,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
INSTEAD = {
    **dict.fromkeys(("factor", "as.factor", "str", "astype"), "C(x)"),
    **dict.fromkeys(("mean", "median", "min", "max", "sum"), "center(x)"),
    **dict.fromkeys(("std", "sd", "var"), "scale(x)"),
    "ns": "cr(x, df=4)",
    "s": "+ s(x) as a term of its own, or s(x, by=g) for a curve at each level",
    **dict.fromkeys(("te", "ti", "t2"), "s(x, z)"),
    "poly": "x + I(x**2)",
    "ln": "log(x)",
    "ifelse": "where(x > 0, a, b)",
    "relevel": "C(x, Treatment('label'))",
    "offset": "+ offset(...) as a term of its own",
}


@dataclass(frozen=True)
class Expression:
    """In its tree a Name is a column, or a function where it is called."""

    code: str
    tree: ast.expr = field(compare=False)
    columns: tuple[str, ...] = field(compare=False)
    value_columns: tuple[str, ...] = field(compare=False)  # those not wrapped in C()
    step_columns: tuple[str, ...] = field(compare=False)  # those that it has no slope in

    @property
    def is_column(self) -> bool:
        return isinstance(self.tree, ast.Name)

    def calls(self, function: str) -> list[ast.Call]:
        calls = (node for node in ast.walk(self.tree) if isinstance(node, ast.Call))
        return [call for call in calls if ast.unparse(call.func) == function]

    @property
    def degree(self) -> float:
        return _degree(self.tree)


def parse_expression(code: str, columns: Collection[str]) -> Expression:
    if code in columns and not code.isdigit():
        return Expression(code, ast.Name(code), (code,), (code,), ())
    remedy = "Compute it as a column of the data."
    limits.require_within(
        limits.EXPRESSION_CHARACTERS, len(code), "The length of one expression", remedy
    )
    try:
        tree = ast.parse(code.strip(), mode="eval").body
    except (SyntaxError, ValueError):
        raise InputError(
            f"Cannot read {code!r} in the formula. If it is a column, put it in backticks or "
            f'write Q("{code}").' + column_hint(code, columns)
        ) from None
    limits.require_within(limits.OPERATIONS, _depth(tree), "A chain of operations", remedy)
    checker = _Checker(code, columns)
    checked = checker.check(tree)
    if not checker.used:
        raise InputError(f"{code!r} in the formula uses no column of the data.")
    if isinstance(tree, ast.BinOp | ast.Compare | ast.UnaryOp):
        raise InputError(
            f"{code!r} is not a term. Write arithmetic inside I(), as in I({code}), and a group "
            "term in parentheses of its own, as in y ~ x + (1 | g)."
        )
    return Expression(code, checked, *map(tuple, (checker.used, checker.values, checker.steps)))


def constant(code: str) -> float:
    """The value of arithmetic on numbers, such as 2 * np.pi, and NaN for anything else."""

    def value(node: ast.expr) -> Any:
        match node:
            case ast.BinOp(left, op, right):
                return OPERATORS[type(op)](value(left), value(right))
            case ast.Constant(int() | float() as number):
                return np.float64(number)
        return np.nan

    with suppress(SyntaxError, ValueError, TypeError, OverflowError), np.errstate(all="ignore"):
        if len(code) < limits.OPERATIONS:
            return float(value(_Checker(code, ()).check(ast.parse(code, mode="eval").body)))
    return np.nan


def _depth(tree: ast.AST) -> int:
    """Without recursion, since it guards the code that recurses."""
    depth, level = 0, [tree]
    while level := [child for node in level for child in ast.iter_child_nodes(node)]:
        depth += 1
    return depth


class _Checker:
    """Rebuilds a tree from the allowed nodes alone, noting how each column is used."""

    def __init__(self, code: str, columns: Collection[str]) -> None:
        self.code, self.columns = code, columns
        self.used: dict[str, None] = {}
        self.values: dict[str, None] = {}
        self.steps: dict[str, None] = {}

    def check(self, node: ast.expr, step: bool = False, label: bool = False) -> ast.expr:
        match node:
            case ast.Name(name) | ast.Call(ast.Name("Q"), [ast.Constant(str(name))], []):
                return self.column(name, step, label)
            case ast.Constant(int() | float() | str()):
                return node
            case ast.Attribute(ast.Name("np" | "numpy"), "pi" | "e" as constant):
                return ast.Constant(getattr(np, constant))
            case ast.BinOp(op=ast.BitXor()):
                raise InputError(f"In {self.code!r}, ^ is not a power. Write I(x**2).")
            case ast.BinOp(left, op, right) if type(op) in OPERATORS:
                step |= isinstance(op, ast.FloorDiv | ast.Mod)
                return ast.BinOp(self.check(left, step), op, self.check(right, step))
            case ast.UnaryOp(op, operand) if type(op) in OPERATORS:
                return ast.UnaryOp(op, self.check(operand, step))
            case ast.Compare(left, [op], [right]) if type(op) in OPERATORS:
                return ast.Compare(self.check(left, True), [op], [self.check(right, True)])
            case ast.List(items) | ast.Tuple(items):
                return ast.List([self.check(item, step) for item in items])
            case ast.Call():
                return self.call(node, step)
        raise InputError(
            f"{ast.unparse(node)!r} is not allowed in a formula, which may hold columns, numbers, "
            "arithmetic, comparisons joined by & and |, and the documented functions. Put an "
            "unusual column name in backticks, or compute the value as a column of the data."
        )

    def column(self, name: str, step: bool, label: bool) -> ast.Name:
        if name not in self.columns:  # Python normalises names such as the micro sign
            alike = (c for c in self.columns if unicodedata.normalize("NFKC", c) == name)
            name = require_column(next(alike, name), self.columns)
        self.used[name] = None
        if not label:
            self.values[name] = None
        if step:
            self.steps[name] = None
        return ast.Name(name)

    def call(self, node: ast.Call, step: bool) -> ast.Call:
        name = ast.unparse(node.func).removeprefix("np.").removeprefix("numpy.")
        if name not in FUNCTIONS or name == "Q":
            instead = INSTEAD.get(name) or INSTEAD.get(name.rpartition(".")[2])
            raise InputError(
                f"{ast.unparse(node)!r} is not available in a formula. "
                + (f"Write {instead}. " if instead else "")
                + "Compute anything else as a column of the data; center(x) and scale(x) keep "
                f"their constants for new data. The functions are {', '.join(FUNCTIONS)}."
            )
        step |= name in STEP_FUNCTIONS

        def argument(value: ast.expr, first: bool) -> ast.expr:
            if name == "C" and not first and isinstance(value, ast.Name) and value.id in CODINGS:
                value = ast.copy_location(ast.Call(value, [], []), value)
            return self.check(value, step, label=name == "C" and first)

        checked = ast.Call(
            ast.Name(name),
            [argument(value, position == 0) for position, value in enumerate(node.args)],
            [ast.keyword(keyword.arg, argument(keyword.value, False)) for keyword in node.keywords],
        )
        return ast.copy_location(checked, node)


def _degree(node: ast.expr) -> float:
    """Roughly the polynomial degree, so that x comes before I(x**2) however they are written."""
    match node:
        case ast.Name():
            return 1
        case ast.BinOp(base, ast.Pow(), ast.Constant(int() | float() as power)) | ast.Call(
            ast.Name("power"), [base, ast.Constant(int() | float() as power)]
        ):
            return _degree(base) * min(max(power, 1), 100)
        case ast.Call(ast.Name("square"), [base]):
            return 2 * _degree(base)
        case ast.BinOp(left, ast.Mult(), right):
            return _degree(left) + _degree(right)
    parts = node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node)
    return max((_degree(part) for part in parts if isinstance(part, ast.expr)), default=0)

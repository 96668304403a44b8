"""The grammar of s(...), and the straight part that each smooth adds to the formula's terms."""

import ast
import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from stanglm import limits
from stanglm.errors import InputError
from stanglm.formula.expressions import Expression, constant, parse_expression
from stanglm.formula.sums import SIGNS, Product, Sum, inside, parse_sum, split

FORMS = "Write s(x) or s(x, z), with any of k=20, by=g and period=12."


@dataclass(frozen=True)
class SmoothTerm:
    along: tuple[Expression, ...]
    k: int | None
    by: Expression | None
    period: float | None

    @property
    def curve(self) -> str:
        cycle = [f"period={self.period:g}"] if self.period else []
        return f"s({', '.join([*(axis.code for axis in self.along), *cycle])})"

    @property
    def name(self) -> str:
        return f"{self.curve}:{self.by.code}" if self.by else self.curve

    @property
    def expressions(self) -> tuple[Expression, ...]:
        return (*self.along, self.by) if self.by else self.along


def parse_smooth(piece: str, columns: Collection[str]) -> SmoothTerm:
    along, options = [], dict[str, str]()
    for _, argument in split(inside("s", piece), ","):
        if not (named := re.fullmatch(r"(\w+)\s*=(?!=)\s*(.*)", argument)):
            along.append(_one_expression(argument, piece, columns))
        elif named[1] in ("k", "by", "period") and named[1] not in options:
            options[named[1]] = named[2]
        else:
            raise InputError(f"{piece} cannot take {argument}. {FORMS}")
    if not 1 <= len(set(along)) == len(along) <= 2 - ("period" in options):
        raise InputError(f"{piece} must run along one column or two, and a cycle one. {FORMS}")
    k, least = constant(options["k"]) if "k" in options else None, len(along) + 2
    if k is not None and k not in range(least, limits.SMOOTH_SIZE + 1):
        raise InputError(
            f"In {piece}, k must be a whole number from {least} to {limits.SMOOTH_SIZE}. It only "
            "bounds the curve's flexibility: leave it out, and the fit says if more is needed."
        )
    period = constant(options["period"]) if "period" in options else None
    if period is not None and not 0 < period < math.inf:
        raise InputError(f"In {piece}, period must be a number above zero, as in period=12.")
    by = _one_expression(options["by"], piece, columns) if "by" in options else None
    if by in along:
        raise InputError(f"In {piece}, by= must be another column. Leave it out.")
    return SmoothTerm(tuple(along), None if k is None else int(k), by, period)


def _one_expression(text: str, piece: str, columns: Collection[str]) -> Expression:
    found = parse_sum(split(text, SIGNS), columns)
    if not found.intercept or [len(term) for term in found.terms] != [1]:
        raise InputError(f"Cannot read {text!r} in {piece}. {FORMS} Arithmetic goes inside I().")
    return found.terms[0][0]


def with_straight_parts(
    fixed: Sum, smooths: Sequence[SmoothTerm], grouping: Collection[Product]
) -> Sum:
    """The lines that the smooths leave unpenalised, and the levels of their `by`.

    Where the formula has x already, its terms are used, so that x + s(x) is the model of s(x).
    """
    written = {expression.code: expression for expression in fixed.expressions}
    terms = {frozenset(term): term for term in fixed.terms}
    for smooth in smooths:
        by, wanted = tuple[Expression, ...](), list[Product]()
        if smooth.by:
            by = (next((e for e in fixed.expressions if same_levels(e, smooth.by)), smooth.by),)
            if not any(len(each) == 1 and same_levels(each[0], smooth.by) for each in grouping):
                wanted.append(by)
        for axis in () if smooth.period else smooth.along:
            forms = [f"{each}({axis.code})" for each in ("center", "scale", "standardize", "I")]
            found = [written[code] for code in (axis.code, *forms) if code in written]
            wanted.append((found[0] if found else parse_expression(forms[0], axis.columns), *by))
        for term in wanted:
            terms.setdefault(frozenset(term), term)
    return replace(fixed, terms=tuple(terms.values()))


def same_levels(a: Expression, b: Expression) -> bool:
    """Whether they are one column, each bare or within C()."""

    def core(expression: Expression) -> str:
        match expression.tree:
            case ast.Call(ast.Name("C"), [tree, *_]) | tree:
                return ast.dump(tree)

    return core(a) == core(b)

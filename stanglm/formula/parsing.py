"""A formula's structure: the response, and each parameter's terms, offsets, smooths and groups."""

import ast
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from stanglm import limits
from stanglm.errors import InputError, listing
from stanglm.formula.expressions import Expression, parse_expression
from stanglm.formula.names import QUOTED
from stanglm.formula.smooth_terms import SmoothTerm, parse_smooth, with_straight_parts
from stanglm.formula.sums import (
    FEWER_TERMS,
    SIGNS,
    Product,
    Sum,
    inside,
    parse_sum,
    split,
    without_backticks,
)

MEAN = "mean"  # the parameter of the first formula


@dataclass(frozen=True)
class GroupTerm:
    by: Product
    effects: Sum
    correlated: bool

    @property
    def name(self) -> str:
        return ":".join(expression.code for expression in self.by)


class Side(NamedTuple):
    """What stands on the right of one formula."""

    fixed: Sum
    offsets: tuple[Expression, ...]
    groups: tuple[GroupTerm, ...]
    smooths: tuple[SmoothTerm, ...]


@dataclass(frozen=True)
class Formula:
    texts: tuple[str, ...]
    response: Expression
    sides: dict[str, Side]  # by parameter

    def __str__(self) -> str:
        return "; ".join(self.texts)

    def only(self, parameters: Collection[str]) -> "Formula":
        return replace(self, sides={n: side for n, side in self.sides.items() if n in parameters})

    @property
    def groups(self) -> list[GroupTerm]:
        return [group for side in self.sides.values() for group in side.groups]

    @property
    def smooths(self) -> list[SmoothTerm]:
        return [smooth for side in self.sides.values() for smooth in side.smooths]

    @property
    def predictors(self) -> list[Expression]:
        """Every expression on the right but the grouping factors."""
        fixed = [e for s in self.sides.values() for e in (*s.fixed.expressions, *s.offsets)]
        fixed += [e for smooth in self.smooths for e in smooth.expressions]
        return fixed + [e for group in self.groups for e in group.effects.expressions]

    @property
    def groupers(self) -> list[Expression]:
        return [expression for group in self.groups for expression in group.by]

    def predictor_columns(self, with_groups: bool = True) -> list[str]:
        expressions = self.predictors + (self.groupers if with_groups else [])
        return list(dict.fromkeys(name for e in expressions for name in e.columns))


def parse_formula(given: object, columns: Collection[str], further: Collection[str]) -> Formula:
    """That of a new fit: readable, and also sound. `further` are the family's other parameters."""
    texts: list[Any] = list(given) if isinstance(given, list | tuple) and given else [given]
    for text in texts:
        if not isinstance(text, str):
            raise InputError(
                f'The formula must be text such as "y ~ x", not a {type(text).__name__}, or a '
                'list such as ["y ~ x", "sigma ~ z"].'
            )
    length = sum(map(len, texts))
    limits.require_within(limits.FORMULA_CHARACTERS, length, "The formula's length", FEWER_TERMS)
    formula = read_formula(texts, columns, further)
    spellings = {frozenset(group.by): group.name for group in formula.groups}
    for group in formula.groups:
        if (other := spellings[frozenset(group.by)]) != group.name:
            raise InputError(f"{group.name} and {other} are the same groups. Write them one way.")
    for expression in formula.predictors + formula.groupers:
        if expression.code not in columns and "#" in QUOTED.sub("", expression.code):
            raise InputError(f"A formula cannot hold a comment, as {expression.code!r} does.")
        if _holds(expression, formula.response):
            raise InputError(
                f"The response {formula.response.code!r} is also a predictor, in "
                f"{expression.code!r}. Remove it. If it is meant, compute that term as a column."
            )
    fixed = [side.fixed for side in formula.sides.values()]
    for terms in (*fixed, *(group.effects for group in formula.groups)):
        if terms.intercept and ["Intercept"] in [[e.code for e in term] for term in terms.terms]:
            raise InputError("The column 'Intercept' repeats the intercept. Remove it, or add 0 +.")
    for text, (name, side) in zip(texts, formula.sides.items(), strict=True):
        is_known = name != MEAN and side.offsets
        if not side.fixed.intercept and not side.fixed.terms and not is_known:
            raise InputError(f"{text!r} has no coefficient. Keep the intercept, or add a term.")
    return formula


def read_formula(texts: list[str], columns: Collection[str], further: Collection[str]) -> Formula:
    (response, right), *others = map(sides, texts)
    choices = (
        "The first formula is the response's, for its mean. "
        f"This family's other parameters are: {listing(further) or 'none'}."
    )
    if response in further and response not in columns:
        raise InputError(f"The formula for {response!r} cannot come first. {choices}")
    outcome, found = _response(response, columns), {MEAN: _side(right, columns)}
    for name, right in others:
        if name in found or name not in further:
            fault = "has two formulas" if name in found else "is no parameter that takes a formula"
            raise InputError(f"{name!r} {fault}. {choices}")
        found[name] = _side(right, columns)
    return Formula(tuple(texts), outcome, found)


def _side(right: str, columns: Collection[str]) -> Side:
    fixed, offsets, groups, smooths = [], [], [], dict[object, SmoothTerm]()
    for signs, piece in split(right, SIGNS):
        bars, offset = group_parts(piece), inside("offset", piece)
        is_smooth = inside("s", piece) and piece not in columns
        if "-" in signs and (offset or bars or is_smooth):
            raise InputError(f"{piece!r} cannot be subtracted. Add it, as in + offset(-x).")
        if bars:
            groups += _group_terms(piece, bars, columns)
        elif offset:
            offsets.append(parse_expression(f"I({offset})", columns))
        elif is_smooth:
            smooth = parse_smooth(piece, columns)
            if (
                smooths.setdefault((frozenset(smooth.along), smooth.by, smooth.period), smooth)
                != smooth
            ):
                raise InputError(f"The formula has {smooth.name} twice. Keep one.")
        else:
            fixed.append((signs, piece))
    grouping, curves = [g.by for g in groups if g.effects.intercept], tuple(smooths.values())
    terms = with_straight_parts(parse_sum(fixed, columns), curves, grouping)
    return Side(terms, tuple(dict.fromkeys(offsets)), tuple(groups), curves)


def sides(text: str) -> list[str]:
    found = [piece for _, piece in split(without_backticks(re.sub(r"[\r\n]", " ", text)), "~")]
    if len(found) != 2 or not all(found):
        raise InputError(f'A formula has one ~ between its sides, as in "y ~ x". Got {text!r}.')
    return found


def group_parts(piece: str) -> list[str]:
    """What stands around the bars of a group term, or nothing for another piece."""
    parts = [part for _, part in split(inside("", piece), r"\|")]
    return parts if len(parts) > 1 else []


def _holds(expression: Expression, response: Expression) -> bool:
    """A response made of several columns may share some, as in I(after - before) ~ before."""
    if len(response.columns) == 1:
        return response.columns[0] in expression.columns
    match response.tree:
        case ast.Call(ast.Name("I"), [core]) | core:
            return ast.dump(core) in ast.dump(expression.tree)


def _response(code: str, columns: Collection[str]) -> Expression:
    if code not in columns and (len(split(code, "[+/|]")) > 1 or re.match(r"(cbind|c)\(", code)):
        raise InputError(
            f"The response {code!r} must be one column. For successes s out of n, write "
            '"s ~ ..." with trials="n". For arithmetic on the response, use I(...).'
        )
    return parse_expression(code, columns)


def _group_terms(piece: str, bars: list[str], columns: Collection[str]) -> list[GroupTerm]:
    if not bars[0] or not bars[-1] or bars[1:-1] not in ([], [""]):
        raise InputError(f"Cannot read the group term {piece}. Write (1 | g) or (1 + x || g).")
    effects, factors = (parse_sum(split(part, SIGNS), columns) for part in (bars[0], bars[-1]))
    if not factors.terms or not (effects.intercept or effects.terms):
        raise InputError(f"The group term {piece} is empty. Write (1 | g) or (0 + x | g).")
    return [GroupTerm(by, effects, correlated=len(bars) == 2) for by in factors.terms]

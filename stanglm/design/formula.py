"""A formula's structure: response, terms, offsets and group terms."""

import ast
import math
import re
import tokenize
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, TypeAlias

import patsy
from patsy.parse_formula import parse_formula as parse_operators

from stanglm import limits
from stanglm.design.expressions import Expression, parse_expression
from stanglm.errors import InputError

Term: TypeAlias = tuple[Expression, ...]  # multiplied together

QUOTED = re.compile(r"""`[^`]*`|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""")
FEWER_TERMS = "Use fewer terms, or lower-order interactions."


@dataclass(frozen=True)
class Terms:
    intercept: bool
    terms: tuple[Term, ...]

    @property
    def expressions(self) -> list[Expression]:
        return list(dict.fromkeys(expression for term in self.terms for expression in term))


@dataclass(frozen=True)
class GroupTerm:
    by: Term
    effects: Terms
    correlated: bool

    @property
    def name(self) -> str:
        return ":".join(expression.code for expression in self.by)


@dataclass(frozen=True)
class Formula:
    text: str
    response: Expression
    fixed: Terms
    offsets: tuple[Expression, ...]
    groups: tuple[GroupTerm, ...]

    @property
    def predictors(self) -> list[Expression]:
        """Every expression on the right but the grouping factors."""
        slopes = [expression for group in self.groups for expression in group.effects.expressions]
        return [*self.fixed.expressions, *self.offsets, *slopes]

    @property
    def groupers(self) -> list[Expression]:
        return [expression for group in self.groups for expression in group.by]

    def predictor_columns(self, with_groups: bool = True) -> list[str]:
        expressions = self.predictors + (self.groupers if with_groups else [])
        return list(dict.fromkeys(name for e in expressions for name in e.columns))


def parse_formula(text: str, columns: Collection[str]) -> Formula:
    if not isinstance(text, str):
        raise InputError(f'The formula must be text such as "y ~ x", not a {type(text).__name__}.')
    limits.require_within(limits.FORMULA_CHARACTERS, len(text), "The formula's length", FEWER_TERMS)
    source = QUOTED.sub(_unquote_backticks, re.sub(r"[\r\n]", " ", text))
    sides = [piece for _, piece in _split(source, "~")]
    if len(sides) != 2 or not all(sides):
        raise InputError(f'A formula has one ~ between its sides, as in "y ~ x". Got {text!r}.')

    fixed, offsets, groups = [], [], []
    for sign, piece in _split(sides[1], "+-"):
        bars = [part for _, part in _split(_inside("", piece), "|")]
        offset = _inside("offset", piece)
        if sign == "-" and (offset or len(bars) > 1):
            raise InputError(f"{piece!r} cannot be subtracted. Add it, as in + offset(-x).")
        if len(bars) > 1:
            groups += _group_terms(piece, bars, columns)
        elif offset:
            offsets.append(parse_expression(f"I({offset})", columns))
        else:
            fixed.append((sign, piece))
    formula = Formula(
        text,
        _response(sides[0], columns),
        _terms(fixed, columns),
        tuple(dict.fromkeys(offsets)),
        tuple(groups),
    )
    spellings = {frozenset(group.by): group.name for group in groups}
    for group in groups:
        if (other := spellings[frozenset(group.by)]) != group.name:
            raise InputError(f"{group.name} and {other} are the same groups. Write them one way.")
    on_right = formula.fixed.expressions + formula.groupers
    if formula.response.tree in [e.tree for e in on_right] or formula.response in on_right:
        raise InputError(f"The response {formula.response.code!r} is also a predictor. Remove it.")
    if not formula.fixed.intercept and not formula.fixed.terms:
        raise InputError("The formula has no coefficient. Keep the intercept, or add a term.")
    return formula


def _unquote_backticks(match: re.Match[str]) -> str:
    if not match[0].startswith("`"):
        return match[0]
    return 'Q("{}")'.format(match[0][1:-1].replace("\\", "\\\\").replace('"', '\\"'))


def _depths(text: str) -> tuple[str, list[int]]:
    """The text with quoted parts blanked out, and the bracket depth after each character."""
    masked = QUOTED.sub(lambda match: "_" * len(match[0]), text)
    depths = list(accumulate((c in "([") - (c in ")]") for c in masked))
    if depths and (min(depths) < 0 or depths[-1]):
        raise InputError(f"The parentheses do not match in {text!r}.")
    limits.require_within(
        limits.NESTING, max(depths, default=0), "The formula's nesting", "Use fewer parentheses."
    )
    return masked, depths


def _split(text: str, marks: str) -> Iterator[tuple[str, str]]:
    """The pieces between marks that stand outside all brackets, each with the mark before it."""
    masked, depths = _depths(text)
    cuts = [i for i, c in enumerate(masked) if c in marks and not depths[i]]
    for start, stop in zip([-1, *cuts], [*cuts, len(text)], strict=True):
        yield text[start] if start >= 0 else "", text[start + 1 : stop].strip()


def _inside(function: str, piece: str) -> str:
    """What `function(...)` encloses if that is the whole piece, else nothing."""
    match = re.fullmatch(rf"{function}\s*\((.*)\)", piece)
    return match[1].strip() if match and all(_depths(piece)[1][match.start(1) : -1]) else ""


def _response(code: str, columns: Collection[str]) -> Expression:
    if code not in columns and (
        len(list(_split(code, "+/|"))) > 1 or re.match(r"(cbind|c)\(", code)
    ):
        raise InputError(
            f"The response {code!r} must be one column. For successes s out of n, write "
            '"s ~ ..." with trials="n". For arithmetic on the response, use I(...).'
        )
    return parse_expression(code, columns)


def _group_terms(piece: str, bars: list[str], columns: Collection[str]) -> list[GroupTerm]:
    if not bars[0] or not bars[-1] or bars[1:-1] not in ([], [""]):
        raise InputError(f"Cannot read the group term {piece}. Write (1 | g) or (1 + x || g).")
    effects = _terms(list(_split(bars[0], "+-")), columns)
    factors = _terms(list(_split(bars[-1], "+-")), columns).terms
    if not factors or not (effects.intercept or effects.terms):
        raise InputError(f"The group term {piece} is empty. Write (1 | g) or (0 + x | g).")
    return [GroupTerm(by, effects, correlated=len(bars) == 2) for by in factors]


def _terms(pieces: list[tuple[str, str]], columns: Collection[str]) -> Terms:
    """Expands each piece alone, since patsy would recurse once for every + of a long formula."""
    intercept = True
    terms: dict[frozenset[Expression], Term] = {}
    for position, (sign, piece) in enumerate(pieces):
        if not piece:
            if position + 1 == len(pieces):
                raise InputError(f"A term is missing after the last {sign!r} of the formula.")
        elif piece in ("0", "1"):
            intercept = (piece == "1") != (sign == "-")
        else:
            expanded = _expand(piece)
            intercept &= () in expanded
            for codes in filter(None, expanded):
                term = tuple(parse_expression(code, columns) for code in codes)
                if sign != "-":
                    terms.setdefault(frozenset(term), term)
                elif terms.pop(frozenset(term), None) is None:
                    raise InputError(
                        f"- {piece} removes a term that the formula does not have. For a "
                        "difference, write I(a - b); put a name that holds a - in backticks."
                    )
            limits.require_within(limits.COLUMNS, len(terms), "The number of terms", FEWER_TERMS)
    return Terms(intercept, tuple(terms.values()))


def _expand(piece: str) -> list[tuple[str, ...]]:
    if piece == ".":
        raise InputError('A dot does not stand for all columns. Use " + ".join(names).')
    try:
        tree = parse_operators(piece)
        _count_terms(tree.args[-1], piece)
        terms = patsy.ModelDesc.from_formula(tree).rhs_termlist
    except InputError:
        raise
    except (
        patsy.PatsyError,
        tokenize.TokenError,
        SyntaxError,
        ValueError,
        RecursionError,
        AssertionError,
        OverflowError,
    ) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(
            f"Cannot read {piece!r} in the formula ({reason}). Arithmetic goes inside I(), as in "
            "I(x / 10), and an unusual column name in backticks."
        ) from None
    order = max((len(term.factors) for term in terms), default=0)
    limits.require_within(limits.INTERACTION_ORDER, order, "An interaction's order", FEWER_TERMS)
    return [tuple(factor.code for factor in term.factors) for term in terms]


def _count_terms(node: Any, piece: str) -> int:
    """At most how many terms the node expands to. Refuses powers that would silently vanish."""
    if len(node.args) < 2:
        return _count_terms(node.args[0], piece) if node.args else 1
    left, right = (_count_terms(side, piece) for side in node.args)
    codes = {side.token.extra for side in node.args if not side.args}
    twice = node.type in "*:" and len(codes) == 1 and not any(side.args for side in node.args)
    if twice or (node.type == "**" and left == 1):
        raise InputError(f"In a formula {piece} is not a power. Write I({piece}), as in I(x**2).")
    if node.type == "**":
        power = ast.literal_eval(node.args[1].token.extra) if not node.args[1].args else 0
        count = sum(math.comb(left, k + 1) for k in range(min(left, int(power))))
    else:
        count = left * right * (node.type in "*:") + (left + right) * (node.type != ":")
    limits.require_within(limits.COLUMNS, min(count, 1e18), "The number of terms", FEWER_TERMS)
    return int(count)

"""The operators + - * / : and **, which expand a sum into terms as statsmodels' do."""

import re
import tokenize
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import TypeAlias

import patsy

from stanglm import limits
from stanglm.errors import InputError
from stanglm.formula.expressions import Expression, parse_expression
from stanglm.formula.names import QUOTED

Product: TypeAlias = tuple[Expression, ...]  # multiplied together
# Whether the text adds the intercept, removes it or is silent on it; and its other terms.
Expansion: TypeAlias = tuple[bool | None, list[Product]]

SIGNS = r"[+-](\s*[+-])*"
PRODUCTS = (r"(?<!\*)\*(?!\*)|/", ":", r"\*\*")  # from the loosest to the tightest
FEWER_TERMS = "Use fewer terms, or lower-order interactions."


@dataclass(frozen=True)
class Sum:
    intercept: bool
    terms: tuple[Product, ...]

    @property
    def expressions(self) -> list[Expression]:
        return list(dict.fromkeys(expression for term in self.terms for expression in term))


def parse_sum(pieces: Iterable[tuple[str, str]], columns: Collection[str]) -> Sum:
    """The terms of a sum that has been split at its `SIGNS`."""
    intercept, terms = _sum(pieces, columns)
    return Sum(intercept is not False, tuple(terms))


def without_backticks(text: str) -> str:
    def spell(match: re.Match[str]) -> str:
        escaped = match[0][1:-1].replace("\\", "\\\\").replace('"', '\\"')
        return f'Q("{escaped}")' if match[0].startswith("`") else match[0]

    return QUOTED.sub(spell, text)


def split(text: str, marks: str) -> list[tuple[str, str]]:
    """The pieces between marks that stand outside all brackets, each with the mark before it."""
    masked, depths = _depths(text)
    cuts = [cut for cut in re.finditer(marks, masked) if not depths[cut.start()]]
    starts, stops = [0, *(cut.end() for cut in cuts)], [*(cut.start() for cut in cuts), len(text)]
    pieces = (text[start:stop].strip() for start, stop in zip(starts, stops, strict=True))
    return list(zip(["", *(cut[0] for cut in cuts)], pieces, strict=True))


def inside(function: str, piece: str) -> str:
    """What `function(...)` encloses if that is the whole piece, else nothing."""
    match = re.fullmatch(rf"{function}\s*\((.*)\)", piece)
    return match[1].strip() if match and all(_depths(piece)[1][match.start(1) : -1]) else ""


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


def _bare(piece: str) -> str:
    return _bare(inner) if (inner := inside("", piece)) else piece


def _sum(pieces: Iterable[tuple[str, str]], columns: Collection[str]) -> Expansion:
    intercept: bool | None = None
    terms: dict[frozenset[Expression], Product] = {}
    for position, (signs, piece) in enumerate(p for p in pieces if any(p)):
        if not piece:
            raise InputError(f"A term is missing after the last {signs!r} of the formula.")
        if signs.count("-") > 1:
            raise InputError(f"{signs} {piece} has two minus signs. Write one sign.")
        says, found = _product(piece, columns)
        minus = "-" in signs
        # statsmodels overlooks a 0 or -1 behind a second sign or within parentheses. R does not.
        hidden = (says is False and _bare(piece) != "0") or (says is not None and signs[1:])
        if hidden and (minus or (position and intercept is not False and not says)):
            raise InputError(
                f"{signs} {piece} leaves it unclear whether there is an intercept. Write 0 + or "
                "- 1 as a term of its own, outside all parentheses, as in y ~ 0 + x."
            )
        if says is not None:
            intercept = says != minus
        for term in found:
            if not minus:
                terms.setdefault(frozenset(term), term)
            elif terms.pop(frozenset(term), None) is None:
                raise InputError(
                    f"- {piece} removes a term that the formula does not have. For a "
                    "difference, write I(a - b); put a name that holds a - in backticks."
                )
        limits.require_within(limits.COLUMNS, len(terms), "The number of terms", FEWER_TERMS)
    return intercept, list(terms.values())


def _product(piece: str, columns: Collection[str], level: int = 0) -> Expansion:
    if level == len(PRODUCTS):
        return _atom(piece, columns)
    parts = split(piece, PRODUCTS[level])
    if len(parts) == 1:
        return _product(piece, columns, level + 1)
    not_power = InputError(f"In a formula {piece} is not a power. Write I({piece}), as in I(x**2).")

    def operand(text: str) -> list[Product]:
        says, found = _product(text, columns, level + 1)
        if says is not None:
            raise _unreadable(piece, "0 and 1 can only be added or subtracted")
        return found

    terms = operand(parts[0][1])
    seen = [terms]
    for mark, text in parts[1:]:
        if mark == "**":
            if len(terms) == 1:
                raise not_power
            terms = _power(terms, _bare(text), piece)
            continue
        right = operand(text)
        if len(right) == 1 and right in seen:
            raise not_power
        seen.append(right)
        left = [tuple(chain(*terms))] if mark == "/" else terms
        kept = {":": [], "/": terms, "*": terms + right}[mark]
        terms = _distinct(chain(kept, _crossed(left, right)))
    return None, terms


def _power(terms: list[Product], exponent: str, piece: str) -> list[Product]:
    if not re.fullmatch(r"[1-9][0-9]{0,8}", exponent):
        raise _unreadable(piece, "** takes a whole number above zero")
    found = newest = terms
    for _ in range(1, min(int(exponent), len(terms))):
        known, found = len(found), _distinct(chain(found, _crossed(terms, newest)))
        newest = found[known:]
    return found


def _crossed(left: list[Product], right: list[Product]) -> Iterator[Product]:
    pairs = len(left) * len(right)  # of which many may be the same term
    limits.require_within(limits.TERM_PAIRS, pairs, "The number of products of terms", FEWER_TERMS)
    return (tuple(dict.fromkeys(a + b)) for a in left for b in right)


def _distinct(terms: Iterable[Product]) -> list[Product]:
    """Stops at a limit, however many terms are still to come."""
    found: dict[frozenset[Expression], Product] = {}
    for term in terms:
        found.setdefault(frozenset(term), term)
        limits.require_within(limits.COLUMNS, len(found), "The number of terms", FEWER_TERMS)
        limits.require_within(
            limits.INTERACTION_ORDER, len(term), "An interaction's order", FEWER_TERMS
        )
    return list(found.values())


def _atom(piece: str, columns: Collection[str]) -> Expansion:
    if inner := inside("", piece):
        return _sum(split(inner, SIGNS), columns)
    if piece in ("0", "1"):
        return piece == "1", []
    if piece == ".":
        raise InputError('A dot does not stand for all columns. Use " + ".join(names).')
    if not piece:
        raise InputError("A term is missing beside a *, /, : or ** of the formula.")
    if re.fullmatch(r"[\d.]+", piece):
        raise _unreadable(piece, "a number is not a term")
    try:
        code = patsy.EvalFactor(piece).code  # spaced as in statsmodels' names
    except (patsy.PatsyError, tokenize.TokenError, SyntaxError, ValueError, AssertionError):
        code = piece
    return None, [(parse_expression(code, columns),)]


def _unreadable(piece: str, reason: str) -> InputError:
    return InputError(
        f"Cannot read {piece!r} in the formula ({reason}). Arithmetic goes inside I(), as in "
        "I(x / 10), and an unusual column name in backticks."
    )

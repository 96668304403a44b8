"""The description in a file of format 1, converted to that of format 2."""

import ast
import contextlib
from typing import Any

import pandas as pd
import patsy

from stanglm.design.evaluation import Scope
from stanglm.design.formula import Formula, group_parts, read_formula, sides
from stanglm.design.matrix import WHOLE_SPLINES, group_scopes
from stanglm.design.terms import inside, split
from stanglm.errors import InputError


def convert(saved: dict[str, Any]) -> dict[str, Any]:
    formula = _formula(saved["formula"], saved["columns"])
    return saved | {
        "formula": formula.text,
        "record": saved["record"] | {"signals": {}},
        "state": _state(formula, saved["state"]),
        "columns": {name: _form(form) for name, form in saved["columns"].items()},
        "index": [[_value(name), _form(form)] for name, form in saved["index"]],
    }


def _formula(text: str, columns: list[str]) -> Formula:
    """The text as it was written if it still means the same, else what it meant, term by term."""
    left, right = sides(text)
    fixed, others = [], []
    for sign, piece in split(right, "[+-]"):
        if bars := group_parts(piece):
            effects, factors = (_written_out(split(part, "[+-]")) for part in (bars[0], bars[-1]))
            bar = "|" * (len(bars) - 1)
            others.append(f"({' + '.join(effects)} {bar} {' + '.join(factors[1:])})")
        elif inside("offset", piece):
            others.append(piece)
        else:
            fixed.append((sign, piece))
    meant = read_formula(f"{left} ~ {' + '.join(_written_out(fixed) + others)}", columns)
    with contextlib.suppress(InputError):
        written = read_formula(text, columns)
        if (written.fixed, written.groups) == (meant.fixed, meant.groups):
            return written
    return meant


def _written_out(pieces: list[tuple[str, str]]) -> list[str]:
    """Format 1 had patsy expand each piece of a sum alone. The first item is "0" or "1"."""
    intercept, terms = True, dict[Any, None]()
    for sign, piece in pieces:
        if piece in ("0", "1"):
            intercept = (piece == "1") != (sign == "-")
        elif piece:
            expanded = patsy.ModelDesc.from_formula(piece).rhs_termlist
            intercept &= patsy.INTERCEPT in expanded
            for term in (term for term in expanded if term.factors):
                if sign == "-":
                    del terms[term]
                else:
                    terms.setdefault(term)
    return [str(int(intercept)), *(term.name() for term in terms)]


def _state(formula: Formula, by_text: dict[str, Any]) -> dict[str, Any]:
    """Transforms were keyed by their text, so that one could overwrite another.

    B-splines keep their knots, which ties would now move. Centres, scales and natural splines are
    learnt again from the saved rows, as they were in fitting.
    """
    state = {k: v for k, v in by_text.items() if k.startswith(("levels of ", "groups of ", "C("))}
    root = Scope(pd.DataFrame(), state)
    sums = [(formula.fixed, root, [formula.response, *formula.offsets])]
    for group, scope in zip(formula.groups, group_scopes(formula, root), strict=True):
        sums.append((group.effects, scope, list(group.by)))
    for terms, scope, others in sums:
        alone = not terms.intercept and len(terms.terms) == 1
        state[scope.at(WHOLE_SPLINES).place] = [0] * alone
        for expression in terms.expressions + others:
            for call in expression.calls("bs"):
                state[scope.at(expression.code, call.col_offset).place] = by_text[ast.unparse(call)]
    return state


def _form(form: dict[str, Any]) -> dict[str, Any]:
    if form.get("dtype") == "category":
        form = form | {"dtype": "object", "ordered": False}
    return form and form | {"values": [*map(_value, form["values"])]}


def _value(value: Any) -> Any:
    return {"tuple": [*map(_value, value)]} if isinstance(value, list) else value

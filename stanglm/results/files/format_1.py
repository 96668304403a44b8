"""A file of format 1, converted to format 2."""

import ast
import contextlib
import math
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import patsy
import xarray as xr

from stanglm.common.arrays import Array, consecutive
from stanglm.errors import InputError
from stanglm.formula.evaluation import Scope
from stanglm.formula.matrix import WHOLE_SPLINES
from stanglm.formula.parsing import MEAN, Formula, group_parts, read_formula, sides
from stanglm.formula.sums import inside, split
from stanglm.terms.groups import group_scopes


def convert(dataset: xr.Dataset, saved: dict[str, Any]) -> None:
    formula = _formula(saved["formula"], saved["columns"])
    priors = list(_priors(saved["priors"], dataset["prior_basis"].to_numpy()))
    for i, (basis, _, _) in enumerate(priors):
        dataset[f"basis_{i}"] = (f"to_{i}", f"of_{i}"), basis
    saved |= {
        "formula": list(formula.texts),
        "priors": [[forms, rows] for _, forms, rows in priors],
        "record": saved["record"] | {"signals": {}},
        "state": _state(formula, saved["state"]),
        "columns": {name: _form(form) for name, form in saved["columns"].items()},
        "index": [[_value(name), _form(form)] for name, form in saved["index"]],
    }


def _priors(whole: dict[str, Any], basis: Array) -> Iterator[tuple[Array, list[Any], list[Any]]]:
    """Each term's basis, forms and rows, from those of the whole model."""
    rows, centres = iter(whole["rows"]), whole["slope_centres"]
    yield basis, whole["coefficients"], list(islice(rows, len(basis)))
    forms = [[*f, power] for f, power in zip(whole["scales"], whole["scale_powers"], strict=True)]
    scales = list(islice(rows, len(forms)))
    centres = [[0]] * (len(forms) - sum(map(len, centres))) + centres  # sigma is like a lone sd
    for centre, span in zip(centres, consecutive(map(len, centres)), strict=True):
        basis = np.eye(len(centre))
        basis[0, 1:] = centre[1:]
        yield basis, forms[span], scales[span] + list(islice(rows, math.comb(len(centre), 2)))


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
    meant = read_formula([f"{left} ~ {' + '.join(_written_out(fixed) + others)}"], columns, ())
    with contextlib.suppress(InputError):
        written = read_formula([text], columns, ())
        if written.sides == meant.sides:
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
    root, side = Scope(pd.DataFrame(), state), formula.sides[MEAN]
    sums = [(side.fixed, root, [formula.response, *side.offsets])]
    for group, scope in zip(side.groups, group_scopes(side, root), strict=True):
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

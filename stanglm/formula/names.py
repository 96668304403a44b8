"""Names as people type them: the one that a key stands for, and a hint when a column is absent."""

import ast
import re
import unicodedata
from collections.abc import Collection
from difflib import get_close_matches
from itertools import product

from stanglm.errors import InputError, listing

STRING = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
QUOTED = re.compile(rf"`[^`]*`|{STRING}")
QUOTED_NAME = re.compile(rf"`([^`]*)`|\bQ\s*\(\s*({STRING})\s*\)|({STRING})")


def name_for(key: object, names: Collection[str]) -> str | None:
    """The one of `names` that `key` spells, with backticks, Q(), other quotes or other spacing."""
    if not isinstance(key, str):
        return None
    if key in names:
        return key
    # The strictest likeness first, so that `sigma` is Q("sigma") and `a b` is not ab.
    for space, mark in product((" ", ""), ("`", "")):
        wanted = _respelled(key, mark, space)
        if alike := [name for name in names if _respelled(name, mark, space) == wanted]:
            return alike[0] if len(alike) == 1 else None
    return None


def _respelled(text: str, mark: str, space: str) -> str:
    def unquote(match: re.Match[str]) -> str:
        try:
            if match[3]:
                return repr(ast.literal_eval(match[3]))
            return f"{mark}{ast.literal_eval(match[2]) if match[2] else match[1]}{mark}"
        except (SyntaxError, ValueError):
            return match[0]

    return QUOTED_NAME.sub(unquote, text).replace(" ", space)


def visible(text: str) -> str:
    """Without case, or the characters that cannot be seen or told apart."""
    text = unicodedata.normalize("NFKC", text)
    if not text.isprintable():
        text = "".join(
            c for c in text if c.isspace() or unicodedata.category(c) not in ("Cc", "Cf")
        )
    return " ".join(text.split()).casefold()


def require_column(name: object, columns: Collection[str]) -> str:
    if not isinstance(name, str):
        raise InputError(
            "Arguments such as trials=, weights= and by= take the name of a column, not "
            f"{type(name).__name__}. Put the values into the data as one column."
        )
    if name not in columns:
        raise InputError(f"The data has no column {name!r}." + column_hint(name, columns))
    return name


def near_name(name: str, columns: Collection[str]) -> str:
    """A sentence on the columns that differ from `name` only in case, spacing or what is unseen."""

    def letters(text: str) -> str:
        # The three letters are a byte order mark that was read as Latin-1.
        return re.sub(r"""[\s_`"']""", "", visible(text.removeprefix("ï»¿")))

    alike = [column for column in columns if letters(column) == letters(name)]
    return f" It has {listing(alike)}: rename that, or write it exactly." if alike else ""


def column_hint(name: str, columns: Collection[str]) -> str:
    if near := near_name(name, columns):
        return near
    for column in columns:
        for mark in ";\t,|":
            if mark in column and name in column:
                return f" It has {column!r}: read the file with sep={mark!r}."
    if any(column.startswith("Unnamed: 1") for column in columns) or len(columns) == 1:
        return (
            f" Its columns are {listing(columns)}. If the file has a title above its header, "
            "read it with skiprows=; if its fields were not split, with sep=."
        )
    folded = {visible(column): column for column in columns}
    nearest = get_close_matches(visible(name), folded, n=3, cutoff=0.4)
    if nearest:
        return f" The nearest names are {listing(folded[key] for key in nearest)}."
    return f" Its columns are {listing(columns, 12)}."

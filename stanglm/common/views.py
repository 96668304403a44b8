"""The printed form of a result, and its notebook view."""

import html
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True)
class View:
    facts: dict[str, str]
    table: pd.DataFrame | None = None
    notes: Sequence[str] = ()

    def text(self) -> str:
        width = 2 + max(map(len, self.facts))
        facts = "\n".join(f"{name + ':':<{width}}{fact}" for name, fact in self.facts.items())
        table = "" if self.table is None else self.table.to_string()
        notes = "\n".join(textwrap.fill(note, 100) for note in self.notes)
        return "\n\n".join(filter(None, [facts, table, notes]))

    def html(self) -> str:
        facts = (f"<b>{name}:</b> {html.escape(fact)}" for name, fact in self.facts.items())
        table = "" if self.table is None else self.table.to_html(border=0)
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self.notes)
        body = f"<p>{'<br>'.join(facts)}</p>{table}{notes}"
        # The classes stop a notebook from reading a label's dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


class Viewed:
    """A dataclass must leave `__repr__` to this."""

    def _view(self) -> View:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self._view().text()

    def _repr_html_(self) -> str:
        return self._view().html()

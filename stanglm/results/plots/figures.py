"""What all pictures share. Nothing here touches rcParams, which a notebook relies on."""

import math
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import matplotlib.pyplot as plt
import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator
from matplotlib.transforms import Transform

from stanglm.common.arrays import Array
from stanglm.errors import InputError
from stanglm.formula.cleaning import MIDNIGHT

HUGE = 1e30  # where a picture stops. A vague prior under a log link goes further
LETTER, LINE = 0.085, 0.2  # in inches
PANEL_LETTERS = 30


@dataclass(frozen=True)
class Canvas:
    """Panels to draw on. In a figure of the user's, nothing else is touched."""

    figure: Figure
    panels: list[Axes]
    is_own: bool

    @classmethod
    def of(
        cls, count: int, ax: Any, size: tuple[float, float] | None = None, columns: int = 3
    ) -> "Canvas":
        """On `ax`, which is one Axes or several, or else in a new figure."""
        if ax is None:
            shape = math.ceil(count / columns), min(count, columns)
            figure = plt.figure(figsize=size or grid_size(count, columns), layout="constrained")
            return cls(figure, [figure.add_subplot(*shape, i + 1) for i in range(count)], True)
        panels = list(np.ravel(ax))
        if len(panels) != count or not all(isinstance(axes, Axes) for axes in panels):
            raise InputError(
                f"This figure has {count} panel(s), so ax must be that many of matplotlib's Axes, "
                f"as from plt.subplots({count})[1]. Or leave it out."
            )
        return cls(panels[0].figure.figure, panels, False)

    @classmethod
    def listed(cls, labels: Sequence[str], ax: Any, lines: float = 1) -> "Canvas":
        """One panel with the labels down its side, from 0, each with so many lines of room."""
        wrapped = [textwrap.fill(plain(label), 60) for label in labels]
        lines = max(lines, 1 + max(label.count("\n") for label in wrapped))
        width = 5.5 + LETTER * min(max(map(len, labels)), 60)
        height = min(1.4 + LINE * (lines + 0.2) * len(labels), 300)  # a canvas has a limit
        canvas = cls.of(1, ax, (width, height))
        (axes,) = canvas.panels
        axes.set_yticks(range(len(labels)), wrapped)
        axes.set_ylim(len(labels) - 0.4, -0.6)
        points = 65 * axes.bbox.height / canvas.figure.dpi / len(labels)
        if not canvas.is_own and points < 10:
            axes.tick_params("y", labelsize=points)
        return canvas

    def title(self, text: str) -> None:
        """Wrapped to the room that it has."""
        is_one = len(self.panels) == 1
        inches = (self.panels[0] if is_one else self.figure).bbox.width / self.figure.dpi
        letters = max(PANEL_LETTERS, int(inches / LETTER))
        text = "\n".join(textwrap.fill(line, letters) for line in text.splitlines() if line)
        if is_one:
            self.panels[0].set_title(text, size="medium")
        elif self.is_own:
            self.figure.suptitle(text, size="medium")

    def legend(self, handles: Any, labels: Sequence[str], place: str, **look: Any) -> None:
        """`place` is where it goes beside the panels of a new figure."""
        if self.is_own:
            self.figure.legend(handles, labels, loc=f"outside {place}", frameon=False, **look)
        elif self.figure.get_layout_engine():  # which makes room beside the panel
            beside: dict[str, Any] = {"loc": "center left", "bbox_to_anchor": (1, 0.5)}
            self.panels[-1].legend(
                handles, labels, frameon=False, title=look.get("title"), **beside
            )
        else:
            self.panels[-1].legend(handles, labels, title=look.get("title"))

    def finished(self) -> Figure:
        for axes in self.panels:
            axes.spines[["top", "right"]].set_visible(False)
            if len(self.panels) > 1:
                for text in (axes.title, axes.xaxis.label, axes.yaxis.label):
                    text.set(text=textwrap.fill(text.get_text(), PANEL_LETTERS), size="medium")
        for artist in [self.figure] if self.is_own else self.panels:
            for text in artist.findobj(Text):
                if "$" in text.get_text():  # a user's label is not mathematics
                    text.set_parse_math(False)
        self.figure._repr_mimebundle_ = partial(_show_once, self.figure)  # type: ignore[attr-defined]
        return self.figure


def grid_size(count: int, columns: int = 3) -> tuple[float, float]:
    if count == 1:
        return 6.4, 4
    shrunk = min(1, 3.6 / columns)
    return 3.3 * shrunk * min(count, columns), 0.6 + 2.4 * shrunk * math.ceil(count / columns)


def plain(label: str) -> str:
    return label.replace(MIDNIGHT, "")


def label_levels(axes: Axes, labels: Sequence[str], is_wide: bool = False) -> None:
    """Along the bottom, from 0: upright if there is room, and of very many only some."""
    shown = [x if len(x) <= 24 else f"{x[:11]}...{x[-10:]}" for x in map(plain, labels)]
    letters = PANEL_LETTERS * (1 + is_wide)
    is_crowded, step = (
        len(shown) * (1 + max(map(len, shown))) > letters,
        len(shown) // (0.6 * letters),
    )
    places = np.arange(0, len(shown), 1 + int(step))
    axes.set_xticks(places, [shown[i] for i in places], rotation=90 * is_crowded)
    axes.set_xlim(-0.6, len(shown) - 0.4)


def in_days(times: Any) -> Array:
    return np.asarray(dates.date2num(times))  # type: ignore[no-untyped-call]


def of_dates(axes: Axes) -> None:
    """Labels an x axis that is `in_days`."""
    marks: Any = dates
    axes.xaxis.set_major_locator(locator := marks.AutoDateLocator(maxticks=7))
    axes.xaxis.set_major_formatter(marks.ConciseDateFormatter(locator))


def in_natural_order(labels: Sequence[str]) -> list[str]:
    """Puts "site 2" before "site 10", unless the labels are in an order that someone chose."""

    def key(label: str) -> list[Any]:
        return [int(p) if i % 2 else p for i, p in enumerate(re.split(r"(\d{1,99})", label))]

    if any(re.search(r"\d\.\d|(^|\W)-\d", label) for label in labels):
        return list(labels)  # the digits of decimals and negative numbers do not sort this way
    bare = [label.removesuffix("]") for label in labels]
    # The first may be a baseline, ahead of others that are merely alphabetical.
    start = next((i for i in (0, 1) if bare[i:] == sorted(bare[i:])), len(labels))
    return [*labels[:start], *sorted(labels[start:], key=key)]


def central(draws: Array) -> Array:
    """Without the far draws of a heavy tail, which would squeeze the rest into a spike."""
    low, high = np.quantile(draws, [0.05, 0.95]) if len(draws) else (0, 0)
    return draws[(draws >= 2 * low - high) & (draws <= 2 * high - low)] if high > low else draws


def compress(axes: Axes, axis: Literal["x", "y"], marks: Array, top: float) -> Transform:
    """Makes an axis logarithmic up to `top`, but linear from zero to the least of `marks`."""
    least = 10 ** np.floor(np.log10(marks[marks > 0].min(initial=top).clip(1 / HUGE, HUGE)))
    set_scale = axes.set_xscale if axis == "x" else axes.set_yscale
    set_scale("symlog", linthresh=least, linscale=max(0.5, np.log10(top / least) / 8))
    axes.set(**{f"{axis}lim": (-least / 5, 2 * top)})
    axes.locator_params(axis, numticks=5)
    return (axes.xaxis if axis == "x" else axes.yaxis).get_transform()


def of_ratios(axes: Axes, axis: Literal["x", "y"], values: Array) -> None:
    """Makes an axis logarithmic, with plain numbers."""
    own, decades = axes.xaxis if axis == "x" else axes.yaxis, np.ptp(np.log10(values))
    margin = 10 ** (0.05 * decades + 1e-9)
    axes.set(
        **{f"{axis}scale": "log", f"{axis}lim": (values.min() / margin, values.max() * margin)}
    )
    if decades < 2.5:
        own.set_major_locator(
            LogLocator(subs=(1, 2, 5)) if decades > 0.8 else MaxNLocator(7, steps=[1, 2, 5, 10])
        )
    own.set_major_formatter("{x:g}")
    own.set_minor_locator(NullLocator())


def _show_once(figure: Figure, **_: object) -> None:
    """A notebook is showing this as a cell's value, and would again as an open figure."""
    if "inline" in plt.get_backend():
        plt.close(figure)

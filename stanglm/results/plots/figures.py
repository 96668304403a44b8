"""What all pictures share. Nothing here touches rcParams, which a notebook relies on."""

import math
import re
import textwrap
from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.transforms import Transform

from stanglm.common.arrays import Array

HUGE = 1e30  # where a picture stops. A vague prior under a log link goes further
LETTER, LINE = 0.085, 0.2  # in inches
PANEL_LETTERS = 30


def grid_size(count: int) -> tuple[float, float]:
    return (6, 3.6) if count == 1 else (3.3 * min(count, 3), 0.4 + 2.3 * math.ceil(count / 3))


def grid(count: int, alone: tuple[float, float] | None = None) -> tuple[Figure, list[Axes]]:
    figure = plt.figure(figsize=(count == 1 and alone) or grid_size(count), layout="constrained")
    shape = math.ceil(count / 3), min(count, 3)
    return figure, [figure.add_subplot(*shape, i + 1) for i in range(count)]


def listed(labels: Sequence[str], lines: float = 1) -> tuple[Figure, Axes]:
    """One panel with the labels down its side, from 0, each with at least so many lines of room."""
    wrapped = [textwrap.fill(label, 60) for label in labels]
    lines = max(lines, 1 + max(label.count("\n") for label in wrapped))
    width = 5.5 + LETTER * min(max(map(len, labels)), 60)
    size = width, min(1.4 + LINE * (lines + 0.2) * len(labels), 300)  # a canvas has a limit
    figure, axes = plt.subplots(figsize=size, layout="constrained")
    axes.set_yticks(range(len(labels)), wrapped)
    axes.set_ylim(len(labels) - 0.4, -0.6)
    return figure, axes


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


def finished(figure: Figure) -> Figure:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        if len(figure.axes) > 1:
            for text in (axes.title, axes.xaxis.label, axes.yaxis.label):
                text.set(text=textwrap.fill(text.get_text(), PANEL_LETTERS), size="medium")
    for text in figure.findobj(Text):
        if "$" in text.get_text():  # a user's label is not mathematics
            text.set_parse_math(False)
    figure._repr_mimebundle_ = partial(_show_once, figure)  # type: ignore[attr-defined]
    return figure


def _show_once(figure: Figure, **_: object) -> None:
    """A notebook is showing this as a cell's value, and would again as an open figure."""
    if "inline" in plt.get_backend():
        plt.close(figure)

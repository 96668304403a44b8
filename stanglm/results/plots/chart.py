"""The picture of a table of averages: medians and intervals, by place, colour and panel."""

import textwrap
from dataclasses import dataclass
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from stanglm import limits
from stanglm.common.arrays import Array
from stanglm.formula.cleaning import label_of
from stanglm.formula.design import Design
from stanglm.formula.parsing import MEAN
from stanglm.results.estimates.means import Averages
from stanglm.results.plots import figures
from stanglm.results.plots.figures import Canvas

MOST_COLOURS, MOST_PANELS = 10, 30
MOST_LABELS = 60  # past which groups are sorted by their medians, and go unnamed
FEWEST_ON_CURVE = 5


@dataclass(frozen=True)
class Role:
    """What a level of the table's index becomes."""

    name: str
    labels: list[str]  # in the order drawn
    codes: Array  # each row's place among them

    @classmethod
    def of(cls, name: str, values: Any, keeps_order: bool = False) -> "Role":
        texts = pd.Index(list(map(label_of, values)))
        labels = list(texts.unique())
        labels = labels if keeps_order else figures.in_natural_order(labels)
        return cls(name, labels, pd.Index(labels).get_indexer(texts))

    @classmethod
    def together(cls, roles: list["Role"], count: int) -> "Role":
        """Of so many rows, with a label for each combination that occurs."""
        table = np.column_stack([np.zeros(count, dtype=int), *(role.codes for role in roles)])
        found, codes = np.unique(table, axis=0, return_inverse=True)
        pairs = (zip(roles, row, strict=True) for row in found[:, 1:])
        labels = [", ".join(r.titled(code) for r, code in each) for each in pairs]
        return cls("", labels, codes.ravel())

    def titled(self, code: int) -> str:
        return (
            self.labels[code]
            if self.name == "effect"
            else f"{self.name} = {figures.plain(self.labels[code])}"
        )


@dataclass(frozen=True)
class Chart:
    canvas: Canvas
    along: Role
    colour: Role
    panel: Role
    places: Array  # of the labels of `along`
    is_curve: bool
    sideways: bool
    bands: Array  # (rows, 3): the lower end, the median and the upper end

    @classmethod
    def of(cls, found: Averages, prob: float, ax: Any) -> "Chart":
        """The first level that varies runs along the axis, the next has colours, and the rest have
        panels. Categories always have the colours."""
        table, averager = found.table(prob), found.averager
        design, index, count = averager.posterior.design, table.index, len(table)
        bands = table[["lower", "median", "upper"]].to_numpy().clip(-figures.HUGE, figures.HUGE)
        roles = [Role.of(n or "", index.get_level_values(i)) for i, n in enumerate(index.names)]
        colours = []
        if averager.quantity.labels is not None:
            roles, own = roles[:-1], index.get_level_values(-1)
            colours = [Role.of(design.outcome, own, keeps_order=True)]
        varying = [role for role in roles if len(role.labels) > 1]
        along = [*varying, *colours, *roles[-1:]][0]
        rest = [role for role in roles if role is not along]
        colours = [role for role in colours if role is not along]
        colours = colours or [r for r in rest if 1 < len(r.labels) <= MOST_COLOURS][:1]
        colour = colours[0] if colours else Role.together([], count)
        panel = Role.together([role for role in rest if role is not colour], count)
        require_panels(len(panel.labels))
        numbers, is_date = _numbers(along, design)
        is_set = along.name in averager.treatment.changed and not is_date
        is_curve = numbers is not None and is_set and len(numbers) >= FEWEST_ON_CURVE
        places = np.arange(len(along.labels)) if numbers is None else numbers
        is_group = any(along.name in g.grouped_by for g in averager.posterior.model.groups)
        if is_sorted := numbers is None and is_group and len(places) > MOST_LABELS:
            heights = pd.Series(bands[:, 1]).groupby(along.codes).first()
            places = np.argsort(np.argsort(heights.to_numpy()))
        letters = len(places) * (2 + max(map(len, along.labels)))
        is_listed = numbers is None and len(panel.labels) == 1 and len(places) <= MOST_LABELS
        if sideways := is_listed and (letters * figures.LETTER > 5 or along.name == "effect"):
            canvas = Canvas.listed(along.labels, ax, len(colour.labels) / 2)
        else:
            canvas = Canvas.of(len(panel.labels), ax, columns=3 if len(panel.labels) < 13 else 6)
            for axes in canvas.panels:
                if is_sorted:
                    label = f"{along.name}: its {len(places):,} levels, by their medians"
                    axes.set(xticks=[], xlabel=label)
                elif numbers is None:
                    figures.label_levels(axes, along.labels, len(canvas.panels) == 1)
                elif is_date:
                    figures.of_dates(axes)
                elif len(places) <= 8:
                    axes.set_xticks(places)
        return cls(canvas, along, colour, panel, places, is_curve, sideways, bands)

    @property
    def colours(self) -> Any:
        count = len(self.colour.labels)
        cycled = [f"C{i}" for i in range(count)]
        return cycled if count <= MOST_COLOURS else plt.get_cmap()(np.linspace(0, 1, count))

    @property
    def room(self) -> float:
        """That of one colour at a level."""
        gap = np.diff(np.sort(self.places)).min(initial=np.ptp(self.places) + 1)
        return 0.7 * float(gap) / len(self.colour.labels)

    def shift(self, colour: int) -> float:
        """From a level's place, so that the colours stand side by side."""
        return 0 if self.is_curve else self.room * (colour - (len(self.colour.labels) - 1) / 2)

    def xy(self, along: Any, across: Any) -> tuple[Any, Any]:
        return (across, along) if self.sideways else (along, across)

    def finished(self, measure: str, title: str, level: float | None = None) -> Figure:
        """With the bands drawn, and a line across at `level`."""
        canvas, handles = self.canvas, {}
        for k, axes in enumerate(canvas.panels):
            for colour in np.unique(self.colour.codes[self.panel.codes == k]):
                rows = np.flatnonzero((self.panel.codes == k) & (self.colour.codes == colour))
                handles[colour] = self._band(axes, rows, colour)
            if level is not None:
                line = axes.axvline if self.sideways else axes.axhline
                line(level, color="0.6", linewidth=0.8, zorder=0)
            along, across = self.xy(axes.xaxis, axes.yaxis)
            if not along.get_label_text() and self.along.name != "effect":
                along.set_label_text(self.along.name)
            across.set_label_text(measure)
            axes.set_title(self.panel.labels[k], size="medium")
        if len(canvas.panels) > 1:
            self._share_axes()
        alone = self.panel.labels * (len(canvas.panels) == 1)
        canvas.title("\n".join([*alone, title]))
        if len(handles) > 1:
            entries = [textwrap.fill(figures.plain(label), 20) for label in self.colour.labels]
            ordered = [handles[colour] for colour in sorted(handles)]
            canvas.legend(ordered, entries, "right", title=self.colour.name)
        return canvas.finished()

    def _band(self, axes: Axes, rows: Array, colour: int) -> Any:
        rows = rows[np.argsort(self.places[self.along.codes[rows]])]
        place, shade = (
            self.places[self.along.codes[rows]] + self.shift(colour),
            self.colours[colour],
        )
        lower, median, upper = self.bands[rows].T
        if self.is_curve:
            axes.fill_between(place, lower, upper, color=shade, alpha=0.2, linewidth=0)
            return axes.plot(place, median, color=shade)[0]
        thin = min(1, MOST_LABELS / len(place)) ** 0.5
        bars = axes.hlines if self.sideways else axes.vlines
        bars(place, lower, upper, color=shade, linewidth=1.5 * thin, alpha=thin)
        return axes.plot(*self.xy(place, median), "o", color=shade, markersize=1 + 4 * thin)[0]

    def _share_axes(self) -> None:
        panels = self.canvas.panels
        ends = np.array([axes.get_ylim() for axes in panels])
        for axes in panels:
            axes.set_ylim(ends.min(), ends.max())
        for axes in panels if self.canvas.is_own else ():
            place: Any = axes.get_subplotspec()
            if not place.is_first_col():
                axes.set_ylabel("")
                axes.tick_params(labelleft=False)
            if place.num1 + place.get_geometry()[1] < len(panels):
                axes.set_xlabel("")


def require_panels(count: int) -> None:
    remedy = "Give by= fewer levels; plot_means(by=...) can set many along its axis."
    limits.require_within(MOST_PANELS, count, "The number of panels", remedy)


def _numbers(along: Role, design: Design) -> tuple[Array | None, bool]:
    """Its labels, if they lie on a scale and are no names of levels, and whether they are dates."""
    labels = pd.Series(along.labels)
    if len(labels) > 8 and labels.str.match(r"\d{4}-\d\d").all():
        times = pd.to_datetime(labels, errors="coerce", format="ISO8601", utc=True)
        if times.notna().all():
            return figures.in_days(times), True
    is_factor = along.name in design.frame and design.frame[along.name].dtype != float
    numbers = pd.to_numeric(labels, errors="coerce").to_numpy(dtype=float)
    is_scale = len(numbers) > 2 and np.isfinite(numbers).all() and not is_factor
    return numbers if is_scale else None, False


def title_of(found: Averages, prob: float, caption: str = "") -> str:
    treatment = found.averager.treatment
    median = "Prior median" if found.averager.posterior.prior_only else "Median"
    return f"{median} and {100 * prob:g}% interval{caption}" + f"\n{treatment}" * bool(
        treatment.modes
    )


def measure_of(design: Design, kind: str) -> str:
    outcome = design.outcome
    if kind != MEAN:
        return "linear predictor" if kind == "linear" else kind
    if design.levels:
        return "probability"
    if design.success:
        return f"P({outcome} = {design.success})"
    return f"{outcome} / {design.options.trials}" if design.options.trials else outcome


def plot_means(found: Averages, kind: str, prob: float, ax: Any) -> Figure:
    measure = measure_of(found.averager.posterior.design, kind)
    return Chart.of(found, prob, ax).finished(measure, title_of(found, prob))


def plot_effects(
    found: Averages, kind: str, contrast: str, prob: float, threshold: float, ax: Any
) -> Figure:
    chart = Chart.of(found, prob, ax)
    if contrast != "difference" and min(chart.bands.min(), threshold) > 0:
        for axes in chart.canvas.panels:
            figures.of_ratios(
                axes, "x" if chart.sideways else "y", np.r_[chart.bands.ravel(), threshold]
            )
    what = {"difference": "change in", "ratio": "ratio of", "odds_ratio": "odds ratio of"}[contrast]
    measure = f"{what} {measure_of(found.averager.posterior.design, kind)}"
    return chart.finished(measure, title_of(found, prob), threshold)

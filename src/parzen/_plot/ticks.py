"""Scales, ticks and text on Matplotlib's axes."""

from __future__ import annotations

import math
import re
import textwrap
from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import dates, ticker

from parzen._inputs.schema import Times
from parzen._plot.axis import Axis, clock_step, clock_text
from parzen._sample import Floats
from parzen._text import label_text, printable

CHARACTER_POINTS = 5.5
"""The width of a character of a label, roughly."""

_LONGEST_TEXT = 60
_NAMES_SHARE = 0.42  # Of the axes' width: the most that groups' names take beside them.
_SHORTEST_NAME = 12
_LINE_POINTS = 12
_STEPS = (1, 2, 2.5, 5, 10)
_MOST_BINS = 9
_DIGIT_WIDTH, _LABEL_GAP = 0.64, 0.8  # Of the font's size.
_MOST_CATEGORY_TICKS = 40
_TEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}


def plain(label: Any) -> str:
    """Text from the data, which Matplotlib must neither typeset as mathematics nor hide from a legend."""
    text = printable(label_text(label))
    text = text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 3] + "..."
    if mpl.rcParams["text.usetex"]:
        return re.sub(r"[\\~^#$%&_{}]", lambda found: _TEX.get(found[0], "\\" + found[0]), text)
    if mpl.rcParams["text.parse_math"]:
        text = text.replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def points(ax: Any) -> Floats:
    """The width and height of the axes, in points."""
    return 72 * ax.bbox.size / ax.figure.dpi


def fitted(labels: Sequence[Any], ax: Any, count: int) -> list[str]:
    """Names to stand beside the axes, one under another: on more lines if they are long, or cut if there is no room."""
    width, height = points(ax)
    characters = max(round(_NAMES_SHARE * width / CHARACTER_POINTS), _SHORTEST_NAME)
    lines = int(np.clip(height / count // _LINE_POINTS, 1, 3))
    names = [printable(label_text(label)) for label in labels]
    if max(map(len, names), default=0) > characters * lines:
        names = _without_common_words(names)
    texts = []
    for name in names:
        parts = textwrap.wrap(name, characters, break_long_words=False) or [""]
        parts = [*parts[: lines - 1], " ".join(parts[lines - 1 :])] if len(parts) > lines else parts
        texts.append("\n".join(plain(_shortened(part, characters)) for part in parts))
    return texts if len(set(texts)) == len(texts) else list(map(plain, labels))


def _without_common_words(names: list[str]) -> list[str]:
    """Less any words that most of them start with, as "America/" in the names of time zones."""
    starts = [re.match(r"\w{3,}[\W_]+(?=\w)|", name)[0] for name in names]  # type: ignore[index]
    commonest = max(starts, key=starts.count)
    if not commonest or starts.count(commonest) <= max(len(names) / 2, 1):
        return names
    return [f"…{name.removeprefix(commonest)}" if name.startswith(commonest) else name for name in names]


def _shortened(text: str, characters: int) -> str:
    """Without its middle, since names often share a start or an end."""
    end = characters // 3
    return text if len(text) <= characters else f"{text[: characters - end - 1]}…{text[-end:]}"


def coordinates(axis: Axis, positions: Floats) -> Floats:
    """Positions as Matplotlib's data coordinates: the data's own numbers, or its day numbers for dates."""
    if axis.kind == "date":
        return dates.date2num(axis.column.axis(positions))
    return axis.column.natural(positions) + axis.zero


def set_up(ax: Any, side: str, axis: Axis, room: int) -> None:
    """Give the x or y side the axis's scale, and about ``room`` ticks."""
    target = getattr(ax, f"{side}axis")
    codec = axis.column.codec
    domain = axis.column.domain
    label_side(target, axis.title)
    if axis.column.is_log:
        getattr(ax, f"set_{side}scale")("log")
        _plain_decades(target, axis, room)
    elif axis.kind == "category":
        shown = np.arange(0, len(axis.levels), 1 + len(axis.levels) // _MOST_CATEGORY_TICKS)
        labels = [plain(axis.levels[i]) for i in shown]
        is_crowded = side == "x" and len(labels) * max(map(len, labels)) > 9 * room
        target.set_ticks(
            shown, labels, **({"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {})
        )
    elif axis.kind == "whole":
        target.set_major_locator(ticker.MaxNLocator("auto", integer=True))
    elif axis.kind == "clock":
        _clock(target, axis, room)
    elif isinstance(codec, Times) and axis.kind == "date":
        zone = None if codec.on_wall_clock else codec.zone
        target.axis_date(zone)
        locator: Any = dates.AutoDateLocator(zone, minticks=max(2, room // 2 - 1), maxticks=room + 2)
        if axis.time_format:
            locator = dates.DayLocator() if axis.time_format == "%a" else locator
            target.set_major_formatter(dates.DateFormatter(axis.time_format))
        else:
            target.set_major_formatter(dates.ConciseDateFormatter(locator, zone))
        target.set_major_locator(locator)
    elif domain.periodic:
        _circle(target, domain.high - domain.low, room)
    else:
        space_ticks(target)


def space_ticks(target: Any) -> None:
    """Keep long numbers apart along a horizontal side, unless the user has chosen its ticks."""
    if target.axis_name == "x" and type(target.get_major_locator()) is ticker.AutoLocator:
        target.set_major_locator(SpacedTicks(steps=_STEPS))


class SpacedTicks(ticker.MaxNLocator):
    """Round numbers, as many as have room to be written. Matplotlib's own choice allows for three characters."""

    def __call__(self) -> Any:
        target: Any = self.axis
        side = "xy".index(target.axis_name)
        low, high = sorted(target.get_view_interval())
        ends = target.get_transform().transform([low, high])
        for bins in range(int(np.clip(target.get_tick_space(), 1, _MOST_BINS)), 0, -1):
            self.set_params(nbins=bins)
            ticks = super().__call__()
            shown = ticks[(ticks >= low) & (ticks <= high)]
            if len(shown) < 3:
                break
            gap = np.diff(target.get_transform().transform(shown)).min() / np.ptp(ends) * points(target.axes)[side]
            texts = target.get_major_formatter().format_ticks(shown)
            if gap > max(_room_for(text, target) for text in texts):
                break
        return ticks


def _room_for(number: str, target: Any) -> float:
    """The points that a tick's label needs along its side."""
    bare = re.sub(r"\\[a-z]+|[${}]", "", number)  # Less any markup of mathematics.
    digits = len(bare) - (bare.count(",") + bare.count(".")) / 2 if target.axis_name == "x" else 1
    return (_DIGIT_WIDTH * digits + _LABEL_GAP) * target.majorTicks[0].label1.get_size()


def label_side(target: Any, title: str) -> None:
    """Label a side, unless the user has."""
    if not target.get_label_text():
        target.set_label_text(plain(title))


def _plain_decades(target: Any, axis: Axis, room: int) -> None:
    """Write everyday magnitudes as 0.5, 20 and 1,000."""
    decades = (axis.high - axis.low) / axis.step
    if max(abs(axis.low), abs(axis.high)) / axis.step < 6.5:
        needed = _room_for(f"{math.exp(axis.high):,.0f}", target) * decades
        length = points(target.axes)["xy".index(target.axis_name)]
        roomy = (steps for steps in ((1, 2, 5), (1, 3)) if len(steps) * decades <= room + 2)
        steps = next((steps for steps in roomy if length * math.log10(steps[1]) > needed), (1,))
        target.set_major_locator(ticker.LogLocator(subs=steps) if decades > 1 else SpacedTicks(steps=_STEPS))
        target.set_major_formatter(ticker.StrMethodFormatter("{x:,.10g}"))
        target.set_minor_formatter(ticker.NullFormatter())


def _clock(target: Any, axis: Axis, room: int) -> None:
    seconds = axis.days * 86400
    step = clock_step((axis.high - axis.low) * seconds / (room + 1))
    target.set_major_locator(ticker.MultipleLocator(step / seconds))
    target.set_major_formatter(lambda x, _: clock_text(x * seconds, step))


def _circle(target: Any, period: float, room: int) -> None:
    """Put ticks at the usual fractions of a turn."""
    if np.isclose(period, 2 * np.pi):
        target.set_major_locator(ticker.MultipleLocator(np.pi / 2))
        target.set_major_formatter(lambda x, _: _half_turns(round(2 * x / np.pi)))
    elif period % 4 == 0:
        target.set_major_locator(ticker.MultipleLocator(period / (8 if period % 8 == 0 and room > 5 else 4)))


def _half_turns(quarters: int) -> str:
    count = quarters if quarters % 2 else quarters // 2
    text = {0: "0", 1: "π", -1: "−π"}.get(count, f"{count}π".replace("-", "−"))
    return f"{text}/2" if quarters % 2 else text

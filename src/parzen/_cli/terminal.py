"""Densities drawn with block characters."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import cycle, pairwise

import click
import numpy as np

from parzen import KDE
from parzen._cli.estimates import Panel
from parzen._plot.api import marginals
from parzen._plot.axis import WORTH_A_NOTE, Axis, clock_step, clock_text, smooth_part
from parzen._plot.fans import Fan
from parzen._plot.shapes import Extras, Stem, band, cell_probabilities, stem_scale, stems
from parzen._plot.surfaces import surface
from parzen._text import printable

_EIGHTHS = np.array(list(" ▁▂▃▄▅▆▇█"))
_SHADES = " ░▒▓█"
_COLOURS = ("cyan", "magenta", "green", "yellow", "blue", "red")
_DAY = 86400  # Seconds.
_MOST_LISTED = 4  # Point masses of one curve.
_MARGIN = 11  # Characters left of the picture, for the vertical axis.


def draw(panel: Panel, terminal_width: int) -> str:
    """Draw one column's curves, a map of two columns, or each marginal curve of more. Bands go on curves."""
    width = _width(terminal_width)
    estimates = {panel.heading(label): f for label, f in panel.estimates.items()}
    parts = []
    if len(panel.axes) == 2:
        maps = zip(estimates.items(), cycle(_COLOURS))
        parts += [_map(f, title, panel.axes, width, colour) for (title, f), colour in maps]
    if len(panel.axes) != 2 or panel.level:
        parts += [_curves(marginals(estimates, [j]), axis, width, panel.level) for j, axis in enumerate(panel.axes)]
    return "\n\n".join(parts)


def _curves(estimates: dict[str, KDE], axis: Axis, width: int, level: float | None) -> str:
    """Stack filled curves over one axis, on one scale. A character shows the mean density over its width."""
    edges = axis.nodes(width + 1)
    centres = (edges[1:] + edges[:-1]) / 2
    cell = (edges[1] - edges[0]) / axis.step
    heights = {title: cell_probabilities(f, axis, edges) / cell for title, f in estimates.items()}
    masses = {title: stems(f, axis) for title, f in estimates.items()}
    bands = {title: band(f, axis, centres, level) for title, f in estimates.items() if level}
    peak = max(values.max() for values in [*heights.values(), *(found.high for found in bands.values())])
    scale, peak = stem_scale([stem for found in masses.values() for stem in found], axis, peak)
    most_rows = 12 if len(heights) == 1 else 8 if len(heights) <= 3 else 4
    unit = peak / most_rows
    lines = []
    for (title, height), colour in zip(heights.items(), cycle(_COLOURS)):
        eighths = np.round(8 * height / unit).astype(int)
        low = bands[title].low / unit if bands else np.zeros(width)
        high = bands[title].high / unit if bands else np.zeros(width)
        tops = np.zeros(width, int)  # The rows that a stem fills.
        for stem in masses[title]:
            if axis.low <= stem.x <= axis.high:
                place = min(int((stem.x - axis.low) / (axis.high - axis.low) * width), width - 1)
                tops[place] = max(tops[place], round(scale * stem.probability / unit), eighths[place] // 8 + 1)
        rows = max(math.ceil(eighths.max() / 8), round(high.max()), tops.max(), 1)
        lines += _heading(title)
        for row in reversed(range(rows)):
            cells = _EIGHTHS[np.clip(eighths - 8 * row, 0, 8)]
            in_band = (low < row + 0.5) & (row + 0.5 < high)
            cells[in_band] = np.where(eighths >= 8 * row + 4, "▓", "░")[in_band]
            cells[tops > row] = "┃"
            cells[tops == row + 1] = "●"
            lines.append(_row(f"{unit * (row + 1):.3g}" if row in (rows - 1, rows // 2 - 1) else "", cells, colour))
    notes = [f"▓░ the {100 * level:g}% band, under and over the curve"] if level else []
    if axis.column.is_log:
        notes.append(f"heights are {axis.density_title}")
    for title, f in estimates.items():
        if masses[title]:
            notes.append(f"● {printable(title) + ': ' if title else ''}{_listed(masses[title], axis)}")
        if (outside := smooth_part(f)[1] - heights[title].sum() * cell) > WORTH_A_NOTE:
            notes.append(f"{outside:.1%} of {printable(title) or 'the density'} lies beyond this range")
    return "\n".join([*lines, *_ruler(axis, width), *(" " * _MARGIN + note for note in notes)])


def _listed(masses: list[Stem], axis: Axis) -> str:
    heaviest = sorted(masses, key=lambda stem: -stem.probability)[:_MOST_LISTED]
    labels = [s.label if axis.low <= s.x <= axis.high else f"{s.label} (out of view)" for s in masses if s in heaviest]
    return ", ".join(labels if len(labels) == len(masses) else [*labels, f"and {len(masses) - len(labels)} lighter"])


def _map(f: KDE, title: str, axes: list[Axis], width: int, colour: str) -> str:
    """Shade the smallest regions that hold set shares of the mass."""
    height = max(8, width // 4)
    shape = surface(f, axes, Extras(), size=(4 * width, 4 * height))
    density = shape.density.reshape(width, 4, height, 4).mean(axis=(1, 3))
    shades = np.searchsorted(shape.levels, density, side="right")
    labels = _placed_ticks(axes[1], height, height // 2)
    lines = [*_heading(title), printable(axes[1].title)]
    for row in reversed(range(height)):
        lines.append(_row(labels.get(row, ""), (_SHADES[i] for i in shades[:, row]), colour))
    legend = "  ".join(f"{shade} {mass:.0%}" for shade, mass in zip(_SHADES[1:], shape.masses, strict=False))
    outside = f"; {shape.outside:.1%} lies beyond this range" if shape.outside > 2 * WORTH_A_NOTE else ""
    return "\n".join([*lines, *_ruler(axes[0], width), f"{'':{_MARGIN}}{legend} of the density{outside}"])


def draw_fan(fan_of: Callable[[int], Fan], terminal_width: int) -> str:
    """Shade the bands of a fan with so many nodes, and mark its line. Categories have no picture."""
    width = _width(terminal_width)
    height = max(12, width // 4)
    fan = fan_of(width)
    if fan.x.is_discrete:
        return ""
    edges = np.array(list(fan.bands.values()))
    low, high = max(edges.min(), fan.y.low), min(edges.max(), fan.y.high)
    y = replace(fan.y, low=low, high=high) if low < high else fan.y
    labels = _placed_ticks(y, height, height // 2)
    lines = [*_heading(fan.title), printable(y.title)]
    for row, (bottom, top) in reversed(list(enumerate(pairwise(y.nodes(height + 1))))):
        middle = (bottom + top) / 2
        shades = ((edges[:, 0] <= middle) & (middle <= edges[:, 1])).sum(axis=0)
        shades[(bottom <= fan.line) & (fan.line <= top)] = -1
        lines.append(_row(labels.get(row, ""), (_SHADES[i] for i in shades), _COLOURS[0]))
    legend = "  ".join(f"{shade} {name}" for shade, name in zip(_SHADES[1:], [*fan.bands, fan.line_label], strict=True))
    return "\n".join([*lines, *_ruler(fan.x, width), " " * _MARGIN + legend])


def round_places(axis: Axis, most: int) -> np.ndarray:
    """About so many positions on the axis that have round values."""
    return np.array(list(_ticks(axis, most)) or [axis.low, axis.high])


def _width(terminal_width: int) -> int:
    return min(max(terminal_width - _MARGIN - 1, 20), 100)


def _heading(title: str) -> list[str]:
    return [" " * _MARGIN + click.style(printable(title), bold=True)] if title else []


def _row(label: str, cells: Iterable[str], colour: str) -> str:
    edge = "┤" if label else "│"
    return f"{label[-_MARGIN + 1 :]:>{_MARGIN - 1}}{edge}{click.style(''.join(cells).rstrip(), fg=colour)}"


def _placed_ticks(axis: Axis, cells: int, most: int) -> dict[int, str]:
    span = axis.high - axis.low
    return {min(int((x - axis.low) / span * cells), cells - 1): label for x, label in _ticks(axis, most).items()}


def _ruler(axis: Axis, width: int) -> list[str]:
    """The horizontal axis: its line, the labels that have room, and its name."""
    line = ["─"] * width
    labels = ""
    room = 11 if axis.kind == "date" and not axis.time_format else 6
    for cell, label in _placed_ticks(axis, width, width // room).items():
        start = _MARGIN + cell - len(label) // 2
        if len(labels) < start <= _MARGIN + width + 1 - len(label):
            line[cell] = "┬"
            labels = labels.ljust(start) + label
    return [f"{'└':>{_MARGIN}}{''.join(line)}", labels, " " * _MARGIN + printable(axis.title).center(width).rstrip()]


def _ticks(axis: Axis, most: int) -> dict[float, str]:
    """About ``most`` round positions on the axis, with their labels."""
    low, high = axis.low, axis.high
    if axis.column.is_log:
        return {math.log(x): label for x, label in _logarithmic(low / axis.step, high / axis.step, most).items()}
    if axis.kind not in ("date", "clock"):
        return {x - axis.zero: label for x, label in _linear(low + axis.zero, high + axis.zero, most).items()}
    seconds = _DAY * axis.days
    least = (high - low) * seconds / most
    if least > 14 * _DAY:
        return _months(axis, least / (30.4 * _DAY))
    step = clock_step(max(least, _DAY) if axis.time_format == "%a" else least)
    positions = _multiples(step / seconds, low, high)
    if axis.time_format == "%H:%M":
        return {x: clock_text(x * seconds, step) for x in positions}
    style = axis.time_format or ("%Y-%m-%d" if step >= _DAY else "%b %d %H:%M" if step >= 60 else "%b %d %H:%M:%S")
    half_second = np.timedelta64(500, "ms")
    return {x: (axis.values(x) + half_second).astype("M8[s]").item().strftime(style) for x in positions}


def _linear(low: float, high: float, most: int) -> dict[float, str]:
    step = _round_step((high - low) / most)
    digits = max(6, 2 + int(math.log10(max(abs(low), abs(high)) / step)))
    return {x: f"{x:.{digits}g}" for x in _multiples(step, low, high)}


def _logarithmic(low: float, high: float, most: int) -> dict[float, str]:
    """Ticks between two powers of ten."""
    if high - low < 1:
        return _linear(10**low, 10**high, most)
    factors = (1, 2, 5) if 3 * (high - low) <= most else (1,)
    powers = _multiples(math.ceil((high - low) / most), low - 1, high)
    values = [factor * 10.0**power for power in powers for factor in factors]
    return {x: f"{x:g}" for x in values if low <= math.log10(x) <= high}


def _months(axis: Axis, least: float) -> dict[float, str]:
    step = next((step for step in (1, 2, 3, 6, 12) if step >= least), 12 * round(_round_step(least / 12)))
    first, last = axis.values([axis.low, axis.high]).astype("M8[M]").astype(int) + 12 * 1970
    starts = (np.array(_multiples(step, first + 1, last), int) - 12 * 1970).astype("M8[M]")
    labels = starts.astype("M8[Y]" if step >= 12 else "M8[M]").astype(str)
    return dict(zip(axis.column.encode(starts.astype("M8[D]"), "ticks", wrap=False), labels, strict=True))


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)


def _multiples(step: float, low: float, high: float) -> list[float]:
    return [i * step for i in range(math.ceil(low / step), math.floor(high / step) + 1)]

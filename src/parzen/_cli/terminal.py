"""Densities drawn with block characters."""

from collections.abc import Iterable
from itertools import cycle

import click
import numpy as np

from parzen import KDE
from parzen._cli.axis import Axis
from parzen._cli.estimates import Panel
from parzen._cli.text import printable

_EIGHTHS = " ▁▂▃▄▅▆▇█"
_SHADES = " ░▒▓█"
_SHADED_SHARES = (0.95, 0.75, 0.5, 0.25)
_COLOURS = ("cyan", "magenta", "green", "yellow", "blue", "red")
_MARGIN = 11  # Characters left of the picture, for the vertical axis.
_TAIL = 5e-4  # Mass left out at each end.


def draw(panel: Panel, terminal_width: int) -> str:
    """Draw one column's curves, a map of two columns, or each marginal curve of more."""
    width = min(max(terminal_width - _MARGIN - 1, 20), 100)
    estimates = {("" if label is None else f"{panel.by} = {label}"): f for label, f in panel.estimates.items()}
    if len(panel.axes) == 1:
        return _curves(estimates, panel.axes[0], width)
    marginals = [{title: f.marginal([i]) for title, f in estimates.items()} for i in range(len(panel.axes))]
    if len(panel.axes) > 2:
        return "\n\n".join(_curves(curves, axis, width) for curves, axis in zip(marginals, panel.axes, strict=True))
    limits = [view_limits(curves.values()) for curves in marginals]
    maps = zip(estimates.items(), cycle(_COLOURS))
    return "\n\n".join(_map(f, title, panel.axes, limits, width, colour) for (title, f), colour in maps)


def view_limits(estimates: Iterable[KDE]) -> tuple[float, float]:
    """Return a range that shows the bulk of each one-column estimate, without its far outliers."""
    ends = []
    for f in estimates:
        share = min(max(1.5 / f.n, 0.05), 0.25)  # More than one observation's mass.
        low, high = f.ppf(np.array([share, 1 - share]))
        fences = np.array([low, high]) + (1 + 8 * share) * (high - low) * np.array([-1, 1])  # Tukey's, at quartiles.
        ends.append(f.ppf(f.cdf(fences) + np.array([_TAIL, -_TAIL])))
    return float(np.min(ends)), float(np.max(ends))


def _curves(estimates: dict[str, KDE], axis: Axis, width: int) -> str:
    """Stack filled curves over one axis, on one scale. A character shows the mean density over its width."""
    low, high = view_limits(estimates.values())
    edges = np.linspace(low, high, width + 1)
    masses = {title: np.diff(f.cdf(edges)) for title, f in estimates.items()}
    peak = max(mass.max() for mass in masses.values())
    height = 12 if len(masses) == 1 else 8 if len(masses) <= 3 else 4
    lines = []
    for (title, mass), colour in zip(masses.items(), cycle(_COLOURS)):
        eighths = np.round(mass / peak * 8 * height).astype(int)
        rows = -(-max(eighths.max(), 1) // 8)
        lines += _heading(title)
        for row in reversed(range(rows)):
            label = (
                f"{peak * width / (high - low) * (row + 1) / height:.3g}" if row in (rows - 1, rows // 2 - 1) else ""
            )
            lines.append(_row(label, (_EIGHTHS[i] for i in np.clip(eighths - 8 * row, 0, 8)), colour))
    lines += _ruler(axis, low, high, width)
    for title, mass in masses.items():
        if (outside := 1 - mass.sum()) > 4 * _TAIL:
            lines.append(f"{'':{_MARGIN}}{outside:.1%} of {printable(title) or 'the density'} lies beyond this range")
    return "\n".join(lines)


def _map(f: KDE, title: str, axes: list[Axis], limits: list[tuple[float, float]], width: int, colour: str) -> str:
    """Shade the smallest regions that hold set shares of the mass in view."""
    height = max(8, width // 4)
    fine = f.grid(size=(4 * width, 4 * height), limits=limits).density
    density = fine.reshape(width, 4, height, 4).mean(axis=(1, 3))
    falling = np.sort(density, axis=None)[::-1]
    levels = falling[np.searchsorted(np.cumsum(falling), np.array(_SHADED_SHARES) * falling.sum())]
    shades = np.searchsorted(levels, density, side="right")
    labels = _placed_ticks(axes[1], *limits[1], height, height // 2)
    lines = [*_heading(title), printable(axes[1].name)]
    lines += [
        _row(labels.get(row, ""), (_SHADES[i] for i in shades[:, row]), colour) for row in reversed(range(height))
    ]
    legend = "  ".join(f"{shade} {share:.0%}" for shade, share in zip(_SHADES[1:], _SHADED_SHARES, strict=True))
    return "\n".join([*lines, *_ruler(axes[0], *limits[0], width), f"{'':{_MARGIN}}{legend} of the mass in view"])


def _heading(title: str) -> list[str]:
    return [" " * _MARGIN + click.style(printable(title), bold=True)] if title else []


def _row(label: str, cells: Iterable[str], colour: str) -> str:
    edge = "┤" if label else "│"
    return f"{label[-_MARGIN + 1 :]:>{_MARGIN - 1}}{edge}{click.style(''.join(cells).rstrip(), fg=colour)}"


def _placed_ticks(axis: Axis, low: float, high: float, cells: int, most: int) -> dict[int, str]:
    ticks = axis.ticks(low, high, most)
    return {min(int((x - low) / (high - low) * cells), cells - 1): label for x, label in ticks.items()}


def _ruler(axis: Axis, low: float, high: float, width: int) -> list[str]:
    """Return the horizontal axis: its line, the labels that have room, and its name."""
    line, labels = ["─"] * width, ""
    for cell, label in _placed_ticks(axis, low, high, width, width // (11 if axis.kind == "date" else 6)).items():
        start = _MARGIN + cell - len(label) // 2
        if len(labels) < start <= _MARGIN + width + 1 - len(label):
            line[cell], labels = "┬", labels.ljust(start) + label
    name = axis.name if axis.kind in ("date", "time") else axis.title
    return [f"{'└':>{_MARGIN}}{''.join(line)}", labels, " " * _MARGIN + printable(name).center(width).rstrip()]

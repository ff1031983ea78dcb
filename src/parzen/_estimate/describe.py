"""An estimate in words."""

from __future__ import annotations

import math
import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np

from parzen._estimate.codecs import TIME_UNITS, Labels, Times
from parzen._estimate.layout import Column

if TYPE_CHECKING:
    from parzen._estimate.estimate import KDE

_MOST_COLUMNS = 12  # To describe one by one.
_LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)


class Summary(str):
    """Text that shows itself without quotes at a prompt."""

    def __repr__(self) -> str:
        return str(self)


def printable(name: Any) -> str:
    """A name with its control characters spelled out, so that it cannot act on a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(name))


def one_line(f: KDE) -> str:
    columns = f"columns={list(f.names)!r}" if None not in f.names and f.dimension <= 6 else f"dimension={f.dimension}"
    bandwidth = "full matrix" if np.ndim(f.bandwidth) == 2 else _numbers(f.bandwidth)
    extras = ", adaptive=True" * f.adaptive + (f", time_unit={f.time_unit!r}" if isinstance(f.time_unit, str) else "")
    return f"KDE(n={f.n:_}, {columns}, kernel={_kernel_names(f)!r}, bandwidth={bandwidth}, rule={f.rule!r}{extras})"


def summary(f: KDE) -> Summary:
    names = [f"column {j}" if name is None else printable(name) for j, name in enumerate(f.names)]
    size = f"{f.n:,}" + (f" (effective {f.effective_size:,.1f})" if round(f.effective_size) != f.n else "")
    rows = [("n", size + (f"; {f.dropped:,} dropped as missing" if f.dropped else ""))]
    rows.append(("kernel", printable(_kernel_names(f)) + ", with a width that varies with position" * f.adaptive))
    if np.ndim(f.bandwidth) == 2:
        rows.append(
            ("bandwidth", f"a full matrix ({f.rule}), with deviations {_numbers(np.sqrt(f.bandwidth.diagonal()))}")
        )
    else:
        rows.append(("bandwidth", f"{_numbers(f.bandwidth)} ({f.rule})"))
    rows += [("", printable(f._smoothing.reason))] * (f.rule != "given")
    rows.append(("accuracy", f"within {f.rtol:g} of the exact sum" if f.rtol else "exact, but for rounding"))
    if f.dimension == 1:
        rows += _about_column(f)
    else:
        for j, name in enumerate(names[:_MOST_COLUMNS]):
            rows.append(
                (name, "; ".join(f"{key} {text}" for key, text in _about_column(f.marginal(f.names[j] or j), True)))
            )
    rows += [("warning", printable(message)) for message in f.warnings]
    title = "Kernel density estimate" + (f" of {', '.join(names)}" if None not in f.names else "")
    width = min(24, max(len(key) for key, _ in rows)) + 2
    lines = [
        textwrap.fill(text, 100, initial_indent=f"  {key + ' ':<{width}}", subsequent_indent=" " * (width + 2))
        for key, text in rows
    ]
    return Summary("\n".join([title, *lines]))


def _about_column(f: KDE, is_brief: bool = False) -> list[tuple[str, str]]:
    column = f._layout.columns[0]
    if isinstance(column.codec, Labels):
        grid = f.grid()
        likeliest = np.argsort(-grid.density, kind="stable")[:8]
        return [("shares", ", ".join(f"{printable(grid.axes[0][i])} {grid.density[i]:.1%}" for i in likeliest))]
    rows = _about_scale(column)
    deviation = float(f.std())
    unit = f" {TIME_UNITS[column.codec.unit]}s" if isinstance(column.codec, Times) else ""
    rows += [("mean", _value(f.mean(), deviation)), ("sd", f"{deviation:.4g}{unit}")]
    if not is_brief:
        values = list(f.ppf(_LEVELS))
        spread = values[3] - values[1] if isinstance(values[0], float) else 0
        rows.append(
            ("quantiles", ", ".join(f"{p:.0%}: {_value(x, spread)}" for p, x in zip(_LEVELS, values, strict=True)))
        )
    return rows


def _about_scale(column: Column) -> list[tuple[str, str]]:
    domain, rows = column.domain, []
    if isinstance(column.codec, Times):
        rows.append(("density", f"per {TIME_UNITS[column.codec.unit]}"))
    if column.is_log:
        rows.append(("scale", "log (the bandwidth is in ln x; the density is per unit of x)"))
    if domain.periodic:
        rows.append(("period", f"{domain.high - domain.low:.6g}"))
    elif not domain.is_whole_line:
        ends = (
            _value(column.decode(np.asarray(end)), 0) if math.isfinite(end) else "open"
            for end in (domain.low, domain.high)
        )
        rows.append(("bounds", " to ".join(ends)))
    return rows


def _value(value: Any, spread: float) -> str:
    """A number with enough digits to tell it from its neighbours at this spread."""
    if not isinstance(value, float):
        return str(value)
    extra = math.log10(abs(value) / spread) if 0 < spread < abs(value) < math.inf else 0
    return f"{value:.{min(17, 4 + int(extra))}g}"


def _numbers(values: Any) -> str:
    if np.ndim(values) == 0:
        return f"{values:.4g}"
    return (
        "["
        + ", ".join(f"{value:.4g}" for value in values[:_MOST_COLUMNS])
        + ", ..." * (len(values) > _MOST_COLUMNS)
        + "]"
    )


def _kernel_names(f: KDE) -> str:
    names = [kernel.name for kernel in f._mixture.kernels]
    return names[0] if len(set(names)) == 1 else ", ".join(names)

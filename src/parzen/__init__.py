"""Kernel density estimation: the exact answer, to a stated tolerance, faster than the approximate tools.

Start with :func:`parzen.kde`.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from parzen._errors import ParzenWarning

if TYPE_CHECKING:
    from parzen._estimate.classical.empirical import ECDF as ECDF
    from parzen._estimate.classical.empirical import ecdf as ecdf
    from parzen._estimate.classical.histogram import Histogram as Histogram
    from parzen._estimate.classical.histogram import histogram as histogram
    from parzen._estimate.classical.normal import Normal as Normal
    from parzen._estimate.classical.normal import normal as normal
    from parzen._estimate.curve import bandwidth_curve as bandwidth_curve
    from parzen._estimate.estimate import KDE as KDE
    from parzen._estimate.fit import kde as kde
    from parzen._estimate.grid import Grid as Grid
    from parzen._estimate.inference.asymptotics import asymptotic_error as asymptotic_error
    from parzen._estimate.inference.comparison import compare as compare
    from parzen._estimate.inference.results import AsymptoticError as AsymptoticError
    from parzen._estimate.inference.results import Comparison as Comparison
    from parzen._estimate.inference.results import Confidence as Confidence
    from parzen._estimate.inference.results import Modes as Modes
    from parzen._estimate.inference.results import Region as Region
    from parzen._estimate.progress import progress as progress
    from parzen._estimate.streams.sketch import Sketch as Sketch
    from parzen._math.kernels.continuous import Kernel as Kernel
    from parzen._math.kernels.continuous import kernel as kernel
    from parzen._plot.api import plot as plot
    from parzen._storage import load as load

# Names load on first use, so that the command's --help does not wait for NumPy.
_HOMES = {
    "ECDF": "_estimate.classical.empirical",
    "Grid": "_estimate.grid",
    "Histogram": "_estimate.classical.histogram",
    "KDE": "_estimate.estimate",
    "Kernel": "_math.kernels.continuous",
    "bandwidth_curve": "_estimate.curve",
    "Normal": "_estimate.classical.normal",
    "Sketch": "_estimate.streams.sketch",
    "ecdf": "_estimate.classical.empirical",
    "histogram": "_estimate.classical.histogram",
    "kde": "_estimate.fit",
    "kernel": "_math.kernels.continuous",
    "load": "_storage",
    "normal": "_estimate.classical.normal",
    "plot": "_plot.api",
    "progress": "_estimate.progress",
    "AsymptoticError": "_estimate.inference.results",
    "Comparison": "_estimate.inference.results",
    "Confidence": "_estimate.inference.results",
    "Modes": "_estimate.inference.results",
    "Region": "_estimate.inference.results",
    "asymptotic_error": "_estimate.inference.asymptotics",
    "compare": "_estimate.inference.comparison",
}

__version__ = "0.1.0"
__all__ = ["ParzenWarning"]
__all__ += _HOMES


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'parzen' has no attribute {name!r}")
    globals()[name] = value = getattr(importlib.import_module(f"parzen.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted(__all__)

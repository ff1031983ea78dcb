"""Kernel density estimation: the exact answer, to a stated tolerance, faster than the approximate tools.

Start with :func:`parzen.kde`.
"""

from __future__ import annotations

import importlib
import sys
from typing import TYPE_CHECKING, Any

from parzen import _fork  # noqa: F401  It must be in place before anything is loaded on first use.
from parzen._errors import ParzenWarning
from parzen._storage.migrations import RetiredModules

if TYPE_CHECKING:
    from parzen._api.asymptotics import asymptotic_error as asymptotic_error
    from parzen._api.comparison import compare as compare
    from parzen._api.conditional import ConditionalKDE as ConditionalKDE
    from parzen._api.conditional import conditional_kde as conditional_kde
    from parzen._api.curve import BandwidthCurve as BandwidthCurve
    from parzen._api.curve import bandwidth_curve as bandwidth_curve
    from parzen._api.distributions import Distributions as Distributions
    from parzen._api.estimate import KDE as KDE
    from parzen._api.grid import Grid as Grid
    from parzen._api.grid import GroupedGrid as GroupedGrid
    from parzen._api.grid import PointMasses as PointMasses
    from parzen._api.grouped import GroupedKDE as GroupedKDE
    from parzen._api.kernels import Kernel as Kernel
    from parzen._api.kernels import kernel as kernel
    from parzen._api.progress import progress as progress
    from parzen._api.ranking import Ranking as Ranking
    from parzen._api.regression import Regression as Regression
    from parzen._api.regression import regression as regression
    from parzen._api.results import AsymptoticError as AsymptoticError
    from parzen._api.results import Comparison as Comparison
    from parzen._api.results import Confidence as Confidence
    from parzen._api.results import Modes as Modes
    from parzen._api.results import Region as Region
    from parzen._api.sketch import Sketch as Sketch
    from parzen._api.spatial import SpatialKDE as SpatialKDE
    from parzen._classical.empirical import ECDF as ECDF
    from parzen._classical.empirical import ecdf as ecdf
    from parzen._classical.histogram import Histogram as Histogram
    from parzen._classical.histogram import histogram as histogram
    from parzen._classical.normal import Normal as Normal
    from parzen._classical.normal import normal as normal
    from parzen._kde import kde as kde
    from parzen._load import from_record as from_record
    from parzen._load import load as load
    from parzen._plot.api import plot as plot
    from parzen._ratio import DensityRatio as DensityRatio
    from parzen._ratio import density_ratio as density_ratio

# Names load on first use, so that the command's --help does not wait for NumPy.
_HOMES = {
    "ECDF": "_classical.empirical",
    "Grid": "_api.grid",
    "PointMasses": "_api.grid",
    "GroupedGrid": "_api.grid",
    "GroupedKDE": "_api.grouped",
    "Histogram": "_classical.histogram",
    "KDE": "_api.estimate",
    "Kernel": "_api.kernels",
    "bandwidth_curve": "_api.curve",
    "Normal": "_classical.normal",
    "Sketch": "_api.sketch",
    "SpatialKDE": "_api.spatial",
    "ecdf": "_classical.empirical",
    "histogram": "_classical.histogram",
    "kde": "_kde",
    "kernel": "_api.kernels",
    "density_ratio": "_ratio",
    "DensityRatio": "_ratio",
    "load": "_load",
    "from_record": "_load",
    "BandwidthCurve": "_api.curve",
    "normal": "_classical.normal",
    "plot": "_plot.api",
    "progress": "_api.progress",
    "conditional_kde": "_api.conditional",
    "ConditionalKDE": "_api.conditional",
    "Distributions": "_api.distributions",
    "regression": "_api.regression",
    "Regression": "_api.regression",
    "AsymptoticError": "_api.results",
    "Comparison": "_api.results",
    "Confidence": "_api.results",
    "Modes": "_api.results",
    "Ranking": "_api.ranking",
    "Region": "_api.results",
    "asymptotic_error": "_api.asymptotics",
    "compare": "_api.comparison",
}

__version__ = "0.4.0"
__all__ = ["ParzenWarning"]
__all__ += _HOMES


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'parzen' has no attribute {name!r}")
    globals()[name] = value = getattr(importlib.import_module(f"parzen.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted(__all__)


# It goes first, since an upgrade in place can leave the old modules' folders behind.
sys.meta_path.insert(0, RetiredModules(lambda record: __getattr__("from_record")(record)))

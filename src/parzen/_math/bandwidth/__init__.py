"""Choosing a bandwidth from the data."""

from parzen._math.bandwidth.choose import CURVE_RULES, objective_curve, select
from parzen._math.bandwidth.selection import RULES, Selection

__all__ = ["CURVE_RULES", "RULES", "Selection", "objective_curve", "select"]

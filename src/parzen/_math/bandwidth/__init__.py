"""Choosing a bandwidth from the data."""

from parzen._math.bandwidth.choose import RULES, Selection, select

__all__ = ["RULES", "Selection", "select"]

"""Kernel density estimation: exact to a stated tolerance, and fast."""

from parzen._errors import ParzenWarning

__all__ = ["ParzenWarning"]

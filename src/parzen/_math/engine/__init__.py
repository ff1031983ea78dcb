"""Weighted sums of a product of profiles over a sample, to a relative tolerance, by the cheapest route."""

from parzen._math.engine.kernel_sum import KernelSum

__all__ = ["KernelSum"]

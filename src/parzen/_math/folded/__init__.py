"""Sums of kernels that are folded into bounds or wrapped round periods, one column at a time."""

from parzen._math.folded.fold import Fold, Tilt
from parzen._math.folded.sums import FoldedSum

__all__ = ["Fold", "FoldedSum", "Tilt"]

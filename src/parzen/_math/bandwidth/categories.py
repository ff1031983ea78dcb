"""What cross-validation needs to know about the kernels for categories."""

from __future__ import annotations

from typing import Protocol

import numpy as np

from parzen._math.sample import Floats

_COMPLEX_STEP = 1e-40
_UNORDERED = ("aitchison_aitken", "li_racine_unordered")
CATEGORY_KERNELS = (*_UNORDERED, "li_racine_ordered", "wang_van_ryzin")


class Categorical(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def levels(self) -> int: ...


def largest_weight(kernel: Categorical) -> float:
    """The end of the smoothing weight's range; the ordered kernels degenerate at 1 itself."""
    if kernel.name == "aitchison_aitken":
        return 1 - 1 / kernel.levels
    return 1.0 if kernel.name == "li_racine_unordered" else 1 - 1e-6


def log_table(kernel: Categorical, codes: Floats, weight: float, convolved: bool) -> tuple[Floats, Floats]:
    """The log of the kernel, or of its convolution with itself, between all ``codes``; and its slope in ``weight``."""
    distances, w = np.abs(codes[:, None] - codes), complex(weight, _COMPLEX_STEP)
    if kernel.name in _UNORDERED:
        others = kernel.levels - 1
        other = w / max(others, 1) if kernel.name == "aitchison_aitken" else w / (1 + others * w)
        same = 1 - others * other
        if convolved:
            same, other = same**2 + others * other**2, 2 * same * other + (others - 1) * other**2
        logs = np.where(distances == 0, np.log(same), np.log(other))
    else:
        # At distance d > 0 the kernel is height·wᵈ; at zero it is height + extra.
        height, extra = ((1 - w) / (1 + w), 0j) if kernel.name == "li_racine_ordered" else ((1 - w) / 2, (1 - w) / 2)
        at_zero = extra * (distances == 0)
        if convolved:
            factor = height**2 * (distances + (1 + w * w) / (1 - w * w)) + 2 * height * extra + extra * at_zero
        else:
            factor = height + at_zero
        logs = np.log(factor) + distances * np.log(w)
    return logs.real, logs.imag / _COMPLEX_STEP

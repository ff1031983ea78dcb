"""What a picture has no room for: peaks that would flatten all else, and contours that would be confetti."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from parzen._column.rounding import weighted_median
from parzen._sample import Floats

_NEEDLE = 10.0  # A peak so many times as high as the curve is at its median row. A lognormal's is about 2.
_NEEDLE_SHOWN = 4.0  # How much of it is then in view, in the same unit.
_BRIGHTEST = 5.0  # The same for the top of a scale of colours. The peak of a normal surface is 2.
_TOWERING = 5.0  # A peak so many times the typical group's.
_TOWERING_OF_TWO = 15.0  # Neither of two is typical, so it takes more.
_HEADROOM = 1.4  # Over the others' peaks, for a curve that is cut off.
_MOST_PIECES = 8  # Islands and holes within one contour.
_BLURS = (0.004, 0.008, 0.012, 0.016)  # Standard deviations, as shares of the view.


def shown_height(x: Floats, y: Floats) -> float:
    """How much of a density's height to show: all of it, unless a needle would flatten most of its probability."""
    peak = float(y.max(initial=0))
    if len(x) < 2 or not peak:
        return peak
    heights = (y[1:] + y[:-1]) / 2
    typical = weighted_median(heights, heights * np.diff(x))
    return _NEEDLE_SHOWN * typical if peak > _NEEDLE * typical else peak


def ceiling(peaks: Sequence[float]) -> float:
    """The height to show: that of the highest peak, unless a few tower over the rest."""
    ordered = sorted(peak for peak in peaks if peak > 0)
    if not ordered:
        return 0.0
    most = _TOWERING_OF_TWO * ordered[0] if len(ordered) == 2 else _TOWERING * ordered[len(ordered) // 2]
    usual = [peak for peak in ordered if peak <= most]
    return min(ordered[-1], _HEADROOM * usual[-1])


def brightest(densities: Floats, chances: Floats) -> float:
    """The density that gets the last colour. A narrow peak must not leave most of the probability dark."""
    if not densities.size:
        return 0.0
    return min(float(densities.max()), _BRIGHTEST * weighted_median(densities.ravel(), chances.ravel()))


def without_confetti(density: Floats, levels_of: Callable[[Floats], Floats]) -> Floats:
    """The grid itself or, if its contours fall into many pieces, the least of a few blurs that joins them."""
    from scipy import ndimage

    def pieces(grid: Floats) -> int:
        regions = (grid >= level for level in levels_of(grid))
        return max((ndimage.label(region)[1] + ndimage.label(~region)[1] for region in regions), default=0)

    shown = density
    for blur in _BLURS:
        if pieces(shown) <= _MOST_PIECES:
            break
        shown = ndimage.gaussian_filter(density, blur * np.array(density.shape), mode="mirror")
    return shown

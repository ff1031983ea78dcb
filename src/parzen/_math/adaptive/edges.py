"""Images of several columns' rows beyond bounds and round periods."""

from __future__ import annotations

import numpy as np

from parzen._math.sample import Floats

Copy = tuple[Floats, Floats, Floats | float]  # Each row's new value, its distance from the domain, its weight's ratio.

REACH = 3.5  # Standard deviations beyond which an image's kernel adds nothing that matters.
_MOST_IMAGE_VALUES = 1 << 26
_MOST_TILT = 0.7  # The most that the log density is continued upwards.
_HALF_NORMAL_MEAN, _HALF_NORMAL_VARIANCE = np.sqrt(2 / np.pi), 1 - 2 / np.pi


def mirror_ratio(distance: Floats, mean_distance: Floats, count: Floats) -> Floats:
    """The weight of a mirror image, over its original's, that carries the log density's slope through the edge.

    ``count`` and ``mean_distance`` describe the data under a Gaussian window of height 1, centred on the edge beside
    the row. Lengths are in the window's standard deviations. A slope that may be noise counts for less.
    """
    slope = (mean_distance - _HALF_NORMAL_MEAN) / _HALF_NORMAL_VARIANCE
    variance = 1.3 / count  # Of the slope, where the density is flat.
    tilt = -slope * slope**2 / (slope**2 + variance) * distance
    return np.exp(2 * np.where(tilt > 0, _MOST_TILT * np.tanh(tilt / _MOST_TILT), tilt))


def check_room(points: float, rows: int, columns: int) -> None:
    """Refuse too many points, which are the rows and their images."""
    if (points - rows) * columns > max(_MOST_IMAGE_VALUES, 3 * rows * columns):
        raise ValueError(
            f"adaptive=True needs over {_MOST_IMAGE_VALUES:,} image values for this many bounded or periodic columns; "
            "give bounds or periods for fewer columns, or use adaptive=False"
        )


class Images:
    """The rows, and those of their images whose kernels, of (q, n) ``widths``, reach into the domain."""

    def __init__(self, columns: Floats, weights: Floats, widths: Floats) -> None:
        self.centres, self.weights, self.rows = columns, weights, np.arange(len(weights))
        self._widths = widths
        self._outside = np.zeros(len(weights))  # Squared distance from the domain, in widths.

    def add(self, column: int, copies: list[Copy]) -> None:
        """Add copies, moved along one column, of all the centres so far."""
        parts = [(self.centres, self.weights, self.rows, self._outside)]
        for values, distance, ratio in copies:
            outside = self._outside + np.minimum(distance / self._widths[column], REACH)[self.rows] ** 2
            weights = self.weights * np.broadcast_to(ratio, values.shape)[self.rows]
            chosen = np.flatnonzero((outside < REACH**2) & (weights > 0))
            check_room(sum(len(part[1]) for part in parts) + len(chosen), len(values), len(self.centres))
            centres = self.centres[:, chosen]
            centres[column] = values[self.rows[chosen]]
            parts.append((centres, weights[chosen], self.rows[chosen], outside[chosen]))
        self.centres, self.weights, self.rows, self._outside = (np.hstack(field) for field in zip(*parts, strict=True))

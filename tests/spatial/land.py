"""A region with a bay, a lake and an island, and points for it."""

import numpy as np
import shapely

MAINLAND = shapely.Polygon([(0, 0), (10, 0), (10, 7), (6, 4), (4, 8), (0, 6)], [[(2, 2), (3, 4), (4, 2)]])
LAND = MAINLAND | shapely.Polygon([(11, 1), (13, 1), (12, 4)])


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def on_land(count):
    points = np.random.default_rng(0).uniform(0, [13, 8], (3 * count, 2))
    return points[shapely.contains_xy(LAND, points)][:count]

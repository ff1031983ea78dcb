"""How the errors add up to ``rtol``.

Each line gives a source of error its share of a tolerance, and the shares of one method add up to at most 1. A
reduction passes its share ``inner`` on to the sums that it asks for, whose methods divide that in turn. So a density
with bounds at rtol = 1e-6 allows the truncation of the Gauss transform
1e-6 × MIXTURE.sums × IMAGES.inner × GAUSS_TRANSFORM.truncation.
"""

from types import SimpleNamespace as Shares

ROUNDING = 2.0**-54
"""The tolerance that rtol = 0 stands for."""

COARSEST = 1e-3
"""A looser tolerance would save no time."""

FINEST_APPROXIMATION = 1e-10
"""Below this tolerance, rounding would use up the approximate methods' shares, so they do not run."""

# A density with bounds or several components: its sums, the mass that divides them, and their common floor.
MIXTURE = Shares(sums=0.85, mass=1 / 64, floor=0.1)

# A table of such a density. Interpolation magnifies the error at the nodes, relative to the least of them, 22 times.
TABLE = Shares(nodes=1 / 32, magnification=21 / 32, interpolation=1 / 16, rounding=1 / 32)

# Its probabilities, for a full matrix.
ORTHANT = Shares(sums=1 / 2, quadrature=1 / 16)

# Reductions.
IMAGES = Shares(inner=0.85, floor=0.05, left_out=0.1)
WHITENING = Shares(inner=0.9, rounding=0.1)
TAILS = Shares(inner=0.9, far_rows=0.1)
OWN_TERM = Shares(inner=1 / 2, cancellation=1 / 2)

# Methods for any number of columns.
DIRECT = Shares(images=1 / 32)
GRAM = Shares(rounding=1.0)
BLOCKS = Shares(pruning=1 / 2, images=1 / 32, exponential=1 / 8, rescaling=1 / 4)

# Methods for one column.
GAUSS_TRANSFORM = Shares(interpolation=1 / 4, truncation=1 / 8, treecode=1 / 8, distant_cells=1 / 32, rounding=1 / 16)
TREECODE = Shares(pruning=1 / 8)
UPDATING = Shares(rounding=1.0)
LINEAR_BINNING = Shares(interpolation=0.9, rounding=1 / 64)
ALIGNED_CELLS = Shares(interpolation=1 / 2, truncation=1 / 100, rounding=1 / 16)

# Methods for two or three.
GRIDDING = Shares(quadrature=1 / 2, windows=1 / 4, cut_off=0.23, rounding=1 / 64)
SPREADING = Shares(quadrature=1 / 2, windows=1 / 8, truncation=1 / 100, rounding=1 / 16)
CHEBYSHEV = Shares(interpolation=1 / 2, truncation=1 / 100, rounding=1 / 16)

# Radial kernels on a mesh.
CHORDS = Shares(nodes=1 / 4, rounding=1 / 2)
DISC_CONVOLUTION = Shares(interpolation=0.96, nodes=1 / 128)

import os

import numpy as np
import pytest

import parzen._loops.jit  # noqa: F401  Routes depend on whether the loops are loaded; the order of tests must not.

os.environ["MPLBACKEND"] = "Agg"


@pytest.fixture
def rng():
    return np.random.default_rng(0)

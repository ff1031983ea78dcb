"""Past each limit of docs/limits.md the refusal states it, and comes before memory is taken."""

import gc
import json
import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from scipy import stats

import parzen

pytest.importorskip("resource")
import limit_cases


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    threads = dict.fromkeys(["OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"], "1")  # Each has buffers under the cap.
    command, folder = [sys.executable, limit_cases.__file__], tmp_path_factory.mktemp("limits")
    done = subprocess.run(command, cwd=folder, env=os.environ | threads, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_requests_under_a_cap(outcomes):
    """One test, so that parallel runs start one subprocess."""
    refusals = {name: outcomes[name].get("refusal", "") for name in limit_cases.REFUSED}
    assert {name: outcomes[name] for name, text in refusals.items() if limit_cases.REFUSED[name][1] not in text} == {}
    assert {name: outcome["peak"] for name, outcome in outcomes.items() if outcome.get("peak", 0) > 100e6} == {}
    assert ["33,554,432" in text for text in outcomes["endless"]["refusals"]] == [True] * 3

    answers = {name: outcomes[name]["answer"] for name in limit_cases.ANSWERED}
    assert answers == {
        "entropy": pytest.approx(np.log(50) + stats.norm.entropy(scale=1e-12), rel=1e-6),
        "region": pytest.approx(0.9, abs=1e-3),
        "modes of spikes": 50,
        "plot": 1,
        "modes of far whole numbers": [0, 10**12],
        "region of far whole numbers": [0, 10**12],
        "entropy in many columns": pytest.approx(256 * stats.norm.entropy(), abs=0.2),
    }


@pytest.mark.parametrize("covariance", ["diagonal", "full"])
def test_a_fit_takes_two_copies_of_the_data(covariance, rng):
    data = rng.standard_t(2, (300_000, 20))
    parzen.kde(data[:40_000], covariance=covariance)  # Imports are not counted.
    gc.disable()  # Nor may a copy wait in a cycle.
    tracemalloc.start()
    try:
        parzen.kde(data, covariance=covariance)
        assert tracemalloc.get_traced_memory()[1] < 2.9 * data.nbytes
    finally:
        tracemalloc.stop()
        gc.enable()


@pytest.mark.parametrize("outlier", [1e8, 1e100])
@pytest.mark.parametrize(("rows", "columns"), [(3, 2), (4, 2), (4, 3), (8, 2), (200, 3)])
def test_an_outlier_among_few_rows_is_not_collinearity(rows, columns, outlier, rng):
    data = np.r_[rng.normal(size=(rows, columns)), np.full((1, columns), outlier)]
    f = parzen.kde(data, covariance="full")
    assert np.isfinite(f.logpdf(data)).all()
    data[:, 1] = 2 * data[:, 0]
    with pytest.raises(ValueError, match="collinear"):
        parzen.kde(data, covariance="full")

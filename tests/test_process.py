"""Behaviour that only a process of its own can show: imports, forks, signals, memory and read-only installs."""

import os
import shutil
import signal
import subprocess
import sys
import textwrap
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import parzen

PREAMBLE = "import sys, numpy as np, parzen\nrng = np.random.default_rng(0)\n"


def run(code, **environment):
    command = [sys.executable, "-c", PREAMBLE + textwrap.dedent(code)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200, env=os.environ | environment)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_small_problems_load_no_compiler_and_no_scipy():
    assert run("""
        for columns in (1, 2):
            data = rng.normal(size=(2000, columns))
            f = parzen.kde(data)
            f.pdf(data), f.logpdf(data), f.grid(256), f.sample(10), f.loo_logpdf()
        print("numba" in sys.modules, "scipy" in sys.modules)
        f.summary(), f.cdf(data[:100])
        print("numba" in sys.modules)
    """) == ["False", "False", "False"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_gets_the_same_answers():
    assert run("""
        import multiprocessing
        data = rng.normal(size=1_100_000)
        def total(_):
            return parzen.kde(data, 0.1).pdf(data).sum()
        expected = total(0)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map(total, range(2)) == [expected] * 2)
    """) == ["True"]


@pytest.mark.parametrize("dimension", [1, 2, 5])
def test_concurrent_callers_get_the_serial_answers(dimension):
    data = np.random.default_rng(0).normal(size=(60_000, dimension))
    queries = [data[i : i + (20_000 if dimension < 5 else 300)] * (1 + i / 4) for i in range(6)]
    with ThreadPoolExecutor(6) as pool:
        together = list(pool.map(parzen.kde(data, 0.2).pdf, queries))
    np.testing.assert_array_equal(together, [parzen.kde(data, 0.2).pdf(points) for points in queries])


def test_an_install_with_nowhere_to_cache(tmp_path):
    """A file stands where each cache folder would go, which stops even root."""
    shutil.copytree(Path(parzen.__file__).parent, tmp_path / "parzen", ignore=shutil.ignore_patterns("__pycache__"))
    blocker = tmp_path / "parzen" / "_loops" / "__pycache__"
    blocker.touch()
    places = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocker))
    code = "print(parzen.__file__, parzen.kde(rng.normal(size=10**5), 0.1).grid().density.max().round(1))"
    assert run(code, PYTHONPATH=str(tmp_path), **places) == [str(tmp_path / "parzen" / "__init__.py"), "0.4"]
    assert not list(tmp_path.rglob("*.nbi"))


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGINT")
def test_ctrl_c_stops_a_long_evaluation():
    code = PREAMBLE + textwrap.dedent("""
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        data = rng.normal(size=(1_000_000, 12))
        f = parzen.kde(data, 1.0)
        f.pdf(data[:10])
        def report(done, total):
            if total > 1000 and done < 3:
                print("working", flush=True)
        with parzen.progress(report):
            f.pdf(data)  # Many minutes of work.
    """)
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        try:
            assert child.stdout.readline() == b"working\n"
            time.sleep(0.2)
            child.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in child.communicate(timeout=20)[1]
        finally:
            child.kill()


def test_progress_runs_to_the_end():
    data, seen = np.random.default_rng(0).normal(size=(40_000, 5)), []
    f = parzen.kde(data, 0.5)
    with parzen.progress(lambda done, total: seen.append((done, total))):
        f.pdf(data[:2000])
    assert any(0 < done < total for done, total in seen)
    assert seen[-1][0] == seen[-1][1]


@pytest.mark.parametrize(
    ("dimension", "kernel"), [(1, "gaussian"), (1, "epanechnikov"), (2, "gaussian"), (3, "gaussian")]
)
def test_memory_is_twice_the_data_and_200_megabytes(dimension, kernel):
    data = np.random.default_rng(0).normal(size=(12_000_000 // dimension**2, dimension))
    parzen.kde(data[:40_000], 0.1, kernel=kernel).pdf(data[:40_000] * 3)  # Load the loops first.
    tracemalloc.start()
    f = parzen.kde(data, "scott", kernel=kernel)
    f.grid(128 * 8 // dimension**2), f.logpdf(data[:50_000] * 1.5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * data.nbytes + 200e6

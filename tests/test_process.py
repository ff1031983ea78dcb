"""Behaviour that only a process of its own can show: imports, forks, shutdown, signals, limits, memory and caches."""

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
from parzen._threads import cpu_quotas, run_tasks

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

PREAMBLE = "import sys, numpy as np, parzen\nrng = np.random.default_rng(0)\n"


def run(*parts, **environment):
    command = [sys.executable, "-c", PREAMBLE + "\n".join(map(textwrap.dedent, parts))]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200, env=os.environ | environment)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_small_problems_load_no_compiler_and_no_scipy():
    assert run("""
        for columns, adaptive in ((1, None), (1, False), (2, False)):
            data = rng.normal(size=(2000, columns))
            f = parzen.kde(data, adaptive=adaptive)
            f.pdf(data), f.logpdf(data), f.grid(256), f.sample(10), f.loo_logpdf()
        print("numba" in sys.modules, "scipy" in sys.modules)
        f.summary(), f.cdf(data[:100])
        print("numba" in sys.modules)
    """) == ["False", "False", "False"]


@needs_fork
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


FORKING = """
    import os, signal, threading, time, warnings
    warnings.simplefilter("ignore", DeprecationWarning)  # Of forking with threads.

    def status_of_child(work):
        if (child := os.fork()) == 0:
            signal.alarm(100)
            try:
                work()
                os._exit(0)
            finally:
                os._exit(1)
        return os.waitpid(child, 0)[1]
"""


@needs_fork
def test_a_fork_while_another_thread_evaluates():
    code = """
        data = rng.normal(size=(300, 2))
        def work():
            f = parzen.kde(data, covariance="full")
            f.pdf(data), f.marginal(0).ppf(0.3)
        def forever():
            while True:
                work()
        work()
        threading.Thread(target=forever, daemon=True).start()
        print(any(time.sleep(0.003) or status_of_child(work) for _ in range(25)))
    """
    assert run(FORKING, code) == ["False"]


@needs_fork
@pytest.mark.parametrize("module", ["parzen._kde", "numba", "numba.np.linalg"])
def test_a_fork_while_another_thread_imports_or_compiles(module, tmp_path):
    """The last module is loaded by the compiler, for a loop that the cache lacks."""
    code = f"""
        data = rng.normal(size=10**5)
        def work():
            assert abs(parzen.kde(data, 0.1).grid().density.max() - 0.4) < 0.02
        thread = threading.Thread(target=work)
        thread.start()
        while {module!r} not in sys.modules and thread.is_alive():
            time.sleep(0.001)
        print(thread.is_alive(), status_of_child(work))
    """
    cache = {"NUMBA_CACHE_DIR": str(tmp_path)} if module.endswith("linalg") else {}
    assert run(FORKING, code, **cache) == ["True", "0"]


@needs_fork
def test_a_fork_while_another_thread_updates_a_sketch():
    code = """
        sketch, has_begun, may_end = parzen.Sketch(), threading.Event(), threading.Event()
        sketch.update([1.0, 2.0])
        def slow_batch():
            has_begun.set()
            may_end.wait()
            yield 3.0
        threading.Thread(target=sketch.update, args=[slow_batch()]).start()
        has_begun.wait()
        print(status_of_child(lambda: print(sketch.kde(1.0).n, flush=True)))
        may_end.set()
    """
    assert run(FORKING, code) == ["2", "0"]


@pytest.mark.parametrize(
    "start",
    [
        "atexit.register(work)",
        "work(quiet=True); atexit.register(work)",
        "threading.Thread(target=lambda: (threading.main_thread().join(), work())).start()",
    ],
)
def test_a_fit_after_the_main_thread_has_ended(start):
    code = """
        import atexit, threading
        def work(quiet=False):
            f = parzen.kde(rng.normal(size=3_000_000), "sj")
            answers = f.pdf(0.0), parzen.kde(rng.normal(size=(200, 2)), "lscv").cdf([9, 9]), f.hdr(0.5).mass
            quiet or print(*np.round(answers, 1))
    """
    assert run(code, start) == ["0.4", "1.0", "0.5"]


def test_work_is_done_where_no_thread_can_start():
    assert run("""
        import threading
        def refuse(thread):
            raise RuntimeError("can't start new thread")
        threading.Thread.start = refuse
        print(parzen.kde(rng.normal(size=3_000_000), 0.1).pdf(0.0).round(1))
    """) == ["0.4"]


def test_an_error_in_any_thread_reaches_the_caller():
    for failing in range(8):
        with pytest.raises(ZeroDivisionError):
            run_tasks(lambda index, failing=failing: time.sleep(0.001) or 1 / (index - failing), 8, 2)


@pytest.mark.parametrize(
    ("limits", "workers", "threads"),
    [
        ({}, None, 8),
        ({"OMP_NUM_THREADS": "1"}, None, 1),
        ({"OMP_NUM_THREADS": "3,2"}, None, 3),
        ({"NUMBA_NUM_THREADS": "2", "OMP_NUM_THREADS": "5"}, None, 2),
        ({"PYTHON_CPU_COUNT": "4", "OMP_NUM_THREADS": "many"}, None, 4),
        ({"OMP_NUM_THREADS": "1"}, 6, 6),
    ],
)
def test_limits_on_cores_hold_unless_workers_is_given(limits, workers, threads):
    code = f"""
        import os, threading, parzen._threads
        os.sched_getaffinity = lambda _: range(8)
        parzen._threads.cpu_quotas = tuple
        parzen.kde(rng.normal(size=3_000_000), 0.1, workers={workers}).pdf(rng.normal(size=3_000_000))
        print(threading.active_count())
    """
    no_limits = {"OMP_NUM_THREADS": "8", "NUMBA_NUM_THREADS": "8", "PYTHON_CPU_COUNT": "default"}
    assert run(code, **no_limits | limits) == [str(threads)]


@pytest.mark.parametrize(
    ("membership", "files", "quotas"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, (2,)),
        ("0::/", {"cpu.max": "max 100000"}, ()),
        ("0::/pod/job", {"pod/job/cpu.max": "max 100000", "pod/cpu.max": "50000 100000"}, (1,)),
        ("3:cpuset:/\n1:cpu:/docker/1f", {"cpu/cpu.cfs_quota_us": "300000", "cpu/cpu.cfs_period_us": "100000"}, (3,)),
        ("1:cpu,cpuacct:/", {"cpu,cpuacct/cpu.cfs_quota_us": "-1", "cpu,cpuacct/cpu.cfs_period_us": "100000"}, ()),
    ],
)
def test_a_containers_quota_is_read(membership, files, quotas, tmp_path):
    texts = {f"sys/fs/cgroup/{name}": text for name, text in files.items()} | {"proc/self/cgroup": membership}
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cpu_quotas(str(tmp_path)) == quotas


def test_a_containers_quota_holds():
    assert run("""
        import threading, parzen._threads
        parzen._threads.cpu_quotas = lambda: (1,)
        parzen.kde(rng.normal(size=3_000_000), 0.1).pdf(0.0)
        print(threading.active_count())
    """) == ["1"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
@pytest.mark.parametrize(("before", "mode"), [(None, 0o644), (0o600, 0o600)])
def test_a_killed_save_leaves_the_old_file_and_a_plain_sibling(before, mode, tmp_path):
    target = tmp_path / "f.parzen"
    if before:
        target.write_bytes(b"old")
        target.chmod(before)
    code = f"""
        import os
        os.umask(0o022)
        os.fsync = lambda _: os._exit(0)
        parzen.kde([1.0, 2.0], 1.0).save({str(target)!r})
    """
    run(code)
    (draft,) = set(tmp_path.iterdir()) - {target}
    assert draft.is_file() and draft.stat().st_mode & 0o777 == mode
    assert target.read_bytes() == b"old" if before else not target.exists()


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


USING_LOOPS = """
    data = rng.normal(size=10**5)
    grid = parzen.kde(data, 0.1).grid(256)
    exact = [np.exp(-50 * (x - data) ** 2).mean() / np.sqrt(0.02 * np.pi) for x in grid.axes[0][::16]]
    print("numba" in sys.modules, np.allclose(grid.density[::16], exact, rtol=0, atol=1e-6))
"""


def test_a_damaged_cache_is_mended_and_one_that_cannot_be_written_is_passed_by(tmp_path):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path)}
    assert run(USING_LOOPS, **cache) == ["True", "True"]
    indexes = sorted(tmp_path.rglob("*.nbi"))
    assert indexes
    for path in tmp_path.rglob("*.nbc"):
        path.write_bytes(path.read_bytes()[:100])
    indexes[0].write_bytes(b"")
    assert run(USING_LOOPS, **cache) == ["True", "True"]
    assert min(path.stat().st_size for path in tmp_path.rglob("*.nb?")) > 100
    for path in indexes:  # A folder in a file's place stops even root.
        path.unlink()
        path.mkdir()
    assert run(USING_LOOPS, **cache) == ["True", "True"]


def test_loops_are_compiled_although_numba_is_disabled_and_the_users_own_are_not(tmp_path):
    code = "import numba; print(type(numba.njit(lambda: 0)).__name__)"
    assert run(USING_LOOPS, code, NUMBA_DISABLE_JIT="1", NUMBA_CACHE_DIR=str(tmp_path)) == ["True", "True", "function"]


@pytest.mark.parametrize("part", ["caching.FunctionCache", "caching.Cache._load_overload"])
def test_a_private_part_of_numba_may_be_missing(part):
    assert run(f"import numba.core.ccallback; del numba.core.{part}", USING_LOOPS) == ["True", "True"]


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

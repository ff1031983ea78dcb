"""Running numbered tasks on the cores that are ours, with Ctrl-C and progress.

Tasks release the GIL (NumPy, or ``nogil`` loops). Numba's own ``parallel=True`` does not survive a fork or concurrent
callers, and ``concurrent.futures`` refuses work once the main thread has ended, so the helper threads are our own.
"""

from __future__ import annotations

import functools
import math
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, TypeVar

T = TypeVar("T")

progress_listener: ContextVar[Callable[[int, int], object] | None] = ContextVar("progress_listener", default=None)


_LIMIT_VARIABLES = ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS", "PYTHON_CPU_COUNT")

if TYPE_CHECKING or sys.version_info >= (3, 12):
    from functools import cached_property as cached_property
else:

    class cached_property(functools.cached_property):
        """Without the lock of Python 3.11, which all instances share, and which a forked child can find held."""

        def __get__(self, instance, owner=None):
            return self if instance is None else vars(instance).setdefault(self.attrname, self.func(instance))


def thread_count(workers: int | None) -> int:
    """How many threads to use: ``workers``, or else the least limit that the environment sets. At most one a core."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if workers is not None:
        return min(workers, cores)
    # OpenMP takes a list, with a number for each level of nesting.
    settings = [os.environ.get(name, "").partition(",")[0].strip() for name in _LIMIT_VARIABLES]
    limits = [int(text) for text in settings if text.isdecimal() and int(text) > 0]
    return min([cores, *limits, *cpu_quotas()])


@functools.cache
def cpu_quotas(root: str = "/") -> tuple[int, ...]:
    """The whole cores allowed by each Linux control group that holds this process, in cgroups of either version."""
    try:
        memberships = Path(root, "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return ()
    quotas = []
    for membership in memberships:
        _, controllers, group = membership.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        for level in (Path(group), *Path(group).parents):
            folder = Path(root, "sys/fs/cgroup", controllers, *level.parts[1:])
            with suppress(OSError, ValueError):  # A container sees only its own level, and "max" is no limit.
                quota, period = map(int, " ".join((folder / name).read_text() for name in files).split())
                if quota > 0:
                    quotas.append(math.ceil(quota / period))
    return tuple(quotas)


class _Helpers:
    """Threads that wait for jobs. They are daemons, so they neither delay the exit nor end before ``atexit``."""

    def __init__(self) -> None:
        self.jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._started = 0

    def start(self, wanted: int) -> int:
        """Have this many running, and return how many of them there are: the system may refuse a thread."""
        with suppress(RuntimeError):
            while self._started < wanted and not sys.is_finalizing():
                threading.Thread(target=self._serve, name="parzen", daemon=True).start()
                self._started += 1
        return min(wanted, self._started)

    def _serve(self) -> None:
        while True:
            self.jobs.get()()


_helpers = functools.cache(_Helpers)

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_helpers.cache_clear)  # The child has none of the threads.


def run_tasks(task: Callable[[int], T], count: int, workers: int | None) -> list[T]:
    """Return ``[task(0), ..., task(count - 1)]``, computed by up to ``thread_count(workers)`` threads.

    The calling thread takes tasks too, so it sees Ctrl-C and reports progress between them: keep each one short.
    """
    listener = progress_listener.get()
    if count == 1 and listener is None:
        return [task(0)]
    results: list[Any] = [None] * count
    waiting = iter(range(count))
    errors: list[BaseException] = []

    def work(report: Callable[[int, int], object] | None) -> None:
        try:
            for index in waiting:
                if report:
                    report(index, count)
                results[index] = task(index)
        except BaseException as error:
            errors.append(error)
            for _ in waiting:  # After an error or Ctrl-C, leave nothing for the other threads.
                pass

    def help_out(busy: threading.Lock) -> None:
        with busy:
            work(None)

    helpers = _helpers()
    locks = [threading.Lock() for _ in range(helpers.start(min(thread_count(workers), count) - 1))]
    for busy in locks:
        helpers.jobs.put(functools.partial(help_out, busy))
    work(listener)
    for busy in locks:
        with busy:  # A helper that has not begun by now will find no task left.
            pass
    if errors:
        raise errors[0]
    if listener:
        listener(count, count)
    return results


def run_quietly(task: Callable[[int], T], count: int, workers: int | None) -> list[T]:
    """As ``run_tasks``, for a step of a longer job: neither the tasks nor their own tasks report progress."""
    quiet = progress_listener.set(None)
    try:
        return run_tasks(task, count, workers)
    finally:
        progress_listener.reset(quiet)


def run_ranges(task: Callable[[int, int], T], size: int, step: int, workers: int | None) -> list[T]:
    """Return ``task(start, stop)`` for even ranges of at most ``step`` that cover ``range(size)``.

    The ranges do not depend on ``workers``, so neither do sums over them.
    """
    if size <= step and progress_listener.get() is None:
        return [task(0, size)]
    count = max(1, -(-size // max(1, step)))
    return run_tasks(lambda index: task(size * index // count, size * (index + 1) // count), count, workers)


def run_rounds(task: Callable[[int, int, int], None], size: int, step: int, lanes: int, workers: int | None) -> None:
    """Call ``task(lane, start, stop)`` over ``range(size)``, such that no lane is in two threads at once."""
    rounds = -(-size // (max(1, step) * lanes))
    listener = progress_listener.get()
    for turn in range(rounds):
        edges = [size * (turn * lanes + lane) // (rounds * lanes) for lane in range(lanes + 1)]
        run_quietly(lambda lane, edges=edges: task(lane, edges[lane], edges[lane + 1]), lanes, workers)  # type: ignore[misc]
        if listener:
            listener(turn + 1, rounds)

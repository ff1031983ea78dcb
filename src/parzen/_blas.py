"""Keeping BLAS to one thread, for work that is made of many small products.

NumPy and SciPy each bring a pool of threads that spin while they wait. Calls to both in turn then take twice as long
as in one thread, and twenty times as long on a busy machine.
"""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any


class _Limit:
    """The setting belongs to the whole process, so the first caller in makes it and the last one out undoes it."""

    def __init__(self) -> None:
        self.original: Any = None
        self.forget_callers()

    def forget_callers(self) -> None:
        self.lock = threading.Lock()
        self.callers = 0


_limit = _Limit()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_limit.forget_callers)


@cache
def _libraries(has_scipy: bool) -> Any:
    """Those that are loaded. Finding them is slow, so it is done again only when SciPy has brought its own."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    with _limit.lock:
        if not _limit.callers:
            _limit.original = _libraries("scipy.linalg" in sys.modules).limit(limits=1)
        _limit.callers += 1
    try:
        yield
    finally:
        with _limit.lock:
            _limit.callers -= 1
            if not _limit.callers:
                _limit.original.restore_original_limits()

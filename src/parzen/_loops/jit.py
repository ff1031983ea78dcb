"""The two decorators that compile every loop."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import njit

# Without the reference-counting runtime, passing arrays is free and compiling is quicker; loops cannot allocate.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True, "_nrt": False}

# Numba's cache watches only a function's own file, so the name under which it is stored covers the whole folder.
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_VERSION = hashlib.sha256(_SOURCES).hexdigest()[:10]


def loop(function: Callable[..., Any]) -> Any:
    """Compile on first call, release the GIL, and cache on disk if anywhere is writable."""
    function.__qualname__ += f"_{_VERSION}"
    try:
        return njit(cache=True, nogil=True, **_OPTIONS)(function)
    except RuntimeError:
        return njit(nogil=True, **_OPTIONS)(function)


def inline(function: Callable[..., Any]) -> Any:
    """Compile a helper that only loops call."""
    return njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)

"""The two decorators that compile every loop."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache

# Without the reference-counting runtime, passing arrays is free and compiling is quicker; loops cannot allocate.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True, "_nrt": False}

# Numba's cache watches only a function's own file, so the name under which it is stored covers the whole folder.
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_VERSION = hashlib.sha256(_SOURCES).hexdigest()[:10]


class _QuickCache(FunctionCache):
    """Loads a loop without first importing all of Numba's compiler, which takes longer than importing Numba."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def loop(function: Callable[..., Any]) -> Any:
    """Compile on first call, release the GIL, and cache on disk if anywhere is writable."""
    function.__qualname__ += f"_{_VERSION}"
    compiled: Any = njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):
        compiled._cache = _QuickCache(function)
    return compiled


def inline(function: Callable[..., Any]) -> Any:
    """Compile a helper that only loops call."""
    options: dict[str, Any] = {**_OPTIONS, "forceinline": True, "no_cpython_wrapper": True}
    return njit(**options)(function)

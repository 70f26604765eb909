"""Decorators that compile functions with numba."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba


def compile_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on the first call: serial, without the GIL, and cached on disk where possible."""
    options = {"nogil": True, "error_model": "numpy"}
    # Raised when no cache directory is writable, as in a read-only installation.
    with suppress(RuntimeError, OSError):
        cached = numba.njit(cache=True, **options)(function)
        # For a zipped package, numba picks a directory without testing it, and would fail later.
        if numba.config.DISABLE_JIT or _is_writable(cached.stats.cache_path):
            return cached
    return numba.njit(**options)(function)


def _is_writable(directory: str) -> bool:
    os.makedirs(directory, exist_ok=True)
    return os.access(directory, os.W_OK)


def compile_inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Inline `function` into kernels. Python can still call it, on scalars or arrays."""
    return numba.extending.register_jitable(error_model="numpy", forceinline=True)(function)

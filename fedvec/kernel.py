"""The one way in which fedvec compiles a function with Numba."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGES = ("world", "market", "groups", "methods")
_SOURCES = sorted(path for name in _PACKAGES for path in Path(__file__).with_name(name).rglob("*.py"))
_STAMP = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).digest()


def kernel(function: Function) -> Function:
    """Compile on first use, and keep the machine code on disk until any kernel's source changes.

    Numba alone watches only the function's own file, so a caller would keep an edited callee's old code.
    """
    compiled: Any = numba.njit(cache=True, error_model="numpy")(function)
    if not numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        index = compiled._cache._cache_file
        index._source_stamp = (index._source_stamp, _STAMP)
    return cast(Function, compiled)

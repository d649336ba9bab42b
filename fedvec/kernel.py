"""How fedvec compiles a function with Numba."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGES = ("world", "market", "groups", "methods")
"""Where kernels live. One calls only kernels of its own package and of those before it."""


def kernel(function: Function) -> Function:
    """Compile on first use, and keep the machine code on disk until a source that it may call changes.

    Numba alone watches only the function's own file, so a caller would keep an edited callee's old code.
    """
    return _compile(function, _nrt=True)


def in_place_kernel(function: Function) -> Function:
    """A kernel that neither makes nor returns an array, and copies no slice to another.

    It keeps no reference counts, which cost two atomic operations for each array in each call.
    """
    return _compile(function, _nrt=False, forceinline=True)


def summing_kernel(function: Function) -> Function:
    """An in-place kernel that may add up in any order, and so a vector at a time."""
    return _compile(function, _nrt=False, fastmath={"reassoc", "contract"})


def _compile(function: Function, **options: Any) -> Function:
    options |= {"cache": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    compiled: Any = numba.njit(**options)(function)
    if not numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        package = function.__module__.removeprefix("fedvec.").partition(".")[0]
        callable_from = _PACKAGES[: _PACKAGES.index(package) + 1] if package in _PACKAGES else _PACKAGES
        index = compiled._cache._cache_file
        index._source_stamp = (index._source_stamp, _stamp(callable_from))
    return cast(Function, compiled)


@cache
def _stamp(packages: tuple[str, ...]) -> bytes:
    here = Path(__file__)
    sources = sorted(path for name in packages for path in here.with_name(name).rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in [here, *sources])).digest()

"""How kernels are compiled. Importing this loads Numba, so only large jobs do."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function) -> _Function:
    """Compile on first use, free of the GIL, and keep the result on disk where possible."""
    return _compiled(function, fastmath={"contract"})


def exact_kernel(function: _Function) -> _Function:
    """A kernel that rounds each operation as NumPy does, so that the two agree to the last bit."""
    return _compiled(function)


def _compiled(function: _Function, **options: Any) -> _Function:
    options |= {"nogil": True, "error_model": "numpy"}
    try:
        return cast(_Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # no writable folder for the cache
        return cast(_Function, numba.njit(**options)(function))

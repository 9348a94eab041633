"""How kernels are compiled. Importing this loads Numba, so only large jobs do."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function) -> _Function:
    """Compile on first use, free of the GIL, and keep the result on disk where possible."""
    return _compiled(function, fastmath={"contract"})


def exact_kernel(function: _Function) -> _Function:
    """A kernel that rounds each operation as NumPy does, so that the two agree to the last bit."""
    return _compiled(function)


def _compiled(function: _Function, **options: Any) -> _Function:
    compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
    with suppress(RuntimeError, OSError):  # no writable folder for the cache
        compiled._cache = _Cache(function)
    return cast(_Function, compiled)


@cache
def _source_digest() -> str:
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parents[2].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


class _Cache(FunctionCache):  # type: ignore[misc]
    """Numba's own looks only at a kernel's file, though constants from others are compiled in.

    A cache only saves time, so one that cannot be read or written is no failure.
    """

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return super()._index_key(signature, codegen), _source_digest()

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(Exception):
            super().save_overload(signature, result)

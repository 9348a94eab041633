"""Compiled loops. Importing one loads Numba, so only large jobs do."""

import os


def may_compile() -> bool:
    """Some kernels use operations that plain Python lacks, so without the compiler NumPy serves."""
    return os.environ.get("NUMBA_DISABLE_JIT", "0").strip() in ("0", "")

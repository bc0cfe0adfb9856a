"""The one way in which numba kernels are declared."""

from typing import Any

from numba import njit


def kernel(**options: Any) -> Any:
    """Compile a function when it is first called, without Python's lock, and cache the result on disk."""
    return njit(cache=True, nogil=True, **options)

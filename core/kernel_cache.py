"""Compiling a kernel, with a cache on disk that is never stale and never needed.

numba renews a cached kernel only when the kernel's own file changes, but its machine code also holds the
kernels that it calls and the constants that it reads. So the cache's key here covers those too.
"""

import hashlib
import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import Enum
from functools import cache
from numbers import Number
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba import njit
from numba.core.caching import FunctionCache, NullCache

from dirinet.core.errors import notify


def cached_dispatcher(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    # Unless it is set, a kernel takes `fastmath` from its first caller, such as PyTensor, and is cached so.
    compiled = njit(nogil=True, **{"fastmath": False} | options)(function)
    try:
        compiled._cache = _Cache(function)
    except RuntimeError:  # numba found no folder that it can write to
        compiled._cache = _NoCache()
    return compiled


@cache
def fingerprint(function: Any) -> str:
    """A hash of a function and of all that it reaches in its own package, the same in every process."""
    facts = _facts(function, function.__module__.partition(".")[0], set())
    return hashlib.sha256(repr(list(facts)).encode()).hexdigest()


def _facts(value: Any, package: str, seen: set[Any]) -> Iterator[object]:
    """What the compiler takes from `value`. Other packages' functions and classes count as fixed."""
    if isinstance(value, Number | str | bytes | Enum | np.generic | None):
        yield repr(value)
    elif isinstance(value, np.ndarray):
        yield value.dtype.str, value.shape, value.tobytes()
    elif isinstance(value, tuple | frozenset):
        for item in value if isinstance(value, tuple) else sorted(value, key=repr):
            yield from _facts(item, package, seen)
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_names
        yield from _facts(value.co_consts, package, seen)
    elif callable(value) and getattr(value, "__module__", "").partition(".")[0] == package:
        yield getattr(value, "options", None)
        if (plain := inspect.unwrap(value)) not in seen:
            seen.add(plain)
            yield _file_hash(inspect.getfile(plain))
            if isinstance(plain, FunctionType):
                yield from _facts((plain.__code__, plain.__defaults__, *_used_by(plain)), package, seen)


def _used_by(function: FunctionType) -> Iterator[object]:
    """The variables of its closure, the globals that it names, and such attributes of modules among them."""
    yield from (cell.cell_contents for cell in function.__closure__ or ())
    names = sorted(_names_in(function.__code__))
    for value in map(function.__globals__.get, names):
        yield from map(vars(value).get, names) if isinstance(value, ModuleType) else [value]


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)


@cache
def _file_hash(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


class _Cache(FunctionCache):
    def _index_key(self, sig: Any, codegen: Any) -> tuple[Any, ...]:
        return *super()._index_key(sig, codegen), fingerprint(self._py_func)

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except OSError:
            with suppress(OSError):  # the index is written first, and may now point to older code
                Path(self._cache_file._index_path).unlink()
            _notice_of_no_cache()


class _NoCache(NullCache):
    def save_overload(self, sig: Any, data: Any) -> None:
        _notice_of_no_cache()


@cache
def _notice_of_no_cache() -> None:
    notify(
        "Compiled code cannot be saved, so each run compiles it again. For a quicker start, set "
        "NUMBA_CACHE_DIR to a folder that you can write to."
    )

"""The one way in which numba kernels are declared.

Loading numba takes half a second, and compiling takes many. So neither happens before a kernel needs it, and
a kernel that can say how much work a call is runs as plain Python, until a process has done enough of that.
"""

import atexit
import os
import shlex
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import cache, update_wrapper
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

type Work = Callable[..., float]
"""From a kernel's arguments, about how many statements it will run."""

_interpreting = ContextVar("interpreting", default=False)
_declaring = threading.Lock()
_holding_blas = threading.Lock()


def kernel(work: Work | None = None, **options: Any) -> Any:
    """Compile a function when it is first needed, without Python's lock, and cache the result on disk."""
    return lambda function: Kernel(function, work, options)


def inner_kernel(**options: Any) -> Any:
    """One that only other kernels call, and that makes no arrays.

    It needs no entry from Python and counts no references, so it compiles sooner and its loops run faster.
    """
    return kernel(no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False, **options)


class Kernel:
    """Stands for numba's dispatcher, in Python and within other kernels."""

    allowance = 1e6
    """The work that may still be interpreted. In all it takes less time than loading numba."""

    def __init__(self, function: Callable[..., Any], work: Work | None, options: dict[str, Any]) -> None:
        update_wrapper(self, function)
        self.py_func = function
        self._work = work
        self.options = options
        self._dispatcher: Any = None

    @property
    def dispatcher(self) -> Any:
        if self._dispatcher is None:
            from dirinet.core.kernel_cache import cached_dispatcher

            with _declaring:
                self._dispatcher = self._dispatcher or cached_dispatcher(self.py_func, self.options)
        return self._dispatcher

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        if _interpreting.get():
            return self.py_func(*arguments, **named)
        if self._dispatcher is None and self._work and (work := self._work(*arguments)) < Kernel.allowance:
            Kernel.allowance -= work
            with _interpreted():
                return self.py_func(*arguments, **named)
        return self.dispatcher(*arguments, **named)

    def __getattr__(self, name: str) -> Any:
        """What numba reads from a function that a kernel calls, such as `_numba_type_`."""
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.dispatcher, name)

    def __reduce__(self) -> str:
        return self.py_func.__qualname__


@contextmanager
def _interpreted() -> Iterator[None]:
    """As in compiled code, integers wrap round in silence."""
    token = _interpreting.set(True)
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        _interpreting.reset(token)


@contextmanager
def unthreaded_products() -> Iterator[None]:
    """A fit makes thousands of thin matrix products, in which BLAS's threads mostly wait for one another.
    On a busy machine that takes ten times as long. The setting is the process's, so it has one holder."""
    with ExitStack() as stack:
        if _holding_blas.acquire(blocking=False):
            stack.callback(_holding_blas.release)
            stack.enter_context(_thread_pools().limit(limits=1, user_api="blas"))
        yield


_thread_pools = cache(ThreadpoolController)


def _give_pytensor_a_folder() -> None:
    """PyTensor cannot be imported without a folder to compile in, which by default is in the home folder."""
    home = os.path.expanduser("~")
    flags = os.environ.get("PYTENSOR_FLAGS", "")
    usual = next(filter(os.path.exists, [os.path.join(home, ".pytensor")]), home)
    has_settings = "compiledir" in flags or os.path.exists(
        os.environ.get("PYTENSORRC", f"{home}/.pytensorrc")
    )
    if has_settings or (os.path.isdir(usual) and os.access(usual, os.W_OK)):
        return
    if not (folder := os.environ.get("NUMBA_CACHE_DIR")):
        folder = tempfile.mkdtemp(prefix="dirinet-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
    os.environ["PYTENSOR_FLAGS"] = f"{flags},base_compiledir={shlex.quote(folder)}".lstrip(",")


with suppress(OSError):  # with no temporary folder either, all but PyMC still runs
    _give_pytensor_a_folder()

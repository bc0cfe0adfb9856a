"""How long work tells its caller where it is, and is cut short. The mathematics never prints."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

type Listener = Callable[[str, float, float | None], None]

_listener: ContextVar[Listener | None] = ContextVar("dirinet_progress", default=None)
_is_late: ContextVar[Callable[[], bool] | None] = ContextVar("dirinet_is_late", default=None)


class _LateError(Exception):
    pass


def report_progress(task: str, done: float, total: float | None = None) -> None:
    """Say that `done` of `total` units of `task` are finished. Costs nothing when nobody listens."""
    if listener := _listener.get():
        listener(task, done, total)


def current_listener() -> Listener | None:
    return _listener.get()


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Send progress to `listener(task, done, total)` inside a `with` block."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def checkpoint() -> None:
    """A place where work can be abandoned. Loops over every node of a network have one."""
    if (is_late := _is_late.get()) and is_late():
        raise _LateError


@contextmanager
def until(is_late: Callable[[], bool]) -> Iterator[None]:
    """The rest of a `with` block is skipped from the first `checkpoint` at which it is late."""
    token = _is_late.set(is_late)
    try:
        with suppress(_LateError):
            yield
    finally:
        _is_late.reset(token)

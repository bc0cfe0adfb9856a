"""Files are written whole or not at all."""

import os
import shutil
import signal
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from dirinet.core.errors import DirinetError

type PathLike = str | os.PathLike[str]

_ENDING_SIGNALS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]


def checked_path(path: Any) -> Path:
    """A user's argument as a path that the system can take, with "~" expanded."""
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise DirinetError(f"This needs the path of a file, not {path!r:.80}.")
    return Path(os.path.expanduser(path))


def writable_target(path: PathLike) -> Path:
    """The file that `path` leads to, once a trial has shown that its folder takes a new file."""
    target = Path(os.path.realpath(checked_path(path)))
    if not os.path.isdir(target.parent):
        raise _cannot_write(path, "its folder does not exist")
    if os.path.exists(target) and not target.is_file():
        raise _cannot_write(path, "it is a folder" if target.is_dir() else "it is not a regular file")
    try:
        with suppress(FileNotFoundError):
            target.stat()  # fails for a name that is too long
        trial = _scratch_beside(target)  # on Windows, `tempfile` tries for ever in a folder that refuses
        try:
            trial.write_bytes(b"\0")
        finally:
            with suppress(OSError):
                trial.unlink()
    except OSError as error:
        raise _cannot_write(path, error.strerror or error) from None
    return target


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Give a scratch path to write to, which takes the place of `path` only if the block succeeds."""
    target = writable_target(path)
    scratch = _scratch_beside(target)
    with _unwinding_on_signals():
        try:
            yield scratch
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
            if target.exists():
                shutil.copymode(target, scratch)
            scratch.replace(target)
        except OSError as error:
            raise _cannot_write(path, error.strerror or error) from error
        finally:
            with suppress(OSError):
                scratch.unlink()


def _scratch_beside(target: Path) -> Path:
    return target.with_name(f".{uuid.uuid4().hex[:12]}.{target.name[-50:]}")


def _cannot_write(path: PathLike, cause: object) -> DirinetError:
    return DirinetError(f"Cannot write {os.fspath(path)!r}: {cause}.")


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """A signal that would end the process on the spot ends it by `SystemExit`, so that it cleans up."""

    def leave(number: int, frame: object) -> None:
        raise SystemExit(128 + number)

    may_handle = threading.current_thread() is threading.main_thread()
    unhandled = [n for n in _ENDING_SIGNALS if may_handle and signal.getsignal(n) == signal.SIG_DFL]
    for number in unhandled:
        signal.signal(number, leave)
    try:
        yield
    finally:
        for number in unhandled:
            signal.signal(number, signal.SIG_DFL)

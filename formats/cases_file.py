"""The file beside a posterior that holds its individual cases: study.cases.nc, for study.nc.

Both hold the same *token*, a hash of those cases, so neither is ever matched with another fit's. Two files
cannot be replaced at once. So the new cases wait in study.cases.new.nc until the posterior is written, and at
every moment the posterior that is there has its cases under one of the two names.
"""

import hashlib
import json
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from dirinet.core.atomic import PathLike, checked_path, writable_target
from dirinet.core.errors import DirinetError
from dirinet.formats.stored import read_stored, write_stored

type Document = dict[str, Any]


def paths_of_cases(posterior: PathLike) -> tuple[Path, Path]:
    """Where they lie, and where they wait."""
    path = checked_path(posterior)
    return path.with_stem(f"{path.stem}.cases"), path.with_stem(f"{path.stem}.cases.new")


def token_of(cases: Document) -> str:
    def digest(value: Any) -> str:
        return hashlib.sha256(np.ascontiguousarray(value).data).hexdigest()

    return hashlib.sha256(json.dumps(cases, default=digest).encode()).hexdigest()


def write_pair(
    path: PathLike, token: str | None, cases: Document | None, write_posterior: Callable[[], None]
) -> None:
    """`cases` is None for a posterior that needs none, or that was loaded without them."""
    writable_target(path)
    final, waiting = paths_of_cases(path)
    replaced = _token_in(path) if final.exists() or waiting.exists() else None
    if replaced and _token_in(waiting) == replaced:  # the last save was cut short
        waiting.replace(final)
    if cases is None:
        write_posterior()
        if replaced and replaced != token and _token_in(final) == replaced:
            final.unlink()
        return
    for own in (final, waiting):
        if own.exists() and not _document(own).get("is_cases"):
            raise DirinetError(
                f"Cannot write the posterior's cases to {str(own)!r}, which holds something else. Move that "
                "file, or choose another name."
            )
    write_stored(waiting, {}, cases | {"is_cases": True, "token": token})
    try:
        if guarded := next(filter(Path.exists, (final, checked_path(path))), None):
            shutil.copymode(guarded, waiting)
        write_posterior()
    except BaseException:
        if _token_in(path) != token:
            waiting.unlink()
        raise
    with suppress(OSError):  # they are found where they wait, too
        waiting.replace(final)


def read_cases_of(path: PathLike, token: str) -> Document | str:
    """The cases of the posterior at `path`; or a sentence on why they are not at hand."""
    final, waiting = paths_of_cases(path)
    for own in (final, waiting):
        if (document := _document(own)).get("token") == token and document.get("is_cases"):
            return document
    fault = "is not beside it" if not final.exists() else "is damaged, or belongs to another fit"
    return f"The posterior's cases were saved in {final.name!r}, which {fault}. Put it there, and load again."


def _token_in(path: PathLike) -> str | None:
    return _document(path).get("token")


def _document(path: PathLike) -> Document:
    try:
        return read_stored(path)
    except DirinetError:
        return {}

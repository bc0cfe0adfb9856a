"""The check of a command's outputs, which runs before its work and needs no help from the command.

An option that takes a `Path` is an output, and so is any parameter called `output` or `report`. Every other
parameter may name an input, so an option for a file to read takes text.
"""

import inspect
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, get_args

from typer.models import OptionInfo

from dirinet.cli.options import TableOutput
from dirinet.core.atomic import checked_path, writable_target
from dirinet.core.errors import DirinetError
from dirinet.formats.tables import table_format

_OUTPUT_IS_A_FOLDER = {"demo"}
_OUTPUT_MAY_REPLACE = {"update": "posterior", "merge": "posteriors"}
"""The new posterior holds all that these inputs did."""
_MAY_BE_FOLDERS = {"data", "predict"}


def guard_command(
    command: str, parameters: Mapping[str, inspect.Parameter], given: Mapping[str, Any]
) -> None:
    outputs = {name: given[name] for name in given if given[name] and _is_output(parameters[name])}
    inputs = {name: value for name, value in given.items() if name not in outputs}
    if command in _OUTPUT_IS_A_FOLDER:
        del outputs["output"]
    if command in _OUTPUT_MAY_REPLACE:
        others = [value for name, value in outputs.items() if name != "output"]
        guard_outputs(others, {"replaced": inputs.pop(_OUTPUT_MAY_REPLACE[command])})
    guard_outputs(outputs.values(), inputs)
    if "output" in outputs and parameters["output"].annotation is TableOutput:
        table_format(outputs["output"])


def guard_outputs(outputs: Iterable[Any], inputs: Mapping[str, Any]) -> None:
    """Refuse an output that cannot be written, is given twice, or is read as one of the `inputs`."""
    targets: list[Path] = []
    for path in _texts(list(outputs)):
        target = writable_target(path)
        if target in targets or any(_is_same(target, file) for file in _files_read(inputs)):
            raise DirinetError(
                f"Cannot write {path!r}: this command also uses it for something else. Choose another name."
            )
        if folder := next((f for f in _folders_read(inputs) if _would_be_read(target, f)), None):
            raise DirinetError(
                f"Cannot write {path!r}: the tables in the folder {str(folder)!r} are this command's data, "
                "and it would become one of them. Choose another folder."
            )
        targets.append(target)


def _is_output(parameter: inspect.Parameter) -> bool:
    kind, *notes = get_args(parameter.annotation) or [None]
    is_option = any(isinstance(note, OptionInfo) for note in notes)
    return parameter.name in ("output", "report") or (is_option and _takes_path(kind))


def _takes_path(kind: Any) -> bool:
    return kind is Path or any(map(_takes_path, get_args(kind)))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, list | tuple):
        for item in value:
            yield from _texts(item)
    elif isinstance(value, str | Path):
        yield str(value)


def _files_read(inputs: Mapping[str, Any]) -> Iterator[str | Path]:
    """Each text, what follows each colon or equals sign in it (expert:10:FILE), the cases beside a
    posterior, and the tables in folders."""
    from dirinet.formats.cases_file import paths_of_cases

    for text in _texts(list(inputs.values())):
        yield from (os.path.expanduser(text[mark.end() :]) for mark in re.finditer("^|[:=]", text))
        if os.path.isfile(os.path.expanduser(text)):
            yield from paths_of_cases(text)
    for folder in _folders_read(inputs):
        yield from (file for file in folder.rglob("*") if _is_table(file.relative_to(folder)))


def _folders_read(inputs: Mapping[str, Any]) -> list[Path]:
    named = _texts([value for name, value in inputs.items() if name in _MAY_BE_FOLDERS])
    return [checked_path(text) for text in named if os.path.isdir(os.path.expanduser(text))]


def _is_same(target: Path, file: str | Path) -> bool:
    return target.exists() and os.path.exists(file) and target.samefile(file)


def _would_be_read(target: Path, folder: Path) -> bool:
    return target.is_relative_to(folder.resolve()) and _is_table(target.relative_to(folder.resolve()))


def _is_table(inside: Path) -> bool:
    from dirinet.formats.tables.sources import is_table_in_folder

    return is_table_in_folder(inside)

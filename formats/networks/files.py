"""Choosing a format by a file's extension. A format's module is imported only when it is used."""

import gzip
import importlib
import os
import re
from pathlib import Path
from types import ModuleType
from typing import Any

from dirinet.core.atomic import PathLike, replacing
from dirinet.core.errors import DirinetError
from dirinet.core.network.base import Model
from dirinet.formats.networks.source import prefixed, read_bytes

# Each module has `read(bytes) -> Model`, `write(Model) -> str`, or both.
_MODULES = {
    ".toml": "model_file",
    ".bif": "bif",
    ".xml": "xmlbif",
    ".xmlbif": "xmlbif",
    ".bifxml": "xmlbif",
    ".net": "hugin",
    ".hugin": "hugin",
    ".xdsl": "xdsl",
    ".dne": "netica",
    ".dnet": "netica",
    ".dot": "dot",
    ".gv": "dot",
}
# Formats that are not supported, but whose paths must not pass for the name of a lone variable.
_FOREIGN = {".dsc", ".dsl", ".hkb", ".neta", ".oobn", ".pgmx", ".rda", ".rds", ".uai"}
_CHOICES = {
    "read": "dirinet reads .bif, .xml (XMLBIF), .net, .xdsl, .dne and .toml, each also with .gz added",
    "write": "dirinet writes .bif, .xml (XMLBIF), .net, .xdsl, .toml and .dot, each also with .gz added",
}


def is_network_path(model: object) -> bool:
    """Whether `model` is the path of a file, as opposed to a structure such as "A -> B"."""
    if not isinstance(model, str):
        return isinstance(model, os.PathLike)
    if _extension(model) not in _MODULES.keys() | _FOREIGN:
        return False
    return not re.search(r"->|→|\n", model) or os.path.exists(model)


def read_network(path: PathLike, *, keep_noisy: bool = False) -> Any:
    """Read a network, in the format that the extension names.

    The formats are BIF (`.bif`), XMLBIF (`.xml`), Hugin (`.net`), GeNIe (`.xdsl`), Netica (`.dne`)
    and the model file (`.toml`). Any of them may be gzipped. The result is a `Network`, unless a model
    file describes a `Dynamic` or an `HMM`.

    GeNIe's noisy-MAX nodes become tables, or with `keep_noisy` nodes of the kind `NoisyOR`.
    """
    with prefixed(f"Cannot read {_shown(path)}."):
        module = _module(path, "read")
        if keep_noisy and _extension(path) != ".xdsl":
            raise DirinetError("`keep_noisy` (--keep-noisy) is for GeNIe's .xdsl files. Leave it out.")
        return module.read(
            read_bytes(Path(path).expanduser()), **({"keep_noisy": True} if keep_noisy else {})
        )


def write_network(network: Model, path: PathLike) -> None:
    """Write a network, whole or not at all, in the format that the extension names.

    The formats are BIF (`.bif`), XMLBIF (`.xml`), Hugin (`.net`), GeNIe (`.xdsl`), the model file
    (`.toml`) and Graphviz (`.dot`); a further `.gz` compresses. Only the model file holds everything.
    A notice tells of names that had to change, and of anything that was left out.
    """
    if not isinstance(network, Model):
        remedy = " For a posterior, pass its `mean_network()`." if hasattr(network, "mean_network") else ""
        raise DirinetError(f"write_network takes a Network and then a path, not {network!r:.80}.{remedy}")
    with prefixed(f"Cannot write {_shown(path)}."):
        try:
            content = _module(path, "write").write(network).encode()
        except UnicodeEncodeError as error:
            raise DirinetError(f"A name holds {error.object[error.start]!r}, which is not text.") from None
    if os.fspath(path).lower().endswith(".gz"):
        content = gzip.compress(content, compresslevel=6, mtime=0)
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def check_writable_format(path: PathLike) -> None:
    """Refuse an extension that `write_network` would refuse, so that a command can do so before its work."""
    with prefixed(f"Cannot write {_shown(path)}."):
        _module(path, "write")


def _shown(path: PathLike) -> str:
    if not isinstance(path, str | os.PathLike):
        raise DirinetError(f"The path of a network file must be text or a Path, not {path!r:.80}.")
    return repr(os.fspath(path))


def _extension(path: PathLike) -> str:
    return os.path.splitext(os.fspath(path).lower().removesuffix(".gz"))[1]


def _module(path: PathLike, action: str) -> ModuleType:
    extension = _extension(path)
    if extension in _MODULES:
        module = importlib.import_module(f"{__package__}.{_MODULES[extension]}")
        if hasattr(module, action):
            return module
    fault = f"is {extension!r}" if extension else "is missing"
    raise DirinetError(f"The format follows the extension, which {fault}; {_CHOICES[action]}.")

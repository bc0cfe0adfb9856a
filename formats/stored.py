"""The container of a stored result: one netCDF-4 file, with no pickle.

Beside any groups for ArviZ, the group "dirinet" holds a *document*: JSON in the bytes of `header`, in which
each array is replaced by its place in `floats` or `integers`. The root's attribute `dirinet_format` is the
version, and the group's `checksum` is the CRC-32 of those three variables.
"""

import io
import json
import math
import os
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dirinet.core.atomic import PathLike, checked_path, replacing
from dirinet.core.errors import DirinetError
from dirinet.core.limits import enforce

FORMAT = 4
_HDF5 = b"\x89HDF\r\n\x1a\n"
_PARTS = {"header": "u1", "floats": "<f8", "integers": "<i8"}
_ARRAY = "\x00array"  # no label can be this key


class Group(NamedTuple):
    """The arguments of xarray's `Dataset`. Saving does without xarray, which takes a second to load."""

    variables: dict[str, tuple[tuple[str, ...], np.ndarray]]
    coords: dict[str, Any]
    attrs: dict[str, Any]


def write_stored(path: PathLike, groups: dict[str, Group], document: dict[str, Any]) -> None:
    pools: dict[str, list[np.ndarray]] = {"floats": [np.zeros(1)], "integers": [np.zeros(1, np.int64)]}
    sizes = dict.fromkeys(pools, 1)

    def place(value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return value.item()
        pool = "floats" if value.dtype.kind == "f" else "integers"
        pools[pool].append(value.ravel())
        sizes[pool] += value.size
        return {_ARRAY: [pool, sizes[pool] - value.size, value.shape, value.dtype.kind == "b"]}

    header = np.frombuffer(json.dumps(document | {"format": FORMAT}, default=place).encode(), np.uint8)
    parts = {"header": header} | {
        name: np.concatenate(pool, dtype=_PARTS[name], casting="unsafe") for name, pool in pools.items()
    }
    variables: Any = {name: ((f"{name}_index",), values) for name, values in parts.items()}
    content = _netcdf(groups | {"dirinet": Group(variables, {}, {"checksum": _checksum(parts)})})
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def _netcdf(groups: dict[str, Group]) -> bytes:
    """Made in memory, so that a full disk is a plain OSError."""
    import h5netcdf
    import h5py

    with h5netcdf.File(content := io.BytesIO(), "w") as root:
        root.attrs["dirinet_format"] = FORMAT
        for title, (variables, coords, attrs) in groups.items():
            group = root.create_group(title)
            group.attrs.update(attrs)
            group.dimensions = {
                dim: n
                for dims, values in variables.values()
                for dim, n in zip(dims, values.shape, strict=True)
            }
            for dim in coords:
                is_text = not isinstance(coords[dim], np.ndarray)
                labels = np.array(coords[dim], h5py.string_dtype()) if is_text else coords[dim]
                group.create_variable(dim, (dim,), labels.dtype, labels)
            for name, (dims, values) in variables.items():
                if values.dtype == bool:  # netCDF has none; this is how xarray marks them
                    group.create_variable(name, dims, data=values.astype("i1")).attrs["dtype"] = "bool"
                else:
                    group.create_variable(name, dims, data=values)
    return content.getvalue()


def read_stored(path: PathLike) -> dict[str, Any]:
    """The document in a file, with its version as "format". A foreign, newer or damaged file is refused."""
    file = checked_path(path)
    name = repr(os.fspath(path))
    try:
        with file.open("rb") as stream:
            start = stream.read(len(_HDF5))
    except OSError as error:
        raise DirinetError(f"Cannot read {name}: {error.strerror}.") from None
    if start != _HDF5:
        raise _damaged(path) if start and _HDF5.startswith(start) else _foreign(name)
    version, parts = _read_parts(path, file, name)

    def fetch(node: dict[str, Any]) -> Any:
        if _ARRAY not in node:
            return node
        pool, first, shape, is_bool = node[_ARRAY]
        array = parts[pool][first : first + math.prod(shape)].reshape(shape)
        return array.astype(bool) if is_bool else array

    document = json.loads(parts["header"].tobytes(), object_hook=fetch)
    if document.setdefault("format", 2 if "uses" in document else 1) != version:
        raise _damaged(path)
    return document


def _damaged(path: PathLike) -> DirinetError:
    return DirinetError(f"{os.fspath(path)!r} is truncated or damaged. Copy it again, or fit again.")


def _read_parts(path: PathLike, file: Path, name: str) -> tuple[int, dict[str, np.ndarray]]:
    """Once the checksum is right the file is whole, so no later failure is blamed on it."""
    import h5py

    try:
        with h5py.File(file, "r", locking=False) as root:
            version = _version(root.attrs, name)
            group = root["dirinet"]
            size = sum(group[part].nbytes for part in _PARTS)
            if size > file.stat().st_size:  # only a file that was compressed afterwards can hold more
                enforce("memory_bytes", size, f"Loading {name}")
            parts = {part: np.asarray(group[part][:], dtype) for part, dtype in _PARTS.items()}
            checksum = np.asarray(group.attrs["checksum"]).item()
    except DirinetError:
        raise
    except (OSError, KeyError, RuntimeError) as error:  # the types under which HDF5 reports damage
        raise _damaged(path) from error
    if checksum != _checksum(parts):
        raise _damaged(path)
    return version, parts


def _version(attributes: Any, name: str) -> int:
    if "dirinet_format" not in attributes:
        raise _foreign(name)
    if not isinstance(version := np.squeeze(attributes["dirinet_format"]).tolist(), int):
        raise KeyError("dirinet_format")
    if version > FORMAT:
        raise DirinetError(
            f"{name} was saved by a newer dirinet, in format {version}; this version reads formats up "
            f"to {FORMAT}. Upgrade dirinet."
        )
    return version


def _checksum(parts: dict[str, np.ndarray]) -> int:
    checksum = 0
    for name in _PARTS:
        checksum = zlib.crc32(parts[name].data, checksum)
    return checksum


def _foreign(name: str) -> DirinetError:
    return DirinetError(
        f"{name} is not a posterior saved by dirinet. Make one with `save`, or `dirinet fit -o`. "
        "To add cases to a network file's tables: `dirinet fit NETWORK DATA --prior expert:10 -o FILE.nc`."
    )

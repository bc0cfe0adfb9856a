"""The TOML model file, which holds everything that a `Network` does.

Its *document* is the same content as plain dicts and lists. Stored posteriors embed it as JSON, so a
later version must go on reading every earlier one.
"""

import json
import re
import tomllib
from typing import Any

import numpy as np

from dirinet.core.errors import DirinetError
from dirinet.core.limits import enforce
from dirinet.core.network.model import Network
from dirinet.core.network.row_priors import Candidates, Dirichlet, Fixed, RowPrior
from dirinet.formats.networks.source import check_nesting, decode
from dirinet.formats.tables.options import checked_options

FORMAT = 2
"""The latest format. A model is written in the lowest that can hold it, which older versions then read."""

_STRINGS_AND_COMMENTS = (
    r'"""(?:[^"\\]++|\\[\s\S]|"(?!""))*+"{0,5}|"(?:[^"\\\n]++|\\.)*+"?'
    r"|'''(?:[^']++|'(?!''))*+'{0,5}|'[^'\n]*+'?|#[^\n]*"
)
_BYTES_PER_VALUE = 100
_WIDTH = 100


def to_document(network: Network) -> dict[str, Any]:
    """The network as plain data, ready for JSON. The order of the keys matters."""
    variables = {name: _variable(network, name) for name in network.variables}
    for selector, prior in network.priors.items():
        entry = variables[selector.table]
        # A prior for the whole table that comes after one for some rows keeps its place among them.
        if selector.given or "rows" in entry:
            entry.setdefault("rows", []).append({"given": dict(selector.given), **_prior(prior)})
        else:
            entry.update(_prior(prior))
    reading = checked_options({}, network.reading).remembered
    document = {"reading": reading, "variables": variables} if reading else {"variables": variables}
    return {"format": _lowest_format(document), **document}


def _lowest_format(document: dict[str, Any]) -> int:
    return 2 if "reading" in document else 1


def from_document(document: dict[str, Any]) -> Network:
    """The network that `to_document`, or a model file, describes."""
    from dirinet.formats.networks.model_schema import network_from

    version = document.get("format", FORMAT) if isinstance(document, dict) else FORMAT
    if isinstance(version, int) and version > FORMAT:
        raise DirinetError(
            f"The model is in format {version}, from a newer version of dirinet; this one reads formats up "
            f"to {FORMAT}. Upgrade dirinet."
        )
    return network_from(document)


def read(content: bytes) -> Network:
    text = decode(content)
    _check_limits(text)
    try:
        document = tomllib.loads(text)
    except RecursionError:
        raise DirinetError("Its brackets are nested too deeply to read.") from None
    except ValueError as error:
        raise DirinetError(f"It is not valid TOML: {error}.") from None
    return from_document(document)


def write(network: Network) -> str:
    document = to_document(network)
    lines = [f"format = {document['format']}"]
    if "reading" in document:
        lines += [
            "",
            "[reading]",
            *(f"{key} = {_value(value)}" for key, value in document["reading"].items()),
        ]
    for name, entry in document["variables"].items():
        lines += ["", f"[variables.{_key(name)}]"]
        for key, value in entry.items():
            line = f"{key} = {_value(value)}"
            if key == "rows" or (
                isinstance(value, list) and isinstance(value[0], list) and len(line) > _WIDTH
            ):
                line = "\n".join([f"{key} = [", *(f"  {_value(item)}," for item in value), "]"])
            lines.append(line)
    return "\n".join(lines) + "\n"


def _check_limits(text: str) -> None:
    check_nesting(text, _STRINGS_AND_COMMENTS)
    bare = re.sub(_STRINGS_AND_COMMENTS, "", text)
    for key in re.finditer(r"\.(?:[\w \t-]*+\.){3,}+", bare):
        enforce("file_nesting", key[0].count("."), "The depth of a dotted key")
    enforce("memory_bytes", (bare.count(",") + bare.count("=")) * _BYTES_PER_VALUE, "Parsing its values")


def _variable(network: Network, name: str) -> dict[str, Any]:
    entry: dict[str, Any] = {}
    if name in network.declared_states:
        entry["states"] = list(network.states(name))
    if parents := network.parents(name):
        entry["parents"] = list(parents)
    if name in network.hidden:
        entry["hidden"] = True
    if (bins := network.bins.get(name)) is not None:
        entry |= {"quantiles": bins} if isinstance(bins, int) else {"cuts": list(bins)}
    if (table := network.tables.get(name)) is not None:
        entry["table"] = (table.reshape(-1, table.shape[-1]) if parents else table).tolist()
    if (strengths := network.strengths.get(name)) is not None:
        flat = np.ravel(strengths).tolist()
        entry["strengths"] = flat[0] if len(set(flat)) == 1 else flat
    return entry


def _prior(prior: RowPrior) -> dict[str, Any]:
    if isinstance(prior, Dirichlet):
        return {"alpha": _plain(prior.alpha)}
    if isinstance(prior, Fixed):
        return {"fixed": _plain(prior.p)}
    if isinstance(prior, Candidates):
        weights = {} if set(prior.weights) == {1} else {"weights": list(prior.weights)}
        return {"candidates": [_plain(p) for p in prior.ps], **weights}
    return {"hierarchical": {"strength": prior.strength, "spread": prior.spread}}


def _plain(values: Any) -> Any:
    return dict(values) if isinstance(values, dict) else list(values) if isinstance(values, tuple) else values


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _value(name)


def _value(value: Any) -> str:
    """TOML on one line. (General writers give every number of a table a line of its own.)"""
    if isinstance(value, dict):
        pairs = ", ".join(f"{_key(key)} = {_value(item)}" for key, item in value.items())
        return f"{{ {pairs} }}" if pairs else "{}"
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, float):
        return repr(value)
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")

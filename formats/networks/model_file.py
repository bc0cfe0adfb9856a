"""The TOML model file, which holds everything that a `Network`, a `Dynamic` or an `HMM` does.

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
from dirinet.core.network.base import Model
from dirinet.core.network.layout import Table
from dirinet.core.network.model import Network
from dirinet.core.network.row_priors import Candidates, Dirichlet, Fixed, Hierarchical, KnownRows, RowPrior
from dirinet.core.nodes.base import Node
from dirinet.core.priors.whole import Prior
from dirinet.core.sequences.dynamic import Dynamic
from dirinet.core.sequences.model import HMM, USUAL_NODE, emission_tables
from dirinet.core.states import States
from dirinet.formats import format_2
from dirinet.formats.networks.node_entries import node_entry, plain
from dirinet.formats.networks.source import check_nesting, decode
from dirinet.formats.tables.options import checked_options
from dirinet.posterior.matching import with_states_of
from dirinet.posterior.resolution import resolve_prior, stated

FORMAT = 4

_STRINGS_AND_COMMENTS = (
    r'"""(?:[^"\\]++|\\[\s\S]|"(?!""))*+"{0,5}|"(?:[^"\\\n]++|\\.)*+"?'
    r"|'''(?:[^']++|'(?!''))*+'{0,5}|'[^'\n]*+'?|#[^\n]*"
)
_BYTES_PER_VALUE = 100
_WIDTH = 100
_MOST_NAMED = 500
"""More coefficients than this are written as a list, which is quicker to read back."""


def to_document(model: Model) -> dict[str, Any]:
    """The model as plain data, ready for JSON. The order of the keys matters."""
    document: dict[str, Any] = {"tied": plain(model.tied)} if model.tied else {}
    if model._named_covariates is not None:
        document["covariates"] = list(model.covariates)
    if model._named_groups is not None:
        document["groups"] = list(model.groups)
    if reading := checked_options({}, model.reading).remembered:
        document["reading"] = reading
    if isinstance(model, Dynamic):
        document["sequences"] = {
            key: plain(value) for key, value in model._columns._asdict().items() if value
        }
    if isinstance(model, HMM):
        document["hmm"] = _chain(model)
    if sections := _emissions(model) if isinstance(model, HMM) else _variables(model):
        document["variables"] = sections
    return {"format": FORMAT, **document}


def from_document(document: dict[str, Any]) -> Model:
    """The model that `to_document`, or a model file, describes."""
    from dirinet.formats.networks.model_reading import model_from
    from dirinet.formats.networks.model_schema import checked_document

    version = document.get("format", FORMAT) if isinstance(document, dict) else FORMAT
    if isinstance(version, int) and version > FORMAT:
        raise DirinetError(
            f"The model is in format {version}, from a newer version of dirinet; this one reads formats up "
            f"to {FORMAT}. Upgrade dirinet."
        )
    if version in (1, 2):
        checked_document(document)
        document = format_2.with_absent_states(document, only_with_coefficients=True)
    return model_from(document)


def read(content: bytes) -> Model:
    text = decode(content)
    _check_limits(text)
    try:
        document = tomllib.loads(text)
    except RecursionError:
        raise DirinetError("Its brackets are nested too deeply to read.") from None
    except ValueError as error:
        raise DirinetError(f"It is not valid TOML: {error}.") from None
    model = from_document(document)
    if model.priors and len(model.declared_states) + len(model.numeric) == len(model.variables):
        resolve_prior(model._layout, Prior(None, model.priors))  # so that a fault names the file
    return model


def write(model: Model) -> str:
    document = to_document(model)
    lines = [_line(key, value) for key, value in document.items() if not isinstance(value, dict)]
    sections = {key: value for key, value in document.items() if isinstance(value, dict)}
    sections |= {f"variables.{_key(name)}": entry for name, entry in sections.pop("variables", {}).items()}
    for title, entry in sections.items():
        lines += ["", f"[{title}]", *(_line(key, value) for key, value in entry.items())]
    return "\n".join(lines) + "\n"


def _line(key: str, value: Any) -> str:
    """Rows, and values by name, that would make a long line get one each."""
    line = f"{key} = {_value(value)}"
    if isinstance(value, dict) and len(line) > _WIDTH:
        return "\n".join(f"{key}.{_key(name)} = {_value(item)}" for name, item in value.items())
    if key == "rows" or (len(line) > _WIDTH and isinstance(value, list) and isinstance(value[0], list)):
        return "\n".join([f"{key} = [", *(f"  {_value(item)}," for item in value), "]"])
    return line


def _check_limits(text: str) -> None:
    check_nesting(text, _STRINGS_AND_COMMENTS)
    bare = re.sub(_STRINGS_AND_COMMENTS, "", text)
    for key in re.finditer(r"\.(?:[\w \t-]*+\.){3,}+", bare):
        enforce("file_nesting", key[0].count("."), "The depth of a dotted key")
    enforce("memory_bytes", (bare.count(",") + bare.count("=")) * _BYTES_PER_VALUE, "Parsing its values")


def _variables(model: Model) -> dict[str, Any]:
    """A section for each variable, after one for any first step that has something of its own."""
    sections = {}
    for name, (_, parents, child, _) in model._family.items():
        node = model.nodes.get(name)
        parent_names = [parent.name for parent in parents]
        if name == child.variable:
            own = {"parents": parent_names, "hidden": name in model.hidden}
            own["static"] = isinstance(model, Dynamic) and name in model.static
            implied: Node | None = node if name in model._unnamed and name not in model._owner else None
            entry = _variable(model, name, own, node == implied and name in model.numeric)
        else:
            later = model.nodes.get(child.variable)
            implied = later.for_parents(parent_names) if later and (later.is_numeric or parents) else None
            entry = {}
        if node and node != implied:
            entry["node"] = node_entry(node)
        sections[name] = entry | _values(model, name)
    if isinstance(model, Network):
        for name, own_node in model._diagram_nodes.items():
            entry = sections.setdefault(name, {"parents": list(model.parents(name))})
            entry["node"] = node_entry(own_node)
        for name, look in model.looks.items():
            sections[name] |= {key: plain(value) for key, value in look._asdict().items() if value}
    for selector, prior in model.priors.items():
        entry = sections[selector.table]
        if isinstance(prior, KnownRows):
            whole = with_states_of(model, prior.network)
            table = Table(selector.table, tuple(whole._axes(selector.table)), slice(0), slice(0))
            prior = stated(prior, table, selector)
        # A prior for the whole table that comes after one for some rows keeps its place among them.
        if selector.given or "rows" in entry:
            entry.setdefault("rows", []).append({"given": dict(selector.given), **_prior(prior)})
        else:
            entry.update(_prior(prior))
    return {name: entry for name, entry in sections.items() if entry or name in model.variables}


def _chain(model: HMM) -> dict[str, Any]:
    chain = {"states": list(model.states)} | ({"covariance": "full"} if model._covariance == "full" else {})
    return chain | {name: model.tables[name].tolist() for name in ("start", "transition") if model.tables}


def _emissions(model: HMM) -> dict[str, Any]:
    sections = {}
    for column, table in emission_tables(model._emitted).items():
        node = model.nodes.get(table)
        entry = _variable(model, model._emitted[column], {}, node == USUAL_NODE)
        if node and node != USUAL_NODE:
            entry["node"] = node_entry(node)
        if entry or column:
            sections[column or "symbol"] = entry | _values(model, table)
    return sections


def _variable(model: Model, name: str, others: dict[str, Any], says_numeric: bool) -> dict[str, Any]:
    bins = model.bins.get(name)
    scale = model.scales.get(name) if name in model.numeric else None
    states = model.declared_states.get(name, States())
    entry = {
        "states": plain(states),
        "ordered": states.is_ordered,
        "reference": states.reference and states[states.reference],
        **others,
        "numeric": says_numeric,
        "quantiles" if isinstance(bins, int) else "cuts": plain(bins),
        "scale": scale and scale._asdict(),
    }
    return {key: value for key, value in entry.items() if (not value if key == "ordered" else value)}


def _values(model: Model, name: str) -> dict[str, Any]:
    """A family's table or coefficients. Of those that are tied, the first has them."""
    entry: dict[str, Any] = {}
    if (values := model.tables.get(name)) is not None and name not in model._owner:
        if name in model.nodes:
            named = dict(zip(map(str, model._bound(name).labels), values.tolist(), strict=True))
            entry["coefficients"] = named if len(named) == len(values) <= _MOST_NAMED else values.tolist()
        elif name not in model.decisions or np.ptp(values) or name in model.strengths:
            entry["table"] = (values.reshape(-1, values.shape[-1]) if values.ndim > 1 else values).tolist()
    if (strengths := model.strengths.get(name)) is not None:
        flat = np.ravel(strengths).tolist()
        entry["strengths"] = flat[0] if len(set(flat)) == 1 else flat
    return entry


def _prior(prior: RowPrior) -> dict[str, Any]:
    if isinstance(prior, Dirichlet):
        return {"alpha": plain(prior.alpha)}
    if isinstance(prior, Fixed):
        return {"fixed": plain(prior.p)}
    if isinstance(prior, Candidates):
        weights = {} if set(prior.weights) == {1} else {"weights": list(prior.weights)}
        return {"candidates": [plain(p) for p in prior.ps], **weights}
    assert isinstance(prior, Hierarchical)
    return {"hierarchical": {"strength": prior.strength, "spread": prior.spread}}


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

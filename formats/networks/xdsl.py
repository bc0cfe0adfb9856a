"""XDSL, the format of GeNIe and SMILE (BayesFusion).

Nodes and states go by their ids, not their display names. In a table the child's state varies fastest,
then that of the last parent.
"""

import itertools
import re

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.display.drawing import escaped
from dirinet.core.errors import DirinetError, listing, notify
from dirinet.core.labels import position
from dirinet.core.network.graphs import topological_order
from dirinet.core.network.looks import Look
from dirinet.core.network.model import Network
from dirinet.core.nodes.noisy_or import NoisyOR
from dirinet.formats.networks import xdsl_noisy
from dirinet.formats.networks.attributes import intervals
from dirinet.formats.networks.canonical import deterministic
from dirinet.formats.networks.draft import Draft, unsupported
from dirinet.formats.networks.export import Spelling, exportable, number_rows, positions
from dirinet.formats.networks.source import numbers_in
from dirinet.formats.networks.xml_tree import Element, parse_xml

_IDS = Spelling(r"[A-Za-z][A-Za-z0-9_]*")
_LAST_AGRUM_CHECKED = (3, 3, 1)
_KINDS = {"decision": "decision", "utility": "utility", "mau": "utility"}


def read(content: bytes, *, keep_noisy: bool = False) -> Network:
    return from_tree(parse_xml(content), keep_noisy=keep_noisy)


def from_tree(root: Element, *, keep_noisy: bool = False) -> Network:
    with root.at():
        if root.tag != "smile":
            raise DirinetError(
                f"XDSL starts with <smile>, not <{root.tag}>. XMLBIF takes the extension .xml."
            )
        nodes = root.one("nodes").children
    draft = Draft()
    for node in nodes:
        with node.at():
            _declare(draft, node)
    is_reversed = _has_parents_reversed(root, draft)
    for node in nodes:
        with node.at():
            parents = [parent for listed in node.all("parents") for parent in listed.text.split()]
            name = draft.link(node.attributes["id"], parents[::-1] if is_reversed else parents)
            if keep_noisy and node.tag == "noisymax":
                xdsl_noisy.fill_as_node(draft, name, node)
            elif node.tag == "utility":
                draft.utilities[name] = draft.numbers(name, node.one("utilities").text)
            elif node.tag in _TABLES:
                draft.fill(name, _TABLES[node.tag](draft, name, node))
    for node in (node for genie in root.all("extensions") for node in genie.below("node")):
        title, corners = (" ".join(part.text for part in node.all(tag)) for tag in ("name", "position"))
        draft.show_as(node.attributes.get("id", ""), title, corners=corners)
    _apply_weights(draft, [node for node in nodes if node.tag == "mau"])
    return draft.finish()


def _apply_weights(draft: Draft, sums: list[Element]) -> None:
    """A <mau> node is a weighted sum of utilities. It is left out, and its weights go into their values."""
    weights: dict[str, float] = {}
    for node in reversed(sums):  # children first
        name = draft.known(node.attributes["id"])
        parents = draft.parents[name]
        with node.at():
            if not (parents and node.all("weights") and draft.utilities.keys() >= set(parents)):
                raise DirinetError(
                    f"{name!r} is not a plain weighted sum of utilities, which is all that dirinet reads. In "
                    "GeNIe, make it one utility with a table."
                )
            own = numbers_in(node.one("weights").text, len(parents), f"The weights of {name!r}")
        for parent, weight in zip(parents, own * weights.get(name, 1.0), strict=True):
            weights[parent] = weights.get(parent, 0.0) + weight
        del draft.states[name], draft.utilities[name]
        draft.amend(name, "The weights of {} were multiplied into the utilities that it sums.")
    for name, values in draft.utilities.items():
        draft.utilities[name] = None if values is None else values * weights.get(name, 1.0)


def write(network: Network) -> str:
    network = exportable(network, "XDSL", _IDS, _IDS, holds=NoisyOR)
    if certain := [name for name in network.variables if len(network.states(name)) < 2]:
        raise DirinetError(
            f"GeNIe needs at least two states in a node, but {listing(certain)} has one. Declare another "
            "state, leave the variable out, or write another format, such as BIF."
        )
    orders = {name: xdsl_noisy.state_order(network, name) for name in network.variables}
    if turned := [name for name, order in orders.items() if (np.diff(order) < 0).any()]:
        notify(f"The states of {listing(turned)} were put in the order that GeNIe needs, with absent last.")
    lines = ['<?xml version="1.0" encoding="UTF-8"?>', '<smile version="1.0" id="unknown">', "  <nodes>"]
    for name in _parents_first(network):
        inner = [f'<state id="{network.states(name)[state]}" />' for state in orders[name]]
        if parents := network.parents(name):
            inner.append(f"<parents>{' '.join(parents)}</parents>")
        if name in network.decisions:
            tag = "decision"
        elif name in network.nodes:
            tag = "noisymax"
            inner = inner + xdsl_noisy.elements(network, name, orders)
        else:
            table = network.tables[name][np.ix_(*(orders[member] for member in (*parents, name)))]
            tag = "cpt"
            inner = [*inner, f"<probabilities>{' '.join(number_rows(table))}</probabilities>"]
        lines += [f'    <{tag} id="{name}">', *(f"      {line}" for line in inner), f"    </{tag}>"]
    for name, values in network.utilities.items():
        parents = network.parents(name)
        ordered = np.atleast_1d(values[np.ix_(*(orders[parent] for parent in parents))])
        lines.append(f'    <utility id="{name}">')
        lines += [f"      <parents>{' '.join(parents)}</parents>"] if parents else []
        lines += [f"      <utilities>{' '.join(number_rows(ordered))}</utilities>", "    </utility>"]
    lines += ["  </nodes>", "  <extensions>", '    <genie version="1.0" app="dirinet" name="unknown">']
    for name, (x, y) in positions(network).items():
        lines += [
            f'      <node id="{name}">',
            f"        <name>{escaped(network.looks.get(name, Look()).title or name)}</name>",
            '        <interior color="ffffff" /><outline color="000000" />',
            '        <font color="000000" name="Arial" size="8" />',
            f"        <position>{x} {y} {x + 100} {y + 40}</position>",
            "      </node>",
        ]
    return "\n".join([*lines, "    </genie>", "  </extensions>", "</smile>", ""])


def _has_parents_reversed(root: Element, draft: Draft) -> bool:
    """Whether the file is from pyAgrum, whose tables have the first parent fastest, unlike GeNIe's."""
    app = " ".join(genie.attributes.get("app", "") for genie in root.below("genie"))
    version = re.match(r"aGrUM ([0-9]{1,4})\.([0-9]{1,4})\.([0-9]{1,4})", app)
    if not version or all(len(parents.text.split()) < 2 for parents in root.below("parents")):
        return False
    is_known = tuple(map(int, version.groups())) <= _LAST_AGRUM_CHECKED
    outcome = "That was allowed for." if is_known else "This later version was taken not to: check a table."
    draft.notices.append(
        f"{version[0]} wrote this file. Up to version 3.3.1 at least, it lists parents in the reverse of "
        f"GeNIe's order. {outcome}"
    )
    return is_known


def _declare(draft: Draft, node: Element) -> None:
    name = node.attributes.get("id", "")
    if node.tag == "equation" or "dynamic" in node.attributes:
        raise unsupported(name, "continuous" if node.tag == "equation" else "temporal")
    if node.tag not in (*_TABLES, *_KINDS):
        raise DirinetError(f"{name!r} is a <{node.tag}> node. In GeNIe, change its type to Chance - General.")
    draft.declare_as(_KINDS.get(node.tag, "chance"), name, _states(node))


def _states(node: Element) -> list[str]:
    """A state's id is optional where the node gives it an interval or a point value."""
    ids = [state.attributes.get("id", "") for state in node.all("state")]
    edges, points = (" ".join(e.text for e in node.all(tag)).split() for tag in ("intervals", "pointvalues"))
    values = intervals(edges) or points
    if values and len(ids) in (0, len(values)):
        return [given or value for given, value in itertools.zip_longest(ids, values)]
    return ids


def _plain(draft: Draft, name: str, node: Element) -> Floats:
    return draft.numbers(name, node.one("probabilities").text)


def _deterministic(draft: Draft, name: str, node: Element) -> Floats:
    shape = draft.shape(name)
    states = node.one("resultingstates").text.split()
    codes = {
        state: position(state, draft.states[name], f"a state of {name!r}") for state in dict.fromkeys(states)
    }
    return deterministic([codes[state] for state in states], shape, name)


_TABLES = {"cpt": _plain, "deterministic": _deterministic, "noisymax": xdsl_noisy.as_table}


def _parents_first(network: Network) -> list[str]:
    """The variables in an order that GeNIe accepts, which is their own if that has parents first."""
    latest: dict[str, int] = {}
    for name in topological_order(network._parents):
        latest[name] = max([network._position(name), *(latest[parent] for parent in network.parents(name))])
    return sorted(latest, key=latest.__getitem__)

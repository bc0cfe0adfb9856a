"""Netica's DNET-1 text format (Norsys), for reading.

In `probs` the child's state varies fastest, then that of the last parent. A deterministic node has a
`functable` instead, with a state for each row. `numcases` is each row's strength.
"""

import re
from collections.abc import Iterator
from typing import Any

from lark import Token

from dirinet.core.errors import DirinetError, listing, suggestion
from dirinet.core.labels import position
from dirinet.core.network.model import Network
from dirinet.formats.networks.attributes import STRING, Attributes, intervals
from dirinet.formats.networks.canonical import deterministic
from dirinet.formats.networks.draft import Draft, unsupported
from dirinet.formats.networks.grammar import C_COMMENT, parse, place, without_comments
from dirinet.formats.networks.source import check_nesting, decode

_FIELDS = "kind discrete states statetitles numstates levels parents delays probs functable equation numcases"


def read(content: bytes) -> Network:
    text = without_comments(decode(content), C_COMMENT, STRING)
    check_nesting(text, STRING)
    objects: list[Any] = parse("netica", text).children
    nets = [net for net in objects if net.children[0] == "bnet"]
    if len(nets) != 1:
        raise DirinetError(f"It needs one `bnet Name {{ ... }};` block, but has {len(nets)}.")
    nodes = list(_nodes(text, [*objects, *nets[0].children]))
    used = {parent for node in nodes for parent in node.names("parents")}
    # Titles and notes on the drawing are constant nodes, as are the constants of equations.
    notes = [str(node.head) for node in nodes if node.word("kind") == "constant" and node.head not in used]
    nodes = [node for node in nodes if node.head not in notes]
    draft = Draft()
    for node in nodes:
        with node.at():
            _check_kind(str(node.head), node)
            draft.declare(node.head, _states(node))
    for node in nodes:
        _fill(draft, node)
    if notes:
        draft.notices.append(f"The constant nodes {listing(notes)} are not variables, and were left out.")
    return draft.finish()


def _nodes(text: str, statements: list[Any]) -> Iterator[Attributes]:
    """Each node's fields, with those that it inherits from `define node` blocks."""
    classes: dict[str, Attributes] = {}
    for parts in (s.children for s in statements if not isinstance(s, Token) and s.data == "object"):
        *kind, name = [part for part in parts if isinstance(part, Token)]
        if kind not in (["node"], ["define", "node"]):
            continue
        body = parts[len(kind) + 1 :]
        node = Attributes(text, name, [part for part in body if part.data == "field"], _FIELDS)
        for base in (base for part in body if part.data == "bases" for base in reversed(part.children)):
            if base not in classes:
                hint = suggestion(base, classes)
                raise DirinetError(f"{place(text, base)} The class {str(base)!r} is not defined. {hint}")
            node.update(classes[base] | node)
        if kind == ["node"]:
            yield node
        else:
            classes[str(name)] = node


def _check_kind(name: str, node: Attributes) -> None:
    if node.word("kind") not in ("", "nature"):
        raise unsupported(name, node.word("kind"))
    # A continuous node that Netica has cut at `levels`, and given a table, is a discrete one.
    if node.word("discrete") == "false" and not ("levels" in node and "probs" in node):
        raise unsupported(name, "continuous")
    if set(node.names("delays")) - {"0"}:
        raise unsupported(name, "temporal")


def _states(node: Attributes) -> list[str]:
    levels = intervals(node.names("levels")) if node.word("discrete") == "false" else node.names("levels")
    for states in (node.names("states"), node.names("statetitles"), levels):
        if states and all(states):
            return states
    if re.fullmatch(r"[0-9]{1,5}", count := node.word("numstates")):
        return [f"state{i}" for i in range(int(count))]
    raise DirinetError(f"{str(node.head)!r} has no states. Add a line such as `states = (yes, no);`.")


def _fill(draft: Draft, node: Attributes) -> None:
    with node.at("parents"):
        name = draft.link(node.head, node.names("parents"))
    with node.at("probs" if "probs" in node else "functable"):
        if "probs" in node:
            draft.fill(name, draft.numbers(name, node["probs"]))
        elif "functable" in node:
            shape = draft.shape(name)
            states = node.names("functable")
            codes = {state: _code(state, draft.states[name], name) for state in dict.fromkeys(states)}
            draft.fill(name, deterministic([codes[state] for state in states], shape, name))
        elif "equation" in node:
            raise DirinetError(
                f"The table of {name!r} is given by an equation only. In Netica, choose Table → "
                "Equation to Table, and save again."
            )
    if "numcases" in node and name in draft.tables:
        with node.at("numcases"):
            draft.weigh(name, node["numcases"])


def _code(state: str, states: tuple[str, ...], name: str) -> int:
    """The position of a state that is given by name, or as `#0`, `#1`, ..."""
    if re.fullmatch(r"#[0-9]{1,5}", state) and int(state[1:]) < len(states):
        return int(state[1:])
    return position(state, states, f"a state of {name!r}")

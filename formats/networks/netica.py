"""Netica's DNET-1 text format (Norsys), for reading.

In `probs` the child's state varies fastest, then that of the last parent. A deterministic node has a
`functable` instead, with a state for each row. `numcases` is each row's strength. A utility's `functable`
has its values. A decision's is the policy that Netica last found, and is not read.
"""

import itertools
import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from lark import Token

from dirinet.core.arrays import Floats
from dirinet.core.errors import DirinetError, suggestion
from dirinet.core.labels import find, position
from dirinet.core.network.model import Network
from dirinet.formats.networks.attributes import STRING, Attributes, intervals
from dirinet.formats.networks.canonical import deterministic
from dirinet.formats.networks.draft import Draft, unsupported
from dirinet.formats.networks.grammar import C_COMMENT, parse, place, without_comments
from dirinet.formats.networks.source import as_numbers, check_nesting, decode, numbers_in

_FIELDS = (
    "kind discrete states statetitles numstates levels parents delays probs functable equation numcases title"
)
_UNDEFINED = re.compile(r"@imposs|@undef|\*", re.IGNORECASE)
_MADE_UNIFORM = "Some rows of {} are undefined or marked impossible; they were made uniform, as Netica does."


class _Node(Attributes):
    escapes = r'\\([\\"nt|])|(?:\\[0-9A-Fa-f]{2})+'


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
            kind = node.word("kind")
            draft.declare_as(kind, node.head, [] if kind == "utility" else _states(node))
            draft.show_as(
                node.head, "".join(node.names("title")), node.names("statetitles"), node.word("center")
            )
    for node in nodes:
        _fill(draft, node)
    for name in draft.chance if draft.tables else ():
        if name not in draft.tables:
            draft.fill_evenly(name)
    return draft.finish()


def _nodes(text: str, statements: list[Any]) -> Iterator[Attributes]:
    """Each node's fields, with those that it inherits from `define node` blocks."""
    classes: dict[str, Attributes] = {}
    for parts in (s.children for s in statements if not isinstance(s, Token) and s.data == "object"):
        *kind, name = [part for part in parts if isinstance(part, Token)]
        if kind == ["param"]:
            raise DirinetError(
                f"{place(text, name)} {str(name)!r} is a `param`: a disconnected parent, so the file is a "
                "fragment of a network. In Netica, join it to the network that has its parents, and save "
                "that."
            )
        if kind not in (["node"], ["define", "node"]):
            continue
        body = parts[len(kind) + 1 :]
        node = _Node(text, name, [part for part in body if part.data == "field"], _FIELDS)
        for visual in (part.children for part in body if part.data == "object"):
            fields = [part for part in visual if not isinstance(part, Token) and part.data == "field"]
            node.update(_Node(text, name, fields, "center") | node)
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
    if node.word("kind") not in ("", "nature", "decision", "utility"):
        raise unsupported(name, node.word("kind"))
    # A continuous node that Netica has cut at `levels` is a discrete one.
    if node.word("discrete") == "false" and len(node.names("levels")) < 2 and node.word("kind") != "utility":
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
    if name in draft.decisions:
        return
    with node.at("probs" if "probs" in node else "functable"):
        if name in draft.utilities and "functable" in node:
            draft.utilities[name] = draft.numbers(name, node["functable"])
        elif "probs" in node:
            draft.fill(name, _probabilities(draft, name, node["probs"]))
        elif "functable" in node:
            draft.fill(name, _function_table(draft, name, node))
        elif "equation" in node:
            raise DirinetError(
                f"The table of {name!r} is given by an equation only. In Netica, choose Table → "
                "Equation to Table, and save again."
            )
    if "numcases" in node and name in draft.tables:
        with node.at("numcases"):
            draft.weigh(name, _UNDEFINED.sub("0", node["numcases"]))


def _probabilities(draft: Draft, name: str, text: str) -> Floats:
    """Early versions leave out the last probability of each row, which then has its own brackets."""
    *sizes, n_states = draft.shape(name)
    groups = re.findall(r"\(([^()]*)\)", text)
    is_short = len(groups) == math.prod(sizes) and all(
        len(group.replace(",", " ").split()) == n_states - 1 for group in groups
    )
    count = math.prod(sizes) * (n_states - is_short)
    what = f"The table of {name!r}"
    rows = numbers_in(_UNDEFINED.sub("0", text), count, what).reshape(math.prod(sizes), -1)
    undefined = np.zeros(len(rows), bool)
    if _UNDEFINED.search(text):
        marks = [bool(_UNDEFINED.fullmatch(word)) for word in re.findall(r"[^\s(),]+", text)]
        undefined = np.reshape(marks, rows.shape).any(axis=1)
        draft.amend(name, _MADE_UNIFORM)
    if is_short:
        rows = np.column_stack([rows, 1 - rows.sum(axis=1)])
        draft.amend(name, "The rows of {} leave out the last probability, which was taken as the rest.")
    return np.where(undefined[:, None], 1 / n_states, rows)


def _function_table(draft: Draft, name: str, node: Attributes) -> Floats:
    shape = draft.shape(name)
    values = node.names("functable")
    defined = [value for value in dict.fromkeys(values) if not _UNDEFINED.fullmatch(value)]
    codes = {value: _code(value, draft.states[name], name, node) for value in defined}
    rows = deterministic([codes.get(value, 0) for value in values], shape, name).reshape(-1, shape[-1])
    if undefined := [row for row, value in enumerate(values) if value not in codes]:
        rows[undefined] = 1 / shape[-1]
        draft.amend(name, _MADE_UNIFORM)
    return rows


def _code(value: str, states: tuple[str, ...], name: str, node: Attributes) -> int:
    """The position of a state that is given by name, as `#0`, `#1`, ..., or by a number among `levels`."""
    if re.fullmatch(r"#[0-9]{1,5}", value) and int(value[1:]) < len(states):
        return int(value[1:])
    if find(value, states) is None and "levels" in node and re.match(r"[-+.0-9]", value):
        number = as_numbers([value], f"The table of {name!r}")[0]
        levels = [_level(text, name) for text in node.names("levels")]
        is_cut = node.word("discrete") == "false"
        spans = list(map(sorted, itertools.pairwise(levels))) if is_cut else [[x, x] for x in levels]
        # A number on an edge belongs to the interval above it, if there is one.
        fits = [(number == high != low, i) for i, (low, high) in enumerate(spans) if low <= number <= high]
        if fits and len(spans) == len(states):
            return min(fits)[1]
    return position(value, states, f"a state of {name!r}")


def _level(text: str, name: str) -> float:
    is_infinite = text.lstrip("+-").upper() == "INFINITY"
    return float(text) if is_infinite else as_numbers([text], f"`levels` of {name!r}")[0]

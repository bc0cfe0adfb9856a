"""Hugin's NET language, which SamIam, bnlearn and others write too.

In `data` the child's state varies fastest, then that of the last parent. `experience` has a count for
each row, which is the row's strength. A continuous node has `normal (mean, variance)` for each setting of its
discrete parents. A utility's `data` has its values. A decision's is a policy, and is not read.
"""

import math
import re
from typing import Any

import numpy as np
from lark import Tree

from dirinet.core.arrays import Floats
from dirinet.core.errors import DirinetError
from dirinet.core.network.looks import Look
from dirinet.core.network.model import Network
from dirinet.core.nodes.gaussian import Gaussian
from dirinet.core.validate import ROW_SUM_TOLERANCE
from dirinet.formats.networks.attributes import STRING, Attributes, intervals
from dirinet.formats.networks.draft import Draft, unsupported
from dirinet.formats.networks.export import Spelling, exportable, number_rows, positions
from dirinet.formats.networks.grammar import parse, place, without_comments
from dirinet.formats.networks.linear import lines_of, normals_as_text, normals_in
from dirinet.formats.networks.source import check_nesting, decode

_NAMES = Spelling(
    r"[A-Za-z_][A-Za-z0-9_]*",
    reserved="class continuous data decision discrete experience function instance net node potential "
    "temporal utility",
)
# Hugin allows any text, but pgmpy splits a state at spaces, commas or brackets, and drops C comments.
_STATES = Spelling(r'(?!.*(?:data=|states=|//|/\*))(?:(?![",()\\])[!-~])+')
_NOT_IN_LABELS = re.compile(r"[^\w .+<>-]+|(?<=node) ")


def read(content: bytes) -> Network:
    text = without_comments(decode(content), r"%[^\n]*", STRING)
    check_nesting(text, STRING)
    blocks: list[Any] = parse("hugin", text).children
    blocks += [inner for block in blocks if block.data == "class_" for inner in block.children[1:]]
    for instance in (block.children[0] for block in blocks if block.data == "instance"):
        raise DirinetError(
            f"{place(text, instance)} {str(instance)!r} is an instance of another network. In Hugin, "
            "create the run-time domain, which is flat, and save that as a NET file."
        )
    draft = Draft()
    for kind, name, *body in (block.children for block in blocks if block.data == "node"):
        node = Attributes(text, name, body, "states subtype state_values label position")
        with node.at():
            _declare(draft, str(name), kind, node)
            draft.show_as(name, "".join(node.names("label")), corners=node.word("position"))
    for name, look in draft.looks.items():
        draft.looks[name] = look._replace(position=look.position and (look.position[0], -look.position[1]))
    potentials = [
        Attributes(text, family, body, "data experience model_data")
        for family, *body in (block.children for block in blocks if block.data == "potential")
    ]
    linked = {_link(draft, potential): potential for potential in potentials}
    has_tables = any("data" in linked.get(name, ()) for name in draft.chance)
    for name, potential in linked.items():
        if name not in draft.decisions:
            _fill(draft, name, potential, has_tables)
    return draft.finish()


def write(network: Network) -> str:
    given = (*network.variables, *getattr(network, "utilities", ()))
    network = exportable(network, "NET", _NAMES, _STATES, holds=Gaussian, holds_strengths=True)
    names = (*network.variables, *network.utilities)
    renamed = {new: old for old, new in zip(given, names, strict=True) if new != old}
    lines = ["net", "{", "}"]
    placed = positions(network)
    top = max(y for _, y in placed.values())  # Hugin's y axis points up
    for name, (x, y) in placed.items():
        if name in network.numeric:
            lines += ["", f"continuous node {name}", "{"]
        elif name in network.utilities:
            lines += ["", f"utility {name}", "{"]
        else:
            states = " ".join(f'"{state}"' for state in network.states(name))
            kind = "decision" if name in network.decisions else "node"
            lines += ["", f"{kind} {name}", "{", f"  states = ({states});"]
        lines.append(f"  position = ({x} {top - y});")
        if title := network.looks.get(name, Look()).title or renamed.get(name):
            lines.append(f'  label = "{_NOT_IN_LABELS.sub("_", title)}";')
        lines.append("}")
    for name in names:
        parents = sorted(network.parents(name), key=network.numeric.__contains__)
        # pgmpy takes "node " for a declaration wherever it stands, even at the end of a parent's name.
        family = " ".join([name, "|", *parents]).replace("node ", "node\n")
        lines += ["", f"potential ({family})", "{"]
        if name not in network.decisions:
            lines.append(f"  data = {_data(network, name)};")
        if name in network.strengths and name not in network.decisions:
            lines.append(f"  experience = {_nested(np.atleast_1d(network.strengths[name]))};")
        lines.append("}")
    return "\n".join(lines) + "\n"


def _data(network: Network, name: str) -> str:
    if name in network.utilities:
        return _nested(np.atleast_1d(network.utilities[name]))
    if name not in network.numeric:
        return _nested(network.tables[name])
    lines = lines_of(network, name, "NET")
    numbers = [p for p in network.parents(name) if p in network.numeric]
    return _bracketed(normals_as_text(lines, numbers), lines.shape[:-1])


def _declare(draft: Draft, name: str, kind: Tree[Any], node: Attributes) -> None:
    for word in ("function", "temporal"):
        if word in kind.children:
            raise unsupported(name, word)
    if "utility" in kind.children:
        draft.declare_as("utility", name, [])
        return
    if "continuous" in kind.children:
        if "decision" in kind.children:
            raise unsupported(name, "continuous decision")
        draft.declare(name, None)
        return
    states = node.names("states")
    subtype = node.word("subtype")
    if not (states and all(states)):  # the labels are optional where a subtype gives the states
        if subtype == "boolean":
            states = ["false", "true"]
        elif "state_values" in node:
            values = node.names("state_values")
            states = intervals(values) if subtype == "interval" else values
        elif states:
            states = [state or f"state{i}" for i, state in enumerate(states)]
            draft.notices.append(f"Some states of {name!r} have no label, and were named by position.")
    if not states:
        raise DirinetError(f'{name!r} has no states. Add a line such as `states = ("yes" "no");`.')
    draft.declare_as(str(kind.children[-1]), name, states)


def _link(draft: Draft, potential: Attributes) -> str:
    with potential.at():
        child, _, given = potential.head[1:-1].replace(",", " ").partition("|")
        if len(child.split()) != 1:
            raise DirinetError(f"A potential needs one variable before the bar, not {child.strip()!r:.80}.")
        return draft.link(child, given.split())


def _fill(draft: Draft, name: str, potential: Attributes, has_tables: bool) -> None:
    numbers = [parent for parent in draft.parents[name] if not draft.states[parent]]
    if not draft.states[name]:
        _fill_normals(draft, name, numbers, potential)
        return
    with potential.at():
        if numbers:
            raise DirinetError(
                f"{name!r} is discrete, so the continuous {numbers[0]!r} cannot be its parent."
            )
    with potential.at("data"):
        if "data" in potential and name in draft.utilities:
            draft.utilities[name] = draft.numbers(name, potential["data"])
        elif "data" in potential:
            draft.fill(name, _normalised(draft, name, potential["data"]))
        elif potential.names("model_data"):
            raise DirinetError(
                f"The table of {name!r} is given by expressions only. In Hugin, generate the tables and "
                "save them with the network."
            )
        elif has_tables and name not in draft.utilities:
            draft.fill_evenly(name)
    if "experience" in potential and name in draft.tables:
        counts, n_negative = re.subn(r"(?<![eE0-9.])-[0-9.][-+0-9.eE]*", "0", potential["experience"])
        if n_negative:
            draft.notices.append(f"Negative experience of {name!r}, Hugin's mark for none, was read as 0.")
        with potential.at("experience"):
            draft.weigh(name, counts)


def _fill_normals(draft: Draft, name: str, numbers: list[str], potential: Attributes) -> None:
    shape = tuple(len(draft.states[parent]) for parent in draft.parents[name] if parent not in numbers)
    draft.nodes[name] = Gaussian(by="all" if shape else ())
    with potential.at("data"):
        draft.make_room(name, (*shape, len(numbers) + 2))
        if "data" in potential:
            draft.tables[name] = normals_in(potential["data"], name, shape, numbers)
    if "experience" in potential:
        draft.amend(name, "The experience of {} is not read: only tables have strengths.")


def _normalised(draft: Draft, name: str, data: str) -> Floats:
    """Hugin keeps the numbers as they were typed, and divides each row by its sum when it compiles."""
    rows = draft.numbers(name, data).reshape(-1, len(draft.states[name]))
    with np.errstate(over="ignore"):
        sums = rows.sum(axis=1, keepdims=True)
    off = (np.abs(sums - 1) > ROW_SUM_TOLERANCE) & (sums > 0)
    if off.any():
        draft.amend(name, "Rows of {} do not sum to 1; each was divided by its sum, as Hugin does.")
    empty = ~rows.any(axis=1, keepdims=True)
    if empty.any():
        draft.amend(
            name, "Rows of {} are all zeros, as for parents' states with no data; they were made uniform."
        )
    return np.where(empty, 1 / rows.shape[1], rows / np.where(off, sums, 1))


def _nested(array: Floats) -> str:
    """The numbers, with a pair of brackets for each axis and a line for each row."""
    return _bracketed([f"({row})" for row in number_rows(array)], array.shape[:-1])


def _bracketed(rows: list[str], shape: tuple[int, ...]) -> str:
    spans = [math.prod(shape[axis:]) for axis in range(len(shape))]
    return "\n    ".join(
        "(" * sum(i % span == 0 for span in spans) + row + ")" * sum((i + 1) % span == 0 for span in spans)
        for i, row in enumerate(rows)
    )

"""XMLBIF (Cozman), which Weka, JavaBayes and AIspace use.

In version 0.3 the child's state varies fastest in a table, then that of the last parent. Earlier versions
say VALUE and PROBABILITY for OUTCOME and DEFINITION, and the child's state varies slowest, as in BIF.
"""

from html import escape

import numpy as np

from dirinet.core.errors import DirinetError
from dirinet.core.network.model import Network
from dirinet.formats.networks import xdsl
from dirinet.formats.networks.draft import Draft, unsupported
from dirinet.formats.networks.export import Spelling, exportable, number_rows, positions
from dirinet.formats.networks.xml_tree import Element, parse_xml

_WORD = r"[^\s\x00-\x1f\x7f\ud800-\udfff\ufffe\uffff]+"
_NAMES = Spelling(f"{_WORD}(?: {_WORD})*")


def read(content: bytes) -> Network:
    root = parse_xml(content)
    if root.tag == "smile":
        return xdsl.from_tree(root)
    networks = [root] if root.tag == "network" else list(root.below("network"))
    if len(networks) != 1:
        raise DirinetError(f"XMLBIF needs one <NETWORK>, but this <{root.tag}> has {len(networks)}.")
    draft = Draft()
    for variable in networks[0].below("variable"):
        with variable.at():
            _declare(draft, variable)
    is_early = root.attributes.get("version", "0") < "0.3"
    for definition in networks[0].below("definition", "probability"):
        with definition.at():
            name = draft.link(definition.one("for").text, [given.text for given in definition.all("given")])
            if name in draft.utilities:
                draft.utilities[name] = draft.numbers(name, definition.one("table").text)
            elif definition.all("table") and name not in draft.decisions:
                values = draft.numbers(name, definition.one("table").text)
                if is_early and definition.tag == "probability":
                    values = values.reshape(len(draft.states[name]), -1).T
                draft.fill(name, values)
    return draft.finish()


def write(network: Network) -> str:
    network = exportable(network, "XMLBIF", _NAMES, _NAMES)
    lines = [
        '<?xml version="1.0" encoding="UTF-8"?>',
        '<BIF VERSION="0.3">',
        "<NETWORK>",
        "<NAME>unknown</NAME>",
    ]
    for name, (x, y) in positions(network).items():
        kind = (
            "utility" if name in network.utilities else "decision" if name in network.decisions else "nature"
        )
        lines += [f'<VARIABLE TYPE="{kind}">', _element("NAME", name)]
        lines += [_element("OUTCOME", state) for state in network.declared_states.get(name, ["0"])]
        lines += [_element("PROPERTY", f"position = ({x}, {y})"), "</VARIABLE>"]
    for name, table in {
        **{name: network.tables[name] for name in network.variables},
        **network.utilities,
    }.items():
        lines += ["<DEFINITION>", _element("FOR", name)]
        lines += [_element("GIVEN", parent) for parent in network.parents(name)]
        if name not in network.decisions:
            lines.append(_element("TABLE", "\n    ".join(number_rows(np.atleast_1d(table)))))
        lines.append("</DEFINITION>")
    return "\n".join([*lines, "</NETWORK>", "</BIF>", ""])


def _declare(draft: Draft, variable: Element) -> None:
    name = variable.one("name").text
    kinds = (variable.attributes.get("type", "nature"), *(child.text for child in variable.all("type")))
    kind = next((kind for kind in map(str.lower, kinds) if kind not in ("nature", "chance", "discrete")), "")
    if kind not in ("", "decision", "utility"):
        raise unsupported(name, kind)
    draft.declare_as(kind, name, [state.text for state in variable.all("outcome", "value")])
    draft.show_as(
        name, corners="".join(p.text for p in variable.all("property") if p.text.startswith("position"))
    )


def _element(tag: str, text: str) -> str:
    return f"  <{tag}>{escape(text, quote=False)}</{tag}>"

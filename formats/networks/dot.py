"""The graph in Graphviz's DOT language, for writing."""

from dirinet.core.network.base import Model
from dirinet.core.network.model import Network


def write(network: Model) -> str:
    """Hidden variables are dashed. Over time, an arc from an earlier step is labelled with its lag.

    Decisions are boxes, and utilities diamonds.
    """
    utilities = network._utility_parents if isinstance(network, Network) else {}
    lines = []
    for name in (*network.variables, *utilities):
        # Graphviz would draw "&lt;" in a label as "<".
        attributes = [f"label={_quoted(name.replace('&', '&amp;'))}"] if "&" in name else []
        if name in network.hidden:
            attributes.append("style=dashed")
        if name in (*network.decisions, *utilities):
            attributes.append("shape=diamond" if name in utilities else "shape=box")
        lines.append(f"{_quoted(name)} [{', '.join(attributes)}]" if attributes else _quoted(name))
    for _, parents, child, _ in network._last_families.values():
        for parent in parents:
            lag = f' [label="lag {parent.lag}"]' if parent.lag > 0 else ""
            lines.append(f"{_quoted(parent.variable)} -> {_quoted(child.variable)}{lag}")
    lines += [f"{_quoted(parent)} -> {_quoted(name)}" for name, own in utilities.items() for parent in own]
    return "digraph {\n" + "".join(f"  {line};\n" for line in lines) + "}\n"


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'

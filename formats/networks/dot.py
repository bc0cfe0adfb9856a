"""The graph in Graphviz's DOT language, for writing."""

from dirinet.core.network.base import Model


def write(network: Model) -> str:
    """Hidden variables are dashed. Over time, an arc from an earlier step is labelled with its lag."""
    lines = []
    for name in network.variables:
        # Graphviz would draw "&lt;" in a label as "<".
        attributes = [f"label={_quoted(name.replace('&', '&amp;'))}"] if "&" in name else []
        if name in network.hidden:
            attributes.append("style=dashed")
        lines.append(f"{_quoted(name)} [{', '.join(attributes)}]" if attributes else _quoted(name))
    for _, parents, child, _ in network._last_families.values():
        for parent in parents:
            lag = f' [label="lag {parent.lag}"]' if parent.lag > 0 else ""
            lines.append(f"{_quoted(parent.variable)} -> {_quoted(child.variable)}{lag}")
    return "digraph {\n" + "".join(f"  {line};\n" for line in lines) + "}\n"


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'

"""The graph in Graphviz's DOT language, for writing."""

from dirinet.core.network.model import Network


def write(network: Network) -> str:
    """Hidden variables are dashed."""
    lines = []
    for name in network.variables:
        # Graphviz would draw "&lt;" in a label as "<".
        attributes = [f"label={_quoted(name.replace('&', '&amp;'))}"] if "&" in name else []
        if name in network.hidden:
            attributes.append("style=dashed")
        lines.append(f"{_quoted(name)} [{', '.join(attributes)}]" if attributes else _quoted(name))
    lines += [f"{_quoted(parent)} -> {_quoted(child)}" for parent, child in network.arcs]
    return "digraph {\n" + "".join(f"  {line};\n" for line in lines) + "}\n"


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'

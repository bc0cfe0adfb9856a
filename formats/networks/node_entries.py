"""A node of any kind as plain data: its tag, or a dict of its `kind` and its options."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from dirinet.core.errors import DirinetError, suggestion
from dirinet.core.nodes.base import Node
from dirinet.core.nodes.decisions import Decision, Utility
from dirinet.core.nodes.kinds import KINDS


def node_entry(node: Node) -> str | dict[str, Any]:
    return {"kind": node.tag, **plain(node.options)} if node.options else node.tag


def node_from(entry: str | Mapping[str, Any]) -> Node:
    options = {"kind": entry} if isinstance(entry, str) else dict(entry)
    if "kind" not in options:
        raise DirinetError('The node has no `kind`. Add one, as in { kind = "logistic", terms = ["a:b"] }.')
    kind = kind_named(str(options.pop("kind")))
    for name in options:
        if name not in option_names(kind):
            raise DirinetError(
                f"A {kind.tag} node has no option {name!r}. {suggestion(name, option_names(kind))}"
            )
    return kind(**options)


def kind_named(text: str) -> type[Node]:
    """By its tag, such as "noisy_or"; or by its name in Python, "NoisyOR"."""
    kinds = KINDS | {kind.tag: kind for kind in (Decision, Utility)}
    for tag, kind in kinds.items():
        if text.strip().casefold().replace("-", "_") in (tag, kind.__name__.casefold()):
            return kind
    raise DirinetError(f"Unknown kind of node {text!r:.60}. {suggestion(text, sorted(kinds))}")


def option_names(kind: type[Node]) -> list[str]:
    return [field.name for field in fields(kind)]


def plain(value: Any) -> Any:
    """With lists in place of tuples, as it is read back."""
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value

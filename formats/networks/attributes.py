"""The `name = value;` attributes of a node, which Hugin and Netica write alike."""

import itertools
import re
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any

from lark import Token

from dirinet.core.errors import DirinetError
from dirinet.core.labels import label
from dirinet.formats.decoding import text_of
from dirinet.formats.networks.grammar import place
from dirinet.formats.networks.source import prefixed

STRING = r'"(?:[^"\\]++|\\[\s\S])*+"?'  # an unclosed one is left for the grammar to report


class Attributes(dict[str, Token]):
    """The values, as written, of the node or potential that starts at `head`."""

    escapes = r'\\([\\"nt])'

    def __init__(self, text: str, head: Token, statements: Iterable[Any], needed: str) -> None:
        """Only the attributes in `needed` are kept, and it is an error to give one of them twice."""
        self.text = text
        self.head = head
        for key, *value in (statement.children for statement in statements):
            if key in needed.split() and value and isinstance(value[0], Token):
                if key in self:
                    raise DirinetError(f"{place(text, key)} `{key}` is given twice. Remove one.")
                self[str(key)] = value[0]

    def at(self, key: str = "") -> AbstractContextManager[None]:
        """Errors in the block get the line of this attribute, or else of the node."""
        return prefixed(place(self.text, self.get(key, self.head)))

    def word(self, key: str) -> str:
        return self.get(key, "").strip().strip('"').lower()

    def names(self, key: str) -> list[str]:
        """The strings and bare words in a list, however it is nested."""
        return [self.unquoted(item) for item in re.findall(rf'{STRING}|[^\s(),"]+', self.get(key, ""))]

    def unquoted(self, item: str) -> str:
        if not item.startswith('"'):
            return item
        unfolded = re.sub(r"\\\n\s*", "", item[1:-1])
        return re.sub(self.escapes, _unescaped, unfolded)


def intervals(edges: list[str]) -> list[str]:
    """Names for the states that lie between consecutive edges."""
    return [f"{label(low)} to {label(high)}" for low, high in itertools.pairwise(edges)]


def _unescaped(escape: re.Match[str]) -> str:
    """A character after a backslash, or else a run of bytes in hexadecimal."""
    if escape[1]:
        return {"n": "\n", "t": "\t", "|": ""}.get(escape[1], escape[1])
    return text_of(
        bytes.fromhex(escape[0].replace("\\", "")), "a string's escapes", "Retype it in the program."
    )

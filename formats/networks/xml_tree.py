"""XML as a tree whose elements know their lines. No entity is expanded and nothing external is loaded."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from xml.parsers.expat import ErrorString

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser, ParseError

from dirinet.core.errors import DirinetError
from dirinet.core.limits import enforce
from dirinet.formats.networks.source import prefixed

_BYTES_PER_TAG = 500


@dataclass(slots=True)
class Element:
    """Tags and the names of attributes are in lower case, without their namespace."""

    tag: str
    attributes: dict[str, str]
    line: int
    column: int
    children: list["Element"] = field(default_factory=list)
    pieces: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(self.pieces).strip()

    def all(self, *tags: str) -> list["Element"]:
        return [child for child in self.children if child.tag in tags]

    def one(self, tag: str) -> "Element":
        if len(found := self.all(tag)) != 1:
            raise DirinetError(f"This <{self.tag}> needs one <{tag}>, but has {len(found)}.")
        return found[0]

    def below(self, *tags: str) -> Iterator["Element"]:
        """The descendants that have one of these tags, in the order of the file."""
        waiting = self.children[::-1]
        while waiting:
            if (element := waiting.pop()).tag in tags:
                yield element
            else:
                waiting += element.children[::-1]

    def at(self) -> AbstractContextManager[None]:
        """Errors in the block get this element's line."""
        return prefixed(f"Line {self.line}, column {self.column}:")


def parse_xml(content: bytes) -> Element:
    """The root element."""
    enforce("memory_bytes", content.count(b"<") * _BYTES_PER_TAG, "Parsing its elements")
    content = re.sub(rb"^<\?XML VERSION=", b"<?xml version=", content)  # as early JavaBayes wrote it
    builder = _Builder()
    try:
        builder.parser.feed(content)
        builder.parser.close()
    except ParseError as error:
        line, column = error.position
        fault = ErrorString(error.code)
        raise DirinetError(f"Line {line}, column {column + 1}: This is not valid XML: {fault}.") from None
    except DefusedXmlException:
        raise DirinetError(
            f"Line {builder.expat.CurrentLineNumber}: It declares an XML entity, and entities are never "
            "expanded. Write out the entity's text, and remove the declaration."
        ) from None
    except DirinetError:
        raise
    except (LookupError, ValueError) as error:
        raise DirinetError(f"Its declared encoding cannot be read ({error}). Save it as UTF-8.") from None
    return builder.open[0].children[0]


class _Builder:
    def __init__(self) -> None:
        self.open = [Element("", {}, 0, 0)]
        self.parser = DefusedXMLParser(target=self, forbid_entities=True, forbid_external=True)
        self.expat = self.parser.parser
        self.expat.specified_attributes = True  # a DTD's default would be copied into every element

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        enforce("file_nesting", len(self.open), "The depth of its elements")
        named = {_local(key): value for key, value in attributes.items()}
        element = Element(
            _local(tag), named, self.expat.CurrentLineNumber, self.expat.CurrentColumnNumber + 1
        )
        self.open[-1].children.append(element)
        self.open.append(element)

    def data(self, text: str) -> None:
        self.open[-1].pieces.append(text)

    def end(self, tag: str) -> None:
        self.open.pop()

    def close(self) -> None:
        pass


def _local(name: str) -> str:
    return name.rpartition("}")[2].lower()

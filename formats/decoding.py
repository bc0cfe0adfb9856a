"""Bytes to text, for tables and network files alike. A file has one encoding from start to end."""

import codecs
import re

from dirinet.core.errors import DirinetError, notify

_CANDIDATES = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
"""Left to choose from all encodings, chardet misreads small Western files."""
_WORD = re.compile(r"[^\s,;|\"]{0,20}[^\x00-\x7f][^\s,;|\"]{0,20}")


def encoding_of(content: bytes, source: str, remedy: str) -> str:
    import chardet

    found = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_CANDIDATES)["encoding"]
    if found is None:
        raise DirinetError(f"The bytes of {source} are not text in UTF-8, UTF-16 or Windows-1252. {remedy}")
    return "utf-8" if found == "ascii" else codecs.lookup(found).name


def assumption(content: bytes, source: str, remedy: str) -> str:
    """The notice for text that was taken as Windows-1252, which no bytes can confirm."""
    word = _WORD.search(content.decode("cp1252", "replace"))
    return (
        f"The text of {source} is not UTF-8, so Windows-1252 was assumed, which gives "
        f"{word and word[0]!r}. That may be garbled. {remedy}"
    )


def text_of(content: bytes, source: str, remedy: str) -> str:
    encoding = encoding_of(content, source, remedy)
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise DirinetError(f"Line {line} of {source} is not text in {encoding}. {remedy}") from None
    if encoding == "cp1252":
        notify(assumption(content, source, remedy))
    return text

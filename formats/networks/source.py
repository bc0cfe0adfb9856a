"""A file's bytes and text, within the limits, and errors that say where in it they are."""

import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.errors import DirinetError
from dirinet.core.limits import current_limits, enforce
from dirinet.formats.decoding import text_of

_BLOCK = 1 << 20


class Place(NamedTuple):
    """A position in a text. Its line and column are worked out only when it is shown."""

    text: str
    offset: int

    def __str__(self) -> str:
        line = self.text.count("\n", 0, self.offset) + 1
        return f"Line {line}, column {self.offset - self.text.rfind('\n', 0, self.offset)}:"


@contextmanager
def prefixed(where: object) -> Iterator[None]:
    """Put `where` before the message of any error about the input that the block raises."""
    try:
        yield
    except DirinetError as error:
        raise type(error)(f"{where} {error}") from None


def read_bytes(path: Path) -> bytes:
    """The content of a file, unpacked if it is gzipped. Reading stops once it passes the limit."""
    blocks = []
    size = 0
    limit = current_limits().file_bytes
    try:
        with path.open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
            while size <= limit and (block := stream.read(_BLOCK)):
                blocks.append(block)
                size += len(block)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise DirinetError(f"It is a gzip file that is damaged or cut short ({error}).") from None
    except (OSError, ValueError) as error:
        raise DirinetError(f"{getattr(error, 'strerror', None) or error}.") from None
    enforce("file_bytes", size, "The part read so far, unpacked,")
    content = b"".join(blocks)
    if not content or content.isspace():
        raise DirinetError("The file is empty.")
    return content


def decode(content: bytes) -> str:
    """Text with plain line ends. The formats name no encoding, and older programs write Windows-1252."""
    text = text_of(content, "the file", "Save it as UTF-8.")
    if "\0" in text:
        raise DirinetError("It holds NUL bytes, so it is not text in UTF-8, UTF-16 or Windows-1252.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def check_nesting(text: str, opaque: str) -> None:
    """Refuse brackets nested past the limit. Those within matches of the pattern `opaque` do not count."""
    others = bytes(set(range(256)) - set(b"([{}])"))
    brackets = re.sub(opaque, "", text).encode().translate(None, others)
    steps = np.frombuffer(brackets.translate(bytes.maketrans(b"([{}])", b"\1\1\1\xff\xff\xff")), np.int8)
    depth = 0
    for start in range(0, steps.size, _BLOCK):
        depths = depth + np.cumsum(steps[start : start + _BLOCK])
        enforce("file_nesting", int(depths.max()), "The depth of its brackets")
        depth = depths[-1]


def numbers_in(text: str, count: int, what: str) -> Floats:
    """The `count` numbers in `text`, between spaces, commas or brackets. `what` is their table or row."""
    words = text.replace(",", " ").replace("(", " ").replace(")", " ").split(None, count)
    if text.count("(") != text.count(")"):
        raise DirinetError(f"{what} has a bracket without its partner.")
    if len(words) != count:
        found = len(words) if len(words) < count else "more"
        raise DirinetError(f"{what} needs {count} number{('s' if count > 1 else '')}, but has {found}.")
    return as_numbers(words, what)


def as_numbers(words: list[str], what: str) -> Floats:
    try:
        values = np.array(words, dtype=float)
        if np.isfinite(values).all():
            return values
        wrong = words[int(np.argmin(np.isfinite(values)))]
    except ValueError:
        wrong = next(word for word in words if not _is_number(word))
    raise DirinetError(f"{what} holds {wrong!r:.40}, which is not a finite number.")


def _is_number(word: str) -> bool:
    try:
        float(word)
    except ValueError:
        return False
    return True

"""Bytes to text, for tables and network files alike. A file has one encoding from start to end."""

import codecs
import itertools
import re
from collections.abc import Iterable, Iterator

from dirinet.core.errors import DirinetError, notify

_CANDIDATES = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
"""Left to choose from all encodings, a detector misreads small Western files."""
_NOT_PLAIN = re.compile(rb"[^\x01-\x7f]")
_WORD = re.compile(r"[^\s,;|\"]{0,20}[^\x00-\x7f][^\s,;|\"]{0,20}")


def text_of(content: bytes, source: str, remedy: str) -> str:
    return b"".join(as_utf8([content], source, remedy)).decode()


def as_utf8(
    pieces: Iterable[bytes], source: str, remedy: str, encoding: str | None = None
) -> Iterator[bytes]:
    """The consecutive `pieces` of a file in UTF-8, without a byte order mark.

    ASCII is the same in all encodings but the wide ones, so the choice waits for the first other byte.
    """
    pieces, lines, is_assumed = iter(pieces), 0, False
    if encoding is None:
        for piece in pieces:
            if not piece.isascii() or b"\0" in piece[:4]:
                break
            lines += piece.count(b"\n")
            yield piece
        else:
            return
        piece += next(pieces, b"")  # so that the first such character is whole
        encoding, pieces = _detected(piece, source, remedy), itertools.chain([piece], pieces)
        is_assumed = encoding == "cp1252"
    is_utf8 = codecs.lookup(encoding).name == "utf-8"
    for i, (piece, text) in enumerate(_decoded(pieces, encoding, lines, source, remedy)):
        if is_assumed and not i:
            word = _WORD.search(text)
            notify(
                f"The text of {source} is not UTF-8, so Windows-1252 was assumed, which gives "
                f"{word and word[0]!r}. That may be garbled. {remedy}"
            )
        piece = piece if is_utf8 else text.encode()
        yield piece if i or lines else piece.removeprefix(codecs.BOM_UTF8)


def _detected(sample: bytes, source: str, remedy: str) -> str:
    import chardet

    # From the first pair of bytes that tells anything: chardet takes a header "BMI" for a bitmap's mark.
    telling = _NOT_PLAIN.search(sample)
    sample = sample[telling.start() // 2 * 2 if telling else 0 :]
    found = chardet.detect(sample, max_bytes=len(sample), include_encodings=_CANDIDATES)["encoding"]
    if found is None:
        raise DirinetError(f"The bytes of {source} are not text in UTF-8, UTF-16 or Windows-1252. {remedy}")
    return codecs.lookup(found).name


def _decoded(
    pieces: Iterator[bytes], encoding: str, lines: int, source: str, remedy: str
) -> Iterator[tuple[bytes, str]]:
    decoder = codecs.getincrementaldecoder(encoding)()
    for piece in itertools.chain(pieces, [None]):
        try:
            text = decoder.decode(piece or b"", final=piece is None)
        except UnicodeError as error:
            if piece is None:
                raise DirinetError(
                    f"The text of {source} is damaged or cut short: it ends within a character of {encoding}."
                ) from None
            before = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
            line = lines + before.count(b"\n") + 1
            raise DirinetError(f"Line {line} of {source} is not text in {encoding}. {remedy}") from None
        lines += text.count("\n")
        yield piece or b"", text

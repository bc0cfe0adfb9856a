"""Parsing text with one of the grammars in this folder."""

import re
from functools import cache
from importlib import resources

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken

from dirinet.core.errors import DirinetError
from dirinet.core.limits import enforce
from dirinet.formats.networks.source import Place

C_COMMENT = r"//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)"
_BYTES_PER_TOKEN = 600


def without_comments(text: str, comment: str, opaque: str) -> str:
    """`text` with spaces in place of comments, so that positions stay. Matches of `opaque` are spared."""

    def blank(match: re.Match[str]) -> str:
        if match["comment"] is None:
            return match[0]
        if match[0].startswith("/*") and not match[0].endswith("*/"):
            raise DirinetError(f"{Place(text, match.start())} This comment is never closed.")
        return "\n".join(" " * len(line) for line in match[0].split("\n"))

    return re.sub(f"{opaque}|(?P<comment>{comment})", blank, text)


def parse(grammar: str, text: str) -> Tree[Token]:
    """The tree of `text` under the grammar `<grammar>.lark`. A syntax error gives line and column."""
    parser = _parser(grammar)
    progress = parser.parse_interactive(text)
    try:
        token = None
        for count, token in enumerate(progress.iter_parse()):  # noqa: B007
            if count % 10_000 == 0:
                enforce("memory_bytes", count * _BYTES_PER_TOKEN, "The part parsed so far")
        return progress.feed_eof(token)
    except UnexpectedToken as error:
        expected = progress.accepts() or error.expected
        offset = len(text.rstrip()) if error.token.type == "$END" else error.token.start_pos or 0
    except UnexpectedCharacters as error:
        expected = error.allowed
        offset = error.pos_in_stream or 0
    found = text[offset : offset + 30].partition("\n")[0].strip()
    options = " or ".join(sorted(_in_words(parser, name) for name in expected if name != "WS"))
    raise DirinetError(
        f"{Place(text, offset)} Expected {options}, but {f'found {found!r}' if found else 'the file ends'}."
    )


def place(text: str, token: Token) -> Place:
    return Place(text, token.start_pos or 0)


@cache
def _parser(grammar: str) -> Lark:
    source = resources.files(__package__).joinpath(f"{grammar}.lark").read_text(encoding="utf-8")
    return Lark(source, parser="lalr")


def _in_words(parser: Lark, terminal: str) -> str:
    """A literal as it is spelled; any other terminal by its name, which the grammars choose to be read."""
    if terminal in ("$END", "<END-OF-FILE>"):
        return "the end of the file"
    pattern = parser.get_terminal(terminal).pattern
    return repr(pattern.value) if pattern.type == "str" else terminal.lower().replace("_", " ").strip()

"""Labels that look alike, and whether they are one state."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from dirinet.core.errors import DirinetError
from dirinet.core.labels import folded

_TRUTH = {"0": "false", "1": "true"}
_GENOTYPE = re.compile(r"(?:([a-z])[/|]?\1[ ;]?)+")


def spelling(text: str) -> str:
    """The same for labels that differ only in case, spaces, width of letters, or a period after a word."""
    return re.sub(r"(?<=[^\W\d]{2})\.$", "", folded(unicodedata.normalize("NFKC", text)))


def likeness(text: str) -> str:
    """What labels that may be one state share. Beside True and False, 1 and 0 are such labels."""
    return _TRUTH.get(text) or spelling(text)


def merged(
    name: str, labels: Sequence[str], counts: Counter[str], places: Mapping[str, str], *, is_asked: bool
) -> tuple[str, ...]:
    """The commonest of each set of labels that are alike. Unless that `is_asked`, a doubt is an error."""
    alike = defaultdict(list)
    for text in labels:
        alike[likeness(text)].append(text)
    for texts in alike.values():
        if texts[1:] and not is_asked and _may_differ(texts, counts):
            shown = " and ".join(f"{text!r} ({places.get(text, '')})" for text in texts)
            raise DirinetError(
                f"The column {name!r} has {shown}, which may mean the same. If they are one state, use "
                "`letter_case='merge'` (--letter-case merge); if they are different states, like the "
                "genotypes AA and Aa, use `letter_case='keep'`. Declaring the states settles it too."
            )
    return tuple(max(texts, key=counts.__getitem__) for texts in alike.values())


def _may_differ(texts: list[str], counts: Counter[str]) -> bool:
    """Letter case tells genotypes apart, and may tell codes: those of one or two letters, or in mixed case.

    A code's second spelling is a slip if it has less than a twentieth of the cases of the first.
    """
    if len(set(map(spelling, texts))) > 1 or _GENOTYPE.fullmatch(spelling(texts[0])):
        return True
    is_mixed = any(
        text not in (text.lower(), text.upper(), text.title(), text.capitalize()) for text in texts
    )
    is_code = is_mixed or (
        len(texts[0]) <= 2 and spelling(texts[0]) not in ("no", "y", "n", "ja", "si", "ok")
    )
    second, first = sorted(counts[text] for text in texts)[-2:]
    return is_code and 20 * second >= first

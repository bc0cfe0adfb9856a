"""BIF, the Interchange Format for Bayesian Networks (Cozman, version 0.15), and its dialects.

Names may be quoted or bare, with or without commas and the bar. A row names its parents' states, so
rows come in any order. In a `table`, unlike in every other format, the child's state varies slowest.
"""

import itertools
import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from lark import Token, Tree

from dirinet.core.arrays import Floats
from dirinet.core.errors import DirinetError, listing
from dirinet.core.labels import label, position
from dirinet.core.network.model import Network
from dirinet.core.validate import probability_rows
from dirinet.formats.networks.canonical import noisy_max
from dirinet.formats.networks.draft import Draft, unsupported
from dirinet.formats.networks.export import Spelling, exportable, number_rows, refuse_decisions
from dirinet.formats.networks.grammar import C_COMMENT, parse, place, without_comments
from dirinet.formats.networks.source import Place, as_numbers, decode, numbers_in, prefixed

_NOT_COMMENT = r'"[^"\n]*"|://'
_ROW = re.compile(r'\(((?:[^;")]++|"[^"]*"|\)(?!\s*+[-+.0-9]))*+)\)([^;]*+);\s*+')
_NOISY_MAX = re.compile(r"property\W+function\W+(?:max|noisy.?(?:max|or))\b", re.IGNORECASE)

_KEYWORDS = "default discrete network probability property table type variable"
# What both pyAgrum and pgmpy read. The latter takes "table1" in a block's heading for a table.
_WORD = r"(?:[0-9]+(?![eE]))?[A-Za-z_][A-Za-z0-9_.?%-]*"
_NAMES = Spelling(rf"(?!.*(?:table|default)[-.0-9eE]){_WORD}", reserved=_KEYWORDS)
_STATES = Spelling(rf"{_WORD}|-?[0-9]+", reserved=_KEYWORDS)


def read(content: bytes) -> Network:
    text = decode(content)
    if text.lstrip().startswith("<"):  # Weka gives XMLBIF this extension too
        from dirinet.formats.networks import xmlbif

        return xmlbif.read(content)
    if "//" in text or "/*" in text:
        text = without_comments(text, C_COMMENT, _NOT_COMMENT)
    blocks: list[Any] = parse("bif", text).children
    draft = Draft()
    for name, *statements in (block.children for block in blocks if block.data == "variable"):
        with prefixed(place(text, name)):
            _declare(draft, name.strip().strip('"'), [s for s in statements if isinstance(s, Tree)])
            corners = [s for s in statements if isinstance(s, str) and re.match(r"property\W+position", s)]
            draft.show_as(name.strip().strip('"'), corners="".join(corners))
    tables = []
    for family, *statements in (block.children for block in blocks if block.data == "probability"):
        with prefixed(place(text, family)):
            tables.append(_Table(draft, _link(draft, family[1:-1]), place(text, family), statements))
    expanded = [table.name for table in tables if table.fill()]
    return _finish_noisy(draft, expanded) if expanded else draft.finish()


def write(network: Network) -> str:
    refuse_decisions(network, "BIF")
    network = exportable(network, "BIF", _NAMES, _STATES)
    lines = ["network unknown {", "}"]
    for name in network.variables:
        states = network.states(name)
        lines += [f"variable {name} {{", f"  type discrete [ {len(states)} ] {{ {', '.join(states)} }};", "}"]
    for name in network.variables:
        parents = network.parents(name)
        rows = number_rows(network.tables[name], ", ")
        if parents:
            settings = itertools.product(*map(network.states, parents))
            lines.append(f"probability ( {name} | {', '.join(parents)} ) {{")
            lines += [f"  ({', '.join(given)}) {row};" for given, row in zip(settings, rows, strict=True)]
        else:
            lines += [f"probability ( {name} ) {{", f"  table {rows[0]};"]
        lines.append("}")
    return "\n".join(lines) + "\n"


def _finish_noisy(draft: Draft, expanded: list[str]) -> Network:
    """Finish a file in the DXpress dialect, which has noisy-max nodes and no block for a lone node."""
    linked = set(draft.parents).union(*draft.parents.values())
    for name in draft.states:
        if name not in linked:
            draft.fill_evenly(draft.link(name, ()))
    draft.notices.append(
        f"The noisy-max nodes {listing(expanded)} were expanded into tables. The row with every parent in "
        "its first state was taken as the leak, and each other row as one cause's effect without the leak."
    )
    return draft.finish()


def _split(text: str, *, at_spaces: bool = False) -> list[str]:
    """The names in a list. A bare name runs to the next comma, or with `at_spaces` to the next space."""
    bare = r'[^\s,"]+' if at_spaces else r'[^\s,"][^,"\n]*'
    return [label(name.strip('"')) for name in re.findall(rf'"[^"]*"|{bare}', text)]


def _split_into(text: str, count: int) -> list[str]:
    """The names in a list that should have `count`, which shows whether spaces separate them."""
    names = _split(text)
    return names if len(names) == count or "," in text else _split(text, at_spaces=True)


def _declare(draft: Draft, name: str, types: list[Any]) -> None:
    if len(types) != 1:
        raise DirinetError(f"{name!r} needs one line such as `type discrete [ 2 ] {{ yes, no }};`.")
    if types[0].data == "continuous":
        raise unsupported(name, "continuous")
    count, listed = types[0].children
    states = _split_into(listed[1:-1], int(count))
    if len(states) != int(count):
        raise DirinetError(f"{name!r} is to have {count} states, but lists {len(states)}: {listing(states)}.")
    draft.declare(name, states)


def _link(draft: Draft, family: str) -> str:
    listed = re.sub(r'("[^"]*")|\|', lambda match: match[1] or ",", family)
    members = []
    for name in _split(listed):
        words = name.split()
        is_several = name not in draft.states and words and all(word in draft.states for word in words)
        members += words if is_several else [name]
    if not members:
        raise DirinetError("This probability block names no variable.")
    return draft.link(members[0], members[1:])


class _Table:
    """The statements of one probability block. Rows take precedence over `table`, and that over `default`."""

    def __init__(self, draft: Draft, name: str, where: Place, statements: list[Any]) -> None:
        self.draft = draft
        self.name = name
        self.where = where
        self.parents = draft.parents[name]
        self.codes = [{state: i for i, state in enumerate(draft.states[p])} for p in self.parents]
        self.n_states = len(draft.states[name])
        tokens = [s for s in statements if isinstance(s, Token)]
        self.runs = [token for token in tokens if token.type == "A_ROW"]
        self.wholes: list[Any] = [s for s in statements if isinstance(s, Tree)]
        self.is_noisy = bool(self.parents) and not self.wholes and any(map(_NOISY_MAX.match, tokens))
        # Every table's size is checked here, before any is filled.
        self.shape = draft.shape(name) if self.runs or self.wholes else None

    def fill(self) -> bool:
        """Put the table, if one is given, in the draft. Tell whether it was expanded from a noisy-max."""
        if self.shape is None:
            return False
        rows = np.full((math.prod(self.shape[:-1]), self.n_states), np.nan)
        self._set_wholes(rows)
        self._set_rows(rows)
        with prefixed(self.where):
            if self.is_noisy and (expansion := self._expanded(rows, self.shape)) is not None:
                self.draft.fill(self.name, expansion)
                return True
            self._require(rows, np.arange(len(rows)))
            self.draft.fill(self.name, rows)
        return False

    def _set_wholes(self, rows: Floats) -> None:
        for kind in ("default", "table"):
            for i, numbers in enumerate(whole.children[0] for whole in self.wholes if whole.data == kind):
                with prefixed(place(self.where.text, numbers)):
                    if i:
                        raise DirinetError(f"{self.name!r} has a second `{kind}`. Remove one.")
                    if kind == "table":
                        rows[:] = self.draft.numbers(self.name, numbers).reshape(self.n_states, -1).T
                    else:
                        rows[:] = numbers_in(numbers, self.n_states, f"The default row of {self.name!r}")

    def _set_rows(self, rows: Floats) -> None:
        words: list[str] = []
        offsets: dict[int, int] = {}
        for match in self._matches():
            try:
                row = self._row(match[1])
                numbers = match[2].replace(",", " ").split(None, self.n_states)
                if len(numbers) != self.n_states:
                    numbers_in(match[2], self.n_states, f"The row {self._describe(row)}")
                    raise DirinetError(f"The row {self._describe(row)} has a stray bracket.")
                if row in offsets:
                    raise DirinetError(f"The row {self._describe(row)} is given twice.")
            except DirinetError as error:
                raise DirinetError(f"{Place(self.where.text, match.start())} {error}") from None
            offsets[row] = match.start()
            words += numbers
        try:
            values = as_numbers(words, "").reshape(-1, self.n_states)
            rows[list(offsets)] = probability_rows(values, str)
        except DirinetError:
            self._find_fault(offsets, words)
            raise

    def _find_fault(self, offsets: dict[int, int], words: list[str]) -> None:
        """Check the rows one at a time, to give the line of the first whose numbers are wrong."""
        for (row, offset), numbers in zip(
            offsets.items(), itertools.batched(words, self.n_states), strict=True
        ):
            with prefixed(Place(self.where.text, offset)):
                name = self._describe(row)
                probability_rows(as_numbers(list(numbers), f"The row {name}"), [name].__getitem__)

    def _matches(self) -> Iterator[re.Match[str]]:
        for run in self.runs:
            offset = run.start_pos or 0
            end = run.end_pos or 0
            while offset < end:
                if not (match := _ROW.match(self.where.text, offset, end)):
                    where = Place(self.where.text, offset)
                    raise DirinetError(f"{where} Expected a row such as `(yes, no) 0.2, 0.8;`.")
                yield match
                offset = match.end()

    def _row(self, setting: str) -> int:
        """The number of the row for a list of the parents' states."""
        row = 0
        try:  # most files spell every state exactly, with commas between
            for codes, state in zip(self.codes, setting.split(","), strict=True):
                row = row * len(codes) + codes[state.strip()]
            return row
        except (KeyError, ValueError):
            row = 0
            states = _split_into(setting, len(self.parents))
        if len(states) != len(self.parents):
            parents = f"the parents {listing(self.parents)}" if self.parents else "no parents"
            raise DirinetError(f"A row is for ({setting:.80}), but {self.name!r} has {parents}.")
        for parent, codes, state in zip(self.parents, self.codes, states, strict=True):
            what = f"a state of {parent!r}"
            code = codes[state] if state in codes else position(state, self.draft.states[parent], what)
            row = row * len(codes) + code
        return row

    def _expanded(self, rows: Floats, shape: tuple[int, ...]) -> Floats | None:
        """The noisy-max of the rows with at most one active parent; None if the table is written out."""
        singles = [np.arange(size) * math.prod(shape[i + 1 : -1]) for i, size in enumerate(shape[:-1])]
        needed = np.unique(np.concatenate(singles))
        if np.isfinite(rows[:, 0]).sum() > len(needed):
            return None
        self._require(rows, needed)
        effects = [rows[chosen] for chosen in singles]
        for effect in effects:
            effect[0] = np.arange(self.n_states) == 0
        return noisy_max(effects, leak=rows[0])

    def _require(self, rows: Floats, needed: Any) -> None:
        if (absent := needed[np.isnan(rows[needed, 0])]).size:
            raise DirinetError(f"The row {self._describe(absent[0])} is not given. Add it, or a `default`.")

    def _describe(self, row: int) -> str:
        return self.draft.describe_row(self.name, row)

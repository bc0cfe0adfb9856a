"""From the rows of a text file or a sheet to batches: the rules for empty, ragged and repeated rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

import numpy as np

from dirinet.core.arrays import Bools, Ints
from dirinet.core.errors import DirinetError
from dirinet.core.limits import enforce
from dirinet.formats.tables.batches import Batch, Column, Place, narrow, text_column
from dirinet.formats.tables.foot import FOOT_ROWS, foot_of
from dirinet.formats.tables.header import Header, Record
from dirinet.formats.tables.numerals import marks_in, numeral
from dirinet.formats.tables.options import Options
from dirinet.formats.tables.wanted import Match, Wanted, unnamed


@dataclass(frozen=True)
class Block:
    """Consecutive rows. A column is made only when it is asked for."""

    lines: Ints
    column: Callable[[int], Column]
    filled: Bools
    """Whether each row has any value."""
    faults: dict[int, DirinetError] = field(default_factory=dict)
    """By line, the rows that are wrong if they are cases."""
    nameless: frozenset[int] = frozenset()
    """The columns past the header's last name that have values."""

    @classmethod
    def of(cls, records: Sequence[Record], width: int) -> "Block":
        return cls(
            np.array([line for line, _ in records], np.int64),
            cache(lambda i: text_column([cells[i] if i < len(cells) else "" for _, cells in records])),
            np.array([any(map(str.strip, cells)) for _, cells in records], bool),
            nameless=frozenset(i for _, row in records for i in range(width, len(row)) if row[i].strip()),
        )

    def take(self, rows: np.ndarray) -> "Block":
        column = cache(lambda i: replace(self.column(i), index=self.column(i).index[rows]))
        return replace(self, lines=self.lines[rows], column=column, filled=self.filled[rows])


def joined(blocks: Sequence[Block]) -> Block:
    def column(i: int) -> Column:
        places: dict[str, int] = {}
        parts = [
            part.spread(np.array([places.setdefault(text, len(places)) for text in part.values], int), -1)
            for part in (block.column(i) for block in blocks)
        ]
        return Column(list(places), narrow(np.concatenate(parts), len(places)))

    if len(blocks) == 1:
        return blocks[0]
    return Block(
        np.concatenate([block.lines for block in blocks]),
        cache(column),
        np.concatenate([block.filled for block in blocks]),
        {line: fault for block in blocks for line, fault in block.faults.items()},
        frozenset().union(*(block.nameless for block in blocks)),
    )


@dataclass(frozen=True)
class Sheet:
    """A table below its header, in a text file or a workbook."""

    source: str
    origin: str
    header: Header
    wanted: Wanted
    options: Options
    separator: str = ""
    """Empty for a workbook."""
    notices: tuple[str, ...] = ()

    @cached_property
    def match(self) -> Match:
        return self.wanted.match(self.header.names, self.source)

    @cached_property
    def marks(self) -> str:
        """The decimal marks in the first rows of all the columns."""
        cells = {cell for _, row in self.header.below for cell in row if "." in cell or "," in cell}
        marks = marks_in(map(numeral, cells))
        return ",." if marks == self.separator == "," else marks  # "1,2" may be a list of answers

    def _column(self, block: Block, i: int) -> Column:
        return replace(block.column(i), marks=self.marks, is_point_usual=self.separator == ",")

    def batches(self, blocks: Iterable[Block]) -> Iterator[Batch]:
        """At least one. The last rows are held back until it is known whether they are the foot."""
        held: list[Block] = []
        is_whole = True
        for block in blocks:
            if block.filled.sum() > FOOT_ROWS + (self.options.skip_last or 0) and held:
                yield self._batch(joined(held), is_first=is_whole, end=np.inf)
                held = []
                is_whole = False
            held.append(block)
            cells = sum(len(part.lines) for part in held) * self.header.length
            enforce("memory_bytes", 8 * cells, f"Holding the rows of {self.source}")
        last = joined(held or [Block.of([], 0)])
        rows = last.take(np.flatnonzero(last.filled))
        if (foot := self.options.skip_last) is None:
            columns = [self._column(rows, i) for i in range(len(self.header.names))]
            foot = foot_of(columns, self._place(rows), is_whole=is_whole)
        if foot > len(rows.lines):
            raise DirinetError(f"`skip_last` passes the start of {self.source}.")
        end = rows.lines[-foot - 1] if foot < len(rows.lines) else 0
        yield from replace(self._batch(last, is_first=is_whole, end=end), closing=foot).split()

    def _place(self, block: Block) -> Place:
        return Place(self.source, "line" if self.separator else "row", block.lines)

    def _batch(self, block: Block, *, is_first: bool, end: float) -> Batch:
        """The cases up to the line `end`. Among steps or in one column, an empty row between cases is one."""
        kept = block.filled
        if self.wanted.are_steps or len(self.header.names) == 1:
            kept = np.logical_or.accumulate(kept | (not is_first))
        kept = kept & (block.lines <= end)
        skipped = len(kept) - int(kept.sum()) + is_first * self.header.skipped
        block = block if kept.all() else block.take(np.flatnonzero(kept))
        if faulty := [line for line in block.faults if line <= end]:
            raise block.faults[min(faulty)]
        columns = {n: self._column(block, i) for n, i in self.match.positions.items()}
        self._refuse_second_header(block)
        unused = self.match.unused + tuple(map(unnamed, sorted(block.nameless)))
        return Batch(columns, self._place(block), self.origin, unused, skipped, notices=self.notices)

    def _refuse_second_header(self, block: Block) -> None:
        """A row that equals the header is a case only if those names are values in other rows too."""
        names = self.header.names
        matches = []
        for i in dict.fromkeys([*self.match.positions.values(), *range(len(names))]):
            if names[i]:
                # A second file's byte order mark also hides its first quote.
                is_name = [text.strip('\ufeff" ') == names[i] for text in block.column(i).values]
                if not any(is_name):
                    return
                matches.append(block.column(i).spread(is_name, False))
        if len(matches) < 2 or not matches[0].any() or (np.array(matches) != matches[0]).any():
            return
        row = int(np.argmax(matches[0]))
        if not self.header.line:
            raise DirinetError(
                f"The names stand in {self._place(block)(row)}, so it has a header. "
                f"Leave `names` out, or pass over the header with `skip={block.lines[row]}`."
            )
        raise DirinetError(
            f"The header is repeated at {self._place(block)(row)}, as happens when files are joined. Remove "
            "it, or give a folder with the separate files. If the table has no header, give the names in "
            "`names=` (--names)."
        )

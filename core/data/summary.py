"""The account of what was read."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from dirinet.core.errors import listing
from dirinet.core.text import counted


@dataclass(frozen=True)
class DataSummary:
    """What was read, so that nothing is dropped in silence. Summaries of two batches add."""

    sources: tuple[str, ...] = ()
    rows: int = 0
    """Rows of data read."""
    cases: float = 0.0
    """The sum of their weights."""
    gaps: Mapping[str, float] = field(default_factory=dict)
    """The weight of the gaps in each column that has any."""
    unused_columns: tuple[str, ...] = ()
    skipped_lines: int = 0
    """Title lines and empty rows."""

    def __add__(self, other: "DataSummary") -> "DataSummary":
        names = {**self.gaps, **other.gaps}
        return DataSummary(
            tuple(dict.fromkeys(self.sources + other.sources)),
            self.rows + other.rows,
            self.cases + other.cases,
            {name: self.gaps.get(name, 0) + other.gaps.get(name, 0) for name in names},
            tuple(dict.fromkeys(self.unused_columns + other.unused_columns)),
            self.skipped_lines + other.skipped_lines,
        )

    def __str__(self) -> str:
        parts = [
            counted(self.cases, "case")
            + ("" if self.cases == self.rows else f" in {counted(self.rows, 'row')}")
        ]
        gaps = sum(self.gaps.values())
        parts.append(f"{counted(gaps, 'gap')} in {counted(len(self.gaps), 'column')}" if gaps else "no gaps")
        if self.unused_columns:
            parts.append(f"columns not used: {listing(self.unused_columns)}")
        if self.skipped_lines:
            parts.append(f"{counted(self.skipped_lines, 'title or empty line')} skipped")
        return "; ".join(parts)

"""The account of what was read."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from dirinet.core.errors import listing
from dirinet.core.text import counted

_SHOW_A_RANGE = 20


@dataclass(frozen=True)
class DataSummary:
    """What was read, so that nothing is dropped in silence. Summaries of two batches add."""

    sources: tuple[str, ...] = ()
    rows: int = 0
    """Rows of data read."""
    cases: float = 0.0
    """The sum of their weights. For a survey, its effective size."""
    gaps: Mapping[str, float] = field(default_factory=dict)
    """The weight of the gaps in each column that has any."""
    unused_columns: tuple[str, ...] = ()
    skipped_lines: int = 0
    """Title lines, units, empty rows, the rows of `skip`, and the `closing_lines`."""
    weight_per_case: float | None = None
    """For a survey, how much of its weight counts as one case."""
    closing_lines: int = 0
    """Totals and notes below the cases."""
    never_negative: tuple[str, ...] = ()
    """The numbers that have no value below 0."""

    @property
    def is_survey(self) -> bool:
        """Whether the data had survey weights, so that nothing computed from it is exact."""
        return self.weight_per_case is not None

    @property
    def effective_size(self) -> float:
        return self.cases

    @property
    def notes(self) -> tuple[str, ...]:
        """What belongs with every presentation of a result from this data."""
        if not self.is_survey:
            return ()
        return (
            f"Survey weights make this approximate: {counted(self.rows, 'row')} count as "
            f"{self.effective_size:,.0f} cases, the least effective size among the variables and their "
            "pairs. Strata are not allowed for, and clusters only as `groups`.",
        )

    @property
    def skipped(self) -> str:
        """The lines that are not cases, in words; empty if there are none."""
        others = self.skipped_lines - self.closing_lines
        parts = [counted(others, "title or empty line")] if others else []
        if self.closing_lines:
            parts.append(f"{counted(self.closing_lines, 'last line')} of totals or notes")
        return f"{' and '.join(parts)} skipped" if parts else ""

    def stops_at_zero(self, name: str) -> bool:
        """Whether enough values of a number were seen, none of them negative, to take 0 as its least."""
        return name in self.never_negative and self.cases - self.gaps.get(name, 0) >= _SHOW_A_RANGE

    def scaled(self, factor: float) -> Self:
        """As if every case had `factor` times its weight."""
        gaps = {name: weight * factor for name, weight in self.gaps.items() if factor}
        return replace(self, cases=self.cases * factor, gaps=gaps)

    def factor_beside(self, other: "DataSummary") -> float:
        """What to scale this part of a survey by before adding `other`, so that equal weights count alike."""
        if self.weight_per_case is None or other.weight_per_case is None:
            return 1.0
        return min(self.weight_per_case / other.weight_per_case, 1.0)

    def __add__(self, other: "DataSummary") -> "DataSummary":
        names = {**self.gaps, **other.gaps}
        each = [own.never_negative for own in (self, other) if own.rows] or [()]
        return DataSummary(
            tuple(dict.fromkeys(self.sources + other.sources)),
            self.rows + other.rows,
            self.cases + other.cases,
            {name: self.gaps.get(name, 0) + other.gaps.get(name, 0) for name in names},
            tuple(dict.fromkeys(self.unused_columns + other.unused_columns)),
            self.skipped_lines + other.skipped_lines,
            max(filter(None, (self.weight_per_case, other.weight_per_case)), default=None),
            self.closing_lines + other.closing_lines,
            tuple(name for name in each[0] if name in each[-1]),
        )

    def __str__(self) -> str:
        size = counted(self.cases, "case")
        gaps = sum(self.gaps.values())
        if self.is_survey:
            size = f"{counted(self.rows, 'row')} with survey weights, worth {self.cases:,.0f} cases"
            size += ", so results are approximate"
            gaps = float(f"{gaps:.3g}")
        elif self.cases != self.rows:
            size += f" in {counted(self.rows, 'row')}"
        parts = [size]
        parts.append(f"{counted(gaps, 'gap')} in {counted(len(self.gaps), 'column')}" if gaps else "no gaps")
        if self.unused_columns:
            parts.append(f"columns not used: {listing(self.unused_columns)}")
        return "; ".join(filter(None, [*parts, self.skipped]))

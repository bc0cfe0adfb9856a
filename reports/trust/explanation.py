"""`Explanation`: where an answer's uncertainty comes from."""

from typing import TYPE_CHECKING, Any

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.errors import DirinetError
from dirinet.core.posterior.solution import Solution
from dirinet.core.text import counted, printable, text_table
from dirinet.learning.answers import Expression
from dirinet.learning.trust.variance import expression_gradient, row_variances, variance_explained
from dirinet.reports.page import Grid, Meter, Notice, Part, render_fragment

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_SHOWN = 8
_GOOD_APPROXIMATION = 0.8
_NEGLIGIBLE = 1e-12
"""A standard deviation below this share of the answer is rounding."""


class Explanation:
    """Each row's share of an answer's variance, to first order. Made by `Answer.explain`."""

    def __init__(self, label: str, expression: Expression, draws: Floats, solution: Solution) -> None:
        value, gradient = expression_gradient(expression, solution.mean)
        if not (np.isfinite(value) and np.isfinite(gradient).all()):
            raise DirinetError(
                f"{label} is not finite at the posterior mean, so it has no variance to share out. "
                "Explain its parts one by one."
            )
        gradient = gradient / (np.abs(gradient).max() or 1.0) if value == 0 else gradient / abs(value)
        parts = row_variances(solution, gradient)
        rows = (
            np.flatnonzero(np.abs(parts) > _NEGLIGIBLE**2)
            if parts.sum() > _NEGLIGIBLE**2
            else np.zeros(0, int)
        )
        self._label, self._solution = label, solution
        self._rows = rows[np.argsort(-np.abs(parts[rows]), kind="stable")]
        self._shares = parts[self._rows] / parts[rows].sum()
        self._cases = solution.problem.prior.sums(solution.counts)[self._rows]
        finite = draws[np.isfinite(draws)]
        self._is_certain = not len(finite) or np.ptp(finite) <= _NEGLIGIBLE * np.abs(finite).max()
        self._explained = (
            variance_explained(solution, gradient, draws) if len(rows) else float(self._is_certain)
        )

    @property
    def table(self) -> "pd.DataFrame":
        """By row, largest first: its `variable`, its `share` of the variance, and the `cases` behind it."""
        import pandas as pd

        layout = self._solution.layout
        variables = [layout.names[table] for table in layout.table_of_row[self._rows]]
        columns = {"variable": variables, "share": self._shares, "cases": self._cases}
        return pd.DataFrame(columns, pd.Index(self._names(len(self._rows)), name="row"))

    @property
    def explained(self) -> float:
        """How much of the variance in the answer's draws the first-order approximation accounts for."""
        return self._explained

    @property
    def notes(self) -> tuple[str, ...]:
        notes = []
        if self._explained < _GOOD_APPROXIMATION and len(self._rows):
            notes.append(
                f"The approximation accounts for only {self._explained:.0%} of the variance in the draws, so "
                "take the shares as a rough guide."
            )
        if (self._shares[:_SHOWN] < -0.005).any():
            notes.append(
                "Gaps tie some rows together. A negative share marks a row whose errors offset others'."
            )
        return tuple(notes)

    def plot(self) -> "Figure":
        """The largest shares, as a matplotlib figure."""
        from dirinet.reports.figures import BLUE, new_figure, plain

        names = [plain(name) for name in self._names(_SHOWN)]
        figure, axes = new_figure(8, 1 + 0.3 * len(names))
        ax, places = axes[0, 0], np.arange(len(names))
        bars = ax.barh(places, 100 * self._shares[:_SHOWN], color=BLUE)
        ax.bar_label(
            bars, [counted(round(n, 1), "case") for n in self._cases[:_SHOWN]], padding=3, fontsize=8.5
        )
        ax.set_yticks(places, names)
        ax.invert_yaxis()
        ax.margins(x=0.15)
        ax.set_xlabel("share of the variance, %")
        figure.suptitle(plain(self._label, 100), fontsize=10)
        return figure

    def _names(self, most: int) -> list[str]:
        return [self._solution.layout.describe_row(row) for row in self._rows[:most].tolist()]

    def _summary(self) -> str:
        if self._is_certain:
            return "The answer is certain: it depends on no unknown row."
        if not len(self._rows):
            return "No row moves the answer by itself: its uncertainty comes from rows acting together."
        row = int(self._rows[0])
        table = self._solution.layout.tables[self._solution.layout.table_of_row[row]]
        given = self._names(1)[0].removeprefix(table.name).removeprefix(" | ")
        advice = f"collect cases{(f' with {given}' if given else '')} in which {table.name} is observed"
        if hidden := [axis.name for axis in table.axes if axis.name in self._solution.problem.hidden]:
            advice = f"collect more cases, best of all some in which {hidden[0]} is known"
        return (
            f"The row {self._names(1)[0]!r} gives {self._shares[0]:.0%} of the variance, and rests on "
            f"{counted(round(self._cases[0], 1), 'case')}. To narrow the interval, {advice}. "
            "The shares are approximate."
        )

    def _lines(self) -> list[tuple[str, float, float]]:
        lines = list(
            zip(self._names(_SHOWN), self._shares.tolist(), self._cases.round(1).tolist(), strict=False)
        )
        if (rest := len(self._rows) - _SHOWN) > 0:
            lines.append((counted(rest, "other row"), float(self._shares[_SHOWN:].sum()), np.nan))
        return lines

    def _parts(self, *, linked: bool = False) -> list[Part]:
        from dirinet.reports.posterior.tables import table_link

        layout = self._solution.layout
        lines: list[list[Any]] = [[name, Meter(share), cases] for name, share, cases in self._lines()]
        for line, row in zip(lines, self._rows[: _SHOWN * linked], strict=False):
            line[0] = table_link(layout, layout.table_of_row[row], line[0])
        grid = [Grid(["row", "share of the variance", "cases"], lines)] if lines else []
        return [self._summary(), *grid, *(Notice(note, "info") for note in self.notes)]

    def _as_dict(self) -> dict[str, Any]:
        rows = self.table.reset_index().to_dict("records")
        return {"summary": self._summary(), "explained": self.explained, "rows": rows, "notes": self.notes}

    def __repr__(self) -> str:
        lines = [
            (name, f"{share:z.1%}", "" if np.isnan(n) else f"{n:,.12g}") for name, share, n in self._lines()
        ]
        table = [text_table(["row", "share", "cases"], lines)] if lines else []
        heading = f"Where the uncertainty of {self._label} comes from"
        return printable("\n".join([heading, *table, self._summary(), *self.notes]))

    def _repr_html_(self) -> str:
        return render_fragment([f"Where the uncertainty of {self._label} comes from", *self._parts()])

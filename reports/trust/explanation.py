"""`Explanation`: where an answer's uncertainty comes from."""

from typing import TYPE_CHECKING, Any

import numpy as np

from dirinet.checks.explanation import Sources
from dirinet.core.text import counted
from dirinet.reports.page import COUNT, Grid, Meter, Part, remarks
from dirinet.reports.result import Result

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_SHOWN = 8


class Explanation(Result):
    """Each row's share of an answer's variance, to first order. Made by `Answer.explain`."""

    def __init__(self, label: str, sources: Sources) -> None:
        self._label = label
        self._sources = sources
        self._layout = sources.layout
        self._rows = sources.rows
        self._shares = sources.shares
        self._cases = sources.cases

    @property
    def table(self) -> "pd.DataFrame":
        """By row, largest first: its `variable`, its `share` of the variance, and the `cases` behind it."""
        import pandas as pd

        layout = self._layout
        variables = [
            layout.names[layout.table_of_row[row]] if row < layout.n_rows else layout.describe_row(row)
            for row in self._rows
        ]
        columns = {"variable": variables, "share": self._shares, "cases": self._cases}
        return pd.DataFrame(columns, pd.Index(self._names(len(self._rows)), name="row"))

    @property
    def explained(self) -> float:
        """How much of the variance in the answer's draws the first-order approximation accounts for."""
        return self._sources.explained

    @property
    def notes(self) -> tuple[str, ...]:
        return self._sources.notes

    def plot(self) -> "Figure":
        """The largest shares, as a matplotlib figure."""
        from dirinet.reports.figures import BLUE, name_rows, new_figure, plain

        names = self._names(_SHOWN)
        figure, [[ax]] = new_figure(8, 1 + 0.3 * len(names))
        places = np.arange(len(names))
        bars = ax.barh(places, 100 * self._shares[:_SHOWN], color=BLUE)
        ax.bar_label(
            bars, [counted(round(n, 1), "case") for n in self._cases[:_SHOWN]], padding=3, fontsize=8.5
        )
        name_rows(ax, names, 60)
        ax.margins(x=0.15)
        ax.set_xlabel("share of the variance, %")
        figure.suptitle(plain(self._label, 100), fontsize=10)
        return figure

    def _names(self, most: int) -> list[str]:
        return [self._layout.describe_row(row) for row in self._rows[:most].tolist()]

    @property
    def _title(self) -> str:
        return f"Where the uncertainty of {self._label} comes from"

    def _parts(self, *, linked: bool = False) -> list[Part]:
        """`linked` leads each row to its table on the same page."""
        from dirinet.reports.posterior.tables import row_link

        layout = self._layout
        lines: list[tuple[Any, ...]] = []
        for row, share, cases in zip(self._rows[:_SHOWN].tolist(), self._shares, self._cases, strict=False):
            name = row_link(layout, row) if linked else layout.describe_row(row)
            lines.append((name, Meter(share), round(cases, 1)))
        if (rest := len(self._rows) - _SHOWN) > 0:
            lines.append((counted(rest, "other row"), Meter(self._shares[_SHOWN:].sum()), None))
        grid = Grid(["row", "share of the variance", "cases"], lines, formats={"cases": COUNT})
        return [self._sources.summary, *([grid] if lines else []), *remarks(self.notes)]

    def _as_dict(self) -> dict[str, Any]:
        rows = self.table.reset_index().to_dict("records")
        return {
            "summary": self._sources.summary,
            "explained": self.explained,
            "rows": rows,
            "notes": self.notes,
        }

"""`Sensitivity`: how an answer moves with the prior."""

from typing import TYPE_CHECKING, Any

import numpy as np

from dirinet.checks.influence import Influence, UnderPrior
from dirinet.core.errors import Level, Note
from dirinet.reports.page import Bar, Grid, Part, interval_text, number_text, remarks
from dirinet.reports.result import Result

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_COLUMNS = list(UnderPrior._fields)


class Sensitivity(Result):
    """An answer and its interval under other priors. Made by `Answer.sensitivity`."""

    def __init__(self, label: str, influence: Influence) -> None:
        self._label = label
        self._influence = influence
        self._lines = influence.lines
        self._prob = influence.prob

    @property
    def table(self) -> "pd.DataFrame":
        """By prior, the fitted one first: `predictive`, `median`, `lower`, `upper` and `distance`.

        `distance` is the most that the prior changes any P(answer ≤ x) from the fitted one's: 0 to 1.
        """
        import pandas as pd

        return pd.DataFrame(self._lines, columns=_COLUMNS).set_index("prior")

    @property
    def verdict(self) -> str:
        """The prior's influence: "little", "some" or "decisive"."""
        return self._influence.verdict

    @property
    def notes(self) -> tuple[str, ...]:
        return self._influence.notes

    def plot(self) -> "Figure":
        """The medians and intervals, as a matplotlib figure. The band is the fitted prior's interval."""
        from matplotlib.ticker import FuncFormatter, NullFormatter

        from dirinet.reports.figures import BLUE, INK, name_rows, new_figure, plain

        figure, [[ax]] = new_figure(8, 0.9 + 0.26 * len(self._lines))
        places = np.arange(len(self._lines))
        values = np.array([result[2:5] for result in self._lines])
        finite = values[np.isfinite(values)]
        is_log = len(finite) > 0 and finite.min() > 0 and finite.max() > max(1.0, 20 * finite.min())
        if len(finite):
            ax.set_xscale("log" if is_log else "linear")
            ax.plot([finite.min(), finite.max()], [0, 0], alpha=0)
            ax.set_xlim(ax.get_xlim())  # an infinite end then runs to the edge
            medians, lower, upper = np.clip(values, *ax.get_xlim()).T
            colours = [INK] + [BLUE] * (len(places) - 1)
            ax.axvspan(lower[0], upper[0], color=BLUE, alpha=0.09, linewidth=0)
            ax.hlines(places, lower, upper, color=colours, linewidth=2)
            ax.scatter(medians, places, s=26, color=colours, zorder=3)
        if is_log:
            ax.xaxis.set(
                major_formatter=FuncFormatter(lambda x, _: f"{x:g}"), minor_formatter=NullFormatter()
            )
        name_rows(ax, [result.prior for result in self._lines], 44)
        ax.set_xlabel(f"median and {100 * self._prob:g}% interval" + (", on a log scale" if is_log else ""))
        figure.suptitle(plain(self._label, 100), fontsize=10)
        return figure

    def _summary(self) -> str:
        if len(self._lines) == 1:
            return "No other prior was tried: the answer reads only rows that they would leave as they are."
        if self._influence.reason:
            return f"The prior decides this answer: {self._influence.reason}."
        if self.verdict == "little":
            medians = [result.median for result in self._lines]
            return (
                f"The prior makes little difference: under {len(medians)} priors the median stays between "
                f"{number_text(min(medians))} and {number_text(max(medians))}."
            )
        first, second = (
            f"{interval_text(*result[2:5])} under “{result.prior}”" for result in self._influence.furthest
        )
        if self.verdict == "some":
            return f"The prior has some influence: the answer is {first}, and {second}."
        return (
            f"The prior decides this answer: it is {first}, but {second}. Report the range, or get more data."
        )

    def _verdict(self) -> Note:
        levels: dict[str, Level] = {"little": "good", "some": "info", "decisive": "warning"}
        return Note(self._summary(), levels[self.verdict])

    def _parts(self) -> list[Part]:
        if len(self._lines) == 1:
            return [self._verdict()]
        bars = Bar.around(self._lines[0].median, [line[2:5] for line in self._lines])
        lines = [(*line[:5], bar, line.distance) for line, bar in zip(self._lines, bars, strict=True)]
        grid = Grid([*_COLUMNS[:5], "", "distance"], lines, formats={"distance": ".2f"})
        return [self._verdict(), grid, *remarks(self.notes)]

    def _as_dict(self) -> dict[str, Any]:
        priors = [line._asdict() for line in self._lines]
        return {"verdict": self.verdict, "summary": self._summary(), "priors": priors, "notes": self.notes}

    @property
    def _title(self) -> str:
        return f"{self._label} under other priors, with {100 * self._prob:g}% equal-tailed intervals"

"""`Sensitivity`: how an answer moves with the prior."""

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.errors import listing
from dirinet.core.text import printable, text_table
from dirinet.learning.trust.other_priors import distance
from dirinet.reports.page import Grid, Level, Notice, Part, Picture, number_text, render_fragment

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_SOME, _MUCH, _OVERWHELMING = 0.2, 0.4, 0.7
"""Kolmogorov distances: those of normal curves about ½, 1 and 2 standard deviations apart."""
_MATERIAL_SHIFT, _MATERIAL_WIDENING = 1.25, 2.0
"""The least ratios of two medians, and of two intervals' widths, that could change a conclusion."""

_COLUMNS = ["prior", "predictive", "median", "lower", "upper", "distance"]
_ENOUGH_DRAWS = 1_000


class UnderPrior(NamedTuple):
    """The answer under one prior."""

    prior: str
    predictive: float
    median: float
    lower: float
    upper: float
    draws: Floats
    converged: bool


class _Comparison(NamedTuple):
    is_decisive: bool
    distance: float
    first: UnderPrior
    second: UnderPrior


def _compared(first: UnderPrior, second: UnderPrior) -> _Comparison:
    """Narrow intervals can be a standard deviation apart and still say the same, so size counts too."""
    apart = distance(first.draws, second.draws)
    sizes = [
        (first.median, second.median, _MATERIAL_SHIFT),
        (first.upper - first.lower, second.upper - second.lower, _MATERIAL_WIDENING),
    ]
    if min(first.lower, second.lower) >= 0 and max(first.upper, second.upper) <= 1:
        sizes.append((1 - first.median, 1 - second.median, _MATERIAL_SHIFT))
    material = any(a * b < 0 or max(abs(a), abs(b)) > ratio * min(abs(a), abs(b)) for a, b, ratio in sizes)
    return _Comparison(apart >= (_MUCH if material else _OVERWHELMING), apart, first, second)


class Sensitivity:
    """An answer and its interval under other priors. Made by `Answer.sensitivity`."""

    def __init__(self, label: str, results: Sequence[UnderPrior], prob: float, prior_share: float) -> None:
        """`results` starts with the prior that was fitted."""
        self._label, self._results, self._prob, self._prior_share = label, results, prob, prior_share
        pairs = [_compared(a, b) for a, b in itertools.combinations(results, 2)]
        self._worst = max(pairs, key=lambda pair: pair[:2], default=_compared(results[0], results[0]))
        self._lines = [(*result[:5], distance(result.draws, results[0].draws)) for result in results]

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
        if self._worst.is_decisive or self._prior_share >= 0.499:
            return "decisive"
        return "some" if self._worst.distance >= _SOME else "little"

    @property
    def notes(self) -> tuple[str, ...]:
        notes = []
        if poor := [result.prior for result in self._results if not result.converged]:
            notes.append(f"The sampler did not converge under {listing(poor)}, so those lines are rough.")
        if (fewest := min(len(result.draws) for result in self._results)) < _ENOUGH_DRAWS:
            notes.append(f"With only {fewest:,} draws, Monte Carlo error adds to the distances.")
        return tuple(notes)

    def plot(self) -> "Figure":
        """The medians and intervals, as a matplotlib figure. The band is the fitted prior's interval."""
        from dirinet.reports.figures import plain

        figure = self._figure()
        figure.suptitle(plain(self._label, 100), fontsize=10)
        return figure

    def _figure(self) -> "Figure":
        from matplotlib.ticker import FuncFormatter, NullFormatter

        from dirinet.reports.figures import BLUE, INK, new_figure, plain

        figure, axes = new_figure(8, 0.9 + 0.26 * len(self._results))
        ax, places = axes[0, 0], np.arange(len(self._results))
        values = np.array([result[2:5] for result in self._results])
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
        ax.set_yticks(places, [plain(result.prior, 44) for result in self._results])
        ax.set_ylim(len(places) - 0.5, -0.5)
        ax.set_xlabel(f"median and {100 * self._prob:g}% interval" + (", on a log scale" if is_log else ""))
        return figure

    def _summary(self) -> str:
        if len(self._results) == 1:
            return "No other prior was tried: the answer reads only rows that they would leave as they are."
        if self._prior_share >= 0.499:
            return f"The prior decides this answer: {self._prior_share:.0%} of it rests on rows with no data."
        if self.verdict == "little":
            medians = [result.median for result in self._results]
            return (
                f"The prior makes little difference: under {len(medians)} priors the median stays between "
                f"{number_text(min(medians))} and {number_text(max(medians))}."
            )
        first, second = (
            "{} ({} to {}) under “{}”".format(*map(number_text, result[2:5]), result.prior)
            for result in (self._worst.first, self._worst.second)
        )
        if self.verdict == "some":
            return f"The prior has some influence: the answer is {first}, and {second}."
        return (
            f"The prior decides this answer: it is {first}, but {second}. Report the range, or get more data."
        )

    def _notice(self) -> Notice:
        levels: dict[str, Level] = {"little": "good", "some": "info", "decisive": "warning"}
        return Notice(self._summary(), levels[self.verdict])

    def _parts(self) -> list[Part]:
        if len(self._results) == 1:
            return [self._notice()]
        return [
            self._notice(),
            Picture.of(
                self._figure(), "The answer under each prior. The band is the fitted prior's interval."
            ),
            Grid(_COLUMNS, self._lines, formats={"distance": ".2f"}),
            *(Notice(note, "info") for note in self.notes),
        ]

    def _as_dict(self) -> dict[str, Any]:
        priors = [dict(zip(_COLUMNS, line, strict=True)) for line in self._lines]
        return {"verdict": self.verdict, "summary": self._summary(), "priors": priors, "notes": self.notes}

    def _heading(self) -> str:
        return f"{self._label} under other priors, with {100 * self._prob:g}% equal-tailed intervals"

    def __repr__(self) -> str:
        table = text_table(_COLUMNS, [(*line[:-1], f"{line[-1]:.2f}") for line in self._lines])
        return printable("\n".join([self._heading(), table, self._summary(), *self.notes]))

    def _repr_html_(self) -> str:
        return render_fragment([self._heading(), *self._parts()])

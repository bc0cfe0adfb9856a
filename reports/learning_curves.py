"""Plots of learning as it goes: EM's iterations, and hypotheses case by case."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from dirinet.core.arrays import Floats

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def em_history(history: Floats, method: str) -> "Figure":
    from matplotlib.ticker import MaxNLocator

    from dirinet.reports.figures import new_figure

    figure, [[axes]] = new_figure(6, 3.5)
    axes.plot(history, marker="." if len(history) < 60 else None)
    axes.set(xlabel="iteration", ylabel="log-likelihood" + (" + log prior" if method == "map" else ""))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.ticklabel_format(axis="y", useOffset=False)
    return figure


def hypotheses_history(
    seen: Floats, names: Sequence[str], posteriors: Floats, question: str, predictions: Floats
) -> "Figure":
    """`posteriors` (steps, hypotheses) and `predictions` (steps,) against the cases `seen` so far."""
    from matplotlib.ticker import MaxNLocator

    from dirinet.reports.figures import new_figure, plain

    figure, [[left, right]] = new_figure(9, 3.5, columns=2, sharey=True)
    marker = "." if len(seen) < 60 else None
    left.legend(left.plot(seen, posteriors, marker=marker), [plain(name) for name in names], frameon=False)
    right.plot(seen, predictions, marker=marker, color="black")
    left.set(ylim=(-0.02, 1.02), title="Posterior of each hypothesis", ylabel="probability")
    right.set_title(f"{plain(question)} in the next case")
    for axes in (left, right):
        axes.set_xlabel("cases seen")
        axes.xaxis.set_major_locator(MaxNLocator(integer=bool(np.all(seen % 1 == 0))))
    return figure

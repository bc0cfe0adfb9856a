"""The nodes' coefficients, with their intervals and their priors."""

from typing import Any

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.network.layout import Layout
from dirinet.core.nodes.base import Distribution
from dirinet.posterior.solution import Solution
from dirinet.questions.coefficients import coefficient_summaries
from dirinet.reports.figures import BLUE, GREY, new_figure, plain
from dirinet.reports.page import Grid, Panel, Part, Picture, Section
from dirinet.reports.posterior.tables import TAILS, shared_with, table_anchor

_MOST_OPEN_LINES = 100
_MOST_PLOTTED_SLOPES = 30
_MOST_PLOTS = 12
_GUIDE = (
    "These variables have a formula in place of a table. Each coefficient is in the data's units, with its "
    "95% equal-tailed interval, and its prior taken by itself. A category's is a difference from its first "
    "state."
)
_SLOPES = "Means and 95% intervals, each on its own scale. One that crosses the line may have either sign."


def family_anchor(layout: Layout, name: str) -> str:
    """Of the table or node that serves this family."""
    if layout.has_table(name):
        return table_anchor(layout.names.index(layout.tied.get(name, (name,))[0]))
    return f"node-{layout.node_index(name) + 1}"


def coefficient_sections(solution: Solution) -> list[Section]:
    """One, or none if there are no nodes."""
    nodes = solution.layout.nodes
    plotted = [at for at, node in enumerate(nodes) if len(_slopes(node)) > 1][:_MOST_PLOTS]
    panels = [_panel(solution, at, at in plotted) for at in range(len(nodes))]
    return [Section("Coefficients", _GUIDE, panels)] if nodes else []


def _panel(solution: Solution, at: int, is_plotted: bool) -> Panel:
    layout = solution.layout
    node = layout.nodes[at]
    mean, sd, lower, upper = summaries = coefficient_summaries(solution, at, TAILS)
    lines = list(zip(map(str, node.labels), mean, lower, upper, sd, node.prior_texts(), strict=True))
    states = node.child.states
    parts: list[Part] = [
        node.node.meaning.format(reference=states and states[states.reference]),
        Grid(["coefficient", "mean", "lower", "upper", "sd", "prior"], lines),
    ]
    if is_plotted:
        slopes = _slopes(node)
        rest = f" These are the first {_MOST_PLOTTED_SLOPES}." if len(slopes) > _MOST_PLOTTED_SLOPES else ""
        parts.append(Picture.of(_forest(node, slopes[:_MOST_PLOTTED_SLOPES], summaries), _SLOPES + rest))
    aside = [
        type(node.node).__name__,
        node.modelled,
        f"given {', '.join(axis.name for axis in node.parents)}" if node.parents else "",
        shared_with(layout, node.name),
        "" if at in solution.nodes else "from draws",
    ]
    is_open = layout.size - layout.n_cells <= _MOST_OPEN_LINES
    return Panel(node.name, parts, family_anchor(layout, node.name), is_open, " · ".join(filter(None, aside)))


def _slopes(node: Distribution) -> list[int]:
    terms = node.terms.labels[1:] if node.terms else ()
    return [at for at, label in enumerate(node.labels) if label.term in terms]


def _forest(node: Distribution, slopes: list[int], summaries: Floats) -> Any:
    mean, _, lower, upper = summaries[:, slopes] / np.abs(summaries[2:, slopes]).max(axis=0)
    figure, ((ax,),) = new_figure(7, 0.5 + 0.24 * len(slopes))
    places = np.arange(len(slopes))
    ax.axvline(0, color=GREY, linewidth=1, linestyle="--")
    ax.hlines(places, lower, upper, color=BLUE, linewidth=2)
    ax.plot(mean, places, "o", color=BLUE, markersize=4.5)
    ax.set_yticks(places, [plain(str(node.labels[at]), 44) for at in slopes])
    ax.set_xticks([-0.5, 0, 0.5], ["negative", "0", "positive"])
    ax.tick_params(axis="x", length=0)
    ax.set(xlim=(-1.03, 1.03), ylim=(len(slopes) - 0.4, -0.6))
    return figure

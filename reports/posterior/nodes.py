"""The nodes' coefficients with their intervals, and their smooth curves."""

from collections.abc import Collection, Sequence

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.nodes.base import Distribution, Label
from dirinet.core.nodes.predicted import Predicted
from dirinet.posterior.solution import Solution
from dirinet.questions.coefficients import coefficient_summaries, curve_draws
from dirinet.reports.figures import COLOURS, LEGEND, NARROW, new_figure, plain
from dirinet.reports.page import Bar, Grid, Panel, Part, Picture, Section, interval_text
from dirinet.reports.posterior.tables import TAILS, arranged, family_anchor, shared_with
from dirinet.reports.words import joined

_MOST_CURVES = 12
_POINTS = 80
_RATIOS = {
    "logistic": "odds ratio",
    "ordinal": "odds ratio",
    "poisson": "rate ratio",
    "negative_binomial": "rate ratio",
    "log_normal": "ratio",
    "gamma": "ratio",
}
_GUIDE = (
    "These variables have a regression in place of a table. A slope is for one unit of a number, or against "
    "a category's reference state, with the other parents held still. Intervals are 95% and equal-tailed. A "
    "bar that crosses its grey mark may have either sign."
)


def listed(node: Distribution) -> Sequence[Label]:
    """All but the effects of single groups, and the bends of curves."""
    return node.labels[: node.prior.scales.stop] if isinstance(node, Predicted) else node.labels


def coefficient_sections(solution: Solution, covariates: Collection[str], *, is_brief: bool) -> list[Section]:
    """One, or none if there are no nodes."""
    panels = [_panel(solution, at) for at in range(len(solution.layout.nodes))]
    return [Section("Coefficients", _GUIDE, arranged(panels, covariates, is_brief))] if panels else []


def _panel(solution: Solution, at: int) -> Panel:
    layout = solution.layout
    node = layout.nodes[at]
    states = node.child.states
    meaning = node.node.meaning.format(reference=states and states[states.reference])
    predictor = node.predictor if isinstance(node, Predicted) else None
    curves = list(predictor.curves.items()) if predictor else []
    if predictor and (groups := list(dict.fromkeys(b.grouping for b in predictor.blocks if b.grouping))):
        meaning += f" Each {joined(groups)} has an effect of its own, whose sd is given. They are not listed."
    if curves:
        meaning += " A number with a curve is read from its plot: its slope is only the straight part."
    parts: list[Part] = [meaning, _grid(node, coefficient_summaries(solution, at, TAILS))]
    for parent, curve in curves[:_MOST_CURVES]:
        parts.append(_curve(solution, at, parent, np.linspace(*curve.span, _POINTS)))
    aside = [
        node.node.tag.replace("_", " "),
        node.modelled,
        f"given {joined([axis.name for axis in node.parents])}" if node.parents else "",
        shared_with(layout, node.name),
        "" if at in solution.nodes else "sampled",
    ]
    return Panel(node.name, parts, family_anchor(layout, node.name), aside=" · ".join(filter(None, aside)))


def _grid(node: Distribution, summaries: Floats) -> Grid:
    slopes = node.terms.labels[1:] if node.terms else ()
    ratio = _RATIOS.get(node.node.tag) if slopes else None
    lines = []
    for label, line in zip(listed(node), summaries[[0, 2, 3]].T, strict=False):
        reach = np.abs(line).max()
        bar = Bar.around(0, [line, [reach, -reach, reach]])[0]
        more = [bar, interval_text(*np.exp(line.clip(max=700)))] if label.term in slopes else [None, None]
        lines.append((str(label), *more[1:] * bool(ratio), *line, *more[:1] * bool(slopes)))
    return Grid(
        ["coefficient", *filter(None, [ratio]), "mean", "lower", "upper", *["sign"] * bool(slopes)], lines
    )


def _curve(solution: Solution, at: int, parent: int, numbers: Floats) -> Picture:
    node = solution.layout.nodes[at]
    states = node.child.states
    lower, median, upper = np.quantile(
        curve_draws(solution, at, parent, numbers), [TAILS[0], 0.5, TAILS[1]], axis=-1
    )
    figure, ((ax,),) = new_figure(NARROW, 3)
    for line, colour in zip(range(len(states) == 2, len(median)), COLOURS, strict=False):
        ax.fill_between(numbers, lower[line], upper[line], color=colour, alpha=0.2, linewidth=0)
        ax.plot(numbers, median[line], color=colour, label=plain(states[line], 20) if states else None)
    if states[2:]:
        ax.legend(**LEGEND)
    what = f"{'chance' if states else 'mean'} of {node.child.name}"
    what += f" “{states[1]}”" if len(states) == 2 else ""
    name = node.parents[parent].name
    ax.set(xlabel=plain(name), ylabel=plain(what, 36))
    others = " The other parents are at their means or reference states." if node.parents[1:] else ""
    return Picture.of(figure, f"The {what} along {name}, with its 95% band.{others}")

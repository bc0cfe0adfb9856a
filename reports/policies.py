"""A policy on a page: how to read it, and its tornado plot."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

GUIDE = (
    "Each decision has a rule: the option to choose in each situation, given what is known by then. "
    "“Probability” is how often the situation arises under this policy. “Utility” is the expected sum of the "
    "utilities that the decision can still affect, and “margin” its lead over the next best option."
)
UNCERTAINTY_GUIDE = (
    " “Chance best” is the probability that someone who knew the true tables would choose the same, and "
    "“regret” is what the choice loses against theirs, on average."
)
TORNADO_CAPTION = (
    "Each bar is the interval of the policy's expected utility when one table varies and the others stay at "
    "their means. It is orange if knowing that table could change a rule."
)
_MOST_BARS = 15


def tornado(tables: "pd.DataFrame", forecast: float) -> "Figure":
    """From `lower`, `upper` and `worth` by table. The widest bars are drawn, the widest first."""
    from dirinet.reports.figures import BLUE, INK, NARROW, ORANGE, name_rows, new_figure

    widths = (tables["upper"] - tables["lower"]).nlargest(_MOST_BARS)
    shown = tables.loc[widths.index]
    figure, [[ax]] = new_figure(NARROW, 0.9 + 0.36 * len(shown))
    colours = [ORANGE if worth else BLUE for worth in shown["worth"]]
    ax.use_sticky_edges = False
    ax.barh(range(len(shown)), widths, 0.6, left=shown["lower"], color=colours)
    ax.axvline(forecast, color=INK, linewidth=1, linestyle="--")
    name_rows(ax, list(shown.index), 28)
    ax.set_xlabel("expected utility of the policy")
    return figure

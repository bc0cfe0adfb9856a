"""Sections of a page about a learned graph, about the posterior over graphs, and about rival models."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from dirinet.core.arrays import Bools, Floats
from dirinet.core.display.drawing import Arc, graph_svg, laid_out, network_svg
from dirinet.core.display.slices import model_svg
from dirinet.core.network.base import Model
from dirinet.core.network.model import Network
from dirinet.core.text import counted
from dirinet.reports.page import MOST_ROWS, Graph, Grid, Headline, Meter, Panel, Picture, Section
from dirinet.reports.words import joined

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

type Pairs = Iterable[tuple[str, str]]

READING_THE_CLASS = (
    "A link without an arrow has a direction that the data cannot tell. An arrow is shared by all equivalent "
    "graphs that meet the constraints; it is a cause only if the graph is right and no common cause of two "
    "variables is missing."
)
_LEAST_DRAWN = 0.1
_SURE = 0.9
CLEAR_DIRECTION = 0.8
_MARGIN = 12
_PIXELS_AN_INCH = 96


def class_arcs(directed: Pairs, undirected: Pairs) -> list[Arc]:
    return [Arc(u, v) for u, v in directed] + [Arc(u, v, directed=False) for u, v in undirected]


def class_svg(variables: Sequence[str], directed: Pairs, undirected: Pairs) -> str:
    return graph_svg(variables, class_arcs(directed, undirected))


def graph_figure(names: Sequence[str], arcs: Sequence[Arc]) -> "Figure":
    """The drawing of `graph_svg`, for matplotlib."""
    from matplotlib.patches import FancyArrowPatch
    from matplotlib.path import Path

    from dirinet.reports.figures import BLUE, INK, new_figure, plain

    ordered, geometry = laid_out(names, arcs)
    width, height = np.add((geometry.width, geometry.height), 2 * _MARGIN)
    figure, axes = new_figure(width / _PIXELS_AN_INCH, height / _PIXELS_AN_INCH)
    figure.set_layout_engine("none")
    ax = axes[0, 0]
    ax.set(position=(0, 0, 1, 1), xlim=(-_MARGIN, width - _MARGIN), ylim=(height - _MARGIN, -_MARGIN))
    ax.axis("off")
    box = {"boxstyle": "round,pad=0.5", "facecolor": "#e9f1f8", "edgecolor": BLUE}
    for name, centre in zip(names, geometry.nodes, strict=True):
        ax.text(*centre, plain(name, 28), ha="center", va="center", fontsize=9, color=INK, bbox=box)
    for arc, route in zip(ordered, geometry.routes, strict=True):
        weight = 0.5 if arc.weight is None else arc.weight
        style = {"lw": 0.5 + weight, "alpha": 0.2 + 0.8 * weight, "color": INK, "shrinkA": 0, "shrinkB": 0}
        path = Path([point for point, _ in itertools.groupby(route)])
        head = "-|>" if arc.directed else "-"
        ax.add_patch(FancyArrowPatch(path=path, arrowstyle=head, mutation_scale=11, **style))
    return figure


def learned_sections(network: Network, directed: Pairs, undirected: Pairs) -> list[Section]:
    one_graph = (
        "One member of the class, as it goes into a fit. With little data, quite different graphs may score "
        "almost as well: the arcs' probabilities show how sure each is."
    )
    return [
        Section(
            "What the data can tell",
            READING_THE_CLASS,
            [Graph(class_svg(network.variables, directed, undirected))],
        ),
        Section("The graph", one_graph, [Graph(network_svg(network))]),
    ]


def graphs_section(networks: Mapping[str, Model]) -> Section:
    panels = [Panel(name, [Graph(model_svg(model))]) for name, model in networks.items()]
    return Section("The models", "From the most probable to the least.", panels)


def learned_headline(directed: Pairs, undirected: Pairs) -> Headline:
    links = [f"{u} → {v}" for u, v in directed] + [f"{u} – {v}" for u, v in undirected]
    if not links:
        return Headline("The best graph that was found has no link: the variables look independent.")
    return Headline(
        f"The best graph that was found has {counted(len(links), 'link')}: {joined(links)}.",
        detail="Quite different graphs may fit almost as well, and an arrow need not be a cause.",
    )


def links_headline(links: "pd.DataFrame") -> Headline:
    sure = [" – ".join(sorted(ends)) for ends in links[links["link"] >= _SURE][["from", "to"]].values]
    unsure = links["link"].between(_LEAST_DRAWN, _SURE, inclusive="left").sum()
    found = f"These links are at least {_SURE:.0%} likely: {joined(sure)}."
    detail = f"Links that are in doubt, at {_LEAST_DRAWN:.0%} to {_SURE:.0%}: {unsure:,}."
    return Headline(found if sure else f"No link is as much as {_SURE:.0%} likely.", detail=detail)


def likely_arcs(names: Sequence[str], probability: Floats, is_settled: Bools) -> list[Arc]:
    """One line for each likely link, as dark as it is likely, with an arrow if its direction is settled."""
    arcs = []
    for u, v in np.argwhere(np.triu(probability + probability.T >= _LEAST_DRAWN)):
        u, v = (u, v) if probability[u, v] >= probability[v, u] else (v, u)
        forward = float(probability[u, v])
        backward = float(probability[v, u])
        note = f"{names[u]} → {names[v]}: {forward:.3f}; the other way: {backward:.3f}"
        arcs.append(Arc(names[u], names[v], min(forward + backward, 1.0), bool(is_settled[u, v]), note))
    return arcs


def heat_map(names: Sequence[str], probability: Floats) -> "Figure":
    from dirinet.reports.figures import draw_shares, name_places, new_figure

    n = len(names)
    side = min(10.0, 2.8 + 0.3 * n)
    figure, [[ax]] = new_figure(side, side - 0.8)
    ax.set_facecolor("#dfe3e7")
    image = draw_shares(ax, np.where(np.eye(n, dtype=bool), np.nan, probability), 7 if n <= 20 else 0)
    figure.colorbar(image, ax=ax, shrink=0.6).ax.tick_params(labelsize=8.5)
    for axis in (ax.xaxis, ax.yaxis):
        name_places(axis, names, 24, fontsize=min(8.5, 460 / n))
    ax.set(xlabel="to (child)", ylabel="from (parent)")
    return figure


def arc_sections(
    names: Sequence[str], probability: Floats, arcs: Sequence[Arc], links: "pd.DataFrame"
) -> list[Section]:
    """`links` has the columns from, to, link, forward and backward, and perhaps diagnostics after them."""
    drawing = (
        f"A line joins two variables that are linked with probability {_LEAST_DRAWN:g} or more; the darker, "
        f"the likelier. It has an arrow if in {CLEAR_DIRECTION:.0%} of the graphs that have it, no "
        "equivalent graph turns it round. Even so, an arrow shows a cause only if no common cause is missing."
    )
    return [
        Section("Likely links", drawing, [Graph(graph_svg(names, arcs))]),
        Section(
            "Every arc",
            "The posterior probability of an arc from the row's variable to the column's.",
            [Picture.of(heat_map(names, probability), "The darker, the likelier.")],
        ),
        Section(
            "Links in order",
            "The probability of a link either way, and of each direction. Links below 0.01 are left out.",
            [links_grid(links)],
        ),
    ]


def links_grid(links: "pd.DataFrame", most: int = MOST_ROWS) -> Grid:
    rows = [(*row[:2], Meter(row[2]), *row[3:]) for row in links.itertuples(index=False, name=None)]
    formats = {"forward": ".3f", "backward": ".3f", "error": ".3f", "r_hat": ".3f", "effective_size": ",.0f"}
    return Grid(list(links.columns), rows, formats=formats, most_rows=most)

"""Graphs drawn as SVG. A drawing needs no style sheet and defines no ids, so a page can hold many."""

import html
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from dirinet.core.display.graph_layout import Layering, centres, layered
from dirinet.core.errors import listing
from dirinet.core.network.model import Network

type Point = tuple[float, float]
type Size = tuple[float, float]
type Arrange = Callable[[list[Size], list[tuple[int, int]]], _Geometry]

_NODE_HEIGHT = 26
_MARGIN = 8
_HEAD = 8
_GAP = 36
_PAGE_WIDTH = 900
_SCREEN = (1150, 800)
_WORTH_A_CHANGE = 1.1
_LONGEST_LABEL = 28
_PALE = ("#f2f4f6", "#9aa7b3", "#5b6875")
_COLOURS = {
    "chance": ("#e9f1f8", "#2b6a9e", "#16222e"),
    "decision": ("#fdf0e0", "#b8691a", "#16222e"),
    "utility": ("#e7f4ec", "#3d8f5f", "#16222e"),
}
"""Fill, outline and text."""
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class Node(NamedTuple):
    name: str
    link: str | None = None
    """Where a click goes: "#table-3"."""
    hidden: bool = False
    """A hidden variable has a dashed outline."""
    note: str = ""
    """Shown when the pointer rests on the node."""
    is_pale: bool = False
    kind: str = "chance"
    """A "decision" is a rectangle, and a "utility" a hexagon."""


class Arc(NamedTuple):
    source: str
    target: str
    weight: float | None = None
    """From 0, drawn thin and pale, to 1, drawn thick and dark."""
    directed: bool = True
    note: str = ""


class _Geometry(NamedTuple):
    nodes: list[Point]
    routes: list[list[Point]]
    width: float
    height: float
    sideways: bool


class Diagram(NamedTuple):
    """Places for boxes that someone else draws, and the arcs between them."""

    corners: list[Point]
    """The top left of each box."""
    width: float
    height: float
    arcs: str
    """SVG groups as in `graph_svg`, with their text escaped."""


def diagram(sizes: Mapping[str, Size], arcs: Sequence[Arc]) -> Diagram:
    """A layered arrangement of boxes with these widths and heights, by name, in the shape of a screen."""
    index = {name: i for i, name in enumerate(sizes)}
    pairs = [(index[arc.source], index[arc.target]) for arc in arcs]
    geometry = _arranged(list(sizes.values()), pairs, _for_a_screen)
    corners = [(x - w / 2, y - h / 2) for (x, y), (w, h) in zip(geometry.nodes, sizes.values(), strict=True)]
    drawn = (_arc_svg(*each, geometry.sideways) for each in zip(arcs, pairs, geometry.routes, strict=True))
    return Diagram(corners, geometry.width, geometry.height, "\n".join(drawn))


def placed(sizes: Mapping[str, Size], arcs: Sequence[Arc], middles: Mapping[str, Point]) -> Diagram:
    """The boxes as someone arranged them, stretched to give them room. Any that still overlap move down."""
    index = {name: i for i, name in enumerate(sizes)}
    halves = np.array(list(sizes.values())) / 2
    at = np.array([middles[name] for name in sizes], float)
    room = halves[:, None] + halves + _GAP
    with np.errstate(divide="ignore"):
        stretches = room / np.abs(at[:, None] - at)
    needed = np.nan_to_num(stretches.min(axis=2), posinf=0)
    usual = np.median(needed.max(axis=1))
    most = usual * (1.5 if len(sizes) <= 20 else 1.0)  # a large drawing must not get sparse
    for axis in (0, 1):
        at[:, axis] *= np.clip(needed[stretches.argmin(axis=2) == axis].max(initial=0), usual / 2, most)
    order = np.argsort(at[:, 1], kind="stable")
    for i, box in enumerate(order):
        above = order[:i][np.abs(at[order[:i], 0] - at[box, 0]) < room[box, order[:i], 0] - _GAP / 2]
        at[box, 1] = (at[above, 1] + room[box, above, 1]).max(initial=at[box, 1])
    at -= (at - halves).min(axis=0)
    drawn = []
    for arc in arcs:
        pair = index[arc.source], index[arc.target]
        ends = list(pair)
        way = at[pair[1]] - at[pair[0]]
        axis = int((np.abs(way) - room[pair]).argmax())
        offsets = (way / 6).clip(-0.7 * halves[ends], 0.7 * halves[ends])
        offsets[:, axis] = np.copysign(halves[ends, axis], way[axis])
        start, end = (at[ends] + offsets * [[1], [-1]]).tolist()
        drawn.append(_arc_svg(arc, pair, [start, start, end, end], sideways=axis == 0))
    width, height = (at + halves).max(axis=0)
    return Diagram((at - halves).tolist(), width, height, "\n".join(drawn))


def network_svg(network: Network, links: Mapping[str, str] | None = None) -> str:
    """The network's graph. `links` says where a click on each variable goes."""
    states = network.declared_states
    nodes = [
        Node(name, (links or {}).get(name), name in network.hidden, listing(states.get(name, ())))
        for name in network.variables
    ]
    nodes = [node._replace(kind="decision") if node.name in network.decisions else node for node in nodes]
    nodes += [Node(name, kind="utility") for name in network.utilities]
    paid = [(parent, name) for name in network.utilities for parent in network.parents(name)]
    return graph_svg(nodes, [Arc(*arc) for arc in (*network.arcs, *paid)])


def graph_svg(nodes: Iterable[Node | str], arcs: Iterable[Arc]) -> str:
    """A layered drawing, top to bottom, or left to right where that fits a page better.

    Arcs join two different nodes, and may form cycles: the directed and the heavier ones get their way.
    Text is escaped. Each node's group has `data-node`, and each arc's `data-from` and `data-to`: the nodes'
    positions in `nodes`.
    """
    listed = [Node(node) if isinstance(node, str) else node for node in nodes]
    index = {node.name: i for i, node in enumerate(listed)}
    ordered, geometry = laid_out(list(index), arcs)
    pairs = [(index[arc.source], index[arc.target]) for arc in ordered]
    widths = list(map(_node_width, index))
    width, height = (math.ceil(size) + 2 * _MARGIN for size in (geometry.width, geometry.height))
    drawn_arcs = [
        _arc_svg(arc, pair, route, geometry.sideways)
        for arc, pair, route in zip(ordered, pairs, geometry.routes, strict=True)
    ]
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" class="graph" role="group" width="{width}" '
            f'height="{height}" viewBox="{-_MARGIN} {-_MARGIN} {width} {height}" font-size="13" '
            f'aria-label="A graph of {len(listed)} nodes and {len(ordered)} arcs" text-anchor="middle" '
            'font-family="Helvetica, Arial, sans-serif" style="max-width:100%;height:auto;background:#fff">',
            *reversed(drawn_arcs),
            *(_node_svg(node, i, geometry.nodes[i], widths[i]) for i, node in enumerate(listed)),
            "</svg>",
        ]
    )


# Geometry


def laid_out(names: Sequence[str], arcs: Iterable[Arc]) -> tuple[list[Arc], _Geometry]:
    """For a page: the arcs in the order of their routes, and the places of both nodes and arcs."""
    index = {name: i for i, name in enumerate(names)}
    ordered = sorted(arcs, key=lambda arc: (not arc.directed, -(1.0 if arc.weight is None else arc.weight)))
    pairs = [(index[arc.source], index[arc.target]) for arc in ordered]
    return ordered, _arranged([(_node_width(name), _NODE_HEIGHT) for name in names], pairs, _for_a_page)


def _node_width(name: str) -> float:
    return text_width(_shortened(name)) + 20


def _arranged(sizes: list[Size], pairs: list[tuple[int, int]], arrange: Arrange) -> _Geometry:
    """The nodes that have arcs in layers, and the others in lines below them."""
    linked = {node: i for i, node in enumerate(sorted({node for pair in pairs for node in pair}))}
    drawn = arrange([sizes[node] for node in linked], [(linked[a], linked[b]) for a, b in pairs])
    points = []
    width = drawn.width
    height = drawn.height
    left = 0.0
    top = height + 24 if linked else 0.0
    for node, (wide, high) in enumerate(sizes):
        if node in linked:
            points.append(drawn.nodes[linked[node]])
            continue
        if left + wide > max(drawn.width, 0.7 * _PAGE_WIDTH):
            left = 0.0
            top = height + 10
        points.append((left + wide / 2, top + high / 2))
        width = max(width, left + wide)
        height = max(height, top + high)
        left = left + wide + 12
    return drawn._replace(nodes=points, width=width, height=height)


def _for_a_page(sizes: list[Size], pairs: list[tuple[int, int]]) -> _Geometry:
    """A page can be long, so only the width counts."""
    layering = layered(len(sizes), pairs)
    drawn = _in_layers(layering, sizes, sideways=False)
    if drawn.width > _PAGE_WIDTH:
        return min(drawn, _in_layers(layering, sizes, sideways=True), key=lambda g: g.width)
    return drawn


def _for_a_screen(sizes: list[Size], pairs: list[tuple[int, int]]) -> _Geometry:
    """Turn the drawing, or narrow its layers, where it then needs clearly less shrinking to fit."""

    def shrinking(drawn: _Geometry) -> float:
        return max(1.0, drawn.width / _SCREEN[0], drawn.height / _SCREEN[1])

    layering = layered(len(sizes), pairs)
    in_layers = partial(_in_layers, widest_gap=46)
    best = in_layers(layering, sizes, sideways=False)
    widest = max(map(len, layering.layers), default=0)
    narrower = (round(times * math.sqrt(len(sizes))) for times in (2.0, 1.4))
    for most in (None, *(most for most in narrower if most < widest)):
        if shrinking(best) < _WORTH_A_CHANGE:
            break
        layering = layering if most is None else layered(len(sizes), pairs, most)
        other = min((in_layers(layering, sizes, sideways) for sideways in (False, True)), key=shrinking)
        if shrinking(other) * _WORTH_A_CHANGE < shrinking(best):
            best = other
    return best


def _in_layers(layering: Layering, sizes: list[Size], sideways: bool, widest_gap: float = 70) -> _Geometry:
    """Work along and across the layers, and turn the result if it is to run sideways."""
    n_bends = len(layering.above) - len(sizes)
    lengths = [width if sideways else height for width, height in sizes] + [0.0] * n_bends
    breadths = [height + 8 if sideways else width + 18 for width, height in sizes] + [9.0] * n_bends
    along = centres(layering, breadths)
    breadth = max((centre + size / 2 for centre, size in zip(along, breadths, strict=True)), default=0.0)
    gap = min(widest_gap, 36 + breadth / 40)
    thickness = [max(lengths[item] for item in layer) for layer in layering.layers]
    starts = list(accumulate((size + gap for size in thickness), initial=0.0))
    layer_of = {item: i for i, layer in enumerate(layering.layers) for item in layer}
    across = [starts[layer_of[item]] + thickness[layer_of[item]] / 2 for item in range(len(along))]
    ports = _ports(layering, along, breadths)

    def point(along: float, across: float) -> Point:
        return (across, along) if sideways else (along, across)

    routes = []
    for number, route in enumerate(layering.routes):
        sign = math.copysign(0.5, across[route[-1]] - across[route[0]])
        points = []
        for item in route:
            at = ports.get((number, item), along[item])
            band = thickness[layer_of[item]]
            before = lengths[item] if item == route[0] else -band
            after = -lengths[item] if item == route[-1] else band
            points += [point(at, across[item] + sign * before), point(at, across[item] + sign * after)]
        routes.append(points)
    nodes = [point(along[node], across[node]) for node in range(len(sizes))]
    return _Geometry(nodes, routes, *point(breadth, max(0.0, starts[-1] - gap)), sideways)


def _ports(layering: Layering, along: list[float], breadths: list[float]) -> dict[tuple[int, int], float]:
    """Where each arc meets each of its nodes: spread over the side, in the order of their other ends."""
    sides: dict[tuple[int, bool], list[tuple[float, int]]] = {}
    for number, route in enumerate(layering.routes):
        for node, other in ((route[0], route[1]), (route[-1], route[-2])):
            sides.setdefault((node, other in layering.above[node]), []).append((along[other], number))
    ports = {}
    for (node, _), ends in sides.items():
        step = min(14.0, max(18.0, breadths[node] - 36) / len(ends))
        for i, (_, number) in enumerate(sorted(ends)):
            ports[number, node] = along[node] + step * (i - (len(ends) - 1) / 2)
    return ports


def text_width(text: str) -> float:
    """An estimate, in pixels at the drawing's font size."""

    def width(letter: str) -> float:
        if unicodedata.east_asian_width(letter) in "WF":
            return 13.5
        if letter in "mwMW@%":
            return 11.5
        return 3.8 if letter in "ijlItf.,:;'|!()[] " else 9.2 if letter.isupper() else 7.3

    return sum(map(width, text))


# Markup


def _shortened(name: str) -> str:
    return name if len(name) <= _LONGEST_LABEL else f"{name[: _LONGEST_LABEL - 9]}…{name[-8:]}"


def escaped(text: str) -> str:
    return html.escape(_NOT_XML.sub("\N{REPLACEMENT CHARACTER}", text))


def _node_svg(node: Node, number: int, centre: Point, width: float) -> str:
    x, y = centre
    fill, line, ink = _PALE if node.is_pale else _COLOURS[node.kind]
    paint = 'fill="#fff" stroke-dasharray="4 3"' if node.hidden else f'fill="{fill}"'
    left = x - width / 2
    top = y - _NODE_HEIGHT / 2
    outline = (
        f'<rect x="{left:.1f}" y="{top:.1f}" width="{width:.1f}" height="{_NODE_HEIGHT}" '
        f'rx="{0 if node.kind == "decision" else 7}"'
    )
    if node.kind == "utility":
        half = _NODE_HEIGHT / 2
        outline = (
            f'<path d="M{left:.1f} {y:.1f}l8 {-half}h{width - 16:.1f}l8 {half}l-8 {half}h{16 - width:.1f}Z"'
        )
    title = node.name + (" (hidden)" if node.hidden else "") + (f": {node.note}" if node.note else "")
    group = (
        f'<g class="node{(" hidden" if node.hidden else "")}" data-node="{number}">'
        f'<title>{escaped(title)}</title>{outline} stroke="{line}" {paint}/>'
        f'<text x="{x:.1f}" y="{y + 4.5:.1f}" fill="{ink}">{escaped(_shortened(node.name))}</text></g>'
    )
    return f'<a href="{escaped(node.link)}">{group}</a>' if node.link else group


def _arc_svg(arc: Arc, pair: tuple[int, int], route: Sequence[Point], sideways: bool) -> str:
    """`route` runs straight through each layer, and curves from one layer to the next."""
    weight = 0.3 if arc.weight is None else arc.weight
    tip = route[-1]
    last = route[-3]
    dx, dy = (math.copysign(1, tip[0] - last[0]), 0) if sideways else (0, math.copysign(1, tip[1] - last[1]))
    points = list(route)
    head = ""
    if arc.directed:
        x, y = points[-1] = (tip[0] - _HEAD * dx, tip[1] - _HEAD * dy)
        if (x - points[-2][0]) * dx + (y - points[-2][1]) * dy < 0:
            points[-2] = (x, y)
        half = 2.6 + 2 * weight
        head = (
            f'<path d="M{tip[0]:.1f} {tip[1]:.1f}L{x + half * dy:.1f} {y + half * dx:.1f} '
            f'{x - half * dy:.1f} {y - half * dx:.1f}Z" stroke="none"/>'
        )
    path = f"M{points[0][0]:.1f} {points[0][1]:.1f}"
    for i, ((x0, y0), (x1, y1)) in enumerate(pairwise(points)):
        x = (x0 + x1) / 2
        y = (y0 + y1) / 2
        controls = (x, y0, x, y1) if sideways else (x0, y, x1, y)
        path += ("C{:.1f} {:.1f} {:.1f} {:.1f} ".format(*controls) if i % 2 else "L") + f"{x1:.1f} {y1:.1f}"
    title = f"{arc.source} {'→' if arc.directed else '—'} {arc.target}" + (
        f": {arc.note}" if arc.note else ""
    )
    colour, opacity = ("#6b7a89", 1.0) if arc.weight is None else ("#26384a", 0.2 + 0.8 * weight)
    return (
        f'<g class="arc" data-from="{pair[0]}" data-to="{pair[1]}" stroke="{colour}" fill="{colour}" '
        f'opacity="{opacity:.2f}"><title>{escaped(title)}</title>'
        f'<path d="{path}" fill="none" stroke-width="{0.6 + 2 * weight:.1f}"/>{head}</g>'
    )

import itertools
import re
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

import dirinet as dn
from dirinet.core.display.drawing import Arc, Node, diagram, graph_svg
from dirinet.core.display.graph_layout import crossings, layered
from tests.shared import shared

SVG = "{http://www.w3.org/2000/svg}"
graphs = st.lists(st.tuples(st.integers(0, 8), st.integers(0, 8)).filter(lambda a: a[0] != a[1]), max_size=18)


def groups(svg, kind):
    return [g for g in ElementTree.fromstring(svg).iter(f"{SVG}g") if kind in g.get("class").split()]


def boxes(svg):
    sizes = (
        [float(g.find(f"{SVG}rect").get(k)) for k in ("x", "y", "width", "height")]
        for g in groups(svg, "node")
    )
    return [(x, y, x + w, y + h) for x, y, w, h in sizes]


def touches(box, x, y):
    return box[0] - 0.2 <= x <= box[2] + 0.2 and box[1] - 0.2 <= y <= box[3] + 0.2


def assert_well_drawn(svg):
    """No two nodes overlap, all lie in the picture, and each arc runs from its source to its target."""
    nodes = boxes(svg)
    left, top, width, height = map(float, ElementTree.fromstring(svg).get("viewBox").split())
    for a, b in itertools.combinations(nodes, 2):
        assert a[2] <= b[0] or b[2] <= a[0] or a[3] <= b[1] or b[3] <= a[1]
    assert all(left <= a[0] and top <= a[1] and a[2] <= left + width and a[3] <= top + height for a in nodes)
    for arc in groups(svg, "arc"):
        line, *head = (
            [float(n) for n in re.findall(r"-?[\d.]+", p.get("d"))] for p in arc.iter(f"{SVG}path")
        )
        assert touches(nodes[int(arc.get("data-from"))], *line[:2])
        assert touches(nodes[int(arc.get("data-to"))], *(head[0][:2] if head else line[-2:]))


@given(graphs, st.integers(1, 30), st.booleans())
def test_any_graph_is_well_drawn_even_with_cycles(pairs, letters, directed):
    names = [f"{i}" + "W" * (letters * (i % 3)) for i in range(10)]
    svg = graph_svg(names, [Arc(names[a], names[b], 0.5, directed) for a, b in pairs])
    assert (len(groups(svg, "node")), len(groups(svg, "arc"))) == (10, len(pairs))
    assert_well_drawn(svg)


@given(graphs)
def test_crossings_equal_a_count_of_all_pairs_of_steps(pairs):
    layering = layered(9, pairs)
    place = {item: (depth, i) for depth, layer in enumerate(layering.layers) for i, item in enumerate(layer)}
    steps = [sorted((place[a], place[b])) for route in layering.routes for a, b in itertools.pairwise(route)]
    assert all(b[0] == a[0] + 1 for a, b in steps)
    crossed = [
        a[0] == c[0] and (a[1] - c[1]) * (b[1] - d[1]) < 0
        for (a, b), (c, d) in itertools.combinations(steps, 2)
    ]
    assert crossings(layering.layers, layering.below) == sum(crossed)


@given(st.lists(st.floats(0, 0.999), min_size=1, max_size=25))
def test_a_tree_has_no_crossings(picks):
    layering = layered(len(picks) + 1, [(int(pick * (i + 1)), i + 1) for i, pick in enumerate(picks)])
    assert crossings(layering.layers, layering.below) == 0


@pytest.mark.parametrize("name", ["asia", "alarm", "hepar2"])
def test_standard_networks_fit_a_page(name):
    svg = dn.read_network(shared(f"networks/{name}.bif"))._repr_html_()
    assert_well_drawn(svg)
    assert int(ElementTree.fromstring(svg).get("width")) < 1400


def test_names_stay_text_and_hidden_nodes_are_marked():
    names = ["<script>", 'a"&b', "bell\x07"]
    svg = graph_svg(
        [Node(names[0], '#"x'), Node(names[1], hidden=True), names[2]], [Arc(*names[:2], note="<i>")]
    )
    root = ElementTree.fromstring(svg)
    assert [text.text for text in root.iter(f"{SVG}text")] == ["<script>", 'a"&b', "bell\ufffd"]
    assert [link.get("href") for link in root.iter(f"{SVG}a")] == ['#"x']
    assert [g.get("data-node") for g in groups(svg, "hidden")] == ["1"]


def test_heavier_arcs_are_thicker_and_undirected_ones_have_no_head():
    arcs = groups(graph_svg("abc", [Arc("a", "b", 0.9), Arc("b", "c", 0.1, directed=False)]), "arc")
    heavy, light = (a.findall(f"{SVG}path") for a in sorted(arcs, key=lambda a: a.get("data-from")))
    assert (len(heavy), len(light)) == (2, 1)
    assert float(heavy[0].get("stroke-width")) > 2 * float(light[0].get("stroke-width"))


@given(graphs, st.integers(1, 4))
def test_narrowed_layers_hold_no_more_than_asked_and_keep_arcs_forward(pairs, most):
    pairs = [tuple(sorted(pair)) for pair in pairs]
    layers = layered(9, pairs, most).layers
    depth = {item: i for i, layer in enumerate(layers) for item in layer}
    assert all(0 < sum(item < 9 for item in layer) <= most or min(layer) >= 9 for layer in layers)
    assert all(depth[source] < depth[target] for source, target in pairs)


@given(graphs, st.lists(st.integers(40, 400), min_size=12, max_size=12))
def test_boxes_of_any_size_do_not_overlap(pairs, heights):
    sizes = {str(i): (300, height) for i, height in enumerate(heights)}
    drawn = diagram(sizes, [Arc(str(a), str(b)) for a, b in pairs])
    rectangles = "".join(
        f'<g class="node"><rect x="{x + 1e-6}" y="{y + 1e-6}" width="{w - 2e-6}" height="{h - 2e-6}"/></g>'
        for (x, y), (w, h) in zip(drawn.corners, sizes.values(), strict=True)
    )
    frame = f'xmlns="{SVG[1:-1]}" viewBox="0 0 {drawn.width} {drawn.height}"'
    assert_well_drawn(f"<svg {frame}>{rectangles}{drawn.arcs}</svg>")

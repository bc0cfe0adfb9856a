"""Any model as SVG. One over time is drawn as two slices, the earlier one pale."""

from collections.abc import Mapping

from dirinet.core.display.drawing import Arc, Node, graph_svg, network_svg
from dirinet.core.network.base import Model
from dirinet.core.network.families import STATIC
from dirinet.core.network.model import Network


def model_svg(model: Model, links: Mapping[str, str] | None = None) -> str:
    """`links` says where a click on each variable goes."""
    return network_svg(model, links) if isinstance(model, Network) else two_slices(model, links)


def two_slices(model: Model, links: Mapping[str, str] | None = None) -> str:
    """The arcs into one step, and those within the step before it. A longer lag adds the nodes it needs."""
    static = {name for name, family in model._last_families.items() if family.steps.stop == 1}
    nodes: dict[tuple[str, int], Node] = {}

    def shown(variable: str, lag: int) -> str:
        lag = STATIC if variable in static else lag
        name = variable if lag == STATIC else f"{variable} (t − {lag})" if lag else f"{variable} (t)"
        nodes[variable, lag] = Node(
            name, (links or {}).get(variable), variable in model.hidden, is_pale=lag > 0
        )
        return name

    arcs = []
    for back in (1, 0):
        for name, family in model._last_families.items():
            child = shown(name, back)
            drawn = (parent for parent in family.parents if parent.lag != STATIC or parent.variable in static)
            within = [parent for parent in drawn if not back or parent.lag <= 0]
            arcs += [Arc(shown(parent.variable, parent.lag + back), child) for parent in within]
    return graph_svg(nodes.values(), dict.fromkeys(arcs))

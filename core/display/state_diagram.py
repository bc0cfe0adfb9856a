"""The states of a hidden Markov model with their moves, as SVG."""

from collections.abc import Sequence

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.display.drawing import Arc, Node, graph_svg

LEAST_DRAWN = 0.02
MOST_STATES_DRAWN = 12


def state_diagram(states: Sequence[str], transition: Floats) -> str:
    """An arrow for each move of probability `LEAST_DRAWN` or more. Empty if there are too many states."""
    if len(states) > MOST_STATES_DRAWN:
        return ""
    nodes = [
        Node(name, note=f"stays with probability {transition[i, i]:.3g}") for i, name in enumerate(states)
    ]
    arcs = [
        Arc(states[i], states[j], float(transition[i, j]), note=f"{transition[i, j]:.3g}")
        for i, j in np.argwhere(transition >= LEAST_DRAWN).tolist()
        if i != j
    ]
    return graph_svg(nodes, arcs)

"""Models over time as SVG: the states of a hidden Markov model with their moves, and two slices."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.display.drawing import Arc, Node, graph_svg
from dirinet.core.network.families import Member

if TYPE_CHECKING:
    from dirinet.core.sequences.dynamic import Dynamic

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


def two_slices(model: "Dynamic") -> str:
    """The arcs into one step, from that step, from earlier ones and from static variables."""
    last = {family.child.variable: family for family in model._family.values()}

    def shown(member: Member) -> str:
        when = f"t − {member.lag}" if member.lag > 0 else "t"
        return member.variable if member.variable in model.static else f"{member.variable} ({when})"

    members = {shown(member): member.variable for family in last.values() for member in family.members}
    nodes = [Node(name, hidden=variable in model.hidden) for name, variable in members.items()]
    return graph_svg(nodes, [Arc(shown(p), shown(f.child)) for f in last.values() for p in f.parents])

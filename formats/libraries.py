"""Networks to and from pgmpy and pyAgrum, which are optional. Tables are matched by name."""

from typing import Any

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.errors import DirinetError, listing
from dirinet.core.labels import label
from dirinet.core.network.checks import checked_states
from dirinet.core.network.model import Network
from dirinet.core.optional import require
from dirinet.formats.networks.export import notify_left_out


def to_pgmpy(network: Network) -> Any:
    """A pgmpy `DiscreteBayesianNetwork`, with the tables if there are any. Hidden variables are latent."""
    models = require("pgmpy.models", "pgmpy", "to_pgmpy")
    factors = require("pgmpy.factors.discrete", "pgmpy", "to_pgmpy")
    _check_network(network, "to_pgmpy")
    notify_left_out(network, "pgmpy", holds_hidden=True)
    model = models.DiscreteBayesianNetwork()
    for name in network.variables:
        model.add_node(name)
    model.add_edges_from(network.arcs)
    model.latents = set(network.hidden)
    for name, table in network.tables.items():
        parents = list(network.parents(name))
        model.add_cpds(
            factors.TabularCPD(
                name,
                table.shape[-1],
                table.reshape(-1, table.shape[-1]).T.copy(),
                evidence=parents or None,
                evidence_card=table.shape[:-1] or None,
                state_names={member: list(network.states(member)) for member in (name, *parents)},
            )
        )
    return model


def from_pgmpy(model: Any) -> Network:
    """The network in a pgmpy `DiscreteBayesianNetwork` or `DAG`. Names and states become text."""
    base = require("pgmpy.base", "pgmpy", "from_pgmpy")
    factors = require("pgmpy.factors.discrete", "pgmpy", "from_pgmpy")
    if not isinstance(model, base.DAG):
        raise DirinetError(
            f"from_pgmpy takes a DiscreteBayesianNetwork or a DAG, not a {type(model).__name__}."
        )
    parents = {node: list(model.predecessors(node)) for node in model.nodes}
    cpds = {cpd.variable: cpd for cpd in getattr(model, "cpds", ())}
    for node, cpd in cpds.items():
        if not isinstance(cpd, factors.TabularCPD):
            raise DirinetError(f"{node!r} has a {type(cpd).__name__}, and dirinet handles tables only.")
        if set(cpd.variables[1:]) != set(parents[node]):
            raise DirinetError(
                f"The table of {node!r} is conditional on {cpd.variables[1:]}, but its parents in the graph "
                f"are {parents[node]}. Make them agree."
            )
        parents[node] = cpd.variables[1:]
    if cpds and (absent := [node for node in parents if node not in cpds]):
        raise DirinetError(f"The model has no table for {listing(absent)}. Add one, or remove all.")
    states = {node: checked_states(label(node), cpd.state_names[node]) for node, cpd in cpds.items()}
    tables = {node: _aligned(cpd, states) for node, cpd in cpds.items()}
    return Network(parents, states, model.latents, tables)


def to_pyagrum(network: Network) -> Any:
    """A `pyagrum.BayesNet`. The network needs tables."""
    gum = require("pyagrum", "pyagrum", "to_pyagrum")
    _check_network(network, "to_pyagrum")
    if not network.tables:
        raise DirinetError("pyAgrum needs tables, and this network has none. Use `fit(...).mean_network()`.")
    notify_left_out(network, "pyAgrum")
    net = gum.BayesNet()
    for name in network.variables:
        net.add(gum.LabelizedVariable(name, name, list(network.states(name))))
    for name, table in network.tables.items():
        # pyAgrum's first axis varies fastest: the child's, then the parents' in the order they were added.
        for parent in reversed(network.parents(name)):
            net.addArc(parent, name)
        net.cpt(name).fillWith(table.ravel().tolist())
    return net


def from_pyagrum(net: Any) -> Network:
    """The network in a `pyagrum.BayesNet`. Noisy and logical nodes become tables."""
    gum = require("pyagrum", "pyagrum", "from_pyagrum")
    if not isinstance(net, gum.BayesNet):
        raise DirinetError(f"from_pyagrum takes a pyagrum.BayesNet, not a {type(net).__name__}.")
    nodes = {net.variable(node).name(): node for node in sorted(net.nodes())}
    graph = Network(
        {name: net.cpt(node).names[:0:-1] for name, node in nodes.items()},
        {name: net.variable(node).labels() for name, node in nodes.items()},
    )
    shapes = [table.shape for table in graph._layout.tables]  # refuses a noisy node too large to expand
    tables = [
        np.reshape(net.cpt(node).tolist(), shape) for node, shape in zip(nodes.values(), shapes, strict=True)
    ]
    return graph.replace(tables=dict(zip(graph.variables, tables, strict=True)))


def _check_network(network: object, function: str) -> None:
    if not isinstance(network, Network):
        remedy = " For a posterior, pass its `mean_network()`." if hasattr(network, "mean_network") else ""
        raise DirinetError(f"{function} takes a Network, not a {type(network).__name__}.{remedy}")


def _aligned(cpd: Any, states: dict[Any, tuple[str, ...]]) -> Floats:
    """A pgmpy table with the child last, and each parent's states in the order of that parent's own table."""
    table = np.moveaxis(np.asarray(cpd.values, dtype=float), 0, -1)
    for axis, parent in enumerate(cpd.variables[1:]):
        listed = [label(state) for state in cpd.state_names[parent]]
        if sorted(listed) != sorted(states[parent]):
            raise DirinetError(
                f"The table of {cpd.variable!r} gives {parent!r} the states {listing(listed)}, but its own "
                f"table gives it {listing(states[parent])}. Pass the same `state_names` to both."
            )
        table = table.take([listed.index(state) for state in states[parent]], axis=axis)
    return table

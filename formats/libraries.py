"""Networks to and from pgmpy and pyAgrum, which are optional. Tables are matched by name."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.errors import DirinetError, listing
from dirinet.core.labels import label
from dirinet.core.network.checks import checked_states
from dirinet.core.network.model import Network
from dirinet.core.nodes.gaussian import Gaussian
from dirinet.core.optional import require
from dirinet.formats.networks.draft import Draft
from dirinet.formats.networks.export import notify_left_out, refuse_decisions, refuse_what_is_not_held
from dirinet.formats.networks.linear import lines_of


def to_pgmpy(network: Network) -> Any:
    """A pgmpy `DiscreteBayesianNetwork`, with the tables if there are any. Hidden variables are latent.

    A network whose variables are all Gaussian gives a `LinearGaussianBayesianNetwork`.
    """
    models = require("pgmpy.models", "pgmpy", "to_pgmpy")
    factors = require("pgmpy.factors.discrete", "pgmpy", "to_pgmpy")
    _check_network(network, "to_pgmpy")
    is_gaussian = network.numeric == network.variables
    if network.numeric and not is_gaussian:
        raise DirinetError(
            f"pgmpy cannot hold numbers, such as {network.numeric[0]!r}, in one network with categories. A "
            ".toml file keeps everything, and Hugin's .net holds Gaussian nodes."
        )
    refuse_what_is_not_held(network, "pgmpy", Gaussian)
    refuse_decisions(network, "pgmpy")
    notify_left_out(network, "pgmpy", holds_hidden=True)
    model = models.LinearGaussianBayesianNetwork() if is_gaussian else models.DiscreteBayesianNetwork()
    for name in network.variables:
        model.add_node(name)
    model.add_edges_from((parent, name) for name in network.variables for parent in network.parents(name))
    model.latents = set(network.hidden)
    for name, table in network.tables.items():
        parents = list(network.parents(name))
        if is_gaussian:
            *beta, sd = lines_of(network, name, "pgmpy").tolist()
            model.add_cpds(_linear_cpd()(name, beta, sd, parents))
            continue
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
    """The network in a pgmpy `DiscreteBayesianNetwork`, `LinearGaussianBayesianNetwork` or `DAG`."""
    base = require("pgmpy.base", "pgmpy", "from_pgmpy")
    factors = require("pgmpy.factors.discrete", "pgmpy", "from_pgmpy")
    if not isinstance(model, base.DAG):
        raise DirinetError(
            "from_pgmpy takes a DiscreteBayesianNetwork, a LinearGaussianBayesianNetwork or a DAG, not a "
            f"{type(model).__name__}."
        )
    parents = {node: list(model.predecessors(node)) for node in model.nodes}
    cpds = {cpd.variable: cpd for cpd in getattr(model, "cpds", ())}
    is_gaussian = isinstance(
        model, require("pgmpy.models", "pgmpy", "from_pgmpy").LinearGaussianBayesianNetwork
    )
    for node, cpd in cpds.items():
        if not isinstance(cpd, _linear_cpd() if is_gaussian else factors.TabularCPD):
            raise DirinetError(
                f"{node!r} has a {type(cpd).__name__}, and dirinet takes tables and linear Gaussians only."
            )
        if set(cpd.variables[1:]) != set(parents[node]):
            raise DirinetError(
                f"The table of {node!r} is conditional on {cpd.variables[1:]}, but its parents in the graph "
                f"are {parents[node]}. Make them agree."
            )
        parents[node] = cpd.variables[1:]
    if cpds and (absent := [node for node in parents if node not in cpds]):
        raise DirinetError(f"The model has no table for {listing(absent)}. Add one, or remove all.")
    if is_gaussian:
        lines = {node: np.append(cpd.beta, cpd.std) for node, cpd in cpds.items()}
        return Network(parents, hidden=model.latents, tables=lines, numeric=list(parents))
    states = {node: checked_states(label(node), cpd.state_names[node]) for node, cpd in cpds.items()}
    tables = {node: _aligned(cpd, states) for node, cpd in cpds.items()}
    return Network(parents, states, model.latents, tables)


def to_pyagrum(network: Network) -> Any:
    """A `pyagrum.BayesNet`, or with decisions an `InfluenceDiagram`. The network needs tables."""
    gum = require("pyagrum", "pyagrum", "to_pyagrum")
    _check_network(network, "to_pyagrum")
    refuse_what_is_not_held(network, "pyAgrum")
    if not network.tables:
        raise DirinetError("pyAgrum needs tables, and this network has none. Use `fit(...).mean_network()`.")
    notify_left_out(network, "pyAgrum")
    net = gum.InfluenceDiagram() if network._diagram_nodes else gum.BayesNet()
    for name in network.variables:
        add = net.addDecisionNode if name in network.decisions else net.add
        add(gum.LabelizedVariable(name, name, list(network.states(name))))
    for name in network.utilities:
        net.addUtilityNode(gum.LabelizedVariable(name, name, 1))
    for name, table in {**network.tables, **network.utilities}.items():
        # pyAgrum's first axis varies fastest: the child's, then the parents' in the order they were added.
        for parent in reversed(network.parents(name)):
            net.addArc(parent, name)
        if name not in network.decisions:
            (net.utility(name) if name in network.utilities else net.cpt(name)).fillWith(
                table.ravel().tolist()
            )
    return net


def from_pyagrum(net: Any) -> Network:
    """The network in a `pyagrum.BayesNet` or `InfluenceDiagram`. Noisy and logical nodes become tables."""
    gum = require("pyagrum", "pyagrum", "from_pyagrum")
    if not isinstance(net, gum.BayesNet | gum.InfluenceDiagram):
        raise DirinetError(
            f"from_pyagrum takes a pyagrum.BayesNet or InfluenceDiagram, not a {type(net).__name__}."
        )
    draft = Draft()
    nodes = {node: net.variable(node).name() for node in sorted(net.nodes())}
    for node, name in nodes.items():
        is_chance = isinstance(net, gum.BayesNet) or net.isChanceNode(node)
        kind = "chance" if is_chance else "decision" if net.isDecisionNode(node) else "utility"
        draft.declare_as(kind, name, net.variable(node).labels())
    for node, name in nodes.items():
        if (name := label(name)) in draft.decisions:
            draft.link(name, [nodes[parent] for parent in sorted(net.parents(node))])
            continue
        table = net.utility(node) if name in draft.utilities else net.cpt(node)
        shape = draft.shape(draft.link(name, table.names[:0:-1]))  # refuses a noisy node too large to expand
        if name in draft.utilities:
            draft.utilities[name] = np.ravel(table.tolist())
        else:
            draft.fill(name, np.reshape(table.tolist(), shape))
    return draft.finish()


def _linear_cpd() -> Any:
    return require("pgmpy.factors.continuous", "pgmpy", "A linear Gaussian network").LinearGaussianCPD


def _check_network(network: object, function: str) -> None:
    if not isinstance(network, Network):
        remedy = " For a posterior, pass its `mean_network()`." if hasattr(network, "mean_network") else ""
        raise DirinetError(f"{function} takes a Network, not a {type(network).__name__}.{remedy}")


def _aligned(cpd: Any, states: Mapping[Any, tuple[str, ...]]) -> Floats:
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

"""Influence diagrams, and their solution on the whole joint table, which shares no code with the package."""

from itertools import pairwise

import numpy as np

import dirinet as dn


def wildcatter(**more):
    """Raiffa's, in which the test's result is "none" if there was no test."""
    tested = [[0.6, 0.3, 0.1, 0], [0.3, 0.4, 0.3, 0], [0.1, 0.4, 0.5, 0]]
    return dn.Network(
        "Test -> Result -> Drill -> Profit, Oil -> Result, Oil -> Profit, Test -> Cost",
        {
            "Oil": ["dry", "wet", "soaking"],
            "Result": ["diffuse", "open", "closed", "none"],
            "Test": ["yes", "no"],
            "Drill": ["yes", "no"],
        },
        tables={"Oil": [0.5, 0.3, 0.2], "Result": [tested, [[0, 0, 0, 1]] * 3]},
        nodes={
            "Test": dn.Decision(),
            "Drill": dn.Decision(),
            "Cost": dn.Utility({"yes": -10, "no": 0}),
            "Profit": dn.Utility([[-70, 50, 200], [0, 0, 0]]),
        },
        **more,
    )


def random_diagram(seed, n=8, fewest_states=2):
    """Variables in their order of time, of which up to three are decisions, each a parent of the next."""
    rng = np.random.default_rng(seed)
    names = [f"V{i}" for i in range(n)]
    decisions = [names[i] for i in sorted(rng.choice(n - 1, rng.integers(1, 4), replace=False))]
    sizes = {name: int(rng.integers(fewest_states, 4)) for name in names}
    parents = {
        name: [names[j] for j in rng.permutation(i) if rng.random() < 0.35] for i, name in enumerate(names)
    }
    for earlier, later in pairwise(decisions):
        parents[later] = list(dict.fromkeys([*parents[later], earlier]))
    tables = {}
    for name in (name for name in names if name not in decisions):
        table = rng.dirichlet(np.ones(sizes[name]), [sizes[parent] for parent in parents[name]])
        table = table * (table > 0.1)
        tables[name] = table / table.sum(axis=-1, keepdims=True)
    nodes = dict.fromkeys(decisions, dn.Decision())
    for name in ("U1", "U2", "U3"):
        parents[name] = [names[i] for i in rng.choice(n, rng.integers(1, 4), replace=False)]
        nodes[name] = dn.Utility(rng.normal(0, 10, [sizes[parent] for parent in parents[name]]))
    states = {name: [f"s{i}" for i in range(size)] for name, size in sizes.items()}
    return dn.Network(parents, states, tables=tables, nodes=nodes)


def spread(network, members, array):
    """With an axis for every variable of the network."""
    positions = [network.variables.index(member) for member in members]
    shape = [len(network.states(name)) if name in members else 1 for name in network.variables]
    return np.transpose(array, np.argsort(positions)).reshape(shape)


def joint(network, likelihoods=()):
    """P(chance variables, findings | do(decisions))"""
    product = np.ones([len(network.states(name)) for name in network.variables])
    for name in set(network.variables) - set(network.decisions):
        product = product * spread(network, [*network.parents(name), name], network.tables[name])
    for name, values in dict(likelihoods).items():
        product = product * spread(network, [name], np.array(values))
    return product


def total_utility(network):
    return sum(spread(network, network.parents(name), values) for name, values in network.utilities.items())


def best_value(network, chances=None, known_first=()):
    """Σ max Σ … max Σ P · U, over the variables in the order that they become known."""
    chances = joint(network) if chances is None else chances
    order = list(known_first)
    for decision in network.decisions:
        order += [name for name in (*network.parents(decision), decision) if name not in order]
    order += [name for name in network.variables if name not in order]
    value = chances * total_utility(network)
    for name in reversed(order):
        reduce = np.max if name in network.decisions else np.sum
        value = reduce(value, axis=network.variables.index(name), keepdims=True)
        chances = reduce(chances, axis=network.variables.index(name), keepdims=True)
    return (value / chances).item()


def under(policy, network, chances=None):
    """The joint distribution when the rules are followed."""
    chances = joint(network) if chances is None else chances
    for decision in network.decisions:
        rule = policy.rule(decision)
        known = [name for name in rule.index.names if name]
        table = np.zeros([len(network.states(name)) for name in (*known, decision)])
        for row in rule.reset_index().to_dict("records"):
            at = [network.states(name).index(row[name]) for name in known]
            table[(*at, network.states(decision).index(row["choice"]))] = 1
        chances = chances * spread(network, [*known, decision], table)
    return chances / chances.sum()

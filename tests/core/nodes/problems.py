"""A small network with every kind of node."""

import numpy as np

import dirinet as dn

STATES = {"a": ["u", "v", "w"], "b": ["no", "yes"], "grade": ["low", "mid", "high"], "pick": ["p", "q", "r"]}
FAMILIES = {
    "gaussian": ("a -> y, b -> y, x -> y", dn.Gaussian(by="b", terms=["a:x", "x^2"])),
    "poisson": ("a -> y, b -> y", dn.Poisson()),
    "log_normal": ("a -> y, b -> y, x -> y", dn.LogNormal(by="b", terms=["log(x):a"])),
    "log_linear": ("a -> y, x -> y, years -> y", dn.Poisson(terms=["log(x)"], exposure="years")),
    "negative_binomial": ("a -> y, x -> y, years -> y", dn.NegativeBinomial(["a:x"], exposure="years")),
    "gamma": ("a -> y, x -> y, years -> y", dn.Gamma(["a:x"], exposure="years")),
    "logistic": ("a -> y, b -> y, x -> y", dn.Logistic(terms=["a:b", "x^2"])),
    "ordinal": ("a -> y, x -> y", dn.Ordinal(terms=["a:x"])),
    "noisy_or": ("a -> y, b -> y", dn.NoisyOR()),
}


def at_random(network, rng, size=0.5):
    """The network with random tables and coefficients."""
    layout = network._layout
    tables = [rng.dirichlet(np.full(table.shape[-1], 3), table.n_rows).ravel() for table in layout.tables]
    return network._with_theta(
        np.concatenate([*tables, size * rng.normal(size=layout.size - layout.n_cells)])
    )


def family(kind, rng, n_states=3):
    structure, node = FAMILIES[kind]
    states = {
        "a": STATES["a"],
        "b": STATES["b"],
        "y": None if node.is_numeric else STATES["grade"][:n_states],
    }
    names = dn.Network(structure).variables
    numeric = [name for name in names if not states.get(name)]
    scales = {name: (rng.uniform(0.5, 2), rng.uniform(0.7, 1.5)) for name in numeric}
    declared = {name: states[name] for name in names if name not in numeric}
    return at_random(dn.Network(structure, declared, numeric=numeric, nodes={"y": node}, scales=scales), rng)


def mixed(seed, curved=False):
    """a -> x -> y <- b, and y -> pick if it is `curved`."""
    structure = "a -> x, x -> y, b -> y, a -> b, a -> n" + ", y -> pick" * curved
    nodes = {"x": dn.Gaussian(by="a"), "n": dn.Poisson()} | ({"pick": dn.Logistic()} if curved else {})
    states = {name: STATES[name] for name in ("a", "b", "pick")[: 2 + curved]}
    network = dn.Network(
        structure, states, numeric=["y"], nodes=nodes, scales={"x": (1, 1.2), "y": (-1, 0.9)}
    )
    return at_random(network, np.random.default_rng(seed), 0.3)

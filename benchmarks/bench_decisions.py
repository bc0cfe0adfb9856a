"""Influence diagrams: the best policy under known tables."""

from collections.abc import Iterator

import numpy as np
import pyagrum as gum

import dirinet as dn
from benchmarks.harness import DATA, Result, best_time, speedup


def run() -> Iterator[Result]:
    for name, file in (("ALARM", "alarm.bif"), ("Hepar II", "hepar2.bif")):
        network = treated(dn.read_network(DATA / "networks" / file))
        yield compared(f"{name} with three decisions, each after two more signs", network)
    yield compared("A hidden state, with a sign and a decision at each of six steps", over_time(6))
    yield compared("The same with two steps", over_time(2))


def treated(network: dn.Network) -> dn.Network:
    """Each decision sees two more leaves, and pays by two roots."""
    rng = np.random.default_rng(1)
    signs = [name for name in network.variables if not network.children(name)]
    causes = [name for name in network.variables if not network.parents(name)]
    structure = {name: list(network.parents(name)) for name in network.variables}
    states = dict(network.declared_states)
    nodes = {}
    for i in range(3):
        paid = causes[2 * i : 2 * i + 2]
        structure[f"D{i}"] = signs[2 * i : 2 * i + 2] + ([f"D{i - 1}"] if i else [])
        structure[f"U{i}"] = [f"D{i}", *paid]
        states[f"D{i}"] = 3
        nodes[f"D{i}"] = dn.Decision()
        nodes[f"U{i}"] = dn.Utility(rng.normal(0, 10, (3, *(len(states[name]) for name in paid))))
    return dn.Network(structure, states, tables=network.tables, nodes=nodes)


def over_time(steps: int) -> dn.Network:
    rng = np.random.default_rng(1)
    structure = {}
    states = {}
    tables = {}
    nodes = {}
    for i in range(steps):
        earlier = [f"X{i - 1}", f"D{i - 1}"] if i else []
        structure |= {f"X{i}": earlier, f"S{i}": [f"X{i}"], f"D{i}": [f"S{i}", *earlier[1:]]}
        structure[f"U{i}"] = [f"X{i}", f"D{i}"]
        states |= {f"X{i}": 4, f"S{i}": 3, f"D{i}": 2}
        tables[f"X{i}"] = rng.dirichlet(np.ones(4), (4, 2) if i else ())
        tables[f"S{i}"] = rng.dirichlet(np.ones(3), 4)
        nodes |= {f"D{i}": dn.Decision(), f"U{i}": dn.Utility(rng.normal(0, 10, (4, 2)))}
    return dn.Network(structure, states, tables=tables, nodes=nodes)


def compared(work: str, network: dn.Network) -> Result:
    """From a loaded diagram, each finds every rule and the expected utility."""
    diagram = dn.to_pyagrum(network)

    def peer() -> float:
        engine = gum.ShaferShenoyLIMIDInference(diagram)
        engine.addNoForgettingAssumption(list(network.decisions))
        engine.makeInference()
        return engine.MEU()["mean"]

    np.testing.assert_allclose(network.policy().expected_utility, peer(), rtol=1e-9)
    return speedup(work, best_time(network.policy, 10), "pyAgrum", best_time(peer, 3), 2)

"""What graphs are judged by: a score, and the prior on parameters that goes with it."""

import math
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from dirinet.core.arrays import Floats, Ints
from dirinet.core.data.cases import Cases
from dirinet.core.limits import enforce
from dirinet.core.network.model import Network
from dirinet.core.priors.rows import Kind, RowDistributions
from dirinet.learning.structure.counting import LIKELIHOOD, PER_CELL, Rule
from dirinet.learning.structure.scores import (
    CountScorer,
    Graph,
    ParentSet,
    Scorer,
    family_weights,
)


class Criterion(Protocol):
    @property
    def n_states(self) -> Ints: ...

    def scorer(self, cases: Cases) -> Scorer:
        """Scores on these complete cases."""

    def rows(self, child: int, parents: ParentSet) -> RowDistributions:
        """The prior on this family's table."""


@dataclass(frozen=True, eq=False)
class CountCriterion:
    """A score that depends on counts and sizes alone.

    Parameters have the score's own prior where there is one. BDs takes BDeu's, and the scores made from
    the likelihood take the uniform prior.
    """

    rule: Rule
    n_states: Ints

    def scorer(self, cases: Cases) -> Scorer:
        return CountScorer(self.rule, cases, self.n_states)

    def rows(self, child: int, parents: ParentSet) -> RowDistributions:
        size = table_size(self.n_states, child, parents)
        width = int(self.n_states[child])
        kind, strength = self.rule
        alpha = 1.0 if kind == LIKELIHOOD else strength if kind == PER_CELL else strength / size
        kinds = np.full(size // width, Kind.DIRICHLET)
        return RowDistributions(np.arange(0, size + 1, width), kinds, np.full(size, alpha), np.zeros(size))


def table_size(n_states: Ints, child: int, parents: ParentSet) -> int:
    size = math.prod(int(n_states[v]) for v in (*parents, child))
    enforce("table_cells", size, f"A table with {len(parents)} parents", "Set a lower `max_parents`.")
    return size


def family_cells(cases: Cases, n_states: Ints, child: int, parents: ParentSet) -> Ints:
    """The cell of the family's table in which each complete case falls."""
    family = [*parents, child]
    return np.asarray(np.ravel_multi_index(tuple(cases.codes[family]), tuple(n_states[family])))


def table_counts(cases: Cases, n_states: Ints, child: int, parents: ParentSet) -> Floats:
    size = table_size(n_states, child, parents)
    cells = family_cells(cases, n_states, child, parents)
    return np.bincount(cells, family_weights(cases, child), size).astype(float)


def state_counts(network: Network) -> Ints:
    """A number counts as one state, which is what its codes say."""
    return np.array([len(network.declared_states.get(name, ())) or 1 for name in network.variables])


def graph_of(network: Network) -> Graph:
    return tuple(tuple(sorted(map(network._position, network.parents(name)))) for name in network.variables)


def network_of(graph: Graph, variables: Network, **changes: Any) -> Network:
    """The graph over the variables of a network, with their states, bins and nodes."""
    names = variables.variables
    parents = {name: [names[u] for u in given] for name, given in zip(names, graph, strict=True)}
    return variables.replace(structure=parents, **changes)

"""Which graphs are allowed, and how likely each is before the data."""

import graphlib
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints
from dirinet.core.errors import DirinetError, listing
from dirinet.core.network.graphs import topological_order
from dirinet.learning.structure.scores import Graph, ParentSet, Scorer, subset_sums

type Arc = tuple[int, int]


@dataclass(frozen=True, eq=False)
class GraphSpace:
    """The prior is modular: a graph's log weight is a sum over its arcs and its parent sets' sizes."""

    allowed: Bools
    """`allowed[u, v]`: whether u → v may be an arc."""
    required: Graph
    max_parents: int
    arc_log_odds: Floats
    """(variables, variables)"""
    size_log_weight: Floats
    """(variables,): by the number of parents."""

    def __len__(self) -> int:
        return len(self.required)

    def log_prior(self, child: int, parents: ParentSet) -> float:
        return float(self.arc_log_odds[list(parents), child].sum() + self.size_log_weight[len(parents)])

    def graph_log_prior(self, graph: Graph) -> float:
        return sum(self.log_prior(child, parents) for child, parents in enumerate(graph))

    def subset_table(self, scorer: Scorer) -> Floats:
        """A subset table of score + log prior, which is −∞ for the parent sets that are not allowed."""
        n = len(self)
        table = scorer.subset_table(self.max_parents)
        sizes = subset_sums(np.ones(n - 1, np.int8))
        by_size = np.where(sizes > self.max_parents, -np.inf, self.size_log_weight[sizes])
        for child, line in enumerate(table):
            others = [u for u in range(n) if u != child]
            line += by_size + subset_sums(np.where(self.allowed, self.arc_log_odds, -np.inf)[others, child])
            if required := self.required[child]:
                line[subset_sums([int(u in required) for u in others]) < len(required)] = -np.inf
        return table

    def isolating(self, variables: Iterable[int]) -> "GraphSpace":
        """This space with no arcs at these variables, except the required ones."""
        allowed = self.allowed.copy()
        chosen = list(variables)
        allowed[chosen] = allowed[:, chosen] = False
        return replace(self, allowed=allowed | adjacency(self.required))

    def closing(self, variables: Sequence[int]) -> "GraphSpace":
        """This space with no arcs into these variables from the others, except the required ones."""
        is_chosen = np.isin(range(len(self)), variables)
        return replace(
            self, allowed=self.allowed & (is_chosen[:, None] | ~is_chosen) | adjacency(self.required)
        )


def adjacency(graph: Graph) -> Bools:
    """The matrix in which [u, v] says whether u → v."""
    matrix = np.zeros((len(graph), len(graph)), bool)
    for child, parents in enumerate(graph):
        matrix[list(parents), child] = True
    return matrix


def random_order(graph: Graph, rng: np.random.Generator) -> list[int]:
    """A random order with the parents before their children."""
    sorter = graphlib.TopologicalSorter(dict(enumerate(graph)))
    sorter.prepare()
    ready: list[int] = []
    order = []
    while sorter.is_active():
        ready += sorter.get_ready()
        order.append(ready.pop(rng.integers(len(ready))))
        sorter.done(order[-1])
    return order


def graph_space(
    names: Sequence[str],
    *,
    required: Iterable[Arc] = (),
    forbidden: Iterable[Arc] = (),
    tiers: Sequence[Sequence[int]] = (),
    numeric: Sequence[int] = (),
    max_parents: int | None = None,
    prior: str | float | Mapping[Arc, float] = "uniform",
    usual_log_odds: float = 0.0,
) -> GraphSpace:
    """The space under these constraints, or an error that names the ones in conflict.

    `prior` is "uniform" over graphs; "sparse", which divides by the number of parent sets of each size; or
    a probability p, for all arcs or by arc, so that an arc multiplies a graph's weight by p/(1 − p).
    The arcs that a mapping leaves out have the `usual_log_odds`. The `numeric` are parents of no others.
    """
    n = len(names)
    required = sorted(set(required))
    is_numeric = np.isin(range(len(names)), numeric)
    tier = _tier_numbers(names, tiers)
    is_forbidden = np.zeros((n, n), bool)
    is_forbidden[tuple(np.array(list(forbidden), int).reshape(-1, 2).T)] = True
    bans = {
        "it is forbidden too": is_forbidden,
        "no variable can be its own parent": np.eye(n, dtype=bool),
        "it runs from tier {} back to tier {}": (tier[:, None] > tier) & (tier > 0),
        "only the default score gives a category a number for a parent": is_numeric[:, None] & ~is_numeric,
    }
    allowed = ~reduce(np.logical_or, bans.values())
    parents = [list[int]() for _ in names]
    for u, v in required:
        for why in (why.format(tier[u], tier[v]) for why, banned in bans.items() if banned[u, v]):
            raise DirinetError(
                f"The arc {names[u]} -> {names[v]} is required, but {why}. Drop one of the two."
            )
        allowed[v, u] = False
        parents[v].append(u)
    graph = tuple(map(tuple, parents))
    limit = n - 1 if max_parents is None else min(max_parents, n - 1)
    _check_required(names, graph, limit)
    return GraphSpace(allowed, graph, limit, *_log_weights(n, prior, usual_log_odds))


def _tier_numbers(names: Sequence[str], tiers: Sequence[Sequence[int]]) -> Ints:
    """Each variable's tier, from 1; or 0 if it is in none."""
    numbers = np.zeros(len(names), int)
    for tier, variables in enumerate(tiers, 1):
        for v in variables:
            if numbers[v] not in (0, tier):
                raise DirinetError(f"{names[v]!r} is in tiers {numbers[v]} and {tier}. Keep it in one.")
            numbers[v] = tier
    return numbers


def _check_required(names: Sequence[str], graph: Graph, limit: int) -> None:
    by_name = {name: [names[u] for u in parents] for name, parents in zip(names, graph, strict=True)}
    topological_order(by_name, "The required arcs")
    for name, parents in by_name.items():
        if len(parents) > limit:
            raise DirinetError(
                f"The required parents of {name!r} are {listing(parents)}, but "
                f"max_parents is {limit}. Raise it, or require fewer arcs."
            )


def _log_weights(n: int, prior: str | float | Mapping[Arc, float], usual: float) -> tuple[Floats, Floats]:
    by_arc = np.zeros((n, n))
    by_size = np.zeros(n)
    if isinstance(prior, Mapping):
        by_arc[:] = usual
        for arc, p in prior.items():
            by_arc[arc] = math.log(p / (1 - p))
    elif not isinstance(prior, str):
        by_arc[:] = math.log(prior / (1 - prior))
    elif prior == "sparse":
        by_size[:] = [math.lgamma(size + 1) + math.lgamma(n - size) - math.lgamma(n) for size in range(n)]
    return by_arc, by_size

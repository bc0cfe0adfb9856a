"""The families of a model: by name, and as arrays for kernels."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from dirinet.core.arrays import Bools, Index, Ints, starts_of
from dirinet.core.network.layout import Layout

STATIC = -1
"""In place of a lag: the value at a sequence's first step, which for a static variable is its only one."""


class Member(NamedTuple):
    name: str
    """As a table shows it, such as "lag(y)"."""
    variable: str
    lag: int = 0


class Family(NamedTuple):
    """A variable with its parents. In a network it has the variable's name; over time a variable has
    several."""

    name: str
    parents: tuple[Member, ...]
    child: Member
    steps: slice = slice(0, None)
    """The steps of a sequence, from 0, at which it gives the variable's distribution."""

    @property
    def members(self) -> tuple[Member, ...]:
        return (*self.parents, self.child)


class Families(NamedTuple):
    """Family `f` is `members[starts[f]:starts[f + 1]]`. In a network, family `v` is that of variable `v`."""

    starts: Ints
    members: Ints
    """Parents, then the child."""
    strides: Ints
    """How far a member's next state lies in the flat vector; 0 in a node that is not a table."""
    table_starts: Ints
    """The first cell of each family's table, then the number of cells. Tied families have the same."""
    n_states: Ints
    """By variable; 0 for a number."""
    order: Ints
    """The variables, parents before children within a step."""
    lags: Ints
    """Of the members."""
    at_step: Ints
    """(steps, variables) the family that applies, or −1. The last line is for all later steps."""
    nodes: Ints
    """By family, its place among the layout's nodes, or −1 for a table."""
    keeps_cases: Bools
    """By family, whether it has no sufficient statistics."""
    number_lines: Ints
    """By variable, its line in the cases' `numbers`, or −1."""

    def of(self, family: Index) -> slice:
        return slice(self.starts[family], self.starts[family + 1])

    def family(self, family: Index) -> list[int]:
        return self.members[self.of(family)].tolist()

    def parents(self, family: Index) -> list[int]:
        return self.family(family)[:-1]

    def child(self, family: Any) -> Any:
        return self.members[self.starts[family + 1] - 1]


def as_arrays(
    families: Sequence[Family], n_states: Mapping[str, int], order: Sequence[str], layout: Layout
) -> Families:
    index = {name: v for v, name in enumerate(n_states)}
    sizes = np.array(list(n_states.values()))
    cells, nodes = (
        {name: i for i, name in enumerate(names)} for names in (layout.names, [n.name for n in layout.nodes])
    )
    owners = [layout.tied.get(family.name, (family.name,))[0] for family in families]
    last = max(max(family.steps.start, family.steps.stop or 0) for family in families)
    at_step = np.full((last + 1, len(index)), -1)
    strides = []
    for f, (family, owner) in enumerate(zip(families, owners, strict=True)):
        at_step[family.steps, index[family.child.variable]] = f
        shape = [n_states[member.variable] for member in family.members]
        strides += [math.prod(shape[i + 1 :]) if owner in cells else 0 for i in range(len(shape))]
    return Families(
        starts=starts_of([len(family.members) for family in families]),
        members=np.array([index[member.variable] for family in families for member in family.members]),
        strides=np.array(strides),
        table_starts=layout.table_starts[[*(cells.get(owner, -1) for owner in owners), -1]],
        n_states=sizes,
        order=np.array([index[name] for name in order]),
        lags=np.array([member.lag for family in families for member in family.members]),
        at_step=at_step,
        nodes=np.array([nodes.get(owner, -1) for owner in owners]),
        keeps_cases=np.array([o in nodes and not layout.nodes[nodes[o]].has_sums for o in owners]),
        number_lines=np.where(sizes == 0, np.cumsum(sizes == 0) - 1, -1),
    )

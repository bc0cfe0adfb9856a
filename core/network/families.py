"""A graph as arrays, for kernels."""

from typing import NamedTuple

from dirinet.core.arrays import Ints


class Families(NamedTuple):
    """The graph as arrays, for kernels. Variable `v`'s family is `members[starts[v]:starts[v + 1]]`."""

    starts: Ints
    members: Ints
    """Parents, then the child."""
    strides: Ints
    """How far a member's next state lies in the flat vector."""
    table_starts: Ints
    n_states: Ints
    order: Ints
    """The variables, parents before children."""

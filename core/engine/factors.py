"""Plans for a few products of tables, written down by hand: queries and joint marginals."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Floats, Ints, log, starts_of
from dirinet.core.engine.plan import Program, Shapes, compile_plan
from dirinet.core.engine.sweep import EXPECTED, sweep
from dirinet.core.network.model import Network


class Factor(NamedTuple):
    variables: tuple[int, ...]
    cells: Ints
    """The cell of θ for each setting of the variables, which have one axis each."""


def table_factor(network: Network, table: int, allowed: Mapping[int, Sequence[int]]) -> Factor:
    """A table with some variables kept to `allowed` states. One that has a single state loses its axis."""
    families, laid = network._families, network._layout.tables[table]
    members = families.members[families.starts[table] : families.starts[table + 1]].tolist()
    cells = np.arange(laid.cells.start, laid.cells.stop).reshape(laid.shape)
    for axis, member in enumerate(members):
        if member in allowed:
            cells = cells.take(allowed[member], axis=axis)
    return Factor(
        tuple(v for v, size in zip(members, cells.shape, strict=True) if size != 1), cells.squeeze()
    )


def ancestors(network: Network, variables: Sequence[int], cut: Sequence[int] = ()) -> list[int]:
    """The variables and their ancestors, with those in `cut` left out and not passed through."""
    starts, members = network._families.starts.tolist(), network._families.members.tolist()
    found, waiting = set(cut), list(variables)
    while waiting:
        if (v := waiting.pop()) not in found:
            found.add(v)
            waiting += members[starts[v] : starts[v + 1] - 1]
    return sorted(found - set(cut))


def compile_products(products: Sequence[Sequence[Factor]], what: str) -> tuple[Ints, Program]:
    """The cells that the products read, and a plan with one piece for each product that runs on θ[cells].

    A factor that is the same object in several products has its cells listed once.
    """
    placed: dict[int, int] = {}
    cells: list[Ints] = [np.zeros(0, np.int64)]
    n_cells, bases = 0, []
    numbers: dict[tuple[int, int], int] = {}
    n_states, variables, strides = [], [], []
    for i, product in enumerate(products):
        for factor in product:
            if id(factor) not in placed:
                placed[id(factor)] = n_cells
                cells.append(factor.cells.ravel())
                n_cells += factor.cells.size
            bases.append(placed[id(factor)])
            stride = factor.cells.size
            for variable, size in zip(factor.variables, factor.cells.shape, strict=True):
                if (i, variable) not in numbers:
                    numbers[i, variable] = len(numbers)
                    n_states.append(size)
                stride //= size
                variables.append(numbers[i, variable])
                strides.append(stride)
    shapes = Shapes(
        starts_of([len(product) for product in products]),
        starts_of([len(factor.variables) for product in products for factor in product]),
        np.array(variables),
        np.array(strides),
        np.array(n_states),
    )
    return np.concatenate(cells), compile_plan(shapes, np.arange(len(products)), np.array(bases, int), what)


def joint_marginal(network: Network, theta: Floats, variables: Sequence[int]) -> Floats:
    """P(variables), with one axis for each in the order given.

    A factor of ones over the variables changes nothing, and its expected counts are their distribution.
    """
    shape = tuple(network._families.n_states[list(variables)].tolist())
    size = int(np.prod(shape))
    varying = tuple(v for v, n in zip(variables, shape, strict=True) if n != 1)
    ones = Factor(varying, np.full(shape, len(theta)).squeeze())
    tables = [table_factor(network, table, {}) for table in ancestors(network, variables)]
    cells, program = compile_products([[ones, *tables]], "a joint distribution")
    return sweep(log(np.append(theta, 1.0)[cells]), program, np.ones(1), EXPECTED)[1][:size].reshape(shape)

"""Plans for a few products of tables, written down by hand: queries, beliefs and joint marginals."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import chain, count
from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Floats, Ints, log, starts_of
from dirinet.core.limits import enforce
from dirinet.core.network.graphs import reached
from dirinet.core.network.model import Network
from dirinet.engine.plan import Program, Shapes, compile_plan
from dirinet.engine.sweep import EXPECTED, sweep


class Factor(NamedTuple):
    variables: tuple[int, ...]
    cells: Ints
    """The cell of θ for each setting of the variables, which have one axis each."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.cells.shape


class Constant(NamedTuple):
    """A factor that does not depend on θ."""

    variables: tuple[int, ...]
    values: Floats
    """At most 1, with one axis for each variable."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    @staticmethod
    def over(variables: Sequence[int], values: Floats) -> "Constant":
        """As in a table's factor, a variable that has a single state loses its axis."""
        return Constant(_varying(variables, values.shape), values.squeeze())


class Products(NamedTuple):
    """A plan with one piece for each product. It runs on θ[cells] followed by the constants."""

    cells: Ints
    """Some may repeat."""
    constants: Floats
    program: Program
    places: dict[int, slice]
    """Where each factor, by its `id`, lies in what the plan runs on."""
    variables: list[int]
    """Which variable each number in the plan stands for."""

    @property
    def size(self) -> int:
        """For cutting draws into chunks. The plan counts a little, so that a long run can report progress."""
        return len(self.cells) + len(self.constants) + len(self.program) // 32

    def uses(self, theta: Floats, weights: Sequence[float] = (1,)) -> Floats:
        """At one whole parameter vector, the expected counts of all that the plan runs on."""
        inputs = log(np.append(theta[self.cells], self.constants))
        return sweep(inputs, self.program, np.array(weights, float), EXPECTED)[1]

    def among_constants(self, constant: Constant) -> slice:
        place = self.places[id(constant)]
        return slice(place.start - len(self.cells), place.stop - len(self.cells))


def table_factor(network: Network, variable: int, allowed: Mapping[int, Sequence[int]]) -> Factor:
    """A variable's table, with its members kept to `allowed` states. One with one state has no axis."""
    families = network._graph
    if families.nodes[variable] >= 0:
        network._require_tables(of=[network.variables[variable]])
    members = families.members[families.starts[variable] : families.starts[variable + 1]].tolist()
    shape = families.n_states[members].tolist()
    start = families.table_starts[variable]
    cells = np.arange(start, start + math.prod(shape)).reshape(shape)
    if len(distinct := list(dict.fromkeys(members))) < len(members):  # lag(y) may be first(y)
        cells = np.einsum(cells, list(map(distinct.index, members)), range(len(distinct)))
    return Factor(*kept_to(allowed, distinct, cells))


def kept_to(
    allowed: Mapping[int, Sequence[int]], variables: Sequence[int], array: np.ndarray
) -> tuple[tuple[int, ...], np.ndarray]:
    """An array with an axis for each variable, at the `allowed` states; and the variables that still vary."""
    for axis, variable in enumerate(variables):
        if variable in allowed:
            array = array.take(allowed[variable], axis=axis)
    return _varying(variables, array.shape), array.squeeze()


def ones_over(variables: Sequence[int], shape: Sequence[int], what: str) -> Constant:
    """A factor that changes no product. The share that passes through it is its variables' distribution."""
    enforce("step_cells", math.prod(shape), f"One elimination step for {what}", "Name fewer variables.")
    return Constant.over(variables, np.ones(shape))


def ancestors(network: Network, variables: Sequence[int], cut: Sequence[int] = ()) -> list[int]:
    """The variables and their ancestors, with those in `cut` left out and not passed through."""
    starts = network._graph.starts.tolist()
    members = network._graph.members.tolist()
    found = reached(variables, lambda v: () if v in cut else members[starts[v] : starts[v + 1] - 1])
    return sorted(found - set(cut))


def compile_products(products: Sequence[Sequence[Factor | Constant]], what: str) -> Products:
    """A factor that is the same object in several products is listed once. `what` names the work."""
    distinct = {id(factor): factor for product in products for factor in product}.values()
    tables = [factor for factor in distinct if isinstance(factor, Factor)]
    constants = [factor for factor in distinct if isinstance(factor, Constant)]
    listed: list[Factor | Constant] = [*tables, *constants]
    edges = starts_of([math.prod(factor.shape) for factor in listed]).tolist()
    places = {id(factor): slice(edges[i], edges[i + 1]) for i, factor in enumerate(listed)}
    shapes, variables = _shapes(products)
    bases = np.array([places[id(factor)].start for product in products for factor in product], int)
    return Products(
        np.concatenate([np.zeros(0, np.int64), *(factor.cells.ravel() for factor in tables)]),
        np.concatenate([np.zeros(0), *(factor.values.ravel() for factor in constants)]),
        compile_plan(shapes, np.arange(len(products)), bases, what),
        places,
        variables,
    )


def joint_marginal(network: Network, theta: Floats, variables: Sequence[int]) -> Floats:
    """P(variables), with one axis for each in the order given."""
    shape = network._graph.n_states[list(variables)].tolist()
    ones = ones_over(variables, shape, "a joint distribution")
    tables = [table_factor(network, variable, {}) for variable in ancestors(network, variables)]
    compiled = compile_products([[ones, *tables]], "a joint distribution")
    return compiled.uses(theta)[compiled.places[id(ones)]].reshape(shape)


def _varying(variables: Sequence[int], shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(v for v, size in zip(variables, shape, strict=True) if size != 1)


def _shapes(products: Sequence[Sequence[Factor | Constant]]) -> tuple[Shapes, list[int]]:
    """Each product numbers its variables anew, since it may keep them to other states."""
    stands_for = list[int]()
    n_states = list[int]()
    variables = list[int]()
    strides = list[int]()
    for product in products:
        named = [v for factor in product for v in factor.variables]
        shapes = [factor.shape for factor in product]
        sizes = dict(zip(named, chain.from_iterable(shapes), strict=True))
        numbers = dict(zip(sizes, count(len(stands_for))))
        stands_for += sizes
        n_states += sizes.values()
        variables += map(numbers.__getitem__, named)
        strides += chain.from_iterable(map(_strides, shapes))
    return Shapes(
        starts_of([len(product) for product in products]),
        starts_of([len(factor.variables) for product in products for factor in product]),
        np.array(variables),
        np.array(strides),
        np.array(n_states),
    ), stands_for


@lru_cache(maxsize=1024)
def _strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))

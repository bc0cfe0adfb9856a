"""The stated model of any node, from the module that its kind names.

Each such module has these functions. `values` are the family's, each of shape (cases,).

    prior(node)                             adds its random variables; gives coefficients in the data's units
    likelihood(node, coefficients, values)  the child's distribution in each case

Two more lead between the model and dirinet's own parameters.

    parameters(node, coefficients)          the node's part of a point, for summing out gaps
    variables(node, draws, rng)             the random variables by role, at each of `draws` (draws, size);
                                            those that the samplers integrate out are drawn given it
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
import pymc as pm
import pytensor

from dirinet.core.arrays import Floats
from dirinet.core.errors import DirinetError
from dirinet.core.network.layout import Layout
from dirinet.core.network.variable_names import COEFFICIENTS, named, node_coords
from dirinet.core.nodes.base import Distribution, FamilyValues

_MOST_ROUNDING = 1e-5
_configuring = threading.RLock()


@contextmanager
def in_double_precision() -> Iterator[None]:
    """For dirinet's own graphs, whatever `floatX` the user has set. Threads share it, so they take turns."""
    with _configuring, pytensor.config.change_flags(floatX="float64"):
        yield


def statement_of(node: Distribution) -> ModuleType:
    return import_module(node.statement or node.node.statement)


def stated_coefficients(node: Distribution) -> Any:
    """Add a node's priors, and the variable `coefficients(name)`, to the model that is being built."""
    _refuse_if_units_lose_digits(node)
    pm.modelcontext(None).add_coords(coords := node_coords(node))
    return pm.Deterministic(
        named(COEFFICIENTS, node.name), statement_of(node).prior(node), dims=tuple(coords)
    )


def stated_distribution(node: Distribution, coefficients: Any, values: FamilyValues) -> Any:
    """P(child | parents, coefficients) in each case, as one of PyMC's distributions."""
    return statement_of(node).likelihood(node, coefficients, values)


def node_values(node: Distribution, parameters: Floats, rng: np.random.Generator) -> list[Any]:
    """The random variables of a node's prior that give these `parameters` (size, draws).

    Each is (name, dimensions, (values, draws)).
    """
    found = []
    for role, draws in statement_of(node).variables(node, parameters.T, rng).items() if node.size else ():
        name = named(role, node.name)
        dimensions = {f"{name}_dim_{axis}": range(size) for axis, size in enumerate(draws.shape[1:])}
        if draws.size:
            found.append((name, dimensions, draws.reshape(len(draws), -1).T))
    return found


def points_of(layout: Layout, theta: Floats) -> Floats:
    """From the cells followed by the nodes' coefficients, along the first axis."""
    points = layout.point_of(theta.reshape(layout.size, -1))
    for i, node in enumerate(layout.nodes):
        for draw in points[layout.parameters(i)].T:
            draw[:] = node.parameters(draw)
    return points.reshape(theta.shape)


def _refuse_if_units_lose_digits(node: Distribution) -> None:
    probe = node.scattered(np.random.default_rng(0))
    again = node.parameters(node.coefficients(probe[:, None])[:, 0])
    if not np.abs(again - probe).max() < _MOST_ROUNDING:
        numbers = [axis for axis in node.axes if not axis.states]
        far = max(numbers, key=lambda axis: abs(axis.scale.centre) / axis.scale.spread, default=node.child)
        raise DirinetError(
            f"The PyMC model has the coefficients of {node.name!r} in the data's units, where rounding would "
            f"swamp them: {far.name!r} lies near {far.scale.centre:.6g} and varies by "
            f"{far.scale.spread:.3g}. Subtract a round number from it. The other methods of `fit` have no "
            "such trouble."
        )

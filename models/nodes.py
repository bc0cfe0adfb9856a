"""The stated model of any node, from the module that its kind names.

Each such module has these functions. Their `values` are the family's, each of shape (cases,).

    constants(node)                          the numbers that `prior` and `likelihood` are `given`, by name
    prior(name, given)                       its random variables; returns coefficients on the standard scale
    in_units(node, standard)                 those coefficients in the data's units
    parameters(node, coefficients)           the node's part of a point, for summing out gaps
    design(node, values)                     what the likelihood needs of the parents
    likelihood(coefficients, design, given)  the child's distribution in each case

The unconstrained values of the random variables must be an affine function of the node's parameters. A module
with others, such as those that the closed forms integrate out, also has

    hyperparameters(node, draws, rng)        each of them by name, drawn given each of the node's `draws`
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
import pytensor.tensor as pt
from pytensor.graph import vectorize_graph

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
    stated = statement_of(node)
    standard = stated.prior(node.name, stated.constants(node))
    pm.modelcontext(None).add_coords(coords := node_coords(node))
    return pm.Deterministic(
        named(COEFFICIENTS, node.name), stated.in_units(node, standard), dims=tuple(coords)
    )


def stated_distribution(node: Distribution, coefficients: Any, values: FamilyValues) -> Any:
    """P(child | parents, coefficients) in each case, as one of PyMC's distributions."""
    stated = statement_of(node)
    return stated.likelihood(coefficients, stated.design(node, values), stated.constants(node))


@in_double_precision()
def node_values(node: Distribution, parameters: Floats, rng: np.random.Generator) -> list[Any]:
    """The random variables of a node's prior that give these `parameters` (size, draws).

    Each is (name, dimensions, (values, draws)).
    """
    if not node.size or _loses_digits(node):
        return []
    with pm.Model(model=None) as model:
        coefficients = stated_coefficients(node)
    draw_hyperparameters = getattr(statement_of(node), "hyperparameters", None)
    found = draw_hyperparameters(node, parameters.T, rng) if draw_hyperparameters else {}
    if variables := [variable for variable in model.free_RVs if variable.name not in found]:
        found |= _solved_for(node, parameters, model, coefficients, variables)
    return [
        (
            name,
            {f"{name}_dim_{axis}": range(size) for axis, size in enumerate(draws.shape[1:])},
            draws.reshape(len(draws), -1).T,
        )
        for name, draws in found.items()
    ]


def _solved_for(
    node: Distribution, parameters: Floats, model: pm.Model, coefficients: Any, variables: list[Any]
) -> dict[str, Floats]:
    """The affine map is read off the prior, at 0 and a step along each axis, and inverted."""
    inputs = [model.rvs_to_values[variable] for variable in variables]
    outputs = model.replace_rvs_by_values([coefficients, *variables])
    shapes = [start.shape for start in _evaluated(_starts(model, variables))]
    ends = np.cumsum([np.prod(shape, dtype=int) for shape in shapes])

    def at(values: Floats, wanted: list[Any]) -> list[Floats]:
        parts = np.split(values, ends[:-1], axis=1)
        given = [
            pt.as_tensor(part.reshape(len(values), *own)) for part, own in zip(parts, shapes, strict=True)
        ]
        return _evaluated(vectorize_graph(wanted, dict(zip(inputs, given, strict=True))))

    (probes,) = at(np.eye(ends[-1] + 1, ends[-1], -1), outputs[:1])
    origin, *steps = map(node.parameters, probes)
    values = np.linalg.solve((steps - origin).T, parameters - origin[:, None]).T
    return dict(zip((variable.name for variable in variables), at(values, outputs[1:]), strict=True))


def _starts(model: pm.Model, variables: list[Any]) -> list[Any]:
    """Something in the shape of each random variable's unconstrained value."""
    ones = {variable: pt.ones(variable.shape) for variable in variables}
    transforms = model.rvs_to_transforms
    return [
        transforms[rv].forward(one, *rv.owner.inputs) if transforms[rv] else one for rv, one in ones.items()
    ]


def _evaluated(outputs: list[Any]) -> list[Floats]:
    """In Python, since compiling would take longer."""
    return pytensor.function([], outputs, mode=pytensor.compile.Mode("py", "fast_compile"))()


def points_of(layout: Layout, theta: Floats) -> Floats:
    """From the cells followed by the nodes' coefficients, along the first axis."""
    points = layout.point_of(theta.reshape(layout.size, -1))
    for i, node in enumerate(layout.nodes):
        for draw in points[layout.parameters(i)].T:
            draw[:] = node.parameters(draw)
    return points.reshape(theta.shape)


def _loses_digits(node: Distribution) -> bool:
    probe = node.scattered(np.random.default_rng(0))
    again = node.parameters(node.coefficients(probe[:, None])[:, 0])
    return not np.abs(again - probe).max() < _MOST_ROUNDING


def _refuse_if_units_lose_digits(node: Distribution) -> None:
    if _loses_digits(node):
        numbers = [axis for axis in node.axes if not axis.states]
        far = max(numbers, key=lambda axis: abs(axis.scale.centre) / axis.scale.spread, default=node.child)
        raise DirinetError(
            f"The PyMC model has the coefficients of {node.name!r} in the data's units, where rounding would "
            f"swamp them: {far.name!r} lies near {far.scale.centre:.6g} and varies by "
            f"{far.scale.spread:.3g}. Subtract a round number from it. The other methods of `fit` have no "
            "such trouble."
        )

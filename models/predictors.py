"""The predictor in PyMC, which the stated regressions share. On the standard scale:

τ² ~ InverseGamma(2, 2)
δ ~ Normal(0, τ²) for a slope whose scale is learned, and else Normal(0, 1)
β = mean + root · δ
each block's scale ~ HalfStudentT(3, 1), and its effects are scale · Normal(0, 1)
η = β · terms + Σ effects · their columns + log exposure

A block is a curve, or a grouping's effects or slopes. Where η has a line for each of several states, their
effects have the correlation ½, which treats the reference state like the others.
"""

import itertools
import math
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from dirinet.core.arrays import Floats, Ints, starts_of
from dirinet.core.errors import DirinetError
from dirinet.core.network.variable_names import named
from dirinet.core.nodes.base import FamilyValues, Settings
from dirinet.core.nodes.predicted import Predicted
from dirinet.core.nodes.predictor import Block
from dirinet.core.nodes.regression_prior import FREEDOM, FREEDOM_OF_POSITIVES, correlation
from dirinet.core.nodes.terms import Terms


def columns(terms: Terms, values: FamilyValues) -> Any:
    """(columns, cases) in the data's units: 1, powers of numbers, indicators of states, and products."""

    def factors(member: int, power: int) -> list[Any]:
        if states := terms.axes[member].states:
            return [(values[member] == state).astype(float) for state in states.others]
        return [(pt.log(values[member]) if member in terms.logged else values[member]) ** power]

    ones = pt.ones_like(values[-1], dtype="float64")
    products = (itertools.product(*(factors(*factor) for factor in term)) for term in terms.terms)
    return pt.stack([ones * math.prod(product) for each in products for product in each])


def setting_of(settings: Settings, values: FamilyValues) -> Any:
    """(cases,) which of the `settings` each case has."""
    setting: Ints = settings.of(values).ravel()
    return pt.zeros_like(values[-1], dtype="int64") + setting


def shares(name: str, alpha: Any) -> Any:
    """(rows, states) each row Dirichlet. A single state is certain."""
    if pt.as_tensor(alpha).type.shape[-1] == 1:
        return pt.ones_like(alpha)
    return pm.Dirichlet(named("shares", name), a=alpha)


def positive(role: str, node: Predicted, **options: Any) -> Any:
    return pm.HalfStudentT(named(role, node.name), nu=FREEDOM_OF_POSITIVES, sigma=1, **options)


def beta(node: Predicted) -> Any:
    given = node.prior
    if not len(given.mean):
        return pt.zeros(0)
    sd = np.ones(len(given.mean))
    if given.learned.any():
        variance = pm.InverseGamma(named("variance", node.name), FREEDOM / 2, FREEDOM / 2)
        sd = pt.where(given.learned, pt.sqrt(variance), sd)
    return given.mean + given.root @ pm.Normal(named("standard", node.name), 0, sd)


def coefficients(node: Predicted, beta: Any, *own: Any) -> Any:
    """In the data's units: the terms', the response's `own`, the blocks' scales, and their effects."""
    found = [node.to_coefficients @ beta + node.origin * node.is_intercept, *own]
    if node.prior.blocks:
        scales = positive("scales", node, size=len(node.prior.blocks))
        apart = pm.Normal(named("effects", node.name), size=(node.prior.lines, sum(_widths(node))))
        mixed = _mixing(node) @ apart
        ends = itertools.pairwise(starts_of(_widths(node)).tolist())
        effects = [scales[i] * mixed[:, start:stop].ravel() for i, (start, stop) in enumerate(ends)]
        found.append(node.units * pt.concatenate([scales, *effects]))
    return pt.concatenate(found)


def _widths(node: Predicted) -> list[int]:
    return [block.n_columns * len(block.groups) for block in node.predictor.blocks]


def _mixing(node: Predicted) -> Floats:
    return np.linalg.cholesky(correlation(node.prior.lines))


def eta(node: Predicted, coefficients: Any, values: FamilyValues) -> Any:
    """(lines, cases) in the data's units."""
    predictor = node.predictor
    total = coefficients[: node.n_linear].reshape(node.shape) @ columns(node.terms, values)[node.first :]
    for block, places in zip(predictor.blocks, node.prior.blocks, strict=True):
        if not block.groups:
            raise DirinetError(f"The PyMC model of {node.name!r} needs each case's {block.grouping!r}.")
        effects = coefficients[places].reshape((node.shape[0], block.n_columns, len(block.groups)))
        groups = values[predictor.coded[block.grouping]] if block.grouping else [0]
        total += (effects[:, :, groups] * _block_columns(node, block, values)).sum(axis=1)
    return total if predictor.exposure is None else total + pt.log(values[predictor.exposure])


def _block_columns(node: Predicted, block: Block, values: FamilyValues) -> Floats:
    """(columns, cases) 1 for a grouping's effects. Those of a curve or of slopes are data to the model."""
    if not block.rows.start:
        return np.ones((1, 1))
    if not all(isinstance(own, np.ndarray) for own in values[:-1]):
        raise DirinetError(
            f"{node.name!r} has {block.label!r}, so in the plain model its numeric parents can have no gaps. "
            'Use form="compact".'
        )
    return block.unit * node.columns([own[None, :, None] for own in values[:-1]])[block.rows, 0, :, 0]


def beta_of(node: Predicted, coefficients: Any) -> Any:
    linear = coefficients[: node.n_linear] - node.origin * node.is_intercept
    return np.linalg.inv(node.to_coefficients) @ linear


def parameters(node: Predicted, coefficients: Any, *own: Any) -> Any:
    """With the response's `own`."""
    rest = coefficients[node.prior.scales.start :] / node.units
    n = len(node.prior.blocks)
    return pt.concatenate([beta_of(node, coefficients), *own, pt.log(rest[:n]), rest[n:]])


def variables(node: Predicted, draws: Floats, rng: np.random.Generator) -> dict[str, Floats]:
    given = node.prior
    apart, squares, _ = given.standard(draws)
    found = {"standard": apart}
    if given.learned.any():
        found["variance"] = (FREEDOM + squares) / rng.chisquare(FREEDOM + given.learned.sum(), len(draws))
    if given.blocks:
        found["scales"] = np.exp(draws[:, given.scales])
        mixed = [
            draws[:, places].reshape(len(draws), given.lines, width) / scale[:, None, None]
            for places, width, scale in zip(given.blocks, _widths(node), found["scales"].T, strict=True)
        ]
        found["effects"] = np.linalg.inv(_mixing(node)) @ np.concatenate(mixed, axis=2)
    return found

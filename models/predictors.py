"""The predictor in PyMC, which the stated regressions share. On the standard scale:

τ² ~ InverseGamma(2, 2)
δ ~ Normal(0, τ²) for a slope whose scale is learned, and else Normal(0, 1)
β = mean + root · δ
each block's scale ~ HalfStudentT(3, 1), and its effects ~ Normal(0, scale²)
η = β · terms + Σ effects · their columns + log exposure
"""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from dirinet.core.arrays import Floats, Ints, starts_of
from dirinet.core.errors import DirinetError
from dirinet.core.network.variable_names import named
from dirinet.core.nodes.base import FamilyValues, Settings
from dirinet.core.nodes.predicted import Predicted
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


def constants(node: Predicted) -> dict[str, Any]:
    return {"node": node}


def positive(name: str, **options: Any) -> Any:
    return pm.HalfStudentT(name, nu=FREEDOM_OF_POSITIVES, sigma=1, **options)


def coefficients(name: str, node: Predicted, own: Callable[[Any], Any]) -> Any:
    """In the data's units. `own` gives those of the response, from β."""
    prior = node.prior
    beta = pt.as_tensor(prior.mean)
    if len(prior.mean):
        sd: Any = np.ones(len(prior.mean))
        if prior.learned.any():
            sd = pt.sqrt(pm.InverseGamma(named("variance", name), FREEDOM / 2, FREEDOM / 2)) ** prior.learned
        beta = prior.mean + prior.root @ pm.Normal(named("standard", name), 0, sd)
    found = [node.to_coefficients @ beta + node.origin * node.is_intercept, own(beta)]
    if prior.blocks:
        scales = positive(named("scales", name), size=len(prior.blocks))
        apart = pm.Normal(named("effects", name), size=prior.sizes.sum())
        mixing = np.linalg.cholesky(correlation(prior.lines))
        effects = [
            scales[i] * (mixing @ apart[start:stop].reshape((prior.lines, -1))).ravel()
            for i, (start, stop) in enumerate(itertools.pairwise(starts_of(prior.sizes).tolist()))
        ]
        found.append(node.units * pt.concatenate([scales, *effects]))
    return pt.concatenate(found)


def in_units(node: Predicted, coefficients: Any) -> Any:
    return coefficients


def parameters(node: Predicted, coefficients: Any, own: Callable[[Any, Any], Any]) -> Any:
    """`own` gives those of the response, from its coefficients and β."""
    beta = np.linalg.inv(node.to_coefficients) @ (
        coefficients[: node.n_linear] - node.origin * node.is_intercept
    )
    rest = coefficients[node.prior.scales.start :] / node.units
    n = len(node.prior.blocks)
    return pt.concatenate([beta, own(coefficients[node.own_places], beta), pt.log(rest[:n]), rest[n:]])


def design(node: Predicted, values: FamilyValues) -> FamilyValues:
    return values


def eta(node: Predicted, coefficients: Any, values: FamilyValues) -> Any:
    """(lines, cases) in the data's units."""
    predictor = node.predictor
    total = coefficients[: node.n_linear].reshape(node.shape) @ columns(node.terms, values)[node.first :]
    if predictor.exposure is not None:
        total += pt.log(values[predictor.exposure])
    if not predictor.blocks:
        return total
    if predictor.new or not all(isinstance(own, np.ndarray) for own in values):
        raise DirinetError(
            f"This PyMC model cannot state the curves or groups of {node.name!r}. It needs each case's "
            "group, and in the plain form no gap in a number."
        )
    known = predictor.columns([own[None, :, None] for own in values])[:, 0, :, 0]
    for block, places in zip(predictor.blocks, node.prior.blocks, strict=True):
        effects = coefficients[places].reshape((node.shape[0], block.n_columns, -1))
        groups = predictor.codes(block, known) if block.grouping else [0]
        total += (effects[:, :, groups] * known[block.rows] * block.unit).sum(axis=1)
    return total


def hyperparameters(node: Predicted, draws: Floats, rng: np.random.Generator) -> dict[str, Floats]:
    """All the variables of `coefficients`."""
    prior = node.prior
    apart, squares, _ = prior.standard(draws)
    scales = np.exp(draws[:, prior.scales])
    unmixing = np.linalg.inv(np.linalg.cholesky(correlation(prior.lines)))
    effects = [
        (unmixing @ draws[:, places].reshape(len(draws), prior.lines, -1)).reshape(len(draws), -1)
        / scale[:, None]
        for places, scale in zip(prior.blocks, scales.T, strict=True)
    ]
    found = {"standard": apart, "scales": scales, "effects": np.hstack([scales[:, :0], *effects])}
    if prior.learned.any():
        found["variance"] = (FREEDOM + squares) / rng.chisquare(FREEDOM + prior.learned.sum(), len(draws))
    return {named(role, node.name): values for role, values in found.items() if values.size}

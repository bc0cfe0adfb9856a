"""What the stated nodes share: the columns of a linear predictor, and priors on its coefficients."""

import itertools
import math
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from dirinet.core.arrays import Floats, Ints
from dirinet.core.network.variable_names import named
from dirinet.core.nodes.base import FamilyValues, Settings
from dirinet.core.nodes.terms import Terms


def columns(terms: Terms, values: FamilyValues) -> Any:
    """(columns, cases) in the data's units: 1, powers of numbers, indicators of states, and products."""

    def factors(member: int, power: int) -> list[Any]:
        if states := terms.axes[member].states:
            return [(values[member] == state).astype(float) for state in states.others]
        return [values[member] ** power]

    ones = pt.ones_like(values[-1], dtype="float64")
    products = (itertools.product(*(factors(*factor) for factor in term)) for term in terms.terms)
    return pt.stack([ones * math.prod(product) for each in products for product in each])


def setting_of(settings: Settings, values: FamilyValues) -> Any:
    """(cases,) which of the `settings` each case has."""
    setting: Ints = settings.of(values).ravel()
    return pt.zeros_like(values[-1], dtype="int64") + setting


def normal_constants(mean: Floats, root: Floats) -> dict[str, Any]:
    """A normal with the covariance root · rootᵀ, as mean + mixing · (independent normals with these sd)."""
    sd = np.diagonal(root, axis1=-2, axis2=-1)
    return {"mean": mean, "sd": sd, "mixing": root / sd[..., None, :]}


def normal(name: str, given: dict[str, Any], scale: Any = 1) -> Any:
    """Coefficients on the standard scale. `mixing` is the identity, unless they are correlated."""
    if 0 in pt.as_tensor(given["mean"]).type.shape:
        return pt.as_tensor(given["mean"])
    apart = pm.Normal(named("standard", name), 0, given["sd"] * scale)
    return given["mean"] + (given["mixing"] * apart[..., None, :]).sum(axis=-1)


def shares(name: str, alpha: Any) -> Any:
    """(rows, states) each row Dirichlet. A single state is certain."""
    if pt.as_tensor(alpha).type.shape[-1] == 1:
        return pt.ones_like(alpha)
    return pm.Dirichlet(named("shares", name), a=alpha)

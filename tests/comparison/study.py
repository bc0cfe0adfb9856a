"""A made-up study of twelve people, with an outcome for each kind of node.

So few cases leave the priors a visible part. The nodes are independent in the posterior, so one run of
`pm.sample` serves them all, and the model is compiled once.
"""

from functools import cache

import numpy as np
import pandas as pd

import dirinet as dn
from tests.comparison.sampled import sampled

CASES = pd.DataFrame(
    {
        "arm": list("aaaaaabbbbbb"),
        "dose": [1.0, 2, 4, 5, 7, 9, 2, 3, 5, 6, 8, 8],
        "weight": [61.0, 66, 64, 71, 70, 78, 74, 69, 72, 66, 68, 63],
        "pulse": [66.0, 71, 69, 75, 72, 79, 80, 62, 74, 59, 77, 64],
        "girth": [68.0, 63, 70, 74, 69, 77, 64, 71, 66, 75, 72, 78],
        "falls": [0, 0, 1, 0, 0, 0, 3, 1, 4, 0, 2, 5],
        "visits": [0, 2, 1, 0, 3, 1, 4, 2, 6, 3, 5, 2],
        "cured": [0, 0, 1, 0, 1, 1, 0, 0, 1, 0, 1, 1],
        "pain": [2, 2, 1, 2, 0, 1, 1, 2, 1, 0, 0, 2],
        "rash": [0, 0, 1, 0, 0, 0, 1, 0, 1, 1, 0, 1],
    }
)
STANDARD_DOSE = (CASES.dose.to_numpy() - 5) / 2
CONJUGATE = {"weight": ["dose", "arm"], "pulse": ["dose", "arm"], "visits": ["arm"], "falls": ["arm"]}
NETWORK = dn.Network(
    CONJUGATE | {"girth": ["dose"], "cured": ["dose"], "pain": ["dose"], "rash": ["arm"]},
    {"arm": ["a", "b"], "cured": [0, 1], "pain": [0, 1, 2], "rash": [0, 1]},
    numeric=["dose"],
    nodes={
        "weight": dn.Gaussian(by="arm", sd=3, conjugate=True),
        "pulse": dn.Gaussian(by="arm", resolution=0),
        "girth": dn.Gaussian(priors={"dose": (0.5, 0.3)}, resolution=0),
        "falls": dn.Poisson(),
        "visits": dn.Poisson(priors={"rate": (2, 0.5)}),
        "cured": dn.Logistic(),
        "pain": dn.Ordinal(),
        "rash": dn.NoisyOR(priors={"leak": (3, 1)}),
    },
    scales={"dose": (5, 2), "weight": (70, 4), "pulse": (70, 8), "girth": (70, 4)},
)


@cache
def _by_pymc():
    return sampled("plain", NETWORK, CASES, draws=2500)


def by_pymc(name):
    """(coefficients, chain, draw)"""
    return _by_pymc()[f"coefficients({name})"]


@cache
def by_dirinet():
    """The regressions come from dirinet's own sampler."""
    return dn.fit(NETWORK, CASES, draws=500, seed=1)


def in_closed_form(name):
    """The summaries of the coefficients, from a fit of the conjugate nodes alone."""
    names = ["dose", *CONJUGATE]
    nodes = {own: NETWORK.nodes[own] for own in names}
    scales = {own: scale for own, scale in NETWORK.scales.items() if own in names}
    return dn.fit(dn.Network(CONJUGATE, nodes=nodes, scales=scales), CASES).coefficients(name)


def grid(*ranges, points):
    """The midpoints of an even grid, each with a last axis along which the cases can lie."""
    axes = [low + (high - low) * (np.arange(points) + 0.5) / points for low, high in ranges]
    return [axis[..., None] for axis in np.meshgrid(*axes, indexing="ij", sparse=True)]

"""The closed forms of any conjugate node, from the module that its kind names.

Each such module has `posterior`, `log_marginal_likelihood`, `ml_estimate`, `map_estimate`, `summaries`,
`prediction`, `chance_below`, `without_parents` and `residuals`. Any other node is maximised by Newton's
method.
"""

from importlib import import_module
from types import ModuleType

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.nodes.base import Distribution, NodePosterior, Statistics
from dirinet.core.nodes.newton import climbed, laplace, log_height
from dirinet.core.progress import checkpoint


def closed_forms_of(node: Distribution) -> ModuleType:
    return import_module(node.node.closed_forms)


def node_posterior(node: Distribution, statistics: Statistics) -> NodePosterior:
    return closed_forms_of(node).posterior(node.prior, statistics)


def maximum(node: Distribution, statistics: Statistics, start: Floats, *, use_prior: bool) -> Floats:
    """The ML or MAP parameters for complete cases. Those that no case bears on stay as in `start`."""
    checkpoint()
    if not node.has_sums:
        return climbed(node, statistics, start, use_prior=use_prior)
    if use_prior:
        return closed_forms_of(node).map_estimate(node.prior, statistics, start)
    estimate = closed_forms_of(node).ml_estimate(statistics)
    return np.where(np.isnan(estimate), start, estimate)


def node_log_evidence(node: Distribution, statistics: Statistics, mode: Floats) -> float:
    """The log marginal likelihood of complete cases: exact, or else by Laplace's approximation, from a
    start near the `mode`."""
    if node.is_conjugate:
        return closed_forms_of(node).log_marginal_likelihood(node, statistics)
    fit = laplace(node, statistics, mode)
    return log_height(node, fit.centre, statistics, True)[0] + fit.log_volume

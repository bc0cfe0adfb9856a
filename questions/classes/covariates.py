"""Latent classes whose shares are logistic in some covariates.

The covariates are roots of the network, independent of one another. That part of the model matters only to a
case that lacks one. It is taken out of every likelihood, so that those are given the observed covariates.
"""

from dataclasses import replace
from typing import cast

import numpy as np

from dirinet.analytic import rows
from dirinet.analytic.nodes import closed_forms_of
from dirinet.core.arrays import Floats, chunks, log_sum_exp
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.network.model import Network
from dirinet.engine.data.case_inference import CaseLikelihoods
from dirinet.engine.data.reduction import reduce_cases
from dirinet.posterior.problem import Problem

_GRID = 41


def only_covariates(network: Network, cases: Cases) -> Cases:
    """The cases with the class and the items as gaps."""
    is_kept = np.isin(network.variables, network.parents(network.variables[0]))
    numbers = cases.numbers
    if numbers is not None:
        numbers = np.where(is_kept[network._graph.n_states == 0, None], numbers, np.nan)
    return replace(cases, codes=np.where(is_kept[:, None], cases.codes, np.int16(GAP)), numbers=numbers)


def shares_given(network: Network, points: Floats, cases: Cases) -> Floats:
    """(classes, cases, draws) P(class | what each case shows), for `points` of shape (size, draws)."""
    n_classes = len(network.states(network.variables[0]))
    variants = cases.take(np.tile(np.arange(len(cases)), n_classes))
    variants.codes[0] = np.repeat(np.arange(n_classes), len(cases))
    joints = CaseLikelihoods(network, variants)(points).reshape(n_classes, len(cases), -1)
    return np.exp(joints - log_sum_exp(joints, axis=0))


def mean_shares(network: Network, points: Floats, cases: Cases) -> Floats:
    """(classes, draws) P(class | covariates), averaged over the sample's own covariates."""
    distinct, _ = only_covariates(network, cases).distinct()
    distinct = distinct.take(np.flatnonzero(distinct.frequencies))
    total = sum(
        np.einsum("cnd,n->cd", shares_given(network, points, distinct.take(run)), distinct.frequencies[run])
        for run in chunks(len(distinct), 4 * points.shape[1] * len(network.states(network.variables[0])))
    )
    return np.asarray(total) / distinct.total


def along(network: Network, cases: Cases, name: str) -> tuple[Floats, Cases]:
    """Values of one covariate over its range, and a case for each. The others are at their mean or mode."""
    graph = network._graph
    counts = cases.frequencies > 0

    def observed(v: int) -> tuple[np.ndarray, Floats]:
        known = counts & (cases.codes[v] != GAP)
        return cases.values(graph, v)[known], cases.frequencies[known]

    own, _ = observed(at := network._position(name))
    grid = (
        np.linspace(own.min(), own.max(), _GRID) if name in network.numeric else np.r_[: graph.n_states[at]]
    )
    made = replace(only_covariates(network, cases.take(np.zeros(len(grid), int))), weights=None)
    for v in map(network._position, network.parents(network.variables[0])):
        values, weights = observed(v)
        usual = (
            np.bincount(values, weights, 1).argmax()
            if graph.n_states[v]
            else np.average(values, weights=weights)
        )
        made.assign(graph, v, slice(None), grid if v == at else usual)
    return grid, made


def own_part(problem: Problem, cases: Cases) -> tuple[int, float]:
    """The covariates' own free parameters, and the log marginal likelihood of their observed values."""
    network = cast(Network, problem.model)
    layout = problem.layout
    names = network.parents(network.variables[0])
    given = reduce_cases(network, only_covariates(network, cases))
    size = sum(2 if name in network.numeric else len(network.states(name)) - 1 for name in names)
    evidence = float(rows.log_marginal_likelihood(problem.prior, given.counts).sum())
    for at in (layout.node_index(name) for name in names if name in network.numeric):
        evidence += closed_forms_of(layout.nodes[at]).log_marginal_likelihood(
            layout.nodes[at], given.statistics[at]
        )
    return size, evidence

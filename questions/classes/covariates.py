"""Latent classes whose shares are logistic in some covariates.

The covariates have a model of their own, with links where they depend on one another. It matters only to a
case that lacks one, and is taken out of every likelihood, so that those are given the observed covariates.
"""

from dataclasses import replace

import numpy as np

from dirinet.core.arrays import Floats, chunks, log_sum_exp
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.network.model import Network
from dirinet.engine.data.reduction import reduce_cases
from dirinet.posterior.problem import Problem
from dirinet.questions.classes.shapes import recoded
from dirinet.questions.joints import log_joints_at

_GRID = 41


def given_covariates(network: Network, cases: Cases) -> Cases:
    """Where a case has all its covariates they count as set, which leaves their own model out."""
    if not (places := list(map(network._position, covariates_of(network)))):
        return cases
    marks = np.zeros(cases.codes.shape, bool)
    marks[places] = (cases.codes[places] != GAP).all(axis=0)
    return replace(cases, intervened=marks)


def covariates_of(network: Network) -> tuple[str, ...]:
    return network.parents(network.variables[0])


def only_covariates(network: Network, cases: Cases) -> Cases:
    """The cases with the class and the items as gaps."""
    return cases.without(network._graph, ~np.isin(network.variables, covariates_of(network)))


def shares_given(network: Network, points: Floats, cases: Cases) -> Floats:
    """(classes, cases, draws) P(class | what each case shows), for `points` of shape (size, draws)."""
    joints = log_joints_at(network, points, given_covariates(network, cases), 0)
    return np.exp(joints - log_sum_exp(joints, axis=0))


def mean_shares(network: Network, points: Floats, cases: Cases) -> Floats:
    """(classes, draws) P(class | covariates), averaged over the sample's own covariates."""
    distinct, _ = only_covariates(network, cases).distinct()
    distinct = distinct.take(np.flatnonzero(distinct.frequencies))
    total = sum(
        np.einsum("cnd,n->cd", shares_given(network, points, distinct.take(run)), distinct.frequencies[run])
        for run in chunks(len(distinct), 4 * points.shape[1] * network._graph.n_states[0])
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
    for v in map(network._position, covariates_of(network)):
        values, weights = observed(v)
        usual = (
            np.bincount(values, weights, 1).argmax()
            if graph.n_states[v]
            else np.average(values, weights=weights)
        )
        made.assign(graph, v, slice(None), grid if v == at else usual)
    return grid, made


def own_problem(network: Network, problem: Problem, cases: Cases) -> Problem:
    """The part of the problem that is about the covariates alone."""
    names = covariates_of(network)
    own = Network(
        {name: network.parents(name) for name in names},
        {name: network.states(name) for name in names if name not in network.numeric},
        nodes={name: network.nodes[name] for name in names if name in network.nodes},
        scales={name: network.scales[name] for name in names if name in network.numeric},
    )
    rows = [np.r_[problem.layout.table(name).rows] for name in own._layout.names]
    prior = problem.prior.select(np.concatenate([np.zeros(0, int), *rows]))
    return Problem(own._layout, prior, reduce_cases(own, recoded(cases, network, own)))

"""Problems, and a comparison of draws with exact values in Monte Carlo standard errors."""

import numpy as np

import dirinet as dn
from dirinet._inputs import prepare
from dirinet.learning.exact import exact_posterior
from dirinet.learning.samplers.diagnostics import effective_size
from dirinet.learning.samplers.sampling import sample
from dirinet.posterior.fitted import Sampling
from tests import oracle

LIMIT = 4.5
"""In standard errors. A sound sampler exceeds it 7 times in a million, and the suite looks 1,000 times."""


def problem_of(model, data, prior=None, **reading):
    return prepare(model, data, prior, **reading).problem


def sampled(problem, method, seed=0, **options):
    return sample(problem, Sampling(method, **options), np.random.default_rng(seed))


def exact(problem):
    return exact_posterior(problem, np.random.default_rng(0))


def worst_error(values, expected):
    """The largest distance of a mean of `values` (quantities, chains, draws) from `expected`."""
    error = values.std(axis=(1, 2)) / np.sqrt(np.nan_to_num(effective_size(values), nan=1))
    floor = 1 / values[0].size  # an event too rare to have been drawn leaves no spread
    return (np.abs(values.mean(axis=(1, 2)) - expected) / np.maximum(error, floor)).max()


def worst_moment_error(draws, product):
    """The same, over the mean and the variance of every cell."""
    theta, mean = np.exp(draws.log_theta), product.mean[draws.cells]
    squares = (theta - mean[:, None, None]) ** 2
    return max(worst_error(theta, mean), worst_error(squares, product.variance[draws.cells]))


def random_problem(seed, kinds=("dirichlet",), cases=8):
    rng = np.random.default_rng(seed)
    net = oracle.random_net(rng, n=3, density=0.8)
    prior = oracle.as_prior(net, oracle.random_priors(net, rng, kinds))
    while True:  # gaps at the leaves alone leave no piece
        prepared = prepare(net.network(), net.frame(net.draw_cases(cases, rng, gaps=0.3)), prior)
        if len(prepared.problem.data.pieces) or not any(net.parents.values()):
            return prepared


def classes(first, second, prior=None, states=2):
    """Three items that are all 0 in `first` cases and all 1 in `second`, behind a hidden class."""
    network = dn.Network("Z -> A, Z -> B, Z -> C", states={"Z": states}, hidden=["Z"])
    return problem_of(network, {**{item: [0, 1] for item in "ABC"}, "n": [first, second]}, prior, weights="n")


def grid_moments(log_density, *axes):
    """The log of a density's integral over a regular grid, and a function for expectations under it."""
    top = log_density.max()
    weights = np.exp(log_density - top)
    volume = np.prod([axis.ravel()[1] - axis.ravel()[0] for axis in axes])
    return top + np.log(weights.sum() * volume), lambda values: (weights * values).sum() / weights.sum()


def midpoints(n, low=0.0, high=1.0):
    return low + (high - low) * (np.arange(n) + 0.5) / n


def fractional():
    """A → B with fractional weights on cases with gaps: the problem, log P(D), and the first cells' means."""
    data = {"A": [0, 1, None, None], "B": [0, 1, 0, 1], "w": [2, 1.5, 3.4, 0.7]}
    a, b0, b1 = np.ix_(*[midpoints(80)] * 3)
    first = a * b0 + (1 - a) * b1
    log_p = (
        2 * np.log(a * b0) + 1.5 * np.log((1 - a) * (1 - b1)) + 3.4 * np.log(first) + 0.7 * np.log(1 - first)
    )
    log_evidence, mean = grid_moments(log_p, a, b0, b1)
    return problem_of("A -> B", data, weights="w"), log_evidence, [mean(a), mean(b0), mean(b1)]

"""A model over time: a hidden Markov model, on three short sequences with two gaps.

Given a path of hidden states, each row is Beta. So the posterior is a mixture over the 2⁹ paths, each weighed
by its marginal likelihood. The priors tell the states apart, so the labels do not switch.
"""

import itertools

import numpy as np
import pytest
from scipy.special import betaln, softmax

import dirinet as dn
from tests.comparison.sampled import LIMIT, distance_in_moments, sampled

SEQUENCES = [[0, None, 1, 1], [0, 0, None, 1], [0]]
ROWS = ["start", "transition | from=0", "transition | from=1", "emission | state=0", "emission | state=1"]
ALPHA = np.array([[2.0, 1.0], [2.0, 1.0], [1.0, 2.0], [6.0, 1.0], [1.0, 4.0]])


def counts_along(paths, sequences):
    """(rows, 2)"""
    counts = np.zeros(ALPHA.shape)
    for path, symbols in zip(paths, sequences, strict=True):
        counts[0, path[0]] += 1
        for before, after in itertools.pairwise(path):
            counts[1 + before, after] += 1
        for state, symbol in zip(path, symbols, strict=True):
            if symbol is not None:
                counts[3 + state, symbol] += 1
    return counts


def exact_moments(sequences):
    """The mean and sd of each row's first cell."""
    every = itertools.product(*(itertools.product([0, 1], repeat=len(symbols)) for symbols in sequences))
    a, b = np.transpose([ALPHA + counts_along(paths, sequences) for paths in every])
    weights = softmax(betaln(a, b).sum(axis=0))
    mean = (a / (a + b)) @ weights
    square = (a * (a + 1) / ((a + b) * (a + b + 1))) @ weights
    return mean, np.sqrt(square - mean**2)


@pytest.fixture(scope="module")
def drawn():
    """(rows, chain, draw) each row's first cell."""
    prior = dn.Prior(dn.Uniform(), {row: dn.Dirichlet(own) for row, own in zip(ROWS, ALPHA, strict=True)})
    tables = sampled("compact", dn.HMM([0, 1], [0, 1]), SEQUENCES, prior=prior)
    return np.concatenate(
        [tables["P(start)"][:1], tables["P(transition)"][:, 0], tables["P(emission)"][:, 0]]
    )


def test_each_row_has_the_moments_of_the_mixture_over_paths(drawn):
    assert distance_in_moments(drawn, *exact_moments(SEQUENCES)) < LIMIT


def test_closing_up_the_gaps_would_show(drawn):
    closed = [[symbol for symbol in symbols if symbol is not None] for symbols in SEQUENCES]
    assert distance_in_moments(drawn, *exact_moments(closed)) > LIMIT


def test_joining_the_sequences_would_show(drawn):
    assert distance_in_moments(drawn, *exact_moments([list(itertools.chain(*SEQUENCES))])) > LIMIT

"""The Op, and the density that NUTS follows, against enumeration and finite differences."""

import math

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dirinet as dn
from dirinet.learning.samplers.conditionals import Conditionals
from dirinet.learning.samplers.coordinates import split_rows
from dirinet.learning.samplers.density import TableDensity
from dirinet.learning.samplers.starts import scattered
from dirinet.models.likelihood_op import SummedOut
from tests import oracle
from tests.models.helpers import problem_of, random_problem


def differences(function, point, step=1e-6):
    return np.array(
        [(function(point + move) - function(point - move)) / (2 * step) for move in step * np.eye(len(point))]
    )


@pytest.mark.parametrize("mode", ["FAST_COMPILE", "NUMBA"])
def test_the_op_has_the_enumerated_value_and_its_gradient(mode):
    rng = np.random.default_rng(5)
    net = oracle.random_net(rng)
    cases = net.draw_cases(30, rng, gaps=0.4)
    data = problem_of(net.network(), net.frame(cases), dn.Uniform()).data
    kernel, program, weights = data.pieces.compiled
    x = pt.dvector()
    value = 3 * SummedOut(kernel)(x, program, weights)[0]
    function = pytensor.function([x], [value, pt.grad(value, x)], mode=mode)
    log_theta = np.log([net.rows[v, u][state] for v, u, state in net.all_cells()])
    found, gradient = function(log_theta)
    assert found / 3 + data.counts @ log_theta == pytest.approx(
        sum(math.log(net.likelihood(c)) for c in cases)
    )
    np.testing.assert_allclose(gradient, differences(lambda point: function(point)[0], log_theta), atol=1e-5)


@settings(max_examples=10)
@given(st.integers(0, 1000), st.sampled_from([0.02, 1.0, 4.0]))
def test_the_density_is_the_posterior_times_the_jacobian(seed, exponent):
    prepared = random_problem(seed)
    problem = problem_of(prepared.model, prepared.model.simulate(9, seed=seed), dn.Dirichlet(exponent))
    problem = type(problem)(problem.layout, problem.prior, prepared.problem.data)
    rng, conditionals = np.random.default_rng(seed), Conditionals(problem)
    start = scattered(conditionals, rng)
    density = TableDensity(conditionals, start)
    first_cells = np.setdiff1d(np.arange(problem.layout.n_cells), problem.prior.starts[1:] - 1)

    def log_ratios(position):
        log_theta = density(position, start.log_theta)[2]
        return (log_theta - log_theta[problem.prior.starts[1:] - 1][problem.prior.row_of_cell])[first_cells]

    def excess(position):
        value, gradient, log_theta = density(position, start.log_theta)
        slopes = differences(lambda point: density(point, start.log_theta)[0], position)
        np.testing.assert_allclose(gradient, slopes, rtol=1e-4, atol=1e-5)
        np.testing.assert_allclose(problem.prior.sums(np.exp(log_theta)), 1)
        jacobian = np.linalg.slogdet(differences(log_ratios, position))[1]
        return value - exponent * log_theta.sum() - problem.data.expected_counts(log_theta)[0] - jacobian

    assert excess(rng.normal(size=density.size)) == pytest.approx(
        excess(rng.normal(size=density.size)), abs=1e-4
    )


@settings(max_examples=25)
@given(st.lists(st.booleans(), min_size=2, max_size=12).filter(lambda live: sum(live) > 1))
def test_a_row_has_one_split_fewer_than_it_has_possible_states(live):
    network = dn.Network("A", states={"A": len(live)}, priors={"A": dn.Dirichlet(np.array(live, float))})
    splits = split_rows(problem_of(network, {"A": [live.index(True) + 1]}).prior, np.array([0]))
    assert splits.size == sum(live) - 1
    assert splits.cells.tolist() == np.flatnonzero(live).tolist()
    assert len({frozenset(splits.half[splits.member == cell]) for cell in range(sum(live))}) == sum(live)

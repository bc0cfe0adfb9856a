"""The compiled pass for Gaussian nodes, against the multivariate normal and against the general pass."""

import numpy as np
import pytest
from scipy import stats

import dirinet as dn
from dirinet.analytic.nodes import node_posterior
from dirinet.engine.data import linear_gaussians
from dirinet.learning.samplers.conditionals import Conditionals
from tests.models.helpers import LIMIT, problem_of

MIXED = dn.Network(
    "z -> a, z -> b, a -> b, a -> c, b -> c, s -> c",
    {"z": 3, "s": 2},
    nodes={"a": dn.Gaussian(), "b": dn.Gaussian("z"), "c": dn.Gaussian(terms=["a:s"])},
)


def mixed_problem(seed):
    rng = np.random.default_rng(seed)
    data = {"z": rng.choice(["1", "2", "3"], 40), "s": rng.choice(["1", "2"], 40)}
    data |= {name: rng.normal(10 * i, 1 + i, 40) for i, name in enumerate("abc")}
    data = {
        name: [v if rng.random() > 0.3 else None for v in values.tolist()] for name, values in data.items()
    }
    problem = problem_of(MIXED, data | {"n": [1, 3] * 20}, weights="n")
    return problem, problem.centre + 0.3 * rng.normal(size=problem.layout.size)


def flat(completed):
    return np.concatenate([completed.counts, *(own.ravel() for own in completed.statistics)])


@pytest.mark.parametrize("seed", range(3))
def test_it_agrees_with_the_general_pass(seed, monkeypatch):
    problem, point = mixed_problem(seed)
    assert problem.data.pieces.plan.nodes.compiled
    monkeypatch.setattr(linear_gaussians, "_MOST_WORK", 0)
    general = mixed_problem(seed)[0]
    assert not general.data.pieces.plan.nodes.compiled
    ours, theirs = (one.data.completed(point) for one in (problem, general))
    assert ours.log_likelihood == pytest.approx(theirs.log_likelihood, rel=1e-12)
    np.testing.assert_allclose(flat(ours), flat(theirs), atol=1e-9)


def test_the_likelihood_is_that_of_the_normal_margins():
    network = dn.Network("a -> b, b -> c", numeric=list("abc"))
    data = {"a": [1.0, None, None, 0.5], "b": [2.0, 1.0, None, None], "c": [0.0, 3.0, 2.0, -1.0]}
    problem = problem_of(network, data)
    coefficients = [[1, 2], [0.5, 1.5, 1], [-1, 0.5, 3]]
    point = np.concatenate(
        [
            node.parameters(np.array(own, float))
            for node, own in zip(problem.layout.nodes, coefficients, strict=True)
        ]
    )
    spread = np.linalg.inv([[1, 0, 0], [-1.5, 1, 0], [0, -0.5, 1]])
    mean, root = spread @ [1, 0.5, -1], spread * [2, 1, 3]
    expected = 0
    for case in np.array(list(data.values()), float).T:
        seen = ~np.isnan(case)
        expected += stats.multivariate_normal(mean[seen], root[seen] @ root[seen].T).logpdf(case[seen])
    assert problem.data.pieces.plan.nodes.compiled
    assert problem.data.completed(point).log_likelihood == pytest.approx(expected, rel=1e-12)


def test_drawn_gaps_average_to_the_expected_statistics():
    problem, point = mixed_problem(0)
    drawn = np.array([flat(problem.data.completed(point, seed)) for seed in range(2000)])
    errors = drawn.std(axis=0) / np.sqrt(len(drawn)) + 1e-9
    assert (np.abs(drawn.mean(axis=0) - flat(problem.data.completed(point))) / errors).max() < LIMIT


def test_the_compiled_draw_of_a_node_follows_its_closed_form():
    problem, point = mixed_problem(1)
    conditionals, rng, statistics = Conditionals(problem), np.random.default_rng(0), problem.data.statistics
    exact = [node_posterior(*own) for own in zip(problem.layout.nodes, statistics, strict=True)]
    ours = np.tile(point, (3000, 1))
    ours[:, problem.layout.n_cells :] = np.vstack([own.draws(rng, 3000) for own in exact]).T
    before = ours.copy()
    for draw in [*ours] * 3:  # the learned scale makes it a chain, which must keep the posterior
        conditionals.draw_nodes_with_sums(draw, draw.copy(), statistics, rng)
    assert (ours != before)[:, problem.layout.n_cells :].all()
    for i, node in enumerate(problem.layout.nodes):
        both = ours[:, problem.layout.parameters(i)].T, exact[i].draws(rng, 3000)
        views = np.vstack([np.eye(node.size), rng.normal(size=(4, node.size))])
        assert stats.ks_2samp(*(views @ draws for draws in both), axis=1).pvalue.min() > 1e-4

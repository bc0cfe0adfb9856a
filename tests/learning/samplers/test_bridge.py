"""The marginal likelihood of groups that hold nodes, against quadrature and sums of closed forms."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.special import gammaln, log_expit, logsumexp

import dirinet as dn
from dirinet.learning.samplers import bridge
from tests.models.helpers import LIMIT, grid_moments, midpoints

APART = [-3.2, -2.9, -3.1, -2.5, 2.7, 3.0, 3.4, 2.8]
TOGETHER = [-1.1, -0.4, -0.2, 0.1, 0.3, 0.9, 1.6]


def mixture(values, k, labels=None, seed=1):
    """A fit of k normal classes, and log P(D) as a sum over every way to put the cases in them."""
    network = dn.Network(
        "Z -> y",
        {"Z": list(range(k))},
        hidden=[] if labels else ["Z"],
        nodes={"y": dn.Gaussian("Z", sd=1, conjugate=True)},
    )
    posterior = dn.fit(
        network, {"y": values} | ({"Z": labels} if labels else {}), prior=dn.Uniform(), seed=seed
    )
    node = posterior._fitted.problem.layout.nodes[0]
    prior, y = node.prior, node.child.standardised(np.array(values))
    ways = itertools.product(*(range(k) if z is None else [z] for z in labels or [None] * len(y)))
    members = np.array(list(ways))[..., None] == np.arange(k)
    n, total, squares = (np.einsum("wck,c->wk", members, y**power) for power in range(3))
    before = prior.basis[:, 0, 0] ** -2
    shape, scale = prior.a + n / 2, prior.b + (squares - total**2 / (before + n)) / 2
    by_class = gammaln(shape) - gammaln(prior.a) + prior.a * np.log(prior.b) - shape * np.log(scale)
    by_class += np.log(before / (before + n)) / 2 + gammaln(1 + n)
    constant = (
        gammaln(k) - gammaln(k + len(y)) - len(y) * np.log(np.sqrt(2 * np.pi) * node.child.scale.spread)
    )
    return posterior, logsumexp(by_class.sum(axis=1)) + constant


def errors_off(posterior, truth, seed=0):
    found = posterior.log_marginal_likelihood(seed=seed)
    assert found.method == "bridge sampling approximation"
    assert 0 < found.error < 0.15
    return (found.value - truth) / found.error


@pytest.fixture(scope="module")
def two_classes():
    return mixture(APART, 2)


def test_classes_far_apart(two_classes):
    assert abs(errors_off(*two_classes)) < LIMIT


def test_counting_only_one_labelling_would_be_caught(two_classes, monkeypatch):
    monkeypatch.setattr(bridge, "symmetries", lambda _: [])
    assert errors_off(*two_classes) < -LIMIT


def test_classes_that_overlap_are_not_counted_twice():
    assert abs(errors_off(*mixture(TOGETHER, 3))) < LIMIT


def test_a_class_with_gaps():
    assert abs(errors_off(*mixture(TOGETHER, 2, [0, 0, None, 1, None, 1, None]))) < LIMIT


def test_a_logistic_regression_agrees_with_quadrature():
    x, y = np.array([0, 1] * 10), np.array([0, 1] * 7 + [1, 1, 0, 0, 0, 1])
    network = dn.Network("x -> y", {"x": [0, 1], "y": [0, 1]}, nodes={"y": dn.Logistic()})
    posterior = dn.fit(network, {"x": x, "y": y}, prior=dn.Uniform(), seed=1)
    a, b = np.ix_(*[midpoints(300, -15, 15)] * 2)
    log_p = stats.norm.logpdf(a + b / 2, scale=5) + stats.t.logpdf(b, 4, scale=2)
    log_p += sum(log_expit((2 * state - 1) * (a + b * parent)) for parent, state in zip(x, y, strict=True))
    of_x = 2 * gammaln(11) - gammaln(22)
    assert abs(errors_off(posterior, grid_moments(log_p, a, b)[0] + of_x)) < LIMIT


def test_a_comparison_finds_two_classes_only_where_there_are_two():
    models = {
        "one": dn.Network("y", numeric=["y"]),
        "two": dn.Network("Z -> y", {"Z": 2}, hidden=["Z"], nodes={"y": dn.Gaussian("Z")}),
    }
    noise = np.random.default_rng(0).normal(size=40)
    for apart, best in ((0, "one"), (8, "two")):
        assert dn.compare(models, {"y": noise + apart * (np.arange(40) % 2)}, loo=False, seed=0).best == best


def test_chains_that_have_not_converged_give_a_caveat(two_classes):
    posterior, truth = two_classes
    fitted = posterior._fitted
    draws = replace(fitted.solution.sampled, converged=False)
    found = bridge.bridged_log_evidence(fitted.problem, draws, np.random.default_rng(0))
    assert "have not converged" in found.caveat
    assert found.error > 1
    assert found.value == pytest.approx(truth, abs=0.3)


def test_a_hierarchical_prior_that_gaps_tie_to_a_node_is_approximated_by_name():
    network = dn.Network("A -> Z, Z -> y", nodes={"y": dn.Gaussian()})
    data = {"A": [0, 1, 0, 1], "Z": [0, 1, None, 1], "y": [0.1, 2.0, 0.4, 1.5]}
    with pytest.warns(dn.DirinetWarning):
        posterior = dn.fit(network, data, prior=dn.Hierarchical(), draws=20, tune=10, seed=1)
    assert "Cheeseman" in posterior.log_marginal_likelihood().method


@pytest.mark.slow
@pytest.mark.parametrize(("values", "k"), [(APART, 2), (APART, 3), (TOGETHER, 2)])
def test_the_standard_error_is_honest(values, k):
    scores = np.array([errors_off(*mixture(values, k, seed=seed), seed) for seed in range(12)])
    assert abs(scores.mean()) < 1.2
    assert 0.4 < scores.std() < 1.8

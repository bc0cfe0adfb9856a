"""The default score against the nodes that `fit` has, and its searches against the list of all graphs."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

import dirinet as dn
from benchmarks.rates import happens
from dirinet._inputs import prepare
from dirinet.analytic.nodes import node_log_evidence
from dirinet.core.data.cases import complete_values
from dirinet.core.nodes.newton import laplace
from dirinet.learning.structure.grouped import _LOG_RATIOS, Groups
from tests.learning.structure import oracle
from tests.learning.structure.numbers_oracle import mixed_frame

LAPLACES_ERROR = 0.25
"""In nats, against the several that decide an arc."""
_OF_A_GROUP = 0.02
"""Each group of 16 cases has a skewed posterior of its own, which Laplace takes as normal."""


def outcomes(seed, n, n_states, spread=0.0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": rng.normal(size=n), "A": rng.integers(3, size=n), "g": np.arange(n) % 25})
    eta = frame.x + 0.7 * (frame.A == 1) + spread * rng.normal(size=25)[frame.g]
    utilities = np.outer(eta, np.linspace(0, 1, n_states)) + rng.gumbel(size=(n, n_states))
    return frame.assign(Y=utilities.argmax(axis=1))


def score_of_y(frame, **options):
    """Its family's: the rest is taken away by setting it."""
    model = dn.Network("x -> Y, A -> Y", numeric=["x"], **options)
    return dn.score(model, frame.assign(yes=True, too=True), intervened={"x": "yes", "A": "too"})


def model_of(**options):
    return dn.Network("x -> Y, A -> Y", numeric=["x"], nodes={"Y": dn.Logistic()}, covariates=[], **options)


def node_of_y(frame, groups):
    prepared = prepare(model_of(groups=groups), frame)
    model = prepared.model
    node = model._bound("Y")
    design = node.design(complete_values(model._graph, model._position("Y"), prepared.cases)[1])
    return node, node.statistics(design, np.ones((1, len(frame))))


@pytest.mark.filterwarnings("ignore:.*approximate")
@pytest.mark.parametrize("n_states", [2, 4])
def test_a_logistic_family_has_the_laplace_of_its_node(n_states):
    frame = outcomes(0, 400, n_states)
    node, statistics = node_of_y(frame, [])
    assert score_of_y(frame) == pytest.approx(
        node_log_evidence(node, statistics, node.prior.centre), abs=1e-3
    )


@pytest.mark.filterwarnings("ignore:.*approximate")
@pytest.mark.parametrize("n_states", [2, 3])
def test_with_groups_it_is_near_the_nodes_evidence_by_importance_sampling(n_states):
    frame = outcomes(0, 400, n_states, 1.0)
    node, statistics = node_of_y(frame, ["g"])
    around = laplace(node, statistics, node.prior.centre)
    z = np.random.default_rng(0).standard_normal((4000, node.size))
    points, log_jacobians, _ = around.parameters(z)
    logs = (
        node.log_heights(points, statistics)[0] + log_jacobians + around.log_volume + (z**2).sum(axis=1) / 2
    )
    expected = logsumexp(logs, b=1 / len(logs))
    error = np.exp(logs - expected).std() / np.sqrt(len(logs))
    assert abs(score_of_y(frame, groups=["g"]) - expected) < LAPLACES_ERROR + 25 * _OF_A_GROUP + 4 * error
    assert abs(score_of_y(frame, groups=[]) - expected) > 2


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*approximate")
@pytest.mark.parametrize(("n", "n_states"), [(60, 2), (400, 2), (400, 4)])
def test_laplace_is_near_bridge_sampling(n, n_states):
    frame = outcomes(0, n, n_states).assign(yes=True, too=True)
    post = dn.fit(model_of(), frame, intervened={"x": "yes", "A": "too"}, seed=0)
    bridged = post.log_marginal_likelihood(seed=0)
    assert "bridge" in bridged.method.lower()
    assert abs(score_of_y(frame) - bridged.value) < LAPLACES_ERROR + 4 * bridged.error


def test_groups_effects_leave_a_gaussian_as_its_covariance_says():
    rng = np.random.default_rng(0)
    codes = rng.integers(5, size=30)
    z = np.vstack([np.ones(30), rng.normal(size=30)])
    parts = list(Groups(codes).absorbed(z, np.ones(30)))
    found = [log_weight - (z @ z.T - part)[1, 1] / 2 - 15 * np.log(2 * np.pi) for part, log_weight in parts]
    ratios = np.exp(_LOG_RATIOS)
    prior = ratios / (1 + ratios**2 / 3) ** 2
    each = [
        multivariate_normal.logpdf(z[1], cov=np.eye(30) + r**2 * (codes[:, None] == codes)) for r in ratios
    ]
    assert logsumexp(found) == pytest.approx(logsumexp(each, b=prior / prior.sum()))


@pytest.fixture(scope="module")
def listed():
    """A small mixed table, and the log weight of each of its 543 graphs."""
    rng = np.random.default_rng(1)
    frame = mixed_frame(0, 80, 0.5)
    frame["A"] = happens(rng, frame.x - frame.x.mean())
    names = list(frame)
    local = np.zeros((4, 16))
    with warnings.catch_warnings(action="ignore", category=dn.DirinetWarning):
        empty = dn.score(names, frame)
        for child, mask in np.ndindex(local.shape):
            if mask and not mask >> child & 1:
                parents = [names[u] for u in oracle.parents_in(mask)]
                graph = dict.fromkeys(names, ()) | {names[child]: parents}
                local[child, mask] = dn.score(graph, frame) - empty - len(parents) * np.log(3)
    return frame, local[np.arange(4), oracle.all_graphs(4)].sum(axis=1)


@pytest.mark.parametrize("method", ["exact", "orderings"])
def test_the_search_finds_the_best_of_all_graphs(listed, method):
    frame, log_weights = listed
    network = dn.learn_structure(frame, method=method, seed=0).network
    graph = [[list(frame).index(parent) for parent in network.parents(name)] for name in frame]
    assert log_weights[oracle.number_of(graph)] == pytest.approx(log_weights.max(), abs=1e-3)


def test_the_arcs_match_the_sum_over_all_graphs(listed):
    frame, log_weights = listed
    expected = oracle.arc_posterior(log_weights, 4)
    assert ((expected > 0.1) & (expected < 0.9)).any()
    np.testing.assert_allclose(dn.arc_probabilities(frame).table, expected, atol=1e-3)

    def agrees(**options):
        sampled = dn.arc_probabilities(frame, method="mcmc", seed=0, **options)
        error = np.maximum(sampled.error, np.sqrt((expected * (1 - expected) + 1e-3) / 4000))
        return (abs(sampled.table - expected) < 5 * error).all(axis=None)

    assert agrees()
    assert not agrees(graph_prior="uniform")

"""Each kind of node, against densities that are written case by case from its coefficients."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import dirinet as dn
from dirinet.core.data.cases import complete_values
from dirinet.core.nodes.newton import log_height
from dirinet.formats.tables import read_cases
from tests.core.nodes import oracle
from tests.core.nodes.problems import FAMILIES, family

every_kind = pytest.mark.parametrize("kind", FAMILIES)
seeds, quick = st.integers(0, 2**32), settings(max_examples=8)


def node_of(network):
    at = network._layout.node_index("y")
    return network._layout.nodes[at], network._point[network._layout.parameters(at)]


def design_of(network, frame):
    cases = read_cases(frame, network).cases
    return node_of(network)[0].design(complete_values(network._graph, network._position("y"), cases)[1])


def slopes(function, at):
    return [(function(at + shift) - function(at - shift)) / 2e-6 for shift in 1e-6 * np.eye(len(at))]


@every_kind
@quick
@given(seeds, st.sampled_from([2, 3]))
def test_density_statistics_and_gradient(kind, seed, n_states):
    rng = np.random.default_rng(seed)
    network = family(kind, rng, n_states)
    frame, (node, parameters), weights = network.simulate(12, seed=rng), node_of(network), rng.random((1, 12))
    others, density = [name for name in network.variables if name != "y"], oracle.joint(network)
    expected = np.log([density(case, others) for case in frame.to_dict("records")])
    design = design_of(network, frame)
    assert node.log_density(parameters[:, None], design).ravel() == pytest.approx(expected, abs=1e-9)
    statistics = node.no_statistics + node.statistics(design, weights)
    assert node.log_likelihood(parameters, statistics)[0] == pytest.approx(weights[0] @ expected)
    height, gradient = log_height(node, parameters, statistics, True)
    heights, gradients = node.log_heights(np.array([0 * parameters, parameters]), statistics)
    assert (heights[1], *gradients[1]) == pytest.approx((height, *gradient))
    assert gradient == pytest.approx(
        slopes(lambda at: log_height(node, at, statistics, True)[0], parameters), rel=1e-5, abs=1e-4
    )


@every_kind
def test_simulation_follows_the_density(kind):
    """A wrong parameter shows as a mean score that is not 0. The right ones pass 4.5 errors 1 time in
    5,000."""
    network = family(kind, np.random.default_rng(1))
    node, parameters = node_of(network)
    design = design_of(network, network.simulate(20_000, seed=2))

    def largest_z(at):
        scores = np.array(slopes(lambda p: node.log_density(p[:, None], design).ravel(), at))
        return np.abs(stats.ttest_1samp(scores, 0, axis=1).statistic).max()

    assert largest_z(parameters) < 4.5 < largest_z(parameters + 0.3)


@every_kind
def test_the_priors_draws_follow_its_density(kind):
    """Under the density itself, E[score] = 0 and E[score · parameter] = −1."""
    prior = node_of(family(kind, np.random.default_rng(1)))[0].prior
    draws = prior.draws(np.random.default_rng(0), 8000)

    def largest_z(draws):
        scores = np.array([prior.log_density(draw)[1] for draw in draws.T]).T
        return np.abs(stats.ttest_1samp(np.vstack([scores, scores * draws + 1]), 0, axis=1).statistic).max()

    assert largest_z(draws) < 4.5 < largest_z(1.2 * draws)


@pytest.mark.parametrize("kind", [kind for kind in FAMILIES if kind != "noisy_or"])
def test_relabelling_keeps_the_prior_and_moves_the_density_with_the_states(kind):
    network, order = family(kind, np.random.default_rng(3)), np.array([2, 0, 1])
    frame, (node, parameters) = network.simulate(30, seed=4), node_of(network)
    for variable in ["a", "y"] if kind == "logistic" else ["a"]:
        states, moved = np.array(network.states(variable)), node.relabelling(variable, order) @ parameters
        renamed = frame.assign(
            **{variable: frame[variable].astype(str).map(dict(zip(states[order], states, strict=True)))}
        )
        before = node.log_density(parameters[:, None], design_of(network, frame))
        assert node.log_density(moved[:, None], design_of(network, renamed)) == pytest.approx(before)
        assert node.prior.log_density(moved)[0] == pytest.approx(node.prior.log_density(parameters)[0])


def test_a_named_prior_is_that_coefficients_own():
    node = dn.Logistic(terms=["b:x"], priors={"x": (0.3, 0.01), "b=yes": (-1, 2)})
    network = dn.Network(
        "x -> y, b -> y", {"b": ["no", "yes"], "y": 2}, numeric="x", nodes={"y": node}, scales={"x": (50, 9)}
    )
    bound = network._layout.nodes[1]
    rows = bound.to_coefficients[list(bound.by_coefficient({"x": 0, "b=yes": 0}))]
    assert rows @ bound.prior.mean == pytest.approx([0.3, -1])
    assert rows @ bound.prior.root @ (rows @ bound.prior.root).T == pytest.approx(
        np.diag([1e-4, 4]), abs=1e-10
    )


def test_a_term_brings_those_within_it():
    network = dn.Network("x -> y, z -> y", numeric=["x", "z"], nodes={"y": dn.Gaussian(terms=["x^2:z"])})
    assert list(map(str, network._layout.nodes[1].labels)) == [
        "intercept",
        "x",
        "z",
        "x:z",
        "x^2",
        "x^2:z",
        "sd",
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"numeric": ["x", "y"], "nodes": {"y": dn.Logistic()}}, "'y' is in `numeric`, but Logistic"),
        (
            {"numeric": ["x"], "states": {"a": 2, "y": 2}, "nodes": {"y": dn.NoisyOR()}},
            "takes categorical parents only, but 'x' is a number",
        ),
        ({"numeric": ["x"], "nodes": {"y": dn.Gaussian(by="x")}}, "'x' is not a categorical parent of 'y'"),
        ({"numeric": ["x"], "nodes": {"y": dn.Gaussian(terms="a^2")}}, "'a' to the power 2"),
        ({"numeric": ["x"], "nodes": {"y": dn.Gaussian(terms="x:w")}}, "'w' is not a parent"),
        ({"numeric": ["x"], "nodes": {"y": dn.Gaussian(priors={"xx": (0, 1)})}}, "Did you mean 'x'"),
        ({"numeric": ["x"], "nodes": {"y": dn.Gaussian(priors={"x": (0, 0)})}}, "an sd above 0"),
        ({"numeric": ["x", "y"], "hidden": ["x"]}, "only a categorical variable can be hidden"),
        ({"numeric": ["x", "y"], "bins": {"x": 3}}, "'x' is a number, so it takes no states or bins"),
        ({"nodes": {"y": "logistic"}}, "must be one of .*Logistic()"),
    ],
)
def test_a_wrong_description_is_named(options, message):
    with pytest.raises(dn.DirinetError, match=message):
        dn.Network("x -> y, a -> y", **{"states": {"a": 2}} | options).free_parameters  # noqa: B018


def test_replacing_the_nodes_keeps_the_other_numbers():
    model = dn.Network("age -> ill, age -> weight", numeric=["age", "weight"], nodes={"ill": dn.Logistic()})
    changed = model.replace(nodes={"ill": dn.Logistic(terms=["age^2"])})
    assert (changed.numeric, changed.nodes["ill"].terms) == (("age", "weight"), ("age^2",))

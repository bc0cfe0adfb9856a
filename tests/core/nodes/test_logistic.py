"""The logistic node's quick forms, against its plain ones and differences."""

import numpy as np
import pytest
from scipy.special import log_softmax

import dirinet as dn
from dirinet.core.nodes.base import Axis, Scale
from dirinet.core.states import States


@pytest.mark.parametrize("n_states", [2, 4])
@pytest.mark.parametrize("child_slowest", [True, False])
def test_a_hidden_child_and_a_hidden_parent(n_states, child_slowest):
    rng, states = np.random.default_rng(0), States("abcd"[:n_states])
    axes = [Axis("g", States("uvw"), "g"), Axis("x", (), "x", Scale(5, 2)), Axis("y", states, "y")]
    node = dn.Logistic().bind("y", axes)
    y, g = (
        np.indices((n_states, 3)).reshape(2, -1, 1, 1)
        if child_slowest
        else np.indices((3, n_states)).reshape(2, -1, 1, 1)[::-1]
    )
    x, weights, at = rng.normal(5, 2, (1, 7, 1)), rng.random((3 * n_states, 7)), rng.normal(size=node.size)

    def logs(parameters):
        lines = np.vstack([np.zeros(4), node.coefficients(parameters[:, None]).reshape(-1, 4)])
        odds = np.array([a + b * (g == 1) + c * (g == 2) + d * x for a, b, c, d in lines])
        return np.take_along_axis(log_softmax(odds, axis=0), y[None], 0)[0]

    def slopes(function):
        return (
            np.array([function(at + step) - function(at - step) for step in 1e-5 * np.eye(node.size)]) / 2e-5
        )

    design = node.design([g, x, y])
    statistics = node.statistics(design, weights)
    assert len(statistics[0].weights) == 21 * (1 if child_slowest else n_states)
    np.testing.assert_allclose(node.log_density(at[:, None], design), logs(at))
    value, gradient = node.log_likelihood(at, statistics)
    assert value == pytest.approx((weights * logs(at)[..., 0]).sum())
    np.testing.assert_allclose(gradient, slopes(lambda p: (weights * logs(p)[..., 0]).sum()), atol=1e-7)
    bends = slopes(lambda p: node.log_likelihood(p, statistics)[1])
    np.testing.assert_allclose(node.curvature(at, statistics), -bends, atol=1e-7)

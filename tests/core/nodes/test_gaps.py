"""Gaps in numbers and categories together, against sums and quadrature."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import dirinet as dn
from dirinet._frames import cases_frame
from dirinet.engine.data import node_factors
from dirinet.engine.data.case_inference import CaseLikelihoods, GapInference
from dirinet.engine.data.numeric_beliefs import NumericBeliefs
from dirinet.engine.data.reduction import reduce_cases
from dirinet.formats.tables import read_cases
from tests.core.nodes import oracle
from tests.core.nodes.problems import mixed

CASE = {"a": "v", "x": 0.4, "y": -0.2, "b": "yes", "n": 2, "pick": "q"}
PATTERNS = ["", "a", "x", "a x", "a b", "y", "b x", "a b x", "n", "x y"]


def with_gaps(network, patterns):
    return [
        {name: None if name in gaps.split() else CASE[name] for name in network.variables}
        for gaps in patterns
    ]


def encoded(network, records):
    return read_cases(pd.DataFrame(records), network).cases


@pytest.mark.parametrize("curved", [False, True])
def test_the_likelihood_of_each_pattern(curved):
    network = mixed(0, curved)
    records = with_gaps(network, PATTERNS)
    found = CaseLikelihoods(network, encoded(network, records))(np.column_stack([network._point] * 2))
    expected = np.log([oracle.marginal(network, case, reach=12, points=81) for case in records])
    assert pytest.approx(np.array([expected] * 2), abs=2e-6) == found.T


@pytest.mark.parametrize("in_blocks", [False, True])
@pytest.mark.parametrize("curved", [False, True])
def test_expected_cases_give_the_gradient(curved, in_blocks, monkeypatch):
    monkeypatch.setattr(node_factors, "_WORTH_A_BLOCK", 1 if in_blocks else 10**9)
    network = mixed(1, curved)
    frame = network.simulate(60, seed=2)
    frame = frame.mask(np.random.default_rng(3).random(frame.shape) < 0.3)
    cases, layout, point = encoded(network, frame), network._layout, network._point
    data = reduce_cases(network, cases)
    value, counts, statistics = data.completed(point)
    assert value == pytest.approx(CaseLikelihoods(network, cases)(point).sum())
    of_nodes = [
        node.log_likelihood(point[layout.parameters(i)], statistics[i])[1]
        for i, node in enumerate(layout.nodes)
    ]
    shifts = 1e-5 * np.eye(layout.size)
    slopes = (
        data.log_likelihoods(point[:, None] + shifts) - data.log_likelihoods(point[:, None] - shifts)
    ) / 2e-5
    assert np.concatenate([counts, *of_nodes]) == pytest.approx(slopes, abs=1e-4)


@pytest.mark.parametrize("curved", [False, True])
def test_drawn_gaps_have_their_distribution(curved):
    """Four means within 4.5 standard errors; and not so under a wrong slope."""
    network, rng = mixed(2, curved), np.random.default_rng(0)
    (case,) = with_gaps(network, ["a x"])
    features = [
        lambda c: c["a"] == "u",
        lambda c: c["x"],
        lambda c: c["x"] ** 2,
        lambda c: c["x"] * (c["a"] == "w"),
    ]
    expected = [oracle.marginal(network, case, of) / oracle.marginal(network, case) for of in features]
    inference = GapInference(network, encoded(network, [case] * 50))

    def largest_z(point):
        drawn = [cases_frame(network, inference.completed(point, rng), True) for _ in range(80)]
        values = np.array([[of(frame).mean() for of in features] for frame in drawn])
        return np.abs(stats.ttest_1samp(values, expected).statistic).max()

    wrong = network._point.copy()
    wrong[network._layout.parameters(network._layout.node_index("y")).start + 1] += 0.5
    assert largest_z(network._point) < 4.5 < largest_z(wrong)


@pytest.mark.parametrize(("gaps", "target"), [("a x", "x"), ("a b y", "y"), ("a n", "n"), ("b x", "x")])
def test_the_distribution_of_a_missing_number(gaps, target):
    network = mixed(3)
    (case,) = with_gaps(network, [gaps])
    wanted = np.array(network.variables)[:, None] == target
    found = NumericBeliefs(network, encoded(network, [case]), wanted)(network._point[:, None])
    total, mean, square = (oracle.marginal(network, case, lambda c, k=k: c[target] ** k) for k in range(3))
    assert found.mean.item() == pytest.approx(mean / total, abs=1e-6)
    assert found.variance.item() == pytest.approx(square / total - (mean / total) ** 2, abs=1e-6)
    end = found.quantile(0.9, np.ones((1, 1))).item()
    below = [
        oracle.marginal(network, case, lambda c, at=at: c[target] <= at, points=1401) / total
        for at in (end - 0.05, end + 0.05)
    ]
    assert below[0] < 0.9 < below[1]


@pytest.mark.parametrize(
    ("node", "values", "law"),
    [
        (dn.Poisson(), [3], stats.poisson(3)),
        (dn.NegativeBinomial(), [np.log(4), 1], stats.nbinom(1, 0.2)),
        (dn.LogNormal(), [1, 0.5], stats.lognorm(0.5, scale=np.e)),
        (dn.Gamma(), [np.log(4), 1], stats.expon(scale=4)),
    ],
)
def test_a_gap_that_is_not_normal_with_an_observed_child(node, values, law):
    network = dn.Network("n -> y", numeric=["y"], nodes={"n": node}, tables={"n": values, "y": [1, 0.5, 2]})
    expected = law.expect(lambda n: stats.norm.pdf(4, 1 + n / 2, 2))
    found = dn.log_likelihood(network, {"n": [None], "y": [4.0]})
    assert found == pytest.approx(np.log(expected), abs=0.02 if node.tag == "negative_binomial" else 1e-3)

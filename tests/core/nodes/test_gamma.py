"""What the tests of all kinds do not reach: extreme shapes, a new group's quantiles, and the wrong kind."""

import numpy as np
import pytest
from scipy import stats

import dirinet as dn
from dirinet.core.data.cases import Cases
from dirinet.core.nodes.base import Axis
from dirinet.engine.data.fillings import Filling
from dirinet.engine.data.reduction import reduce_cases

CHILD = [Axis("y", (), "y")]


@pytest.mark.parametrize("shape", [0.05, 999, 1001, 1e6])
def test_the_density_at_extreme_shapes(shape):
    node = dn.Gamma().bind("y", CHILD)
    law = stats.gamma(shape, scale=1 / shape)
    y = law.ppf([0.01, 0.5, 0.99])
    found = node.log_density(node.parameters(np.array([0, shape]))[:, None], node.design([y[None, :, None]]))
    assert found.ravel() == pytest.approx(law.logpdf(y), abs=1e-7)


@pytest.mark.parametrize("shape", [0.3, 1, 100])
@pytest.mark.parametrize("sd", [0.1, 1, 3])
def test_a_new_groups_quantiles(shape, sd):
    node = dn.Gamma(groups=["g"]).bind("y", CHILD)
    chances = np.array([0.001, 0.1, 0.5, 0.6, 0.999])
    y = node.simulate(node.parameters(np.array([2, shape, sd]))[:, None], [], chances[None, :, None])[0]
    z = np.linspace(-7, 7, 2001)
    below = stats.gamma.cdf(y, shape, scale=np.exp(2 + sd * z) / shape)
    assert np.average(below, 1, stats.norm.pdf(z)) == pytest.approx(chances, rel=0.005)


@pytest.mark.parametrize(
    ("node", "law", "words"),
    [
        (dn.Gaussian(), stats.expon(), "less about means. Use LogNormal() or Gamma(),"),
        (dn.LogNormal(), stats.expon(), "its means, ranges, new values and gaps. Use Gamma(),"),
        (dn.Gamma(), stats.lognorm(1.2), "y is far from gamma"),
        (dn.Gamma(), stats.expon(), "No check fails"),
    ],
)
def test_the_check_of_shape_offers_the_other_kind(node, law, words):
    post = dn.fit(dn.Network("y", nodes={"y": node}), {"y": law.rvs(600, random_state=0)}, draws=250, seed=1)
    assert words in str(post.check_fit(replicates=100, seed=1))


@pytest.mark.parametrize("shape", [0.2, 1, 30])
def test_a_gap_is_drawn_from_its_law(shape):
    network = dn.Network(
        "y -> z",
        {"z": 2},
        nodes={"y": dn.Gamma(), "z": dn.Logistic("log(y)")},
        tables={"y": [1, shape], "z": [0, 1]},
    )
    cases = Cases(np.array([[-1], [1]], np.int16), numbers=np.full((1, 1), np.nan))
    pieces = reduce_cases(network, cases).pieces
    filling = Filling(network, pieces.starts, pieces.tokens, np.array([20_000]))
    filling.draw(network._point, filling.noise(np.random.default_rng(0)), 0)
    assert stats.kstest(filling.values, stats.gamma(shape, scale=np.e / shape).cdf).pvalue > 0.001

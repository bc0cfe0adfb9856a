"""Gaps that are moved one at a time, or sampled, against the engine's sums and integrals."""

import numpy as np
import pandas as pd
import pytest

import dirinet as dn
from dirinet.core.data.cases import Cases
from dirinet.core.quadrature import usual_rule
from dirinet.engine.data.fillings import Filling
from dirinet.engine.data.reduction import reduce_cases
from dirinet.engine.data.wide_pieces import WidePlan
from tests.core.nodes.problems import at_random

STATES = {"a": ["u", "v", "w"], "b": ["no", "yes"], "g": ["g1", "g2", "g3"]}
GRADES = ["low", "mid", "high"]
CHILDREN = {
    "logistic": dn.Logistic(["a:x", "x:n", "s(x)", "log(p)"]),
    "plain logistic": dn.Logistic(),
    "ordinal": dn.Ordinal(["x^2", "x:g", "a:g"], groups=["g"]),
    "gaussian": dn.Gaussian(by="a", terms=["x:n", "log(p)"]),
    "log-normal": dn.LogNormal(terms=["s(p)"], groups=["g"]),
    "negative binomial": dn.NegativeBinomial(exposure="p"),
    "gamma": dn.Gamma(["x:g"], exposure="p", groups=["g"]),
    "poisson": dn.Poisson(),
    "noisy-or": dn.NoisyOR(absent={"a": "v", "b": "no", "y": "low"}),
}
CASE = {"a": 2, "b": 1, "g": 1, "x": 0.7, "p": 1.6, "n": 2, "y": 1, "z": 0.4}
GAPS = ["a b", "x", "p a", "n", "x b", "y", "a y"]


def network_with(kind):
    """Each kind of parent can be a gap, and so can the child, which z then tells about."""
    child = CHILDREN[kind]
    positive = dn.Gamma() if kind == "gamma" else dn.LogNormal()
    parents = ["a", "b"] if kind in ("poisson", "noisy-or") else ["a", "b", "x", "p", "n", "g"]
    network = dn.Network(
        {"b": ["a"], "x": ["a"], "p": [], "n": ["b"], "g": [], "y": parents, "z": ["x", "y"]},
        STATES | ({} if child.is_numeric else {"y": GRADES}),
        numeric=["z"],
        nodes={"x": dn.Gaussian(by="a"), "p": positive, "n": dn.Poisson(), "y": child},
        scales={"x": (1, 1.2), "p": (2, 0.8), "n": (2, 1.5), "z": (0, 2)}
        | ({"y": (2, 1.5)} if child.is_numeric else {}),
        covariates=[],
    )
    return at_random(network, np.random.default_rng(3), 0.25)


def pieces_of(network, patterns):
    values = np.array(
        [[np.nan if v in gaps.split() else CASE[v] for gaps in patterns] for v in network.variables]
    )
    is_number = network._graph.n_states == 0
    codes = np.where(np.isnan(values), -1, np.where(is_number[:, None], 0, values)).astype(np.int16)
    pieces = reduce_cases(network, Cases(codes, numbers=values[is_number])).pieces
    return pieces.take(np.flatnonzero(pieces.have_gaps))


def scores(network, counts, statistics):
    """The gradient of the log-likelihood, which every part of the completed cases bears on."""
    layout = network._layout
    of_nodes = (
        node.log_likelihood(network._point[layout.parameters(at)], statistics[at])[1]
        for at, node in enumerate(layout.nodes)
    )
    return np.concatenate([counts, *of_nodes])


def exact_scores(network, pieces, step=1e-5):
    """By differences of the engine's likelihood, under a fine rule."""
    shifts = step * np.eye(len(network._point))
    up, down = (
        pieces.log_likelihoods(
            network._point[:, None] + sign * shifts, lambda n: usual_rule(n, 2 if n > 1 else 15)
        )
        for sign in (1, -1)
    )
    return pieces.weights @ (up - down) / (2 * step)


def errors_of_walk(network, pieces, point, moves):
    """In standard errors, from 40 independent batches of copies."""
    rng = np.random.default_rng(0)
    filling = Filling(network, pieces.starts, pieces.tokens, 4000 * pieces.weights.astype(int))
    filling.draw(point, filling.noise(rng), 0)
    for leaps in moves:
        filling.move(point, rng, leaps=leaps)
    batch = np.arange(filling.n_pieces) % 40
    found = np.array([scores(network, *filling.cases((batch == at) / 100)) for at in range(40)])
    return np.abs(found.mean(axis=0) - exact_scores(network, pieces)) / (found.std(axis=0) / 40**0.5 + 2e-3)


@pytest.mark.parametrize("kind", CHILDREN)
def test_moves_reach_the_distribution_of_the_gaps(kind):
    network = network_with(kind)
    pieces = pieces_of(network, GAPS)
    assert pieces.may_be_filled.all()
    assert errors_of_walk(network, pieces, network._point, [False] * 10 + [True, False, True]).max() < 4


def test_gaps_drawn_from_their_parents_alone_would_show():
    network = network_with("gaussian")
    assert errors_of_walk(network, pieces_of(network, GAPS), network._point, []).max() > 8


def test_a_leap_crosses_between_classes_that_lie_far_apart():
    network = dn.Network("k -> x, x -> y", {"k": 2, "y": 2}, nodes={"x": dn.Gaussian(), "y": dn.Logistic()})
    network = network.replace(scales={"x": (0, 1)})
    network = network._with_theta(np.array([0.5, 0.5, 0, 2, -5, 0, 1.0]))
    codes = np.array([[{"y": 1}.get(v, -1)] for v in network.variables], np.int16)
    pieces = reduce_cases(network, Cases(codes, numbers=np.full((1, 1), np.nan))).pieces
    assert errors_of_walk(network, pieces, network._point, [False] * 12).max() > 8
    assert errors_of_walk(network, pieces, network._point, [True] * 12).max() < 4


@pytest.mark.parametrize("kind", CHILDREN)
def test_sampled_settings_give_the_likelihood_with_all_its_constants(kind):
    network = network_with(kind)
    pieces = pieces_of(network, ["a b", "x", "p a", "x b"])
    points = network._point[:, None]
    sampled = WidePlan(network, pieces.starts, pieces.tokens).log_values(points, lambda n: usual_rule(n, 2))
    assert sampled == pytest.approx(pieces.log_likelihoods(points), abs=0.01)


@pytest.mark.parametrize("child", [dn.Logistic(), dn.Ordinal(), dn.NegativeBinomial(), dn.Gamma()])
def test_normal_gaps_enter_a_predictor_as_one_sum(child):
    numeric = ["x", "p", "z"] + ["y"] * child.is_numeric
    network = dn.Network(
        {"p": ["x"], "z": ["p", "b"], "y": ["x", "p", "z", "b"]},
        {"b": STATES["b"]} | ({} if child.is_numeric else {"y": GRADES}),
        numeric=numeric,
        nodes={"y": child},
        scales=dict.fromkeys(numeric, (1, 1.2)),
    )
    network = at_random(network, np.random.default_rng(0), 0.3)
    plan = pieces_of(network, ["x", "x z b", "x p z"]).plan
    assert all(group.is_one_sum for group in plan.nodes.numeric)
    for group in plan.nodes.numeric:
        summed = group.log_values(network._point[:, None], usual_rule)
        by_gap = group.integrated(network._point[:, None], lambda n: usual_rule(n, 3))
        assert summed == pytest.approx(by_gap.log_values, abs=1e-5)


@pytest.fixture(scope="module")
def many_causes():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(1.0 * (rng.random((300, 30)) < 0.3)).add_prefix("x")
    model = dn.Network({"y": list(data)}, nodes={"y": dn.Logistic()})
    data["y"] = 1 * (rng.logistic(size=300) < (data - 0.3) @ rng.normal(0, 0.5, 30))
    data.iloc[0, :30] = np.nan
    return model, data


@pytest.mark.filterwarnings("ignore:The chains have not converged")
def test_a_case_may_lack_thirty_parents(many_causes):
    model, data = many_causes
    fitted = dn.estimate(model, data)
    assert "integrated out by sampling their settings." in str(fitted.notes)
    assert fitted.network.coefficients("y").to_numpy() == pytest.approx(
        dn.estimate(model, data[1:]).network.coefficients("y").to_numpy(), abs=0.1
    )
    posterior = dn.fit(model, data, draws=50, tune=20, seed=0)
    assert not posterior.impute(data[:1], n=1, seed=0)[0].isna().any(axis=None)
    share = posterior.predict(data[:1], "y").iloc[0, 1]
    assert share == pytest.approx(data.y.mean(), abs=0.04)


@pytest.mark.parametrize(("gap", "is_approximate"), [("x", True), ("b", False)])
def test_an_estimate_says_if_it_took_quadrature(gap, is_approximate):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=60), "b": np.arange(60.0) % 2, "y": rng.integers(2, size=60)})
    data.loc[:5, gap] = np.nan
    notes = dn.estimate(dn.Network("x -> y, b -> y", numeric=["x"], nodes={"y": dn.Logistic()}), data).notes
    assert ("integrated out by quadrature." in str(notes)) == is_approximate

"""Regression nodes: their compiled density, and what their posteriors are good for."""

import numpy as np
import pandas as pd
import pytest

import dirinet as dn
from dirinet._inputs import prepare_any
from dirinet.core.nodes.newton import log_height
from dirinet.learning.samplers import regression_density
from tests.core.nodes import problems
from tests.mixed_examples import YES_NO, blank

pytestmark = pytest.mark.filterwarnings("ignore:The chains have not converged")
SHORT = {"draws": 150, "chains": 2, "seed": 1}
PRIORS = {"logistic": {"x": (1, 0.3)}, "ordinal": {"x": (1, 0.3)}}


@pytest.mark.parametrize("n_states", [2, 3])
@pytest.mark.parametrize("kind", ["logistic", "ordinal", "noisy_or"])
def test_the_compiled_density_is_the_nodes_own_and_serves_other_data(kind, n_states):
    def density(seed):
        network = problems.family(kind, np.random.default_rng(seed), n_states)
        node = network.nodes["y"]
        priors = PRIORS.get(kind, {"leak": range(2, 2 + n_states)})
        options = node.options | ({"sparse": False} if kind == "noisy_or" else {})
        model = blank(network).replace(nodes={**network.nodes, "y": type(node)(**options, priors=priors)})
        problem = prepare_any(model, network.simulate(30 * seed, seed=seed), None).problem
        at = problem.layout.node_index("y")
        node, statistics = problem.layout.nodes[at], problem.data.completed(problem.centre).statistics[at]
        return node, statistics, regression_density.RegressionDensity(node, statistics)

    first, (node, statistics, compiled) = density(1)[2], density(2)
    assert compiled._function is first._function
    points = np.random.default_rng(0).normal(size=(2, node.size))
    (a, slope), (b, _) = map(compiled, points)
    (c, expected), (d, _) = (log_height(node, point, statistics, True) for point in points)
    assert a - b == pytest.approx(c - d)
    assert slope == pytest.approx(expected, abs=1e-7)


def test_a_noisy_or_of_six_causes_has_a_third_of_the_full_tables_error():
    causes = list("abcdef")
    states = dict.fromkeys([*causes, "y"], YES_NO)
    full = dn.Network({"y": causes}, states)
    noisy, strengths = full.replace(nodes={"y": dn.NoisyOR()}), np.array([0.8, 0.7, 0.6, 0.5, 0.4, 0.3])
    known = noisy.replace(tables=dict.fromkeys(causes, (0.7, 0.3)) | {"y": [0.05, *strengths]})
    truth = 1 - 0.95 * ((1 - strengths) ** np.indices((2,) * 6).reshape(6, -1).T).prod(axis=1)

    def error(model, seed):
        table = dn.fit(model, known.simulate(150, seed=seed), **SHORT).table("y")
        return np.abs(table["mean"].to_numpy()[1::2] - truth).mean()

    assert sum(error(noisy, seed) for seed in range(5)) <= sum(error(full, seed) for seed in range(5)) / 3


@pytest.mark.parametrize("node", [dn.Logistic(), dn.Ordinal()])
def test_separation_is_finite_under_the_prior_and_an_error_under_ml(node):
    data = {"dose": np.arange(20.0), "sex": [0, 1] * 10, "cured": np.arange(20) >= 10}
    model = dn.Network({"cured": ["dose", "sex"]}, numeric=["dose"], nodes={"cured": node})
    with pytest.warns(dn.DirinetWarning, match="separated by 'dose'"):
        slope = dn.fit(model, data, **SHORT).coefficients("cured").loc["dose"]
    assert 0 < slope["lower"] < slope["upper"] < 2
    with pytest.raises(dn.DirinetError, match="'cured' are separated by 'dose'"):
        dn.estimate(model, data)


@pytest.mark.parametrize("events", [0, 1])
def test_a_rare_outcome_has_a_small_risk_that_is_not_zero(events):
    data = {"arm": ["a", "b"] * 100, "ill": ["yes"] * events + ["no"] * (200 - events)}
    model = dn.Network("arm -> ill", {"ill": YES_NO}, nodes={"ill": dn.Logistic()})
    with pytest.warns(dn.DirinetWarning, match="only the prior keeps that coefficient finite"):
        post = dn.fit(model, data, **SHORT)
    lower, upper = post.query("ill=yes | arm=b").interval()
    assert 1e-9 < lower < upper < 0.03
    assert post.coefficients("ill").abs().to_numpy().max() < 20


def test_thirty_parents_need_no_table():
    rng, names = np.random.default_rng(0), [f"x{i}" for i in range(30)]
    data, slopes = pd.DataFrame(rng.integers(2, size=(600, 30)), columns=names), rng.normal(0, 0.5, 30)
    data["y"] = (data - 0.5) @ slopes > rng.logistic(size=len(data))
    found = dn.fit(dn.Network({"y": names}, nodes={"y": dn.Logistic()}), data, **SHORT).coefficients("y")[1:]
    assert np.abs((found["mean"] - slopes) / found["sd"]).max() < 4
    assert found["sd"].max() < 0.3

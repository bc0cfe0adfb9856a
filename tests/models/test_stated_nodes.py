"""The stated models of nodes, ties and time. Densities are evaluated without compiling."""

from importlib import import_module

import arviz as az
import numpy as np
import pymc as pm
import pytensor
import pytest
import xarray as xr

import dirinet as dn
from dirinet.core.nodes.kinds import KINDS
from dirinet.learning import stated
from dirinet.models.nodes import points_of
from tests.core.nodes import problems
from tests.mixed_examples import KNOWN, LINEAR, REGRESSIONS, blank, sample


@pytest.fixture(autouse=True)
def uncompiled():
    with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
        yield


def as_tree(posterior):
    return xr.DataTree.from_dict({"posterior": posterior.to_arviz(by="table").posterior.to_dataset()})


def evaluated(model, density, n=2):
    """At random unconstrained values of the variables: the points that they make, and the `density`."""
    layout, rng = stated.origin_of(model).prepared.problem.layout, np.random.default_rng(1)
    parts = [f"P({t.name})" for t in layout.tables] + [f"coefficients({n.name})" for n in layout.nodes]
    outputs = [*model.replace_rvs_by_values([model[name] for name in parts]), density]
    function = pytensor.function(model.value_vars, outputs, on_unused_input="ignore")
    shapes = [value.shape for value in model.initial_point(0).values()]
    found = [function(*(0.3 * rng.normal(size=shape) for shape in shapes)) for _ in range(n)]
    theta = np.column_stack([np.concatenate([part.ravel() for part in each[:-1]]) for each in found])
    return points_of(layout, theta), np.array([each[-1] for each in found])


def assert_likelihood_is_the_engines(model):
    points, found = evaluated(model, model.observedlogp)
    assert found == pytest.approx(stated.origin_of(model).prepared.problem.data.log_likelihoods(points))


def test_every_kind_of_node_is_stated():
    for kind in KINDS.values():
        assert callable(import_module(kind.statement).likelihood)


@pytest.mark.parametrize("kind", problems.FAMILIES)
def test_each_kind_states_the_likelihood_that_the_engine_computes(kind):
    network = problems.family(kind, np.random.default_rng(2))
    assert_likelihood_is_the_engines(dn.to_pymc(blank(network), network.simulate(25, seed=1), form="plain"))


@pytest.mark.parametrize("name", KNOWN)
def test_the_compact_model_counts_each_family_once(name):
    data, reading = sample(KNOWN[name], 40, 1, gaps=0.15)
    assert_likelihood_is_the_engines(dn.to_pymc(blank(KNOWN[name]), data, **reading))


@pytest.mark.parametrize("name", ["regressions", "raters"])
def test_the_plain_model_sums_over_gaps_in_categories(name):
    data = sample(KNOWN[name], 30, 1, gaps=0.2)[0].assign(w=0.7)
    data = data.fillna({"age": 45.0}) if "age" in data else data
    assert_likelihood_is_the_engines(
        dn.to_pymc(blank(KNOWN[name]), data, form="plain", frequency_weights="w")
    )


def test_a_gap_in_a_number_is_an_unknown_of_the_plain_model_only_if_something_depends_on_it():
    data = {"x": [1, None, None, 4, 2], "y": [2, 3, None, None, 1], "w": [1, 2, 1, 1, 1]}
    network = dn.Network("x -> y", numeric=["x", "y"])
    point = dn.to_pymc(network, data, form="plain").initial_point(0)
    assert {name: value.shape for name, value in point.items() if "gaps" in name} == {"gaps(x)": (1,)}
    with pytest.raises(dn.DirinetError, match="must have the weight 1"):
        dn.to_pymc(network, data, form="plain", weights="w")


def test_cases_that_were_not_kept_count_through_their_statistics():
    prepared = stated.origin_of(dn.to_pymc(blank(LINEAR), sample(LINEAR, 30, 1)[0])).prepared
    assert_likelihood_is_the_engines(stated.stated_model(prepared._replace(cases=None), "compact"))


def test_the_gradient_through_gaps_is_that_of_the_density():
    network = problems.mixed(1, curved=True)
    model = dn.to_pymc(blank(network), sample(network, 15, 1, gaps=0.2)[0])
    function = pytensor.function(model.value_vars, [model.logp(), model.dlogp()])
    rng = np.random.default_rng(0)
    at, way = ([0.2 * rng.normal(size=v.shape) for v in model.initial_point(0).values()] for _ in "ab")
    above, below = (function(*(a + h * w for a, w in zip(at, way, strict=True)))[0] for h in (1e-5, -1e-5))
    slope = function(*at)[1] @ np.concatenate([w.ravel() for w in way])
    assert slope == pytest.approx((above - below) / 2e-5, rel=1e-4)


@pytest.fixture(scope="module")
def linear():
    data = sample(LINEAR, 40, 1)[0]
    return data, dn.to_pymc(blank(LINEAR), data), dn.fit(blank(LINEAR), data, draws=100, seed=1)


def test_changed_coefficients_reach_the_likelihood_and_come_back(linear):
    _, model, post = linear
    changed = pm.do(model, {"coefficients(visits)": np.array([3.0, 0.5])})
    points, found = evaluated(changed, changed.observedlogp)
    assert found == pytest.approx(post._fitted.problem.data.log_likelihoods(points))
    back = dn.from_arviz(as_tree(post), changed)
    assert back.coefficients("visits")["mean"].tolist() == pytest.approx([3, 0.5])
    assert back.expect("visits", given={"sex": "m"}).mean == pytest.approx(0.5)


def test_draws_come_back_as_they_left(linear):
    _, model, post = linear
    tree = as_tree(post)
    back = as_tree(dn.from_arviz(tree, model)).posterior
    for name in ("P(sex)", "coefficients(height)", "coefficients(weight)", "coefficients(visits)"):
        np.testing.assert_allclose(back[name], tree.posterior[name])
    tree.posterior["coefficients(height)"][1, 2, -1] = -1
    with pytest.raises(dn.DirinetError, match="draw 2 of chain 1, the coefficients of 'height'"):
        dn.from_arviz(tree, model)


def test_the_model_gives_a_log_likelihood_by_case_and_new_cases(linear):
    data, _, post = linear
    data = data.assign(weight=data.weight.mask(data.index == 3))
    model, whole = dn.to_pymc(blank(LINEAR), data), post.to_arviz(by="table", data=data)
    theta = stated.theta_draws(whole.posterior, model, post._solution.layout)[:, 0, 0]
    theta_input = model["cases"].owner.inputs[2]
    by_case = pm.logp(model["cases"], model.rvs_to_values[model["cases"]], warn_rvs=False)
    given = {theta_input: theta.reshape([1] * (theta_input.ndim - 1) + [-1])}
    assert by_case.eval(given) == pytest.approx(whole.log_likelihood["cases"][0, 0].values)
    new = model["cases"].eval(given)
    assert np.argwhere(np.isinf(new)).tolist() == [[3, LINEAR.variables.index("weight")]]
    assert 160 < new[:, LINEAR.variables.index("height")].mean() < 185


@pytest.mark.parametrize("name", KNOWN)
def test_arviz_gets_every_group(name):
    data, reading = sample(KNOWN[name], 40, 1, gaps=0.1 * (name == "panel"))
    post = dn.fit(blank(KNOWN[name]), data, method="gibbs", draws=25, tune=10, chains=2, seed=1, **reading)
    tree = post.to_arviz(by="table")
    assert set(tree.prior.data_vars) == set(tree.posterior.data_vars)
    totals = post._fitted.problem.data.log_likelihoods(post._solution.log_theta())
    assert tree.log_likelihood["cases"].sum(axis=2).values.ravel() == pytest.approx(totals)
    assert set(tree.observed_data.data_vars) == set(tree.posterior_predictive.data_vars)
    assert post.to_arviz(data=data, **reading).log_likelihood["cases"].equals(tree.log_likelihood["cases"])
    assert (
        len(az.summary(tree, var_names=["P(", "coefficients("], filter_vars="like", kind="stats"))
        == post._solution.layout.size
    )


def test_arviz_gets_numbers_in_their_units_and_answers_under_the_prior(linear):
    data, _, post = linear
    tree = post.to_arviz(by="table", answers={"tall": post.expect("height", given={"sex": "m"})})
    assert tree.observed_data["cases(height)"].values == pytest.approx(data.height.to_numpy())
    assert float(tree.posterior_predictive["cases(height)"].mean()) == pytest.approx(
        data.height.mean(), abs=1
    )
    for group in (tree.posterior, tree.prior):
        assert group["tall"].values == pytest.approx(
            group["coefficients(height)"][..., :2].sum(axis=2).values
        )
    assert tree.prior["tall"].std() > 5 * tree.posterior["tall"].std()


def test_coefficients_that_rounding_would_swamp_are_refused():
    data = sample(REGRESSIONS, 30, 1)[0]
    network = dn.Network("age -> ill", numeric=["age"], nodes={"ill": dn.Logistic(terms=["age^2"])})
    with pytest.raises(dn.DirinetError, match="Subtract a round number"):
        dn.to_pymc(network, data.assign(age=data.age + 1e9))

"""The stated regressions have the very densities that dirinet's own samplers use. Nothing is compiled."""

import numpy as np
import pymc as pm
import pytensor
import pytest
from pymc.model.transform.conditioning import remove_value_transforms
from scipy.special import logsumexp

import dirinet as dn
from dirinet._inputs import prepare
from dirinet.models import predictors
from dirinet.models.nodes import stated_coefficients, statement_of
from tests import regression_examples as study
from tests.models.test_stated_nodes import assert_likelihood_is_the_engines

LOG_VARIANCES = np.linspace(-5, 9, 36)


@pytest.fixture(autouse=True)
def uncompiled():
    with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
        yield


def node_of(name):
    layout = prepare(study.model(name), study.cases()).problem.layout
    return layout.nodes[layout.node_index(name)]


def stated_prior(node, point):
    """The coefficients that the model makes of a point, and its log density there, with τ² integrated out."""

    def variables(points):
        return statement_of(node).variables(node, points, np.random.default_rng(0))

    with pm.Model() as model:
        coefficients = stated_coefficients(node)
    model = remove_value_transforms(model)
    outputs = [*model.replace_rvs_by_values([model[coefficients.name]]), model.logp()]
    function = pytensor.function(model.value_vars, outputs)
    at = {f"{role}({node.name})": own[0] for role, own in variables(point[None]).items()}
    found, density = function(**at)
    if (name := f"variance({node.name})") in at:
        heights = [function(**at | {name: np.exp(log)})[1] + log for log in LOG_VARIANCES]
        density = logsumexp(heights) + np.log(np.diff(LOG_VARIANCES)[0])
    moved = variables(point + 1e-6 * np.vstack([np.eye(node.size), -np.eye(node.size)]))
    moved.pop("variance", None)
    free = (own[..., 1:] if role == "shares" else own for role, own in moved.items())
    jacobian = np.subtract(*np.split(np.hstack([own.reshape(len(own), -1) for own in free]), 2)) / 2e-6
    return found, density + np.linalg.slogdet(jacobian)[1]


@pytest.mark.parametrize("name", [name for name in study.NODES if name != "stay"])
def test_the_prior_is_the_samplers(name):
    node = node_of(name)
    point = node.scattered(np.random.default_rng(1))
    coefficients, density = stated_prior(node, point)
    assert coefficients == pytest.approx(node.coefficients(point[:, None])[:, 0])
    assert density == pytest.approx(node.prior.log_density(point)[0], abs=1e-5)
    back = statement_of(node).parameters(node, pytensor.tensor.as_tensor(coefficients))
    assert back.eval() == pytest.approx(point)


def test_effects_that_favour_the_reference_state_would_show(monkeypatch):
    monkeypatch.setattr(predictors, "correlation", np.eye)
    node = node_of("ward")
    point = node.scattered(np.random.default_rng(1))
    assert abs(stated_prior(node, point)[1] - node.prior.log_density(point)[0]) > 0.1


@pytest.mark.parametrize("form", ["compact", pytest.param("plain", marks=pytest.mark.slow)])
def test_the_likelihood_is_the_engines(form):
    assert_likelihood_is_the_engines(dn.to_pymc(study.model(*study.NODES), study.cases(), form=form))


@pytest.mark.slow
@pytest.mark.parametrize("form", ["compact", "plain"])
def test_so_it_is_with_gaps(form):
    data = study.cases()
    data = data.assign(arm=data.arm.mask(data.index % 7 == 0), fits=data.fits.mask(data.index % 5 == 0))
    assert_likelihood_is_the_engines(dn.to_pymc(study.model("fits", "ward", "cost"), data, form=form))


def test_the_plain_model_refuses_a_curve_in_a_number_with_gaps():
    data = study.cases()
    with pytest.raises(dn.DirinetError, match=r"'s\(age\)'.*compact"):
        dn.to_pymc(study.model("cost"), data.assign(age=data.age.mask(data.index == 0)), form="plain")

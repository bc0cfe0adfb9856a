"""A tree from `to_arviz` in PyMC's predictive sampling, and in ArviZ's LOO and prior sensitivity."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from scipy import stats

import dirinet as dn
from tests.examples import COMPLETE, FINITE, HEALTH, THREE_ITEMS, rows
from tests.mixed_examples import KNOWN, blank, sample
from tests.models.helpers import LIMIT, worst_error

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")  # ArviZ's, about its own use of xarray

LIZARDS = dn.example("lizards")
QUIET = {"progressbar": False}


@pytest.fixture(autouse=True)
def uncompiled():
    with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
        yield


@pytest.fixture(scope="module")
def line():
    rng = np.random.default_rng(1)
    x = rng.normal(10, 2, 60)
    data = pd.DataFrame({"x": x, "y": 3 + x + rng.normal(0, 1, 60)})
    model = dn.Network("x -> y", numeric=["x", "y"])
    return model, data, dn.fit(model, data, draws=250, seed=1)


def tables_in_pymc(model, tree):
    """Each table and node, as PyMC works it out from the tree's random variables alone."""
    raw = tree.posterior.to_dataset()[[variable.name for variable in model.free_RVs]]
    return pm.compute_deterministics(raw, model=model, **QUIET)


@pytest.mark.parametrize(("form", "by"), [("compact", None), ("compact", "cell"), ("plain", None)])
def test_predictive_sampling_uses_the_posterior(form, by):
    data = LIZARDS.loc[LIZARDS.index.repeat(LIZARDS["Freq"]), ["Species", "Height"]]
    post = dn.fit("Species -> Height", data, draws=100, seed=1)
    model = dn.to_pymc("Species -> Height", data, form=form)
    new = pm.sample_posterior_predictive(post.to_arviz(by=by), model=model, random_seed=1, **QUIET)
    drawn = new.posterior_predictive
    heights = drawn["cases"].sel(variable="Height") if form == "compact" else drawn["cases(Height)"]
    low = (heights.values == post.model.states("Height").index("low")).mean(axis=2)
    assert worst_error(np.array([low, (low - 0.355) ** 2]), [0.355, 0.0334**2]) < LIMIT


def test_predictive_sampling_uses_the_posterior_of_a_node_after_an_intervention(line):
    network, data, post = line
    model = pm.do(dn.to_pymc(network, data), {"coefficients(x)": [20.0, 1e-6]})
    tree = post.to_arviz()
    new = pm.sample_posterior_predictive(tree, model=model, random_seed=1, **QUIET).posterior_predictive
    expected = tree.posterior["coefficients(y)"].values @ [1, 20, 0]
    apart = new["cases"].sel(variable="y").mean("case").values - expected
    assert worst_error(apart[None], 0) < LIMIT
    assert apart.std() < 0.2


@pytest.mark.filterwarnings("ignore::dirinet.DirinetWarning")
@pytest.mark.parametrize("name", [name for name in KNOWN if KNOWN[name].nodes])
def test_the_random_variables_of_every_node_give_its_coefficients(name):
    data, reading = sample(KNOWN[name], 40, 1)
    post = dn.fit(blank(KNOWN[name]), data, method="gibbs", draws=4, tune=10, chains=1, seed=1, **reading)
    tree = post.to_arviz(data=False)
    found = tables_in_pymc(dn.to_pymc(blank(KNOWN[name]), data, **reading), tree)
    assert any(variable.startswith("coefficients(") for variable in found)
    for variable, values in found.items():
        np.testing.assert_allclose(values, tree.posterior[variable], rtol=1e-6)


@pytest.mark.filterwarnings("ignore::dirinet.DirinetWarning")
@pytest.mark.parametrize("form", ["compact", "plain"])
@pytest.mark.parametrize("prior", [FINITE, dn.Prior(dn.Uniform(), {"S": dn.Hierarchical(4, 1)})])
def test_the_random_variables_of_every_row_give_its_table(form, prior):
    tree = dn.fit(HEALTH, COMPLETE, prior=prior, draws=5, seed=1).to_arviz(data=False)
    found = tables_in_pymc(dn.to_pymc(HEALTH, COMPLETE, prior=prior, form=form), tree)
    assert "P(S)" in found
    for variable, values in found.items():
        np.testing.assert_allclose(values, tree.posterior[variable])


def test_pymc_finds_the_same_likelihoods_and_leaves_out_a_case_that_is_all_gaps():
    data = rows("TTT FTF ??? T?F FFF TFT", "HSE")
    with pytest.warns(dn.DirinetWarning, match="leave out 1 case"):
        tree = dn.fit(HEALTH, data, draws=100, seed=1).to_arviz()
    ours = tree.log_likelihood["cases"]
    pm.compute_log_likelihood(tree, model=dn.to_pymc(HEALTH, data), **QUIET)
    np.testing.assert_allclose(tree.log_likelihood["cases"], ours)
    assert az.loo(tree, pointwise=True).elpd_i["case"].values.tolist() == [0, 1, 3, 4, 5]


def test_loo_of_a_node_is_that_of_least_squares(line):
    _, data, post = line
    design = np.column_stack([np.ones(60), data.x])
    hat = design @ np.linalg.pinv(design)
    left_out = (data.y - hat @ data.y) / (1 - hat.diagonal())
    standard = left_out * np.sqrt(1 - hat.diagonal())
    tree = post.to_arviz()
    pit = az.loo_pit(tree)["cases(y)"]
    # A share among 1,000 draws has a standard error of at most 0.016.
    assert np.abs(pit - stats.norm.cdf(standard / standard.std())).max() < LIMIT * 0.016
    alone = post.to_arviz(target="y")
    r_squared = az.loo_r2(alone, "cases(y)", summary=False)
    assert abs(r_squared.mean() - (1 - left_out.var() / data.y.var())) < r_squared.std() / 2
    assert az.loo(tree, var_name="cases(y)").elpd == pytest.approx(az.loo(alone).elpd)
    parts = az.loo(alone).elpd + az.loo(post.to_arviz(target="x")).elpd
    assert az.loo(tree).elpd == pytest.approx(parts, abs=0.5)


def test_loo_of_a_table_is_its_closed_form():
    data = rows("TT " * 18 + "TF " * 2 + "FT " * 4 + "FF " * 16, "AB")
    post = dn.fit("A -> B", data, draws=250, seed=1)
    b = (data.B == "T").to_numpy(float)
    left_out = np.where(data.A == "T", 18 + 1 - b, 4 + 1 - b) / 21
    r_squared = az.loo_r2(post.to_arviz(target="B"), "cases(B)", summary=False)
    assert abs(np.median(r_squared) - (1 - (b - left_out).var() / b.var())) < r_squared.std() / 2
    pit = az.loo_pit(post.to_arviz())["cases(B)"].values
    is_last = b == post.model.states("B").index("T")
    edge = 1 - left_out if post.model.states("B")[1] == "T" else left_out
    assert (np.where(is_last, edge - pit, pit - edge) < LIMIT * 0.016).all()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_items_of_a_hidden_class_are_left_out_with_their_case():
    post = dn.fit(THREE_ITEMS, rows("TTT " * 8 + "FFF FFT TF?", "ABC"), draws=100, seed=1)
    tree = post.to_arviz()
    assert az.loo_pit(tree)["cases(C)"].shape == (10,)
    np.testing.assert_array_equal(tree.log_likelihood["cases(A)"], tree.log_likelihood["cases"])
    with pytest.raises(dn.DirinetError, match="No case shows 'A' with all its parents"):
        post.to_arviz(target="A")


def test_a_power_of_the_prior_is_the_prior_at_that_strength():
    prior = dn.Prior(dn.Uniform(), {"A": dn.Dirichlet({"a": 1, "b": 3})})
    tree = dn.fit("A", {"A": ["a"] * 6 + ["b"]}, prior=prior, seed=1).to_arviz()
    weights = np.exp(0.5 * tree.log_prior["P(A)"].values)
    apart = tree.posterior["P(A)"].values[..., 0] - (6 + 1.5) / (7 + 6)
    assert worst_error((weights * apart)[None], 0) < LIMIT < worst_error(apart[None], 0)


def test_prior_sensitivity_tells_a_prior_that_pulls(line):
    def found(prior):
        post = dn.fit("Species", LIZARDS, weights="Freq", prior=prior, draws=250, seed=1)
        return set(az.psense_summary(post.to_arviz())["diagnosis"])

    assert found(dn.Uniform()) == {"✓"}
    assert found(dn.Prior(dn.Uniform(), {"Species": dn.Dirichlet({"Distichus": 180, "Sagrei": 20})})) == {
        "potential prior-data conflict"
    }
    of_node = az.psense_summary(line[2].to_arviz(), var_names=["coefficients(y)"])
    assert (of_node["prior"] < of_node["likelihood"]).all()


@pytest.mark.parametrize(("n", "first"), [(28, "P(V0)"), (29, "theta"), (70, "theta")])
def test_many_tables_take_a_form_that_the_summary_can(n, first):
    data = {f"V{i}": [0, 1, 1] for i in range(n)}
    tree = dn.fit(", ".join(data), data, draws=4, seed=1).to_arviz()
    assert az.summary(tree, kind="stats").index[0].startswith(first)

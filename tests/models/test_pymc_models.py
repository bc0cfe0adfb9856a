"""The plain and compact models, and finite hypotheses. Densities are evaluated without compiling."""

import math

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr
from scipy.stats import dirichlet

import dirinet as dn
from dirinet.models.likelihood_op import SummedOut
from dirinet.models.observed_cases import ByCase
from tests import oracle
from tests.examples import COMPLETE, FINITE, HEALTH, WITH_GAPS
from tests.models.helpers import LIMIT, worst_error

UNCOMPILED = {"mode": "FAST_COMPILE"}
forms = pytest.mark.parametrize("form", ["plain", "compact"])


def start(model):
    return pm.initial_point.make_initial_point_fn(model=model)(0)


def draws_of(model):
    """Three draws from the prior, as a posterior."""
    names = [v.name for v in (*model.free_RVs, *model.deterministics)]
    tree = pm.sample_prior_predictive(
        3, model=model, var_names=names, random_seed=1, compile_kwargs=UNCOMPILED
    )
    return xr.DataTree.from_dict({"posterior": tree.prior.to_dataset()})


def tables_and_density(model, names, seed):
    """Random values of the variables: the tables that they make, and the model's log density there."""
    model = pm.model.transform.conditioning.remove_value_transforms(model)
    values = pm.draw(model.free_RVs, random_seed=seed, mode="FAST_COMPILE")
    point = {variable.name: value for variable, value in zip(model.free_RVs, values, strict=True)}
    outputs = [*model.replace_rvs_by_values([model[f"P({name})"] for name in names]), model.logp()]
    *tables, density = model.compile_fn(outputs, inputs=model.value_vars, mode="FAST_COMPILE")(point)
    return dict(zip(names, tables, strict=True)), density


@forms
@pytest.mark.parametrize(("kinds", "weight"), [(("dirichlet",), 1), (("dirichlet", "fixed", "finite"), 0.6)])
def test_the_density_is_the_prior_times_the_enumerated_likelihood(form, kinds, weight):
    rng = np.random.default_rng(3)
    net = oracle.random_net(rng, n=3, density=0.8)
    cases, priors = net.draw_cases(15, rng, gaps=0.2), oracle.random_priors(net, rng, kinds)
    frame = net.frame(cases).assign(w=weight)
    model = dn.to_pymc(net.network(), frame, prior=oracle.as_prior(net, priors), form=form, weights="w")

    def excess(seed):
        tables, density = tables_and_density(model, list(net.parents), seed)
        at = oracle.Net(net.parents, net.sizes, {(v, u): tables[v][u] for v, u in net.rows})
        for row, (kind, *rest) in priors.items():
            if kind == "dirichlet":
                density -= dirichlet.logpdf(at.rows[row], rest[0])
            else:
                density -= math.log(
                    sum(w for p, w in zip(*rest, strict=True) if np.allclose(p, at.rows[row]))
                )
        return density - weight * sum(math.log(at.likelihood(case)) for case in cases)

    assert excess(1) == pytest.approx(0, abs=1e-8)


def test_an_intervention_says_nothing_about_its_own_table():
    data = {"A": [0, 1, None], "B": [1, 0, 1], "set": ["B", "A", "B"]}
    tables, density = tables_and_density(dn.to_pymc("A -> B", data, form="plain", intervened="set"), "AB", 1)
    assert density == pytest.approx(math.log(tables["A"][0] * tables["B"][1, 0]))


def test_the_plain_model_is_the_meta_network():
    model = dn.to_pymc(HEALTH, COMPLETE, form="plain")
    assert [(v.name, v.owner.op.name) for v in model.free_RVs] == [(f"P({n})", "dirichlet") for n in "HSE"]
    assert [(v.name, v.owner.op.name) for v in model.observed_RVs] == [
        (f"cases({n})", "categorical") for n in "HSE"
    ]
    assert model.named_vars_to_dims["P(S)"] == ("states(H)", "states(S)")
    assert model.coords["states(H)"] == ("T", "F")


def test_the_compact_model_does_not_grow_with_the_network():
    data = {f"V{i}": [0, 1, 2 * (i % 2)] for i in range(40)}
    model = dn.to_pymc([(f"V{i}", f"V{i + 1}") for i in range(39)], data)
    assert [v.name for v in model.basic_RVs] == ["rows_of_2", "rows_of_3", "cases"]


def test_the_compact_model_s_draws_open_with_the_tables_and_label_the_rest():
    model = dn.to_pymc("A -> B", {"A": ["x", "y"], "B": ["u", "v"]})
    assert [v.name for v in model.unobserved_value_vars[:2]] == ["P(A)", "P(B)"]
    assert [model.coords[dim] for dim in model.named_vars_to_dims["rows_of_2"]] == [
        ("A (x, y)", "B | A=x (u, v)", "B | A=y (u, v)"),
        ("state 1", "state 2"),
    ]


@forms
@pytest.mark.parametrize("prior", [None, FINITE])
def test_a_table_that_is_replaced_reaches_the_likelihood(form, prior):
    smokes = np.array([[0.3, 0.7], [0.6, 0.4]])
    model = pm.do(dn.to_pymc(HEALTH, WITH_GAPS, prior=prior, form=form), {"P(S)": smokes})
    outputs = [*model.replace_rvs_by_values([model["P(H)"], model["P(E)"]]), model.datalogp]
    healthy, exercises, found = model.compile_fn(
        outputs, inputs=model.value_vars, on_unused_input="ignore", **UNCOMPILED
    )(start(model))
    joint = np.einsum("h,hs,he->hse", healthy, smokes, exercises)
    cases = [joint[:, 1, 0], joint[0, 1, 0], joint[0, :, 0], joint[1, 1, 1], joint[:, 0, 1]]
    assert found == pytest.approx(sum(np.log(case.sum()) for case in cases))


def test_the_log_likelihood_is_by_case_with_gaps_weights_and_interventions():
    data = WITH_GAPS.assign(w=[3, 0, 1, 2, 1], set=["S", "", "", "H", ""])
    model = dn.to_pymc(HEALTH, data, weights="w", intervened="set")
    tree = draws_of(model)
    found = pm.compute_log_likelihood(tree, model=model, progressbar=False).log_likelihood["cases"]
    h, s, e = (tree.posterior[f"P({name})"].values[0, -1] for name in "HSE")
    by_row = [h @ e[:, 0], 0.5, h[0] * e[0, 0], s[1, 1] * e[1, 1], h @ (s[:, 0] * e[:, 1])]
    assert found.dims == ("chain", "draw", "case")
    np.testing.assert_allclose(np.exp(found[0, -1]), np.repeat(by_row, data["w"]))
    new = pm.draw(model["cases"], 50, random_seed=1, **UNCOMPILED)
    assert ((new == -1) == (model.rvs_to_values[model["cases"]].data == -1)).all()
    assert (set(new[:, 0, 1]), set(new[:, 0, 2])) == ({1}, {0, 1})


@pytest.mark.parametrize(
    ("model", "data", "options"),
    [
        (HEALTH, COMPLETE.assign(w=0.5), {"weights": "w"}),
        (HEALTH, COMPLETE.assign(w=1e6), {"weights": "w"}),
        (HEALTH, WITH_GAPS, {"form": "plain"}),
        (HEALTH, COMPLETE.assign(w=2), {"weights": "w", "form": "plain"}),
        (dn.HMM(2), [list("abba")], {}),
    ],
)
def test_a_log_likelihood_that_would_not_be_by_case_and_complete_is_refused(model, data, options):
    model = dn.to_pymc(model, data, **options)
    with pytest.raises(dn.DirinetError, match="no log-likelihood by case"):
        pm.compute_log_likelihood(draws_of(model), model=model, progressbar=False, compile_kwargs=UNCOMPILED)


def test_a_sampler_s_graph_does_not_go_through_the_cases():
    model = dn.to_pymc(HEALTH, WITH_GAPS)
    density = model.logp_dlogp_function(ravel_inputs=True, initial_point=start(model), **UNCOMPILED)
    ops = {type(node.op) for node in density._pytensor_function.maker.fgraph.apply_nodes}
    assert (SummedOut in ops, ByCase in ops) == (True, False)


def test_the_cases_cannot_be_swapped_or_weighted_behind_the_likelihood_s_back():
    model = dn.to_pymc(HEALTH, COMPLETE)
    with pytest.raises(dn.DirinetError, match="of its own cases"):
        pm.observe(model, {"cases": np.zeros((5, 3), "int16")}).logp()
    (by_case,), point = model.logp([model["cases"]], sum=False), start(model)

    def gradient(total):
        return model.compile_fn(pt.grad(total, model.value_vars[0]), **UNCOMPILED)(point)

    np.testing.assert_allclose(gradient(by_case @ np.full(5, 2.0)), 2 * gradient(by_case.sum()))
    with pytest.raises(AssertionError, match="Only the sum"):
        gradient(by_case @ np.arange(5.0))


def test_candidates_start_where_the_cases_allow():
    def model(weights):
        return dn.to_pymc(
            HEALTH,
            COMPLETE,
            prior=dn.Prior(dn.Uniform(), {"H": dn.Candidates([[1, 0], [0.5, 0.5]], weights)}),
        )

    assert start(model([0.9, 0.1]))["candidate(H)"] == 1
    assert "P(S)" in pm.do(model([0.1, 0.9]), {"P(S)": np.full((2, 2), 0.5)}).named_vars


@forms
def test_pooled_rows_and_awkward_names(form):
    data = {"draw": [0, 1, 1], "a/b": [0, 1, 2], "chain": [0, 0, 0]}
    model = dn.to_pymc([("draw", "a/b"), ("draw", "chain")], data, prior=dn.Hierarchical(), form=form)
    assert {"P(draw)", "P(a∕b)", "P(chain)", "mean(a∕b)", "strength(a∕b)"} <= set(model.named_vars)
    assert np.isfinite(tables_and_density(model, ["draw"], 1)[1])


def test_refusals():
    with pytest.raises(dn.DirinetError, match="Unknown form 'plan'. Did you mean 'plain'"):
        dn.to_pymc(HEALTH, COMPLETE, form="plan")
    network = dn.Network([(f"V{i}", f"V{i + 1}") for i in range(40)], {f"V{i}": 2 for i in range(41)})
    data = {name: [1 if name == "V40" else None] for name in network.variables}
    with pytest.raises(dn.LimitError, match='Listing every way to fill the gaps.*form="compact"'):
        dn.to_pymc(network, data, form="plain")


@pytest.mark.parametrize(
    ("limes", "posterior", "prediction"),
    [
        (3, [0, 0.013158, 0.210526, 0.355263, 0.421053], 0.7960526),
        (10, [0, 0, 0.003499, 0.100872, 0.895628], 0.9730315),
    ],
)
def test_the_five_bags_are_sampled_in_proportion(limes, posterior, prediction):
    shares = np.linspace(0, 1, 5)
    bags = [dn.Network("S", states={"S": ["lime", "cherry"]}, tables={"S": [p, 1 - p]}) for p in shares]
    names = dn.Hypotheses(bags, [0.1, 0.2, 0.4, 0.2, 0.1]).update({"S": ["lime"] * limes}).sample(seed=1)
    chosen = np.array([names == f"h{i}" for i in range(1, 6)], float)
    assert worst_error(chosen, posterior) < LIMIT
    assert worst_error(np.tensordot(shares, chosen, 1)[None], prediction) < LIMIT

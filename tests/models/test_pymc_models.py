"""The plain and compact models, and finite hypotheses. Densities are evaluated without compiling."""

import math

import numpy as np
import pymc as pm
import pytest
from scipy.stats import dirichlet

import dirinet as dn
from dirinet._inputs import prepare
from dirinet.core.posterior.fitted import Sampling
from dirinet.models.plain import sample_plain
from tests import oracle
from tests.examples import COMPLETE, FINITE, HEALTH, WITH_GAPS
from tests.models.helpers import LIMIT, exact, worst_error, worst_moment_error

forms = pytest.mark.parametrize("form", ["plain", "compact"])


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

    assert excess(1) == pytest.approx(0 if form == "plain" else excess(2), abs=1e-8)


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
    assert [v.name for v in model.basic_RVs] == [
        "rows_of_2",
        "rows_of_3",
        "counts(rows_of_2)",
        "counts(rows_of_3)",
    ]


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


@pytest.mark.slow
@pytest.mark.parametrize(
    ("data", "prior"),
    [
        (COMPLETE, None),
        (COMPLETE, FINITE),
        (WITH_GAPS, dn.Prior(dn.Uniform(), {"H": dn.Candidates([[1, 0], [0.5, 0.5]])})),
    ],
)
def test_the_plain_model_samples_the_exact_posterior(data, prior):
    model, problem, _, _, cases = prepare(HEALTH, data, prior)
    draws = sample_plain(model, problem.prior, cases, Sampling(), np.random.default_rng(0))
    assert worst_moment_error(draws, exact(problem)) < LIMIT


@pytest.mark.slow
def test_the_compact_model_samples_the_exact_posterior():
    tree = pm.sample(
        model=dn.to_pymc(HEALTH, WITH_GAPS), nuts_sampler="nutpie", chains=4, random_seed=1, quiet=True
    )
    first = tree.posterior["P(S)"].sel({"states(S)": "T"}).transpose("states(H)", ...).to_numpy()
    assert worst_error(first, [0.319642857, 0.424107143]) < LIMIT

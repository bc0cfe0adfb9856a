"""Kinds of node that only the tests define go through every call, and give the right numbers."""

import numpy as np
import pymc as pm
import pytest
from scipy import optimize, stats

import dirinet as dn
from dirinet.core.nodes.kinds import KINDS
from tests.api.test_every_call import CALLS, REFUSED, SAMPLING_AGAIN, YES_NO, study_of
from tests.comparison.sampled import LIMIT, by_quadrature, coefficients_of, distance_in_moments
from tests.core.nodes.toys import PRIOR_SD, CLogLog, Waiting

pytestmark = pytest.mark.filterwarnings("ignore::dirinet.DirinetWarning")

TOYS = {"cloglog": (CLogLog(), YES_NO, [-1.2, 1.2, 0.4]), "waiting": (Waiting(), None, [0.5, 1.2, 0.4])}
SLOW = SAMPLING_AGAIN - {"compare"}
REFUSED_LIKE = {"cloglog": "logistic", "waiting": "gaussian"}


@pytest.fixture(scope="module", params=TOYS)
def toy(request, tmp_path_factory):
    """It is registered only while its tests run."""
    node, states, values = TOYS[request.param]
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(KINDS, node.tag, type(node))
        study = study_of(node, states, values)
        study.kind = node.tag
        study.folder = tmp_path_factory.mktemp(node.tag)
        yield study


def log_likelihood(kind, coefficients, data):
    """Of Y given A and B, which are fair coins. A gap in A is summed out."""
    intercept, of_a, of_b = (np.asarray(one)[..., None] for one in coefficients)
    total = 0
    for a, state in enumerate(YES_NO):
        eta = intercept + of_a * a + of_b * (data.B == "yes").to_numpy()
        if kind == "waiting":
            density = stats.expon.pdf(data.Y.to_numpy(), scale=np.exp(eta))
        else:
            density = np.where(data.Y == "yes", stats.gumbel_l.cdf(eta), stats.gumbel_l.sf(eta))
        total = total + density * np.where(data.A.isna(), 0.5, data.A.eq(state))
    return np.log(total).sum(axis=-1)


def with_gaps(data):
    return data.assign(A=data.A.mask(data.index % 4 == 0))


@pytest.mark.parametrize(
    "call", [pytest.param(call, marks=[pytest.mark.slow] * (call in SLOW)) for call in CALLS]
)
def test_it_works_or_is_refused_as_a_built_in_kind_is(toy, call):
    if REFUSED_LIKE[toy.kind] in REFUSED.get(call, ()):
        with pytest.raises(dn.DirinetError, match="Y"):
            CALLS[call](toy)
    else:
        assert CALLS[call](toy)


def test_the_likelihood_sums_over_gaps(toy):
    data = with_gaps(toy.data)
    of_parents = np.log(0.5) * (data.A.count() + data.B.count())
    exact = log_likelihood(toy.kind, TOYS[toy.kind][2], data) + of_parents
    assert dn.log_likelihood(toy.known, data) == pytest.approx(exact, rel=1e-12)


def test_the_estimate_is_the_top_of_the_likelihood(toy):
    truth = TOYS[toy.kind][2]
    top = optimize.minimize(lambda at: -log_likelihood(toy.kind, at, toy.data), truth, jac="3-point")
    found = dn.estimate(toy.model, toy.data).network.coefficients("Y")
    assert np.ravel(found) == pytest.approx(top.x, abs=1e-5)


def test_the_posterior_with_gaps_is_that_of_quadrature(toy):
    """The prior is on the mean of the four cells' predictors, and on the two differences."""
    data = with_gaps(toy.data.head(100))
    prior = dn.Prior(dn.Uniform(), {"A": dn.Fixed([0.5, 0.5])})
    post = dn.fit(toy.model, data, prior=prior, draws=4000, chains=2, seed=1)
    grid = np.meshgrid(*(at + np.linspace(-2.5, 2.5, 31) for at in TOYS[toy.kind][2]))
    intercept, of_a, of_b = grid
    log_prior = stats.norm.logpdf([intercept + (of_a + of_b) / 2, of_a, of_b], scale=PRIOR_SD).sum(axis=0)
    with np.errstate(divide="ignore"):
        exact = by_quadrature(log_prior + log_likelihood(toy.kind, grid, data), grid)
    assert distance_in_moments(coefficients_of(post, "Y"), *exact) < LIMIT


def test_the_stated_model_has_the_same_likelihood(toy):
    truth = np.array(TOYS[toy.kind][2])
    stated = pm.do(dn.to_pymc(toy.model, toy.data, form="plain"), {"coefficients(Y)": truth})
    (of_y,) = (rv for rv in stated.observed_RVs if rv.name == "cases(Y)")
    found = pm.logp(of_y, stated.rvs_to_values[of_y]).sum().eval(mode="FAST_COMPILE")
    assert found == pytest.approx(log_likelihood(toy.kind, truth, toy.data))


def test_a_missing_arc_is_found(toy):
    without_a = dn.Network("A, B -> Y", toy.model.declared_states, nodes=toy.model.nodes)
    post = dn.fit(without_a, toy.data, draws=250, chains=2, seed=1)
    assert {"A", "Y"} in map(set, post.check_fit(replicates=100, seed=1).missing_arcs)


def test_a_check_that_does_not_apply_says_so(toy):
    check = toy.post.check_fit(replicates=100, seed=1)
    skipped = " ".join(note for note in check.notes if " of Y " in note)
    is_bare = toy.kind == "waiting"
    assert check.fits
    assert set(check.assumptions.check) == ({"coefficients"} if is_bare else {"coefficients", "terms"})
    assert ("not checked for missing terms" in skipped) == is_bare
    assert ("around its mean was not checked" in skipped) == is_bare


def test_a_missing_term_is_named_if_the_kind_takes_terms(toy):
    """Y is as it would be if A acted the other way where B is "yes"."""
    crossed = toy.data.assign(A=np.where(toy.data.A == toy.data.B, "no", "yes"))
    post = dn.fit(toy.model, crossed, draws=250, chains=2, seed=1)
    found = post.check_fit(replicates=100, seed=1).missing_terms
    assert found == ([("Y", "A:B")] if toy.kind == "cloglog" else [])


def test_it_is_a_covariate_beside_one_that_depends_on_it(toy):
    data = toy.data.assign(
        X=toy.known.simulate(300, seed=2).A, Z=toy.data.A.eq("yes") + toy.data.index % 7 / 7
    )
    nodes = {"Y": toy.model.nodes["Y"], "X": dn.Logistic()}
    model = dn.Network("Y -> X, Z -> X", numeric=["Z"], nodes=nodes, covariates=["Y", "Z"])
    post = dn.fit(model, data[["X", "Y", "Z"]], draws=250, chains=2, seed=1)
    assert post.model.links == {"Z": ("Y",)}
    assert np.isfinite(dn.estimate(model, data[["X", "Y", "Z"]]).log_likelihood)


def test_the_report_has_its_meaning_and_its_checks(toy):
    toy.post.report(toy.folder / "whole.html", sensitivity=False)
    page = (toy.folder / "whole.html").read_text()
    assert toy.model.nodes["Y"].meaning in page
    assert ("around its mean was not checked" in page) == (toy.kind == "waiting")


def test_a_kind_that_is_not_registered_is_refused():
    class Stranger(Waiting):
        tag = "stranger"

    with pytest.raises(dn.DirinetError, match=r"must be one of Gaussian\(\), .*not Stranger\(\)"):
        dn.Network("A -> Y", nodes={"Y": Stranger()})

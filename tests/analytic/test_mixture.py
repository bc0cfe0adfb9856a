import math

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

import dirinet as dn
from tests import oracle
from tests.examples import BAGS, HEALTH, SWEETS, WITH_GAPS, rows

pytestmark = pytest.mark.filterwarnings("ignore:.*rests on rows with no data")


@settings(max_examples=45)
@given(
    st.integers(0, 2**32),
    st.sampled_from([("dirichlet",), ("finite", "fixed"), ("dirichlet", "fixed", "finite")]),
)
def test_the_posterior_equals_a_sum_over_all_completions(seed, kinds):
    rng = np.random.default_rng(seed)
    net = oracle.random_net(rng, n=3, density=0.7)
    cases, priors = net.draw_cases(3, rng, gaps=0.3), oracle.random_priors(net, rng, kinds)
    cases += cases[:1]
    assume(math.prod(len(list(net.worlds(case))) for case in cases) <= 150)
    posterior = dn.fit(
        net.network(), net.frame(cases), prior=oracle.as_prior(net, priors), method="exact", draws=5
    )
    total = oracle.evidence(net, priors, cases)
    assert posterior.log_marginal_likelihood().value == pytest.approx(math.log(total), abs=1e-11)
    means = np.array([oracle.evidence(net, priors, cases, [cell]) / total for cell in net.all_cells()])
    squares = np.array([oracle.evidence(net, priors, cases, [cell] * 2) / total for cell in net.all_cells()])
    assert posterior._solution.mean == pytest.approx(means, abs=1e-12)
    assert posterior._solution.variance == pytest.approx(squares - means**2, abs=1e-12)
    ratio = oracle.evidence(net, priors, [*cases, {"V0": 0, "V2": 1}]) / oracle.evidence(
        net, priors, [*cases, {"V2": 1}]
    )
    assert posterior.query({"V0": "s0"}, {"V2": "s1"}).predictive == pytest.approx(ratio, abs=1e-12)
    assert posterior.predict(net.frame([{"V2": 1}]), "V0").iloc[0, 0] == pytest.approx(ratio, abs=1e-12)


def test_marginals_density_and_draws_equal_quadrature():
    """One unknown, θ = P(Z=1), behind a noisy reading X. Heavy weights use the multinomial theorem."""
    model = dn.Network("Z -> X", {"Z": 2, "X": 2}, hidden=["Z"])
    prior = dn.Prior(
        overrides={
            "X | Z=1": dn.Fixed([0.8, 0.2]),
            "X | Z=2": dn.Fixed([0.3, 0.7]),
            "Z": dn.Dirichlet([2, 1]),
        }
    )
    posterior = dn.fit(model, {"X": [1, 2], "n": [70, 50]}, weights="n", prior=prior, seed=1, draws=5000)

    def joint(t):
        return 2 * t * (0.3 + 0.5 * t) ** 70 * (0.7 - 0.5 * t) ** 50

    def mass(end):
        return integrate.quad(joint, 0, end, epsabs=0, epsrel=1e-11)[0]

    assert posterior.log_marginal_likelihood().value == pytest.approx(math.log(mass(1)), abs=1e-9)
    lower, upper = posterior.table("Z", prob=0.9).iloc[0][["lower", "upper"]]
    assert [mass(lower) / mass(1), mass(upper) / mass(1)] == pytest.approx([0.05, 0.95], abs=1e-9)
    at = posterior.mean_network()
    assert posterior.log_density(at) == pytest.approx(math.log(joint(at.tables["Z"][0]) / mass(1)), abs=1e-9)
    grid = np.linspace(0, 1, 400)
    levels, draws = [mass(t) / mass(1) for t in grid], posterior.query({"Z": 1}).draws
    assert stats.kstest(np.interp(draws, grid, levels), "uniform").pvalue > 0.001
    assert stats.kstest(np.interp(draws + 0.01, grid, levels), "uniform").pvalue < 0.001


def test_gaps_with_nothing_below_them_need_no_mixture():
    posterior = dn.fit("A", rows("0 2 0 1 ? ?", "A"))
    assert posterior.exponents("A").tolist() == [3, 2, 2]
    assert [block.method for block in posterior.plan] == ["dirichlet"]
    assert "missing at random" in repr(posterior)


def test_one_column_with_gaps_ties_only_its_neighbours():
    data = rows("0000 0101 1011 1110 ?011 ?100", "ABCD")
    plan = dn.fit("A -> B -> C -> D", data).plan
    assert [(block.method, block.variables) for block in plan] == [
        ("dirichlet", ("C", "D")),
        ("mixture", ("A", "B")),
    ]


def test_candidates_alone_make_a_finite_table_for_any_number_of_cases():
    prior = dn.Prior(overrides=dict.fromkeys("HSE", dn.Candidates([[0.2, 0.8], [0.7, 0.3]])))
    posterior = dn.fit(HEALTH, WITH_GAPS.assign(n=1e6 + 0.5), weights="n", prior=prior, method="exact")
    assert [block.method for block in posterior.plan] == ["finite table"]
    assert posterior.candidates("H")["posterior"].tolist() == pytest.approx([0, 1])


def test_what_has_no_affordable_exact_form_is_refused():
    with pytest.raises(dn.LimitError, match='more terms than the limit of 500,000.*method="auto"'):
        dn.fit(BAGS, SWEETS, weights="Freq", method="exact")
    with dn.limits(mixture_terms=3), pytest.raises(dn.LimitError, match="limit of 3"):
        dn.fit(HEALTH, WITH_GAPS, method="exact")
    with pytest.raises(dn.LimitError, match="needs whole weights"):
        dn.fit(HEALTH, WITH_GAPS.assign(n=0.5), weights="n", method="exact")


def test_candidates_that_cannot_explain_all_the_cases():
    either = dn.Candidates([[1, 0], [0, 1]])
    with pytest.raises(dn.DirinetError, match="Every candidate for 'A' gives probability 0"):
        dn.fit("A", rows("0 1", "A"), prior=dn.Prior(overrides={"A": either}))
    copying = dn.Prior(overrides={"A": either, "B | A=0": dn.Fixed([1, 0]), "B | A=1": dn.Fixed([0, 1])})
    with pytest.raises(dn.DirinetError, match="No choice among the candidates for 'A'"):
        dn.fit(dn.Network("A -> B", {"A": [0, 1]}), rows("?0 ?1", "AB"), prior=copying)


def test_the_quick_approximations_say_what_they_are():
    data = WITH_GAPS.assign(n=[3, 40, 3, 40, 2])
    posterior = dn.fit(HEALTH, data, weights="n")
    exact, bound = (
        posterior.log_marginal_likelihood(),
        posterior.log_marginal_likelihood(method="cheeseman-stutz"),
    )
    assert exact.value - 1 < bound.value < exact.value
    assert "approximation" in bound.method
    assert math.isnan(bound.error)
    bic = posterior.log_marginal_likelihood(method="bic")
    assert bic.value == pytest.approx(-dn.estimate(HEALTH, data, weights="n", seed=0).bic / 2)
    complete = dn.fit(HEALTH, data.iloc[[1, 3]], weights="n")
    assert complete.log_marginal_likelihood(method="cheeseman-stutz").value == pytest.approx(
        complete.log_marginal_likelihood().value
    )

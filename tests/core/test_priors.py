import numpy as np
import pytest
from scipy import stats

import dirinet as dn
from tests import oracle
from tests.examples import COMPLETE, HEALTH, rows

NONE = rows("", "HSE")
KNOWN = HEALTH.replace(tables={"H": [0.2, 0.8], "S": [[0.1, 0.9], [0.4, 0.6]], "E": [[1, 0], [0.5, 0.5]]})


def exponents(prior, name, model=HEALTH):
    return dn.fit(model, {variable: [] for variable in model.variables}, prior=prior).exponents(name).tolist()


@pytest.mark.parametrize(
    ("prior", "expected"),
    [
        (None, [1, 1, 1, 1]),
        (dn.Jeffreys(), [0.5] * 4),
        (dn.BDeu(10), [2.5] * 4),
        (dn.Dirichlet(3), [3] * 4),
        (dn.BDe(KNOWN, 10), [0.2, 1.8, 3.2, 4.8]),
        (dn.Expert(KNOWN, 10), [1, 9, 4, 6]),
        (
            dn.Prior(dn.BDeu(4), {"s | h=t": dn.Dirichlet({"F": 7, "T": 5}), "S": dn.Dirichlet(2)}),
            [5, 7, 2, 2],
        ),
    ],
)
def test_exponents(prior, expected):
    assert exponents(prior, "S") == pytest.approx(expected)


def test_a_prior_network_is_matched_by_name():
    """Parents (B, A) in the prior and (A, B) in the model, with the states of C the other way round."""
    table = {("0", "0"): [0.9, 0.1], ("0", "1"): [0.8, 0.2], ("1", "0"): [0.3, 0.7], ("1", "1"): [0.1, 0.9]}
    expert = dn.Network(
        "[C|B:A]", dict.fromkeys("ABC", (0, 1)), tables={"A": [0.5, 0.5], "B": [0.5, 0.5], "C": table}
    )
    for model in (expert, "A -> C, B -> C", dn.Network("A -> C, B -> C", {"C": [1, 0]})):
        posterior = dn.fit(model, rows("000", "ABC"), prior=dn.Expert(expert, 10))
        assert posterior.mean_network().probability({"C": 0}, {"A": 1, "B": 0}) == pytest.approx(0.8)


def test_bde_with_other_arcs_takes_the_joint_distribution():
    net = oracle.random_net(np.random.default_rng(0), density=1)
    expected = [
        7 * net.probability({"V3": [u], "V0": [x]})
        for u in range(net.sizes["V3"])
        for x in range(net.sizes["V0"])
    ]
    assert exponents(dn.BDe(net.network(), 7), "V0", dn.Network("V3 -> V0")) == pytest.approx(expected)


def test_bde_fixes_a_row_that_its_network_never_reaches():
    posterior = dn.fit(HEALTH, NONE, prior=dn.BDe(KNOWN.replace(tables={**KNOWN.tables, "H": [0, 1]}), 10))
    assert posterior.table("S").loc["T"][["mean", "sd"]].to_numpy().tolist() == [[0.1, 0], [0.9, 0]]


def test_a_structural_zero_stays_zero():
    posterior = dn.fit(
        dn.Network("A", {"A": list("xyz")}),
        rows("x x z", "A"),
        prior=dn.Prior(overrides={"A": dn.Dirichlet([1, 0, 1])}),
    )
    assert posterior.table("A").loc["y"].tolist() == [0] * 5
    assert posterior.table("A")["mean"].tolist() == pytest.approx([0.6, 0, 0.4])
    assert not posterior.query({"A": "y"}).draws.any()


def test_stored_strengths_are_the_prior_and_bare_tables_get_a_notice():
    assert exponents(None, "S", KNOWN.replace(strengths={"H": 1, "E": 1, "S": [10, 20]})) == pytest.approx(
        [1, 9, 8, 12]
    )
    with pytest.warns(dn.DirinetWarning, match="tables are not used.*--prior expert:10"):
        assert exponents(None, "S", KNOWN) == [1] * 4


def test_the_mean_network_carries_the_posterior_on():
    first = dn.fit(HEALTH, COMPLETE, prior=dn.BDeu(3))
    assert exponents(None, "S", first.mean_network()) == pytest.approx(first.exponents("S").tolist())


def test_a_model_s_own_priors_come_first():
    assert exponents(dn.BDeu(8), "S", HEALTH.replace(priors={"S | H=F": dn.Dirichlet([1, 3])})) == [
        2,
        2,
        1,
        3,
    ]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: dn.BDeu(0), "ess must be a finite number above 0"),
        (lambda: dn.Expert(HEALTH, 1), "needs a Network that has tables"),
        (lambda: "bdeu", "A prior for a whole network is"),
        (lambda: dn.Dirichlet([0, 0]), "must not all be 0"),
        (lambda: dn.Dirichlet(1e200), "too extreme"),
        (lambda: dn.Prior(overrides={"SS": dn.Dirichlet(1)}), "Did you mean 'S'"),
        (lambda: dn.Prior(overrides={"S | E=T": dn.Dirichlet(1)}), "'E' is not a parent of 'S'"),
        (lambda: dn.Prior(overrides={"S": dn.Dirichlet([1, 2, 3])}), "'S' has 2 states"),
        (
            lambda: dn.Expert(dn.Network("H", {"H": list("TFX")}, tables={"H": [0.2, 0.3, 0.5]}), 1),
            "They must be the same",
        ),
    ],
)
def test_bad_priors(make, message):
    with pytest.raises(dn.DirinetError, match=message):
        dn.fit(HEALTH, COMPLETE, prior=make())


def test_draws_follow_their_marginals_even_below_underflow():
    """With exponents of 0.001 half of the draws are below 1e-300, where P(θ < x) is x^a / (a B(a, b))."""
    from scipy.special import betaln

    model = dn.Network("A, B", {"A": 3, "B": 3})
    prior = dn.Prior(dn.Dirichlet(0.001), {"B": dn.Dirichlet([0.3, 2, 40])})
    log_theta = dn.fit(model, rows("13 " * 5, "AB"), prior=prior, seed=1, draws=5000)._solution.log_theta()
    assert np.isfinite(log_theta).all()
    assert stats.kstest(np.exp(log_theta[3]), stats.beta(0.3, 47).cdf).pvalue > 0.001
    assert stats.kstest(np.exp(log_theta[3]), stats.beta(0.33, 47).cdf).pvalue < 0.001
    for level in (-100, -800, -3000):
        p = np.exp(0.001 * level - np.log(0.001) - betaln(0.001, 5.002))
        assert abs((log_theta[1] < level).mean() - p) < 4 * np.sqrt(p * (1 - p) / 20_000)

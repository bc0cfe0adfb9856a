"""The worked examples of Darwiche's chapter 18, through the closed form."""

from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

import dirinet as dn
from tests.examples import COMPLETE, FINITE, HEALTH, WITH_GAPS, first_states, rows
from tests.shared import shared


def test_maximum_likelihood():
    assert first_states(dn.estimate(HEALTH, COMPLETE).network) == pytest.approx([0.4, 0, 1 / 3, 1, 1 / 3])


def test_finite_priors():
    posterior = dn.fit(HEALTH, COMPLETE, prior=FINITE)
    weights = [p for name in "HSE" for p in posterior.candidates(name)["posterior"]]
    assert weights == pytest.approx([0.915617, 0.084383, 0.529412, 0.470588, 0.727273, 0.272727], abs=5e-7)
    assert first_states(posterior.mean_network()) == pytest.approx(
        [0.762657, 0.1, 0.367647, 0.8, 0.568182], abs=5e-7
    )
    for method in ("auto", "sequential"):
        assert posterior.log_marginal_likelihood(method=method).value == pytest.approx(
            -10.469197067, abs=1e-9
        )
    assert posterior.query({"S": "T", "E": "T"}).predictive == pytest.approx(
        Fraction(33215393, 300344000), abs=1e-14
    )
    assert posterior.table("H").loc["T", ["lower", "upper"]].tolist() == [0.75, 0.9]
    for likeliest in (posterior.mode_network(), dn.estimate(HEALTH, COMPLETE, prior=FINITE).network):
        assert first_states(likeliest) == [0.75, 0.1, 0.25, 0.8, 0.5]
        assert likeliest.probability({"S": "T", "E": "T"}) == pytest.approx(0.09125)
        assert np.exp(posterior.log_density(likeliest)) == pytest.approx(
            0.915617 * 0.529412 * 0.727273, abs=1e-6
        )


def test_a_dirichlet_row():
    prior = dn.Prior(overrides={"S | H=T": dn.Dirichlet([1, 9])})
    posterior = dn.fit(HEALTH, COMPLETE, prior=prior)
    assert posterior.exponents("S")["T"].tolist() == [1, 11]
    cell = posterior.table("S").loc["T", "T"]
    assert cell[["mean", "lower", "upper"]].tolist() == pytest.approx([1 / 12, 0.002299, 0.284914], abs=5e-7)
    assert cell["sd"] == pytest.approx(stats.beta(1, 11).std())
    assert dn.estimate(HEALTH, COMPLETE, method="map", prior=prior).network.tables["S"][0, 0] == 0


def test_exponents_set_the_mean_and_the_spread():
    def fitted(alpha):
        return dn.fit(
            dn.Network("A", {"A": len(alpha)}),
            {"A": []},
            prior=dn.Prior(overrides={"A": dn.Dirichlet(alpha)}),
        )

    weak, strong, three = fitted([7.5, 2.5]).table("A"), fitted([75, 25]).table("A"), fitted([10, 60, 30])
    assert weak["mean"].tolist() == strong["mean"].tolist() == [0.75, 0.25]
    assert [weak["sd"].iloc[0] ** 2, strong["sd"].iloc[0] ** 2] == pytest.approx([0.1875 / 11, 0.1875 / 101])
    assert three.table("A")["mean"].tolist() == pytest.approx([0.1, 0.6, 0.3])
    assert three.mode_network().tables["A"] == pytest.approx(np.array([9, 59, 29]) / 97)
    assert three.log_density(three.mean_network()) == pytest.approx(
        stats.dirichlet([10, 60, 30]).logpdf([0.1, 0.6, 0.3])
    )


@pytest.mark.parametrize(
    ("data", "log_evidence", "means", "joint", "in_means", "predictive", "mean"),
    [
        (
            COMPLETE,
            -11.261382439,
            [3 / 7, 1 / 4, 2 / 5, 3 / 4, 2 / 5],
            0.171785714,
            0.171785714,
            0.637393768,
            0.626,
        ),
        (
            WITH_GAPS,
            -8.845468661,
            [0.586734694, 0.319642857, 0.424107143, 0.743303571, 0.3125],
            0.190178571,
            0.194174770,
            0.794464377,
            0.777,
        ),
    ],
)
def test_the_uniform_prior(data, log_evidence, means, joint, in_means, predictive, mean):
    posterior = dn.fit(HEALTH, data, method="exact", draws=25_000, seed=1)
    assert posterior.log_marginal_likelihood() == (pytest.approx(log_evidence, abs=1e-9), 0, "exact")
    assert first_states(posterior.mean_network()) == pytest.approx(means, abs=1e-9)
    assert posterior.query({"S": "T", "E": "T"}).predictive == pytest.approx(joint, abs=1e-9)
    assert posterior.mean_network().probability({"S": "T", "E": "T"}) == pytest.approx(in_means, abs=1e-9)
    answer = posterior.query({"H": "T"}, {"S": "F", "E": "T"})
    assert (answer.predictive, answer.is_exact) == (pytest.approx(predictive, abs=1e-9), True)
    allowed = 0.001 + 4 * answer.sd / np.sqrt(len(answer.draws))  # the figure is itself good to 0.001
    assert abs(answer.mean - mean) < allowed < abs(answer.mean - predictive)


def test_map_is_refused_where_the_density_has_no_maximum():
    with pytest.raises(dn.DirinetError, match=r"no MAP estimate: in the row 'S \| H=T'.*posterior mean"):
        dn.estimate(HEALTH, COMPLETE, method="map", prior=dn.BDeu(1))


def test_ml_says_which_rows_are_undetermined():
    with pytest.warns(dn.DirinetWarning, match="undetermined in 2 rows"):
        assert dn.estimate(HEALTH, rows("TTF", "HSE")).undetermined == ("S | H=F", "E | H=F")


def test_the_three_estimates_meet_as_cases_grow():
    data, prior = COMPLETE.assign(n=1e7), dn.Dirichlet(3)
    ml, mode = (dn.estimate(HEALTH, data, method=m, prior=prior, weights="n").network for m in ("ml", "map"))
    mean = dn.fit(HEALTH, data, prior=prior, weights="n").mean_network()
    assert first_states(mode) == pytest.approx(first_states(ml), abs=1e-6)
    assert first_states(mean) == pytest.approx(first_states(ml), abs=1e-6)


# From R's bnlearn 4.8.3: the log-likelihood, then log P(D) under BDeu(1), BDeu(10) and the uniform prior.
REFERENCE = {
    "lizards": ("[Species][Diameter|Species][Height|Species]", -802.2129, -818.8732, -812.8970, -814.9817),
    "coronary": (
        "[Smoking][P. Work|Smoking][Pressure|Smoking][M. Work|Smoking:P. Work:Pressure]"
        "[Proteins|Smoking:M. Work][Family|M. Work]",
        *(-6649.5892, -6730.7394, -6704.9130, -6706.3058),
    ),
    "titanic": ("[Class][Sex][Age][Survived|Class:Sex:Age]", -5437.3676, -5507.9605, -5494.6146, -5488.3120),
    "sachs_discrete": (
        "[pkc][plc][pip3|plc][pip2|plc:pip3][pka|pkc][raf|pka:pkc][jnk|pka:pkc][p38|pka:pkc]"
        "[mek|pka:pkc:raf][erk|mek:pka][akt|erk:pka]",
        *(-38723.1004, -39323.8896, -39183.5199, -39263.3455),
    ),
}


@pytest.mark.filterwarnings("ignore:The estimate is undetermined")
@pytest.mark.parametrize("name", REFERENCE)
def test_likelihoods_match_bnlearn(name):
    (model, *expected), path = REFERENCE[name], shared(f"tables/{name}.csv")
    best, posteriors = (
        dn.estimate(model, path),
        [dn.fit(model, path, prior=p) for p in (dn.BDeu(1), dn.BDeu(10), dn.Uniform())],
    )
    ours = [best.log_likelihood, *(posterior.log_marginal_likelihood().value for posterior in posteriors)]
    assert ours == pytest.approx(expected, abs=5e-5)
    assert dn.log_likelihood(best, path) == pytest.approx(expected[0], abs=5e-5)
    assert posteriors[0].log_marginal_likelihood(method="sequential").value == pytest.approx(
        expected[1], abs=5e-5
    )


def test_the_demo_s_counts_are_the_titanic_s():
    from dirinet._examples import TITANIC, titanic_counts

    ours = dn.fit(TITANIC, titanic_counts(), weights="Freq", seed=1).table("Survived")
    assert ours.equals(dn.fit(TITANIC, shared("tables/titanic.csv"), seed=1).table("Survived"))

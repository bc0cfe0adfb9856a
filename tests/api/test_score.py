import math

import numpy as np
import pandas as pd
import pytest

import dirinet as dn
from tests.shared import shared

GRAPHS = {
    "lizards": "[Species][Diameter|Species][Height|Species]",
    "coronary": "[Smoking][P. Work|Smoking][Pressure|Smoking][M. Work|Smoking:P. Work:Pressure]"
    "[Proteins|Smoking:M. Work][Family|M. Work]",
    "titanic": "[Class][Sex][Age][Survived|Class:Sex:Age]",
    "sachs_discrete": "[pkc][plc][pip3|plc][pip2|plc:pip3][pka|pkc][raf|pka:pkc][jnk|pka:pkc][p38|pka:pkc]"
    "[mek|pka:pkc:raf][erk|mek:pka][akt|erk:pka]",
}
# From R bnlearn 4.8.3: log-likelihood, BIC, BDeu(1), BDeu(10), K2, BDs(1).
BNLEARN = {
    "lizards": (-802.2129, -817.2472, -818.8732, -812.8970, -814.9817, -818.8732),
    "coronary": (-6649.5892, -6721.0108, -6730.7394, -6704.9130, -6706.3058, -6730.7394),
    "titanic": (-5437.3676, -5518.1826, -5507.9605, -5494.6146, -5488.3120, -5506.7468),
    "sachs_discrete": (-38723.1004, -39487.9802, -39323.8896, -39183.5199, -39263.3455, -39320.8211),
}
HEALTH = pd.DataFrame(map(list, ["?FT", "TFT", "T?T", "FFF", "?TF"]), columns=list("HSE"))


@pytest.mark.parametrize("name", GRAPHS)
def test_scores_equal_bnlearns(name):
    options = [("loglik", 1), ("bic", 1), ("bdeu", 1), ("bdeu", 10), ("k2", 1), ("bds", 1)]
    scores = [dn.score(GRAPHS[name], shared(f"tables/{name}.csv"), score=s, ess=ess) for s, ess in options]
    assert scores == pytest.approx(BNLEARN[name], abs=6e-5)


def test_priors_and_weights_give_the_same_scores():
    def score(score):
        return dn.score(GRAPHS["titanic"], shared("tables/titanic_counts.csv"), weights="Freq", score=score)

    assert score(dn.BDeu(10)) == pytest.approx(-5494.6146, abs=6e-5)
    assert score(dn.Uniform()) == pytest.approx(-5488.3120, abs=6e-5)
    assert score(dn.Prior(dn.Uniform(), {"Sex": dn.Dirichlet(1)})) == pytest.approx(-5488.3120, abs=6e-5)
    assert score("AIC") == pytest.approx(-5437.3676 - 21, abs=6e-5)


def test_bic_is_on_the_scale_of_a_log_likelihood():
    data = pd.DataFrame({"A": list("xxxy")})
    assert dn.score("A", data, score="loglik") == pytest.approx(-2.2493, abs=5e-5)
    assert dn.score("A", data, score="bic") == pytest.approx(-2.9425, abs=5e-5)


def test_forty_binary_parents_still_score():
    data = pd.DataFrame(np.random.default_rng(0).integers(2, size=(50, 41))).add_prefix("v")
    star = [(f"v{i}", "v0") for i in range(1, 41)]
    roots = dn.score(list(data.columns[1:]), data, score="bdeu")
    assert dn.score(star, data, score="bdeu") == pytest.approx(roots + 50 * math.log(1 / 2))


def test_bde_scores_equivalent_graphs_alike_whatever_the_prior_networks_arcs():
    tables = {"A": [0.3, 0.7], "B": [[0.1, 0.2, 0.7], [0.5, 0.4, 0.1]], "C": [[0.9, 0.1], [0.2, 0.8]]}
    prior = dn.Network("A -> B, A -> C", {"A": 2, "B": 3, "C": 2}, tables=tables)
    data = prior.simulate(40, seed=0)
    chain, fork, collider = (
        dn.score(graph, data, score=dn.BDe(prior, 8))
        for graph in ("A -> B -> C", "B -> A, B -> C", "A -> B, C -> B")
    )
    assert chain == pytest.approx(fork, abs=1e-9)
    assert abs(chain - collider) > 0.01


@pytest.mark.filterwarnings("error")
def test_a_few_gaps_are_summed_out_exactly():
    assert dn.score("H -> S, H -> E", HEALTH, score="k2") == pytest.approx(-8.845468661, abs=1e-9)


def test_the_likelihood_with_gaps_is_ems_maximum():
    data = [list(case) for case in ("ax", "ax", "ay", "by", "?x")]
    grid = np.linspace(0.001, 0.999, 150)
    a, x_a, x_b = np.meshgrid(grid, grid, [0, *grid], sparse=True)
    likelihood = (a * x_a) ** 2 * a * (1 - x_a) * (1 - a) * (1 - x_b) * (a * x_a + (1 - a) * x_b)
    score = dn.score("A -> B", pd.DataFrame(data, columns=["A", "B"]), score="bic")
    assert score == pytest.approx(np.log(likelihood.max()) - 1.5 * math.log(5), abs=1e-3)


def test_an_approximate_score_says_so_and_is_a_close_lower_bound(monkeypatch):
    monkeypatch.setattr("dirinet.learning.structure.network_scores._MOST_TERMS", 1)
    with pytest.warns(dn.DirinetWarning, match=r"K2 score is approximate \(Cheeseman–Stutz\)"):
        score = dn.score("H -> S, H -> E", HEALTH, score="k2")
    assert -8.845468661 - 0.5 < score < -8.845468661


def test_no_cases_score_zero():
    network = dn.Network("A -> B", {"A": 2, "B": 3})
    for name in ("bdeu", "bds", "bic"):
        assert dn.score(network, pd.DataFrame({"A": [], "B": []}), score=name) == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"score": "bdue"}, "Unknown score 'bdue'. Did you mean 'bdeu'"),
        ({"score": "bde"}, "needs a prior network"),
        ({"score": dn.Hierarchical()}, "no score in closed form"),
        ({"ess": 0}, "ess must be a finite number above 0"),
    ],
)
def test_bad_scores_are_refused(options, message):
    with pytest.raises(dn.DirinetError, match=message):
        dn.score("H -> S", HEALTH, **options)


def test_an_ess_that_plays_no_part_gets_a_notice():
    with pytest.warns(dn.DirinetWarning, match="ess=10 is not used"):
        dn.score("E", HEALTH, score="bic", ess=10)

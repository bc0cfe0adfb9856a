import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import dirinet as dn
from tests.examples import COMPLETE, FINITE, HEALTH, WITH_GAPS, rows
from tests.shared import shared

pytestmark = pytest.mark.filterwarnings("ignore::dirinet.DirinetWarning")


def coin(heads, tails, **options):
    counts = pd.DataFrame({"A": ["h", "t"], "n": [heads, tails]})
    return dn.fit(dn.Network("A", {"A": ["h", "t"]}), counts, weights="n", seed=1, **options).query("A=h")


def test_each_line_is_the_beta_posterior_of_its_prior():
    table = coin(7, 2, draws=5000).sensitivity(prob=0.8, seed=1).table
    even = {"Uniform, as fitted": 1, "Jeffreys": 0.5, "BDeu(10)": 5, "twice as strong": 2}
    exponents = {name: (a, a) for name, a in even.items()} | {"centred on base rates": (1.5, 0.5)}
    assert list(table.index) == list(exponents)  # BDeu(1) and half of Uniform are Jeffreys here
    grid = np.linspace(0, 1, 1001)
    for name, (a, b) in exponents.items():
        beta, line = stats.beta(7 + a, 2 + b), table.loc[name]
        assert line["predictive"] == pytest.approx(beta.mean())
        assert beta.cdf(line[["lower", "median", "upper"]]) == pytest.approx(
            [0.1, 0.5, 0.9], abs=4 * 0.5 / 20_000**0.5
        )
        exact = np.abs(beta.cdf(grid) - stats.beta(8, 3).cdf(grid)).max()
        assert line["distance"] == pytest.approx(
            exact, abs=2.2 * (2 / 20_000) ** 0.5
        )  # Kolmogorov's 99.99% point


@pytest.mark.parametrize("data", [COMPLETE, WITH_GAPS], ids=["complete", "gaps"])
@pytest.mark.parametrize("question", ["S=T | H=F", "H=T | S=T, E=F", "E=T | do(H=T)"])
def test_refitting_only_the_rows_that_matter_equals_a_whole_fit(data, question):
    priors = {"a": dn.BDeu(3), "b": FINITE, "c": dn.Prior(dn.Jeffreys(), {"S": dn.Dirichlet([5, 1])})}
    table = dn.fit(HEALTH, data).query(question).sensitivity(priors=priors).table
    for name, prior in priors.items():
        assert table.loc[name, "predictive"] == pytest.approx(
            dn.fit(HEALTH, data, prior=prior).query(question).predictive
        )


def test_the_prior_decides_a_risk_ratio_on_few_cases_and_not_on_many():
    asia = dn.read_network(shared("networks/asia.bif"))

    def ratio(n):
        posterior = dn.fit(asia, asia.simulate(n, seed=0), prior=dn.BDeu(10), seed=1)
        return posterior.query("lung=yes | do(smoke=yes)") / posterior.query("lung=yes | do(smoke=no)")

    with pytest.warns(dn.DirinetWarning, match="The prior decides this answer.*base rates"):
        assert ratio(200).sensitivity(seed=1).verdict == "decisive"
    assert ratio(100_000).sensitivity(seed=1).verdict == "little"


def test_a_row_with_no_data_is_the_priors_although_no_median_moves():
    found = dn.fit(HEALTH, rows("TTT TFT", "HSE")).query("S=T | H=F").sensitivity(seed=1)
    assert found.verdict == "decisive"
    assert "100% of it rests on rows with no data" in str(found)


def test_a_standard_deviation_is_not_decisive_when_it_changes_nothing_of_size():
    answer = coin(5000, 5000)
    near, far = (
        answer.sensitivity(priors=[dn.Prior(dn.Uniform(), {"A": dn.Dirichlet([a, 1])})], seed=1)
        for a in (150, 600)
    )
    assert near.table["distance"].iloc[1] > 0.4
    assert (near.verdict, far.verdict) == ("some", "decisive")


def test_standard_priors_keep_what_is_fixed_or_impossible_and_level_the_candidates():
    prior = dn.Prior(
        dn.Uniform(),
        {
            "H": dn.Candidates([[0.2, 0.8], [0.6, 0.4]], [9, 1]),
            "S | H=T": dn.Dirichlet([0, 2]),
            "E": dn.Fixed([0.3, 0.7]),
        },
    )
    posterior = dn.fit(HEALTH, COMPLETE, prior=prior)
    assert (posterior.query("S=T | H=T").sensitivity().table["upper"] == 0).all()
    assert "No other prior was tried" in str(posterior.query("E=T | H=T").sensitivity())
    low, high = 0.2**2 * 0.8**3, 0.6**2 * 0.4**3
    expected = [(0.2 * odds * low + 0.6 * high) / (odds * low + high) for odds in (9, 1, 3, 81)]
    assert posterior.query("H=T").sensitivity().table["predictive"].tolist() == pytest.approx(expected)


def test_hidden_classes_keep_their_labels_under_priors_that_do_not_name_them():
    """The fitted prior calls the *smaller* class "1", where a symmetric prior would call it "2"."""
    model = dn.Network(
        "Z -> A, Z -> B, Z -> C", {"Z": 2, "A": ["0", "1"], "B": ["0", "1"], "C": ["0", "1"]}, ["Z"]
    )
    prior = dn.Prior(dn.Uniform(), {f"{item} | Z=1": dn.Dirichlet([1, 20]) for item in "ABC"})
    posterior = dn.fit(model, rows("000 " * 80 + "111 " * 20, "ABC"), prior=prior, seed=1)
    table = posterior.query("Z=1").sensitivity(priors=[dn.Uniform()], seed=1).table
    assert table["median"].tolist() == pytest.approx([0.21, 0.21], abs=0.02)


def test_a_sampled_posterior_is_refitted_to_the_exact_answers():
    posterior = dn.fit(HEALTH, WITH_GAPS, prior=dn.Hierarchical(), seed=1)
    found = posterior.query("S=T | H=T").sensitivity(priors=[dn.BDeu(4)], seed=1)
    exact = dn.fit(HEALTH, WITH_GAPS, prior=dn.BDeu(4)).query("S=T | H=T")
    assert not found.notes  # so there are at least 400 effective draws
    assert abs(found.table["predictive"].iloc[1] - exact.predictive) < 4 * exact.sd / 20


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"priors": dn.BDeu(1)}, "must be a list of priors"),
        ({"priors": []}, "must be a list of priors"),
        ({"priors": ["bdeu"]}, "A prior for a whole network is"),
        (
            {"priors": [dn.Prior(dn.Uniform(), {"A": dn.Fixed([1, 0])})]},
            "gives some of the cases probability 0",
        ),
        ({"prob": 95}, "between 0 and 1"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(dn.DirinetError, match=message):
        coin(3, 1).sensitivity(**options)


@pytest.mark.filterwarnings("error::RuntimeWarning", "error:.*(axis|xlim|layout)")
def test_it_plots_constant_infinite_and_huge_answers():
    answer = coin(5, 0, prior=dn.BDeu(0.002))
    for shown in (answer * 0, 1 / (1 - answer), answer * 1e200):
        assert shown.sensitivity(seed=1).plot()._repr_png_().startswith(b"\x89PNG")


def test_the_query_command_explains_and_tries_priors(run):
    dn.fit(HEALTH, COMPLETE, seed=1).save("p.nc")
    status, text, _ = run("query", "p.nc", "S=T", "--explain", "--sensitivity", "--seed", 1)
    assert status == 0
    assert all(words in text for words in ("S | H=F", "BDeu(10)"))
    result = json.loads(run("query", "p.nc", "H=T", "--explain", "--sensitivity", "--json")[1])
    assert result["explanation"]["rows"] == [{"row": "H", "variable": "H", "share": 1, "cases": 5}]
    assert result["sensitivity"]["priors"][0]["predictive"] == pytest.approx(3 / 7)

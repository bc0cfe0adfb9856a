import itertools
import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import dirinet as dn
from dirinet.cli.main import main
from tests.decision_oracle import best_value, joint, random_diagram, total_utility, under, wildcatter
from tests.shared import shared

pytestmark = pytest.mark.filterwarnings("ignore::dirinet.DirinetWarning")

COIN = ["heads", "tails"]
BET = {"Bet": dn.Decision(), "Win": dn.Utility([[1, 0], [0, 1]])}


def value_under(policy, network, chances=None):
    return (under(policy, network, chances) * total_utility(network)).sum()


def gamble(**more):
    """Take 0.5 for sure, or 1 on heads."""
    nodes = {"Take": dn.Decision(), "U": dn.Utility([[0.5, 0.5], [1, 0]])}
    return dn.Network("Take -> U, Coin -> U", {"Take": ["sure", "risk"], "Coin": COIN}, nodes=nodes, **more)


def unordered(network):
    structure = {"Result": ["Test", "Oil"], "Drill": ["Oil"]}
    return network.replace(
        structure=structure, tables={name: network.tables[name] for name in ("Oil", "Result")}
    )


# Known tables


def test_the_wildcatter():
    policy = wildcatter().policy()
    assert policy.expected_utility == pytest.approx(22.5)
    assert policy.options("Test")["utility"].to_dict() == pytest.approx({"yes": 22.5, "no": 20})
    rule = policy.rule("Drill")
    assert rule["choice"]["yes"].to_dict() == {"diffuse": "no", "open": "yes", "closed": "yes"}
    assert rule["probability"].tolist() == pytest.approx([0.41, 0.35, 0.24, 0])
    assert rule["margin"]["yes", "diffuse"] == pytest.approx(12.5 / 0.41)
    assert policy.value_of("Oil") == pytest.approx(55 - 22.5)
    assert wildcatter().policy("Test=no").value_of("Oil") == pytest.approx(35)
    assert wildcatter().policy({"Test": "yes", "Result": "closed"}).expected_utility == pytest.approx(77.5)
    assert policy.value_of_tables == 0


def test_the_files_of_netica_and_genie():
    testing = dn.read_network(shared("dialects/netica_cost_of_testing.dne")).policy()
    assert testing.options("Test")["utility"].to_dict() == pytest.approx({"Yes": 0.635, "No": 0.675})
    assert testing.rule("Instruction")["choice"].tolist() == ["Tier1", "Tier2", "Tier1"]
    assert testing.value_of("Skill1") == pytest.approx(0.175)
    pinball = dn.read_network(shared("dialects/genie_pinball_decision.xdsl")).policy()
    assert pinball.expected_utility == pytest.approx(276.25)
    assert pinball.rule("BusinessDecision")["choice"].item() == "Rentals"


@pytest.mark.parametrize("seed", range(30))
def test_against_enumeration(seed):
    network = random_diagram(seed, fewest_states=1 + seed % 2)
    first = network.variables[0]
    likelihoods = {}
    if seed % 3 and first not in network.decisions:
        weights = [1, 0.4, 0] if seed % 3 == 1 else network.tables[first] == network.tables[first].max()
        likelihoods = {first: np.array(weights[: len(network.states(first))], float)}
    given = {name: dict(zip(network.states(name), own, strict=True)) for name, own in likelihoods.items()}
    chances = joint(network, likelihoods)
    policy = network.policy(given)
    assert policy.expected_utility == pytest.approx(best_value(network, chances))
    assert policy.expected_utility == pytest.approx(value_under(policy, network, chances))
    followed = under(policy, network, chances)
    for row in (rule := policy.rule(network.decisions[-1])).reset_index().to_dict("records"):
        at = [
            network.states(v).index(row[v]) if v in rule.index.names else slice(None)
            for v in network.variables
        ]
        assert row["probability"] == pytest.approx(followed[tuple(at)].sum())
    for name in (name for name in network.variables if name not in network.decisions):
        if not network.parents(name):
            informed = best_value(network, chances, known_first=[name])
            assert policy.value_of(name) == pytest.approx(informed - policy.expected_utility, abs=1e-10)


@pytest.mark.parametrize("seed", range(10))
def test_against_pyagrum(seed):
    """In some diagrams of several decisions, pyAgrum 3.3.1 stops at a policy that enumeration beats."""
    gum = pytest.importorskip("pyagrum")
    network = random_diagram(seed, n=12)
    diagram = dn.to_pyagrum(network)
    peer = gum.ShaferShenoyLIMIDInference(diagram)
    peer.addNoForgettingAssumption(list(network.decisions))
    peer.makeInference()
    policy = network.policy()
    if policy.expected_utility != pytest.approx(peer.MEU()["mean"]):
        assert len(network.decisions) > 1
        assert value_under(policy, network) == pytest.approx(best_value(network))
        assert policy.expected_utility == pytest.approx(best_value(network))
        assert policy.expected_utility > peer.MEU()["mean"]


def test_a_huge_penalty_costs_no_precision():
    profit = dn.Utility([[-1e30, 50, 200], [0.001, 0.002, 0.003]])
    assert wildcatter().replace(nodes={"Profit": profit}).policy().expected_utility == pytest.approx(0.0017)


def test_a_regression_on_categories_is_its_table():
    network = dn.Network(
        "Sex -> Treat -> Cured -> U, Sex -> Cured, Treat -> Cost",
        {"Sex": 2, "Treat": 2, "Cured": ["no", "yes"]},
        tables={"Sex": [0.3, 0.7], "Cured": [-0.5, 1, 3]},
        nodes={
            "Treat": dn.Decision(),
            "Cured": dn.Logistic(),
            "U": dn.Utility([0, 10]),
            "Cost": dn.Utility([0, -1]),
        },
    )
    assert network.policy().expected_utility == pytest.approx(best_value(network.tabulated()))
    assert network.policy().rule("Treat")["choice"].tolist() == ["2", "1"]
    policy = dn.fit(network, network.simulate(2000, seed=1), draws=250, seed=1).policy()
    answer = policy.expected_utility
    assert abs(answer.predictive - network.policy().expected_utility) < 4 * answer.sd
    assert set(policy.tables().index) == {"Sex", "Cured"}


def test_a_policy_too_large_is_refused_before_any_work():
    """Each decision sees one sign, and remembers them all."""
    n = 40
    structure = {f"D{i}": [f"S{i}", *([f"D{i - 1}"] if i else [])] for i in range(n)}
    network = dn.Network(
        structure | {f"S{i}": ["X"] for i in range(n)} | {"U": ["X", f"D{n - 1}"]},
        dict.fromkeys(["X", *structure, *(f"S{i}" for i in range(n))], 2),
        tables={"X": [0.5, 0.5]} | {f"S{i}": [[0.6, 0.4], [0.4, 0.6]] for i in range(n)},
        nodes=dict.fromkeys(structure, dn.Decision()) | {"U": dn.Utility(np.eye(2))},
    )
    with pytest.raises(dn.LimitError, match="With 40 variables .* the rule of 'D39' needs 2,199,023,255,552"):
        network.policy()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda n: n.policy({"Result": "open"}), "'Result' follows from the decision 'Test'"),
        (lambda n: n.policy({"Test": "no", "Result": "open"}), "is impossible"),
        (lambda n: n.policy({"Test": ["no", "yes"]}), "'Test' is a decision. Give it one option"),
        (lambda n: n.policy("Test=no").rule("Test"), "'Test' is not an open decision"),
        (lambda n: n.policy().value_of("Result", before="Test"), "cannot be known before that is made"),
        (lambda n: n.policy().value_of("Drill"), "'Drill' is a decision"),
        (lambda n: n.policy().plot(), "no uncertain table"),
        (lambda n: unordered(n).policy(), "Add an arc"),
        (lambda n: dn.example("asia").policy(), "has no utility"),
        (lambda n: dn.fit(n), "no data, and no prior for 'Result', 'Oil'"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(dn.DirinetError, match=message):
        call(wildcatter())


# Uncertain tables


def test_a_gamble_has_the_closed_forms_of_its_beta():
    """Each check is within four Monte Carlo standard errors."""
    data = pd.DataFrame({"Coin": ["heads"] * 5 + ["tails"] * 3, "Take": ["sure"] * 7 + [None]})
    policy = dn.fit(gamble(), data, prior=dn.Uniform(), draws=5000, seed=1).policy()
    beta = stats.beta(6, 4)
    error = 4 / np.sqrt(20_000)
    regret = beta.expect(lambda p: max(0.5 - p, 0))
    rule = policy.rule("Take").iloc[0]
    assert (rule["choice"], policy.expected_utility.is_exact) == ("risk", True)
    assert policy.expected_utility.predictive == pytest.approx(0.6) == rule["utility"]
    assert beta.cdf(policy.expected_utility.interval()) == pytest.approx([0.025, 0.975], abs=0.16 * error)
    assert rule["chance_best"] == pytest.approx(beta.sf(0.5), abs=0.44 * error)
    for value in (rule["regret"], policy.value_of_tables, policy.tables()["worth"]["Coin"]):
        assert value == pytest.approx(regret, abs=0.06 * error)
    assert policy.value_of("Coin").predictive == pytest.approx(0.4 * 0.5)


def test_knowing_the_tables_is_worth_what_enumeration_gives():
    """The findings are evidence about the tables too. Within four Monte Carlo standard errors."""
    oils = [[0.8, 0.1, 0.1], [0.2, 0.4, 0.4]]
    network = wildcatter()
    model = network.replace(strengths={"Result": 0}, priors={"Oil": dn.Candidates(oils)})
    policy = dn.fit(model, draws=2500, seed=1).policy({"Oil": {"dry": 1, "wet": 0.5, "soaking": 0.2}})
    likelihood = {"Oil": [1, 0.5, 0.2]}
    worlds = [joint(network.replace(tables={**network.tables, "Oil": oil}), likelihood) for oil in oils]
    known = np.average([best_value(network, world) for world in worlds], weights=[w.sum() for w in worlds])
    forecast = best_value(network, sum(worlds))
    assert policy.expected_utility.predictive == pytest.approx(forecast)
    gains = [best_value(network, world) - value_under(policy, network, world) for world in worlds]
    assert policy.value_of_tables == pytest.approx(known - forecast, abs=4 * np.ptp(gains) / 2 / 100)
    assert policy.tables().index.tolist() == ["Oil"]


def test_a_rule_is_as_sure_as_that_someone_who_knew_the_tables_would_follow_it():
    """Unsure which way the sign points, one does not pay to see it. Anyone who knew would, and gain 0.15."""
    model = dn.Network(
        "Look -> Sign -> Bet -> Win, Coin -> Sign, Coin -> Win, Look -> Cost",
        {"Look": ["yes", "no"]} | dict.fromkeys(["Sign", "Coin", "Bet"], COIN),
        nodes=BET | {"Look": dn.Decision(), "Cost": dn.Utility([-0.1, 0])},
        priors={
            "Coin": dn.Fixed([0.5, 0.5]),
            "Sign": dn.Fixed([0.5, 0.5]),
            "Sign | Look=yes, Coin=heads": dn.Candidates([[1, 0], [0, 1]]),
        },
    )
    policy = dn.fit(model, seed=1).policy()
    rule = policy.rule("Look").iloc[0]
    assert (rule["choice"], rule["chance_best"]) == ("no", 0)
    assert rule["regret"] == pytest.approx(0.15) == policy.value_of_tables
    assert policy.options("Look").loc["yes", ["lower", "upper"]].tolist() == pytest.approx([0.4, 0.4])
    assert policy.value_of("Sign").interval() == (0, 0)


def test_a_rule_reads_what_tells_of_a_tied_table():
    """Under known tables the first toss says nothing of the second. Under a uniform prior it gives 2/3."""
    model = dn.Network(
        "First -> Bet -> Win, Second -> Win",
        dict.fromkeys(["First", "Second", "Bet"], COIN),
        nodes=BET,
        tied=[["First", "Second"]],
    )
    policy = dn.fit(model, prior=dn.Uniform(), seed=1).policy()
    assert policy.rule("Bet")["choice"].to_dict() == {"heads": "heads", "tails": "tails"}
    assert policy.expected_utility.predictive == pytest.approx(2 / 3, abs=4 * 0.15 / np.sqrt(4000))
    assert not policy.expected_utility.is_exact
    assert model.replace(tables={"First": [0.4, 0.6]}).policy().rule("Bet").index.names == [None]


def test_with_gaps_the_policy_is_the_best_under_the_exact_forecast():
    """The forecast of each next case is a ratio of marginal likelihoods, and every policy is tried."""
    states = dict.fromkeys(["Sign", "Coin", "Bet"], COIN)
    model = dn.Network("Coin -> Sign -> Bet -> Win, Coin -> Win", states, nodes=BET)
    cases = [("heads", "heads"), (None, "heads"), (None, "tails"), ("tails", None), (None, "heads")]

    def evidence(more):
        data = pd.DataFrame([*cases, *more], columns=["Coin", "Sign"])
        plain = dn.Network("Coin -> Sign", {"Coin": COIN, "Sign": COIN})
        return np.exp(dn.fit(plain, data, prior=dn.Uniform()).log_marginal_likelihood().value)

    forecast = np.array([[evidence([(coin, sign)]) for sign in COIN] for coin in COIN]) / evidence([])
    best = max(forecast[a, 0] + forecast[b, 1] for a, b in itertools.product(range(2), repeat=2))
    data = pd.DataFrame(cases, columns=["Coin", "Sign"]).assign(Bet=None)
    answer = dn.fit(model, data, prior=dn.Uniform(), seed=1).policy().expected_utility
    assert answer.is_exact
    assert answer.predictive == pytest.approx(best)


def test_how_past_cases_were_decided_does_not_bias_the_policy():
    """In the past, drilling followed the result closely, and few tested."""
    habits = {"Test": [0.2, 0.8], "Drill": [[0.1, 0.9], [0.5, 0.5], [0.9, 0.1], [0.3, 0.7]]}
    past = wildcatter().replace(tables={**wildcatter().tables, **habits})
    assert past.policy().expected_utility == pytest.approx(22.5)
    answer = dn.fit(past, past.simulate(20_000, seed=1), prior=dn.Uniform(), seed=1).policy().expected_utility
    assert abs(answer.predictive - 22.5) < 4 * answer.sd < 4


def test_an_option_that_was_never_tried_is_flagged():
    nodes = {"Treat": dn.Decision(), "U": dn.Utility({"no": 0, "yes": 1})}
    model = dn.Network("Treat -> Cured -> U", {"Treat": ["old", "new"]}, nodes=nodes)
    post = dn.fit(model, pd.DataFrame({"Treat": "old", "Cured": ["yes"] * 5 + ["no"] * 15}), seed=1)
    with pytest.warns(dn.DirinetWarning, match="100% of .* rests on rows with no data.*Treat=new"):
        assert post.policy().rule("Treat")["choice"].item() == "new"


@pytest.mark.filterwarnings("error::dirinet.DirinetWarning")
def test_experience_alone_gives_intervals():
    policy = dn.fit(gamble(tables={"Coin": [0.6, 0.4]}, strengths={"Coin": 10}), seed=1).policy()
    assert policy.expected_utility.sd == pytest.approx(stats.beta(6, 4).std(), rel=4 / np.sqrt(8000))


def test_the_commands_and_the_report(tmp_path, monkeypatch, capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(list(arguments))
        assert stop.value.code == 0
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    dn.write_network(wildcatter(), "oil.xdsl")
    assert "Observing Oil is worth 32.5" in run(
        "policy", "oil.xdsl", "--value-of", "Oil", "--report", "a.html"
    )
    assert "Rule for Drill" in (tmp_path / "a.html").read_text()
    run("fit", "oil.xdsl", "--prior", "expert:10", "-o", "oil.nc", "--seed", "1")
    found = json.loads(run("policy", "oil.nc", "--given", "Test=yes", "--value-of", "Oil", "--json"))
    assert found["expected_utility"]["predictive"] == pytest.approx(22.5)
    assert found["value_of"]["Oil"]["predictive"] == pytest.approx(22.5)
    assert {"situation": {"Result": "diffuse"}, "choice": "no"}.items() <= found["rules"]["Drill"][0].items()
    run("policy", "oil.nc", "--value-of", "Oil", "--report", "b.html")
    assert "The worth of observing Oil" in (tmp_path / "b.html").read_text()
    run("report", "oil.nc", "--no-sensitivity")
    assert all(
        text in (tmp_path / "oil.html").read_text() for text in ("Rule for Drill", "Each bar is the interval")
    )

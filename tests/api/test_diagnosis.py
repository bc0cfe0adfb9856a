"""Beliefs, explanations, information and choices, against enumeration and published figures."""

import itertools
import math
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dirinet as dn
from tests import diagnosis_oracle as slow
from tests import oracle

seeds = st.integers(0, 2**32)
ASIA = dn.example("asia")
quietly = pytest.mark.filterwarnings("ignore::dirinet.DirinetWarning")


def possible_case(seed):
    rng = np.random.default_rng(seed)
    while not slow.evidence(*(case := slow.random_case(rng, zeros=0.25))):
        pass
    return rng, *case


def codes(found):
    return tuple(int(state[1:]) for state in found.states.values())


# A network's own tables


@settings(max_examples=120)
@given(seeds)
def test_beliefs_equal_enumeration(seed):
    _, net, seen, do = possible_case(seed)
    frame = net.network().beliefs(**slow.arguments(seen, do))
    assert list(frame.index) == [(v, f"s{x}") for v in net.parents for x in range(net.sizes[v])]
    assert frame["probability"].to_numpy() == pytest.approx(slow.beliefs(net, seen, do), abs=1e-13)
    assert frame.attrs["findings_probability"] == pytest.approx(slow.evidence(net, seen, do), rel=1e-12)


@settings(max_examples=150)
@given(seeds)
def test_explanations_equal_enumeration(seed):
    rng, net, seen, do = possible_case(seed)
    over = [str(v) for v in rng.permutation(list(net.sizes))[: rng.integers(5)]] or None
    found = net.network().most_probable(**slow.arguments(seen, do), over=over, n=12)
    unknown = [v for v in net.parents if v not in do and np.count_nonzero(seen.get(v, [1, 1])) > 1]
    assert list(found[0].states) == (over or unknown)
    joint, total = slow.joint(net, over or unknown, seen, do), slow.evidence(net, seen, do)
    best = sorted((p / total for p in joint.values() if p), reverse=True)[:12]
    assert [each.probability for each in found] == pytest.approx(best, rel=1e-11)
    assert [joint[codes(each)] / total for each in found] == pytest.approx(best, rel=1e-11)
    assert len(set(map(codes, found))) == len(found)
    assert all(each.is_exact and each.is_proven and each.chance_best is None for each in found)


@settings(max_examples=60)
@given(seeds)
def test_information_and_expectations_equal_enumeration(seed):
    rng, net, seen, do = possible_case(seed)
    network, arguments = net.network(), slow.arguments(seen, do)
    names = list(net.sizes)[:2]
    values, joint = rng.normal(size=[net.sizes[v] for v in names]), slow.joint(net, names, seen, do)
    expected = sum(values[at] * p for at, p in joint.items()) / joint.total()
    assert network.expect(names, **arguments, values=values) == pytest.approx(expected, abs=1e-12)
    unknown = [v for v in net.parents if v not in do and np.count_nonzero(seen.get(v, [1, 1])) > 1]
    if "V0" in unknown:
        frame = network.information("V0", **arguments)
        expected = {v: slow.bits(slow.joint(net, ["V0", v], seen, do)) for v in unknown if v != "V0"}
        assert frame["bits"].to_dict() == pytest.approx(expected, abs=2e-12)
        assert frame["bits"].is_monotonic_decreasing
        assert frame.attrs["entropy"] == pytest.approx(
            slow.bits(slow.joint(net, ["V0"] * 2, seen, do)), abs=1e-12
        )


def test_asia_has_the_figures_that_pyagrum_gives():
    frame = ASIA.beliefs("smoke=yes, xray={yes: 0.8, no: 0.3}")
    chances = frame["probability"].xs("yes", level="state")[["lung", "tub", "xray"]]
    assert chances.tolist() == pytest.approx([0.210189, 0.021860, 0.322903], abs=1e-6)
    assert frame.attrs["findings_probability"] == pytest.approx(0.187926, abs=1e-6)
    best, second = ASIA.most_probable({"xray": "yes", "dysp": "yes"}, n=2)
    assert [v for v, state in best.states.items() if state == "yes"] == ["smoke", "lung", "bronc", "either"]
    assert (best.probability, second.probability) == pytest.approx((0.366965, 0.190278), abs=1e-6)
    frame = ASIA.information("lung")
    assert frame["bits"][:4].to_dict() == pytest.approx(
        {"either": 0.267475, "xray": 0.184807, "smoke": 0.032374, "dysp": 0.025382}, abs=1e-6
    )
    assert (frame["bits"]["asia"], frame.attrs["entropy"]) == (0, pytest.approx(0.307268, abs=1e-6))
    assert ASIA.information("lung", {"dysp": "yes"})["bits"]["xray"] == pytest.approx(0.301746, abs=1e-6)


def test_the_oil_wildcatter():
    """Raiffa's problem: testing is worth 12.5 before its cost of 10."""
    states = {
        "Oil": ["dry", "wet", "soaking"],
        "Result": ["closed", "open", "diffuse"],
        "Drill": ["yes", "no"],
    }
    results = [[0.1, 0.3, 0.6], [0.3, 0.4, 0.3], [0.5, 0.4, 0.1]]
    tables = {"Oil": [0.5, 0.3, 0.2], "Result": results, "Drill": [[1, 0], [1, 0], [0, 1]]}
    network = dn.Network("Oil -> Result -> Drill", states, tables=tables)
    values = {(oil, "no"): 0 for oil in states["Oil"]}
    values |= {("soaking", "yes"): 200, ("dry", "yes"): -70, ("wet", "yes"): 50}
    assert network.expect(["Oil", "Drill"], values=values) - 10 == pytest.approx(22.5)
    assert network.expect(["Oil", "Drill"], do={"Drill": "yes"}, values=values) == pytest.approx(20)


def test_a_question_with_no_state_gives_beliefs():
    expected = ASIA.beliefs({"xray": "yes"}, {"smoke": "no"}).loc[["lung", "tub"]]
    for text in ("lung, tub | xray=yes, do(smoke=no)", "P(LUNG, tub | do(smoke=no), xray=yes)"):
        pd.testing.assert_frame_equal(ASIA.probability(text), expected)
    assert ASIA.probability("lung", {"smoke": "yes"})["probability"].tolist() == pytest.approx([0.1, 0.9])


def test_findings_far_below_the_smallest_float():
    """The features on each side of H favour a state by 10⁴⁵⁰, and all but one of them cancel."""
    rows, sides = [[0.001, 0.999], [0.999, 0.001]], {"C": 150, "H": 151}
    tables = {"C": [0.5, 0.5], "H": np.eye(2)}
    tables |= {f"{v}{i}": rows[:: 1 if v == "C" else -1] for v, n in sides.items() for i in range(n)}
    arcs = [("C", "H"), *((name[0], name) for name in list(tables)[2:])]
    network, seen = (
        dn.Network(arcs, dict.fromkeys(tables, 2), tables=tables),
        dict.fromkeys(list(tables)[2:], 1),
    )
    frame = network.beliefs(seen)
    assert frame.loc["C", "probability"].tolist() == pytest.approx([0.999, 0.001], rel=1e-9)
    assert frame.attrs["log_findings_probability"] == pytest.approx(math.log(0.5) + 150 * math.log(0.000999))
    for over in (None, "C"):
        found = network.most_probable(seen, over, n=3)
        assert [each.probability for each in found] == pytest.approx([0.999, 0.001], rel=1e-9)


def test_too_large_a_plan_is_cut_up():
    roots = [f"R{i}" for i in range(6)]
    parents = {r: [] for r in roots} | {a + b: [a, b] for a, b in itertools.combinations(roots, 2)}
    rng = np.random.default_rng(1)
    tables = {v: rng.dirichlet([1, 1], [2] * len(given)) for v, given in parents.items()}
    network = dn.Network(parents, dict.fromkeys(parents, 2), tables=tables)
    whole, bits = network.beliefs({"R0R1": 1}), network.information("R0")["bits"].to_dict()
    with dn.limits(step_cells=16):
        assert network.information("R0")["bits"].to_dict() == pytest.approx(bits)
        pd.testing.assert_frame_equal(network.beliefs({"R0R1": 1}), whole)
        with pytest.raises(dn.LimitError, match="most probable states of 21 variables"):
            network.most_probable()


# A posterior


@quietly
@pytest.mark.parametrize(("seed", "gaps"), [(1, 0.0), (2, 0.0), (3, 0.2), (6, 0.2)])
def test_an_exact_posterior_equals_enumeration_at_each_draw_and_in_its_forecast(seed, gaps, monkeypatch):
    monkeypatch.setattr("dirinet.core.arrays.VALUES_AT_ONCE", 9000)  # several chunks of draws
    rng = np.random.default_rng(seed)
    net = oracle.random_net(rng, n=4)
    cases, priors = net.draw_cases(5, rng, gaps), oracle.random_priors(net, rng, ["dirichlet"])
    model = net.network().replace(tables=None)
    post = dn.fit(
        model, net.frame(cases), prior=oracle.as_prior(net, priors), method="exact", draws=70, seed=1
    )
    seen, do = {"V3": [0.3, 1.5, 0.8][: net.sizes["V3"]]}, {"V1": 0} if seed == 2 else {}
    arguments, drawn = slow.arguments(seen, do), list(slow.at_draws(net, post))

    def forecast(names):
        joint = Counter()
        for world in net.worlds(do):
            moment = oracle.evidence(net, priors, cases, net.cells(world, do))
            joint[tuple(world[v] for v in names)] += moment * seen["V3"][world["V3"]]
        return {at: p / joint.total() for at, p in joint.items()}

    frame, draws = post.beliefs(**arguments, prob=0.8), np.array([slow.beliefs(d, seen, do) for d in drawn])
    expected = [draws.mean(axis=0), draws.std(axis=0), *np.quantile(draws, [0.1, 0.9], axis=0)]
    assert (
        pytest.approx(np.array(expected), abs=1e-12) == frame[["mean", "sd", "lower", "upper"]].to_numpy().T
    )
    assert frame.loc["V0", "predictive"].tolist() == pytest.approx(
        [p for _, p in sorted(forecast(["V0"]).items())]
    )
    chances = [slow.evidence(d, seen, do) for d in drawn]
    assert frame.attrs["findings_interval"] == pytest.approx(np.quantile(chances, [0.1, 0.9]))
    assert frame.attrs["is_exact"]

    found, ranked = post.most_probable(**arguments, over=["V0", "V2"], n=3), Counter(forecast(["V0", "V2"]))
    assert [(codes(each), pytest.approx(each.probability)) for each in found] == ranked.most_common(3)
    joints = [slow.joint(d, ["V0", "V2"], seen, do) for d in drawn]
    for each in found:
        assert each.chance_best == np.mean([joint.most_common(1)[0][0] == codes(each) for joint in joints])
        shares = [joint[codes(each)] / joint.total() for joint in joints]
        assert (each.lower, each.upper) == pytest.approx(np.quantile(shares, [0.025, 0.975]))
        assert each.is_exact
        assert each.is_proven

    frame = post.information("V0", **arguments)
    bits = np.array([[slow.bits(slow.joint(d, ["V0", v], seen, do)) for v in frame.index] for d in drawn])
    assert frame["bits"].tolist() == pytest.approx(
        [slow.bits(forecast(["V0", v])) for v in frame.index], abs=2e-12
    )
    assert (
        pytest.approx(np.quantile(bits, [0.025, 0.975], axis=0), abs=2e-12)
        == frame[["lower", "upper"]].to_numpy().T
    )
    assert frame["chance_best"].tolist() == pytest.approx(
        np.eye(len(frame))[bits.argmax(axis=1)].mean(axis=0)
    )


@quietly
def test_a_sampled_posterior_agrees_with_its_queries_and_says_that_it_is_approximate():
    items = [f"I{i}" for i in range(7)]
    tables = {"H": [0.7, 0.3]} | {item: [[0.85, 0.15], [0.2, 0.8]] for item in items}
    truth = dn.Network([("H", item) for item in items], dict.fromkeys(tables, 2), ["H"], tables)
    post = dn.fit(truth, truth.simulate(300, seed=1), prior=dn.Uniform(), method="gibbs", draws=300, seed=1)
    frame = post.beliefs({"I0": 2})
    assert not frame.attrs["is_exact"]
    for name in ("H", "I3"):
        answer = post.query({name: 1}, {"I0": 2})
        assert frame.loc[name, "1"].tolist() == pytest.approx(
            [answer.predictive, answer.mean, answer.sd, *answer.interval()]
        )
    best = post.most_probable({"I0": 2}, n=2)
    assert [each.probability for each in best] == pytest.approx(
        [post.query(each.states, {"I0": 2}).predictive for each in best]
    )
    assert (best[0].is_exact, best[0].is_proven) == (False, False)
    assert "approximate" in repr(best[0])
    assert list(post.information("H").index.sort_values()) == items
    assert "H" not in post.information("I0").index


@quietly
def test_labels_that_were_aligned_apart_do_not_link_two_studies():
    """A, B, C were seen in one study and D, E, F in another, so nothing says how their classes pair up."""
    tables = {"H": [0.5, 0.5]} | {item: [[0.9, 0.1], [0.1, 0.9]] for item in "ABCDEF"}
    truth = dn.Network([("H", item) for item in "ABCDEF"], dict.fromkeys(tables, 2), ["H"], tables)
    data = truth.simulate(300, seed=1).astype(object)
    data.iloc[:150, :3] = data.iloc[150:, 3:] = None
    prior = dn.Prior(dn.Uniform(), {"H": dn.Fixed([0.5, 0.5])})
    post = dn.fit(truth, data, prior=prior, method="gibbs", draws=250, seed=1)
    frame = post.beliefs({"A": 1})
    assert frame.loc[("D", "1"), "mean"] == pytest.approx(
        0.5, abs=4 * frame.loc[("D", "1"), "sd"] / math.sqrt(1000)
    )
    assert frame.loc[("H", "1"), "mean"] == pytest.approx(post.query("H=1 | A=1").mean)
    assert "averages over the pairings" in post.explore().html


@quietly
def test_tables_that_are_not_linear_are_averaged_over_draws(monkeypatch):
    """With several findings and few cases, the forecast is far from the plain mean of the draws."""
    data = pd.DataFrame({"A": list("ab"), "n": [4, 4]} | {name: list("xy") for name in "BCD"})
    post, seen = dn.fit("A -> B, A -> C, A -> D", data, weights="n", seed=1), dict.fromkeys("BCD", "y")
    answer, weights = post.query({"A": "a"}, seen), post.query(seen).draws
    assert answer.predictive == pytest.approx(1 / 126)
    error = np.linalg.norm(weights / weights.sum() * (answer.draws - answer.predictive))
    monkeypatch.setattr(type(post._solution), "term_means", lambda *_, **__: None)
    frame = post.beliefs(seen)
    assert not frame.attrs["is_exact"]
    assert 0 < abs(frame.loc[("A", "a"), "predictive"] - answer.predictive) < 4 * error
    assert abs(answer.mean - answer.predictive) > 4 * error  # an average that ignored the findings would fail
    assert not post.information("A").attrs["is_exact"]
    assert not post.most_probable()[0].is_proven


def test_draws_that_rule_the_findings_out_are_left_out_and_counted():
    model = dn.Network("A -> B", {"A": ["a", "b"], "B": ["x", "y"]})
    data = pd.DataFrame({"A": ["a"], "B": ["x"]})

    def posterior(weight):
        rows = {
            "A": dn.Candidates([[1, 0], [0.5, 0.5]], [1 - weight, weight]),
            "B | A=b": dn.Fixed([0.25, 0.75]),
        }
        return dn.fit(model, data, prior=dn.Prior(dn.Uniform(), rows), seed=1)

    with pytest.warns(dn.DirinetWarning, match=r"impossible in 2,\d\d\d draws"):
        frame = posterior(0.5).beliefs({"A": "b"})
    assert frame.loc["B", "y"].tolist() == pytest.approx([0.75, 0.75, 0, 0.75, 0.75])
    with pytest.raises(dn.DirinetError, match="none of the 4,000 draws chose"):
        posterior(1e-9).beliefs({"A": "b"})
    assert posterior(1e-9).information("A")["upper"].tolist() == [0]


def test_beliefs_that_rest_on_rows_with_no_data_say_so():
    post = dn.fit(
        "Class -> Survived, Sex -> Survived, Age -> Survived", dn.example("titanic"), weights="Freq"
    )
    with pytest.warns(dn.DirinetWarning, match="no data in the table of 'Survived'"):
        assert post.beliefs({"Class": "Crew", "Age": "Child"}).attrs["notes"]
    with pytest.warns(dn.DirinetWarning, match="no data in the table of 'Survived'"):
        assert post.information("Sex", {"Class": "Crew", "Age": "Child"}).attrs["notes"]
    assert post.beliefs({"Class": "Crew"}).attrs["notes"] == ()


def test_a_variable_that_cannot_matter_tells_nothing_and_is_never_best():
    data = pd.DataFrame(np.random.default_rng(1).integers(2, size=(200, 3)), columns=list("ABC"))
    assert not dn.fit("A, B -> C", data, seed=1).information("A").to_numpy().any()


def test_options_are_compared_draw_by_draw():
    from scipy import integrate, stats

    data = pd.DataFrame({"drug": list("aabb"), "cured": ["yes", "no"] * 2, "n": [14, 6, 11, 9]})
    post = dn.fit("drug -> cured", data, weights="n", seed=1)
    options = {drug: post.expect("cured", do={"drug": drug}, values={"yes": 10, "no": -2}) for drug in "ba"}
    assert options["a"].draws == pytest.approx(12 * post.query("cured=yes | do(drug=a)").draws - 2)
    assert repr(options["a"]).startswith("E[value of cured | do(drug=a)]")
    assert "cured | drug=a" in str(options["a"].explain())
    frame = post.decide(options)
    assert frame["predictive"].to_dict() == pytest.approx({"a": 12 * 15 / 22 - 2, "b": 12 * 12 / 22 - 2})
    a, b = stats.beta(15, 7), stats.beta(12, 10)
    chance = integrate.quad(lambda p: a.pdf(p) * b.cdf(p), 0, 1)[0]
    assert frame["chance_best"].tolist() == pytest.approx(
        [chance, 1 - chance], abs=4 * math.sqrt(chance * (1 - chance) / 4000)
    )
    regret = 12 * integrate.quad(lambda p: a.cdf(p) * b.sf(p), 0, 1)[0]
    error = (options["b"] - options["a"]).draws.clip(min=0).std() / math.sqrt(4000)
    assert frame.loc["a", "regret"] == pytest.approx(regret, abs=4 * error)
    assert post.decide({"x": options["a"], "y": options["a"], "z": -5})["chance_best"].tolist() == [
        0.5,
        0.5,
        0,
    ]
    with pytest.raises(dn.DirinetError, match="an answer from this posterior"):
        dn.fit("drug -> cured", data, weights="n").decide(options)


@quietly
def test_the_results_of_every_draw_respect_the_limit_on_memory():
    post = dn.fit(ASIA, ASIA.simulate(50, seed=1), prior=dn.Uniform())
    with dn.limits(memory_bytes=1_200_000), pytest.raises(dn.LimitError, match="results of every draw"):
        post.beliefs()


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda: dn.Network("A -> B").beliefs(), "has no tables"),
        (lambda: dn.Network("A -> B").most_probable(), "has no tables"),
        (lambda: dn.Network("A -> B").information("A"), "has no tables"),
        (lambda: dn.Network("A -> B").explore(), "has no tables"),
        (lambda: ASIA.beliefs(variables=["lung", "Lung"]), "none twice"),
        (lambda: ASIA.beliefs(["xray"]), "must be a dict"),
        (lambda: ASIA.beliefs("xray"), "Cannot read 'xray'"),
        (lambda: ASIA.beliefs(prob=95), "between 0 and 1"),
        (lambda: ASIA.probability("lnug | xray=yes"), "Did you mean 'lung'"),
        (lambda: ASIA.most_probable(n=0), "n must be a whole number"),
        (lambda: ASIA.most_probable(n=10**12), "Ask for fewer"),
        (lambda: ASIA.most_probable(over=[]), "at least one variable"),
        (lambda: ASIA.information("lung", do="lung=no"), "known already"),
        (lambda: ASIA.expect("lung"), "Say what each state is worth"),
        (lambda: ASIA.expect("lung", values={"yes": 1}), "No value is given for lung=no"),
        (lambda: ASIA.expect("lung", values=[1, 2, 3]), "a finite number for each of the 2"),
        (lambda: ASIA.expect("lung", values=[1, math.inf]), "a finite number"),
        (lambda: ASIA.expect(["lung", "tub"], values={"yes": 1}), "one state for each"),
    ],
)
def test_bad_questions_are_refused(ask, message):
    with pytest.raises(dn.DirinetError, match=message):
        ask()

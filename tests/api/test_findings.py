"""Likelihood findings wherever evidence is taken, and findings that cannot all hold."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dirinet as dn
from dirinet.engine.findings import Findings
from dirinet.engine.queries import Query
from tests import diagnosis_oracle as slow

seeds = st.integers(0, 2**32)
PAIR = dn.Network(
    "A -> B", dict.fromkeys("AB", (0, 1)), tables={"A": [0.5, 0.5], "B": [[0.9, 0.1], [0.3, 0.7]]}
)
SOFT = {"B": {0: 0.2, 1: 0.8}}
AFTER_SOFT = 0.62 / (0.62 + 0.26)


@pytest.fixture(scope="module")
def asia_posterior():
    asia = dn.example("asia")
    prior = dn.Expert(asia, 10)
    return dn.fit(asia, asia.simulate(500, seed=1), prior=prior, draws=100, seed=1)


def test_numbers_by_state_are_likelihoods_and_not_a_set_of_states():
    assert pytest.approx(0.7045, abs=5e-5) == AFTER_SOFT
    for soft in (SOFT, {"B": {1: 8, 0: 2}}, {"B": pd.Series({1: 0.8, 0: 0.2})}, "B={0: 0.2, 1: 0.8}"):
        assert PAIR.probability({"A": 1}, soft) == pytest.approx(AFTER_SOFT)
    assert PAIR.probability("A=1 | B={0: .2, 1: 8e-1}") == pytest.approx(AFTER_SOFT)
    assert PAIR.probability({"A": 1}, {"B": pd.Series([1, 0, 1])}) == pytest.approx(0.5)


def test_every_kind_of_model_takes_likelihoods():
    data = PAIR.simulate(400, seed=1)
    other = PAIR.replace(tables={"A": [0.9, 0.1], "B": [[0.5, 0.5], [0.5, 0.5]]})
    assert dn.Hypotheses([PAIR, other]).predict({"A": 1}, SOFT) == pytest.approx((0.31 + 0.05) / (0.44 + 0.5))
    for model in (dn.fit("A -> B", data, seed=1), dn.arc_probabilities(data, draws=50, seed=1)):
        both, seen = (
            sum(w * model.query(event | {"B": b}).draws for b, w in SOFT["B"].items())
            for event in ({"A": 1}, {})
        )
        assert model.query({"A": 1}, SOFT).draws == pytest.approx(both / seen)


@settings(max_examples=100)
@given(seeds)
def test_a_query_with_likelihoods_equals_enumeration_and_survives_its_text(seed):
    net, seen, do = slow.random_case(np.random.default_rng(seed), zeros=0.2)
    if total := slow.evidence(net, seen, do):
        network, expected = net.network(), slow.joint(net, ["V0"], seen, do)[1,] / total
        question = Query.about(network, {"V0": "s1"}, **slow.arguments(seen, do))
        assert question.probability(network._theta) == pytest.approx(expected, abs=1e-13)
        assert network.probability(str(question)) == pytest.approx(expected, abs=1e-11)


def test_a_likelihood_is_an_observed_child_to_every_analysis():
    tables = {"A": [0.5, 0.5], "B": [[0.9, 0.1], [0.3, 0.7]], "C": [[0.8, 0.2], [0.2, 0.8]]}
    longer = dn.Network("A -> B -> C", dict.fromkeys("ABC", (0, 1)), tables=tables)
    soft, hard = Query.about(PAIR, {"A": 1}, SOFT), Query.about(longer, {"A": 1}, {"C": 1})
    assert soft.uses(PAIR._theta) == pytest.approx(hard.uses(longer._theta)[:, :6])
    assert soft.relevant_cells.tolist() == hard.relevant_cells[:6].tolist()
    answer = dn.fit("A -> B", PAIR.simulate(300, seed=1), seed=1).query({"A": 1}, SOFT)
    assert "B | A=1" in str(answer.explain())
    assert "B={0: 0.2, 1: 0.8}" in str(answer.sensitivity(seed=1))


def test_states_with_colons_stay_states():
    network = dn.Network("T", {"T": ["10:30", "11:45", "noon"]}, tables={"T": [0.1, 0.3, 0.6]})
    assert network.probability("T=10:30 | T={10:30, 11:45}") == pytest.approx(0.25)
    assert network.probability('T=noon | T={"10:30": 3, 11:45: 1, noon: 1}') == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"do": SOFT}, "`do` gives numbers by state for 'B'"),
        ({"do": "B={0: 1, 1: 2}"}, "belongs in `given`"),
        ({"event": SOFT}, "`event` gives numbers by state"),
        ({"given": {"B": {1: 0.8}}}, "No value is given for '0' of 'B'"),
        ({"given": {"B": {0: 0, 1: 0}}}, "are all 0"),
        ({"given": {"B": {0: -1, 1: 2}}}, "not negative"),
        ({"given": "B={0: nan, 1: 2}"}, "must be finite"),
        ({"given": {"B": {0: 1, 2: 2}}}, "'2' is not a state of 'B'"),
        ({"given": "B={0: 1, 0: 2}"}, "named twice"),
        ({"given": {"B": [0.2, 0.8]}}, "Give likelihoods as a dict by state"),
        ({"given": {"B": pd.Series([0.0, 1.0])}}, "could be states or likelihoods"),
    ],
)
def test_bad_likelihoods_are_refused(arguments, message):
    with pytest.raises(dn.DirinetError, match=message):
        PAIR.probability(**{"event": {"A": 1}} | arguments)


def test_every_question_names_the_findings_that_conflict(asia_posterior):
    seen = {"asia": "yes", "lung": "yes", "dysp": "no", "either": {"yes": 0, "no": 0.5}, "xray": "yes"}
    for model in (dn.example("asia"), asia_posterior):
        ask = getattr(model, "query", None) or model.probability
        for question in (
            lambda: ask({"smoke": "yes"}, seen),  # noqa: B023
            lambda: model.beliefs(seen),  # noqa: B023
            lambda: model.most_probable(seen),  # noqa: B023
            lambda: model.information("smoke", seen),  # noqa: B023
            lambda: model.expect("smoke", seen, values=[1, 2]),  # noqa: B023
            lambda: model.explore(given=seen),  # noqa: B023
        ):
            with pytest.raises(
                dn.DirinetError, match=r"conflict lies in lung=yes, either=\{yes: 0, no: 0.5\}\. "
            ):
                question()
        with pytest.raises(dn.DirinetError, match=r"conflict lies in smoke=yes, do\(smoke=no\)\. "):
            model.beliefs({"asia": "no", "smoke": "yes"}, {"smoke": "no"})


@settings(max_examples=60)
@given(seeds)
def test_a_conflict_is_impossible_and_has_nothing_to_spare(seed):
    rng = np.random.default_rng(seed)
    net, _, do = slow.random_case(rng, n=6, zeros=0.5)
    seen = {
        v: np.eye(size)[rng.integers(size)].tolist() for v, size in net.sizes.items() if rng.random() < 0.8
    }
    network = net.network()
    conflict = Findings.of(network, **slow.arguments(seen, do)).conflict(network._theta)
    assert (conflict is None) == (slow.evidence(net, seen, do) > 0)
    if conflict is not None:
        seen, do = (
            {network.variables[v]: whole[network.variables[v]] for v in part}
            for whole, part in ((seen, conflict.given), (do, conflict.do))
        )
        assert slow.evidence(net, seen, do) == 0
        assert all(slow.evidence(net, {u: w for u, w in seen.items() if u != v}, do) > 0 for v in seen)
        assert not do or slow.evidence(net, seen, {}) > 0

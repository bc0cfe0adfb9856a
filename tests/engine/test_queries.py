import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dirinet as dn
from dirinet.core.network.question_text import format_question, parse_question
from dirinet.engine.factors import joint_marginal
from dirinet.engine.queries import Query
from tests import oracle
from tests.shared import shared

seeds = st.integers(0, 2**32)


def some_states(net, rng, most):
    names = rng.permutation(list(net.sizes))[:most]
    return {
        str(v): rng.permutation(net.sizes[v])[: rng.integers(1, net.sizes[v] + 1)].tolist() for v in names
    }


def named(allowed):
    return {v: [f"s{x}" for x in np.atleast_1d(states)] for v, states in allowed.items()}


@settings(max_examples=150)
@given(seeds)
def test_any_query_equals_enumeration(seed):
    """Event, evidence and intervention may overlap, and may each allow several states."""
    rng = np.random.default_rng(seed)
    net = oracle.random_net(rng, n=int(rng.integers(2, 7)))
    event, evidence = some_states(net, rng, rng.integers(1, 3)), some_states(net, rng, rng.integers(4))
    do = {v: states[0] for v, states in some_states(net, rng, rng.integers(2)).items()}
    both = evidence | {v: [x for x in states if x in evidence.get(v, states)] for v, states in event.items()}
    arguments = named(event), named(evidence), named(do)
    if below := net.probability(evidence, do):
        assert net.network().probability(*arguments) == pytest.approx(
            net.probability(both, do) / below, abs=1e-13
        )
    else:
        with pytest.raises(dn.DirinetError, match="is impossible"):
            net.network().probability(*arguments)


@settings(max_examples=30)
@given(seeds)
def test_joint_marginals_equal_enumeration(seed):
    rng = np.random.default_rng(seed)
    net = oracle.random_net(rng, n=5)
    network, chosen = net.network(), rng.permutation(5)[:3].tolist()
    joint = joint_marginal(network, network._theta, chosen)
    for states in np.ndindex(joint.shape):
        allowed = {network.variables[v]: [x] for v, x in zip(chosen, states, strict=True)}
        assert joint[states] == pytest.approx(net.probability(allowed), abs=1e-14)


def test_every_draw_of_a_batch_equals_enumeration():
    """300 draws cross the edges of the kernel's chunks. The tiny ones go through logarithms."""
    rng = np.random.default_rng(1)
    net = oracle.random_net(rng, n=5)
    question = Query.about(net.network(), {"V0": "s1"}, {"V4": "s0", "V3": "s1"})
    thetas, expected = [], []
    for _ in range(300):
        net.rows = {row: rng.dirichlet(np.ones(len(p))).tolist() for row, p in net.rows.items()}
        thetas.append([net.rows[v, u][x] for v, u, x in net.all_cells()])
        expected.append(
            net.probability({"V0": [1], "V4": [0], "V3": [1]}) / net.probability({"V4": [0], "V3": [1]})
        )
    log_theta = np.log(thetas).T[question.cells]
    for shift in (0, -900):
        joint, evidence = question.log_parts(np.exp(log_theta + shift), lambda: log_theta + shift)  # noqa: B023
        assert np.exp(joint - evidence) == pytest.approx(expected, rel=1e-10)


def test_the_reverse_pass_is_the_gradient():
    network = oracle.random_net(np.random.default_rng(2), n=5).network()
    question, theta = Query.about(network, {"V1": "s0"}, {"V4": "s1"}), network._theta
    nudges = np.exp(1e-6 * np.eye(len(theta)))
    numeric = [
        np.log(question.probability(theta * n) / question.probability(theta / n)) / 2e-6 for n in nudges
    ]
    assert np.subtract(*question.uses(theta)) == pytest.approx(numeric, abs=1e-8)


@pytest.mark.parametrize(
    "name", ["asia", "cancer", "survey", "sachs", "child", "alarm", "insurance", "hepar2", "andes"]
)
def test_queries_match_pyagrum(name):
    import pyagrum as gum

    path = shared(f"networks/{name}.bif")
    network, rng = dn.read_network(path), np.random.default_rng(0)
    peer = gum.LazyPropagation(gum.loadBN(str(path)) if name != "child" else dn.to_pyagrum(network))
    for _, case in network.simulate(5, seed=1).iterrows():
        target, *observed = map(str, rng.permutation(network.variables)[:5])
        peer.setEvidence({v: network.states(v).index(case[v]) for v in observed})
        ours = [network.probability({target: s}, case[observed].to_dict()) for s in network.states(target)]
        assert ours == pytest.approx(peer.posterior(target).toarray(), abs=1e-6)


def test_impossible_evidence_is_an_error_whatever_the_target():
    tables = {"A": [0.5, 0.5], "B": np.eye(2), "C": [[0.3, 0.7], [0.6, 0.4]], "Z": [0.5, 0.5]}
    network = dn.Network("A -> B -> C, Z", dict.fromkeys("ABCZ", (0, 1)), tables=tables)
    for target in "ABCZ":
        with pytest.raises(dn.DirinetError, match="The evidence A=0, B=1 is impossible"):
            network.probability({target: 1}, {"A": 0, "B": 1})


def test_400_findings_do_not_underflow():
    features = [f"F{i}" for i in range(400)]
    rows = [[0.01, 0.99], [0.02, 0.98]]
    tables = {"C": [0.5, 0.5]} | {name: rows[:: 1 if i < 200 else -1] for i, name in enumerate(features)}
    network = dn.Network([("C", name) for name in features], dict.fromkeys(tables, 2), tables=tables)
    rounding = 400 * np.spacing(1700.0)  # 400 additions on the way to a log-likelihood of −1,700
    assert network.probability({"C": 1}, dict.fromkeys(features, 1)) == pytest.approx(0.5, abs=rounding)
    assert network.probability({"C": 1}, dict.fromkeys(features[1:], 1)) == pytest.approx(2 / 3, abs=rounding)


def test_a_step_past_the_limit_is_refused():
    network = oracle.random_net(np.random.default_rng(0), n=6, density=1).network()
    with (
        dn.limits(step_cells=4),
        pytest.raises(dn.LimitError, match=r"elimination step for P\(V5=s0\) needs"),
    ):
        Query.about(network, {"V5": "s0"}).probability(network._theta)


def test_question_text():
    parsed = parse_question('lung=yes | age={old, "a, b"}, size=(0, 5], p=>=3, do(smoke=no, x=1.0)')
    assert parsed == (
        {"lung": ["yes"]},
        {"age": ["old", "a, b"], "size": ["(0, 5]"], "p": [">=3"]},
        {"smoke": ["no"], "x": ["1"]},
    )
    for text, message in [
        ("lung", "Cannot read 'lung'"),
        ("a=1, a=2", "named twice"),
        ("a!=1", "Cannot read"),
    ]:
        with pytest.raises(dn.DirinetError, match=message):
            parse_question(text)


labels = st.text('ab,|="(){}[] !<>', min_size=1, max_size=5).map(str.strip).filter(bool)
parts = st.dictionaries(labels, st.lists(labels, min_size=1, max_size=3), max_size=3)


@given(parts, parts, parts)
def test_any_question_survives_its_text(event, evidence, do):
    assert parse_question(format_question(event, evidence, do)) == (event, evidence, do)

import pickle

import numpy as np
import pytest

import dirinet as dn
from tests import oracle


def test_the_forms_of_a_structure_agree():
    forms = ["A -> B, A -> C, Z", "[A][B|A][C|A][Z]", [("A", "B"), ("A", "C"), "Z"], "A → B; A->C\nZ"]
    networks = [dn.Network(form) for form in forms]
    assert all(network == networks[0] for network in networks)
    assert (networks[0].variables, networks[0].parents("C")) == (("A", "B", "C", "Z"), ("A",))


def test_a_cycle_is_shown():
    with pytest.raises(dn.DirinetError, match="cycle: A -> B -> C -> A"):
        dn.Network("A -> B -> C -> A")


def test_rows_near_one_are_rescaled_and_others_refused():
    assert dn.Network("A", {"A": 3}, tables={"A": [0.3333] * 3}).tables["A"] == pytest.approx([1 / 3] * 3)
    for row, fault in [([0.9, 0.9], "sums to 1.8"), ([1.2, -0.2], "negative")]:
        with pytest.raises(dn.DirinetError, match=fault):
            dn.Network("A", {"A": 2}, tables={"A": row})


def test_what_a_hidden_variable_saves():
    causes, symptoms = ["A", "B", "C"], ["X", "Y", "Z"]
    with_disease = dn.Network({"D": causes, **{s: ["D"] for s in symptoms}}, dict.fromkeys("ABCDXYZ", 3))
    without = dn.Network(
        {s: causes + symptoms[:i] for i, s in enumerate(symptoms)}, dict.fromkeys("ABCXYZ", 3)
    )
    assert (with_disease.free_parameters, without.free_parameters) == (78, 708)


def test_a_huge_table_is_refused_before_any_data_is_read():
    parents = [f"P{i}" for i in range(40)]
    network = dn.Network({"X": parents}, dict.fromkeys(["X", *parents], 2))
    with pytest.raises(dn.LimitError, match="'X', which has 40 parents, needs 2,199,023,255,552 table cells"):
        dn.fit(network, "no such file.csv")


def test_a_network_is_immutable_and_pickles():
    network = oracle.random_net(np.random.default_rng(0)).network()
    assert pickle.loads(pickle.dumps(network)) == network
    with pytest.raises(ValueError, match="read-only"):
        network.tables["V0"][0] = 1


def largest_z(net, frame):
    seen = frame.value_counts()
    worlds = [(seen.get(tuple(f"s{x}" for x in w.values()), 0), net.weight(w)) for w in net.worlds()]
    return max(abs(k - len(frame) * p) / np.sqrt(len(frame) * p * (1 - p) + 1) for k, p in worlds)


def test_simulated_cases_follow_the_joint_distribution():
    """At most 81 worlds at 4.5 standard errors: under 0.1% false alarms."""
    net = oracle.random_net(np.random.default_rng(3))
    frame = net.network().simulate(50_000, seed=1)
    assert largest_z(net, frame) < 4.5
    assert frame.equals(net.network().simulate(50_000, seed=1))
    row = next(row for row in net.rows if row[1])
    net.rows[row] = net.rows[row][::-1]
    assert largest_z(net, frame) > 4.5


def test_variables_named_by_numbers():
    chain = dn.Network([(0, 1), (1, 2)])
    assert chain.d_separated(0, 2, 1)
    assert not chain.d_separated(0, 2)
    coin = dn.Network([1], {1: 2}, tables={1: [0.25, 0.75]})
    assert coin.tables[1].tolist() == [0.25, 0.75]

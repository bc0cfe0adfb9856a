"""One case's questions on the standard networks, against pyAgrum."""

import numpy as np
import pytest

import dirinet as dn
from tests.shared import shared

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
NETWORKS = ["asia", "cancer", "survey", "sachs", "child", "alarm", "insurance", "hepar2"]


@pytest.mark.parametrize(
    "name", [*(f"{n}.bif" for n in [*NETWORKS, "andes"]), "pathfinder.bif.gz", "pigs.bif.gz"]
)
def test_beliefs_match(name):
    import pyagrum as gum

    network, rng = dn.read_network(shared(f"networks/{name}")), np.random.default_rng(0)
    peer, case = gum.LazyPropagation(dn.to_pyagrum(network)), network.simulate(1, seed=1).iloc[0]
    soft, *observed = map(str, rng.permutation(network.variables)[:4])
    likelihoods = rng.uniform(0.1, 1, len(network.states(soft))).tolist()
    peer.setEvidence({v: network.states(v).index(case[v]) for v in observed} | {soft: likelihoods})
    frame = network.beliefs(
        case[observed].to_dict() | {soft: dict(zip(network.states(soft), likelihoods, strict=True))}
    )
    theirs = np.concatenate([peer.posterior(v).toarray() for v in network.variables])
    assert frame["probability"].to_numpy() == pytest.approx(theirs, abs=1e-9)
    assert frame.attrs["findings_probability"] == pytest.approx(peer.evidenceProbability(), rel=1e-9)


@pytest.mark.parametrize("name", NETWORKS)
def test_information_explanations_and_expectations_match(name):
    import pyagrum as gum

    network, rng = dn.read_network(shared(f"networks/{name}.bif")), np.random.default_rng(0)
    observed, *over = map(str, rng.permutation(network.variables)[:4])
    seen = {observed: network.simulate(1, seed=1).iloc[0][observed]}
    peer = gum.LazyPropagation(dn.to_pyagrum(network))
    peer.setEvidence({observed: network.states(observed).index(seen[observed])})
    peer.addJointTarget(set(over))
    joint = peer.jointPosterior(set(over))
    for other, bits in network.information(over[0], seen, among=over[1:])["bits"].items():
        first, second, pair = (
            joint.sumIn(names).entropy() for names in ([over[0]], [other], [over[0], other])
        )
        assert bits == pytest.approx(first + second - pair, abs=1e-9)
    found = network.most_probable(seen, over, n=3)
    at = [{v: network.states(v).index(state) for v, state in each.states.items()} for each in found]
    assert [each.probability for each in found] == pytest.approx([joint[setting] for setting in at])
    assert [each.probability for each in found] == pytest.approx(np.sort(joint.toarray().ravel())[::-1][:3])
    values = rng.normal(size=len(network.states(over[0])))
    assert network.expect(over[0], seen, values=values) == pytest.approx(
        peer.posterior(over[0]).toarray() @ values
    )


def test_alarm_has_the_explanations_of_an_integer_program():
    """pyAgrum's own search fails on ALARM. These are from SciPy's `milp`."""
    alarm = dn.read_network(shared("networks/alarm.bif"))
    seen = "BP=LOW, CVP=HIGH, HRBP=HIGH, SAO2=LOW"
    best, second = alarm.most_probable(seen, n=2)
    assert (best.probability, second.probability) == pytest.approx((0.041100, 0.032944), abs=1e-6)
    alone = alarm.beliefs(seen)["probability"]
    assert [v for v, state in best.states.items() if state != alone[v].idxmax()] == ["TPR"]
    bits = alarm.information("HYPOVOLEMIA", "BP=LOW")["bits"]
    assert bits[["PCWP", "CVP", "CO", "HRBP"]].tolist() == pytest.approx(
        [0.413183, 0.253660, 0.125354, 0.000035], abs=1e-6
    )


@pytest.mark.slow
def test_munin_is_too_large_for_one_plan_and_still_has_beliefs():
    munin = dn.read_network(shared("networks/munin1.bif.gz"))
    assert munin.beliefs().loc[("DIFFN_M_SEV_PROX", "NO"), "probability"] == pytest.approx(0.782816, abs=1e-6)

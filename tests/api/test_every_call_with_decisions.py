"""Each public call on an influence diagram: it works, or is refused in words that name the decision."""

from types import SimpleNamespace

import numpy as np
import pytest

import dirinet as dn
from tests.api import test_every_call as plain

pytestmark = pytest.mark.filterwarnings("ignore::dirinet.DirinetWarning")

KNOWN = dn.Network(
    "A -> Y, B -> Y, Y -> U",
    dict.fromkeys("ABY", plain.YES_NO),
    nodes={"A": dn.Decision(), "U": dn.Utility({"no": 0, "yes": 1})},
    tables={"B": [0.5, 0.5], "Y": plain.KINDS["tied"][2]},
)
REFUSED = {"write_network", "to_pgmpy", "beliefs", "information", "coefficients"}
CALLS = plain.CALLS | {
    "to_pymc": lambda s: "P(Y)" in dn.to_pymc(s.model, s.data).named_vars,
    "meta_network": lambda s: "Y[1]" in dn.meta_network(s.model, 1, prior=FINITE).variables,
    "beliefs, once decided": lambda s: s.post.beliefs("A=yes, Y=yes").loc[("B", "yes"), "mean"] > 0.5,
    "information, once decided": lambda s: s.post.information("Y", "A=yes").index[0] == "B",
    "query, undecided": lambda s: s.post.query("Y=yes"),
    "most_probable, undecided": lambda s: s.known.most_probable(),
    "learn_structure": lambda s: dn.learn_structure(s.data, variables=s.model, seed=1).network.arcs,
    "effect, undecided": lambda s: s.post.effect("Y=yes", "B=yes,no").difference.mean > 0,
    "sensitivity of a policy": lambda s: len(s.post.policy().expected_utility.sensitivity(seed=1).table) > 1,
    "explain a policy": lambda s: "'Y | A=yes" in str(s.post.policy().expected_utility.explain()),
    "kept by a stored posterior": lambda s: same_policy(s.post, plain.saved(s)),
    "kept by the mean": lambda s: s.post.mean_network().policy().rule("A")["choice"].item() == "yes",
    "kept by an estimate": lambda s: dn.estimate(s.model, s.data).network.policy().decisions == ("A",),
    "kept by an update": lambda s: s.post.update(s.gappy, seed=1).policy().decisions == ("A",),
    "kept through ArviZ": lambda s: plain.brought_back(s).policy().decisions == ("A",),
    "over time": lambda s: dn.Dynamic("lag(A) -> A", nodes={"A": dn.Decision()}),
}
REFUSED |= {"query, undecided", "most_probable, undecided", "over time"}
FINITE = dn.Prior(dn.Uniform(), dict.fromkeys("ABY", plain.TWO_ROWS))


def same_policy(first, second):
    return np.array_equal(first.policy().expected_utility.draws, second.policy().expected_utility.draws)


@pytest.fixture(scope="module")
def fitted():
    model = KNOWN.replace(tables={})
    data = KNOWN.simulate(300, seed=1)
    post = dn.fit(model, data, draws=500, chains=2, seed=1)
    return {
        "known": KNOWN,
        "model": model,
        "data": data,
        "gappy": data.head(8).assign(A=None),
        "post": post,
        "uniform": dn.fit(model, data, prior=dn.Uniform()),
        "event": "Y=yes",
        "values": {"no": 0, "yes": 1},
        "answer": post.query("Y=yes | A=yes"),
        "truth": KNOWN.probability("Y=yes | A=yes"),
    }


@pytest.mark.parametrize("call", CALLS)
def test_it_works_or_is_refused(fitted, tmp_path, call):
    study = SimpleNamespace(**fitted, folder=tmp_path)
    if call in REFUSED:
        with pytest.raises(
            dn.DirinetError, match="'Y' has a table" if call == "coefficients" else "(?i)decision"
        ):
            CALLS[call](study)
    else:
        assert CALLS[call](study)

import numpy as np
import pandas as pd
import pytest

import dirinet as dn
from dirinet.engine.data import node_factors
from dirinet.formats.tables import read_cases
from dirinet.questions import joints, prediction

RNG = np.random.default_rng(0)
WHOLE = pd.DataFrame(RNG.integers(0, [2, 3, 2, 3, 2], (300, 5)), columns=list("ABCDE"))
GAPPY = WHOLE.mask(RNG.random(WHOLE.shape) < 0.2)
GRAPH = "A -> B, A -> C, B -> D, C -> D, D -> E"


@pytest.mark.parametrize("target", range(5))
def test_the_closed_form_agrees_with_elimination_under_gaps_and_interventions(target):
    fitted = dn.fit(GRAPH, WHOLE[:40], prior=dn.Uniform())._fitted
    new = GAPPY.assign(done=np.where(GAPPY["D"].notna() & (GAPPY.index % 3 == 0), "D", ""))
    cases = read_cases(new, fitted.model, intervened="done").cases
    quick, slow = (
        m.predict(fitted.model, fitted.solution, cases, target, None) for m in (joints, prediction)
    )
    np.testing.assert_allclose(quick.probabilities, slow.probabilities)


def test_a_node_that_is_read_as_a_table_has_the_same_likelihood_and_estimate(monkeypatch):
    network = dn.Network(GRAPH, nodes={"B": dn.Logistic(), "D": dn.Ordinal(), "E": dn.NoisyOR()})
    found = []
    for least in 1e-9, np.inf:
        monkeypatch.setattr(node_factors, "_WORTH_A_TABLE", least)
        found.append(
            dn.estimate(network, GAPPY, method="map", prior=dn.Uniform(), restarts=1, seed=0).history
        )
    np.testing.assert_allclose(found[0][:3], found[1][:3])

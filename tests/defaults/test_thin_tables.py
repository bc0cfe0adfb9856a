"""A table with thin rows makes no effect out of nothing, and hides none."""

import numpy as np
import pandas as pd
import pytest

import dirinet as dn
from benchmarks import thin_tables
from benchmarks.coverage import is_within_chance
from benchmarks.thin_tables import EXCLUSIVE_OR, LOPSIDED, THIN, coverage, risk_ratio
from tests.shared import shared

pytestmark = pytest.mark.filterwarnings("error::dirinet.DirinetWarning")


def test_a_treatment_that_does_nothing_is_seldom_significant():
    assert is_within_chance(coverage(THIN, 20), 20)


def test_under_a_uniform_prior_it_nearly_always_is():
    with pytest.warns(dn.DirinetWarning, match="The prior has moved it"):
        assert coverage(THIN, 5, prior=dn.Uniform()) == 0


def test_no_event_in_twenty_cases_is_no_harm_beside_twenty_in_twenty_thousand(monkeypatch):
    assert is_within_chance(coverage(LOPSIDED, 20), 20)
    assert risk_ratio(LOPSIDED._replace(ratio=300), 0).interval()[0] > 30
    monkeypatch.setattr("dirinet.learning.pooling._RARE", 0)
    assert not is_within_chance(coverage(LOPSIDED, 20), 20)


def test_nor_is_it_when_a_third_arm_has_many_events():
    data = {"X": list("aabcc"), "Y": [1, 0, 0, 1, 0], "n": [1, 1999, 10, 150, 350]}
    post = dn.fit("X -> Y", data, weights="n", seed=0)
    assert (post.query("Y=1 | X=b") / post.query("Y=1 | X=a")).interval()[0] < 1


def test_a_real_effect_is_not_pooled_away():
    lower, upper = risk_ratio(THIN._replace(ratio=3), 0).interval()
    assert 1.5 < lower < 3 < upper


def test_confounding_by_an_interaction_needs_its_term(monkeypatch):
    assert is_within_chance(coverage(EXCLUSIVE_OR, 5), 5)
    monkeypatch.setattr("dirinet.learning.pooling._MOST_INTERACTIONS", 0)
    assert not is_within_chance(coverage(EXCLUSIVE_OR, 5), 5)


def useless_ranks_first(runs, **options):
    count = 0
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        test = rng.random(300) < 0.3
        ill = rng.random(300) < np.where(test, 0.3, 0.1)
        data = pd.DataFrame({"test": test, "month": rng.integers(12, size=300), "ill": ill})
        post = dn.fit("test -> ill, month -> ill", data, seed=seed, **options)
        count += post.information("ill").index[0] == "month"
    return count


def test_a_useless_finding_with_many_states_seldom_ranks_above_a_real_one():
    assert is_within_chance(1 - useless_ranks_first(20) / 20, 20)


def test_small_tables_and_full_ones_keep_their_closed_form():
    data = THIN._replace(covariates=1, cases=20_000).data(np.random.default_rng(0))
    assert dn.fit("Z0 -> Y, X -> Y", data).is_exact
    assert dn.fit("X -> Y", data[:200]).is_exact
    thin = dn.fit("Z0 -> Y, X -> Y", data[:200])
    assert "Prior: Hierarchical for 'Y', whose rows are pooled; otherwise Uniform" in repr(thin)
    assert dn.fit("Z0 -> Y, X -> Y", data[:200], method="exact").is_exact


def test_a_public_network_is_learned_better_and_its_beliefs_are_covered():
    network = dn.read_network(shared("networks/insurance.bif"))
    uniform, default = (thin_tables.network_scores(network, 500, 0, prior) for prior in (dn.Uniform(), None))
    assert default[0] < uniform[0] / 2
    assert default[1] > 0.85 > uniform[1]

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dirinet as dn
from tests import oracle
from tests.examples import COMPLETE, HEALTH, WITH_GAPS, rows


@settings(max_examples=20)
@given(st.integers(0, 2**32), st.integers(0, 6))
def test_updating_and_merging_equal_one_fit(seed, cut):
    rng = np.random.default_rng(seed)
    net = oracle.random_net(rng, n=3)
    model, frame = net.network(), net.frame(net.draw_cases(6, rng, gaps=0.15))
    prior = oracle.as_prior(net, oracle.random_priors(net, rng))
    whole, first, second = (
        dn.fit(model, part, prior=prior, method="exact") for part in (frame, frame[:cut], frame[cut:])
    )
    for joined in (first.update(frame[cut:]), second.merge(first)):
        assert joined._solution.mean == pytest.approx(whole._solution.mean, abs=1e-12)
        assert joined.log_marginal_likelihood().value == pytest.approx(whole.log_marginal_likelihood().value)
        assert "Data: 6 cases" in repr(joined)


def test_fading_moves_old_counts_toward_the_prior():
    old = dn.fit("A", rows("x " * 9 + "y", "A"), prior=dn.Dirichlet(2))
    assert old.update(rows("y", "A"), fade=0.5).exponents("A").tolist() == [6.5, 3.5]
    assert old.exponents("A").tolist() == [11, 3]
    forgetful = dn.fit(HEALTH, WITH_GAPS).update(COMPLETE, fade=0)
    assert (forgetful.exponents("H").tolist(), forgetful.notes) == ([3, 4], ())
    with pytest.raises(dn.DirinetError, match="fade must be a number from 0 to 1"):
        old.update(rows("y", "A"), fade=2)


def test_states_and_bins_stay_as_first_fitted():
    first = dn.fit("A", {"A": [1.0, 2.0, 3.0, 4.0]}, bins={"A": 2})
    assert first.update({"A": [10.0, 20.0]}).exponents("A").tolist() == [3, 5]
    with pytest.raises(dn.DirinetError, match="'z'"):
        dn.fit("A", rows("x y", "A")).update(rows("z", "A"))


def test_only_like_posteriors_merge():
    first = dn.fit("A", rows("x y", "A"))
    with pytest.raises(dn.DirinetError, match="the states of 'A' are"):
        first.merge(dn.fit("A", rows("x z", "A")))
    with pytest.raises(dn.DirinetError, match=r"priors differ \(Uniform; Jeffreys\)"):
        first.merge(dn.fit("A", rows("x y", "A"), prior=dn.Jeffreys()))

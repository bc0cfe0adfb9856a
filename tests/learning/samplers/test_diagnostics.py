import arviz as az
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

from dirinet.learning.samplers.diagnostics import diagnose, effective_size


def chains(seed, correlation, shape=(3, 4, 500)):
    return lfilter([1], [1, -correlation], np.random.default_rng(seed).normal(size=shape))


@pytest.mark.parametrize("correlation", [-0.4, 0, 0.7, 0.95])
def test_agrees_with_arviz(correlation):
    draws = chains(1, correlation)
    draws[1, 0] += 0.5  # one chain apart
    draws[2] = np.round(draws[2])  # ties
    found = diagnose(draws)
    np.testing.assert_allclose(found.rhat, [az.rhat(cell) for cell in draws], rtol=1e-3)
    np.testing.assert_allclose(found.ess_bulk, [az.ess(cell, method="bulk") for cell in draws], rtol=0.02)
    tails = [az.ess(cell, method="tail", prob=(0.05, 0.95)) for cell in draws]
    np.testing.assert_allclose(found.ess_tail, tails, rtol=0.02)
    np.testing.assert_allclose(
        effective_size(draws), [az.ess(cell, method="mean") for cell in draws], rtol=0.02
    )


@pytest.mark.parametrize("n", [41, 101, 250])
def test_the_tail_size_is_that_of_arviz_for_odd_and_even_chains(n):
    draws = chains(4, 0.5, (30, 4, n))
    tails = [az.ess(cell, method="tail", prob=(0.05, 0.95)) for cell in draws]
    np.testing.assert_allclose(diagnose(draws).ess_tail, tails, rtol=1e-9)


def test_the_effective_size_of_an_autoregression_is_its_known_one():
    sizes = effective_size(chains(2, 0.8, (200, 4, 2000)))
    assert sizes.mean() == pytest.approx(8000 * 0.2 / 1.8, rel=0.03)


def test_a_chain_with_the_wrong_spread_or_a_drift_is_caught():
    draws = chains(3, 0)
    draws[1, 0] *= 3
    draws[2] += np.linspace(0, 2, 500)
    assert (diagnose(draws).rhat > 1.01).tolist() == [False, True, True]


@pytest.mark.filterwarnings("error")
def test_constant_cells_and_short_chains_have_no_diagnostics():
    draws = chains(4, 0)
    draws[0], draws[1] = 0.1, np.where(draws[1] > 0, 0, -np.inf)
    assert np.isnan(diagnose(draws)).tolist() == [[True, False, False]] * 3
    assert np.isnan(diagnose(draws[..., :3])).all()


@settings(max_examples=20)
@given(st.integers(0, 1000), st.integers(1, 4), st.integers(4, 60))
def test_the_bulk_size_is_the_same_on_any_scale(seed, n_chains, n):
    draws = chains(seed, 0.5, (2, n_chains, n))
    np.testing.assert_allclose(diagnose(np.exp(draws)).ess_bulk, diagnose(draws).ess_bulk)

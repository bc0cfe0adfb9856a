import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats
from scipy.special import betaln

from dirinet.checks.computation.quantities import log_odds
from dirinet.checks.computation.uniforms import cdf_at_odds, through_marginal, through_ranks
from dirinet.core.priors.rows import RowDistributions
from dirinet.posterior.marginals import Atoms, BetaMixture


def beta(a, b):
    return BetaMixture(np.ones(1), np.array([a], float), np.array([b], float))


def one_row(*alpha):
    return RowDistributions(
        np.array([0, len(alpha)]), np.zeros(1, int), np.array(alpha, float), np.zeros(len(alpha))
    )


def by_quadrature(a, b, odds):
    """The log-odds of a Beta(a, b) variable has the density σ(t)^a σ(−t)^b / B(a, b)."""

    def density(t):
        return np.exp(-a * np.logaddexp(0, -t) - b * np.logaddexp(0, t) - betaln(a, b))

    edges = [edge for edge in (-60 / a - 60, -40, -5, 0, 5, 40) if edge < odds] + [odds]
    return sum(integrate.quad(density, *ends)[0] for ends in zip(edges, edges[1:], strict=False))  # noqa: RUF007


@pytest.mark.parametrize(
    ("a", "b", "odds"),
    [
        (2, 5, -1),
        (2, 5, 1.5),
        (0.001, 50, -2000),
        (0.001, 50, -99),
        (0.001, 50, -101),
        (3, 0.002, 900),
        (0.01, 0.02, 0),
    ],
)
def test_the_distribution_function_matches_quadrature_even_past_underflow(a, b, odds):
    assert cdf_at_odds(beta(a, b), np.array([odds], float))[0] == pytest.approx(
        by_quadrature(a, b, odds), rel=1e-6
    )


def test_log_odds_keep_the_distance_from_one():
    log_theta = np.array([[0.0], [-2000.0], [-2000.0]])
    assert log_odds(one_row(1, 1, 1), log_theta)[:, 0] == pytest.approx([2000 - np.log(2), -2000, -2000])


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.floats(-4, 6), min_size=2, max_size=4), st.integers(0, 1000))
def test_right_draws_become_uniform_whatever_the_exponents(powers, seed):
    alpha, rng = 10.0 ** np.array(powers), np.random.default_rng(seed)
    row = one_row(*alpha)
    odds = log_odds(row, row.log_draws(rng, 5000))[0]
    uniforms = through_marginal(beta(alpha[0], alpha[1:].sum()), odds[1000:], odds[:1000], rng)
    assert stats.kstest(uniforms, "uniform").pvalue > 1e-5


def test_poor_cuts_cost_power_but_not_validity():
    rng = np.random.default_rng(0)
    odds = stats.logistic.ppf(rng.beta(2, 5, 4000))
    assert stats.kstest(through_marginal(beta(2, 5), odds, np.zeros(100), rng), "uniform").pvalue > 1e-4
    assert stats.kstest(through_marginal(beta(2, 4), odds, odds, rng), "uniform").pvalue < 1e-10


def test_finite_draws_become_uniform_and_a_value_off_the_list_is_marked():
    rng = np.random.default_rng(0)
    atoms = Atoms(np.array([0.1, 0.7, 0.2]), np.array([0, 0.25, 1]))
    odds = stats.logistic.ppf([*rng.choice(atoms.values, 4000, p=atoms.weights), 0.26])
    *uniforms, wrong = through_marginal(atoms, odds, odds, rng)
    assert stats.kstest(uniforms, "uniform").pvalue > 1e-4
    assert np.isnan(wrong)


def test_ties_favour_neither_sample():
    scores = np.r_[np.full(2000, -1e-16), np.zeros(2000)][None]
    shares = through_ranks(scores, np.random.default_rng(0))[0]
    assert stats.kstest(shares[:2000], "uniform").pvalue > 1e-4

import numpy as np
import pytest
from scipy import stats
from scipy.stats import nbinom

from dirinet.core.nodes.counts import count_cdf
from dirinet.core.nodes.poisson import quantiles


def test_they_are_scipys_for_small_and_large_means_and_in_the_tails():
    chances = np.r_[np.random.default_rng(0).random(300), 1e-12, 1 - 1e-9][:, None]
    means = np.geomspace(1e-4, 1e6, 31)
    assert np.array_equal(quantiles(chances, means), stats.poisson.ppf(chances, means))


@pytest.mark.parametrize("at", [-1, 0, 7.5, 100, 101])
def test_a_negative_binomials_distribution_function(at):
    mean, size = np.ix_(np.geomspace(1e-3, 1e4, 15), np.geomspace(0.01, 1e6, 9))
    assert count_cdf(mean, size, at) == pytest.approx(nbinom.cdf(at, size, size / (size + mean)), abs=1e-7)

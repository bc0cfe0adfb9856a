import numpy as np
from scipy import stats

from dirinet.core.nodes.poisson import quantiles


def test_they_are_scipys_for_small_and_large_means_and_in_the_tails():
    chances = np.r_[np.random.default_rng(0).random(300), 1e-12, 1 - 1e-9][:, None]
    means = np.geomspace(1e-4, 1e6, 31)
    assert np.array_equal(quantiles(chances, means), stats.poisson.ppf(chances, means))

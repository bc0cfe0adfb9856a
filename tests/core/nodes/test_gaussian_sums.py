"""The kernels of large Gaussian mixtures, against NumPy and SciPy."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import dirinet as dn
from dirinet.core.nodes.gaussian_sums import weighted_products


@pytest.mark.parametrize("size", [2, 3, 4, 8])
@pytest.mark.parametrize(("z_lines", "settings"), [(1, (3, 1)), (3, (3, 1)), (3, (3, 700)), (1, (1, 700))])
def test_weighted_products(size, z_lines, settings):
    rng = np.random.default_rng(0)
    z, setting, weights = (
        rng.normal(size=(size, z_lines, 700)),
        rng.integers(4, size=settings),
        rng.random((3, 700)),
    )
    whole = np.broadcast_to(z, (size, 3, 700))
    expected = [np.einsum("ilc,jlc,lc->ij", whole, whole, weights * (setting == s)) for s in range(4)]
    np.testing.assert_allclose(weighted_products(z, setting, weights, 4), expected, atol=1e-10)


def test_a_step_of_a_large_mixture():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal([3, 50], [1, 10], size=(6001, 2)), columns=["x", "y"])
    start = dn.Network(
        "k -> x, k -> y, x -> y",
        {"k": 2},
        ["k"],
        {"k": [0.3, 0.7], "x": [2, 1, 4, 0.5], "y": [40, 2, 8, 60, -1, 12]},
        nodes={"x": dn.Gaussian(by="k"), "y": dn.Gaussian(by="k")},
    )
    x, y = data.to_numpy().T
    first = 0.3 * stats.norm.pdf(x, 2, 1) * stats.norm.pdf(y, 40 + 2 * x, 8)
    second = 0.7 * stats.norm.pdf(x, 4, 0.5) * stats.norm.pdf(y, 60 - x, 12)
    with pytest.warns(dn.DirinetWarning, match="has not converged"):
        found = dn.estimate(start, data, start=start, max_iter=1, accelerate=False)
    assert found.history[0] == pytest.approx(np.log(first + second).sum(), rel=1e-12)
    line = np.polyfit(x, y, 1, w=np.sqrt(first / (first + second)))
    np.testing.assert_allclose(found.model.tables["y"][:2], line[::-1])

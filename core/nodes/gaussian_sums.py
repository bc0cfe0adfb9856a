"""The two loops over cases that take the time of a large Gaussian mixture or hidden Markov model.

Both go by stretches of cases that stay in the cache.
"""

import numpy as np

from dirinet.core.arrays import Floats, Ints
from dirinet.core.kernels import kernel

_STRETCH = 512


@kernel(fastmath={"contract"})
def add_normal_logs(z: Floats, lines: Floats, constants: Floats, sums: Floats, start: int) -> None:
    """sums[s, start + case] −= (lines[s] · z[:, case])² / 2 + constants[s]"""
    residuals = np.empty(_STRETCH)
    for first in range(0, z.shape[1], _STRETCH):
        n = min(_STRETCH, z.shape[1] - first)
        for s in range(len(lines)):
            for case in range(n):
                residuals[case] = lines[s, 0]  # the first line of z is 1
            for i in range(1, len(z)):
                column = z[i, first:]
                slope = lines[s, i]
                for case in range(n):
                    residuals[case] += slope * column[case]
            own = sums[s, start + first :]
            constant = constants[s]
            for case in range(n):
                own[case] -= residuals[case] * residuals[case] / 2 + constant


@kernel(fastmath=True)
def weighted_products(z: Floats, setting: Ints, weights: Floats, n_settings: int) -> Floats:
    """Σ weight · z zᵀ by setting. `z` and `setting` may have length 1 along an axis of `weights`."""
    size = len(z)
    n = weights.shape[1]
    sums = np.zeros((n_settings, size, size + 2))
    weighted = np.empty(_STRETCH)
    for first in range(0, n, _STRETCH):
        length = min(_STRETCH, n - first)
        for line in range(len(weights)):
            at = min(line, z.shape[1] - 1)
            settings = setting[min(line, len(setting) - 1)]
            for i in range(size):
                left = z[i, at, first:]
                share = weights[line, first:]
                for case in range(length):
                    weighted[case] = share[case] * left[case]
                if len(settings) > 1:
                    for j in range(i + 1):
                        for case in range(length):
                            sums[settings[first + case], i, j] += weighted[case] * z[j, at, first + case]
                    continue
                for j in range(0, i + 1, 3):  # three sums at once; any past the diagonal are not used
                    a = z[j, at, first:]
                    b = z[min(j + 1, i), at, first:]
                    c = z[min(j + 2, i), at, first:]
                    with_a = with_b = with_c = 0.0
                    for case in range(length):
                        with_a += weighted[case] * a[case]
                        with_b += weighted[case] * b[case]
                        with_c += weighted[case] * c[case]
                    sums[settings[0], i, j] += with_a
                    sums[settings[0], i, j + 1] += with_b
                    sums[settings[0], i, j + 2] += with_c
    products = np.empty((n_settings, size, size))
    for s in range(n_settings):
        for i in range(size):
            for j in range(size):
                products[s, i, j] = sums[s, max(i, j), min(i, j)]
    return products

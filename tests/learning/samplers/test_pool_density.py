"""The compiled density of a pool, against its plain twin and against SciPy's distributions."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import linalg, special, stats

import dirinet as dn
from dirinet.analytic import pooled
from dirinet.core.kernels import kernel
from dirinet.learning.samplers import pools as kernels
from dirinet.posterior.pools import Pools
from tests.models.helpers import problem_of

SHAPE = (3, 2, 2, 3)
TERMS = ((0,), (1,), (2,), (0, 1))


def case(scale):
    """A move, its pool, and the counts of all the cells. Some rows have none."""
    model = dn.Network({"Y": list("ABC")}, dict(zip("ABCY", SHAPE, strict=True)))
    problem = problem_of(model, dict.fromkeys("ABCY", (1,)), dn.Hierarchical(3, 1.5))
    pool = replace(problem.prior.pools[0], terms=TERMS)
    pools = Pools(problem.layout, replace(problem.prior, pools=(pool,)))
    rng = np.random.default_rng(0)
    counts = np.zeros(problem.layout.n_cells)
    counts[pools.cells[0]] = scale * rng.poisson(3, (12, 3)) * (rng.random((12, 1)) < 0.8)
    return kernels.PoolMove(pools, counts), pool, counts


def oracle(state, counts):
    """log prior + log-likelihood. Two states' contrasts are 1 apart, and a parent's two states 1 in all."""
    child, a, b = (-linalg.helmert(n).T / np.sqrt(2) for n in (3, 3, 2))
    blocks = np.split(state[1:].reshape(-1, 2), [1, 3, 4, 5])
    intercept, of_a, of_b, of_c, of_both = (block @ child.T for block in blocks)
    total = stats.norm.logpdf(state[0], np.log(3), 1.5)
    shares = special.softmax(intercept[0])
    jacobian = ((np.diag(shares) - np.outer(shares, shares)) @ child)[:2]
    total += stats.dirichlet.logpdf(shares, np.ones(3)) + np.log(abs(np.linalg.det(jacobian)))
    for block in blocks[1:]:
        total += stats.multivariate_t.logpdf(block.ravel(), shape=0.8**2 * np.eye(block.size), df=4)
    for (i, j, k), own in zip(np.ndindex(SHAPE[:-1]), counts, strict=True):
        logits = intercept[0] + a[i] @ of_a + b[j] @ of_b + b[k] @ of_c + 2 * b[j] * a[i] @ of_both
        alpha = np.exp(state[0]) * special.softmax(logits)
        total += special.gammaln(alpha + own).sum() - special.gammaln(alpha.sum() + own.sum())
        total -= special.gammaln(alpha).sum() - special.gammaln(alpha.sum())
    return total


_left_over = kernels._left_over


@kernel()
def left_over(packed, counts, z):
    state, pull = np.zeros(len(z)), np.zeros(len(z))
    return _left_over(packed, 0, counts, z, state, pull, np.empty((11, 2 * len(z)))), state, pull


@pytest.mark.parametrize("scale", [1, 0.37, 500])
@pytest.mark.parametrize("level", [-4.5, -1.3, 0.4, 4.5])
def test_the_density_and_its_gradient(scale, level):
    move, pool, counts = case(scale)
    rows = counts[move.pools.cells[0]]
    (fit,) = move.fits
    z = np.append(level, np.random.default_rng(1).standard_normal(pool.size - 1))
    value, state, pull = left_over(move._packed, counts, z)
    assert state == pytest.approx(fit.state(z))

    alpha = pool.exponents(state[:, None], pool.settings)[..., 0]
    assert move.exponents(state)[move.pools.cells[0]] == pytest.approx(alpha)
    twin = pool.log_density(state[:, None])[0] + pooled.log_likelihood(alpha, rows)
    assert twin == pytest.approx(oracle(state, rows), abs=1e-7)

    steps = 1e-5 * np.eye(len(z))
    jacobian = np.array([fit.state(z + step) - fit.state(z - step) for step in steps]) / 2e-5
    log_approximation = stats.norm.logpdf(z).sum() - np.linalg.slogdet(jacobian)[1]
    assert value + move.log_constant == pytest.approx(twin - log_approximation, abs=1e-6)

    ups, downs = ([left_over(move._packed, counts, z + sign * step)[0] for step in steps] for sign in (1, -1))
    assert pull == pytest.approx(np.subtract(ups, downs) / 2e-5, abs=1e-4)


@pytest.mark.parametrize("axis", range(4))
def test_a_relabelled_state_gives_the_relabelled_table_and_is_as_likely(axis):
    pool = case(1)[1]
    state = pool.draws(np.random.default_rng(0), 1)[:, 0]
    order = np.roll(np.arange(SHAPE[axis]), 1)
    both = np.column_stack([state, pool.relabelled(state, axis, order)])
    before, after = (table.reshape(SHAPE) for table in pool.exponents(both, pool.settings).transpose(2, 0, 1))
    assert after == pytest.approx(before.take(order, axis))
    assert np.ptp(pool.log_density(both)) == pytest.approx(0, abs=1e-9)

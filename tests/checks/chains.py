"""Problems, and cheap Markov chains whose stationary distribution is known exactly."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import gammaincinv, gammaln, log_ndtr, ndtr

import dirinet as dn
from dirinet._inputs import prepare_any
from dirinet.checks.computation.verdict import compare_runs
from dirinet.learning.exact import exact_posterior, solution_of
from dirinet.posterior.blocks import Sample

CANDIDATES = dn.Prior(
    dn.Uniform(),
    {
        "H": dn.Candidates([[0.75, 0.25], [0.9, 0.1], [0.999, 0.001]]),
        "S | H=T": dn.Fixed([0.1, 0.9]),
        "S | H=F": dn.Candidates([[0.25, 0.75], [0.5, 0.5]]),
    },
)
LOPSIDED = dn.Network(
    "A -> C, B -> C, C -> D",
    states={
        "A": ["a0", "a1", "a2"],
        "B": ["b0", "b1", "b2"],
        "C": ["c0", "c1"],
        "D": ["d0", "d1", "d2", "d3"],
    },
)


def lopsided_cases(n, seed=0):
    rng = np.random.default_rng(seed)
    a, b = rng.choice(3, n, p=[0.6, 0.3, 0.1]), rng.choice(3, n, p=[0.2, 0.3, 0.5])
    c = (rng.random(n) < 0.05 + 0.4 * a + 0.05 * b).astype(int)
    d = np.where(c == 1, rng.choice(4, n, p=[0.9, 0.1, 0, 0]), rng.choice(4, n, p=[0.1, 0.2, 0.3, 0.4]))
    return pd.DataFrame(
        {k: [f"{k.lower()}{i}" for i in v] for k, v in zip("ABCD", (a, b, c, d), strict=True)}
    )


def exact(model, data, prior=None, seed=0, **reading):
    return exact_posterior(
        prepare_any(model, data, prior, pools=False, **reading).problem, np.random.default_rng(seed)
    )


def independent(solution, rng, n):
    """(cells, n) fresh draws of log θ."""
    return solution_of(solution.problem, solution.blocks, int(rng.integers(2**63)), 1, n).log_theta()


def sticky(solution, rng, move=0.5, draws=1000):
    """At each step, a fresh draw with probability `move`, and otherwise the same one again."""
    moved = rng.random((4, draws)) < move
    moved[:, 0] = True
    return as_draws(solution, independent(solution, rng, int(moved.sum()))[:, moved.cumsum() - 1])


def autoregressive(solution, rng, rho=0.5, draws=1000, spread=1.0):
    """Each Gamma variable behind a Dirichlet row follows an AR(1) series, through its quantile function."""
    rows, grid = solution.conjugate.rows, np.linspace(-7, 7, 1401)
    noise = rng.standard_normal((len(rows.alpha), 4, draws))
    noise[..., 1:] *= np.sqrt(1 - rho**2)
    normal = spread * lfilter([1], [1, -rho], noise).reshape(len(noise), -1)
    logs = np.empty(normal.shape)
    for alpha in np.unique(rows.alpha):
        tiny = (log_ndtr(grid) + gammaln(alpha + 1)) / alpha
        quantiles = np.where(tiny < -40, tiny, np.log(np.maximum(gammaincinv(alpha, ndtr(grid)), 1e-300)))
        logs[rows.alpha == alpha] = np.interp(normal[rows.alpha == alpha], grid, quantiles)
    return as_draws(solution, logs - np.logaddexp.reduceat(logs, rows.starts[:-1])[rows.row_of_cell])


def as_draws(solution, log_theta):
    cells = solution.problem.prior.free_cells
    return Sample(cells, log_theta[cells].reshape(len(cells), 4, -1), "nuts")


def outcome_of(solution, draws, rng):
    return compare_runs(solution, {"nuts": draws}, rng)

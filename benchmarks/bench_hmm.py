"""Baum-Welch on one long sequence, against hmmlearn."""

import tracemalloc
import warnings
from collections.abc import Iterator

import numpy as np

import dirinet as dn
from benchmarks.harness import Result, best_time, speedup
from dirinet._inputs import prepare_any
from dirinet.analytic.maximization import MaximumLikelihood
from dirinet.core.arrays import Floats, Ints

STEPS, STATES, SYMBOLS = 1_000_000, 8, 20
PASSES = 10


def run() -> Iterator[Result]:
    rng = np.random.default_rng(0)
    symbols = _random_model(rng).simulate(STEPS, seed=rng)["symbol"].cat.codes.to_numpy().astype(np.int64)
    start = _random_model(rng)
    problem = prepare_any(dn.HMM(STATES, range(SYMBOLS)), [symbols], None).problem
    maximizer, log_theta = MaximumLikelihood(problem.prior), np.log(start._theta)

    def one_pass() -> Floats:
        return maximizer(problem.data.expected_counts(log_theta)[1])

    def many_passes() -> Floats:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", dn.DirinetWarning)  # it is stopped before it converges
            return dn.estimate(start, [symbols], start=start, max_iter=PASSES, accelerate=False).model._theta

    size = f"{STEPS:,} steps, {STATES} states, {SYMBOLS} symbols"
    for work, ours, passes in (
        (f"One Baum-Welch pass: {size}", one_pass, 1),
        (f"{PASSES} passes by `estimate`, with reading the sequence", many_passes, PASSES),
    ):
        theirs: list[Floats] = []
        peer = best_time(
            lambda n=passes, out=theirs: out.append(_hmmlearn(start, symbols, n)),
            3 if passes == 1 else 1,
            warm_up=False,
        )
        np.testing.assert_allclose(ours(), theirs[0], atol=1e-8)
        yield speedup(work, best_time(ours, warm_up=False), "hmmlearn (scaling)", peer, 3)

    short, long = (_peak_bytes(start, symbols[:length]) for length in (STEPS // 4, STEPS))
    yield Result(
        "Memory of a pass when the sequence is 4 times as long",
        f"{short / 1e6:.0f} MB, then {long / 1e6:.0f} MB",
        "",
        f"{long / short:.2f}×",
        "linear: at most 4.2×",
        long <= 4.2 * short,
    )


def _random_model(rng: np.random.Generator) -> dn.HMM:
    tables = {
        "start": rng.dirichlet(np.ones(STATES)),
        "transition": rng.dirichlet(np.ones(STATES), STATES),
        "emission": rng.dirichlet(np.ones(SYMBOLS), STATES),
    }
    return dn.HMM(STATES, range(SYMBOLS), tables=tables)


def _hmmlearn(start: dn.HMM, symbols: Ints, passes: int) -> Floats:
    from hmmlearn.hmm import CategoricalHMM

    peer = CategoricalHMM(
        STATES, n_features=SYMBOLS, n_iter=passes, tol=-1, init_params="", implementation="scaling"
    )
    peer.startprob_, peer.transmat_, peer.emissionprob_ = (table.copy() for table in start.tables.values())
    peer.fit(symbols[:, None])
    return np.concatenate([peer.startprob_, peer.transmat_.ravel(), peer.emissionprob_.ravel()])


def _peak_bytes(model: dn.HMM, symbols: Ints) -> int:
    """Reading, reducing and one pass. Python's tracer sees the arrays of NumPy and of numba."""
    tracemalloc.start()
    dn.log_likelihood(model, [symbols])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak

"""Baum-Welch on one long sequence against hmmlearn, and on a panel with and without a covariate."""

import tracemalloc
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

import dirinet as dn
from benchmarks.harness import Result, best_time, seconds, speedup
from dirinet._inputs import prepare_any
from dirinet.core.arrays import Floats, Ints
from dirinet.learning.em import stepper

STEPS, STATES, SYMBOLS = 1_000_000, 8, 20
PASSES = 10
PEOPLE, WAVES = 10_000, 10


def run() -> Iterator[Result]:
    yield from symbols_against_hmmlearn()
    yield numbers_against_hmmlearn()
    yield from panel()


def symbols_against_hmmlearn() -> Iterator[Result]:
    rng = np.random.default_rng(0)
    symbols = _random_model(rng).simulate(STEPS, seed=rng)["symbol"].cat.codes.to_numpy().astype(np.int64)
    start = _random_model(rng)
    step = stepper(prepare_any(dn.HMM(STATES, range(SYMBOLS)), [symbols], None).problem)

    def one_pass() -> Floats:
        return step(start._theta)

    def many_passes() -> Floats:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", dn.DirinetWarning)  # it is stopped before it converges
            return dn.estimate(start, [symbols], start=start, max_iter=PASSES, accelerate=False).model._theta

    size = f"{STEPS:,} steps, {STATES} states, {SYMBOLS} symbols"
    for work, ours, passes, target in (
        (f"One Baum-Welch pass: {size}", one_pass, 1, 8),
        (f"{PASSES} passes by `estimate`, with reading the sequence", many_passes, PASSES, 6),
    ):
        theirs: list[Floats] = []
        peer = best_time(
            lambda n=passes, out=theirs: out.append(_hmmlearn(start, symbols, n)),
            3 if passes == 1 else 1,
            warm_up=False,
        )
        np.testing.assert_allclose(ours(), theirs[0], atol=1e-8)
        yield speedup(work, best_time(ours, warm_up=False), "hmmlearn (scaling)", peer, target)

    short, long = (_peak_bytes(start, symbols[:length]) for length in (STEPS // 4, STEPS))
    yield Result(
        "Memory of a pass when the sequence is 4 times as long",
        f"{short / 1e6:.0f} MB, then {long / 1e6:.0f} MB",
        "",
        f"{long / short:.2f}×",
        "linear: at most 4.2×",
        long <= 4.2 * short,
    )


def numbers_against_hmmlearn() -> Result:
    from hmmlearn.hmm import GaussianHMM

    rng = np.random.default_rng(0)
    states = _random_model(rng).simulate(STEPS, seed=rng, include_hidden=True)["state"].cat.codes.to_numpy()
    values, start = rng.normal(states, 0.7), _random_model(rng).tables
    means = np.arange(STATES) + rng.normal(0, 0.3, STATES)
    model = dn.HMM(STATES, numeric=["y"])
    problem = prepare_any(model, pd.DataFrame({"y": values}), None).problem
    (node,), step = problem.layout.nodes, stepper(problem)
    normals = node.parameters(np.column_stack([means, np.ones(STATES)]).ravel())
    theta = np.concatenate([start["start"], start["transition"].ravel(), normals])
    peer = GaussianHMM(STATES, covars_prior=0, n_iter=1, init_params="", implementation="scaling")

    def theirs() -> None:
        peer.startprob_, peer.transmat_ = start["start"].copy(), start["transition"].copy()
        peer.means_, peer.covars_ = means[:, None].copy(), np.ones((STATES, 1))
        peer.fit(values[:, None])

    ours, peers = best_time(lambda: step(theta)), best_time(theirs, warm_up=False)
    found = problem.model._with_theta(step(theta)).tables
    np.testing.assert_allclose(found["transition"], peer.transmat_, atol=1e-8)
    expected = np.column_stack([peer.means_[:, 0], np.sqrt(peer.covars_[:, 0, 0])])
    np.testing.assert_allclose(found["emission"], expected.ravel(), atol=1e-8)
    work = f"One pass of a Gaussian HMM: {STEPS:,} steps, {STATES} states"
    return speedup(work, ours, "hmmlearn (scaling)", peers, 5)


def panel() -> Iterator[Result]:
    """Three states and five symbols. Staying in a state is likelier where the covariate is high."""
    rng = np.random.default_rng(0)
    dose, states = rng.normal(size=(PEOPLE, WAVES)), rng.integers(3, size=(PEOPLE, WAVES))
    for wave in range(1, WAVES):
        stays = rng.logistic(size=PEOPLE) < 1 + dose[:, wave]
        states[stays, wave] = states[stays, wave - 1]
    symbols = np.where(rng.random(states.shape) < 0.7, states, rng.integers(5, size=states.shape))
    columns = {"y": symbols.ravel(), "dose": dose.ravel(), "treated": dose.ravel() > 0}
    data = pd.DataFrame({"id": np.repeat(np.arange(PEOPLE), WAVES), **columns})

    def timed(model: Any, *used: str) -> float:
        options = {"sequence": "id", "restarts": 1, "max_iter": PASSES, "accelerate": False, "seed": 0}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", dn.DirinetWarning)  # it is stopped before it converges
            return best_time(lambda: dn.estimate(model, data[["id", "y", *used]], **options))

    plain, logistic = timed(dn.HMM(3)), {"numeric": ["dose"], "nodes": {"s": dn.Logistic()}}
    for covariate, kind, nodes in ("treated", "a binary", {}), ("dose", "a numeric, logistic", logistic):
        ours = timed(
            dn.Dynamic(f"lag(s) -> s, {covariate} -> s, s -> y", {"s": 3}, ["s"], **nodes), covariate
        )
        work = (
            f"{PASSES} passes by `estimate`: {PEOPLE:,} sequences of {WAVES}, `Dynamic` with {kind} covariate"
        )
        peer = f"`HMM` without it {seconds(plain)}"
        yield Result(
            work, seconds(ours), peer, f"{ours / plain:.2f}× as long", "at most 3×", ours <= 3 * plain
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

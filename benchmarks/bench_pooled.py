"""What the default prior costs beside `Uniform()`, and what pooling gains on new cases."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import dirinet as dn
from benchmarks.bench_sampling import with_gaps
from benchmarks.harness import DATA, Result, best_time, seconds
from dirinet._inputs import prepare

SEEDS = (1, 2, 3)
"""Several, since some chains are lengthened and others are not."""


def run() -> Iterator[Result]:
    yield beside_uniform(0, 5)
    yield beside_uniform(0.1, 1.5)
    for name in ("insurance", "hepar2"):
        for n in (200, 1000):
            yield held_out_log_loss(name, n)


def beside_uniform(share: float, target: float) -> Result:
    network, frame = with_gaps("alarm", 10_000, share)

    def mean_time(prior: Any) -> float:
        def work() -> None:
            for seed in SEEDS:
                dn.fit(network, frame, prior=prior, seed=seed).beliefs()

        return best_time(work, 1) / len(SEEDS)

    ours = mean_time(None)
    uniform = mean_time(dn.Uniform())
    return Result(
        f"The default `fit` and all beliefs, ALARM, 10,000 cases, {share:.0%} gaps",
        seconds(ours),
        f"`Uniform()` {seconds(uniform)}",
        f"{ours / uniform:.2g}× as long",
        f"at most {target:g}×",
        ours <= target * uniform,
    )


def held_out_log_loss(name: str, n: int) -> Result:
    """Nats for each of 10,000 new cases, under the network of posterior means."""
    network = dn.read_network(DATA / f"networks/{name}.bif")
    train, test = network.simulate(n, seed=1), network.simulate(10_000, seed=2)
    counts = prepare(network, test, dn.Uniform()).problem.data.counts

    def loss(prior: Any) -> float:
        theta = dn.fit(network, train, prior=prior, seed=3).mean_network()._theta
        return float(-counts @ np.log(theta)) / len(test)

    ours, rivals = loss(dn.Hierarchical()), {str(p): loss(p) for p in (dn.Uniform(), dn.BDeu(1), dn.BDeu(10))}
    gain = min(rivals.values()) - ours
    peers = ", ".join(f"{prior} {value:.3f}" for prior, value in rivals.items())
    work = f"Held-out log-loss of `Hierarchical`, {name}, {n:,} cases"
    return Result(work, f"{ours:.3f}", peers, f"{gain:.3f} lower", "lowest", gain > 0)

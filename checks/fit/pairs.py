"""Predictive checks on pairs of variables, which point at missing arcs.

The graph says that, given its parents U, a variable Y is independent of any X that is not its descendant. The
discrepancy is the G² of that independence: twice the gain in log-likelihood from adding the arc X → Y.

Replicates come from the posterior predictive distribution, given that they share the data's counts N(y,u) and
N(x,u). That is hypergeometric for every θ, so the check judges the graph and not the prior (the conditional
predictive check of Bayarri and Berger, 2000). Gaps and hidden variables are first filled in from posterior
draws (Gelman and others, 2005), which makes the check cautious. To allow for the number of pairs, each is
compared with the *largest* standardised discrepancy of each replicate (Westfall and Young, 1993).
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dirinet.checks.fit.samples import MOST_CASES
from dirinet.core.arrays import Floats, Ints, chunks
from dirinet.core.data.cases import Cases
from dirinet.core.limits import enforce
from dirinet.core.network.base import Model
from dirinet.core.network.model import Network
from dirinet.core.progress import report_progress
from dirinet.engine.factors import ancestors
from dirinet.learning.responses import NO_SCORE, Score

# √G² has a standard deviation of 0.6 to 0.7 in a full table. A floor keeps tables that are almost always
# zero from owning the maximum.
_LEAST_SPREAD = 0.5


class PairChecks(NamedTuple):
    """One entry for each pair that an arc could join, in its more telling direction; the worst first."""

    sources: Ints
    targets: Ints
    observed: Floats
    """The discrepancy, averaged over the completions."""
    replicated: Floats
    """Its mean in the replicates."""
    z: Floats
    """Its square root, in standard deviations above the replicates' mean."""
    p: Floats
    """The chance that some pair of a replicate is as far off."""


NO_PAIRS = PairChecks(*np.zeros((2, 0), int), *np.zeros((4, 0)))


class Excess(NamedTuple):
    """The states of a pair that occur together most beyond what the graph expects."""

    source_state: int
    target_state: int
    observed: float
    expected: float


def candidate_sources(network: Network) -> list[Ints]:
    """For each variable, those from which a new arc to it would make no cycle."""
    families = network._families
    n = len(network.variables)
    allowed = np.outer(families.n_states > 1, families.n_states > 1)
    is_covariate = np.isin(network.variables, network.covariates)
    allowed &= ~np.outer(is_covariate, is_covariate)
    for v in range(n):
        allowed[ancestors(network, [v]), v] = False
        allowed[v, families.members[families.starts[v] : families.starts[v + 1]]] = False
    return [np.flatnonzero(line) for line in allowed]


def pair_work(model: Model, n_cases: float) -> float:
    """About how many random counts one replicate needs, at most; or what takes as long, for score tests."""
    if not isinstance(model, Network) or model.nodes:
        return len(model._family) * len(model.variables) * (100 + min(n_cases, MOST_CASES) / 20)
    spare = model._families.n_states - 1
    return sum(
        float(min(model._layout.table(name).n_rows, n_cases / 2) * spare[v] * spare[sources].sum())
        for v, (name, sources) in enumerate(zip(model.variables, candidate_sources(model), strict=True))
    )


def check_pairs(
    network: Network, completions: Sequence[Cases], replicates: int, rng: np.random.Generator
) -> PairChecks:
    """`completions` are the same cases, each of weight 1, with their gaps filled from different draws."""
    candidates = candidate_sources(network)
    sources = np.concatenate(candidates)
    targets = np.repeat(np.arange(len(candidates)), list(map(len, candidates)))
    each = -(-replicates // len(completions))
    what = f"Checking {len(sources):,} pairs of variables"
    enforce("memory_bytes", 40 * len(sources) * each * len(completions), what, "Use fewer replicates.")
    observed = np.zeros((len(sources), len(completions)))
    replicated = np.zeros((len(sources), len(completions), each))
    x_log_x = _x_log_x(len(completions[0]))
    for target, candidate in enumerate(candidates):
        first = int(np.searchsorted(targets, target))
        for i, cases in enumerate(completions):
            for places, tables in _tables(network, cases, target, candidate):
                observed[first + places, i], replicated[first + places, i] = _discrepancies(
                    tables, each, x_log_x, rng
                )
        report_progress("Checking pairs of variables", target + 1, len(candidates))
    return ranked(sources, targets, observed, replicated.reshape(len(sources), each * len(completions)))


def ranked(sources: Ints, targets: Ints, observed: Floats, replicated: Floats) -> PairChecks:
    """From each pair's discrepancies: `observed` is (pairs, draws), and `replicated` (pairs, replicates)."""
    z, p = _judged(np.sqrt(observed).mean(axis=1), np.sqrt(replicated))
    means = observed.mean(axis=1), replicated.mean(axis=1)
    # Clear failures share the least p. Among them z is noisy, so the gain by Akaike's criterion decides.
    gain = np.where(p == 1 / (replicated.shape[1] + 1), means[0] - 2 * means[1], z)
    return each_pair_once(PairChecks(sources, targets, *means, z, p), np.lexsort((-gain, p)))


def each_pair_once(checks: PairChecks, order: Ints) -> PairChecks:
    """In this order, without the later of a pair's two directions."""
    unordered = np.sort([checks.sources, checks.targets], axis=0)[:, order]
    kept = order[np.sort(np.unique(unordered, axis=1, return_index=True)[1])]
    return PairChecks(*(values[kept] for values in checks))


def shuffled_score(rows: Ints, source: Ints, child: Ints, replicates: int, rng: np.random.Generator) -> Score:
    """G² of one source, as a multiple of a χ² that has its replicates' mean and at least their variance."""
    shape = tuple(int(codes.max()) + 1 for codes in (rows, source, child))
    enforce("memory_bytes", 32 * math.prod(shape), "A test of fit", "Use a smaller `max_cases`.")
    counts = np.bincount(np.ravel_multi_index((rows, source, child), shape), minlength=math.prod(shape))
    (observed,), (replicated,) = _discrepancies(
        counts.reshape(1, *shape), replicates, _x_log_x(len(child)), rng
    )
    if not (mean := float(replicated.mean())) > 1e-9:
        return NO_SCORE
    scale = max(1.0, float(replicated.var()) / (2 * mean))
    return Score(observed / scale, max(mean / scale, 1.0), observed)


def _x_log_x(most: int) -> Floats:
    counts = np.arange(most + 1.0)
    return counts * np.log(np.maximum(counts, 1))


def largest_excess(network: Network, completions: Sequence[Cases], source: int, target: int) -> Excess:
    observed: Floats = np.zeros(network._families.n_states[[source, target]])
    expected = observed.copy()
    for cases in completions:
        for _, (table,) in _tables(network, cases, target, np.array([source])):
            observed += table.sum(axis=0) / len(completions)
            shares = table.sum(axis=1) / table.sum(axis=(1, 2))[:, None]
            expected += table.sum(axis=2).T @ shares / len(completions)
    at = np.unravel_index(np.argmax(np.sqrt(observed) - np.sqrt(expected)), observed.shape)
    return Excess(int(at[0]), int(at[1]), float(observed[at]), float(expected[at]))


def _tables(network: Network, cases: Cases, target: int, sources: Ints) -> Iterator[tuple[Ints, Ints]]:
    """Places in `sources`, with counts (places, the target's occupied rows, source's states, target's)."""
    families = network._families
    family = slice(families.starts[target], families.starts[target + 1] - 1)
    codes = cases.codes if cases.intervened is None else cases.codes[:, ~cases.intervened[target]]
    occupied, row = np.unique(families.strides[family] @ codes[families.members[family]], return_inverse=True)
    for n_states in np.unique(families.n_states[sources]).tolist():
        shape = (len(occupied), n_states, int(families.n_states[target]))
        base = row * shape[1] * shape[2] + codes[target]
        size = math.prod(shape)
        enforce("memory_bytes", 32 * size, f"Checking the pairs of {network.variables[target]!r}")
        alike = np.flatnonzero(families.n_states[sources] == n_states)
        for places in (alike[some] for some in chunks(len(alike), size)):
            counts = [
                np.bincount(base + np.int64(shape[2]) * codes[x], minlength=size) for x in sources[places]
            ]
            yield places, np.reshape(counts, (len(places), *shape))


def _discrepancies(tables: Ints, n: int, x_log_x: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """G² of each source (sources,), and of `n` replicates with the same margins (sources, n)."""
    by_source = tables.sum(axis=3)
    by_target = tables.sum(axis=2)
    varied = (np.count_nonzero(by_source, axis=2) > 1) & (np.count_nonzero(by_target, axis=2) > 1)
    owner = np.nonzero(varied)[0]
    tables = tables[varied]
    by_source = by_source[varied]
    by_target = by_target[varied]
    margins = x_log_x[by_source.sum(axis=1)] - x_log_x[by_source].sum(axis=1) - x_log_x[by_target].sum(axis=1)
    sums = np.zeros((len(varied), n + 1))
    for here in chunks(len(owner), n * by_target.shape[1]):
        shuffled = _shuffled(by_source[here], by_target[here], n, x_log_x, rng)
        cells = np.column_stack([x_log_x[tables[here]].sum(axis=(1, 2)), shuffled])
        np.add.at(sums, owner[here], 2 * (cells + margins[here, None]))
    sums = np.maximum(sums, 0)  # below 0 only by rounding
    return sums[:, 0], sums[:, 1:]


def _shuffled(by_source: Ints, by_target: Ints, n: int, x_log_x: Floats, rng: np.random.Generator) -> Floats:
    """(tables, n) Σ N log N over random tables with these margins, dealt out cell by cell from an urn."""
    urn = np.repeat(by_target.T[:, :, None], n, axis=2)
    total = np.zeros(urn.shape[1:])
    for size in by_source.T[:-1]:
        live = np.flatnonzero(size)
        wanted = np.repeat(size[live, None], n, axis=1)
        others = urn[:, live].sum(axis=0)
        for state, colour in enumerate(urn):
            others -= colour[live]
            drawn = wanted if state == len(urn) - 1 else rng.hypergeometric(colour[live], others, wanted)
            total[live] += x_log_x[drawn]
            colour[live] -= drawn
            wanted = wanted - drawn
    return total + x_log_x[urn].sum(axis=0)


def _judged(observed: Floats, replicated: Floats) -> tuple[Floats, Floats]:
    """z and p. Like the data, each replicate is standardised by the moments of the others."""
    n = replicated.shape[1]
    centre = replicated.mean(axis=1)
    apart = replicated - centre[:, None]
    squares = (apart**2).sum(axis=1)
    z = (observed - centre) / np.sqrt(np.maximum(squares / (n - 1), _LEAST_SPREAD**2))
    others = (squares[:, None] - apart**2 * n / (n - 1)) / (n - 2)
    largest = (apart * n / (n - 1) / np.sqrt(np.maximum(others, _LEAST_SPREAD**2))).max(axis=0, initial=0.0)
    return z, (1 + n - np.searchsorted(np.sort(largest), z, side="left")) / (n + 1)

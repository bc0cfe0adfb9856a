"""E[target | findings] at many points, by the method that suits it."""

import math
from collections.abc import Sequence
from functools import cached_property
from textwrap import shorten

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints, chunks, log, spans
from dirinet.core.errors import LimitError
from dirinet.core.limits import current_limits, limits
from dirinet.core.network.model import Network
from dirinet.core.progress import report_progress
from dirinet.engine.findings import Findings
from dirinet.questions.draws import Average, Draws
from dirinet.questions.mixed.forward import Forward, stratified
from dirinet.questions.mixed.summing import Summed
from dirinet.questions.mixed.targets import Estimates, Target

_MOST_WORK = 4e8
"""Values worked out, over all the points."""
_MOST_WORK_A_POINT = 1e7
_CASES_A_BLOCK = 128
_DRAWS_ALIKE = 50
_DRAWS_TRIED = 200
_SHARE_OF_NOISE = 0.04
"""Of an answer's variance over the draws. It widens an interval by 2%."""
# Effective cases for one point, by whether the points are draws: what is aimed at, and what will do.
_WANTED = {False: 10_000, True: 100}
_FEWEST = {False: 100, True: 20}
_PLENTY = 2500
"""A draw works overtime to get its error under half the sd, but no further than to these effective cases."""
_WORK_OF_A_GROUP = 25
_ROUGHEST = 0.05
"""A probability with a larger error, as a share of it, has been met by too few cases."""


class Expectations:
    """`n_points` is how many points it is meant for, which decides what is affordable."""

    def __init__(self, findings: Findings, targets: Sequence[Target], n_points: int) -> None:
        self.findings = findings
        self.targets = targets
        self.needed = findings.needed_for(v for target in targets for v in target.variables)
        self.places = places_of(findings.network, self.needed)
        self._allowed_work = min(_MOST_WORK / n_points, _MOST_WORK_A_POINT)

    @property
    def is_summed(self) -> bool:
        return self._summed is not None

    def at(self, theta: Floats) -> Estimates:
        """From θ[`places`] (places, points).

        Simulated cases have the same random numbers at every point, so that the points differ by θ alone.
        """
        if self._summed is not None:
            parts = [
                self._summed(self._points(theta[:, some]))
                for some in chunks(theta.shape[1], self.findings.network._layout.size)
            ]
            return Estimates(
                np.hstack([p.values for p in parts]), np.concatenate([p.log_evidence for p in parts])
            )
        blocks = min(self._blocks_within(self._allowed_work), 2048 if theta.shape[1] == 1 else 8)
        return self._simulated(theta, blocks, are_draws=False)

    def average(self, source: Draws, asked: Findings | None = None, *, is_alone: bool = False) -> Average:
        """With a note on any Monte Carlo error. `asked` is the findings as written, for an error.

        A probability that `is_alone` is the whole answer, so its error must be small beside it.
        """
        named = [*self.findings.variables, *(v for target in self.targets for v in target.variables)]
        are_draws = source.solution is not None
        theta = source.drawn_for(named).theta(self.places) if are_draws else source.mean[self.places, None]
        found = self.at(theta) if self.is_summed else self._precise(theta, are_draws)
        if np.isneginf(found.log_evidence).all():
            raise (asked or self.findings).impossible()
        if is_alone and not self.is_summed:
            found = self._clear_of_zero(found, theta, source)
        rows = np.vstack([found.log_evidence, np.nan_to_num(found.values)])
        average = Average.of(
            rows, None, rows if are_draws else None, is_exact=self.is_summed and not are_draws
        )
        return average._replace(notes=_simulation_note(found, self.targets, are_draws=are_draws))

    def _precise(self, theta: Floats, are_draws: bool) -> Estimates:
        """A trial says how many cases are needed. Where few fit the findings, it works longer, or refuses.

        Draws change their random numbers from time to time, so that the errors average out. Two questions
        still have the same ones, and their errors largely cancel in a contrast.
        """
        n = theta.shape[1]
        if are_draws:
            some = theta[:, :: max(1, n // _DRAWS_TRIED)]
            found = self._simulated(some, 2, True)
            needed = _blocks_needed(found) if n > _DRAWS_TRIED else 8
            blocks = min(needed, self._blocks_within(self._allowed_work), 2048)
            if needed > 8 * blocks > 16:  # so much noise hid how far the draws differ
                found = self._simulated(some, blocks, True)
                needed = _blocks_needed(found)
        else:
            found = self.at(theta)
            needed = blocks = found.cases // _CASES_A_BLOCK
        worst = found
        if are_draws:  # one point can afford the cases that meet a rare cause
            long = min(self._blocks_within(_MOST_WORK_A_POINT), 256)
            typical = found.log_evidence.argsort()[some.shape[1] // 2]
            worst = min(found, self._simulated(some[:, [typical]], long, False), key=_effective_a_block)
        a_block = _effective_a_block(worst)
        longest = self._blocks_within(_MOST_WORK * min(10 / n, 1))
        wanted = max(_WANTED[are_draws] / a_block, min(needed / 8, _PLENTY / a_block))
        blocks = max(blocks, min(2 ** math.ceil(math.log2(wanted)), longest))
        if blocks * a_block < _FEWEST[are_draws]:
            raise too_rare(self.findings, worst.cases, worst.effective, are_draws=are_draws)
        if are_draws or blocks * _CASES_A_BLOCK > found.cases:
            found = self._simulated(theta, blocks, are_draws)
        if found.effective < _FEWEST[are_draws]:
            raise too_rare(self.findings, found.cases, found.effective, are_draws=are_draws)
        return found

    def _clear_of_zero(self, found: Estimates, theta: Floats, source: Draws) -> Estimates:
        """If few cases meet the one event, it is made a finding: P(event, findings) / P(findings)."""
        assert found.errors is not None
        streams = math.ceil(theta.shape[1] / _DRAWS_ALIKE)
        if found.errors[0] / streams**0.5 < _ROUGHEST * np.nanmean(found.values):
            return found
        event = self.findings.with_event(self.targets[0].states, self.targets[0].ranges)
        if event.is_impossible(source.mean):
            return found
        are_draws = source.solution is not None
        joint = Expectations(event, [Target({}, {})], source.n_points)._precise(theta, are_draws)
        with np.errstate(invalid="ignore"):
            values = np.exp(joint.log_evidence - found.log_evidence)[None]
        errors = np.sqrt(np.nanmean(values**2, axis=1) * (1 / joint.effective + 1 / found.effective))
        return found._replace(values=values, errors=errors, cases=joint.cases)

    @cached_property
    def _summed(self) -> Summed | None:
        now = current_limits()
        most = max(int(self._allowed_work), 1000)
        try:
            with limits(
                step_cells=min(most, now.step_cells), memory_bytes=min(400 * most + 10**6, now.memory_bytes)
            ):
                summed = Summed(self.findings, self.targets)
        except LimitError:
            return None
        return summed if summed.work <= most * len(self.targets) else None

    def _points(self, theta: Floats) -> Floats:
        return points_from(self.findings.network, self.places, theta)

    def _blocks_within(self, work: float) -> int:
        a_case = work_of_a_case(self.findings.network, self.needed) + len(self.targets)
        return max(2, int(work / (_CASES_A_BLOCK * a_case)))

    def _simulated(self, theta: Floats, blocks: int, are_draws: bool) -> Estimates:
        """Each block is a Latin hypercube of its own, so the blocks' spread gives the error."""
        n = theta.shape[1]
        cases = blocks * _CASES_A_BLOCK
        unmet = np.inf
        parts = []
        for group, first in enumerate(range(0, n, _DRAWS_ALIKE)):
            points = self._points(theta[:, first : first + _DRAWS_ALIKE])
            stream = group if are_draws else 0
            own = []
            for run in chunks(blocks, 8 * _CASES_A_BLOCK * points.shape[1] * (len(self.needed) + 1)):
                forward, sums = self._blocks(points, stream, run)
                own.append(sums)
                if n == 1 and unmet**2 > cases:
                    unmet = min(unmet, forward.unmet())
                report_progress("Simulating cases", first + points.shape[1] * (run[-1] + 1) / blocks, n)
            parts.append(np.concatenate(own, axis=1))
        log_totals, squares, means = np.split(np.concatenate(parts, axis=2), [1, 2])
        top = np.nan_to_num(log_totals[0].max(axis=0), neginf=0.0)
        weights = np.exp(log_totals[0] - top)
        total = weights.sum(axis=0)
        with np.errstate(invalid="ignore"):
            values = (weights * means).sum(axis=1) / total
            variances = (
                ((weights * (means - values[:, None])) ** 2).sum(axis=1) / total**2 * blocks / (blocks - 1)
            )
        errors = np.sqrt(variances[:, total > 0].sum(axis=1) / max((total > 0).sum(), 1))
        sizes = total[total > 0] ** 2 / (weights**2 * squares[0]).sum(axis=0)[total > 0]
        effective = sizes.sum() / max(len(sizes), 1)
        if n == 1:  # as it would be if the next case had the weight that none has met
            effective = min(effective, (cases / unmet) ** 2)
        return Estimates(values, top + log(total / blocks), errors, cases, effective)

    def _blocks(self, points: Floats, stream: int, run: Ints) -> tuple[Forward, Floats]:
        """With (2 + targets, blocks, points): each block's log mean weight, Σ share², and weighted means."""

        def uniforms(v: int) -> Floats:
            return stratified(np.random.default_rng([v, stream, run[0]]), _CASES_A_BLOCK, len(run)).T[
                ..., None
            ]

        forward = Forward(self.findings, self.needed, points, uniforms, is_defensive=True)
        shape = (len(run), _CASES_A_BLOCK, points.shape[1])
        log_weights = np.broadcast_to(forward.log_weights, shape)
        top = np.nan_to_num(log_weights.max(axis=1, keepdims=True), neginf=0.0)
        weights = np.exp(log_weights - top)
        total = weights.sum(axis=1)
        shares = weights / np.where(total > 0, total, 1)[:, None]
        means = [(shares * forward.value_of(target)).sum(axis=1) for target in self.targets]
        return forward, np.array([top[:, 0] + log(total / _CASES_A_BLOCK), (shares**2).sum(axis=1), *means])


def _effective_a_block(trial: Estimates) -> float:
    return max(trial.effective, 1) * _CASES_A_BLOCK / trial.cases


def _blocks_needed(trial: Estimates) -> int:
    """A power of 2, so that related questions mostly agree on it."""
    assert trial.errors is not None
    rounding = 1e-12 * np.nan_to_num(np.abs(trial.values)).max(axis=1)
    noise = np.where(trial.errors > rounding, trial.errors**2, 0)
    defined = trial.values[:, trial.log_evidence > -np.inf]
    signal = np.maximum(defined.var(axis=1) - noise, 0) if defined.size else 0 * noise
    times = (noise / (_SHARE_OF_NOISE * signal + 1e-6 * noise + 1e-300)).max() if defined.size else 1e6
    return 2 ** math.ceil(math.log2(max(times * trial.cases / _CASES_A_BLOCK, 2)))


def work_of_a_case(network: Network, variables: list[int]) -> int:
    """About how many values it takes to simulate these variables once."""
    graph = network._graph
    work = 0
    for at, members in zip(graph.nodes[variables], np.diff(graph.starts)[variables].tolist(), strict=True):
        if at < 0:
            work += members
        else:
            node = network._layout.nodes[at]
            work += 3 * max(members, node.size) + _WORK_OF_A_GROUP * bool(getattr(node.node, "groups", ()))
    return work


def too_rare(findings: Findings, cases: int, effective: float, *, are_draws: bool = False) -> LimitError:
    fitting = f"The equal of {effective:.0f}" if effective > 0.5 else "None"
    return LimitError(
        f"{fitting} of {cases:,} simulated cases{' a draw' * are_draws} fit "
        f"{shorten(str(findings), 200)}. That is impossible, or too rare for Monte Carlo, and there is no "
        "exact answer within the limits. Name fewer variables"
        + "; ask the `mean_network()`, or fit with fewer draws" * are_draws
        + "; or raise the limit, with `dirinet.limits(step_cells=...)`" * (not findings.network.nodes)
        + "."
    )


def places_of(network: Network, variables: Sequence[int]) -> Ints:
    """Where the tables and nodes of these variables lie in a point."""
    layout = network._layout
    graph = network._graph
    chosen = np.array(variables, int)
    nodes = graph.nodes[chosen]
    tables = np.searchsorted(layout.table_starts, graph.table_starts[chosen[nodes < 0]])
    return np.append(
        spans(layout.table_starts, np.unique(tables)), spans(layout.node_starts, np.unique(nodes[nodes >= 0]))
    )


def cells_in(network: Network, variables: Sequence[int]) -> Bools:
    """(cells,) those in the tables of these variables."""
    return np.isin(np.arange(network._layout.n_cells), places_of(network, variables), kind="table")


def points_from(network: Network, places: Ints, theta: Floats) -> Floats:
    """Whole points from θ[`places`]. The other places, which the caller does not read, are 0."""
    points = np.zeros((network._layout.size, theta.shape[1]))
    n = np.searchsorted(places, network._layout.n_cells)
    points[places[:n]], points[places[n:]] = log(theta[:n]), theta[n:]
    return points


def _simulation_note(found: Estimates, targets: Sequence[Target], *, are_draws: bool) -> tuple[str, ...]:
    """The Monte Carlo error of the target for which it counts most."""
    if found.errors is None:
        return ()
    if not are_draws:
        is_unseen = (found.values[:, 0] == 0) & [bool(target.states or target.ranges) for target in targets]
        errors = np.where(is_unseen, 1 / found.effective, found.errors)
        error = errors[[target.power == 1 for target in targets]].max()
        return (
            f"Monte Carlo, from {found.cases:,} simulated cases: the standard error is up to {error:.1g}.",
        )
    spreads = np.nanstd(found.values, axis=1)
    shares = np.divide(found.errors, spreads, out=np.zeros(len(spreads)), where=spreads > 1e-12)
    shares *= [target.power == 1 for target in targets]
    worst = int(shares.argmax())
    note = (
        f"Monte Carlo: each draw is from {found.cases:,} simulated cases, with an error of about "
        f"{found.errors[worst]:.1g}, which is {min(shares[worst], 1):.0%} of the sd."
    )
    return (note + " That widens the interval, and may bias it." if shares[worst] > 0.5 else note,)

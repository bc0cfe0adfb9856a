"""Pieces with so many categorical gaps around a node that their settings are sampled, and not listed.

The gaps are drawn from parents to children at fixed quasi-random points, and weighed by what is observed.
Where that leaves few points with weight, `adaptive` moves them. It is approximate, like the
quadrature over numbers. Gibbs sampling does not rely on it.
"""

import math
from functools import cached_property, partial
from typing import Any

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints, counting, log_sum_exp, starts_of
from dirinet.core.nodes.normal import normal_cdf
from dirinet.core.progress import checkpoint
from dirinet.core.quadrature import usual_rule
from dirinet.engine.data.adaptive import (
    STRICT,
    Rule,
    Tilted,
    Weighed,
    is_sparse,
    refined,
    refuse_rough,
    shares_of,
)
from dirinet.engine.data.fillings import Filling
from dirinet.engine.data.numeric_gaps import Components, summarised
from dirinet.engine.data.piece_plan import Completed, PiecePlan
from dirinet.engine.sweep import EXPECTED

BYTES_A_WIDE_TOKEN = 20_000
_WORK_A_TOKEN = 5_000
BELIEF_POINTS, _RUNS = 1024, 32
_COMPONENTS = 3
_STEPS_OF_EM = 6


class _Tilts:
    """Factors on the chances of a piece's categorical gaps. The points take turns among a few sets of them,
    since different gaps may explain one outcome. `values` are (gaps, points), and the `chances` given their
    parents (gaps, states, points)."""

    def __init__(self, states: Ints) -> None:
        self.states = states
        self._factors = np.ones((np.count_nonzero(states), _COMPONENTS, max(int(states.max()), 1)))

    def by_point(self, n: int) -> Floats:
        """(points, all the gaps, states), and 0 past a gap's own."""
        every = np.zeros((_COMPONENTS, len(self.states), self._factors.shape[2]))
        every[:, self.states > 0] = self._factors.swapaxes(0, 1)
        every *= np.arange(every.shape[2]) < self.states[:, None]
        return every[np.arange(n) % _COMPONENTS]

    def lifts(self, values: Ints, chances: Floats) -> Floats:
        """(components, points) the log of how much likelier each makes the values."""
        return np.log(np.take_along_axis(self._factors, values[:, None], 2) / (self._factors @ chances)).sum(
            axis=0
        )

    def follow(self, values: Ints, chances: Floats, shares: Floats) -> None:
        """By EM for the mixture. Every state keeps about the share of one point."""
        kept = np.flatnonzero(shares > 0.1 / len(shares))
        values, chances, shares = values[:, kept], chances[..., kept], shares[kept]
        is_state = values[..., None] == np.arange(chances.shape[1])
        least = shares @ shares / _COMPONENTS / self.states[self.states > 0, None, None]
        for step in range(_STEPS_OF_EM):
            logs = self.lifts(values, chances)
            if not step:  # sets that are alike would stay so
                logs += np.random.default_rng(0).gumbel(size=logs.shape)
            weights = shares * np.exp(logs - log_sum_exp(logs, axis=0))
            expected = (weights / (self._factors @ chances)) @ chances.mT
            self._factors = ((weights @ is_state + least) / (expected + 1e-12)).clip(1e-12, 1e12)


class WidePlan(PiecePlan):
    nodes = None

    def bytes_kept(self) -> int:
        return BYTES_A_WIDE_TOKEN * len(self._tokens)

    @cached_property
    def work(self) -> float:
        return _WORK_A_TOKEN * len(self._tokens)

    @cached_property
    def _usual(self) -> tuple[Filling, Floats, Ints]:
        return self._copies(usual_rule)

    @cached_property
    def _tilts(self) -> dict[int, _Tilts]:
        """For answers, which pass from one draw to the next."""
        return {}

    def _copies(self, rule: Rule) -> tuple[Filling, Floats, Ints]:
        """A copy of each piece for each point; their noise; and where (gaps, points) lie among their gaps."""
        from scipy.special import ndtr

        starts = self.gaps[0]
        lengths = np.diff(starts)
        normal = rule(max(int(lengths.max()), 4))[0][counting(lengths)]
        n = normal.shape[1]
        firsts = np.repeat(n * starts[:-1], lengths) + counting(lengths)
        places = firsts[:, None] + np.repeat(lengths, lengths)[:, None] * np.arange(n)
        noise = np.empty((2, normal.size))
        noise[:, places] = ndtr(normal), normal
        return Filling(self.model, self._starts, self._tokens, np.full(self.n_pieces, n)), noise, places

    def _adapted(
        self, filling: Filling, point: Floats, piece: int, start: Floats, kept: int, tilts: _Tilts
    ) -> tuple[Weighed, bool]:
        """The piece's gaps at `kept` points, and whether they stay rough. This redraws its copies."""
        from scipy.special import ndtr

        n = filling.n_pieces // self.n_pieces
        states = tilts.states
        size = len(states)

        def integrand(rows: Ints, draws: Ints, z: Floats, log_weights: Floats) -> Weighed:
            normal = z[:size, 0, :, 0].T
            chances = tilts.by_point(len(normal))
            found = []
            for first in range(0, len(normal), n):
                own = normal[first : first + n].ravel()
                copies = slice(piece * n, piece * n + len(own) // size)
                seed = first + int(1e6 * abs(start[0]))
                some = chances[first : first + n].reshape(len(own), -1)
                found.append(filling.redraw(point, copies, np.array([ndtr(own), own]), seed, some))
            logs, values = map(np.concatenate, zip(*found, strict=True))
            values = values.reshape(-1, size).T
            drawn = values[states > 0].astype(int), chances[:, states > 0].transpose(1, 2, 0)
            ratios = math.log(_COMPONENTS) - log_sum_exp(tilts.lifts(*drawn), axis=0)[:, None]
            tilted = Tilted(np.resize(states > 0, len(z)), ratios, partial(tilts.follow, *drawn))
            return Weighed(values[:, None, :, None], logs[:, None] + ratios + log_weights, tilted=tilted)

        one = np.zeros(1, int)
        ((_, weighed, is_rough),) = refined(integrand, one, one, np.resize(start, max(size, 2)), kept)
        return weighed, is_rough.item()

    def _sampled(
        self, filling: Filling, point: Floats, noise: Floats, seed: int, tilts: dict[int, _Tilts]
    ) -> tuple[Floats, Bools]:
        """Fill the copies. Gives their (pieces, points) log weights, and whether each piece stays rough.
        The `tilts` are kept by piece, and save work at the next point."""
        checkpoint()
        logs = filling.draw(point, noise, seed).reshape(self.n_pieces, -1)
        n = logs.shape[1]
        logs -= math.log(n)
        is_rough = is_sparse(logs)
        for piece in np.flatnonzero(is_rough).tolist():
            first, end = self.gaps[0][piece : piece + 2]
            start = noise[1, n * first : n * first + end - first]
            own = tilts.setdefault(piece, _Tilts(self.gaps[1][first:end]))
            found, is_rough[piece] = self._adapted(filling, point, piece, start, n, own)
            values = found.values[:, 0, :, 0].T.ravel()
            logs[piece] = -np.inf
            logs[piece, : found.logs.size] = found.logs.ravel()
            copies = slice(piece * n, piece * n + found.logs.size)
            filling.redraw(point, copies, np.array([-np.ones(len(values)), values]), 0)
        return logs, is_rough

    def log_values(self, points: Floats, rule: Rule) -> Floats:
        filling, noise, _ = self._usual if rule in (usual_rule, STRICT) else self._copies(rule)
        filling = filling.copy()
        values = np.empty((self.n_pieces, points.shape[1]))
        is_rough = np.empty(values.shape, bool)
        tilts: dict[int, _Tilts] = {}
        for draw, point in enumerate(points.T):
            logs, is_rough[:, draw] = self._sampled(filling, point, noise, 0, tilts)
            values[:, draw] = log_sum_exp(logs, axis=1)
        refuse_rough(rule, is_rough)
        return values

    def _weighed(
        self, point: Floats, seed: int, weights: Any, rule: Rule, tilts: dict[int, _Tilts]
    ) -> tuple[Filling, Floats, Floats]:
        """The copies; each piece's log value; and (pieces, points) its weight, shared or drawn among them."""
        filling, noise, _ = self._usual
        filling = filling.copy()
        rng = np.random.default_rng(max(seed, 0))
        logs, is_rough = self._sampled(
            filling, point, noise if seed == EXPECTED else filling.noise(rng), max(seed, 0), tilts
        )
        refuse_rough(rule, is_rough[:, None])
        shares = shares_of(logs)
        mass = weights[:, None] * shares if seed == EXPECTED else rng.multinomial(weights.astype(int), shares)
        return filling, log_sum_exp(logs, axis=1), mass.astype(float)

    def completed(self, point: Floats, seed: int, weights: Floats, counts_only: bool) -> Completed:
        filling, values, mass = self._weighed(point, seed, weights, usual_rule, {})
        return Completed(float(weights[weights > 0] @ values[weights > 0]), *filling.cases(mass.ravel()))

    def _by_gap(self, point: Floats, seed: int) -> tuple[Floats, Floats]:
        """(gaps, points) values and their probabilities."""
        filling, _, mass = self._weighed(point, seed, np.ones(self.n_pieces), STRICT, self._tilts)
        return filling.values[self._usual[2]], mass.repeat(np.diff(self.gaps[0]), axis=0)

    def marginals(self, point: Floats, seed: int = EXPECTED) -> Floats:
        sizes = self.gaps[1]
        values, shares = (own[sizes > 0] for own in self._by_gap(point, seed))
        places = starts_of(sizes)[:-1][sizes > 0, None] + values.astype(int)
        return np.bincount(places.ravel(), shares.ravel(), sizes.sum())

    def components(self, points: Floats, wanted: Bools) -> Components:
        """Each `wanted` number, as narrow normals: one for each run of its sorted values."""
        filling, noise, _ = self._usual
        filling = filling.copy()
        starts, states = self.gaps
        gaps = np.flatnonzero(wanted)
        owner = np.searchsorted(starts, gaps, side="right") - 1
        at, shares = np.empty((2, len(gaps), BELIEF_POINTS, points.shape[1]))
        is_rough = np.zeros((self.n_pieces, points.shape[1]), bool)
        for draw, point in enumerate(points.T):
            filling.draw(point, noise, 0)
            for piece in np.unique(owner).tolist():
                tilts = self._tilts.setdefault(piece, _Tilts(states[starts[piece] : starts[piece + 1]]))
                found, is_rough[piece, draw] = self._adapted(
                    filling, point, piece, np.zeros(1), BELIEF_POINTS, tilts
                )
                own = owner == piece
                values = found.values[gaps[own] - starts[piece], 0, :, 0]
                at[own, :, draw] = np.sort(values)
                shares[own, :, draw] = shares_of(found.logs).ravel()[np.argsort(values)]
        refuse_rough(STRICT, is_rough)
        shape = len(gaps), _RUNS, -1, points.shape[1]
        return summarised(gaps, gaps, at.reshape(shape), shares.reshape(shape), normal_cdf)

    def drawn(self, point: Floats, rng: np.random.Generator) -> Floats:
        return np.vecdot(*self._by_gap(point, int(rng.integers(2**32))))

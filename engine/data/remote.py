"""Pieces that are too many for one machine. They stay on workers: a point goes out, and sums come back.

Here they show as a few *bundles*, each of which acts as one piece: all those with gaps, and the complete
cases of each regression. So EM and the samplers treat them as they treat any others.
"""

import operator
from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints, chunks, connected
from dirinet.core.held import Held
from dirinet.core.network.base import Model
from dirinet.core.quadrature import usual_rule
from dirinet.engine.data.adaptive import Rule
from dirinet.engine.data.piece_plan import Completed
from dirinet.engine.data.pieces import Pieces, Withheld
from dirinet.engine.sweep import EXPECTED

STAYED = "They were too many for `memory_bytes`, and stayed on the cluster. Fit with a higher limit."
_WITH_GAPS = -1
_AT_HAND = 20_000


class Part(NamedTuple):
    """What a worker holds of one partition."""

    number: int
    bundles: dict[int, Pieces]
    """By the family of the complete cases, or `_WITH_GAPS`."""

    @staticmethod
    def of(number: int, pieces: Pieces) -> "Part":
        kinds = np.where(pieces.have_gaps, _WITH_GAPS, pieces.tokens[pieces.starts[:-1]])
        return Part(number, {k: pieces.take(np.flatnonzero(kinds == k)) for k in np.unique(kinds).tolist()})

    def chosen(self, kinds: Mapping[int, Any]) -> Iterator[tuple[int, Pieces]]:
        return ((kind, pieces) for kind, pieces in self.bundles.items() if kind in kinds)


class Remote(Withheld):
    held: Held[Part]
    totals: dict[int, float]
    """The weight of each bundle."""

    def __init__(self, held: Held[Part], model: Model, totals: dict[int, float]) -> None:
        super().__init__(model, STAYED)
        vars(self).update(held=held, totals=totals, weights=np.array(list(totals.values())))

    @classmethod
    def of(cls, held: Held[Part], model: Model) -> Self:
        each = held.each(lambda part: {kind: own.weights.sum() for kind, own in part.bundles.items()})
        kinds = sorted(set().union(*each))
        return cls(held, model, {kind: sum(own.get(kind, 0) for own in each) for kind in kinds})

    def under(self, model: Model) -> Self:
        def changed(part: Part) -> Part:
            return part._replace(bundles={kind: own.under(model) for kind, own in part.bundles.items()})

        return type(self)(self.held.mapped(changed), model, self.totals)

    def take(self, chosen: Ints) -> Any:
        if len(chosen) in (0, len(self)):
            return self if len(chosen) else Pieces.none(self.model)
        return Remote(self.held, self.model, dict(list(self.totals.items())[at] for at in chosen))

    def _asked(self, question: Any) -> list[tuple[int, Any]]:
        """`question(pieces)` for each part of each bundle, with the bundle's place."""
        places = {kind: at for at, kind in enumerate(self.totals)}
        each = self.held.each(lambda part: [(places[k], question(own)) for k, own in part.chosen(places)])
        return [pair for pairs in each for pair in pairs]

    def _answers(self, question: Any) -> list[Any]:
        return [answer for _, answer in self._asked(question)]

    def completed(
        self, point: Floats, seed: int = EXPECTED, weights: Floats | None = None, *, counts_only: bool = False
    ) -> Completed:
        """The filled cases of a regression stay on the workers too, as one block of its statistics."""
        shares = dict(
            zip(self.totals, (self.weights if weights is None else weights) / self.weights, strict=True)
        )
        nodes = self.model._layout.nodes
        kept = [] if counts_only else [i for i, node in enumerate(nodes) if not node.has_sums]
        filled = self.held.mapped(partial(_completed, point, seed, shares, counts_only))
        sums = filled.each(partial(_sums, kept))
        total = Pieces.none(self.model).completed(point)
        for own in (own for part in sums for own in part):
            total = total.plus(own)
        blocks = {i: (filled.mapped(partial(_cases, i)),) for i in kept}
        return total._replace(statistics=[blocks.get(i, own) for i, own in enumerate(total.statistics)])

    def log_likelihoods(self, points: Floats, rule: Rule = usual_rule) -> Floats:
        """A bundle's is the weighted mean of its pieces'."""

        def summed(own: Pieces) -> Floats:
            runs = chunks(points.shape[1], len(own))
            return np.concatenate([own.weights @ own.log_likelihoods(points[:, some], rule) for some in runs])

        found = np.zeros((len(self), points.shape[1]))
        for at, values in self._asked(summed):
            found[at] += values
        return found / self.weights[:, None]

    def components(self, row_of_cell: Ints, free: Bools) -> tuple[Ints, Ints]:
        reads = np.zeros((len(self), len(free)), bool)
        for at, is_read in self._asked(lambda own: own.components(row_of_cell, free)[0] >= 0):
            reads[at] |= is_read
        bundles, read = np.nonzero(reads)
        label = connected(len(free) + len(self), read, len(free) + bundles)
        is_linked = np.append(reads.any(axis=0), reads.any(axis=1))
        group = np.where(is_linked, np.searchsorted(np.unique(label[is_linked]), label), -1)
        return group[: len(free)], group[len(free) :]

    @cached_property
    def at_hand(self) -> Pieces:
        share = _AT_HAND / sum(self._answers(len))
        some = self._answers(lambda own: own.take(np.arange(0, len(own), max(1, int(1 / share)))))
        return Pieces.none(self.model).joined(*some)

    @cached_property
    def have_gaps(self) -> Bools:
        return np.array(list(self.totals)) == _WITH_GAPS

    @cached_property
    def has_whole_weights(self) -> bool:
        return all(self._answers(operator.attrgetter("has_whole_weights")))

    @cached_property
    def work(self) -> float:
        return sum(self._answers(operator.attrgetter("work")))

    @cached_property
    def approximations(self) -> set[str]:
        return set[str]().union(*self._answers(operator.attrgetter("approximations")))

    @cached_property
    def tallies(self) -> list[Floats]:
        each = self._answers(operator.attrgetter("tallies"))
        return [np.sum(own, axis=0) for own in zip(*each, strict=True)]

    @property
    def compiled(self) -> None:
        return None

    @property
    def may_be_filled(self) -> Bools:
        return np.zeros(len(self), bool)

    def n_completions(self) -> Floats:
        return np.full(len(self), np.inf)

    def state_totals(self, point: Floats, variable: str) -> Any:
        return sum(self._answers(operator.methodcaller("state_totals", point, variable)))

    def known_states(self, variable: str) -> set[int]:
        return set[int]().union(*self._answers(operator.methodcaller("known_states", variable)))


def _completed(
    point: Floats, seed: int, shares: dict[int, float], counts_only: bool, part: Part
) -> list[Completed]:
    """Each part has a random stream of its own, whichever worker has it."""
    if seed != EXPECTED:
        seed = int(np.random.default_rng([seed, part.number]).integers(2**32))
    return [
        own.completed(point, seed, own.weights * shares[kind], counts_only=counts_only)
        for kind, own in part.chosen(shares)
    ]


def _sums(kept: list[int], filled: list[Completed]) -> list[Completed]:
    """Without the cases of the nodes that keep them."""
    return [
        own._replace(statistics=[() if i in kept else sums for i, sums in enumerate(own.statistics)])
        for own in filled
    ]


def _cases(node: int, filled: list[Completed]) -> tuple[Any, ...]:
    return tuple(block for own in filled for block in own.statistics[node])

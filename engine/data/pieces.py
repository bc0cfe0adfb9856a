"""The part of the data that has no sufficient statistics, as distinct pieces with weights.

A piece is a connected set of gaps with the families around it, or one complete case of a regression. Its
likelihood is a sum, over the ways to fill the gaps, of a product of factors. EM, the samplers and the exact
mixture see such data only through this class, so they serve tables, other nodes and sequences alike. `tokens`
has the format.

In A → B → C → D, a case with a gap in B adds a count to the tables of A and D, and leaves the piece
Σ_b θ(b | a) θ(c | b). All cases with that a and c share the piece, whatever their D.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints, connected, spans, starts_of
from dirinet.core.distinct import distinct_runs, runs_of
from dirinet.core.errors import DirinetError
from dirinet.core.limits import enforce
from dirinet.core.network.base import Model
from dirinet.core.quadrature import usual_rule
from dirinet.engine.data.adaptive import STRICT, Rule
from dirinet.engine.data.piece_plan import Completed, PiecePlan
from dirinet.engine.data.plan_parts import PlanParts
from dirinet.engine.data.tokens import Uses, cells_read, is_gap, members_of
from dirinet.engine.forms import Forms
from dirinet.engine.sweep import EXPECTED

_MOST_SETTINGS = 4096


class Compiled(NamedTuple):
    """A likelihood that compiled code can call: `kernel(log_theta, program, weights, seed)`.

    The kernel is a numba function. It returns Σ weight · log P(piece), and the pieces' counts with their
    gaps filled in: expected counts if `seed` is −1, and drawn counts if it is from 0 to 2³² − 1.
    """

    kernel: Callable[[Floats, Any, Floats, int], tuple[float, Floats]]
    program: Any
    """A one-dimensional array of uint32."""
    weights: Floats


@dataclass(frozen=True, eq=False)
class Pieces:
    """Piece `i` is the integers `tokens[starts[i]:starts[i + 1]]`."""

    starts: Ints
    tokens: Ints
    weights: Floats
    model: Model

    @staticmethod
    def none(model: Model) -> "Pieces":
        return Pieces(np.zeros(1, np.int64), np.zeros(0, np.int64), np.zeros(0), model)

    def __len__(self) -> int:
        return len(self.weights)

    def __sizeof__(self) -> int:
        return self.starts.nbytes + self.tokens.nbytes + self.weights.nbytes

    def under(self, model: Model) -> Self:
        """For a model that differs only in its nodes' priors."""
        return replace(self, model=model)

    @property
    def at_hand(self) -> "Pieces":
        """All of them; or a sample, of those that are on a cluster."""
        return self

    def take(self, chosen: Ints) -> Self:
        if len(chosen) == len(self) and (np.diff(chosen) == 1).all():
            return self
        starts, tokens = runs_of(self.starts, self.tokens, chosen)
        return replace(self, starts=starts, tokens=tokens, weights=self.weights[chosen])

    def distinct(self) -> tuple[Self, Ints]:
        """Equal pieces merged, with their weights added, and where each piece went."""
        group, firsts = (
            distinct_runs(self.starts, self.tokens) if len(self) > 1 else [np.arange(len(self))] * 2
        )
        weights = np.bincount(group, self.weights, len(firsts)).astype(float)
        return replace(self.take(firsts), weights=weights), group

    def joined(self, *others: Self) -> Self:
        """These and others that are each distinct, with equal ones merged."""
        if len(every := [own for own in (self, *others) if len(own)]) < 2:
            return replace(every[0], model=self.model) if every and every[0] is not self else self
        return replace(
            self,
            starts=starts_of(np.concatenate([np.diff(own.starts) for own in every])),
            tokens=np.concatenate([own.tokens for own in every]),
            weights=np.concatenate([own.weights for own in every]),
        ).distinct()[0]

    def __getstate__(self) -> dict[str, Any]:
        """Only the fields: what is cached is large, and is made again."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def plan(self) -> PiecePlan:
        return PiecePlan(self.model, self.starts, self.tokens)

    @cached_property
    def parts(self) -> PlanParts | list[tuple[slice, PiecePlan]]:
        """Runs of the pieces with their plans. It is all of them with the `plan`, where that has room."""
        if not len(self):
            return []
        parts = PlanParts(self.model, self.starts, self.tokens, self._widths.prod(axis=0), self.are_wide)
        return parts if len(parts) > 1 or self.are_wide.any() else [(slice(0, len(self)), self.plan)]

    @cached_property
    def _widths(self) -> Floats:
        """(2, pieces) about how many settings are listed around a node, and points of quadrature in each."""
        graph = self.model._graph
        log_settings, n_numbers = np.zeros((2, len(self)))
        starts, states = self.plan.gaps if self._has_static_nodes else (self.starts, np.zeros(0))
        if not len(states) or (np.diff(starts).max() == 1 and states.min() > 0):
            return np.ones((2, len(self)))
        n_numbers += np.diff(starts_of(states == 0)[starts])
        logs = np.log(np.maximum(states, 1))
        is_read = np.zeros(len(states), bool)
        for uses in self.plan.stretches():
            use, _, token = members_of(uses, self.tokens, graph)
            chosen = is_gap(token) & (graph.nodes[uses.family[use]] >= 0)
            gap = starts[uses.piece[use[chosen]]] - 1 - token[chosen]
            is_read[gap] = True
            np.maximum.at(log_settings, uses.piece, np.bincount(use[chosen], logs[gap], len(uses.piece)))
        joined = np.diff(np.append(0, np.cumsum(logs * is_read))[starts])  # numeric gaps join the uses
        nodes = self.model._layout.nodes
        is_linear = all(node.is_linear_in(np.array([not a.states for a in node.axes])) for node in nodes)
        points = np.minimum(10.0 ** n_numbers.clip(0, 3), 1 if is_linear else 256)
        return np.array([np.exp(np.where(n_numbers, joined, log_settings).clip(0, 50)), points])

    @cached_property
    def _has_static_nodes(self) -> bool:
        return len(self.model._graph.at_step) == 1 and self.read_nodes

    @cached_property
    def may_be_filled(self) -> Bools:
        """By piece, whether it has gaps that a `Filling` can hold."""
        able = self.have_gaps & self._has_static_nodes
        if able.any() and not (allowed := Forms(self.model).may_be_gap).all():
            for uses in self.plan.stretches():
                use, member, token = members_of(uses, self.tokens, self.model._graph)
                able[uses.piece[use[is_gap(token) & ~allowed[member]]]] = False
        return able

    @cached_property
    def are_wide(self) -> Bools:
        """By piece, whether its settings are sampled and not listed."""
        settings, points = self._widths
        wide = (settings > _MOST_SETTINGS + 0.5) | (settings * points > 16 * _MOST_SETTINGS)
        return wide & self.may_be_filled if wide.any() else wide

    @cached_property
    def have_gaps(self) -> Bools:
        """By piece."""
        return np.logical_or.reduceat(is_gap(self.tokens), self.starts[:-1])

    @property
    def has_whole_weights(self) -> bool:
        """Whether the gaps can be filled in one case at a time, as Gibbs and the exact mixture do."""
        return not (self.weights[self.have_gaps] % 1).any()

    @cached_property
    def work(self) -> float:
        """About how many multiplications one pass makes. Samplers budget by it."""
        return sum(plan.work for _, plan in self.parts)

    @cached_property
    def read_nodes(self) -> bool:
        nodes = self.model._graph.nodes
        stretches = self.plan.stretches() if self.model._layout.nodes else ()
        return any((nodes[uses.family] >= 0).any() for uses in stretches)

    @property
    def approximations(self) -> set[str]:
        """How some gaps are integrated out, where that is not exact."""
        if not self.read_nodes:
            return set()
        groups = (group for _, plan in self.parts if plan.nodes for group in plan.nodes.numeric)
        found = {"quadrature" for group in groups if not group.is_exact}
        return found | {"sampling their settings"} if self.are_wide.any() else found

    @cached_property
    def are_exact(self) -> bool:
        return not self.approximations

    @property
    def compiled(self) -> Compiled | None:
        """None where only Python can make a pass: with nodes, or in parts."""
        if self.read_nodes or len(self.parts) != 1:
            return None
        return Compiled(*self.plan.kernel, self.weights)

    def completed(
        self, point: Floats, seed: int = EXPECTED, weights: Floats | None = None, *, counts_only: bool = False
    ) -> Completed:
        """Σ weight · log P(piece), and the cases with their gaps averaged over; or with a `seed`, drawn."""
        layout = self.model._layout
        weights = self.weights if weights is None else weights
        total = None
        for chosen, plan in self.parts:
            own = plan.completed(point, seed, weights[chosen], counts_only)
            total = own if total is None else total.plus(own)
            if seed != EXPECTED and chosen.stop < len(self):
                seed = int(np.random.default_rng([seed, chosen.stop]).integers(2**32))
        return total or Completed(0.0, np.zeros(layout.n_cells), [n.no_statistics for n in layout.nodes])

    def log_likelihoods(self, points: Floats, rule: Rule = usual_rule) -> Floats:
        """(pieces, draws) log P(piece), unweighted, for `points` of shape (size, draws)."""
        values = [plan.log_values(points, rule) for _, plan in self.parts]
        return values[0] if len(values) == 1 else np.vstack([np.zeros((0, points.shape[1])), *values])

    def refuse_if_rough(self, point: Floats) -> None:
        """For where a search has ended."""
        if not self.are_exact:
            self.log_likelihoods(point[:, None], STRICT)

    def components(self, row_of_cell: Ints, free: Bools) -> tuple[Ints, Ints]:
        """Group what is `free`, rows and then nodes, as pieces link it. Returns the groups of those and the
        pieces.

        Groups are numbered from 0. What no piece reads, and a piece that reads nothing free, get −1.
        """
        label: Ints = np.arange(len(free))
        is_read = np.zeros(len(free), bool)
        anchor = np.full(len(self), -1)
        for uses in self.plan.stretches():
            piece, one, (first, second) = self._reads(uses, row_of_cell, free)
            anchor[piece] = np.where(anchor[piece] < 0, one, anchor[piece])
            first = np.append(first, one)
            second = np.append(second, anchor[piece])
            is_read[first], apart = True, label[first] != label[second]
            if apart.any():
                label = connected(len(free), label[first[apart]], label[second[apart]])[label]
        group = np.where(is_read, np.searchsorted(np.unique(label[is_read]), label), -1)
        return group, np.append(group, -1)[anchor]

    def _reads(self, uses: Uses, row_of_cell: Ints, free: Bools) -> tuple[Ints, Ints, tuple[Ints, Ints]]:
        """For the uses that read something free: their pieces, and one thing that each reads. Then pairs
        that link each of those to the rest that the use reads."""
        tables = self.plan.tables_of(uses)
        nodes = self.model._graph.nodes[uses.family]
        reach = np.append(0, np.cumsum(tables.strides * (uses.gap_states[tables.gaps] - 1)))
        kind, firsts = distinct_runs(
            np.arange(len(tables.base) + 1), tables.base << 32 | np.diff(reach[tables.starts])
        )
        reader, cells = cells_read(tables.take(firsts), uses.gap_states)
        reader = reader[free[row_of_cell[cells]]]
        row = row_of_cell[cells][free[row_of_cell[cells]]]
        of_kind = np.full(len(firsts), -1)
        one = nodes + len(free) - len(self.model._layout.nodes)
        of_kind[reader] = row
        one[tables.use] = of_kind[kind]
        live = (one >= 0) & free[one]
        return uses.piece[live], one[live], (row, of_kind[reader])

    def n_completions(self) -> Floats:
        """(pieces,) in how many ways each piece's gaps can be filled, where all families are tables."""
        starts, states = self.plan.gaps
        log_ways = np.bincount(np.repeat(np.arange(len(self)), np.diff(starts)), np.log(states), len(self))
        return np.round(np.exp(np.minimum(log_ways, 700)))

    def completions(self, piece: int) -> Ints:
        """(completions, factors) the cells that each way of filling the piece's gaps uses."""
        plan = self.take(np.array([piece])).plan
        own = plan.factors
        sizes = plan.gaps[1]
        enforce(
            "memory_bytes",
            32 * math.prod(sizes.tolist()) * len(own.gaps),
            "The exact mixture",
            'Use method="auto".',
        )
        states = np.arange(sizes.prod()) // (sizes.prod() // sizes.cumprod())[:, None] % sizes[:, None]
        offsets = states[own.gaps] * own.strides[:, None]
        return (np.add.reduceat(offsets, own.starts[:-1], axis=0) + own.base[:, None]).T

    def state_totals(self, point: Floats, variable: str) -> Floats:
        """The expected number of gaps of `variable`, or of one that is tied to it, in each of its states."""
        graph = self.model._graph
        alike = self._alike(variable)
        totals = np.zeros(len(self.model.declared_states[variable]))
        for chosen, plan in self.parts:
            shares = plan.marginals(point)
            done = 0
            for uses in plan.stretches():
                child = graph.child(uses.family[uses.gap_use])
                starts = done + starts_of(graph.n_states[child])
                gaps = np.flatnonzero(alike[child])
                own = shares[spans(starts, gaps)].reshape(-1, len(totals))
                done = starts[-1]
                totals += self.weights[chosen][uses.piece[uses.gap_use[gaps]]] @ own
        return totals

    @cached_property
    def tallies(self) -> list[Floats]:
        """By variable, the weight of the uses of its own families: as a gap, and then in each state. A
        number has one state."""
        graph = self.model._graph
        sizes = np.maximum(graph.n_states, 1)
        starts = starts_of(1 + sizes)
        totals = np.zeros(starts[-1])
        for uses in self.plan.stretches():
            child = graph.child(uses.family)
            tokens = self.tokens[uses.place + np.diff(graph.starts)[uses.family] - 1]
            place = np.where(is_gap(tokens), 0, 1 + np.clip(tokens, 0, sizes[child] - 1))
            totals += np.bincount(starts[child] + place, self.weights[uses.piece], len(totals))
        return np.split(totals, starts[1:-1])

    def _alike(self, variable: str) -> Bools:
        alike = self.model._alike
        return np.array([alike[name] == alike[variable] for name in self.model.variables])

    def known_states(self, variable: str) -> set[int]:
        """The states in which some piece has `variable` observed, or one that is tied to it."""
        graph = self.model._graph
        known = set[int]()
        same = self._alike(variable)
        places = np.flatnonzero(same[graph.members])
        families = np.searchsorted(graph.starts, places, side="right") - 1
        for uses in self.plan.stretches():
            for family, member in zip(families, places - graph.starts[families], strict=True):
                tokens = self.tokens[uses.place[uses.family == family] + member]
                known.update(np.unique(tokens[tokens >= 0]).tolist())
        return known


class Withheld(Pieces):
    """In place of pieces that are not at hand, as in a posterior that was loaded alone. A use is refused."""

    reason: str

    def __init__(self, model: Model, reason: str) -> None:
        vars(self).update(model=model, reason=reason)

    def __getattr__(self, name: str) -> Any:
        if name in self.__dataclass_fields__:
            raise CasesWithheld(f"This needs the cases that were fitted. {self.reason}")
        raise AttributeError(name)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)


class CasesWithheld(DirinetError):
    """The work needs individual cases, which a shared posterior does not hold."""

"""The part of the data that is not complete, as distinct pieces with weights.

A piece is a connected set of gaps with the table cells around it. Its likelihood is a sum, over the ways
to fill the gaps, of a product of cells. EM, the samplers and the exact mixture see data only through
this interface, so they serve networks and sequences alike.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints, spans, starts_of
from dirinet.core.distinct import distinct_runs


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
class Pieces(ABC):
    """Piece `i` is the integers `tokens[starts[i]:starts[i + 1]]`, whose meaning a subclass gives."""

    starts: Ints
    tokens: Ints
    weights: Floats

    def __len__(self) -> int:
        return len(self.weights)

    def take(self, chosen: Ints) -> Self:
        starts, tokens = starts_of(np.diff(self.starts)[chosen]), self.tokens[spans(self.starts, chosen)]
        return replace(self, starts=starts, tokens=tokens, weights=self.weights[chosen])

    def distinct(self) -> tuple[Self, Ints]:
        """Equal pieces merged, with their weights added, and where each piece went."""
        group, firsts = distinct_runs(self.starts, self.tokens)
        weights = np.bincount(group, self.weights, len(firsts)).astype(float)
        return replace(self.take(firsts), weights=weights), group

    def __add__(self, other: Self) -> Self:
        if not len(other):
            return self
        return replace(
            self,
            starts=np.concatenate([self.starts, other.starts[1:] + self.starts[-1]]),
            tokens=np.concatenate([self.tokens, other.tokens]),
            weights=np.concatenate([self.weights, other.weights]),
        ).distinct()[0]

    def __getstate__(self) -> dict[str, Any]:
        """Only the fields: what is cached is large, and is made again."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @property
    def has_whole_weights(self) -> bool:
        """Whether the pieces can be filled in one case at a time, as Gibbs and the exact mixture do."""
        return bool((self.weights == np.round(self.weights)).all())

    @property
    def work(self) -> float:
        """About how many multiplications one call of the kernel makes. Samplers budget by it."""
        return 50.0 * len(self.tokens)

    @property
    @abstractmethod
    def compiled(self) -> Compiled: ...

    @abstractmethod
    def log_likelihoods(self, log_theta: Floats) -> Floats:
        """(pieces, draws) log P(piece), unweighted, for `log_theta` of shape (cells, draws)."""

    @abstractmethod
    def components(self, row_of_cell: Ints, free: Bools) -> tuple[Ints, Ints]:
        """Group the `free` rows that pieces link. Returns the group of each row and of each piece.

        Groups are numbered from 0. A row that no piece reads, and a piece that reads no free row, get −1.
        """

    @abstractmethod
    def n_completions(self) -> Floats:
        """(pieces,) in how many ways each piece's gaps can be filled."""

    @abstractmethod
    def completions(self, piece: int) -> Ints:
        """(completions, factors) the cells that each way of filling the piece's gaps uses."""

    @abstractmethod
    def known_states(self, variable: str) -> set[int]:
        """The states in which some piece has `variable` observed."""

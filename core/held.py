"""Values that stay where they were made, such as on a cluster's workers, and sums over them."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial, reduce, wraps
from typing import Any


class Held[T](ABC):
    """Parts of some data. Work is sent to them, and must be a pure function, so that it can be done again."""

    @abstractmethod
    def mapped[U](self, work: Callable[[T], U]) -> "Held[U]":
        """The results stay beside their parts."""

    @abstractmethod
    def each[U](self, work: Callable[[T], U]) -> list[U]:
        """The results come back, in the order of the parts."""

    def total[U](self, work: Callable[[T], U]) -> U:
        return reduce(_added, self.each(work))


def adds_over_blocks[Method: Callable[..., Any]](method: Method) -> Method:
    """For a node's method whose last argument is blocks of cases, and whose result is a sum over them.

    Where a block is `Held` blocks, the method goes to those.
    """

    @wraps(method)
    def everywhere(self: Any, *arguments: Any) -> Any:
        *others, blocks = arguments
        if not (held := [block for block in blocks if isinstance(block, Held)]):
            return method(self, *arguments)
        work = partial(getattr(self, method.__name__), *others)
        here = work(tuple(block for block in blocks if not isinstance(block, Held)))
        return reduce(_added, (block.total(work) for block in held), here)

    return everywhere  # type: ignore[return-value]


def _added(first: Any, second: Any) -> Any:
    if isinstance(first, tuple | list):
        return tuple(map(operator.add, first, second))
    return first + second

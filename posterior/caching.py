"""Work that all the answers of one posterior share."""

from collections.abc import Callable
from functools import wraps
from weakref import WeakKeyDictionary


def once_for_each[K, V](work: Callable[[K], V]) -> Callable[[K], V]:
    """Keep the result for as long as its argument lives. The result must not refer to the argument."""
    results: WeakKeyDictionary[K, V] = WeakKeyDictionary()

    @wraps(work)
    def remembered(argument: K) -> V:
        if argument not in results:
            results[argument] = work(argument)
        return results[argument]

    return remembered

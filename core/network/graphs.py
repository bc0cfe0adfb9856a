"""Graphs as a mapping from each variable to its parents: reading them from text, and walking them."""

import graphlib
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from dirinet.core.errors import DirinetError
from dirinet.core.labels import label, quote, split_outside_quotes, unquote

type Parents = dict[str, tuple[str, ...]]
type Structure = str | Mapping[str, Sequence[str]] | Iterable[Any]

_FORMS = 'Write arcs as "A -> B, A -> C, Z" or "[A][B|A]", with double quotes around an unusual name.'
_BRACKETED = r'\[((?:"[^"]*"|[^\[\]"])*)\]'


def parse_structure(structure: Structure) -> Parents:
    """Variables in order of first mention, each with its parents in the order given."""
    if isinstance(structure, str):
        text = structure.strip()
        parents = (
            _from_families(_bracketed(text)) if text.startswith("[") else _from_chains(parse_chains(text))
        )
    elif isinstance(structure, Mapping):
        parents = _from_families([(name, _names(given)) for name, given in structure.items()])
    elif isinstance(structure, Iterable):
        parents = _from_chains([_names(item) for item in structure])
    else:
        raise DirinetError(f"A structure is a string or a list of arcs, not {structure!r:.80}. {_FORMS}")
    if not parents:
        raise DirinetError(f"The structure names no variable. {_FORMS}")
    if "" in parents:
        raise DirinetError(f"A variable's name is empty in the structure {structure!r:.200}. {_FORMS}")
    topological_order(parents)
    return parents


def parse_chains(text: str) -> list[list[str]]:
    """The names along each chain of "A -> B -> C, D"."""
    terms = [term for term in split_outside_quotes(text, r"[,;\n]") if term.strip()]
    return [[unquote(name) for name in split_outside_quotes(term, "->|→")] for term in terms]


def format_structure(parents: Parents) -> str:
    """The text form, "A -> B, A -> C, Z"."""
    linked = {parent for given in parents.values() for parent in given}
    arcs = [f"{quote(parent)} -> {quote(child)}" for child, given in parents.items() for parent in given]
    lone = [quote(name) for name, given in parents.items() if not given and name not in linked]
    return ", ".join(arcs + lone)


def topological_order(parents: Mapping[str, Sequence[str]], arcs: str = "The arcs") -> tuple[str, ...]:
    """The variables, parents before children. A cycle is an error that shows it."""
    try:
        return tuple(graphlib.TopologicalSorter(parents).static_order())
    except graphlib.CycleError as error:
        cycle = " -> ".join(error.args[1])
        raise DirinetError(f"{arcs} form a cycle: {cycle}. Remove or reverse one of them.") from None


def reached[T](starts: Iterable[T], neighbours: Callable[[T], Iterable[T]]) -> set[T]:
    """The `starts`, their neighbours, and so on."""
    found = set[T]()
    waiting = list(starts)
    while waiting:
        if (one := waiting.pop()) not in found:
            found.add(one)
            waiting += neighbours(one)
    return found


def _names(item: Any) -> list[Any]:
    return list(item) if isinstance(item, Iterable) and not isinstance(item, str) else [item]


def _bracketed(text: str) -> list[tuple[str, list[str]]]:
    if stray := re.sub(_BRACKETED, "", text).strip():
        raise DirinetError(f"Cannot read {stray!r} in the structure {text!r:.200}. {_FORMS}")
    families = []
    for body in re.findall(_BRACKETED, text):
        child, *rest = split_outside_quotes(body, r"\|", most=1)
        given = split_outside_quotes(rest[0], "[:,]") if rest else []
        families.append((unquote(child), [unquote(parent) for parent in given]))
    return families


def _from_chains(chains: Iterable[Sequence[Any]]) -> Parents:
    parents: Parents = {}
    for chain in chains:
        names = [label(name) for name in chain]
        for i, name in enumerate(names):
            given = parents.setdefault(name, ())
            if i and names[i - 1] not in given:
                parents[name] = (*given, names[i - 1])
    return parents


def _from_families(families: Sequence[tuple[Any, Sequence[Any]]]) -> Parents:
    parents: Parents = {}
    for child, given in families:
        name = label(child)
        names = tuple(label(parent) for parent in given)
        if name in parents:
            raise DirinetError(f"The variable {name!r} is declared twice.")
        if len(set(names)) < len(names):
            raise DirinetError(f"A parent of {name!r} is listed twice: {', '.join(names)}.")
        parents[name] = names
    return parents | {parent: () for given in parents.values() for parent in given if parent not in parents}

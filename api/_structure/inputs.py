"""The arguments that `score`, `learn_structure` and `arc_probabilities` share, checked once."""

import itertools
import math
import numbers
import os
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from dirinet._inputs import as_network, prepare
from dirinet.analytic.bge import BGe
from dirinet.core.data.cases import GAP, Cases, with_positive_weights
from dirinet.core.errors import DirinetError, DirinetWarning, Note, listing
from dirinet.core.labels import position, several
from dirinet.core.network.graphs import parse_chains
from dirinet.core.network.model import Network
from dirinet.core.priors.whole import BDeu
from dirinet.core.validate import one_of, whole_number
from dirinet.formats.networks import is_network_path
from dirinet.formats.tables import Reading, read_cases, rereadable
from dirinet.formats.tables.doubts import GROUP_NAME, ID_NAME, reason_to_leave_out
from dirinet.formats.tables.numerals import MOST_NUMBERS, is_number
from dirinet.formats.tables.options import checked_options
from dirinet.learning.groups import filled_within_groups, for_reading, refuse_groups, without_groupings
from dirinet.learning.structure.choice import AUTO, ScoreChoice
from dirinet.learning.structure.problem import Observations, as_scored
from dirinet.learning.structure.space import Arc, GraphSpace, graph_space
from dirinet.posterior.fitted import Prepared

_FEWEST_IDS = 13  # fewer rows than this may all differ by chance
_MOST_YEARS = 25


def read_table(
    data: Any, choice: ScoreChoice, variables: Any, ignore: Any, numeric: Any, groups: Any, reading: Reading
) -> Observations:
    """The variables have no arcs."""
    ignore = _listed(ignore)
    numeric = _listed(numeric)
    if isinstance(variables, os.PathLike) or (isinstance(variables, str) and is_network_path(variables)):
        variables = as_network(variables)
    if source := choice.prior_network:
        listed = variables if isinstance(variables, Network) else _listed(variables) or source.variables
        variables = choice.with_states(as_network(listed))
    if isinstance(variables, Network):
        model = _without_arcs(variables, ignore, numeric)
        named = variables._named_groups if groups is None else _listed(groups)
        return read_model_table(data, model.replace(groups=named), choice, reading)
    data = rereadable(data) if groups else data
    left_out = ignore + (_listed(groups) if variables is None else [])
    network, cases, summary = read_cases(
        data, None, columns=variables, ignore=left_out, numeric=numeric, are_unknown=True, **reading
    )
    notes = _doubtful_columns(network, cases, reading) if variables is None else []
    if variables is None and groups is None:
        notes += _doubtful_groups(network, cases, numeric)
    if found := [name for name in network.numeric if name not in numeric and numeric != ["*"]]:
        notes.append(
            f"Taken as numbers: {listing(found)}. `categorical=` (--categorical) makes labels of them."
        )
    if groups is not None:
        network = network.replace(groups=_listed(groups))
    if network.groups:
        with warnings.catch_warnings(action="ignore", category=DirinetWarning):  # they have been issued
            return read_model_table(data, network, choice, reading)._replace(notes=tuple(notes))
    return Observations(network, with_positive_weights(cases), summary, None, tuple(notes))


def read_model_table(data: Any, model: Network, choice: ScoreChoice, reading: Reading) -> Observations:
    """A survey's groups only lessen its effective size, as in `fit`."""
    read, cases, summary = read_cases(data, for_reading(model) if model.groups else model, **reading)
    cases = with_positive_weights(cases)
    if not model.groups:
        return Observations(read, cases, summary)
    if not summary.is_survey and (choice.tables != AUTO or len(model.groups) > 1):
        raise DirinetError(
            "Graphs are scored with one grouping at most, and under the default score. Name the grouping "
            "within which cases are most alike, or rank some graphs with `compare`."
        )
    cases = filled_within_groups(read, cases)
    groups = None if summary.is_survey else cases.codes[read._position(model.groups[0])]
    model = read._with_groupings({})
    return Observations(model, without_groupings(read, cases, model), summary, groups)


def prepare_under_bge(model: Any, data: Any, bge: BGe, reading: Any) -> Prepared:
    """What a fit is made from, under the score's priors: BGe for Gaussian nodes, and BDeu(1) for tables."""
    refuse_groups(as_network(model), "BGe", "Leave `prior` out.")
    choice = ScoreChoice.of(bge, 1)
    network, cases, _ = read_cases(data, as_network(model), **reading)
    prepared = prepare(as_scored(network, cases, choice, ())[0], data, BDeu(1), chooses=False, **reading)
    return prepared._replace(prior_name=choice.name(network))


def with_numbers(network: Network, numeric: Any) -> Network:
    """The network with these variables, or "*" for all, as numbers too."""
    names = _listed(numeric)
    return network.replace(numeric=network.variables if names == ["*"] else names) if names else network


def _without_arcs(model: Network, ignore: list[Any], numeric: list[Any]) -> Network:
    ignored = set(map(model._name, ignore))
    kept = [name for name in model.variables if name not in ignored]
    if hidden := [name for name in model.hidden if name in kept]:
        raise DirinetError(
            f"The search links observed variables only, but {listing(hidden)} is hidden. Leave it out with "
            "`ignore`, and use `compare` to judge graphs that have it."
        )
    states, bins = ({n: part[n] for n in kept if n in part} for part in (model.declared_states, model.bins))
    own = [name for name in model.numeric if name not in ignored]
    plain = Network(dict.fromkeys(kept, ()), states, bins=bins, numeric=own, reading=model.reading)
    return with_numbers(plain, numeric)


def _doubtful_columns(network: Network, cases: Cases, reading: Reading) -> list[str]:
    """Notes on categories that look like frequencies or IDs of groups. One like a case's ID is an error."""
    notes: list[str] = []
    unique = {}
    options = checked_options(reading)
    for name, states in network.declared_states.items():
        line = cases.codes[network._position(name)]
        seen = +Counter(dict(zip(states, np.bincount(line[line != GAP]).tolist(), strict=False)))
        if len(seen) >= _FEWEST_IDS and len(seen) >= 0.9 * (
            total := cases.frequencies[line != GAP].clip(1).sum()
        ):
            unique[name] = f"{len(seen):,} different values in {total:,.0f} cases"
        elif seen and (reason := reason_to_leave_out(name, seen, options)):
            notes.append(
                Note(f"The column {name!r} is used as a variable, but {reason}. `ignore` leaves it out.")
            )
    for name, values in unique.items():
        measured = [other for other in unique if all(map(is_number, network.states(other)))] or [name]
        raise DirinetError(
            f"The column {name!r} has {values}, like an ID, and would seem to explain every other. Leave it "
            f"out with ignore=[{name!r}] (--ignore). Declare measurements, as in "
            f"numeric=[{listing(measured)}] (--numeric), or cut them with bins={{{measured[0]!r}: 4}} "
            "(--bins). Or list it in `variables` (--variable) to keep it."
        )
    return notes


def _doubtful_groups(network: Network, cases: Cases, numeric: list[Any]) -> list[str]:
    """A column that is named like a grouping, and has many values that repeat, is an error. With small whole
    numbers, as years of "school" are, it gets a warning."""
    notes: list[str] = []
    for name in filter(GROUP_NAME.fullmatch, network.variables):
        v = network._position(name)
        values = np.unique(cases.values(network._graph, v)[cases.codes[v] != GAP])
        if name in numeric or not MOST_NUMBERS < len(values) < 0.9 * cases.total or (values % 1).any():
            continue
        text = (
            f"The column {name!r} is named like a grouping, and rows that belong together would make false "
            f"links. If they do, give `groups=[{name!r}]` (--groups); and if not, `groups=[]` (--groups '')."
        )
        if name not in network.numeric or values.max() > _MOST_YEARS or ID_NAME.fullmatch(name):
            raise DirinetError(text)
        notes.append(Note(text))
    return notes


def allowed_graphs(
    variables: Network,
    choice: ScoreChoice,
    required: Any,
    forbidden: Any,
    tiers: Any,
    max_parents: Any,
    graph_prior: Any,
) -> GraphSpace:
    """Under the default score, a variable expects about one parent however many there are to choose from."""
    names = variables.variables
    is_auto = choice.tables == AUTO
    return graph_space(
        names,
        required=_arcs(required, names, "required"),
        forbidden=_arcs(forbidden, names, "forbidden"),
        tiers=_tiers(tiers, names),
        numeric=[] if is_auto else list(map(variables._position, variables.numeric)),
        max_parents=None if max_parents is None else whole_number(max_parents, "max_parents", least=0),
        prior={} if graph_prior is None else _graph_prior(graph_prior, names),
        usual_log_odds=-math.log(max(len(names) - 1, 1)) if is_auto else 0.0,
    )


def _listed(given: Any) -> list[Any]:
    return [] if given is None else list(several(given))


def _variable(name: Any, names: tuple[str, ...], argument: str) -> int:
    return position(name, names, f"a variable, so it cannot be in `{argument}`")


def _tiers(given: Any, names: tuple[str, ...]) -> list[list[int]]:
    """In a tier, * stands for all the variables that no tier names."""
    tiers = [
        [
            None if name == "*" and "*" not in names else _variable(name, names, "tiers")
            for name in _listed(tier)
        ]
        for tier in _listed(given)
    ]
    rest = [v for v in range(len(names)) if not any(v in tier for tier in tiers)]
    return [[v for own in tier for v in (rest if own is None else [own])] for tier in tiers]


def _arcs(given: Any, names: tuple[str, ...], argument: str) -> list[Arc]:
    """Arcs from pairs, or text like "A -> B, B -> C". They may form cycles, and * stands for any variable."""
    if isinstance(given, tuple) and len(given) == 2 and not any(_is_arc(item) for item in given):
        given = [given]
    chains: list[list[Any]] = []
    for item in given.arcs if isinstance(given, Network) else _listed(given):
        chains += parse_chains(item) if isinstance(item, str) else [_listed(item)]
    arcs = []
    for chain in chains:
        if len(chain) < 2:
            raise DirinetError(
                f'`{argument}` takes arcs, like "A -> B, B -> C" or [("A", "B")], not {listing(chain)}.'
            )
        is_any = [name == "*" and "*" not in names for name in chain]
        ends = [
            range(len(names)) if a else [_variable(n, names, argument)]
            for n, a in zip(chain, is_any, strict=True)
        ]
        for tails, heads in itertools.pairwise(ends):
            arcs += [(u, v) for u in tails for v in heads if u != v or not any(is_any)]
    return arcs


def _is_arc(item: Any) -> bool:
    return ("->" in item or "→" in item) if isinstance(item, str) else isinstance(item, Iterable)


def _graph_prior(given: Any, names: tuple[str, ...]) -> str | float | dict[Arc, float]:
    if isinstance(given, str):
        return one_of(given, ("uniform", "sparse"), "graph_prior")
    if isinstance(given, Mapping):
        return {
            arc: _probability(p) for key, p in given.items() for arc in _arcs([key], names, "graph_prior")
        }
    return _probability(given)


def _probability(given: Any) -> float:
    if not (isinstance(given, numbers.Real) and 0 < float(given) < 1):
        raise DirinetError(
            f"graph_prior is 'uniform', 'sparse', or an arc's probability strictly between 0 and 1, not "
            f"{given!r:.80}. For arcs that are certain, use `required` or `forbidden`."
        )
    return float(given)

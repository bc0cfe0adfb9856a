"""The arguments that `score`, `learn_structure` and `arc_probabilities` share, checked once."""

import itertools
import numbers
import os
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from dirinet._inputs import as_network, prepare
from dirinet.analytic.bge import BGe
from dirinet.core.data.cases import GAP, Cases, with_positive_weights
from dirinet.core.data.summary import DataSummary
from dirinet.core.errors import DirinetError, listing
from dirinet.core.labels import position, several
from dirinet.core.network.graphs import parse_chains
from dirinet.core.network.model import Network
from dirinet.core.priors.whole import BDeu
from dirinet.core.validate import one_of, whole_number
from dirinet.formats.networks import is_network_path
from dirinet.formats.tables import Reading, read_cases
from dirinet.formats.tables.doubts import reason_to_leave_out
from dirinet.formats.tables.numerals import is_number
from dirinet.formats.tables.options import checked_options
from dirinet.learning.structure.choice import ScoreChoice
from dirinet.learning.structure.problem import as_scored
from dirinet.learning.structure.space import Arc, GraphSpace, graph_space
from dirinet.posterior.fitted import Prepared

_FEWEST_IDS = 13  # fewer rows than this may all differ by chance


def read_table(
    data: Any, choice: ScoreChoice, variables: Any, ignore: Any, numeric: Any, reading: Reading
) -> tuple[Network, Cases, DataSummary, list[str]]:
    """The variables without arcs, the cases, their summary, and doubts about columns that were not chosen."""
    ignore = _listed(ignore)
    numeric = _listed(numeric)
    if isinstance(variables, os.PathLike) or (isinstance(variables, str) and is_network_path(variables)):
        variables = as_network(variables)
    if source := choice.prior_network:
        listed = variables if isinstance(variables, Network) else _listed(variables) or source.variables
        variables = choice.with_states(as_network(listed))
    if isinstance(variables, Network):
        network, cases, summary = read_cases(data, _without_arcs(variables, ignore, numeric), **reading)
    else:
        network, cases, summary = read_cases(
            data, None, columns=variables, ignore=ignore, numeric=numeric, **reading
        )
    cases = with_positive_weights(cases)
    return network, cases, summary, _doubtful_columns(network, cases, reading) if variables is None else []


def prepare_under_bge(model: Any, data: Any, bge: BGe, reading: Any) -> Prepared:
    """What a fit is made from, under the score's priors: BGe for Gaussian nodes, and BDeu(1) for tables."""
    choice = ScoreChoice.of(bge, 1)
    (network, cases, _) = read_cases(data, as_network(model), **reading)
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
    notes = []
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
            notes.append(f"The column {name!r} is used as a variable, but {reason}. `ignore` leaves it out.")
    for name, values in unique.items():
        measured = [other for other in unique if all(map(is_number, network.states(other)))] or [name]
        raise DirinetError(
            f"The column {name!r} has {values}, like an ID, and would seem to explain every other. Leave it "
            f"out with ignore=[{name!r}] (--ignore). Declare measurements, as in "
            f"numeric=[{listing(measured)}] (--numeric), or cut them with bins={{{measured[0]!r}: 4}} "
            "(--bins). Or list it in `variables` (--variable) to keep it."
        )
    return notes


def allowed_graphs(
    variables: Network, required: Any, forbidden: Any, tiers: Any, max_parents: Any, graph_prior: Any
) -> GraphSpace:
    names = variables.variables
    return graph_space(
        names,
        required=_arcs(required, names, "required"),
        forbidden=_arcs(forbidden, names, "forbidden"),
        tiers=[[_variable(name, names, "tiers") for name in _listed(tier)] for tier in _listed(tiers)],
        numeric=list(map(variables._position, variables.numeric)),
        max_parents=None if max_parents is None else whole_number(max_parents, "max_parents", least=0),
        prior=_graph_prior(graph_prior, names),
    )


def _listed(given: Any) -> list[Any]:
    return [] if given is None else list(several(given))


def _variable(name: Any, names: tuple[str, ...], argument: str) -> int:
    return position(name, names, f"a variable, so it cannot be in `{argument}`")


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

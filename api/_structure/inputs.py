"""The arguments that `score`, `learn_structure` and `arc_probabilities` share, checked once."""

import itertools
import numbers
import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from dirinet._inputs import as_network
from dirinet.analytic.structure.counting import LIKELIHOOD, PER_TABLE, Rule
from dirinet.analytic.structure.criteria import CountCriterion, Criterion, network_of, state_counts
from dirinet.analytic.structure.network_scores import problem_of
from dirinet.analytic.structure.prior_scores import PriorCriterion, rule_of
from dirinet.analytic.structure.scores import SCORE_NAMES, named_rule
from dirinet.analytic.structure.space import Arc, GraphSpace, graph_space
from dirinet.core.data.cases import GAP, Cases, has_gaps, with_positive_weights
from dirinet.core.data.summary import DataSummary
from dirinet.core.errors import DirinetError, listing, notify
from dirinet.core.labels import position, split_outside_quotes, unquote
from dirinet.core.network.model import Network
from dirinet.core.posterior.fitted import MISSING_AT_RANDOM
from dirinet.core.priors.matching import with_states_of
from dirinet.core.priors.whole import BDe, Expert, Prior, as_prior
from dirinet.core.validate import one_of, positive, whole_number
from dirinet.formats.networks import is_network_path
from dirinet.formats.tables import Reading, read_cases
from dirinet.formats.tables.options import checked_options
from dirinet.formats.tables.outline import reason_to_leave_out

_FEWEST_IDS = 13  # fewer rows than this may all differ by chance
_ALIASES = {"ll": "loglik", "log-likelihood": "loglik", "log_likelihood": "loglik"}


@dataclass(frozen=True)
class ScoreChoice:
    """A `score=` argument: one of `SCORE_NAMES` with its `ess`, or a prior."""

    given: str | Prior
    ess: float

    @staticmethod
    def of(score: Any, ess: Any) -> "ScoreChoice":
        if score is not None and not isinstance(score, str):
            choice = ScoreChoice(as_prior(score), positive(ess, "ess"))
        elif (name := str(score).casefold()) == "bde":
            raise DirinetError("The BDe score needs a prior network: give score=BDe(network, ess).")
        else:
            choice = ScoreChoice(one_of(_ALIASES.get(name, name), SCORE_NAMES, "score"), positive(ess, "ess"))
        if choice.ess != 1 and choice.given not in ("bdeu", "bds"):
            notify(f"ess={choice.ess:g} is not used: it belongs to the scores 'bdeu' and 'bds'.")
        return choice

    def __str__(self) -> str:
        if isinstance(self.given, Prior):
            return str(self.given)
        names = {"bdeu": f"BDeu({self.ess:g})", "bds": f"BDs({self.ess:g})", "loglik": "log-likelihood"}
        return names.get(self.given, self.given.upper())

    def scoring(self, cases: Cases) -> Rule | Prior:
        if isinstance(self.given, Prior):
            return self.given
        return named_rule(self.given, self.ess, float(cases.frequencies.sum()))

    @property
    def prior_network(self) -> Network | None:
        default = self.given.default if isinstance(self.given, Prior) else None
        return default.network if isinstance(default, BDe | Expert) else None

    def with_states(self, network: Network) -> Network:
        """The network, with any states that it leaves open taken from the prior network."""
        return with_states_of(network, self.prior_network) if self.prior_network else network

    @property
    def treats_equivalents_alike(self) -> bool:
        if isinstance(self.given, str):
            return named_rule(self.given, self.ess, 1).kind in (LIKELIHOOD, PER_TABLE)
        rule = rule_of(self.given)
        return (
            rule.kind == PER_TABLE
            if rule
            else isinstance(self.given.default, BDe) and not self.given.overrides
        )


@dataclass(frozen=True, eq=False)
class GraphProblem:
    """One problem of learning a graph."""

    variables: Network
    """With states and bins, and no arcs."""
    cases: Cases
    summary: DataSummary
    choice: ScoreChoice
    criterion: Criterion
    space: GraphSpace
    notes: tuple[str, ...]

    @property
    def names(self) -> tuple[str, ...]:
        return self.variables.variables

    @property
    def assumption(self) -> str:
        return MISSING_AT_RANDOM if MISSING_AT_RANDOM in self.notes else ""

    @property
    def scoring(self) -> Rule | Prior:
        return self.choice.scoring(self.cases)


def read_graph_problem(
    data: Any,
    choice: ScoreChoice,
    variables: Any,
    ignore: Any,
    constraints: Mapping[str, Any],
    reading: Reading,
) -> GraphProblem:
    """`constraints` are the keyword arguments of `_space`."""
    network, cases, summary = _read(data, choice, variables, ignore, reading)
    cases, names = with_positive_weights(cases), network.variables
    space, notes = _space(names, **constraints), []
    seen = [len(np.flatnonzero(np.bincount(line[line != GAP]))) for line in cases.codes]
    if variables is None:
        _refuse_ids(network, cases, seen)
        notes += _doubtful_columns(network, cases, reading)
    if constant := [v for v, count in enumerate(seen) if count < 2 and len(cases) > 1]:
        space = space.isolating(constant)
        notes.append(
            f"The column {listing(names[v] for v in constant)} is constant, so the data says nothing about "
            "its arcs. It gets none but those that are required."
        )
    if not choice.treats_equivalents_alike:
        notes.append(
            f"{choice} scores equivalent graphs differently, so it prefers some directions for reasons that "
            "are not in the data. BDeu and BIC do not."
        )
    for note in notes:
        notify(note)
    scoring = choice.scoring(cases)
    rule = scoring if isinstance(scoring, Rule) else rule_of(scoring)
    criterion: Criterion
    if rule is None:
        _refuse_zeros_with_gaps(choice, cases)
        criterion = PriorCriterion(as_prior(scoring), network)
        problem_of(network_of(space.required, network), cases, scoring)  # refuses cases that it rules out
    else:
        criterion = CountCriterion(rule, state_counts(network))
    return GraphProblem(
        network,
        cases,
        summary,
        choice,
        criterion,
        space,
        (*summary.notes, *notes, *([MISSING_AT_RANDOM] if has_gaps(cases) else [])),
    )


def _read(
    data: Any, choice: ScoreChoice, variables: Any, ignore: Any, reading: Reading
) -> tuple[Network, Cases, DataSummary]:
    ignore = () if ignore is None else ignore
    if isinstance(variables, os.PathLike) or (isinstance(variables, str) and is_network_path(variables)):
        variables = as_network(variables)
    if source := choice.prior_network:
        listed = variables if isinstance(variables, Network) else _listed(variables) or source.variables
        variables = choice.with_states(as_network(listed))
    if not isinstance(variables, Network):
        return read_cases(data, None, columns=variables, ignore=ignore, **reading)
    ignored = {variables._name(name) for name in ([ignore] if isinstance(ignore, str) else ignore)}
    kept = [name for name in variables.variables if name not in ignored]
    if hidden := [name for name in variables.hidden if name in kept]:
        raise DirinetError(
            f"The search links observed variables only, but {listing(hidden)} is hidden. Leave it out with "
            "`ignore`, and use `compare` to judge graphs that have it."
        )
    states, bins = (
        {n: part[n] for n in kept if n in part} for part in (variables.declared_states, variables.bins)
    )
    return read_cases(
        data, Network(dict.fromkeys(kept, ()), states, bins=bins, reading=variables.reading), **reading
    )


def _refuse_zeros_with_gaps(choice: ScoreChoice, cases: Cases) -> None:
    """Gaps filled under one graph would break such a zero, and so rule out every graph that has it."""
    tables = choice.prior_network.tables if choice.prior_network and has_gaps(cases) else {}
    if zeros := [name for name, table in tables.items() if not table.all()]:
        raise DirinetError(
            f"The prior network's table of {listing(zeros)} has a probability of 0, which a search cannot "
            "use on data with gaps. Allow it a small probability, or use score='bdeu'."
        )


def _refuse_ids(network: Network, cases: Cases, seen: list[int]) -> None:
    for name, line, count in zip(network.variables, cases.codes, seen, strict=True):
        total = cases.frequencies[line != GAP].clip(min=1).sum()
        if count >= _FEWEST_IDS and count >= 0.9 * total:
            raise DirinetError(
                f"The column {name!r} has {count:,} different values in {total:,.0f} cases, like an ID, "
                f"and would seem to explain every other. Leave it out with ignore=[{name!r}] (--ignore); if "
                f"it is a measurement, cut it with bins={{{name!r}: 4}} (--bins); or list it in `variables` "
                "(--variable) to keep it."
            )


def _doubtful_columns(network: Network, cases: Cases, reading: Reading) -> list[str]:
    """Notes on columns that were taken as variables, but look like frequencies or IDs of groups."""
    notes, options = [], checked_options(reading)
    for name, line in zip(network.variables, cases.codes, strict=True):
        counts = np.bincount(line[line != GAP]).tolist()
        seen = +Counter(dict(zip(network.states(name), counts, strict=False)))
        if seen and (reason := reason_to_leave_out(name, seen, options)):
            notes.append(f"The column {name!r} is used as a variable, but {reason}. `ignore` leaves it out.")
    return notes


def _space(
    names: tuple[str, ...], *, required: Any, forbidden: Any, tiers: Any, max_parents: Any, graph_prior: Any
) -> GraphSpace:
    if isinstance(tiers, str):
        tiers = [
            [unquote(name) for name in split_outside_quotes(tier, ",") if name.strip()]
            for tier in split_outside_quotes(tiers, ";")
        ]
    return graph_space(
        names,
        required=_arcs(required, names, "required"),
        forbidden=_arcs(forbidden, names, "forbidden"),
        tiers=[[_variable(name, names, "tiers") for name in _listed(tier)] for tier in _listed(tiers)],
        max_parents=None if max_parents is None else whole_number(max_parents, "max_parents", least=0),
        prior=_graph_prior(graph_prior, names),
    )


def _listed(given: Any) -> list[Any]:
    if given is None:
        return []
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _variable(name: Any, names: tuple[str, ...], argument: str) -> int:
    return position(name, names, f"a variable, so it cannot be in `{argument}`")


def _arcs(given: Any, names: tuple[str, ...], argument: str) -> list[Arc]:
    """Arcs from pairs, or text like "A -> B, B -> C". They may form cycles, and * stands for any variable."""
    if isinstance(given, tuple) and len(given) == 2 and not any(_is_arc(item) for item in given):
        given = [given]
    chains: list[list[Any]] = []
    for item in given.arcs if isinstance(given, Network) else _listed(given):
        if isinstance(item, str):
            terms = [term for term in split_outside_quotes(item, r"[,;\n]") if term.strip()]
            chains += [[unquote(name) for name in split_outside_quotes(term, "->|→")] for term in terms]
        else:
            chains.append(_listed(item))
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

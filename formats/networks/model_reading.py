"""The model that a model file describes: a network, a network over time, or a hidden Markov model."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from dirinet.core.errors import DirinetError, listing
from dirinet.core.labels import find, label, position
from dirinet.core.network.base import Model
from dirinet.core.network.checks import checked_scale, checked_states
from dirinet.core.network.looks import Look
from dirinet.core.network.model import Network
from dirinet.core.sequences.dynamic import Columns, Dynamic
from dirinet.core.sequences.model import COVARIANCES, HMM, STATE, emission_tables, emitted_variable, renamed
from dirinet.core.states import States
from dirinet.core.validate import one_of
from dirinet.formats.networks.draft import Draft
from dirinet.formats.networks.model_priors import priors_in, state_label
from dirinet.formats.networks.model_schema import Document, Label, PriorKeys, Variable, checked_document
from dirinet.formats.networks.node_entries import node_from
from dirinet.formats.networks.source import prefixed
from dirinet.formats.tables.options import checked_options

type _Arguments = dict[str, dict[str, Any]]
"""For each argument of the model, its value by name."""

_LAG = re.compile(r"lag\((.*?)(,\s*[0-9]+)?\)", re.DOTALL)
_FIRST = re.compile(r"first\((.*?)(,\s*[0-9]+)?\)", re.DOTALL)
_OF_A_FAMILY = {"node", "table", "coefficients", "strengths", "rows", *PriorKeys.model_fields}
_OF_A_LOOK = set(Look._fields)
_OF_AN_EMISSION = {
    "states",
    "ordered",
    "numeric",
    "cuts",
    "quantiles",
    "scale",
    "node",
    "table",
    "coefficients",
}


def model_from(document: Any) -> Model:
    checked = checked_document(document)
    with prefixed("In [reading]:"):
        reading = checked_options({}, checked.reading).remembered
    sections = _sections(checked)
    if checked.hmm:
        return _markov_model(checked, sections, reading)
    over_time = checked.sequences is not None or any(
        entry.static or any(_is_lag(parent, sections) for parent in entry.parents or ())
        for entry in sections.values()
    )
    variables = [name for name in sections if not (over_time and _is_first(name, sections))]
    for name in sections.keys() - variables:
        _allow_only(_OF_A_FAMILY, name, sections[name], "a first step, which takes that from its variable")
    structure = {}
    for name in variables:
        with prefixed(f"In the variable {name!r}:"):
            structure[name] = [_declared(parent, variables) for parent in sections[name].parents or ()]
    make: Callable[..., Model] = Network
    if over_time:
        static = [name for name in variables if sections[name].static]
        make = partial(Dynamic, static=static, columns=_columns(checked))
    make = partial(
        make,
        structure,
        tied=checked.tied or (),
        reading=reading,
        covariates=checked.covariates,
        groups=checked.groups,
    )
    given = _arguments(sections)
    for name, entry in sections.items():
        if over_time:
            _allow_only(set(Variable.model_fields) - _OF_A_LOOK, name, entry, "a model over time")
        elif look := entry.model_dump(include=_OF_A_LOOK, exclude_none=True):
            given["looks"][name] = look
    known = {key: given.pop(key, {}) for key in ("tables", "strengths")}
    model = make(**given)
    for name in model.utilities if isinstance(model, Network) else ():
        _allow_only({"parents", "node", "title", "position"}, name, sections.pop(name), "a utility")
    _check_families(model, sections)
    return make(**given, **known) if any(known.values()) else model


def _sections(checked: Document) -> dict[str, Variable]:
    declared = checked.variables or {}
    if not (declared or checked.hmm):
        fault = "`variables` is missing" if checked.variables is None else "It declares no variable"
        raise DirinetError(f"{fault}. Add a section such as [variables.A].")
    sections = {label(name): entry for name, entry in declared.items()}
    if len(sections) < len(declared):
        names = [label(name) for name in declared]
        raise DirinetError(f"The variable {max(names, key=names.count)!r} is declared twice.")
    return sections


def _is_lag(parent: str, sections: Iterable[str]) -> bool:
    """A column may be called "lag(y)" too. It then has a section of its own."""
    return bool(_LAG.fullmatch(label(parent))) and find(parent, list(sections)) is None


def _is_first(name: str, sections: dict[str, Variable]) -> bool:
    return bool((first := _FIRST.fullmatch(name)) and first[1] in sections)


def _declared(parent: str, variables: list[str]) -> str:
    if (first := _FIRST.fullmatch(label(parent))) and first[1] in variables and not first[2]:
        return label(parent)
    if (lag := _LAG.fullmatch(label(parent))) and _is_lag(parent, variables):
        return f"lag({_declared(lag[1], variables)}{lag[2] or ''})"
    return variables[
        position(parent, variables, "declared, as a parent must be, in a section [variables.NAME]")
    ]


def _allow_only(keys: set[str], name: str, entry: Variable, what: str) -> None:
    if others := sorted(entry.model_fields_set - keys):
        raise DirinetError(f"In the variable {name!r}: `{others[0]}` is not for {what}. Remove it.")


def _states(name: str, given: list[Label] | int) -> tuple[str, ...]:
    return checked_states(name, given if isinstance(given, int) else map(state_label, given))


def _declared_states(name: str, entry: Variable) -> States | None:
    if entry.states is None:
        if entry.model_fields_set & {"ordered", "reference"}:
            raise DirinetError("`ordered` and `reference` speak of its `states`. List those.")
        return None
    states = _states(name, entry.states)
    reference = states[0] if entry.reference is None else state_label(entry.reference)
    return States(states, entry.ordered is not False, position(reference, states, f"a state of {name!r}"))


def _arguments(sections: dict[str, Variable]) -> _Arguments:
    given: _Arguments = defaultdict(dict)
    for name, entry in sections.items():
        with prefixed(f"In the variable {name!r}:"):
            for pair in (("cuts", "quantiles"), ("table", "coefficients")):
                if entry.model_fields_set.issuperset(pair):
                    raise DirinetError("Give `{}` or `{}`, not both.".format(*pair))
            own = {
                "states": _declared_states(name, entry),
                "hidden": entry.hidden or None,
                "numeric": entry.numeric or None,
                "bins": entry.quantiles if entry.cuts is None else entry.cuts,
                "scales": entry.scale and checked_scale(name, (entry.scale.centre, entry.scale.spread)),
                "nodes": None if entry.node is None else node_from(entry.node),
                "tables": entry.coefficients if entry.table is None else entry.table,
                "strengths": entry.strengths,
            }
            given["priors"].update(priors_in(name, entry))
        for key, value in own.items():
            given[key].update({} if value is None else {name: value})
    return given


def _check_families(model: Model, sections: dict[str, Variable]) -> None:
    """Each section must suit its family, and its table the limits. `model` has no tables yet."""
    draft = Draft()
    known = {*model.declared_states, *model.numeric}
    for name, entry in sections.items():
        name = model._family_name(name)
        key = "table" if entry.coefficients is None else "coefficients"
        members = model._family[name].members
        is_given = key in entry.model_fields_set
        absent = [member.variable for member in members if member.variable not in known]
        if is_given and absent:
            raise DirinetError(
                f"The {key} of {name!r} {'needs' if key == 'table' else 'need'} the `states` of "
                f"{listing(absent)}."
            )
        with prefixed(f"In the variable {name!r}:"):
            if entry.scale and members[-1].variable not in model.numeric:
                raise DirinetError("Only a number has a `scale`. Add `numeric = true`, or remove it.")
            if entry.numeric is False and members[-1].variable in model.numeric:
                raise DirinetError("`numeric` is false, but its `node` is for a number. Remove one of them.")
            if name in model.nodes:
                if entry.table is not None or entry.strengths is not None:
                    raise DirinetError(
                        "It has a node, so it takes `coefficients`, and no `table` or `strengths`."
                    )
                if any(selector.table == name for selector in model.priors):
                    raise DirinetError(
                        "It has a node, and so no rows. Give its priors as `priors` within `node`."
                    )
                if not absent:
                    model._bound(model._owner.get(name, name))
            elif entry.coefficients is not None:
                raise DirinetError("`coefficients` are for a `node` or a number. Add one, or give a `table`.")
        if entry.table is not None:
            draft.make_room(name, tuple(len(axis.states) for axis in model._axes(name)))


def _columns(checked: Document) -> Columns:
    if (given := checked.sequences) is None:
        return Columns()
    with prefixed("In [sequences]:"):
        if given.state and not checked.hmm:
            raise DirinetError(
                "`state` is for an [hmm]. Elsewhere, a hidden variable may have its own column."
            )
        if given.schedule is not None and not given.time:
            raise DirinetError(
                "`schedule` lists the values of a column of times. Name that column in `time`."
            )
        schedule = None if given.schedule is None else _states("schedule", given.schedule)
    sequence, state, time = (name and label(name) for name in (given.sequence, given.state, given.time))
    return Columns(sequence, state, time, schedule, given.spacing)


def _markov_model(checked: Document, sections: dict[str, Variable], reading: dict[str, Any]) -> HMM:
    """Its variables are the things that are observed at each step."""
    assert checked.hmm is not None
    if checked.tied:
        raise DirinetError("An [hmm] has no `tied`. Write it as a hidden variable whose parent is its lag.")
    for name, entry in sections.items():
        _allow_only(_OF_AN_EMISSION, name, entry, "the emissions of an [hmm]")
    given = _arguments(sections)
    table_of = emission_tables(sections)
    names = {emitted_variable(name): name for name in sections}
    with prefixed("In [hmm]:"):
        chain = _states(STATE, checked.hmm.states)
        covariance = one_of(checked.hmm.covariance or "diag", COVARIANCES, "covariance")
    model = HMM._from(
        emitted=sections or [""],
        covariance=covariance,
        columns=_columns(checked),
        reading=reading,
        nodes={table_of[name]: node for name, node in given["nodes"].items()},
        states={STATE: chain} | renamed(given["states"], names),
        **{key: renamed(given[key], names) for key in ("numeric", "bins", "scales")},
    )
    _check_families(model, {table_of[name]: entry for name, entry in sections.items()})
    tables = checked.hmm.model_dump(include={"start", "transition"}, exclude_none=True)
    return model.replace(tables=tables | {table_of[name]: own for name, own in given["tables"].items()})

"""What a model file may say, and the network that it describes."""

from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from dirinet.core.errors import DirinetError, listing, suggestion
from dirinet.core.labels import label, position
from dirinet.core.network.checks import checked_states
from dirinet.core.network.model import Network
from dirinet.core.network.row_priors import Candidates, Dirichlet, Fixed, Hierarchical, RowPrior, Selector
from dirinet.core.validate import by_state, non_negative, positive, probability_rows
from dirinet.formats.networks.draft import Draft
from dirinet.formats.networks.source import prefixed
from dirinet.formats.tables.options import checked_options

type _Label = str | bool | int | float
type _Values = list[float] | dict[str, float]

_ROW = "a list of numbers in state order, or numbers by state such as { yes = 0.2, no = 0.8 }"


def _must_be(description: str) -> Any:
    return Field(default=None, description=description)


class _Keys(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, defer_build=True)


class _Sharing(_Keys):
    strength: float | None = _must_be("a number")
    spread: float | None = _must_be("a number")


class _PriorKeys(_Keys):
    alpha: float | _Values | None = _must_be(f"a number, {_ROW}")
    mean: _Values | None = _must_be(_ROW)
    ess: float | None = _must_be("a number")
    fixed: _Values | None = _must_be(_ROW)
    candidates: list[_Values] | None = _must_be("a list of rows, such as [[0.2, 0.8], [0.5, 0.5]]")
    weights: list[float] | None = _must_be("a list of numbers, one for each candidate")
    hierarchical: _Sharing | bool | None = _must_be("true, or { strength = 2, spread = 1.5 }")


class _Row(_PriorKeys):
    given: dict[str, _Label] = Field(description='states by parent, such as { H = "T" }')


class _Variable(_PriorKeys):
    states: list[_Label] | int | None = _must_be("a list of names, or their number")
    parents: list[str] | None = _must_be("a list of names")
    hidden: bool | None = _must_be("true or false")
    cuts: list[float] | None = _must_be("a list of increasing numbers")
    quantiles: int | None = _must_be("a whole number of groups")
    table: _Values | list[list[float]] | None = _must_be("a row of probabilities, or a list of rows")
    strengths: float | list[float] | None = _must_be("a number, or a list with one for each row")
    rows: list[_Row] | None = _must_be('a list such as [{ given = { H = "T" }, alpha = 2 }]')


class _Reading(_Keys):
    weights: str | None = _must_be("the name of a column")
    sampling_weights: str | None = _must_be("the name of a column")
    missing: list[_Label] | _Label | None = _must_be('a list of tokens, such as [-99, "n/a"]')
    intervened: str | dict[str, str] | None = _must_be("the name of a column, or names by variable")
    letter_case: str | None = _must_be('"merge" or "keep"')


class _Document(_Keys):
    format: Annotated[int, Field(ge=1)] | None = _must_be("a whole number from 1")
    reading: _Reading | None = _must_be("a section [reading]")
    variables: dict[str, _Variable] = Field(description="a section [variables.NAME] for each variable")


def network_from(document: Any) -> Network:
    try:
        checked = _Document.model_validate(document)
    except ValidationError as error:
        raise DirinetError(_in_words(error, document)) from None
    declared = checked.variables
    with prefixed("In [reading]:"):
        reading = checked_options(checked.reading.model_dump() if checked.reading else {}).remembered
    variables = {label(name): entry for name, entry in declared.items()}
    if len(variables) < len(declared):
        names = [label(name) for name in declared]
        raise DirinetError(f"The variable {max(names, key=names.count)!r} is declared twice.")
    if not variables:
        raise DirinetError("It declares no variable. Add a section such as [variables.A].")
    structure, states, bins = {}, {}, {}
    priors: dict[Selector, RowPrior] = {}
    for name, entry in variables.items():
        with prefixed(f"In the variable {name!r}:"):
            structure[name] = [_declared(parent, variables) for parent in entry.parents or ()]
            if entry.states is not None:
                listed = entry.states if isinstance(entry.states, int) else map(_label, entry.states)
                states[name] = checked_states(name, listed)
            if entry.cuts is not None and entry.quantiles is not None:
                raise DirinetError("Give `cuts` or `quantiles`, not both.")
            if entry.cuts is not None or entry.quantiles is not None:
                bins[name] = entry.quantiles if entry.cuts is None else entry.cuts
            priors |= _priors(name, entry)
    tables = {name: entry.table for name, entry in variables.items() if entry.table is not None}
    _check_room(structure, states, tables)
    network = Network(
        structure,
        states,
        [name for name, entry in variables.items() if entry.hidden],
        tables,
        priors=priors,
        strengths={name: entry.strengths for name, entry in variables.items() if entry.strengths is not None},
        bins=bins,
        reading=reading,
    )
    _check_priors(network)
    return network


def _label(value: _Label) -> str:
    return str(value).lower() if isinstance(value, bool) else label(value)


def _declared(parent: str, variables: dict[str, _Variable]) -> str:
    if label(parent) in variables:
        return label(parent)
    names = list(variables)
    return names[position(parent, names, "declared, as a parent must be, in a section [variables.NAME]")]


def _check_room(
    structure: dict[str, list[str]], states: dict[str, tuple[str, ...]], tables: dict[str, Any]
) -> None:
    draft = Draft()
    for name, declared in states.items():
        draft.declare(name, declared)
    for name in tables:
        if absent := [member for member in (*structure[name], name) if member not in states]:
            raise DirinetError(f"The table of {name!r} needs the `states` of {listing(absent)}.")
        draft.shape(draft.link(name, structure[name]))


def _priors(name: str, entry: _Variable) -> dict[Selector, RowPrior]:
    priors = {} if (whole := _prior(entry)) is None else {Selector(name): whole}
    for i, row in enumerate(entry.rows or (), start=1):
        with prefixed(f"Entry {i} of `rows`:"):
            selector = Selector(name, tuple((label(key), _label(state)) for key, state in row.given.items()))
            if (prior := _prior(row)) is None:
                raise DirinetError(
                    "It has no prior. Add `alpha`, `mean` with `ess`, `fixed` or `candidates`."
                )
            if selector in priors:
                raise DirinetError(f"{str(selector)!r} has a prior already.")
            priors[selector] = prior
    return priors


def _prior(keys: _PriorKeys) -> RowPrior | None:
    kinds = ("alpha", "mean", "fixed", "candidates", "hierarchical")
    given = [kind for kind in kinds if getattr(keys, kind) is not None and getattr(keys, kind) is not False]
    if len(given) > 1:
        raise DirinetError(f"The keys {listing(given)} are different priors. Keep one.")
    if (keys.mean is None) != (keys.ess is None):
        raise DirinetError("`mean` and `ess` go together: the expected row, and how many cases it is worth.")
    if keys.weights is not None and keys.candidates is None:
        raise DirinetError("`weights` are the prior probabilities of `candidates`, which are not given.")
    if keys.alpha is not None:
        return Dirichlet(keys.alpha)
    if keys.mean is not None:
        return _around(keys.mean, positive(keys.ess, "`ess`"))
    if keys.fixed is not None:
        return Fixed(keys.fixed)
    if keys.candidates is not None:
        return Candidates(keys.candidates, keys.weights)
    if isinstance(keys.hierarchical, _Sharing):
        return Hierarchical(**keys.hierarchical.model_dump(exclude_none=True))
    return Hierarchical() if keys.hierarchical else None


def _around(mean: _Values, ess: float) -> Dirichlet:
    row = non_negative(list(mean.values()) if isinstance(mean, dict) else mean, "The numbers in `mean`")
    alpha = (ess * probability_rows(row if row.size else np.zeros(1), lambda _: "`mean`")).tolist()
    return Dirichlet(dict(zip(mean, alpha, strict=True)) if isinstance(mean, dict) else alpha)


def _check_priors(network: Network) -> None:
    """Match the priors to whatever states are declared now, so that a fault is reported with its file."""
    states = network.declared_states
    for (name, given), prior in network.priors.items():
        with prefixed(f"In the variable {name!r}:"):
            for key, state in given:
                parent = network.parents(name)[position(key, network.parents(name), f"a parent of {name!r}")]
                if parent in states:
                    position(state, states[parent], f"a state of {parent!r}")
            rows = [getattr(prior, "alpha", None), getattr(prior, "p", None), *getattr(prior, "ps", ())]
            for row in rows:
                if name in states and isinstance(row, tuple | dict):
                    by_state(row, states[name], name)


def _in_words(error: ValidationError, document: Any) -> str:
    """One of pydantic's findings, in the file's own terms. An unknown key is often the cause of the rest."""
    finding = min(error.errors(), key=lambda finding: finding["type"] != "extra_forbidden")
    path, where, value = list(finding["loc"]), "", document
    schema: type[_Keys] = _Document
    if path[:1] == ["variables"] and len(path) > 1:
        schema, where, value, path = (
            _Variable,
            f"In the variable {path[1]!r}: ",
            value[path[0]][path[1]],
            path[2:],
        )
    elif path[:1] == ["reading"] and len(path) > 1:
        schema, where, value, path = _Reading, "In [reading]: ", value["reading"], path[1:]
    if schema is _Variable and path[:1] == ["rows"] and len(path) > 2:
        where += f"Entry {int(path[1]) + 1} of `rows`: "
        schema, value, path = _Row, value["rows"][path[1]], path[2:]
    if not path:
        return f"{where}Expected keys with values, not {value!r:.80}."
    if finding["type"] == "extra_forbidden" or path[0] not in schema.model_fields:
        keys = (_Sharing if len(path) > 1 else schema).model_fields
        return f"{where}Unknown key {path[-1]!r}. {suggestion(str(path[-1]), keys)}"
    description = schema.model_fields[str(path[0])].description
    if path[0] not in value:
        return f"{where}`{path[0]}` is missing. Give {description}."
    return f"{where}`{path[0]}` must be {description}, not {value[path[0]]!r:.80}."

"""What a model file may say: its keys, and the kinds of their values."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from dirinet.core.errors import DirinetError, suggestion
from dirinet.core.nodes.kinds import KINDS
from dirinet.formats.networks.node_entries import option_names

type Label = str | bool | int | float
type Values = list[float] | dict[str, float]
type Rows = Values | list[Rows] | dict[str, Rows]

_ROW = "a list of numbers in state order, or numbers by state such as { yes = 0.2, no = 0.8 }"


def _must_be(description: str) -> Any:
    return Field(default=None, description=description)


class _Keys(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, defer_build=True)


class Sharing(_Keys):
    strength: float | None = _must_be("a number")
    spread: float | None = _must_be("a number")


class PriorKeys(_Keys):
    alpha: float | Rows | None = _must_be(f"a number, {_ROW}; or a list of such rows")
    mean: Rows | None = _must_be(f"{_ROW}; or a list of such rows")
    ess: float | None = _must_be("a number")
    fixed: Values | None = _must_be(_ROW)
    candidates: list[Values] | None = _must_be("a list of rows, such as [[0.2, 0.8], [0.5, 0.5]]")
    weights: list[float] | None = _must_be("a list of numbers, one for each candidate")
    hierarchical: Sharing | bool | None = _must_be("true, or { strength = 10, spread = 2 }")


class _Row(PriorKeys):
    given: dict[str, Label] = Field(description='states by parent, such as { H = "T" }')


class _Scale(_Keys):
    centre: float
    spread: float


class Variable(PriorKeys):
    states: list[Label] | int | None = _must_be("a list of names, or their number")
    ordered: bool | None = _must_be("true or false")
    reference: Label | None = _must_be("one of the states")
    parents: list[str] | None = _must_be("a list of names")
    hidden: bool | None = _must_be("true or false")
    static: bool | None = _must_be("true or false")
    numeric: bool | None = _must_be("true or false")
    cuts: list[float] | None = _must_be("a list of increasing numbers")
    quantiles: int | None = _must_be("a whole number of groups")
    scale: _Scale | None = _must_be("two numbers by name, such as { centre = 40, spread = 12 }")
    node: str | dict[str, Any] | None = _must_be(
        'a kind such as "logistic", or one with options: { kind = "logistic", terms = ["a:b"] }'
    )
    table: Values | list[list[float]] | None = _must_be("a row of probabilities, or a list of rows")
    coefficients: Values | None = _must_be('numbers by name, such as { intercept = 1, "sex=male" = 0.5 }')
    strengths: float | list[float] | None = _must_be("a number, or a list with one for each row")
    title: str | None = _must_be("text")
    labels: dict[str, str] | None = _must_be('text by state, such as { hi = "High" }')
    position: list[float] | None = _must_be("two numbers, such as [120, 40]")
    rows: list[_Row] | None = _must_be('a list such as [{ given = { H = "T" }, alpha = 2 }]')


class _Sequences(_Keys):
    sequence: str | None = _must_be("the name of a column")
    state: str | None = _must_be("the name of a column")
    time: str | None = _must_be("the name of a column")
    schedule: list[Label] | None = _must_be("a list of the times of the steps, in order")
    spacing: Annotated[int, Field(ge=1)] | None = _must_be(
        "the time from one step to the next, a whole number"
    )


class _Chain(_Keys):
    states: list[Label] | int = Field(description="a list of names, or their number")
    covariance: str | None = _must_be('"diag" or "full"')
    start: Values | None = _must_be(_ROW)
    transition: list[list[float]] | None = _must_be("a list with a row for each state")


class Document(_Keys):
    format: Annotated[int, Field(ge=1)] | None = _must_be("a whole number from 1")
    tied: list[list[str]] | list[str] | None = _must_be('lists of names, such as [["r1", "r2"]]')
    covariates: list[str] | None = _must_be("a list of names")
    groups: list[str] | None = _must_be("a list of the names of columns")
    reading: dict[str, Any] | None = _must_be("a section [reading]")
    sequences: _Sequences | None = _must_be("a section [sequences]")
    hmm: _Chain | None = _must_be("a section [hmm]")
    variables: dict[str, Variable] | None = _must_be("a section [variables.NAME] for each variable")


_SECTIONS: dict[Any, type[_Keys]] = {"sequences": _Sequences, "hmm": _Chain}
_INNER: dict[Any, type[_Keys]] = {"hierarchical": Sharing, "scale": _Scale}


def checked_document(document: Any) -> Document:
    try:
        return Document.model_validate(document)
    except ValidationError as error:
        raise DirinetError(_in_words(error, document)) from None


def _in_words(error: ValidationError, document: Any) -> str:
    """One of pydantic's findings, in the file's own terms. An unknown key is often the cause of the rest."""
    finding = min(error.errors(), key=lambda finding: finding["type"] != "extra_forbidden")
    path = list(finding["loc"])
    where = ""
    value = document
    schema: type[_Keys] = Document
    if path[:1] == ["variables"] and len(path) > 1:
        schema = Variable
        where = f"In the variable {path[1]!r}: "
        value = value["variables"][path[1]]
        path = path[2:]
    elif len(path) > 1 and path[0] in _SECTIONS:
        schema = _SECTIONS[path[0]]
        where = f"In [{path[0]}]: "
        value = value[path[0]]
        path = path[1:]
    if schema is Variable and path[:1] == ["rows"] and len(path) > 2:
        where += f"Entry {int(path[1]) + 1} of `rows`: "
        schema = _Row
        value = value["rows"][path[1]]
        path = path[2:]
    if not path:
        return f"{where}Expected keys with values, not {value!r:.80}."
    if finding["type"] == "extra_forbidden" or path[0] not in schema.model_fields:
        owner = _INNER[path[0]] if len(path) > 1 else schema
        return f"{where}Unknown key {path[-1]!r}. {_remedy(str(path[-1]), owner)}"
    description = schema.model_fields[str(path[0])].description
    if path[0] not in value:
        return f"{where}`{path[0]}` is missing. Give {description}."
    return f"{where}`{path[0]}` must be {description}, not {value[path[0]]!r:.80}."


def _remedy(key: str, schema: type[_Keys]) -> str:
    """For a key that `schema` does not have, but that may belong somewhere else."""
    kinds = [tag for tag, kind in KINDS.items() if key in option_names(kind)]
    if schema is Variable and kinds:
        return f'It is an option of a node, as in: node = {{ kind = "{kinds[0]}", {key} = ... }}'
    if key in ("tied", "covariates", "groups"):
        return "It goes at the top of the file, before any section."
    if schema is Document and key in Variable.model_fields:
        return "It goes in a variable's own section, [variables.NAME]."
    if schema is not _Sequences and key in ("sequence", "time", "schedule"):
        return "It goes in the section [sequences]."
    return suggestion(key, schema.model_fields)

"""Predictions and imputations as pandas frames."""

import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from dirinet._frames import column_of
from dirinet._progress import shows_progress
from dirinet.core.arrays import Floats, Ints
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.errors import issue, listing, notify
from dirinet.core.labels import find, label
from dirinet.core.limits import enforce
from dirinet.core.network.model import Network
from dirinet.core.text import counted
from dirinet.core.validate import Seed, generator, interval_tails, whole_number
from dirinet.formats.tables import Reading, read_cases, read_columns, rereadable
from dirinet.formats.tables.options import checked_options
from dirinet.posterior.fitted import Fitted
from dirinet.questions import joints, prediction
from dirinet.questions.agreement import disagreement_on_gaps
from dirinet.questions.groups import by_known_groups, imputed
from dirinet.questions.mixed.prediction import predict_number

if TYPE_CHECKING:
    import pandas as pd


@shows_progress
class Predictions:
    _fitted: Fitted

    def predict(
        self,
        data: Any,
        target: str,
        *,
        interval: float | None = None,
        unknown_as_gap: bool = False,
        **reading: Unpack[Reading],
    ) -> "pd.DataFrame":
        """For each case, the predictive probability of each state of `target`, given its other values.

        `interval=0.95` adds the columns "STATE lower" and "STATE upper". For a number, the columns
        are "mean", and with an interval "mean lower", "mean upper", "new lower" and "new upper".
        `unknown_as_gap` treats a value that the model has no state for as a gap, where it would be an error.
        """
        model = self._fitted.network
        tails = None if interval is None else interval_tails(interval)
        target = model._name(target)
        source, cases = _read(
            self._fitted, data, [target], unknown_as_gap=unknown_as_gap, **unweighted(reading)
        )
        groups, rows, parts = zip(*by_known_groups(source, cases), strict=True)
        values, are_exact, notes = zip(*map(partial(_predicted, target, tails), groups, parts), strict=True)
        told = [*chain(*notes), *source.summary.notes]
        for name in source.model._groupings:
            if new := int((cases.codes[source.model._position(name)] == GAP).sum()):
                told.append(f"Predicted as for a new {name!r}: {counted(new, 'case')}.")
        in_order = np.vstack(values)[np.argsort(np.concatenate(rows))]
        is_exact = all(are_exact) and not source.summary.is_survey
        return prediction_frame(model, target, data, in_order, is_exact, told)

    def impute(
        self, data: Any, *, n: int = 5, seed: Seed = None, **reading: Unpack[Reading]
    ) -> list["pd.DataFrame"]:
        """`n` completed copies of the data, each from its own draw of the tables: multiple imputation.

        The model's variables, hidden ones too, come back as categorical or numeric columns, and others as
        they were. A row that stands for several cases is split where they were completed differently.
        """
        fitted = self._fitted
        model = fitted.network
        n = whole_number(n, "n")
        rng = generator(seed)
        data = rereadable(data)
        weight_column = checked_options(reading, model.reading).frequencies
        if not weight_column:  # a survey's row is one case, and its weight passes through
            reading = unweighted(reading)
        source, cases = _read(fitted, data, **reading)
        _judged(source, cases)
        table, is_typed = _typed_table(fitted, data, len(cases), reading)
        headers = [label(column) for column in table.columns]
        places = {name: find(name, headers) for name in model.variables}
        casts = {
            name: _cast_like(table.iloc[:, at], cases.codes[model._position(name)], model, name, is_typed)
            for name, at in places.items()
            if at is not None and name not in model.bins
        }
        rows, single = _one_case_a_row(cases)
        enforce(
            "memory_bytes",
            n * len(rows) * (4 * len(model.variables) + 8 * len(model.numeric) + 16),
            f"Making {n:,} imputations",
        )
        frames = []
        for completed in imputed(source, single, n, rng):
            kept, weights = _regrouped(rows, completed)
            frame = table.iloc[rows[kept]].copy()
            notes = []
            for name, at in places.items():
                values = column_of(model, completed, name)[kept]
                if name in model.numeric:
                    values, raised = _in_range(
                        fitted, name, values, single.codes[model._position(name), kept] == GAP
                    )
                    notes += raised
                if name in casts:
                    values = casts[name](values).set_axis(frame.index)
                frame[name if at is None else table.columns[at]] = values
            if len(rows) > len(cases):
                column = table.columns[find(weight_column, headers)]
                frame[column] = _numbers_as(weights, table[column].dtype).set_axis(frame.index)
            if notes:
                frame.attrs["notes"] = tuple(notes)
            frames.append(frame if _is_pandas(data, len(cases)) else frame.infer_objects())
        return frames

    def gap_probabilities(
        self, data: Any, *, draws: int = 1000, **reading: Unpack[Reading]
    ) -> "pd.DataFrame":
        """The probability of each state of each gap, averaged over up to `draws` draws of the tables."""
        import pandas as pd

        model = self._fitted.network
        draws = whole_number(draws, "draws")
        source, cases = _read(self._fitted, data, **unweighted(reading))
        _judged(source, cases)
        if numbers := [name for name in model.numeric if (cases.codes[model._position(name)] == GAP).any()]:
            notify(
                f"The gaps in {listing(numbers)} are numbers, so they are not listed. Use `predict` or "
                "`impute` for them."
            )
        parts = []
        for own, chosen, some in by_known_groups(source, cases):
            found = prediction.gap_probabilities(own.network, own.solution, some, draws)
            parts.append(found._replace(cases=chosen[found.cases]))
        order = np.argsort(np.concatenate([part.cases for part in parts]), kind="stable")
        found = prediction.GapProbabilities(*(np.concatenate(own)[order] for own in zip(*parts, strict=True)))
        states = np.array(
            [state for name in model.variables for state in model.declared_states.get(name, ())], object
        )
        firsts = np.cumsum(model._graph.n_states) - model._graph.n_states
        return pd.DataFrame(
            {
                "case": index_of(data, len(cases))[found.cases].to_flat_index(),
                "variable": np.array(model.variables, object)[found.variables],
                "state": states[firsts[found.variables] + found.states],
                "probability": found.probabilities,
            }
        )


def prediction_frame(
    model: Network, target: str, data: Any, values: Floats, is_exact: bool, notes: Iterable[str]
) -> "pd.DataFrame":
    """`values` has the states or the mean; then any lower ends, upper ends, and those of a new number."""
    import pandas as pd

    names = model.declared_states.get(target, ["mean"])
    ends = [f"{name} {end}" for end in ("lower", "upper") for name in names]
    columns = [*names, *ends, "new lower", "new upper"][: values.shape[1]]
    frame = pd.DataFrame(values, index_of(data, len(values)), columns)
    frame.attrs = {"target": target, "is_exact": is_exact, "notes": tuple(dict.fromkeys(notes))}
    return frame


def _predicted(
    target: str, tails: tuple[float, float] | None, fitted: Fitted, cases: Cases
) -> tuple[Floats, bool, tuple[str, ...]]:
    """The values, whether they are exact, and any notes."""
    model = fitted.network
    notes = _judged(fitted, cases, v := model._position(target))
    if target not in model.numeric:
        probabilities, bounds, is_exact = joints.predict(model, fitted.solution, cases, v, tails)
        return np.hstack([probabilities, *(() if bounds is None else bounds)]), is_exact, notes
    values, approximations = predict_number(model, fitted.solution, cases, v, tails)
    values, raised = _in_range(fitted, target, values)
    notes += (*approximations, *raised)
    return values, not notes, notes


def _read(fitted: Fitted, data: Any, optional: Sequence[str] = (), **options: Any) -> tuple[Fitted, Cases]:
    """The fit that has any groups' effects, and the cases in its model. A new group is a gap."""
    source = fitted.within or fitted
    model = source.network
    _, cases, summary = read_cases(data, model, optional=[*optional, *model._groupings], **options)
    if unknown := [name for name in model.groups if find(name, summary.unused_columns) is not None]:
        notify(f"Every group of {listing(unknown)} is taken as a new one. {fitted.lack_of_cases}")
    return source, cases


def _in_range(fitted: Fitted, name: str, values: Floats, made: Any = True) -> tuple[Floats, list[str]]:
    """A normal distribution reaches below 0, where many numbers cannot be. Only `made` values move."""
    is_below = (values < 0) & made
    if not (fitted.summary.stops_at_zero(name) and is_below.any()):
        return values, []
    note = f"No fitted case has {name} below 0, so its values that fell below were raised to 0."
    return np.where(is_below, 0.0, values), [note]


def _judged(fitted: Fitted, cases: Cases, target: int | None = None) -> tuple[str, ...]:
    notes = disagreement_on_gaps(fitted, cases, target)
    issue(notes)
    return notes


def _typed_table(fitted: Fitted, data: Any, n_rows: int, reading: Reading) -> tuple["pd.DataFrame", bool]:
    """All the columns of `data`, and whether they have types of their own, which those of text have not."""
    import pandas as pd
    import pyarrow.parquet

    from dirinet.formats.tables.frames import as_arrow

    if _is_pandas(data, n_rows):
        return data, True
    if isinstance(data, Mapping):
        own = {name: pd.Series(c, dtype=None if hasattr(c, "dtype") else object) for name, c in data.items()}
        return pd.DataFrame({name: cells.reset_index(drop=True) for name, cells in own.items()}), True
    if isinstance(data, list | tuple) and isinstance(data[0], Mapping):
        return pd.DataFrame(list(data), dtype=object), True
    if isinstance(data, str | os.PathLike) and os.fspath(data).lower().endswith((".parquet", ".pq")):
        with suppress(ValueError, OSError):  # the name does not decide the format
            data = pyarrow.parquet.read_table(data)
    if hasattr(type(data), "schema"):
        return as_arrow(data).to_pandas(integer_object_nulls=True).reset_index(drop=True), True
    table = original_table(fitted, data, n_rows, **reading)
    return pd.DataFrame({name: _parsed(cells) for name, cells in table.items()}), False


def _parsed(texts: "pd.Series") -> "pd.Series":
    """Plain numbers, and True and False, as such. A code such as 007 keeps its column text."""
    import pandas as pd

    known = texts.dropna().astype("str")
    if len(known) and known.str.lower().isin(["true", "false"]).all():
        return texts.str.lower().map({"true": True, "false": False})
    if len(known) and known.str.fullmatch(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE][-+]?[0-9]+)?").all():
        return pd.to_numeric(texts)
    return texts


def _cast_like(
    original: "pd.Series", codes: Ints, model: Any, name: str, is_typed: bool
) -> Callable[[Any], "pd.Series"]:
    """What gives a completed variable the type of its `original` column, whose cells have these `codes`."""
    import pandas as pd

    if name in model.numeric:
        dtype = original.dtype if is_typed and original.dtype.kind in "iuf" else np.dtype(int)
        return lambda values: _numbers_as(values, dtype)
    states = model.declared_states[name]
    values = _parsed(pd.Series(states, dtype="str"))
    if not is_typed:
        values = values if values.is_unique else pd.Series(states)
        return lambda completed: values.take(completed.codes)
    # Each state is given back as a cell or a category has it. One that none has follows their type.
    present, firsts = np.unique(codes, return_index=True)
    own = dict(zip(present.tolist(), original.iloc[firsts].tolist(), strict=True))
    own.pop(GAP, None)
    is_categorical = isinstance(original.dtype, pd.CategoricalDtype)
    own |= {find(c, states): c for c in (original.cat.categories if is_categorical else ())}
    is_text = isinstance(original.dtype, pd.StringDtype) or any(isinstance(c, str) for c in own.values())
    others = states if is_text else values.tolist()
    values = pd.Series([own.get(code, other) for code, other in enumerate(others)], dtype=object)
    dtype = original.dtype
    if is_categorical:
        dtype = original.cat.add_categories(values[~values.isin(dtype.categories)].tolist()).dtype
    with suppress(TypeError, ValueError):  # as for a column of NaN alone, whose states are words
        if (cast := values.astype(dtype)).tolist() == values.tolist():
            values = cast
    return lambda completed: values.take(completed.codes)


def _numbers_as(values: Floats, dtype: Any) -> "pd.Series":
    """The numbers in this type, unless it is for whole ones and would change them."""
    import pandas as pd

    numbers = pd.Series(values)
    with suppress(TypeError, ValueError), np.errstate(invalid="ignore"):
        if dtype.kind == "f" or (dtype.kind in "iu" and (numbers.astype(dtype) == numbers).all()):
            return numbers.astype(dtype)
    return numbers if isinstance(dtype, np.dtype) else numbers.astype("Float64")


def unweighted(reading: Reading) -> Reading:
    """For work that goes row by row, in which weights play no part and their column need not be there."""
    return {**reading, "weights": False, "frequency_weights": None, "sampling_weights": None}


def original_table(fitted: Fitted, data: Any, n_rows: int, **reading: Unpack[Reading]) -> "pd.DataFrame":
    """All the columns of `data`, also those outside the model."""
    if _is_pandas(data, n_rows):
        return data
    reading.pop("scheduler", None)
    return read_columns(data, network=fitted.network, **unweighted(reading)).to_pandas()


def _is_pandas(data: Any, n_rows: int) -> bool:
    return isinstance(data, sys.modules["pandas"].DataFrame) and len(data) == n_rows


def index_of(data: Any, n_rows: int) -> "pd.Index":
    import pandas as pd

    return data.index if _is_pandas(data, n_rows) else pd.RangeIndex(n_rows)


def _one_case_a_row(cases: Cases) -> tuple[Ints, Cases]:
    """A row with gaps and a whole weight stands for that many cases, whose gaps are drawn apart."""
    weights = cases.frequencies
    split = (cases.codes == GAP).any(axis=0) & (weights > 1) & (weights == np.round(weights))
    enforce("memory_bytes", weights[split].sum() * 64 * len(cases.codes), "Imputing each weighted case")
    rows = np.repeat(np.arange(len(cases)), np.where(split, weights, 1).astype(int))
    return rows, replace(cases.take(rows), weights=np.where(split, 1.0, weights)[rows])


def _regrouped(rows: Ints, single: Cases) -> tuple[Ints, Any]:
    """Copies of a row that were completed alike, as one row again: its first copy, and its weight."""
    if not len(rows) or rows[-1] == len(rows) - 1:
        return np.arange(len(rows)), single.frequencies
    values = np.vstack([rows, single.codes, *(() if single.numbers is None else [single.numbers])])
    _, firsts, group = np.unique(values, axis=1, return_index=True, return_inverse=True)
    return firsts, np.bincount(group.ravel(), single.frequencies)

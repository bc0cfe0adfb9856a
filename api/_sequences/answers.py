"""Filtering, smoothing, paths, forecasts and long-run shares as pandas frames."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from dirinet._frames import coded_index, with_interval
from dirinet._inputs import notice_of_single_steps
from dirinet.core.data.cases import GAP
from dirinet.core.errors import DirinetError, issue, listing, notify
from dirinet.core.labels import several
from dirinet.core.limits import enforce
from dirinet.core.sequences.data import Sequences
from dirinet.core.sequences.dynamic import Dynamic
from dirinet.core.sequences.model import HMM, STATE
from dirinet.core.validate import interval_tails, whole_number
from dirinet.formats.sequences.reading import read_sequences
from dirinet.posterior.fitted import Fitted
from dirinet.questions.agreement import disagreement_at
from dirinet.questions.time import averaging
from dirinet.questions.time.averaging import Averaged, Tables

if TYPE_CHECKING:
    import pandas as pd

_MOST_VALUES = 20_000_000
_FEWEST_DRAWS = 200
_FEW_EFFECTIVE_DRAWS = 50


@dataclass(frozen=True)
class SequenceQuestions:
    """A model's own tables or a posterior's draws, and the sequences that they are asked about."""

    model: Dynamic
    fitted: Fitted | None = None
    prob: float = 0.95
    draws: int | None = None
    sequences: Sequences | None = None
    seen: bool = False

    @staticmethod
    def of_posterior(fitted: Fitted, prob: float, draws: int | None = None) -> "SequenceQuestions":
        if not isinstance(fitted.model, Dynamic):
            raise DirinetError(
                "This is for the posterior of an HMM or a Dynamic. For a network, use `query` or `predict`."
            )
        interval_tails(prob)
        fitted = fitted.whole
        return SequenceQuestions(
            cast(Dynamic, fitted.model), fitted, prob, None if draws is None else whole_number(draws, "draws")
        )

    def about(self, data: Any, seen: bool | None = None, **reading: Any) -> "SequenceQuestions":
        """With no `data`, a posterior is asked about its own sequences."""
        if seen is not None and not isinstance(seen, bool | np.bool_):
            raise DirinetError(f"seen must be True, False or None, not {seen!r:.60}.")
        if data is not None or self.fitted is None:
            sequences = read_sequences(data, self.model, **reading).sequences
            notice_of_single_steps(sequences)
            for name in self.model.groups:
                if (is_new := sequences.codes[self.model._position(name)] == GAP).any():
                    raise DirinetError(
                        f"The {name!r} of {sequences.describe(int(is_new.argmax()))} was not fitted, so its "
                        "effects are not known. `update` the posterior with these sequences first."
                    )
            if seen is None:
                seen = self.fitted is not None and bool(
                    self.model.groups or self.fitted.was_fitted_to(sequences)
                )
            return replace(self, sequences=sequences, seen=bool(seen))
        if given := [name for name, value in reading.items() if value is not None]:
            raise DirinetError(f"`{given[0]}` says how to read data, but no data is given.")
        if not isinstance(self.fitted.cases, Sequences):
            raise DirinetError(
                "This posterior does not hold its sequences, as a saved one never does. Give them as `data`."
            )
        return replace(self, sequences=self.fitted.cases, seen=seen is None or bool(seen))

    def beliefs(self, variables: Any = None, *, smooth: bool) -> "pd.DataFrame":
        model = self.model
        sequences = self._sequences
        if variables is None:
            usable = [
                name
                for name in model.variables
                if name not in (*model.numeric, *model.groups) and (smooth or name not in model.static)
            ]
            variables = [name for name in usable if name in model.hidden] or usable
        chosen = sorted({model._position(name) for name in several(variables)})
        if not chosen or (not smooth and {model.variables[v] for v in chosen} & set(model.static)):
            raise DirinetError(
                "This is for categorical variables; and `filter` for those that change over time."
            )
        labels = self._labels(chosen)
        found = averaging.state_beliefs(
            self.tables(len(sequences) * len(labels["value"])), sequences, chosen, smooth=smooth
        )
        return self._frame(
            found,
            _index(self._steps(), {STATE: labels["value"]} if isinstance(model, HMM) else labels),
        )

    def paths(self) -> "pd.DataFrame":
        states = self._states("viterbi")
        sequences = self._sequences
        tables = self.tables(len(sequences) * len(states))
        path, log_probabilities = averaging.likeliest_paths(tables, sequences)
        *columns, effective, draws = averaging.state_beliefs(tables, sequences, [0], smooth=True)
        along = [values[np.arange(len(path)), path] for values in columns]
        frame = self._frame(Averaged._make([*along, effective, draws]), _index(self._steps(), {}))
        frame.insert(0, STATE, np.array(states, object)[path])
        frame["log_path_probability"] = log_probabilities[sequences.sequence_of]
        return frame

    def forecasts(self, steps: int, do: Any = None) -> "pd.DataFrame":
        import pandas as pd

        model = self.model
        sequences = self._sequences
        steps = whole_number(steps, "steps")
        held = {name for name, _ in model._by_name(do, "do")}
        if fixed := held.intersection(model.static):
            raise DirinetError(
                f"{listing(fixed)} is static, so it cannot be set in the future. Change it in the data."
            )
        asked = [v for v, name in enumerate(model.variables) if name not in (*held, *model.static)]
        categorical, numeric = (
            [v for v in asked if (model.variables[v] in model.numeric) == kind] for kind in (False, True)
        )
        labels = self._labels(categorical)
        frames = []
        notes: tuple[str, ...] = ()
        lines = steps * len(sequences.names) * (len(labels["value"]) + len(numeric))
        enforce("memory_bytes", 200 * lines, f"A forecast of {steps:,} steps", "Ask for fewer.")
        tables = self.tables(
            len(sequences) * len(labels["value"]) // 2
            + steps * len(sequences.names) * (len(labels["value"]) + 20 * len(numeric))
        )
        rows = {
            "sequence": np.repeat(sequences.names, steps),
            "ahead": np.tile(np.arange(1, steps + 1), len(sequences.names)),
        }
        if categorical:
            frames.append(
                self._frame(
                    averaging.forecasts(tables, sequences, categorical, steps, do), _index(rows, labels)
                )
            )
        if numeric:
            found, (lower, upper), notes = averaging.numeric_forecasts(tables, sequences, numeric, steps, do)
            issue(notes)
            names = {"variable": [model.variables[v] for v in numeric], "value": ["mean"] * len(numeric)}
            frame = self._frame(found, _index(rows, names)).rename(columns={"probability": "expected"})
            frames.append(frame.assign(new_lower=lower.ravel(), new_upper=upper.ravel()))
        if not frames:
            raise DirinetError("There is nothing to forecast: every variable is static, or is set by `do`.")
        places = np.concatenate(
            [np.arange(len(frame)) * len(rows["ahead"]) // max(len(frame), 1) for frame in frames]
        )
        whole = pd.concat(frames).iloc[np.argsort(places, kind="stable")]
        whole.attrs = frames[0].attrs | ({"is_exact": False, "notes": notes} if notes else {})
        return whole

    def _labels(self, variables: list[int]) -> dict[str, list[str]]:
        model = self.model
        names = [model.variables[v] for v in variables]
        is_single = isinstance(model, HMM) and len(model.variables) == 2
        shown = {name: "symbol" if is_single and name != STATE else name for name in names}
        pairs = [(shown[name], state) for name in names for state in model._states_of(name)]
        return {"variable": [name for name, _ in pairs], "value": [state for _, state in pairs]}

    def _states(self, method: str) -> tuple[str, ...]:
        if not isinstance(self.model, HMM):
            raise DirinetError(
                f"`{method}` is for an HMM, which has one chain of states. Use `smooth` or `forecast`."
            )
        return self.model.states

    def stationary(self) -> "pd.DataFrame":
        import pandas as pd

        states = self._states("stationary")
        found, is_unique = averaging.long_run_shares(self.tables(len(states) ** 2))
        if not is_unique:
            notify(
                "Some states can never reach others, so the stationary distribution is not unique. This is "
                "the one that the chain reaches from its start table."
            )
        return self._frame(found, pd.Index(states, name=STATE))

    def tables(self, values_a_draw: int) -> Tables:
        """Evenly spaced draws. By default all of them, or fewer if each gives many values."""
        if self.fitted is None:
            return Tables(self.model, self.model._point[None].copy(), tails=interval_tails(self.prob))
        solution = self.fitted.solution
        wanted = self.draws or max(_MOST_VALUES // max(values_a_draw, 1), _FEWEST_DRAWS)
        chosen = np.linspace(0, solution.n_draws, min(wanted, solution.n_draws), endpoint=False).astype(int)
        return Tables(self.model, solution.log_theta().T[chosen].copy(), self.seen, interval_tails(self.prob))

    @property
    def _sequences(self) -> Sequences:
        assert self.sequences is not None
        return self.sequences

    def _steps(self) -> dict[str, np.ndarray]:
        return {"sequence": self._sequences.names[self._sequences.sequence_of], "step": self._sequences.times}

    def _frame(self, found: Averaged, index: "pd.Index") -> "pd.DataFrame":
        import pandas as pd

        names = Averaged._fields[: 1 if self.fitted is None else 5]
        frame = pd.DataFrame({name: getattr(found, name).ravel() for name in names}, index)
        if self.fitted is None:
            return frame
        frame = with_interval(frame, self.prob, draws=found.draws, effective_draws=found.effective_draws)
        if self.sequences is not None:
            frame.attrs["seen"] = self.seen
            if not self.seen and found.effective_draws < min(_FEW_EFFECTIVE_DRAWS, found.draws / 4):
                notify(
                    f"A new sequence says so much about the tables that `probability` rests on about "
                    f"{found.effective_draws:.0f} of {found.draws:,} draws. `update` the posterior with it, "
                    "or give seen=True if it was part of the fit."
                )
        issue(disagreement_at(self.fitted, "the tables behind this"))
        return frame


def _index(rows: dict[str, Any], values: dict[str, Any]) -> "pd.Index":
    """Each of the `rows` with each of the `values`."""
    import pandas as pd

    n_rows = len(next(iter(rows.values())))
    n_values = len(next(iter(values.values()), [0]))
    outer = [pd.factorize(labels, sort=labels.dtype.kind == "i") for labels in rows.values()]
    inner = [pd.factorize(np.array(labels, object)) for labels in values.values()]
    codes = [np.repeat(at, n_values) for at, _ in outer] + [np.tile(at, n_rows) for at, _ in inner]
    return coded_index([*rows, *values], [level for _, level in outer + inner], codes)

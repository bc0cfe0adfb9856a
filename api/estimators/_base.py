"""What the two scikit-learn estimators share: their options, and reading `X`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from dirinet._posterior import Posterior
from dirinet.core.data.cases import Cases
from dirinet.core.data.encoded import Encoded
from dirinet.core.errors import DirinetError, listing
from dirinet.core.labels import label, position
from dirinet.core.network.model import Network
from dirinet.core.priors.whole import BDe, Expert, as_prior
from dirinet.core.validate import Seed
from dirinet.estimators._arrays import as_frame, as_own_errors, as_weights
from dirinet.formats.tables import Reading, read_cases
from dirinet.formats.tables.options import checked_options, labels_in
from dirinet.questions.classes.indicators import refuse_indicators
from dirinet.questions.classes.shapes import unused_name


@dataclass(eq=False, repr=False, kw_only=True)
class _Options(BaseEstimator):
    """Those of both estimators. As scikit-learn asks, they are only stored until `fit`."""

    prior: Any = None
    numeric: Any = None
    categorical: Any = None
    states: Any = None
    bins: Any = None
    missing: Any = None
    letter_case: Any = None
    unknown_as_gap: bool = False
    draws: int | None = None
    chains: int = 4
    seed: Seed = None
    random_state: Any = None


class ClassEstimator(_Options):
    _names: list[str]

    @property
    def network_(self) -> Network:
        """The model with the estimated tables."""
        return self._fitted_model().network

    @property
    def posterior_(self) -> Posterior:
        """The posterior over the tables. Unless the method is "bayes", it is computed when first used."""
        return self._fitted_model().posterior

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.categorical = self.categorical is not None  # whether any whole numbers are codes
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "_settings" in vars(self)

    def _fitted_model(self) -> Any:
        check_is_fitted(self)
        return self._model

    def _seed(self) -> Seed:
        seed = self.random_state if self.seed is None else self.seed
        return int(seed.randint(2**31)) if isinstance(seed, np.random.RandomState) else seed

    # Reading

    def _frame(self, X: Any, *, reset: bool) -> pd.DataFrame:
        """`X` with the names that the model knows its columns by."""
        frame = as_frame(X, self)
        with as_own_errors():
            validate_data(self, frame, reset=reset, skip_check_array=True)
        if reset:
            self.__dict__.pop("_settings", None)  # if this fit fails, the last one must not answer for it
            numbered = isinstance(frame.columns, pd.RangeIndex)
            self._names = [f"x{name}" if numbered else label(name) for name in frame.columns]
            if len(set(self._names) - {""}) < len(self._names):
                raise DirinetError(
                    f"Each column of X needs a name of its own, but they are {listing(self._names)}."
                )
        frame.columns = self._names
        return frame

    def _reading(self) -> Reading:
        return Reading(weights=False, missing=self.missing, letter_case=self.letter_case)

    def _cases_in(self, frame: pd.DataFrame) -> Cases:
        model = self._fitted_model().model
        optional = model.variables[:1]
        return read_cases(
            frame, model, optional=optional, unknown_as_gap=self.unknown_as_gap, **self._reading()
        ).cases

    def _read(
        self,
        frame: pd.DataFrame,
        sample_weight: Any,
        earlier: Network | None = None,
        numbers: Sequence[str] = (),
        ordinal: Sequence[str] = (),
        kind_of_weight: str = "weights",
    ) -> Encoded:
        """Training cases. Columns that an `earlier` batch had are read as they were then.

        `numbers` are numeric besides those in `numeric`, and `ordinal` items are categorical.
        """
        names = list(frame.columns)
        reading = self._reading()
        states = self._declared_states(names)
        bins = self._by_column(self.bins, "bins", names)
        named = labels_in(self.categorical or (), "categorical")
        numeric = self._numeric(names, ordinal) | {
            name for name in numbers if name not in states and name not in bins
        }
        numeric |= set(earlier.numeric if earlier else ())
        labels = {*names}.difference(self._names, numbers) | {*(earlier.declared_states if earlier else ())}
        reading["categorical"] = [*named, *ordinal, *labels.intersection(names)]
        reading["bins"] = bins | dict(earlier.bins if earlier else {})
        if sample_weight is not None:
            column = unused_name("frequency", names)
            reading |= {"weights": None, kind_of_weight: column}  # type: ignore[misc]
            weights = pd.Series(as_weights(sample_weight, len(frame)), frame.index, name=column)
            frame = pd.concat([frame, weights], axis=1)
        declared = Network(dict.fromkeys(names, ()), states, numeric=numeric) if states else None
        network, cases, summary = read_cases(frame, declared, numeric=numeric, **reading)
        if earlier is None:
            refuse_indicators(network, cases, self._names, named)
        if sample_weight is not None:  # its column was made here, so no later data has it
            network = network.replace(reading=checked_options(self._reading()).remembered)
        return Encoded(network, cases, summary)

    def _numeric(self, names: list[str], ordinal: Sequence[str] = ()) -> set[str]:
        given = labels_in(() if self.numeric is None else self.numeric, "numeric")
        if given == ("*",):
            return set(self._names).difference(ordinal)
        return {names[position(name, names, "a column of X")] for name in given}

    def _declared_states(self, names: list[str]) -> dict[str, Any]:
        """From `states`, or else from the network that the prior is built on."""
        default = as_prior(self.prior).default
        known = default.network.declared_states if isinstance(default, BDe | Expert) else {}
        return {name: known[name] for name in names if name in known} | self._by_column(
            self.states, "states", names
        )

    def _by_column(self, given: Any, option: str, names: list[str]) -> dict[str, Any]:
        if not isinstance(given, Mapping | None):
            raise DirinetError(f"`{option}` must be a dict by column, not {given!r:.80}.")
        return {names[position(key, names, "a column of X")]: value for key, value in (given or {}).items()}

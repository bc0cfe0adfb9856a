"""What the two scikit-learn estimators share: reading `X`, and predicting the class."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from dirinet._posterior import Posterior
from dirinet.core.arrays import Floats, Ints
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
from dirinet.questions.classes.indicators import notice_of_indicators
from dirinet.questions.classes.model import ClassModel
from dirinet.questions.classes.shapes import unused_name


class ClassEstimator(BaseEstimator):
    prior: Any
    states: Any
    bins: Any
    numeric: Any
    categorical: Any
    covariance: str
    missing: Any
    letter_case: Any
    unknown_as_gap: bool
    seed: Seed
    random_state: Any
    _names: list[str]
    _model: ClassModel
    _posterior: Posterior

    @property
    def network_(self) -> Network:
        """The model with the estimated tables."""
        return self._fitted_model().network

    @property
    def posterior_(self) -> Posterior:
        """The posterior over the tables. Unless the method is "bayes", it is computed when first used."""
        fitted = self._fitted_model().fitted
        if getattr(self, "_posterior", None) is None or self._posterior._fitted is not fitted:
            self._posterior = Posterior(fitted)
        return self._posterior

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

    def _order(self) -> Ints:
        """The model's state for each column of the probabilities."""
        return np.arange(len(self._model.classes))

    def _likeliest(self, cases: Cases) -> Ints:
        return self._model.log_joints(cases)[self._order()].argmax(axis=0)

    def _log_probabilities(self, cases: Cases) -> Floats:
        return self._model.log_probabilities(cases)[self._order()].T

    def _intervals(self, cases: Cases, prob: float) -> tuple[Floats, Floats]:
        lower, upper = self._model.intervals(cases, prob)[:, :, self._order()]
        return lower, upper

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

    def _new_cases(self, X: Any) -> Cases:
        self._fitted_model()
        return self._cases_in(self._frame(X, reset=False))

    def _cases_in(self, frame: pd.DataFrame) -> Cases:
        model = self._model.model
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
    ) -> Encoded:
        """Training cases. Columns that an `earlier` batch had are read as they were then.

        `numbers` are numeric besides those in `numeric`.
        """
        names = list(frame.columns)
        reading = self._reading()
        states = self._declared_states(names)
        bins = self._by_column(self.bins, "bins", names)
        numeric = self._numeric(names) | {name for name in numbers if name not in states and name not in bins}
        numeric |= set(earlier.numeric if earlier else ())
        labels = {*names}.difference(self._names, numbers) | {*(earlier.declared_states if earlier else ())}
        reading["categorical"] = [
            *labels_in(self.categorical or (), "categorical"),
            *labels.intersection(names),
        ]
        reading["bins"] = bins | dict(earlier.bins if earlier else {})
        if sample_weight is not None:
            reading["weights"] = column = unused_name("frequency", names)
            weights = pd.Series(as_weights(sample_weight, len(frame)), frame.index, name=column)
            frame = pd.concat([frame, weights], axis=1)
        declared = Network(dict.fromkeys(names, ()), states, numeric=numeric) if states else None
        network, cases, summary = read_cases(frame, declared, numeric=numeric, **reading)
        notice_of_indicators(network, cases, [name for name in self._names if name in network.variables])
        if sample_weight is not None:  # its column was made here, so no later data has it
            network = network.replace(reading=checked_options(self._reading()).remembered)
        return Encoded(network, cases, summary)

    def _numeric(self, names: list[str]) -> set[str]:
        given = labels_in(() if self.numeric is None else self.numeric, "numeric")
        if given == ("*",):
            return set(self._names)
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

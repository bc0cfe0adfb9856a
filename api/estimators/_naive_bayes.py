"""`NaiveBayes`: the scikit-learn front of `Classifier`."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from dirinet._progress import shows_progress
from dirinet.core.arrays import Floats
from dirinet.core.atomic import PathLike
from dirinet.core.data.cases import Cases
from dirinet.core.data.summary import DataSummary
from dirinet.core.errors import DirinetError, listing, notify
from dirinet.core.labels import find, label
from dirinet.core.network.model import Network
from dirinet.core.priors.whole import BDe, Expert, as_prior
from dirinet.core.validate import positive
from dirinet.estimators import _presentation
from dirinet.estimators._arrays import as_labels, as_weights
from dirinet.estimators._base import ClassEstimator
from dirinet.estimators._class_fit import checked_settings, normalised
from dirinet.estimators._classifier import Classifier
from dirinet.formats.tables.options import checked_options
from dirinet.questions.classes.shapes import unused_name
from dirinet.questions.classes.training import Training

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(eq=False, repr=False, kw_only=True)
@shows_progress
class NaiveBayes(ClassifierMixin, ClassEstimator):
    """A classifier for categorical and numeric features, with gaps, unlabelled cases and intervals.

    Parameters
    ----------
    prior
        As in `dirinet.fit`; `Uniform()` by default. The class is named after `y`, or else "class".
    method
        "bayes" averages predictions over the posterior. "ml" and "map" predict from one estimate.
    numeric
        The columns that are numbers, or "*" for all. Each is normal within a class. One with fractions
        is a number without being named.
    categorical
        The columns whose numbers are labels of states, or "*" for all.
    covariance
        "diag" keeps those numbers independent within a class, and "full" lets them covary.
    tree
        Let each categorical feature depend on one other as well as the class.
    weight_total
        Scale `sample_weight` to this sum, or with "rows" to the number of rows. Boosting needs it.
    states, bins
        By column: its states, where some may be absent from the training data; and its cut points, or its
        number of quantile groups. The columns of an array are "x0", "x1", ...
    missing, letter_case
        As in `dirinet.fit`, for `X` and `y` alike. A case whose `y` is a gap is unlabelled.
    unknown_as_gap
        In prediction, treat a value that was never seen as a gap, where it would be an error.
    draws, chains
        As in `dirinet.fit`.
    seed, random_state
        Two names for the seed, this library's and scikit-learn's. `seed` wins.

    Attributes
    ----------
    classes_ : the labels, sorted, in the order of the columns of `predict_proba`.
    network_ : the `Network`, with the estimated tables.
    posterior_ : the `Posterior`.
    """

    method: str = "bayes"
    covariance: str = "diag"
    tree: bool = False
    weight_total: float | str | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from these cases alone. Weights are frequencies."""
        self._add(X, y, sample_weight, None, first=True)
        try:
            self._model.draws()  # solved now, so that errors and notices come from `fit`
        except BaseException:
            del self._settings
            raise
        summary = self._training.summary
        if (
            self.weight_total is None
            and self.method != "ml"
            and summary.rows > 2
            and math.isclose(summary.cases, 1)
        ):
            notify(
                f"The weights of {summary.rows:,} rows sum to 1, so they count as one case and the prior "
                'swamps them. If they are not frequencies, as in boosting, give weight_total="rows".'
            )
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add a batch. The result is that of one `fit` to all the batches, even if this one has new states.

        Quantile cuts are those of the first batch. `classes` lists all the labels, some perhaps not seen yet.
        """
        self._add(X, y, sample_weight, classes, first=not self.__sklearn_is_fitted__())
        return self

    def predict(self, X: Any) -> np.ndarray:
        """(cases,) the likeliest label."""
        likeliest = self._log_joints(X).argmax(axis=0)
        return self.classes_[likeliest]

    def predict_log_proba(self, X: Any) -> Floats:
        """(cases, classes) the logarithms of `predict_proba`, which do not underflow."""
        return normalised(self._log_joints(X)).T

    def predict_proba(self, X: Any) -> Floats:
        """(cases, classes) the probability of each class, with gaps summed out."""
        return np.exp(self.predict_log_proba(X))

    def predict_interval(self, X: Any, *, prob: float = 0.95) -> tuple[Floats, Floats]:
        """The lower and the upper bounds, each (cases, classes), of equal-tailed posterior intervals."""
        lower, upper = self._fitted_model().intervals(self._cases_in(self._frame(X, reset=False)), prob)[
            :, :, self._order
        ]
        return lower, upper

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the labelled cases that `predict` gets right."""
        likeliest = self._log_joints(X).argmax(axis=0)
        index, values = pd.factorize(_spelled_as(as_labels(y, len(likeliest)), self.classes_))
        gaps = checked_options(self._reading()).gap_labels(states := self._model.classes)
        weights = as_weights(1 if sample_weight is None else sample_weight, len(index))
        weights *= np.array([*(label(value) not in gaps for value in values), False])[index]
        if not weights.any():
            raise DirinetError("There is nothing to score: no case has both a label and a weight above zero.")
        truth = np.array([find(value, states) for value in values], float)[index]  # NaN for a new class
        return float(np.average(truth == self._order[likeliest], weights=weights))

    def plot(self, *, prob: float = 0.95) -> "Figure":
        """The features' distributions in each class, with intervals: those that tell most, first."""
        return _presentation.profile_plot(self._fitted_model(), prob)

    def report(self, path: PathLike, *, folds: int = 5, questions: Any = ()) -> None:
        """Write the posterior's report, led by cross-validation (none if `folds` is 0) and the features."""
        model = self._fitted_model()
        _presentation.classifier_report(
            model, model.validation(folds) if folds else None, path, questions=questions
        )

    @cached_property
    def _model(self) -> Classifier:
        check_is_fitted(self)
        return Classifier(self._training, self._settings, tree=self._tree, weight_total=self._total)

    def _log_joints(self, X: Any) -> Floats:
        return self._fitted_model().possible_log_joints(self._cases_in(self._frame(X, reset=False)))[
            self._order
        ]

    def _add(self, X: Any, y: Any, sample_weight: Any, classes: Any, *, first: bool) -> None:
        """Take in a batch. If it is refused, the earlier batches stay as they were."""
        settings = checked_settings(
            self.method, self.prior, self._seed(), self.draws, self.chains, self.covariance
        )
        total = self._checked_total()
        if self.tree not in (True, False) or not (first or self.tree == self._tree):
            raise DirinetError(
                f"tree must be True or False, and the same for every batch, not {self.tree!r}."
            )
        frame = self._frame(X, reset=first)
        labels = as_labels(y, len(frame))
        if classes is not None:
            classes = _spelled_as(pd.Series(np.ravel(classes)), () if first else self.classes_)
            labels = _spelled_as(labels, classes)
        elif not first:
            labels = _spelled_as(labels, self.classes_)
        target = (
            unused_name(label(labels.name or "") or "class", self._names) if first else self._training.target
        )
        values = self._labels_in(labels, target)
        self._numeric(self._names)  # the class cannot be a number
        if values:
            frame = pd.concat([labels.set_axis(frame.index).rename(target), frame], axis=1)
        columns, cases, summary = self._read(frame, sample_weight, None if first else self._training.columns)
        training = Training(columns, target, cases, summary)
        if not first:
            training = self._training.joined(training, [target, *self._names])
        if classes is not None:
            listed = self._labels_in(classes, target)
            training = self._with_classes(training, listed)
            values = [*listed, *values]
        if not first and (
            as_prior(self.prior).overrides or isinstance(as_prior(self.prior).default, BDe | Expert)
        ):
            Classifier(training, settings, tree=self.tree)  # refuses a batch that the prior rules out
        self._training: Training = training if self.tree else training.compacted()
        self._settings = settings
        self._tree: bool = self.tree
        self._total = total
        self._name_classes([*([] if first else self.classes_), *values])
        self.__dict__.pop("_model", None)

    def _checked_total(self) -> float | str | None:
        if isinstance(self.weight_total, str) and self.weight_total != "rows":
            raise DirinetError(f'weight_total must be a number, "rows" or None, not {self.weight_total!r}.')
        return (
            self.weight_total
            if self.weight_total in (None, "rows")
            else positive(self.weight_total, "weight_total")
        )

    def _labels_in(self, labels: pd.Series, target: str) -> list[Any]:
        """The distinct labels as they were given, without gaps."""
        is_declared = isinstance(labels.dtype, pd.CategoricalDtype)
        distinct = labels.cat.categories if is_declared else pd.Series(labels.unique()).dropna()
        declared = self._declared_states([target, *self._names]).get(target, ())
        options = checked_options(self._reading())
        gaps = options.gap_labels([label(state) for state in declared])
        if is_declared and not declared:
            gaps = options.gaps_among(map(label, distinct))
        return [value for value in (*distinct.to_numpy(), *declared) if label(value) not in gaps]

    def _with_classes(self, training: Training, listed: list[Any]) -> Training:
        target = training.target
        states = list(map(label, listed))
        seen = training.columns.declared_states.get(target, ())
        if extra := [state for state in seen if find(state, states) is None]:
            raise DirinetError(
                f"y has the label {listing(extra)}, which is not in classes={listing(states)}."
            )
        nothing = Cases(np.zeros((1, 0), np.int16))
        declared = Training(Network([target], {target: states}), target, nothing, DataSummary())
        return training.joined(declared, [target, *self._names])

    def _name_classes(self, values: list[Any]) -> None:
        """`classes_`: for each state of the class, the first value that was given for it."""
        states = self._training.columns.declared_states.get(self._training.target, ())
        of_state = {find(value, states): value for value in reversed(values)}
        given = [of_state.get(i, state) for i, state in enumerate(states)]
        is_text = any(isinstance(value, str) for value in given)
        classes = np.array([str(value) for value in given], object) if is_text else np.array(given)
        self._order = np.argsort(classes, kind="stable")
        self.classes_: np.ndarray = classes[self._order]


def _spelled_as(labels: pd.Series, classes: Iterable[Any]) -> pd.Series:
    """As in scikit-learn, a label is the class that it equals: 1 is True, and False is 0."""
    known = {value: value for value in classes}
    if all(label(known.get(value, value)) == label(value) for value in labels.dropna().unique()):
        return labels
    return labels.astype(object).map(lambda value: known.get(value, value))

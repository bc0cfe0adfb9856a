"""`LatentClass`: the scikit-learn front of `Classes`."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import DensityMixin, clone

from dirinet._frames import coefficient_frame, with_interval
from dirinet._progress import shows_progress
from dirinet.core.arrays import Floats, Ints
from dirinet.core.atomic import PathLike
from dirinet.core.data.cases import Cases
from dirinet.core.display.profiles import ClassCount
from dirinet.core.errors import DirinetError, listing
from dirinet.core.labels import position
from dirinet.core.validate import whole_number
from dirinet.estimators import _presentation
from dirinet.estimators._arrays import as_covariates, as_weights
from dirinet.estimators._base import ClassEstimator
from dirinet.estimators._class_fit import Settings, checked_settings, normalised
from dirinet.estimators._classes import STARTS, Items, compare, fitted_classes
from dirinet.formats.tables.options import labels_in
from dirinet.questions.classes.profiles import feature_covariances

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(eq=False, repr=False)
@shows_progress
class LatentClass(DensityMixin, ClassEstimator):
    """Hidden classes of cases, within each of which the items are independent, or jointly normal.

    Classes are numbered from the largest to the smallest: from 0 in arrays and in `predict`, and as the
    states "1", "2", ... of the hidden variable "class" in frames, plots and the posterior.

    Parameters
    ----------
    n_classes
        The number of classes. `compare` helps to choose it.
    method
        "ml" or "map" estimate by EM. "auto" is "ml", or "map" with a notice where the likelihood has no top.
        "bayes" uses the full posterior.
    restarts, max_iter
        The number of random starts of EM, and the most iterations of each.
    covariance
        Of the numbers within a class: "diag", "full", or "tied" for one that all classes share. "auto" takes
        the one with the lowest BIC, and `covariance_` says which.
    ordinal
        The items whose states are in order, or "*" for all that are not numbers. A class shifts their
        cumulative log odds, which takes fewer parameters than a table.
    numeric, categorical, prior, states, bins, missing, letter_case, unknown_as_gap, draws, chains, seed,
    random_state
        As in `NaiveBayes`.

    Attributes
    ----------
    shares_ : (classes,) the estimated share of each class.
    profiles_ : a frame of P(state | class), with a row for each (item, state) and a column for each class.
        A numeric item has the rows "mean" and "sd".
    means_, covariances_ : (classes, numbers) and (classes, numbers, numbers), for the numeric items.
    membership_ : a frame of P(class | case) for the fitted cases.
    log_likelihood_, bic_ : at the ML estimate (for "map", the MAP estimate). BIC is −2 LL + p log N.
    aic_ : −2 LL + 2p.
    g_squared_, df_ : the likelihood ratio against the items' full table, and its degrees of freedom.
    entropy_ : from 0 to 1, how cleanly the cases fall into classes.
    free_parameters_ : p.
    best_starts_, n_iter_, converged_ : how many starts reached the best value, and how the best one ended.
    identified_ : False if these data cannot settle this many classes.
    network_, posterior_ : the `Network` with the estimated tables, and the `Posterior`.
    """

    n_classes: int = 2
    _: KW_ONLY
    method: str = "auto"
    ordinal: Any = None
    covariance: str = "auto"
    restarts: int = STARTS
    max_iter: int = 10_000

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        covariates: Any = None,
        sampling_weights: Any = None,
    ) -> Self:
        """Find the classes. `sample_weight` is frequencies, and `sampling_weights` a survey's.

        With `covariates`, a frame with a row for each case, the shares of the classes are logistic in its
        columns, and likelihoods are given them. Its float columns are numbers, as are any in `numeric`.
        """
        settings = self._checked_settings()
        frame = self._frame(X, reset=True)
        items = self._items(frame, sample_weight, covariates, sampling_weights)
        model = fitted_classes(items, self.n_classes, settings)
        classes = pd.Index(model.classes, name=model.name)
        profiles = model.profiles(None)
        rows = pd.MultiIndex.from_tuples(
            [(p.name, s) for p in profiles for s in p.states], names=["item", "state"]
        )
        self.shares_ = model.shares(None).estimate[:, 0].copy()
        self.profiles_ = pd.DataFrame(np.vstack([profile.estimate.T for profile in profiles]), rows, classes)
        means = [profile.estimate[:, 0] for profile in profiles if profile.is_numeric]
        self.means_ = np.reshape(means, (len(means), len(classes))).T
        self.covariance_ = model.settings.covariance
        self.covariances_ = feature_covariances(model.network)
        self.membership_ = pd.DataFrame(model.membership.T, frame.index, classes, copy=True)
        self.log_likelihood_ = model.log_likelihood
        self.bic_ = model.bic
        self.entropy_ = model.entropy
        self.aic_ = model.aic
        self.df_ = model.df
        self.free_parameters_ = model.parameters
        self.identified_ = model.identified
        self.best_starts_ = model.optimum.n_best
        self.n_iter_ = max(len(model.optimum.history) - 1, 1)
        self.converged_ = model.converged
        self._model = model
        self._settings = settings
        return self

    @property
    def g_squared_(self) -> float:
        """Found when first needed, since gaps make it a fit of its own; NaN if that is too large."""
        return self._fitted_model().g_squared

    def predict(self, X: Any, *, covariates: Any = None) -> Ints:
        """(cases,) the likeliest class, counted from 0."""
        return self.predict_log_proba(X, covariates=covariates).argmax(axis=1)

    def predict_log_proba(self, X: Any, *, covariates: Any = None) -> Floats:
        """(cases, classes) the logarithms of `predict_proba`, which do not underflow."""
        return normalised(self._fitted_model().possible_log_joints(self._cases(X, covariates))).T

    def predict_proba(self, X: Any, *, covariates: Any = None) -> Floats:
        """(cases, classes) the probability of each class, with gaps summed out."""
        return np.exp(self.predict_log_proba(X, covariates=covariates))

    def predict_interval(
        self, X: Any, *, prob: float = 0.95, covariates: Any = None
    ) -> tuple[Floats, Floats]:
        """The lower and the upper bounds, each (cases, classes), of equal-tailed posterior intervals."""
        lower, upper = self._fitted_model().intervals(self._cases(X, covariates), prob)
        return lower, upper

    def fit_predict(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        covariates: Any = None,
        sampling_weights: Any = None,
    ) -> Ints:
        """`fit`, then `predict` the same cases."""
        self.fit(X, y, sample_weight, covariates=covariates, sampling_weights=sampling_weights)
        return self.predict(X, covariates=covariates)

    def score_samples(self, X: Any, *, covariates: Any = None) -> Floats:
        """(cases,) the log probability, or density, of each case's observed items."""
        return self._fitted_model().log_likelihoods(self._cases(X, covariates))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, *, covariates: Any = None) -> float:
        """The mean of `score_samples`. Higher is better."""
        values = self.score_samples(X, covariates=covariates)
        weights = as_weights(1 if sample_weight is None else sample_weight, len(values))
        if not weights.any():
            raise DirinetError("Every weight is zero, so there is nothing to score.")
        return float(np.average(values[weights > 0], weights=weights[weights > 0]))

    def shares(self, *, prob: float = 0.95) -> pd.DataFrame:
        """By class, the posterior's `mean`, which is also the `estimate`; and `lower` and `upper`."""
        model = self._fitted_model()
        records = pd.DataFrame(model.shares(prob).records(model.classes))
        return with_interval(records.drop(columns=["item", "state"]).set_index("class"), prob)

    def profiles(self, *, prob: float = 0.95) -> pd.DataFrame:
        """The same columns as `shares` for P(state | class), by (item, class, state)."""
        model = self._fitted_model()
        records = [record for profile in model.profiles(prob) for record in profile.records(model.classes)]
        return with_interval(pd.DataFrame(records).set_index(["item", "class", "state"]), prob)

    def coefficients(self, *, prob: float | None = 0.95) -> pd.DataFrame:
        """The log odds of each class against the first, by term, with the columns of `shares`.

        With `prob=None` there is only the estimate, which needs no posterior.
        """
        model = self._fitted_model()
        columns = model.coefficients(prob)
        frame = coefficient_frame(model.model._layout.node(model.name), columns)
        return frame if prob is None else with_interval(frame, prob)

    def compare(
        self,
        X: Any,
        n_classes: Iterable[int] = range(1, 5),
        *,
        sample_weight: Any = None,
        covariates: Any = None,
        sampling_weights: Any = None,
        evidence: str = "auto",
    ) -> pd.DataFrame:
        """For each number of classes: log-likelihood, AIC, BIC, G², entropy and marginal likelihood.

        It uses this estimator's options, and leaves it as it is. `evidence` is how to find the marginal
        likelihood: "auto" (exact if that is cheap, else Cheeseman–Stutz), "ais" (exact, or annealed with a
        standard error), "cheeseman-stutz" or "none".
        """
        if not isinstance(n_classes, Iterable):
            raise DirinetError(
                f"n_classes must list the numbers to compare, like range(1, 5), not {n_classes!r}."
            )
        other = clone(self)
        items = other._items(other._frame(X, reset=True), sample_weight, covariates, sampling_weights)
        lines = compare(items, n_classes, self._checked_settings(), evidence)
        return pd.DataFrame(lines).set_index("classes")

    def plot(self, *, prob: float | None = 0.95) -> "Figure":
        """The profile plot. With `prob=None` it has no intervals, and so needs no posterior."""
        return _presentation.profile_plot(self._fitted_model(), prob)

    def plot_shares(self, *, prob: float | None = 0.95) -> "Figure":
        """The share of each class against each covariate, with the others at their means or modes."""
        return _presentation.share_plot(self._fitted_model(), prob)

    def report(self, path: PathLike, *, comparison: pd.DataFrame | None = None, questions: Any = ()) -> None:
        """Write the posterior's report, led by the classes, and by a table from `compare` if one is given."""
        lines = [] if comparison is None else comparison.reset_index().to_dict("records")
        if lines and {*lines[0], *ClassCount._field_defaults} != set(ClassCount._fields):
            raise DirinetError("`comparison` must be a frame from `compare`, with all its columns.")
        counts = [ClassCount(**line) for line in lines]
        _presentation.classes_report(self._fitted_model(), counts, path, questions=questions)

    def _items(
        self, frame: pd.DataFrame, sample_weight: Any, covariates: Any, sampling_weights: Any
    ) -> Items:
        if sample_weight is not None and sampling_weights is not None:
            raise DirinetError(
                "Give `sample_weight` for frequencies or `sampling_weights` for a survey, not both."
            )
        given = frame[[]] if covariates is None else as_covariates(covariates, frame, self)
        floats = [name for name, dtype in given.dtypes.items() if dtype.kind == "f"]
        named = labels_in(() if self.ordinal is None else self.ordinal, "ordinal")
        ordinal = [self._names[position(name, self._names, "a column of X")] for name in named if name != "*"]
        weights, kind = (
            (sample_weight, "weights") if sampling_weights is None else (sampling_weights, "sampling_weights")
        )
        columns = self._read(pd.concat([frame, given], axis=1), weights, None, floats, ordinal, kind)
        return Items.of(columns, list(given), named)

    def _cases(self, X: Any, covariates: Any) -> Cases:
        names = self._fitted_model().covariates
        frame = self._frame(X, reset=False)
        given = frame[[]] if covariates is None else as_covariates(covariates, frame, self)
        if set(given) != set(names):
            raise DirinetError(
                f"The classes were fitted with the covariates {listing(names) or '(none)'}, but "
                f"`covariates` has {listing(given) or 'none'}. Give the same ones, with NaN where unknown."
            )
        return self._cases_in(pd.concat([frame, given], axis=1))

    def _checked_settings(self) -> Settings:
        restarts = whole_number(self.restarts, "restarts")
        return checked_settings(
            self.method,
            self.prior,
            self._seed(),
            self.draws,
            self.chains,
            self.covariance,
            restarts,
            self.max_iter,
        )

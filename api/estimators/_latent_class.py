"""`LatentClass`: the scikit-learn front of `Classes`."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import DensityMixin, clone

from dirinet.core.arrays import Floats, Ints
from dirinet.core.atomic import PathLike
from dirinet.core.display.profiles import ClassCount
from dirinet.core.errors import DirinetError
from dirinet.core.validate import Seed
from dirinet.estimators import _presentation
from dirinet.estimators._arrays import as_weights
from dirinet.estimators._base import ClassEstimator
from dirinet.learning.classes.latent import STARTS, Classes, compare
from dirinet.learning.classes.model import Settings, checked_settings

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class LatentClass(DensityMixin, ClassEstimator):
    """Hidden classes of cases, within each of which the categorical items are independent.

    Classes are numbered from the largest to the smallest: from 0 in arrays and in `predict`, and as the
    states "1", "2", ... of the hidden variable "class" in frames, plots and the posterior.

    Parameters
    ----------
    n_classes
        The number of classes. `compare` helps to choose it.
    method
        "ml" or "map" estimate by EM. "bayes" uses the full posterior.
    restarts, max_iter
        The number of random starts of EM, and the most iterations of each.
    prior, states, bins, missing, letter_case, unknown_as_gap, draws, chains, seed, random_state
        As in `NaiveBayes`.

    Attributes
    ----------
    shares_ : (classes,) the estimated share of each class.
    profiles_ : a frame of P(state | class), with a row for each (item, state) and a column for each class.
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

    _model: Classes

    def __init__(
        self,
        n_classes: int = 2,
        *,
        method: str = "ml",
        prior: Any = None,
        restarts: int = STARTS,
        max_iter: int = 10_000,
        states: Any = None,
        bins: Any = None,
        missing: Any = None,
        letter_case: str | None = None,
        unknown_as_gap: bool = False,
        draws: int | None = None,
        chains: int = 4,
        seed: Seed = None,
        random_state: Any = None,
    ) -> None:
        self.n_classes, self.method, self.prior = n_classes, method, prior
        self.restarts, self.max_iter = restarts, max_iter
        self.states, self.bins, self.missing, self.letter_case = states, bins, missing, letter_case
        self.unknown_as_gap, self.draws, self.chains = unknown_as_gap, draws, chains
        self.seed, self.random_state = seed, random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the classes. Weights are frequencies, and `y` is not used."""
        settings, frame = self._checked_settings(), self._frame(X, reset=True)
        model = Classes(self._read(frame, sample_weight), self.n_classes, settings)
        classes, profiles = pd.Index(model.classes, name=model.name), model.profiles(None)
        rows = pd.MultiIndex.from_tuples(
            [(p.name, s) for p in profiles for s in p.states], names=["item", "state"]
        )
        self.shares_ = model.shares(None).estimate[:, 0].copy()
        self.profiles_ = pd.DataFrame(np.vstack([profile.estimate.T for profile in profiles]), rows, classes)
        self.membership_ = pd.DataFrame(model.membership.T, frame.index, classes, copy=True)
        self.log_likelihood_, self.bic_, self.entropy_ = model.log_likelihood, model.bic, model.entropy
        self.aic_, self.df_ = model.aic, model.df
        self.free_parameters_, self.identified_ = model.parameters, not model.doubts
        self.best_starts_, self.n_iter_ = model.optimum.n_best, max(len(model.optimum.history) - 1, 1)
        self.converged_ = model.converged
        self._model, self._settings = model, settings
        return self

    @property
    def g_squared_(self) -> float:
        """Found when first needed, since gaps make it a fit of its own; NaN if that is too large."""
        return self._fitted_model().g_squared

    def predict(self, X: Any) -> Ints:
        """(cases,) the likeliest class, counted from 0."""
        return self._likeliest(X)

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Ints:
        """`fit`, then `predict` the same cases."""
        return self.fit(X, sample_weight=sample_weight).predict(X)

    def score_samples(self, X: Any) -> Floats:
        """(cases,) the log probability of each case's observed values."""
        return self._fitted_model().log_likelihoods(self._new_cases(X))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean of `score_samples`. Higher is better."""
        values = self.score_samples(X)
        weights = as_weights(1 if sample_weight is None else sample_weight, len(values))
        if not weights.any():
            raise DirinetError("Every weight is zero, so there is nothing to score.")
        return float(np.average(values[weights > 0], weights=weights[weights > 0]))

    def shares(self, *, prob: float = 0.95) -> pd.DataFrame:
        """By class: the `estimate`, and the posterior's `mean`, `lower` and `upper` (equal-tailed)."""
        model = self._fitted_model()
        records = pd.DataFrame(model.shares(prob).records(model.classes))
        return _labelled(records.drop(columns=["item", "state"]).set_index("class"), prob)

    def profiles(self, *, prob: float = 0.95) -> pd.DataFrame:
        """The same columns as `shares` for P(state | class), by (item, class, state)."""
        model = self._fitted_model()
        records = [record for profile in model.profiles(prob) for record in profile.records(model.classes)]
        return _labelled(pd.DataFrame(records).set_index(["item", "class", "state"]), prob)

    def compare(
        self,
        X: Any,
        n_classes: Iterable[int] = range(1, 5),
        *,
        sample_weight: Any = None,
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
        items = other._read(other._frame(X, reset=True), sample_weight)
        return pd.DataFrame(compare(items, n_classes, self._checked_settings(), evidence)).set_index(
            "classes"
        )

    def plot(self, *, prob: float | None = 0.95) -> "Figure":
        """The profile plot. With `prob=None` it has no intervals, and so needs no posterior."""
        return _presentation.profile_plot(self._fitted_model(), prob)

    def report(self, path: PathLike, *, comparison: pd.DataFrame | None = None, questions: Any = ()) -> None:
        """Write the posterior's report, led by the classes, and by a table from `compare` if one is given."""
        lines = [] if comparison is None else comparison.reset_index().to_dict("records")
        if lines and {*lines[0], *ClassCount._field_defaults} != set(ClassCount._fields):
            raise DirinetError("`comparison` must be a frame from `compare`, with all its columns.")
        counts = [ClassCount(**line) for line in lines]
        _presentation.classes_report(self._fitted_model(), counts, path, questions=questions)

    def _checked_settings(self) -> Settings:
        return checked_settings(
            self.method,
            self.prior,
            self._seed(),
            restarts=self.restarts,
            max_iter=self.max_iter,
            draws=self.draws,
            chains=self.chains,
        )


def _labelled(frame: pd.DataFrame, prob: float) -> pd.DataFrame:
    frame.attrs = {"interval": f"{100 * prob:g}% equal-tailed"}
    return frame

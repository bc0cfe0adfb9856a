"""Naive Bayes and its tree-augmented form, on encoded cases."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.data.cases import GAP, MOST_CASES_KEPT, Cases
from dirinet.core.data.summary import DataSummary
from dirinet.core.display.profiles import Validation
from dirinet.core.errors import DirinetError, notify
from dirinet.core.progress import report_progress
from dirinet.core.text import counted
from dirinet.core.validate import whole_number
from dirinet.estimators._class_fit import ClassFit, Settings, normalised
from dirinet.questions.classes.training import Training
from dirinet.questions.classes.tree import feature_tree


class Classifier(ClassFit):
    """`weight_total` is what the weights are scaled to sum to: a number, "rows", or None to leave them."""

    def __init__(
        self, training: Training, settings: Settings, *, tree: bool, weight_total: float | str | None = None
    ) -> None:
        if training.target not in training.columns.variables:
            raise DirinetError(
                f"No case has a label in {training.target!r}: they are all gaps or NaN. To find classes in "
                "unlabelled cases, use LatentClass (`dirinet classes`)."
            )
        if len(training.columns.variables) == 1:
            raise DirinetError(f"There is no feature to predict {training.target!r} from. Give at least one.")
        self.tree = tree
        network = training.network(covariance=settings.covariance)
        cases = training.cases_in(network)
        summary = training.summary
        if tree:
            names = network.variables
            parents = feature_tree(cases, network._graph.n_states)
            network = training.network(
                {names[v]: names[p] for v, p in enumerate(parents) if p >= 0}, settings.covariance
            )
        data = training.reduction(network)
        if weight_total is not None and summary.cases:
            factor = float(summary.rows if weight_total == "rows" else weight_total) / summary.cases
            if not np.isclose(factor, 1, rtol=1e-12):
                data = data.scaled(factor)
                cases = replace(cases, weights=cases.frequencies * factor)
                summary = summary.scaled(factor)
        self.cases = cases if training.counts is None else None
        """All the training cases, unless some became counts."""
        kept = self.cases if len(cases) <= MOST_CASES_KEPT else None
        super().__init__(network, data, summary, kept, settings)

    def validation(self, folds: int) -> Validation:
        """Cross-validation. States and cut points are those of all the data.

        Unlabelled cases train every fold. A tree is learned afresh in each.
        """
        folds = whole_number(folds, "folds", least=2)
        if (cases := self.cases) is None:
            raise DirinetError(
                f"Cross-validation needs the cases, and past {MOST_CASES_KEPT:,} rows only their counts are "
                "kept. Use folds=0."
            )
        parts = []
        converged = True
        for fold, held in enumerate(_dealt(cases, folds, self.settings.rng(2))):
            report_progress("Cross-validation", fold, folds)
            if not held.any() or (held == cases.frequencies).all():
                continue
            model = self._trained_on(replace(cases, weights=cases.frequencies - held))
            tested = cases.take(chosen := np.flatnonzero(held))
            parts.append((tested.codes[0], normalised(model.log_joints(tested)), held[chosen]))
            converged &= model.converged
        report_progress("Cross-validation", folds, folds)
        if not parts:
            raise DirinetError("Cross-validation needs at least two labelled cases. Use folds=0 (--folds 0).")
        truth, log_probabilities, weights = map(np.hstack, zip(*parts, strict=True))
        if (impossible := np.isnan(log_probabilities[0])).any():
            notify(
                f"In cross-validation the estimate ruled out {counted(weights[impossible].sum(), 'case')} in "
                'every class. They count as an even guess. method="bayes" rules out nothing.'
            )
            log_probabilities[:, impossible] = -np.log(len(self.classes))
        return Validation(folds, truth, log_probabilities, weights, converged)

    def _trained_on(self, cases: Cases) -> "Classifier":
        summary = DataSummary(rows=len(cases), cases=float(cases.frequencies.sum()))
        return Classifier(Training(self.model, self.name, cases, summary), self.settings, tree=self.tree)


def _dealt(cases: Cases, folds: int, rng: np.random.Generator) -> Iterator[Floats]:
    """For each fold, the weight of each row in it. Unlabelled cases are in none.

    Rows are dealt round, class by class. But a row with a whole weight above 1 stands for that many cases,
    each of which goes to a fold at random.
    """
    weights = cases.frequencies * (cases.codes[0] != GAP)
    if (weights == np.round(weights)).all() and 1 < weights.max() < 2**53:
        left = weights.astype(np.int64)
        for fold in range(folds):
            held = rng.binomial(left, 1 / (folds - fold))
            left -= held
            yield held.astype(float)
        return
    order = rng.permutation(np.flatnonzero(weights))
    order = order[np.argsort(cases.codes[0, order], kind="stable")]
    for fold in range(min(folds, len(order))):
        yield np.bincount(order[fold::folds], weights[order[fold::folds]], len(cases)).astype(float)

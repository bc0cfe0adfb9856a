"""Latent classes against StepMix and GaussianMixture, and naive Bayes against CategoricalNB."""

import warnings
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

import dirinet as dn
from benchmarks.harness import DATA, Result, best_time, speedup
from dirinet.learning.em import stepper
from dirinet.questions.classes.profiles import feature_covariances

ELECTION_OPTIMUM = -21311.5357
"""From R's poLCA 1.6. The next best optimum is less than 0.02 below it."""


def run() -> Iterator[Result]:
    yield naive_bayes()
    yield mixture()
    if (DATA / "tables" / "election.csv").exists():
        yield latent_classes()


def naive_bayes() -> Result:
    from sklearn.naive_bayes import CategoricalNB

    rng = np.random.default_rng(0)
    y = rng.integers(0, 3, 1_000_000)
    codes = rng.integers(0, 5, (len(y), 30))
    codes = np.where(rng.random(codes.shape) < 0.1, y[:, None], codes)
    predictions = {}

    def timed(make: type) -> float:
        return best_time(lambda: predictions.update({make: make().fit(codes, y).predict(codes)}))

    ours, theirs = timed(dn.NaiveBayes), timed(CategoricalNB)
    result = speedup("Naive Bayes: fit and predict, 1,000,000 × 30", ours, "CategoricalNB", theirs, 2)
    # The class's own prior differs, which can tip a near tie.
    return replace(result, met=result.met and float(np.not_equal(*predictions.values()).mean()) < 1e-4)


def mixture() -> Result:
    """scikit-learn's step is timed by its own two methods, so that neither side pays for a start."""
    from sklearn.mixture import GaussianMixture

    rng, n_classes = np.random.default_rng(0), 5
    means, roots = rng.normal(0, 1.5, (n_classes, 8)), rng.normal(0, 0.5, (n_classes, 8, 8)) + np.eye(8)
    kinds = rng.integers(n_classes, size=200_000)
    X = means[kinds] + np.einsum("nij,nj->ni", roots[kinds], rng.standard_normal((len(kinds), 8)))
    options = {"numeric": "*", "covariance": "full", "restarts": 1, "max_iter": 1, "seed": 0}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        start = dn.LatentClass(n_classes, **options).fit(X)
    model, peer = start._model, GaussianMixture(n_classes, reg_covar=0)
    step, precisions = stepper(model.prepared.problem), np.linalg.cholesky(np.linalg.inv(start.covariances_))

    theta = model.optimum.point.whole

    def theirs() -> None:
        peer.weights_, peer.means_, peer.precisions_cholesky_ = start.shares_, start.means_, precisions
        peer._m_step(X, peer._e_step(X)[1])

    ours, peers = best_time(lambda: step(theta)), best_time(theirs)
    np.testing.assert_allclose(
        feature_covariances(model.model._with_theta(step(theta))), peer.covariances_, atol=1e-8
    )
    return speedup(
        "One EM step: 200,000 × 8, five full-covariance classes", ours, "GaussianMixture", peers, 3
    )


def latent_classes() -> Result:
    from stepmix.stepmix import StepMix

    items = pd.read_csv(DATA / "tables" / "election.csv").iloc[:, :12]
    codes = items.apply(lambda column: column.str[0].astype(float) - 1)
    model = dn.LatentClass(3, restarts=10, seed=0)
    peer = StepMix(3, measurement="categorical_nan", n_init=10, random_state=0, verbose=0, progress_bar=0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        ours, theirs = (
            best_time(lambda: model.fit(items)),
            best_time(lambda: peer.fit(codes), 1, warm_up=False),
        )
    reached = peer.score(codes) * len(codes)
    optima = f"{model.log_likelihood_:.4f} against {reached:.4f}"
    work = f"Three classes on election, 10 starts (log-likelihood {optima})"
    result = speedup(work, ours, "StepMix", theirs, 30)
    return replace(result, met=result.met and model.log_likelihood_ > max(reached, ELECTION_OPTIMUM) - 1e-3)

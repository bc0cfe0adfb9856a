import itertools
import math

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import dirinet as dn
from dirinet.estimators._classes import STARTS
from dirinet.learning import identifiability
from tests.api.estimators.helpers import enumerated, labelled, normalised, table, two_kinds

# From R's poLCA 1.6: data, items, classes, log-likelihood, parameters, BIC, shares.
POLCA = [
    ("carcinoma", 7, 2, -317.2568, 15, 706.074, [0.5012, 0.4988]),
    ("carcinoma", 7, 3, -293.7050, 23, 697.136, [0.4447, 0.3736, 0.1817]),
    ("carcinoma", 7, 4, -289.2858, 31, 726.463, [0.3751, 0.3430, 0.1882, 0.0936]),
    ("values", 4, 1, -543.6498, 4, 1108.801, [1]),
    ("values", 4, 2, -504.4677, 9, 1057.313, [0.7208, 0.2792]),
    ("values", 4, 3, -503.3011, 14, 1081.856, None),
    ("election", 12, 3, -21311.5357, 110, 43446.660, [0.4313, 0.2908, 0.2779]),
    ("house_votes_84", 16, 2, -3104.6978, 33, 6409.882, [0.5207, 0.4793]),
]
UNIDENTIFIED = {*itertools.product([(2, 2), (9, 9, 1)], [2, 3]), ((2, 2, 2), 3), ((2, 2, 2, 2), 3)}
quiet = pytest.mark.filterwarnings("ignore::dirinet.DirinetWarning")


@quiet
@pytest.mark.parametrize("seeds", [[0], pytest.param(range(1, 41), marks=pytest.mark.slow)])
@pytest.mark.parametrize(("name", "items", "k", "best", "p", "bic", "shares"), POLCA)
def test_the_defaults_reach_every_polca_optimum(name, items, k, best, p, bic, shares, seeds):
    for seed in seeds:
        model = dn.LatentClass(k, seed=seed).fit(table(name).iloc[:, :items])
        assert model.log_likelihood_ == pytest.approx(best, abs=1e-4)
        assert (model.free_parameters_, model.converged_, model.identified_) == (p, True, shares is not None)
        assert model.bic_ == pytest.approx(bic, abs=1e-3)
        assert shares is None or model.shares_ == pytest.approx(shares, abs=1e-4)
        assert k == 1 or model.best_starts_ > STARTS / 10  # so this seed was not a lucky one


def test_starts_that_end_at_a_slightly_worse_optimum_do_not_count_as_best():
    # Election has a second optimum, 0.017 below the best, where most starts end.
    model = dn.LatentClass(3, restarts=20, seed=0).fit(table("election").iloc[:, :12])
    assert model.best_starts_ == (model._model.optimum.objectives > -21311.54).sum() < 20


@quiet
def test_free_parameters_with_unequal_items():
    assert dn.LatentClass(2, restarts=1).fit(labelled(0)[0][["a", "b", "c"]]).free_parameters_ == 13


@quiet
def test_membership_entropy_and_scores_agree_with_enumeration():
    X = labelled(1, n=40, gaps=0.2)[0].set_axis(range(100, 140))
    X.iloc[3] = None
    weights = np.arange(40) % 3 + 0.5
    model = dn.LatentClass(2, restarts=5, seed=0).fit(X, sample_weight=weights)
    joints = [enumerated(model.network_, row) for _, row in X.iterrows()]
    expected = np.array([normalised(joint, "12") for joint in joints])
    logs = np.log([sum(joint.values()) for joint in joints])
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-12)
    np.testing.assert_allclose(model.membership_.loc[X.index], expected, atol=1e-12)
    np.testing.assert_allclose(model.score_samples(X), logs, atol=1e-12)
    assert model.predict(X).tolist() == expected.argmax(axis=1).tolist()
    assert model.log_likelihood_ == pytest.approx(weights @ logs)
    assert model.score(X, sample_weight=weights) == pytest.approx(np.average(logs, weights=weights))
    assert model.entropy_ == pytest.approx(
        1 - np.average(stats.entropy(expected, base=2, axis=1), weights=weights)
    )
    assert model.profiles_.loc[("c", "c2"), "2"] == model.network_.tables["c"][1, 2]


def test_weights_are_frequencies():
    X = two_kinds(0)[0]
    counts = X.value_counts().reset_index()
    whole = dn.LatentClass(restarts=3, seed=0).fit(X)
    weighted = dn.LatentClass(restarts=3, seed=1).fit(counts[X.columns], sample_weight=counts["count"])
    assert (weighted.bic_, weighted.entropy_) == pytest.approx((whole.bic_, whole.entropy_), abs=1e-6)


def test_too_many_classes_are_reported():
    with pytest.warns(dn.DirinetWarning, match="14 free parameters, but .* more than 13"):
        assert not dn.LatentClass(3, restarts=10, seed=0).fit(table("values")).identified_
    with pytest.warns(dn.DirinetWarning, match="3 classes but only 2 distinct cases"):
        assert not dn.LatentClass(3, seed=0).fit([[0] * 8, [1] * 8] * 5).identified_


@pytest.mark.parametrize(
    "sizes", [(2, 2), (2, 2, 2), (2, 2, 2, 2), (3, 3, 3), (2, 3, 4), (2, 2, 2, 2, 2), (9, 9, 1)]
)
@pytest.mark.parametrize("k", [2, 3])
@quiet
def test_kruskals_shortcut_never_contradicts_the_jacobian(sizes, k, monkeypatch):
    X = pd.DataFrame(itertools.product(*map(range, sizes)))
    model = dn.LatentClass(k, restarts=1, seed=0).fit(X)
    monkeypatch.setattr(identifiability, "meets_kruskals_condition", lambda *_: False)
    by_rank = not identifiability.identification_of(model._model.prepared.problem).n_flat
    assert model.identified_ == by_rank == ((sizes, k) not in UNIDENTIFIED)


def test_the_iteration_limit_is_not_called_convergence():
    with pytest.warns(dn.DirinetWarning, match="has not converged"):
        assert not dn.LatentClass(max_iter=1, restarts=1, seed=0).fit(two_kinds(0)[0]).converged_


def test_the_full_posterior_covers_the_truth_and_agrees_with_em():
    X, first = two_kinds(1, 600)
    model = dn.LatentClass(method="bayes", restarts=3, seed=0).fit(X)
    shares, profiles = model.shares(prob=0.999), model.profiles(prob=0.999)
    assert shares.lower["1"] < 0.7 < shares.upper["1"] < shares.lower["1"] + 0.16
    truth = np.array([[0.9, 0.8, 0.85, 0.9, 0.7], [0.2, 0.1, 0.3, 0.15, 0.2]]).T.ravel()
    yes = profiles.xs("yes", level="state")
    assert ((yes.lower < truth) & (truth < yes.upper)).all()
    assert shares["estimate"].tolist() == shares["mean"].tolist() == model.shares_.tolist()
    point = dn.LatentClass(restarts=3, seed=0).fit(X)
    assert model.log_likelihood_ == pytest.approx(point.log_likelihood_)
    for probabilities in model.membership_.to_numpy(), model.predict_proba(X):
        assert 0 < np.abs(probabilities - point.predict_proba(X)).max() < 0.03
    assert model.score(X) == pytest.approx(point.score(X), abs=0.002)
    assert np.mean((model.predict(X) == 0) == first) > 0.93
    lower, upper = model.predict_interval(X)
    assert ((lower < model.predict_proba(X)) & (model.predict_proba(X) < upper)).all()
    assert model.posterior_.query("class=1").mean == pytest.approx(model.shares_[0])


def test_intervals_belong_to_the_same_classes_as_the_estimate():
    X = [[0] * 5] * 11 + [[1] * 5] * 5 + [[1] * 4 + [0], [0] + [1] * 4, [1, 0, 1, 1, 1], [1, 1, 0, 1, 1]]
    model = dn.LatentClass(seed=0).fit(X)
    optimum = model._model.optimum
    swapped = np.concatenate([table[::-1].ravel() for table in model.network_.tables.values()])
    for theta in optimum.point.theta, swapped:
        again = dn.LatentClass(seed=0).fit(X)
        again._model.network = model._model.model._with_theta(theta)
        del again._model.membership
        profiles = again.profiles()
        assert np.abs(profiles["mean"].to_numpy() - theta[2:]).max() < 0.2
        assert ("renumbered" in again.posterior_.notes[-1]) == (theta is swapped)


def test_the_comparison_has_the_reference_figures_and_marks_what_is_not_identified():
    model = dn.LatentClass(restarts=10, seed=0)
    with pytest.warns(dn.DirinetWarning, match="With 3 latent classes: The model is not identified"):
        found = model.compare(table("values"), [3, 1, 2], evidence="cheeseman-stutz")
    assert found.bic.tolist() == pytest.approx([1108.801, 1057.313, 1081.856], abs=1e-3)
    assert found.identified.tolist() == [True, True, False]
    assert found.log_marginal_likelihood.idxmax() == 2
    assert found.entropy.isna().tolist() == [True, False, False]
    assert not hasattr(model, "n_features_in_")


@quiet
def test_the_marginal_likelihood_sums_over_every_assignment_of_classes():
    X = [(0, 0, 0), (0, 0, 1), (1, 1, 1), (1, 1, 0), (1, 0, 1), (0, 0, 0)]

    def evidence(values):
        return (
            math.factorial(sum(values))
            * math.factorial(len(values) - sum(values))
            / math.factorial(len(values) + 1)
        )

    def given(classes):
        groups = [[x[j] for x, c in zip(X, classes, strict=True) if c == k] for k in (0, 1) for j in range(3)]
        return math.prod(map(evidence, groups))

    two = sum(evidence(classes) * given(classes) for classes in itertools.product([0, 1], repeat=6))
    found = dn.LatentClass(restarts=3, seed=0).compare(X, [1, 2])
    assert found.log_marginal_likelihood.tolist() == pytest.approx(np.log([given([0] * 6), two]))
    assert found.evidence.tolist() == ["exact", "exact"]


@pytest.mark.slow
def test_annealing_and_the_quick_approximation_agree_on_clear_classes():
    X, model = two_kinds(0)[0], dn.LatentClass(seed=0)
    annealed, quick = (model.compare(X, [2], evidence=e).loc[2] for e in ("ais", "auto"))
    assert 0 < annealed.error < 0.3
    assert -4 * annealed.error < annealed.log_marginal_likelihood - quick.log_marginal_likelihood < 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_classes": 0}, "n_classes must be a whole number of at least 1"),
        ({"n_classes": 2.5}, "n_classes must be a whole number"),
        ({"restarts": 0}, "restarts must be a whole number"),
        ({"method": "em"}, "Unknown method 'em'"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(dn.DirinetError, match=message):
        dn.LatentClass(**options).fit([[0], [1]])


def test_a_hierarchical_prior_leaves_the_ml_estimate_as_it_is():
    X = two_kinds(0)[0]
    plain, pooled = (dn.LatentClass(prior=p, restarts=3, seed=0).fit(X) for p in (None, dn.Hierarchical()))
    assert (pooled.bic_, *pooled.shares_) == pytest.approx((plain.bic_, *plain.shares_))


def test_the_estimators_reports_hold_their_own_sections(tmp_path):
    X, first = two_kinds(0, 12)
    X = X[["A", "B", "C"]]
    model = dn.LatentClass(restarts=5, seed=0).fit(X)
    model.report(tmp_path / "classes.html", comparison=model.compare(X, [1, 2], evidence="none"))
    dn.NaiveBayes().fit(X, first).report(tmp_path / "classifier.html", folds=0)
    classes, classifier = ((tmp_path / f"{name}.html").read_text() for name in ("classes", "classifier"))
    assert "lowest BIC" in classes
    assert "What each feature tells" in classifier
    assert "cross-validation" not in classifier


@quiet
def test_aic_and_g_squared_against_the_full_table():
    X = two_kinds(0)[0].dropna()
    found = dn.LatentClass(restarts=3, seed=0).compare(X, [1, 2], evidence="none")
    table = stats.contingency.crosstab(*X.to_numpy().T).count
    independence = stats.chi2_contingency(table, lambda_=0)
    assert found.loc[1, ["g_squared", "df"]].tolist() == pytest.approx(
        [independence.statistic, independence.dof]
    )
    model = dn.LatentClass(restarts=3, seed=0).fit(X)
    seen = X.value_counts()
    expected = len(X) * np.exp(model.score_samples(seen.index.to_frame(index=False)))
    assert model.g_squared_ == pytest.approx(2 * seen @ np.log(seen / expected))
    assert (model.aic_, model.df_) == (pytest.approx(22 - 2 * model.log_likelihood_), 20)
    assert found.loc[2, ["aic", "g_squared", "df"]].tolist() == pytest.approx(
        [model.aic_, model.g_squared_, 20]
    )


@quiet
def test_g_squared_with_gaps_and_degrees_of_freedom_by_rank():
    """With B missing in some cases, the full table's likelihood factors into P(A) and P(B | A)."""
    X = pd.DataFrame({"A": list("aabbab"), "B": ["x", "y", "x", "y", None, None]})
    model = dn.LatentClass(1).fit(X, sample_weight=[30, 10, 20, 40, 50, 5])
    assert model.g_squared_ == pytest.approx(stats.chi2_contingency([[30, 10], [20, 40]], False, 0).statistic)
    four_items = list(itertools.product([0, 1], repeat=4))
    assert dn.LatentClass(3, restarts=1, seed=0).fit(four_items).df_ == 15 - 13
    assert np.isnan(dn.LatentClass(1).fit([[0] * 13, [1] * 13, [None] + [1] * 12]).g_squared_)


def graded(seed, n):
    """Three items in four grades, whose cumulative log odds the second kind shifts by 3."""
    rng = np.random.default_rng(seed)
    second = rng.random(n) < 0.3
    grades = np.digitize(rng.logistic(3 * second[:, None], size=(n, 3)), [0, 1.5, 3])
    return pd.DataFrame(grades, columns=list("ABC"))


def test_ordinal_items_share_their_cuts(run):
    X = graded(0, 2000)
    model = dn.LatentClass(ordinal="*", restarts=2, seed=0).fit(X)
    assert (model.free_parameters_, model.df_) == (13, 50)
    below = model.profiles_.groupby("item").cumsum().drop("3", level="state")
    shifts = (special.logit(below["1"]) - special.logit(below["2"])).to_numpy().reshape(3, 3)
    np.testing.assert_allclose(shifts, shifts[:, :1].repeat(3, 1))
    np.testing.assert_allclose(shifts, 3, atol=0.6)
    given = np.prod([model.profiles_.loc[item].to_numpy()[X[item]] for item in X], axis=0)
    assert model.log_likelihood_ == pytest.approx(np.log(given @ model.shares_).sum())
    np.testing.assert_allclose(model.membership_, given * model.shares_ / (given @ model.shares_)[:, None])
    assert stats.chi2.sf(model.g_squared_, model.df_) > 0.001
    X.to_csv("d.csv", index=False)
    out = run("classes", "d.csv", "-k2", "--ordinal=A,B,C", "--restarts=2", "--no-intervals", "--seed=0")[1]
    assert f"{model.log_likelihood_:.4f}" in out
    with pytest.raises(dn.DirinetError, match="order of the states of 'A'"):
        dn.LatentClass(ordinal=["A"]).fit(X.assign(A=np.array(["low", "mid", "high", "top"])[X["A"]]))


def test_survey_weights_undo_a_thin_sample_and_count_as_fewer_cases(run):
    X, first = two_kinds(0, 4000)
    X = X[kept := ~first | (X.index % 4 == 0)]
    weights = np.where(first[kept], 4000.5, 1000.125)
    model = dn.LatentClass(restarts=3, seed=0).fit(X, sampling_weights=weights)
    assert model.shares_[0] == pytest.approx(first.mean(), abs=0.03)
    size = np.exp((model.bic_ + 2 * model.log_likelihood_) / model.free_parameters_)
    assert 500 < size <= weights.sum() ** 2 / (weights @ weights)
    X.assign(w=weights).to_csv("d.csv", index=False)
    out = run("classes", "d.csv", "-k2", "--sampling-weights=w", "--restarts=3", "--no-intervals")[1]
    assert f"{model.log_likelihood_:.4f}" in out
    with pytest.raises(dn.DirinetError, match="not both"):
        model.fit(X, sample_weight=weights, sampling_weights=weights)

import itertools
import math
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import stats

import dirinet as dn
from dirinet.questions.classes import training as _training
from tests.api.estimators.helpers import SIZES, enumerated, labelled, normalised, table, two_kinds

seeds = st.integers(0, 2**32)


def counted_by_hand(X, y, weights, row, extra):
    """Class probabilities when each cell is its count plus `extra`, over the cases that have the feature."""
    joint = {}
    for c in set(y):
        joint[c] = (weights[y == c].sum() + extra) / (weights.sum() + extra * y.nunique())
        for name, value in row.dropna().items():
            known = (y == c) & X[name].notna()
            total = weights[known].sum() + extra * X[name].nunique()
            joint[c] *= (weights[known & (X[name] == value)].sum() + extra) / total
    return joint


@settings(max_examples=8)
@given(seeds, st.sampled_from([("bayes", 0.5, 0.5), ("map", 3, 2), ("ml", 3, 0)]))
def test_each_method_agrees_with_counting_by_hand(seed, case):
    method, alpha, extra = case
    X, y = labelled(seed, gaps=0.2)
    weights = np.random.default_rng(seed).exponential(size=len(y))
    model = dn.NaiveBayes(method=method, prior=dn.Dirichlet(alpha)).fit(X, y, weights)
    assert list(model.classes_) == ["x1", "x10", "x2"]
    expected = [
        normalised(counted_by_hand(X, y, weights, X.iloc[i], extra), model.classes_) for i in range(4)
    ]
    np.testing.assert_allclose(model.predict_proba(X[:4]), expected, rtol=1e-10, atol=1e-300)
    assert list(model.predict(X[:4])) == list(model.classes_[np.argmax(expected, axis=1)])


def test_titanic_matches_categorical_nb():
    data = table("titanic")
    X, y = data.drop(columns="Survived"), data["Survived"]
    observed = dn.Prior(dn.Uniform(), {"Survived": dn.Fixed(y.value_counts(normalize=True))})
    smoothed = dn.Prior(dn.Dirichlet(2), {"Survived": dn.Dirichlet(1)})
    for model in dn.NaiveBayes(prior=observed), dn.NaiveBayes(prior=smoothed, method="map"):
        logs = model.fit(X, y).predict_log_proba(X)[np.arange(len(y)), (y == "Yes").astype(int)]
        assert (model.predict(X) == y).sum() == 1713
        assert logs.sum() == pytest.approx(-1138.5417, abs=5e-5)
    counts = table("titanic_counts")
    weighted = dn.NaiveBayes().fit(counts[X.columns], counts["Survived"], counts["Freq"])
    np.testing.assert_allclose(weighted.predict_proba(X), dn.NaiveBayes().fit(X, y).predict_proba(X))
    assert weighted.score(counts[X.columns], counts["Survived"], counts["Freq"]) == pytest.approx(1713 / 2201)


@pytest.mark.parametrize("n", [400, 2000])
def test_many_features_do_not_underflow(n):
    # Half have likelihoods .01 and .02, and half .02 and .01.
    ones = np.tile([[1, 2], [2, 1]], n // 2)
    X, y = np.vstack([np.arange(100)[:, None] < line for line in ones]).astype(int), np.repeat([0, 1], 100)
    model = dn.NaiveBayes(method="ml").fit(X, y)
    assert model.network_.free_parameters == 2 * n + 1
    np.testing.assert_allclose(model.predict_proba(np.ones((1, n))), [[0.5, 0.5]], rtol=1e-8)
    odds = np.diff(model.predict_log_proba([[1, None] * (n // 2)]))
    assert odds.item() == pytest.approx(n / 2 * math.log(2))


def test_a_value_never_seen_is_an_error_or_on_request_a_gap():
    X, y, new = pd.DataFrame({"x": [0, 0, 0, 1]}), [0, 0, 0, 1], pd.DataFrame({"x": [2]})
    with pytest.raises(dn.DirinetError, match="'2' at case 1 .* is not a state of 'x'"):
        dn.NaiveBayes().fit(X, y).predict(new)
    with pytest.warns(dn.DirinetWarning, match="not states of 'x' are treated as gaps"):
        probabilities = dn.NaiveBayes(unknown_as_gap=True).fit(X, y).predict_proba(new)
    np.testing.assert_allclose(probabilities, [[4 / 6, 2 / 6]])
    declared = dn.NaiveBayes(states={"x": [0, 1, 2]}).fit(X, y)
    np.testing.assert_allclose(declared.predict_proba(new), [[4 / 7, 3 / 7]])


def test_unlabelled_cases_are_averaged_over_exactly():
    X = pd.DataFrame({"a": list("uuvvuv"), "b": list("ppqpqq")})
    y = pd.Series(["s", "s", "t", None, "?", np.nan], name="y")

    def evidence(rows):
        """Of complete cases under uniform priors on two states."""
        groups = [[r[0] for r in rows]] + [[r[j] for r in rows if r[0] == c] for c in "st" for j in (1, 2)]
        return math.prod(
            math.prod(map(math.factorial, map(g.count, set(g)))) / math.factorial(len(g) + 1) for g in groups
        )

    joint = {
        c: sum(
            evidence([*zip(("s", "s", "t", *rest), X.a, X.b, strict=True), (c, "v", "p")])
            for rest in itertools.product("st", repeat=3)
        )
        for c in "st"
    }
    model, new = dn.NaiveBayes().fit(X, y), pd.DataFrame({"a": ["v"], "b": ["p"]})
    np.testing.assert_allclose(model.predict_proba(new), [normalised(joint, "st")], rtol=1e-10)
    assert (
        abs(model.network_.probability({"y": "s"}, {"a": "v", "b": "p"}) - model.predict_proba(new)[0, 0])
        > 1e-4
    )
    assert model.score(X, y) == 1


@pytest.mark.parametrize(("method", "seed"), [("ml", 0), ("bayes", 1), ("bayes", 2)])
def test_a_few_labels_give_the_unlabelled_classes_their_meaning(method, seed):
    data = table("house_votes_84")
    X, y = data.drop(columns="Class"), data["Class"]
    model = dn.NaiveBayes(method=method, seed=seed).fit(X, y.where(y.index % 20 == 0))
    assert model.score(X, y) > 0.85  # with the parties swapped it is 0.13
    assert method == "ml" or model.posterior_.converged


def test_unlabelled_cases_sharpen_the_tables():
    X, first = two_kinds(0, 2000)
    y = np.where(np.arange(len(X)) < 12, first, -1)
    both = dn.NaiveBayes(method="map", prior=dn.Dirichlet(2), missing=[-1]).fit(X, y)
    few = dn.NaiveBayes(method="map", prior=dn.Dirichlet(2)).fit(X[:12], y[:12])
    errors = [np.abs(m.network_.tables["A"][:, 1] - [0.2, 0.9]).max() for m in (both, few)]
    assert list(both.classes_) == [0, 1]
    assert errors[0] < 0.05 < errors[1]


def test_intervals_are_those_of_the_posterior():
    # With the other rows fixed, P(a | x=1) = θ / (θ + ½), where θ is Beta(4, 2).
    prior = dn.Prior(dn.Uniform(), {"class": dn.Fixed([0.5, 0.5]), "x0 | class=b": dn.Fixed([0.5, 0.5])})
    model = dn.NaiveBayes(prior=prior, seed=0).fit([[1], [1], [1], [0], [0]], list("aaaab"))
    lower, upper = model.predict_interval([[1]], prob=0.8)
    for bound, tail in (lower, 0.1), (upper, 0.9):
        reached = stats.beta(4, 2).cdf(0.5 * bound[0, 0] / (1 - bound[0, 0]))
        assert abs(reached - tail) < 4 * math.sqrt(0.09 / 4000)
    np.testing.assert_allclose(lower[0, 0], 1 - upper[0, 1])


@pytest.mark.filterwarnings("ignore::dirinet.DirinetWarning")
@settings(max_examples=12)
@given(seeds, st.booleans(), st.sampled_from([5, 1000]))
@example(4, False, 5)  # a column with gaps shows one state only in the first batches
def test_batches_equal_one_fit_even_when_they_bring_new_states(seed, tree, kept):
    X, y = labelled(seed, gaps=0.15)
    order = X.assign(y=y).sort_values(["y", "c"], ascending=False).index
    X, y, weights = X.loc[order], y[order].mask(np.arange(60) % 9 < 2), np.arange(60) % 4 + 0.5
    X.iloc[:8, 1] = None
    options = {"tree": tree, "method": "map", "prior": dn.Dirichlet(2), "weight_total": 40}
    whole, parts = dn.NaiveBayes(**options).fit(X, y, weights), dn.NaiveBayes(**options)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_training, "MOST_CASES_KEPT", kept)
        for start, stop in itertools.pairwise([0, 2, 8, 9, 30, 60]):
            parts.partial_fit(X[start:stop], y[start:stop], sample_weight=weights[start:stop])
            parts = pickle.loads(pickle.dumps(parts))
    assert (len(parts._training.cases) < 20) == (kept == 5 and not tree)
    assert list(parts.classes_) == list(whole.classes_)
    assert parts.network_.replace(tables=None) == whole.network_.replace(tables=None)
    np.testing.assert_allclose(parts.predict_proba(X), whole.predict_proba(X), atol=1e-6)


def test_a_refused_batch_loses_nothing():
    prior = dn.Prior(dn.Uniform(), {"x0 | class=a": dn.Fixed([1, 0])})
    model = dn.NaiveBayes(prior=prior).partial_fit([[0], [1]], ["a", "b"], classes=["a", "b", "c"])
    before = model.predict_proba([[0]])
    np.testing.assert_allclose(before, np.array([[2, 2 / 3, 1 / 2]]) / (2 + 2 / 3 + 1 / 2))
    with pytest.raises(dn.DirinetError, match="label 'd', which is not in classes"):
        model.partial_fit([[0]], ["d"], classes=["a", "b", "c"])
    with pytest.raises(dn.DirinetError, match=r"case 3: \(class=a, x0=1\) is impossible"):
        model.partial_fit([[1]], ["a"])
    np.testing.assert_array_equal(model.predict_proba([[0]]), before)


@settings(max_examples=6)
@given(seeds)
def test_the_tree_has_the_greatest_likelihood_and_sums_out_gaps(seed):
    X, y = labelled(seed, n=150)
    data = X.assign(kind=y)

    def log_likelihood(child, parents):
        sizes = [data.groupby([*parents, *more])["kind"].transform("size") for more in ([child], [])]
        return np.log(sizes[0] / sizes[1]).sum()

    alone = {v: log_likelihood(v, ["kind"]) for v in SIZES}
    gain = {(u, v): log_likelihood(v, ["kind", u]) - alone[v] for u, v in itertools.combinations(SIZES, 2)}
    trees = [t for t in itertools.combinations(gain, 3) if len({v for link in t for v in link}) == 4]
    best = data["kind"].map(np.log(y.value_counts(normalize=True))).sum() + sum(alone.values())
    best += max(sum(map(gain.get, tree)) for tree in trees)
    assert dn.log_likelihood(dn.NaiveBayes(tree=True, method="ml").fit(X, y).network_, data) == pytest.approx(
        best
    )

    model, new = dn.NaiveBayes(tree=True).fit(X, y), labelled(seed + 1, n=10, gaps=0.4)[0]
    expected = [normalised(enumerated(model.network_, row), model.classes_) for _, row in new.iterrows()]
    np.testing.assert_allclose(model.predict_proba(new), expected, rtol=1e-10)
    for profile in model._model.profiles(None):
        wanted = model.network_.probability({profile.name: profile.states[1]}, {"kind": "x2"})
        assert profile.estimate[1, 1] == pytest.approx(wanted)


def test_the_tree_learns_what_no_single_feature_tells():
    X = np.array(list(itertools.product([0, 1], repeat=3)) * 5)
    y = X[:, 1] ^ X[:, 2]
    model = dn.NaiveBayes(tree=True).fit(X, y)
    assert (model.score(X, y), dn.NaiveBayes().fit(X, y).score(X, y)) == (1, 0.5)
    assert [model.network_.parents(f"x{i}")[1:] for i in range(3)] == [(), (), ("x1",)]


def test_the_posterior_is_the_one_that_fit_gives(tmp_path):
    X, y = labelled(0, gaps=0.1)
    model = dn.NaiveBayes(prior=dn.BDeu(4)).fit(X, y)
    direct = dn.fit(model.posterior_.model, X.assign(kind=y), prior=dn.BDeu(4))
    model.posterior_.save(tmp_path / "model.nc")
    loaded = dn.load(tmp_path / "model.nc")
    pd.testing.assert_frame_equal(loaded.table("c"), direct.table("c"))
    np.testing.assert_allclose(loaded.predict(X, "kind")[model.classes_], model.predict_proba(X))
    expert = dn.NaiveBayes(prior=dn.Expert(model.network_, 1e12)).fit(X[:2], y[:2])
    np.testing.assert_allclose(expert.predict_proba(X), model.predict_proba(X))

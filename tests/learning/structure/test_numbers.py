"""Scores, searches and posteriors over numbers, against formulas, integrals and lists of all graphs."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import logsumexp

import dirinet as dn
from tests.learning.structure import numbers_oracle, oracle
from tests.learning.structure.numbers_oracle import mixed_frame, numbers_in
from tests.shared import shared

BGE = (0.7, 6.5, 1.0, 2.0)
SCORES = [(dn.BGe(*BGE, by="all"), BGE), ("bic", None)]
pytestmark = pytest.mark.filterwarnings("ignore:.*far from normal")


def graph(number, names):
    masks = oracle.all_graphs(len(names))[number]
    return {
        name: [names[u] for u in oracle.parents_in(mask)] for name, mask in zip(names, masks, strict=True)
    }


@pytest.mark.parametrize(("score", "bge"), SCORES)
def test_scores_the_best_graph_and_the_arcs_match_the_list_of_all_graphs(score, bge):
    frame, options = mixed_frame(0, 90, 0.6), {"numeric": ["x", "y"], "score": score}
    expected = numbers_oracle.all_scores(frame, bge)
    for number in np.flatnonzero(np.isfinite(expected))[::12]:
        assert dn.score(graph(number, list(frame)), frame, **options) == pytest.approx(
            expected[number], abs=1e-8
        )
    for method in ("exact", "orderings"):
        learned = dn.learn_structure(frame, method=method, effort=0.1, seed=0, **options)
        assert learned.score == pytest.approx(expected.max(), abs=1e-8)
    arcs = oracle.arc_posterior(expected, 4)
    np.testing.assert_allclose(dn.arc_probabilities(frame, **options).table, arcs, atol=1e-9)
    sampled = dn.arc_probabilities(frame, method="mcmc", seed=0, **options)
    assert (np.abs(sampled.table - arcs) <= 5 * sampled.error + 1e-3).all(axis=None)


def test_bge_is_the_integral_of_the_likelihood_over_the_normal_wishart_prior():
    values, (m, w, nu, scale), n = np.array([[0.5, 1.4], [2.0, 2.6], [-0.3, 0.1]]), BGE, 200_000
    rng, t = np.random.default_rng(0), m * (w - 3) / (m + 1) * scale**2
    root = np.linalg.cholesky(stats.wishart(w, np.eye(2) / t).rvs(n, rng), upper=True)
    mean = nu + np.linalg.solve(root, rng.normal(size=(n, 2, 1))) / np.sqrt(m)
    densities = stats.norm.pdf(root @ (values.T - mean)).prod(axis=(1, 2)) * np.linalg.det(root) ** 3
    frame, error = pd.DataFrame(values, columns=["x", "y"]), stats.sem(densities) / densities.mean()
    right, wrong = (dn.score("x -> y", frame, numeric="*", score=dn.BGe(m, w + k, nu, scale)) for k in (0, 1))
    assert abs(right - np.log(densities.mean())) < 4 * error < abs(wrong - np.log(densities.mean()))


def test_the_score_of_added_effects_is_a_multivariate_t():
    """Given σ, y is normal, with a covariance from the priors on its mean, its slope and its contrast."""
    frame, (m, w, nu, scale) = mixed_frame(1, 15)[["x", "A", "y"]], BGE
    t, degrees, is_yes = m * (w - 3) / (m + 1), w - 2 + 2, (frame.A == "yes") - 0.5
    covariance = np.eye(15) + 1 / m + np.outer(frame.x - nu, frame.x - nu) / (t * scale**2)
    covariance += np.outer(is_yes, is_yes) / (t / 4)
    expected = stats.multivariate_t(np.full(15, nu), covariance * t * scale**2 / degrees, df=degrees).logpdf(
        frame.y
    )
    expected += sum(numbers_oracle.family(frame, name, [], BGE) for name in "xA")
    options = {"numeric": ["x", "y"], "score": dn.BGe(*BGE, by="none")}
    assert dn.score("x -> y, A -> y", frame, **options) == pytest.approx(expected)
    only = dn.learn_structure(frame, required="x -> y, A -> y", forbidden="A -> x", **options)
    assert only.score == pytest.approx(expected)


@settings(max_examples=6)
@given(st.integers(0, 542), st.integers(0, 99), st.sampled_from(["bge", "bic"]))
def test_equivalent_graphs_have_one_score(number, seed, score):
    rng, labels = np.random.default_rng(seed), oracle.class_labels(4)
    frame = pd.DataFrame(rng.normal(size=(20, 4)) @ rng.normal(size=(4, 4)), columns=list("wxyz"))
    same, other = (
        np.flatnonzero(labels == labels[number])[[0, -1]],
        np.flatnonzero(labels != labels[number])[seed],
    )
    first, last, different = (
        dn.score(graph(k, "wxyz"), frame, numeric="*", score=score) for k in (*same, other)
    )
    assert first == pytest.approx(last, abs=1e-7)
    assert first != pytest.approx(different, abs=1e-7)


def test_many_numbers_are_scored_as_a_few_are():
    frame = mixed_frame(2, 120).join(
        pd.DataFrame(np.random.default_rng(0).normal(size=(120, 70))).add_prefix("n")
    )
    bge = (0.7, 80, 1.0, 2.0)
    options = {
        "numeric": numbers_in(frame),
        "score": dn.BGe(*bge, by="all"),
        "effort": 0.01,
        "max_parents": 2,
    }
    learned = dn.learn_structure(frame, seed=0, **options)
    expected = sum(numbers_oracle.family(frame, name, learned.network.parents(name), bge) for name in frame)
    assert learned.score == pytest.approx(expected)
    assert set(learned.network.parents("y")) == {"x", "B"}


@pytest.mark.filterwarnings("ignore:The chains of graphs did not converge")
def test_arcs_with_gaps_match_the_integral_over_the_gaps_and_not_the_complete_cases_alone():
    frame, bge = mixed_frame(3, 9)[["x", "A", "y"]], (0.7, 4.5, 1.0, 2.0)
    frame.loc[0, "y"], frame.loc[1, ["x", "y"]] = 7.0, (6.0, -3.0)
    angles = np.linspace(-1.55, 1.55, 40)  # x = 2 + 2 tan(angle)
    scores = []
    for state in ("no", "yes"):
        for angle in angles:
            frame.loc[0, "x"], frame.loc[1, "A"] = 2 + 2 * np.tan(angle), state
            scores.append(numbers_oracle.all_scores(frame, bge) - 2 * np.log(np.cos(angle)))
    frame.loc[0, "x"], frame.loc[1, "A"] = np.nan, None
    result = dn.arc_probabilities(
        frame, numeric=["x", "y"], score=dn.BGe(*bge, by="all"), draws=1000, chains=2, effort=0.001, seed=0
    )
    exact, dropped = logsumexp(scores, axis=0), numbers_oracle.all_scores(frame.dropna(), bge)
    assert (np.abs(result.table - oracle.arc_posterior(exact, 3)) <= 4 * result.error).all(axis=None)
    assert (np.abs(result.table - oracle.arc_posterior(dropped, 3)) > 4 * result.error).any(axis=None)


MARKS = "[ALG][ANL|ALG][STAT|ALG:ANL][VECT|ALG][MECH|VECT:ALG]"
GAUSSIAN = "[A][B][E][G][C|A:B][D|B][F|A:D:E:G]"
CONDITIONAL = "[A][B][C][H][D|A:H][F|B:C][E|B:D][G|A:D:E:F]"


@pytest.mark.parametrize(
    ("file", "model", "figures"),
    [
        ("marks.csv", MARKS, [-1807.5604, -1819.7650, -1894.9660, -1798.8722]),
        ("gaussian_test.csv.gz", GAUSSIAN, [-53258.9416, -53432.8633, -61871.0834, -53258.9416]),
    ],
)
def test_bge_is_that_of_bnlearn(file, model, figures):
    frame = pd.read_csv(shared(f"mixed/{file}"))
    scores = [dn.BGe(1, scale=1), dn.BGe(1, nu=0, scale=1), dn.BGe(5, frame.shape[1] + 10, 10, 1)]
    found = [dn.score(model, frame, numeric="*", score=score) for score in scores]
    found.append(dn.learn_structure(frame, numeric="*", score=scores[0]).score)
    assert found == pytest.approx(figures, abs=1e-4)


@pytest.mark.parametrize(
    ("file", "best"),
    [
        ("marks", -1731.3290),
        ("clgaussian_test", -20291.2963),
        ("birthwt", -3547.6218),
        ("pima_tr2", -4510.6616),
    ],
)
def test_the_best_bic_is_that_of_the_graph_that_bnlearn_finds_with_restarts(file, best):
    frame = pd.read_csv(shared(f"mixed/{file}.csv")).dropna().drop(columns="low", errors="ignore")
    assert dn.learn_structure(frame, numeric=numbers_in(frame), score="bic").score == pytest.approx(
        best, abs=1e-4
    )


@pytest.mark.parametrize(
    ("file", "model"),
    [("marks.csv", MARKS), ("gaussian_test.csv.gz", GAUSSIAN), ("clgaussian_test.csv", CONDITIONAL)],
)
def test_the_defaults_find_the_known_graph(file, model):
    frame = pd.read_csv(shared(f"mixed/{file}"))
    assert dn.learn_structure(frame, numeric=numbers_in(frame)).distance(model) == 0


def test_the_likelihood_with_gaps_is_that_of_lavaan():
    model, data = "[Solar.R][Wind][Temp|Solar.R:Wind][Ozone|Temp:Wind]", shared("mixed/airquality.csv")
    assert dn.score(model, data, numeric="*", score="loglik") == pytest.approx(-2330.3765, abs=1e-3)

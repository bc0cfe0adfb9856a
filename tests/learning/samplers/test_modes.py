"""Posteriors with several modes: each is visited in proportion and counted, or the result says otherwise."""

import warnings

import numpy as np
import pandas as pd
import pytest

import dirinet as dn
from dirinet.learning.evidence import annealed
from dirinet.learning.exact import exact_log_evidence
from dirinet.learning.samplers import evidence
from dirinet.posterior.symmetry import doubtful_labels
from tests.models.helpers import LIMIT, exact, problem_of, sampled, worst_error, worst_moment_error

ITEMS = "D -> A, D -> B, D -> C"


def one_label(first=30, second=20):
    """Three items that agree, and a class that is known in one case."""
    return {"D": [1, None, None], **{item: [1, 1, 0] for item in "ABC"}, "n": [1, first, second]}


def two_studies():
    """An even class is behind A, B and C in one study, and D, E and F in another."""
    patterns = np.indices((2, 2, 2)).reshape(3, -1).T
    chances = np.where(patterns, 0.9, 0.1).prod(axis=1) + np.where(patterns, 0.1, 0.9).prod(axis=1)
    studies = [pd.DataFrame(patterns, columns=list(items)) for items in ("ABC", "DEF")]
    data = pd.concat([study.assign(n=np.round(200 * chances)) for study in studies])
    return dn.Network([("Z", item) for item in "ABCDEF"], states={"Z": 2}, hidden=["Z"]), data


def clusters(sizes):
    """Two classes must cover three distinct clusters, and any two of them can share a class."""
    items = {f"X{i}": [int(i % 3 == cluster) for cluster in range(3)] for i in range(12)}
    return dn.Network([("Z", item) for item in items], states={"Z": 2}, hidden=["Z"]), items | {"n": sizes}


def test_a_class_that_is_seldom_observed_has_both_labellings_without_being_declared_hidden():
    problem = problem_of(dn.Network(ITEMS, states={"D": [0, 1]}), one_label(), weights="n")
    draws = sampled(problem, "gibbs")
    assert draws.converged
    assert worst_moment_error(draws, exact(problem)) < LIMIT


def test_one_label_in_300_cases_leaves_weight_on_the_other_labelling():
    rng = np.random.default_rng(0)
    known = rng.random(300) < 0.3
    data = pd.DataFrame({item: rng.random(300) < np.where(known, 0.8, 0.1) for item in "ABC"}).astype(int)
    data["D"] = [1] + [None] * 299
    data.loc[0, ["A", "B", "C"]] = 1, 1, 0
    answers = []
    for hidden in ([], ["D"]):
        posterior = dn.fit(dn.Network(ITEMS, states={"D": [0, 1]}, hidden=hidden), data, seed=len(hidden))
        assert posterior.converged
        answers.append(np.exp(posterior._fitted.solution.sampled.log_theta[5]))  # P(A=1 | D=1)
    other_labelling = (np.array(answers) < 0.45).astype(float)
    assert 0.05 < other_labelling.mean() < 0.3
    assert worst_error(other_labelling, other_labelling.mean()) < LIMIT


def test_only_the_states_that_are_seldom_observed_are_swapped():
    data = {"D": [0, 1, None], **{item: [0, 1, 1] for item in "ABC"}, "n": [400, 2, 500]}
    problem = problem_of(dn.Network(ITEMS, states={"D": [0, 1, 2]}), data, weights="n")
    assert doubtful_labels(problem) == {"D": [(1, 2)]}


@pytest.mark.parametrize("chains", [1, 2, 4])
@pytest.mark.parametrize("seed", [0, *(pytest.param(s, marks=pytest.mark.slow) for s in range(1, 40))])
def test_two_studies_that_share_no_item_never_settle_how_their_classes_pair(seed, chains):
    draws = sampled(problem_of(*two_studies(), weights="n"), "auto", seed, chains=chains)
    assert not draws.converged
    assert "different modes" in draws.notes[0]


def test_modes_of_no_weight_raise_no_alarm():
    assert sampled(problem_of(*clusters([60, 40, 20]), weights="n"), "auto").converged


@pytest.mark.parametrize("seed", [0, *(pytest.param(s, marks=pytest.mark.slow) for s in range(1, 8))])
def test_the_evidence_counts_each_of_three_equal_modes(seed):
    problem = problem_of(*clusters([6] * 3), weights="n")
    found = annealed(problem, np.random.default_rng(seed), everything=True)
    assert (found.caveat, found.error < 0.15) == ("", True)
    assert abs(found.value - exact_log_evidence(exact(problem))) < LIMIT * found.error


def test_modes_that_the_evidence_leaves_out_are_in_its_error_and_in_a_comparison(monkeypatch):
    monkeypatch.setattr(evidence, "_MOST_MODES", 1)
    monkeypatch.setattr(evidence, "_MOST_STEPS", 200)
    network, data = clusters([40] * 3)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = dn.compare(
            {"two": network, "one": ", ".join(network.variables[1:])},
            data,
            weights="n",
            loo=False,
            draws=50,
            seed=0,
        )
    assert result.table.error["two"] == pytest.approx(np.log(3), abs=0.15)
    for notes in (result.notes, [str(warning.message) for warning in caught]):
        assert any("marginal likelihood of 'two'" in note and "modes are counted" in note for note in notes)


def test_semi_supervised_naive_bayes_keeps_the_doubt_that_one_label_leaves():
    """The two labellings differ only in the class of the labelled case, which is between the clusters."""
    items = pd.DataFrame([[1, 1, 0, 0]] + [[1] * 4] * 40 + [[0] * 4] * 40, columns=list("ABCD"))
    network = dn.Network([("class", item) for item in items], states={"class": ["x", "y"]})
    posterior = dn.fit(network, items.assign(**{"class": ["x"] + [None] * 80}), seed=0)
    assert posterior.query({"class": "x"}, dict.fromkeys("ABCD", 1)).mean == pytest.approx(0.5, abs=0.1)

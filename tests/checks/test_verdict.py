"""The verdict on chains whose distribution is known: its false alarms, and the faults that it catches."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import dirinet as dn
from dirinet.checks.computation.verdict import compare_runs
from dirinet.learning.exact import solution_of
from dirinet.posterior.alignment import aligned
from tests.checks.chains import (
    CANDIDATES,
    LOPSIDED,
    as_draws,
    autoregressive,
    exact,
    independent,
    lopsided_cases,
    outcome_of,
    sticky,
)
from tests.examples import COMPLETE, HEALTH, WITH_GAPS, rows

CLASSES = dn.Network("K -> A, K -> B, K -> C", states={"K": 3}, hidden=["K"])


@cache
def posterior(name):
    return {
        "uniform": lambda: exact(LOPSIDED, lopsided_cases(60)),
        "skewed": lambda: exact(LOPSIDED, lopsided_cases(60), dn.BDeu(0.01)),
        "finite": lambda: exact(HEALTH, WITH_GAPS, CANDIDATES),
        "gaps": lambda: exact(HEALTH, WITH_GAPS),
        "hidden": lambda: exact(CLASSES, rows("TTT TTT TTF FFF FFF", "ABC")),
    }[name]()


def against_exact(name, chain, **options):
    return lambda rng: outcome_of(posterior(name), chain(posterior(name), rng, **options), rng)


def against_a_chain(rng):
    solution = posterior("uniform")
    gibbs = replace(autoregressive(solution, rng, 0.7), method="gibbs")
    reference = solution_of(solution.problem, [gibbs], 0, 4, 1000)
    return compare_runs(reference, {"nuts": sticky(solution, rng), "gibbs": gibbs}, rng)


STUDIES = {
    "autoregressive": against_exact("uniform", autoregressive, rho=0.75),
    "antithetic": against_exact("uniform", autoregressive, rho=-0.5),
    "skewed": against_exact("skewed", autoregressive, rho=0.6),
    "independent": against_exact("skewed", sticky, move=1),
    "sticky": against_exact("uniform", sticky, move=0.25),
    "finite": against_exact("finite", sticky, move=0.3),
    "gaps": against_exact("gaps", sticky),
    "hidden": against_exact("hidden", sticky),
    "two chains": against_a_chain,
}


@pytest.mark.slow
def test_errors_of_right_chains_are_no_larger_than_normal_ones():
    """Bonferroni's bound rests on this. The lower limit shows that the errors are not simply shrunk."""
    rng = np.random.default_rng(1)
    outcomes = [study(rng) for study in STUDIES.values() for _ in range(8)]
    errors = np.abs(np.concatenate([outcome.measures.errors for outcome in outcomes]))
    beyond = (errors > 2).sum(axis=0) / (~np.isnan(errors)).sum(axis=0)
    assert (beyond < 0.06).all()
    assert (beyond > 0.005).all()
    assert sum(outcome.verdict == "agree" for outcome in outcomes) >= len(outcomes) - 3


@pytest.mark.slow
@pytest.mark.parametrize("name", STUDIES)
def test_false_alarms_are_at_most_one_in_a_hundred(name):
    rng = np.random.default_rng(2)
    verdicts = [STUDIES[name](rng).verdict for _ in range(400)]
    print(name, {verdict: verdicts.count(verdict) for verdict in set(verdicts)})
    assert verdicts.count("disagree") <= 4
    assert verdicts.count("agree") >= 360


def test_the_threshold_grows_with_the_network():
    rng = np.random.default_rng(3)
    small, large = (STUDIES[name](rng) for name in ("gaps", "sticky"))
    assert small.threshold < large.threshold
    for outcome in (small, large):
        assert 2 * stats.norm.sf(outcome.threshold) * np.isfinite(outcome.measures.errors).sum() <= 0.01


def prior_off_by_one(rng):
    wrong = exact(HEALTH, COMPLETE, dn.Dirichlet(2))
    return outcome_of(exact(HEALTH, COMPLETE), autoregressive(wrong, rng), rng)


def swapped_parents(rng):
    data = lopsided_cases(60)
    swapped = data.assign(A=data.B.str.replace("b", "a"), B=data.A.str.replace("a", "b"))
    log_theta, table = independent(posterior("uniform"), rng, 4000), LOPSIDED._layout.table("C").cells
    log_theta[table] = independent(exact(LOPSIDED, swapped), rng, 4000)[table]
    return outcome_of(posterior("uniform"), as_draws(posterior("uniform"), log_theta), rng)


def likelihood_left_out(rng):
    wrong = exact(HEALTH, COMPLETE.assign(E="?"))
    return outcome_of(exact(HEALTH, COMPLETE), autoregressive(wrong, rng), rng)


def wrong_spread(factor):
    def outcome(rng):
        """Scaling a row's exponents keeps its mean exactly."""
        right = posterior("uniform")
        scaled = replace(right.conjugate.rows, alpha=right.conjugate.rows.alpha / factor**2)
        return outcome_of(right, as_draws(right, scaled.log_draws(rng, 4000)), rng)

    return outcome


@pytest.mark.parametrize(
    ("fault", "found_in"),
    [
        (prior_off_by_one, "|"),
        (swapped_parents, "C="),
        (likelihood_left_out, "E="),
        (wrong_spread(1.15), "="),
        (wrong_spread(0.85), "="),
    ],
)
def test_each_fault_is_caught_every_time(fault, found_in):
    rng = np.random.default_rng(4)
    for _ in range(5):
        outcome = fault(rng)
        columns = outcome.columns
        failing = columns["quantity"][(columns["verdict"] == "disagree") & (columns["kind"] == "cell")]
        assert outcome.verdict == "disagree"
        assert found_in in failing[0]


def test_a_wrong_spread_shows_in_the_spread_and_not_in_the_mean():
    outcome = wrong_spread(1.3)(np.random.default_rng(5))
    cells = outcome.columns["kind"] == "cell"
    assert outcome.columns["z_spread"][cells].max() > 2 * outcome.threshold
    assert np.abs(outcome.columns["z_mean"][cells]).max() < 1.3 * outcome.threshold


def test_a_missing_tail_is_caught():
    rng, right = np.random.default_rng(6), posterior("uniform")
    log_theta = independent(right, rng, 5000)
    kept = log_theta[:, log_theta[0] < np.quantile(log_theta[0], 0.98)][:, :4000]
    outcome = outcome_of(right, as_draws(right, kept), rng)
    assert outcome.verdict == "disagree"
    assert "upper tail of 'A=a0'" in outcome.sentences[1]


def test_a_fault_that_only_the_logarithms_show_is_caught():
    rng, right = np.random.default_rng(7), posterior("skewed")
    log_theta = independent(right, rng, 4000)
    assert (np.exp(log_theta) == 0).any()
    assert outcome_of(right, as_draws(right, np.maximum(log_theta, -745)), rng).verdict == "disagree"


def test_right_cells_that_vary_together_wrongly_show_in_the_predictions():
    rng, right = np.random.default_rng(8), posterior("uniform")
    log_theta, layout = independent(right, rng, 4000), right.layout
    shuffled = rng.permutation(4000)
    for row in range(layout.n_rows):  # every row's draws in order of its first cell, and all shuffled alike
        cells = right.conjugate.rows.cells(row)
        log_theta[cells] = log_theta[cells][:, np.argsort(log_theta[cells.start])[shuffled]]
    columns = outcome_of(right, as_draws(right, log_theta), rng).columns
    failing = set(columns["kind"][columns["verdict"] == "disagree"])
    assert "prediction" in failing
    assert "cell" not in failing


def test_wrong_weights_of_candidates_are_caught():
    rng, right = np.random.default_rng(9), posterior("finite")
    wrong = exact(HEALTH, pd.concat([WITH_GAPS, rows("FFF", "HSE")]), CANDIDATES)
    assert outcome_of(right, sticky(wrong, rng), rng).verdict == "disagree"


@pytest.mark.parametrize("value", [np.log(0.3), np.nan])
def test_one_impossible_draw_is_a_disagreement(value):
    rng, right = np.random.default_rng(10), posterior("finite")
    draws = sticky(right, rng)
    draws.log_theta[0, 0, 0] = value
    outcome = outcome_of(right, draws, rng)
    assert outcome.verdict == "disagree"
    assert "values that it cannot take" in outcome.sentences[1]


def test_structural_zeros_and_certain_cells_agree():
    prior = dn.Prior(
        dn.Uniform(), {"S | H=T": dn.Dirichlet([0, 1]), "E | H=T": dn.Candidates([[1, 0], [0.5, 0.5]])}
    )
    rng, right = np.random.default_rng(11), exact(HEALTH, WITH_GAPS, prior)
    assert outcome_of(right, sticky(right, rng), rng).verdict == "agree"


def test_hidden_labels_do_not_matter_but_hidden_tables_do():
    rng, right = np.random.default_rng(12), posterior("hidden")
    draws = sticky(right, rng)
    relabelled = replace(draws, log_theta=aligned(right.problem, draws.cells, draws.log_theta))
    assert np.abs(relabelled.mean - right.mean).max() > 0.2
    outcome = outcome_of(right, relabelled, rng)
    assert outcome.verdict == "agree"
    assert "largest of 3 like K=1" in outcome.columns["quantity"]
    wrong = exact(CLASSES, rows("TTT TTT TTF FFF FFF", "ABC"), dn.Prior(dn.Uniform(), {"K": dn.Dirichlet(2)}))
    assert "like K=1" in outcome_of(right, sticky(wrong, rng), rng).columns["quantity"][0]


@pytest.mark.parametrize("options", [{"move": 0.01}, {"draws": 30}, {"draws": 2}, {"move": 0}])
def test_poor_chains_are_inconclusive_whether_right_or_wrong(options):
    rng = np.random.default_rng(13)
    for source in ("uniform", "skewed"):
        outcome = outcome_of(posterior("uniform"), sticky(posterior(source), rng, **options), rng)
        assert outcome.verdict == "inconclusive"
        assert "Ask for more draws" in outcome.sentences[1]


def test_chains_in_different_places_are_inconclusive():
    rng, right = np.random.default_rng(14), posterior("uniform")
    draws = sticky(right, rng)
    draws.log_theta[:3, 0] = draws.log_theta[2::-1, 0].copy()
    assert outcome_of(right, draws, rng).verdict == "inconclusive"


def test_many_divergences_are_inconclusive():
    rng, right = np.random.default_rng(15), posterior("uniform")
    outcome = outcome_of(
        right, replace(sticky(right, rng), stats={"diverging": rng.random((4, 1000)) < 0.02}), rng
    )
    assert outcome.verdict == "inconclusive"
    assert "diverged. Raise target_accept" in outcome.sentences[1]

"""Answers that the prior has moved say so, once, and the others stay quiet."""

import gc
import json
import re
import weakref

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import dirinet as dn
from benchmarks import rates
from benchmarks.rates import THIN, Study
from dirinet.checks.prior import pull
from dirinet.learning.base_rates import Role, base_rate_prior, recentred, recentred_draws
from tests.examples import COMPLETE, HEALTH, rows
from tests.oracle import random_net
from tests.shared import shared

quiet = pytest.mark.filterwarnings("ignore::dirinet.DirinetWarning")
RATIO = "P(Y=1 | do(X=1)) / P(Y=1 | do(X=0))"


def ratio_of(study, seed=1, **options):
    treated, others = study.risks(seed, **options)
    return treated / others


def counts(events, sizes):
    """Two arms, X = 1 and X = 0."""
    n = [events[0], sizes[0] - events[0], events[1], sizes[1] - events[1]]
    return pd.DataFrame({"X": [1, 1, 0, 0], "Y": [1, 0, 1, 0], "n": n})


@pytest.mark.parametrize("read", ["interval", "median", "mean", "sd", "draws", "predictive"])
def test_a_false_effect_warns_once_when_it_is_read_and_its_parts_do_not(read, recwarn):
    ratio = ratio_of(THIN)
    assert "Warning: The prior has moved it" in repr(ratio)
    assert not recwarn
    for _ in range(2):
        ratio.interval() if read == "interval" else getattr(ratio, read)
    (warning,) = recwarn
    assert str(warning.message).startswith(f"{RATIO}: The prior has moved it: it is 1.8, but about 1.0 with")
    assert warning.filename == __file__
    assert ratio.interval()[0] > 1
    assert ratio.prior_pull > 3


@quiet
def test_the_remedy_that_is_named_works_on_no_effect_and_on_a_real_one():
    remedy = eval(
        re.search(r"prior=(\w+\(.*?\))", ratio_of(THIN).notes[0])[1], {"Hierarchical": dn.Hierarchical}
    )
    assert remedy == rates.REMEDY
    for truth in (1, 2):
        ratio = ratio_of(THIN._replace(ratio=truth), prior=remedy, method="gibbs")
        assert ratio.interval()[0] < truth < ratio.interval()[1]
        assert ratio.notes == ()


@quiet
def test_pooling_that_hides_a_real_effect_warns_too():
    ratio = ratio_of(THIN._replace(ratio=2), prior=dn.Hierarchical(), method="gibbs")
    assert ratio.interval()[1] < 2
    assert "the rows of Y less pooled" in ratio.notes[0]


@quiet
def test_the_warning_reaches_the_command_line_and_the_report(run, tmp_path):
    THIN.data(1).to_csv("d.csv", index=False)
    run("fit", THIN.model, "d.csv", "-o", "p.nc", "--seed", 1)
    status, out, err = run("query", "p.nc", RATIO)
    assert (status, out.count("The prior has moved it"), err.count("The prior has moved it")) == (0, 1, 1)
    answer = json.loads(run("query", "p.nc", RATIO, "--json")[1])
    assert answer["warnings"] == answer["notes"]
    assert answer["prior_pull"] > 3
    run("report", "p.nc", "-q", RATIO, "--no-sensitivity")
    assert "The prior has moved it" in (tmp_path / "p.html").read_text().split("<h2>")[1]
    run(
        "fit",
        THIN.model,
        "d.csv",
        "-o",
        "q.nc",
        "--seed",
        1,
        *re.search(r"\((--prior .*?)\)", err)[1].split(),
    )
    assert run("query", "q.nc", RATIO)[2] == ""


@quiet
def test_quitting_smoking_seems_deadly_only_through_the_prior():
    parents = ["qsmk", "sex", "race", "education", "age", "smokeintensity"]
    options = {"bins": {"age": 3, "smokeintensity": 3}, "seed": 1}
    posterior = dn.fit([(parent, "death") for parent in parents], shared("mixed/nhefs.csv"), **options)
    ratio = posterior.query("death=1 | do(qsmk=1)") / posterior.query("death=1 | do(qsmk=0)")
    assert "it is 1.34, but about 1.10" in ratio.notes[0]
    moved = ratio.sensitivity(seed=1)
    assert moved.verdict == "decisive"
    assert moved.table.loc["centred on base rates", "predictive"] == pytest.approx(1.098, abs=1e-3)


@quiet
def test_sensitivity_tries_the_base_rate_when_all_even_priors_agree():
    moved = ratio_of(THIN._replace(covariates=(2,) * 7), draws=250).sensitivity(seed=1)
    assert (moved.table["lower"] > 1).tolist() == [True] * (len(moved.table) - 1) + [False]
    assert moved.verdict == "decisive"


@quiet
def test_null_effects_are_seldom_significant_without_a_warning(monkeypatch):
    study = Study(2000, (2,) * 4, 0.05, 0.2)
    found = rates.contrasts(study, 40, draws=250)
    assert not rates.is_within(found["ratio misses"].sum(), 40, 0.05)
    assert all(rates.is_within(rates.unflagged(found, name), 40, 0.05) for name in ("ratio", "difference"))
    monkeypatch.setattr(pull, "_in_deviations", lambda *_: 0.0)
    assert not rates.is_within(rates.unflagged(rates.contrasts(study, 40, draws=250), "ratio"), 40, 0.05)


@quiet
def test_well_filled_tables_seldom_warn():
    found = rates.contrasts(rates.FILLED_STUDIES[1], 40, draws=250).filter(like="warns")
    assert all(rates.is_within(count, 40, 0.05) for count in found.sum())


@quiet
@pytest.mark.parametrize("contrast", [lambda a, b: a / b, lambda a, b: 1 - a / b, lambda a, b: 100 * (a - b)])
def test_one_event_in_a_small_arm_is_significant_only_through_the_prior(contrast):
    posterior = dn.fit("X -> Y", counts((1, 2), (20, 500)), weights="n", seed=1)
    answer = contrast(posterior.query("Y=1 | X=1"), posterior.query("Y=1 | X=0"))
    assert "The prior has moved" in answer.notes[0]


def test_single_rows_and_plain_trials_are_quiet(recwarn):
    trial = dn.fit("X -> Y", counts((30, 10), (100, 100)), weights="n", seed=1)
    none = dn.fit("X -> Y", counts((0, 0), (6, 1000)), weights="n", seed=1)
    for answer in (
        trial.query("Y=1 | X=1") / trial.query("Y=1 | X=0"),
        none.query("Y=1 | X=0"),
        none.query("Y=1 | X=1"),
    ):
        answer.interval()
    dn.fit(HEALTH, COMPLETE, seed=1).query("S=T | H=T").interval()
    assert not recwarn


@quiet
def test_many_unseen_states_pull_a_single_row():
    model, data = dn.Network("A", {"A": 50}), {"A": [1] * 20 + [2] * 10}
    assert "prior=BDeu(1)" in dn.fit(model, data, seed=1).query("A=1").notes[0]
    assert dn.fit(model, data, prior=dn.BDeu(1), seed=1).query("A=1").notes == ()


def test_a_stated_prior_gets_a_note_unless_all_rows_share_it(recwarn):
    stated = dn.Prior(overrides={"Y | X=1": dn.Dirichlet([10, 30])})
    answer = dn.fit("X -> Y", counts((2, 2), (20, 20)), weights="n", prior=stated, seed=1).query("Y=1 | X=1")
    assert answer.predictive == pytest.approx(32 / 60)
    assert answer.notes == ("The stated priors have moved it: it is 0.53, but about 0.10 without them.",)
    assert not recwarn
    with pytest.warns(dn.DirinetWarning, match="The prior has moved it"):
        ratio_of(THIN, prior=dn.Prior(overrides={"Y": dn.Dirichlet([2, 1])})).interval()


@quiet
def test_answers_over_graphs_are_tested_too():
    study = Study(400, (2,) * 4, 0.05, 0.2)
    options = {
        "required": study.model.arcs,
        "forbidden": [("X", f"Z{i}") for i in range(4)],
        "draws": 25,
        "seed": 1,
    }
    found = dn.arc_probabilities(
        study.data(1), score="k2", tiers=[["Z0"], ["Z1"], ["Z2"], ["Z3"], ["X"], ["Y"]], **options
    )
    ratio = found.query("Y=1 | do(X=1)") / found.query("Y=1 | do(X=0)")
    with pytest.warns(dn.DirinetWarning, match="The prior has moved it"):
        ratio.interval()


# The other posterior, against a real refit


@quiet
@settings(max_examples=10)
@given(st.integers(0, 10**6))
def test_the_other_mean_is_the_formula_for_complete_data(seed):
    rng = np.random.default_rng(seed)
    net = random_net(rng)
    cases = net.draw_cases(25, rng)
    solution, n = (
        dn.fit(net.network(), net.frame(cases), prior=dn.Jeffreys())._solution,
        net.expected_counts(cases),
    )
    expected = []
    for v, u, x in net.all_cells():
        k = net.sizes[v]
        rate = (sum(case[v] == x for case in cases) + 1 / k) / 26
        expected.append((n[v, u, x] + rate * k / 2) / (sum(n[v, u, other] for other in range(k)) + k / 2))
    assert recentred(solution)[Role.VAGUE].mean == pytest.approx(expected)


@quiet
def test_the_other_draws_have_the_other_distribution_and_the_fitted_ones_do_not():
    solution = dn.fit("X -> Y", counts((1, 2), (20, 100)), weights="n", seed=1)._solution
    cells, draws = recentred_draws(solution, np.array([5]), solution.n_draws)
    exact = stats.beta(1 + 2 * 3.5 / 121, 19 + 2 * 117.5 / 121)
    assert cells.tolist() == [4, 5]
    assert (
        stats.kstest(draws[1], exact.cdf).pvalue
        > 0.001
        > stats.kstest(solution.theta(cells)[1], exact.cdf).pvalue
    )


@quiet
def test_with_gaps_the_pull_is_near_that_of_a_refit():
    study = Study(600, (2,) * 3, 0.1, 0.25)
    data = study.data(1).mask(np.random.default_rng(2).random((600, 5)) < 0.15)
    posterior = dn.fit(study.model, data, method="gibbs", seed=1)
    alpha = base_rate_prior(posterior._solution).alpha[posterior._solution.layout.table("Y").cells][:2]
    refit = dn.fit(
        study.model, data, prior=dn.Prior(overrides={"Y": dn.Dirichlet(alpha)}), method="gibbs", seed=2
    )
    first, second = (p.query("Y=1 | do(X=1)") for p in (posterior, refit))
    error = (2 / 400) ** 0.5  # of the difference between two means, in standard deviations
    assert first.prior_pull == pytest.approx((first.mean - second.mean) / first.sd, abs=4 * error)
    assert first.prior_pull > 16 * error  # so a pull that was a quarter off would show


@quiet
def test_long_sums_work_and_the_tests_keep_no_posterior_alive():
    posterior = dn.fit(HEALTH, rows("TTT ?FF FTF", "HSE"), draws=10, seed=1)
    assert sum([posterior.query("H=T")] * 1200).median == pytest.approx(1200 * posterior.query("H=T").median)
    solution = weakref.ref(posterior._solution)
    del posterior
    gc.collect()
    assert solution() is None

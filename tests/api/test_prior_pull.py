"""Answers that a chosen prior has moved say so, once, and the others stay quiet."""

import gc
import json
import weakref

import numpy as np
import pandas as pd
import pytest

import dirinet as dn
from benchmarks.thin_tables import THIN, risk_ratio
from tests.examples import COMPLETE, HEALTH, rows

quiet = pytest.mark.filterwarnings("ignore::dirinet.DirinetWarning")
RATIO = "P(Y=1 | do(X=1)) / P(Y=1 | do(X=0))"
UNIFORM = dn.Uniform()


def two_arms(events, sizes, prior=UNIFORM):
    """X = 1, and X = 0."""
    n = [events[0], sizes[0] - events[0], events[1], sizes[1] - events[1]]
    data = pd.DataFrame({"X": [1, 1, 0, 0], "Y": [1, 0, 1, 0], "n": n})
    return dn.fit("X -> Y", data, weights="n", prior=prior, seed=1)


@pytest.mark.parametrize("read", ["interval", "median", "mean", "sd", "draws", "predictive"])
def test_a_false_effect_warns_once_when_it_is_read_and_its_parts_do_not(read, recwarn):
    ratio = risk_ratio(THIN, 1, prior=UNIFORM)
    assert "Warning: The prior has moved it" in repr(ratio)
    assert not recwarn
    for _ in range(2):
        ratio.interval() if read == "interval" else getattr(ratio, read)
    (warning,) = recwarn
    assert str(warning.message).startswith(f"{RATIO}: The prior has moved it: it is ")
    assert "the thin rows of Y" in str(warning.message)
    assert warning.filename == __file__
    assert ratio.interval()[0] > 1
    assert ratio.prior_pull > 3


@quiet
def test_the_warning_reaches_the_command_line_and_the_report_and_its_remedy_works(run, tmp_path):
    data = THIN.data(np.random.default_rng(1))
    data.to_csv("d.csv", index=False)
    model = ", ".join(f"{name} -> Y" for name in data.columns[:-1])
    run("fit", model, "d.csv", "-o", "p.nc", "--seed", 1, "--prior", "uniform")
    status, out, err = run("query", "p.nc", RATIO)
    assert (status, out.count("The prior has moved it"), err.count("leave out `prior`")) == (0, 1, 1)
    answer = json.loads(run("query", "p.nc", RATIO, "--json")[1])
    assert answer["warnings"] == answer["notes"]
    assert answer["prior_pull"] > 3
    run("report", "p.nc", "-q", RATIO, "--no-sensitivity")
    assert "The prior has moved it" in (tmp_path / "p.html").read_text().split("<h2>")[1]
    run("fit", model, "d.csv", "-o", "q.nc", "--seed", 1)
    answer = json.loads(run("query", "q.nc", RATIO, "--json")[1])
    assert (answer["warnings"], answer["prior_pull"]) == ([], 0)


@quiet
def test_sensitivity_tries_the_base_rate_when_all_even_priors_agree():
    moved = risk_ratio(THIN._replace(covariates=7), 1, prior=UNIFORM, draws=250).sensitivity(seed=1)
    assert (moved.table["lower"] > 1).tolist() == [True] * (len(moved.table) - 1) + [False]
    assert moved.verdict == "decisive"


@quiet
def test_the_pull_is_the_distance_to_the_formula_at_the_base_rate():
    answer = two_arms((1, 2), (20, 100)).query("Y=1 | X=1")
    at_base_rate = (1 + 2 * 3.5 / 121) / 22
    assert answer.prior_pull == pytest.approx((2 / 22 - at_base_rate) * 3.92 / np.ptp(answer.interval()))


@quiet
@pytest.mark.parametrize("contrast", [lambda a, b: a / b, lambda a, b: 1 - a / b, lambda a, b: 100 * (a - b)])
def test_one_event_in_a_small_arm_is_significant_only_through_the_prior(contrast):
    posterior = two_arms((1, 2), (20, 500))
    answer = contrast(posterior.query("Y=1 | X=1"), posterior.query("Y=1 | X=0"))
    assert "The prior has moved" in answer.notes[0]


def test_single_rows_and_plain_trials_are_quiet(recwarn):
    trial = two_arms((30, 10), (100, 100))
    none = two_arms((0, 0), (6, 1000))
    (trial.query("Y=1 | X=1") / trial.query("Y=1 | X=0")).interval()
    none.query("Y=1 | X=0").interval()
    none.query("Y=1 | X=1").interval()
    dn.fit(HEALTH, COMPLETE, prior=UNIFORM, seed=1).query("S=T | H=T").interval()
    assert not recwarn


@quiet
def test_many_unseen_states_pull_a_single_row():
    model, data = dn.Network("A", {"A": 50}), {"A": [1] * 20 + [2] * 10}
    assert "prior=BDeu(1)" in dn.fit(model, data, prior=UNIFORM, seed=1).query("A=1").notes[0]
    assert dn.fit(model, data, prior=dn.BDeu(1), seed=1).query("A=1").notes == ()


def test_a_stated_prior_gets_a_note_unless_all_rows_share_it(recwarn):
    stated = dn.Prior(overrides={"Y | X=1": dn.Dirichlet([10, 30])})
    answer = two_arms((2, 2), (20, 20), stated).query("Y=1 | X=1")
    assert answer.predictive == pytest.approx(32 / 60)
    assert answer.notes == ("The stated priors have moved it: it is 0.53, but about 0.10 without them.",)
    assert not recwarn
    with pytest.warns(dn.DirinetWarning, match="The prior has moved it"):
        risk_ratio(THIN, 1, prior=dn.Prior(overrides={"Y": dn.Dirichlet([2, 1])})).interval()


@quiet
def test_long_sums_work_and_the_tests_keep_no_posterior_alive():
    posterior = dn.fit(HEALTH, rows("TTT ?FF FTF", "HSE"), prior=UNIFORM, draws=10, seed=1)
    assert sum([posterior.query("H=T")] * 1200).median == pytest.approx(1200 * posterior.query("H=T").median)
    solution = weakref.ref(posterior._solution)
    del posterior
    gc.collect()
    assert solution() is None


def test_an_experts_even_row_is_a_stated_prior_and_gets_no_advice_to_drop_it():
    expert = dn.Network(
        "X -> Y", {"X": ["0", "1"], "Y": ["0", "1"]}, tables={"X": [0.5, 0.5], "Y": [[0.9, 0.1], [0.5, 0.5]]}
    )
    answer = two_arms([1, 10], [20, 200], dn.Expert(expert, 10)).query("Y=1 | X=1")
    assert [note[:32] for note in answer.notes] == ["The stated priors have moved it:"]

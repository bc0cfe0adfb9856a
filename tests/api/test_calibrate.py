import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import dirinet as dn
from dirinet import _calibrate
from dirinet._inputs import prepare_any
from dirinet.checks.computation.calibration import RANKS, Ranking
from dirinet.core.arrays import log
from dirinet.learning.exact import solution_of
from dirinet.posterior.blocks import Sample
from tests.checks.chains import LOPSIDED, lopsided_cases
from tests.examples import COMPLETE, FINITE, HEALTH, THREE_ITEMS, WITH_GAPS, rows

GAPPY = lopsided_cases(60).mask(np.random.default_rng(0).random((60, 4)) < 0.25)


def plant(monkeypatch, change):
    """Make `calibrate` solve a changed problem."""
    real = _calibrate.solve
    monkeypatch.setattr(_calibrate, "solve", lambda problem, *rest: real(change(problem), *rest))


def test_the_exact_mixture_is_calibrated(tmp_path):
    result = dn.calibrate(HEALTH, WITH_GAPS, runs=100, seed=1)
    assert result.verdict == "calibrated"
    assert result.ranks.shape == (100, 11)
    assert result.table["coverage"].mean() == pytest.approx(0.95, abs=0.03)
    assert str(result).startswith("Calibration: calibrated\n  Calibrated. The ranks of all 11 quantities")
    assert "100 runs (exact). Data like: 5 cases; 3 gaps" in result._repr_html_()
    assert result.plot().axes[0].get_title("left") == "log-likelihood"
    result.report(tmp_path / "a.html")
    assert "data:image/png" in (tmp_path / "a.html").read_text()


def test_gibbs_is_calibrated():
    assert dn.calibrate(LOPSIDED, GAPPY, method="gibbs", runs=40, seed=1).verdict == "calibrated"


def test_ignoring_incomplete_cases_shows_only_in_the_log_likelihood(monkeypatch):
    """Its posterior is right for the cases that it does use, so the ranks of every cell are uniform."""
    plant(
        monkeypatch, lambda p: replace(p, data=replace(p.data, pieces=p.data.pieces.take(np.zeros(0, int))))
    )
    result = dn.calibrate(LOPSIDED, GAPPY, seed=1)
    assert result.verdict == "miscalibrated"
    assert list(result.table.index[result.table.filter(like="p_").min(axis=1) <= 0.01]) == ["log-likelihood"]
    assert "'log-likelihood', whose posterior is too low" in str(result)


def test_counting_each_case_three_times_is_too_narrow(monkeypatch):
    plant(monkeypatch, lambda problem: replace(problem, data=problem.data.scaled(3)))
    result = dn.calibrate(LOPSIDED, lopsided_cases(60), runs=100, seed=1)
    assert result.verdict == "miscalibrated"
    assert result.table["coverage"].mean() < 0.85
    assert (result.table.drop("log-likelihood")["p_spread"] < 0.01).any()


def test_chains_that_never_mix_are_inconclusive(monkeypatch):
    def frozen(problem, sampling, rng):
        log_theta = np.repeat(problem.prior.log_draws(rng, 4)[..., None], 50, axis=2)
        return solution_of(problem, [Sample(problem.prior.free_cells, log_theta, "gibbs")], 0, 4, 50)

    monkeypatch.setattr(_calibrate, "solve", frozen)
    result = dn.calibrate(HEALTH, WITH_GAPS, runs=20, seed=1)
    assert result.verdict == "inconclusive"
    assert "In 20 of the runs the chains mixed too slowly" in str(result)


@pytest.mark.parametrize(
    ("model", "data", "options"),
    [
        (HEALTH, WITH_GAPS, {"prior": FINITE}),
        (HEALTH, WITH_GAPS, {"prior": dn.BDeu(0.01)}),
        (THREE_ITEMS, rows("TTT TTF FFF F?F", "ABC"), {}),
        (HEALTH, WITH_GAPS.assign(do=["S", "H", "", "S", ""], w=2), {"intervened": "do", "weights": "w"}),
        (dn.HMM(2), [["a", "b", None, "a"], ["b", "b"]], {}),
    ],
    ids=["finite", "skewed", "hidden", "interventions", "hmm"],
)
@pytest.mark.slow
def test_every_kind_of_model_is_calibrated(model, data, options):
    assert dn.calibrate(model, data, runs=100, seed=1, **options).verdict == "calibrated"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "data", "options"),
    [
        (LOPSIDED, GAPPY, {"method": "gibbs"}),
        (LOPSIDED, GAPPY, {"method": "nuts", "runs": 60}),
        (LOPSIDED, GAPPY, {"prior": dn.Hierarchical(), "runs": 100}),
        (THREE_ITEMS, pd.concat([rows("TTT FFF F?F", "ABC")] * 10), {"method": "gibbs", "runs": 100}),
    ],
    ids=["gibbs", "nuts", "hierarchical", "hidden"],
)
def test_the_samplers_are_calibrated(model, data, options):
    assert dn.calibrate(model, data, seed=2, **options).verdict == "calibrated"


def test_replicas_keep_the_cases_gaps_and_interventions():
    data = rows("FTT ?FT FF?", "HSE").assign(do=["H", "", ""], w=[3, 2, 1])
    simulate = _calibrate._simulator(prepare_any(HEALTH, data, None, intervened="do", weights="w"))
    certain = np.array([1, 0, 1, 0, 0, 1, 1, 0, 0, 1.0])  # H is T, and S and E copy it
    replica = simulate(log(certain), np.random.default_rng(0))
    expected = rows("FFF ?TT TT?", "HSE").assign(do=["H", "", ""], w=[3, 2, 1])
    wanted = prepare_any(HEALTH, expected, None, intervened="do", weights="w").problem.data
    assert replica.counts.tolist() == wanted.counts.tolist()
    assert (replica.pieces.tokens.tolist(), replica.pieces.weights.tolist()) == (
        wanted.pieces.tokens.tolist(),
        [2],
    )


def test_p_values_are_exact_and_false_alarms_rare():
    rng, names = np.random.default_rng(0), ["log-likelihood", *"abcdefghij"]
    rankings = [Ranking(names, rng.integers(RANKS, size=(11, 50)), (), 0) for _ in range(1000)]
    assert 1 <= sum(ranking.verdict == "miscalibrated" for ranking in rankings) <= 15
    ranks = np.tile(np.r_[np.zeros(9, int), np.full(41, 20)], (11, 1))
    assert Ranking(names, ranks, (), 0).p_values[2, 0] == pytest.approx(6 * 2 * stats.binom.sf(8, 50, 0.05))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (COMPLETE, {"runs": 5}, "runs must be a whole number of at least 20"),
        (COMPLETE, {"method": "mcmc"}, "Unknown method 'mcmc'"),
        (
            COMPLETE,
            {"prior": dn.Prior(dn.Uniform(), dict.fromkeys("HSE", dn.Fixed([0.5, 0.5])))},
            "nothing to calibrate",
        ),
        (COMPLETE.assign(w=1.5), {"weights": "w"}, "has the weight 1.5. Round the weights"),
        (COMPLETE.assign(w=10**9), {"weights": "w"}, "Calibrate on a part of the data"),
    ],
)
def test_what_cannot_be_calibrated_is_refused(data, options, message):
    with pytest.raises(dn.DirinetError, match=message):
        dn.calibrate(HEALTH, data, **options)


def test_the_command_exits_with_1_unless_calibrated(run, monkeypatch):
    lopsided_cases(60).to_csv("cases.csv", index=False)
    arguments = ["calibrate", "A -> C, B -> C", "cases.csv", "--runs", 50, "--seed", 1]
    status, out, _ = run(*arguments, "--json")
    assert (status, json.loads(out)["verdict"], json.loads(out)["runs"]) == (0, "calibrated", 50)
    assert run(*arguments, "--json")[1] == out
    plant(monkeypatch, lambda problem: replace(problem, data=problem.data.scaled(0)))
    status, out, err = run(*arguments, "--report", "a.html")
    assert (status, out[:26]) == (1, "Calibration: miscalibrated")
    assert "Wrote the report to a.html." in err

"""`check` with the real samplers."""

import json
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest

import dirinet as dn
from dirinet._examples import TITANIC, titanic_counts
from dirinet.learning import pymc_route
from dirinet.learning.samplers import sampling
from dirinet.models import compact
from tests.checks.chains import LOPSIDED, lopsided_cases
from tests.examples import COMPLETE, FINITE, HEALTH, SWEETS, THREE_ITEMS, WITH_GAPS, bags, rows
from tests.shared import shared

CORONARY = (
    "[Smoking][P. Work|Smoking][Pressure|Smoking][M. Work|Smoking:P. Work:Pressure]"
    "[Proteins|Smoking:M. Work][Family|M. Work]"
)
SACHS = (
    "[pkc][plc][pip3|plc][pip2|plc:pip3][pka|pkc][raf|pka:pkc][jnk|pka:pkc][p38|pka:pkc][mek|pka:pkc:raf]"
    "[erk|mek:pka][akt|erk:pka]"
)


check = partial(dn.check, pymc=False)
"""Without `pm.sample`, which compiles a model for each problem."""


@pytest.fixture(scope="module")
def with_gaps():
    return check(HEALTH, WITH_GAPS, seed=1)


def plant(monkeypatch, method, change):
    """Make one sampler solve a changed problem."""
    real = sampling.sample

    def faulty(problem, settings, *rest):
        return real(change(problem) if settings.method == method else problem, settings, *rest)

    monkeypatch.setattr(sampling, "sample", faulty)


def without_pieces(problem):
    return replace(problem, data=replace(problem.data, pieces=problem.data.pieces.take(np.zeros(0, int))))


def pairs(result):
    return set(zip(result.table.index.get_level_values("sampler"), result.table["reference"], strict=True))


def test_titanic_agrees_by_nuts_alone():
    result = check(TITANIC, pd.DataFrame(titanic_counts()), prior=dn.Uniform(), weights="Freq", seed=1)
    assert (result.verdict, pairs(result), result.notes) == ("agree", {("nuts", "exact")}, ())
    assert (result.table["kind"] == "cell").sum() == 40
    assert result.table.loc[("nuts", "Sex=Female"), "reference_mean"] == pytest.approx(471 / 2203)
    assert result.posterior.is_exact


@pytest.mark.parametrize(
    ("model", "table"), [(CORONARY, "coronary"), (SACHS, "sachs_discrete")], ids=["coronary", "sachs"]
)
@pytest.mark.slow
def test_published_data_agrees(model, table):
    assert check(model, shared(f"tables/{table}.csv"), seed=1).verdict == "agree"


@pytest.mark.slow
def test_alarm_agrees():
    alarm = dn.read_network(shared("networks/alarm.bif"))
    result = dn.check(alarm, alarm.simulate(5000, seed=1), prior=dn.Uniform(), seed=1)
    assert "`pm.sample` was left out" in result.notes[0]
    assert (result.verdict, (result.table["kind"] == "cell").sum()) == ("agree", 752)


def test_with_gaps_both_samplers_meet_the_mixture(with_gaps):
    table = with_gaps.table
    assert (with_gaps.verdict, pairs(with_gaps)) == ("agree", {("nuts", "exact"), ("gibbs", "exact")})
    assert table.loc[("gibbs", "H=T"), "reference_mean"] == pytest.approx(0.586734694)
    predictive = with_gaps.posterior.query({"S": "T"}).predictive
    assert table.loc[("nuts", "P(S=T)"), "reference_mean"] == pytest.approx(predictive)
    largest = table.filter(like="z_").abs().max(axis=1)
    assert largest.is_monotonic_decreasing
    assert largest.max() < with_gaps.threshold


def test_a_seed_gives_the_same_table(with_gaps):
    pd.testing.assert_frame_equal(check(HEALTH, WITH_GAPS, seed=1).table, with_gaps.table)


def test_it_prints_and_shows_in_a_notebook(with_gaps):
    assert str(with_gaps).startswith("Check: agree\n  They agree. No mean, spread or tail differs by more")
    assert "Gibbs against the exact posterior (dirinet's Gibbs kernel, 4 × 1,000 draws): 10 cells" in str(
        with_gaps
    )
    assert "NUTS against the exact posterior (nutpie on a PyTensor density, " in str(with_gaps)
    assert "They agree." in with_gaps._repr_html_()


@pytest.mark.slow
def test_the_report_takes_answers_of_its_own_posterior(with_gaps, tmp_path):
    ratio = with_gaps.posterior.query("S=T | H=T") / with_gaps.posterior.query("S=T | H=F")
    with_gaps.report(
        tmp_path / "a.html", questions={"The ratio": ratio, "Text": "E=T"}, check_fit=False, sensitivity=False
    )
    page = (tmp_path / "a.html").read_text()
    order = [
        "The ratio",
        "They agree.",
        "Sampled against exact</h2>",
        "Diagnostics of NUTS</h2>",
        "Diagnostics of Gibbs</h2>",
    ]
    assert [page.index(text) for text in order] == sorted(page.index(text) for text in order)
    for stranger in (dn.fit(HEALTH, WITH_GAPS[:-1]), dn.fit(HEALTH, WITH_GAPS, prior=dn.Jeffreys())):
        with pytest.raises(dn.DirinetError, match="an answer of another posterior"):
            with_gaps.report(tmp_path / "b.html", questions=[stranger.query("S=T")])
    assert not (tmp_path / "b.html").exists()


@pytest.mark.parametrize("method", ["nuts", "gibbs"])
def test_a_sampler_that_ignores_gaps_is_named(monkeypatch, method):
    plant(monkeypatch, method, without_pieces)
    result = check(HEALTH, WITH_GAPS, seed=1)
    assert result.verdict == "disagree"
    assert set(result.table.query("verdict == 'disagree'").index.get_level_values("sampler")) == {method}
    assert "z mean" in str(result)


def test_finite_rows_are_checked_by_pymc_alone_and_a_fault_in_its_model_is_named(monkeypatch):
    result = dn.check(HEALTH, COMPLETE, prior=FINITE, seed=1)
    assert (result.verdict, pairs(result), result.notes) == ("agree", {("pymc", "exact")}, ())
    assert result.table.loc[("pymc", "H=T"), "reference_mean"] == pytest.approx(0.762657, abs=1e-6)
    assert "PyMC against the exact posterior (pm.sample on the stated model, " in str(result)
    stated = compact.log_likelihood
    monkeypatch.setattr(compact, "log_likelihood", lambda prepared, theta: stated(prepared, theta) / 2)
    result = dn.check(HEALTH, COMPLETE, prior=FINITE, seed=1)
    assert (result.verdict, "under PyMC" in str(result)) == ("disagree", True)


@pytest.mark.slow
def test_finite_rows_beside_others_are_not_passed_off_as_checked():
    prior = dn.Prior(dn.Uniform(), {"H": dn.Candidates([[0.75, 0.25], [0.9, 0.1]])})
    assert (
        "finite priors that no gap touches were not checked"
        in check(HEALTH, COMPLETE, prior=prior, seed=1).notes[0]
    )
    assert "(PyMC's NUTS step on a PyTensor density" in str(
        check(HEALTH, WITH_GAPS, prior=prior, draws=20, tune=20, seed=1)
    )
    assert pairs(check(HEALTH, WITH_GAPS, prior=FINITE, seed=1)) == {("gibbs", "exact")}


def test_poor_draws_from_pymc_count_only_if_they_were_asked_for(monkeypatch):
    def poor(prepared, form, settings, rng):
        return sampling.sample(prepared.problem, settings._replace(method="gibbs", draws=20), rng)

    monkeypatch.setattr(pymc_route, "sample_stated", poor)
    result = dn.check(HEALTH, COMPLETE, seed=1)
    assert (result.verdict, pairs(result)) == ("agree", {("nuts", "exact")})
    assert "`pm.sample` ran too, but its draws are too poor to compare" in result.notes[0]
    assert dn.check(HEALTH, COMPLETE, pymc=True, seed=1).verdict == "inconclusive"


def test_pymc_is_left_out_of_a_large_problem_with_a_note():
    chain = [(f"V{i}", f"V{i + 1}") for i in range(12)]
    result = dn.check(chain, {f"V{i}": [0, 1, 1] for i in range(13)}, draws=20, tune=20, seed=1)
    assert (pairs(result), "`pymc=True` or `--pymc` adds it" in result.notes[0]) == (
        {("nuts", "exact")},
        True,
    )


def test_hidden_variables_are_compared_without_their_labels():
    result = check(THREE_ITEMS, rows("TTT TTT TTT TTF FFF FFF FTF", "ABC"), seed=1)
    assert (result.verdict, pairs(result)) == ("agree", {("nuts", "exact"), ("gibbs", "exact")})
    assert set(result.table["kind"]) == {"sorted cell", "prediction", "likelihood"}
    first, second = result.posterior.table("Z")["mean"]
    assert first > second + 0.05


@pytest.mark.slow
def test_with_no_exact_posterior_the_samplers_meet_each_other(monkeypatch, tmp_path):
    def checked():
        return check(bags(0.6, 0.6, 0.4), pd.DataFrame(SWEETS), prior=dn.Uniform(), weights="Freq", seed=1)

    result = checked()
    assert (result.verdict, pairs(result)) == ("agree", {("nuts", "gibbs")})
    assert "That is a weaker check" in str(result)
    assert [block.method for block in result.posterior.plan] == ["gibbs"]
    result.report(tmp_path / "a.html", check_fit=False)
    assert "Sampled against Gibbs</h2>" in (tmp_path / "a.html").read_text()
    plant(monkeypatch, "nuts", lambda problem: replace(problem, data=problem.data.scaled(0.5)))
    assert checked().verdict == "disagree"


def test_each_block_gets_the_best_reference_within_the_limits():
    data = rows("?TTT ?FTF ?TFT ?FFF ?TTF ?T?T TFTT", "ABCD")
    with dn.limits(mixture_terms=5):
        result = check(dn.Network("A -> B, C -> D", states={"A": ["T", "F"]}), data, seed=1)
    assert (result.verdict, pairs(result)) == (
        "agree",
        {("nuts", "exact"), ("nuts", "gibbs"), ("gibbs", "exact")},
    )
    assert {block.method for block in result.posterior.plan} == {"mixture", "gibbs"}
    assert "'A', 'B', so there Gibbs is the reference" in result.notes[0]


def test_shared_parameters_of_a_hierarchical_prior_are_compared():
    result = check(LOPSIDED, lopsided_cases(60), prior=dn.Hierarchical(), draws=3000, seed=1)
    assert result.verdict == "agree"
    assert result.table.loc[("nuts", "strength of C"), "reference"] == "gibbs"


@pytest.mark.slow
def test_an_hmm_agrees(tmp_path):
    result = check(dn.HMM(2), [list("aabcc"), list("cca"), list("ab")], seed=1)
    assert (result.verdict, pairs(result)) == ("agree", {("nuts", "exact"), ("gibbs", "exact")})
    result.report(tmp_path / "a.html")
    assert "They agree." in (tmp_path / "a.html").read_text()


def test_short_chains_are_inconclusive():
    assert check(HEALTH, COMPLETE, draws=20, seed=1).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("model", "data", "options", "message"),
    [
        (
            HEALTH,
            COMPLETE,
            {"prior": dn.Prior(dn.Uniform(), dict.fromkeys("HSE", dn.Fixed([0.5, 0.5])))},
            "fixed by its prior, so there is nothing to check",
        ),
        (HEALTH, WITH_GAPS.assign(w=0.5), {"weights": "w"}, "fractional weights.*Round the weights"),
        (HEALTH, COMPLETE, {"draws": 0}, "draws must be a whole number"),
        (HEALTH, COMPLETE, {"prior": FINITE}, "would only repeat the reference.*pymc=True"),
        (HEALTH, COMPLETE, {"pymc": "no"}, "pymc must be True, False or None"),
        (dn.HMM(2), [list("ab")], {"plain": True}, "The plain model is for networks"),
    ],
)
def test_what_cannot_be_checked_is_refused(model, data, options, message):
    with pytest.raises(dn.DirinetError, match=message):
        check(model, data, **options)


def test_the_command_exits_with_1_unless_they_agree(run, monkeypatch):
    COMPLETE.to_csv("cases.csv", index=False)
    arguments = ["check", "H -> S, H -> E", "cases.csv", "--seed", 1, "--no-pymc"]
    status, out, _ = run(*arguments, "--json")
    assert (status, json.loads(out)["verdict"]) == (0, "agree")
    assert {"quantity", "mean", "reference_mean", "z_spread"} < set(json.loads(out)["table"][0])
    status, out, _ = run(*arguments, "--draws", 20)
    assert (status, out[:19]) == (1, "Check: inconclusive")
    status, _, err = run(*arguments, "--report", "cases.csv")
    assert (status, "also uses it" in err) == (2, True)
    plant(monkeypatch, "nuts", lambda problem: replace(problem, data=problem.data.scaled(0)))
    status, out, _ = run(*arguments, "--report", "a.html")
    assert (status, out[:15]) == (1, "Check: disagree")
    with open("a.html") as page:
        assert "They disagree." in page.read()


@pytest.mark.slow
def test_only_the_plain_model_sees_a_fault_in_the_counting(monkeypatch):
    """Both other sides read the same counts, so parents swapped while counting fool them alike."""
    from dirinet import _check

    data, real = lopsided_cases(60), _check.prepare_any
    assert check(LOPSIDED, data, plain=True, seed=1).verdict == "agree"

    def miscounted(*arguments, **options):
        prepared = real(*arguments, **options)
        table = prepared.problem.layout.split(prepared.problem.data.counts)["C"]
        table[:] = table.swapaxes(0, 1).copy()
        return prepared

    monkeypatch.setattr(_check, "prepare_any", miscounted)
    table = check(LOPSIDED, data, plain=True, seed=1).table
    assert set(table.query("verdict == 'disagree'").index.get_level_values("sampler")) == {"plain"}


@pytest.mark.slow
def test_the_real_samplers_raise_at_most_one_false_alarm_in_a_hundred():
    problems = [
        (LOPSIDED, lopsided_cases(60), dn.Uniform()),
        (LOPSIDED, lopsided_cases(60), dn.BDeu(0.1)),
        (HEALTH, WITH_GAPS, dn.Uniform()),
        (THREE_ITEMS, rows("TTT TTT TTF FFF FFF", "ABC"), dn.Uniform()),
    ]
    verdicts = [
        check(m, d, prior=p, cores=1, seed=seed).verdict for m, d, p in problems for seed in range(50)
    ]
    print({verdict: verdicts.count(verdict) for verdict in set(verdicts)})
    assert verdicts.count("disagree") <= 2
    assert verdicts.count("agree") >= 190

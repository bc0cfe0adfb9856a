import numpy as np
import pandas as pd
import pytest
from scipy import stats

import dirinet as dn
from dirinet.learning.fitting import merged
from tests.examples import COMPLETE, HEALTH, rows


@pytest.fixture(scope="module")
def posterior():
    return dn.fit(HEALTH, COMPLETE, seed=1)


def test_the_interval_of_one_cell_is_its_beta_s(posterior):
    levels = stats.beta(2, 3).cdf(posterior.query({"S": "T"}, {"H": "F"}).interval(0.9))
    assert np.abs(levels - [0.05, 0.95]).max() < 4 * np.sqrt(0.05 * 0.95 / 4000)


def test_answers_share_draws_whatever_was_asked_first(posterior):
    fresh = dn.fit(HEALTH, COMPLETE, seed=1)
    solution = fresh.query("E=T | H=T") * fresh.query("H=T")
    assert solution.draws == pytest.approx(posterior.query({"H": "T", "E": "T"}).draws)
    assert (posterior.query("S=T") + posterior.query("S=F")).draws == pytest.approx(1)
    assert not np.allclose(dn.fit(HEALTH, COMPLETE, seed=2).query("H=T").draws, fresh.query("H=T").draws)


def test_arithmetic_is_draw_by_draw_and_on_the_predictives(posterior):
    a, b = posterior.query("S=T | do(H=T)"), posterior.query({"S": "T"}, do={"H": "F"})
    odds_ratio = (a / (1 - a)) / (b / (np.float64(1) - b))
    assert odds_ratio.draws == pytest.approx(a.draws / (1 - a.draws) / b.draws * (1 - b.draws))
    assert odds_ratio.predictive == pytest.approx(0.5)
    assert (-(a - b) * 100).predictive == pytest.approx(15)
    assert repr(a - b).startswith("P(S=T | do(H=T)) - P(S=T | do(H=F))\n  95% equal-tailed interval")
    with pytest.raises(TypeError):
        a + "1"


def test_an_intervention_is_not_evidence(posterior):
    assert posterior.query("H=T | do(E=T)").predictive == pytest.approx(3 / 7)
    assert posterior.query("H=T | E=T").predictive == pytest.approx(45 / 77)


def test_an_infinite_mean_is_flagged_and_a_stable_one_is_not(posterior, recwarn):
    ratio = posterior.query("S=T | H=F") / posterior.query("S=T | H=T")  # over a Beta(1, 3)
    assert "mean" not in repr(ratio).splitlines()[1]
    assert "unstable" in ratio.notes[0]
    plenty = dn.fit(HEALTH, COMPLETE.assign(n=100), weights="n", seed=1)
    assert (plenty.query("S=F | H=F") / plenty.query("S=F | H=T")).mean == pytest.approx(2 / 3, abs=0.01)
    assert not recwarn
    for name in ("mean", "sd"):
        with pytest.warns(dn.DirinetWarning, match=f"makes its {name} unstable"):
            getattr(ratio, name)


def test_answers_of_different_posteriors_do_not_combine(posterior):
    with pytest.raises(dn.DirinetError, match="different posteriors"):
        posterior.query("H=T") - dn.fit(HEALTH, COMPLETE, seed=1).query("H=T")


def test_an_answer_says_how_much_rests_on_rows_without_data():
    posterior = dn.fit("A -> C, B -> C", rows("000 001 111 111", "ABC"), prior=dn.Uniform())
    with pytest.warns(
        dn.DirinetWarning, match=r"50% of P\(C=1 \| A=1\) rests on rows with no data.*'C \| A=1, B=0'"
    ):
        answer = posterior.query({"C": 1}, {"A": 1})
    assert (answer.predictive, answer.prior_share) == pytest.approx((5 / 8, 0.5))
    assert "no data" in repr(answer)
    assert posterior.query({"C": 1}, {"A": 1, "B": 1}).notes == ()


def test_a_rare_event_that_only_a_row_without_data_allows():
    model = dn.Network("A -> B", {"A": 2, "B": 2})
    with pytest.warns(dn.DirinetWarning, match=r"'B \| A=2'"):
        answer = dn.fit(model, rows("11", "AB").assign(n=98), weights="n", prior=dn.BDeu(1)).query({"B": 2})
    assert answer.prior_share == pytest.approx(0.5)  # 0.25/99 by each of the two rows


def test_rows_that_the_evidence_screens_off_do_not_count():
    posterior = dn.fit("A -> C, B -> C, C -> D", rows("0000 1111", "ABCD"))
    assert posterior.query({"D": 1}, {"C": 1}).prior_share == 0


def test_draws_in_which_the_evidence_is_impossible_are_reported():
    prior = dn.Prior(overrides={"H": dn.Candidates([[0, 1], [0.5, 0.5]])})
    answer = dn.fit(HEALTH, rows("FTT", "HSE"), prior=prior, seed=1).query("H=T | H=T")
    assert (answer.predictive, answer.interval()) == (1, (1, 1))
    assert f"undefined in {np.isnan(answer.draws).sum():,} draws" in answer.notes[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (({"HH": "T"},), "Did you mean 'H'"),
        (({"H": "true"},), "'true' is not a state of 'H'"),
        (({},), "event is empty"),
        (("H=T", ["S"]), "`given` must be a dict"),
        (("H=T | do(S={T, F})",), "to one state"),
        (("H=T | S=T, do(S=F)",), "impossible"),
    ],
)
def test_bad_questions(posterior, arguments, message):
    with pytest.raises(dn.DirinetError, match=message):
        posterior.query(*arguments)


def test_users_text_stays_text_in_a_notebook():
    posterior = dn.fit("<b>", {"<b>": ["<script>", "x"]})
    for shown in (
        posterior,
        posterior.query({"<b>": "<script>"}),
        dn.estimate("<i>", {"<i>": [1, 2]}),
    ):
        assert "&lt;" in shown._repr_html_()
        assert "<script>" not in shown._repr_html_()


@pytest.mark.filterwarnings("ignore::dirinet.DirinetWarning")
def test_one_case_with_a_gap_does_not_fill_the_empty_rows():
    data = pd.DataFrame({"Z": [*range(9), 0] * 20, "X": ([0] * 9 + [1]) * 20, "Y": [0, 0, 0, 1] * 50})
    data = pd.concat([data, data[(data["X"] == 0) & (data["Z"] > 0)]])
    more = pd.concat([data, pd.DataFrame({"Z": [None], "X": [1], "Y": [1]})])
    without, with_gap = (dn.fit("Z -> Y, X -> Y", d).query("Y=1 | do(X=1)").prior_share for d in (data, more))
    assert without == pytest.approx(8 / 9)
    assert with_gap == pytest.approx(without, abs=0.005)
    graphs = {"required": [("Z", "Y"), ("X", "Y")], "forbidden": [("Z", "X"), ("X", "Z")], "score": "k2"}
    for cases in (data, more):
        with pytest.warns(dn.DirinetWarning, match="rests on rows with no data"):
            answer = dn.arc_probabilities(cases, draws=20, seed=1, **graphs).query("Y=1 | do(X=1)")
        assert answer.prior_share == pytest.approx(without, abs=0.01)


def test_a_variable_with_one_state_seen_warns_and_declared_states_mend_it():
    data = {"arm": ["a", "b"] * 6, "event": ["no"] * 12}
    with pytest.warns(dn.DirinetWarning, match="event has only one state, 'no'"):
        posterior = dn.fit("arm -> event", data)
    with pytest.warns(dn.DirinetWarning, match="only one state.*declare"):
        assert posterior.query("event=no | arm=a").interval() == (1, 1)
    assert posterior.query("arm=a").notes == ()
    declared = dn.fit(dn.Network("arm -> event", {"event": ["no", "yes"]}), data)
    assert declared.exponents("event")["a"].tolist() == [7, 1]
    assert declared.notes == declared.query("event=no | arm=a").notes == ()


def test_only_linear_arithmetic_keeps_an_exact_forecast():
    x = dn.fit("A", {"A": list("aabb")}, seed=1).query("A=a")
    assert (x * x).mean == pytest.approx(2 / 7, abs=4 * (x * x).sd / 4000**0.5)
    for answer in (x * x, x**2, 1 / x, x**x, x / (1 - x), 1 + 3 * (x * x)):
        assert not answer.is_exact
        assert "not a forecast" in repr(answer)
    for answer in (1 - x, 3 * x / 2, -x + x * 0.5):
        assert answer.is_exact


def test_the_same_cases_twice_are_a_warning(posterior, recwarn):
    other = dn.fit(HEALTH, COMPLETE[1:])
    posterior.merge(other).update(COMPLETE[:2])
    assert not recwarn
    with pytest.warns(dn.DirinetWarning, match="counted twice"):
        assert "counted twice" in posterior.merge(posterior).notes[-1]
    with pytest.warns(dn.DirinetWarning, match="counted twice"):
        posterior.update(COMPLETE[::-1])
    three = merged([posterior._fitted, other._fitted, posterior._fitted], np.random.default_rng(1))
    assert "counted twice" in three.notes[-1]

"""Graphs learned from mixed tables with no options, where the right answer is known."""

import json

import numpy as np
import pandas as pd
import pytest

import dirinet as dn
from benchmarks import noise
from benchmarks.rates import happens, is_within
from tests.shared import shared

pytestmark = pytest.mark.filterwarnings("ignore:.*does not settle")


def patients(seed=0, n=600):
    rng = np.random.default_rng(seed)
    age = rng.integers(30, 80, n)
    bmi = rng.normal(27, 4, n)
    return pd.DataFrame({"age": age, "bmi": bmi, "ill": happens(rng, (age - 55) / 8 + (bmi - 27) / 3)})


@pytest.fixture(scope="module")
def arcs():
    return dn.arc_probabilities(patients(), draws=100, seed=0)


def test_two_numbers_cause_a_category(arcs):
    assert str(dn.learn_structure(patients()).equivalence_class) == "age -> ill, bmi -> ill"
    assert arcs.table.loc[["age", "bmi"], "ill"].min() > 0.95
    assert not arcs.unsettled
    assert dn.learn_structure(patients(), score="bdeu").distance("age -> ill, bmi -> ill") > 0


def test_glucose_bears_on_diabetes():
    learned = dn.learn_structure(shared("mixed/pima_tr2.csv"), tiers=[["age", "bmi", "glu"], ["type"]])
    assert "glu" in learned.network.parents("type")
    assert (learned.is_optimal, learned.score_is_exact) == (False, False)
    assert learned.score == pytest.approx(dn.score(learned, shared("mixed/pima_tr2.csv")))


def test_a_curve_is_a_link_but_settles_no_direction():
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    frame = pd.DataFrame({"x": x, "y": rng.normal(x**2)})
    result = dn.arc_probabilities(frame, draws=50, seed=0)
    assert result.table.loc["x", "y"] > 0.99
    assert result.unsettled == [("x", "y")]
    assert "does not settle the direction of 'x -> y'" in result.notes[-1]
    assert str(dn.learn_structure(frame).equivalence_class) == "x -- y"
    with pytest.warns(dn.DirinetWarning, match="does not settle"):
        answer = result.expect("y", do={"x": 2})
    assert abs(answer.mean - 4) < 4 * answer.sd < 1
    assert not dn.arc_probabilities(frame, tiers=["x", "y"], seed=0).unsettled


def test_a_category_takes_more_parents_than_a_table_could():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(2, size=(800, 7))).add_prefix("v")
    frame["Y"] = happens(rng, 1.3 * (frame.sum(axis=1) - 3.5))
    network = dn.learn_structure(frame, seed=0).network
    assert len(network.parents("Y")) == len(network.arcs) == 7
    assert isinstance(network.nodes["Y"], dn.Logistic)
    assert len(dn.learn_structure(frame, score="bdeu", seed=0).network.parents("Y")) < 7


@pytest.mark.parametrize("name", noise.NOISE)
def test_noise_has_no_sure_link(name):
    assert is_within(noise.false_links(noise.NOISE[name], 5), 5, 0.01)


def test_noise_has_sure_links_under_bdeu_and_where_groups_are_denied():
    assert noise.false_links(noise.clinics, 3, groups=[], ignore=["clinic"]) == 3
    assert noise.false_links(noise.heavy_tails, 5, score=dn.BGe(by="all")) >= 3


def test_groups_keep_links_within_and_between_them():
    rng = np.random.default_rng(0)
    frame = noise.clinics(rng, 30, 15)
    frame = frame.assign(A=happens(rng, frame.x), y=frame.y * np.exp(2 * frame.w))
    frame["x"] = frame.x.mask(rng.random(len(frame)) < 0.1)
    learned = dn.learn_structure(frame, groups=["clinic"])
    assert str(learned.equivalence_class) == "w -> y, A -- x, B"
    assert learned.network.groups == ("clinic",)
    assert dn.score(learned, frame) == pytest.approx(learned.score, abs=0.05)
    with pytest.raises(dn.DirinetError, match="one grouping at most, and under the default score"):
        dn.learn_structure(frame, groups=["clinic"], score="bic")
    with pytest.raises(dn.DirinetError, match="Answers over graphs take no groups"):
        dn.arc_probabilities(frame[["A", "B", "clinic"]], groups=["clinic"]).query("A=1")
    with pytest.raises(dn.DirinetError, match="'clinic' is named like a grouping"):
        dn.learn_structure(frame)


@pytest.mark.slow
def test_answers_over_graphs_are_those_of_the_fit_if_the_graph_is_sure(arcs):
    post = dn.learn_structure(patients()).fit(seed=0)
    for given in ("age=70, bmi=25", "age=35", "bmi>30"):
        ours, theirs = (source.query("ill=1", given) for source in (arcs, post))
        assert abs(ours.mean - theirs.mean) < 0.5 * theirs.sd
        assert ours.sd == pytest.approx(theirs.sd, rel=0.25)
    assert str(arcs.query("ill=1 | age=70")).startswith("P(ill=1 | age=70)")
    assert (arcs.query("ill=1 | age=70") - arcs.query("ill=1 | age=35")).interval()[0] > 0.5
    new = patients(1, 30).mask(np.eye(30, 3, dtype=bool))
    ours, theirs = (source.predict(new, "ill", interval=0.9) for source in (arcs, post))
    pd.testing.assert_frame_equal(ours, theirs, atol=0.03)
    np.testing.assert_allclose(arcs.predict(new, "bmi")["mean"], post.predict(new, "bmi")["mean"], atol=0.3)


def test_answers_and_predictions_take_numbers(arcs):
    answer = arcs.query("ill=1 | age=63, bmi=27")
    assert str(answer).startswith("P(ill=1 | age=63, bmi=27)")
    assert abs(answer.mean - 1 / (1 + np.exp(-1))) < 3 * answer.sd < 0.15
    found = arcs.predict(pd.DataFrame({"age": [63], "bmi": [27]}), "ill")
    assert found["1"][0] == pytest.approx(answer.mean, abs=1e-3)


def test_a_prediction_from_tables_is_the_query_over_graphs():
    rng = np.random.default_rng(0)
    a = rng.integers(2, size=40)
    frame = pd.DataFrame({"A": a, "B": happens(rng, 2 * a - 1), "C": happens(rng, 1.0 * a)})
    result = dn.arc_probabilities(frame, seed=0)
    answer = result.query("A=1 | B=1")
    found = result.predict(pd.DataFrame({"B": [1], "C": [None]}), "A")["1"][0]
    assert abs(found - answer.mean) < 4 * answer.sd / np.sqrt(500)


def test_a_time_limit_ends_the_sampler_and_progress_is_reported():
    tasks = set()
    with (
        dn.core.progress.listening(lambda task, *_: tasks.add(task)),
        pytest.warns(dn.DirinetWarning) as caught,
    ):
        result = dn.arc_probabilities(patients(), time_limit=1e-9, seed=0)
    assert any("time limit" in str(warning.message) for warning in caught)
    assert not result.converged
    assert "Sampling graphs, round 1" in tasks


def test_plots_have_every_variable_and_link(arcs):
    for result in (arcs, dn.learn_structure(patients())):
        (ax,) = result.plot().axes
        assert [text.get_text() for text in ax.texts] == ["age", "bmi", "ill"]
        assert len(ax.patches) == 2


def test_a_learned_graph_is_fitted_and_explored_with_its_own_data(tmp_path):
    counts = pd.DataFrame({"A": list("xxyy"), "B": list("pqpq"), "n": [30, 5, 5, 30]})
    learned = dn.learn_structure(counts, weights="n", tiers=["A", "B"])
    assert learned.fit().query("B=p | A=x").predictive == pytest.approx(31 / 37)
    learned.explore(tmp_path / "page.html", title="Two variables")
    assert "Two variables" in (tmp_path / "page.html").read_text()


def test_the_command_needs_no_flag_on_an_ordinary_table(run, tmp_path):
    frame = noise.with_gaps(patients(), np.random.default_rng(0), 0.05)
    frame.rename_axis("id").to_csv("d.csv")
    status, printed, error = run("learn", "d.csv", "--report", "out.html", "-o", "graph.toml", "--json")
    assert status == 0, error
    assert json.loads(printed)["arcs"] == [["age", "ill"], ["bmi", "ill"]]
    assert "Taken as numbers" in (tmp_path / "out.html").read_text()

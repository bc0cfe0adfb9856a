"""Graphs over tables with numbers, as users meet them."""

import json

import numpy as np
import pandas as pd
import pytest

import dirinet as dn
from tests.learning.structure.numbers_oracle import mixed_frame

NUMBERS = ["x", "y"]
TRUTH = "A -> B, A -> x, x -> y, B -> y"


@pytest.fixture
def frame():
    return mixed_frame(0, 300)


@pytest.mark.parametrize("score", ["bdeu", "bic"])
def test_a_learned_graph_goes_into_score_and_fit(frame, score):
    learned = dn.learn_structure(frame, numeric=NUMBERS, score=score)
    assert learned.distance(TRUTH) == 0
    assert dn.score(learned, frame, score=score) == pytest.approx(learned.score)
    assert any("whichever is the cause" in note for note in learned.notes)
    slopes = dn.fit(learned, frame).coefficients("y").filter(like="x", axis=0)
    assert (np.abs(slopes["mean"] - [-0.5, 0.5, 1.5]) < 4 * slopes["sd"]).all()


@pytest.mark.parametrize("score", ["auto", "bdeu", "bic", dn.BGe(by="none")])
def test_units_change_no_probability_and_every_score_alike(score):
    frame, options = mixed_frame(0, 80, 0.5), {"numeric": NUMBERS, "score": score}
    other = frame.assign(x=1e9 - 4 * frame.x, y=frame.y * 1e-12)
    first, second = (dn.arc_probabilities(data, **options).table for data in (frame, other))
    assert ((first > 0.05) & (first < 0.95)).any(axis=None)
    np.testing.assert_allclose(first, second, atol=1e-5)
    change = dn.score(TRUTH, other, **options) - dn.score(TRUTH, frame, **options)
    assert change == pytest.approx(-80 * np.log(4e-12), abs=1e-4)


def test_weights_are_repeats_and_a_value_that_was_set_says_nothing_of_its_parents():
    frame = mixed_frame(0, 60, 0.5).assign(n=np.arange(60) % 3)
    repeated = frame.loc[frame.index.repeat(frame.n)].drop(columns="n")
    weighted = dn.arc_probabilities(frame, numeric=NUMBERS, weights="n").table
    np.testing.assert_allclose(weighted, dn.arc_probabilities(repeated, numeric=NUMBERS).table, atol=1e-8)
    x, noise = np.random.default_rng(0).normal(size=(2, 200))
    is_set = np.arange(200) < 80
    trial = pd.DataFrame({"x": x, "y": np.where(is_set, 0, x) + noise, "set": np.where(is_set, "y", "")})
    learned = dn.learn_structure(trial, numeric="*", intervened="set")
    assert str(learned.equivalence_class) == "x -> y"
    assert learned.score == pytest.approx(dn.score(learned, trial, intervened="set"))


@pytest.mark.filterwarnings("ignore:.*far from normal")
@pytest.mark.parametrize(
    ("law", "n"), [("normal", 30), ("normal", 300), ("lognormal", 100), ("poisson", 100)]
)
def test_independent_noise_has_no_sure_link_at_a_number(law, n):
    links = []
    for rng in np.random.default_rng(0).spawn(4):
        noise = pd.DataFrame(getattr(rng, law)(size=(n, 3)), columns=list("xyz"))
        noise = noise.assign(**{name: rng.choice(list("pqr"), n) for name in "ABC"})
        table = dn.arc_probabilities(noise, numeric=list("xyz"), score="bge").table.to_numpy()
        links += list((table + table.T)[np.triu_indices(3, 1, 6)])
    assert max(links) < 0.95
    assert np.mean(links) < 0.15


def test_heavy_tails_get_one_variance_and_a_notice(frame):
    frame["z"] = np.random.default_rng(1).lognormal(size=len(frame))
    with pytest.warns(dn.DirinetWarning, match="column 'z' is far from normal"):
        network = dn.learn_structure(frame, numeric=[*NUMBERS, "z"], score="bge").network
    assert (network.nodes["z"], network.nodes["y"]) == (dn.Gaussian(), dn.Gaussian(by="all"))
    assert not any("z" in arc for arc in network.arcs)


@pytest.mark.parametrize("score", ["bdeu", "bic"])
def test_the_graph_is_found_when_no_case_is_complete(score):
    frame = mixed_frame(0, 400)
    learned = dn.learn_structure(
        frame.mask(np.arange(400)[:, None] % 4 == np.arange(4)), numeric=NUMBERS, score=score, seed=0
    )
    assert learned.distance(TRUTH) == 0
    assert learned.data_summary.cases == 400
    assert learned.method.startswith("structural EM")
    assert learned.score_is_exact == (score == "bic")


def test_compare_has_the_scores_under_bge(frame):
    graphs = {"truth": TRUTH, "turned": TRUTH.replace("A -> B", "B -> A"), "none": "A, B, x, y"}
    nodes = dict.fromkeys(NUMBERS, dn.Gaussian(by="all"))
    models = {name: dn.Network(graph, nodes=nodes) for name, graph in graphs.items()}
    table = dn.compare(models, frame, prior=dn.BGe(), draws=200, seed=0).table
    for name, graph in graphs.items():
        assert table.log_marginal_likelihood[name] == pytest.approx(dn.score(graph, frame, score="bge"))
    assert table.probability["truth"] == pytest.approx(0.5)
    assert set(table.prior) == {"BDeu(1) + BGe"}


def test_answers_about_categories_have_the_scores_prior(frame):
    options = {"score": dn.BGe(), "seed": 0, "draws": 100}
    arcs, plain = (
        dn.arc_probabilities(frame, numeric=NUMBERS, **options),
        dn.fit("A -> B", frame, prior=dn.BDeu(1)),
    )
    assert arcs.query("B=q | A=yes").predictive == pytest.approx(
        plain.query("B=q | A=yes").predictive, abs=1e-3
    )


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"numeric": ["x", "y", "A"]}, "'A'"),
        ({}, {"numeric": ["x", "y", "q"]}, "'q'"),
        ({"x": 3.0}, {}, "'x' does not vary"),
        ({"x": np.inf}, {}, "'x'"),
        ({"x": lambda f: 2 * f.y}, {"score": "bic"}, "exact linear function"),
        ({}, {"required": "x -> A", "score": "bdeu"}, "only the default score"),
        ({}, {"score": dn.Jeffreys()}, "needs a named score"),
        ({}, {"score": dn.BGe(iss_w=3)}, "iss_w must be above 3"),
        ({}, {"score": dn.BGe(nu={"A": 1})}, "'A' is not a numeric variable"),
        ({}, {"score": dn.BGe(scale=0)}, "scale must be above 0"),
        (
            {"x": lambda f: f.x.mask(f.index < 5)},
            {"score": "bic"},
            "Use the default score, or `learn_structure`",
        ),
    ],
)
def test_bad_input_is_refused(frame, change, options, message):
    with pytest.raises(dn.DirinetError, match=message):
        dn.arc_probabilities(frame.assign(**change), **{"numeric": NUMBERS} | options)


def test_the_commands_take_numbers(frame, run, tmp_path):
    frame.to_csv("d.csv", index=False)

    def facts(line):
        status, printed, error = run(*line.split(), "--json")
        assert status == 0, error
        return json.loads(printed)

    learned = facts("learn d.csv --numeric x,y -o graph.toml --report graph.html")
    assert facts("score graph.toml d.csv")["score"] == pytest.approx(learned["score"])
    expected = dn.score(TRUTH, frame, numeric=NUMBERS, score=dn.BGe(1, scale=1))
    line = f"score {TRUTH.replace(' ', '')} d.csv --numeric x --numeric y --score bge:iss_mu=1,scale=1"
    assert facts(line)["score"] == pytest.approx(expected)
    links = facts("arcs d.csv --states-from graph.toml --report arcs.html")["links"]
    assert {link["from"] for link in links if link["to"] == "y" and link["link"] > 0.99} == {"x", "B"}
    ranked = facts("compare x->y y->x d.csv --numeric x,y --prior bge --no-loo")["models"]
    assert ranked[0]["probability"] == pytest.approx(0.5)
    assert run("fit", "graph.toml", "d.csv")[0] == 0
    assert "The probability of a link either way" in (tmp_path / "arcs.html").read_text()

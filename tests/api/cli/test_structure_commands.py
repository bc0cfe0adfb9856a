import json
import shlex
from pathlib import Path

import pandas as pd
import pytest

import dirinet as dn
from dirinet.cli.main import main

COUNTS = "A,B,C,n\n0,0,0,40\n0,0,1,5\n0,1,0,2\n0,1,1,8\n1,0,0,9\n1,0,1,1\n1,1,0,6\n1,1,1,45\n"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("d.csv").write_text(COUNTS)

    def run(line, status=0):
        with pytest.raises(SystemExit) as stop:
            main([*shlex.split(line), "--weights", "n"])
        printed = capsys.readouterr()
        assert stop.value.code == status, printed.err
        return printed.err if status else json.loads(printed.out) if "--json" in line else printed.out

    return run


def test_learn_writes_a_model_that_fit_and_score_take(run):
    learned = run("learn d.csv --tier A --tier B,C --ess 2 -o graph.toml --report graph.html --json")
    assert learned["equivalence_class"]["directed"] == [["A", "B"], ["B", "C"]]
    assert learned["is_optimal"]
    assert run("score graph.toml d.csv --score bdeu:2 --json")["score"] == pytest.approx(learned["score"])
    assert f"{learned['score']:.4f}" in run("fit graph.toml d.csv --prior bdeu:2")
    assert "<svg" in Path("graph.html").read_text()


def test_learn_prints_the_class_and_how_to_read_it(run):
    printed = run("learn d.csv --ignore C --graph-prior 'A -> B=0.9'")
    assert all(text in printed for text in ("columns not used: 'C'", "cannot tell", "class:\nA -> B"))


def test_score_says_which_bic_it_is(run):
    assert "LL − p/2 · log N; exact" in run("score 'A -> B' d.csv --score bic")


def test_arcs_writes_the_table_and_answers_questions(run):
    result = run("arcs d.csv --query 'C=1 | A=1' -o arcs.csv --seed 0 --json")
    expected = dn.arc_probabilities("d.csv", weights="n", seed=0)
    pd.testing.assert_frame_equal(pd.read_csv("arcs.csv", index_col=0), expected.table, check_names=False)
    assert result["answers"][0]["mean"] == expected.query("C=1 | A=1").mean
    assert "Exact: summed over all allowed graphs" in run("arcs d.csv")


def test_arcs_predicts(run):
    expected = dn.arc_probabilities("d.csv", weights="n", seed=0).predict("d.csv", "C", interval=0.95)
    pd.testing.assert_frame_equal(
        pd.DataFrame(run("arcs d.csv --predict d.csv --target C --seed 0 --json")), expected
    )
    assert "together" in run("arcs d.csv --target C", status=2)


def test_arcs_exits_with_one_if_the_chains_disagree(run):
    assert "did not converge" in run("arcs d.csv --method mcmc --draws 20 --effort 1e-9 --seed 0", status=1)


def test_compare_ranks_models(run):
    result = run("compare 'A, B, C' 'A -> B -> C' d.csv --prior bdeu:1 --json")
    assert result["best"] == "A -> B -> C"
    assert result["models"][0]["log_marginal_likelihood"] == pytest.approx(
        dn.score("A -> B -> C", "d.csv", weights="n", score="bdeu")
    )
    assert "leave-one-out" in run("compare 'A, B, C' 'A -> B -> C' d.csv --model-prior 3,1")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("learn d.csv --require 'A -> B' --forbid '* -> B'", "is required, but it is forbidden too"),
        ("learn d.csv -o graph.bif", "write it to a .toml or .dot file"),
        ("learn d.csv --report d.csv", "also uses it"),
        ("learn d.csv --graph-prior dense", "Unknown graph_prior 'dense'"),
        ("arcs d.csv --query Z=1", "'Z' is not a variable"),
        ("compare A d.csv", "at least two models"),
        ("compare A,B 'A -> B' d.csv --hidden Z=2", "in none of the models"),
    ],
)
def test_bad_input_is_one_message(run, line, message):
    assert message in run(line, status=2)

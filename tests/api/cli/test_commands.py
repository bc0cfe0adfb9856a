import io
import json
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import dirinet as dn
from tests.examples import COMPLETE, SWEETS, WITH_GAPS, bags

MODEL = "H -> S, H -> E"


@pytest.fixture(autouse=True)
def _files(run):
    COMPLETE.to_csv("complete.csv", index=False)
    WITH_GAPS.to_csv("gaps.csv", index=False)
    pd.DataFrame(SWEETS).to_csv("sweets.csv", index=False)
    dn.write_network(bags(0.6, 0.6, 0.4), "bags.toml")
    dn.fit(MODEL, "gaps.csv", seed=1).save("p.nc")


def as_json(result):
    assert result[0] == 0, result[2]
    return json.loads(result[1])


def test_fit_shows_the_data_the_plan_and_the_tables(run):
    status, out, err = run("fit", MODEL, "gaps.csv", "-o", "new.nc")
    assert (status, err) == (0, "Saved the posterior to new.nc.\n")
    for part in [
        "5 cases; 3 gaps in 2 columns",
        "Plan: mixture",
        "missing at random",
        "95% and equal-tailed",
        "0.5867",
    ]:
        assert part in out
    assert dn.load("new.nc").table("H")["mean"]["T"] == pytest.approx(0.586734694)


@pytest.mark.parametrize(
    ("prior", "mean"),
    [("uniform", 3 / 7), ("Jeffreys", 2.5 / 6), ("bdeu:10", 7 / 15), ("dirichlet:3", 5 / 11)],
)
def test_priors(run, prior, mean):
    result = as_json(run("fit", MODEL, "complete.csv", "--prior", prior, "--table", "H", "--json"))
    assert [cell["mean"] for cell in result["tables"]["H"]] == pytest.approx([1 - mean, mean])


def test_an_expert_s_file_as_the_prior(run):
    dn.write_network(dn.Network("H", {"H": ["T", "F"]}, tables={"H": [0.9, 0.1]}), "h.bif")
    for arguments in (
        ["h.bif", "complete.csv", "--prior", "expert:10"],
        ["H", "complete.csv", "--prior", "bde:10:h.bif"],
    ):
        assert as_json(run("fit", *arguments, "--json"))["tables"]["H"][0]["mean"] == pytest.approx(11 / 15)
    assert "--prior expert:10" in run("fit", "h.bif", "complete.csv")[2]


def test_query(run):
    answer = as_json(run("query", "p.nc", "H=T | S=F, E=T", "--json", "--prob", 0.8))
    assert answer["predictive"] == pytest.approx(0.794464377)
    assert (answer["lower"], answer["upper"]) == dn.load("p.nc").query("H=T | S=F, E=T").interval(0.8)
    ratio = as_json(run("query", "p.nc", "E=T | do(H=T)", "--over", "E=T | do(H=F)", "--json"))
    assert ratio["predictive"] == pytest.approx(0.743303571 / 0.3125)
    assert "predictive 0.4308 (exact)" in run("query", "p.nc", "E=T | do(H=T)", "--minus", "E=T | do(H=F)")[1]


def test_update_and_merge(run):
    assert "p.nc is unchanged" in run("update", "p.nc", "complete.csv")[2]
    run("fit", MODEL, "complete.csv", "-o", "q.nc")
    merged = as_json(run("merge", "p.nc", "q.nc", "--json"))
    updated = as_json(run("update", "p.nc", "complete.csv", "-o", "p.nc", "--json"))
    assert merged["tables"] == updated["tables"]
    assert "10 cases" in repr(dn.load("p.nc"))


def test_estimate_exits_with_1_at_its_iteration_limit(run):
    arguments = ["estimate", "bags.toml", "sweets.csv", "--weights", "Freq", "--start", "bags.toml"]
    status, out, err = run(
        *arguments, "--no-accelerate", "--max-iter", 1, "-o", "step.bif", "--plot", "em.png"
    )
    assert (status, "-2021.0262" in out, "has not converged" in err) == (1, True, True)
    assert dn.read_network("step.bif").tables["Bag"][0] == pytest.approx(0.612431, abs=1e-6)
    assert Path("em.png").read_bytes().startswith(b"\x89PNG")
    structure = "B -> Flavour, B -> Wrapper, B -> Hole"
    result = as_json(
        run(
            "estimate", structure, "sweets.csv", "--weights", "Freq", "--hidden", "B=2", "--seed", 1, "--json"
        )
    )
    assert result["log_likelihood"] == pytest.approx(-1979.360127)


def test_predict_and_impute(run):
    predicted = pd.read_csv(io.StringIO(run("predict", "p.nc", "gaps.csv", "H", "--interval", 0.9)[1]))
    assert list(predicted)[2:6] == ["E", "P(H=F)", "P(H=T)", "P(H=F) lower"]
    assert predicted["P(H=T)"][0] == pytest.approx(0.794464377)
    assert run("impute", "p.nc", "gaps.csv", "-n", 3, "-o", "full.csv", "--seed", 1)[0] == 0
    full = pd.read_csv("full.csv")
    assert (full["imputation"].tolist(), full.notna().all(axis=None)) == ([1] * 5 + [2] * 5 + [3] * 5, True)
    assert as_json(run("impute", "p.nc", "gaps.csv", "--probabilities", "--json"))[2]["case"] == 3


def test_simulate(run):
    cases = as_json(run("simulate", "bags.toml", "-n", 20, "--do", "Hole=no", "--seed", 1, "--json"))
    assert ({case["Hole"] for case in cases}, list(cases[0]), len(cases)) == (
        {"no"},
        ["Flavour", "Wrapper", "Hole"],
        20,
    )
    assert run("simulate", "p.nc", "--seed", 1) == run("simulate", "p.nc", "--seed", 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit", MODEL, "nowhere.csv"], "nowhere.csv"),
        (["fit", "nowhere.bif", "gaps.csv"], "nowhere.bif"),
        (["fit", "H -> X", "gaps.csv"], "'X'"),
        (["fit", MODEL, "gaps.csv", "--prior", "bdue:1"], "Did you mean 'bde"),
        (["fit", MODEL, "gaps.csv", "--prior", "bdeu:ten"], "needs a number"),
        (["fit", MODEL, "gaps.csv", "--prior", "expert:10"], "needs a model that has tables"),
        (["fit", MODEL, "gaps.csv", "-o", "no/folder.nc"], "folder does not exist"),
        (["fit", MODEL, "gaps.csv", "-o", "gaps.csv"], "also uses it"),
        (["fit", MODEL, "gaps.csv", "--limit", "table_cells=3"], "past the limit of 3"),
        (["fit", MODEL, "gaps.csv", "--prob", "95"], "between 0 and 1"),
        (
            [
                "fit",
                "bags.toml",
                "sweets.csv",
                "--weights",
                "Freq",
                "--method",
                "exact",
                "--prior",
                "uniform",
            ],
            "more terms",
        ),
        (["estimate", MODEL, "gaps.csv", "-o", "n.txt"], "dirinet writes .bif"),
        (["query", "gaps.csv", "H=T"], "not a posterior saved by dirinet"),
        (["query", "p.nc", "H=T | S"], "Cannot read 'S'"),
        (["merge", "p.nc", "p.nc"], "twice"),
        (["simulate", MODEL], "no tables"),
    ],
)
def test_bad_input_is_one_message_and_status_2(run, arguments, message):
    status, out, err = run(*arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert err.startswith("error: ")
    assert message in err


def test_a_label_cannot_steer_the_terminal(run):
    Path("odd.csv").write_text("A\n" + "[bold]x\n" * 30 + "\x1b[2Jy\n")
    status, _, err = run("fit", "A", "odd.csv")
    assert (status, "\\x1b[2Jy" in err, "\x1b" in err) == (2, True, False)
    assert "[bold]x" in run("fit", "A", "odd.csv", "--missing", "\x1b[2Jy")[1]


def test_help_lists_every_command_and_each_takes_json(run):
    listed = re.findall(r"^  (\w+)", run("--help")[1].partition("Commands:")[2], re.MULTILINE)
    assert set(listed) >= {
        "demo",
        "fit",
        "query",
        "check",
        "estimate",
        "update",
        "predict",
        "impute",
        "simulate",
        "convert",
    }
    assert "..." not in run("--help")[1].partition("Commands:")[2]
    assert set(listed) >= {"classes", "hmm", "learn", "compare", "calibrate", "init"}
    assert all("--json" in run(name, "--help")[1] for name in listed)


def test_the_installed_script_stops_quietly_at_a_closed_pipe():
    script = Path(sys.executable).with_name("dirinet")
    done = subprocess.run(
        f"'{script}' simulate bags.toml -n 200000 | head -1", shell=True, capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("Flavour,Wrapper,Hole\n", "")


def test_an_update_that_fails_leaves_the_posterior_as_it_was(run):
    before = Path("p.nc").read_bytes()
    status, _, err = run("update", "p.nc", "complete.csv", "-o", "p.nc", "--table", "nothing")
    assert (status, Path("p.nc").read_bytes()) == (2, before)
    assert "'nothing' is not a variable" in err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--do", "Bag=1", "--do", "Bag=2"], "'Bag' is named twice"),
        (["--do", "Bag=1 | Bag=2"], "sets a variable to one state"),
        (["--limit", "table_cells=99", "--limit", "table_cells=999"], "gives 'table_cells' two values"),
    ],
)
def test_no_flag_is_dropped_in_silence(run, flags, message):
    status, _, err = run("simulate", "bags.toml", *flags)
    assert status == 2
    assert message in err


def test_query_takes_questions_as_they_are_printed(run):
    first, second = "S=T | H=T", "S=T | do(H=F)"
    for sign, flag in [("/", "--over"), ("-", "--minus")]:
        whole = as_json(run("query", "p.nc", f"P({first}) {sign} P({second})", "--json"))
        assert whole == as_json(run("query", "p.nc", first, flag, second, "--json"))
    post = dn.load("p.nc")
    assert post.query(f"P({second})").mean == post.query(second).mean
    with pytest.raises(dn.DirinetError, match="is two questions"):
        post.query(f"P({first}) / P({second})")


def test_hidden_needs_no_number_where_the_model_has_the_states(run):
    dn.write_network(dn.fit(MODEL, "complete.csv").mean_network(), "expert.net")
    COMPLETE.drop(columns="H").to_csv("part.csv", index=False)
    assert "`--hidden NAME`" in run("fit", "expert.net", "part.csv")[2]
    bare, sized = (
        as_json(run("fit", "expert.net", "part.csv", "--hidden", text, "--seed", 1, "--json"))
        for text in ("H", "H=2")
    )
    assert bare["tables"] == sized["tables"]
    assert "Give their number: --hidden H=2" in run("fit", MODEL, "part.csv", "--hidden", "H")[2]
    assert "dirinet fit NETWORK DATA" in run("update", "expert.net", "part.csv", "-o", "new.nc")[2]


@pytest.mark.parametrize("output", ["x" * 300, "~no-such-user/p.nc", "~/complete.csv"])
def test_awkward_outputs_are_refused(run, monkeypatch, output):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    status, _, err = run("fit", MODEL, "~/complete.csv", "-o", output)
    assert status == 2
    assert "Cannot write" in err


def test_fit_shows_a_regression_and_its_covariates_only_by_name(run):
    Path("xy.csv").write_text("x,y\n0.5,1.5\n1.5,2.25\n2.5,3.75\n3.5,4.5\n")
    out = run("fit", "x -> y", "xy.csv")[1]
    assert "Plan: gaussian for 'x', 'y'. The posterior is exact." in out
    assert ("y (gaussian" in out, "x (gaussian" in out) == (True, False)
    assert "x (gaussian" in run("fit", "x -> y", "xy.csv", "--table", "x")[1]

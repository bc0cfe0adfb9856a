"""The commands about one case, on a network file and on a posterior."""

import json
import shlex
from pathlib import Path

import pandas as pd
import pytest

import dirinet as dn

ASIA = dn.example("asia")


@pytest.fixture
def run(run):
    dn.write_network(ASIA, "asia.bif")
    dn.write_network(ASIA.replace(tables=None), "bare.toml")
    dn.fit(ASIA, ASIA.simulate(500, seed=1), prior=dn.Expert(ASIA, 5), draws=100, seed=1).save("p.nc")
    return lambda line: run(*shlex.split(line))


def printed(result):
    status, out, err = result
    assert status == 0, err
    return out


def as_json(result):
    return json.loads(printed(result))


@pytest.mark.parametrize("file", ["asia.bif", "p.nc"])
def test_commands_give_what_python_gives(run, file):
    model = dn.load(file) if file == "p.nc" else ASIA
    flags = "--given dysp=yes --given 'xray={yes: 0.8, no: 0.3}' --do smoke=no --prob 0.8"
    arguments = {
        "given": {"dysp": "yes", "xray": {"yes": 0.8, "no": 0.3}},
        "do": {"smoke": "no"},
        "prob": 0.8,
    }
    frame, result = model.beliefs(**arguments), as_json(run(f"beliefs {file} {flags} --json -o b.csv"))
    assert result["rows"] == frame.reset_index().to_dict("records")
    assert result["findings_probability"] == frame.attrs["findings_probability"]
    assert pd.read_csv("b.csv", index_col=[0, 1]).to_numpy() == pytest.approx(frame.to_numpy())
    text = printed(run(f"beliefs {file} lung {flags}"))
    assert f"{frame.iloc[6, 0]:.4f}" in text
    assert text == printed(
        run(f"query {file} 'lung | dysp=yes, xray={{yes: .8, no: .3}}, do(smoke=no)' --prob 0.8")
    )

    frame = model.information("lung", **arguments)
    assert as_json(run(f"information {file} lung {flags} --json"))["rows"] == frame.reset_index().to_dict(
        "records"
    )
    assert "bronc" not in printed(run(f"information {file} lung --among xray --among dysp"))

    found = model.most_probable(**arguments, over=["lung", "bronc"], n=2)
    listed = as_json(run(f"mpe {file} lung bronc -n 2 {flags} --json"))["explanations"]
    assert [(e["states"], e["probability"], e["lower"]) for e in listed] == [
        (e.states, e.probability, e.lower) for e in found
    ]
    assert "No better explanation exists." in printed(run(f"mpe {file} {flags}"))

    assert as_json(run(f"explore {file} -o e.html {flags} --target lung --json"))["draws"] == (
        400 if file == "p.nc" else 0
    )
    assert Path("e.html").read_text("utf-8") == model.explore(**arguments, target="lung", title=file).html


def test_a_network_file_answers_a_query(run):
    assert printed(run("query asia.bif 'lung=yes | smoke=yes'")) == "P(lung=yes | smoke=yes) = 0.1000\n"
    ratio = as_json(run("query asia.bif 'lung=yes | do(smoke=yes)' --over 'lung=yes | do(smoke=no)' --json"))
    assert ratio == {
        "question": "P(lung=yes | do(smoke=yes)) / P(lung=yes | do(smoke=no))",
        "value": pytest.approx(10),
        "is_exact": True,
        "notes": [],
    }
    text = printed(run("query asia.bif 'P(smoke=yes) - P(asia=yes)' --over smoke=no"))
    assert text == "(P(smoke=yes) - P(asia=yes)) / P(smoke=no) = 0.9800\n"


@pytest.mark.parametrize(
    "asked",
    [
        "query asia.bif dysp=yes --over smoke=no",
        "expect asia.bif 'dysp=yes: 1'",
        "expect asia.bif 'dysp=yes: 1' --choose asia",
    ],
)
def test_json_says_that_a_value_was_simulated(run, asked):
    found = as_json(run(f"{asked} --limit step_cells=2 --json"))
    assert not found["is_exact"]
    assert "Monte Carlo" in found["notes"][0]


def test_values_add_and_options_compare(run):
    values = "'lung=yes: -100' 'smoke=no, bronc={yes, no}: -5'"
    assert as_json(run(f"expect asia.bif {values} --json"))["value"] == pytest.approx(-5.5 - 2.5)
    rows = as_json(run(f"expect asia.bif {values} --choose smoke --json"))["rows"]
    assert [(row["option"], round(row["value"], 9)) for row in rows] == [
        ("do(smoke=no)", -6),
        ("do(smoke=yes)", -10),
    ]
    post = dn.load("p.nc")
    no, yes = (post.expect("lung", do={"smoke": s}, values=[-100, 0]) for s in ("no", "yes"))
    rows = as_json(run(f"expect p.nc {values} --choose smoke --json"))["rows"]
    assert {row["option"]: row["chance_best"] for row in rows}["do(smoke=no)"] == (
        (no - 5 - yes).draws > 0
    ).mean()
    assert f"predictive {no.predictive - 5:.4f} (exact)" in printed(
        run(f"expect p.nc {values} --do smoke=no")
    )
    assert "chance_best" in printed(run(f"expect p.nc {values} --choose smoke --choose asia"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("beliefs bare.toml", "'bare.toml' has no tables"),
        ("beliefs absent.bif", "Cannot read"),
        ("beliefs asia.bif xray=yes", "Findings go after --given"),
        ("beliefs p.nc --given 'asia=no, tub=yes, either=no'", "The conflict lies in tub=yes, either=no."),
        ("beliefs p.nc --do 'xray={yes: 1, no: 2}'", "likelihood finding"),
        ("information asia.bif 'lung | xray=yes'", "Findings go after --given"),
        ("query asia.bif lung=yes --explain", "need a posterior"),
        ("query p.nc lung --over lung=yes", "names no state"),
        ("query asia.bif lung=yes --over 'either=no | lung=yes'", "which is 0"),
        ("expect p.nc lung=yes", "an event and a number"),
        ("expect p.nc 'lung=yes | xray=yes: 1'", "They go after --given"),
        ("expect p.nc 'lung=yes: 1' --choose smoke --given smoke=no", "can have no finding"),
        ("explore p.nc -o absent/e.html", "folder does not exist"),
        ("explore p.nc -o e.html --draws 3", "at least 40"),
    ],
)
def test_bad_input_gets_one_message(run, line, message):
    status, out, err = run(line)
    assert (status, out) == (2, "")
    assert message in err

import html
import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import dirinet as dn
from dirinet.core.errors import Note
from dirinet.learning.exact import solution_of
from dirinet.reports.page import Grid
from dirinet.reports.posterior import diagnostics_section, table_sections, tables
from tests.examples import COMPLETE, FINITE, HEALTH, THREE_ITEMS, WITH_GAPS, rows

pytestmark = pytest.mark.filterwarnings("ignore::dirinet.DirinetWarning", "error::RuntimeWarning")


@pytest.fixture
def report(tmp_path):
    """The visible text of a posterior's report."""

    def report(posterior, **options):
        posterior.report(tmp_path / "r.html", **options)
        body = (tmp_path / "r.html").read_text(encoding="utf-8").split("<main>")[1].split("</main>")[0]
        return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())

    return report


def test_sections_come_in_order_and_a_second_page_is_the_same(report, tmp_path):
    posterior = dn.fit(HEALTH, COMPLETE, seed=1)
    text = report(posterior, questions={"Healthy?": "H=T"})
    first = (tmp_path / "r.html").read_bytes()
    assert re.findall(r"<h2>(.*?)</h2>", first.decode()) == [
        *("Answer", "Data", "Graph", "Explorer", "Tables", "Priors", "Prior sensitivity"),
        *("Sources of uncertainty", "Model fit", "Diagnostics"),
    ]
    assert re.match(r"Answer Healthy\? The chance that H is “T” is 4\d\.\d% overall \(95% interval 1", text)
    assert "The forecast for the next case is 42.9%." in text
    assert "T 0.4286 0.1181 0.7772 2" in text  # Beta(3, 4)
    report(posterior, questions={"Healthy?": "H=T"})
    assert (tmp_path / "r.html").read_bytes() == first


@pytest.mark.parametrize(
    ("model", "data", "prior", "question", "expected"),
    [
        (HEALTH, WITH_GAPS, None, "S=T", ["missing at random", "closed form: mixture", "3, in 2 columns"]),
        (HEALTH, WITH_GAPS, FINITE, "H=T | S=T", ["candidates", "fixed by the prior"]),
        (HEALTH, COMPLETE[:0], None, "S=T", ["prior only", "no observed cases", "The prior decides"]),
        (HEALTH, COMPLETE, dn.Hierarchical(), "S=T", ["strength of S", "Highest R-hat"]),
        (THREE_ITEMS, rows("000 " * 8 + "111 111", "ABC"), None, "Z=1", ["dashed outline", "Z is known"]),
    ],
    ids=["gaps", "finite", "no cases", "hierarchical", "hidden"],
)
def test_every_kind_of_posterior(report, model, data, prior, question, expected):
    text = report(dn.fit(model, data, prior=prior, seed=1), questions=question)
    assert [words for words in expected if words not in text] == []
    assert not re.search(r"\bnan\b", text)


def test_awkward_names_and_a_hundred_variables(report):
    names = [
        "draw",
        "chain",
        "mean",
        "M. Work",
        "a/b",
        "<b>",
        "cases",
        r"$\x$",
        *(f"V{i}" for i in range(92)),
    ]
    data = pd.DataFrame(np.random.default_rng(1).integers(2, size=(60, 100)), columns=names)
    posterior = dn.fit([names], data, seed=1)
    text = report(posterior, questions=posterior.query({"<b>": 1}, {"mean": 0}))
    assert all(f"{child} given {parent}" in text for parent, child in posterior.model.arcs)
    assert "P(<b>=1 | mean=0)" in text


def test_tables_hold_the_posteriors_figures_and_say_what_they_leave_out(monkeypatch):
    posterior = dn.fit("H -> E, S -> E", WITH_GAPS, prior=dn.Uniform(), seed=1)
    (grid,) = table_sections(posterior._solution)[0].parts[1].parts
    shown, whole = (
        pd.DataFrame(grid.rows, columns=grid.columns).set_index(["H", "S", "E"]),
        posterior.table("E"),
    )
    columns = ["mean", "lower", "upper"]
    assert shown[columns].values == pytest.approx(whole.loc[shown.index, columns].values)
    assert shown["cases"].values == pytest.approx(whole.loc[shown.index, "count"].values, abs=0.05)
    monkeypatch.setattr(tables, "MOST_LINES", 8)
    notice, grid = table_sections(posterior._solution)[0].parts[1].parts
    assert "Only the 2 of 4 rows that have the most cases" in notice
    assert {line[:2] for line in grid.rows} == set(whole["count"].groupby(["H", "S"]).sum().nlargest(2).index)


def test_diagnostics_put_a_stuck_cell_first_with_arvizs_figures():
    import arviz as az

    solution = dn.fit(HEALTH, WITH_GAPS, method="gibbs", draws=300, seed=1)._solution
    log_theta, diverging = solution.sampled.log_theta.copy(), np.zeros((4, 300), bool)
    log_theta[4, 0] -= 3
    diverging[1, :7] = True
    block = replace(solution.sampled, log_theta=log_theta, converged=False, stats={"diverging": diverging})
    parts = diagnostics_section(solution_of(solution.problem, [block], 1, 4, 300)).parts
    assert parts[0] == Note(
        "The chains have not converged: do not rely on the figures that come from draws.", "bad"
    )
    assert parts[-1].is_open
    parts = parts[-1].parts
    assert [part.values["Divergences"] for part in parts if hasattr(part, "values")] == [7]
    assert isinstance(worst := parts[-1], Grid)
    draws = az.from_dict({"posterior": {"x": np.exp(log_theta[4])}})
    assert worst.rows[0][:3] == (
        "S=T | H=F",
        pytest.approx(float(az.rhat(draws)["x"])),
        pytest.approx(float(az.ess(draws)["x"])),
    )
    assert worst.marks[0] == "warning"


@pytest.mark.parametrize("draws", [1, 20])
def test_chains_too_short_are_flagged_at_the_top(report, draws):
    text = report(dn.fit(HEALTH, WITH_GAPS, method="gibbs", draws=draws, chains=1, seed=1), check_fit=False)
    assert "The chains have not converged" in text.partition("Data Check")[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"questions": ["H=maybe"]}, "'maybe' is not a state of 'H'"),
        ({"questions": [{"H": "T"}]}, "A question is an answer from `query`, or text"),
        ({"questions": dn.fit(HEALTH, COMPLETE).query("H=T")}, "answer of another posterior"),
        ({"question": "H=T"}, "'question' is unknown"),
        ({"data": COMPLETE, "check_fit": False}, "`data` is for checking the fit"),
    ],
)
def test_bad_input_leaves_an_earlier_report_alone(tmp_path, options, message):
    (tmp_path / "r.html").write_text("earlier")
    with pytest.raises(dn.DirinetError, match=message):
        dn.fit(HEALTH, COMPLETE).report(tmp_path / "r.html", **options)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_the_report_command(run, tmp_path):
    COMPLETE.to_csv("cases.csv", index=False)
    dn.fit(HEALTH, "cases.csv", seed=1).save("p.nc")
    assert run("report", "p.nc")[:2] == (0, "Wrote the report to p.html.\n")
    assert "The fit was not checked" in (tmp_path / "p.html").read_text(encoding="utf-8")
    ratio, gap = "P(S=T | H=T) / P(S=T | do(H=F))", "P(H=T) - P(H=F)"
    out = run("report", "p.nc", "-o", "r.html", "-q", ratio, "-q", gap, "--data", "cases.csv", "--json")[1]
    assert [a["predictive"] for a in json.loads(out)["answers"]] == pytest.approx([(1 / 4) / (2 / 5), -1 / 7])
    assert "the 5 fitted cases" in (tmp_path / "r.html").read_text(encoding="utf-8")
    status, _, error = run("report", "p.nc", "-o", "p.nc")
    assert (status, "also uses it" in error) == (2, True)


def test_every_prior_is_stated_in_numbers(report):
    overrides = {"H": dn.Candidates([[0.75, 0.25], [0.9, 0.1]], [3, 1]), "E | H=T, S=F": dn.Fixed([0.8, 0.2])}
    model = dn.Network("H -> S, H -> E, S -> E", HEALTH.declared_states)
    prior = dn.Prior(dn.BDeu(1), overrides | {"S": dn.Hierarchical(3, 0.5)})
    text = report(dn.fit(model, COMPLETE, prior=prior, method="gibbs", draws=50, seed=1), check_fit=False)
    for line in (
        "H T, F (0.75, 0.25) with probability 0.75, or (0.9, 0.1) with probability 0.25",
        "S T, F all 2 Dirichlet(s·μ), sharing μ ~ Dirichlet(1, 1) and log s ~ Normal(mean log 3, sd 0.5)",
        "E T, F H=T, S=F fixed at (0.8, 0.2) E T, F the other 3 Dirichlet(0.125, 0.125)",
    ):
        assert line in text

"""The explorer of models with numbers and regressions, where the page simulates. It is held to Python."""

import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import special

import dirinet as dn
from dirinet.core.nodes.kinds import KINDS
from dirinet.engine.findings import Findings
from dirinet.questions.diagnosis.explorer import exploration
from tests.api import test_levels
from tests.core.nodes.toys import CLogLog, CLogLogDistribution, Waiting, combined
from tests.decision_oracle import wildcatter
from tests.reports.browsing import FIGURES, chips, explored, firefox, row
from tests.shared import shared

pytestmark = pytest.mark.filterwarnings("ignore::dirinet.DirinetWarning")
NO_YES = ["no", "yes"]


class Probit(CLogLog):
    """Its parents add on a scale that the page does not have."""

    tag = "probit"

    def bind(self, name, axes):
        return ProbitDistribution(self, name, axes, self.terms)


class ProbitDistribution(CLogLogDistribution):
    def log_probabilities(self, parameters, columns):
        return special.log_ndtr(np.multiply.outer([-1, 1], combined(columns, parameters)))


@pytest.fixture(autouse=True)
def toys(monkeypatch):
    for kind in (CLogLog, Waiting, Probit):
        monkeypatch.setitem(KINDS, kind.tag, kind)


def every_kind():
    families = {
        "g": ([], None, [0.4, 0.6]),
        "h": ([], None, [0.5, 0.3, 0.2]),
        "x": (["g"], dn.Gaussian(by="g"), [10, 2, 13, 1]),
        "n": (["h"], dn.Poisson(), [0.3, 4, 12]),
        "wait": (["x", "g"], Waiting(), [-1, 0.2, 0.5]),
        "y": (["x", "n"], dn.Logistic(terms=["x^2", "x:n"]), [2, -0.6, 0.4, 0.03, -0.02]),
        "grade": (["x", "wait"], dn.Ordinal(), [0.5, -0.1, 4, 6]),
        "c": (["x", "h"], CLogLog(), [-4, 0.3, 0.5, -0.5]),
    }
    return dn.Network(
        {name: parents for name, (parents, _, _) in families.items()},
        dict.fromkeys("gyc", NO_YES) | {"h": 3, "grade": 3},
        nodes={name: node for name, (_, node, _) in families.items() if node},
        tables={name: values for name, (_, _, values) in families.items()},
        covariates=[],
    )


def shown(page, name):
    return np.array(page.get_by_role("group", name=name, exact=True).locator(".row").evaluate_all(FIGURES))


def summary(page, name):
    return page.get_by_role("group", name=name, exact=True).locator(".summary").evaluate("p => p.figures")


def enter(page, name, text):
    page.get_by_label(f"A value or a range of {name}", exact=True).fill(text)
    page.keyboard.press("Enter")


def assert_agrees(page, network, findings):
    """The page and Python both simulate, each with a standard error of up to about 0.002 sd."""
    frame = network.beliefs(findings)["probability"]
    for name in network.variables:
        if name in network.numeric:
            figures = summary(page, name)
            assert [figures["mean"], figures["sd"]] == pytest.approx(
                list(frame[name]), abs=0.03 * frame[name, "sd"] + 1e-6
            )
        else:
            assert shown(page, name)[:, 0] == pytest.approx(frame[name].to_numpy(), abs=0.006)


def test_every_kind_of_node_takes_values_and_ranges(browser, tmp_path):
    network = every_kind()
    network.explore(tmp_path / "e.html", given="n>2, y=yes")
    with explored(browser, tmp_path / "e.html") as page:
        assert chips(page) == ["y = yes", "n ≥ 3"]
        assert_agrees(page, network, "n>2, y=yes")
        assert "standard error of up to" in page.inner_text("#about")
        with pytest.raises(AssertionError):
            assert_agrees(page, network, "n>3, y=yes")
        page.click("#clear")
        enter(page, "wait", "2.5")
        enter(page, "x", "9 to 12.5")
        assert_agrees(page, network, "wait=2.5, 9<=x<=12.5")
        assert page.inner_text("#chance") == ""
        page.click("#clear")
        row(page, "n", 0).click()
        assert chips(page) == ["n ≤ 0"]
        chance = float(page.inner_text("#chance").removeprefix("P(findings) = "))
        assert chance == pytest.approx(network.probability("n<=0"), abs=0.003)
        page.click("#intervene")
        for refused in ("9 to 12", "ten", ""):
            enter(page, "x", refused)
            assert chips(page) == ["n ≤ 0"]
        enter(page, "x", "11")
        page.reload()
        page.wait_for_selector(".card")
        assert_agrees(page, network, "n<=0, do(x=11)")
        short = network.probability("wait<0.2 | do(x=11)")
        assert shown(page, "wait")[0, 0] == pytest.approx(short, abs=0.003)
        enter(page, "x", "40")
        assert "x lies beyond the curve that this page holds" in page.inner_text("#rough")


def regression(node, n_parents, values):
    parents = [f"p{i}" for i in range(n_parents)]
    return dn.Network(
        {"y": parents},
        dict.fromkeys([*parents, "y"], NO_YES),
        nodes={"y": node},
        tables=dict.fromkeys(parents, (0.8, 0.2)) | {"y": values},
    )


def test_a_family_too_large_for_a_table(browser, tmp_path):
    strengths = np.linspace(0.01, 0.3, 41)
    regression(dn.NoisyOR(), 40, strengths).explore(tmp_path / "e.html", given="p39=yes")
    with explored(browser, tmp_path / "e.html") as page:
        absent = (1 - strengths[0]) * np.prod(1 - 0.2 * strengths[1:-1]) * (1 - strengths[-1])
        assert shown(page, "y")[0, 0] == pytest.approx(absent, abs=0.001)


def test_a_law_that_is_not_exact_says_so_or_is_refused():
    network = every_kind()
    found = exploration(network._draws, Findings.of(network), None, None)
    assert max(part.law.error for part in found.parts if part.law) < 1e-9
    assert not found.notes
    mild = regression(Probit(), 22, [-0.5, *[0.1, -0.1] * 11])
    assert "This page approximates how &#39;y&#39; depends on its parents" in mild.explore().html
    with pytest.raises(dn.LimitError, match="parents of 'y' interact in too many ways"):
        regression(Probit(), 22, [-4, *[2, -1] * 11]).explore()


def predicted():
    """Each response of the predictor, with large effects of groups."""
    grouped = {"groups": ["clinic"]}
    curved = {"terms": ["s(x)"], "knots": {"x": [-1, 0, 1]}}
    families = {
        "x": ([], dn.Gaussian(), [0, 1]),
        "time": ([], dn.LogNormal(), [0, 1.5]),
        "fits": (["x"], dn.NegativeBinomial(**grouped), [1, 0.3, 4, 0.8]),
        "claims": (["x", "time"], dn.Poisson(exposure="time"), [0.5, -0.4]),
        "cost": (["x", "time"], dn.LogNormal(terms=["log(time)"]), [1, 0.2, 0.3, 0.4]),
        "bent": (["x"], dn.Gaussian(**curved), [0, 0.5, 1, 1, 2]),
        "y": (["x", "time"], dn.Logistic(terms=["log(time)", "x:clinic"], **grouped), [1, 1, -0.5, 2, 1]),
        "kind": (["x"], dn.Logistic(**grouped), [1, 1, -1, 0.5, 1.5]),
        "grade": (["x"], dn.Ordinal(**grouped), [1, -1, 2, 1.5]),
    }
    return dn.Network(
        {name: parents for name, (parents, _, _) in families.items()},
        {"y": NO_YES, "kind": 3, "grade": 3},
        nodes={name: node for name, (_, node, _) in families.items()},
        tables={name: values for name, (_, _, values) in families.items()},
        covariates=[],
    )


@pytest.mark.slow
def test_curves_logarithms_exposures_and_new_groups(browser, tmp_path):
    network = predicted()
    network.explore(tmp_path / "e.html", given="x=1.5, time=0.0001")
    with explored(browser, tmp_path / "e.html") as page:
        assert_agrees(page, network, "x=1.5, time=0.0001")
        assert page.locator(".message:visible").count() == 0
        for name in ("fits", "cost"):
            edge = page.get_by_role("group", name=name).locator(".label").first.inner_text().split()[-1]
            chance = network.probability(f"{name}<={edge} | x=1.5, time=0.0001")
            assert shown(page, name)[0, 0] == pytest.approx(chance, abs=0.002)
        page.click("#clear")
        for name, text in {"time": "3", "fits": "12", "claims": "2"}.items():
            enter(page, name, text)
        assert_agrees(page, network, "time=3, fits=12, claims=2")


@pytest.mark.slow
def test_a_gamma_has_its_own_shape(browser, tmp_path):
    network = dn.Network(
        "x -> wait, x -> cost, wait -> y",
        {"y": NO_YES},
        nodes={
            "x": dn.Gaussian(),
            "wait": dn.Gamma(),
            "cost": dn.Gamma(groups=["clinic"]),
            "y": dn.Logistic("log(wait)"),
        },
        tables={"x": [0, 1], "wait": [1, 0.8, 0.3], "cost": [7, 0.3, 2, 0.6], "y": [4, 0.5]},
        covariates=[],
    )
    network.explore(tmp_path / "e.html", given="x=1")
    with explored(browser, tmp_path / "e.html") as page:
        assert_agrees(page, network, "x=1")
        for name in ("wait", "cost"):
            edge = page.get_by_role("group", name=name).locator(".label").first.inner_text().split()[-1]
            chance = network.probability(f"{name}<={edge} | x=1")
            assert shown(page, name)[0, 0] == pytest.approx(chance, abs=0.002)
        page.click("#clear")
        enter(page, "wait", "0.000001")
        assert_agrees(page, network, "wait=0.000001")


@pytest.mark.slow
def test_a_fit_with_groups_is_of_a_new_group_and_names_none(browser, tmp_path):
    data = pd.read_csv(shared("grouped/epil.csv"))
    data["subject"] = "Patient" + data["subject"].astype(str)
    nodes = {"y": dn.NegativeBinomial()}
    model = dn.Network({"y": ["trt", "lbase"]}, numeric=["lbase"], nodes=nodes, groups=["subject"])
    posterior = dn.fit(model, data, draws=50, seed=0)
    findings = "trt=placebo, lbase=1"
    assert "Patient" not in posterior.explore(tmp_path / "e.html", given=findings).html
    mean = posterior.expect("y", findings)
    with explored(browser, tmp_path / "e.html") as page:
        assert "The case is from a new subject" in page.inner_text("#meaning")
        found = summary(page, "y")
    assert [found["mean"], *found["interval"]] == pytest.approx([mean.predictive, *mean.interval()], rel=0.01)


@pytest.mark.slow
def test_nhefs_has_pythons_intervals(browser, tmp_path):
    numbers = ["age", "smokeintensity", "smokeyrs", "wt71"]
    parents = ["qsmk", "sex", "race", "education", "exercise", "active", *numbers]
    model = dn.Network(
        {"death": parents, "wt82_71": parents}, numeric=[*numbers, "wt82_71"], nodes={"death": dn.Logistic()}
    )
    posterior = dn.fit(model, shared("mixed/nhefs.csv"), draws=250, seed=0)
    findings = "age=60, sex=1, do(qsmk=1)"
    assert "qsmk" in {name for sources in posterior.mean_network().links.values() for name in sources}
    assert posterior.explore(tmp_path / "e.html", given=findings).draws == 200
    frame = posterior.beliefs(findings, variables=["death", "education", "wt82_71"])
    with explored(browser, tmp_path / "e.html") as page:
        gain = summary(page, "wt82_71")
        found = np.vstack([shown(page, "death"), shown(page, "education"), [gain["mean"], *gain["interval"]]])
    apart = (found - frame[["predictive", "lower", "upper"]].to_numpy()[:-1]) / frame[["sd"]].to_numpy()[:-1]
    # In 200 draws, a mean has a standard error of 0.07 sd, and an interval's end one of 0.19 sd.
    assert (np.abs(apart) < 4 * np.array([0.07, 0.19, 0.19])).all()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("firefox-esr"), reason="firefox-esr is not on the PATH.")
def test_firefox_gives_the_same_numbers(tmp_path):
    asia = dn.example("asia")
    network = every_kind()
    asia.explore(tmp_path / "tables.html")
    network.explore(tmp_path / "numbers.html")
    wildcatter().explore(tmp_path / "oil.html")
    with firefox(tmp_path) as run:
        click = "card('xray').querySelector('.row').click(); return [figure('lung'), pressed('xray')]"
        assert run("tables.html", click) == [pytest.approx(asia.probability("lung=yes | xray=yes")), "true"]
        found = run("numbers.html#is.x=9+to+12.5", "return figure('y')")
        assert found == pytest.approx(network.probability("y=no | 9<=x<=12.5"), abs=0.006)
        assert run("oil.html", "return figure('Test')") == pytest.approx(22.5)


@pytest.mark.parametrize(("do", "chip"), [(None, "kind = 1"), ({"x": 0}, "do(kind = 1)")])
def test_a_page_whose_findings_tell_of_the_group_does_not_intervene(browser, tmp_path, do, chip):
    dn.fit(test_levels.MODEL, test_levels.DATA, seed=1).explore(tmp_path / "e.html", do=do, draws=40)
    with explored(browser, tmp_path / "e.html") as page:
        page.keyboard.press("i")
        row(page, "kind", 1).click()
        assert chip in chips(page)

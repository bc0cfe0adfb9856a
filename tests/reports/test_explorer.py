"""The explorer in headless Chromium. Its numbers are compared with Python's on the same draws."""

from urllib.parse import quote

import numpy as np
import pandas as pd
import pytest

import dirinet as dn
from dirinet.engine.findings import Findings
from dirinet.questions.diagnosis.beliefs import beliefs
from dirinet.questions.diagnosis.information import information
from dirinet.reports.page import Section, write_page
from tests import oracle
from tests.reports.browsing import FIGURES, HOSTILE, chips, explored, opened, row
from tests.shared import shared

pytestmark = pytest.mark.filterwarnings("ignore::dirinet.DirinetWarning")
ASIA = dn.example("asia")
IN_SIGHT = """elements => elements.map((element) => {
  const { x, y, width, height } = element.getBoundingClientRect();
  return element.contains(document.elementFromPoint(x + width / 2, y + height / 2));
})"""
ARE_CUT = """elements => elements.map(
  (element) => element.scrollWidth > element.clientWidth || element.scrollHeight > element.clientHeight + 2
)"""
ROUNDED = 2e-6  # the page holds the logarithms of its draws in single precision


def expected(model, given, do, n_draws):
    """(states, 3) each forecast and its interval, from evenly spaced draws."""
    tables = model._draws
    found = beliefs(tables, Findings.of(tables.network, given, do), range(len(tables.network.variables)))
    if found.draws is None:
        return found.predictive[:, None]
    chosen = np.arange(n_draws) * found.draws.shape[1] // n_draws
    draws, weights = found.draws[:, chosen], np.exp(found.log_evidence_draws[chosen])
    forecast = found.predictive if found.is_from_terms else draws @ weights / weights.sum()
    return np.column_stack([forecast, *np.quantile(draws[:, weights > 0], [0.025, 0.975], axis=1)])


def assert_shows(page, figures):
    assert np.array(page.locator(".card .row").evaluate_all(FIGURES)) == pytest.approx(figures, abs=ROUNDED)
    for text, p in zip(page.locator(".card .value").all_text_contents(), figures[:, 0], strict=True):
        assert float(text.lstrip("<>")) == pytest.approx(100 * p, abs=0.101 if text[0] in "<>" else 0.0501)


def click_at_random(page, model, n_draws, clicks, seed):
    """Findings, their withdrawal, states ruled out and interventions, with a tally of its own."""
    rng, network, given, do = np.random.default_rng(seed), model._draws.network, {}, {}
    for _ in range(clicks):
        states = network.states(name := str(rng.choice(network.variables)))
        state = states[number := int(rng.integers(len(states)))]
        kind = rng.choice(["observe", "observe", "intervene", "rule out"])
        if kind == "rule out" and name not in given | do:
            given[name] = [other for other in states if other != state]
            row(page, name, number).click(modifiers=["Shift"])
        else:
            old, part = [given.pop(name, None), do.pop(name, None)], do if kind == "intervene" else given
            if old[kind == "intervene"] != [state]:
                part[name] = [state]
            page.locator("#intervene" if kind == "intervene" else "#observe").dispatch_event("click")
            row(page, name, number).click()
        try:
            figures = expected(model, given, do, n_draws)
        except dn.DirinetError:
            assert page.locator("#impossible").is_visible()
        else:
            assert_shows(page, figures)
    return given, do


@pytest.fixture(scope="module")
def asia(tmp_path_factory):
    posterior = dn.fit(ASIA, ASIA.simulate(300, seed=1), prior=dn.Expert(ASIA, 5), seed=1)
    posterior.explore(path := tmp_path_factory.mktemp("asia") / "asia.html")
    return posterior, path


def test_after_random_clicks_the_numbers_are_pythons_and_the_address_restores_them(browser, asia):
    posterior, path = asia
    with explored(browser, path) as page:
        assert (
            "from the 400 draws that this page holds of the posterior’s 4,000. The bars do not rest"
            in page.inner_text("#about")
        )
        given, do = click_at_random(page, posterior, 400, clicks=14, seed=1)
        address = page.evaluate("location.hash")
    assert given
    assert do
    with explored(browser, path, address) as page:
        assert_shows(page, expected(posterior, given, do, 400))
        with pytest.raises(AssertionError):  # other draws give other numbers
            assert_shows(page, expected(posterior, given, do, 401))


@pytest.mark.parametrize("kind", ["network", "mixture", "sampled", "pooled"])
@pytest.mark.slow
def test_every_kind_of_tables(browser, tmp_path, kind):
    rng = np.random.default_rng(3)
    net = oracle.random_net(rng, n=5)
    model = net.network()
    if kind == "pooled":
        model = dn.fit(ASIA, ASIA.simulate(100, seed=1), draws=150, seed=1)
        assert model._solution.is_pooled.any()
    elif kind != "network":
        cases = net.draw_cases(60, rng, gaps=0.2 if kind == "sampled" else 0.0)
        cases[0].pop("V0", None)
        method = "gibbs" if kind == "sampled" else "exact"
        model = dn.fit(model, net.frame(cases), prior=dn.Uniform(), method=method, draws=150, seed=1)
        assert len(model._solution.blocks) == 1
    n_draws = model.explore(tmp_path / "e.html", draws=200).draws
    with explored(browser, tmp_path / "e.html") as page:
        assert ("averages over those draws" in page.inner_text("#about")) == (kind == "sampled")
        click_at_random(page, model, n_draws, clicks=5, seed=2)


def test_hepar_is_small_and_right_and_can_be_searched_and_moved(browser, tmp_path):
    hepar = dn.read_network(shared("networks/hepar2.bif"))
    posterior = dn.fit(hepar, hepar.simulate(1000, seed=1), prior=dn.BDeu(1), draws=200, seed=1)
    n_draws = posterior.explore(tmp_path / "e.html").draws
    assert n_draws >= 300
    assert (tmp_path / "e.html").stat().st_size < 5_000_000
    with explored(browser, tmp_path / "e.html") as page:
        page.click("#fit")
        click_at_random(page, posterior, n_draws, clicks=4, seed=1)
        page.click("#fit")
        small, entered = row(page, "ggtp", 0).bounding_box(), chips(page)
        page.keyboard.press("/")
        page.keyboard.type("GGT\n")
        near = row(page, "ggtp", 0).bounding_box()
        assert near["width"] > 140 > small["width"]
        page.mouse.move(near["x"] + 9, near["y"] + 9)
        page.mouse.down()
        page.mouse.move(near["x"] + 69, near["y"] + 49, steps=3)
        page.mouse.up()
        assert row(page, "ggtp", 0).bounding_box()["x"] == pytest.approx(near["x"] + 60, abs=1)
        assert chips(page) == entered  # a drag is not a click
        page.mouse.wheel(0, -100)
        page.wait_for_function("() => document.activeElement.getBoundingClientRect().width > 160")
        page.click("#fit")
        assert row(page, "ggtp", 0).bounding_box() == small


def test_a_target_ranks_the_findings_as_python_does(browser, asia):
    posterior, path = asia
    tables = posterior._draws
    found = information(
        tables, Findings.of(ASIA, "dysp=yes, xray={yes: 2, no: 1}"), ASIA._position("tub"), None
    )
    draws, order = found.draws[:, ::10], np.argsort(-found.bits)
    with explored(browser, path, "#is.dysp=yes&likelihood.xray=2,1") as page:
        page.get_by_label("Make tub the target").click()
        page.wait_for_selector("#ranking[aria-busy=false] .row")
        rows = page.locator("#ranking .row")
        assert rows.locator(".label").all_inner_texts() == [ASIA.variables[found.variables[i]] for i in order]
        figures = np.column_stack([found.bits, *np.quantile(draws, [0.025, 0.975], axis=1)])[order]
        assert np.array(rows.evaluate_all(FIGURES)) == pytest.approx(figures, abs=ROUNDED)
        best = np.eye(len(draws))[draws.argmax(axis=0)].mean(axis=0)[order]
        assert rows.evaluate_all("rows => rows.map(row => row.figures.best)") == pytest.approx(best)
        row(page, "tub", 0).click()
        assert (rows.count(), page.inner_text("#ranking-guide")) == (0, "The target is known already.")


def test_changes_likelihoods_and_cut_arcs(browser, tmp_path):
    ASIA.explore(tmp_path / "e.html", given={"smoke": "yes"}, target="lung")
    with explored(browser, tmp_path / "e.html") as page:
        assert (chips(page), row(page, "lung", 0).locator(".change").inner_text()) == (
            ["smoke = yes"],
            "▲4.5",
        )
        page.get_by_title("xray: figures and likelihoods").click()
        page.get_by_label("Likelihood of yes").fill("-1")
        page.keyboard.press("Enter")
        assert page.locator("#details-fault").is_visible()
        page.get_by_label("Likelihood of yes").fill("0.8")
        page.get_by_label("Likelihood of no").fill("0.3")
        page.keyboard.press("Enter")
        assert row(page, "lung", 0).inner_text().split() == ["yes", "▲11", "21.0"]
        assert page.inner_text("#chance") == "P(findings) = 0.188"
        page.select_option("#since", "start")
        assert row(page, "lung", 0).locator(".change").inner_text() == "▲16"
        page.click("#intervene")
        row(page, "either", 1).click()
        assert page.locator(".arc.cut title").all_text_contents() == ["lung → either", "tub → either"]
        page.click("#clear")
        page.reload()
        page.wait_for_selector(".card")
        assert chips(page) == []


def test_impossible_findings_are_named_and_undone(browser, asia):
    posterior, path = asia
    with explored(browser, path, "#is.asia=yes&is.lung=yes&is.xray=no") as page:
        row(page, "either", 1).click()
        assert "impossible together: lung = yes; either = no." in page.inner_text("#impossible")
        assert set(page.locator(".card .value").all_text_contents()) == {"–"}
        row(page, "smoke", 0).click()
        page.click("#impossible button")
        assert page.locator("#impossible").is_hidden()
        assert_shows(page, expected(posterior, "asia=yes, lung=yes, xray=no", None, 400))


def test_the_keyboard_does_everything(browser, asia):
    with explored(browser, asia[1]) as page:
        page.focus("#clear")
        for keys, entered in [
            ("Tab Enter", ["asia = yes"]),
            ("ArrowRight ArrowDown i Space", ["asia = yes", "do(smoke = no)"]),
            ("Delete", ["asia = yes"]),
            ("u", ["asia = yes", "do(smoke = no)"]),
            ("U i ArrowLeft ArrowDown ArrowDown Shift+Enter t v", ["asia = yes", "tub = no"]),
        ]:
            for key in keys.split():
                page.keyboard.press(key)
            assert chips(page) == entered
        assert page.evaluate("location.hash") == "#is.asia=yes&is.tub=no&target=tub&view=list"


def test_a_phone_gets_a_list_that_fits_and_keeps_the_mode_and_the_findings_in_sight(browser, asia):
    address = "#is.asia=yes&is.xray=yes&do.smoke=no&is.dysp=yes&is.bronc=no&target=lung&view=graph"
    with explored(browser, asia[1], address, width=360) as page:
        assert page.locator("#arcs").is_hidden()
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert row(page, "lung", 0).locator(".range").is_visible()
        page.evaluate("scrollTo(0, 1200)")
        assert page.locator("#intervene, .chip .remove").evaluate_all(IN_SIGHT) == [True] * 6
        page.fill("#search", "bron")
        assert page.locator(".card:visible .name").all_inner_texts() == ["bronc"]


def test_a_large_network_opens_readable_with_whole_names(browser, tmp_path):
    alarm = dn.read_network(shared("networks/alarm.bif"))
    posterior = dn.fit(alarm, alarm.simulate(2000, seed=1), prior=dn.Uniform(), draws=100, seed=1)
    assert posterior.explore(tmp_path / "e.html", target="BP").draws == 400
    with explored(browser, tmp_path / "e.html") as page:
        assert row(page, "BP", 0).bounding_box()["height"] >= 18
        assert row(page, "BP", 0).evaluate_all(IN_SIGHT) == [True]
        assert "more out of view" in page.inner_text("#unseen")
        assert "95% likely to lie along the dark line" in page.inner_text("#meaning")
        assert not any(page.locator(".card :is(.name, .label)").evaluate_all(ARE_CUT))


def test_slips_of_the_hand_change_nothing_that_was_not_meant(browser, tmp_path):
    long = "Whether the patient had been told of the result before the second visit"
    states = {"sex": ["female", "male"], "place": 30, long: ["no, or not known to the clinic", "yes"]}
    tables = {"sex": [0.5, 0.5], "place": [1 / 30] * 30, long: [0.5, 0.5]}
    dn.Network(list(states), states, tables=tables).explore(tmp_path / "e.html", do={"place": "25"})
    with explored(browser, tmp_path / "e.html") as page:
        assert not any(page.locator(".card :is(.name, .label)").evaluate_all(ARE_CUT))
        assert row(page, "place", 24).evaluate_all(IN_SIGHT) == [True]
        page.get_by_title("place: figures").click()
        page.get_by_label("Likelihood of 30").press("Enter")
        assert chips(page) == ["do(place = 25)"]
        page.fill("#search", "sex male")
        page.keyboard.type("\n\n")
        assert chips(page) == ["do(place = 25)", "sex = male"]
        page.get_by_title("sex: figures").click()
        page.get_by_label("Likelihood of female").fill("80")
        page.keyboard.press("Enter")
        assert (chips(page)[1], page.inner_text("#chance")) == ("sex: likelihoods 80 : 1", "")
        page.press("#clear", "Enter")
        assert (chips(page), page.evaluate("document.activeElement.id")) == ([], "clear")


def test_a_linked_covariate_can_be_set_and_a_small_regression_is_exact(browser, tmp_path):
    model = dn.Network({"Survived": ["Class", "Sex", "Age"]}, nodes={"Survived": dn.Logistic()})
    network = dn.fit(model, dn.example("titanic"), weights="Freq", draws=100, seed=1).mean_network()
    assert network.links
    network.explore(tmp_path / "e.html", given="Survived=Yes", do="Class=Crew, Sex=Female")
    with explored(browser, tmp_path / "e.html") as page:
        assert_shows(page, network.beliefs("Survived=Yes", "Class=Crew, Sex=Female").to_numpy())


def test_markup_in_names_and_in_the_address_stays_text(browser, tmp_path):
    states = {
        "<b>": ["<script>", HOSTILE, '"><img src=x.png>'],
        "__proto__": ["a&b=c", "<!--"],
        "one": ["only"],
    }
    tables = {"<b>": [0.6, 0.3, 0.1], "__proto__": [[0.9, 0.1], [0.5, 0.5], [0.2, 0.8]], "one": [1]}
    network = dn.Network([("<b>", "__proto__"), "one"], states, tables=tables)
    network.explore(tmp_path / "e.html", title=HOSTILE, target="<b>")
    markup = "<img src=x.png onerror=alert(1)>"
    address = (
        f"#is.__proto__={quote('a&b=c')}&is.{quote(markup)}=1&target={quote(markup)}&likelihood.one=x&view=%"
    )
    with explored(browser, tmp_path / "e.html", address) as page:
        assert page.locator(".card .label").all_inner_texts() == [s for each in states.values() for s in each]
        assert f"is.{markup}=1; target={markup}; likelihood.one=x; view=%" in page.inner_text("#unread")
        assert_shows(page, expected(network, {"__proto__": "a&b=c"}, None, 0))
        row(page, "<b>", 1).click()
        page.get_by_title("<b>: figures").click()
        assert page.inner_text("#details-name") == "<b>"
        page.reload()
        page.wait_for_selector(".card")
        assert chips(page) == ["__proto__ = a&b=c", f"<b> = {HOSTILE}"]
        assert (page.title(), page.locator("script").count(), page.locator("b, img").count()) == (
            HOSTILE,
            2,
            0,
        )


def test_findings_below_the_smallest_float_and_rows_with_no_data(browser, tmp_path):
    rows = [[1e-30, 1], [2e-30, 1]]
    tables = {"C": [0.5, 0.5]} | {f"F{i}": rows for i in range(12)}
    network = dn.Network([("C", name) for name in list(tables)[1:]], dict.fromkeys(tables, 2), tables=tables)
    network.explore(tmp_path / "e.html", given=dict.fromkeys(list(tables)[1:], 1))
    with explored(browser, tmp_path / "e.html") as page:
        assert row(page, "C", 0).evaluate("row => row.figures.value") == pytest.approx(1 / 4097)
        assert page.inner_text("#chance") == "P(findings) = exp(-821.3)"
    titanic = dn.fit(
        "Class -> Survived, Sex -> Survived, Age -> Survived", dn.example("titanic"), weights="Freq"
    )
    titanic.explore(tmp_path / "e.html", given={"Class": "Crew"})
    with explored(browser, tmp_path / "e.html") as page:
        assert "no data" not in page.locator(".tag").all_inner_texts()
        page.get_by_title("Child:").click()
        assert page.locator(".card:has(.tag.warning) .name").all_inner_texts() == ["Survived"]
        (note,) = titanic.beliefs("Class=Crew, Age=Child").attrs["notes"]
        assert page.inner_text("#on-prior") == note.replace("'", "")
        page.select_option("#target", label="Survived")
        page.wait_for_selector("#ranking[aria-busy=false] .row")
        assert page.inner_text("#ranking-guide").startswith("There is no data for a case like this")


@pytest.mark.parametrize("host", ["notebook", "report"])
def test_it_works_inside_another_page(browser, asia, tmp_path, host):
    explorer = asia[0].explore()
    if host == "notebook":
        (tmp_path / "host.html").write_text(
            f'<meta charset="utf-8">{explorer._repr_html_()}', encoding="utf-8"
        )
    else:
        write_page(tmp_path / "host.html", "Report", [Section("First", "", ["Text."]), explorer._section()])
    with opened(browser, tmp_path / "host.html") as page:
        frame = page.frame_locator("iframe")
        row(frame, "xray", 0).click()
        assert_shows(frame, expected(asia[0], "xray=yes", None, 400))


def test_the_page_does_not_depend_on_which_case_was_which():
    data = ASIA.simulate(200, seed=1).assign(patient=[f"patient-{i}" for i in range(200)])
    first, second = (dn.fit(ASIA, d, prior=dn.Uniform(), seed=1).explore().html for d in (data, data[::-1]))
    assert first == second
    assert "patient" not in first


def test_too_large_a_network_is_refused_with_a_way_round_that_works(tmp_path):
    model = dn.Network("A -> D, B -> D, C -> D, A -> E", dict.fromkeys("ABCDE", 14))
    posterior = dn.fit(model, pd.DataFrame(dict.fromkeys("ABCDE", (1, 2))), seed=1)
    with pytest.raises(
        dn.LimitError, match="31.5 MB for 200 draws.*`variables`.*fewer `draws`.*mean_network"
    ):
        posterior.explore(tmp_path / "e.html")
    assert not list(tmp_path.iterdir())
    assert not posterior._solution._tiles.kept  # nothing was drawn
    assert "of 2 variables and 400 draws" in repr(posterior.explore(variables="E"))
    assert "of 5 variables," in repr(posterior.mean_network().explore())


def test_a_network_too_wide_for_a_plan_is_simulated(browser, tmp_path):
    with dn.limits(step_cells=4):
        ASIA.explore(tmp_path / "e.html", given="dysp=yes")
    with explored(browser, tmp_path / "e.html") as page:
        assert "The page simulates cases" in page.inner_text("#about")
        figures = np.array(page.locator(".card .row").evaluate_all(FIGURES))
    assert figures == pytest.approx(ASIA.beliefs("dysp=yes").to_numpy(), abs=0.005)

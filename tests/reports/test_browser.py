"""The report in headless Chromium, which is found on the PATH."""

import re

import numpy as np
import pandas as pd
import pytest

import dirinet as dn
from tests.reports.browsing import HOSTILE, opened
from tests.shared import shared


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    states = {"<b>": ["<script>", HOSTILE, '"><img src=x.png>'], "size": ["9", "10"]}
    tables = {"<b>": [0.6, 0.3, 0.1], "size": [[0.9, 0.1], [0.5, 0.5], [0.2, 0.8]]}
    truth, path = (
        dn.Network([("<b>", "size")], states, tables=tables),
        tmp_path_factory.mktemp("small") / "r.html",
    )
    posterior = dn.fit(truth, truth.simulate(300, seed=1), prior=dn.Uniform(), seed=1)
    posterior.report(path, title=HOSTILE, questions=[posterior.query({"<b>": "<script>"}, {"size": 9})])
    return path


def column(page, table, number):
    return page.locator(f"{table} tbody tr:visible td:nth-child({number})").all_inner_texts()


def test_names_are_shown_as_text_and_pictures_load(browser, small):
    with opened(browser, small) as page:
        assert page.title() == HOSTILE
        assert column(page, "#table-1", 1) == ["<script>", HOSTILE, '"><img src=x.png>']
        assert page.locator("svg text").all_text_contents() == ["<b>", "size"]
        assert (page.locator("script").count(), page.locator("b").count()) == (1, 0)
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True]


def test_the_watch_on_the_console_and_requests_can_fail(browser, small, tmp_path):
    (tmp_path / "r.html").write_bytes(small.read_bytes().replace(b"<main>", b'<main><img src="other.png">'))
    with pytest.raises(AssertionError, match="other.png"), opened(browser, tmp_path / "r.html"):
        pass


def test_tables_sort_and_search(browser, small):
    with opened(browser, small) as page:
        first, heading = column(page, "#table-2", 3), page.locator("#table-2 th", has_text="mean")
        for expected in (sorted(first), sorted(first, reverse=True), first):
            heading.click()
            assert column(page, "#table-2", 3) == expected
        page.locator("#table-2 th", has_text="size").click()
        assert column(page, "#table-2", 2) == ["9"] * 3 + ["10"] * 3
        page.get_by_placeholder("Search these tables").fill("IMG size=10")
        assert column(page, "#table-2", 2) == ["10"]
        assert page.locator("#table-1").is_hidden()
        page.locator("svg a").first.click()
        assert len(column(page, "#table-1", 1)) == 3


@pytest.fixture(scope="module")
def doses(tmp_path_factory):
    """Nobody who is Male has the dose 100."""
    rng = np.random.default_rng(1)
    states = {"dose": [1, 10, 100], "sex": ["Male", "Female"], "M. Work": ["very high", "high"], "y": [0, 1]}
    cases = pd.DataFrame({name: rng.choice(own, 400) for name, own in states.items()})
    cases = cases[(cases.dose < 100) | (cases.sex == "Female")]
    posterior = dn.fit({"y": list(states)[:3]}, cases, prior=dn.Uniform(), seed=1)
    path = tmp_path_factory.mktemp("doses") / "r.html"
    answer = posterior.query({"y": 1}, {"dose": 1, "sex": "Male", "M. Work": "high"})
    posterior.report(path, questions=[answer], sensitivity=False)
    return path


def test_a_search_takes_whole_values_and_copied_names(browser, doses):
    with opened(browser, doses) as page:
        panel = "details:has(> summary h3:text-is('y'))"
        for query, lines in {
            "dose=1": 8,
            "dose = 10": 8,
            "dose=2": 0,
            "male": 12,
            "fem": 12,
            "no data": 4,
            "M. Work=high": 12,
            "'y | dose=1, sex=Male, M. Work=very high'": 2,
            "P(y=1 | dose=10, sex=Female)": 2,
        }.items():
            page.get_by_placeholder("Search these tables").fill(query)
            assert len(column(page, panel, 1)) == lines, query


def test_an_answer_leads_to_its_row_and_a_printout_says_that_it_is_a_selection(browser, doses):
    with opened(browser, doses) as page:
        page.locator(".headline a").click()
        page.wait_for_url("**#table-*")
        lines = page.locator(".one-search tbody tr:visible")
        assert [line.split("\t")[:3] for line in lines.all_inner_texts()] == [["1", "Male", "high"]] * 2
        assert 0 < lines.first.bounding_box()["y"] < 800
        page.emulate_media(media="print")
        assert page.get_by_text("Showing only 2 of 31 lines").is_visible()
        assert page.get_by_placeholder("Search these tables").is_hidden()


def test_on_a_phone_the_answer_is_in_view_and_what_is_clipped_says_so(browser, doses):
    with opened(browser, doses, width=390) as page:
        page.wait_for_selector(".clipped")
        box = page.locator(".headline").bounding_box()
        assert box["y"] + box["height"] < 500
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert page.evaluate(
            "[...document.querySelectorAll('.scroll')].filter(e => e.checkVisibility())"
            ".every(e => e.scrollWidth > e.clientWidth + 2 === e.classList.contains('clipped'))"
        )
        assert page.evaluate("[...document.images].every(i => i.width >= 0.79 * i.getAttribute('width'))")


@pytest.mark.slow
def test_a_large_network_is_small_navigable_and_printable(browser, tmp_path):
    hepar = dn.read_network(shared("networks/hepar2.bif"))
    posterior = dn.fit(hepar, hepar.simulate(1000, seed=1), prior=dn.Uniform(), seed=1)
    posterior.report(
        tmp_path / "r.html", questions=["Cirrhosis=decompensate | jaundice=present", "PBC=present"]
    )
    assert (tmp_path / "r.html").stat().st_size < 5_000_000
    with opened(browser, tmp_path / "r.html") as page:
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        panel = page.locator(f"#table-{hepar.variables.index('ggtp') + 1}")
        assert panel.locator("table").is_hidden()
        page.locator("svg a", has_text="ggtp").click()
        assert panel.locator("table").is_visible()
        assert panel.locator("h3").inner_text() == "ggtp"
        assert 0 < panel.bounding_box()["y"] < 100
        page.emulate_media(media="print")
        page.set_viewport_size({"width": 703, "height": 1000})  # A4, within the margins
        page.evaluate("dispatchEvent(new Event('beforeprint'))")
        assert page.locator("details:not([open])").count() == 0
        assert page.locator("nav").is_hidden()
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert page.evaluate(
            "[...document.querySelectorAll('.scroll')].every(e => e.scrollHeight <= e.clientHeight + 1)"
        )


def test_a_small_report_prints_on_a_few_pages(browser, small):
    with opened(browser, small) as page:
        assert 2 <= len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) <= 7

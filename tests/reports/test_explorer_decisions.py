"""The explorer of an influence diagram, held to Python's policies; and the looks that a file gives."""

import itertools

import numpy as np
import pytest

import dirinet as dn
from tests.decision_oracle import random_diagram, wildcatter
from tests.reports.browsing import FIGURES, HOSTILE, chips, explored, row
from tests.shared import shared

pytestmark = pytest.mark.filterwarnings("ignore::dirinet.DirinetWarning")


def shown(page, title):
    return np.array(page.get_by_role("group", name=title, exact=True).locator(".row").evaluate_all(FIGURES))


def worth(page):
    return page.locator("#worth").evaluate("heading => heading.figures.value")


def test_the_wildcatter_decides_step_by_step(browser, tmp_path):
    network = wildcatter()
    network.explore(tmp_path / "e.html")
    with explored(browser, tmp_path / "e.html") as page:
        assert shown(page, "Test")[:, 0] == pytest.approx([22.5, 20])
        assert page.locator("#advice li").all_inner_texts() == [
            "Test — yes.",
            "Drill — it depends on what is known by then: yes for 59.0%, no for 41.0% of cases.",
        ]
        row(page, "Result", network.states("Result").index("closed")).click()
        assert "Result follows from the decision Test" in page.inner_text("#impossible")
        row(page, "Test", 0).click()
        assert chips(page) == ["Result = closed", "Test = yes"]
        assert page.locator("#worth").inner_text() == "Expected utility: 77.5"
        assert shown(page, "Test")[1, 0] is None
        assert shown(page, "Drill")[:, 0] == pytest.approx([77.5, -10])


@pytest.mark.parametrize("seed", [1, 2, pytest.param(3, marks=pytest.mark.slow)])
def test_every_option_is_worth_what_python_says(browser, tmp_path, seed):
    """With gaps the forecast is an average over draws, all of which the page holds."""
    model = network = random_diagram(seed)
    first = next(n for n in network.variables if not network.parents(n) and n not in network.decisions)
    given = {first: dict(zip(network.states(first), itertools.count(1.0)))}
    if seed == 3:
        data = network._as_observed().simulate(40, seed=1)
        data = data.mask(np.random.default_rng(1).random(data.shape) < 0.2)
        model = dn.fit(network, data, prior=dn.Uniform(), method="gibbs", draws=50, seed=1)
    model.explore(tmp_path / "e.html", given=given)

    def expected(findings):
        utility = model.policy(findings).expected_utility
        return [utility.predictive, *utility.interval()] if seed == 3 else [utility]

    with explored(browser, tmp_path / "e.html") as page:
        assert worth(page) == pytest.approx(expected(given)[0])
        assert sum(shown(page, name)[0, 0] for name in network.utilities) == pytest.approx(worth(page))
        for name in network.decisions:
            figures = [expected(given | {name: option}) for option in network.states(name)]
            assert shown(page, name) == pytest.approx(np.array(figures))


def test_a_fitted_file_keeps_its_titles_and_its_arrangement(browser, tmp_path):
    network = dn.read_network(shared("dialects/netica_cost_of_testing.dne"))
    dn.fit(network, None, prior=dn.Expert(network, 20), draws=100, seed=1).save(tmp_path / "p.nc")
    posterior = dn.load(tmp_path / "p.nc")
    posterior.explore(tmp_path / "e.html")
    options = posterior.policy().options("Test")
    with explored(browser, tmp_path / "e.html") as page:
        assert shown(page, "Test?") == pytest.approx(options[["utility", "lower", "upper"]].to_numpy())
        assert f"No, which is best in {options.chance_best['No']:.0%} of" in page.inner_text("#advice")
        titles = [
            "Screening Test",
            "Test?",
            "CostOfTesting",
            "Cost Of Instruction",
            "Benefit of final result",
        ]
        boxes = [page.get_by_role("group", name=title, exact=True).bounding_box() for title in titles]
        assert all(a["x"] + a["width"] < b["x"] for a, b in itertools.pairwise(boxes[:3]))
        assert all(a["y"] + a["height"] < b["y"] for a, b in itertools.pairwise(boxes[2:]))


def test_labels_stay_text_and_cards_at_one_place_are_parted(browser, tmp_path):
    looks = {"A": {"title": HOSTILE, "labels": {1: "<b>one"}, "position": (5, 5)}, "B": {"position": (5, 5)}}
    tables = {"A": [0.5, 0.5], "B": np.eye(2)}
    dn.Network("A -> B", {"A": 2, "B": 2}, tables=tables, looks=looks).explore(tmp_path / "e.html")
    with explored(browser, tmp_path / "e.html") as page:
        row(page, HOSTILE, 0).click()
        assert chips(page) == [f"{HOSTILE} = <b>one"]
        assert page.evaluate("location.hash").startswith("#is.A=1&")
        first, second = (card.bounding_box() for card in page.locator(".card").all())
        assert first["y"] + first["height"] < second["y"]

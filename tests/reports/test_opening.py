"""A page opens with its answer in a sentence, and then with what threatens that answer alone."""

import numpy as np
import pandas as pd
import pytest

import dirinet as dn
from dirinet.reports.words import Line, Phrases, joined, phrases_of
from tests.reports.reading import sections

pytestmark = pytest.mark.filterwarnings("ignore::dirinet.DirinetWarning")


def noisy_copy(rng, values, flips):
    return values ^ (rng.random(len(values)) < flips)


@pytest.fixture(scope="module")
def cases():
    """c copies b closely, and e copies d loosely."""
    rng = np.random.default_rng(1)
    a, b, d = rng.integers(2, size=(3, 1500))
    return pd.DataFrame(
        {"a": a, "b": b, "c": noisy_copy(rng, b, 0.05), "d": d, "e": noisy_copy(rng, d, 0.35)}
    )


def test_questions_in_words():
    cases = pd.DataFrame({"arm": list("abc") * 5, "x": np.arange(15) / 2, "y": np.arange(15) % 4 / 3})
    post = dn.fit(dn.Network("arm -> y, x -> y", nodes={"y": dn.Gaussian()}), cases, draws=20, seed=1)
    a, b = (post.query("0<y<=2 | x=1", do={"arm": arm}) for arm in "ab")
    titles = [phrases_of(answer._expression).title for answer in (a, a / b, post.query({"arm": ["a", "b"]}))]
    chance = "chance that y is over 0 and at most 2 with arm set to “a” when x is 1"
    assert titles == [
        f"The {chance}",
        f"The ratio of the {chance}, against that with arm set to “b” when x is 1",
        "The chance that arm is “a” or “b” overall",
    ]
    assert [phrases_of(answer._expression) for answer in (a + b, a / 2, a - post.query("arm=a"))] == [
        None
    ] * 3


@pytest.mark.parametrize(
    ("is_chance", "symbol", "line", "text"),
    [
        (True, "", (0.25, 0.00012, 0.9999), "25% here (95% interval 0.0120% to over 99.9%)."),
        (False, "/", (2, 1.5, 3), "2 times as high here as there (95% interval 1.50 to 3)."),
        (False, "-", (-20.4, -31, -9.6), "20 lower here than there (95% interval 10 to 31)."),
        (
            True,
            "-",
            (0.0123, -0.01, 0.04),
            "1.2 percentage points higher here than there (95% interval 1.0 lower to 4.0 higher). The "
            "direction is not settled.",
        ),
    ],
)
def test_sentences(is_chance, symbol, line, text):
    assert Phrases("q", is_chance, ["here", "there"], symbol).sentence(Line(*line)) == f"The q is {text}"


def test_lists():
    assert [joined("abcde"[:n], 3) for n in (0, 1, 3, 5)] == ["", "a", "a, b and c", "a, b and 3 more"]


@pytest.mark.parametrize(("question", "threats"), [("b=1 | a=1", []), ("e=1 | d=1", ["de"]), (None, ["bc"])])
def test_only_a_failure_that_can_move_the_answer_follows_it(cases, tmp_path, question, threats):
    post = dn.fit("a -> b, a -> c, d, e", cases, seed=1)
    post.report(tmp_path / "r.html", questions=question, sensitivity=False)
    page = sections(tmp_path / "r.html")
    first, *_, last = page
    named = [x + y for x, y in ("bc", "de") if f"{x} and {y}" in page[first] or f"{y} and {x}" in page[first]]
    assert (named, last) == (threats, "Diagnostics")
    assert ("cannot move the answers" in page["Model fit"]) == bool(question)


def test_a_count_is_quoted_only_if_it_shows_the_missing_arc(cases):
    masked = cases.assign(c=cases.c ^ cases.a)  # b and c are independent until a is known
    (hidden,) = dn.fit("a -> b, a -> c", masked[["a", "b", "c"]], seed=1).check_fit(seed=1).warnings[:1]
    (plain,) = dn.fit("a -> b, a -> c", cases[["a", "b", "c"]], seed=1).check_fit(seed=1).warnings[:1]
    assert ("beyond what the graph allows" in hidden, "where the graph expects" in plain) == (True, True)


@pytest.mark.parametrize(
    ("make", "start"),
    [
        (
            lambda d: dn.learn_structure(d, seed=1),
            "The best graph that was found has 2 links: b – c and d – e.",
        ),
        (lambda d: dn.arc_probabilities(d, seed=1), "These links are at least 90% likely: b – c and d – e."),
        (
            lambda d: dn.compare({"apart": "b, c", "linked": "b -> c"}, d),
            "Of 2 models, “linked” is the most probable, at 100%.",
        ),
    ],
)
def test_pages_about_graphs_open_with_their_answer(cases, tmp_path, make, start):
    make(cases).report(tmp_path / "r.html")
    assert next(iter(sections(tmp_path / "r.html").values())).startswith(start)

import math
import re
import subprocess
import sys

import pandas as pd
import pytest

from dirinet.core.errors import Note
from dirinet.reports import page
from dirinet.reports.figures import new_figure, plain
from dirinet.reports.posterior.overview import without_folders


def test_every_part_escapes_its_text():
    x = '"><script>'
    picture = page.Picture(b"", 1, x)
    grid = page.Grid([x, "link"], [[x, page.Link(x, x)]] * 2, x, marks=[x, x], most_rows=1, rest=x)
    parts = [
        x,
        Note(x),
        page.Facts({x: x}),
        page.Headline(x, x, x, [page.Link(x, x, x)]),
        grid,
        picture,
        page.Graph("", x),
    ]
    html = page.render_page(x, [page.Section(x, x, [page.Panel(x, parts, x, aside=x)])], x)
    assert html.count("<script>") == 1
    assert html.count("&#34;&gt;&lt;script&gt;") == 29
    assert "Only the first 1 of 2 lines are shown" in html


def test_a_frame_keeps_a_named_index_even_when_a_column_shares_its_name():
    frame = pd.DataFrame({"mean": [0.5]}, pd.Index(["a"], name="mean"))
    assert (page.Grid.of(frame).columns, page.Grid.of(frame).rows) == (["mean", "mean"], [("a", 0.5)])
    assert page.Grid.of(frame.reset_index(drop=True)).columns == ["mean"]


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (2201, "2,201"),
        (0.5, "0.500"),
        (-3.14159, "−3.14"),
        (0.9996, "0.9996"),
        (1e-7, "1e−07"),
        (99.99, "100"),
        (-0.0, "0"),
        (math.inf, "∞"),
        (math.nan, "–"),
        (1 - 1e-9, ">0.9999"),
    ],
)
def test_numbers(value, text):
    assert page.number_text(value) == text


def test_dollar_signs_are_not_mathtext():
    figure, axes = new_figure(3, 1)
    axes[0, 0].set_title(plain(r"$\bad{$ to \$5$ 日本"))
    assert page.Picture.of(figure, "").png.startswith(b"\x89PNG")
    axes[0, 0].set_title(r"$\bad{$")
    with pytest.raises(ValueError, match="bad"):
        page.Picture.of(figure, "")


@pytest.mark.parametrize(
    ("text", "short"),
    [
        (r"line 3 of 'C:\\Users\\ann\\a.csv'", "line 3 of 'a.csv'"),
        ("case 2 (a/b) of the data", "case 2 (a/b) of the data"),
        ("row 2 of the sheet 'Q1' of '/home/ann/a.xlsx'", "row 2 of the sheet 'Q1' of 'a.xlsx'"),
    ],
)
def test_pages_do_not_show_folders(text, short):
    assert without_folders(text) == short


def test_an_exact_report_loads_neither_pymc_nor_pyplot(tmp_path):
    script = (
        "import sys, pandas, dirinet; "
        "dirinet.fit('A', pandas.DataFrame({'A': list('aab')})).report(sys.argv[1], questions='A=a'); "
        "print(*sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, tmp_path / "r.html"], capture_output=True, text=True, check=True
    )
    assert "matplotlib.figure" in done.stdout
    assert not re.search(r"\b(pymc|matplotlib\.pyplot)\b", done.stdout)


def test_advice_in_code_leaves_the_opening_for_a_folded_panel():
    plain_note = Note("It is 0.5. More cases would help.")
    coded = Note("It is 0.5, e.g. here. It was moved. Refit with `prior=`. Or wait.", "bad")
    first, second, panel = page.opening([plain_note, coded]).parts
    assert (first, second, second.level) == (plain_note, "It is 0.5, e.g. here. It was moved.", "bad")
    assert (panel.parts, panel.is_open) == ([coded], False)

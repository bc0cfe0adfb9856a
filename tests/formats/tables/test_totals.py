"""Totals and notes at the foot of a table are not cases, and a case that looks like them is."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dirinet as dn
from dirinet.core.errors import DirinetError
from dirinet.formats.tables import read_columns
from tests.formats.tables.helpers import numbers, read, rows, small_batches, stream
from tests.shared import shared

pytestmark = pytest.mark.filterwarnings("error::dirinet.DirinetWarning")

LINE = dn.Network("age -> income", numeric=["age", "income"])
BODY = "id,sex,pay\np1,m,10.5\np2,f,20\np3,m,31\np4,f,7\n"
PAY = [10.5, 20, 31, 7]


@pytest.mark.parametrize("name", ["", "Total", "All", "Gesamt", "Toplam", None])
def test_the_staff_table(name):
    total = shared("inputs/staff_total_unlabelled.csv").read_text().replace("\n,,,", f"\n{name},,,")
    text = shared("inputs/staff_footnote.csv").read_text() if name is None else total
    post = dn.fit(LINE, stream(text))
    clean = dn.fit(LINE, pd.read_csv(shared("inputs/staff.csv")))
    assert post.coefficients("income").to_numpy() == pytest.approx(clean.coefficients("income").to_numpy())
    assert "24 cases" in str(post)
    assert "1 last line of totals or notes skipped" in str(post)


@pytest.mark.parametrize(
    ("foot", "closing"),
    [
        (",,68.5", 1),
        ("Sum,,69", 1),
        ("Mean,,17.1", 1),
        ("Total,,68.5\nAverage,,17.1\n\nSource: audit\n* provisional,,", 4),
        ("Figures are from the last audit", 1),
    ],
)
def test_a_foot_is_skipped_whichever_columns_are_read(tmp_path, foot, closing):
    text = BODY + foot + "\n"
    pd.read_csv(stream(text)).to_excel(tmp_path / "a.xlsx", index=False)
    assert numbers(text, "pay") == numbers(tmp_path / "a.xlsx", "pay") == PAY
    summary = read(text, "sex").summary
    assert (summary.rows, summary.closing_lines, len(read_columns(stream(text)))) == (4, closing, 4)


@pytest.mark.parametrize("last", ["p5,m,68.5", "p5,,68.5", "All,,3", "Total,m,3", "p5,,"])
def test_a_case_may_look_like_a_sum(last):
    assert read(BODY + last, "sex").summary.rows == 5


def test_a_total_that_does_not_add_up_must_be_settled():
    text = BODY + "Total,,50\n"
    with pytest.raises(DirinetError, match=r"labelled 'Total' \(line 6 .*`skip_last=1`.*`skip_last=0`"):
        read(text, "sex")
    assert (numbers(text, "pay", skip_last=1), numbers(text, "pay", skip_last=0)) == (PAY, [*PAY, 50])


@pytest.mark.parametrize(
    "form", [lambda f: f, lambda f: f.set_index("id"), pa.table, lambda f: f.to_dict("list")]
)
def test_a_frame_with_totals_is_refused(form):
    frame = form(pd.read_csv(stream(BODY + "Total,,68.5\n")))
    with pytest.raises(DirinetError, match="From case 5 .* totals or notes.*`skip_last=0`"):
        numbers(frame, "pay")
    assert numbers(frame, "pay", skip_last=0) == [*PAY, 68.5]


def test_free_text_is_no_note():
    assert len(rows("A,remark\nx,as we said it before\n,and here is one more\n", "A")) == 2


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(12, 400), st.integers(0, 99), st.integers(8, 900))
def test_only_the_total_goes_wherever_blocks_end(size, seed, block_bytes):
    pay = (1 + np.random.default_rng(seed).lognormal(3, 1, size)).round(1).tolist()
    text = "sex,pay\n" + "".join(f"{'mf'[i % 2]},{value}\n" for i, value in enumerate(pay))
    with small_batches(block_bytes):
        assert numbers(text, "pay") == numbers(text + f"Total,{sum(pay):.1f}\n\n", "pay") == pay

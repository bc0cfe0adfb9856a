"""Numbers as people write them, and what stands among them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dirinet as dn
from dirinet.core.errors import DirinetError
from tests.formats.tables.helpers import numbers, read, states
from tests.shared import shared

pytestmark = pytest.mark.filterwarnings("error::dirinet.DirinetWarning")

AGES = list(range(20, 80, 3))


def column(cells, separator="\t"):
    return f"g{separator}x\n" + "".join(f'a{separator}"{cell}"\n' for cell in cells)


@pytest.mark.parametrize("name", ["tab", "semicolon"])
def test_the_decimal_mark_is_the_files(name):
    expected = pd.read_csv(shared("inputs/staff.csv"))["income"].round().tolist()
    assert numbers(shared(f"inputs/staff_thousands_{name}.csv"), "income") == expected


@pytest.mark.parametrize("separator", "\t;")
@pytest.mark.parametrize(("mark", "other"), [".,", ",."])
def test_an_option_settles_what_the_file_does_not(separator, mark, other):
    text = column([f"4{mark}097", "950"], separator)
    with pytest.raises(DirinetError, match="could be 4097 or 4.097. Give `thousands=.*`decimal="):
        numbers(text, "x")
    assert numbers(text, "x", thousands=mark) == numbers(text, "x", decimal=other) == [4097, 950]
    assert numbers(text, "x", decimal=mark) == numbers(text, "x", thousands="") == [4.097, 950]
    assert numbers({"x": [f"4{mark}097", 1.125]}, "x", thousands=mark) == [4097, 1.125]
    with pytest.raises(DirinetError, match="does not have the decimal mark"):
        numbers(column([f"1{mark}5", "2"]), "x", decimal=other)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.integers(-(10**9), 10**9), min_size=1, max_size=6),
    st.sampled_from([",.", ".,", "\xa0,", "'.", " ."]),
    st.sampled_from(["{}", "{}%", "${}", "{} €"]),
    st.sampled_from(",;\t"),
    st.booleans(),
)
def test_any_notation_gives_the_same_numbers_undeclared(cents, marks, form, separator, is_wide):
    values = [cent / 100 for cent in [*cents, 409676, 12]]
    table = str.maketrans(",.", marks) | (
        str.maketrans("0123456789", "０１２３４５６７８９") if is_wide else {}
    )
    text = column([form.format(f"{value:,.2f}".translate(table)) for value in values] + ["-"], separator)
    network, cases, summary = read(text, "x", not_missing=[-1, -7, -8, -9])
    assert (network.numeric, cases.numbers[0, :-1].tolist(), summary.gaps) == (("x",), values, {"x": 1})


def test_a_row_of_units_is_no_case():
    text = "name,mass,age\n,(kg),years\nann,61.5,30\nbob,80,41\n"
    assert (numbers(text, "mass"), read(text, "name").summary.skipped_lines) == ([61.5, 80], 1)


@pytest.mark.parametrize("missing", [None, -99])
def test_gaps_among_numbers(missing):
    cells = [1.5, "n/a", "#N/A", "#DIV/0!", "#NV", "NULL", "-", ".", "NA", 2]
    assert read(column(cells), "x", missing=missing).summary.gaps == {"x": 8}


@pytest.mark.parametrize("form", ["{}", "{}%", "{},100,000", "{}.5"])
@pytest.mark.parametrize("word", ["n/a", "refused"])
def test_many_numbers_are_never_states_unasked(form, word):
    text = column([*map(form.format, range(1, 10)), *map(form.format, range(10, 15)), word], ",")
    if form == "{}.5" and word == "n/a":
        assert read(text, "x").network.numeric == ("x",)
    else:
        with pytest.raises(DirinetError, match="--categorical"):
            read(text, "x")
    assert len(states(text, columns=["x"], categorical="x")) == 14 + (word == "refused")


@pytest.mark.parametrize("options", [{}, {"numeric": ["x"]}, {"bins": {"x": [1]}}])
@pytest.mark.parametrize("limit", ["<0.5", "ND"])
def test_a_limit_of_detection_is_not_to_be_made_a_gap(options, limit):
    with pytest.raises(DirinetError, match=f"'{limit}'.*Write a plain number") as caught:
        read(column([1.2, 0.7, 2.5, limit]), **options)
    assert "missing" not in str(caught.value)


@pytest.mark.parametrize(
    ("others", "code"), [(AGES, -99), (AGES, -1), (AGES, 999), ([100 * age for age in AGES], 999999)]
)
def test_a_code_must_be_called_a_gap_or_a_value(others, code):
    data = {"x": [code, *others]}
    for options in ({"numeric": ["x"]}, {"bins": {"x": [40]}}):
        with pytest.raises(DirinetError, match=rf"`missing=\[{code}\]`.*`not_missing=\[{code}\]`"):
            read(data, **options)
        assert read(data, missing=code, **options).summary.gaps == {"x": 1}
    assert numbers(data, "x", not_missing=code) == data["x"]


def test_a_code_in_one_new_case_is_known_by_the_fit():
    post = dn.fit(dn.Network("x", numeric=["x"]), {"x": AGES})
    with pytest.raises(DirinetError, match="'x' has 999, far from"):
        post.update({"x": [999]})


def test_real_values_may_equal_a_code():
    skewed = np.random.default_rng(1).lognormal(3, 1.3, 200).round().tolist()
    for values in (
        [*skewed, 999],
        [-12, -9, 0, 40, 60, 80, 99],
        [-1, 0, 1, 2, 3, 5, 8],
        [-9, -3, 0, 4, 11, 20],
    ):
        assert numbers({"x": values}, "x") == values


def test_an_unused_column_of_counts_must_be_settled():
    data = {"A": ["x", "y"], "Freq": [21, 79]}
    with pytest.raises(DirinetError, match="`weights='Freq'`.*`weights=False`"):
        dn.fit("A", data)
    assert dn.fit("A", data, weights="Freq").table("A")["count"].tolist() == [21, 79]
    assert read(data, "A", weights=False).summary.cases == 2
    assert read({"A": ["x", "y"], "Frequency": ["daily", "weekly"]}, "A").summary.cases == 2


def test_weights_that_look_like_a_surveys_must_be_settled():
    data = {"A": ["x", "y"] * 20, "WTMEC2YR": [10_000] * 40}
    with pytest.raises(DirinetError, match="`sampling_weights=`.*`frequency_weights=`"):
        read(data, "A", weights="WTMEC2YR")
    assert read(data, "A", sampling_weights="WTMEC2YR").summary.cases == pytest.approx(40)
    assert read(data, "A", frequency_weights="WTMEC2YR").summary.cases == 400_000

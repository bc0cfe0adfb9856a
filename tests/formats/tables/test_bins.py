import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dirinet.core.errors import DirinetError, DirinetWarning
from dirinet.core.network.model import Network
from dirinet.formats.tables.bins import quantile_cuts
from tests.formats.tables.helpers import read, rows, small_batches

AGES = {"Age": [18, 65]}


def test_a_number_at_a_cut_goes_above():
    found = rows("Age;B\n17,9;x\n18;x\n64;x\n65;x\n?;x\n-3;x\n", "Age", bins=AGES)
    assert [row[0] for row in found] == ["<18", "18 to <65", "18 to <65", "65+", None, "<18"]


def test_single_precision_is_cut_as_it_is_shown():
    assert rows({"A": np.array([0.7, 0.6], np.float32)}, bins={"A": [0.7]}) == [("0.7+",), ("<0.7",)]


def test_quantile_cuts_are_stored_and_reused():
    network = read({"A": range(1, 101)}, bins={"A": 4}).network
    assert (network.bins, network.states("A")) == (
        {"A": (26, 51, 76)},
        ("<26", "26 to <51", "51 to <76", "76+"),
    )
    for options in ({}, {"bins": {"A": 4}}, {"bins": {"A": [26, 51, 76]}}):
        assert rows({"A": [70, 71, 500]}, network, **options) == [("51 to <76",), ("51 to <76",), ("76+",)]
    with pytest.raises(DirinetError, match=r"already cuts 'A' at \[26.0, 51.0, 76.0\]"):
        read({"A": [1]}, network, bins={"A": [50]})


def test_declared_states_name_the_bins_and_may_stand_in_the_data():
    network = Network("Age", {"Age": ["child", "adult", "senior"]}, bins=AGES)
    assert rows({"Age": [70, "child", 30]}, network) == [("senior",), ("child",), ("adult",)]
    with pytest.raises(DirinetError, match="cut into 3 bins, but has the 2 states"):
        read({"Age": [1]}, Network("Age", {"Age": 2}), bins=AGES)


@pytest.mark.parametrize("data", ["A\n1\n2\n-99\n-99.00\n", {"A": np.array([1, 2, -99, -99])}])
def test_a_number_listed_as_missing_is_not_cut(data):
    assert rows(data, bins={"A": 2}, missing=["-99"]) == [("<2",), ("2+",), (None,), (None,)]


def test_quantiles_count_weights_as_repeated_rows():
    weighted = read({"A": [1, 2, 3, 4, 9], "n": [1, 1, 1, 3, 0]}, weights="n", bins={"A": 2})
    assert weighted.network.bins == read({"A": [1, 2, 3, 4, 4, 4]}, bins={"A": 2}).network.bins == {"A": (4,)}


def test_ties_and_other_faults():
    with pytest.warns(DirinetWarning, match="leave 'A' with 2 quantile groups and not 4"):
        read({"A": [0] * 9 + [1]}, bins={"A": 4})
    with pytest.raises(DirinetError, match="2 quantile groups and not 3, one for each of its states"):
        read({"A": [0, 1]}, Network("A", {"A": list("abc")}), bins={"A": 3})
    with pytest.raises(DirinetError, match="fewer than two different numbers"):
        read({"A": [5, 5]}, bins={"A": 2})
    with pytest.raises(DirinetError, match="'old' at line 3 .* is not a number, but the column 'Age' is cut"):
        read("Age\n3\nold\n", bins=AGES)
    with pytest.raises(DirinetError, match="cannot have 1,000,000,000 bins"):
        read({"A": [1, 2]}, bins={"A": 10**9})


def test_quantiles_of_a_large_file_are_exact():
    values = np.random.default_rng(0).lognormal(size=600)
    with small_batches():
        cases = read("A,B\n" + "".join(f"{value},x\n" for value in values), "A", bins={"A": 5}).cases
    assert cases.codes[0].tolist() == (values.argsort().argsort() // 120).tolist()


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.dictionaries(st.floats(-1e9, 1e9), st.integers(1, 9), min_size=2, max_size=12), st.integers(2, 6))
def test_no_other_cut_comes_nearer_to_a_quantile(weights, groups):
    values = sorted(weights)
    cuts = quantile_cuts(np.array(values), np.array([weights[v] for v in values], float), groups)

    def below(cut):
        return sum(weight for value, weight in weights.items() if value < cut)

    assert 0 < len(cuts) == len(set(map(below, cuts))) < groups
    for k in range(1, groups):
        target = sum(weights.values()) * k / groups
        best = min(abs(below(cut) - target) for cut in values[1:])
        assert min(abs(below(cut) - target) for cut in cuts) == pytest.approx(best)

import re

import pytest

from dirinet.core.errors import DirinetError, DirinetWarning
from dirinet.formats.networks import read_network, write_network
from tests.formats.networks.helpers import lopsided, read_text

HEAD = """net { note = "50% \\"; }"; }  % a comment
node A { states = ("t" "f"); }
discrete node B { states = ("x" "y" "z"); }
potential (A) { data = (0.25 0.75); experience = 4; }
"""


def test_experience_becomes_strengths(tmp_path):
    text = HEAD + "potential (B | A) { data = ((.7 .2 .1) % A=t\n (.1 .3 .6)); experience = (10 2.5e-1); }"
    network = read_text(tmp_path, "n.net", text)
    assert network.tables["B"].tolist() == [[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]]
    assert (network.strengths["A"], network.strengths["B"].tolist()) == (4, [10, 0.25])
    with pytest.warns(DirinetWarning, match="Negative experience of 'B'"):
        assert read_text(tmp_path, "n.net", text.replace("(10", "(-1")).strengths["B"].tolist() == [0, 0.25]


def test_strengths_are_written_as_experience(tmp_path):
    network = lopsided(strengths={"A": 7, "C": [[1, 2], [3, 4], [5, 6.5]]})
    write_network(network, tmp_path / "n.net")
    assert "experience = ((1.0 2.0)\n    (3.0 4.0)\n    (5.0 6.5));" in (tmp_path / "n.net").read_text()
    assert read_network(tmp_path / "n.net") == network


def test_a_class_with_typed_states(tmp_path):
    text = """class C { inputs = (); outputs = ();
        node A { subtype = boolean; states = ("" ""); }
        node B { subtype = number; states = ("" ""); state_values = (1.0 2.5); }
        node C { subtype = interval; states = ("" ""); state_values = (-infinity 0 10); }
        potential (C | B A) { model_nodes = (); model_data = (if (A, B == 1, B >= 2)); }
    }"""
    network = read_text(tmp_path, "n.net", re.sub("model_data.*;", "", text))
    assert dict(network.declared_states) == {
        "A": ("false", "true"),
        "B": ("1", "2.5"),
        "C": ("-infinity to 0", "0 to 10"),
    }
    assert network.parents("C") == ("B", "A")
    with pytest.raises(DirinetError, match="table of 'C' is given by expressions only"):
        read_text(tmp_path, "n.net", text)


def test_a_potential_without_data_is_uniform(tmp_path):
    with pytest.warns(DirinetWarning, match="no probabilities for 'B'; they were made uniform"):
        assert read_text(tmp_path, "n.net", HEAD + "potential (B |) {}").tables["B"].tolist() == [1 / 3] * 3


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("continuous decision D { }", "Line 5, column 21: 'D' is a continuous decision node"),
        ("utility U { } potential (B) { data = (1 0 0); }", "no table of values for the utility 'U'"),
        ("discrete function F { }", "'F' is a function node"),
        ("instance I : Other (X = A; Y = Z) { }", "'I' is an instance of another network"),
        ("node C { }", "'C' has no states"),
        ('node C { label = "c"\n states = ("a"); }', "Line 6, column 2: Expected ';', but found 'states"),
        ("potential (B) { data = (.9 .2 -.1); }", "The row 'B' has a negative value"),
        ("potential (B) { data = ((1 0 0); }", "The table of 'B' has a bracket without its partner"),
        ("potential (B) { data = (1 0 0); data = (0 1 0); }", "`data` is given twice"),
        ("potential (B) { data = (1 0 0); experience = (1 2); }", "experience of 'B' needs 1 number"),
        ("potential (A B) { }", "A potential needs one variable before the bar, not 'A B'"),
        ("", "It gives no probabilities for 'B'"),
    ],
)
def test_faults(tmp_path, rest, message):
    with pytest.raises(DirinetError, match=re.escape(message)):
        read_text(tmp_path, "n.net", HEAD + rest)


def test_rows_are_divided_by_their_sums_and_residues_are_zero(tmp_path):
    text = HEAD + "potential (B | A) { data = ((10 90 0) (0.5 0.50000012 -1.2e-7)); }"
    with pytest.warns(DirinetWarning) as notices:
        table = read_text(tmp_path, "n.net", text).tables["B"]
    assert table[0].tolist() == [0.1, 0.9, 0]
    assert (table[1, 0], table[1, 2]) == (pytest.approx(0.5, abs=1e-6), 0)
    first, second = (str(notice.message) for notice in notices)
    assert "Rows of 'B' do not sum to 1" in first
    assert "just below 0 in 'B'" in second

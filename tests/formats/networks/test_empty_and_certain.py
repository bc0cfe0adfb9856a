"""Rows with no data in NET, and variables with one state in XDSL."""

import pytest

import dirinet as dn

COUNTS = """net {}
node A { states = ("t" "f"); }
node B { states = ("x" "y"); }
potential (A) { data = (8 0); }
potential (B | A) { data = ((6 2) (0 0)); }
"""


def test_a_row_of_counts_with_no_data_is_uniform(tmp_path):
    (tmp_path / "n.net").write_text(COUNTS)
    with pytest.warns(dn.DirinetWarning) as notices:
        network = dn.read_network(tmp_path / "n.net")
    assert network.tables["B"].tolist() == [[0.75, 0.25], [0.5, 0.5]]
    assert any("Rows of 'B' are all zeros" in str(notice.message) for notice in notices)


def test_xdsl_refuses_a_variable_with_one_state(tmp_path):
    network = dn.Network(["A"], {"A": ["only"]}, tables={"A": [1.0]})
    with pytest.raises(dn.DirinetError, match="at least two states in a node, but 'A' has one"):
        dn.write_network(network, tmp_path / "n.xdsl")
    assert not list(tmp_path.iterdir())

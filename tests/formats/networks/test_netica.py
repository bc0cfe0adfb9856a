import re

import pytest

from dirinet.core.errors import DirinetError, DirinetWarning
from tests.formats.networks.helpers import read_text

HEAD = """// ~->[DNET-1]->~
bnet N { comment = "see http://a.b; \\
    and more"; visual V1 { nodefont = font {shape= "Arial"; size= 9;}; };
node A { kind = NATURE; discrete = TRUE; states = (t, f); parents = (); probs = (0.25, /* t */ 0.75); };
"""


def read(folder, rest):
    return read_text(folder, "n.dne", HEAD + rest + "\n};")


def test_nested_tables_and_numcases(tmp_path):
    network = read(
        tmp_path,
        """node B { statetitles = ("x 1", "y", "z"); parents = (A); numcases = (10, 2);
            probs = ((0.7, 0.2, 0.1),  // t
                     (0.1, 0.3, 0.6)); visual V1 { link 1 { path = ((1, 2), (3, 4)); }; }; };""",
    )
    assert network.states("B") == ("x 1", "y", "z")
    assert network.tables["B"].tolist() == [[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]]
    assert network.strengths["B"].tolist() == [10, 2]


def test_deterministic_nodes_are_expanded(tmp_path):
    network = read(
        tmp_path,
        """node B { numstates = 3; parents = (A); chance = DETERMIN; functable = (#2, #0); };
           node C { states = (u, v); parents = (B, A); functable = ((u, v), (v, v), (u, u)); };""",
    )
    assert network.tables["B"].tolist() == [[0, 0, 1], [1, 0, 0]]
    assert network.tables["C"][..., 1].tolist() == [[0, 1], [1, 1], [0, 0]]


def test_a_discretized_node_with_a_table_is_discrete(tmp_path):
    network = read(tmp_path, "node B { discrete = FALSE; levels = (0, 1.5, INFINITY); probs = (.4, .6); };")
    assert network.states("B") == ("0 to 1.5", "1.5 to INFINITY")


def test_fields_are_inherited(tmp_path):
    network = read(
        tmp_path,
        "define node coin { states = (h, t); probs = (.5, .5); }; node B (coin) { probs = (.1, .9); };",
    )
    assert network.variables == ("A", "B")
    assert (network.states("B"), network.tables["B"].tolist()) == (("h", "t"), [0.1, 0.9])


def test_a_title_on_the_drawing_is_left_out(tmp_path):
    assert read(tmp_path, "node TITLE1 { kind = CONSTANT; discrete = FALSE; };").variables == ("A",)


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("node U { kind = UTILITY; };", "no table of values for the utility 'U'"),
        ("node X { kind = NATURE; discrete = FALSE; };", "'X' is a continuous node"),
        ("node K { kind = CONSTANT; }; node B { states = (a); parents = (K); };", "'K' is a constant node"),
        ("node B { states = (a); parents = (A); delays = ((1)); };", "'B' is a temporal node"),
        ('node B { states = (a); equation = "B = 1"; };', "table of 'B' is given by an equation only"),
        ("node B { states = (a, b); probs = (@odd, 1); };", "The table of 'B' holds '@odd'"),
        ("node B { states = (a, b); parents = (A); probs = (.3, .7); };", "needs 4 numbers, but has 2"),
        ("node B { states = (a, b, c); probs = (.8, .7); };", "The row 'B' has a negative value"),
        ("node B { discrete = FALSE; levels = (0, 1); functable = (2); };", "'2' is not a state of 'B'"),
        ("param P { kind = DISCONNECTED; states = (a, b); };", "'P' is a `param`: a disconnected parent"),
        ("node B { states = (a, b); functable = (c); };", "'c' is not a state of 'B'"),
        (
            "node B { states = (a); parents = (A); functable = (a); };",
            "a state for each of 2 rows, but has 1",
        ),
        ("node B (coin) { };", "The class 'coin' is not defined"),
        ("node B { states = (a)\n probs = (1); };", "Line 6, column 2: Expected ';'"),
    ],
)
def test_faults(tmp_path, rest, message):
    with pytest.raises(DirinetError, match=re.escape(message)):
        read(tmp_path, rest)


@pytest.mark.parametrize(
    ("table", "rows", "notice"),
    [
        ("", [[0.5, 0.5], [0.5, 0.5]], "no probabilities for 'B'; they were made uniform"),
        ("probs = ((.2, .8), (@imposs, @imposs));", [[0.2, 0.8], [0.5, 0.5]], "rows of 'B' are undefined"),
        ("probs = (@undef, @undef, .2, .8);", [[0.5, 0.5], [0.2, 0.8]], "rows of 'B' are undefined"),
        ("probs = (*, *, .2, .8); numcases = (*, 3);", [[0.5, 0.5], [0.2, 0.8]], "rows of 'B' are undefined"),
        ("functable = (b, @undef);", [[0, 1], [0.5, 0.5]], "rows of 'B' are undefined"),
        ("probs = ((.25), (1));", [[0.25, 0.75], [1, 0]], "leave out the last probability"),
    ],
)
def test_values_that_must_be_supplied_get_a_notice(tmp_path, table, rows, notice):
    with pytest.warns(DirinetWarning, match=notice):
        network = read(tmp_path, f"node B {{ states = (a, b); parents = (A); {table} }};")
    assert network.tables["B"].tolist() == rows


def test_a_file_cut_off_between_nodes_is_an_error(tmp_path):
    with pytest.raises(DirinetError, match="the file ends"):
        read_text(tmp_path, "n.dne", HEAD + "node B { states = (a, b); };")


def test_escapes_are_bytes(tmp_path):
    network = read(tmp_path, r'node B { statetitles = ("caf\C3\A9", "a\\C3"); probs = (.5, .5); };')
    assert network.states("B") == ("café", r"a\C3")


def test_a_function_gives_numbers_among_the_levels(tmp_path):
    network = read(
        tmp_path,
        """node B { discrete = FALSE; levels = (0, 0, 5, INFINITY); parents = (A); functable = (0, 5); };
           node C { discrete = FALSE; levels = (10, 5, 0); parents = (A); functable = (10, 2.5); };
           node D { states = (lo, hi); levels = (-1, 1); parents = (A); functable = (1, -1); };""",
    )
    assert network.states("B") == ("0 to 0", "0 to 5", "5 to INFINITY")
    assert [network.tables[name].argmax(axis=1).tolist() for name in "BCD"] == [[0, 2], [0, 1], [1, 0]]

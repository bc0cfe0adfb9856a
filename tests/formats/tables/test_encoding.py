"""States, gaps, weights, interventions and the other rules that hold for every source."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dirinet.core.errors import DirinetError, DirinetWarning, LimitError
from dirinet.core.limits import limits
from dirinet.core.network.model import Network
from dirinet.formats.tables import read_cases
from tests.formats.tables.helpers import read, rows, rows_of, states

pytestmark = pytest.mark.filterwarnings("error::dirinet.core.errors.DirinetWarning")


def lone(*declared):
    return Network("A", {"A": declared})


def test_floats_with_a_gap_have_whole_states():
    network, cases, summary = read(pd.DataFrame({"A": [0, 1, np.nan, 1]}))
    assert (network.states("A"), cases.codes.tolist(), summary.gaps) == (
        ("0", "1"),
        [[0, 1, -1, 1]],
        {"A": 1},
    )


def test_none_is_a_state():
    network, cases, summary = read("A\nNone\nLow\nNone\n")
    assert (network.states("A"), cases.codes.tolist(), summary.gaps) == (("Low", "None"), [[1, 0, 1]], {})


@pytest.mark.parametrize("data", ["A\n", "A,B\n", {"A": []}, pd.DataFrame({"A": []})])
def test_no_cases(data):
    assert read(data, lone("x", "y")).cases.codes.shape == (1, 0)
    with pytest.raises(DirinetError, match="no value of 'A', so its states are not known. Declare"):
        read(data, "A")


def test_odd_names_stay_intact():
    names = ["draw", "chain", "mean", "M. Work", "a/b", "<b>", *map(str, range(94))]
    text = ",".join(names) + "\n" + ",".join("x" * 100) + "\n"
    assert (
        read(text).network.variables
        == read({name: ["x"] for name in names}).network.variables
        == tuple(names)
    )


def test_an_unknown_state_is_an_error_or_on_request_a_gap():
    with pytest.raises(DirinetError, match="'hihg' at line 3 of .* not a state of 'A'. Did you mean 'high'"):
        read("A\nlow\nhihg\n", lone("low", "high"))
    with pytest.warns(DirinetWarning, match="not states of 'A' are treated as gaps, in 2 rows: '2'"):
        network, cases, summary = read({"A": [2, 1, 2]}, lone(0, 1), unknown_as_gap=True)
    assert (rows_of(network, cases), summary.gaps) == ([(None,), ("1",), (None,)], {"A": 2})


def test_the_order_of_states():
    assert states({"A": ["b10", "b9", 10, 9.5, "B1"]}) == ("9.5", "10", "B1", "b9", "b10")
    assert read("A\nLow\n", lone("High", "Medium", "Low")).cases.codes.tolist() == [[2]]
    column = pd.Categorical(["lo", "?"], ["lo", "mid", "?", "hi"])
    assert states({"A": column}) == ("lo", "mid", "hi")
    assert read({"A": column}, lone("x", "lo")).cases.codes.tolist() == [[1, -1]]


def test_labels_are_matched_as_text():
    assert states({"A": [1, 1.0, "1", " 1.0 ", np.int8(1)]}) == ("1",)
    assert states("A\n01\n1\n1.10\n1.1\n", categorical="A") == ("01", "1", "1.1", "1.10")
    assert states(pd.DataFrame({"A": pd.Series([1, True], dtype=object)}), letter_case="keep") == (
        "1",
        "True",
    )
    assert rows('A,B\n"1,5",x\n', lone(1.5)) == [("1.5",)]
    with pytest.raises(DirinetError, match="'1,000' .* is not a state"):
        read('A,B\n"1,000",x\n', lone(1, 1000))


def test_letter_case_against_declared_names():
    assert rows("a\nYES\nno\n", lone("Yes", "No")) == [("Yes",), ("No",)]
    assert rows("A\nAa\nAA\n", lone("AA", "Aa")) == [("Aa",), ("AA",)]
    assert rows("a,A\n1,2\n", "A -> a") == [("2", "1")]
    with pytest.raises(DirinetError, match="'aa' .* could be any of 'AA', 'Aa'"):
        read("A\naa\n", lone("AA", "Aa"))
    with pytest.raises(DirinetError, match="'Aa' .* is not a state"):
        read("A\nAa\n", lone("AA", "bb"), letter_case="keep")
    with pytest.raises(DirinetError, match="'Ab' could be any of the columns 'AB', 'ab'"):
        read("AB,ab\n1,2\n", "Ab")
    with pytest.raises(DirinetError, match="no column 'a'"):
        read("A\n1\n", "A -> a")


def test_letter_case_without_declared_states():
    text = "A\nyes\nYes\nyes\nno\n"
    assert rows(text) == [("yes",), ("yes",), ("yes",), ("no",)]
    assert states({"A": ["male", "male", "Male", "male.", "ｍａｌｅ", "M", *["m"] * 30]}) == ("m", "male")
    for labels in (["AA", "Aa"] * 9, ["AA"] * 99 + ["Aa"], ["a", "A"] * 9, ["True", "1"]):
        with pytest.raises(DirinetError, match=r"\(case \d+ .*may mean the same.*'merge'.*'keep'"):
            read({"A": labels})
        assert len(states({"A": labels}, letter_case="merge")) == 1
    assert states(text, letter_case="keep") == ("no", "Yes", "yes")
    assert states({"A": pd.Categorical(["AA", "Aa"])}) == ("AA", "Aa")


def test_gaps():
    column = {"A": ["x", "", " ", "?", "*", "NA", "N/A", "NaN", "nan", None, float("nan"), pd.NA, pd.NaT]}
    assert rows(column) == [("x",)] + [(None,)] * 12
    assert rows({"A": ["NA", "?"]}, lone("EU", "NA")) == [("NA",), (None,)]
    assert rows({"A": ["NA", -99.0, "x"]}, missing=[-99]) == [(None,), (None,), ("x",)]
    assert rows({"A": ["NA", "?", "x"]}, not_missing="NA") == [("NA",), (None,), ("x",)]
    assert rows({"A": ["NA", "?"]}, missing=[]) == [("NA",), ("?",)]
    assert rows("A\nx\nn/a\n#DIV/0!\n#NV\nNULL\n-\n") == [("x",), *[(None,)] * 4, ("-",)]
    assert rows("A\n1\n.\n.a\n-\n2\n") == [("1",), *[(None,)] * 3, ("2",)]
    assert rows({"A": np.array([1, np.nan])}, missing=[]) == [("1",), (None,)]
    assert rows({"A": ["x", "none"]}, lone("x", "none"), missing="none") == [("x",), (None,)]


def test_a_label_that_may_be_a_gap_must_be_settled():
    with pytest.raises(DirinetError, match=r"'null' in the column 'A' \(line 3 .*`missing=`.*`not_missing=`"):
        read("A\nx\nnull\n")
    assert states("A\nx\nnull\n", missing="null") == ("x",)
    assert states("A\nx\nnull\n", not_missing="null") == ("null", "x")
    assert states("A\nTotal\nPartial\nTotal\n") == ("Partial", "Total")


def test_absent_hidden_and_optional_columns():
    with pytest.raises(DirinetError, match=r"no column 'Smoker' in .*Did you mean 'Smokes'.*hidden"):
        read("Smokes,B\nx,y\n", "Smoker -> B")
    hidden = Network("H -> B", {"H": 2}, hidden=["H"])
    network, cases, summary = read("B,Z\ny,z\n", hidden)
    assert (rows_of(network, cases), summary.gaps, summary.unused_columns) == ([(None, "y")], {}, ("Z",))
    with pytest.warns(DirinetWarning, match="hidden variable 'H' has a column"):
        assert rows("B,H\ny,2\n", hidden) == [("2", "y")]
    assert rows("Z,Y\nz,y\nz,y\n", lone("x"), optional=["A"]) == [(None,), (None,)]


def test_without_a_model_the_columns_are_the_variables():
    text = "A,B,n,Empty\nx,y,2,\n"
    with pytest.warns(DirinetWarning, match="'Empty' holds nothing but gaps"):
        network, _, summary = read(text, weights="n")
    assert (network.variables, network.arcs, summary.unused_columns) == (("A", "B"), (), ("Empty",))
    assert read(text, columns=["B", "A"]).network.variables == ("B", "A")
    with pytest.raises(DirinetError, match="no column 'C'.*given in `columns`"):
        read(text, columns=["C"])
    with pytest.raises(DirinetError, match="No column .* is left to be a variable"):
        read("n\n1\n", weights="n")


@pytest.mark.parametrize("n", [201, 30_000])
def test_an_id_column_is_refused(n):
    with pytest.raises(LimitError, match="column 'ID' .*'p0'.* ID .*column_states"):
        read({"ID": [f"p{i}" for i in range(n)]})


def test_limits_can_be_changed():
    with limits(column_states=300):
        assert len(states({"A": range(300)}, categorical="A")) == 300
    assert len(rows({"A": range(300)}, lone(*range(300)))) == 300
    with limits(memory_bytes=1000), pytest.raises(LimitError, match="Holding all the cases"):
        read({"A": [1] * 1000})


def test_weights():
    _, cases, summary = read("A,freq\nx,2\n?,0.5\ny,0\n", "A", weights="Freq")
    assert cases.weights.tolist() == [2, 0.5, 0]
    assert (summary.rows, summary.cases, summary.gaps, summary.unused_columns) == (3, 2.5, {"A": 0.5}, ())


@pytest.mark.parametrize(
    ("weight", "shown"), [("-1", "'-1'"), ("inf", "'inf'"), ("", "empty"), ("NaN", "'NaN'"), ("1_0", "'1_0'")]
)
def test_bad_weights(weight, shown):
    with pytest.raises(
        DirinetError, match=f"weight in the column 'n' at line 3 of .* is {shown}. Weights are"
    ):
        read(f"A,n\nx,1\ny,{weight}\n", weights="n")


@pytest.mark.parametrize(
    ("separator", "written", "values"),
    [
        (";", ["1,5", "1,250", "2"], [1.5, 1.25, 2]),
        (";", ["1.5", "1.250"], [1.5, 1.25]),
        (";", ["1.234,5", "1 000", "1.000.000"], [1234.5, 1000, 1e6]),
        (",", ['"1,5"', '"1,250"'], [1.5, 1.25]),
        (",", ['"1,234.5"', "1.250", "1e3"], [1234.5, 1.25, 1000]),
    ],
)
def test_numbers_as_people_write_them(separator, written, values):
    text = f"A{separator}n\n" + "".join(f"x{separator}{number}\n" for number in written)
    assert read(text, weights="n").cases.weights.tolist() == values


@pytest.mark.parametrize("text", ['A,n\nx,7\nx,"1,200"\n', "A;n\nx;7\nx;1.200\n", "A\tn\nx\t7\nx\t1,200\n"])
def test_thousands_or_decimals_is_not_guessed(text):
    with pytest.raises(DirinetError, match="'1.200' in the column 'n', at line 3 .* could be 1200"):
        read(text, weights="n")


def test_interventions():
    text = "A,B,C,do,setB\n1,1,1,,no\n1,1,1,a,\n1,1,1,A; B,TRUE\n1,1,1,C,0\n1,1,1,none,1\n"
    listed = read(text, "A -> B", intervened="do").cases.intervened
    assert listed.astype(int).tolist() == [[0, 1, 1, 0, 0], [0, 0, 1, 0, 0]]
    flagged = read(text, "A -> B", intervened={"B": "setB"}).cases.intervened
    assert flagged.astype(int).tolist() == [[0, 0, 0, 0, 0], [0, 0, 1, 0, 1]]
    assert read("A,do\n1,A\n", intervened="do").network.variables == ("A",)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weight": "n"}, "Unknown option 'weight'. Did you mean 'weights'"),
        ({"weights": [1, 2]}, "`weights` must be the name of a column"),
        ({"weights": "m"}, "no column 'm' .*given as `weights`"),
        ({"weights": "Ill"}, "'Ill' cannot be both a variable .* and `weights`"),
        ({"weights": "huge"}, "weights add up to more"),
        ({"missing": {"Ill": "?"}}, "`missing` must be a list"),
        ({"letter_case": "marge"}, "must be 'merge' or 'keep', not 'marge'"),
        ({"bins": 4}, "`bins` must be a dict"),
        ({"bins": {"Il": 4}}, "'Il' is not a variable, so it cannot be in `bins`. Did you mean 'Ill'"),
        ({"sheet": "Data"}, "sheet 'Data' was asked for, but .* not an xlsx workbook"),
        ({"scheduler": 8786}, "`scheduler` must be an address"),
        ({"columns": ["Ill"]}, "Give one or the other"),
        ({"intervened": "typo"}, "'typo' at line 2 of .* lists 'Il', .*Did you mean 'Ill'"),
        ({"intervened": "do"}, "'Ill' was set by an intervention at line 3 .* no value"),
        ({"intervened": {"Ill": "n"}}, "'n' marks interventions, but has '2' at line 3"),
        ({"intervened": {"Z": "n"}}, "'Z' is not a variable, so it cannot be in `intervened`"),
    ],
)
def test_faulty_options(options, message):
    with pytest.raises(DirinetError, match=message):
        read("Ill,n,typo,do,huge\nx,1,Il,,1e308\n?,2,,Ill,1e308\n", "Ill", **options)


def test_options_that_are_none_are_not_given():
    assert rows("A\nx\n?\n", weights=None, missing=None, bins=None, scheduler=None) == [("x",), (None,)]


def test_cases_can_travel():
    assert pickle.loads(pickle.dumps(read("A\nx\n").cases)).describe(0) == "line 2 of '<stream>'"


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(1, 140), st.integers(0, 10**6))
def test_codes_follow_names_and_never_positions(size, seed):
    rng = np.random.default_rng(seed)
    declared = [f"s{i}" for i in rng.permutation(size + int(rng.integers(130)))]
    column = pd.Categorical.from_codes(
        rng.integers(-1, size + 1, 300), [*(f"s{i}" for i in range(size)), "?"]
    )
    expected = [declared.index(value) if value in declared else -1 for value in column]
    assert read({"A": column}, lone(*declared)).cases.codes[0].tolist() == expected


def test_many_whole_numbers_must_be_declared():
    data = {"Age": list(range(20, 50)) * 3}
    with pytest.raises(DirinetError, match=r"'Age' may be measurements or labels.*--bins.*--categorical"):
        read_cases(data, None)
    assert len(read_cases(data, None, bins={"Age": 3}).network.states("Age")) == 3
    assert len(states(data, categorical="Age")) == 30
    assert len(read_cases(data, Network("Age", {"Age": range(20, 50)})).network.states("Age")) == 30


@pytest.mark.parametrize("data", [{"A": ["x", "\x1b[31mred"]}, {"\x1b]0;A\x07": ["x"]}, {"A": ["a\u202eb"]}])
def test_control_characters_are_refused_and_shown_escaped(data):
    with pytest.raises(DirinetError, match="holds a control character") as caught:
        read(data)
    assert str(caught.value).isprintable()

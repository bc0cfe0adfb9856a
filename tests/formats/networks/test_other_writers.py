"""What other programs really write, and names that must be respelled for them."""

import numpy as np
import pytest

from dirinet.core.errors import DirinetWarning
from dirinet.core.network.model import Network
from dirinet.formats.networks import read_network, write_network
from tests.formats.networks.helpers import read_text
from tests.shared import shared


def test_early_javabayes_opens_with_a_declaration_in_capitals(tmp_path):
    text = """<?XML VERSION="1.0"?>\n<BIF><NETWORK>
        <VARIABLE><NAME>A</NAME><VALUE>t</VALUE><VALUE>f</VALUE></VARIABLE>
        <PROBABILITY><FOR>A</FOR><TABLE>0.25 0.75</TABLE></PROBABILITY></NETWORK></BIF>"""
    assert read_text(tmp_path, "n.xml", text).tables["A"].tolist() == [0.25, 0.75]


@pytest.mark.parametrize(
    ("early", "twin"),
    [
        ("javabayes_asia_early.xml", "dialects/javabayes_asia.bif"),
        ("javabayes_dog_early.xml", "dialects/javabayes_dog_problem.bif"),
        ("netica_asia_early.dnet", "more_dialects/javabayes_asia_early.xml"),
    ],
)
@pytest.mark.filterwarnings("ignore:The rows of .* leave out the last")
def test_early_files_read_as_their_twins(early, twin):
    ours, theirs = read_network(shared(f"more_dialects/{early}")), read_network(shared(twin))
    tables = {name.replace("-", "_"): table for name, table in theirs.tables.items()}
    assert set(ours.tables) == set(tables)
    for name, table in ours.tables.items():
        np.testing.assert_allclose(table, tables[name], atol=1e-12, err_msg=name)


def test_files_that_leave_values_to_the_program():
    with pytest.warns(DirinetWarning) as notices:
        assert (
            read_network(shared("more_dialects/netica_no_table.dne")).tables["Skill"].tolist() == [1 / 3] * 3
        )
    assert "no probabilities for 'Skill'" in str(notices[0].message)
    with pytest.warns(DirinetWarning, match="divided by its sum"):
        assert read_network(shared("more_dialects/hugin_unnormalised.net")).tables["C4"].tolist() == [
            0.1,
            0.9,
        ]


@pytest.mark.parametrize(
    ("body", "states"),
    [
        ("<state /><state /><intervals>0 1.5 10</intervals>", ("0 to 1.5", "1.5 to 10")),
        ('<state id="low" /><state id="" /><intervals>0 1 2</intervals>', ("low", "1 to 2")),
        ("<state /><state /><pointvalues>3 7</pointvalues>", ("3", "7")),
    ],
)
def test_xdsl_states_without_ids_are_named_by_their_values(tmp_path, body, states):
    text = f'<smile><nodes><cpt id="A">{body}<probabilities>.5 .5</probabilities></cpt></nodes></smile>'
    assert read_text(tmp_path, "n.xdsl", text).states("A") == states


def test_an_assumed_encoding_gets_a_notice(tmp_path):
    (tmp_path / "m.toml").write_bytes('[variables.A]\nstates = ["café"]'.encode("cp1252"))
    with pytest.warns(DirinetWarning, match="Windows-1252 was assumed, which gives 'café'"):
        assert read_network(tmp_path / "m.toml").states("A") == ("café",)


@pytest.mark.parametrize("extension", ["bif", "xdsl", "net"])
def test_respelled_names_keep_their_meaning(tmp_path, extension):
    states = {"性别": ["男", "女"], "Ответ": ["да", "нет"], "T": ["(-10, -5]", "(5, 10]"]}
    network = Network(list(states), states, tables={name: [0.5, 0.5] for name in states})
    with pytest.warns(DirinetWarning, match="'性别' became 'XingBie'"):
        write_network(network, path := tmp_path / f"n.{extension}")
    read = read_network(path)
    assert (read.states("XingBie"), read.states("Otvet")) == (("Nan", "Nu"), ("da", "net"))
    assert [state.removeprefix("x") for state in read.states("T")] == ["minus_10_to_minus_5", "5_to_10"]
    assert ('label = "性别";' in path.read_text("utf-8")) == (extension == "net")

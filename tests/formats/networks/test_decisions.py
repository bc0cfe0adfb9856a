import pickle

import numpy as np
import pytest

import dirinet as dn
from tests.decision_oracle import best_value, random_diagram, wildcatter
from tests.formats.networks.helpers import read_text
from tests.shared import shared

SUMS = """<smile><nodes>
<decision id="D"><state id="a"/><state id="b"/></decision>
<utility id="U"><parents>D</parents><utilities>1 2</utilities></utility>
<utility id="V"><parents>D</parents><utilities>10 0</utilities></utility>
<mau id="M"><parents>U V</parents><weights>2 -1</weights></mau>
<mau id="N"><parents>M U</parents>{}</mau>
</nodes></smile>"""


@pytest.mark.parametrize("extension", ["toml", "net", "xdsl", "xml"])
@pytest.mark.parametrize("network", [wildcatter(), random_diagram(1), random_diagram(2)])
def test_a_diagram_comes_back_whole(tmp_path, network, extension):
    dn.write_network(network, tmp_path / f"d.{extension}")
    assert dn.read_network(tmp_path / f"d.{extension}") == network == pickle.loads(pickle.dumps(network))
    assert network != network.replace(nodes={name: dn.Utility(-v) for name, v in network.utilities.items()})


@pytest.mark.parametrize("seed", range(4))
def test_pyagrum_takes_and_gives_the_same_diagram(tmp_path, seed):
    gum = pytest.importorskip("pyagrum")
    network = random_diagram(seed)
    dn.write_network(network, tmp_path / "ours.bifxml")
    gum.saveID(dn.to_pyagrum(network), str(tmp_path / "theirs.bifxml"))
    for other in (
        dn.from_pyagrum(dn.to_pyagrum(network)),
        dn.from_pyagrum(gum.loadID(str(tmp_path / "ours.bifxml"))),
        dn.read_network(tmp_path / "theirs.bifxml"),
    ):
        ordered = other.replace(structure={name: other.parents(name) for name in network.variables})
        assert best_value(ordered) == pytest.approx(best_value(network), rel=1e-4)


def test_the_files_of_netica_and_genie():
    testing = dn.read_network(shared("dialects/netica_cost_of_testing.dne"))
    assert testing.decisions == ("Test", "Instruction")
    assert testing.utilities["TestCost"].tolist() == [-0.1, 0]
    assert testing.strengths.keys() == {"Screening"}
    assert best_value(testing) == pytest.approx(0.675)
    assert best_value(dn.read_network(shared("dialects/genie_pinball_decision.xdsl"))) == pytest.approx(
        276.25
    )


def test_the_weights_of_genies_sums_go_into_the_utilities(tmp_path):
    with pytest.warns(dn.DirinetWarning, match="weights of 'N', 'M'"):
        network = read_text(tmp_path, "m.xdsl", SUMS.format("<weights>3 1</weights>"))
    assert {name: v.tolist() for name, v in network.utilities.items()} == {"U": [7, 14], "V": [-30, 0]}
    with pytest.raises(dn.DirinetError, match="'N' is not a plain weighted sum"):
        read_text(tmp_path, "m.xdsl", SUMS.format("<expression>M*U</expression>"))


def test_names_are_respelled_and_shapes_drawn(tmp_path):
    network = dn.Network('"a b" -> "c d"', nodes={"a b": dn.Decision(), "c d": dn.Utility({"x": 1, "y": 2})})
    with pytest.warns(dn.DirinetWarning, match="'c d' became 'c_d'"):
        dn.write_network(network, tmp_path / "d.net")
    assert dn.read_network(tmp_path / "d.net").utilities["c_d"].tolist() == [1, 2]
    dn.write_network(network, tmp_path / "d.dot")
    assert (
        '"a b" [shape=box];\n  "c d" [shape=diamond];\n  "a b" -> "c d"' in (tmp_path / "d.dot").read_text()
    )
    assert all(mark in network._repr_html_() for mark in ('rx="0"', "c d", 'data-from="0" data-to="1"'))


@pytest.mark.parametrize(
    ("structure", "more", "message"),
    [
        ("D -> U -> X", {}, "'U' is a utility, so it cannot be a parent of 'X'"),
        ("D -> U, X -> U", {"states": {"X": 2}}, "In the utility 'U': The value is keyed 'a', but needs one"),
        ("D -> U", {"states": {"D": ["a", "b", "c"]}}, "No value is given for D=c"),
        ("D -> U", {"nodes": {"U": dn.Utility([1, 2])}}, "The states of 'D' are not known"),
        ("D -> U", {"nodes": {"U": dn.Utility({"a": np.inf})}}, "must give a finite number"),
        ("X -> U, D", {"numeric": ["X"]}, "'X' is a number, so it has no states"),
        ("X -> D -> U", {"numeric": ["X"]}, "'D' is a decision, .* 'X' is a number. Cut it"),
        ("X, D -> U", {"tied": [["D", "X"]]}, "'D' is a decision, so it cannot be tied"),
    ],
)
def test_a_faulty_diagram_is_refused(structure, more, message):
    nodes = {"D": dn.Decision(), "U": dn.Utility({"a": 0, "b": 1})} | more.get("nodes", {})
    with pytest.raises(dn.DirinetError, match=message):
        dn.Network(structure, **more | {"nodes": nodes})

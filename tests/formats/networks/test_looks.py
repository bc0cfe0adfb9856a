"""Titles, labels and positions, from other programs' files and in the model file."""

import pytest

import dirinet as dn
from tests.shared import shared

pytestmark = pytest.mark.filterwarnings("ignore::dirinet.DirinetWarning")


@pytest.mark.parametrize(
    ("file", "name", "title", "position"),
    [
        ("netica_cost_of_testing.dne", "Skill1", "Skill At Time 1", (156, 300)),
        ("genie_pinball_decision.xdsl", "RentalRate", "Rental Rate", (182.5, 139)),
        ("samiam_cancer.net", "D", "D: Coma", (147, 256)),
        ("javabayes_dog_v03.xml", "light-on", "", (73, 165)),
        ("javabayes_dog_problem.bif", "light_on", "", (73, 165)),
    ],
)
def test_they_are_read(file, name, title, position):
    assert dn.read_network(shared(f"dialects/{file}")).looks[name] == (title, {}, position)


def test_netica_gives_labels_and_a_bad_position_is_left_out(tmp_path):
    node = 'states = (lo, hi); statetitles = ("", "High"); visual V1 { center = (1, x); };'
    (tmp_path / "n.dne").write_text(f"bnet N {{ node A {{ {node} }}; }};", encoding="utf-8")
    assert dn.read_network(tmp_path / "n.dne").looks["A"] == ("", {"hi": "High"}, None)


@pytest.mark.parametrize("suffix", ["toml", "xdsl", "net"])
def test_they_are_written(tmp_path, suffix):
    looks = {
        "A": {"title": "Age <65", "labels": {"y": "Yes"}, "position": (0, 0)},
        "B": {"position": (30, 90)},
    }
    tables = {"A": [0.5, 0.5], "B": [[1, 0], [0, 1]]}
    network = dn.Network("A -> B", dict.fromkeys("AB", ("y", "n")), tables=tables, looks=looks)
    dn.write_network(network, tmp_path / f"n.{suffix}")
    first, second = dn.read_network(tmp_path / f"n.{suffix}").looks.values()
    assert (first.title, first.labels) == ("Age <65", {"y": "Yes"} if suffix == "toml" else {})
    assert [b - a for a, b in zip(first.position, second.position, strict=True)] == [30, 90]


def test_they_follow_a_model_and_do_not_change_it():
    network = dn.Network("A -> B", looks={"A": {"labels": {"x": "Ex", "z": "Zed"}}, "B": {"title": "Bee"}})
    assert network == dn.Network("A -> B")
    assert dict(network.replace(structure="A", states={"A": ["x", "y"]}).looks) == {
        "A": ("", {"x": "Ex"}, None)
    }


@pytest.mark.parametrize(
    ("looks", "message"),
    [
        ({"C": {"title": "c"}}, "'C' is not a variable"),
        ({"A": {"labels": {3: "three"}}}, "not a state of 'A'"),
        ({"A": {"position": (1, float("inf"))}}, "two finite numbers"),
        ({"A": {"colour": "red"}}, "may have a `title`"),
        ({"A": "Age"}, "may have a `title`"),
    ],
)
def test_bad_looks(looks, message):
    with pytest.raises(dn.DirinetError, match=message):
        dn.Network("A -> B", {"A": 2}, looks=looks)

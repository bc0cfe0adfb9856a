"""Gaussian and noisy-MAX nodes in other programs' formats, and the refusal of what a format cannot hold."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dirinet as dn
from tests.formats.networks.helpers import read_text, seeded
from tests.formats.networks.test_xml import NOISY, XDSL
from tests.shared import shared

NET = """net {{ }} node A {{ states = ("a" "b"); }} continuous node X {{ }} continuous node Y {{ }}
potential (A) {{ data = (0.25 0.75); }} potential (X) {{ data = normal (2, 9); }}
potential (Y | X A) {{ data = ({}); }}"""


def filled(model, seed=0):
    rng = np.random.default_rng(seed)
    tables = {t.name: rng.dirichlet(np.ones(t.shape[-1]), t.shape[:-1]) for t in model._layout.tables}
    for node in model._layout.nodes:
        tables[node.name] = node.coefficients(rng.standard_normal((node.size, 1)))[:, 0]
    return model.replace(tables=tables)


def gaussian(node, x="x"):
    structure = {"y": [x, "a", "z", "b"], x: ["a"]}
    return dn.Network(structure, {"a": 2, "b": 3}, numeric=[x, "z"], nodes={"y": node})


def test_a_file_from_hugin():
    network = dn.read_network(shared("dialects/hugin_continuous.net"))
    assert network.numeric == ("E", "D", "C")
    assert network.tables["D"] == pytest.approx([2, 2, 1, 0.5, 1.5, 2**0.5])
    assert network.expect("E") == pytest.approx(2.5 + 4.2 * (0.1 * 3 + 0.9 * 2))


def test_means_as_people_write_them(tmp_path):
    text = NET.format("normal(-1e1-X,4) % a\n NORMAL ( X * 2 + -0.5 + .25 * X, 1E-2 )")
    network = read_text(tmp_path, "n.net", text)
    assert network.tables["X"].tolist() == [2, 3]
    assert network.tables["Y"] == pytest.approx([-10, -1, 2, -0.5, 2.25, 0.1])


@pytest.mark.parametrize(
    ("data", "said"),
    [
        ("normal (1, 1)", "Line 3.*2 in all"),
        ("normal (1, 1) 3 normal (1, 1)", "nothing else"),
        ("normal (1, 1) normal (1, 0)", "variance of 'Y' is 0"),
        ("normal (1, 1) normal (1, wide)", "not a finite number"),
        *(
            (f"normal (1, 1) normal ({mean}, 1)", "must be linear")
            for mean in ["X * X", "2 * A", "1 2", "", "1 +"]
        ),
    ],
)
def test_faults_in_a_continuous_node(tmp_path, data, said):
    with pytest.raises(dn.DirinetError, match=said):
        read_text(tmp_path, "n.net", NET.format(data))


@pytest.mark.filterwarnings("ignore:NET cannot hold every name")
@seeded(12)
@given(
    node=st.sampled_from(
        [dn.Gaussian(), dn.Gaussian(["b", "a"]), dn.Gaussian("b", ["a:z"]), dn.Gaussian((), "a:b")]
    ),
    x=st.sampled_from(["x", "x ray"]),
    seed=st.integers(0, 99),
)
def test_hugin_holds_the_same_distribution(tmp_path_factory, node, x, seed):
    network = filled(gaussian(node, x).replace(scales={"z": (5, 2), "y": (-3, 4)}), seed)
    dn.write_network(network, path := tmp_path_factory.mktemp("net") / "n.net")
    cases, back = network.simulate(30, seed=seed), dn.read_network(path)
    renamed = cases.rename(columns={"x ray": "x_ray"})
    assert dn.log_likelihood(back, renamed) == pytest.approx(dn.log_likelihood(network, cases), rel=1e-10)
    dn.write_network(back, path)
    assert dn.read_network(path) == back


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
def test_pgmpy_holds_linear_gaussians():
    pytest.importorskip("pgmpy")
    network = filled(dn.Network("c -> y, a -> y, a -> c", numeric=["a", "c", "y"]))
    model, cases = dn.to_pgmpy(network), network.simulate(20, seed=1)
    assert model.log_likelihood(cases) == pytest.approx(dn.log_likelihood(network, cases))
    assert dn.from_pgmpy(model) == network
    assert dn.from_pgmpy(dn.to_pgmpy(network.replace(tables=None))).numeric == network.numeric
    with pytest.raises(dn.DirinetError, match="in one network with categories"):
        dn.to_pgmpy(filled(gaussian(dn.Gaussian())))


def test_a_noisy_max_node_is_the_table_that_it_would_become(tmp_path):
    table = read_text(tmp_path, "n.xdsl", XDSL.format(NOISY)).tables["C"]
    network = dn.read_network(tmp_path / "n.xdsl", keep_noisy=True)
    assert network.nodes["C"] == dn.NoisyOR({"A": "f", "B": "y", "C": "absent"})
    assert network.tabulated().tables["C"] == pytest.approx(table)
    (tmp_path / "n.xdsl").write_text(XDSL.format(NOISY.replace("0 0 1", "0 .5 .5", 1)))
    with pytest.warns(dn.DirinetWarning, match="became a table"):
        assert not dn.read_network(tmp_path / "n.xdsl", keep_noisy=True).nodes


@pytest.mark.filterwarnings("ignore::dirinet.DirinetWarning")
@pytest.mark.parametrize("absent", [None, "2", "3"])
def test_genie_holds_noisy_nodes(tmp_path, absent):
    nodes = dict.fromkeys(["c", "d"], dn.NoisyOR(absent))
    network = filled(dn.Network("a -> c, b -> c, c -> d, c -> e", dict.fromkeys("abcde", 3), nodes=nodes))
    dn.write_network(network, tmp_path / "n.xdsl")
    cases = network.simulate(200, seed=1)
    for keep in (False, True):
        back = dn.read_network(tmp_path / "n.xdsl", keep_noisy=keep)
        found = dn.log_likelihood(back, "x" + cases.astype(str))
        assert found == pytest.approx(dn.log_likelihood(network, cases))


def test_forty_causes(run):
    causes = [f"c{i}" for i in range(40)]
    states = dict.fromkeys([*causes, "y"], ("yes", "no"))
    network = filled(dn.Network({"y": causes}, states, nodes={"y": dn.NoisyOR("no")}))
    dn.write_network(network, "n.xdsl")
    assert "--keep-noisy" in run("convert", "n.xdsl", "n.toml")[2]
    assert run("convert", "n.xdsl", "n.toml", "--keep-noisy")[0] == 0
    assert dn.read_network("n.toml").tables["y"] == pytest.approx(network.tables["y"])


LOGISTIC = dn.Network("a -> y", {"a": 2, "y": 2}, nodes={"y": dn.Logistic()})


@pytest.mark.parametrize(
    ("model", "name", "said"),
    [
        *(
            (LOGISTIC, f"n.{kind}", r"'y', which is Logistic.*tabulated")
            for kind in ["bif", "xml", "net", "xdsl"]
        ),
        (gaussian(dn.Gaussian()), "n.xdsl", r"which is Gaussian.*Hugin's \.net"),
        (gaussian(dn.Gaussian(terms="x:z")), "n.net", "the term 'x:z' of 'y'"),
        (dn.Network("y", nodes={"y": dn.Poisson()}), "n.net", r"'y', which is Poisson.*\.toml"),
        (dn.Dynamic("lag(y) -> y", {"y": 2}), "n.net", r"over time.*\.toml"),
    ],
)
def test_a_format_says_what_it_cannot_hold(tmp_path, model, name, said):
    with pytest.raises(dn.DirinetError, match=said):
        dn.write_network(filled(model), tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_the_way_round(run):
    dn.write_network(network := filled(LOGISTIC), "n.toml")
    assert run("convert", "n.toml", "n.bif", "--tables")[0] == 0
    intercept, slope = network.tables["y"]
    odds = np.exp([intercept, intercept + slope])
    assert dn.read_network("n.bif").tables["y"][:, 1] == pytest.approx(odds / (1 + odds))
    tied = dn.Network("a, b", {"a": 2}, tied=[["a", "b"]], tables={"a": [0.2, 0.8]})
    with pytest.warns(dn.DirinetWarning, match="no place for the network's ties"):
        dn.write_network(tied, "t.bif")
    assert dn.read_network("t.bif").tables["b"].tolist() == [0.2, 0.8]


def test_graphviz_labels_lags(tmp_path):
    dn.write_network(dn.Dynamic("lag(y, 2) -> y, s -> y, r -> s", static=["r", "s"]), tmp_path / "n.dot")
    arcs = [line.strip() for line in (tmp_path / "n.dot").read_text().splitlines() if "->" in line]
    assert arcs == ['"y" -> "y" [label="lag 2"];', '"s" -> "y";', '"r" -> "s";']


@pytest.mark.parametrize("term", ["s(x)", "log(x)"])
def test_a_curve_is_not_exported_as_a_line(term, tmp_path):
    model = dn.Network("x -> y", nodes={"x": dn.Gaussian(), "y": dn.Gaussian(terms=term)})
    network = model._with_theta(np.zeros(model._layout.size))
    for export in (lambda: dn.write_network(network, tmp_path / "a.net"), lambda: dn.to_pgmpy(network)):
        with pytest.raises(dn.DirinetError, match="cannot hold the curves, logarithms or groups of 'y'"):
            export()

"""pgmpy and pyAgrum: conversion in memory, and their reading of the files that dirinet writes."""

import itertools
import sys

import numpy as np
import pytest
from hypothesis import given

from dirinet.core.errors import DirinetError, DirinetWarning, LimitError
from dirinet.core.labels import label
from dirinet.core.network.model import Network
from dirinet.formats.libraries import from_pgmpy, from_pyagrum, to_pgmpy, to_pyagrum
from dirinet.formats.networks import read_network, write_network
from tests.formats.networks.helpers import ODD_NAMES, PIECES, lopsided, networks, seeded
from tests.shared import shared

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")


@pytest.fixture(scope="module")
def gum():
    return pytest.importorskip("pyagrum")


@pytest.fixture(scope="module")
def readwrite():
    return pytest.importorskip("pgmpy.readwrite")


def cells(network):
    """Each cell as (variable, its family's states by name, probability)."""
    for name, table in network.tables.items():
        family = (*network.parents(name), name)
        for states, p in zip(itertools.product(*map(network.states, family)), table.flat, strict=True):
            yield name, dict(zip(family, states, strict=True)), p


def oddly_named(rng):
    """One network with many awkward names, since pgmpy takes a second to start reading any BIF file."""

    def names(n):
        drawn = (label("".join(rng.choice(PIECES, rng.integers(1, 4)))) for _ in range(n))
        return list(dict.fromkeys([*filter(None, drawn), "my_node", "table1"]))

    variables = names(25)[::-1]
    states = {v: names(i % 3) for i, v in enumerate(variables)}
    parents = {v: [variables[j] for j in rng.permutation(i)[: i % 3]] for i, v in enumerate(variables)}
    tables = {
        v: rng.dirichlet([0.1] * len(states[v]), [len(states[p]) for p in parents[v]]) for v in variables
    }
    return Network(parents, states, tables=tables, strengths=dict.fromkeys(variables, 2.5))


def assert_same_in_pyagrum(network, net, tolerance, only=None):
    assert net.names() == set(network.variables)
    for name, setting, p in cells(network):
        codes = {member: net.variable(member).labels().index(state) for member, state in setting.items()}
        if only is None or name in only:
            assert abs(net.cpt(name)[codes] - p) <= tolerance


def assert_same_in_pgmpy(network, model):
    assert (set(model.nodes), set(model.edges)) == (set(network.variables), set(network.arcs))
    for name, setting, p in cells(network):
        cpd = model.get_cpds(name)
        assert cpd.values[tuple(cpd.state_names[v].index(setting[v]) for v in cpd.variables)] == p


def test_pyagrum_both_ways(gum):
    assert_same_in_pyagrum(lopsided(), to_pyagrum(lopsided()), 0)
    assert from_pyagrum(to_pyagrum(lopsided())) == lopsided()


def test_pgmpy_both_ways(readwrite):
    network = lopsided(hidden=["B"])
    model = to_pgmpy(network)
    assert model.check_model()
    assert_same_in_pgmpy(network, model)
    assert from_pgmpy(model) == network
    assert from_pgmpy(to_pgmpy(Network("B -> C, A -> C, Z"))) == Network("B -> C, A -> C, Z")


def test_any_network_survives_both_libraries(gum, readwrite):
    @seeded(20)
    @given(networks(ODD_NAMES))
    def check(network):
        assert from_pgmpy(to_pgmpy(network)) == network
        assert from_pyagrum(to_pyagrum(network)) == network

    check()


def test_pgmpy_tables_are_matched_by_name(readwrite):
    from pgmpy.factors.discrete import TabularCPD
    from pgmpy.models import DiscreteBayesianNetwork

    model = DiscreteBayesianNetwork([(0, "B")])
    model.add_cpds(
        TabularCPD(0, 2, [[0.2], [0.8]], state_names={0: ["t", "f"]}),
        TabularCPD("B", 2, [[0.1, 0.7], [0.9, 0.3]], [0], [2], state_names={0: ["f", "t"], "B": [1, 2]}),
    )
    assert from_pgmpy(model).tables["B"].tolist() == [[0.7, 0.3], [0.1, 0.9]]
    model.get_cpds("B").state_names[0] = ["u", "t"]
    with pytest.raises(DirinetError, match="gives 0 the states 'u', 't', but its own table"):
        from_pgmpy(model)


def test_pyagrum_noisy_nodes_become_tables_within_the_limit(gum):
    def noisy_or(n):
        net = gum.BayesNet()
        net.addNoisyORNet(gum.LabelizedVariable("C", "", 2), 0.1)
        for i in range(n):
            net.addWeightedArc(net.add(f"P{i}", 2), net.idFromName("C"), 0.5 / (i + 1))
            net.cpt(f"P{i}").fillWith([0.5, 0.5])
        return net

    assert_same_in_pyagrum(from_pyagrum(noisy_or(2)), noisy_or(2), 1e-15)
    with pytest.raises(LimitError, match="table of 'C', which has 30 parents"):
        from_pyagrum(noisy_or(30))


@pytest.mark.parametrize("name", ["alarm.bif", "hepar2.bif", "insurance.bif"])
def test_standard_networks_read_as_in_pyagrum(gum, name):
    path = shared(f"networks/{name}")
    ours, theirs = read_network(path), from_pyagrum(gum.loadBN(str(path)))
    for variable in ours.variables:
        order = [theirs.parents(variable).index(parent) for parent in ours.parents(variable)]
        np.testing.assert_allclose(
            ours.tables[variable], theirs.tables[variable].transpose(*order, -1), atol=1e-6
        )


@pytest.mark.filterwarnings("ignore::dirinet.core.errors.DirinetWarning")
@pytest.mark.parametrize("extension", ["bif", "bifxml", "net", "xdsl"])
@pytest.mark.parametrize("rounds", [1, pytest.param(40, marks=pytest.mark.slow)])
def test_written_files_load_in_both_with_the_same_numbers(gum, readwrite, tmp_path, extension, rounds):
    readers = {"bif": "BIFReader", "bifxml": "XMLBIFReader", "net": "NETReader", "xdsl": "XDSLReader"}
    path = str(tmp_path / f"n.{extension}")
    for seed in range(rounds):
        write_network(oddly_named(np.random.default_rng(seed)), path)
        respelled = read_network(path)
        assert_same_in_pgmpy(respelled, getattr(readwrite, readers[extension])(path).get_model())
        net = gum.loadBN(path)
        if extension == "xdsl":  # pyAgrum misreads tables with several parents, GeNIe's own included
            assert {(net.variable(a).name(), net.variable(b).name()) for a, b in net.arcs()} == set(
                respelled.arcs
            )
            single = [name for name in respelled.variables if len(respelled.parents(name)) < 2]
            assert_same_in_pyagrum(respelled, net, 1e-6, only=single)
        else:
            assert_same_in_pyagrum(respelled, net, 1e-6)  # it reads at single precision


def test_xdsl_that_pyagrum_wrote_has_its_parents_put_right(gum, tmp_path):
    gum.saveBN(to_pyagrum(lopsided()), str(tmp_path / "n.xdsl"))
    with pytest.warns(DirinetWarning, match="in the reverse of GeNIe's order"):
        network = read_network(tmp_path / "n.xdsl")
    assert_same_in_pyagrum(network, to_pyagrum(lopsided()), 1e-6)


@pytest.mark.parametrize("convert", [to_pgmpy, from_pgmpy, to_pyagrum, from_pyagrum])
def test_the_wrong_kind_of_object(gum, readwrite, convert):
    with pytest.raises(DirinetError, match=f"{convert.__name__} takes a .*, not a str"):
        convert("asia.bif")


@pytest.mark.parametrize("convert", [to_pgmpy, from_pgmpy, to_pyagrum, from_pyagrum])
def test_an_absent_library_gives_the_install_command(monkeypatch, convert):
    for module in ("pgmpy.models", "pgmpy.base", "pyagrum"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(DirinetError, match=f"pip install {convert.__name__.partition('_')[2]}$"):
        convert(lopsided())

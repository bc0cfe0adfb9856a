"""XMLBIF and XDSL."""

import itertools
import math
import re

import numpy as np
import pytest

from dirinet.core.errors import DirinetError
from dirinet.formats.networks import read_network, write_network
from tests.formats.networks.helpers import lopsided, read_text

XMLBIF = """<BIF VERSION="0.3"><NETWORK><NAME>n</NAME>
<VARIABLE><NAME>A</NAME><OUTCOME>t</OUTCOME><OUTCOME>&lt;f</OUTCOME></VARIABLE>
<VARIABLE TYPE="nature"><NAME>B</NAME><OUTCOME>x</OUTCOME><OUTCOME>y</OUTCOME></VARIABLE>
<DEFINITION><FOR>A</FOR><TABLE>0.25 0.75</TABLE></DEFINITION>
<DEFINITION><FOR>B</FOR><GIVEN>A</GIVEN><TABLE>0.7 0.3 <!-- f --> 0.1 0.9</TABLE></DEFINITION>
</NETWORK></BIF>"""

XDSL = """<smile version="1.0" id="n"><nodes>
<cpt id="A"><state id="t"/><state id="f"/><probabilities>0.25 0.75</probabilities></cpt>
<cpt id="B"><state id="x"/><state id="y"/><state id="z"/><probabilities>.2 .3 .5</probabilities></cpt>
{}</nodes></smile>"""
NOISY = """<noisymax id="C"><state id="severe"/><state id="mild"/><state id="absent"/><parents>A B</parents>
<strengths>0 1 2 0 1</strengths>
<parameters>.5 .3 .2  0 0 1  .1 .6 .3  .25 .15 .6  0 0 1  .01 .04 .95</parameters></noisymax>"""


@pytest.mark.parametrize("name", ["n.xml", "n.bifxml", "n.bif"])
def test_xmlbif(tmp_path, name):
    network = read_text(tmp_path, name, XMLBIF)
    assert (network.states("A"), network.tables["B"].tolist()) == (("t", "<f"), [[0.7, 0.3], [0.1, 0.9]])


def test_early_xmlbif_has_the_child_slowest(tmp_path):
    text = XMLBIF.replace('"0.3"', '"0.2"').replace("OUTCOME", "VALUE").replace("DEFINITION", "PROBABILITY")
    text = text.replace("0.3 <!-- f --> 0.1", "0.1 0.3")
    assert read_text(tmp_path, "old.xml", text) == read_text(tmp_path, "n.xml", XMLBIF)


def test_the_declared_encoding_is_used(tmp_path):
    text = '<?xml version="1.0" encoding="ISO-8859-1"?>' + XMLBIF.replace(">x<", ">é<")
    (tmp_path / "n.xml").write_bytes(text.encode("latin-1"))
    assert read_network(tmp_path / "n.xml").states("B") == ("é", "y")


def test_entities_are_refused(tmp_path):
    (tmp_path / "other.txt").write_text("outside")
    for entity in ('"inside"', f'SYSTEM "{(tmp_path / "other.txt").as_uri()}"'):
        text = f"<!DOCTYPE BIF [<!ENTITY e {entity}>]>" + XMLBIF.replace(">x<", ">&e;<")
        with pytest.raises(DirinetError, match="Line 1: It declares an XML entity"):
            read_text(tmp_path, "n.xml", text)


def test_an_external_dtd_is_not_loaded(tmp_path):
    (tmp_path / "bif.dtd").write_text('<!ENTITY e "outside">')
    head = f'<!DOCTYPE BIF SYSTEM "{(tmp_path / "bif.dtd").as_uri()}">'
    assert read_text(tmp_path, "n.xml", head + XMLBIF).variables == ("A", "B")
    with pytest.raises(DirinetError, match="Line 3, .* undefined entity"):
        read_text(tmp_path, "n.xml", head + XMLBIF.replace(">x<", ">&e;<"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"nature"', '"function"', "Line 3, column 1: 'B' is a function node"),
        ("<FOR>A</FOR>", "", "Line 4, column 1: This <definition> needs one <for>, but has 0"),
        (
            "0.25 0.75</TABLE>",
            "0.25 0.75</TABEL>",
            "Line 4, column 43: This is not valid XML: mismatched tag",
        ),
        ("0.1 0.9", "0.1", "Line 5, column 1: The table of 'B' needs 4 numbers, but has 3"),
        ("NETWORK", "NET", "XMLBIF needs one <NETWORK>"),
        ("<BIF ", '<?xml version="1.0" encoding="odd"?><BIF ', "declared encoding cannot be read"),
    ],
)
def test_faults_in_xmlbif(tmp_path, old, new, message):
    with pytest.raises(DirinetError, match=re.escape(message)):
        read_text(tmp_path, "n.xml", XMLBIF.replace(old, new))


def test_a_deterministic_node_is_expanded(tmp_path):
    node = """<deterministic id="C"><state id="u"/><state id="v"/><parents>B A</parents>
        <resultingstates>u v v v u u</resultingstates></deterministic>"""
    network = read_text(tmp_path, "n.xdsl", XDSL.format(node))
    assert network.tables["C"][..., 1].tolist() == [[0, 1], [1, 1], [0, 0]]


def test_noisy_max_equals_a_sum_over_the_effects_of_each_cause(tmp_path):
    of_a = [[0.5, 0.3, 0.2], [0, 0, 1]]
    of_b = [[0.25, 0.15, 0.6], [0, 0, 1], [0.1, 0.6, 0.3]]  # the file lists z, x, y
    expected = np.zeros((2, 3, 3))
    for a, b, *effects in itertools.product(range(2), *[range(3)] * 4):
        causes = (of_a[a], of_b[b], [0.01, 0.04, 0.95])
        expected[a, b, min(effects)] += math.prod(p[e] for p, e in zip(causes, effects, strict=True))
    np.testing.assert_allclose(read_text(tmp_path, "n.xdsl", XDSL.format(NOISY)).tables["C"], expected)


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ('<equation id="X"/>', "Line 4, column 1: 'X' is a continuous node"),
        ('<mau id="U"/>', "'U' is not a plain weighted sum of utilities"),
        ('<cpt id="T" dynamic="plate"/>', "'T' is a temporal node"),
        ('<noisyadder id="N"/>', "'N' is a <noisyadder> node"),
        (NOISY.replace("2 0 1<", "2 2 1<"), "must list each state of 'B' once"),
        (NOISY.replace(".5 .3", ".9 .3"), "The row number 1 of 'C' sums to 1.4"),
    ],
)
def test_faults_in_xdsl(tmp_path, node, message):
    with pytest.raises(DirinetError, match=re.escape(message)):
        read_text(tmp_path, "n.xdsl", XDSL.format(node))


def test_xdsl_is_written_with_parents_first(tmp_path):
    write_network(lopsided(), tmp_path / "n.xdsl")
    assert read_network(tmp_path / "n.xdsl").variables == ("A", "B", "C", "Z")


def test_a_noisy_max_without_strengths_has_its_parents_states_in_their_order(tmp_path):
    listed = XDSL.format(NOISY.replace("0 1 2 0 1", "0 1 0 1 2"))
    bare = listed.replace("<strengths>0 1 0 1 2</strengths>", "")
    network = read_text(tmp_path, "bare.xdsl", bare)
    assert network == read_text(tmp_path, "listed.xdsl", listed)
    assert network.tables["C"][1, 0, 2] == pytest.approx(0.3 * 0.95)

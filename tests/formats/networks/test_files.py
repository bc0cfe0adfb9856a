"""What holds for every format: paths, encodings, limits, round trips and damaged files."""

import contextlib
import gzip
import random
import re
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given

from dirinet.core.errors import DirinetError, DirinetWarning, LimitError
from dirinet.core.limits import limits
from dirinet.core.network.model import Network
from dirinet.core.network.row_priors import Dirichlet
from dirinet.formats.networks import is_network_path, read_network, write_network
from tests.formats.networks import test_hugin, test_model_file, test_netica, test_xml
from tests.formats.networks.helpers import ODD_NAMES, lopsided, networks, read_text, seeded

WRITTEN = ["bif", "xml", "net", "xdsl", "toml"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("networks")


def test_paths_are_told_from_structures():
    assert all(map(is_network_path, ["a.bif", "d/My Net.XDSL.gz", "m.toml", "a.neta", Path("model")]))
    assert not any(
        map(is_network_path, ["A -> B", "[A][B|A]", "A", "M. Work", "gross -> pay.net", [("A", "B")]])
    )


@pytest.mark.parametrize("extension", WRITTEN)
def test_plain_names_round_trip_bit_for_bit(folder, extension):
    @seeded(10)
    @given(networks(fewest_states=2 if extension == "xdsl" else 1))
    def check(network):
        write_network(network, folder / f"n.{extension}.gz")
        assert gzip.decompress((folder / f"n.{extension}.gz").read_bytes())
        assert read_network(folder / f"n.{extension}.gz") == network

    check()


@pytest.mark.parametrize("extension", ["bif", "xml", "net"])
def test_odd_names_are_kept_or_reported(folder, extension, recwarn):
    @seeded(25)
    @given(networks(ODD_NAMES))
    def check(network):
        recwarn.clear()
        write_network(network, folder / f"n.{extension}")
        back, told = read_network(folder / f"n.{extension}"), "".join(str(w.message) for w in recwarn)
        renamed = dict(zip(network.variables, back.variables, strict=True))
        for old, new in renamed.items():
            assert old == new or f"{old!r} became {new!r}" in told
            for state, now in zip(network.states(old), back.states(new), strict=True):
                assert state == now or f"{state!r} of {old!r} became {now!r}" in told
            assert back.parents(new) == tuple(renamed[parent] for parent in network.parents(old))
            np.testing.assert_array_equal(back.tables[new], network.tables[old])

    warnings.simplefilter("always")
    check()


def test_new_names_are_readable_and_distinct(tmp_path):
    states = ["<140", ">=140", "a b", "a_b", "née", "-1.5"]
    network = Network(["M. Work"], {"M. Work": states}, tables={"M. Work": [1, 0, 0, 0, 0, 0]})
    with pytest.warns(DirinetWarning, match="'M. Work' became 'M_Work'"):
        write_network(network, tmp_path / "n.xdsl")
    expected = ("lt_140", "ge_140", "a_b_2", "a_b", "nee", "minus_1_5")
    assert read_network(tmp_path / "n.xdsl").states("M_Work") == expected


def test_what_a_format_cannot_hold_is_reported(tmp_path):
    network = lopsided(priors={"A": Dirichlet(2)}, strengths={"A": 3}, hidden=["Z"], bins={"B": 3})
    with pytest.warns(DirinetWarning, match="BIF has no place for .*priors, strengths.*hidden.*bins"):
        write_network(network, tmp_path / "n.bif")


def test_dot_keeps_names_as_text(tmp_path):
    write_network(Network([('a"b\\', "<b>&lt;"), "Z"], {"Z": 2}, hidden=["Z"]), tmp_path / "n.dot")
    assert (tmp_path / "n.dot").read_text().splitlines() == [
        "digraph {",
        r'  "a\"b\\";',
        '  "<b>&lt;" [label="<b>&amp;lt;"];',
        '  "Z" [style=dashed];',
        r'  "a\"b\\" -> "<b>&lt;";',
        "}",
    ]


def test_a_refused_write_leaves_the_old_file(tmp_path):
    (tmp_path / "n.bif").write_text("old")
    with pytest.raises(DirinetError, match="Cannot write .* BIF needs probabilities"):
        write_network(Network("A -> B"), tmp_path / "n.bif")
    with pytest.raises(DirinetError, match="which is '.dne'; dirinet writes .bif"):
        write_network(lopsided(), tmp_path / "n.dne")
    with pytest.raises(DirinetError, match="takes a Network and then a path"):
        write_network(tmp_path / "n.bif", lopsided())
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("n.bif", "old")]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_encodings_and_line_ends(tmp_path, encoding, line_end):
    text = "// a\nvariable Café { type discrete [2] { €, b }; }\nprobability (Café) { table .5 .5; }\n"
    (tmp_path / "n.bif").write_bytes(text.replace("\n", line_end).encode(encoding))
    assert read_network(tmp_path / "n.bif").states("Café") == ("€", "b")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("n.bif", None, "No such file"),
        ("n.bif", b" \n", "The file is empty"),
        ("n.net", b"\0\1\2", "not text in UTF-8"),
        (
            "n.bif.gz",
            gzip.compress(b"network n {}" * 9, mtime=0)[:-9],
            "gzip file that is damaged or cut short",
        ),
        ("n.csv", b"a,b", "which is '.csv'; dirinet reads .bif"),
        ("n.dot", b"digraph {}", "which is '.dot'; dirinet reads .bif"),
    ],
)
def test_files_that_are_not_networks(tmp_path, name, content, message):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(DirinetError, match=f"Cannot read .*{name}.*{re.escape(message)}"):
        read_network(tmp_path / name)


def test_unpacking_stops_at_the_limit(tmp_path):
    (tmp_path / "n.bif.gz").write_bytes(gzip.compress(b" " * 1_000_000) * 1000)
    tracemalloc.start()
    try:
        with limits(file_bytes=2_000_000), pytest.raises(LimitError, match="past the limit of 2,000,000"):
            read_network(tmp_path / "n.bif.gz")
        assert tracemalloc.get_traced_memory()[1] < 20_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("n.net", "net { a = " + "(" * 5000 + ")" * 5000 + "; }"),
        ("n.dne", "bnet N {" * 5000),
        ("n.xml", "<a>" * 5000),
        ("n.xdsl", "<a>" * 5000),
        ("n.toml", "a = " + "[" * 5000),
        ("n.toml", "a = ['''\n''', " + "[" * 5000),
        ("n.toml", "a" + ".a" * 5000 + " = 1"),
    ],
    ids=lambda value: value[:8],
)
def test_deep_nesting_is_refused(tmp_path, name, text):
    with pytest.raises(LimitError, match="file nesting, past the limit of 100"):
        read_text(tmp_path, name, text)


def test_a_huge_table_is_refused_before_it_is_made(tmp_path):
    names = [f"P{i}" for i in range(40)]
    text = "".join(f"variable {name} {{ type discrete [2] {{ a, b }}; }}" for name in [*names, "C"])
    with pytest.raises(LimitError, match="table of 'C', which has 40 parents, needs 2,199,023,255,552"):
        read_text(tmp_path, "n.bif", f"{text} probability (C | {', '.join(names)}) {{ default .5 .5; }}")


@pytest.mark.parametrize("extension", WRITTEN)
def test_the_limit_on_cells_counts_all_tables(tmp_path, extension):
    write_network(lopsided(), tmp_path / f"n.{extension}")
    with limits(table_cells=34):
        assert read_network(tmp_path / f"n.{extension}") == lopsided()
    with limits(table_cells=33), pytest.raises(LimitError, match="the whole set of tables needs 34"):
        read_network(tmp_path / f"n.{extension}")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("n.dne", "bnet N {" + ";" * 20_000),
        ("n.xml", "<a>" + "<b/>" * 20_000),
        ("n.toml", "a = [" + "[]," * 20_000),
    ],
    ids=lambda value: value[:8],
)
def test_a_file_of_countless_small_parts_is_refused(tmp_path, name, text):
    with limits(memory_bytes=1e6), pytest.raises(LimitError, match="memory bytes, past the limit"):
        read_text(tmp_path, name, text)


def sample(extension, folder):
    if extension == "bif":
        write_network(lopsided(), folder / "sample.bif")
        return (folder / "sample.bif").read_text()
    return {
        "net": test_hugin.HEAD + "potential (B | A) { data = ((.7 .2 .1) (0 0 1)); experience = (1 2); }",
        "dne": test_netica.HEAD + "node B { states = (a, b); parents = (A); functable = (a, #1); }; };",
        "xml": test_xml.XMLBIF,
        "xdsl": test_xml.XDSL.format(test_xml.NOISY),
        "toml": test_model_file.STORED.read_text(),
    }[extension]


def mutated(text, rng):
    """The bytes of `text` with a few words dropped, repeated, swapped or replaced, or its end cut off."""
    words = re.findall(rb"[\w.]+|\s+|.", text.encode())
    strange = [b"\0", b"\xff", b"-1", b"1e999", b"nan", b"9" * 400, b"[]", b"{}", b'""', b"()", b"true", b"0"]
    for _ in range(rng.choice([1, 1, 2, 4])):
        at = rng.randrange(len(words))
        words[at] = rng.choice([b"", words[at] * 2, rng.choice(words), rng.choice(strange)])
    return b"".join(words[: rng.randrange(len(words))] if rng.random() < 0.05 else words)


@pytest.mark.filterwarnings("ignore::dirinet.core.errors.DirinetWarning", "error::RuntimeWarning")
@pytest.mark.parametrize("extension", [*WRITTEN, "dne"])
@pytest.mark.parametrize("rounds", [300, pytest.param(10_000, marks=pytest.mark.slow)])
def test_a_damaged_file_gives_a_valid_network_or_a_clear_error(tmp_path, extension, rounds):
    text, rng, path = sample(extension, tmp_path), random.Random(0), tmp_path / f"n.{extension}"
    valid = 0
    for _ in range(rounds):
        path.write_bytes(mutated(text, rng))
        with contextlib.suppress(DirinetError):
            for table in read_network(path).tables.values():
                assert (table >= 0).all()
                assert np.abs(table.sum(axis=-1) - 1).max() < 1e-12
            valid += 1
    assert 0 < valid < rounds

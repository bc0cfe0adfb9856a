import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dirinet.core.errors import DirinetError
from dirinet.core.network.model import Network
from dirinet.core.network.row_priors import Candidates, Dirichlet, Fixed, Hierarchical, Selector
from dirinet.formats.networks import model_file, read_network
from dirinet.formats.networks.model_file import from_document, to_document
from tests.formats.networks.helpers import ODD_NAMES, networks, read_text, seeded

STORED = Path(__file__).parent / "stored" / "format_1.toml"


def assert_round_trip(network):
    document = json.loads(json.dumps(to_document(network), allow_nan=False))
    assert document == to_document(network) == tomllib.loads(model_file.write(network))
    for back in (from_document(document), model_file.read(model_file.write(network).encode())):
        assert back == network
        assert back.variables == network.variables
        for name in network.variables:
            assert [k for k in back.priors if k.table == name] == [
                k for k in network.priors if k.table == name
            ]


def test_the_stored_file_of_format_1():
    age = "Age (years)"
    expected = Network(
        {"S": ["H", "Bag"], "H": [], "Bag": [], age: ["H"], "Income": ["H"]},
        {
            "S": ["T", "F"],
            "H": ["T", "F"],
            "Bag": 2,
            age: ["young", "adult", "old"],
            "Income": ["low", "high"],
        },
        hidden=["Bag"],
        tables={
            "S": {("T", 1): [0.1, 0.9], ("T", 2): [0.2, 0.8], ("F", 1): [0.3, 0.7], ("F", 2): [0.4, 0.6]},
            "H": [0.75, 0.25],
            "Bag": [0.5, 0.5],
            age: {"T": [0.2, 0.3, 0.5], "F": [1, 0, 0]},
            "Income": {"T": [0.5, 0.5], "F": [0.6, 0.4]},
        },
        priors={
            "S": Dirichlet(2),
            "S | H=T": Fixed([0.1, 0.9]),
            "S | H=F, Bag=1": Dirichlet({"T": 1, "F": 3}),
            "S | H=F, Bag=2": Dirichlet([2, 6]),
            "H": Candidates([[0.75, 0.25], [0.9, 0.1]], [1, 3]),
            "Bag": Fixed({"1": 0.5, "2": 0.5}),
            age: Hierarchical(4, 1),
            "Income": Hierarchical(),
        },
        strengths={"S": [[1, 2], [3, 4.5]], "H": 10},
        bins={age: [18, 64.5], "Income": 2},
    )
    assert read_network(STORED) == expected
    assert_round_trip(expected)


def test_a_bare_structure_and_the_order_of_priors_survive():
    priors = {"B | A=x": Dirichlet(1), "B": Dirichlet(2), "B | A=y": Dirichlet(3)}
    assert_round_trip(Network("A -> B, Z", priors=priors))


def test_a_variable_too_large_for_a_table_can_still_be_described():
    assert_round_trip(Network({"C": [f"P{i}" for i in range(70)]}, {f"P{i}": 2 for i in range(70)}))


@seeded(30)
@given(networks(ODD_NAMES), st.floats(1e-250, 1e100), st.floats(1e-300, 1e300))
def test_any_network_round_trips(network, exponent, number):
    name = max(network.variables, key=lambda v: len(network.parents(v)))
    rows = Selector(name, tuple((parent, network.states(parent)[0]) for parent in network.parents(name)))
    priors = {rows: Dirichlet(dict.fromkeys(network.states(name), exponent))}
    assert_round_trip(network.replace(hidden=[name], priors=priors, strengths={name: number}))


def test_storing_a_network_imports_no_parser():
    code = (
        "import sys; from dirinet.core.network.model import Network\n"
        "from dirinet.formats.networks import is_network_path, model_file\n"
        "is_network_path('a.bif'); model_file.to_document(Network('A -> B'))\n"
        "print(sorted({'lark', 'pydantic'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


A = '[variables.A]\nstates = ["t", "f"]\n'
B = A + '[variables.B]\nstates = ["x", "y"]\nparents = ["A"]\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "format = 5\nnovel = 1\n" + A,
            "format 5, from a newer version of dirinet; this one reads formats up to 4",
        ),
        ('format = "1"\n' + A, "`format` must be a whole number from 1, not '1'"),
        ("[variable.A]", "Unknown key 'variable'. Did you mean 'variables'?"),
        ("format = 1", "`variables` is missing"),
        ("[variables]", "It declares no variable"),
        ("[variables]\nA = 3", "In the variable 'A': Expected keys with values, not 3"),
        (A + "alfa = 1", "In the variable 'A': Unknown key 'alfa'. Did you mean 'alpha'?"),
        (A + "hierarchical = { strenght = 1 }", "Unknown key 'strenght'. Did you mean 'strength'?"),
        (A + 'alpha = "1"', "`alpha` must be a number, a list of numbers"),
        (A + "alpha = [1, -1]", "In the variable 'A': Dirichlet exponents must be finite and not negative"),
        (A + "alpha = [1, 1, 1]", "'A' has 2 states ('t', 'f'), so it needs a list of 2 values"),
        (A + "fixed = { t = 0.5, ff = 0.5 }", "'ff' is not a state of 'A'. Did you mean 'f'?"),
        (A + "alpha = 1\nfixed = [1, 0]", "The keys 'alpha', 'fixed' are different priors"),
        (A + "mean = [0.5, 0.5]", "`mean` and `ess` go together"),
        (A + "mean = [0.9, 0.9]\ness = 1", "The row `mean` sums to 1.8"),
        (A + "weights = [1]", "`weights` are the prior probabilities of `candidates`"),
        (A + "cuts = [1]\nquantiles = 2", "Give `cuts` or `quantiles`, not both"),
        (A + 'parents = ["Q"]', "'Q' is not declared"),
        (A + 'parents = "B"', "`parents` must be a list of names, not 'B'"),
        (A + "table = [1.2, -0.2]", "The row 'A' has a negative value"),
        (A + 'table = ["1", "0"]', "`table` must be a row of probabilities, or a list of rows"),
        (A + '[variables." A"]', "The variable 'A' is declared twice"),
        (A + "hidden = yes", "It is not valid TOML: Invalid value (at line 3, column 10)"),
        ("[variables.A]\ntable = [1]", "The table of 'A' needs the `states` of 'A'"),
        (B + "rows = [{ alpha = 1 }]", "Entry 1 of `rows`: `given` is missing"),
        (B + 'rows = [{ given = { A = "t" } }]', "Entry 1 of `rows`: It has no prior"),
        (B + 'rows = [{ given = { A = "t" }, fix = [1, 0] }]', "Unknown key 'fix'. Did you mean 'fixed'?"),
        (B + 'rows = [{ given = { A = "u" }, alpha = 1 }]', "'u' is not a state of 'A'"),
        (B + 'rows = [{ given = { B = "x" }, alpha = 1 }]', "'B' is not a parent of 'B'"),
        (B + "alpha = 1\nrows = [{ given = {}, alpha = 2 }]", "'B' has a prior already"),
    ],
)
def test_faults(tmp_path, text, message):
    with pytest.raises(DirinetError, match=re.escape(message)):
        read_text(tmp_path, "m.toml", text)

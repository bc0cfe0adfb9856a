import json
import re
import tomllib
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dirinet as dn
from dirinet.core.nodes.kinds import KINDS
from dirinet.formats.networks import model_file
from tests.formats.networks.helpers import ODD_NAMES, seeded
from tests.mixed_examples import CHAIN, KNOWN, PANEL, blank, sample


def read(text):
    return model_file.read(text.encode())


def assert_round_trip(model):
    text = model_file.write(model)
    assert json.loads(json.dumps(model_file.to_document(model))) == tomllib.loads(text)
    back = read(text)
    assert (back, back.variables, back.reading) == (model, model.variables, model.reading)
    assert model_file.write(back) == text
    if model.tables:
        np.testing.assert_array_equal(back._point, model._point)


@pytest.mark.parametrize("name", KNOWN)
def test_each_kind_of_model_round_trips_before_and_after_a_fit(name, tmp_path):
    model = KNOWN[name]
    frame, reading = sample(model, 150, seed=1)
    estimated = dn.estimate(blank(model), frame, start=model, **reading).model
    for own in (model, blank(model), estimated):
        assert_round_trip(own)
    dn.write_network(estimated, tmp_path / "m.toml")
    assert type(dn.read_network(tmp_path / "m.toml")) is type(model)
    assert dn.log_likelihood(tmp_path / "m.toml", frame) == dn.log_likelihood(estimated, frame)


@pytest.mark.parametrize(
    "model",
    [
        dn.HMM(3),
        dn.HMM(["wet", "dry"], ["a", "b"]),
        dn.HMM(2, nodes={"state": dn.Gaussian(), "n": dn.Poisson(priors={"rate": (2, 1)})}),
        dn.Dynamic("x -> y"),
        dn.Dynamic(
            "lag(y) -> y, lag(y, 3) -> y, x -> y",
            nodes={"y": dn.Logistic(terms=["x:lag(y)"]), "first(y)": dn.Ordinal()},
        ),
        dn.Dynamic(
            "lag(a) -> a, lag(b) -> b", tied=[["first(a)", "first(b)"]], priors={"first(a)": dn.Dirichlet(2)}
        ),
        dn.Network(
            "x -> a, x -> b", nodes={"a": dn.Gaussian(by="all", sd=2), "b": dn.Gaussian()}, tied=[["a", "b"]]
        ),
        dn.Network("sd -> y", numeric=["sd", "y"], tables={"sd": [0, 1], "y": [1, 2, 3]}),
        dn.Network({"y": ["lag(y)"], "first(y)": []}),
        *(dn.Network("x -> y", nodes={"y": kind()}) for kind in KINDS.values()),
    ],
    ids=repr,
)
def test_unusual_models_round_trip(model):
    assert_round_trip(model)


@seeded(25)
@given(st.lists(ODD_NAMES, min_size=4, max_size=4, unique_by=str.casefold), st.integers(0, 2**32))
def test_any_names_and_coefficients_round_trip(names, seed):
    (x, group, y, state), rng = names, np.random.default_rng(seed)
    model = dn.Network(
        {y: [x, group]},
        {group: ["first", state]},
        numeric=[x],
        nodes={y: dn.Gaussian(by=[group])},
        scales={x: (rng.normal(0, 1e9), rng.random())},
        tables={x: rng.random(2), group: [0.5, 0.5], y: np.exp(rng.normal(0, 20, 6))},
    )
    assert_round_trip(model)


def test_a_new_kind_of_node_needs_no_line_in_the_format(monkeypatch):
    @dataclass(frozen=True, repr=False)
    class Probit(dn.Logistic):
        mean: float = 0.0
        tag = "probit"

    monkeypatch.setitem(KINDS, "probit", Probit)
    model = dn.Network("x -> y", nodes={"y": Probit(mean=2.5)})
    assert 'node = { kind = "probit", mean = 2.5 }' in model_file.write(model)
    assert_round_trip(model)


def test_files_as_they_are_written_by_hand():
    text = """
    tied = ["a", "b"]
    [variables]
    x = { numeric = true }
    a = { parents = ["X"], node = "Logistic" }
    b = { parents = ["x"] }
    [variables.y]
    parents = ["a", "x"]
    [variables.y.node]
    kind = "gaussian"
    by = "a"
    sd = 2
    priors.x = [0, 1]
    """
    nodes = {"a": dn.Logistic(), "y": dn.Gaussian(by="a", sd=2, priors={"x": (0, 1)})}
    parents = {"x": [], "a": ["x"], "b": ["x"], "y": ["a", "x"]}
    assert read(text) == dn.Network(parents, numeric=["x"], nodes=nodes, tied=[["a", "b"]])
    assert read('[variables.y]\nparents = ["lag(y)", "lag(y,2)"]') == dn.Dynamic(
        "lag(y) -> y, lag(y, 2) -> y"
    )
    assert read("[hmm]\nstates = 2\n[variables.rt]\nnumeric = true") == dn.HMM(2, numeric=["rt"])


@pytest.mark.parametrize("model", [PANEL, CHAIN], ids=["dynamic", "hmm"])
def test_a_model_over_time_is_refused_where_a_network_is_needed(model, tmp_path):
    dn.write_network(model, tmp_path / "m.toml")
    with pytest.raises(dn.DirinetError, match="over time"):
        dn.meta_network(tmp_path / "m.toml", 1)


X = "[variables.x]\nnumeric = true\n"
Y = X + '[variables.y]\nstates = 2\nparents = ["x"]\n'
LAGGED = '[variables.y]\nstates = 2\nparents = ["lag(y)"]\n'
HMM = "[hmm]\nstates = 2\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (Y + 'node = "logit"', "In the variable 'y': Unknown kind of node 'logit'. Did you mean 'logistic'?"),
        (Y + "node = 3", "In the variable 'y': `node` must be a kind such as"),
        (Y + 'node = { terms = ["x^2"] }', "In the variable 'y': The node has no `kind`"),
        (Y + 'node = { kind = "logistic", term = "x^2" }', "no option 'term'. Did you mean 'terms'?"),
        (Y + 'node = { kind = "logistic", terms = "z^2" }', "In the variable 'y': 'z' is not a parent"),
        (Y + 'node = { kind = "logistic", priors = { z = [0, 1] } }', "'z' is no coefficient of 'y'"),
        (Y + 'node = { kind = "logistic", priors = { x = "wide" } }', "`priors` must be a dict of numbers"),
        (Y + 'node = "logistic"\nterms = ["x^2"]', "Unknown key 'terms'. It is an option of a node"),
        (Y + 'node = "logistic"\nalpha = 2', "In the variable 'y': It has a node, and so no rows"),
        (Y + 'node = "logistic"\ntable = [[1, 0]]', "It has a node, so it takes `coefficients`"),
        (Y + 'node = "logistic"\ncoefficients = [1, 2]', "No table is given for 'x'"),
        (X + "coefficients = { intercept = 1 }", "No value is given for the coefficient 'sd' of 'x'"),
        (X + "coefficients = { intercept = 1, sd = -1 }", "The coefficients of 'x' are out of range"),
        (X + "coefficients = { intercept = nan, sd = 1 }", "The coefficients of 'x' are out of range"),
        (
            X + 'coefficients = { intercept = "1" }',
            "In the variable 'x': `coefficients` must be numbers by name",
        ),
        (X + "states = 2", "'x' is a number, so it takes no states"),
        (X + "scale = [0, 1]", "In the variable 'x': `scale` must be two numbers by name"),
        (X + "scale = { center = 0, spread = 1 }", "Unknown key 'center'. Did you mean 'centre'?"),
        (X + "scale = { centre = 0, spread = -1 }", "The scale of 'x' must be"),
        (X + 'tied = ["a", "b"]', "Unknown key 'tied'. It goes at the top of the file"),
        ('numeric = ["x"]\n' + X, "Unknown key 'numeric'. It goes in a variable's own section"),
        ('tied = [["x", "z"]]\n' + X, "'z' is not a variable"),
        (
            '[variables.x]\nnumeric = false\nnode = "poisson"',
            "`numeric` is false, but its `node` is for a number",
        ),
        ("[variables.x]\nscale = { centre = 0, spread = 1 }", "Only a number has a `scale`"),
        ("[variables.x]\nstates = 2\ncoefficients = [1]", "`coefficients` are for a `node` or a number"),
        ('[variables.y]\nparents = ["lag(z)"]', "In the variable 'y': 'z' is not declared"),
        (LAGGED + "static = true", "'y' is static, so it has no lag"),
        (LAGGED + 'time = "t"', "Unknown key 'time'. It goes in the section [sequences]"),
        (
            LAGGED + '[variables."first(y)"]\nstates = 3',
            "In the variable 'first(y)': `states` is not for a first",
        ),
        (LAGGED + '[variables."first(y, 2)"]\nalpha = 1', "'first(y, 2)' is not a variable"),
        (LAGGED + 'rows = [{ given = { "lag(y)" = 3 }, alpha = 1 }]', "'3' is not a state of 'lag(y)'"),
        (LAGGED + "[sequences]\nschedule = [1, 2]", "In [sequences]: `schedule` lists the values"),
        (LAGGED + '[sequences]\nstate = "s"', "In [sequences]: `state` is for an [hmm]"),
        ("[hmm]", "In [hmm]: `states` is missing"),
        (HMM + 'covariance = "tied"', "In [hmm]: Unknown covariance 'tied'"),
        (HMM + LAGGED, "In the variable 'y': `parents` is not for the emissions of an [hmm]"),
        (HMM + '[variables.y]\nnode = "logistic"', "the `node` of an emission must be for a number"),
        (HMM + "start = [1, 0]\n[variables.y]\nstates = 2", "No table is given for 'transition', 'emission'"),
    ],
)
def test_faults(text, message):
    with pytest.raises(dn.DirinetError, match=re.escape(message)):
        read(text)

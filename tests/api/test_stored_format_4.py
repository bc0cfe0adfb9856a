"""Beside each posterior lie its data, the model file of its mean, and in a JSON file what both answered."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import dirinet as dn
from tests.api.test_stored import STORED

FOLDER = STORED / "format4"
QUESTIONS = {
    "pooled": lambda model: model.beliefs("A=1, B=0").iloc[:, 0],
    "negative_binomial": lambda model: model.expect("fits", given={"arm": "b", "years": 2}),
    "log_normal": lambda model: model.expect("stay", given={"years": 2}),
    "gamma": lambda model: model.expect("stay", given={"arm": "b", "years": 2}),
    "curve": lambda model: model.expect("cost", given={"age": 37}),
    "groups": lambda model: model.expect("weight", given={"arm": "b", "age": 50}),
    "group_levels": lambda model: model.expect("y", given={"x": 1, "kind": 0}),
    "decision": lambda model: model.policy().expected_utility,
}


def answer(name, model):
    found = QUESTIONS[name](model)
    return np.ravel(found.mean if isinstance(found, dn.Answer) else found).tolist()


def summaries(posterior):
    """Those that need no new random numbers, which another NumPy might make differently."""
    layout = posterior._solution.layout
    frames = {name: posterior.table(name) for name in layout.names if name not in posterior.model.decisions}
    frames |= {node.name: posterior.coefficients(node.name) for node in layout.nodes}
    return {name: frame[["mean", "sd"]].to_numpy().ravel().tolist() for name, frame in frames.items()}


@pytest.fixture(scope="module")
def expected():
    return {name: own for path in FOLDER.glob("*.json") for name, own in json.loads(path.read_text()).items()}


@pytest.mark.parametrize("name", QUESTIONS)
def test_a_posterior_opens_whole_with_or_without_its_cases(name, expected, tmp_path):
    path = FOLDER / f"{name}.nc"
    for posterior in (dn.load(path), dn.load(shutil.copy(path, tmp_path))):
        assert [block.method for block in posterior.plan] == expected[name]["plan"]
        found = summaries(posterior)
        assert found == {key: pytest.approx(own) for key, own in expected[name]["summaries"].items()}
        assert answer(name, posterior.mean_network()) == pytest.approx(expected[name]["answer"])


@pytest.mark.parametrize("name", QUESTIONS)
def test_a_model_file_gives_its_recorded_answer(name, expected):
    assert answer(name, dn.read_network(FOLDER / f"{name}.toml")) == pytest.approx(expected[name]["answer"])


def test_a_stored_pair_knows_each_groups_levels_and_either_file_those_of_a_new_one(expected, tmp_path):
    path = FOLDER / "group_levels.nc"
    found = dn.load(path).expect("y", given={"x": 1, "clinic": "c1"})
    assert found.mean == pytest.approx(expected["group_levels"]["in c1"])
    for posterior in (dn.load(path), dn.load(shutil.copy(path, tmp_path))):
        assert answer("group_levels", posterior) == pytest.approx(expected["group_levels"]["in a new one"])


def test_a_stored_pair_knows_each_group(expected):
    found = dn.load(FOLDER / "groups.nc").expect("weight", given={"arm": "b", "age": 50, "clinic": "c1"})
    assert found.mean == pytest.approx(expected["groups"]["in c1"])


@pytest.mark.parametrize("name", ["pooled", "negative_binomial", "groups"])
def test_it_holds_what_an_update_needs(name):
    rows = pd.read_csv(FOLDER / f"{name}.csv")
    posterior = dn.load(FOLDER / f"{name}.nc")
    updated = posterior.update(rows[:5], seed=1)
    anew = dn.fit(posterior.model, pd.concat([rows, rows[:5]]), draws=25, chains=2, seed=1)
    assert summaries(updated) == {key: pytest.approx(own) for key, own in summaries(anew).items()}

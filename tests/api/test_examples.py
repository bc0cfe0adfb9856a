"""The shipped examples, against their published totals and against the copies in R's packages."""

import pandas as pd
import pytest

import dirinet as dn
from tests.shared import shared

CASES = {"titanic": 2201, "two_bags": 1000, "coronary": 1841, "lizards": 409, "carcinoma": 118}


@pytest.mark.parametrize(("name", "cases"), CASES.items())
def test_a_table_is_written_with_all_its_cases(run, name, cases):
    assert run("example", name, "-o", "a.csv")[0] == 0
    assert pd.read_csv("a.csv")["Freq"].sum() == cases


def test_the_geyser_has_its_eruptions():
    assert dn.example("geyser")["eruption"].value_counts().to_dict() == {"long": 194, "short": 105}


@pytest.mark.parametrize("name", ["titanic", "coronary", "lizards", "carcinoma", "geyser"])
def test_the_figures_are_the_published_ones(name):
    ours, theirs = dn.example(name), pd.read_csv(shared(f"tables/{name}.csv"))
    if name == "geyser":
        assert ours["eruption"].tolist() == theirs["eruption"].tolist()
    else:
        counts = ours[ours["Freq"] > 0].set_index(list(theirs))["Freq"]
        assert counts.to_dict() == theirs.value_counts().to_dict()

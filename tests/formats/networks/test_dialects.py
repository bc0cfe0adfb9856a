"""Files that other programs wrote, against figures that other programs computed."""

import numpy as np
import pytest

from dirinet.core.errors import DirinetWarning
from dirinet.formats.networks import read_network
from tests.formats.networks.helpers import marginal
from tests.shared import shared

FREE_PARAMETERS = {
    "asia.bif": 18,
    "cancer.bif": 10,
    "survey.bif": 21,
    "sachs.bif": 178,
    "child.bif": 230,
    "alarm.bif": 509,
    "insurance.bif": 1008,
    "andes.bif": 1157,
    "hepar2.bif": 1453,
    "pigs.bif.gz": 5618,
    "munin1.bif.gz": 15622,
    "pathfinder.bif.gz": 72079,
}


def dialect(name):
    return read_network(shared(f"dialects/{name}"))


@pytest.mark.parametrize(("name", "count"), FREE_PARAMETERS.items())
def test_standard_networks(name, count):
    assert read_network(shared(f"networks/{name}")).free_parameters == count


@pytest.mark.parametrize(
    ("name", "variable", "state", "expected"),
    [
        ("javabayes_asia.bif", "Dyspnea", "Present", 0.435971),
        ("agrum_asia_table.bif", "dyspnoea", "h1", 0.435971),
        ("pgmpy112_asia.bif", "dysp", "yes", 0.435971),
        ("pyagrum331_asia.bif", "dysp", "yes", 0.435971),
        ("bnlearn_asia.net", "dysp", "yes", 0.435971),
        ("hugin_chest_clinic.net", "D", "yes", 0.435971),
        ("javabayes_dog_problem.bif", "hear_bark", "true", 0.283123),
        ("javabayes_dog_v03.xml", "hear-bark", "true", 0.283123),
        ("agrum_water_sprinkler.bif", "w", "1", 0.6471),
        ("aispace_fire_alarm.xml", "report", "T", 0.027343),
        ("samiam_cancer.net", "E", "Present", 0.616),
        ("netica_system.dne", "Skill3", "High", 0.3 * 0.8 + 0.7 * 0.4),
        ("netica_mini_aced.dne", "TableGeometric", "Low", 0.5069048),  # the file's own `belief`
    ],
)
def test_marginals(name, variable, state, expected):
    assert marginal(dialect(name), variable, state) == pytest.approx(expected, abs=1e-6)


def test_names_stay_as_written():
    coronary = dialect("bnlearn_coronary.bif")
    assert coronary.parents("M. Work") == ("Smoking", "P. Work", "Pressure")
    assert coronary.states("Pressure") == ("<140", ">140")
    assert coronary.tables["M. Work"][1, 0, 1, 0] == pytest.approx(0.2686505)
    assert dialect("samiam_cancer.net").states("B") == ("Increased", "Not increased")
    assert "None" in read_network(shared("networks/child.bif")).states("CardiacMixing")


def test_weka():
    network = dialect("weka_breast_cancer_tan.xml")
    assert network.parents("irradiat") == ("Class", "inv-nodes")
    assert network.tables["irradiat"][1, 0, 0] == 0.22340425531914893


def test_genie_and_bif_hold_the_same_hepar2():
    genie, bif = dialect("genie_hepar2.xdsl"), read_network(shared("networks/hepar2.bif"))
    assert set(genie.arcs) == set(bif.arcs)
    for name in bif.variables:
        assert genie.parents(name) == bif.parents(name)
        np.testing.assert_allclose(genie.tables[name], bif.tables[name], atol=1e-6)


def test_numcases_become_strengths():
    strengths = dialect("netica_mini_aced.dne").strengths
    assert strengths["CommonRatio"].tolist() == strengths["TableGeometric"].tolist() == [1, 1, 1]
    assert "ExtendGeometric" not in strengths


def test_dxpress_noisy_max_is_expanded():
    with pytest.warns(DirinetWarning) as notices:
        network = dialect("dxp_carpo.bif")
    assert "no probabilities for 'N117'" in str(notices[0].message)
    assert "noisy-max nodes 'N5'" in str(notices[1].message)
    assert network.tables["N51"][1, 1, 0] == pytest.approx(0.98 * 0.05 * 0.2)

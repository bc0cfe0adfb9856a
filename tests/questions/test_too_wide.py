"""Questions past exact inference, and cases that agree with findings. Enumeration is the truth."""

import itertools
import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import dirinet as dn
from dirinet.cli.main import main

ASIA = dn.example("asia")
FINDINGS = ["xray=yes, dysp=yes", "dysp={yes: 0.8, no: 0.1}, asia=yes, do(bronc=no)"]


def narrow():
    """Under this limit, nothing can be summed."""
    return dn.limits(step_cells=2)


def stated_error(note):
    return float(re.search(r"Monte Carlo.* up to (\S+)\.$", str(note))[1])


def joint(findings):
    """Asia's 256 cases with their chances, from a product of its tables."""
    cases = pd.DataFrame(itertools.product(range(2), repeat=8), columns=ASIA.variables)
    yes, no = (cases == ASIA.states("asia").index(state) for state in ("yes", "no"))
    factors = {v: ASIA.tables[v][*cases[[*ASIA.parents(v), v]].to_numpy().T] for v in ASIA.variables}
    seen = yes.xray & yes.dysp
    if findings == FINDINGS[1]:
        factors["bronc"] = no.bronc
        seen = yes.asia * np.where(yes.dysp, 0.8, 0.1)
    weights = np.prod(list(factors.values()), axis=0) * seen.to_numpy()
    return yes, weights / weights.sum()


@pytest.mark.parametrize("findings", FINDINGS)
def test_a_network_is_simulated_and_states_its_error(findings):
    yes, chances = joint(findings)
    with narrow(), pytest.warns(dn.DirinetWarning, match="Monte Carlo") as told:
        found = ASIA.probability("lung=yes", findings)
    with narrow(), pytest.warns(dn.DirinetWarning):
        frame = ASIA.beliefs(findings)
    errors = [stated_error(note) for note in (told[0].message, *frame.attrs["notes"])]
    assert max(errors) < 0.006
    assert found == pytest.approx(chances @ yes.lung, abs=4 * errors[0])
    assert not frame.attrs["is_exact"]
    believed = frame["probability"].xs("yes", level="state")
    assert believed.to_dict() == pytest.approx((yes.T @ chances).to_dict(), abs=4 * errors[1])


def test_a_posterior_keeps_its_interval():
    posterior = dn.fit(ASIA, ASIA.simulate(200, seed=1), prior=dn.Expert(ASIA, 5), draws=100, seed=1)
    exact = posterior.query("lung=yes | dysp=yes")
    with narrow():
        found = posterior.query("lung=yes | dysp=yes")
    assert not found.is_exact
    stated = float(re.search(r"an error of about (\S+),", " ".join(found.notes))[1])
    assert 0.5 < np.sqrt(np.mean((found.draws - exact.draws) ** 2)) / stated < 2
    assert found.interval() == pytest.approx(exact.interval(), abs=0.3 * exact.sd)


def pairs(chance):
    """Each pair of 30 roots has a child, which is in state 1 with this chance if they are alike."""
    roots = [f"R{i}" for i in range(30)]
    children = {a + b: [a, b] for a, b in itertools.combinations(roots, 2)}
    row = [chance, 1 - chance]
    tables = dict.fromkeys(roots, (0.4, 0.6)) | dict.fromkeys(children, ([row, row[::-1]], [row[::-1], row]))
    return dn.Network(children, dict.fromkeys(tables, 2), tables=tables), dict.fromkeys(children, 1)


@pytest.mark.slow
def test_past_the_default_limit():
    """By symmetry, only the number of roots in state 1 counts."""
    network, findings = pairs(0.4)
    ones = np.arange(31)
    weights = stats.binom.pmf(ones, 30, 0.4) * 1.5 ** (ones * (30 - ones))
    with pytest.warns(dn.DirinetWarning, match="Monte Carlo") as told:
        found = network.probability({"R0": 1}, findings)
    assert found == pytest.approx(weights @ ones / weights.sum() / 30, abs=4 * stated_error(told[0].message))


def test_findings_that_few_cases_fit_are_refused():
    network, findings = pairs(0.9)
    with pytest.raises(dn.LimitError, match="too rare for Monte Carlo.*step_cells"):
        network.probability({"R0": 1}, findings)


def alarmed(parents, tables, **options):
    """Three alarms tell of a `fault`, and each is falsely on once in 200 times."""
    alarms = dict.fromkeys("abc", ("fault",))
    tables = tables | dict.fromkeys(alarms, ([0.995, 0.005], [0.05, 0.95]))
    states = dict.fromkeys(tables.keys() - {"x"}, (0, 1))
    return dn.Network(parents | alarms, states, tables=tables, **options), dict.fromkeys(alarms, 1)


def in_a_tail():
    nodes = {"x": dn.Gaussian(), "fault": dn.Logistic()}
    x = np.linspace(-8, 8, 16001)
    prior = stats.norm.pdf(x) @ stats.logistic.cdf(50 * x - 245) / 1000
    return alarmed({"fault": ["x"]}, {"x": [0, 1], "fault": [-245, 50]}, nodes=nodes), prior


CAUSES = {"a state": lambda: (alarmed({}, {"fault": [1 - 2e-7, 2e-7]}), 2e-7), "a tail": in_a_tail}


@pytest.mark.parametrize("cause", CAUSES)
def test_a_rare_cause_of_the_findings_is_found(cause):
    (network, findings), prior = CAUSES[cause]()
    truth = 1 / (1 + (1 - prior) / prior * (0.005 / 0.95) ** 3)
    with dn.limits(step_cells=1), pytest.warns(dn.DirinetWarning, match="Monte Carlo") as told:
        found = network.probability({"fault": 1}, findings)
    with dn.limits(step_cells=1):
        cases = network.simulate(1000, given=findings, seed=1)
    assert abs(found - truth) < 4 * stated_error(told[0].message) < 0.03
    assert stats.binomtest(int(cases.fault.cat.codes.sum()), 1000, truth).pvalue > 0.001


def test_a_cause_that_is_rare_as_a_conjunction_is_refused(monkeypatch):
    monkeypatch.setattr("dirinet.questions.mixed.conditional._MOST_WORK", 1e7)
    parts = dict.fromkeys("stuvwz", (0.95, 0.05))
    gate = np.eye(2)[(np.arange(64) == 63).astype(int)].reshape([2] * 7)
    network, findings = alarmed({"fault": list(parts)}, parts | {"fault": gate})
    with narrow(), pytest.raises(dn.LimitError, match="too rare for Monte Carlo"):
        network.probability({"fault": 1}, findings)
    with narrow(), pytest.raises(dn.LimitError, match="too rare for Monte Carlo"):
        network.simulate(10, given=findings, seed=1)


@pytest.mark.filterwarnings("ignore:.*Monte Carlo")
def test_a_rare_event_is_right():
    network, findings = alarmed({}, {"fault": [1 - 2e-7, 2e-7]})
    chain = {f"v{i + 1}": [f"v{i}"] for i in range(30)}
    tables = {"v0": [0.5, 0.5]} | dict.fromkeys(chain, ([0.5, 0.5], [0.4, 0.6]))
    coins = dn.Network(chain, dict.fromkeys(tables, (0, 1)), tables=tables)
    with dn.limits(step_cells=1):
        assert network.probability(findings) == pytest.approx(2e-7 * 0.95**3 + 0.005**3, rel=0.02)
        assert ASIA.probability("either=no | lung=yes, dysp=yes") == 0
        found = coins.probability(dict.fromkeys(chain, 0), {"v30": {0: 0.9, 1: 0.1}})
    assert found == pytest.approx(0.45 * 0.5**29 * 0.9 / (0.9 * 4 / 9 + 0.1 * 5 / 9), rel=0.02)


@pytest.mark.parametrize("step_cells", [2, 1000])
@pytest.mark.parametrize("findings", FINDINGS)
def test_simulated_cases_follow_the_joint_distribution(findings, step_cells):
    with dn.limits(step_cells=step_cells):
        cases = ASIA.simulate(5000, given=findings, seed=1)
    codes = np.ravel_multi_index([cases[name].cat.codes for name in ASIA.variables], [2] * 8)
    counts = np.bincount(codes, minlength=256)
    _, chances = joint(findings)
    assert not counts[chances == 0].any()
    cell = np.where(chances > 0.002, np.arange(256), chances.argmax())
    expected = np.bincount(cell, 5000 * chances)
    assert stats.chisquare(np.bincount(cell, counts)[expected > 0], expected[expected > 0]).pvalue > 0.001


def test_simulated_numbers_follow_a_value_or_a_range():
    nodes = {"x": dn.Gaussian(), "y": dn.Gaussian()}
    network = dn.Network("x -> y", nodes=nodes, tables={"x": [0, 1], "y": [0, 1, 1]})
    cases = network.simulate(3000, given={"y": 2}, seed=1)
    assert (cases.y == 2).all()
    assert stats.kstest(cases.x, stats.norm(1, 0.5**0.5).cdf).pvalue > 0.001
    cases = network.simulate(3000, given="y>2", seed=1)
    assert cases.x.is_unique
    assert stats.kstest(cases.y, stats.truncnorm(2**0.5, np.inf, scale=2**0.5).cdf).pvalue > 0.001
    assert stats.kstest(cases.x - cases.y / 2, stats.norm(0, 0.5**0.5).cdf).pvalue > 0.001


def test_impossible_findings_are_named():
    with pytest.raises(dn.DirinetError, match="The conflict lies in lung=yes, either=no"):
        ASIA.simulate(5, given="asia=yes, lung=yes, either=no")


def test_the_command_takes_findings(tmp_path):
    dn.write_network(ASIA, path := tmp_path / "asia.bif")
    with pytest.raises(SystemExit, match="0"):
        main(["simulate", str(path), "--given", "lung=yes", "--do", "tub=no", "-o", str(tmp_path / "c.csv")])
    cases = pd.read_csv(tmp_path / "c.csv")
    assert set(cases.lung + cases.tub + cases.either) == {"yesnoyes"}

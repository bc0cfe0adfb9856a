"""The regressions, on cases simulated from their priors. `make validate` does so with more runs."""

from dataclasses import replace

import pytest

import dirinet as dn
from dirinet import _calibrate
from tests.regression_examples import CALIBRATED, cases

QUICK = ["LogNormal", "Logistic with effects for groups"]
NAMES = [pytest.param(name, marks=[pytest.mark.slow] * (name not in QUICK)) for name in CALIBRATED]


def verdict(name):
    return dn.calibrate(CALIBRATED[name], cases(), runs=20, seed=1).verdict


@pytest.mark.parametrize("name", NAMES)
def test_it_is_calibrated(name):
    assert verdict(name) == "calibrated"


@pytest.mark.parametrize("name", ["LogNormal", pytest.param(QUICK[1], marks=pytest.mark.slow)])
def test_counting_every_case_eight_times_would_show(name, monkeypatch):
    real = _calibrate.solve
    monkeypatch.setattr(_calibrate, "solve", lambda p, *rest: real(replace(p, data=p.data.scaled(8)), *rest))
    assert verdict(name) == "miscalibrated"

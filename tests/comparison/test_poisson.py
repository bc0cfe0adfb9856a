"""A Poisson node: visits in each arm, against the Gamma posterior."""

import numpy as np
import pytest

from dirinet.analytic import poisson
from tests.comparison.sampled import LIMIT, distance, distance_in_moments
from tests.comparison.study import by_pymc, in_closed_form

SHAPE, RATE = 2 + np.array([7, 22]), 0.5 + 6
"""The prior is Gamma(2, 0.5), and the six people in each arm made 7 and 22 visits."""


def test_events_add_to_the_shape_and_cases_to_the_rate():
    mean, sd = in_closed_form("visits")[["mean", "sd"]].to_numpy().T
    assert mean == pytest.approx(SHAPE / RATE)
    assert sd == pytest.approx(np.sqrt(SHAPE) / RATE)
    assert distance_in_moments(by_pymc("visits"), mean, sd) < LIMIT


def test_the_chance_of_no_visit_is_negative_binomial():
    assert distance(np.exp(-by_pymc("visits")), (RATE / (RATE + 1)) ** SHAPE) < LIMIT


def test_half_an_event_too_many_would_show(monkeypatch):
    right = poisson.posterior
    monkeypatch.setattr(poisson, "posterior", lambda *a: right(*a)._replace(shape=right(*a).shape + 0.5))
    assert distance(by_pymc("visits"), in_closed_form("visits")["mean"]) > LIMIT

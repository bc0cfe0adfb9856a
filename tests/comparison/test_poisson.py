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


def test_the_default_prior_has_the_mean_and_the_variance_of_the_rates():
    """There were 1 and 15 falls. The rates' variance is net of what Poisson's own would give."""
    falls = np.array([1, 15])
    mean, variance = falls.mean() / 6, (falls / 6).var(ddof=1) - falls.mean() / 36
    shape, rate = mean**2 / variance + falls, mean / variance + 6
    assert in_closed_form("falls")["mean"].tolist() == pytest.approx(shape / rate)
    assert distance_in_moments(by_pymc("falls"), shape / rate, np.sqrt(shape) / rate) < LIMIT
    assert distance(by_pymc("falls"), (1 + falls) / (1 / mean + 6)) > LIMIT  # a prior of one whole event
